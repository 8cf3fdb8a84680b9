"""One run of a sync, from taking the lock to recording the result."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from rest_connector.config import Settings
from rest_connector.errors import (
    ConfigError,
    IncompleteReadError,
    ParseError,
    RequestError,
    RestConnectorError,
)
from rest_connector.http import Session
from rest_connector.messages import counted
from rest_connector.read import ReadArguments
from rest_connector.read.findings import (
    check_dtypes_and_explode,
    check_shaping,
    log_warnings,
    report_of,
)
from rest_connector.read.mark_path import Token
from rest_connector.read.marks import Watermark
from rest_connector.sync.arguments import SyncJob, checked_job, names_in_doubt
from rest_connector.sync.column_types import NUMBERS, kind_of
from rest_connector.sync.destinations import Destination, StagedRows, Unavailable, open_destination
from rest_connector.sync.full_reads import FullRead
from rest_connector.sync.history import failed
from rest_connector.sync.keys import Batches
from rest_connector.sync.parent_columns import fixed_names
from rest_connector.sync.parent_marks import rows_by_parent, tokens_by_parent
from rest_connector.sync.parents import Parents, columns_of
from rest_connector.sync.staging import Stager
from rest_connector.sync.state import LastRun, State, StoredWatermark, now
from rest_connector.sync.watermark import NextWatermark, time_of_run
from rest_connector.table.frame import to_frame
from rest_connector.table.times import EPOCH_UNITS

log = logging.getLogger(__name__)

_MAY_BE_EXPIRED = (400, 404, 409, 410, 422)


@dataclass(frozen=True)
class SyncResult:
    """Counts the rows `read` from the API, `inserted` as new, and `updated` by their key.

    `mark` is the stored watermark, in the server's format. `resumed` is true if the run continued
    from an earlier run's pages. Their rows count as read.
    """

    table: str
    mode: str
    read: int
    inserted: int
    updated: int
    mark: str | None
    resumed: bool
    unchanged: int = 0
    deleted: int = 0
    schema_changes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"{self.table}: {counted(self.read, 'row')} read, {self.inserted:,} inserted, "
            f"{self.updated:,} updated"
            + (f", {self.deleted:,} deleted" if self.deleted else "")
            + (f"; mark {self.mark}" if self.mark else "")
        )


def sync(
    settings: Settings,
    session: Session,
    target: str,
    arguments: ReadArguments,
    *,
    table: str,
    **own: Any,
) -> SyncResult:
    """`own` are the arguments of `SYNC_ARGUMENTS`."""
    job = checked_job(settings, session, arguments, own)
    if job.parent == str(table).strip():
        raise ConfigError("parent must be another table than the one that is synced.")
    with open_destination(target, table) as destination, contextlib.ExitStack() as closing:
        destination.mask_with(session.redactor)
        destination.check(job)
        run, record = None, LastRun(job.mode, now())
        try:
            destination.prepare()
            destination.write_run(record)
            names = names_in_doubt(settings, arguments)
            if job.parent and names and (columns := columns_of(target, job.parent)):
                job = SyncJob(settings, session, arguments, own, columns.intersection(names))
            parents = Parents(job, target, closing) if job.has_parents else None
            run = _Run(job, destination, record, parents)
            return run.complete(table)
        except BaseException as problem:
            if isinstance(problem, RestConnectorError):
                session.redactor.scrub(problem)
            if isinstance(problem, IncompleteReadError):
                problem.partial = to_frame(pa.table({}))
            is_private = bool(job.options.shaping.selection())
            # A failed database can't record the failure. The first error is the one to raise.
            with contextlib.suppress(RestConnectorError):
                if record.number:
                    record = failed(record, problem, session.redactor, is_private)
                    destination.write_run(record)
                if run and isinstance(problem, RestConnectorError):
                    run.record_failure(problem, record)
            raise


class _Run:
    def __init__(
        self, job: SyncJob, destination: Destination, record: LastRun, parents: Parents | None
    ) -> None:
        self._job, self._destination, self._record = job, destination, record
        self._parents = parents
        self._state = state = destination.read_state()
        if state.columns and not destination.exists():
            log.warning("The table %s is gone, so every row is read again.", destination.name)
            state.columns, state.made_by_sync = {}, False
            state.watermark = state.unreported = state.records = state.parent_columns = None
            state.final_names = state.pivot_keys = state.parents = None
        job.parent_names = fixed_names(state, job.parent_columns) | job.parent_names
        job.continue_shaping(state)
        self._source = job.digests.source()
        self._is_reshaped = self._has_only_new_shape()
        self._watermark = self._valid_watermark()
        self._full = FullRead(job, state, is_wanted=self._is_reshaped and bool(self._watermark))
        since = None if self._full.is_due else self._watermark
        if parents:
            since = parents.choose(destination, state, self._watermark, self._full.is_due)
        replaces_by_sample = job.options.limit is not None and (
            job.replaces or job.mode == "replace"
        )
        if replaces_by_sample and destination.exists() and destination.count_rows():
            raise ConfigError(
                f"limit gives a sample, which mustn't replace the rows of {destination.name}.",
                hint="Sync the sample into another table.",
            )
        since = job.looking_back(since) if since else job.start
        self._stager = Stager(job, destination, state, since)
        self._is_read = False

    def complete(self, table: str) -> SyncResult:
        state = self._state
        was_loaded = state.unreported == self._stager.digest
        was_loaded = was_loaded and self._job.digests.has_filters(state.unreported_filters)
        if was_loaded:
            log.warning("The last run was stopped after its load, so its rows aren't added again.")
            self._destination.write_run(replace(self._record, outcome="complete", ended=now()))
        else:
            state = self._read_and_load()
        if state.unreported:
            # After this write the next run appends again, so nothing slow may follow it.
            if not was_loaded:
                self._destination.flush()
            self._destination.write_state(replace(state, unreported=None, unreported_filters=None))
        run = state.last_run or self._record
        resumed = was_loaded or self._stager.resumed
        counts = run.read, run.inserted, run.updated
        changes = run.unchanged, run.deleted, tuple(run.schema_changes)
        return SyncResult(table, run.mode, *counts, run.mark, resumed, *changes)

    def _read_and_load(self) -> State:
        job, stager = self._job, self._stager
        self._state.last_run, self._state.unreported = self._record, None
        self._destination.write_state(self._state)
        self._read()
        self._is_read = True
        log_warnings(stager.reader, stager.schema)
        report = report_of(stager.reader, stager.schema)
        is_sample = report["ended"] == "limit"
        self._state.unproved_full_page = report["unproved_full_page"]
        self._check_for_notice()
        state = replace(self._state, progress=None, key=job.key)
        if stager.reader.layout.format in ("csv", "jsonl"):
            state.lines_source = self._source
        elif job.full_refresh:
            state.lines_source = None
        # The same read, loaded twice, would be in the table twice.
        is_plain_append = job.mode == "append" and not job.is_incremental and not job.replaces
        state.unreported = stager.digest if is_plain_append else None
        state.unreported_filters = job.digests.filters.digest() if is_plain_append else None
        state.records = stager.records()
        if stager.schema.rows or not state.columns:
            state.parent_columns = job.parent_names = job.parent_names | stager.schema.parent_names
        self._keep_shaping(state)
        is_whole = self._full.judge(state, stager.reader, report, stager.is_old)
        # A full read may leave out the tombstones, and then the next run must still ask for them.
        if not (self._full.is_due and self._watermark and job.deletes.field and not is_whole):
            state.watermark = self._next_watermark(is_sample)
        elif state.watermark and self._is_reshaped and not is_sample:
            filters = job.digests.parent_filters.digest()
            state.watermark = replace(state.watermark, source=self._source, filters=filters)
        if state.watermark and job.is_incremental:
            state.last_run = replace(self._record, mark=state.watermark.text)
        reader = stager.reader
        rows = StagedRows(
            stager.schema,
            stager.batches,
            partial(check_dtypes_and_explode, reader),
            partial(check_shaping, reader),
        )
        if self._parents:
            rows = rows._replace(parents=self._parents.for_load(state, is_sample, reader.refused))
        if not self._parents or self._full.is_put_off:
            state.parents = None
        rows = rows._replace(is_whole=is_whole, span=self._full.span(reader))
        return self._destination.load(job, rows, state)

    def _read(self) -> None:
        try:
            self._stager.run()
        except RequestError as problem:
            has_mark = self._watermark and not self._full.is_due
            if self._job.mark_path and has_mark and problem.status in _MAY_BE_EXPIRED:
                # A full read by itself would keep the rows that were deleted meanwhile.
                problem.hint_template = (
                    "If the stored token or link has expired, pass `full_refresh`, which reads "
                    "all rows again and replaces the table's."
                )
                problem.at("Reading from the stored mark")
            raise

    def _keep_shaping(self, state: State) -> None:
        namer, name_keys = self._job.namer, self._stager.reader.shaper.pivoter.name_keys
        if namer.changes_names:
            namer.pinned |= self._stager.schema.final_names
        state.final_names = namer.pinned or None
        state.pivot_keys = {path: key for path, key in name_keys.items() if key} or None

    def _check_for_notice(self) -> None:
        """Lines have no path to remember, so a notice in their place is known by its names."""
        state, schema, layout = self._state, self._stager.schema, self._stager.reader.layout
        if state.lines_source != self._source or self._job.full_refresh or not state.columns:
            return
        is_one_object = layout.format in ("json", "xml") and layout.records_path == "."
        added = {*schema.parent_names.values(), *schema.unseen_dtypes}
        names = {final for own, final in schema.final_names.items() if own not in added}
        if is_one_object and names and names.isdisjoint(state.columns):
            raise ParseError(
                "Earlier runs got their records as CSV or JSON Lines. This response is one object, "
                "with none of the table's columns.",
                hint="If it is a notice, try again later. If the records have changed, pass "
                "`full_refresh`.",
            )

    def record_failure(self, problem: RestConnectorError, record: LastRun) -> None:
        """Drops the stage if its rows caused the failure, so that the next run starts over."""
        if self._destination.read_state().unreported:
            return
        if self._is_read:
            drop_stage = not isinstance(problem, Unavailable)
        else:
            drop_stage = self._stager.has_bad_rows or isinstance(problem, IncompleteReadError)
        progress = None if drop_stage else self._state.progress
        state = replace(self._state, last_run=record, progress=progress)
        self._destination.write_state(state, drop_stage=drop_stage)

    def _has_only_new_shape(self) -> bool:
        """All rows are then read again, but the watermark must stay to ask for the tombstones."""
        job, stored = self._job, self._state.watermark
        if not (job.deletes.field and stored and stored.feed and stored.filters):
            return False
        return job.digests.feed_filters.match(stored.feed) and not job.digests.parent_filters.match(
            stored.filters
        )

    def _valid_watermark(self) -> Watermark | None:
        job, stored = self._job, self._state.watermark
        if stored is None or job.full_refresh or not job.is_incremental:
            return None
        filters = job.digests.parent_filters if stored.per_parent else job.digests.filters
        is_same = filters.match(stored.filters) if stored.filters else stored.source == self._source
        if not (is_same or self._is_reshaped):
            log.warning("The settings have changed, so the stored watermark isn't used.")
            return None
        if job.start and stored.start and job.start.is_before(Watermark(stored.start)):
            log.warning("start is earlier than it was, so the rows are read again from there.")
            return None
        return job.mark_type(stored.text, stored.is_number)

    def _token_after(self, earlier: Watermark | None) -> Watermark | None:
        path, ledger = self._job.mark_path, self._stager.reader.state
        if ledger and ledger.mark:
            return Token(*ledger.mark)
        if ledger and earlier is None:
            raise ParseError(f"The last response has no {path}.", hint="Check `mark_path`.")
        if ledger:
            log.warning("The last response has no %s, so the watermark stays as it was.", path)
        return earlier

    def _tokens_after(self, parents: Parents) -> Watermark | None:
        path, stager, refused = self._job.mark_path, self._stager, self._stager.reader.refused
        latest = parents.move_marks(tokens_by_parent(stager.staged), self._watermark, refused)
        lacking = len(stager.reader.parents) - len(refused)
        lacking -= sum(1 for _ in tokens_by_parent(stager.staged))
        if lacking > 0 and latest is None:
            raise ParseError(f"No parent's last response has {path}.", hint="Check `mark_path`.")
        if lacking > 0:
            those = counted(lacking, "parent")
            log.warning("No %s came for %s, whose watermark stays as it was.", path, those)
        return latest

    def _cap(self, parent: int) -> Callable[[Watermark], Watermark] | None:
        reader = self._stager.reader
        if not reader.windows:
            return None
        span = reader.windows.span
        return (reader.span_for(parent, span) if self._parents else span).at_most_end

    def _time_after(self, earlier: Watermark | None, parent: int = 0) -> Watermark:
        start, cap = self._job.start, self._cap(parent)
        found = time_of_run(self._stager.began, start or earlier)
        found = cap(found) if cap else found
        earlier = earlier or start
        return earlier if earlier and found.is_before(earlier) else found

    def _times_after(self, parents: Parents) -> Watermark | None:
        numbers = range(len(self._stager.reader.parents))
        found = ((n, self._time_after(parents.mark(n), n)) for n in numbers)
        return parents.move_marks(found, self._watermark, self._stager.reader.refused)

    def _field_after(self, name: str) -> Watermark | None:
        job, stager, parents = self._job, self._stager, self._parents
        is_number = kind_of(stager.schema.arrow.field(name).type).family in NUMBERS
        dtype = job.field_dtype()
        if dtype.partition(":")[2] in EPOCH_UNITS:
            plain = job.schema({})
            for batch in stager.batches():
                plain.observe(stager.schema.only(batch, name))
            is_number = any(kind_of(to).family in NUMBERS for to in plain.arrow.types)
        field, *key = map(job.namer.own_name, [name, *job.key])
        if stager.reader.has_skipped_rows:
            log.warning("A row moved during the read, so the next run gets any that it hid.")

        def after(earlier: Watermark | None, rows: Batches, parent: int = 0) -> Watermark | None:
            finder = NextWatermark(job.schema, key, field, stager.began, is_number, job.mask, dtype)
            finder.observe(rows)
            if stager.reader.has_skipped_rows:
                finder.allow_for_skipped_rows(rows)
            return finder.after(earlier, self._cap(parent))

        if not parents:
            return after(self._watermark, stager.batches)
        found = ((n, after(parents.mark(n), rows, n)) for n, rows in rows_by_parent(stager.staged))
        return parents.move_marks(found, self._watermark, self._stager.reader.refused)

    def _next_watermark(self, is_sample: bool) -> StoredWatermark | None:
        job, parents, stored = self._job, self._parents, self._state.watermark
        if is_sample or not job.is_incremental:
            # Once the table's rows are replaced, the old watermark no longer describes them.
            return None if job.replaces else stored
        watermark = self._watermark
        if job.mark_path:
            watermark = self._tokens_after(parents) if parents else self._token_after(watermark)
        elif not job.field:
            watermark = self._times_after(parents) if parents else self._time_after(watermark)
        elif job.field in self._stager.schema.arrow.names:
            watermark = self._field_after(job.field)
        if watermark is None:
            return None
        given = job.start.text if job.start else None
        start = stored.start if stored and self._watermark else given
        filters = job.digests.parent_filters.digest()
        feed = job.digests.feed_filters.digest() if job.deletes.field else None
        return StoredWatermark(
            watermark.text, watermark.is_number, self._source, start, filters, bool(parents), feed
        )
