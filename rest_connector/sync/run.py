"""One run of a sync, from its lock to its last transaction."""

import contextlib
import copy
import logging
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, IncompleteReadError, RestConnectorError
from rest_connector.http import Session
from rest_connector.messages import counted
from rest_connector.read import ReadArguments
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination, StateStore, Unavailable, opened
from rest_connector.sync.destinations.column_types import NUMBERS, kind_of
from rest_connector.sync.load import Loader
from rest_connector.sync.staging import Stager
from rest_connector.sync.state import LastRun, State, StoredWatermark, now
from rest_connector.sync.watermark import NextWatermark, Watermark
from rest_connector.table.frame import to_frame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SyncResult:
    """Rows: `read` from the API, `inserted` as new, and `updated` because the table had their key.

    `mark` is the stored mark, as the server spells it. `resumed` tells that the run went on
    from an earlier one's pages, whose rows count as read.
    """

    table: str
    mode: str
    read: int
    inserted: int
    updated: int
    mark: str | None
    resumed: bool

    def __str__(self) -> str:
        return (
            f"{self.table}: {counted(self.read, 'row')} read, {self.inserted:,} inserted, "
            f"{self.updated:,} updated" + (f"; mark {self.mark}" if self.mark else "")
        )


def sync(
    settings: Settings,
    client: Session,
    target: str,
    arguments: ReadArguments,
    *,
    table: str,
    **options: Any,
) -> SyncResult:
    """`options` are those of `SyncJob`."""
    job = SyncJob(settings, client, arguments, **options)
    with opened(target, table) as database:
        run = _Sync(job, database)
        try:
            return run.complete(table)
        except RestConnectorError as problem:
            client.redactor.scrub(problem)
            if isinstance(problem, IncompleteReadError):
                problem.partial = to_frame(pa.table({}))
            # A database that has failed can't note it, and the first error is the one to tell.
            with contextlib.suppress(RestConnectorError):
                run.note_failure(problem)
            raise


class _Sync:
    def __init__(self, job: SyncJob, database: Destination) -> None:
        self._job, self._database, self._books = job, database, StateStore(database)
        self._state = state = State.read(self._books)
        exists = bool(database.columns(database.name))
        if state.columns and not exists:
            log.warning("The table %s is gone, so every row is read again.", database.name)
            state.columns, state.made_by_sync = {}, False
            state.mark = state.unreported = None
        if job.options.limit is not None and job.replaces and exists and database.has_rows():
            raise ConfigError(
                f"limit gives a sample, which mustn't replace the rows of {database.name}. "
                "Sync the sample into another table."
            )
        self._source = job.source_digest()
        self._mark = mark = self._valid_mark()
        if mark and job.lookback and job.field:
            mark = job.lookback.before(mark, job.field)
        self._stager = Stager(job, database, state, mark or job.start)
        self._is_read = False
        self._record = LastRun(job.mode, now())

    def complete(self, table: str) -> SyncResult:
        state = self._state
        is_loaded = state.unreported == self._stager.settings
        if is_loaded:
            log.warning("The last run was stopped after its load, so its rows aren't added again.")
        else:
            state = self._read_and_load()
        if state.unreported:
            # A kill after this has the next run append again, so nothing slow may follow it.
            if not is_loaded:
                self._database.settle()
            replace(state, unreported=None).write(self._books)
        run = state.last_run or self._record
        mark = state.mark.text if state.mark and self._job.field else None
        resumed = is_loaded or self._stager.resumed
        return SyncResult(table, run.mode, run.read, run.inserted, run.updated, mark, resumed)

    def _read_and_load(self) -> State:
        job, database, stager = self._job, self._database, self._stager
        self._books.create()
        self._state.last_run, self._state.unreported = self._record, None
        self._state.write(self._books)
        stager.run()
        self._is_read = True
        next_mark = self._next_mark(stager.reading.report(stager.schema)["ended"] == "limit")

        def load() -> State:
            state, read = copy.deepcopy(self._state), stager.schema.rows
            inserted, updated = Loader(job, database, stager, state).run()
            state.mark, state.progress = next_mark, None
            state.unreported = stager.settings if job.piles_up else None
            state.last_run = replace(
                self._record, outcome="complete", ended=now(),
                read=read, inserted=inserted, updated=updated,
            )  # fmt: skip
            state.write(self._books)
            self._books.drop_stage()
            return state

        return database.load(load, len(stager.schema.arrow))

    def note_failure(self, problem: RestConnectorError) -> None:
        """Pages that were the trouble themselves are dropped, so that the next run reads anew."""
        state = self._state
        if State.read(self._books).unreported:
            return
        state.last_run = replace(self._record, outcome="failed", ended=now(), error=str(problem))
        if self._is_read:
            keeps_pages = isinstance(problem, Unavailable)
        else:
            keeps_pages = not (self._stager.is_spoiled or isinstance(problem, IncompleteReadError))
        with self._database.transaction():
            if not keeps_pages:
                state.progress = None
                self._books.drop_stage()
            state.write(self._books)

    def _valid_mark(self) -> Watermark | None:
        job, stored = self._job, self._state.mark
        if stored is None or job.full_refresh or not job.field:
            return None
        if stored.source != self._source:
            log.warning("The settings have changed since the mark was stored, so it isn't used.")
            return None
        if job.start and stored.start and job.start.is_before(Watermark(stored.start)):
            log.warning("start is earlier than it was, so the rows are read again from there.")
            return None
        return Watermark(stored.text, stored.is_number)

    def _next_mark(self, is_sample: bool) -> StoredWatermark | None:
        job, stager, stored = self._job, self._stager, self._state.mark
        incoming = stager.schema.arrow
        if is_sample or not job.field:
            # Rows that replace the table's may be other rows than the mark stands for.
            return None if job.replaces else stored
        mark = self._mark
        if job.field in incoming.names:
            is_number = kind_of(incoming.field(job.field).type).family in NUMBERS
            finder = NextWatermark(job, job.field, stager.began, is_number)
            finder.observe(stager.batches)
            mark = finder.after(mark)
        start = job.start.text if job.start else None
        if stored and self._mark:
            start = stored.start
        return StoredWatermark(mark.text, mark.is_number, self._source, start) if mark else None
