"""Stops asking a server that keeps failing."""

import logging
import threading
import time

from rest_connector.http.cancel import CancelToken
from rest_connector.http.failures import Failure
from rest_connector.http.rate_limit import Clock, span
from rest_connector.messages import counted

log = logging.getLogger(__name__)


class Breaker:
    """Failures are kept by their task, so those of a task that is later abandoned drop out."""

    def __init__(self, failures: int | None, pause: float, clock: Clock = time.monotonic) -> None:
        self._most, self._pause, self._clock = failures, pause, clock
        self._lock = threading.Lock()
        self._failures: list[CancelToken] = []
        self._last_failure = 0.0
        self._on_trial = False

    def check(self) -> None:
        """Raises while the breaker is open."""
        if self._most is not None:
            with self._lock:
                self._is_half_open()

    def admit(self) -> bool:
        """`check`, and whether this is the one request that is let through after the pause."""
        if self._most is None:
            return False
        with self._lock:
            trial = self._is_half_open()
            self._on_trial = self._on_trial or trial
            return trial

    def record(self, stop: CancelToken, *, trial: bool, failed: bool | None) -> None:
        """`failed` is None when the attempt says nothing about the server's health."""
        if self._most is None:
            return
        with self._lock:
            self._on_trial = self._on_trial and not trial
            if failed is False:
                self._failures.clear()
            elif failed and not stop.abandoned:
                self._failures.append(stop)
                self._last_failure = self._clock()
                if trial or len(self._failures) == self._most:
                    log.warning("The circuit breaker is open for %s.", span(self._pause))

    def _is_half_open(self) -> bool:
        self._failures = [stop for stop in self._failures if not stop.abandoned]
        if self._most is None or len(self._failures) < self._most:
            return False
        left = self._last_failure + self._pause - self._clock()
        if left <= 0 and not self._on_trial:
            return True
        what = (
            "wasn't sent: the circuit breaker is open after "
            f"{counted(len(self._failures), 'failure')} in a row"
        )
        mend = f"Try again in {span(max(left, 0))}, or change breaker_failures or breaker_pause."
        raise Failure("breaker", what, mend, lasting=True)
