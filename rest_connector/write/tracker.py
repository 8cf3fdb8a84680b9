"""Keeps every row's outcome while a write runs, in one byte. Only failed rows stay in memory."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rest_connector.errors import RestConnectorError
from rest_connector.write.row_batch import ACCEPTED, OUTCOMES, BatchOutcome, FailedRow, RowOutcome
from rest_connector.write.serialize import Block

_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
_ACCEPTED, _REJECTED, _UNKNOWN, _NOT_SENT, _WAITING, _IN_FLIGHT = range(6)
_AT_THE_END = bytes.maketrans(bytes([_WAITING, _IN_FLIGHT]), bytes([_NOT_SENT, _UNKNOWN]))
# Rows are a first position and a count, or a list of positions.
_LINE = msgspec.msgpack.Decoder(tuple[int, int | list[int], int | None, list[RowOutcome]])

Rows = pd.DataFrame | list[Mapping[Any, Any]]


class OutcomeTracker:
    """Safe for several threads. After `close`, late updates change nothing."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.decided = 0
        self.failed: list[Rows] = []
        self.failed_positions: list[int] = []
        # The earliest row that wasn't accepted.
        self.first_failure: FailedRow | None = None
        self._held: list[tuple[int, Block]] = []
        self._indexes: list[tuple[int, pd.Index[Any]]] = []
        self._closed = False
        self._lock = threading.Lock()
        self._outcomes = tempfile.SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        weakref.finalize(self, self._outcomes.close)

    def add(self, block: Block) -> int:
        """Gives the position of the block's first row."""
        with self._lock:
            self._release()
            first = len(self.codes)
            self.codes += bytes([_WAITING]) * block.size
            self._held.append((first, block))
            if block.index is not None and not _is_default_index(block.index, first):
                self._indexes.append((first, block.index))
            return first

    def set_in_flight(self, positions: Sequence[int]) -> bool:
        """False if the write is over, and these rows are already reported as unsent."""
        with self._lock:
            if not self._closed:
                self._set_codes(positions, bytes([_IN_FLIGHT]) * len(positions))
            return not self._closed

    def set_waiting(self, positions: Sequence[int]) -> None:
        with self._lock:
            if not self._closed:
                self._set_codes(positions, bytes([_WAITING]) * len(positions))

    def record(self, positions: Sequence[int], outcome: BatchOutcome) -> FailedRow | None:
        """Gives the first of these rows that wasn't accepted."""
        row_outcomes, size = outcome.rows, len(positions)
        codes = bytes([_CODES[row.outcome] for row in row_outcomes]) * (size // len(row_outcomes))
        rows = size if positions[-1] - positions[0] + 1 == size else positions
        line = msgspec.msgpack.encode((positions[0], rows, outcome.status, row_outcomes))
        failure = None
        if codes.count(_ACCEPTED) < size:
            pairs = zip(positions, row_outcomes, strict=False)
            position, row = next(pair for pair in pairs if pair[1].outcome != ACCEPTED)
            error = outcome.error or RestConnectorError(row.error or "")
            failure = FailedRow(position, row.outcome, error)
        with self._lock:
            if not self._closed:
                self._set_codes(positions, codes)
                self.decided += size
                if failure and (self.first_failure is None or failure[0] < self.first_failure[0]):
                    self.first_failure = failure
                self._outcomes.write(len(line).to_bytes(8) + line)
        return failure

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.codes = self.codes.translate(_AT_THE_END)
            self._release()

    def count(self, outcome: str) -> int:
        return self.codes.count(_CODES[outcome])

    def batch_outcomes(self) -> Iterator[tuple[slice | list[int], BatchOutcome]]:
        with self._lock:
            self._outcomes.seek(0)
            while size := self._outcomes.read(8):
                first, rows, status, row_outcomes = _LINE.decode(
                    self._outcomes.read(int.from_bytes(size))
                )
                yield (
                    slice(first, first + rows) if isinstance(rows, int) else rows,
                    BatchOutcome(status, row_outcomes),
                )

    def index(self) -> "pd.Index[Any]":
        """The input's own labels, and positions where it has none."""
        parts: list[pd.Index[Any]] = []
        reached = 0
        for first, labels in self._indexes:
            parts += [pd.RangeIndex(reached, first), labels]
            reached = first + len(labels)
        parts.append(pd.RangeIndex(reached, len(self.codes)))
        head, *rest = [part for part in parts if len(part)] or parts[-2:]
        return head.append(rest) if rest and len(head) else head

    def describe(self, position: int) -> str:
        """Counts from 1, as people do, beside the label that `.loc` takes."""
        label: Any = position
        for first, labels in self._indexes:
            if first <= position < first + len(labels):
                label = labels[position - first : position - first + 1].tolist()[0]
        return f"Row {position + 1:,} (index {label!r})"

    def _set_codes(self, positions: Sequence[int], codes: bytes) -> None:
        if positions[-1] - positions[0] + 1 == len(positions):
            self.codes[positions[0] : positions[-1] + 1] = codes
        else:
            for position, code in zip(positions, codes, strict=True):
                self.codes[position] = code

    def _release(self) -> None:
        """Frees each block whose rows are all decided, and keeps only its failed rows."""
        held = []
        for first, block in self._held:
            codes = bytes(self.codes[first : first + block.size])
            if _WAITING in codes or _IN_FLIGHT in codes:
                held.append((first, block))
            elif _REJECTED in codes or _NOT_SENT in codes:
                failed = np.isin(np.frombuffer(codes, np.uint8), (_REJECTED, _NOT_SENT))
                offsets = np.flatnonzero(failed).tolist()
                self._keep(block.take(offsets))
                self.failed_positions += [first + offset for offset in offsets]
            elif not self.failed and self._closed:
                self._keep(block.take([]))  # So that an empty failed_rows has the columns.
        self._held = held

    def _keep(self, rows: Rows) -> None:
        if self.failed and not len(self.failed[-1]):
            self.failed.pop()
        if self.failed and isinstance(rows, list) and isinstance(self.failed[-1], list):
            self.failed[-1] += rows
        else:
            self.failed.append(rows)


def _is_default_index(index: "pd.Index[Any]", first: int) -> bool:
    counts = isinstance(index, pd.RangeIndex) and index.step == 1 and index.start in (0, first)
    return counts and index.name is None
