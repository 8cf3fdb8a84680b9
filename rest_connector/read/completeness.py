"""Decides whether a run of pages is complete.

A run is complete when the server has ended it, and nothing that the server said contradicts that.
A missing link, a missing cursor or an empty page is only a claim of the end. It is held against
the response's other signs (flags, tokens, totals and page counts), and where those leave doubt,
against one more request. A short page alone never ends a run, since servers cap page sizes.

The paginator proposes the next position or the end, `CompletenessCheck` compares each page with
the earlier ones, and `PageIterator` handles responses that are no page, and sends the extra
requests. A result in capitals below is the `kind` of the IncompleteReadError that is raised.

    Sign                                         Result
    -------------------------------------------  ---------------------------------------------------
    has_more_path is false                       The end
    total_path is met (numbered)                 The end, unless a flag says more
    No link or cursor, or an empty page          The end, or MORE_REMAINS if a sign shows more
    An empty page that shows more (by page)      Goes on, for up to 20 in a row
    400, 416 or 422 after a page (numbered)      The end if the total is met or that page was short
    The last page again (numbered)               The same
    Any other page again, or a link followed     REPEAT
    A page starts with the last page's last row  OVERLAP (keyset, and an offset's first step)
    404 or no body after a page (numbered)       The end if the total is met. Else GAP if that page
                                                 showed more, or the next position has rows
    More after max_pages                         MAX_PAGES
    At the end, page 0 has unread rows           PAGE_ZERO; asked for if no total confirms the run
    At the end, fewer rows than every total      TOTAL
    An error after exactly a round limit         RESULT_WINDOW, unless a total confirms the run
    A retry on a cursor that the server moves    SCROLL, unless a total confirms the run
    A keyset page ends among rows with one key   TIES (ties.py)
    The total changes, or a row comes again      Repaired, or SHIFT (shifts.py)
"""

import logging
import re
from collections import deque
from typing import Any

from rest_connector.config import PagingFields
from rest_connector.detect.facts import whole_number
from rest_connector.detect.paging import PAGE_COUNTS
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import IncompleteReadError, ParseError, marked
from rest_connector.formats import Page, Records
from rest_connector.messages import counted
from rest_connector.read.paginators import End, Paginator
from rest_connector.read.state import ABSENT, PageResponse, PaginationState, Position, is_round_size

log = logging.getLogger(__name__)

# Searches often serve no more rows than one of these, however many match.
ROUND_LIMITS = (1_000, 5_000, 10_000)
_DEEP_HINT = (
    'The server may refuse positions this deep. Page by a unique key with `pagination="keyset"`, '
    "or split the read into ranges with `window`."
)


def is_usual_size(count: int, paging: PagingFields) -> bool:
    """Whether a first page of this length may have been cut at a page size."""
    was_sent = bool(paging.size_param) and count == paging.page_size
    return was_sent or is_round_size(count)


class CompletenessCheck:
    """For each response, call `accept` before its rows go out, and then `advance`."""

    def __init__(self, paginator: Paginator, state: PaginationState) -> None:
        self.paginator, self.paging, self.state = paginator, paginator.paging, state
        # The position of the run's first page, which `PageIterator` sets.
        self.start: Position = {}
        self._total_has_led = False
        # The run that stopped may have sent the next request already.
        self._is_resuming = state.pages > 0
        self._visited: set[str] = set()
        # A server that counts from 1 may give its first or last rows for page 0.
        self._first: Records | None = None
        self._latest: deque[Records] = deque(maxlen=2)

    @property
    def may_end_here(self) -> bool:
        """Whether a 400, or the last page again, can be taken for the end."""
        return self.state.total_confirms or self.state.last_was_short

    def accept(self, page: Page, *, has_shifted: bool = False) -> bool:
        """False for a repeat of the last page that means the end. Any other repeat raises.

        The repeats in a page that `has_shifted` are accounted for.
        """
        state = self.state
        if page.first is None or not self.paginator.paged:
            return True
        fingerprint = page.first.fingerprint()
        if has_shifted:
            self._visited.clear()
        elif (earlier := state.fingerprints.get(fingerprint)) is not None:
            if self.paginator.numbered and earlier == state.pages and self.may_end_here:
                state.end("the last page came again")
                return False
            raise self._repeat_error(f"It has the same rows as page {earlier:,}.")
        if state.pages >= self.paging.max_pages:
            raise self._max_pages_error()
        last = self._latest[-1] if self._latest and not has_shifted else None
        if last and (hint := self.paginator.overlap_hint(state, last, page.first)):
            detail = "It starts with the last row of the page before, so that row would come twice."
            raise IncompleteReadError(detail, hint=hint, kind="overlap")
        state.fingerprints[fingerprint] = state.pages + 1
        return True

    def advance(
        self, response: PageResponse, *, is_second_look: bool = False, doubtful: bool = False
    ) -> None:
        """Counts the page, and moves the position on, or to None at the end."""
        state, page = self.state, response.page
        state.add_page(response.count, self.total_of(response))
        self._total_has_led |= state.missing > 0
        if page.last is not None and not page.streamed:
            self._first = self._first or page.last
            self._latest.append(page.last)
        following = self.paginator.after(state, response)
        self._note_scroll(following, response.count, doubtful or self._is_resuming)
        self._is_resuming = False
        if is_second_look and self._total_has_led and state.total_confirms and state.last_was_short:
            # A log that grows as fast as it is asked would never give an empty page.
            following = End("the total was reached")
        if isinstance(following, End):
            state.end(following.why)
            return
        if state.pages > self.paging.max_pages:
            raise self._max_pages_error()
        if self.paginator.numbered:
            state.promised = self.paginator.sign_of_more(state, response)
        else:
            self._check_is_new(following, response)
        state.position = following

    def check_refusal(self, status: int) -> None:
        """For an error past a numbered page, which may be the server's limit and not the end."""
        state = self.state
        depth = state.rows if state.counted is None else state.counted
        is_refused = status in (400, 416, 422) and not self.may_end_here and depth >= 1_000
        if (depth in ROUND_LIMITS or is_refused) and not state.total_confirms:
            detail = f"It gave status {status} after {depth:,} rows, and no total says that is all."
            raise IncompleteReadError(detail, hint=_DEEP_HINT, kind="result_window")

    def check_end(self) -> None:
        state = self.state
        if state.is_scroll and state.was_retried and not state.total_confirms:
            raise IncompleteReadError(
                "A request was sent twice with a cursor that the server moves by itself, so a "
                "page may have been lost.",
                hint="Read again without `hedge_after`, or set `total_path` to confirm the read.",
                kind="scroll",
            )
        self._check_total()
        if state.rows == ROUND_LIMITS[-1] and self.paginator.paged and not state.total_confirms:
            log.warning(
                marked(
                    "The read ended at exactly 10,000 rows, where many searches stop. If there "
                    "may be more, page by keyset or split the read with `window`."
                )
            )

    def _note_scroll(self, following: Position | End, count: int, doubtful: bool) -> None:
        state = self.state
        if state.position and "cursor" in state.position:
            has_stayed = following == state.position
            state.is_scroll |= has_stayed and count > 0
            state.was_retried |= doubtful and (has_stayed or isinstance(following, End))

    def _check_total(self) -> None:
        state = self.state
        if state.missing and self.paging.check_total and self.paginator.paged:
            raise IncompleteReadError(
                f"The server announced {counted(state.smallest_total or 0, 'row')}, and "
                f"{(state.skipped or 0) + state.rows:,} came before the end ({state.ended}).",
                hint=_DEEP_HINT
                if state.counted in ROUND_LIMITS
                else "Check `pagination`; if that number isn't a count of these rows, "
                "set `total_path` or `check_total=False`.",
                kind="total",
            )

    def check_page_zero(self, page: Page) -> None:
        """Servers that count from 1 give nothing for page 0, or rows of other pages."""
        if page.first is None or page.first.fingerprint() in self.state.fingerprints:
            return
        known = {text for run in (self._first, *self._latest) if run for text in run.texts()}
        rows = {text for run in page.pieces() for text in run.texts()}
        everything = page.count == self.state.rows and known <= rows
        if not (rows <= known or (known and everything)):
            raise IncompleteReadError(
                "Page 0 holds rows that weren't read: pages start there.",
                hint="Set `first_page=0`.",
                suggested={"first_page": 0},
                kind="page_zero",
            )

    def total_of(self, response: PageResponse) -> int | None:
        if not (path := self.paging.total_path):
            return response.total if self.paginator.paged else None
        if folded(re.split("[./@]", path)[-1]) in PAGE_COUNTS:
            detail = marked("`total_path` {!r} counts pages.", path)
            raise ParseError(detail, hint="It must count rows.", kind="total_path")
        value: Any = response.get(path)
        if isinstance(value, str) and "/" in value:  # Content-Range: 0-24/3573
            value = value.rpartition("/")[2]
        total = whole_number(value)
        if total is None and response.count and not self.state.pages:
            found = "nothing" if value is ABSENT else "no count"
            raise ParseError(
                marked("The response has {} at `total_path` {!r}.", found, path), kind="total_path"
            )
        return total

    def _check_is_new(self, following: Position, response: PageResponse) -> None:
        # A scroll keeps one cursor while its pages move on, so only its rows can show a repeat.
        if "cursor" in following and following == self.state.position:
            return
        self._visited.add(response.url)
        ((what, place),) = following.items()
        if place in self._visited:
            detail = f"Its next {what} was already followed, so the pages go round in a circle."
            raise self._repeat_error(detail)
        self._visited.add(place)

    def _repeat_error(self, detail: str) -> IncompleteReadError:
        hint = self.paginator.repeat_hint.format(param=self.paginator.param)
        return IncompleteReadError(detail, hint=hint, kind="repeat")

    def _max_pages_error(self) -> IncompleteReadError:
        detail = f"More remains after {counted(self.paging.max_pages, 'page')}."
        hint = "Raise `max_pages`, or pass `limit` for a sample."
        return IncompleteReadError(detail, hint=hint, kind="max_pages")
