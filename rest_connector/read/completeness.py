"""Follows one run of pages, and decides whether it is complete."""

import re
from collections import deque
from typing import Any

from rest_connector.detect import vocabulary
from rest_connector.detect.paging import PAGE_COUNTS, whole_number
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import IncompleteReadError, ParseError
from rest_connector.formats import Page, Records
from rest_connector.messages import counted
from rest_connector.read.page_response import ABSENT, PageResponse, sign_of_more
from rest_connector.read.paginators import End, Numbered, Paginator
from rest_connector.read.state import PaginationState, Position


class CompletenessCheck:
    """For each response: `admit` it before its rows go out, then `enter` it."""

    def __init__(self, paginator: Paginator, ledger: PaginationState) -> None:
        self.paginator = paginator
        self.paging = paginator.paging
        self.ledger = ledger
        self._visited: set[str] = set()
        # The rows that page 0 may repeat without being a page that was skipped.
        self._first: Records | None = None
        self._latest: deque[Records] = deque(maxlen=2)

    def admit(self, page: Page) -> bool:
        """False for a repeat of the last page that stands for the end. Any other repeat raises."""
        ledger = self.ledger
        if page.first is None or self.paging.pagination == "none":
            return True
        fingerprint = page.first.fingerprint()
        if (earlier := ledger.fingerprints.get(fingerprint)) is not None:
            if self.paginator.numbered and earlier == ledger.pages and self.may_end_here:
                self.end("the last page came again")
                return False
            raise IncompleteReadError(
                f"It has the same rows as page {earlier:,}. {self._repeat_mend()}"
            )
        if ledger.pages >= self.paging.max_pages:
            raise self._too_many_pages()
        self._check_no_overlap(page.first)
        ledger.fingerprints[fingerprint] = ledger.pages + 1
        return True

    def enter(self, seen: PageResponse) -> None:
        """Counts the page, and moves the position on, or to None at the end."""
        ledger, page = self.ledger, seen.page
        ledger.enter(seen.count, self._total(seen))
        if page.last is not None and not page.streamed:
            self._first = self._first or page.last
            self._latest.append(page.last)
        following = self.paginator.after(ledger, seen)
        if isinstance(following, End):
            self.end(following.why)
            return
        if ledger.pages > self.paging.max_pages:
            raise self._too_many_pages()
        if self.paginator.numbered:
            ledger.promised = sign_of_more(self.paging, ledger, seen, tokens=False, total=False)
        else:
            self._check_is_new(following, seen)
        ledger.position = following

    @property
    def may_end_here(self) -> bool:
        """Whether a 400, or the last page again, can be taken for the end."""
        return self.ledger.total_confirms or self.ledger.last_was_short

    def end(self, why: str) -> None:
        self.ledger.position, self.ledger.ended = None, why

    def check_total(self) -> None:
        ledger = self.ledger
        if ledger.missing and self.paging.check_total and self.paging.pagination != "none":
            raise IncompleteReadError(
                f"The server announced {counted(ledger.smallest_total or 0, 'row')}, and "
                f"{ledger.counted:,} came before the end ({ledger.ended}). Check pagination; "
                "if that number isn't a count of these rows, "
                "set total_path or check_total=False."
            )

    def check_page_zero(self, page: Page) -> None:
        """Servers that count from 1 answer page 0 with nothing, or with rows of other pages."""
        if page.first is None or page.first.fingerprint() in self.ledger.fingerprints:
            return
        known = {text for run in (self._first, *self._latest) if run for text in run.texts()}
        rows = {text for run in page.pieces() for text in run.texts()}
        everything = page.count == self.ledger.rows and known <= rows
        if not (rows <= known or (known and everything)):
            raise IncompleteReadError(
                "Page 0 holds rows that weren't read: pages start there. Set first_page=0."
            )

    def _total(self, seen: PageResponse) -> int | None:
        if path := self.paging.total_path:
            if folded(re.split("[./@]", path)[-1]) in PAGE_COUNTS:
                raise ParseError(f"total_path {path!r} counts pages. It must count rows.")
            value: Any = seen.get(path)
            if isinstance(value, str) and "/" in value:  # Content-Range: 0-24/3573
                value = value.rpartition("/")[2]
            total = whole_number(value)
            if total is None and seen.count and not self.ledger.pages:
                found = "nothing" if value is ABSENT else "no count"
                raise ParseError(f"The response has {found} at total_path {path!r}.")
            return total
        if self.paging.pagination == "none" or (fact := seen.signs.total) is None:
            return None
        is_page_size = fact.name in vocabulary.PAGE_OR_ALL and fact.value == seen.count
        return None if is_page_size else int(fact.value)

    def _check_no_overlap(self, records: Records) -> None:
        mode = self.paging.pagination
        # Offsets that count from one show it at the first step; later, twins are likelier.
        if not self._latest or not (mode == "keyset" or (mode, self.ledger.pages) == ("offset", 1)):
            return
        last = self._latest[-1]
        if last.slice(len(last) - 1, len(last)).texts() != records.slice(0, 1).texts():
            return
        if isinstance(self.paginator, Numbered):
            if len(set(texts := last.texts())) < len(texts) or len(texts) < 2:
                return
            mend = f"If rows count from one, put {self.paginator.param}=1 in query_params."
        else:
            mend = "Set cursor_param to a parameter that means after this key, not from it."
        raise IncompleteReadError(
            f"It starts with the last row of the page before, so that row would come twice. {mend}"
        )

    def _check_is_new(self, following: Position, seen: PageResponse) -> None:
        # A scroll keeps one cursor while its pages move on, so there the rows must tell.
        if "cursor" in following and following == self.ledger.position:
            return
        self._visited.add(seen.url)
        place = str(following.get("link") or following.get("cursor"))
        if place in self._visited:
            what = "link" if "link" in following else "cursor"
            raise IncompleteReadError(
                f"Its next {what} was already followed, so the pages go round in a circle. "
                f"{self._repeat_mend()}"
            )
        self._visited.add(place)

    def _repeat_mend(self) -> str:
        if isinstance(self.paginator, Numbered):
            return (
                f"The server may ignore {self.paginator.param!r}: check page_param and first_page. "
                "If it repeats its last page, set total_path or has_more_path."
            )
        if self.paging.cursor_param:
            return "Check cursor_param and cursor_path, or set has_more_path."
        return "Check pagination, or set has_more_path."

    def _too_many_pages(self) -> IncompleteReadError:
        return IncompleteReadError(
            f"More remains after {counted(self.paging.max_pages, 'page')}. "
            "Raise max_pages, or pass limit for a sample."
        )
