"""The user's rate limit: no stretch of its length holds more requests than it allows."""

import contextlib
import math
import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator

from rest_connector.config.kinds import Rate

Clock = Callable[[], float]


class Slot:
    """One request's place in a window. `at` is the latest time at which it may have arrived.

    The server counts arrivals, and a request can be held up on its way while a later one isn't.
    So a slot is dated by the answer or, if that takes long, a margin after the last byte left.
    """

    def __init__(self, margin: float, clock: Clock) -> None:
        self.at = math.inf
        self._margin, self._clock = margin, clock

    def sent(self) -> None:
        self.at = self._clock() + self._margin

    def ended(self) -> None:
        self.at = min(self.at, self._clock())


class Window:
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


_shared: dict[str, Window] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)


def window_for(key: str | None, rate: Rate | None) -> Window:
    window = Window() if key is None else _shared.setdefault(key, Window())
    window.declare(rate)
    return window


@contextlib.contextmanager
def lent(window: Window) -> Iterator[str]:
    """Gives a rate_limit_key under which new clients find this window, until the block ends."""
    key = uuid.uuid4().hex
    _shared[key] = window
    try:
        yield key
    finally:
        _shared.pop(key, None)
