"""login() with the authorization_code and device_code grants."""

import base64
import hashlib
import io
import json
import logging
import os
import socket
import subprocess
import sys
import time
import traceback
import webbrowser
from datetime import datetime
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rest_connector import AuthError, ConfigError, Connection, RequestError
from rest_connector.cli.main import main
from rest_connector.http.auth import consent
from tests.loopback import Reply, numbered
from tests.saved.conftest import home, no_keyring  # noqa: F401

CODE, DEVICE, SECRET = "zq7Kcode81x", "vv3Rdevice5p", "hh2Wclient6m"
ISSUED = {"device_code": DEVICE, "user_code": "WDJB-MJHT", "verification_uri": "https://id.example"}


def form(call):
    return dict(parse_qsl(call.body.decode()))


def digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def visit(url, **params):
    parts = urlsplit(url)
    browser = HTTPConnection("127.0.0.1", parts.port, timeout=5)
    try:
        browser.request("GET", f"{parts.path}?{urlencode(params)}")
        return browser.getresponse().status
    finally:
        browser.close()


@pytest.fixture
def provider(serve):
    """Rotates its refresh token. `refusals` are the errors that come before any token."""

    def script(call):
        if call.path == "/device":
            return ISSUED | {"interval": 2, "expires_in": 60}
        if call.path == "/items":
            return numbered(1, 2)
        if server.refusals:
            return Reply(
                {"error": server.refusals.pop(0), "error_description": heard()}, status=400
            )
        if call.path != "/token":
            return Reply({"error": heard()}, status=400)
        if form(call).get("refresh_token", server.live) != server.live:
            return Reply({"error": "invalid_grant"}, status=400)
        server.live = f"rr8Tfresh{call.number}k"
        return {"access_token": "aa4Yaccess9j", "refresh_token": server.live}

    def heard():
        return " ".join(value for call in server.calls for value in form(call).values())

    server = serve(script)
    server.refusals, server.live = [], None
    return server


@pytest.fixture
def fields(provider, tmp_path):
    return {
        "auth": "oauth2",
        "oauth_grant": "authorization_code",
        "authorize_url": f"{provider.url}/authorize?access_type=offline",
        "token_url": f"{provider.url}/token",
        "client_id": "app",
        "pagination": "none",
        "refresh_token_file": tmp_path / "token",
    }


@pytest.fixture
def device(provider, fields):
    grant = {"oauth_grant": "device_code", "device_url": f"{provider.url}/device"}
    return fields | grant | {"authorize_url": None}


@pytest.fixture(autouse=True)
def browser(monkeypatch):
    """`asked` has the parameters of the page that was opened, and `act` is what the person does."""

    def open_page(url):
        person.asked = dict(parse_qsl(urlsplit(url).query))
        return person.act(person.asked["redirect_uri"], person.asked["state"])

    person = SimpleNamespace(asked=None, act=lambda uri, state: visit(uri, code=CODE, state=state))
    monkeypatch.setattr(webbrowser, "open", open_page)
    return person


@pytest.fixture
def waits(monkeypatch):
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept))
    monkeypatch.setattr(consent, "time", clock)
    return slept


def test_consent_then_unattended_runs(provider, fields, browser):
    connection = provider.connection(**fields, scope="read")
    with pytest.raises(AuthError, match="rest-connector login"):
        connection.read()
    assert not provider.calls
    connection.login()
    sent, asked = form(provider.calls[0]), browser.asked
    assert digest(sent["code_verifier"].encode()) == asked["code_challenge"]
    assert (sent["code"], sent["redirect_uri"]) == (CODE, asked["redirect_uri"])
    assert (asked["access_type"], asked["scope"]) == ("offline", "read")
    assert len(connection.read()) == len(provider.connection(**fields).read()) == 2
    assert fields["refresh_token_file"].read_text().strip() == provider.live


def test_a_new_login_replaces_a_revoked_token(provider, fields):
    connection = provider.connection(**fields)
    connection.login()
    provider.live = "revoked"
    with pytest.raises(AuthError, match=r"revoked.*rest-connector login"):
        connection.read()
    connection.login()
    assert len(connection.read()) == 2


def test_only_the_first_response_with_the_state_counts(provider, fields, browser):
    statuses = []

    def act(uri, state):
        with socket.create_connection(("127.0.0.1", urlsplit(uri).port)):
            for code, given in [("a", "wrong"), ("b", "é"), (CODE, state), ("c", state)]:
                statuses.append(visit(uri, code=code, state=given))
        return True

    browser.act = act
    provider.connection(**fields).login()
    assert statuses == [400, 400, 200, 400]
    assert [form(call)["code"] for call in provider.calls] == [CODE]


def test_timeout_frees_a_fixed_port(provider, fields, browser):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        uri = f"http://localhost:{taken.getsockname()[1]}/back"
        connection = provider.connection(**fields, redirect_uri=uri)
        with pytest.raises(ConfigError, match="redirect_uri has port"):
            connection.login()
    usual, browser.act = browser.act, lambda uri, state: True
    with pytest.raises(AuthError, match=r"No consent came within 0\.1 s"):
        connection.login(timeout=0.1)
    browser.act = usual
    connection.login()
    assert form(provider.calls[0])["redirect_uri"] == uri


@pytest.mark.parametrize("fixed", [None, "https://app.example/back"])
def test_pasted_url(provider, fields, browser, monkeypatch, fixed):
    def act(uri, state):
        lines = f"{uri}?code=x&state=old\n {uri}?code={CODE}&state={state}#_=_\n"
        monkeypatch.setattr("sys.stdin", io.StringIO(lines))

    browser.act = act
    provider.connection(**fields, redirect_uri=fixed).login(timeout=5)
    assert form(provider.calls[0])["code"] == CODE


def test_command_takes_a_pasted_url(provider, fields):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    program = "import webbrowser; webbrowser.open = lambda url: False\n"
    program += "from rest_connector.cli.main import main; main()"
    command = [sys.executable, "-c", program, "login", provider.url, "--wait=30", *flags]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    root = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, **pipes, env=os.environ | root) as login:
        page = next(line for line in login.stderr if "code_challenge" in line)
        asked = dict(parse_qsl(urlsplit(page.strip()).query))
        print(
            f"{asked['redirect_uri']}?code={CODE}&state={asked['state']}",
            file=login.stdin,
            flush=True,
        )
        assert login.wait(30) == 0
    assert fields["refresh_token_file"].read_text().strip() == provider.live


def test_checklist_names_the_login_command(provider, fields):
    connection = provider.connection(**fields)
    assert "rest-connector login" in str(connection.test())
    connection.login()
    assert connection.test().ok


def test_refused_consent(provider, fields, browser):
    browser.act = lambda uri, state: visit(uri, error="access_denied", state=state)
    with pytest.raises(AuthError, match="refused: access_denied"):
        provider.connection(**fields).login()


def test_nowhere_to_store_is_refused_first(provider, fields, browser, tmp_path):
    (tmp_path / "file").touch()
    for file in (None, tmp_path / "file" / "token", tmp_path):
        with pytest.raises(ConfigError, match="refresh_token_file"):
            provider.connection(**fields | {"refresh_token_file": file}).login()
    with pytest.raises(ConfigError, match="authorization_code"):
        provider.connection().login()
    assert browser.asked is None


@pytest.mark.usefixtures("no_keyring")
def test_saved_without_a_keyring_is_refused_first(provider, fields, browser):
    provider.connection(**fields | {"refresh_token_file": None}).save("shop")
    with pytest.raises(ConfigError, match=r"no keyring.*refresh_token_file"):
        Connection.load("shop").login()
    assert browser.asked is None


def test_no_refresh_token(provider, fields):
    provider.script = {"access_token": "aa4Yaccess9j"}
    with pytest.raises(AuthError, match="offline_access"):
        provider.connection(**fields).login()


def test_device_code_obeys_interval_and_slow_down(provider, device, waits, capsys):
    provider.refusals = ["authorization_pending", "slow_down", "authorization_pending"]
    provider.connection(**device).login()
    assert waits == [2, 2, 7, 7]
    assert "https://id.example and enter the code WDJB-MJHT" in capsys.readouterr().err
    assert len(provider.connection(**device).read()) == 2


def test_polling_outlasts_a_passing_failure(provider, device, waits):
    usual = provider.script
    provider.script = lambda call: Reply(status=503) if call.number == 2 else usual(call)
    provider.connection(**device).login()
    assert waits == [2, 4]


def test_device_code_expires(provider, device, waits):
    provider.refusals = ["authorization_pending"] * 99
    with pytest.raises(AuthError, match="expired"):
        provider.connection(**device).login()
    assert sum(waits) == 60


def test_secret_stays_with_the_token_server(provider, device, waits, serve):
    other = serve(ISSUED)
    provider.connection(**device | {"device_url": other.url}, secret=SECRET).login()
    assert form(other.calls[0]) == {"client_id": "app"}
    assert "Authorization" not in other.calls[0].headers
    assert provider.calls[0].headers["Authorization"].startswith("Basic ")


@pytest.mark.parametrize("grant", ["fields", "device"])
def test_codes_and_tokens_are_masked(provider, grant, request, waits, caplog, capsys):
    caplog.set_level(logging.DEBUG, "rest_connector")
    given = request.getfixturevalue(grant)
    connection = provider.connection(**given, secret=SECRET, client_auth="post")
    provider.refusals = ["access_denied"]
    with pytest.raises(AuthError) as refused:
        connection.login()
    connection.login()
    with pytest.raises(RequestError) as echoed:
        connection.replace(resource_path="/echo").read()
    shown = caplog.text + "".join(capsys.readouterr())
    for error in (refused.value, echoed.value):
        shown += "".join(traceback.format_exception(error)) + error.body
    names = ("code", "code_verifier", "device_code", "client_secret", "refresh_token")
    sent = {form(call).get(name) for call in provider.calls for name in names} - {None}
    assert len(sent) >= 3
    assert [value for value in sent if value in shown] == []


def test_saved_connection_uses_the_keyring(provider, fields, home):  # noqa: F811
    provider.connection(**fields | {"refresh_token_file": None}).save("shop")
    with pytest.raises(AuthError, match="rest-connector login shop"):
        Connection.load("shop").read()
    result = CliRunner().invoke(main, ["login", "shop"])
    assert result.exit_code == 0, result.output
    assert "rr8Tfresh" not in home.text + result.output
    for _ in range(2):
        assert len(Connection.load("shop").read()) == 2
    provider.live = "revoked"
    (loaded := Connection.load("shop")).login()
    assert len(loaded.read()) == len(Connection.load("shop").read()) == 2


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        ({"api_key_prefix": "Zoho-oauthtoken"}, "Authorization", "Zoho-oauthtoken aa4Yaccess9j"),
        ({"header_name": "X-API-Key"}, "X-API-Key", "aa4Yaccess9j"),
        ({"header_name": "X-T", "api_key_prefix": "Bearer"}, "X-T", "Bearer aa4Yaccess9j"),
    ],
)
def test_own_header_and_prefix(provider, fields, given, name, value):
    oauth = {key: fields[key] for key in ("auth", "token_url", "client_id", "pagination")}
    provider.connection(**oauth, secret=SECRET, **given).read()
    assert [pair for pair in provider.calls[-1].headers.items() if "aa4Y" in pair[1]] == [
        (name, value)
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_assertion_names_its_certificate(provider, fields, order):
    def certificate(key):
        name, now = x509.Name.from_rfc4514_string("CN=app"), datetime.fromtimestamp(time.time())
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now)
        return builder.sign(key, hashes.SHA256())

    key, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    own, pem = certificate(key), serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    parts = [private, own.public_bytes(pem), certificate(other).public_bytes(pem)][::order]
    secret = b"".join(parts).decode()
    provider.connection(**fields, secret=secret, client_auth="private_key_jwt").login()
    header = form(provider.calls[0])["client_assertion"].partition(".")[0]
    named = json.loads(base64.urlsafe_b64decode(header + "=="))["x5t#S256"]
    assert named == digest(own.public_bytes(serialization.Encoding.DER))
