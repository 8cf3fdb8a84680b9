"""Stops asking a server that keeps failing."""

import logging
import threading
import time
from collections.abc import Callable

from rest_connector.config import PaceFields
from rest_connector.http.cancel import CancelToken
from rest_connector.http.models import Failure, HttpResponse
from rest_connector.http.rate_limit import format_seconds
from rest_connector.messages import counted

log = logging.getLogger(__name__)

_SERVER_FAILURES = ("dns", "connect", "proxy", "tls", "timeout", "cut", "protocol")


class Breaker:
    """Opens after breaker_failures in a row, and lets one request through after breaker_pause.

    Each failure is kept as its task's token, so that it drops out if the task is abandoned.
    """

    def __init__(self, pace: PaceFields, success_codes: frozenset[int]) -> None:
        self._threshold, self._pause = pace.breaker_failures, pace.breaker_pause
        self._success_codes = success_codes
        self._lock = threading.Lock()
        self._failures: list[CancelToken] = []
        self._last_failure = 0.0
        self._probing = False

    def check(self) -> None:
        """Raises while the breaker is open."""
        if self._threshold is not None:
            with self._lock:
                self._is_half_open()

    def send(self, attempt: Callable[[], HttpResponse], cancel: CancelToken) -> HttpResponse:
        if self._threshold is None:
            return attempt()
        with self._lock:
            is_probe = self._is_half_open()
            self._probing = self._probing or is_probe
        # None if the attempt says nothing about the server's health.
        failed: bool | None = None
        try:
            response = attempt()
            if (status := response.status) != 429:
                failed = (status >= 500 or status == 408) and status not in self._success_codes
            return response
        except Failure as failure:
            failed = True if failure.kind in _SERVER_FAILURES else None
            raise
        finally:
            with self._lock:
                self._probing = self._probing and not is_probe
                if failed is False:
                    self._failures.clear()
                elif failed and not cancel.abandoned:
                    self._failures.append(cancel)
                    self._last_failure = time.monotonic()
                    if is_probe or len(self._failures) == self._threshold:
                        pause = format_seconds(self._pause)
                        log.warning("The circuit breaker is open for %s.", pause)

    def _is_half_open(self) -> bool:
        """False if it is closed. Raises if it is open."""
        self._failures = [cancel for cancel in self._failures if not cancel.abandoned]
        if self._threshold is None or len(self._failures) < self._threshold:
            return False
        left = max(0, self._last_failure + self._pause - time.monotonic())
        if not left and not self._probing:
            return True
        count = counted(len(self._failures), "failure")
        reason = f"the circuit breaker is open after {count} in a row"
        wait = format_seconds(left)
        hint = f"Try again in {wait}, or change `breaker_failures` or `breaker_pause`."
        raise Failure("breaker", reason, hint, lasting=True)
