"""One class for each paging style. A paginator holds no state and does no I/O.

To add a style, subclass `Paginator`, list it in `PAGINATORS`, and add its name to the choices of
the `pagination` field.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, NamedTuple

from rest_connector import urls
from rest_connector.config import PagingFields, Settings
from rest_connector.detect.facts import next_link
from rest_connector.detect.key_meanings import URL_KEYS
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import IncompleteReadError, setting
from rest_connector.exact_json import encode, exact_values
from rest_connector.formats import Records
from rest_connector.messages import counted
from rest_connector.paths import header_name
from rest_connector.read.state import ABSENT, PageResponse, PaginationState, Position, is_no_cursor

_MOST_EMPTY_PAGES = 20
# The optional parameters that HAL leaves open at the end of a link.
_URL_TEMPLATE = re.compile(r"\{[?&][\w,*]+\}$")


class Start(NamedTuple):
    """The first position, and how many rows come before it (None if unknown)."""

    position: Position
    skipped: int | None = 0


class End(NamedTuple):
    why: str


@dataclass(frozen=True)
class Paginator(ABC):
    paging: PagingFields
    base_url: str

    paged: ClassVar[bool] = True
    follows_links: ClassVar[bool] = False
    # Positions are numbers, so later ones can be computed, and asked for out of turn.
    numbered: ClassVar[bool] = False
    counts_rows: ClassVar[bool] = False
    # Ends the sentence "Set ..." where rows remain and the response shows no way to them.
    paging_advice: ClassVar[str] = (
        '`pagination` to "page", "offset", "cursor" or "keyset", as the API pages'
    )
    # What to do when a page comes twice. {param} stands for `param`.
    repeat_hint: ClassVar[str] = "Check `pagination`, or set `has_more_path`."

    @property
    def param(self) -> str:
        """The parameter that takes the position, if there is one."""
        return ""

    def start(self, given: dict[str, Any]) -> Start:
        """`given` has the parameters that the user set, which may name a place to start."""
        return Start({})

    def before(self, start: Position) -> Position | None:
        """A position to check for skipped rows, where `start` was only assumed to be the first."""
        return None

    def parameters(self, position: Position) -> dict[str, Any]:
        """What the request for this position adds to the query or the body."""
        return {self.paging.size_param: self.paging.page_size} if self.paging.size_param else {}

    def ahead(self, state: PaginationState) -> Iterator[Position]:
        """Guesses at the positions after `state.position`."""
        return iter(())

    def second_start(self) -> Position | None:
        """Another way to ask for the first page, where it looks full and leads nowhere."""
        return None

    def overlap_hint(self, state: PaginationState, last: Records, new: Records) -> str | None:
        """What to do, if wrong settings made a page start with the row that ended the last."""
        return None

    @abstractmethod
    def after(self, state: PaginationState, response: PageResponse) -> Position | End:
        """The true next position. `state` already counts the page at `state.position`."""

    def sign_of_more(
        self, state: PaginationState, response: PageResponse, *, any_sign: bool = False
    ) -> str:
        """Why more rows seem to remain, in words. With `any_sign`, a token or total counts too."""
        paging, signs = self.paging, response.signs
        if (said := response.has_more(paging.has_more_path)) is not None:
            return f"{paging.has_more_path} says so" if said else ""
        if signs.flag and signs.flag.value:
            return f"{response.path_of(signs.flag)} says so"
        if any_sign and not signs.flag and (found := signs.link or signs.token):
            return f"it has {response.path_of(found)}"
        if not paging.check_total or state.skipped != 0:
            return ""
        if any_sign and state.missing:
            return f"its total is {state.smallest_total:,}, and {counted(state.rows, 'row')} came"
        pages = signs.page_count
        # Some servers count an empty result as one page, and some mean rows by pageCount.
        if pages and pages.value > state.pages and not state.total_confirms and state.rows:
            return f"{response.path_of(pages)} is {pages.value:,}"
        return ""

    def _end(
        self, why: str, state: PaginationState, response: PageResponse, *, any_sign: bool = False
    ) -> End:
        """For a response that leads nowhere. Raises if it shows that more rows remain."""
        if not (sign := self.sign_of_more(state, response, any_sign=any_sign)):
            return End(why)
        advice, suggested = self.paging_advice, {}
        found = response.signs.link or response.signs.token
        # A key with spaces in it is a server's prose, which has no place in a hint.
        if found and " " not in (path := response.path_of(found)):
            link_advice = " and ".join(setting(*pair) for pair in response.link_fields.items())
            advice = link_advice or _cursor_advice(path)
            suggested = response.link_fields if response.has_fixed_link else {}
        raise IncompleteReadError(
            f"The response shows that more rows remain: {sign}.",
            hint=f"Set {advice}; test() suggests settings. "
            'For one response alone, set `pagination="none"`.',
            suggested=suggested,
            kind="more_remains",
        )


class OnePage(Paginator):
    paged = False

    def after(self, state: PaginationState, response: PageResponse) -> Position | End:
        return End("pagination is none")


class Links(Paginator):
    """Follows a next link under any usual name."""

    follows_links = True

    def after(self, state: PaginationState, response: PageResponse) -> Position | End:
        link = self._link(response)
        if response.has_more(self.paging.has_more_path) is False:
            return End("has_more_path is false")
        if link is ABSENT or not link:
            return self._end("no next link", state, response, any_sign=link is ABSENT)
        url = own_url(self.base_url, response.url, link)
        if not response.count and link == response.mark:
            return End("an empty page gave the mark")
        if not response.count and state.total_reached:
            return End("the total was reached")
        flag = response.signs.flag
        if flag and not flag.value and (url == response.url or not response.count):
            return End("the response says that no more follows")
        return {"link": url}

    def _link(self, response: PageResponse) -> Any:
        """The URL, an empty value on the last page, or ABSENT."""
        return response.signs.link.value if response.signs.link else ABSENT


class LinkHeader(Links):
    def _link(self, response: PageResponse) -> Any:
        return next_link(response.headers.get("Link", "")) or ABSENT


class NextLink(LinkHeader):
    paging_advice = "`next_link_path` to where the next page is named, or another `pagination`"

    def _link(self, response: PageResponse) -> Any:
        path = self.paging.next_link_path
        if str(header_name(path)).lower() == "link":
            return super()._link(response)
        link = response.get(path)
        if isinstance(link, dict):
            link = next((value for key, value in link.items() if folded(key) in URL_KEYS), ABSENT)
        if link is ABSENT or not link:
            return link
        if not isinstance(link, str) or re.fullmatch(r"\s*(\d+|true)\s*", link):
            hint = f"For a page number or token there, set {_cursor_advice(path)}."
            raise IncompleteReadError(f"{path} holds no URL.", hint=hint, kind="link")
        return link.strip()


class Cursors(Paginator):
    """Sends back a value that the response gives."""

    paging_advice = "`cursor_path` to where the next page is named, or another `pagination`"
    repeat_hint = "Check `cursor_param` and `cursor_path`, or set `has_more_path`."

    @property
    def param(self) -> str:
        return self.paging.cursor_param or "cursor"

    def parameters(self, position: Position) -> dict[str, Any]:
        cursor = {self.param: exact_values(position["cursor"].encode())[0]} if position else {}
        return super().parameters(position) | cursor

    def second_start(self) -> Position | None:
        # Some servers give a cursor only to those who send one.
        return {"cursor": '""'}

    def after(self, state: PaginationState, response: PageResponse) -> Position | End:
        if response.has_more(self.paging.has_more_path) is False:
            return End("has_more_path is false")
        if isinstance(cursor := self._cursor(state, response), End):
            return cursor
        if is_no_cursor(cursor):
            return self._end("no cursor", state, response, any_sign=cursor is ABSENT)
        position = {"cursor": encode(cursor).decode()}
        if not response.count and cursor == response.mark:
            return self._end("an empty page gave the mark", state, response)
        if position == state.position and not response.count:
            return self._end("an empty page with the same cursor", state, response)
        return position

    def _cursor(self, state: PaginationState, response: PageResponse) -> Any:
        return response.get(str(self.paging.cursor_path))


class Keyset(Cursors):
    """Sends back the key of the page's last record."""

    paging_advice = Paginator.paging_advice

    def second_start(self) -> Position | None:
        return None

    def overlap_hint(self, state: PaginationState, last: Records, new: Records) -> str | None:
        hint = "Set `cursor_param` to a parameter that means after this key, not from it."
        return hint if _overlap(last, new) else None

    def _cursor(self, state: PaginationState, response: PageResponse) -> Any:
        last, path = response.page.last, str(self.paging.cursor_path)
        if last is None:
            return self._end("an empty page", state, response)
        if (key := last.last_value(path)) in (None, ""):
            detail = f"The page's last record has no {path}."
            raise IncompleteReadError(detail, hint="Check `cursor_path`.", kind="key")
        return key


class Numbered(Paginator):
    numbered = True
    key: ClassVar[str]
    repeat_hint = (
        "The server may ignore {param!r}: check `page_param` and `first_page`. "
        "If it repeats its last page, set `total_path` or `has_more_path`."
    )

    @property
    def param(self) -> str:
        return self.paging.page_param or self.key

    def parameters(self, position: Position) -> dict[str, Any]:
        return {self.param: position[self.key]} | super().parameters(position)

    def ahead(self, state: PaginationState) -> Iterator[Position]:
        step = state.last_size if self.counts_rows else 1
        if state.position is not None and step:
            yield from ({self.key: n} for n in count(state.position[self.key] + step, step))

    def after(self, state: PaginationState, response: PageResponse) -> Position | End:
        if response.has_more(self.paging.has_more_path) is False:
            return End("has_more_path is false")
        shows_more = bool(self.sign_of_more(state, response))
        if self.paging.total_path and state.total_confirms and not shows_more:
            return End("the total was reached")
        if not response.count and not self._skips_empty_page(state, shows_more):
            return self._end("an empty page", state, response)
        return next(self.ahead(state))

    def _skips_empty_page(self, state: PaginationState, shows_more: bool) -> bool:
        return False

    def _given_number(self, given: dict[str, Any], default: int) -> int:
        text = str(given.get(self.param, ""))
        return int(text) if text.isdecimal() else default


class Pages(Numbered):
    key = "page"

    def start(self, given: dict[str, Any]) -> Start:
        first = self.paging.first_page
        first = self._given_number(given, 1) if first is None else first
        return Start({"page": first}, 0 if first <= 1 else None)

    def before(self, start: Position) -> Position | None:
        return {"page": 0} if self.paging.first_page is None and start["page"] == 1 else None

    def _skips_empty_page(self, state: PaginationState, shows_more: bool) -> bool:
        # A filter can empty a page, and some servers that count from 1 have an empty page 0.
        is_page_zero = state.position == {"page": 0} and not state.total_confirms
        return is_page_zero or (shows_more and state.empty_run <= _MOST_EMPTY_PAGES)


class Offsets(Numbered):
    key = "offset"
    counts_rows = True

    def start(self, given: dict[str, Any]) -> Start:
        if (first := self.paging.first_page) is not None:
            return Start({"offset": first}, 0 if first == 1 else first)
        first = self._given_number(given, 0)
        # An offset of 1 is the first row where rows count from one, and the second elsewhere.
        return Start({"offset": first}, None if first == 1 else first)

    def overlap_hint(self, state: PaginationState, last: Records, new: Records) -> str | None:
        # Offsets that count from one overlap at the first step. Later, equal rows are likelier.
        if state.pages == 1 and _overlap(last, new) and 1 < len(set(last.texts())) == len(last):
            return "If rows count from one, set `first_page=1`."
        return None


PAGINATORS: dict[str, type[Paginator]] = {
    "auto": Links,
    "none": OnePage,
    "next_link": NextLink,
    "link_header": LinkHeader,
    "page": Pages,
    "offset": Offsets,
    "cursor": Cursors,
    "keyset": Keyset,
}


def paginator_for(settings: Settings) -> Paginator:
    return PAGINATORS[settings.paging.pagination](settings.paging, settings.endpoint.base_url)


def own_url(base_url: str, response_url: str, link: str, what: str = "The next link") -> str:
    """The link as a whole URL. Raises if it isn't on the server of `base_url`."""
    url = urls.resolve(response_url, _URL_TEMPLATE.sub("", link))
    own = scheme, host, port = urls.origin(base_url)
    found = urls.origin(url)
    if found == own:
        return url
    if scheme == "https" and found in (("http", host, 80), ("http", host, port)):
        # A proxy that ends TLS often writes links without it.
        return f"https://{base_url.split('/')[2]}/{url.split('/', 3)[3]}"
    raise IncompleteReadError(
        f"{what} leads to another server ({url.partition('?')[0]}), which gets no credentials.",
        hint="Set `base_url` to it if it is the right one, or page by another `pagination`.",
        kind="link",
    )


def _overlap(last: Records, new: Records) -> bool:
    return last.slice(len(last) - 1, len(last)).texts() == new.slice(0, 1).texts()


def _cursor_advice(path: str) -> str:
    return f'`pagination="cursor"`, {setting("cursor_path", path)} and `cursor_param`'
