"""Walks one run of pages to its end. Serial, concurrent and resumed reads are this one loop."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile

from rest_connector.errors import IncompleteReadError, ParseError
from rest_connector.formats import Page, PageReader, Records
from rest_connector.http import HttpResponse
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.page_response import PageResponse
from rest_connector.read.paginators import Numbered
from rest_connector.read.prefetch import Fetched, Fetcher, Prefetcher
from rest_connector.read.state import PaginationState, Position

OnPage = Callable[[HttpResponse, PageResponse], None]


@dataclass(frozen=True)
class Bound:
    """Where another reader takes over a numbered run, and the rows that it takes to lie before."""

    position: Position
    rows: int

    def lies_after(self, position: Position) -> bool:
        return all(position[key] < number for key, number in self.position.items())

    def is_met(self, ledger: PaginationState) -> bool:
        """Pages by offset may differ in length, and so the last may reach past the bound."""
        if "offset" in self.position and ledger.rows > self.rows:
            return True
        return ledger.position == self.position and ledger.rows == self.rows


@dataclass
class PageIterator:
    fetcher: Fetcher
    reader: PageReader
    window: Prefetcher
    account: CompletenessCheck
    # Which row of for_each this is, for messages.
    label: str = ""
    asks_page_zero: bool = False
    on_page: OnPage | None = None
    # The statuses outside 2xx that success_codes accepted, with their requests.
    accepted: list[dict[str, object]] = field(default_factory=list)
    latest: HttpResponse | None = None
    until: Bound | None = None

    @property
    def request(self) -> str:
        return self.fetcher.operation.describe(self.latest) if self.latest else ""

    @property
    def ledger(self) -> PaginationState:
        return self.account.ledger

    def pages(self, rows_wanted: Callable[[], int | None]) -> Iterator[Records | None]:
        """The records, and None after each page, when the ledger says where to go on."""
        try:
            while (position := self.ledger.position) is not None:
                fetched = self.window.take(position)
                self.latest = fetched.response
                with self.fetcher.placed(
                    fetched.response, f"{self.label}page {self.ledger.pages + 1:,}"
                ):
                    yield from self._page(fetched, rows_wanted)
                    if self.until and not self._goes_on:
                        self._hand_over(self.until)
                    elif self.ledger.position is None:
                        self._check_complete()
                fetched.response.close()
                yield None
        finally:
            self.window.close()

    @property
    def _goes_on(self) -> bool:
        position = self.ledger.position
        return position is not None and (self.until is None or self.until.lies_after(position))

    def _hand_over(self, until: Bound) -> None:
        """The reader after this one checks the total, by the rows that it takes to lie before."""
        ledger = self.ledger
        if not until.is_met(ledger):
            how = f"ended ({ledger.ended})" if ledger.position is None else "differ in length"
            raise IncompleteReadError(
                f"The pages {how}: {ledger.rows:,} rows lie before this place, where the total and "
                f"the first pages promised {until.rows:,}. Set partitions to 1."
            )
        self.account.end("the next partition goes on")

    def _page(self, fetched: Fetched, rows_wanted: Callable[[], int | None]) -> Iterator[Records]:
        response = fetched.response
        if (page := self._read(fetched)) is None:
            self._end_without_page(response)
            return
        if not self.account.admit(page):
            return
        seen = PageResponse(response.url, response.headers, page)
        wanted = rows_wanted()
        # The next page is sent for before this one's rows are worked on, unless they are enough.
        early = not page.streamed and (wanted is None or wanted > page.count)
        failure = None
        pieces = page.pieces()
        if self.until and "offset" in self.until.position:
            pieces = _first_rows(pieces, self.until.rows - self.ledger.rows)
        try:
            if early:
                self._enter(response, seen, None if wanted is None else wanted - page.count)
        except IncompleteReadError as problem:
            failure = problem
        yield from pieces
        if failure:
            raise failure
        if not early:
            self._enter(response, seen, rows_wanted())

    def _enter(self, response: HttpResponse, seen: PageResponse, wanted: int | None) -> None:
        if self.on_page:
            self.on_page(response, seen)
        self.account.enter(seen)
        if self.ledger.position is not None and self._goes_on:
            self.window.prefetch(self.ledger.position, self._guesses(wanted))

    def _guesses(self, wanted: int | None) -> Iterator[Position]:
        """No further ahead than a total, a limit or max_pages makes of use."""
        ledger, paging = self.ledger, self.account.paging
        most = paging.max_pages - ledger.pages
        size = max(1, ledger.largest_size)
        if wanted is not None:
            most = min(most, (wanted - 1) // size)
        if ledger.latest_total is not None and ledger.counted is not None:
            pages_left = -((ledger.counted - ledger.latest_total) // size)
            most = min(most, pages_left - bool(paging.total_path))
        ahead = self.account.paginator.ahead(ledger)
        if self.until:
            ahead = takewhile(self.until.lies_after, ahead)
        return islice(ahead, 0 if ledger.last_was_short else max(0, most))

    def _read(self, fetched: Fetched) -> Page | None:
        """None for a response that is no page: a status outside 2xx, or a blank later one."""
        response, document = fetched.response, fetched.document
        if document is None:
            return None
        self.fetcher.operation.check(response)
        _check_is_whole(response)
        if isinstance(document, ParseError):
            raise document
        if document.format == "empty" and response.status != 204 and self.ledger.pages:
            return None
        return self.reader.read(document)

    def _end_without_page(self, response: HttpResponse) -> None:
        """Ends the run where the response stands for the end, and raises where it doesn't."""
        account, ledger, status = self.account, self.ledger, response.status
        past_a_page = account.paginator.numbered and ledger.pages > 0
        if past_a_page and status in (400, 416, 422) and account.may_end_here:
            account.end(f"{status} after the last page")
            return
        if not (past_a_page and status == 404):
            self.fetcher.operation.check(response)
            if status >= 300 and ledger.pages and not past_a_page:
                raise IncompleteReadError(f"It gave status {status}, where more was promised.")
            if status >= 300:
                self.accepted.append(
                    {"status": status, "request": self.fetcher.operation.describe(response)}
                )
            elif not past_a_page:
                raise ParseError("The response is empty, where the page before promised more.")
        answer = f"status {status}" if status >= 300 else "an empty response"
        if past_a_page and not ledger.total_confirms:
            if ledger.promised:
                raise IncompleteReadError(
                    f"It gave {answer}, but the page before showed more: {ledger.promised}."
                )
            following = next(account.paginator.ahead(ledger), None)
            if following and (page := self._probe(following)) and page.first:
                raise IncompleteReadError(
                    f"It gave {answer}, but the page after it has rows. Try again later."
                )
        account.end(answer)

    def _check_complete(self) -> None:
        self.window.close()
        in_doubt = self.asks_page_zero and not self.ledger.total_confirms
        if in_doubt and (page := self._probe({"page": 0})):
            self.account.check_page_zero(page)
        self.account.check_total()

    def _probe(self, position: Position) -> Page | None:
        """A page that may well not exist. A refusal means so; an outage proves nothing."""
        assert isinstance(self.account.paginator, Numbered)
        fetched = self.window.take(position)
        status = fetched.response.status
        # Some servers always crash on page 0, which makes a negative offset in their query.
        crashes_on_zero = status == 500 and position == {"page": 0}
        if status in (401, 408, 429) or (status >= 500 and not crashes_on_zero):
            self.fetcher.operation.check(fetched.response)
        if fetched.document is None or isinstance(fetched.document, ParseError):
            return None
        try:
            return self.reader.read(fetched.document)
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
        raise IncompleteReadError(f"It is only {span[0]} of the response. Send no Range header.")
