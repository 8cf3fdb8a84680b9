"""Removing and renaming tell what is left under the old name."""

import keyring.errors
import pytest

from rest_connector import Connection
from rest_connector.saved import connections as saved
from tests.saved.test_command import SECRET, SHOP, run

BEARER = {"base_url": SHOP, "auth": "bearer", "secret": SECRET}


def locked(*_):
    raise keyring.errors.KeyringLocked


def test_rename_takes_the_secret_along(home):
    saved.save("shop", BEARER)
    saved.save("other", {"base_url": SHOP})
    before = home.text
    assert "already saved" in run("connections rename shop other", code=2).stderr
    assert "Did you mean shop" in run("connections rename shp store", code=2).stderr
    assert "name has up to" in run("connections rename shop a/b", code=2).stderr
    said = run("connections rename shop 'our store'").stderr
    assert said == f"Renamed shop to our store in {home.file}.\n"
    assert home.text == before.replace("connections.shop", 'connections."our store"')
    assert Connection.load("our store") == Connection(**BEARER)
    assert run("connections remove 'our store'").stderr == f"Removed our store from {home.file}.\n"
    assert home.keyring.entries == {}


def test_a_locked_keyring_stops_a_rename(home, monkeypatch):
    saved.save("shop", BEARER)
    monkeypatch.setattr(home.keyring, "get_password", locked)
    assert "can't be read" in run("connections rename shop store", code=2).stderr
    assert saved.names() == ["shop"]


@pytest.mark.parametrize(
    ("method", "does"),
    [("get_password", locked), ("delete_password", locked), ("delete_password", lambda *_: None)],
)
def test_a_secret_that_stays_is_named(home, monkeypatch, method, does):
    saved.save("shop", BEARER)
    [account] = [name for (_, name), value in home.keyring.entries.items() if value == SECRET]
    monkeypatch.setattr(home.keyring, method, does)
    said = run("connections remove shop").stderr
    assert "Warning: The keyring is locked" in said
    assert account in said
    assert (saved.names(), home.secrets) == ([], [SECRET])


@pytest.mark.parametrize("command", ["remove shop", "rename shop store"])
def test_the_same_name_in_the_other_file_is_told(home, command):
    home.move_to("bare", with_file=False)
    users = saved.save("shop", BEARER).file
    home.move_to("project")
    saved.save("shop", {"base_url": SHOP})
    said = run(f"connections {command}").stderr
    assert f"Another connection named shop is saved in {users}" in said
    assert Connection.load("shop") == Connection(**BEARER)


def test_a_broken_entry_keeps_its_secret_until_it_is_removed(home):
    saved.save("shop", {"base_url": SHOP, "headers": {"X-Api-Key": SECRET}})
    home.file.write_text(home.text.replace("headers =", "haeders ="))
    run("connections rename shop store", code=2)
    assert home.secrets == [SECRET]
    run("connections remove shop")
    assert home.keyring.entries == {}
