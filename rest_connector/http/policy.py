"""Which requests may be sent again, and after how long. No I/O."""

import random

from rest_connector.config import PaceFields
from rest_connector.http.limit_headers import Limit
from rest_connector.http.models import HttpRequest

_IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
# The server says that it did nothing.
_NOT_PROCESSED = (429, 503)
_LONGEST_DELAY = 60
_jitter = random.SystemRandom()


def is_repeatable(request: HttpRequest, pace: PaceFields) -> bool:
    return request.idempotent if request.idempotent is not None else _by_nature(request, pace)


def may_hedge(request: HttpRequest, pace: PaceFields) -> bool:
    """An idempotency key isn't enough: servers refuse a copy while the first is under way."""
    return request.sink is None and request.idempotent is not False and _by_nature(request, pace)


def _by_nature(request: HttpRequest, pace: PaceFields) -> bool:
    if pace.idempotent is not None:
        return pace.idempotent
    return request.read or request.method in _IDEMPOTENT_METHODS


def is_worth_retrying(
    status: int, limit: Limit | None, pace: PaceFields, *, repeatable: bool
) -> bool:
    if not repeatable and status not in _NOT_PROCESSED:
        return False
    refused_otherwise = limit is not None and limit.refused and status in (200, 400, 403)
    return refused_otherwise or status in pace.retry_codes


def leaves_doubt(status: int) -> bool:
    """Whether a request that got this status may have taken effect all the same."""
    return status >= 500 and status not in _NOT_PROCESSED


def delay(pace: PaceFields, retry: int) -> float:
    """Seconds before retry number `retry`, from 1. Jitter adds up to a quarter."""
    growth = {"exponential": 2 ** min(retry - 1, 40), "linear": retry, "fixed": 1}
    seconds = min(
        pace.retry_delay * growth[pace.retry_backoff], max(_LONGEST_DELAY, pace.retry_delay)
    )
    return float(
        min(seconds * _jitter.uniform(1, 1.25), max(pace.max_retry_wait, pace.retry_delay))
    )
