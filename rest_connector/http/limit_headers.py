"""Reads what a server says about its own limits. No I/O."""

import datetime
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from rest_connector.http.models import HttpResponse

_NUMBER = re.compile(r"\d+(?:\.\d*)?|\.\d+", re.A)
_REMAINING = re.compile(r"((?:x-)?rate-?limit-)remaining(.*)")
_MEMBER = re.compile(r"\b(r|t|remaining|reset)\s*=\s*(\d+(?:\.\d+)?)", re.A)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)", re.A)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_GRAPHQL_CODES = ("THROTTLED", "RATE_LIMITED")


class Limit(NamedTuple):
    """`refused`: this request was turned away. `seconds` is None if the server named no time."""

    reason: str
    seconds: float | None
    refused: bool


def limit_in(response: HttpResponse) -> Limit | None:
    status, headers = response.status, response.headers
    asked = retry_after(headers) if status >= 400 else None
    if asked is not None:
        return Limit(f"the server returned {status} with Retry-After", asked, True)
    may_be_graphql = response.request.read or response.request.method == "POST"
    if may_be_graphql and response.mentions(b"THROTTLED", b"RATE_LIMITED"):
        body = response.small_json()
        if _is_throttled(body):
            seconds = _time_to_restore(body) or max(_resets(headers, status), default=None)
            return Limit("the server returned THROTTLED", seconds or None, True)
    if resets := _resets(headers, status):
        refused = status in (403, 429)
        return Limit("the server's rate limit is used up", max(resets) or None, refused)
    return Limit("the server returned 429", None, True) if status == 429 else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "")
    return float(text) if _NUMBER.fullmatch(text) else _until(_instant(text), headers)


def _resets(headers: Mapping[str, str], status: int) -> list[float]:
    """Seconds until each used-up limit is restored; 0 where the server doesn't say."""
    # On a success, -1 means that there is no limit.
    used_up = r"0+(\.0*)?|-\d+" if status >= 400 else r"0+(\.0*)?"
    resets = []
    for name in headers:
        name = name.lower()
        if "limit" not in name:
            continue
        value = headers[name]
        if name == "ratelimit":
            for policy in value.split(",") if ";" in value else [value]:
                members = {key[:3]: float(number) for key, number in _MEMBER.findall(policy)}
                if members.get("r", members.get("rem")) == 0:
                    resets.append(members.get("t", members.get("res", 0)))
        elif (found := _REMAINING.fullmatch(name)) and re.fullmatch(used_up, value):
            names = (f"{found[1]}reset-after", f"{found[1]}reset{found[2]}")
            text = next((headers[name] for name in names if name in headers), "")
            resets.append(_seconds_to_reset(text, headers))
    return resets


def _seconds_to_reset(text: str, headers: Mapping[str, str]) -> float:
    if _NUMBER.fullmatch(text):
        number = float(text)
        if number < 1e9:
            return number
        return _until(number / 1000 if number > 1e12 else number, headers) or 0
    if text and not _DURATION.sub("", text):
        return sum(float(number) * _UNITS[unit] for number, unit in _DURATION.findall(text))
    return _until(_instant(text), headers) or 0


def _instant(text: str) -> float | None:
    for parse in (parsedate_to_datetime, datetime.datetime.fromisoformat) if text else ():
        try:
            moment = parse(text)
            return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        except (ValueError, OverflowError):
            continue
    return None


def _until(instant: float | None, headers: Mapping[str, str]) -> float | None:
    """By the server's clock where ours differs from it; ours is finer where they agree."""
    if instant is None:
        return None
    now, theirs = time.time(), _instant(headers.get("date", ""))
    if theirs is not None and not 0 <= now - theirs < 2:
        now = theirs
    return max(0.0, instant - now)


def _is_throttled(body: Mapping[str, Any]) -> bool:
    errors = body.get("errors")
    return isinstance(errors, list) and any(
        code in _GRAPHQL_CODES
        for error in errors
        for code in (_at(error, "extensions", "code"), _at(error, "type"), _at(error, "code"))
    )


def _time_to_restore(body: Mapping[str, Any]) -> float | None:
    """Shopify says what the query costs, and how fast the budget refills."""
    cost = _at(body, "extensions", "cost")
    try:
        lacking = cost["requestedQueryCost"] - cost["throttleStatus"]["currentlyAvailable"]
        return max(0.0, float(lacking / cost["throttleStatus"]["restoreRate"]))
    except (TypeError, KeyError, ArithmeticError):
        return None


def _at(node: Any, *path: str) -> Any:
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node
