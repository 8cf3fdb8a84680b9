"""Stands between a read and the network, so that many short reads cost few requests."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from rest_connector.http import Client, Operation, Request, Response

MOST_REQUESTS = 15


class OutOfRequests(Exception):
    """The test has made as many requests as it may."""


class _Kept(Response):
    def close(self) -> None:
        """The next read may want it again."""


class _Deferred(Future[Any]):
    """Runs only when its result is wanted, so that no page is fetched ahead."""

    def __init__(self, task: Callable[[], Any]) -> None:
        super().__init__()
        self._task = task

    def result(self, timeout: float | None = None) -> Any:
        return self._task()


class Recorder:
    """The answers of one test. A request that an earlier read made isn't made again."""

    def __init__(self, client: Client, operation: Operation) -> None:
        self.client, self.operation = client, operation
        self.allowed = MOST_REQUESTS
        self._answers: dict[Any, Response] = {}
        self._spent = 0
        # A redirect makes each request count twice. Polls for a 202 don't count.
        self._cost = 1

    @property
    def left(self) -> int:
        return (self.allowed - self._spent) // self._cost

    def answer(self, request: Request, key: Any) -> Response:
        if key not in self._answers:
            if self.left <= 0:
                raise OutOfRequests
            before = self.operation.requests
            try:
                self._answers[key] = _Kept(**vars(self.operation.send(request)))
            finally:
                self._cost = max(1, min(2, self.operation.requests - before))
                self._spent += self._cost
        self._answers[key].file.seek(0)
        return self._answers[key]

    def close(self) -> None:
        for response in self._answers.values():
            response.file.close()


class Tap:
    """Takes the place of the client, and of its operation, for one read."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._asked: Counter[Any] = Counter()
        self.responses: list[Response] = []

    def __getattr__(self, name: str) -> Any:
        operation = self._recorder.operation
        return getattr(operation if hasattr(operation, name) else self._recorder.client, name)

    def operation(self, **_: Any) -> Self:
        return self

    def send(self, request: Request) -> Response:
        # Within one read, a scroll repeats its request and gets new rows.
        same = request.method, request.url, tuple(request.headers.items()), request.body
        self._asked[same] += 1
        self.responses.append(self._recorder.answer(request, (same, self._asked[same])))
        return self.responses[-1]

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return _Deferred(lambda: function(*arguments))

    def abandon(self, future: Future[Any]) -> None:
        future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """The recorder's operation outlives the read."""
