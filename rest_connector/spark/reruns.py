"""Sends a partition once, however often Spark runs its task.

Attempts at one partition take turns through the coordinator. Each leaves a note there before it
sends and when it ends. The next attempt decides by that note:

    The earlier attempt            This one
    finished, with the same rows   sends nothing, and returns the earlier result
    failed on a rejected row       raises the same error
    broke off, with the same rows  sends again if the method is idempotent or has keys, else raises
    had other rows                 sends again if the method is idempotent, else raises
"""

import contextlib
import hashlib
import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, RestConnectorError, WriteError
from rest_connector.spark.columns import ColumnMetadata, restored
from rest_connector.spark.coordinator import CoordinatorUnreachable, Link
from rest_connector.spark.failed_rows import FailedRows
from rest_connector.spark.job import SparkJob
from rest_connector.write import WriteResult, write
from rest_connector.write.outcomes import after_rerun, has_safe_keys, is_final, is_idempotent
from rest_connector.write.row_batch import NOT_SENT

_LONGEST_ERROR = 10_000
_DIGEST_SIZE = 16
_ROWS_AT_ONCE = 10_000


class Note(NamedTuple):
    """What an attempt tells the coordinator: before it sends, and again when it ends."""

    fingerprint: str
    # Once every row has an outcome: how many went to failed_rows_path.
    failed: int | None = None
    error: str = ""
    # The server refused a row, or a row can't be sent, so another attempt would end the same.
    is_final: bool = False


@dataclass(frozen=True)
class TaskAttempt:
    """`number` is Spark's, from 0. A retried stage resets it, so the note decides."""

    job: SparkJob
    partition: int
    number: int
    metadata: ColumnMetadata
    failed_rows: FailedRows | None

    @property
    def name(self) -> str:
        return f"{self.job.name}-{self.partition:05}"

    def send(self, rows: pa.Table) -> int:
        """Returns the number of rows that went to failed_rows_path."""
        fingerprint, order = _fingerprint(rows)
        settings, link = self.job.settings, None
        try:
            link = Link(self.job.coordinator)
        except CoordinatorUnreachable:
            if not is_idempotent(settings):
                raise
        if link is None:
            return self._deliver(rows, order, is_rerun=self.number > 0)
        with contextlib.closing(link):
            # Waits for any attempt that is still sending, as under speculation.
            left = link.ask("claim", self.name)
            earlier = Note(*left) if left else None
            same_rows = earlier is not None and earlier.fingerprint == fingerprint
            if earlier and same_rows and earlier.failed is not None:
                return earlier.failed
            if earlier and earlier.is_final:
                raise WriteError(earlier.error)
            if not is_idempotent(settings) and (earlier or (self.number and len(rows))):
                self._check_rerun(earlier, same_rows)
            link.ask("note", note := Note(fingerprint))
            try:
                failed = self._deliver(rows, order, is_rerun=earlier is not None)
                note = Note(fingerprint, failed)
                return failed
            except RestConnectorError as error:
                note = Note(fingerprint, None, str(error)[:_LONGEST_ERROR], is_final(error))
                raise
            finally:
                # Without this note, the first still keeps a rerun from sending twice.
                with contextlib.suppress(CoordinatorUnreachable):
                    link.ask("note", note)

    def _check_rerun(self, earlier: Note | None, same_rows: bool) -> None:
        if not has_safe_keys(self.job.settings):
            method = self.job.settings.endpoint.method
            why = f"{method} without idempotency keys could send its rows twice."
            hint = "Set `idempotency_header` if the API takes one, "
            hint += "or `idempotent=True` if a repeat is harmless."
        elif earlier and not same_rows:
            why = "it has other rows than before, so the server can't spot repeats by their keys."
            hint = "Make the input repeatable: write from stored files, or after checkpoint(), "
            hint += "and without rand(), uuid() or the current time."
        else:
            return
        if earlier is None:
            before = "The attempt before it sent nothing either; Spark's log says why it failed."
        elif earlier.failed is not None:
            before = "An earlier attempt sent all the rows that it had."
        else:
            cause = earlier.error or "Spark's log says why."
            before = f"An earlier attempt failed, and some of its rows may have arrived. {cause}"
        detail = f"Spark ran partition {self.partition} again, and this attempt sent nothing: {why}"
        raise WriteError(f"{detail}\n{before}", hint=hint, kind="rerun")

    def _deliver(self, rows: pa.Table, order: pa.Array, *, is_rerun: bool) -> int:
        if not len(rows):
            return 0
        settings, failed_rows = self.job.settings, self.failed_rows
        keys = RepeatableKeys(self.name) if has_safe_keys(settings) else None
        if keys and settings.sending.send_mode == "batch":
            rows = rows.take(order)  # So that each attempt makes the same batches.
        try:
            if failed_rows:
                failed_rows.check(self.name)
            with self.job.session() as session:
                table = restored(rows, self.metadata)
                on_error = "continue" if failed_rows else "raise"
                result = write(settings, session, table, on_error=on_error, keys=keys)
            if failed_rows and not result.ok:
                self._save_failed(failed_rows, rows, result, is_rerun)
        except RestConnectorError as error:
            error.at(f"Partition {self.partition}")
            raise
        return len(rows) - result.accepted

    def _save_failed(
        self, failed_rows: FailedRows, rows: pa.Table, result: WriteResult, is_rerun: bool
    ) -> None:
        outcomes = result.outcomes
        saved = after_rerun(outcomes, result.throttled) if is_rerun else outcomes
        failed_rows.save(self.name, rows, saved)
        # Refused credentials, or a server that is down, are no fault of the rows.
        not_tried = (outcomes["outcome"] == NOT_SENT) | (outcomes["status"] == 401).fillna(False)
        if not_tried.any():
            errors = outcomes["error"][not_tried].dropna()
            raise WriteError(
                f"Not every row could be sent. {errors.iloc[0] if len(errors) else ''}\n"
                f"Rows: {result}. Those that weren't accepted are in {failed_rows}.",
                result=result,
            )


class RepeatableKeys:
    """Makes a key from the partition, the request's content, and its place among equal ones."""

    def __init__(self, partition: str) -> None:
        self._partition = partition.encode()
        self._copies: Counter[bytes] = Counter()
        self._lock = threading.Lock()

    def __call__(self, positions: Sequence[int], digests: Sequence[bytes]) -> str:
        content = _digest(b"".join(digests))
        if len(positions) > 1:
            # The halves of a split batch go out in any order, but their rows' positions are fixed.
            place = f"from {positions[0]}"
        else:
            with self._lock:
                self._copies[content] += 1
                place = f"copy {self._copies[content]}"
        return str(uuid.UUID(bytes=_digest(self._partition + content + place.encode()), version=4))


def _fingerprint(table: pa.Table) -> tuple[str, pa.Array]:
    """A digest that doesn't depend on the rows' order, and their order by their own digests."""
    batches = table.to_batches(_ROWS_AT_ONCE)
    digests = pa.chunked_array(map(_digests, batches), pa.binary(_DIGEST_SIZE))
    order = pc.sort_indices(digests)
    whole = hashlib.sha256()
    for chunk in digests.take(order).chunks:
        whole.update(chunk.buffers()[1][: len(chunk) * _DIGEST_SIZE])
    return whole.hexdigest(), order


def _digests(batch: pa.RecordBatch) -> pa.Array:
    columns = []
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        try:
            columns.append(cells.to_pylist())
        except MemoryError:  # Arrow's is an ArrowException too.
            raise
        except (ValueError, OverflowError, pa.ArrowException) as problem:
            detail = f"Column {name!r} has a value that can't be sent: {problem}"
            raise ConfigError(detail) from None
    rows = zip(*columns, strict=True) if columns else [()] * batch.num_rows
    return pa.array([_digest(ascii(row).encode()) for row in rows], pa.binary(_DIGEST_SIZE))


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_SIZE).digest()
