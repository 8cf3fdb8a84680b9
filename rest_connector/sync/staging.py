"""Reads pages into the destination's stage, with a checkpoint from which a later run resumes.

A read in windows resumes at the start of a window, which needs none of the tests below.

A resumed numbered read first asks for its last stored page, and starts over if that has changed.
The request for the stored position then tests the checkpoint:

    It gets                                         The run
    rows                                            resumes
    rows, but numbered pages have shifted           starts over
    no rows, and the end was known to be near       resumes, and is complete
    no rows otherwise                               starts over: the position may have expired
    no response, or 401, 407, 408, 425 or 429       fails, and keeps the checkpoint
    a 5xx                                           the same, but the third in a row starts over
    any other error                                 starts over
"""

import contextlib
import email.utils
import logging
import re
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from rest_connector.errors import (
    ConfigError,
    IncompleteReadError,
    ParseError,
    RequestError,
    RestConnectorError,
)
from rest_connector.formats.known_records import KnownRecords
from rest_connector.http import HttpResponse
from rest_connector.read.checkpoints import storable
from rest_connector.read.mark_path import Token
from rest_connector.read.marks import Watermark, zoned
from rest_connector.read.paginators import Keyset
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.state import PaginationState
from rest_connector.read.steps import Pending, RecordStep, Steps
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination
from rest_connector.sync.parent_marks import records_in, token_batch
from rest_connector.sync.partial_rows import with_sent_fields
from rest_connector.sync.state import StagedRead, State, StoredPaging, StoredRecords
from rest_connector.table import Batch

log = logging.getLogger(__name__)

# Pages are committed one by one at first and while they come slowly, else a few at a time.
_MOST_PAGES, _MOST_SECONDS = 4, 0.25
# Commits would take most of the time, so one may hold this share of the pages so far.
_MOST_SHARE = 0.25
_MOST_ROWS, _MOST_BYTES = 30_000, 8 << 20
# Some servers respond with 500 to an expired cursor. Only repetition tells that from an outage.
_MOST_STALLS = 3
# A read up to this size also stays in memory, since a load goes over it several times.
_MOST_HELD_BYTES = 2 << 20
_WEEK = 7 * 86_400
_NOT_ABOUT_THE_POSITION = (None, 401, 407, 408, 425, 429)
_NUMBERED_LINK = re.compile(r"(?i)(page|offset|skip|start)[^&=]*=\d+(&|$)")


class _CannotResume(Exception):
    """The read must start over. Its argument is the reason, for the log."""


class Stager:
    """After `run`, `schema` has seen all the staged `batches()`."""

    _held: list[Batch] | None

    def __init__(
        self, job: SyncJob, destination: Destination, state: State, watermark: Watermark | None
    ) -> None:
        self._job, self._destination = job, destination
        self._state, self._watermark = state, watermark
        self.digest = job.digests.checkpoint(watermark)
        self._source = job.digests.source()
        self.resumed = False
        # Whether the staged rows themselves caused an error.
        self.has_bad_rows = False
        self._reset(StagedRead(self.digest))

    @property
    def began(self) -> float:
        return self._progress.began or self._started

    @property
    def is_old(self) -> bool:
        return self._progress.is_old

    def run(self) -> None:
        stored = self._state.progress
        if stored and stored.staged_at and time.time() - stored.staged_at > _WEEK:
            log.warning("The stored pages are over a week old, so the read starts over.")
            stored = self._state.progress = None
            self._destination.write_state(self._state, drop_stage=True)
        is_same = (
            stored
            and stored.settings == self.digest
            and self._job.digests.has_filters(stored.filters)
        )
        if stored and stored.checkpoint and is_same:
            try:
                self._resume(stored)
                return
            except _CannotResume as why:
                log.warning("The stored position is of no use, so the read starts over: %s", why)
        elif stored and stored.checkpoint:
            what = "parents or the settings" if self._job.parent else "settings"
            log.warning("The %s have changed since the last run, so the read starts over.", what)
        paging = self._state.paging
        if paging and paging.settings == self._job.digests.paging():
            try:
                self._start_over(ProvedPaging(paging.fields, paging.start))
                return
            except (IncompleteReadError, ParseError, RequestError) as problem:
                if self.has_bad_rows or not _may_be_about_paging(problem):
                    raise
                log.warning("The stored paging failed, so it is looked for again: %s", problem)
        self._start_over(None)

    def batches(self) -> Iterator[Batch]:
        if self._held is None:
            return records_in(self.staged())
        self._held = list(_join_batches(self._held))
        return iter(self._held)

    def staged(self) -> Iterator[Batch]:
        """With what tells each parent's next watermark."""
        return self._destination.staged(self._count)

    def records(self) -> StoredRecords | None:
        """Where the table's records are found, after this read."""
        known, layout = self._known, self.reader.layout
        if layout.decided:
            return self._progress.records
        if known.format and known.path is not None and not known.had_rows:
            return StoredRecords(self._source, known.format, known.path, known.names, False)
        stored = self._state.records
        return replace(stored, names=known.names) if stored and known.path == stored.path else None

    def _known_records(self) -> KnownRecords:
        job, stored = self._job, self._progress.records or self._state.records
        if stored is None or job.records_path not in (None, "", stored.path):
            return KnownRecords()
        may_move = job.full_refresh or stored.source != self._source
        return KnownRecords(stored.format, stored.path, stored.names, may_move, stored.had_rows)

    def _start_over(self, proved: ProvedPaging | None) -> None:
        # The old stage stays until the first pages are in: this may still be an outage.
        self._reset(StagedRead(self.digest))
        self._read(None, proved)

    def _reset(self, progress: StagedRead) -> None:
        self.schema = self._job.table_schema()
        self._progress, self._count = progress, progress.batches
        self._held = None if self._count else []
        self._bytes = 0
        self._known = self._known_records()
        self._committed_steps = 0
        self._tokens: dict[int, Watermark] = {}
        self._got_page = False
        self._committed_at, wall = time.monotonic(), time.time()
        self._started = progress.started = progress.started or wall
        self._clock = self._committed_at - (wall - self._started)

    def _resume(self, stored: StagedRead) -> None:
        if not self._destination.trim_stage(stored.batches):
            raise _CannotResume("its pages are gone.")
        self._reset(replace(stored, stalls=0))
        self._observe(self.batches())
        log.info("Resuming after %s staged rows.", f"{stored.rows:,}")
        try:
            self._read(stored.checkpoint)
        except IncompleteReadError as problem:
            # The rows may have shifted since, so that the two parts don't add up.
            raise _CannotResume(problem) from None
        except (RequestError, ParseError) as problem:
            status = getattr(problem, "status", 200)
            may_expire = "ledger" in (stored.checkpoint or {}) or _has_job(stored.checkpoint)
            if may_expire and not self._got_page and status not in _NOT_ABOUT_THE_POSITION:
                stored.stalls += 1
                if status < 500 or stored.stalls >= _MOST_STALLS:
                    raise _CannotResume(problem) from None
            raise
        self.resumed = True

    def _read(self, checkpoint: dict[str, Any] | None, proved: ProvedPaging | None = None) -> None:
        self.reader = self._job.reader(
            self._watermark,
            resume=checkpoint,
            on_page=self._record_start_time,
            proved=proved,
            known=self._known,
            is_stored=True,
            has_key=bool(self._job.key),
            # The watermark is then held back, so that the next run gets them.
            may_skip_rows=bool(self._job.key and self._job.field),
        )
        if self._job.deletes.field:
            # Flattened, an empty object would leave no trace.
            self.reader.keeps_whole = self._job.deletes.is_field
        self.reader.shaper.selection.keeps_nulls = self._job.load.partial_rows
        steps = Steps(self.reader, most_pages=1)
        self._pending = Pending(steps)
        with self.reader:
            try:
                for step in steps.unflattened():
                    if checkpoint and "ledger" in checkpoint and not self._got_page:
                        self._check_first_page(checkpoint, step)
                    if not self._got_page or self.reader.proved is not proved:
                        proved = self.reader.proved
                        self._keep_paging(proved)
                    self._got_page = True
                    self._add(step)
            except (RequestError, ParseError, KeyboardInterrupt):
                with contextlib.suppress(RestConnectorError):
                    self._commit()
                raise
            self._commit()

    def _keep_paging(self, proved: ProvedPaging | None) -> None:
        """It is written with the next pages."""
        digest = self._job.digests.paging()
        # If stored paging fails, the read starts over, and that would create a second job.
        proved = None if self.reader.has_jobs else proved
        self._state.paging = StoredPaging(digest, proved.fields, proved.start) if proved else None

    def _check_first_page(self, checkpoint: dict[str, Any], page: RecordStep) -> None:
        job, stored, paging = self._job, PaginationState(**checkpoint["ledger"]), self.reader.state
        if not stored.position or paging is None:
            return
        is_numbered = self.reader.paginator.numbered
        if paging.position is None and not page.rows:
            # An expired position may get an empty page or a 404, and so look like the end.
            was_short = paging.last_was_short or paging.rows == paging.last_size
            never_expires = isinstance(self.reader.paginator, Keyset)
            if not (paging.total_confirms or never_expires or (is_numbered and was_short)):
                raise _CannotResume("it gave no rows.")
        # A numbered position skips rows after a deletion. After an insert it repeats some, which
        # is harmless only with a key.
        before, now = stored.latest_total, paging.latest_total
        can_shift = is_numbered or _NUMBERED_LINK.search(stored.position.get("link", ""))
        if can_shift and before and now and (now < before or (now > before and not job.key)):
            raise _CannotResume(f"the total went from {before:,} to {now:,}, so rows moved.")

    def _add(self, step: RecordStep) -> None:
        if step.checkpoint is None:
            # A resumed run reads these rows again, so they can't join a batch that it keeps.
            self._commit()
        self._pending.add(step)
        ledger, parent = self.reader.state, self.reader.parent
        is_of_parent = self._job.has_parents and parent < len(self.reader.parents)
        if is_of_parent and ledger and ledger.mark and ledger.position is None:
            self._tokens[parent] = Token(*ledger.mark)
        is_new_job = _has_job(step.checkpoint) and not step.rows
        most = max(min(_MOST_PAGES, self._count // 2), self._committed_steps * _MOST_SHARE)
        if (
            is_new_job
            or len(self._pending.steps) >= most
            or self._pending.rows >= _MOST_ROWS
            or self._pending.size >= _MOST_BYTES
            or time.monotonic() - self._committed_at >= _MOST_SECONDS
        ):
            self._commit()

    def _commit(self) -> None:
        if not self._pending.steps:
            return
        steps, batches = self._pending.take()
        self._committed_steps += len(steps)
        if self._job.load.partial_rows:
            batches = with_sent_fields(batches, [page for s in steps for page, _ in s.gathered])
        batches = list(_join_batches(batches))
        if self._tokens:
            batches, self._tokens = [*batches, token_batch(self._tokens)], {}
        if not batches and not steps[-1].checkpoint:
            return
        self._observe(records_in(batches))
        progress, count = self._progress, self._count + len(batches)
        if checkpoint := steps[-1].checkpoint:
            rows = self.schema.rows
            progress = replace(progress, batches=count, rows=rows, checkpoint=storable(checkpoint))
        progress.filters, progress.staged_at = self._job.digests.filters.digest(), time.time()
        known, progress.records = self._known, None
        if known.format and known.path is not None:
            progress.records = StoredRecords(
                self._source, known.format, known.path, known.names, known.had_rows
            )
        self._destination.stage(self._count, batches, replace(self._state, progress=progress))
        self._state.progress = self._progress = progress
        self._count, self._committed_at = count, time.monotonic()
        self._hold(batches)

    def _hold(self, batches: list[Batch]) -> None:
        if self._held is not None:
            # Each is held as the stage would give it back.
            contents = [batch.to_bytes() for batch in records_in(batches)]
            self._bytes += sum(map(len, contents))
            self._held += map(Batch.from_bytes, contents)
        if self._bytes > _MOST_HELD_BYTES:
            self._held = None

    def _observe(self, batches: Iterable[Batch]) -> None:
        try:
            for batch in batches:
                self.schema.observe(batch)
        except (ConfigError, ParseError):
            self.has_bad_rows = True
            raise

    def _record_start_time(self, response: HttpResponse, page: object) -> None:
        """The read began at the first response's Date, less the time that the response took."""
        if self._progress.began is None:
            try:
                date = zoned(email.utils.parsedate_to_datetime(response.headers.get("Date", "")))
                self._progress.began = date.timestamp() - (time.monotonic() - self._clock)
            except (ValueError, OverflowError):
                self._progress.began = self._started


def _has_job(checkpoint: dict[str, Any] | None) -> bool:
    return bool(checkpoint and ("job" in checkpoint or checkpoint.get("window", {}).get("jobs")))


def _may_be_about_paging(problem: RestConnectorError) -> bool:
    if isinstance(problem, RequestError):
        status = problem.status
        return status is not None and status < 500 and status not in _NOT_ABOUT_THE_POSITION
    return problem.kind != "max_pages"


def _join_batches(batches: list[Batch]) -> Iterator[Batch]:
    """Joins neighbouring batches with the same columns, because fewer batches load faster."""

    def shape(batch: Batch) -> tuple[str, list[tuple[Any, pa.DataType]]]:
        columns = batch.columns | batch.parents
        return batch.source, [(key, cells.type) for key, cells in columns.items()]

    for _, group in groupby(batches, shape):
        first, *others = alike = list(group)
        if not others:
            yield first
            continue
        columns = {key: pa.concat_arrays([b.columns[key] for b in alike]) for key in first.columns}
        parents = {key: pa.concat_arrays([b.parents[key] for b in alike]) for key in first.parents}
        yield Batch(sum(batch.rows for batch in alike), first.source, columns, parents)
