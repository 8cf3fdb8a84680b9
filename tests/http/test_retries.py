import socket
import sys
import threading
import time
from concurrent.futures import wait

import pytest

from rest_connector import RequestError
from rest_connector.config import validate
from rest_connector.connection import session_of
from rest_connector.http import HttpRequest, exchange
from rest_connector.http.retry import backoff as delay_before
from tests.http.support import (
    ROWS,
    closed_port,
    connect,
    cut_body,
    in_turn,
    numbers,
    raw,
    refusal,
    reset,
    stall,
)
from tests.loopback import Reply, hang_up

DOUBTFUL = [hang_up, reset, cut_body, refusal(500), refusal(502), refusal(503), refusal(504)]
UNPROCESSED = [refusal(429), refusal(503, Retry_After="0")]


def outcomes(connection, count=1):
    result = connection.write([{"n": n} for n in range(count)], on_error="continue")
    return result.outcomes["outcome"].tolist()


@pytest.mark.parametrize("fault", [*DOUBTFUL, *UNPROCESSED, refusal(408), raw(b"SSH-2.0\r\n")])
@pytest.mark.parametrize("fields", [{}, {"method": "POST", "body": {"q": 1}}])
def test_reads_are_sent_again(serve, fault, fields):
    frame = serve(in_turn(fault, fault, ROWS)).connection(**fields).read()
    report = frame.attrs["rest_connector"]
    assert (len(frame), report["requests"], report["retries"]) == (2, 3, 2)


@pytest.mark.parametrize("fault", DOUBTFUL)
@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_write_that_may_have_been_processed_is_not(serve, fault, method):
    api = serve(in_turn(fault, {}))
    assert (outcomes(api.connection(method=method)), len(api.calls)) == (["unknown"], 1)


@pytest.mark.parametrize(
    ("fault", "fields"),
    [
        *((fault, {}) for fault in UNPROCESSED),
        (hang_up, {"method": "PUT"}),
        (hang_up, {"idempotent": True}),
        (refusal(500), {"idempotency_header": "Idempotency-Key"}),
    ],
)
def test_write_is_sent_again_where_that_is_harmless(serve, fault, fields):
    api = serve(in_turn(fault, {}))
    assert outcomes(api.connection(**{"method": "POST"} | fields)) == ["accepted"]


def test_idempotent_false_holds_for_reads_too(serve):
    api = serve(in_turn(hang_up, ROWS))
    with pytest.raises(RequestError, match="may have processed") as caught:
        api.connection(idempotent=False).read()
    assert caught.value.hint == "Set idempotency_header or idempotent if a repeat is harmless."


def test_retries_run_out(serve):
    api = serve(refusal(503))
    with pytest.raises(RequestError, match=r"GET .*/items.* 503 .*not now.*max_retries") as caught:
        api.connection(max_retries=2).read()
    assert (caught.value.status, len(api.calls)) == (503, 3)
    assert caught.value.body == '{"message": "not now"}'
    assert "`max_retries`" in caught.value.hint_template
    assert ("not now" in caught.value.hint, caught.value.suggested) == (False, {})


def test_retry_codes_replace_the_usual_ones(serve):
    api = serve(in_turn(refusal(409), refusal(500), ROWS))
    with pytest.raises(RequestError, match="500"):
        api.connection(retry_codes="409").read()


@pytest.mark.parametrize(
    ("backoff", "least"),
    [("exponential", [2, 4, 8, 16]), ("linear", [2, 4, 6, 8]), ("fixed", [2, 2, 2, 2])],
)
def test_delays_grow_with_jitter(backoff, least):
    pace = validate(
        {"base_url": "http://a.example", "retry_delay": 2, "retry_backoff": backoff}
    ).pace
    for retry, seconds in enumerate(least, 1):
        delays = {delay_before(pace, retry) for _ in range(5)}
        assert len(delays) > 1
        assert seconds <= min(delays) <= max(delays) <= seconds * 1.25


def test_refused_connection_was_not_sent():
    with closed_port() as url:
        with pytest.raises(RequestError, match="5 attempts") as caught:
            connect(url).request("POST", body={})
        assert (caught.value.kind, caught.value.sent) == ("connect", False)
        assert outcomes(connect(url, method="POST")) == ["not_sent"]


def test_unknown_host(monkeypatch):
    def unknown(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(RequestError, match=r"looking up xn--bcher-kva\.example") as caught:
        connect("http://bücher.example").read()
    assert (caught.value.kind, caught.value.sent) == ("dns", False)


def test_doubt_about_an_earlier_attempt_is_kept(serve):
    api = serve(in_turn(hang_up, refusal(404)))
    with session_of(api.connection()).operation() as operation:
        assert operation.send(HttpRequest("DELETE", api.url, read=False)).doubtful
        assert not operation.send(HttpRequest("DELETE", api.url, read=False)).doubtful


def closing_quietly(handler):
    Reply({})(handler)
    handler.close_connection = True


def test_server_that_closes_without_notice_gets_each_row_once(serve, monkeypatch):
    # On a busy machine the server's thread can be slow to close.
    monkeypatch.setattr(exchange, "_TIME_TO_CLOSE", 5)
    api = serve(lambda call: closing_quietly)
    assert set(outcomes(api.connection(method="POST", max_retries=0), 30)) == {"accepted"}
    assert [call.json["n"] for call in api.calls] == list(range(30))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows what was acknowledged.")
def test_connection_that_closed_just_before_a_post(serve, monkeypatch):
    api = serve(lambda call: closing_quietly)
    connection = api.connection(method="POST", max_retries=0)
    # As if the server's closing packet were still on its way when the connection is looked at.
    looked_at = exchange.wait_for_read
    monkeypatch.setattr(exchange, "wait_for_read", lambda sock, _: not looked_at(sock, 5))
    assert outcomes(connection, 2) == ["accepted", "accepted"]
    assert len(api.calls) == 2


def test_hang_up_on_a_used_connection_leaves_a_post_in_doubt(serve):
    api = serve(in_turn({}, hang_up, {}))
    assert outcomes(api.connection(method="POST"), 3) == ["accepted", "unknown", "accepted"]
    assert len(api.calls) == 3


def test_hedge_wins_over_a_stalled_request(serve):
    api = serve(in_turn(stall, ROWS))
    assert numbers(api.connection(hedge_after=0.05, max_retries=0)) == [1, 2]


@pytest.mark.parametrize("fields", [{}, {"idempotency_header": "Idempotency-Key"}])
def test_post_is_not_hedged(serve, fields):
    api = serve(lambda call: time.sleep(0.1) or {})
    api.connection(method="POST", hedge_after=0.01, **fields).write(ROWS[:1])
    assert len(api.calls) == 1


def test_refusal_of_a_hedge_does_not_beat_the_first_response(serve):
    copy_came = threading.Event()

    def script(call):
        if call.number > 1:
            return copy_came.set() or refusal(404)
        return copy_came.wait(20) and (time.sleep(0.1) or {})

    api = serve(script)
    assert outcomes(api.connection(method="DELETE", hedge_after=0.5)) == ["accepted"]
    assert len(api.calls) == 2


def test_quick_response_needs_no_hedge(serve):
    api = serve(ROWS)
    api.connection(hedge_after=600).read()
    assert len(api.calls) == 1


def test_breaker_opens_then_lets_one_through(serve, monkeypatch):
    api = serve(refusal(500))
    connection, clock = api.connection(breaker_failures=3, breaker_pause=600), time.monotonic
    for calls, later in [(3, 0), (3, 0), (4, 601), (4, 602)]:
        monkeypatch.setattr(time, "monotonic", lambda later=later: clock() + later)
        with pytest.raises(RequestError, match="breaker_pause") as caught:
            connection.read()
        assert len(api.calls) == calls
        assert (caught.value.kind, "breaker_pause" in caught.value.hint) == ("breaker", True)
    api.script = ROWS
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 2000)
    assert numbers(connection) == numbers(connection) == [1, 2]


def test_success_starts_the_breaker_count_again(serve):
    api = serve(lambda call: refusal(500) if call.number % 3 else ROWS)
    connection = api.connection(breaker_failures=3)
    assert numbers(connection) == numbers(connection) == [1, 2]


def test_abandoned_failures_do_not_trip_the_breaker(serve):
    api = serve(in_turn(refusal(500), refusal(500), ROWS))
    with session_of(api.connection(breaker_failures=2, max_retries=1)).operation() as operation:
        guess = operation.submit(operation.send, HttpRequest("GET", api.url))
        assert wait([guess], 30).done
        operation.abandon(guess)
        assert operation.send(HttpRequest("GET", api.url)).status == 200
