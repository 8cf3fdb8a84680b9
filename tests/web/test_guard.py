import re
from pathlib import Path

import pytest

import rest_connector.web
from rest_connector.config import FIELDS
from rest_connector.web.app import create_app
from rest_connector.web.cancelling import RunningTests
from rest_connector.web.downloads import Downloads

ASSETS = sorted((Path(rest_connector.web.__file__).parent / "static").iterdir())
CALLS = [
    (method, re.sub("<.*?>", "x", rule.rule))
    for rule in create_app(1, "", Downloads(), RunningTests()).url_map.iter_rules()
    if rule.rule.startswith("/api/")
    for method in sorted(rule.methods - {"HEAD"})
]


def test_every_call_needs_the_whole_token(ui):
    token = ui.server.token
    assert ("GET", "/api/connections") in CALLS
    for given in (None, "Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}x", "Bearer é"):
        for method, path in [*CALLS, ("GET", "/api/unknown")]:
            assert ui.call(method, path, Authorization=given).status == 401, (method, path)
    assert ui.call("GET", f"/api/connections?token={token}", Authorization=None).status == 401
    assert ui.get("connections") == {"connections": []}
    assert token not in ui.heard


@pytest.mark.parametrize("path", ["/", "/api/connections"])
def test_only_its_own_host_and_origin_are_served(ui, path):
    port = ui.server.port
    for host in (f"shop.example:{port}", f"127.0.0.1.shop.example:{port}", "127.0.0.1"):
        assert ui.call("GET", path, Host=host).status == 403
    for origin in ("https://shop.example", "null", f"http://127.0.0.1:{port + 1}"):
        reply = ui.call("GET", path, Origin=origin)
        assert reply.status == 403
        assert "Access-Control-Allow-Origin" not in reply.headers
    for host in (f"127.0.0.1:{port}", f"localhost:{port}"):
        assert ui.call("GET", path, Host=host, Origin=f"http://{host}").status == 200


def test_it_listens_on_loopback_and_keeps_the_token_in_the_fragment(ui):
    server = ui.server
    assert server._socket.getsockname() == ("127.0.0.1", server.port)
    assert server.link == f"http://127.0.0.1:{server.port}/#token={server.token}"
    assert len(server.token) >= 43


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/connections", "/unknown"])
def test_responses_restrict_the_browser(ui, path):
    headers = ui.call("GET", path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert not re.search(r"unsafe|\*|http|data:", policy)
    assert headers["Referrer-Policy"] == "no-referrer"
    assert headers["Cache-Control"] == "no-store"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_assets_are_served_and_nothing_beside_them(ui):
    for asset in ASSETS:
        reply = ui.call("GET", f"/static/{asset.name}", Authorization=None)
        assert reply.content == asset.read_bytes()
    assert ui.call("GET", "/static/main.js").headers.get_content_type() == "text/javascript"
    for path in ("/static/../app.py", "/static/..%2Fapp.py", "/static/missing.js"):
        assert ui.call("GET", path).status == 404


def test_a_misshapen_call_is_refused_without_being_quoted(ui):
    assert "shape" in ui.refusal("test", fields={}, mode="hunter2-hunter2")["error"]
    assert ui.call("POST", "/api/test").status == 400
    assert "hunter2" not in ui.heard


def test_an_unexpected_error_shows_only_its_kind(ui, monkeypatch, caplog):
    secret = "hunter2-hunter2"

    def broken():
        raise RuntimeError(secret)

    monkeypatch.setattr("rest_connector.saved.connections.summaries", broken)
    reply = ui.call("GET", "/api/connections")
    assert (reply.status, "RuntimeError" in reply.json["error"]) == (500, True)
    assert secret not in ui.heard + caplog.text


@pytest.mark.parametrize("value", [5, True, [[1, 2], [None], []], {"json": 1}, "\ud800"])
def test_a_value_of_any_type_gets_a_response_or_a_message(ui, value):
    for name in FIELDS:
        fields = {"base_url": "https://shop.example", name: value}
        reply = ui.call("POST", "/api/snippets", {"fields": fields})
        assert reply.status == 200 or (reply.status < 500 and reply.json["error"]), name


def test_a_wrong_type_of_certificate_gets_a_message(ui, serve):
    fields = {"base_url": serve([]).url.replace("http:", "https:")}
    refusal = ui.refusal("check", fields=fields | {"client_cert": True})
    assert list(refusal["problems"]) == ["client_cert"]
    # A number is taken as typed, for the name of a file.
    report = ui.post("test", fields=fields | {"client_cert": 5})
    assert (report["ok"], "client_cert" in str(report["checks"])) == (False, True)
