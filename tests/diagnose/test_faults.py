"""For each fault the right check fails, and what its hint says fixes it."""

import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rest_connector import Connection
from tests.diagnose.apis import by_offset, by_page, check_named, failed, things, with_total
from tests.http.support import closed_port, stall
from tests.loopback import CSV, XML, Reply, hang_up

ROWS = things(3)
MANY = things(45)
TOKEN = "right-token-1"


class Fault(NamedTuple):
    """Without `fix`, the report's own suggestion has to do."""

    script: object
    fields: dict
    check: str
    hint: str
    fix: dict | None = None


def guarded(call):
    if call.path == "/token":
        return {"access_token": TOKEN}
    if call.path != "/items":
        return Reply({"message": "Not found"}, status=404)
    status = {f"Bearer {TOKEN}": 200, "Bearer weak-token-1": 403}.get(
        call.headers["Authorization"], 401
    )
    return Reply(ROWS if status == 200 else {"message": "No"}, status=status)


def login_page(call):
    page = Reply("<!doctype html><form><input type=password></form>", "text/html")
    return ROWS if call.headers["Authorization"] else page


def needs(name, refusal):
    return lambda call: ROWS if name in call.params else refusal


def refusing_large_pages(call):
    too_many = call.integer("limit", 10) > 25
    return Reply({"message": "limit"}, status=400) if too_many else by_offset()(MANY)(call)


def bearer(secret=TOKEN):
    return {"auth": "bearer", "secret": secret}


OAUTH = {"auth": "oauth2", "client_id": "app", "secret": "client-secret-1"}
FRENCH = "n,texte\n1,Le cœur déçu mais l'âme plutôt naïve à Noël\n2,Où est passé l'été dernier\n"
PAGES = {"pagination": "page"}

FAULTS = {
    "no credentials": Fault(guarded, {}, "auth", "auth", bearer()),
    "401": Fault(guarded, bearer("old-token-1"), "auth", "secret", bearer()),
    "403": Fault(guarded, bearer("weak-token-1"), "auth", "permission", bearer()),
    "an unset variable": Fault(
        guarded, {"auth": "bearer", "secret_env": "NOT_SET_ANYWHERE"}, "auth", "secret", bearer()
    ),
    "a wrong token URL": Fault(
        guarded, OAUTH | {"token_url": "{}/tokens"}, "auth", "token_url", {"token_url": "{}/token"}
    ),
    "404": Fault(
        guarded,
        bearer() | {"resource_path": "/itmes"},
        "response",
        "resource_path",
        {"resource_path": "/items"},
    ),
    "400": Fault(
        needs("q", Reply(status=400)), {}, "response", "query_params", {"query_params": "q=1"}
    ),
    "405": Fault(
        lambda call: ROWS if call.method == "POST" else Reply(status=405),
        {},
        "response",
        "method",
        {"method": "POST", "body": {"q": 1}},
    ),
    "a 200 that reports an error": Fault(
        needs("q", {"ok": False, "error": "no_query"}),
        {},
        "response",
        "query_params",
        {"query_params": "q=1"},
    ),
    "too large a response": Fault(
        ROWS,
        {"max_response_bytes": 9},
        "response",
        "max_response_bytes",
        {"max_response_bytes": None},
    ),
    "a body that isn't JSON": Fault(
        ROWS,
        {"method": "POST", "body": "<q/>", "post_for": "reading"},
        "settings",
        "request_format",
        {"request_format": "xml"},
    ),
    "an HTML login page": Fault(login_page, {}, "format", "auth", bearer()),
    "JSON read as XML": Fault(ROWS, {"response_format": "xml"}, "format", 'response_format="json"'),
    "JSON read as CSV": Fault(ROWS, {"response_format": "csv"}, "format", 'response_format="json"'),
    "CSV read as JSON": Fault(
        Reply("n,m\n1,2\n", CSV), {"response_format": "json"}, "format", '"csv"'
    ),
    "an undeclared encoding": Fault(
        Reply(FRENCH.encode("cp1252"), CSV),
        {},
        "format",
        'response_encoding="windows-1252"',
        {"response_encoding": "windows-1252"},
    ),
    "UTF-8 read as ASCII": Fault(
        Reply(FRENCH, CSV), {"response_encoding": "ascii"}, "format", '"utf-8"'
    ),
    "UTF-8 read as Latin-1": Fault(
        Reply(FRENCH, CSV), {"response_encoding": "latin-1"}, "format", '"utf-8"'
    ),
    "a wrong delimiter": Fault(
        Reply("n;m\n1;2\n", CSV), {"csv_delimiter": "comma"}, "format", '"semicolon"'
    ),
    "a wrong records path": Fault(
        {"items": ROWS}, {"records_path": "data"}, "records", 'records_path="items"'
    ),
    "a path into an array": Fault(ROWS, {"records_path": "data"}, "records", "records_path"),
    "a wrong XML path": Fault(
        Reply("<r><row><n>1</n></row><row><n>2</n></row></r>", XML),
        {"records_path": "./item"},
        "records",
        '"./row"',
    ),
    "two lists": Fault(
        {"cats": ROWS, "dogs": ROWS}, {}, "records", "records_path", {"records_path": "cats"}
    ),
    "an ignored page parameter": Fault(by_page("p")(MANY), PAGES, "paging", 'page_param="p"'),
    "zero-based pages": Fault(by_page(first=0)(MANY), PAGES, "paging", "first_page=0"),
    "a flag that ends the read early": Fault(
        by_page(wrap=lambda part, at, _: {"opening": at == 0, "data": part})(MANY),
        PAGES | {"has_more_path": "opening"},
        "paging",
        "has_more_path",
    ),
    "a total that counts other rows": Fault(
        by_page(wrap=lambda part, *_: {"total": 20, "data": part})(things(15)),
        PAGES,
        "paging",
        "check_total=False",
        {"check_total": False},
    ),
    "pages where there are none": Fault(
        ROWS, PAGES, "paging", 'pagination="none"', {"pagination": "none"}
    ),
    "a capped page size": Fault(
        by_page()(MANY),
        PAGES | {"size_param": "per_page", "page_size": 100},
        "paging",
        "page_size=25",
    ),
    "a refused page size": Fault(
        refusing_large_pages,
        {"pagination": "offset", "size_param": "limit"},
        "paging",
        "size_param",
    ),
    "pages taken for an offset": Fault(
        by_page()(things(400)),
        {"pagination": "offset", "page_param": "page"},
        "paging",
        'pagination="page"',
    ),
    "links where there are none": Fault(
        by_offset(wrap=with_total)(MANY),
        {"pagination": "link_header"},
        "paging",
        'pagination="offset"',
    ),
    "too few pages allowed": Fault(
        by_page(wrap=with_total)(MANY), PAGES | {"max_pages": 2}, "paging", "max_pages="
    ),
}


def assert_fault(connection, check, hint):
    report = connection.test()
    assert (report.ok, failed(report)) == (False, [check]), report
    assert hint in check_named(report, check).hint, report
    return report


def assert_fixed(connection):
    report = connection.test()
    assert report.ok, report
    assert len(connection.read()) >= len(report.preview) > 0


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_fault(serve, fault):
    api = serve(fault.script)

    def placed(fields):
        return {n: v.format(api.url) if n == "token_url" else v for n, v in fields.items()}

    connection = api.connection(**placed(fault.fields))
    report = assert_fault(connection, fault.check, fault.hint)
    assert_fixed(connection.replace(**placed(fault.fix or report.suggested)))


def test_several_faults_are_fixed_at_once(serve):
    api = serve(by_page(first=0, wrap=with_total)(MANY))
    connection = api.connection(response_format="xml", records_path="rows", pagination="offset")
    report = connection.test()
    assert failed(report) == ["format", "records", "paging"]
    assert len(connection.replace(**report.suggested).read()) == 45


@pytest.mark.parametrize(
    ("response", "hint"),
    [
        (Reply(status=503), "max_retries"),
        (Reply(status=429), "rate_limit"),
        (hang_up, "again"),
        (stall, "timeout"),
    ],
)
def test_a_failing_server_is_asked_once(serve, response, hint):
    api = serve(lambda call: response)
    assert_fault(api.connection(timeout=0.3 if response is stall else 60), "response", hint)
    assert len(api.calls) == 1


def test_a_name_that_doesnt_resolve(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    monkeypatch.setenv("no_proxy", "*")
    report = assert_fault(Connection(base_url="https://shop.invalid"), "dns", "base_url")
    assert check_named(report, "connect").status == "skipped"
    assert report.preview.empty
    by_proxy = Connection(base_url="https://shop.invalid", proxy="http://proxy.invalid:3128")
    assert "proxy.invalid" in check_named(assert_fault(by_proxy, "dns", "proxy"), "dns").detail


def test_a_closed_port(serve):
    with closed_port() as url:
        assert_fault(Connection(base_url=url), "connect", "base_url")
        assert_fault(serve(ROWS).connection(proxy=url), "connect", "proxy")


def test_through_a_proxy_the_servers_name_isnt_looked_up(serve):
    proxy = serve(ROWS)
    report = Connection(base_url="http://shop.invalid", proxy=proxy.url).test()
    assert report.ok
    assert f"proxy 127.0.0.1 listens on port {proxy.server_port}" in str(report)


def test_a_proxy_that_wants_a_password(serve):
    proxy = serve(Reply(status=407))
    for address in ("http://shop.invalid", "https://shop.invalid"):
        assert_fault(Connection(base_url=address, proxy=proxy.url), "connect", "proxy")


@pytest.fixture
def secured(serve):
    """A server under a private authority, and that authority's certificate."""

    def start(name="127.0.0.1", days=90, clients=ssl.CERT_NONE):
        authority, now = trustme.CA(organization_name="Test Issuer"), datetime.now(UTC)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        life = {"not_before": now - timedelta(99), "not_after": now + timedelta(days, hours=1)}
        authority.issue_cert(name, **life).configure_cert(context)
        authority.configure_trust(context)
        context.verify_mode = clients
        return serve(ROWS, tls=context), authority.cert_pem.bytes().decode()

    return start


@pytest.mark.parametrize(("days", "status"), [(90, "ok"), (5, "warning")])
def test_issuer_and_expiry_are_shown(secured, days, status):
    api, authority = secured(days=days)
    check = check_named(api.connection(ca_bundle=authority).test(), "tls")
    assert check.status == status
    assert "Test Issuer" in check.detail
    assert f"in {days} days" in check.detail


def test_an_expired_certificate(secured):
    api, authority = secured(days=-3)
    assert_fault(api.connection(ca_bundle=authority), "tls", "new certificate")
    check = check_named(api.connection(verify_tls=False).test(), "tls")
    assert (check.status, "expired" in check.detail) == ("warning", True)


def test_a_certificate_for_another_name(secured):
    api, authority = secured("other.example")
    assert_fault(api.connection(ca_bundle=authority), "tls", "base_url")


def test_a_private_authority(secured):
    api, authority = secured()
    assert_fault(api.connection(), "tls", "ca_bundle")
    assert_fault(api.connection(ca_bundle="no-such-file.pem"), "tls", "ca_bundle")
    assert_fixed(api.connection(ca_bundle=authority))


def test_a_missing_client_certificate(secured):
    api, authority = secured(clients=ssl.CERT_REQUIRED)
    assert_fault(api.connection(ca_bundle=authority), "tls", "client_cert")


def test_a_self_signed_certificate(serve, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=itself")
    address = x509.IPAddress(ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(90)
        )
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "both.pem").write_bytes(
        certificate + key.private_bytes(serialization.Encoding.PEM, *plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "both.pem")
    api = serve(ROWS, tls=context)
    assert_fault(api.connection(), "tls", "ca_bundle")
    assert_fixed(api.connection(ca_bundle=certificate.decode()))


def test_a_guessed_encoding_that_finds_no_rows_isnt_suggested(serve):
    report = serve(Reply(b"n,m\n1,\xe9\n", CSV)).connection().test()
    assert failed(report) == ["format"]
    assert not report.suggested or len(report.preview) == 1
