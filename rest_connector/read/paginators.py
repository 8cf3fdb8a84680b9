"""Where the next page is, for each way of paging. Paginators hold no state and do no I/O."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from rest_connector import urls
from rest_connector.config import PagingFields
from rest_connector.detect.paging import next_link
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import IncompleteReadError
from rest_connector.exact_json import encode, exact_values
from rest_connector.read.page_response import ABSENT, PageResponse, check_nothing_more, sign_of_more
from rest_connector.read.state import PaginationState, Position

_MOST_EMPTY_PAGES = 20
# The optional parameters that HAL leaves open at the end of a link.
_TEMPLATE = re.compile(r"\{[?&][\w,*]+\}$")


class End(NamedTuple):
    why: str


class Paginator(ABC):
    numbered = False

    def __init__(self, paging: PagingFields) -> None:
        self.paging = paging

    def start(self, given: dict[str, Any]) -> PaginationState:
        """`given` has the parameters that the user set, which may name a place to start."""
        return PaginationState({})

    def parameters(self, position: Position) -> dict[str, Any]:
        """What the request for this position adds to the query or the body."""
        return {self.paging.size_param: self.paging.page_size} if self.paging.size_param else {}

    def ahead(self, ledger: PaginationState) -> Iterator[Position]:
        """Guesses at the positions after `ledger.position`."""
        return iter(())

    @abstractmethod
    def after(self, ledger: PaginationState, seen: PageResponse) -> Position | End:
        """The true next position. The page at `ledger.position` is already in the ledger."""


class OnePage(Paginator):
    def after(self, ledger: PaginationState, seen: PageResponse) -> Position | End:
        return End("pagination is none")


class Links(Paginator):
    def __init__(self, paging: PagingFields, base_url: str) -> None:
        super().__init__(paging)
        self._base_url = base_url

    def after(self, ledger: PaginationState, seen: PageResponse) -> Position | End:
        has_more = seen.has_more(self.paging.has_more_path)
        link = self._link(seen)
        if has_more is False:
            return End("has_more_path is false")
        if link is ABSENT or not link:
            check_nothing_more(self.paging, ledger, seen, absent=link is ABSENT)
            return End("no next link")
        address = self._on_own_server(urls.resolve(seen.url, _TEMPLATE.sub("", link)))
        if not seen.count and ledger.total_reached:
            return End("the total was reached")
        flag = seen.signs.flag
        if flag and not flag.value and (address == seen.url or not seen.count):
            return End("the response says that no more follows")
        return {"link": address}

    def _link(self, seen: PageResponse) -> Any:
        if self.paging.pagination == "auto":
            return seen.signs.link.value if seen.signs.link else ABSENT
        path = self.paging.next_link_path
        if self.paging.pagination == "link_header" or path.lower() == "header:link":
            return next_link(seen.headers.get("Link", "")) or ABSENT
        link = seen.get(path)
        if isinstance(link, dict):
            inside = (v for k, v in link.items() if folded(k) in ("href", "url", "uri", "link"))
            link = next(inside, ABSENT)
        if link is ABSENT or not link:
            return link
        if not isinstance(link, str) or re.fullmatch(r"\s*(\d+|true)\s*", link):
            raise IncompleteReadError(
                f"{path} holds no URL. For a page number or token there, "
                f'set pagination="cursor", cursor_path="{path}" and cursor_param.'
            )
        return link.strip()

    def _on_own_server(self, address: str) -> str:
        own = scheme, host, port = urls.origin(self._base_url)
        found = urls.origin(address)
        if found == own:
            return address
        if scheme == "https" and found in (("http", host, 80), ("http", host, port)):
            # A proxy that ends TLS often writes links without it.
            return f"https://{self._base_url.split('/')[2]}/{address.split('/', 3)[3]}"
        raise IncompleteReadError(
            f"The next link leads to another server ({address.partition('?')[0]}), which gets "
            "no credentials. Set base_url to it if it is the right one, or page by another "
            "pagination."
        )


class Cursors(Paginator):
    """A cursor from the response, or a key from its last record."""

    def parameters(self, position: Position) -> dict[str, Any]:
        cursor = exact_values(position["cursor"].encode()) if position else []
        return super().parameters(position) | {str(self.paging.cursor_param): c for c in cursor}

    def after(self, ledger: PaginationState, seen: PageResponse) -> Position | End:
        paging, path = self.paging, str(self.paging.cursor_path)
        if seen.has_more(paging.has_more_path) is False:
            return End("has_more_path is false")
        if paging.pagination == "cursor":
            cursor = seen.get(path)
        elif seen.page.last is None:
            check_nothing_more(paging, ledger, seen, absent=False)
            return End("an empty page")
        elif (cursor := seen.page.last.last_value(path)) in (None, ""):
            raise IncompleteReadError(f"The page's last record has no {path}. Check cursor_path.")
        if cursor is ABSENT or cursor is False or cursor in (None, "", "null", {}, []):
            check_nothing_more(paging, ledger, seen, absent=cursor is ABSENT)
            return End("no cursor")
        position = {"cursor": encode(cursor).decode()}
        if position == ledger.position and not seen.count:
            check_nothing_more(paging, ledger, seen, absent=False)
            return End("an empty page with the same cursor")
        return position


class Numbered(Paginator):
    numbered = True
    key: str

    @property
    def param(self) -> str:
        return self.paging.page_param or self.key

    @abstractmethod
    def step(self, ledger: PaginationState) -> int:
        """From one position to the next, if the page is as long as the last."""

    def parameters(self, position: Position) -> dict[str, Any]:
        return {self.param: position[self.key]} | super().parameters(position)

    def ahead(self, ledger: PaginationState) -> Iterator[Position]:
        if ledger.position is not None and (step := self.step(ledger)):
            yield from ({self.key: n} for n in count(ledger.position[self.key] + step, step))

    def after(self, ledger: PaginationState, seen: PageResponse) -> Position | End:
        has_more = seen.has_more(self.paging.has_more_path)
        if has_more is False:
            return End("has_more_path is false")
        goes_on = sign_of_more(self.paging, ledger, seen, tokens=False, total=False)
        if self.paging.total_path and ledger.total_confirms and not goes_on:
            return End("the total was reached")
        # A page that a filter emptied can be stepped over; an offset has nowhere to go.
        steps_over = goes_on and self.key == "page" and ledger.empty_run <= _MOST_EMPTY_PAGES
        # Some servers that count from 1 answer page 0 with nothing.
        steps_over = steps_over or (ledger.position == {"page": 0} and not ledger.total_confirms)
        if not seen.count and not steps_over:
            check_nothing_more(self.paging, ledger, seen, absent=False)
            return End("an empty page")
        return next(self.ahead(ledger))


class Pages(Numbered):
    key = "page"

    def start(self, given: dict[str, Any]) -> PaginationState:
        first = self.paging.first_page
        first = _given_number(given, self.param, 1) if first is None else first
        return PaginationState({"page": first}, skipped=0 if first <= 1 else None)

    def step(self, ledger: PaginationState) -> int:
        return 1


class Offsets(Numbered):
    key = "offset"

    def start(self, given: dict[str, Any]) -> PaginationState:
        first = _given_number(given, self.param, 0)
        # An offset of 1 is the first row where rows count from one, and the second elsewhere.
        return PaginationState({"offset": first}, skipped=None if first == 1 else first)

    def step(self, ledger: PaginationState) -> int:
        return ledger.last_size


def paginator_for(paging: PagingFields, base_url: str) -> Paginator:
    kinds: dict[str, type[Paginator]] = {
        "none": OnePage, "page": Pages, "offset": Offsets, "cursor": Cursors, "keyset": Cursors,
    }  # fmt: skip
    kind = kinds.get(paging.pagination)
    return kind(paging) if kind else Links(paging, base_url)


def _given_number(given: dict[str, Any], name: str, default: int) -> int:
    text = str(given.get(name, ""))
    return int(text) if text.isdecimal() else default
