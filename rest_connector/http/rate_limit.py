"""Decides when a request may go: by the user's rate limit and by the server's own signs."""

import bisect
import contextlib
import datetime
import logging
import math
import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rest_connector.config import PaceFields
from rest_connector.config.kinds import Rate
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.failures import Failure

log = logging.getLogger(__name__)

Clock = Callable[[], float]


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
    """The recent requests of one connection, or of all that share a rate_limit_key."""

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


_shared: dict[str, RateWindow] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)


def window_for(key: str | None, rate: Rate | None) -> RateWindow:
    window = RateWindow() if key is None else _shared.setdefault(key, RateWindow())
    window.declare(rate)
    return window


@contextlib.contextmanager
def lent(window: RateWindow) -> Iterator[str]:
    """Gives a rate_limit_key under which new clients find this window, until the block ends."""
    key = uuid.uuid4().hex
    _shared[key] = window
    try:
        yield key
    finally:
        _shared.pop(key, None)


_WIDEST = 256
# How long the others wait to hear how the first request after a pause fares.
_TRIAL = 1.0
LONG_WAIT = 5.0


@dataclass
class Permit:
    """Leave to send one request. `crowded` says that others were under way beside it."""

    round: int
    slot: Slot | None
    crowded: bool


class Throttle:
    """A refusal pauses all requests and halves their number; successes widen it again.

    The oldest request goes first, and after a pause it goes alone, so that none is starved.
    """

    def __init__(self, pace: PaceFields, window: RateWindow, clock: Clock = time.monotonic) -> None:
        self._pace, self._window, self._clock = pace, window, clock
        self._changed = threading.Condition()
        self._waiting: list[float] = []
        self._under_way = 0
        self.width = math.inf
        self._round = 0
        self._successes = 0
        self._paused_until = 0.0
        self._reason = ""
        self._pause_is_guess = False
        self._pause_told = -math.inf
        # For servers that allow no bursts: the least time between two starts.
        self._gap = 0.0
        self._last_start = self._last_told = -math.inf

    def enter(self, since: float, stop: CancelToken, *, patient: bool) -> Permit:
        """Waits for a turn. `since` is when the request was first wanted.

        A request that isn't `patient` obeys only the user's own limit.
        """
        with self._changed:
            bisect.insort(self._waiting, since)
            try:
                while True:
                    stop.check()
                    wait = self._hold(since) if patient else 0
                    if not wait:
                        slot = self._window.take(self._pace.rate_limit)
                        if slot is None or isinstance(slot, Slot):
                            break
                        wait = slot
                        self._tell_of_rate_limit(wait)
                    self._changed.wait(min(wait, POLL_INTERVAL))
            finally:
                self._waiting.remove(since)
                if self._waiting:
                    self._changed.notify_all()
            self._under_way += 1
            self._last_start = self._clock()
            return Permit(self._round, slot, self._under_way > 1)

    def leave(self, given: Permit, *, succeeded: bool = False, used: bool = True) -> None:
        if given.slot is not None and used:
            given.slot.ended()
        elif given.slot is not None:
            self._window.give_back(given.slot)
        with self._changed:
            self._under_way -= 1
            if succeeded and given.round == self._round:
                self._successes += 1
                self.width = self.width + 1 / self.width if self.width < _WIDEST else math.inf
                self._gap = self._gap * 0.98 if self._gap > 0.001 else 0
            if self._waiting:
                self._changed.notify_all()

    def slow_down(self, given: Permit, seconds: float, reason: str, *, guessed: bool) -> None:
        """Call before `leave`. Requests that were under way together narrow the width once."""
        with self._changed:
            given.crowded = given.crowded or self._under_way > 1
            if given.round == self._round:
                if guessed and self._round and 0 < self._successes < 4:
                    self._gap = min(max(2 * self._gap, 0.02), self._pace.retry_delay)
                self.width = max(1, min(self.width, self._under_way + len(self._waiting)) // 2)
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
                    self._tell_of_pause(seconds)

    def _hold(self, since: float) -> float:
        now = self._clock()
        if (paused := self._paused_until - now) > 0:
            if paused > self._pace.max_retry_wait and not self._pause_is_guess:
                what = f"wasn't sent: {self._reason}"
                raise Failure("wait", what, come_back(paused, self._pace), lasting=True)
            # A later call would otherwise wait in silence.
            if paused >= LONG_WAIT and since > self._pause_told + LONG_WAIT:
                self._tell_of_pause(paused)
            return paused
        on_trial = self._round and not self._successes and now < self._last_start + _TRIAL
        width = 1 if on_trial else int(min(self.width, 1e6))
        if self._under_way >= width or self._waiting[0] < since:
            return POLL_INTERVAL
        return max(0, self._last_start + self._gap - now)

    def _tell_of_pause(self, seconds: float) -> None:
        self._pause_told = self._clock()
        level = logging.INFO if self._pause_is_guess and seconds < LONG_WAIT else logging.WARNING
        log.log(level, "Waiting %s before any more requests: %s.", span(seconds), self._reason)

    def _tell_of_rate_limit(self, wait: float) -> None:
        if wait >= 1 and self._last_told < self._last_start:
            self._last_told = self._clock()
            level = logging.WARNING if wait >= LONG_WAIT else logging.INFO
            log.log(level, "Waiting %s to stay within rate_limit.", span(wait))


def come_back(seconds: float, pace: PaceFields) -> str:
    moment = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=min(seconds, 1e10))
    return (
        f"It asks for a wait of {span(seconds)}, which is more than max_retry_wait "
        f"({pace.max_retry_wait:g} s). Come back at {moment:%Y-%m-%d %H:%M:%S} UTC."
    )


def span(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
