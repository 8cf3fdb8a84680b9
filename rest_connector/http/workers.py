"""The threads in which an operation sends its requests."""

import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from rest_connector.http.cancel import POLL_INTERVAL, CancelToken

_Result = TypeVar("_Result")


class _Task(Future[Any]):
    def __init__(self, call: Callable[[], Any], cancel_token: CancelToken) -> None:
        super().__init__()
        self.call, self.cancel_token = call, cancel_token
        self.result_used = False

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        finally:
            self.result_used = self.done()


class Workers:
    """Threads for tasks. Unlike an executor's, they let Python exit with an iterator left open."""

    def __init__(self, size: int, cancel_token: CancelToken) -> None:
        self._size, self._cancel_token = size, cancel_token
        self._lock = threading.RLock()
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._closed = False
        self._running = threading.local()

    @property
    def cancel_token(self) -> CancelToken:
        """The token of the task that this thread runs, else the operation's."""
        return getattr(self._running, "cancel_token", self._cancel_token)

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        task = _Task(partial(function, *arguments), CancelToken(self._cancel_token))
        with self._lock:
            if self._closed:
                task.cancel()
                task.set_running_or_notify_cancel()
                return task
            self._tasks.put(task)
            self._unfinished += 1
            if len(self._threads) < min(self._size, self._unfinished):
                thread = threading.Thread(target=self._work, name="rest-connector", daemon=True)
                self._threads.append(thread)
                thread.start()
        return task

    def abandon(self, future: Future[Any]) -> None:
        """A task whose result was already used stays as it is, so its failures still count."""
        if sys.is_finalizing():  # See Operation.__exit__.
            return
        future.cancel()
        if isinstance(future, _Task) and not future.result_used:
            future.cancel_token.abandon()

    def close(self) -> None:
        """Drops the tasks that haven't begun, and waits for the others."""
        with self._lock:
            self._closed = True
            threads, self._threads = self._threads, []
        for _ in threads:
            self._tasks.put(None)
        for thread in threads:
            # The collector can close an iterator from any thread.
            if thread is not threading.current_thread():
                while thread.is_alive():
                    thread.join(10 * POLL_INTERVAL)

    def _work(self) -> None:
        while task := self._tasks.get():
            self._run(task)
            del task

    def _run(self, task: _Task) -> None:
        if self._closed:
            task.cancel()
        settle: Callable[[], None] | None = None
        if task.set_running_or_notify_cancel():
            self._running.cancel_token = task.cancel_token
            try:
                settle = partial(task.set_result, task.call())
            except BaseException as error:
                settle = partial(task.set_exception, error)
        # Counted first, so that a caller that the result wakes finds this thread free.
        with self._lock:
            self._unfinished -= 1
        if settle is not None:
            settle()
