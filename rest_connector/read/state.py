"""What paging decides by: how far a run of pages has got, and what the latest response says."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rest_connector.detect.facts import Fact
from rest_connector.detect.failures import is_false
from rest_connector.detect.key_meanings import Role
from rest_connector.detect.paging import Signs, means_last
from rest_connector.formats import Page
from rest_connector.paths import header_name

ABSENT: Any = object()
# {} is the first request. Later ones have one of `page`, `offset`, `cursor` (as JSON text), `link`.
Position = dict[str, Any]
_COUNTS = (Role.TOTAL, Role.COUNT, Role.PAGES, Role.SIZE)


def is_round_size(count: int) -> bool:
    return count in (10, 20, 25, 30) or (count > 0 and count % 50 == 0)


def is_no_cursor(value: Any) -> bool:
    return value is ABSENT or value is False or value in (None, "", "null", {}, [])


@dataclass
class PaginationState:
    """Checkpoints store it, so its field names can't change."""

    position: Position | None
    # Rows before the start, which a total counts and the read doesn't. None when unknown.
    skipped: int | None = 0
    pages: int = 0
    rows: int = 0
    ended: str = ""
    smallest_total: int | None = None
    latest_total: int | None = None
    last_size: int = 0
    largest_size: int = 0
    empty_run: int = 0
    # How the last page showed that more follows, if it did.
    promised: str = ""
    # A digest of each page's rows, and that page's number.
    fingerprints: dict[str, int] = field(default_factory=dict)
    # A digest of the last row read, and the number of its page.
    last_row: dict[str, int] = field(default_factory=dict)
    # For a resumed read to check: the `position` of the last page with rows, and its `digest`.
    last_page: dict[str, Any] = field(default_factory=dict)
    # How far inserts and deletions have moved the rows that were read.
    moved: int = 0
    # Deletions that the smallest total doesn't show, since inserts had raised the total first.
    excused: int = 0
    # The server keeps the place: a cursor has led to new rows and to itself.
    is_scroll: bool = False
    # The server may have got a request twice, and its cursor wasn't seen to move on.
    was_retried: bool = False
    # What the latest response has at a sync's mark_path, as [text, is_number].
    mark: list[Any] | None = None

    @property
    def counted(self) -> int | None:
        """How many of the server's rows now lie before the position."""
        return None if self.skipped is None else self.skipped + self.rows + self.moved

    @property
    def total_reached(self) -> bool:
        total, counted = self.latest_total, self.counted
        return total is not None and counted is not None and counted >= total

    @property
    def total_confirms(self) -> bool:
        return self.latest_total is not None and self.counted == self.latest_total

    @property
    def missing(self) -> int:
        """How many rows the read is short of the smallest total announced. No repeat counts."""
        if self.smallest_total is None or self.counted is None:
            return 0
        return max(0, self.smallest_total - self.excused - (self.counted - self.moved))

    @property
    def last_was_short(self) -> bool:
        return 0 < self.last_size < self.largest_size

    def add_page(self, count: int, total: int | None) -> None:
        self.pages += 1
        self.rows += count
        self.empty_run = 0 if count else self.empty_run + 1
        if count:
            self.last_size, self.largest_size = count, max(self.largest_size, count)
        # Some servers give a total of 0 on a page past the end.
        if total is not None and (count or total or self.latest_total is None):
            self.latest_total = total
            self.smallest_total = min(total, self.smallest_total or total)

    def excuse_deleted(self, total: int) -> None:
        """Call it before `add_page`, for a page that is known to leave no gap."""
        if self.latest_total is not None and self.smallest_total is not None:
            self.excused += max(0, self.latest_total - max(total, self.smallest_total))

    def end(self, why: str) -> None:
        self.position, self.ended = None, why

    def plain(self) -> dict[str, Any]:
        """For a checkpoint, which stays small by keeping only the first and latest fingerprints."""
        prints = self.fingerprints.items()
        kept = [*islice(prints, 1), *islice(reversed(prints), 2)]
        return vars(self) | {"fingerprints": dict(sorted(kept, key=lambda pair: pair[1]))}


@dataclass(frozen=True)
class PageResponse:
    """`headers` takes names in any case. A streamed page must have been read to its end."""

    url: str
    headers: Mapping[str, str]
    page: Page
    mark_path: str | None = field(default=None, kw_only=True)

    @property
    def count(self) -> int:
        return self.page.count

    @functools.cached_property
    def signs(self) -> Signs:
        signs = Signs(self.page.envelope, self.headers, self.url, self.count)
        if is_no_cursor(mark := self.mark) or signs.shows_more:
            return signs
        if is_round_size(self.count) and not signs.flag:
            return signs
        # The mark leads to later changes. Only where more may remain can it lead to a page too.
        signs = Signs(self.page.envelope, self.headers, self.url, self.count)
        signs.facts = [f for f in signs.facts if f.value != mark or f.meaning.role in _COUNTS]
        return signs

    @functools.cached_property
    def mark(self) -> Any:
        if name := header_name(self.mark_path):
            return self.headers.get(name, ABSENT)
        return self.page.get(self.mark_path, ABSENT) if self.mark_path else ABSENT

    @functools.cached_property
    def total(self) -> int | None:
        """The number of all rows, unless it may as well be this page's."""
        fact = self.signs.total
        if fact is None or (fact.meaning.role is Role.COUNT and fact.value == self.count):
            return None
        return int(fact.value)

    @property
    def link_fields(self) -> dict[str, str]:
        """The settings that follow this response's next link, if it has one."""
        if self.signs.link is None:
            return {}
        if (path := self.path_of(self.signs.link)) == "header:Link":
            return {"pagination": "link_header"}
        return {"pagination": "next_link", "next_link_path": path}

    @property
    def has_fixed_link(self) -> bool:
        """Whether it has a next link whose path doesn't depend on a place in a list."""
        keys = self.signs.link.keys if self.signs.link else ()
        return bool(keys) and not any(isinstance(key, int) or key.startswith("@h") for key in keys)

    def path_of(self, fact: Fact) -> str:
        return fact.path(self.page.format)

    def get(self, path: str) -> Any:
        """The value at a path or `header:Name`, or ABSENT. A link comes below its base."""
        if name := header_name(path):
            return self.headers.get(name, ABSENT)
        return self.signs.as_link(self.page.get(path, ABSENT))

    def has_more(self, path: str | None) -> bool | None:
        """What has_more_path says, if anything. A flag such as `isLast` means the opposite."""
        if path is None or (value := self.get(path)) is ABSENT:
            return None
        said = bool(value) and not is_false(value)
        last_step = path.replace("/", ".").replace("@", ".").rpartition(".")[2]
        is_flag = str(value).lower() in ("true", "false")
        return not said if is_flag and means_last(last_step) else said
