"""Reads one run of pages to its end. Serial, concurrent and resumed reads all use this loop."""

import contextlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from rest_connector.config import ResponseFields
from rest_connector.errors import IncompleteReadError, ParseError, RequestError
from rest_connector.formats import Document, Page, PageReader, Records, ReportedFailure, parse
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.page_requests import PageRequests
from rest_connector.read.state import PageResponse, PaginationState, Position

OnPage = Callable[[HttpResponse, PageResponse], None]


class PageEnd(NamedTuple):
    """All of a page's records have been yielded, and the state can be checkpointed."""

    is_last: bool


PageEvent = Records | PageEnd


@dataclass(frozen=True)
class Bound:
    """Where the next partition of a numbered read starts, and how many rows should precede it."""

    position: Position
    rows: int

    def lies_after(self, position: Position) -> bool:
        return all(position[key] < number for key, number in self.position.items())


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


@dataclass
class PageIterator:
    fetcher: Fetcher
    page_reader: PageReader
    prefetcher: Prefetcher
    check: CompletenessCheck
    # Which row of for_each this is, for messages.
    label: str = ""
    # A position that must hold no unread rows, checked at the end.
    before_start: Position | None = None
    on_page: OnPage | None = None
    # The statuses outside 2xx that success_codes accepted, with their requests.
    accepted: list[dict[str, object]] = field(default_factory=list)
    until: Bound | None = None
    latest: HttpResponse | None = None

    @property
    def state(self) -> PaginationState:
        return self.check.state

    def events(self, rows_wanted: Callable[[], int | None]) -> Generator[PageEvent, None, None]:
        try:
            while (position := self.state.position) is not None:
                fetched = self.prefetcher.take(position)
                self.latest = fetched.response
                where = f"{self.label}page {self.state.pages + 1:,}"
                with self.fetcher.locating_errors(fetched.response, where):
                    yield from self._records(fetched, rows_wanted)
                    if self.until and not self._goes_on:
                        self._end_partition(self.until)
                    elif self.state.position is None:
                        self._check_complete()
                fetched.response.close()
                yield PageEnd(self.state.position is None)
        finally:
            self.prefetcher.close()

    @property
    def _goes_on(self) -> bool:
        position = self.state.position
        return position is not None and (self.until is None or self.until.lies_after(position))

    def _end_partition(self, until: Bound) -> None:
        """The last partition checks the total, trusting that each earlier one got its rows."""
        state = self.state
        # Pages by offset may differ in length, so the last one may reach past the bound.
        is_past = self.check.paginator.counts_rows and state.rows > until.rows
        if not is_past and (state.position, state.rows) != (until.position, until.rows):
            how = f"ended ({state.ended})" if state.position is None else "differ in length"
            raise IncompleteReadError(
                f"The pages {how}: {state.rows:,} rows lie before this place, where the total and "
                f"the first pages promised {until.rows:,}.",
                hint="Set `partitions` to 1.",
                kind="partition",
            )
        self.state.end("the next partition goes on")

    def _records(
        self, fetched: Fetched, rows_wanted: Callable[[], int | None]
    ) -> Iterator[Records]:
        http = fetched.response
        if (page := self._read(fetched)) is None:
            self._end_without_page(http)
            return
        if not self.check.accept(page):
            return
        response = PageResponse(http.url, http.headers, page)
        wanted = rows_wanted()
        # The next request goes out before these rows are processed, unless they meet the limit.
        early = not page.streamed and (wanted is None or wanted > page.count)
        failure = None
        pieces = page.pieces()
        if self.until and self.check.paginator.counts_rows:
            pieces = _first_rows(pieces, self.until.rows - self.state.rows)
        try:
            if early:
                self._advance(http, response, None if wanted is None else wanted - page.count)
        except IncompleteReadError as problem:
            failure = problem
        yield from pieces
        if failure:
            raise failure
        if not early:
            self._advance(http, response, rows_wanted())

    def _advance(self, http: HttpResponse, response: PageResponse, wanted: int | None) -> None:
        if self.on_page:
            self.on_page(http, response)
        self.check.advance(response)
        if self.state.position is not None and self._goes_on:
            self.prefetcher.prefetch(self.state.position, self._guesses(wanted))

    def _guesses(self, wanted: int | None) -> Iterator[Position]:
        """The positions to prefetch, stopping at the total, the limit or max_pages."""
        state, paging = self.state, self.check.paging
        most = paging.max_pages - state.pages
        size = max(1, state.largest_size)
        if wanted is not None:
            most = min(most, (wanted - 1) // size)
        if state.latest_total is not None and state.counted is not None:
            pages_left = -((state.counted - state.latest_total) // size)
            most = min(most, pages_left - bool(paging.total_path))
        ahead = self.check.paginator.ahead(state)
        if self.until:
            ahead = takewhile(self.until.lies_after, ahead)
        return islice(ahead, 0 if state.last_was_short else max(0, most))

    def _read(self, fetched: Fetched) -> Page | None:
        """None for a response that is no page: a status outside 2xx, or a blank later one."""
        response, document = fetched.response, fetched.document
        if document is None:
            return None
        self.fetcher.sender.check(response)
        _check_is_whole(response)
        if isinstance(document, ParseError):
            raise document
        if document.format == "empty" and response.status != 204 and self.state.pages:
            return None
        return self.page_reader.read(document)

    def _end_without_page(self, response: HttpResponse) -> None:
        """Ends the run where the response means the end, and raises where it doesn't."""
        state, paginator, status = self.state, self.check.paginator, response.status
        sender, past_a_page = self.fetcher.sender, paginator.numbered and state.pages > 0
        if past_a_page and status in (400, 416, 422) and self.check.may_end_here:
            state.end(f"{status} after the last page")
            return
        if not (past_a_page and status == 404):
            sender.check(response)
            if status >= 300 and state.pages and not past_a_page:
                raise IncompleteReadError(
                    f"It gave status {status}, where more was promised.", kind="gap"
                )
            if status >= 300:
                self.accepted.append({"status": status, "request": sender.describe(response)})
            elif not past_a_page:
                raise ParseError("The response is empty, where the page before promised more.")
        what = f"status {status}" if status >= 300 else "an empty response"
        if past_a_page and not state.total_confirms:
            if state.promised:
                raise IncompleteReadError(
                    f"It gave {what}, but the page before showed more: {state.promised}.",
                    kind="gap",
                )
            following = next(paginator.ahead(state), None)
            if following and (page := self._probe(following)) and page.first:
                raise IncompleteReadError(
                    f"It gave {what}, but the page after it has rows.",
                    hint="Try again later.",
                    kind="gap",
                )
        state.end(what)

    def _check_complete(self) -> None:
        self.prefetcher.close()
        position = None if self.state.total_confirms else self.before_start
        if position and (page := self._probe(position)):
            self.check.check_page_zero(page)
        self.check.check_total()

    def _probe(self, position: Position) -> Page | None:
        """Asks for a page that may not exist. A refusal means that it doesn't; an outage raises."""
        fetched = self.prefetcher.take(position)
        status = fetched.response.status
        # Some servers always crash on page 0, which makes a negative offset in their query.
        crashes_on_zero = status == 500 and position == {"page": 0}
        if status in (401, 408, 429) or (status >= 500 and not crashes_on_zero):
            self.fetcher.sender.check(fetched.response)
        if fetched.document is None or isinstance(fetched.document, ParseError):
            return None
        try:
            return self.page_reader.read(fetched.document)
        except ParseError:
            return None


def _first_rows(pieces: Iterator[Records], room: int) -> Iterator[Records]:
    """Runs through all the pieces, since a streamed page is counted only then."""
    for piece in pieces:
        if room > 0:
            yield piece.slice(0, room)
        room -= len(piece)


def _check_is_whole(response: HttpResponse) -> None:
    span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
    if span and int(span[2]) - int(span[1]) + 1 < int(span[3]):
        raise IncompleteReadError(
            f"It is only {span[0]} of the response.", hint="Send no Range header.", kind="range"
        )
