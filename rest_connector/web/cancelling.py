"""The page's running tests, so that one call can stop what another started."""

import contextlib
import threading
from collections.abc import Iterator

from rest_connector.http.group import Group

# A cancel that finds no test is kept, since it may have overtaken its test's own call.
_MOST_EARLY_CANCELS = 100


class RunningTests:
    """The page chooses each test's key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Group, str | None] = {}
        self._cancelled: list[str] = []

    @contextlib.contextmanager
    def running(self, key: str | None) -> Iterator[None]:
        """Cancelling `key` ends the requests and waits of this block."""
        group = Group([])
        with self._lock:
            self._running[group] = key
            if key in self._cancelled:
                group.stop()
        try:
            with group.joined():
                yield
        finally:
            with self._lock:
                del self._running[group]

    def cancel(self, key: str) -> None:
        with self._lock:
            self._cancelled = [*self._cancelled, key][-_MOST_EARLY_CANCELS:]
            for group in self._running:
                if self._running[group] == key:
                    group.stop()

    def close(self) -> None:
        with self._lock:
            for group in self._running:
                group.stop()
