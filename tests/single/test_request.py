"""Connection.request."""

import datetime
import decimal
import email
import io
import json

import pytest

from rest_connector import AuthError, ConfigError, ParseError, RequestError
from tests.loopback import CSV, JSONL, XML, Reply, hang_up

SECRET = "zq7Hunter2zq"


def parts_of(call):
    head = f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            p.get_param("name", header="content-disposition"),
            p.get_filename(),
            p.get_payload(None, True),
        )
        for p in email.message_from_bytes(head + call.body).get_payload()
    ]


def test_the_response(serve):
    body = '{"data": [{"id": 12345678901234567890123, "sum": 99999999999999.99}], "a.b": "é"}'
    server = serve(Reply(body, status=201, headers={"ETag": '"v1"'}))
    response = server.connection(query_params={"token": SECRET}).request()
    assert (response.status_code, response.reason, response.not_modified) == (201, "Created", False)
    assert response.url == f"{server.url}/items?token=***"
    assert response.headers["etag"] == response.get("header:ETAG") == '"v1"'
    assert (response.content, response.text) == (body.encode(), body)
    assert response.body["data"][0]["id"] == 12345678901234567890123
    assert response.get("data.0.sum") == decimal.Decimal("99999999999999.99")
    assert (response.get("a.b"), response.get("data.1"), response.get("x", 0)) == ("é", None, 0)
    assert response.elapsed > 0
    assert SECRET not in repr(response)


@pytest.mark.parametrize(
    ("response", "body"),
    [
        (Reply("<a id='1'><b>x</b></a>", XML), {"@id": "1", "b": "x"}),
        (Reply("a,b\n007,x\n", CSV), [{"a": "007", "b": "x"}]),
        (Reply('{"a": 1}\n{"a": 2}\n', JSONL), [{"a": 1}, {"a": 2}]),
        (Reply('{"ok": false}', "text/plain"), {"ok": False}),
        (Reply("[1] done", "text/plain"), "[1] done"),
        (Reply(b"caf\xe9", "text/plain; charset=latin-1"), "café"),
        (Reply("<html>hi</html>", "text/html"), "<html>hi</html>"),
        (Reply(b"\x89PNG\xff", "image/png"), b"\x89PNG\xff"),
        (Reply(status=204), None),
    ],
)
def test_the_body_by_its_type(serve, response, body):
    assert serve(response).connection().request().body == body


def test_a_broken_body_names_its_request_and_start(serve):
    server = serve(Reply('{"token": "abcdefgh1", '))
    with pytest.raises(ParseError) as caught:
        server.connection().request().get("a")
    assert caught.value.places == [f"GET {server.url}/items"]
    assert caught.value.excerpt == repr('{"token": "***", ')


def test_paths_into_xml(serve):
    response = serve(Reply("<a xmlns='n'><b id='7'>x</b></a>", XML)).connection().request()
    assert (response.get("./b"), response.get("./b@id"), response.get("./c")) == ("x", "7", None)


def test_a_broken_body_raises_when_it_is_used(serve):
    server = serve(Reply(f'{{"echo": "{SECRET}'))
    response = server.connection(auth="bearer", secret=SECRET).request()
    with pytest.raises(ParseError, match=r"(?s)GET http.*/items.*echo") as caught:
        response.get("echo")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("method", ["head", "OPTIONS", "DELETE", "PROPFIND"])
def test_any_method(serve, method):
    server = serve({})
    assert server.connection().request(method).status_code == 200
    assert [call.method for call in server.calls] == [method.upper()]


@pytest.mark.parametrize(
    ("path", "params", "target"),
    [
        ("/a b/é", None, "/api/a%20b/%C3%A9?v=1&w=2"),
        ("x?v=%2F+&q=1#top", {"q": [2, 3]}, "/api/x?v=%2F+&w=2&q=2&q=3"),
        ("", {"v": None, "w": "{{text}}"}, "/api?w=%7B%7Btext%7D%7D"),
        ("URL/other?w=9", None, "/other?w=9&v=1"),
        ("//elsewhere.example/x", None, "/api/elsewhere.example/x?v=1&w=2"),
    ],
)
def test_the_url(serve, path, params, target):
    server = serve({})
    fields = {
        "base_url": f"{server.url}/api",
        "resource_path": "{{id}}",
        "query_params": "v=1\nw=2",
    }
    server.connection(**fields).request(path=path.replace("URL", server.url), params=params)
    assert server.calls[0].target == target


def test_another_server_gets_nothing(serve):
    server, other = serve({}), serve({})
    with pytest.raises(ConfigError, match="another server"):
        server.connection(auth="bearer", secret=SECRET).request("GET", f"{other.url}/x")
    assert other.calls == []


def test_headers_of_the_call_win(serve):
    server = serve({})
    connection = server.connection(headers={"X-A": "1", "X-B": "{{b}}", "X-C": "3"})
    connection.request("PUT", headers={"x-b": "2", "X-C": "", "content-type": "a/b"}, body={})
    headers = server.calls[0].headers
    assert [headers[name] for name in ("X-A", "X-B", "X-C", "Content-Type")] == [
        "1",
        "2",
        None,
        "a/b",
    ]


@pytest.mark.parametrize(
    ("body", "body_type", "label", "sent"),
    [
        ({"t": "{{x}}", "n": decimal.Decimal("1.10"), "d": datetime.date(2024, 1, 2)}, None,
         "application/json", b'{"t":"{{x}}","n":1.10,"d":"2024-01-02"}'),
        ([], None, "application/json", b"[]"),
        ('{"n": 1.10} ', "JSON", "application/json", b'{"n": 1.10} '),
        ({"a": [1, True], "b": "x&é", "c": None}, "form",
         "application/x-www-form-urlencoded", b"a=1&a=true&b=x%26%C3%A9"),
        ("a=1 2\nb=&", "form", "application/x-www-form-urlencoded", b"a=1%202&b=%26"),
        ("a=1%202&b=3", "form", "application/x-www-form-urlencoded", b"a=1%202&b=3"),
        (" é\n", None, "text/plain; charset=utf-8", " é\n".encode()),
        ("<a>é</a>", "xml", "application/xml; charset=utf-8", "<a>é</a>".encode()),
        ("<?xml version='1.0' encoding='ISO-8859-1'?><é/>", None,
         "application/xml", b"<?xml version='1.0' encoding='ISO-8859-1'?><\xe9/>"),
        (b"\x00\xff", None, "application/octet-stream", b"\x00\xff"),
        (io.BytesIO(b"{}"), "json", "application/json", b"{}"),
    ],
)  # fmt: skip
def test_bodies(serve, body, body_type, label, sent):
    server = serve({})
    server.connection().request("POST", body=body, body_type=body_type)
    assert (server.calls[0].headers["Content-Type"], server.calls[0].body) == (label, sent)


def test_a_file_is_sent_whole_on_each_attempt(serve, tmp_path):
    (file := tmp_path / "a.pdf").write_bytes(bytes(range(256)) * 999)
    server = serve(lambda call: Reply({}, status=503 if call.number == 1 else 200))
    server.connection().request("PUT", body=str(file), body_type="file")
    assert [call.body for call in server.calls] == [file.read_bytes()] * 2
    assert server.calls[1].headers["Content-Type"] == "application/pdf"


@pytest.mark.parametrize("headers", [None, {"Content-Type": "multipart/form-data"}])
def test_multipart(serve, tmp_path, headers):
    (file := tmp_path / "a.csv").write_bytes(b"1\r\n")
    server = serve({})
    body = {"tag": ["x", 2], "doc": file, "raw": {"file": b"\xff", "filename": "r.bin"}}
    server.connection().request("POST", body=body, headers=headers)
    assert parts_of(server.calls[0]) == [
        ("tag", None, b"x"),
        ("tag", None, b"2"),
        ("doc", "a.csv", b"1\r\n"),
        ("raw", "r.bin", b"\xff"),
    ]


def test_the_connections_body_goes_only_with_its_own_request(serve):
    server = serve({})
    connection = server.connection(method="POST", body={"key": "{{secret}}"}, secret=SECRET)
    connection.request()
    connection.request(path="/other")
    connection.request("DELETE")
    connection.request(body={"text": "{{secret}}"})
    bodies = [json.loads(call.body or "null") for call in server.calls]
    assert bodies == [{"key": SECRET}, None, None, {"text": "{{secret}}"}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "/items"}, "comes first"),
        ({"path": "a/%2e%2e/b"}, "climb"),
        ({"headers": {"X": "a\r\nY: b"}}, "line break"),
        ({"if_none_match": "a\nb"}, "line break"),
        ({"if_modified_since": "lately"}, "if_modified_since"),
        ({"params": 3}, "params must be"),
        ({"body": {}, "body_type": "jsn"}, "Did you mean json"),
        ({"body": "{a}"}, "isn't JSON"),
        ({"body": {"a": float("inf")}}, "infinity"),
        ({"body": {"a": 1}, "body_type": "xml"}, "must be text"),
        ({"body": "no-such-file", "body_type": "file"}, "can't be read"),
    ],
)
def test_mistakes_send_nothing(serve, arguments, cause):
    server = serve({})
    with pytest.raises(ConfigError, match=cause):
        server.connection().request(**arguments)
    assert server.calls == []


@pytest.mark.parametrize(
    "moment",
    [
        "Tue, 02 Jan 2024 00:00:00 GMT",
        "2024-01-02T01:00:00+01:00",
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2),
        1704153600,
    ],
)
def test_conditions(serve, moment):
    server = serve(Reply(status=304))
    response = server.connection().request(if_none_match='W/"v1"', if_modified_since=moment)
    assert (response.not_modified, response.body) == (True, None)
    assert server.calls[0].headers["If-None-Match"] == 'W/"v1"'
    assert server.calls[0].headers["If-Modified-Since"] == "Tue, 02 Jan 2024 00:00:00 GMT"


def test_statuses(serve):
    server = serve(Reply({"error": "gone"}, status=404))
    with pytest.raises(RequestError, match="gone"):
        server.connection().request()
    assert server.connection(success_codes="2xx;404").request().get("error") == "gone"
    server.script = Reply(status=304)
    with pytest.raises(RequestError, match="304"):
        server.connection().request()


def test_a_credential_in_a_call_is_masked_when_echoed(serve):
    server = serve(Reply(f"wrong: {SECRET}", "text/plain", 401))
    for arguments in ({"body": {"password": SECRET}}, {"params": {"api_key": SECRET}}):
        with pytest.raises(AuthError) as caught:
            server.connection().request("POST", **arguments)
        assert SECRET not in str(caught.value) + caught.value.body


def test_a_post_is_repeated_only_with_a_key(serve):
    server = serve(lambda call: hang_up if call.number < 3 else {})
    with pytest.raises(RequestError):
        server.connection(method="POST", body={"query": "a"}).request()
    assert len(server.calls) == 1
    server.connection(method="POST", idempotency_header="Idempotency-Key").request(body={})
    first, second = (call.headers["Idempotency-Key"] for call in server.calls[1:])
    assert first == second is not None


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("headers", [{}, {"Location": "/job"}])
def test_202_comes_back_as_it_is(serve, method, headers):
    server = serve(Reply({"state": "queued"}, status=202, headers=headers))
    response = server.connection().request(method)
    assert (response.status_code, response.get("state"), len(server.calls)) == (202, "queued", 1)


def test_a_tuple_names_a_file_in_multipart(serve):
    server = serve({})
    body = {"f": ("a.txt", b"hi", "text/x-note"), "g": ("b.bin", io.BytesIO(b"2")), "h": ("x", "y")}
    server.connection().request("POST", body=body)
    assert parts_of(server.calls[0]) == [
        ("f", "a.txt", b"hi"),
        ("g", "b.bin", b"2"),
        ("h", None, b"x"),
        ("h", None, b"y"),
    ]
    assert b"text/x-note" in server.calls[0].body


def test_get_takes_a_position_and_finds_nothing_in_a_page(serve):
    assert serve([7]).connection().request().get(0) == 7
    assert serve(Reply("<html>Hi</html>", "text/html")).connection().request().get("a", 5) == 5


def test_a_path_that_isnt_unicode_is_refused(serve):
    with pytest.raises(ConfigError, match="path"):
        serve({}).connection().request(path="/\ud800")


@pytest.mark.parametrize(("method", "calls"), [("POST", 1), ("PUT", 2)])
def test_a_success_that_reports_a_rate_limit_raises(serve, method, calls):
    api = serve({"error": "Rate limit exceeded"})
    with pytest.raises(RequestError, match="rate limit"):
        api.connection(max_retries=1).request(method, body={"n": 1})
    assert len(api.calls) == calls
