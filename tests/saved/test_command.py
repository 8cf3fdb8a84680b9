"""`rest-connector connections`."""

import json
import shlex

from click.testing import CliRunner

from rest_connector import Connection
from rest_connector.cli.main import main
from rest_connector.saved import connections as saved

SHOP, SECRET = "https://shop.example", "zq7Hunter2zq"


def run(line, stdin=None, code=0):
    result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    assert SECRET not in result.output
    return result


def test_add_list_show_copy_remove(home):
    assert "No connection" in run("connections list").stderr
    run(f"connections add shop '{SHOP}/orders?status=open' --auth bearer --ask-secret", SECRET)
    assert home.secrets == [SECRET]
    assert "already saved" in run(f"connections add shop {SHOP}", code=2).stderr
    assert run("connections list").stdout.split()[4:] == ["shop", "GET", "bearer", f"{SHOP}/orders"]
    assert "secret is in this machine's keyring" in run("connections show shop").stdout
    shown = json.loads(run("connections show shop --json").stdout)
    assert shown["fields"]["query_params"] == {"status": "open"}
    assert shown["secrets"] == {"secret": True}
    assert 'secret_env="API_SECRET"' in run("connections show shop --python").stdout
    assert "-p status=open" in run("connections show shop --command").stdout
    run("connections copy shop second")
    run("connections remove shop")
    assert [row["name"] for row in json.loads(run("connections list --json").stdout)] == ["second"]
    assert "No connection named" in run("connections remove shop", code=2).stderr


def test_edit_changes_only_what_is_named():
    run(f"connections add shop {SHOP} -H 'X-Key: {SECRET}' -H 'X-A: 1' -p a=1 --timeout 5")
    run("connections edit shop -H 'X-B: 2' --unset headers.x-a --unset timeout -p a=2 -p b=3")
    assert Connection.load("shop") == Connection(
        base_url=SHOP, headers={"X-Key": SECRET, "X-B": "2"}, query_params={"a": 2, "b": 3}
    )
    assert "Did you mean timeout" in run("connections edit shop --unset timout", code=2).stderr
    run("connections edit shop --timeout soon", code=2)


def test_a_new_server_needs_its_secret_again(home):
    run(f"connections add shop {SHOP} --auth bearer --ask-secret", SECRET)
    assert (
        "give secret again" in run("connections edit shop --base-url https://other.example").stderr
    )
    assert home.secrets == []
    assert "missing from" in run("connections show shop").stdout
    assert "other.example" in run("connections edit shop --ask-missing", "second").stderr
    assert saved.load("shop", {})[0]["secret"] == "second"


def test_here_starts_a_file(home):
    folder = home.move_to("fresh", with_file=False)
    run(f"connections add shop {SHOP} --here")
    assert SHOP in (folder / "connections.toml").read_text()


def test_a_broken_entry_does_not_hide_the_others(home):
    home.file.write_text(f'[connections.a]\nheaders = 1\n[connections.b]\nbase_url = "{SHOP}"\n')
    assert SHOP in run("connections list").stdout
    run(f"connections add a {SHOP} --replace")
    assert Connection.load("a").base_url == SHOP


def test_from_curl_sends_what_curl_would(home, serve, monkeypatch):
    server = serve({"id": 1})
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    line = f"""curl {server.url}/search?v=2 --http2 \\
      -H "Authorization: Bearer $SHOP_TOKEN" --json '{{"q": "boots"}}'"""
    assert "--http2 was left out" in run("connections add s --from-curl - -H 'X-A: 1'", line).stderr
    run("request s")
    (call,) = server.calls
    assert (call.method, call.target, call.json) == ("POST", "/search?v=2", {"q": "boots"})
    assert (call.headers["Authorization"], call.headers["X-A"]) == (f"Bearer {SECRET}", "1")
    assert home.keyring.uses == 0


def test_a_key_in_the_users_place_is_sent_as_curl_sends_it(home, serve, monkeypatch):
    server = serve({"id": 1})
    monkeypatch.setenv("KEY", "k1")
    for name, user in [("literal", "k1:"), ("variable", "$KEY:")]:
        run(f"connections add {name} --from-curl 'curl {server.url} -u {user}'")
        run(f"request {name}")
    assert [call.headers["Authorization"] for call in server.calls] == ["Basic azE6"] * 2
    assert "k1" not in home.text


def test_a_stand_in_is_replaced_by_a_flag():
    line = f"curl {SHOP} -H 'Authorization: Bearer <token>'"
    run(f'connections add s --from-curl "{line}" --secret-file token.txt')
    assert Connection.load("s") == Connection(base_url=SHOP, auth="bearer", secret_file="token.txt")


def test_a_flag_takes_the_place_of_a_secret_that_the_keyring_lacks(home, serve, monkeypatch):
    api = serve([])
    api.connection(headers={"X-Api-Key": SECRET, "X-Team": "data"}).save("shop")
    home.keyring.entries.clear()
    monkeypatch.setenv("SHOP_KEY", "key-from-a-variable")
    run("request shop -H 'x-api-key: {{secret}}' --secret-env SHOP_KEY")
    headers = api.calls[0].headers
    assert (headers["X-Api-Key"], headers["X-Team"]) == ("key-from-a-variable", "data")


def test_flags_join_stored_secrets_but_dont_move_them(serve):
    api, other = serve([]), serve([])
    api.connection(headers={"X-Api-Key": SECRET}, query_params={"token": SECRET}).save("shop")
    run("request shop -H 'X-Team: data' -p a=1")
    assert api.calls[0].headers["X-Api-Key"] == SECRET
    assert api.calls[0].params == {"token": SECRET, "a": "1"}
    run(f"request shop -H 'X-Team: data' -p a=1 --base-url {other.url}", code=2)
    assert other.calls == []
