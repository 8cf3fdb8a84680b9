"""Lets the threads of one process use one database file, by taking turns.

A turn is one statement or one transaction. So nobody meets a lock, a conflict or a memory limit
that another thread caused. Requests and parsing go on side by side.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from rest_connector.sync.destinations.interrupts import raise_lost_interrupt


class SharedFile:
    """Its attributes change only during a turn."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.connections = 0
        # For DuckDB: the tables that are being synced, and whether its settings are ours.
        self.tables: set[str] = set()
        self.is_tuned = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Waits for as long as it takes, unless the sync is interrupted."""
        while not self._lock.acquire(timeout=0.1):
            raise_lost_interrupt()
        try:
            yield
        finally:
            self._lock.release()

    def clean_up(self, step: Callable[[], None]) -> None:
        """Takes a turn even after an interrupt."""
        with self._lock:
            step()


_guard = threading.Lock()
_files = weakref.WeakValueDictionary[tuple[int, Path], SharedFile]()


def shared_file(path: Path) -> SharedFile:
    with _guard:
        # After a fork, a turn may belong to a thread that doesn't exist.
        return _files.setdefault((os.getpid(), path), SharedFile())
