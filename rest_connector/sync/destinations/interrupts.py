"""Makes sure that Ctrl-C or SIGTERM ends a sync, whatever a driver does with the exception.

A signal handler raises wherever Python happens to be. In a callback from C, the driver drops that
exception or reports it as an error of its own. So it is remembered here, and raised again.
A sync in another thread is interrupted by stopping its `Group`.
"""

import contextlib
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from rest_connector.http.group import CURRENT_GROUP

# Handlers run only in the main thread, so no other thread has an `interrupt`.
_seen = threading.local()


@contextlib.contextmanager
def keeping_interrupts() -> Iterator[None]:
    """If a signal handler raises during the block, the block ends with that exception."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with contextlib.ExitStack() as undo:
        undo.callback(setattr, _seen, "interrupt", None)
        undo.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = functools.partial(_report_unraisable, sys.unraisablehook)
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                undo.callback(signal.signal, number, handler)
                signal.signal(number, functools.partial(_remember, handler))
        try:
            yield
        finally:
            if interrupt := getattr(_seen, "interrupt", None):
                raise interrupt from None


def raise_lost_interrupt() -> None:
    """Does nothing while the interrupt is being handled, so that cleanup can use the database."""
    interrupt = getattr(_seen, "interrupt", None)
    if interrupt and sys.exception() is not interrupt:
        raise interrupt from None
    group = CURRENT_GROUP.get()
    if group and group.is_stopped and not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt from None


def _remember(handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
    try:
        handler(number, frame)
    except BaseException as interrupt:
        _seen.interrupt = interrupt
        raise


def _report_unraisable(hook: Callable[[Any], Any], unraisable: Any) -> None:
    interrupt = getattr(_seen, "interrupt", None)
    if not interrupt or unraisable.exc_value is not interrupt:
        hook(unraisable)
