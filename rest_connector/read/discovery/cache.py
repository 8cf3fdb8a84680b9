"""Lets many short reads share their responses, within a budget of requests."""

from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender

MOST_REQUESTS = 15

_Result = TypeVar("_Result")


class OutOfRequests(Exception):
    """The budget is spent."""


class ResponseCache:
    """Sends each request once, and at most `budget` requests in all."""

    def __init__(self, sender: Sender, budget: int = MOST_REQUESTS) -> None:
        self.sender, self.budget = sender, budget
        self._responses: dict[Hashable, HttpResponse] = {}
        self._spent = 0
        # A redirect makes each request count twice. Polls for a 202 don't count.
        self._cost = 1

    @property
    def requests_left(self) -> int:
        return (self.budget - self._spent) // self._cost

    def get(self, request: HttpRequest, key: Hashable) -> HttpResponse:
        if key not in self._responses:
            if self.requests_left <= 0:
                raise OutOfRequests
            before = self.sender.requests
            try:
                self._responses[key] = _CachedResponse(**vars(self.sender.send(request)))
            finally:
                self._cost = max(1, min(2, self.sender.requests - before))
                self._spent += self._cost
        self._responses[key].file.seek(0)
        return self._responses[key]

    def close(self) -> None:
        for response in self._responses.values():
            response.file.close()


class CachingSender(Sender):
    """The sender of one read. It runs a task only for its result, so nothing is prefetched."""

    def __init__(self, cache: ResponseCache) -> None:
        self._cache, self._sender = cache, cache.sender
        self._times_sent: Counter[Hashable] = Counter()
        self.responses: list[HttpResponse] = []

    @property
    def requests(self) -> int:
        return self._sender.requests

    @property
    def retries(self) -> int:
        return self._sender.retries

    def send(self, request: HttpRequest) -> HttpResponse:
        # Within one read, a scroll repeats its request and gets new rows.
        key = request.method, request.url, tuple(request.headers.items()), request.body
        self._times_sent[key] += 1
        self.responses.append(self._cache.get(request, (key, self._times_sent[key])))
        return self.responses[-1]

    def check(self, response: HttpResponse) -> None:
        self._sender.check(response)

    def describe(self, response: HttpResponse) -> str:
        return self._sender.describe(response)

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        return self._sender.excerpt(response, limit)

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        return _LazyFuture(lambda: function(*arguments))

    def abandon(self, future: Future[Any]) -> None:
        future.cancel()


class _CachedResponse(HttpResponse):
    def close(self) -> None:
        """The cache closes it, since the next read may want it again."""


class _LazyFuture(Future[Any]):
    def __init__(self, task: Callable[[], Any]) -> None:
        super().__init__()
        self._task = task

    def result(self, timeout: float | None = None) -> Any:
        return self._task()
