"""Every row's outcome: tracked while a write runs, and reported when it ends.

An outcome takes one byte, and only failed rows stay in memory. Tables are built on demand.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rest_connector.errors import RestConnectorError
from rest_connector.exact_json import exact_values
from rest_connector.table.frame import REPORT
from rest_connector.write.row_batch import ACCEPTED, OUTCOMES, BatchOutcome, FailedRow, RowOutcome
from rest_connector.write.serialize.blocks import Block

_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
_ACCEPTED, _REJECTED, _UNKNOWN, _NOT_SENT, _WAITING, _IN_FLIGHT = range(6)
_AT_THE_END = bytes.maketrans(bytes([_WAITING, _IN_FLIGHT]), bytes([_NOT_SENT, _UNKNOWN]))
# Rows are a first position and a count, or a list of positions.
_LINE = msgspec.msgpack.Decoder(tuple[int, int | list[int], int | None, list[RowOutcome]])
_NO_RESPONSE = "The write was stopped before the response came."
_NULLABLE = {bool: "boolean", int: "Int64", float: "Float64", str: "string"}

Rows = pd.DataFrame | list[Mapping[Any, Any]]


class OutcomeTracker:
    """Safe for several threads. After `close`, late updates change nothing."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.decided = 0
        self.failed: list[Rows] = []
        self.failed_positions: list[int] = []
        self.throttled: list[int] = []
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

    def set_in_flight(self, positions: Sequence[int], in_flight: bool = True) -> bool:
        """False if the write is over, and these rows are already reported."""
        code = _IN_FLIGHT if in_flight else _WAITING
        with self._lock:
            if not self._closed:
                self._set_codes(positions, bytes([code]) * len(positions))
            return not self._closed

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
                if outcome.throttled:
                    each = (positions[n] for n in outcome.throttled)
                    self.throttled += positions if len(row_outcomes) == 1 else each
                if failure and (self.first_failure is None or failure[0] < self.first_failure[0]):
                    self.first_failure = failure
                self._outcomes.write(len(line).to_bytes(8) + line)
        return failure

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.codes = self.codes.translate(_AT_THE_END)
            self._release()

    def batch_outcomes(self) -> Iterator[tuple[slice | list[int], BatchOutcome]]:
        with self._lock:
            self._outcomes.seek(0)
            while size := self._outcomes.read(8):
                line = self._outcomes.read(int.from_bytes(size))
                first, rows, status, row_outcomes = _LINE.decode(line)
                positions = slice(first, first + rows) if isinstance(rows, int) else rows
                yield positions, BatchOutcome(status, row_outcomes)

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


@dataclass(frozen=True)
class Preview:
    """A request that a dry run would send, with secrets masked."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def __str__(self) -> str:
        head = [f"{self.method} {self.url}", *(f"{n}: {v}" for n, v in self.headers.items())]
        return "\n".join([*head, "", self.text]).rstrip()


class WriteResult:
    """Every row's outcome: counted in `accepted`, `rejected`, `unknown` and `not_sent`.

    `requests` is what a dry run would send, with secrets masked; it is empty otherwise.
    """

    def __init__(self, tracker: OutcomeTracker, requests: Sequence[Preview]) -> None:
        tracker.close()
        self._tracker = tracker
        counts = map(tracker.codes.count, _CODES.values())
        self.accepted, self.rejected, self.unknown, self.not_sent = counts
        self.requests = list(requests)
        # The positions of the rows whose last attempt met a rate limit.
        self.throttled = sorted(tracker.throttled)

    @property
    def ok(self) -> bool:
        """Whether every row was accepted."""
        return not (self.rejected or self.unknown or self.not_sent)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """`outcome`, `status`, `error` and the `response.*` columns, with the input's index."""
        from rest_connector.table.frame import frame_of

        codes = np.frombuffer(self._tracker.codes, np.uint8)
        # Each row points at an entry of these lists, which the rows of a batch may share.
        # The first two entries are for rows that have no recorded outcome.
        entry_of = (codes == _UNKNOWN).astype(np.int64)
        statuses: list[int | None] = [None, None]
        errors: list[str | None] = [None, _NO_RESPONSE]
        responses: list[Mapping[str, Any]] = [{}, {}]
        for rows, (status, recorded, *_) in self._tracker.batch_outcomes():
            entry_of[rows] = np.arange(len(errors), len(errors) + len(recorded))
            statuses += [status] * len(recorded)
            errors += [row.error for row in recorded]
            responses += [exact_values(row.response or b"{}")[0] for row in recorded]
        columns = {"status": pd.array(statuses, "Int64"), "error": pd.array(errors, "string")}
        frame = pd.DataFrame(columns)
        if any(responses):
            frame = pd.concat([frame, frame_of(responses).add_prefix("response.")], axis=1)
        frame = frame.take(entry_of).reset_index(drop=True)
        frame.insert(0, "outcome", pd.Series(pd.array(OUTCOMES, "string").take(codes)))
        return frame.set_axis(self._tracker.index())

    @cached_property
    def failed_rows(self) -> pd.DataFrame:
        """The rejected and unsent rows, as they were given. Never the unknown ones."""
        positions = np.array(self._tracker.failed_positions, np.int64)
        frame = _concat_exactly([_frame(rows) for rows in self._tracker.failed])
        frame = frame.set_axis(self._tracker.index().take(positions))
        if all(isinstance(rows, list) for rows in self._tracker.failed):
            frame.attrs[REPORT] = {"from_mappings": True}
        in_order = (np.diff(positions) > 0).all()
        return frame if in_order else frame.take(np.argsort(positions))

    def __str__(self) -> str:
        return (
            f"{self.accepted:,} accepted, {self.rejected:,} rejected, "
            f"{self.unknown:,} unknown, {self.not_sent:,} not sent"
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{outcome}={getattr(self, outcome)}" for outcome in OUTCOMES)
        return f"WriteResult({counts})"

    def __getstate__(self) -> dict[str, Any]:
        tables = {"outcomes": self.outcomes, "failed_rows": self.failed_rows}
        return {name: value for name, value in vars(self).items() if name != "_tracker"} | tables


def _frame(rows: Rows) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows.reset_index(drop=True)
    names = dict.fromkeys(chain.from_iterable(rows))
    columns = {name: exact_column([_cell(row, name) for row in rows]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)))


def _cell(row: Mapping[Any, Any], name: Any) -> Any:
    """NA for an absent key and None for a null, so that the row is sent again as it was."""
    value = row.get(name, pd.NA)
    return None if name in row and pd.api.types.is_scalar(value) and pd.isna(value) else value


def exact_column(values: list[Any]) -> "pd.Series[Any]":
    kinds = set(map(type, values)) - {type(pd.NA)}
    fits = kinds != {int} or all(value is pd.NA or abs(value) < 2**63 for value in values)
    kind = _NULLABLE.get(kinds.pop()) if len(kinds) == 1 and fits else None
    try:
        return pd.Series(values, dtype=kind or object)
    except UnicodeError:
        return pd.Series(values, dtype=object)


def _concat_exactly(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Where frames disagree on a column's type, `concat` alone would round large integers."""
    if len(frames) < 2:
        return frames[0] if frames else pd.DataFrame()
    names = dict.fromkeys(chain.from_iterable(frame.columns for frame in frames))
    for name in names:
        if len({frame[name].dtype if name in frame else "absent" for frame in frames}) > 1:
            for frame in frames:
                frame[name] = frame[name].astype(object) if name in frame else None
    return pd.concat(frames, ignore_index=True)[list(names)]
