"""Keeps the responses of a search, so that no probe is sent twice and the read can use them."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender

MOST_REQUESTS = 15


class OutOfRequests(Exception):
    """The budget is spent."""


class ResponseCache:
    """Sends each request once, and at most `budget` requests in all."""

    def __init__(self, sender: Sender) -> None:
        self.sender, self.budget = sender, MOST_REQUESTS
        self.spent = 0
        # By the request, and by how often its read had sent it before.
        self._responses: dict[tuple[Hashable, int], HttpResponse] = {}
        # A redirect makes each request count twice. Retries don't count.
        self._cost = 1

    @property
    def requests_left(self) -> int:
        return (self.budget - self.spent) // self._cost

    def add(self, request: HttpRequest, response: HttpResponse, repeat: int = 0) -> None:
        self._responses[_key_of(request), repeat] = _CachedResponse(**vars(response))
        self._cost = 1 if response.url == request.url else 2

    def get(self, request: HttpRequest, repeat: int) -> HttpResponse:
        key = _key_of(request), repeat
        if key not in self._responses:
            if self.requests_left <= 0:
                raise OutOfRequests
            try:
                self.add(request, self.sender.send(request), repeat)
            finally:
                self.spent += self._cost
        self._responses[key].file.seek(0)
        return self._responses[key]

    def take(self, wanted: list[HttpResponse]) -> dict[Hashable, deque[HttpResponse]]:
        """These responses by their requests, in order. The others are closed."""
        taken: dict[Hashable, deque[HttpResponse]] = {}
        for (key, _), response in self._responses.items():
            if response in wanted:
                taken.setdefault(key, deque()).append(response)
            else:
                response.file.close()
        return taken

    def close(self) -> None:
        for response in self._responses.values():
            response.file.close()


class ReplayingSender:
    """Gives each of the cached `responses` once, and sends every other request."""

    def __init__(self, cache: ResponseCache, responses: list[HttpResponse]) -> None:
        self._sender, self._unused = cache.sender, cache.take(responses)

    def __getattr__(self, name: str) -> Any:
        """The rest of `Sender` is the real sender's."""
        return getattr(self._sender, name)

    def send(self, request: HttpRequest) -> HttpResponse:
        if unused := self._unused.get(_key_of(request)):
            response = unused.popleft()
            response.file.seek(0)
            return response
        return self._sender.send(request)


class CachingSender:
    """The sender of one read. It runs a task only for its result, so nothing is prefetched.

    With `repeat`, it takes each request for one that was sent so many times before.
    """

    def __init__(self, cache: ResponseCache, repeat: int = 0) -> None:
        self._cache, self._repeat = cache, repeat
        self._times_sent: Counter[Hashable] = Counter()
        self.responses: list[HttpResponse] = []

    def __getattr__(self, name: str) -> Any:
        """The rest of `Sender` is the real sender's."""
        return getattr(self._cache.sender, name)

    def send(self, request: HttpRequest) -> HttpResponse:
        # Within one read, a scroll repeats its request and gets new rows.
        key = _key_of(request)
        self.responses.append(self._cache.get(request, self._repeat + self._times_sent[key]))
        self._times_sent[key] += 1
        return self.responses[-1]

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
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


def _key_of(request: HttpRequest) -> Hashable:
    return request.method, request.url, tuple(request.headers.items()), request.body
