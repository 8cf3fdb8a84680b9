"""One read: its runs of pages, turned into batches, with a checkpoint after each step."""

import contextlib
import copy
import logging
from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple, Protocol, Self
from urllib.parse import parse_qsl

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, IncompleteReadError, ParseError, RequestError
from rest_connector.formats import Layout, PageReader, Records
from rest_connector.formats.known_records import KnownRecords
from rest_connector.http import HttpRequest, HttpResponse, Session
from rest_connector.http.operation import Sender
from rest_connector.messages import counted, listed, nearest
from rest_connector.params import plain_pairs
from rest_connector.progress import Progress
from rest_connector.read.arguments import ReadArguments, ReadOptions, parent_rows
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.jobs import ExportJob, creating_settings
from rest_connector.read.page_iterator import (
    Bound,
    OnPage,
    PageEnd,
    PageEvent,
    PageIterator,
    Prefetcher,
)
from rest_connector.read.page_requests import PageRequests, RequestTemplate
from rest_connector.read.paginators import Paginator
from rest_connector.read.positions import find_position
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.state import PageResponse, PaginationState, Position
from rest_connector.read.window_arguments import find_span
from rest_connector.read.window_bounds import Window
from rest_connector.read.windows import Windows
from rest_connector.table import Batch, Exploder, Gatherer, Lists, Schema
from rest_connector.table.dtypes import SinkDtype, WholeObjects
from rest_connector.table.explode import explode_hint
from rest_connector.table.shaping import Shaper

log = logging.getLogger(__name__)

_READ_CONCURRENCY = 5
# A request may have a large body, so a long for_each doesn't keep them all until their turn.
_MOST_KEPT_REQUESTS = 10_000


class ReadStep(NamedTuple):
    """`checkpoint` resumes the read after these batches. It is None in the middle of a page."""

    batches: list[Batch]
    checkpoint: dict[str, Any] | None


class _Pieces(deque[Records]):
    """Stands in for a gatherer where the records aren't flattened."""

    def add(self, records: Records, parent: Mapping[str, Any]) -> None:
        self.append(records)


class PagingFinder(Protocol):
    """Finds the paging for pagination="auto". It probes with readers that have no finder."""

    def observe(self, http: HttpResponse, response: PageResponse) -> None:
        """Gets each page's response."""

    def events(self, reader: "Reader", run: PageIterator) -> Generator[PageEvent, None, None]:
        """The run's events, or those of the run that `reader.switch_to` put in its place."""

    def for_window(self) -> "PagingFinder":
        """One for another thread, which shares what this one has learnt."""


class Reader:
    """Checks its arguments at once. Inside `with reader:`, which masks errors, iterate `steps()`
    for batches, or `pages()` for the records as they came.

    `mark` fills {{mark}}, `resume` is a step's checkpoint, and `on_page` gets each page's response.
    `until` ends a numbered read early, for a caller that reads the rest elsewhere. A `sender`
    replaces the operation that the reader would open; its owner closes it, and masks errors.
    `proved` is paging that an earlier read found. Without it, the `finder` looks for some.
    `known` is where earlier reads found their records. If the read `is_stored`, time may pass
    before it resumes, so its checkpoints describe the last page, and it checks that first. If it
    `may_skip_rows`, an edit that sends a row to the end sets `has_skipped_rows` and doesn't raise.
    If it `has_key`, its caller tells rows apart, so none is in doubt between two windows.
    """

    def __init__(
        self,
        settings: Settings,
        session: Session,
        arguments: ReadArguments,
        *,
        mark: Any = None,
        resume: Mapping[str, Any] | None = None,
        sender: Sender | None = None,
        on_page: OnPage | None = None,
        until: Bound | None = None,
        finder: PagingFinder | None = None,
        proved: ProvedPaging | None = None,
        known: KnownRecords | None = None,
        is_stored: bool = False,
        may_skip_rows: bool = False,
        has_key: bool = False,
        first_parent: int = 1,
    ) -> None:
        self._is_stored, self._may_skip_rows = is_stored, may_skip_rows
        self.options = ReadOptions(arguments)
        self.sink_dtype: SinkDtype | None = None
        settings, arguments, self._placeholder = find_position(settings, arguments)
        arguments, span = find_span(settings, arguments)
        mark = span.first if span else mark
        self._known, self._first_parent = known, first_parent
        self._settings, self._session = settings, session
        self._given_sender, self._on_page, self._until = sender, on_page, until
        self._concurrency = settings.pace.concurrency or _READ_CONCURRENCY
        self._params, self._mark, self._finder = arguments.get("params"), mark, finder
        resume = copy.deepcopy(resume) or {}
        # With an export job: the job, and the settings and number of the result being read.
        self.has_jobs = bool(settings.job.job_status_path)
        self._job: ExportJob | None = None
        self._result: Settings | None = None
        self._part, self._parts = 0, 0
        self._resumed_job: dict[str, Any] | None = resume.get("job")
        if "ledger" in resume or "paging" in resume:
            # A position means something only under the paging that it was stored with.
            proved = ProvedPaging(**resume["paging"]) if resume.get("paging") else None
        self._use(proved)
        # A page looked full, and no paging was found.
        self.unproved_full_page = False
        self._has_parents = arguments.get("for_each") is not None
        self.parents = parent_rows(arguments.get("for_each"), self._template.columns)
        self._requests = self._check_requests() if self._has_parents else []
        self._exploder = Exploder(self.options.explode)
        self.shaper = Shaper(
            self.options.shaping, self._exploder, settings.parsing, resume.get("shaping", {})
        )
        self.layout = Layout(**resume.get("layout", {}))
        self._page_reader = PageReader(
            settings.parsing,
            self.layout,
            self._template.fields.resource_path or self._template.fields.base_url,
            "GET" if self.has_jobs else self._template.fields.method,
            known,
        )
        self._resumed = PaginationState(**resume["ledger"]) if resume.get("ledger") else None
        self._parent: int = resume.get("parent", 0)
        self._pages: int = resume.get("pages", 0)
        self.rows: int = resume.get("rows", 0)
        self.has_skipped_rows: bool = resume.get("has_skipped_rows", False)
        self._exploder.unseen &= set(resume.get("unexploded", self.options.explode))
        self._run: PageIterator | None = None
        self._accepted: list[dict[str, object]] = []
        self._ended = "for_each has no rows"
        # Each window's run is mostly waiting, so twice as many keep all the requests busy.
        place, width = resume.get("window", {}), 2 * self._concurrency - 1
        width = self._concurrency if self.has_jobs else width
        self.windows = Windows(self, span, place, width, has_key=has_key) if span else None

    def __enter__(self) -> Self:
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(self.options.progress)
        if self.windows:
            self._stack.callback(self.windows.close)
        self._sender: Sender = self._given_sender or self._stack.enter_context(
            self._session.operation(concurrency=self._concurrency)
        )
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        response = self._run.latest if self._run else None
        # Flattening and typing work on many pages at once, and so can't name one.
        if isinstance(error, ParseError) and response and not error.places:
            error.at(f"{self._sender.describe(response)} (by page {self._pages:,})")
        self._stack.__exit__(kind, error, traceback)

    @property
    def is_stored(self) -> bool:
        return self._is_stored

    @property
    def state(self) -> PaginationState | None:
        """The state of the latest run of pages."""
        return self._run.state if self._run else None

    @property
    def start(self) -> Position:
        """The position of the first page, for a read that isn't resumed."""
        return self._requests_for(0).start.position

    @property
    def paginator(self) -> Paginator:
        return self._template.paginator

    def first_request(self) -> HttpRequest:
        """That of the current run."""
        requests = self._requests_for(self._parent)
        return requests.at(requests.start.position)

    def as_single_run(self) -> tuple[Settings, ReadArguments, dict[str, Any]]:
        """The settings, arguments and other keywords of a probe of the current run."""
        params = plain_pairs(self._template.fields.query_params)
        parent = [self.parents[self._parent]] if self._has_parents else None
        how = {"mark": self._mark, "layout": self.layout}
        settings = self._result or self._settings
        return settings.replace(query_params=params or None), {"for_each": parent}, how

    def switch_to(self, proved: ProvedPaging, sender: Any) -> PageIterator:
        """Starts the current run again through `sender`. It and all later ones use `proved`."""
        self._use(proved)
        self._requests = []
        self._run = self._start_run(self._parent, None, sender)
        return self._run

    def for_window(self, parent: int, window: Window, job: ExportJob | None = None) -> "Reader":
        """The read of one window of one for_each row, which may run in another thread."""
        rows = [self.parents[parent]] if self._has_parents else None
        created = job and {"fields": job.values, "part": 0, "parts": 0}
        reader = Reader(
            self._settings,
            self._session,
            {"params": self._params, "for_each": rows},
            mark=window,
            resume={"layout": vars(self.layout), "job": created},
            sender=self._sender,
            on_page=self._on_page,
            finder=self._finder and self._finder.for_window(),
            proved=self.proved,
            known=self._known,
            may_skip_rows=self._may_skip_rows,
            first_parent=parent + 1,
        )
        reader._accepted = self._accepted
        return reader

    def rows_wanted(self) -> int | None:
        return None if self.options.limit is None else self.options.limit - self.rows

    def schema(self, lists: Lists) -> Schema:
        schema = self.options.shaping.schema(self._settings.parsing, self.options.dtypes, lists)
        schema.sink_dtype = self.sink_dtype
        return schema

    def pages(self) -> Generator[PageEvent, None, None]:
        """Each page's records, in pieces if it is large, and then its `PageEnd`."""
        if self.windows:
            yield from self.windows.pages()
            self._ended = "the last window was read" if self.parents else self._ended
            return
        while self.has_jobs and self._parent < len(self.parents):
            yield from self._job_events()
            self._parent += 1
        for run in self._runs():
            yield from self._events(run)
            self._parent += 1

    def start_job(
        self, parent: int = 0, window: Window | None = None, stored: Any = None
    ) -> tuple[ExportJob, bool]:
        """The job of a for_each row, and whether it is new. A `stored` one is kept if it lives."""
        job = self._job_for(parent, window)
        if stored is not None:
            job.resume(stored)
            if job.is_alive(self._sender):
                return job, False
        job.create(self._sender)
        return job, True

    def finish_job(self, parent: int = 0, window: Window | None = None) -> list[Settings]:
        """Creates the job and waits for it. Gives the settings of each result."""
        return self.start_job(parent, window)[0].results(self._sender)

    def steps(self, most_pages: int | None = None) -> Iterator[ReadStep]:
        """A step comes when enough rows are gathered, or after `most_pages` pages."""
        gatherer, pages = Gatherer(WholeObjects(self.options.dtypes, self.sink_dtype)), 0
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
        header = None if self.rows else self.shaper.header(self.layout.header or [])
        yield ReadStep([Batch.without_rows(header)] if header else gatherer.take(), None)

    def pieces(self) -> Iterator[Records]:
        """The records that `steps` would flatten."""
        ready = _Pieces()
        try:
            for _ in self._stack.enter_context(contextlib.closing(self._gather(ready))):
                while ready:
                    yield ready.popleft()
        except IncompleteReadError:
            yield from ready
            raise
        yield from ready

    def check_names(self, schema: Schema) -> None:
        """A column that an argument names and no record has is a mistake."""
        self.check_shaping(schema)
        self.check_dtypes_and_explode(schema)

    def check_shaping(self, schema: Schema, stored: Collection[str] = ()) -> None:
        """`stored` has the columns of a table that earlier reads filled, by their own names."""
        if self.rows:
            self.shaper.check_names(schema, self._ended == "limit", stored)

    def check_dtypes_and_explode(self, schema: Schema) -> None:
        columns = [name for name in schema.final_names if name not in schema.unseen_dtypes]
        # A list that is empty today gives no columns for its items, and in XML no element.
        in_lists = tuple(f"{name.removesuffix('.*')}." for name in self.options.explode)
        is_xml, unexploded = self.layout.format == "xml", sorted(self._exploder.unseen)
        unseen = {
            "dtypes": [name for name in schema.unseen_dtypes if not name.startswith(in_lists)],
            "explode": [name for name in unexploded if not is_xml or nearest(name, columns)],
        }
        for argument, names in unseen.items():
            if names and self.rows and self._ended != "limit":
                detail = f"{argument} names {names[0]}, and no record has that column."
                known = nearest(names[0], columns) or f" They have {listed(columns, 'and')}."
                raise ConfigError(detail + known, hint=explode_hint(names[0], columns))

    def shape(self, schema: Schema) -> dict[str, Any]:
        """What a write needs to send the rows in the shape that they came in."""
        prefixes = self.layout.prefixes
        namespaces = {prefix: uri for uri, prefix in prefixes.items() if prefix}
        names = {"column_keys": schema.unusual_keys(), "namespaces": namespaces}
        return names | schema.lost_in_table()

    def report(self, schema: Schema) -> dict[str, Any]:
        """Plain data about the finished read. Logs what the user should know."""
        layout, proved, redactor = self.layout, self.proved, self._session.redactor
        skipped = [redactor.text(line) for line in layout.skipped_lines]
        if skipped:
            log.warning("Skipped above the CSV header: %s", listed(map(repr, skipped), "and"))
        if schema.ambiguous:
            log.warning(
                "Left as text, since the numbers read two ways: %s. Set decimal to point or comma.",
                listed(map(repr, schema.ambiguous), "and"),
            )
        state = None if self._has_parents else self.state
        return {
            "rows": self.rows,
            "pages": self._pages or int(self._run is not None),
            "requests": self._sender.requests,
            "retries": self._sender.retries,
            "total": state.latest_total if state else None,
            "ended": self._ended,
            "paging": proved.masked_changes(self._settings, redactor) if proved else {},
            "unproved_full_page": self.unproved_full_page and not proved,
            "format": layout.format,
            "encoding": layout.encoding,
            "records_path": layout.records_path or None,
            "csv_delimiter": layout.delimiter,
            "skipped_lines": skipped,
            "ambiguous_columns": schema.ambiguous,
            "accepted_statuses": self._accepted,
            **({"windows": self.windows.count} if self.windows else {}),
        } | self.shape(schema)

    def _events(self, run: PageIterator) -> Generator[PageEvent, None, None]:
        self._run = run
        if self._finder and not self.proved:
            yield from self._finder.events(self, run)
        else:
            yield from run.events(self.rows_wanted)
        self._ended = self._run.state.ended

    def _job_for(self, number: int, window: Window | None = None) -> ExportJob:
        settings, session, mark = self._settings, self._session, window or self._mark

        def template_for(settings: Settings, params: Any = None) -> RequestTemplate:
            return RequestTemplate(settings, session, params, mark)

        template = template_for(creating_settings(settings, self._placeholder), self._params)
        parent = self.parents[number]
        return ExportJob(settings, session, template, template_for, parent, self._placeholder)

    def _job_events(self) -> Generator[PageEvent, None, None]:
        """Jobs go one at a time, so that none is created that a checkpoint or a limit loses."""
        stored, state = self._resumed_job, self._resumed
        self._resumed_job = self._resumed = self._run = None
        self._part, self._parts = (stored["part"], stored["parts"]) if stored else (0, 0)
        if state and state.position is None:
            self._part, state = self._part + 1, None
        if self._part == self._parts > 0:
            return
        try:
            # Once some of a result is read, or a window has created the job, no other will do.
            if stored and (self._parts or not self._is_stored):
                job, is_new = self._job_for(self._parent), False
                job.resume(stored["fields"])
            else:
                job, is_new = self.start_job(self._parent, stored=stored and stored["fields"])
            self._job = job
            if is_new and self._is_stored:
                yield PageEnd(is_last=False)
            results = job.results(self._sender)
        except RequestError as error:
            if self._has_parents:
                error.at(f"for_each row {self._parent + self._first_parent:,}")
            raise
        if self._parts not in (0, len(results)):
            raise IncompleteReadError("The job's result no longer has the same files.", kind="job")
        self._parts, self._ended = len(results), "the job has no result"
        for part in range(self._part, self._parts):
            self._part, self._result, self._requests = part, results[part], []
            self._use(self.proved)
            yield from self._events(self._start_run(self._parent, state, self._sender))
            state = None

    def _gather(self, gatherer: Gatherer | _Pieces) -> Generator[bool, None, None]:
        """Adds the records to `gatherer`; yields after each piece, and True after each page."""
        is_new_page = True
        with contextlib.closing(self.pages()) as events:
            for event in events:
                if isinstance(event, PageEnd):
                    is_new_page = True
                    self._check_max_pages()
                    yield True
                    continue
                self._pages += is_new_page
                records = self.shaper.shape(event, self.rows_wanted())
                if (wanted := self.rows_wanted()) is not None:
                    records = records.slice(0, wanted)
                if not is_new_page:
                    yield False
                is_new_page = False
                if len(records):
                    gatherer.add(records, self.shaper.parent_columns(self._parent_columns()))
                self._count(len(records))
                if self.rows_wanted() == 0:
                    self._ended = "limit"
                    return

    def _check_max_pages(self) -> None:
        """Nobody chose max_pages for paging that was found, so a hopeless read ends early."""
        state, paging = self.state, self.paginator.paging
        # The first page alone may be shorter than the rest.
        if not (self.proved and state and state.pages == 2 and state.position is not None):
            return
        needed = state.pages - (-state.missing // max(1, state.largest_size))
        is_whole = paging.check_total and self.options.limit is None
        if is_whole and state.rows and needed > paging.max_pages:
            raise IncompleteReadError(
                f"The server's {counted(state.smallest_total or 0, 'row')} take {needed:,} pages, "
                f"and max_pages is {paging.max_pages:,}.",
                hint="Raise `max_pages`, or pass `limit` for a sample.",
                kind="max_pages",
            )

    def _use(self, proved: ProvedPaging | None) -> None:
        self.proved = proved
        settings = self._result or self._settings
        settings = proved.applied_to(settings) if proved else settings
        params = None if self._result else self._params
        self._template = RequestTemplate(
            settings, self._session, params, self._mark, self._placeholder
        )

    def _observe(self, http: HttpResponse, response: PageResponse) -> None:
        if self._on_page:
            self._on_page(http, response)
        if self._finder:
            self._finder.observe(http, response)

    def _parent_columns(self) -> Mapping[str, Any]:
        parent = self.parents[self.windows.parent if self.windows else self._parent]
        return {"url": self._session.redactor.url(parent)} if isinstance(parent, str) else parent

    def _runs(self) -> Iterator[PageIterator]:
        """A run of pages for each parent, with the first pages of the next few prefetched."""
        first, ready = self._parent, deque[PageIterator]()
        while self._parent < len(self.parents):
            # The first goes alone, so that wrong settings fail on one request.
            width = 1 if self._parent == first else self._concurrency
            end = min(self._parent + width, len(self.parents))
            for number in range(self._parent + len(ready), end):
                state = self._resumed if number == first else None
                ready.append(self._start_run(number, state, self._sender))
            proved = self.proved
            yield ready.popleft()
            # Runs that began before the paging was found begin again.
            while ready and self.proved is not proved:
                ready.pop().prefetcher.close()

    def _start_run(
        self, number: int, state: PaginationState | None, sender: Sender
    ) -> PageIterator:
        requests = self._requests_for(number)
        is_resumed = self._is_stored and state is not None
        state = state or PaginationState(*requests.start)
        return PageIterator(
            self._page_reader,
            Prefetcher(sender, self._settings, requests, self._concurrency),
            CompletenessCheck(self._template.paginator, state),
            label=f"for_each row {number + self._first_parent:,}, " if self._has_parents else "",
            on_page=self._observe,
            accepted=self._accepted,
            until=self._until,
            is_resumed=is_resumed,
            on_skipped_row=self._note_skipped_row if self._may_skip_rows else None,
        )

    def _note_skipped_row(self) -> None:
        self.has_skipped_rows = True

    def _check_requests(self) -> list[PageRequests]:
        """Builds each row's first request, so that a bad row fails before anything is sent."""
        kept = []
        for number, parent in enumerate(self.parents, 1):
            try:
                requests = PageRequests(self._template, parent)
            except ConfigError as problem:
                raise problem.at(f"for_each row {number:,}") from None
            if number <= _MOST_KEPT_REQUESTS:
                kept.append(requests)
        return kept

    def _requests_for(self, number: int) -> PageRequests:
        if number < len(self._requests):
            return self._requests[number]
        return PageRequests(self._template, self.parents[number])

    def _count(self, rows: int) -> None:
        self.rows += rows
        if self.windows:
            self.options.progress(Progress(self.rows, self.options.limit))
        elif self._run:
            has_total = not (
                self._has_parents or self.options.explode or self.options.shaping.transform
            )
            total = self._run.state.latest_total if has_total else None
            known = [n for n in (total, self.options.limit) if n is not None]
            self.options.progress(Progress(self.rows, min(known, default=None)))

    def _checkpoint(self) -> dict[str, Any] | None:
        """None where it would hold a credential, or a value that is left out."""
        kept = self._run_checkpoint(self._run) if self._run else {}
        if self.windows:
            paging = {"paging": asdict(self.proved)} if self.proved else {}
            kept = (place := self.windows.checkpoint()) and {"window": place, **paging}
        if kept is None or (job := self._job_checkpoint()) is None:
            return None
        shaping = {"shaping": progress} if (progress := self.shaper.progress()) else {}
        return {
            "parent": self._parent,
            "pages": self._pages,
            "rows": self.rows,
            "has_skipped_rows": self.has_skipped_rows,
            "unexploded": sorted(self._exploder.unseen),
            "layout": copy.deepcopy(vars(self.layout)) | {"skipped_lines": []},
            **shaping,
            **kept,
            **job,
        }

    def _job_checkpoint(self) -> dict[str, Any] | None:
        if self._job is None:
            return {}
        state = self.state
        places = (state.position, state.last_page.get("position")) if state else ()
        links = [(self._template.storable(place) or {}).get("link") for place in places]
        fields = self._job.storable()
        if fields is None or not all(map(self._job.is_public, filter(None, links))):
            return None
        return {"job": {"fields": fields, "part": self._part, "parts": self._parts}}

    def _run_checkpoint(self, run: PageIterator) -> dict[str, Any] | None:
        state = run.state
        position = self._template.storable(state.position)
        if self._is_stored:
            run.note_last_page()
        previous = self._template.storable(state.last_page.get("position"))
        last_page = state.last_page and state.last_page | {"position": previous}
        places = [*(position or {}).values(), *(previous or {}).values()]
        if any(map(self._session.redactor.holds_secret, map(str, places))):
            return None
        if self.shaper.has_dropped([*_values_in(position), *_values_in(previous)]):
            return None
        ledger = state.plain() | {"position": position, "last_page": last_page}
        return {"ledger": ledger} | ({"paging": asdict(self.proved)} if self.proved else {})


def _values_in(position: Position | None) -> list[str]:
    """The values of a record that a cursor or a link may repeat."""
    link = str((position or {}).get("link") or "")
    cursor = str((position or {}).get("cursor") or "")
    values = [value for _, value in parse_qsl(link.partition("?")[2])]
    parts = (part.strip(' "') for part in cursor.strip("[]").split(","))
    return [*values, *parts, cursor[1:-1]]
