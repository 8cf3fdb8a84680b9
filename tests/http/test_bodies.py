import gzip
import json
import subprocess
import sys
import threading
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import RequestError
from rest_connector.connection import session_of
from rest_connector.http import HttpRequest
from rest_connector.http import body as content
from rest_connector.http.body import decompress
from tests.http.support import ROWS, in_turn, numbers, raw, stall
from tests.loopback import Reply

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {
    "gzip": gzip.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
TEXT = json.dumps(ROWS).encode()
MIB = 1024 * 1024
OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"


def packed(body, coding="gzip"):
    return Reply(body, headers={"Content-Encoding": coding})


@pytest.mark.parametrize(
    "response",
    [
        packed(gzip.compress(TEXT)),
        packed(gzip.compress(TEXT[:5]) + gzip.compress(TEXT[5:]) + bytes(9), "X-GZIP"),
        packed(zlib.compress(TEXT), "deflate"),
        packed(zlib.compress(TEXT, wbits=-15), "deflate"),
        packed(gzip.compress(zlib.compress(TEXT)), "deflate, gzip"),
        packed(brotli.compress(TEXT), "br"),
        packed(zstd.compress(TEXT[:5]) + zstd.compress(TEXT[5:]), "zstd"),
        packed(TEXT, "UTF-8"),
        raw(OK + b"\r\n", TEXT),
        raw(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", OK + b"\r\n", TEXT),
        raw(OK + b"Transfer-Encoding: chunked \r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(TEXT), TEXT)),
        raw(OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(TEXT), TEXT)),
    ],
)
def test_whole_body_in_any_framing(serve, response):
    assert numbers(serve(lambda call: response).connection(max_retries=0)) == [1, 2]


@pytest.mark.parametrize(
    "response",
    [
        packed(gzip.compress(TEXT)[:-4]),
        packed(gzip.compress(TEXT)[:-8] + bytes(8)),
        packed(brotli.compress(TEXT)[:-1], "br"),
        packed(brotli.compress(TEXT) + b"more", "br"),
        packed(zstd.compress(TEXT)[:-1], "zstd"),
        packed(zstd.compress(TEXT) + zstd.compress(TEXT)[:9], "zstd"),
        packed(TEXT, "zstd"),
        raw(OK + b"Content-Length: 99\r\n\r\n[]"),
        raw(OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n"),
        raw(OK + b"Content-Length: 99, 99\r\n\r\n[]"),
        raw(OK + b"Content-Len"),
    ],
)
def test_cut_response_is_noticed(serve, response):
    with pytest.raises(RequestError) as caught:
        serve(lambda call: response).connection(max_retries=0).read()
    assert caught.value.kind == "cut"
    assert numbers(serve(in_turn(response, ROWS)).connection()) == [1, 2]


def test_cut_body_of_an_accepted_error_status_is_fetched_again(serve):
    cut = raw(b"HTTP/1.1 409 Conflict\r\nContent-Length: 5\r\n\r\nwh")
    api = serve(in_turn(cut, Reply(b"whole", status=409)))
    assert api.connection(success_codes="2xx;409").request().content == b"whole"


@pytest.mark.parametrize("coding", COMPRESSORS)
@given(st.lists(st.binary(max_size=200), min_size=1, max_size=3), st.integers(1, 50))
def test_decompression_does_not_depend_on_the_pieces(coding, members, step):
    # Brotli has no streams of several members.
    stream = b"".join(map(COMPRESSORS[coding], [b"".join(members)] if coding == "br" else members))
    pieces = [stream[at : at + step] for at in range(0, len(stream), step)]
    assert b"".join(decompress(pieces, [coding])) == b"".join(members)


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_bomb_is_decompressed_in_small_steps(serve, coding):
    bomb = COMPRESSORS[coding](bytes(20 * MIB))
    sizes = [len(piece) for piece in decompress([bomb], [coding])]
    assert sum(sizes) == 20 * MIB
    assert max(sizes) <= 2 * MIB
    api = serve(packed(bomb, coding))
    with pytest.raises(RequestError) as caught:
        api.connection(max_response_bytes=MIB).request()
    assert caught.value.kind == "size"
    assert "`max_response_bytes`" in caught.value.hint_template
    assert coding in api.calls[0].headers["Accept-Encoding"]


@pytest.mark.parametrize("status", [204, 304])
def test_no_content_that_is_labelled_chunked_is_not_waited_for(serve, status):
    api = serve(
        Reply(status=status, headers={"Transfer-Encoding": "chunked", "Content-Length": None})
    )
    connection = api.connection(timeout=5, max_retries=0, success_codes="2xx;304")
    assert [connection.request().content for _ in range(2)] == [b"", b""]


def test_response_with_two_lengths_is_refused(serve):
    api = serve(lambda call: raw(OK + b"Content-Length: 2\r\nContent-Length: 4\r\n\r\n[]  "))
    with pytest.raises(RequestError, match="two different lengths") as caught:
        api.connection(max_retries=0).read()
    assert (caught.value.kind, caught.value.sent) == ("protocol", True)


@pytest.mark.parametrize(
    "response",
    [
        stall,
        raw(OK, *[b"X-More: 1\r\n"] * 90, pause=0.05),
        raw(OK + b"\r\n", *[b" "] * 500, pause=0.02),
    ],
    ids=["silence", "headers", "body"],
)
def test_drip_times_out(serve, response):
    with pytest.raises(RequestError, match="timeout") as caught:
        serve(lambda call: response).connection(timeout=0.2, max_retries=0).read()
    assert (caught.value.kind, caught.value.sent) == ("timeout", True)


def test_large_body_may_take_longer_than_timeout(serve):
    api = serve(lambda call: raw(OK + b"\r\n", *[b" " * MIB] * 12, TEXT, pause=0.1))
    assert len(api.connection(timeout=1, max_retries=0).request().content) == 12 * MIB + len(TEXT)


@pytest.mark.parametrize(
    "response",
    [Reply(bytes(1001)), packed(gzip.compress(bytes(1001))), raw(OK, b"\r\n", bytes(1001))],
)
def test_size_limit_is_exact_and_not_retried(serve, response, tmp_path):
    api = serve(lambda call: response)
    with pytest.raises(RequestError, match="max_response_bytes"):
        api.connection(max_response_bytes=1000).request()
    assert len(api.calls) == 1
    assert len(api.connection(max_response_bytes=1001).request().content) == 1001
    assert api.connection(max_response_bytes=9).download(tmp_path / "a.bin").stat().st_size == 1001


def test_compressed_body_that_was_measured_first_is_whole(serve, monkeypatch):
    monkeypatch.setattr(content, "_STORED_UNMEASURED", 3 * MIB // 2)
    monkeypatch.setattr(content, "_IN_MEMORY", MIB)
    body = b"".join(b"%4099d" % n for n in range(1000))
    assert serve(packed(gzip.compress(body, 1))).connection().request().content == body


def test_unknown_compression_is_named(serve):
    with pytest.raises(RequestError, match=r"compress.*Accept-Encoding"):
        serve(packed(b"...", "compress")).connection().read()


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
@pytest.mark.parametrize(
    ("body", "said"),
    [
        (lambda: gzip.compress(b"0123456789abcdef" * (MIB // 4)) * 400, "max_response_bytes"),
        (lambda: gzip.compress(b"[" * 20 * MIB + b"]" * 20 * MIB, 1), "200"),
    ],
    ids=["size", "depth"],
)
def test_hostile_body_is_refused_under_a_memory_cap(serve, body, said):
    code = (
        "import resource, sys\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2**28, 2**28))\n"
        "from rest_connector import Connection, RestConnectorError\n"
        "try: Connection(base_url=sys.argv[1], max_response_bytes=5 * 2**28).read()\n"
        "except RestConnectorError as error: print(str(error).replace(sys.argv[1], ''))"
    )
    command = [sys.executable, "-c", code, serve(packed(body())).url]
    assert said in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_malformed_header_hides_none_after_it(serve):
    head = OK + b"no colon\r\nOdd Name: 1\r\nLink : </more>; rel=next\r\n\r\n"
    assert numbers(serve(in_turn(raw(head, TEXT), [{"n": 3}])).connection()) == [1, 2, 3]


def test_old_forms_of_headers_are_read(serve):
    head = b"HTTP/1.0 200\nLink: </more>;\n\t rel=next\n\n"
    assert numbers(serve(in_turn(raw(head, TEXT), [{"n": 3}])).connection()) == [1, 2, 3]


@pytest.mark.parametrize(
    "head",
    [b"SSH-2.0-server\r\n", OK + b"X: 1\r\n" * 101, OK + b"X: " + b"1" * 70_000 + b"\r\n"],
    ids=["not HTTP", "many headers", "long header"],
)
def test_unreadable_head_is_a_protocol_error(serve, head):
    with pytest.raises(RequestError) as caught:
        serve(lambda call: raw(head + b"\r\n")).connection(max_retries=0).read()
    assert (caught.value.kind, caught.value.sent) == ("protocol", True)
    assert "`base_url`" in caught.value.hint_template


def test_closing_does_not_disturb_requests_under_way(serve):
    api = serve({})
    connection = api.connection(method="POST", concurrency=4, max_retries=0)
    api.script = lambda call: connection.close() or {}
    assert connection.write([{"n": n} for n in range(100)]).accepted == 100
    assert sorted(call.json["n"] for call in api.calls) == list(range(100))


def test_text_is_left_as_bytes(serve):
    body = "a\u2028é".encode()
    assert serve(Reply(body, "text/plain")).connection().request().content == body


def test_url_goes_on_the_wire_unchanged(serve):
    api, target = serve({}), "/a/../b%2fc;v=1?f[x]=1|2&p=100%25&q=%e9"
    with session_of(api.connection()).operation() as operation:
        operation.send(HttpRequest("GET", api.url + target))
    assert api.calls[0].target == target


def test_file_is_sent_whole_on_each_attempt(serve, tmp_path):
    api, file = serve(in_turn(Reply(status=429), {})), tmp_path / "big"
    file.write_bytes(bytes(range(256)) * 10_000)
    with session_of(api.connection()).operation() as operation:
        operation.send(HttpRequest("POST", api.url, body=file, read=False))
    assert [call.body for call in api.calls] == [file.read_bytes()] * 2


def test_refusal_that_comes_before_the_body_has_gone_is_read(serve):
    api = serve({})
    refuse = raw(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
    api.RequestHandlerClass = type("Early", (api.RequestHandlerClass,), {"_respond": refuse})
    with session_of(api.connection()).operation() as operation:
        assert (
            operation.send(HttpRequest("POST", api.url, body=bytes(30 * MIB), read=False)).status
            == 413
        )


def test_more_than_ten_connections_are_kept(serve):
    together, ports = threading.Barrier(16), set()

    def response(handler):
        ports.add(handler.client_address[1])
        together.wait(20)
        Reply({})(handler)

    api = serve(lambda call: response)
    with session_of(api.connection()).operation(concurrency=16) as operation:
        futures = [operation.submit(operation.send, HttpRequest("GET", api.url)) for _ in range(48)]
        assert {future.result().status for future in futures} == {200}
    assert len(ports) == 16


@pytest.mark.parametrize("length", [b"+50", b"50, x"])
def test_body_shorter_than_an_oddly_written_length_is_cut_off(serve, length):
    api = serve(lambda call: raw(b"HTTP/1.1 200 OK\r\nContent-Length: %s\r\n\r\n[]" % length))
    with pytest.raises(RequestError, match="48 bytes early"):
        api.connection(max_retries=0).request()


@pytest.mark.parametrize(
    "framing",
    [b"Transfer-Encoding: identity, chunked", b"Content-Length: 1\r\nTransfer-Encoding: chunked"],
)
def test_chunks_are_joined_whatever_else_the_headers_say(serve, caplog, framing):
    head = b"HTTP/1.1 200 OK\r\n%s\r\n\r\n" % framing
    api = serve(lambda call: raw(head, b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"))
    assert api.connection().request().content == b"abc"
    assert not caplog.records


def test_compression_named_in_transfer_encoding_is_undone(serve):
    head, body = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked", gzip.compress(b"abc")
    api = serve(lambda call: raw(b"%s\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (head, len(body), body)))
    assert api.connection().request().content == b"abc"
