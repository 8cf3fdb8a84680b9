"""No response holds a secret, and a stored one goes only to its own server."""

import pytest

from rest_connector import Connection
from rest_connector.saved import connections as saved
from tests.loopback import Reply
from tests.web.calling import rows, statuses

SECRET = "blue7heron7standing7still"

PLACES = {
    "its field": {"auth": "bearer", "secret": SECRET},
    "a query key": {"auth": "api_key", "api_key_param": "k", "secret": SECRET},
    "a placeholder": {"headers": [["X-Team", "{{secret}}"]], "secret": SECRET},
    "a header": {"headers": [["X-Api-Key", SECRET]]},
    "a session header": {"headers": [["X-Session-Id", SECRET]]},
    "a parameter": {"query_params": [["access_token", SECRET]]},
    "a jwt parameter": {"query_params": [["jwt", SECRET]]},
    "the path": {"resource_path": f"/token/{SECRET}/items"},
}


def echo(status):
    def respond(call):
        said = f"{call.target} {' '.join(call.headers.values())}"
        return Reply({"data": [{"said": said, said: [said]}]}, status=status)

    return respond


def try_everything(ui, **form):
    ui.post("test", **form)
    ui.post("snippets", **form)
    ui.wait(ui.post("downloads", format="csv", **form)["id"])
    writing = form | {"fields": form["fields"] | {"method": "PUT"}, "rows": rows("a,b\n1,2")}
    assert ui.post("dry-run", **writing)["count"] == 1
    ui.post("test", **writing)
    ui.get("connections")


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("place", PLACES)
def test_no_response_holds_a_secret(ui, serve, home, place, status):
    server = serve(echo(status))
    fields = {"base_url": server.url} | PLACES[place]
    try_everything(ui, fields=fields)
    opened = ui.post("connections", name="a", fields=fields)
    server.calls.clear()
    try_everything(ui, fields=opened["fields"], saved="a")
    assert SECRET in server.calls[0].target + str(server.calls[0].headers)
    assert SECRET not in ui.heard + home.text


def test_a_curl_line_keeps_its_secrets_on_this_side(ui, serve, home):
    server = serve(echo(200))
    line = f"curl {server.url}/items?a=1 -H 'Authorization: Bearer {SECRET}' -b 'sid=grey5wagtail'"
    fields = ui.post("curl", line=line)["fields"]
    assert (fields["auth"], fields["query_params"]) == ("bearer", [["a", "1"]])
    try_everything(ui, fields=fields, curl=line)
    ui.post("connections", name="a", fields=fields, curl=line)
    Connection.load("a").read()
    for call in (server.calls[0], server.calls[-1]):
        assert call.headers["Authorization"] == f"Bearer {SECRET}"
        assert call.headers["Cookie"] == "sid=grey5wagtail"
    assert SECRET not in ui.heard + home.text
    assert "grey5wagtail" not in ui.heard + home.text


def test_a_secret_stays_one_under_an_ordinary_name(ui, serve, home):
    server = serve(echo(200))
    line = f"curl {server.url}/items -b 'sid={SECRET}'"
    fields = ui.post("curl", line=line)["fields"]
    fields["headers"][0][0] = "X-Team"
    try_everything(ui, fields=fields, curl=line)
    fields = ui.post("connections", name="a", fields=fields, curl=line)["fields"]
    try_everything(ui, fields=fields, saved="a")
    assert server.calls[-1].headers["X-Team"] == f"sid={SECRET}"
    assert SECRET not in ui.heard + home.text


def test_a_stored_secret_is_known_when_it_is_typed_elsewhere(ui, serve, home):
    fields = {"base_url": serve(echo(200)).url, "auth": "bearer"}
    ui.post("connections", name="a", fields=fields | {"secret": SECRET})
    fields["query_params"] = [["colour", SECRET]]
    try_everything(ui, fields=fields, saved="a")
    ui.post("connections", name="a", saved="a", fields=fields)
    assert SECRET not in ui.heard + home.text


def test_an_empty_secret_keeps_the_stored_one(ui, serve, home):
    server = serve([{"n": 1}])
    fields = {"base_url": server.url, "auth": "bearer"}
    ui.post("connections", name="a", fields=fields | {"secret": SECRET})
    form = {"saved": "a", "fields": fields | {"secret": "", "resource_path": "/other"}}
    assert statuses(ui.post("test", **form))["auth"] == "ok"
    assert server.calls[0].headers["Authorization"] == f"Bearer {SECRET}"
    ui.post("connections", name="a", **form)
    assert home.secrets == [SECRET]


@pytest.mark.parametrize("place", ["its field", "a header", "a parameter"])
@pytest.mark.parametrize("changed", ["base_url", "proxy"])
def test_a_stored_secret_never_goes_to_a_changed_server(ui, serve, home, place, changed):
    own, other = serve([]), serve([])
    opened = ui.post("connections", name="a", fields={"base_url": own.url} | PLACES[place])
    before = home.text
    form = {"saved": "a", "fields": opened["fields"] | {changed: other.url}}
    for refusal in (
        ui.refusal("test", **form),
        ui.refusal("connections", name="a", **form),
        ui.wait(ui.post("downloads", format="csv", **form)["id"]),
    ):
        assert "isn't sent to" in refusal["error"]
        assert refusal["problems"].keys() <= PLACES[place].keys()
    assert (own.calls, other.calls, home.text, home.secrets) == ([], [], before, [SECRET])


def test_a_changed_server_takes_a_new_secret(ui, home):
    fields = {"base_url": "https://a.example", "auth": "bearer", "secret": SECRET}
    ui.post("connections", name="a", fields=fields)
    changed = fields | {"base_url": "https://b.example", "secret": "grey5wagtail"}
    ui.post("connections", name="a", saved="a", fields=changed)
    assert home.secrets == ["grey5wagtail"]


def test_a_marker_that_stands_for_nothing_is_not_sent(ui, serve):
    server = serve([])
    fields = {"base_url": server.url, "headers": [["X-Key", "<<keyring:X-Key>>"]]}
    assert list(ui.refusal("test", fields=fields)["problems"]) == ["headers"]
    assert server.calls == []


def test_a_refresh_token_that_a_test_rotates_is_stored(ui, serve, home):
    token = {"access_token": "grey5wagtail", "token_type": "Bearer", "refresh_token": "second-one"}
    server = serve(lambda call: token if call.path == "/token" else [{"n": 1}])
    fields = {"base_url": server.url, "auth": "oauth2", "token_url": f"{server.url}/token"}
    fields["oauth_grant"] = "refresh_token"
    ui.post("connections", name="a", fields=fields | {"refresh_token": SECRET})
    assert ui.post("test", saved="a", fields=fields)["ok"]
    assert home.secrets == ["second-one"]


def test_without_a_keyring_the_page_says_what_to_use(ui, no_keyring):
    assert ui.get("fields")["keyring"] is False
    fields = {"base_url": "https://shop.example", "auth": "bearer"}
    line = f"curl https://shop.example --oauth2-bearer {SECRET}"
    for form in ({"fields": fields | {"secret": SECRET}}, {"fields": fields, "curl": line}):
        said = ui.refusal("connections", name="a", **form)["error"]
        assert "“Secret variable”" in said
        assert "“Secret file”" in said
        assert saved.names() == []
    ui.post("connections", name="a", fields=fields | {"secret_env": "SHOP_TOKEN"})
    assert saved.names() == ["a"]


def test_a_token_in_place_of_the_variable_is_not_saved(ui):
    fields = {"base_url": "https://shop.example", "auth": "bearer", "secret_env": "f00dbabe" * 4}
    said = ui.refusal("connections", name="a", fields=fields)["error"]
    assert "not its value" in said and "f00dbabe" not in said
    assert saved.names() == []
