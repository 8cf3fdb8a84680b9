"""Reads the pages into the target's stage, and goes on from where an earlier run stopped."""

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
from rest_connector.http import HttpResponse
from rest_connector.read import Reader, ReadStep
from rest_connector.read.state import PaginationState, Position
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination, StateStore
from rest_connector.sync.state import StagedRead, State
from rest_connector.sync.watermark import Watermark, zoned
from rest_connector.table import Batch

log = logging.getLogger(__name__)

# Pages are committed one by one at first and while they come slowly, else a few at a time.
_MOST_PAGES, _MOST_ROWS, _MOST_SECONDS = 4, 10_000, 0.25
# Some servers answer 500 to a cursor that has expired, which only time tells from an outage.
_MOST_STALLS = 3
_NOT_ABOUT_THE_POSITION = (401, 407, 408, 425, 429)
_NUMBERED_LINK = re.compile(r"(?i)(page|offset|skip|start)[^&=]*=\d+(&|$)")


class _PositionRefused(Exception):
    pass


class Stager:
    """After `run`, `schema` has seen all the staged `batches()`."""

    reading: Reader

    def __init__(
        self, job: SyncJob, database: Destination, state: State, mark: Watermark | None
    ) -> None:
        self._job, self._database, self._state, self._mark = job, database, state, mark
        self._books = StateStore(database)
        self.settings = job.position_digest(mark)
        self.resumed = False
        # Whether the staged rows themselves caused an error.
        self.is_spoiled = False
        self._reset(StagedRead(self.settings))

    @property
    def began(self) -> float:
        return self._progress.began or self._started

    def run(self) -> None:
        stored = self._state.progress
        if stored and stored.checkpoint and stored.settings == self.settings:
            try:
                self._resume(stored)
                return
            except _PositionRefused as why:
                log.warning("The stored position is of no use, so the read starts over: %s", why)
        elif stored and stored.checkpoint:
            log.warning("The settings have changed since the last run, so the read starts over.")
        # The old stage stays until the first pages are in: this may yet be an outage.
        self._reset(StagedRead(self.settings))
        self._read(None)

    def batches(self) -> Iterator[Batch]:
        return self._books.staged(self._count)

    def _reset(self, progress: StagedRead) -> None:
        self.schema = self._job.schema(self._job.options.dtypes)
        self._progress, self._count = progress, progress.batches
        self._pending: list[ReadStep] = []
        self._answered = False
        self._started, self._clock = time.time(), time.monotonic()
        self._stored_at = self._clock

    def _resume(self, stored: StagedRead) -> None:
        with self._database.transaction():
            is_whole = self._books.cut_stage(stored.batches)
        if not is_whole:
            raise _PositionRefused("its pages are gone.")
        self._reset(replace(stored, stalls=0))
        self._observe(self.batches())
        log.info("Going on after %s stored rows.", f"{stored.rows:,}")
        try:
            self._read(stored.checkpoint)
        except IncompleteReadError as problem:
            # The rows may have shifted since, so that the two parts don't add up.
            raise _PositionRefused(problem) from None
        except (RequestError, ParseError) as problem:
            if self._answered:
                raise
            status = getattr(problem, "status", 200)
            if status is None or status in _NOT_ABOUT_THE_POSITION:
                raise
            stored.stalls += 1
            if status >= 500 and stored.stalls < _MOST_STALLS:
                raise
            raise _PositionRefused(problem) from None
        self.resumed = True

    def _read(self, checkpoint: dict[str, Any] | None) -> None:
        self.reading = self._job.reading(self._mark, resume=checkpoint, on_page=self._note_time)
        with self.reading:
            try:
                for step in self.reading.steps(most_pages=1):
                    if checkpoint and not self._answered:
                        self._check_position(checkpoint["ledger"], step)
                    self._answered = True
                    self._add(step)
            except (RequestError, ParseError, KeyboardInterrupt):
                with contextlib.suppress(RestConnectorError):
                    self._store()
                raise
            self._store()

    def _check_position(self, stored: dict[str, Any], first: ReadStep) -> None:
        position, ledger = stored["position"] or {}, self.reading.ledger
        if not position or ledger is None:
            return
        is_blank = not any(batch.rows for batch in first.batches)
        if is_blank and ledger.position is None and not self._was_at_end(position, ledger):
            raise _PositionRefused("it gave no rows.")
        # Counted from the start, it misses rows after a deletion, and repeats some after an insert.
        before, now = stored["latest_total"], ledger.latest_total
        counts = position.keys() & {"page", "offset"} or _NUMBERED_LINK.search(
            position.get("link", "")
        )
        if counts and before and now and (now < before or (now > before and not self._job.key)):
            raise _PositionRefused(f"the total went from {before:,} to {now:,}, so rows moved.")

    def _was_at_end(self, position: Position, ledger: PaginationState) -> bool:
        """A position that has expired may get an empty page or a 404, and so pass for the end."""
        if ledger.total_confirms or self._job.pages_by_key:
            return True
        is_numbered = bool(position.keys() & {"page", "offset"})
        return is_numbered and (ledger.last_was_short or ledger.rows == ledger.last_size)

    def _add(self, step: ReadStep) -> None:
        if step.checkpoint is None:
            # Its rows must not share a batch with rows that a checkpoint covers.
            self._store()
        self._pending.append(step)
        if (
            len(self._pending) >= min(_MOST_PAGES, self._count // 2)
            or sum(batch.rows for step in self._pending for batch in step.batches) >= _MOST_ROWS
            or time.monotonic() - self._stored_at >= _MOST_SECONDS
        ):
            self._store()

    def _store(self) -> None:
        steps, self._pending = self._pending, []
        batches = list(_joined([batch for step in steps for batch in step.batches]))
        if not batches and not (steps and steps[-1].checkpoint):
            return
        self._observe(batches)
        progress, count = self._progress, self._count + len(batches)
        if checkpoint := steps[-1].checkpoint:
            progress = replace(
                progress, batches=count, rows=self.schema.rows, checkpoint=checkpoint
            )
        with self._database.transaction():
            if not self._count:
                self._books.cut_stage(0)
            for number, batch in enumerate(batches, self._count):
                self._books.stage(number, batch)
            replace(self._state, progress=progress).write(self._books)
        self._state.progress = self._progress = progress
        self._count, self._stored_at = count, time.monotonic()

    def _observe(self, batches: Iterable[Batch]) -> None:
        try:
            for batch in batches:
                self.schema.observe(batch)
        except (ConfigError, ParseError):
            self.is_spoiled = True
            raise

    def _note_time(self, response: HttpResponse, seen: object) -> None:
        """The Date of the first response, less the time that the response took to come."""
        if self._progress.began is None:
            try:
                date = zoned(email.utils.parsedate_to_datetime(response.headers.get("Date", "")))
                self._progress.began = date.timestamp() - (time.monotonic() - self._clock)
            except (ValueError, OverflowError):
                self._progress.began = self._started


def _joined(batches: list[Batch]) -> Iterator[Batch]:
    """Neighbours of one shape as one batch, since each batch costs time for each column."""

    def shape(batch: Batch) -> list[tuple[Any, pa.DataType]]:
        return [(key, cells.type) for key, cells in (batch.columns | batch.parents).items()]

    for _, group in groupby(batches, shape):
        first, *others = alike = list(group)
        yield (
            first
            if not others
            else Batch(
                sum(batch.rows for batch in alike),
                first.source,
                {key: pa.concat_arrays([b.columns[key] for b in alike]) for key in first.columns},
                {key: pa.concat_arrays([b.parents[key] for b in alike]) for key in first.parents},
            )
        )
