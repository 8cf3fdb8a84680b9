"""Reads one window in a thread of its own, a bounded amount ahead of whoever takes its pages."""

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.read.completeness import ROUND_LIMITS
from rest_connector.read.page_iterator import PageEnd, PageEvent

if TYPE_CHECKING:
    from rest_connector.read.reader import Reader

_MOST_BYTES, _MOST_EVENTS = 4 << 20, 200


class WindowRun:
    def __init__(self, reader: "Reader") -> None:
        self.reader, self.began_undecided = reader, not reader.layout.decided
        self._events = deque[PageEvent]()
        self._size = 0
        self._error: BaseException | None = None
        self._is_over = False
        self._changed = threading.Condition()
        # A daemon, so that Python can exit with an iterator left open.
        self.thread = threading.Thread(target=self._read, name="rest-connector", daemon=True)
        self.thread.start()

    def wait_for_page(self) -> bool:
        """False if the read ended, or failed, with no page left to take."""
        with self._changed:
            self._changed.wait_for(lambda: self._events or self._is_over)
            return bool(self._events)

    def events(self) -> Iterator[PageEvent]:
        while self.wait_for_page():
            with self._changed:
                event = self._events.popleft()
                self._size -= size_of(event)
                self._changed.notify_all()
            yield event
        if self._error:
            raise self._error

    def stop(self) -> None:
        """The thread ends after the request that it waits for."""
        if not sys.is_finalizing():
            with self._changed:
                self._is_over = True
                self._changed.notify_all()

    def hit_cap(self, problem: RestConnectorError) -> bool:
        """Whether the failure looks like the server's limit on the rows of one search."""
        depth = self.reader.state.rows if self.reader.state else 0
        if problem.kind in ("total", "more_remains"):
            return depth > 0 and depth % 50 == 0
        if isinstance(problem, RequestError):
            return depth in ROUND_LIMITS and problem.status in (400, 403, 416, 422, 500)
        return problem.kind == "result_window"

    def _read(self) -> None:
        try:
            with self.reader, contextlib.closing(self.reader.pages()) as events:
                for event in events:
                    with self._changed:
                        self._events.append(event)
                        self._size += size_of(event)
                        self._changed.notify_all()
                        self._changed.wait_for(self._may_go_on)
                        if self._is_over:
                            return
        except BaseException as error:
            self._error = error
        finally:
            self.stop()

    def _may_go_on(self) -> bool:
        return self._is_over or (self._size < _MOST_BYTES and len(self._events) < _MOST_EVENTS)


def size_of(event: PageEvent) -> int:
    return 0 if isinstance(event, PageEnd) else event.size
