"""Reads what a response's headers say of rate limits.

Vendors put their own name first, and order the other words as they like. So a name is taken apart:
X-Shop-RateLimit-Daily-Reset-Ms has the vendor "x-shop-", the scope "daily", a role and a unit.
"""

import datetime
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import NamedTuple

_NUMBER = re.compile(r"\d+(?:\.\d*)?|\.\d+", re.A)
_NAME = re.compile(r"(.*?)rate-?limit(.*)")
_MEMBER = re.compile(r"\b(r|t|remaining|resets?)\s*=\s*(\d+(?:\.\d+)?)", re.A)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)", re.A)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_ROLES = {
    "remaining": {"remaining", "left"},
    "reset": {"reset", "resets", "retry"},
    "interval": {"interval", "window", "period"},
}
_MILLISECONDS = {"ms", "millis", "milliseconds"}
_NO_SCOPE = _MILLISECONDS.union(*_ROLES.values(), {"", "after", "at", "in", "time", "seconds"})
# A scope that names a short period is restored within it.
_PERIODS = {"second": 1, "secondly": 1, "minute": 60, "minutely": 60}


class _Name(NamedTuple):
    vendor: str
    role: str | None
    scope: str
    in_milliseconds: bool
    # Such a reset is a span, which no difference between the clocks can spoil.
    says_after: bool


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name in headers:
        if name.lower().endswith("retry-after-ms") and _NUMBER.fullmatch(headers[name]):
            return float(headers[name]) / 1000
    text = headers.get("retry-after", "")
    return float(text) if _NUMBER.fullmatch(text) else _until(_instant(text), headers)


def resets(headers: Mapping[str, str], status: int) -> list[float]:
    """Seconds until each used-up limit is restored; 0 where the server doesn't say."""
    # On a success, -1 means that there is no limit.
    used_up = r"0+(\.0*)?|-\d+" if status >= 400 else r"0+(\.0*)?"
    found = []
    for name, value in _limit_headers(headers):
        if name.role == "remaining" and re.fullmatch(used_up, value):
            found.append(_reset_of(name, headers))
        elif name.role is None and "=" in value:
            for policy in value.split(",") if ";" in value else [value]:
                members = {key[:3]: float(number) for key, number in _MEMBER.findall(policy)}
                if members.get("r", members.get("rem")) == 0:
                    found.append(members.get("t", members.get("res", 0)))
    return found


def lone_reset(headers: Mapping[str, str]) -> float | None:
    """The wait after a refusal, from a server that names a reset and doesn't count what remains."""
    found = list(_limit_headers(headers))
    if any(name.role == "remaining" for name, _ in found):
        return None
    waits = (_seconds(name, value, headers) for name, value in found if name.role == "reset")
    return min(filter(None, waits), default=None)


def _limit_headers(headers: Mapping[str, str]) -> Iterator[tuple[_Name, str]]:
    return ((name, headers[text]) for text in headers if (name := _parse_name(text)))


@lru_cache(maxsize=1024)
def _parse_name(text: str) -> _Name | None:
    if not (found := _NAME.fullmatch(text.lower())):
        return None
    words = set(found[2].split("-"))
    role = next((role for role, names in _ROLES.items() if words & names), None)
    scope = "-".join(sorted(words - _NO_SCOPE))
    return _Name(found[1], role, scope, bool(words & _MILLISECONDS), "after" in words)


def _reset_of(limit: _Name, headers: Mapping[str, str]) -> float:
    """Its own reset, else the vendor's general one, else the length of its period."""
    related = [pair for pair in _limit_headers(headers) if pair[0].vendor == limit.vendor]
    related.sort(key=lambda pair: not pair[0].says_after)
    for wanted in (("reset", limit.scope), ("reset", ""), ("interval", limit.scope)):
        for name, value in related:
            if (name.role, name.scope) == wanted:
                return _seconds(name, value, headers)
    return _PERIODS.get(limit.scope, 0)


def _seconds(name: _Name, text: str, headers: Mapping[str, str]) -> float:
    if _NUMBER.fullmatch(text):
        number = float(text)
        number = number / 1000 if name.in_milliseconds or number > 1e12 else number
        return number if number < 1e9 else _until(number, headers) or 0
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
