"""Keeps the responses of a search, so that no probe is sent twice and the read can use them."""

import re
from collections import Counter, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from rest_connector.errors import RequestError
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender
from rest_connector.urls import params_of

MOST_REQUESTS = 15


class OutOfRequests(Exception):
    """The budget is spent."""


class ResponseCache:
    """Sends each request once, and at most `budget` requests in all.

    Many servers give a 500 for a parameter that they don't know, so a probe's 500 isn't retried.
    But taking a passing failure for a refusal would lose rows. So it is retried once the server has
    failed on the first request too, or has accepted those parameters, or ignored others.
    """

    def __init__(self, sender: Sender) -> None:
        self.sender, self.budget = sender, MOST_REQUESTS
        self.spent = 0
        # By the request, and by how often its read had sent it before.
        self._responses: dict[tuple[Hashable, int], HttpResponse] = {}
        # A redirect makes each request count twice. Retries don't count.
        self._cost = 1
        # The first request fails too, so a 500 says nothing about a probe.
        self.has_outage = False
        self._unretried: list[tuple[Hashable, int]] = []
        self._accepted: set[frozenset[str]] = set()
        self._has_rechecked = self._retries_all = False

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
                self.add(request, self._send(request, repeat), repeat)
            finally:
                self.spent += self._cost
        self._responses[key].file.seek(0)
        return self._responses[key]

    def note_ignored_parameter(self) -> None:
        """A server that passes over unknown names has another reason for a 500."""
        self._retries_all = True

    def forget_passing_failures(self) -> bool:
        """Drops the 500s that deserve their retries after all. Whether there were any."""
        stale = [key for key in self._unretried if self._is_retried(self._responses[key].request)]
        for key in stale:
            self._unretried.remove(key)
            self._responses.pop(key).file.close()
            self.spent -= self._cost
        return bool(stale)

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

    def _is_retried(self, request: HttpRequest) -> bool:
        return self._retries_all or _names_in(request) in self._accepted

    def _send(self, request: HttpRequest, repeat: int) -> HttpResponse:
        if not self._responses or self._is_retried(request):
            return self.sender.send(request)
        response = self._send_without_retrying_500(request)
        if response.status == 500:
            self._unretried.append((_key_of(request), repeat))
            if len(self._unretried) > 1 and not self._has_rechecked and self.requests_left > 1:
                self._recheck(next(iter(self._responses.values())).request)
        elif response.status < 300:
            self._accepted.add(_names_in(request))
        return response

    def _send_without_retrying_500(self, request: HttpRequest) -> HttpResponse:
        try:
            response = self.sender.send(replace(request, idempotent=False))
        except RequestError as error:
            if error.kind not in ("timeout", "cut", "protocol"):
                raise
            return self.sender.send(request)
        status, is_throttled = response.status, response.limit and response.limit.refused
        # The sender has already retried these three.
        if status not in (403, 429, 503) and (is_throttled or status == 408 or status > 501):
            response.close()
            return self.sender.send(request)
        response.request = replace(response.request, idempotent=request.idempotent)
        return response

    def _recheck(self, first: HttpRequest) -> None:
        """Tells an outage from a server that refuses the parameters."""
        self._has_rechecked, retries = True, self.sender.retries
        self.spent += self._cost
        response = self.sender.send(first)
        response.close()
        self.has_outage = response.status >= 500
        self._retries_all |= self.has_outage or self.sender.retries > retries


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


def _names_in(request: HttpRequest) -> frozenset[str]:
    """The names of its parameters, in the query and in a JSON, XML or form body."""
    body = request.body if isinstance(request.body, bytes) else b""
    in_body = map(bytes.decode, re.findall(rb'\b\w+(?="\s*:|[=>])', body))
    return frozenset([*(name for name, _ in params_of(request.url)), *in_body])


def _key_of(request: HttpRequest) -> Hashable:
    return request.method, request.url, tuple(request.headers.items()), request.body
