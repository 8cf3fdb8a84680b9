"""Decides from a response's status, headers and body whether the server asks us to wait."""

import re
from collections.abc import Mapping
from typing import Any

from rest_connector.http.limit_errors import limit_in_body
from rest_connector.http.limit_headers import lone_reset, resets, retry_after
from rest_connector.http.models import HttpResponse, Limit

# Besides successes, the statuses that servers give to an error about a rate limit.
_MAY_BE_A_LIMIT = (400, 403, 429, 503)
# GitHub asks for a minute's wait after this error, and may ban a client that doesn't keep it.
_SECONDARY_LIMIT = re.compile(r"secondary rate limit|abuse detection", re.I)
_SECONDARY_WAIT = 60
_STATED_WAIT = re.compile(
    r"(?:retry|try again) (?:in|after) (\d{1,9}(?:\.\d+)?) ?(ms|milli|s(?:ec|\b)|min|hour)", re.I
)
_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "sec": 1, "min": 60, "hour": 3600}


def limit_in(response: HttpResponse, records_path: str | None = None) -> Limit | None:
    status, headers = response.status, response.headers
    asked = retry_after(headers) if status >= 400 else None
    if asked is not None:
        return Limit(f"the server returned {status} with Retry-After", asked, True)
    if (status < 300 or status in _MAY_BE_A_LIMIT) and (
        said := limit_in_body(response, records_path)
    ):
        return reported_limit(response, said)
    if waits := resets(headers, status):
        return Limit("the server's rate limit is used up", max(waits) or None, status in (403, 429))
    return Limit("the server returned 429", lone_reset(headers), True) if status == 429 else None


def reported_limit(response: HttpResponse, said: str) -> Limit:
    """The limit behind an error whose words, `said`, speak of one."""
    headers = response.headers
    seconds = (
        retry_after(headers)
        or _time_to_restore(response.small_json())
        or max(resets(headers, response.status), default=None)
        or _wait_in_words(said)
        or lone_reset(headers)
    )
    return Limit("the server reported a rate limit", seconds, True)


def _wait_in_words(said: str) -> float | None:
    if found := _STATED_WAIT.search(said):
        return float(found[1]) * _UNITS[found[2].lower()] or None
    return _SECONDARY_WAIT if _SECONDARY_LIMIT.search(said) else None


def _time_to_restore(body: Mapping[str, Any]) -> float | None:
    """Shopify says what the query costs, and how fast the budget refills."""
    try:
        cost = body["extensions"]["cost"]
        lacking = cost["requestedQueryCost"] - cost["throttleStatus"]["currentlyAvailable"]
        return max(0.0, float(lacking / cost["throttleStatus"]["restoreRate"]))
    except (TypeError, KeyError, ArithmeticError):
        return None
