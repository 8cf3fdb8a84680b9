"""Reads one run of pages to its end. Serial, concurrent and resumed reads all use this loop."""

import contextlib
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from rest_connector.errors import IncompleteReadError, ParseError, RequestError
from rest_connector.formats import Document, Page, PageReader, Records, ReportedFailure
from rest_connector.http import HttpResponse
from rest_connector.read.completeness import CompletenessCheck, is_usual_size
from rest_connector.read.mark_path import MarkPath
from rest_connector.read.paginators import Keyset
from rest_connector.read.prefetch import Fetched, Prefetcher
from rest_connector.read.repeats import Rows
from rest_connector.read.shifts import Served, ShiftRepair
from rest_connector.read.state import PageResponse, Position, is_no_cursor
from rest_connector.read.ties import TieCheck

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


@dataclass
class PageIterator:
    page_reader: PageReader
    prefetcher: Prefetcher
    check: CompletenessCheck
    # Which row of for_each this is, for messages.
    label: str
    on_page: OnPage | None
    # Gets each status outside 2xx that success_codes accepted, with its request.
    on_accepted: Callable[[dict[str, object]], None]
    until: Bound | None
    latest: HttpResponse | None = None
    # The state is that of a run that stopped, since when rows may have moved.
    is_resumed: bool = False
    # Called in place of raising, when an edit has made the read skip a row.
    on_skipped_row: Callable[[], None] | None = None
    mark_path: MarkPath | None = None

    def __post_init__(self) -> None:
        self.state, self.sender = self.check.state, self.prefetcher.sender
        self.check.start = self.prefetcher.requests.start.position
        self._shifts = ShiftRepair(self.check, self._look, self._row_at, self.until is not None)
        is_keyset = isinstance(self.check.paginator, Keyset)
        self._ties = TieCheck(self.check, self._probe) if is_keyset else None
        if self.state.position is not None and not self.is_resumed:
            self.prefetcher.prefetch(self.state.position)

    def note_last_page(self) -> None:
        self._shifts.note_last_page()

    def events(self, rows_wanted: RowsWanted) -> Generator[PageEvent, None, None]:
        try:
            if self.is_resumed:
                self._shifts.check_last_page()
            while (position := self.state.position) is not None:
                fetched = self.prefetcher.take(position)
                self.latest = fetched.response
                with self._locating_errors(fetched.response):
                    yield from self._records(position, fetched, rows_wanted)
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

    def _records(
        self, position: Position, fetched: Fetched, rows_wanted: RowsWanted
    ) -> Iterator[Records]:
        if (served := self._page_to_use(position, fetched)) is None:
            self._end_without_page(fetched.response)
            return
        page, has_shifted = served.response.page, bool(served.dropped) or served.is_second_look
        if not self.check.accept(page, has_shifted=has_shifted):
            return
        if has_shifted:
            # What was prefetched may have been served before the change.
            self.prefetcher.close()
        wanted, count = rows_wanted(), page.count - len(served.dropped)
        # The next request goes out before these rows are processed, unless they meet the limit.
        early = not page.streamed and (wanted is None or wanted > count)
        failure = None
        pieces = served.pieces()
        if self.until and self.check.paginator.counts_rows:
            pieces = _first_rows(pieces, self.until.rows - self.state.rows)
        try:
            if early:
                self._advance(served, None if wanted is None else wanted - count)
        except IncompleteReadError as problem:
            failure = problem
        yield from pieces
        if failure:
            raise failure
        if not early:
            self._advance(served, rows_wanted())
        if self._ties and page.last is not None and rows_wanted() != 0:
            self._ties.check([page.last] if page.streamed else served.rows.pieces)

    def _page_to_use(self, position: Position, fetched: Fetched) -> Served | None:
        """The page that was fetched, unless rows have moved or another leads further."""
        if (page := self._read(fetched)) is None:
            may_be_end = fetched.response.status in (200, 400, 404, 416, 422)
            return self._shifts.before_end() if may_be_end else None
        served = self._served(position, fetched.response, page)
        return self._with_cursor(served) or self._shifts.align(served)

    def _served(self, position: Position, http: HttpResponse, page: Page) -> Served:
        mark_path = self.mark_path.path if self.mark_path else None
        response = PageResponse(http.url, http.headers, page, mark_path=mark_path)
        total = None
        # A wrong total_path raises later, when the page has been seen.
        with contextlib.suppress(ParseError):
            total = None if page.streamed else self.check.total_of(response)
        # Some servers give a total of 0 on a page past the end.
        return Served(position, http, response, total if total or page.count else None)

    def _look(self, position: Position) -> Served | None:
        """A second look at a position. None where the server has no page there."""
        fetched = self.prefetcher.fetch(position)
        if fetched.response.status in (400, 404, 416, 422):
            return None
        self.sender.check(fetched.response)
        if (page := self._read(fetched)) is None or page.streamed:
            return None
        served = self._served(position, fetched.response, page)
        served.is_second_look = True
        return served

    def _row_at(self, position: Position, place: int) -> bytes | None:
        fetched = self.prefetcher.fetch(position)
        with contextlib.closing(fetched.response):
            page = self._page_if_any(position, fetched)
            for piece in page.pieces() if page else ():
                if place < len(piece):
                    return Rows([piece.slice(place, place + 1)]).first
                place -= len(piece)
        return None

    def _with_cursor(self, first: Served) -> Served | None:
        """The first page again, if it is full and has a cursor only when an empty one is sent."""
        paging, response = self.check.paging, first.response
        position = None if first.position else self.check.paginator.second_start()
        if position is None or response.page.streamed:
            return None
        path, flag = str(paging.cursor_path), response.signs.flag
        says_more = response.has_more(paging.has_more_path)
        if not is_no_cursor(response.get(path)) or says_more is False or (flag and not flag.value):
            return None
        is_full = is_usual_size(response.count, paging) if first.total is None else False
        if not (is_full or says_more or flag or (first.total or 0) > response.count):
            return None
        fetched = self.prefetcher.fetch(position)
        if (page := self._page_if_any(position, fetched)) is None or page.streamed:
            return None
        again = self._served(first.position, fetched.response, page)
        return None if is_no_cursor(again.response.get(path)) else again

    def _advance(self, served: Served, wanted: int | None) -> None:
        http, response = served.http, served.response
        if self.on_page:
            self.on_page(http, response)
        # An empty page past the end may lack the mark that the page before it had.
        if self.mark_path and (response.count or not is_no_cursor(response.mark)):
            self.state.mark = self.prefetcher.requests.mark_in(response, self.mark_path)
        self._shifts.count(served)
        self.check.advance(response, is_second_look=served.is_second_look, doubtful=http.doubtful)
        if self.state.position is not None and self._goes_on:
            self.prefetcher.prefetch(self.state.position, self._guesses(wanted))

    def _guesses(self, wanted: int | None) -> Iterator[Position]:
        """The positions to prefetch, stopping at the total, the limit or max_pages."""
        state, paging = self.state, self.check.paging
        # With no total, an insert is sure to show only if the pages are served in order.
        most = 0 if state.moved and state.latest_total is None else paging.max_pages - state.pages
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
        if past_a_page and status in (400, 404, 416, 422):
            self.check.check_refusal(status)
        if past_a_page and status in (400, 416, 422) and self.check.may_end_here:
            state.end(f"{status} after the last page")
            return
        if not (past_a_page and status == 404):
            sender.check(response)
            if status >= 300 and state.pages and not past_a_page:
                raise _gap(f"status {status}, where more was promised")
            if status >= 300:
                self.on_accepted({"status": status, "request": sender.describe(response)})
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
        self._shifts.check_end(self.on_skipped_row)
        position = self.check.paginator.before(self.prefetcher.requests.start.position)
        if position and not self.state.total_confirms and (page := self._probe(position)):
            self._check_page_zero(page)
        self.check.check_end()

    def _check_page_zero(self, zero: Page) -> None:
        try:
            self.check.check_page_zero(zero)
        except IncompleteReadError:
            # Page 0 may stand for page 1, whose rows have changed since.
            one = self._probe(self.check.start)
            if not (one and one.first and zero.first and _same_rows(one.first, zero.first)):
                raise

    def _probe(self, position: Position) -> Page | None:
        """Asks for a page that may not exist. A refusal means that it doesn't; an outage raises."""
        is_prefetched = self.check.paginator.numbered
        fetch = self.prefetcher.take if is_prefetched else self.prefetcher.fetch
        return self._page_if_any(position, fetch(position))

    def _page_if_any(self, position: Position, fetched: Fetched) -> Page | None:
        response, document = fetched
        status = response.status
        # Some servers always crash on page 0, which makes a negative offset in their query.
        crashes_on_zero = status == 500 and position == {"page": 0}
        if status in (401, 408, 429) or (status >= 500 and not crashes_on_zero):
            self.sender.check(response)
        with contextlib.suppress(ParseError):
            if isinstance(document, Document):
                return self.page_reader.read(document)
        return None


def _same_rows(one: Records, other: Records) -> bool:
    """Rows may hold a value that differs in each response, such as an age."""
    rows, others = Rows([one]), Rows([other])
    return rows.texts == others.texts or (rows.has_unique_ids and rows.ids == others.ids)


def _gap(what: str, hint: str | None = None) -> IncompleteReadError:
    return IncompleteReadError(f"It gave {what}.", hint=hint, kind="gap")


def _first_rows(pieces: Iterator[Records], room: int) -> Iterator[Records]:
    """Runs through all the pieces, since a streamed page is counted only then."""
    for piece in pieces:
        if room > 0:
            yield piece.slice(0, room)
        room -= len(piece)
