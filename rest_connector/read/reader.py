"""One read: its runs of pages, turned into batches, with a checkpoint after each step."""

import contextlib
import copy
import logging
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, IncompleteReadError, ParseError
from rest_connector.formats import Layout, PageReader
from rest_connector.http import Operation, Session
from rest_connector.messages import listed, nearest
from rest_connector.progress import Progress
from rest_connector.read.arguments import ReadArguments, ReadOptions, parent_rows
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.page_iterator import Bound, OnPage, PageIterator
from rest_connector.read.page_requests import PageRequests, RequestTemplate
from rest_connector.read.paginators import paginator_for
from rest_connector.read.prefetch import Fetcher, Prefetcher
from rest_connector.read.state import PaginationState
from rest_connector.table import Batch, Exploder, Gatherer, Lists, Schema

log = logging.getLogger(__name__)

_READ_CONCURRENCY = 5


class ReadStep(NamedTuple):
    """`checkpoint` resumes the read after these batches. It is None in the middle of a page."""

    batches: list[Batch]
    checkpoint: dict[str, Any] | None


class Reader:
    """Checks its arguments at once. Iterate `steps()` inside `with reading:`, which masks errors.

    `mark` fills {{mark}}, `resume` is a step's checkpoint, and `on_page` watches each response.
    `until` ends a numbered read before its end, for a caller that reads the rest elsewhere.
    """

    def __init__(
        self,
        settings: Settings,
        client: Session,
        arguments: ReadArguments,
        *,
        mark: Any = None,
        resume: Mapping[str, Any] | None = None,
        retry: bool = True,
        on_page: OnPage | None = None,
        until: Bound | None = None,
    ) -> None:
        self.options = ReadOptions.of(arguments)
        self._settings, self._client = settings, client
        self._retry, self._on_page, self._until = retry, on_page, until
        self._concurrency = settings.pace.concurrency or _READ_CONCURRENCY
        paginator = paginator_for(settings.paging, settings.endpoint.base_url)
        self._source = RequestTemplate(settings, client, paginator, arguments.get("params"), mark)
        self._has_parents = arguments.get("for_each") is not None
        self.parents = self._checked_parents(arguments.get("for_each"))
        self._exploder = Exploder(self.options.explode)
        resume = copy.deepcopy(resume) or {}
        self._reader = PageReader(settings.parsing, Layout(**resume.get("layout", {})))
        self._resumed = PaginationState(**resume["ledger"]) if resume.get("ledger") else None
        self._parent: int = resume.get("parent", 0)
        self._pages: int = resume.get("pages", 0)
        self.rows: int = resume.get("rows", 0)
        self._exploder.unseen &= set(resume.get("unexploded", self.options.explode))
        self._walk: PageIterator | None = None
        self._accepted: list[dict[str, object]] = []
        self._ended = "for_each has no rows"

    def __enter__(self) -> "Reader":
        self._stack = contextlib.ExitStack()
        operation = self._client.operation(concurrency=self._concurrency, retry=self._retry)
        self._operation: Operation = self._stack.enter_context(operation)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        # Flattening and typing work on many pages at once, and so can't name one.
        if isinstance(error, ParseError) and self._walk and not error.places:
            error.at(f"{self._walk.request} (by page {self._pages:,})")
        self._stack.__exit__(kind, error, traceback)

    @property
    def ledger(self) -> PaginationState | None:
        """The account of the latest run of pages."""
        return self._walk.ledger if self._walk else None

    def schema(self, lists: Lists) -> Schema:
        return Schema(self._settings.parsing, self.options.dtypes, lists)

    def steps(self, most_pages: int | None = None) -> Iterator[ReadStep]:
        """A step comes when enough rows are gathered, or after `most_pages` pages."""
        whole = [name for name, dtype in self.options.dtypes.items() if dtype == "json"]
        gatherer, pages = Gatherer(whole), 0
        pieces = self._stack.enter_context(contextlib.closing(self._gather(gatherer)))
        try:
            for page_ended in pieces:
                pages += page_ended
                if gatherer.full or pages == most_pages:
                    yield ReadStep(gatherer.take(), self._checkpoint() if page_ended else None)
                    pages = 0
        except IncompleteReadError:
            yield ReadStep(gatherer.take(), None)
            raise
        header = None if self.rows else self._reader.layout.header
        yield ReadStep([Batch.without_rows(header)] if header else gatherer.take(), None)

    def check_names(self, schema: Schema) -> None:
        """A column that dtypes or explode names and no record has is a slip."""
        columns = [name for name in schema.arrow.names if name not in schema.unseen_dtypes]
        # Lists that happen to be empty today have no items' columns, and in XML no element.
        in_lists = tuple(f"{name}." for name in self.options.explode)
        is_xml = self._reader.layout.format == "xml"
        unseen = {
            "dtypes": [name for name in schema.unseen_dtypes if not name.startswith(in_lists)],
            "explode": [
                n for n in sorted(self._exploder.unseen) if not is_xml or nearest(n, columns)
            ],
        }
        for argument, names in unseen.items():
            if names and self.rows and self._ended != "limit":
                raise ConfigError(
                    f"{argument} names {names[0]}, and no record has that column."
                    + (nearest(names[0], columns) or f" They have {listed(columns, 'and')}.")
                )

    def shape(self, schema: Schema) -> dict[str, Any]:
        """What a write needs to send the rows in the shape that they came in."""
        prefixes = self._reader.layout.prefixes
        namespaces = {prefix: uri for uri, prefix in prefixes.items() if prefix}
        return {"column_keys": schema.unusual_keys(), "namespaces": namespaces}

    def report(self, schema: Schema) -> dict[str, Any]:
        """Plain data about the finished read. What a user should know of is also logged."""
        layout, mask = self._reader.layout, self._client.redactor.text
        skipped = [mask(line) for line in layout.skipped_lines]
        if skipped:
            log.warning("Skipped above the CSV header: %s", listed(map(repr, skipped), "and"))
        if schema.ambiguous:
            log.warning(
                "Left as text, since the numbers read two ways: %s. Set decimal to point or comma.",
                listed(map(repr, schema.ambiguous), "and"),
            )
        ledger = self._walk.ledger if self._walk and not self._has_parents else None
        return {
            "rows": self.rows,
            "pages": self._pages or int(self._walk is not None),
            "requests": self._operation.requests,
            "retries": self._operation.retries,
            "total": ledger.latest_total if ledger else None,
            "ended": self._ended,
            "format": layout.format,
            "encoding": layout.encoding,
            "records_path": layout.records_path or None,
            "csv_delimiter": layout.delimiter,
            "skipped_lines": skipped,
            "ambiguous_columns": schema.ambiguous,
            "accepted_statuses": self._accepted,
        } | self.shape(schema)

    def _gather(self, gatherer: Gatherer) -> Generator[bool, None, None]:
        """Adds the records to `gatherer`; yields after each piece, and True after each page."""
        for walk in self._walks():
            self._walk = walk
            parent = self.parents[self._parent]
            values = (
                {"url": self._client.redactor.url(parent)} if isinstance(parent, str) else parent
            )
            with contextlib.closing(walk.pages(self._rows_wanted)) as pages:  # type: ignore[type-var]
                is_new_page = True
                for records in pages:
                    if records is None:
                        is_new_page = True
                        yield True
                        continue
                    self._pages += is_new_page
                    records = self._exploder.explode(records)
                    if (wanted := self._rows_wanted()) is not None:
                        records = records.slice(0, wanted)
                    if not is_new_page:
                        yield False
                    is_new_page = False
                    if len(records):
                        gatherer.add(records, values)
                    self._count(len(records))
                    if self._rows_wanted() == 0:
                        self._ended = "limit"
                        return
            self._ended = walk.ledger.ended
            self._parent += 1

    def _walks(self) -> Iterator[PageIterator]:
        """A run of pages for each parent. The first pages of the next few are already under way."""
        settings = self._settings
        fetcher = Fetcher(self._operation, settings.parsing, settings.network.max_response_bytes)
        ready: deque[PageIterator] = deque()
        for number in range(first := self._parent, len(self.parents)):
            ready.append(self._start(fetcher, number, self._resumed if number == first else None))
            # The first goes alone, so that wrong settings fail on one request.
            if number == first or len(ready) >= self._concurrency:
                yield ready.popleft()
        while ready:
            yield ready.popleft()

    def _start(self, fetcher: Fetcher, number: int, ledger: PaginationState | None) -> PageIterator:
        paginator = self._source.paginator
        requests = PageRequests(self._source, self.parents[number])
        first = paginator.start(requests.given).position
        ledger = ledger or paginator.start(requests.given)
        window = Prefetcher(fetcher, requests, self._concurrency)
        if ledger.position is not None:
            window.prefetch(ledger.position)
        paging = paginator.paging
        start_is_assumed = paging.first_page is None and first == {"page": 1}
        return PageIterator(
            fetcher,
            self._reader,
            window,
            CompletenessCheck(paginator, ledger),
            label=f"for_each row {number + 1:,}, " if self._has_parents else "",
            asks_page_zero=paging.pagination == "page" and start_is_assumed,
            on_page=self._on_page,
            accepted=self._accepted,
            until=self._until,
        )

    def _checked_parents(self, for_each: Any) -> list[Mapping[str, Any] | str]:
        columns = self._source.columns
        if for_each is None:
            if columns:
                raise ConfigError(
                    f"Nothing fills {{{{{columns[0]}}}}}. Pass for_each, with that column."
                )
            return [{}]
        parents = parent_rows(for_each, columns)
        for number, parent in enumerate(parents, 1):
            try:
                requests = PageRequests(self._source, parent)
                requests.at(self._source.paginator.start(requests.given).position or {})
            except ConfigError as problem:
                raise ConfigError(f"for_each row {number:,}: {problem}") from None
        return parents

    def _rows_wanted(self) -> int | None:
        return None if self.options.limit is None else self.options.limit - self.rows

    def _count(self, rows: int) -> None:
        self.rows += rows
        if self.options.progress and self._walk:
            total = (
                None
                if self._has_parents or self.options.explode
                else self._walk.ledger.latest_total
            )
            known = [n for n in (total, self.options.limit) if n is not None]
            self.options.progress(Progress(self.rows, min(known, default=None)))

    def _checkpoint(self) -> dict[str, Any] | None:
        """None where the position can't be kept without a credential."""
        assert self._walk is not None
        ledger = self._walk.ledger
        position = self._source.storable(ledger.position)
        if any(self._client.redactor.holds_secret(str(part)) for part in (position or {}).values()):
            return None
        return {
            "parent": self._parent,
            "pages": self._pages,
            "rows": self.rows,
            "unexploded": sorted(self._exploder.unseen),
            "layout": copy.deepcopy(vars(self._reader.layout)) | {"skipped_lines": []},
            "ledger": ledger.plain() | {"position": position},
        }
