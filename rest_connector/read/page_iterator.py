"""Reads one run of pages to its end. Serial, concurrent and resumed reads all use this loop."""

import contextlib
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from rest_connector.config import Settings
from rest_connector.errors import IncompleteReadError, ParseError, RequestError
from rest_connector.formats import Document, Page, PageReader, Records, ReportedFailure, parse
from rest_connector.http import HttpRequest, HttpResponse
from rest_connector.http.operation import Sender
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.page_requests import PageRequests
from rest_connector.read.state import PageResponse, Position

_BYTE_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
OnPage = Callable[[HttpResponse, PageResponse], None]
RowsWanted = Callable[[], int | None]


class PageEnd(NamedTuple):
    """All of a page's records have been yielded, and the state can be checkpointed."""

    is_last: bool


PageEvent = Records | PageEnd


class Bound(NamedTuple):
    """Where the next partition of a numbered read starts, and how many rows should precede it."""

    position: Position
    rows: int

    def lies_after(self, position: Position) -> bool:
        return all(position[key] < number for key, number in self.position.items())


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
        return parse(response.file, label, settings.parsing, limit)
    except ParseError as problem:
        return problem


@dataclass
class PageIterator:
    page_reader: PageReader
    prefetcher: Prefetcher
    check: CompletenessCheck
    # Which row of for_each this is, for messages.
    label: str
    on_page: OnPage | None
    # The statuses outside 2xx that success_codes accepted, with their requests.
    accepted: list[dict[str, object]]
    until: Bound | None
    latest: HttpResponse | None = None

    def __post_init__(self) -> None:
        self.state, self.sender = self.check.state, self.prefetcher.sender
        if self.state.position is not None:
            self.prefetcher.prefetch(self.state.position)

    def events(self, rows_wanted: RowsWanted) -> Generator[PageEvent, None, None]:
        try:
            while (position := self.state.position) is not None:
                fetched = self.prefetcher.take(position)
                self.latest = fetched.response
                with self._locating_errors(fetched.response):
                    yield from self._records(fetched, rows_wanted)
                    if self.until and not self._goes_on:
                        self._end_partition(self.until)
                    elif self.state.position is None:
                        self._check_complete()
                fetched.response.close()
                yield PageEnd(self.state.position is None)
        finally:
            self.prefetcher.close()

    @contextlib.contextmanager
    def _locating_errors(self, response: HttpResponse) -> Iterator[None]:
        """Adds the request, the page and the start of the body to an error."""
        page = self.state.pages + 1
        try:
            yield
        except (ParseError, IncompleteReadError) as problem:
            place = f"{self.sender.describe(response)} ({self.label}page {page:,})"
            began = self.sender.excerpt(response) if isinstance(problem, ParseError) else ""
            if isinstance(problem, ReportedFailure):
                body = self.sender.excerpt(response, 10_000)
                raise RequestError(
                    problem.detail, hint=problem.hint_template, status=response.status, body=body
                ).at(place, began) from None
            problem.at(place, began)
            raise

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

    def _records(self, fetched: Fetched, rows_wanted: RowsWanted) -> Iterator[Records]:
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
        response, document = fetched
        if document is None:
            return None
        self.sender.check(response)
        span = _BYTE_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if span and int(span[2]) - int(span[1]) + 1 < int(span[3]):
            detail = f"It is only {span[0]} of the response."
            raise IncompleteReadError(detail, hint="Send no Range header.", kind="range")
        if isinstance(document, ParseError):
            raise document
        if document.format == "empty" and response.status != 204 and self.state.pages:
            return None
        return self.page_reader.read(document)

    def _end_without_page(self, response: HttpResponse) -> None:
        """Ends the run where the response means the end, and raises where it doesn't."""
        state, paginator, status = self.state, self.check.paginator, response.status
        sender, past_a_page = self.sender, paginator.numbered and state.pages > 0
        if past_a_page and status in (400, 416, 422) and self.check.may_end_here:
            state.end(f"{status} after the last page")
            return
        if not (past_a_page and status == 404):
            sender.check(response)
            if status >= 300 and state.pages and not past_a_page:
                raise _gap(f"status {status}, where more was promised")
            if status >= 300:
                self.accepted.append({"status": status, "request": sender.describe(response)})
            elif not past_a_page:
                raise ParseError("The response is empty, where the page before promised more.")
        what = f"status {status}" if status >= 300 else "an empty response"
        if past_a_page and not state.total_confirms:
            if state.promised:
                raise _gap(f"{what}, but the page before showed more: {state.promised}")
            following = next(paginator.ahead(state), None)
            if following and (page := self._probe(following)) and page.first:
                raise _gap(f"{what}, but the page after it has rows", "Try again later.")
        state.end(what)

    def _check_complete(self) -> None:
        self.prefetcher.close()
        position = self.check.paginator.before(self.prefetcher.requests.start.position)
        if position and not self.state.total_confirms and (page := self._probe(position)):
            self.check.check_page_zero(page)
        self.check.check_total()

    def _probe(self, position: Position) -> Page | None:
        """Asks for a page that may not exist. A refusal means that it doesn't; an outage raises."""
        response, document = self.prefetcher.take(position)
        status = response.status
        # Some servers always crash on page 0, which makes a negative offset in their query.
        crashes_on_zero = status == 500 and position == {"page": 0}
        if status in (401, 408, 429) or (status >= 500 and not crashes_on_zero):
            self.sender.check(response)
        with contextlib.suppress(ParseError):
            if isinstance(document, Document):
                return self.page_reader.read(document)
        return None


def _gap(what: str, hint: str | None = None) -> IncompleteReadError:
    return IncompleteReadError(f"It gave {what}.", hint=hint, kind="gap")


def _first_rows(pieces: Iterator[Records], room: int) -> Iterator[Records]:
    """Runs through all the pieces, since a streamed page is counted only then."""
    for piece in pieces:
        if room > 0:
            yield piece.slice(0, room)
        room -= len(piece)
