"""Rate limits in bodies and in vendors' headers, and credentials that a server ignored."""

import time

import pytest

from rest_connector import AuthError, RequestError
from rest_connector.config import validate
from rest_connector.http.retry import backoff
from tests.http.support import ROWS, in_turn, numbers
from tests.loopback import Reply

XML, TEXT = "application/xml", "text/plain"
THROTTLES = [
    Reply({"error": {"errors": [{"reason": "rateLimitExceeded"}]}}, status=403),
    Reply([{"errorCode": "REQUEST_LIMIT_EXCEEDED", "message": "No more."}], status=403),
    Reply("<Error><Code>QuotaExceeded</Code></Error>", XML, 403),
    Reply("<html><body><h1>Developer Over Rate Limit</h1></body></html>", "text/html", 403),
    Reply("You have hit the rate limit.", TEXT, 403),
    Reply({"__type": "ThrottlingException"}, status=400),
    Reply({"ok": False, "error": "ratelimited"}),
    Reply({"success": False, "message": "Too many requests", "data": []}),
    Reply({"status": "OVER_QUERY_LIMIT", "results": []}),
    Reply({"data": None, "errors": [{"type": "RATE_LIMITED"}]}),
    Reply({"jsonrpc": "2.0", "id": 1, "error": {"message": "Daily quota reached"}}),
    Reply("<error>Rate limit exceeded</error>", XML),
    Reply('<reply><error code="7">Rate limit exceeded</error></reply>', XML),
    Reply("Rate limit exceeded", TEXT),
]


@pytest.mark.parametrize("throttle", THROTTLES)
def test_error_about_a_limit_is_retried(serve, throttle):
    assert numbers(serve(in_turn(throttle, ROWS)).connection()) == [1, 2]


@pytest.mark.parametrize("throttle", [THROTTLES[0], THROTTLES[6]])
@pytest.mark.parametrize("call", ["read", "request", "download"])
def test_lasting_limit_says_so(serve, tmp_path, throttle, call):
    api = serve(throttle)
    arguments = [tmp_path / "out.json"] if call == "download" else []
    with pytest.raises(RequestError, match="rate limit or quota is used up") as caught:
        getattr(api.connection(max_retries=1), call)(*arguments)
    assert not isinstance(caught.value, AuthError)
    assert (len(api.calls), list(tmp_path.iterdir())) == (2, [])


@pytest.mark.parametrize(
    "data",
    [
        Reply([{"error": "rate limit exceeded"}]),
        Reply({"items": [{"title": "rate limit exceeded", "error": "throttled"}]}),
        Reply({"id": 4, "status": "failed", "error": "rate limit exceeded"}),
        Reply({"errors": [{"id": 4, "message": "rate limit exceeded"}]}),
        Reply({"rate": {"limit": 60, "remaining": 0}, "rate_limit": "exceeded"}),
        Reply({"ok": True, "message": "Rate limit nearly reached", "items": []}),
        Reply({"query": "rate limit exceeded", "items": []}),
        Reply("<issues><issue><title>Rate limit exceeded</title></issue></issues>", XML),
        Reply("id,state\n1,throttled\n", TEXT),
    ],
)
def test_data_about_limits_is_data(serve, data):
    api = serve(data)
    assert api.connection().request().status_code == 200
    assert len(api.calls) == 1


def test_errors_that_records_path_names_are_data(serve):
    api = serve({"errors": [{"n": 1, "message": "rate limit exceeded"}]})
    assert numbers(api.connection(records_path="errors")) == [1]


@pytest.mark.parametrize(
    "body",
    [
        {"message": "Only an owner may change rate limits"},
        {"message": "Forbidden", "input": {"title": "rate limit exceeded"}},
        {"error": {"reason": "storageQuotaExceeded"}},
    ],
)
def test_other_403_is_still_about_auth(serve, body):
    api = serve(Reply(body, status=403))
    with pytest.raises(AuthError):
        api.connection().read()
    assert len(api.calls) == 1


@pytest.mark.parametrize(
    ("seconds", "headers", "message"),
    [
        (90, {"Retry-After-Ms": 90_000}, ""),
        (90, {"x-ms-retry-after-ms": 90_000}, ""),
        (90, {"X-A-RateLimit-Remaining": 0, "X-A-RateLimit-Interval-Milliseconds": 90_000}, ""),
        (90, {"X-Rate-Limit-Requests-Left": 0, "X-Rate-Limit-Time-Reset-Ms": 90_000}, ""),
        (90, {"X-RateLimit-Reset-After": 90}, ""),
        (90, {"A-RateLimit-Endpoint": "total=5; remaining=0; resets=90"}, ""),
        (60, {"X-RateLimit-Remaining-Minute": 0}, ""),
        (
            90,
            {
                "a-ratelimit-requests-remaining": 3,
                "a-ratelimit-requests-reset": 500,
                "a-ratelimit-tokens-remaining": 0,
                "a-ratelimit-tokens-reset": 90,
            },
            "",
        ),
        (120, {}, "Rate limit reached. Try again in 2 minutes."),
        (60, {"X-RateLimit-Remaining": 9, "X-RateLimit-Reset": 900}, "A secondary rate limit."),
    ],
)
def test_stated_wait(serve, seconds, headers, message):
    api = serve(Reply({"message": message}, status=429, headers=headers))
    with pytest.raises(RequestError, match=f"a wait of {seconds} s"):
        api.connection(max_retry_wait=30).read()
    assert len(api.calls) == 1


def test_default_retries_outlast_a_minute():
    pace = validate({"base_url": "http://a.example"}).pace
    delays = [backoff(pace, n + 1, throttled=True) for n in range(pace.max_retries)]
    assert delays[0] < 1
    assert 60 < sum(delays) < 100


def test_delays_after_a_limit_scale_with_retry_delay(serve):
    api, started = serve(Reply(status=429)), time.monotonic()
    with pytest.raises(RequestError):
        api.connection(retry_delay=0.002).read()
    assert time.monotonic() - started > 0.002 * 150
    assert len(api.calls) == 5


@pytest.mark.parametrize("status", [200, 404, 500])
@pytest.mark.parametrize("call", ["read", "request", "download"])
def test_ignored_credentials(serve, tmp_path, status, call):
    headers = {"X-Seraph-LoginReason": "OUT, AUTHENTICATION_DENIED"}
    api = serve(Reply(ROWS, status=status, headers=headers))
    arguments = [tmp_path / "out.json"] if call == "download" else []
    with pytest.raises(AuthError, match="X-Seraph-LoginReason"):
        getattr(api.connection(), call)(*arguments)
    assert (len(api.calls), list(tmp_path.iterdir())) == (1, [])


def test_accepted_credentials(serve):
    api = serve(Reply(ROWS, headers={"X-Seraph-LoginReason": "OK"}))
    assert numbers(api.connection()) == [1, 2]
