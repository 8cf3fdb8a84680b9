"""Decides when a request may go: by the user's rate limit and by the server's own signs."""

import bisect
import datetime
import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from rest_connector.config import PaceFields
from rest_connector.config.kinds import Rate
from rest_connector.errors import marked
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.models import Failure, HttpResponse

log = logging.getLogger(__name__)

Clock = Callable[[], float]
READ_CONCURRENCY = 5
# A wait of this many seconds is logged as a warning.
LONG_WAIT = 5.0
# Beyond this concurrency, the throttle stops limiting it.
_MAX_WIDTH = 256
# After a pause, the other requests wait this long for the first one's response.
_PROBE_SECONDS = 1.0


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
class Admission:
    """A request's share of its group's limits. `leave` is told whether the request was sent."""

    slots: list[Slot]
    leave: Callable[[bool], None]


@dataclass
class Permit:
    """Allows one request. `round` is the number of times that the throttle had slowed down."""

    round: int
    slot: Slot | None
    # Whether other requests were in flight beside it.
    concurrent: bool
    admission: Admission | None = None

    def sent(self) -> None:
        if self.slot is not None:
            self.slot.sent()
        for slot in self.admission.slots if self.admission else ():
            slot.sent()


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
            limit = response.limit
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
        if permit.admission:
            permit.admission.leave(used)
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

    def pause(self, seconds: float, reason: str, *, guessed: bool) -> None:
        """Slows down for a refusal that was found after its request had left."""
        with self._changed:
            self.slow_down(Permit(self._round, None, False), seconds, reason, guessed=guessed)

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
            log.log(level, marked("Waiting {} to stay within `rate_limit`.", format_seconds(wait)))


def come_back_hint(seconds: float, pace: PaceFields) -> str:
    moment = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=min(seconds, 1e10))
    return (
        f"It asks for a wait of {format_seconds(seconds)}, which is more than `max_retry_wait` "
        f"({pace.max_retry_wait:g} s). Come back at {moment:%Y-%m-%d %H:%M:%S} UTC."
    )


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
