"""Fetches and parses pages in other threads, ahead of the one that is being read."""

from collections.abc import Iterable
from concurrent.futures import Future
from itertools import islice
from typing import NamedTuple

from rest_connector.config import Settings
from rest_connector.errors import ParseError
from rest_connector.files.responses import binary_document
from rest_connector.formats import Document, parse
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender
from rest_connector.read.page_requests import PageRequests
from rest_connector.read.state import Position


class Fetched(NamedTuple):
    response: HttpResponse
    document: Document | ParseError | None


class Prefetcher:
    """Keeps one request in flight at first, one more for each right guess, half after a wrong."""

    def __init__(
        self, sender: Sender, settings: Settings, requests: PageRequests, widest: int
    ) -> None:
        self.sender, self.requests = sender, requests
        self._settings, self._widest = settings, widest
        self._width = 1
        self._started: list[tuple[Position, Future[Fetched]]] = []

    def prefetch(self, position: Position, guesses: Iterable[Position] = ()) -> None:
        if self._started and self._started[0][0] != position:
            self.close()
            self._width = max(1, self._width // 2)
        known = [started for started, _ in self._started]
        for wanted in (position, *islice(guesses, self._width - 1)):
            if wanted not in known:
                future = self.sender.submit(self._fetch, self.requests.at(wanted))
                self._started.append((wanted, future))

    def take(self, position: Position) -> Fetched:
        self.prefetch(position)
        fetched = self._started[0][1].result()
        del self._started[0]
        self._width = min(self._widest, self._width + 1)
        return fetched

    def fetch(self, position: Position) -> Fetched:
        """Asks now, whatever has been prefetched."""
        return self.sender.submit(self._fetch, self.requests.at(position)).result()

    def close(self) -> None:
        for _, future in self._started:
            self.sender.abandon(future)
        self._started = []

    def _fetch(self, request: HttpRequest) -> Fetched:
        response = self.sender.send(request)
        return Fetched(response, parse_response(response, self._settings))


def parse_response(response: HttpResponse, settings: Settings) -> Document | ParseError | None:
    """None where the status isn't 2xx. An error is returned, as the page may never be wanted."""
    if not 200 <= response.status < 300:
        return None
    label, limit = response.headers.get("Content-Type", ""), settings.network.max_response_bytes
    try:
        return parse(response.file, label, settings.parsing, limit, binary_document)
    except ParseError as problem:
        return problem
