"""What standing on requests gives: its mocks, its auth objects and SOCKS proxies."""

import base64
import contextlib
import gzip
import hashlib
import json
import logging
import socket
import socketserver
import ssl
import subprocess
import sys
import threading

import pytest
import requests
import responses
import spnego
import vcr
from oauthlib.oauth1 import Client
from requests.utils import parse_dict_header
from requests_ntlm import HttpNtlmAuth
from requests_oauthlib import OAuth1
from spnego.channel_bindings import GssChannelBindings

from rest_connector import AuthError, ConfigError, RequestError
from tests.http.support import (
    ROWS,
    closed_port,
    connect,
    everything_in,
    in_turn,
    numbers,
    pages,
    refusal,
    relay,
)
from tests.loopback import Reply


@pytest.fixture
def mocked_url():
    with closed_port() as url:
        yield f"{url}/items"


@responses.activate
def test_responses_mocks_pages_and_retries(mocked_url):
    responses.get(mocked_url, status=503)
    responses.get(mocked_url, json=ROWS, headers={"Link": "</more>; rel=next"})
    responses.get(
        mocked_url.replace("items", "more"),
        body=gzip.compress(b'[{"n": 3}]'),
        content_type="application/json",
        headers={"Content-Encoding": "gzip"},
    )
    assert numbers(connect(mocked_url, auth="bearer", secret="token-1")) == [1, 2, 3]
    assert responses.calls[2].request.headers["Authorization"] == "Bearer token-1"


@responses.activate
def test_responses_sees_rows_that_are_written(mocked_url):
    for row in ROWS:
        responses.post(mocked_url, json={}, match=[responses.matchers.json_params_matcher(row)])
    assert connect(mocked_url, method="POST").write(ROWS).accepted == 2


@responses.activate
def test_responses_matches_forms_and_token_requests(mocked_url):
    matcher, token_url = responses.matchers.urlencoded_params_matcher, f"{mocked_url}/token"
    grant = matcher({"grant_type": "client_credentials"})
    responses.post(token_url, json={"access_token": "access-1"}, match=[grant])
    responses.post(mocked_url, json={}, match=[matcher({"name": "Zoë K"})])
    client = {"auth": "oauth2", "token_url": token_url, "client_id": "app", "secret": "secret-1"}
    connection = connect(mocked_url, method="POST", request_format="form", **client)
    assert connection.write([{"name": "Zoë K"}]).accepted == 1


@responses.activate
@pytest.mark.parametrize(
    ("error", "kind", "sent"),
    [
        (requests.ConnectTimeout(), "connect", False),
        (requests.ReadTimeout(), "timeout", True),
        (requests.ConnectionError("gone"), "cut", True),
    ],
)
def test_mocked_error_is_a_request_error(mocked_url, error, kind, sent):
    responses.get(mocked_url, body=error)
    with pytest.raises(RequestError) as caught:
        connect(mocked_url, max_retries=0).read()
    assert (caught.value.kind, caught.value.sent) == (kind, sent)


@pytest.mark.parametrize("secure", [False, True])
def test_vcr_records_and_replays(serve, authority, tmp_path, secure):
    def script(call):
        body = gzip.compress(json.dumps(pages(2)(call)).encode())
        return Reply(body, headers={"Content-Encoding": "gzip"})

    api, cassette = serve(script, tls=authority.server() if secure else None), tmp_path / "a.yaml"
    connection = api.connection(pagination="page", ca_bundle=authority.pem)
    assert numbers(connection) == [1, 2]
    for mode in ("once", "none"):
        api.calls.clear()
        with vcr.use_cassette(cassette, record_mode=mode):
            assert numbers(connection) == [1, 2]
            assert connection.replace(method="POST", pagination="none").write(ROWS).accepted == 2
        assert bool(api.calls) == (mode == "once")
    assert numbers(connection) == [1, 2]
    assert api.calls


def test_first_request_inside_a_cassette_leaves_nothing_patched(serve, tmp_path):
    code = (
        "import sys, vcr\n"
        "from rest_connector import Connection\n"
        "assert 'rest_connector.http.adapter' not in sys.modules\n"
        "with vcr.use_cassette(sys.argv[2]): Connection(base_url=sys.argv[1]).request()\n"
        "Connection(base_url=sys.argv[1]).request()"
    )
    api = serve(ROWS)
    subprocess.run([sys.executable, "-c", code, api.url, tmp_path / "a.yaml"], check=True)
    assert len(api.calls) == 2


def ntlm_script(accepted):
    """Keeps each handshake on its connection's handler, as IIS does. Notes the bodies accepted."""

    def respond(call, handler):
        token = base64.b64decode(call.headers.get("Authorization", "").removeprefix("NTLM "))
        context = vars(handler).pop("ntlm", None)
        if token[8:9] == b"\x01":
            handler.ntlm = spnego.server(protocol="ntlm", channel_bindings=bindings(handler))
            challenge = base64.b64encode(handler.ntlm.step(token)).decode()
            return refusal(401, WWW_Authenticate=f"NTLM {challenge}")
        with contextlib.suppress(spnego.exceptions.SpnegoError):
            if token and context and context.step(token) is None:
                accepted.append(call.body)
                return Reply(ROWS)
        return refusal(401, WWW_Authenticate="NTLM")

    def bindings(handler):
        if certificate := getattr(handler.server, "certificate", None):
            digest = hashlib.sha256(certificate).digest()
            return GssChannelBindings(application_data=b"tls-server-end-point:" + digest)
        return None

    return lambda call: lambda handler: respond(call, handler)(handler)


@pytest.fixture
def ntlm_user(tmp_path, monkeypatch):
    (tmp_path / "users").write_text("SHOP:ann:pass-word-1\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(tmp_path / "users"))
    return "SHOP\\ann", "pass-word-1"


def test_ntlm_handshakes_stay_on_their_connections(serve, ntlm_user):
    api = serve(ntlm_script(accepted := []))
    connection = api.connection(auth=HttpNtlmAuth(*ntlm_user), method="POST", concurrency=8)
    rows = [{"n": n} for n in range(40)]
    assert connection.write(rows).accepted == 40
    assert sorted(json.loads(body)["n"] for body in accepted) == list(range(40))
    with pytest.raises(AuthError):
        api.connection(auth=HttpNtlmAuth(ntlm_user[0], "wrong")).read()


def test_ntlm_handshake_outlasts_the_waits_of_a_rate_limit(serve, ntlm_user):
    api = serve(ntlm_script([]))
    connection = api.connection(auth=HttpNtlmAuth(*ntlm_user), method="POST", rate_limit="1/s")
    assert connection.write(ROWS[:1]).accepted == 1


def test_ntlm_handshake_outlasts_the_closing_of_a_copy(serve, ntlm_user):
    script = ntlm_script([])
    api = serve(lambda call: copy.close() or script(call))
    original = api.connection(auth=HttpNtlmAuth(*ntlm_user))
    copy = original.replace(resource_path="/other")
    copy.request()
    assert numbers(original) == [1, 2]


def test_ntlm_is_bound_to_the_tls_channel(serve, authority, ntlm_user):
    api = serve(ntlm_script([]), tls=authority.server())
    api.certificate = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(api.server_address))
    assert numbers(api.connection(auth=HttpNtlmAuth(*ntlm_user), ca_bundle=authority.pem)) == [1, 2]
    with pytest.raises(AuthError):
        unbound = HttpNtlmAuth(*ntlm_user, send_cbt=False)
        api.connection(auth=unbound, ca_bundle=authority.pem).read()


def test_oauth1_signs_a_name_with_brackets(serve):
    api, keys = serve(ROWS), ("key", "secret", "token", "token-secret")
    assert numbers(api.connection(auth=OAuth1(*keys), query_params={"filter[size]": 5})) == [1, 2]
    [call] = api.calls
    given = parse_dict_header(call.headers["Authorization"].removeprefix("OAuth "))
    checker = Client(*keys, nonce=given["oauth_nonce"], timestamp=given["oauth_timestamp"])
    assert call.headers["Authorization"] == checker.sign(api.url + call.target)[1]["Authorization"]
    assert call.params == {"filter[size]": "5"}


def test_no_cookie_is_kept_and_no_netrc_is_read(serve, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password pass-word-1\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    api = serve(in_turn(Reply(ROWS, headers={"Set-Cookie": "a=1", "Link": "</b>; rel=next"}), []))
    api.connection().read()
    assert not {"Cookie", "Authorization"} & set(api.calls[1].headers)


@pytest.mark.parametrize("proxied", [False, True])
def test_urllib3_logs_no_url(serve, caplog, proxied):
    caplog.set_level(logging.DEBUG, "urllib3")
    api = serve(ROWS)
    fields = {"resource_path": "/hook-4711", "query_params": {"f[x]": "key-4711"}}
    api.connection(proxy=api.url if proxied else None, **fields).read()
    assert api.calls[0].target == f"{api.url if proxied else ''}/hook-4711?f[x]=key-4711"
    assert "GET" in caplog.text
    assert "-4711" not in caplog.text


class SocksHandler(socketserver.BaseRequestHandler):
    """SOCKS 4 and 5. Whichever host is asked for, it connects to the port on loopback."""

    def handle(self):
        with contextlib.suppress(OSError), self.request.makefile("rb", buffering=0) as file:
            self.read = file.read
            if asked := self.socks4() if self.read(1) == b"\x04" else self.socks5():
                host, port, granted = asked
                self.server.hosts.append(host)
                with socket.create_connection(("127.0.0.1", int.from_bytes(port))) as server:
                    self.request.sendall(granted)
                    relay(self.request, server)

    def socks4(self):
        _, port, host = self.read(1), self.read(2), socket.inet_ntoa(self.read(4))
        while self.read(1).strip(b"\0"):
            pass
        return host, port, b"\0\x5a" + bytes(6)

    def socks5(self):
        self.read_counted()
        self.request.sendall(b"\x05\x02")
        given = self.read(1), self.read_counted(), self.read_counted()
        if given != (b"\x01", b"me", b"p@ss-4711"):
            return self.request.sendall(b"\x01\x01")
        self.request.sendall(b"\x01\0")
        is_name = self.read(4)[3] == 3
        host = self.read_counted().decode() if is_name else socket.inet_ntoa(self.read(4))
        return host, self.read(2), b"\x05\0\0\x01" + bytes(6)

    def read_counted(self):
        return self.read(int.from_bytes(self.read(1)))


@pytest.fixture
def socks():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.daemon_threads, proxy.hosts = True, []
        proxy.authority = f"me:p%40ss-4711@127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.005,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(
    ("scheme", "asked"),
    [("socks4", "127.0.0.1"), ("socks5", "127.0.0.1"), ("socks5h", "localhost")],
)
def test_socks_proxy(serve, authority, socks, scheme, asked, secure):
    api = serve(ROWS, tls=authority.server("localhost") if secure else None)
    with api.connection(
        base_url=api.url.replace("127.0.0.1", "localhost"),
        proxy=f"{scheme}://{socks.authority}",
        ca_bundle=authority.pem,
    ) as connection:
        assert numbers(connection) == numbers(connection) == [1, 2]
    assert socks.hosts == [asked]
    assert api.calls[0].target == "/items"
    assert "Proxy-Authorization" not in api.calls[0].headers


def test_socks_proxy_of_the_environment(serve, socks, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5h://{socks.authority}")
    assert serve(ROWS).connection().test().ok
    assert socks.hosts


def test_socks_password_that_is_refused_is_not_retried_or_shown(serve, socks):
    proxy = f"socks5://{socks.authority.replace('p%40ss', 'wrong')}"
    with pytest.raises(RequestError, match="authentication failed") as caught:
        serve(ROWS).connection(proxy=proxy, retry_delay=600).read()
    assert (caught.value.kind, caught.value.sent) == ("proxy", False)
    assert "-4711" not in everything_in(caught.value)


def test_socks_without_its_package_says_what_to_install(serve, socks, monkeypatch):
    monkeypatch.setitem(sys.modules, "socks", None)
    with pytest.raises(ConfigError, match="PySocks") as caught:
        serve(ROWS).connection(proxy=f"socks5://{socks.authority}").read()
    assert 'pip install ".[socks]"' in caught.value.hint
