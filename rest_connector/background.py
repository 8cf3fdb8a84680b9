"""Puts a second core to work. Arrow and lxml let go of the GIL while they run.

These are plain threads: an executor refuses work once the main thread has ended.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def started(function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
    """Calls the function in a new thread."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="rest-connector background").start()
    return future


def map_ahead(
    function: Callable[[_Item], _Result], items: Iterable[_Item], width: int
) -> Generator[_Result, None, None]:
    """As `map`, with up to `width` calls running while the caller and `items` go on.

    Results and errors come in the same order as from `map`.
    """
    running: deque[Future[_Result]] = deque()
    items, failure = iter(items), None
    try:
        while True:
            try:
                item = next(items)
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            done = [running.popleft().result()] if len(running) == width else []
            running.append(started(function, item))
            yield from done
        while running:
            yield running.popleft().result()
    finally:
        wait(running)
    if failure:
        raise failure
