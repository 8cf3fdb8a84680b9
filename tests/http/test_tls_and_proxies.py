import base64
import contextlib
import os
import socket
import ssl

import pytest

from rest_connector import ConfigError, RequestError
from tests.http.support import ROWS, Authority, closed_port, connect, moved, numbers, refusal, relay


def tunnelling(call):
    """A proxy's script. The targets are this test's own servers."""

    def tunnel(handler):
        handler.close_connection = True
        with socket.create_connection(("127.0.0.1", int(call.target.split(":")[1]))) as server:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(handler.connection, server)

    return tunnel if call.method == "CONNECT" else [{"n": 99}]


@pytest.mark.parametrize(
    ("name", "trusted", "field"),
    [("127.0.0.1", False, "ca_bundle"), ("other.example", True, "base_url")],
)
def test_certificate_is_verified_and_not_retried(serve, authority, name, trusted, field):
    api = serve(ROWS, tls=authority.server(name))
    with pytest.raises(RequestError, match=field) as caught:
        api.connection(ca_bundle=authority.pem if trusted else None, retry_delay=600).read()
    assert (caught.value.kind, caught.value.sent) == ("tls", False)
    assert f"`{field}`" in caught.value.hint_template
    assert caught.value.suggested == {}


def test_private_authority_as_text_file_or_variable(serve, authority, tmp_path, monkeypatch):
    api, file = serve(ROWS, tls=authority.server()), tmp_path / "ca.pem"
    file.write_text(authority.pem)
    indented = "# Büro\r\n" + authority.pem.replace("\n", "\r\n    ")
    for bundle in (authority.pem, indented, file):
        assert numbers(api.connection(ca_bundle=bundle)) == [1, 2]
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(file))
    assert numbers(api.connection()) == [1, 2]


def test_unverified_tls_is_logged(serve, authority, caplog):
    assert numbers(serve(ROWS, tls=authority.server()).connection(verify_tls=False)) == [1, 2]
    assert "verify_tls is off" in caplog.text


def test_client_certificate_as_text_or_one_file(serve, authority, tmp_path):
    api = serve(ROWS, tls=authority.server(clients=ssl.CERT_REQUIRED))
    (tmp_path / "both.pem").write_text("".join(authority.client.values()))
    for fields in (authority.client, {"client_cert": tmp_path / "both.pem"}):
        assert numbers(api.connection(ca_bundle=authority.pem, **fields)) == [1, 2]
    with pytest.raises(RequestError, match="client_cert"):
        api.connection(ca_bundle=authority.pem).read()


def test_client_certificate_is_not_shown_elsewhere(serve, authority):
    shown = []

    def note(handler):
        shown.append(handler.connection.getpeercert())
        refusal(404)(handler)

    other = serve(lambda call: note, tls=authority.server(clients=ssl.CERT_OPTIONAL))
    api = serve(moved(302, other.url), tls=authority.server(clients=ssl.CERT_REQUIRED))
    with pytest.raises(RequestError, match="404"):
        api.connection(ca_bundle=authority.pem, **authority.client).read()
    assert shown == [None]


def test_unusable_certificates_are_config_errors(serve, authority):
    api = serve(ROWS, tls=authority.server())
    foreign_key = {"client_key": Authority().client["client_key"]}
    for fields, said in [
        ({"ca_bundle": "missing.pem"}, "ca_bundle.*missing.pem"),
        ({"ca_bundle": __file__}, "ca_bundle holds no certificate"),
        (authority.client | foreign_key, "its own key"),
    ]:
        with pytest.raises(ConfigError, match=said):
            api.connection(**fields).read()


def test_https_to_a_plain_port(serve):
    def greet(handler):
        handler.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        handler.connection.recv(65536)

    api = serve(ROWS)
    api.RequestHandlerClass = type("Plain", (api.RequestHandlerClass,), {"handle": greet})
    with pytest.raises(RequestError, match="http://"):
        connect(api.url.replace("http", "https")).read()


def test_setting_beats_the_variables_and_no_proxy_is_obeyed(serve, monkeypatch):
    api, chosen, usual = serve(ROWS), serve(tunnelling), serve([{"n": 7}])
    monkeypatch.setenv("HTTP_PROXY", usual.url)
    assert numbers(api.connection(proxy=chosen.url)) == [99]
    assert chosen.calls[0].target == f"{api.url}/items"
    assert numbers(api.connection()) == [7]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert numbers(api.connection()) == [1, 2]


@pytest.mark.parametrize("secure", [False, True])
def test_tunnel_keeps_each_credential_to_its_server(serve, authority, secure):
    api = serve(ROWS, tls=authority.server())
    proxy = serve(tunnelling, tls=authority.server() if secure else None)
    fields = {"proxy": proxy.url.replace("//", "//me:p%40ss@"), "auth": "bearer", "secret": "t"}
    with api.connection(ca_bundle=authority.pem, **fields) as connection:
        assert numbers(connection) == numbers(connection) == [1, 2]
    [call] = proxy.calls
    assert base64.b64decode(call.headers["Proxy-Authorization"][6:]) == b"me:p@ss"
    assert "Authorization" not in call.headers
    assert "Proxy-Authorization" not in api.calls[0].headers


@pytest.mark.parametrize("running", [False, True])
def test_failure_at_the_proxy_says_so(serve, authority, running):
    api = serve(ROWS, tls=authority.server())
    with contextlib.ExitStack() as stack:
        proxy = serve(refusal(407)).url if running else stack.enter_context(closed_port())
        with pytest.raises(RequestError, match="proxy") as caught:
            api.connection(proxy=proxy, ca_bundle=authority.pem).read()
    assert (caught.value.kind, caught.value.sent) == ("proxy", False)


def test_tls_fault_after_a_write_has_arrived_leaves_it_in_doubt(serve, authority):
    def in_the_clear(handler):
        handler.close_connection = True
        os.write(handler.connection.fileno(), b"HTTP/1.1 502 Bad Gateway\r\n\r\n")

    api = serve(lambda call: in_the_clear if call.number < 3 else ROWS, tls=authority.server())
    connection = api.connection(ca_bundle=authority.pem)
    result = connection.replace(method="POST").write(ROWS[:1], on_error="continue")
    assert (result.unknown, len(api.calls)) == (1, 1)
    assert numbers(connection) == [1, 2]


def test_injected_pyopenssl_is_refused_since_no_name_would_be_verified(
    serve, authority, monkeypatch
):
    api = serve(ROWS, tls=authority.server("other.example"))
    # inject_into_urllib3() sets this, and urllib3's contexts then leave the name unchecked.
    monkeypatch.setattr("urllib3.util.ssl_.IS_PYOPENSSL", True)
    with pytest.raises(ConfigError, match="pyOpenSSL") as caught:
        api.connection(ca_bundle=authority.pem).read()
    assert "extract_from_urllib3" in caught.value.hint
    assert not api.calls
