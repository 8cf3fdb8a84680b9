"""Short runs of the real read, watched page by page, that share a budget of requests."""

import contextlib
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rest_connector.config import Settings
from rest_connector.detect import vocabulary
from rest_connector.detect.paging import ID_NAMES
from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.exact_json import encode
from rest_connector.formats import Layout
from rest_connector.formats.xml_values import ANCESTOR
from rest_connector.http import HttpResponse, Session
from rest_connector.read.arguments import ReadArguments
from rest_connector.read.discovery.cache import CachingSender, ResponseCache
from rest_connector.read.discovery.packed_records import PackedRecords
from rest_connector.read.mark_path import MarkPath
from rest_connector.read.page_iterator import PageEnd
from rest_connector.read.paginators import Paginator, paginator_for
from rest_connector.read.positions import find_position
from rest_connector.read.reader import Reader
from rest_connector.read.state import PageResponse, PaginationState, Position

# A probe stops inside a response that has more rows than this.
MOST_ROWS = 100_000
_OUTAGE_STATUSES = (None, 408, 429, 502, 503, 504)
_POSITION_WORD = re.compile("page|offset|skip|index|start.?at|after", re.I)


@dataclass(frozen=True)
class Sample(PageResponse):
    """One page that a probe read, and how its rows compare with another's."""

    records: PackedRecords
    # Fields that change each time that a row is served.
    volatile: frozenset[str] = frozenset()

    @cached_property
    def first_record(self) -> Any:
        return next(iter(self.records), None)

    @cached_property
    def keys(self) -> dict[str, list[Any]]:
        """The values of each field that could be a key. Empty unless all records are objects."""
        first = self.first_record
        names = [name for name in first if ANCESTOR not in name] if isinstance(first, dict) else []
        names = names[:1] + [name for name in names if vocabulary.folded(name) in ID_NAMES]
        keys: dict[str, list[Any]] = {name: [] for name in names}
        for record in self.records if keys else ():
            if not isinstance(record, dict):
                return {}
            for name, values in keys.items():
                values.append(value if type(value := record.get(name)) in (int, str) else None)
        return keys

    @property
    def row_count(self) -> int:
        """Differs from `count` at a path with a `*`, where a server counts the groups of rows."""
        return self.count if self.records.rows is None else self.records.rows

    @cached_property
    def key(self) -> str | None:
        """The field that tells these records apart, if one has a usual name."""
        fields = {vocabulary.folded(name): name for name in self._fields}
        usual = (fields[name] for name in ID_NAMES if name in fields)
        return next(filter(self._tells_apart, usual), None)

    @property
    def leading_key(self) -> str | None:
        """The first field, if it tells these records apart."""
        return next(filter(self._tells_apart, self._fields[:1]), None)

    @property
    def shows_more(self) -> bool:
        """By a flag or a count. A link or a token may also stand on a last page."""
        signs = self.signs
        if signs.flag:
            return bool(signs.flag.value)
        if self.total is not None:
            return self.total > self.count
        return signs.page_count is not None and signs.page_count.value > 1

    @property
    def shows_all(self) -> bool:
        flag = self.signs.flag
        return self.total == self.count or (flag is not None and not flag.value)

    def has_field(self, name: str) -> bool:
        """A parameter that is named like a field may filter by it."""
        return vocabulary.folded(name) in map(vocabulary.folded, self._fields)

    def shift(self, other: "Sample") -> int | None:
        """How many rows into this page the other begins, if it goes on in the same order."""
        mine, theirs = self._identities(other), other._identities(self)
        for at in (at for at, row in enumerate(mine) if theirs and row == theirs[0]):
            if mine[at : at + len(theirs)] == theirs[: len(mine) - at]:
                return at
        return None

    def goes_on_with(self, other: "Sample") -> bool:
        """Whether the other begins this page, but for a few rows that were added at the top."""
        at = self.shift(other)
        return at is not None and at * 2 < self.count

    def has_rows_beyond(self, *others: "Sample") -> bool:
        """Whether it has a row that none of the others has."""
        unseen = set(range(self.count))
        for other in others:
            mine, theirs = self._identities(other), set(other._identities(self))
            unseen = {at for at in unseen if mine[at] not in theirs}
        return bool(unseen)

    def without_changes(self, again: "Sample") -> "Sample | None":
        """This page, if `again` has its rows but for fields such as the time of the response."""
        if self.count != again.count or not (self._fields and again._fields):
            return None
        pairs = zip(self.records, again.records, strict=True)
        changed = {name for a, b in pairs for name in a if a[name] != b.get(name)}
        stable = replace(self, volatile=frozenset(changed))
        # A position, such as a rank, would also be the same in a list of other rows.
        keeps_most = len(changed) * 2 <= len(self._fields) and self.key not in changed
        return stable if keeps_most and 1 < len(set(stable._digests)) == self.count else None

    def shared(self, other: "Sample") -> int:
        """How many rows both have. If a page repeats rows, only a long overlap counts."""
        mine, theirs = self._identities(other), other._identities(self)
        if len(set(mine)) == len(mine) and len(set(theirs)) == len(theirs):
            return len(set(mine) & set(theirs))
        at = self.shift(other)
        return len(mine) - at if at is not None and at <= len(mine) // 2 else 0

    @property
    def _fields(self) -> list[str]:
        return [name for name in self.first_record if ANCESTOR not in name] if self.keys else []

    def _tells_apart(self, name: str) -> bool:
        keys = self.keys[name]
        return None not in keys and len(set(keys)) == len(keys)

    def _identities(self, other: "Sample") -> list[Any]:
        # By key where possible, since a record may carry the time at which it was served.
        if self.key and self.key == other.key:
            return self.keys[self.key]
        return self._digests

    @cached_property
    def _digests(self) -> list[bytes]:
        texts = (encode(_without_page_facts(record, self.volatile)) for record in self.records)
        return [hashlib.blake2b(text, digest_size=16).digest() for text in texts]


def _without_page_facts(record: Any, volatile: frozenset[str]) -> Any:
    """XML records inherit attributes such as the page's number."""
    if not isinstance(record, dict):
        return record
    inherited = (name for name in record if name.startswith(ANCESTOR))
    facts = {name for name in inherited if vocabulary.is_envelope_name(name.rpartition("@")[2])}
    dropped = facts | volatile
    return {k: v for k, v in record.items() if k not in dropped} if dropped else record


class Interrupted(Exception):
    """The server stopped responding, or asked for a pause, so more probes would prove nothing."""

    def __init__(self, error: RequestError) -> None:
        self.error = error


@dataclass
class ProbeResult:
    """What a short read saw.

    `ended`: the read came to its end by itself. `cut`: a response had over MOST_ROWS rows.
    """

    settings: Settings
    start: Position = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    responses: list[HttpResponse] = field(default_factory=list)
    pages: list[Sample] = field(default_factory=list)
    error: RestConnectorError | None = None
    # The first page led to another.
    has_next_page: bool = False
    ended: bool = False
    cut: bool = False
    # Its first rows are those of the response that had no position sent.
    starts_with_first_page: bool = True

    @property
    def paginator(self) -> Paginator:
        return paginator_for(self.settings)

    @property
    def filled(self) -> list[Sample]:
        """The pages that have rows."""
        return [page for page in self.pages if page.count]

    @property
    def rows(self) -> int:
        return MOST_ROWS if self.cut else sum(page.count for page in self.pages)

    @property
    def has_page(self) -> bool:
        return self.cut or bool(self.pages)

    @property
    def is_scroll(self) -> bool:
        """Whether the server moves the cursor itself, so that one token gives page after page."""
        path = self.settings.paging.cursor_path
        if self.settings.paging.pagination != "cursor" or not path or len(self.pages) < 2:
            return False
        return bool(self.pages[0].get(path) == self.pages[1].get(path))

    @property
    def is_doubtful(self) -> bool:
        """Whether its parameter may as well be a filter, since it led to no second page."""
        is_cursor = self.settings.paging.pagination == "cursor"
        says_position = _POSITION_WORD.search(self.paginator.param)
        return len(self.filled) < 2 and not (is_cursor or says_position)

    @property
    def is_single(self) -> bool:
        """Whether the response is one record, or something that the request made."""
        return self.layout.records_path == "." or self.responses[0].status == 201

    @property
    def may_be_a_job(self) -> bool:
        """A POST whose result lay at another URL, as after a 202, may start a job each time."""
        response = self.responses[0]
        return response.request.method == "POST" and response.url != response.request.url


class Prober:
    """`arguments` are those of every read, such as the row that fills placeholders.

    `mark` fills {{mark}}, and `layout` is what a read's earlier pages have decided.
    """

    def __init__(
        self,
        session: Session,
        cache: ResponseCache,
        arguments: ReadArguments,
        mark: Any = None,
        mark_path: MarkPath | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.session, self.cache, self._arguments = session, cache, arguments
        self.volatile: frozenset[str] = frozenset()
        # Only for `reader`: probes compare the records as they came.
        self.shaping: ReadArguments = {}
        self._mark_path = mark_path
        self._mark, self._known = mark, {"layout": vars(layout)} if layout else {}

    def run(
        self,
        settings: Settings,
        pages: int = 1,
        *,
        at: Position | None = None,
        params: Mapping[str, Any] | None = None,
        repeat: int = 0,
    ) -> ProbeResult:
        """Reads so many pages, from the start or from `at`. An error is kept, not raised.

        Each value of `repeat` has responses of its own, so it asks the server again.
        """
        sender, finished = CachingSender(self.cache, repeat), list[PageResponse]()
        state = {"ledger": PaginationState(at, skipped=None).plain()} if at else {}
        probe = ProbeResult(settings, responses=sender.responses)
        try:
            with Reader(
                settings,
                self.session,
                {**self._arguments, "params": params},
                mark=self._mark,
                mark_path=self._mark_path,
                resume=self._known | state,
                sender=sender,
                on_page=lambda _, response: finished.append(response),
            ) as reader:
                probe.layout, probe.start = reader.layout, at or reader.start
                if pages:
                    _collect_pages(reader, probe, finished, pages, self.volatile)
        except RestConnectorError as error:
            probe.error = error
        return probe

    def try_settings(self, settings: Settings, pages: int = 1, **where: Any) -> ProbeResult:
        """Like `run`, but raises where a failure says nothing about the settings."""
        probe = self.run(settings, pages, **where)
        error = probe.error
        is_throttled = any(each.limit and each.limit.refused for each in probe.responses[-1:])
        is_down = is_throttled or self.cache.has_outage
        if isinstance(error, RequestError) and (is_down or error.status in _OUTAGE_STATUSES):
            # Some servers hang up on a parameter that they can't read.
            if error.kind == "cut":
                return probe
            self.cache.budget = 0
            raise Interrupted(error)
        return probe

    def page(self, settings: Settings, **where: Any) -> Sample | None:
        """One page, or None where the server refuses it."""
        return next(iter(self.try_settings(settings, **where).pages), None)

    def has_placeholder(self, settings: Settings) -> bool:
        """Whether one takes the position."""
        return find_position(settings, self._arguments).placeholder is not None

    def reader(self, settings: Settings, limit: int) -> Reader:
        """A read of the first rows that uses the cached responses."""
        arguments: ReadArguments = {**self._arguments, **self.shaping, "limit": limit}
        sender = CachingSender(self.cache)
        return Reader(settings, self.session, arguments, mark=self._mark, sender=sender)


def _collect_pages(
    reader: Reader,
    probe: ProbeResult,
    finished: list[PageResponse],
    pages: int,
    volatile: frozenset[str],
) -> None:
    """`finished` receives a page's response once all its rows are counted."""
    records = PackedRecords()

    def keep_page() -> None:
        nonlocal records
        if finished:
            response = finished.pop()
            seen = response.url, response.headers, response.page, records, volatile
            probe.pages.append(Sample(*seen, mark_path=response.mark_path))
        records = PackedRecords()

    try:
        with contextlib.closing(reader.pages()) as events:
            for event in events:
                if isinstance(event, PageEnd):
                    keep_page()
                    probe.ended = event.is_last
                    probe.has_next_page |= not event.is_last
                    if len(probe.pages) >= pages:
                        return
                else:
                    records.add(event)
                    if not finished and records.count > MOST_ROWS:
                        probe.cut = True
                        return
    finally:
        # A page that fails a completeness check is still a sample.
        keep_page()
