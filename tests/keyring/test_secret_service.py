"""Saved connections with a real Secret Service. Needs Debian's gnome-keyring and dbus."""

import json

SECRET = "w5Nc8qZt3Lx7Vb2k"
START = "from rest_connector import Connection\n"
COMMAND = ("-m", "rest_connector", "connections")
ENTRIES = """
import json, secretstorage
items = secretstorage.search_items(secretstorage.dbus_init(), {"service": "rest-connector"})
print(json.dumps([item.get_secret().decode() for item in items]))
"""


def save(desktop, api, secret=SECRET, **variables):
    fields = {"base_url": api.url, "auth": "bearer", "secret": secret, "pagination": "none"}
    return desktop.python("-c", f"{START}Connection(**{fields!r}).save('shop')", **variables)


def entries(desktop):
    return json.loads(desktop.output_of("-c", ENTRIES))


def test_another_process_sends_the_saved_secret_and_no_file_shows_it(desktop, serve):
    api = serve([{"n": 1}])
    assert save(desktop, api).stderr == ""
    assert SECRET in entries(desktop)
    desktop.output_of("-c", f"{START}Connection.load('shop').request()")
    assert api.calls[0].headers["Authorization"] == f"Bearer {SECRET}"
    files = [path for path in desktop.home.rglob("*") if path.is_file()]
    assert {"connections.toml", "login.keyring"} <= {path.name for path in files}
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_replacing_copying_and_removing_leave_no_entry_behind(desktop, serve):
    api, other = serve([]), "pässwörd-€-" + "k3" * 2000
    assert save(desktop, api).returncode == save(desktop, api, other).returncode == 0
    desktop.output_of(*COMMAND, "copy", "shop", "second")
    stored = entries(desktop)
    assert stored.count(other) == 2 and SECRET not in stored
    desktop.output_of(*COMMAND, "remove", "shop")
    desktop.output_of(*COMMAND, "remove", "second")
    assert entries(desktop) == []


def test_without_the_bus_nothing_is_saved(desktop, serve):
    refused = save(desktop, serve([]), DBUS_SESSION_BUS_ADDRESS=f"unix:path={desktop.home}/none")
    assert "shop wasn't saved" in refused.stderr and "secret_env" in refused.stderr
    assert not [p for p in desktop.home.rglob("connections.toml") if "shop" in p.read_text()]
