"""What paging knows of one response."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config import PagingFields
from rest_connector.detect.failures import is_false
from rest_connector.detect.paging import LAST_FLAGS, Signs
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import IncompleteReadError
from rest_connector.formats import Page
from rest_connector.read.state import PaginationState

ABSENT: Any = object()


@dataclass(frozen=True)
class PageResponse:
    """`headers` takes names in any case. A streamed page must have been read to its end."""

    url: str
    headers: Mapping[str, str]
    page: Page

    @property
    def count(self) -> int:
        return self.page.count

    @functools.cached_property
    def signs(self) -> Signs:
        return Signs(self.page.envelope, self.headers, self.url)

    def get(self, path: str) -> Any:
        """The value at a path or `header:Name`, or ABSENT."""
        kind, _, name = path.partition(":")
        if kind.lower() == "header" and name:
            return self.headers.get(name.strip(), ABSENT)
        return self.page.get(path, ABSENT)

    def has_more(self, path: str | None) -> bool | None:
        """What has_more_path says, if anything. A flag such as `isLast` means the opposite."""
        if path is None or (value := self.get(path)) is ABSENT:
            return None
        said = bool(value) and not is_false(value)
        last_step = path.replace("/", ".").replace("@", ".").rpartition(".")[2]
        is_flag = str(value).lower() in ("true", "false")
        return not said if is_flag and folded(last_step) in LAST_FLAGS else said


def sign_of_more(
    paging: PagingFields, ledger: PaginationState, seen: PageResponse, *, tokens: bool, total: bool
) -> str:
    """The sign in words, or nothing. `tokens` and `total` say whether those count as signs."""
    signs, format = seen.signs, seen.page.format
    if (said := seen.has_more(paging.has_more_path)) is not None:
        return f"{paging.has_more_path} says so" if said else ""
    if signs.flag and signs.flag.value:
        return f"{signs.flag.path(format)} says so"
    if tokens and not signs.flag and (found := signs.link or signs.token):
        return f"it has {found.path(format)}"
    if not paging.check_total or ledger.skipped != 0:
        return ""
    if total and ledger.missing:
        return f"its total is {ledger.smallest_total:,}, and {ledger.rows:,} rows came"
    pages = signs.page_count
    # An empty response has one page by some counts, and pageCount is at times a page's rows.
    if pages and pages.value > ledger.pages and not ledger.total_confirms and ledger.rows:
        return f"{pages.path(format)} is {pages.value:,}"
    return ""


def check_nothing_more(
    paging: PagingFields, ledger: PaginationState, seen: PageResponse, *, absent: bool
) -> None:
    """For a response that leads nowhere. `absent`: the path to the next page isn't in it at all."""
    if sign := sign_of_more(paging, ledger, seen, tokens=absent, total=absent):
        raise IncompleteReadError(
            f"The response shows that more rows remain: {sign}. {_mend(paging, seen)}"
        )


def _mend(paging: PagingFields, seen: PageResponse) -> str:
    signs, format = seen.signs, seen.page.format
    if signs.link:
        path = signs.link.path(format)
        fields = (
            'pagination="link_header"'
            if path == "header:Link"
            else f'pagination="next_link" and next_link_path="{path}"'
        )
    elif signs.token:
        fields = f'pagination="cursor", cursor_path="{signs.token.path(format)}" and cursor_param'
    elif paging.pagination in ("cursor", "next_link"):
        field = "cursor_path" if paging.pagination == "cursor" else "next_link_path"
        fields = f"{field} to where the next page is named, or another pagination"
    else:
        fields = 'pagination to "page", "offset", "cursor" or "keyset", as the API pages'
    return f'Set {fields}; test() suggests settings. For one response alone, set pagination="none".'
