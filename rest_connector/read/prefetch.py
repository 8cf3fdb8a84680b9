"""Fetches and parses pages ahead of the one that is wanted."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice

from rest_connector.config import ResponseFields
from rest_connector.errors import IncompleteReadError, ParseError, RequestError
from rest_connector.formats import Document, ReportedFailure, parse
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender
from rest_connector.read.page_requests import PageRequests
from rest_connector.read.state import Position


@dataclass(frozen=True)
class Fetched:
    """`document` is None where the status isn't 2xx, and an error where parsing failed."""

    response: HttpResponse
    document: Document | ParseError | None


@dataclass(frozen=True)
class Fetcher:
    sender: Sender
    parsing: ResponseFields
    max_bytes: int

    def start(self, request: HttpRequest) -> Future[Fetched]:
        return self.sender.submit(self._fetch, request)

    def _fetch(self, request: HttpRequest) -> Fetched:
        response = self.sender.send(request)
        if not 200 <= response.status < 300:
            return Fetched(response, None)
        label = response.headers.get("Content-Type", "")
        try:
            return Fetched(response, parse(response.file, label, self.parsing, self.max_bytes))
        except ParseError as problem:
            return Fetched(response, problem)

    @contextlib.contextmanager
    def locating_errors(self, response: HttpResponse, where: str) -> Iterator[None]:
        """Adds the request, the page and the start of the body to an error."""
        try:
            yield
        except (ParseError, IncompleteReadError) as problem:
            place = f"{self.sender.describe(response)} ({where})"
            began = self.sender.excerpt(response) if isinstance(problem, ParseError) else ""
            if isinstance(problem, ReportedFailure):
                body = self.sender.excerpt(response, 10_000)
                raise RequestError(
                    problem.detail, hint=problem.hint_template, status=response.status, body=body
                ).at(place, began) from None
            problem.at(place, began)
            raise


class Prefetcher:
    """Keeps one request in flight at first, one more for each right guess, half after a wrong."""

    def __init__(self, fetcher: Fetcher, requests: PageRequests, widest: int) -> None:
        self._fetcher = fetcher
        self._requests = requests
        self._widest = widest
        self._width = 1
        self._started: list[tuple[Position, Future[Fetched]]] = []

    def prefetch(self, position: Position, guesses: Iterable[Position] = ()) -> None:
        if self._started and self._started[0][0] != position:
            self.close()
            self._width = max(1, self._width // 2)
        known = [started for started, _ in self._started]
        for wanted in (position, *islice(guesses, self._width - 1)):
            if wanted not in known:
                self._started.append((wanted, self._fetcher.start(self._requests.at(wanted))))

    def take(self, position: Position) -> Fetched:
        self.prefetch(position)
        fetched = self._started[0][1].result()
        del self._started[0]
        self._width = min(self._widest, self._width + 1)
        return fetched

    def close(self) -> None:
        for _, future in self._started:
            self._fetcher.sender.abandon(future)
        self._started = []
