"""One read: its runs of pages, their shaped records, and its checkpoint."""

import contextlib
import copy
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import asdict
from typing import Any, Protocol, Self

from rest_connector.config import Settings
from rest_connector.errors import IncompleteReadError, ParseError, marked
from rest_connector.formats import Records
from rest_connector.formats.known_records import KnownRecords
from rest_connector.http import HttpRequest, HttpResponse, Session
from rest_connector.http.operation import Sender
from rest_connector.messages import counted
from rest_connector.params import plain_pairs
from rest_connector.progress import Progress
from rest_connector.read.arguments import ReadArguments, ReadOptions
from rest_connector.read.checkpoints import job_checkpoint, run_checkpoint
from rest_connector.read.jobs import ExportJob
from rest_connector.read.mark_path import MarkPath
from rest_connector.read.page_iterator import Bound, OnPage, PageEnd, PageEvent, PageIterator
from rest_connector.read.paginators import Paginator
from rest_connector.read.positions import find_position
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.runs import Runs
from rest_connector.read.state import PageResponse, PaginationState, Position
from rest_connector.read.window_arguments import find_span
from rest_connector.read.window_bounds import Span, Window
from rest_connector.read.windows import Windows
from rest_connector.table import Exploder, Lists, Schema
from rest_connector.table.dtypes import SinkDtype
from rest_connector.table.shaping import Shaper

# Takes records, and the for_each values that they were read with.
Add = Callable[[Records, Mapping[str, Any]], None]


class PagingFinder(Protocol):
    """Finds the paging for pagination="auto". It probes with readers that have no finder."""

    def observe(self, http: HttpResponse, response: PageResponse) -> None:
        """Gets each page's response."""

    def events(self, reader: "Reader", run: PageIterator) -> Generator[PageEvent, None, None]:
        """The run's events, or those of the run that `reader.switch_to` put in its place."""

    def for_window(self) -> "PagingFinder":
        """One for another thread, which shares what this one has learnt."""


class Reader:
    """Checks its arguments at once. Inside `with reader:`, which masks errors, iterate `Steps`
    for batches, or `pages()` for the records as they came.

    `mark` fills {{mark}}, `resume` is a step's checkpoint, and `on_page` gets each page's response.
    `until` ends a numbered read early, for a caller that reads the rest elsewhere. A `sender`
    replaces the operation that the reader would open; its owner closes it, and masks errors.
    `proved` is paging that an earlier read found. Without it, the `finder` looks for some.
    `known` is where earlier reads found their records. If the read `is_stored`, time may pass
    before it resumes, so its checkpoints describe the last page, and it checks that first. If it
    `may_skip_rows`, an edit that sends a row to the end sets `has_skipped_rows` and doesn't raise.
    If it `has_key`, its caller tells rows apart, so none is in doubt between two windows.
    What the last response has at `mark_path` is in `state.mark`.
    """

    def __init__(
        self,
        settings: Settings,
        session: Session,
        arguments: ReadArguments,
        *,
        mark: Any = None,
        mark_path: MarkPath | None = None,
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
        # Once a whole table is read: each column's own name, and the one that it came out with.
        self.final_names: dict[str, str] = {}
        self.sink_dtype: SinkDtype | None = None
        # Tells the objects that stay one column, beyond those in `dtypes`.
        self.keeps_whole: Callable[[str], bool] | None = None
        settings, arguments, placeholder = find_position(settings, arguments)
        arguments, span = find_span(settings, arguments)
        mark, self._arguments = span.first if span else mark, arguments
        self._known = known
        self.settings, self.session = settings, session
        self._given_sender, self._on_page = sender, on_page
        self._params, self._finder = arguments.get("params"), finder
        resume = copy.deepcopy(resume) or {}
        self.runs = Runs(
            settings,
            session,
            arguments,
            resume,
            mark=mark,
            mark_path=mark_path,
            placeholder=placeholder,
            proved=proved,
            known=known,
            on_page=self._observe,
            until=until,
            is_stored=is_stored,
            may_skip_rows=may_skip_rows,
            first_parent=first_parent,
        )
        self.layout, self.parents = self.runs.layout, self.runs.parents
        self.has_jobs = self.runs.has_jobs
        # The placeholders that for_each fills.
        self.filled = self.runs.template.columns
        # A page looked full, and no paging was found.
        self.unproved_full_page: bool = resume.get("unproved_full_page", False)
        self.refused = self.runs.refused
        self.exploder = Exploder(self.options.explode)
        self.shaper = Shaper(
            self.options.shaping, self.exploder, settings.parsing, resume.get("shaping", {})
        )
        self.page_count: int = resume.get("pages", 0)
        self.rows: int = resume.get("rows", 0)
        self.exploder.unseen &= set(resume.get("unexploded", self.options.explode))
        # Each window's run is mostly waiting, so twice as many keep all the requests busy.
        place, width = resume.get("window", {}), 2 * self.runs.concurrency - 1
        width = self.runs.concurrency if self.has_jobs else width
        self.windows = Windows(self, span, place, width, has_key=has_key) if span else None

    def __enter__(self) -> Self:
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(self.options.progress)
        if self.windows:
            self._stack.callback(self.windows.close)
        self.runs.sender = self._given_sender or self._stack.enter_context(
            self.session.operation(concurrency=self.runs.concurrency)
        )
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        response = self.runs.current.latest if self.runs.current else None
        # Flattening and typing work on many pages at once, and so can't name one.
        if isinstance(error, ParseError) and response and not error.places:
            error.at(f"{self.runs.sender.describe(response)} (by page {self.page_count:,})")
        self._stack.__exit__(kind, error, traceback)

    @property
    def is_stored(self) -> bool:
        return self._is_stored

    @property
    def proved(self) -> ProvedPaging | None:
        return self.runs.proved

    @proved.setter
    def proved(self, value: ProvedPaging | None) -> None:
        self.runs.proved = value

    @property
    def has_skipped_rows(self) -> bool:
        return self.runs.has_skipped_rows

    @has_skipped_rows.setter
    def has_skipped_rows(self, value: bool) -> None:
        self.runs.has_skipped_rows = value

    @property
    def state(self) -> PaginationState | None:
        """The state of the latest run of pages."""
        return self.runs.state

    @property
    def parent(self) -> int:
        """The number of the for_each row that is being read, from 0."""
        return self.windows.parent if self.windows else self.runs.parent

    @property
    def start(self) -> Position:
        """The position of the first page, for a read that isn't resumed."""
        return self.runs.requests_for(0).start.position

    @property
    def paginator(self) -> Paginator:
        return self.runs.template.paginator

    def first_request(self) -> HttpRequest:
        """That of the current run."""
        requests = self.runs.requests_for(self.runs.parent)
        return requests.at(requests.start.position)

    def as_single_run(self) -> tuple[Settings, ReadArguments, dict[str, Any]]:
        """The settings, arguments and other keywords of a probe of the current run."""
        current = self.runs.parent_at(self.runs.parent)
        params = plain_pairs(self.runs.template_for(current).fields.query_params)
        parent = [current.row] if self.runs.has_parents else None
        mark, mark_path = self.runs.mark_for(current), self.runs.mark_path
        how = {"mark": mark, "layout": self.layout, "mark_path": mark_path}
        settings = self.runs.result or self.settings
        return settings.replace(query_params=params or None), {"for_each": parent}, how

    def switch_to(self, proved: ProvedPaging, sender: Any) -> PageIterator:
        """Starts the current run again through `sender`. It and all later ones use `proved`."""
        return self.runs.switch_to(proved, sender)

    def span_for(self, number: int, shared: Span) -> Span:
        """A parent with a mark of its own starts there."""
        if (parent := self.runs.parent_at(number)).mark is None:
            return shared
        arguments: ReadArguments = {
            **self._arguments,
            "start": parent.mark,
            "for_each": [parent.row],
        }
        _, span = find_span(self.runs.settings_for(parent), arguments)
        assert span is not None
        if type(span.end) is type(shared.end):
            # "now" is the same for all.
            span.end = min(span.end, shared.end)
        return span

    def for_window(self, parent: int, window: Window, job: ExportJob | None = None) -> "Reader":
        """The read of one window of one for_each row, which may run in another thread."""
        own = self.runs.parent_at(parent)
        rows = [own.row] if self.runs.has_parents else None
        created = job and {"fields": job.values, "part": 0, "parts": 0}
        reader = Reader(
            self.runs.settings_for(own),
            self.session,
            {"params": self._params, "for_each": rows},
            mark=window,
            resume={"layout": vars(self.layout), "job": created},
            sender=self.runs.sender,
            on_page=self._on_page,
            finder=self._finder and self._finder.for_window(),
            proved=self.proved,
            known=self._known,
            may_skip_rows=self._may_skip_rows,
            first_parent=parent + 1,
        )
        reader.runs.accepted, reader.runs.refused = self.runs.accepted, self.refused
        return reader

    def columns_for(self, row: Mapping[str, Any] | str) -> Mapping[str, Any]:
        """What the records of a for_each row get of it."""
        columns = {"url": self.session.redactor.url(row)} if isinstance(row, str) else row
        return self.shaper.parent_columns(columns)

    def rows_wanted(self) -> int | None:
        return None if self.options.limit is None else self.options.limit - self.rows

    def schema(self, lists: Lists) -> Schema:
        schema = self.options.shaping.schema(self.settings.parsing, self.options.dtypes, lists)
        schema.sink_dtype = self.sink_dtype
        return schema

    def pages(self) -> Generator[PageEvent, None, None]:
        """Each page's records, in pieces if it is large, and then its `PageEnd`."""
        if self.windows:
            yield from self.windows.pages()
            self.runs.ended = "the last window was read" if self.parents else self.runs.ended
            return
        for run in self.runs:
            if isinstance(run, PageEnd):
                yield run
            else:
                yield from self._events(run)

    def start_job(
        self, parent: int = 0, window: Window | None = None, stored: Any = None
    ) -> tuple[ExportJob, bool]:
        """The job of a for_each row, and whether it is new. A `stored` one is kept if it lives."""
        return self.runs.start_job(parent, window, stored)

    def finish_job(self, parent: int = 0, window: Window | None = None) -> list[Settings]:
        """Creates the job and waits for it. Gives the settings of each result."""
        return self.start_job(parent, window)[0].results(self.runs.sender)

    def gather(self, add: Add) -> Iterator[bool]:
        """Passes the shaped records to `add`. Yields after each piece, and True after each page."""
        return self._stack.enter_context(contextlib.closing(self._gather(add)))

    def checkpoint(self) -> dict[str, Any] | None:
        """None where it would hold a credential, or a value that is left out."""
        kept = run_checkpoint(
            self.runs, self.shaper, self.session.redactor, is_stored=self._is_stored
        )
        if self.windows:
            paging = {"paging": asdict(self.proved)} if self.proved else {}
            kept = (place := self.windows.checkpoint()) and {"window": place, **paging}
        if kept is None or (job := job_checkpoint(self.runs)) is None:
            return None
        shaping = {"shaping": progress} if (progress := self.shaper.progress()) else {}
        return {
            "parent": self.runs.parent,
            "pages": self.page_count,
            "rows": self.rows,
            "has_skipped_rows": self.has_skipped_rows,
            "unproved_full_page": self.unproved_full_page,
            "refused": sorted(self.refused),
            "unexploded": sorted(self.exploder.unseen),
            "layout": copy.deepcopy(vars(self.layout)) | {"skipped_lines": []},
            **shaping,
            **kept,
            **job,
        }

    def _events(self, run: PageIterator) -> Generator[PageEvent, None, None]:
        self.runs.current = run
        if self._finder and not self.proved:
            yield from self._finder.events(self, run)
        else:
            yield from run.events(self.rows_wanted)
        self.runs.ended = self.runs.current.state.ended

    def _gather(self, add: Add) -> Generator[bool, None, None]:
        is_new_page = True
        with contextlib.closing(self.pages()) as events:
            for event in events:
                if isinstance(event, PageEnd):
                    is_new_page = True
                    self._check_max_pages()
                    yield True
                    continue
                self.page_count += is_new_page
                records = self.shaper.shape(event, self.rows_wanted())
                if (wanted := self.rows_wanted()) is not None:
                    records = records.slice(0, wanted)
                if not is_new_page:
                    yield False
                is_new_page = False
                if len(records):
                    add(records, self._parent_columns())
                self._count(len(records))
                if self.rows_wanted() == 0:
                    self.runs.ended = "limit"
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
                marked(
                    "The server's {} take {:,} pages, and `max_pages` is {:,}.",
                    counted(state.smallest_total or 0, "row"),
                    needed,
                    paging.max_pages,
                ),
                hint="Raise `max_pages`, or pass `limit` for a sample.",
                kind="max_pages",
            )

    def _observe(self, http: HttpResponse, response: PageResponse) -> None:
        if self._on_page:
            self._on_page(http, response)
        if self._finder:
            self._finder.observe(http, response)

    def _parent_columns(self) -> Mapping[str, Any]:
        parent = self.runs.parent_at(self.parent)
        return self.columns_for(parent.row) if parent.columns is None else parent.columns

    def _count(self, rows: int) -> None:
        self.rows += rows
        if self.windows:
            self.options.progress(Progress(self.rows, self.options.limit))
        elif self.runs.current:
            has_total = not (
                self.runs.has_parents or self.options.explode or self.options.shaping.transform
            )
            total = self.runs.current.state.latest_total if has_total else None
            known = [n for n in (total, self.options.limit) if n is not None]
            self.options.progress(Progress(self.rows, min(known, default=None)))
