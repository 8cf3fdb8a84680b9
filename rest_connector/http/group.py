"""Work that runs side by side in threads, under one set of limits and with one way to stop it.

group = Group(settings_of(connection) for connection in connections)
with group.joined():  # in each thread
    connection.sync(...)
group.stop()  # from any thread
"""

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial

from rest_connector.config import PaceFields, Settings
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.rate_limit import READ_CONCURRENCY, Admission, RateWindow, Slot
from rest_connector.urls import Origin, origin

CURRENT_GROUP: ContextVar["Group | None"] = ContextVar("group", default=None)


class Group:
    """Each server gets the lowest `concurrency` and every `rate_limit` that a member gives it."""

    def __init__(self, members: Iterable[Settings]) -> None:
        paces: dict[Origin, list[PaceFields]] = defaultdict(list)
        for settings in members:
            paces[origin(settings.endpoint.base_url)].append(settings.pace)
        self._servers = {server: _ServerLimit(given) for server, given in paces.items()}
        self._lock = threading.RLock()
        self._watchers: list[Callable[[], None]] = []
        self.is_stopped = False

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """What this thread starts in the block belongs to the group."""
        token = CURRENT_GROUP.set(self)
        try:
            yield
        finally:
            CURRENT_GROUP.reset(token)

    def stop(self) -> None:
        """Ends every request, wait and SQL statement. A sync raises KeyboardInterrupt."""
        with self._lock:
            self.is_stopped = True
            for stop in list(self._watchers):
                stop()

    @contextlib.contextmanager
    def on_stop(self, stop: Callable[[], None]) -> Iterator[None]:
        """Calls `stop` if the group is stopped before the block ends."""
        with self._lock:
            self._watchers.append(stop)
            if self.is_stopped:
                stop()
        try:
            yield
        finally:
            with self._lock:
                self._watchers.remove(stop)

    def admit(self, url: str, cancel: CancelToken) -> Admission | None:
        """Waits until the server's limits allow one more request."""
        limit = self._servers.get(origin(url))
        return limit.admit(cancel) if limit else None


@contextlib.contextmanager
def group_cancel_token() -> Iterator[CancelToken]:
    """For socket calls outside an operation. Stopping this thread's group cancels it."""
    cancel, group = CancelToken(), CURRENT_GROUP.get()
    with group.on_stop(cancel.cancel) if group else contextlib.nullcontext():
        yield cancel


class _ServerLimit:
    """Requests go in the order in which they came, so that no member is starved."""

    def __init__(self, paces: list[PaceFields]) -> None:
        given = (pace.concurrency for pace in paces if pace.concurrency)
        self._free = min(given, default=READ_CONCURRENCY)
        self._windows = {pace.rate_limit: RateWindow() for pace in paces if pace.rate_limit}
        for rate, window in self._windows.items():
            window.declare(rate)
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()

    def admit(self, cancel: CancelToken) -> Admission:
        slots: dict[RateWindow, Slot] = {}
        with self._changed:
            self._waiting.append(place := object())
            try:
                while wait := self._wait(place, slots):
                    cancel.check()
                    self._changed.wait(min(wait, POLL_INTERVAL))
            except BaseException:
                for window, slot in slots.items():
                    window.give_back(slot)
                raise
            finally:
                self._waiting.remove(place)
                self._changed.notify_all()
            self._free -= 1
        return Admission(list(slots.values()), partial(self._leave, slots))

    def _wait(self, place: object, slots: dict[RateWindow, Slot]) -> float:
        """Seconds until the request may go. Adds to `slots` those that it can take now."""
        if self._waiting[0] is not place or not self._free:
            return POLL_INTERVAL
        for rate, window in self._windows.items():
            taken = slots.get(window) or window.take(rate)
            if not isinstance(taken, Slot):
                return taken or POLL_INTERVAL
            slots[window] = taken
        return 0

    def _leave(self, slots: dict[RateWindow, Slot], used: bool) -> None:
        for window, slot in slots.items():
            if used:
                slot.ended()
            else:
                window.give_back(slot)
        with self._changed:
            self._free += 1
            self._changed.notify_all()
