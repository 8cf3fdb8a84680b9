import email.utils
import threading
import time
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import AuthError, RequestError
from rest_connector.config import validate
from rest_connector.config.kinds import Rate
from rest_connector.http.cancel import CancelToken
from rest_connector.http.rate_limit import RateWindow, Slot, Throttle
from tests.http.support import ROWS, in_turn, numbers, pages, refusal
from tests.loopback import Reply

SERVER_NOW = 1_700_000_000
DATE = email.utils.formatdate(SERVER_NOW, usegmt=True)


def timed(script, times):
    return lambda call: times.append(time.monotonic()) or script(call)


def dated(status, headers, body=b"[]"):
    """A response from a server whose clock is far from ours."""

    def write(handler):
        handler.date_time_string = lambda: DATE
        Reply(body, status=status, headers=headers)(handler)

    return lambda call: write


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, {"Retry-After": "7200"}),
        (503, {"Retry-After": "7200.0"}),
        (403, {"Retry-After": email.utils.formatdate(SERVER_NOW + 7200, usegmt=True)}),
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": SERVER_NOW + 7200}),
        (429, {"X-Rate-Limit-Remaining": 0, "X-Rate-Limit-Reset": (SERVER_NOW + 7200) * 1000}),
        (429, {"X-RateLimit-Remaining": "0.0", "X-RateLimit-Reset": "2023-11-15T00:13:20Z"}),
        (429, {"x-ratelimit-remaining-requests": 0, "x-ratelimit-reset-requests": "1h60m0s"}),
        (429, {"RateLimit-Remaining": 0, "RateLimit-Reset": 7200}),
        (429, {"RateLimit": "limit=10, remaining=0, reset=7200"}),
        (429, {"RateLimit": '"day";r=5;t=80000, "hour";r=0;t=7200'}),
    ],
)
def test_wait_beyond_the_limit_says_when_to_come_back(serve, status, headers):
    api = serve(dated(status, headers))
    connection = api.connection()
    with pytest.raises(RequestError, match=r"7200 s.*max_retry_wait.*Come back at") as caught:
        connection.read()
    assert caught.value.status == status
    assert not isinstance(caught.value, AuthError)
    with pytest.raises(RequestError, match=r"wasn't sent.*Come back at"):
        connection.read()
    assert len(api.calls) == 1


@pytest.mark.parametrize("value", ["", "-5", "inf", "nan", "1e9", "soon", "5 min", DATE])
def test_unreadable_or_past_retry_after_is_ignored(serve, value):
    api = serve(in_turn(refusal(429, Retry_After=value), ROWS))
    assert numbers(api.connection(max_retry_wait=1)) == [1, 2]


THROTTLED = {
    "errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}],
    "extensions": {
        "cost": {
            "requestedQueryCost": 40,
            "throttleStatus": {"currentlyAvailable": 10, "restoreRate": 100},
        }
    },
}


@pytest.mark.parametrize(
    "response",
    [
        refusal(429, Retry_After="0.3"),
        refusal(403, X_RateLimit_Remaining=0, X_RateLimit_Reset="0.3"),
        Reply(ROWS, headers={"RateLimit-Remaining": 0, "RateLimit-Reset": "0.3"}),
        THROTTLED,
    ],
)
def test_server_pauses_the_connection_visibly(serve, caplog, response):
    times = []
    connection = serve(timed(in_turn(response, ROWS), times)).connection(method="POST", body={})
    assert numbers(connection) == numbers(connection) == [1, 2]
    assert times[1] - times[0] >= 0.3
    assert "Waiting 0.3 s" in caplog.text


def test_throttled_query_by_get_is_sent_again(serve):
    throttled = {"errors": [{"extensions": {"code": "THROTTLED"}}]}
    assert numbers(serve(in_turn(throttled, ROWS)).connection()) == [1, 2]


def test_minus_one_on_a_success_means_no_limit(serve):
    headers = {"X-RateLimit-Remaining": -1, "X-RateLimit-Reset": 86400}
    connection = serve(Reply(ROWS, headers=headers)).connection()
    assert numbers(connection) == numbers(connection) == [1, 2]


def test_max_retry_wait_does_not_bar_our_own_delay(serve):
    api = serve(in_turn(refusal(429), ROWS))
    assert numbers(api.connection(max_retry_wait=0, retry_delay=0.05)) == [1, 2]


def test_later_call_is_told_why_it_waits(caplog):
    now, pace, cancel = 0, validate({"base_url": "http://a.example"}).pace, CancelToken()
    throttle = Throttle(pace, RateWindow(), lambda: 700 if len(caplog.messages) > 1 else now)
    permit = throttle.enter(0, cancel, obey_server=False)
    throttle.slow_down(permit, 600, "used up", guessed=False)
    throttle.leave(permit)
    now = 100
    timer = threading.Timer(10, cancel.cancel)
    timer.start()
    throttle.enter(now, cancel, obey_server=True)
    timer.cancel()
    assert [message.split()[1] for message in caplog.messages] == ["600", "500"]


def test_unused_permit_is_given_back_whatever_others_do_meanwhile():
    pace = validate({"base_url": "http://a.example", "rate_limit": "1/s"}).pace
    window = RateWindow(lambda: 0)
    window.declare(pace.rate_limit)
    throttle = Throttle(pace, window)
    permit = throttle.enter(0, CancelToken(), obey_server=True)
    throttle.leave(permit, used=False)
    # A slot that had a date could be dropped by another thread before it is given back.
    assert permit.slot.at == float("inf")
    assert isinstance(window.take(None), Slot)


def test_pause_holds_for_other_threads(serve):
    times = []
    connection = serve(timed(in_turn(refusal(429, Retry_After="0.3"), ROWS), times)).connection(
        max_retries=0
    )
    with pytest.raises(RequestError):
        connection.request()
    other = threading.Thread(target=connection.request)
    other.start(), other.join()
    assert times[1] - times[0] >= 0.3


def test_width_halves_once_for_a_crowd_and_widens_again():
    throttle, cancel = (
        Throttle(validate({"base_url": "http://a.example"}).pace, RateWindow()),
        CancelToken(),
    )
    crowd = [throttle.enter(0, cancel, obey_server=True) for _ in range(16)]
    for permit in crowd:
        throttle.slow_down(permit, 0, "429", guessed=True)
        throttle.leave(permit)
    assert throttle.width == 8
    for _ in range(100):
        throttle.leave(throttle.enter(0, cancel, obey_server=True), succeeded=True)
    assert throttle.width >= 16


def test_rate_limit_counts_every_attempt_as_the_server_sees_it(serve):
    times = []
    api = serve(timed(lambda call: pages(12)(call) if call.number % 4 else refusal(500), times))
    connection = api.connection(
        pagination="page", concurrency=8, rate_limit="5/0.2s", max_retries=9
    )
    started = time.monotonic()
    assert numbers(connection) == list(range(1, 13))
    # Counted from the start, since a busy machine can make any one arrival late.
    assert all(at - started >= 0.2 * (n // 5) for n, at in enumerate(sorted(times)))


def test_connections_with_one_key_share_a_limit(serve):
    times, key, started = [], str(uuid.uuid4()), time.monotonic()
    api = serve(timed(lambda call: ROWS, times))
    for limit in ("1/0.2s", "1/0.2s", None):
        api.connection(rate_limit=limit, rate_limit_key=key).request()
    assert times[2] - started >= 0.4


@given(st.integers(1, 5), st.lists(st.tuples(st.integers(0, 30), st.integers(0, 6)), max_size=60))
def test_no_stretch_holds_more_than_the_rate(allowed, steps):
    now, arrivals, rate = 0.0, [], Rate(allowed, 1)
    window = RateWindow(lambda: now)
    window.declare(rate)
    for idle, travel in steps:
        now += idle / 64
        if isinstance(slot := window.take(rate), Slot):
            slot.sent()
            arrivals.append(now + travel / 64)
    arrivals.sort()
    assert all(b - a >= 1 for a, b in zip(arrivals, arrivals[allowed:], strict=False))


@pytest.mark.parametrize("headers", [{}, {"Retry_After": "1"}])
def test_wide_read_finishes_against_twenty_requests_a_second(serve, headers):
    lock, accepted = threading.Lock(), []

    def script(call):
        with lock:
            now = time.monotonic()
            if len(accepted) >= 20 and now - accepted[-20] < 1:
                return refusal(429, **headers)
            accepted.append(now)
        return pages(50)(call)

    connection = serve(script).connection(pagination="page", concurrency=16, retry_delay=None)
    assert numbers(connection) == list(range(1, 51))


def test_write_stops_asking_once_the_wait_is_too_long(serve):
    api = serve(refusal(429, Retry_After=7200))
    outcomes = api.connection(method="POST").write(ROWS, on_error="continue").outcomes
    assert (outcomes["outcome"].tolist(), len(api.calls)) == (["rejected", "not_sent"], 1)
    assert "Come back at" in outcomes["error"][0]
