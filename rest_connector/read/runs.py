"""The runs of pages that make up a read: one for each for_each row, or each result of its job."""

import functools
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, IncompleteReadError, RequestError
from rest_connector.formats import Layout, PageReader
from rest_connector.formats.known_records import KnownRecords
from rest_connector.http import Session
from rest_connector.http.operation import Sender
from rest_connector.http.rate_limit import READ_CONCURRENCY
from rest_connector.params import Pairs, plain_pairs
from rest_connector.read.arguments import Parent, ParentRows, ReadArguments, parent_rows
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.jobs import ExportJob, creating_settings
from rest_connector.read.mark_path import MarkPath
from rest_connector.read.page_iterator import Bound, OnPage, PageEnd, PageIterator
from rest_connector.read.page_requests import PageRequests, RequestTemplate
from rest_connector.read.prefetch import Prefetcher
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.state import PaginationState
from rest_connector.read.window_bounds import Window

# A request may have a large body, so a long for_each doesn't keep them all until their turn.
_MOST_KEPT_REQUESTS = 10_000


class Runs:
    """Starts each run in its turn, and knows the current one. `Reader` explains the keywords."""

    # Set when the read begins.
    sender: Sender

    def __init__(
        self,
        settings: Settings,
        session: Session,
        arguments: ReadArguments,
        resume: Mapping[str, Any],
        *,
        mark: Any,
        mark_path: MarkPath | None,
        placeholder: str | None,
        proved: ProvedPaging | None,
        known: KnownRecords | None,
        on_page: OnPage,
        until: Bound | None,
        is_stored: bool,
        may_skip_rows: bool,
        first_parent: int,
    ) -> None:
        self._settings, self._session, self.mark_path = settings, session, mark_path
        self._params, self._mark, self._placeholder = arguments.get("params"), mark, placeholder
        self._on_page, self._until, self._first_parent = on_page, until, first_parent
        self._is_stored, self._may_skip_rows = is_stored, may_skip_rows
        self.concurrency = settings.pace.concurrency or READ_CONCURRENCY
        # With an export job: the job, and the settings and number of the result being read.
        self.has_jobs = bool(settings.job.job_status_path)
        self.job: ExportJob | None = None
        self.result: Settings | None = None
        self.part, self.parts = 0, 0
        self._resumed_job: dict[str, Any] | None = resume.get("job")
        if "ledger" in resume or "paging" in resume:
            # A position means something only under the paging that it was stored with.
            proved = ProvedPaging(**resume["paging"]) if resume.get("paging") else None
        # The settings for each query that parents have, with and without the proved paging.
        self._variants: dict[tuple[Pairs, bool], Settings] = {}
        self._use(proved)
        self.has_parents = arguments.get("for_each") is not None
        self.parents = parent_rows(arguments.get("for_each"), self.template.columns)
        self._label = (self.parents if isinstance(self.parents, ParentRows) else ParentRows).label
        self._requests = self._check_requests() if self.has_parents else []
        self.layout = Layout(**resume.get("layout", {}))
        self._page_reader = PageReader(
            settings.parsing,
            self.layout,
            self.template.fields.resource_path or self.template.fields.base_url,
            "GET" if self.has_jobs else self.template.fields.method,
            known,
        )
        self._resumed = PaginationState(**resume["ledger"]) if resume.get("ledger") else None
        self.parent: int = resume.get("parent", 0)
        self.has_skipped_rows: bool = resume.get("has_skipped_rows", False)
        self.current: PageIterator | None = None
        self.accepted: list[dict[str, object]] = []
        # The numbers, from 0, of the for_each rows that got such a status.
        self.refused: set[int] = set(resume.get("refused", ()))
        self.ended = "for_each has no rows"

    def __iter__(self) -> Iterator[PageIterator | PageEnd]:
        """Read each run before asking for the next. A `PageEnd` lets a new job be stored."""
        while self.has_jobs and self.parent < len(self.parents):
            yield from self._job_runs()
            self.parent += 1
        for run in self._parent_runs():
            yield run
            self.parent += 1

    @property
    def state(self) -> PaginationState | None:
        return self.current.state if self.current else None

    def switch_to(self, proved: ProvedPaging, sender: Any) -> PageIterator:
        """Starts the current run again through `sender`. It and all later ones use `proved`."""
        self._use(proved)
        self._requests = []
        self.current = self._start_run(self.parent, None, sender)
        return self.current

    def start_job(
        self, parent: int = 0, window: Window | None = None, stored: Any = None
    ) -> tuple[ExportJob, bool]:
        """The job of a for_each row, and whether it is new. A `stored` one is kept if it lives."""
        job = self._job_for(parent, window)
        if stored is not None:
            job.resume(stored)
            if job.is_alive(self.sender):
                return job, False
        job.create(self.sender)
        return job, True

    def parent_at(self, number: int) -> Parent:
        parents = self.parents
        return (
            parents.parent(number) if isinstance(parents, ParentRows) else Parent(parents[number])
        )

    def requests_for(self, number: int) -> PageRequests:
        if number < len(self._requests):
            return self._requests[number]
        parent = self.parent_at(number)
        return PageRequests(self.template_for(parent), parent.row)

    def settings_for(self, parent: Parent, *, is_paged: bool = False) -> Settings:
        """If `is_paged`, a parent with a mark also gets the proved paging."""
        if parent.mark is None:
            return self._settings
        proved = self.proved if is_paged else None
        if (key := (parent.params, bool(proved))) not in self._variants:
            settings = self._settings.replace(query_params=plain_pairs(parent.params) or None)
            self._variants[key] = proved.applied_to(settings) if proved else settings
        return self._variants[key]

    def mark_for(self, parent: Parent) -> Any:
        """In windows, a parent's mark is where they start, and fills nothing itself."""
        return self._mark if parent.mark is None or isinstance(self._mark, Window) else parent.mark

    def template_for(self, parent: Parent) -> RequestTemplate:
        if (mark := self.mark_for(parent)) is self._mark or self.result:
            return self.template
        settings = self.settings_for(parent, is_paged=True)
        return RequestTemplate(settings, self._session, None, mark, self._placeholder)

    def _parent_runs(self) -> Iterator[PageIterator]:
        """A run of pages for each parent, with the first pages of the next few prefetched."""
        first, ready = self.parent, deque[PageIterator]()
        while self.parent < len(self.parents):
            # The first goes alone, so that wrong settings fail on one request.
            width = 1 if self.parent == first else self.concurrency
            end = min(self.parent + width, len(self.parents))
            for number in range(self.parent + len(ready), end):
                state = self._resumed if number == first else None
                ready.append(self._start_run(number, state, self.sender))
            proved = self.proved
            yield ready.popleft()
            # Runs that began before the paging was found begin again.
            while ready and self.proved is not proved:
                ready.pop().prefetcher.close()

    def _job_runs(self) -> Iterator[PageIterator | PageEnd]:
        """Jobs go one at a time, so that none is created that a checkpoint or a limit loses."""
        stored, state = self._resumed_job, self._resumed
        self._resumed_job = self._resumed = self.current = None
        self.part, self.parts = (stored["part"], stored["parts"]) if stored else (0, 0)
        if state and state.position is None:
            self.part, state = self.part + 1, None
        if self.part == self.parts > 0:
            return
        try:
            # Once some of a result is read, or a window has created the job, no other will do.
            if stored and (self.parts or not self._is_stored):
                job, is_new = self._job_for(self.parent), False
                job.resume(stored["fields"])
            else:
                job, is_new = self.start_job(self.parent, stored=stored and stored["fields"])
            self.job = job
            if is_new and self._is_stored:
                yield PageEnd(is_last=False)
            results = job.results(self.sender)
        except RequestError as error:
            if self.has_parents:
                error.at(f"{self._label} {self.parent + self._first_parent:,}")
            raise
        if self.parts not in (0, len(results)):
            raise IncompleteReadError("The job's result no longer has the same files.", kind="job")
        self.parts, self.ended = len(results), "the job has no result"
        for part in range(self.part, self.parts):
            self.part, self.result, self._requests = part, results[part], []
            self._use(self.proved)
            yield self._start_run(self.parent, state, self.sender)
            state = None

    def _job_for(self, number: int, window: Window | None = None) -> ExportJob:
        parent, session = self.parent_at(number), self._session
        settings, mark = self.settings_for(parent), window or self.mark_for(parent)

        def template_for(settings: Settings, params: Any = None) -> RequestTemplate:
            return RequestTemplate(settings, session, params, mark)

        template = template_for(creating_settings(settings, self._placeholder), self._params)
        return ExportJob(settings, session, template, template_for, parent.row, self._placeholder)

    def _use(self, proved: ProvedPaging | None) -> None:
        self.proved, self._variants = proved, {}
        settings = self.result or self._settings
        settings = proved.applied_to(settings) if proved else settings
        params = None if self.result else self._params
        self.template = RequestTemplate(
            settings, self._session, params, self._mark, self._placeholder
        )

    def _start_run(
        self, number: int, state: PaginationState | None, sender: Sender
    ) -> PageIterator:
        requests = self.requests_for(number)
        is_resumed = self._is_stored and state is not None
        state = state or PaginationState(*requests.start)
        return PageIterator(
            self._page_reader,
            Prefetcher(sender, self._settings, requests, self.concurrency),
            CompletenessCheck(self.template.paginator, state),
            label=f"{self._label} {number + self._first_parent:,}, " if self.has_parents else "",
            on_page=self._on_page,
            on_accepted=functools.partial(self._note_accepted, number),
            until=self._until,
            is_resumed=is_resumed,
            mark_path=self.mark_path,
            on_skipped_row=self._note_skipped_row if self._may_skip_rows else None,
        )

    def _note_accepted(self, number: int, entry: dict[str, object]) -> None:
        self.accepted.append(entry)
        self.refused.add(number + self._first_parent - 1)

    def _note_skipped_row(self) -> None:
        self.has_skipped_rows = True

    def _check_requests(self) -> list[PageRequests]:
        """Builds each row's first request, so that a bad row fails before anything is sent."""
        kept = []
        for number, parent in enumerate(map(self.parent_at, range(len(self.parents))), 1):
            try:
                requests = PageRequests(self.template_for(parent), parent.row)
            except ConfigError as problem:
                raise problem.at(f"{self._label} {number:,}") from None
            if number <= _MOST_KEPT_REQUESTS:
                kept.append(requests)
        return kept
