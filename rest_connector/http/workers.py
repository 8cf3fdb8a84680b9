"""An operation's own threads."""

import functools
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from rest_connector.http.cancel import POLL_INTERVAL, CancelToken


class _Task(Future[Any]):
    def __init__(self, call: Callable[[], Any], stop: CancelToken) -> None:
        super().__init__()
        self.call, self.stop = call, stop
        self.was_wanted = False

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        finally:
            self.was_wanted = self.done()


class Workers:
    """Unlike an executor's threads, these don't hold up the exit behind a forgotten iterator."""

    def __init__(self, most: int, stop: CancelToken) -> None:
        self._most, self._stop = most, stop
        self._lock = threading.RLock()
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished = 0
        self._closed = False
        self._running = threading.local()

    @property
    def stop(self) -> CancelToken:
        """The stop of the task that this thread runs, else the operation's."""
        return getattr(self._running, "stop", self._stop)

    def submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Future[Any]:
        task = _Task(functools.partial(function, *arguments), CancelToken(self._stop))
        with self._lock:
            if self._closed:
                task.cancel()
                task.set_running_or_notify_cancel()
                return task
            self._tasks.put(task)
            self._unfinished += 1
            if len(self._threads) < min(self._most, self._unfinished):
                thread = threading.Thread(target=self._work, name="rest-connector", daemon=True)
                self._threads.append(thread)
                thread.start()
        return task

    def abandon(self, future: Future[Any]) -> None:
        """A task whose result has been taken was no guess, and its failures still count."""
        future.cancel()
        if isinstance(future, _Task) and not future.was_wanted:
            future.stop.abandon()

    def close(self) -> None:
        """Drops the tasks that haven't begun, and waits for the others."""
        with self._lock:
            self._closed = True
            threads, self._threads = self._threads, []
        for _ in threads:
            self._tasks.put(None)
        for thread in threads:
            # The collector can close an iterator from any thread, or while Python shuts down.
            if thread is not threading.current_thread() and not sys.is_finalizing():
                while thread.is_alive():
                    thread.join(10 * POLL_INTERVAL)

    def _work(self) -> None:
        while task := self._tasks.get():
            self._run(task)
            del task

    def _run(self, task: _Task) -> None:
        if self._closed:
            task.cancel()
        settle: Callable[[Any], None] | None = None
        outcome = None
        if task.set_running_or_notify_cancel():
            self._running.stop = task.stop
            try:
                outcome, settle = task.call(), task.set_result
            except BaseException as error:
                outcome, settle = error, task.set_exception
        # Counted first, so that whoever the result wakes finds this thread free.
        with self._lock:
            self._unfinished -= 1
        if settle is not None:
            settle(outcome)
