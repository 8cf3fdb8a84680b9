"""A signal that ends waits and socket calls in other threads."""

import threading
import time
from collections.abc import Callable

from rest_connector.http.models import Failure

# Seconds between checks of the token, in a wait that the token can't wake.
POLL_INTERVAL = 0.05


class CancelToken:
    """Cancelling a token also cancels its children: an operation's tasks, and their attempts."""

    def __init__(self, parent: "CancelToken | None" = None) -> None:
        self._parent = parent
        self._cancelled = self._abandoned = False
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._watchers: dict[Callable[[], None], CancelToken] = parent._watchers if parent else {}

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled or (self._parent is not None and self._parent.is_cancelled)

    @property
    def abandoned(self) -> bool:
        """Whether the work turned out not to be wanted, so that its failures mean nothing."""
        return self._abandoned or (self._parent is not None and self._parent.abandoned)

    def abandon(self) -> None:
        self._abandoned = True
        self.cancel()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for wake, token in list(self._watchers.items()):
                if token.is_cancelled:
                    wake()

    def check(self) -> None:
        if self.is_cancelled:
            raise cancelled()

    def watch(self, wake: Callable[[], None]) -> None:
        """`wake` is called on cancelling, and never after `unwatch` has returned."""
        with self._lock:
            self.check()
            self._watchers[wake] = self

    def unwatch(self, wake: Callable[[], None]) -> None:
        with self._lock:
            self._watchers.pop(wake, None)

    def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        end = time.monotonic() + seconds
        self.watch(woken.set)
        try:
            # In steps, since Ctrl-C doesn't end a wait on Windows.
            while (left := end - time.monotonic()) > 0 and not woken.wait(min(left, 0.5)):
                pass
        finally:
            self.unwatch(woken.set)
        self.check()


def cancelled(*, sent: bool = False) -> Failure:
    return Failure("cancelled", "was cancelled", sent=sent, lasting=True)
