"""Decides when a request may go: by the user's rate limit and by the server's own signs."""

import bisect
import datetime
import logging
import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from rest_connector.config import PaceFields
from rest_connector.config.kinds import Rate
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.models import Failure, HttpResponse

log = logging.getLogger(__name__)

Clock = Callable[[], float]
# A wait of this many seconds is logged as a warning.
LONG_WAIT = 5.0
# Beyond this concurrency, the throttle stops limiting it.
_MAX_WIDTH = 256
# After a pause, the other requests wait this long for the first one's response.
_PROBE_SECONDS = 1.0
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


class Slot:
    """One request's place in a window. `at` is the latest time at which it may have arrived.

    The server counts arrivals, and a request can be held up on its way while a later one isn't.
    So a slot is dated by the response or, if that takes long, a margin after the last byte left.
    """

    def __init__(self, margin: float, clock: Clock) -> None:
        self.at = math.inf
        self._margin, self._clock = margin, clock

    def sent(self) -> None:
        self.at = self._clock() + self._margin

    def ended(self) -> None:
        self.at = min(self.at, self._clock())


class RateWindow:
    """The recent requests of one session, or of all that share a rate_limit_key."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._slots: deque[Slot] = deque()
        self._longest = 0.0
        self._latest: Rate | None = None

    def declare(self, rate: Rate | None) -> None:
        if rate is not None:
            self._latest = rate
            self._longest = max(self._longest, rate.seconds)

    def take(self, rate: Rate | None) -> Slot | float | None:
        """A slot, or the least seconds until there can be one, or None if there is no limit."""
        rate = rate or self._latest
        if rate is None:
            return None
        with self._lock:
            now, slots = self._clock(), self._slots
            while slots and slots[0].at + self._longest <= now:
                slots.popleft()
            if len(slots) >= rate.requests:
                recent = [slot.at for slot in slots if slot.at + rate.seconds > now]
                if len(recent) >= rate.requests:
                    return min(min(recent), now) + rate.seconds - now
            slots.append(slot := Slot(min(0.25, max(0.05, rate.seconds / 10)), self._clock))
            return slot

    def give_back(self, slot: Slot) -> None:
        with self._lock:
            self._slots.remove(slot)


_windows_by_key: dict[str, RateWindow] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_windows_by_key.clear)


def window_for(pace: PaceFields) -> RateWindow:
    key = pace.rate_limit_key
    window = RateWindow() if key is None else _windows_by_key.setdefault(key, RateWindow())
    window.declare(pace.rate_limit)
    return window


@dataclass
class Permit:
    """Allows one request. `round` is the number of times that the throttle had slowed down."""

    round: int
    slot: Slot | None
    # Whether other requests were in flight beside it, and what its response said of limits.
    concurrent: bool
    limit: Limit | None = None

    def sent(self) -> None:
        if self.slot is not None:
            self.slot.sent()


class Throttle:
    """A refusal pauses all requests and halves their concurrency, `width`; successes raise it.

    The oldest request goes first, and after a pause it goes alone, so that none is starved.
    """

    def __init__(self, pace: PaceFields, window: RateWindow, clock: Clock = time.monotonic) -> None:
        self._pace, self._window, self._clock = pace, window, clock
        self._changed = threading.Condition()
        self._waiting: list[float] = []
        self._in_flight = 0
        self.width = math.inf
        self._round = self._successes = 0
        self._paused_until = 0.0
        self._reason = ""
        self._pause_is_guess = False
        # For servers that allow no bursts: the least time between two starts.
        self._gap = 0.0
        self._last_start = self._pause_logged = self._rate_wait_logged = -math.inf

    def enter(self, since: float, cancel: CancelToken, *, obey_server: bool) -> Permit:
        """Waits for a permit. `since` is when the request was first wanted.

        Without `obey_server`, only the user's own limit holds it back.
        """
        with self._changed:
            bisect.insort(self._waiting, since)
            try:
                while True:
                    cancel.check()
                    wait = self._server_wait(since) if obey_server else 0
                    if not wait:
                        slot = self._window.take(self._pace.rate_limit)
                        if slot is None or isinstance(slot, Slot):
                            break
                        wait = slot
                        self._log_rate_wait(wait)
                    self._changed.wait(min(wait, POLL_INTERVAL))
            finally:
                self._waiting.remove(since)
                if self._waiting:
                    self._changed.notify_all()
            self._in_flight += 1
            self._last_start = self._clock()
            return Permit(self._round, slot, self._in_flight > 1)

    def send(
        self, attempt: Callable[[], HttpResponse], permit: Permit, backoff: Callable[[], float]
    ) -> HttpResponse:
        """Uses up the permit. `backoff` gives the pause after a refusal that names no time."""
        used, succeeded = True, False
        try:
            response = attempt()
            limit = permit.limit = limit_in(response)
            succeeded = limit is None or not limit.refused
            if limit and limit.seconds is not None:
                self.slow_down(permit, limit.seconds, limit.reason, guessed=False)
            elif limit and limit.refused:
                self.slow_down(permit, backoff(), limit.reason, guessed=True)
            return response
        except Failure as failure:
            used = failure.kind != "breaker"
            raise
        finally:
            self.leave(permit, succeeded=succeeded, used=used)

    def leave(self, permit: Permit, *, succeeded: bool = False, used: bool = True) -> None:
        if permit.slot is not None and used:
            permit.slot.ended()
        elif permit.slot is not None:
            self._window.give_back(permit.slot)
        with self._changed:
            self._in_flight -= 1
            if succeeded and permit.round == self._round:
                self._successes += 1
                self.width = self.width + 1 / self.width if self.width < _MAX_WIDTH else math.inf
                self._gap = self._gap * 0.98 if self._gap > 0.001 else 0
            if self._waiting:
                self._changed.notify_all()

    def slow_down(self, permit: Permit, seconds: float, reason: str, *, guessed: bool) -> None:
        """Call before `leave`. Requests that were in flight together narrow the width once."""
        with self._changed:
            permit.concurrent = permit.concurrent or self._in_flight > 1
            if permit.round == self._round:
                if guessed and self._round and 0 < self._successes < 4:
                    self._gap = min(max(2 * self._gap, 0.02), self._pace.retry_delay)
                self.width = max(1, min(self.width, self._in_flight + len(self._waiting)) // 2)
                self._round += 1
                self._successes = 0
            elif guessed:
                return
            now = self._clock()
            if now + seconds > self._paused_until:
                is_news = self._paused_until <= now or now + seconds > self._paused_until + 1
                self._paused_until, self._reason = now + seconds, reason
                self._pause_is_guess = guessed
                if is_news and (guessed or seconds <= self._pace.max_retry_wait):
                    self._log_pause(seconds)

    def _server_wait(self, since: float) -> float:
        """Seconds until the server's limits may allow this request."""
        now = self._clock()
        if (paused := self._paused_until - now) > 0:
            if paused > self._pace.max_retry_wait and not self._pause_is_guess:
                hint = come_back_hint(paused, self._pace)
                raise Failure("wait", self._reason, hint, lasting=True)
            # A later call would otherwise wait in silence.
            if paused >= LONG_WAIT and since > self._pause_logged + LONG_WAIT:
                self._log_pause(paused)
            return paused
        probing = self._round and not self._successes and now < self._last_start + _PROBE_SECONDS
        width = 1 if probing else int(min(self.width, 1e6))
        if self._in_flight >= width or self._waiting[0] < since:
            return POLL_INTERVAL
        return max(0, self._last_start + self._gap - now)

    def _log_pause(self, seconds: float) -> None:
        self._pause_logged = self._clock()
        level = logging.INFO if self._pause_is_guess and seconds < LONG_WAIT else logging.WARNING
        wait = format_seconds(seconds)
        log.log(level, "Waiting %s before any more requests: %s.", wait, self._reason)

    def _log_rate_wait(self, wait: float) -> None:
        if wait >= 1 and self._rate_wait_logged < self._last_start:
            self._rate_wait_logged = self._clock()
            level = logging.WARNING if wait >= LONG_WAIT else logging.INFO
            log.log(level, "Waiting %s to stay within rate_limit.", format_seconds(wait))


def come_back_hint(seconds: float, pace: PaceFields) -> str:
    moment = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=min(seconds, 1e10))
    return (
        f"It asks for a wait of {format_seconds(seconds)}, which is more than `max_retry_wait` "
        f"({pace.max_retry_wait:g} s). Come back at {moment:%Y-%m-%d %H:%M:%S} UTC."
    )


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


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
