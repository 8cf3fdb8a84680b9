"""Checks and encodes the input. Encoding is the check, so what passes can be sent."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse, islice
from typing import Any

from rest_connector.errors import ConfigError, WriteError
from rest_connector.messages import nearest
from rest_connector.write.echoes import could_seem_a_failure, is_named_like_a_sign
from rest_connector.write.outcomes import restate
from rest_connector.write.row_batch import RowBatch
from rest_connector.write.row_requests import RowRequests
from rest_connector.write.serialize import (
    Block,
    Cells,
    RowSource,
    Unsendable,
    drawn_before,
    flat_rows,
)
from rest_connector.write.tracker import OutcomeTracker

_CELLS_AT_ONCE = 100_000
# Beyond this, a checked table is encoded again as it is sent.
_BYTES_KEPT = 192 << 20
_NO_VALUES: Mapping[str, Any] = {}


class SourceError(WriteError):
    """The iterable that gives the rows raised."""


class Input:
    """Gives the rows as batches of any size."""

    def __init__(
        self,
        source: RowSource,
        requests: RowRequests,
        tracker: OutcomeTracker,
        *,
        result_key: str | None,
        with_digests: bool,
    ) -> None:
        self.total = source.total
        self._source, self._requests, self._tracker = source, requests, tracker
        self._encoder = requests.encoder
        self._needed = [*requests.columns, *filter(None, [result_key])]
        self._with_digests = with_digests
        self._checked: list[tuple[Block, int, range, RowBatch | None]] = []
        self._fingerprint = hashlib.sha256()

    @property
    def fingerprint(self) -> bytes:
        """Of the rows that have been checked so far."""
        return self._fingerprint.digest()

    def check(self) -> None:
        """Refuses a table or list with a row that can't be sent. Lazy rows are left alone."""
        if self.total is None:
            return
        blocks = self._source.blocks
        self._encoder.expect(list(dict.fromkeys(name for block in blocks for name in block.names)))
        kept = 0
        for block in blocks:
            first = self._tracker.add(block)
            for part, batch in self._encode_block(block, first):
                if not self._encoder.has_fields:  # An open file can be read only once.
                    kept += sum(map(len, filter(None, batch.records))) + 100 * len(batch)
                self._checked.append((block, first, part, batch if kept < _BYTES_KEPT else None))

    def __iter__(self) -> Iterator[RowBatch]:
        self._checked.reverse()
        while self._checked:
            block, first, part, batch = self._checked.pop()
            yield batch or self._encode_part(block, first, part)
        if self.total is None:
            for block in self._draw_blocks(self._source.blocks):
                first = self._tracker.add(block)
                if block.size:
                    self._encoder.expect(block.names)
                for _, batch in self._encode_block(block, first):
                    yield batch

    def _draw_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        try:
            yield from blocks
        except (Exception, KeyboardInterrupt) as problem:
            if drawn := drawn_before(problem):
                self._tracker.add(drawn)
            if isinstance(problem, ConfigError | KeyboardInterrupt):
                raise
            said = f"{type(problem).__name__}: {problem}"
            raise SourceError(f"The source of the rows failed with {said}") from problem

    def _encode_block(self, block: Block, first: int) -> Iterator[tuple[range, RowBatch]]:
        step = max(1, _CELLS_AT_ONCE // max(1, len(block.names)))
        for start in range(0, block.size, step):
            part = range(start, min(start + step, block.size))
            batch = self._encode_part(block, first, part)
            self._fingerprint.update(b"".join(batch.digests))
            yield part, batch

    def _encode_part(self, block: Block, first: int, part: range) -> RowBatch:
        positions = list(range(first + part.start, first + part.stop))
        try:
            cells = block.cells(part.start, part.stop, self._encoder.takes_uploads)
            batch = RowBatch(
                positions, self._encoder.records(cells), self._watched_values(block, cells)
            )
            if self._encoder.takes_uploads:
                flat_rows.check_uploads(batch.records)
        except Unsendable as refusal:
            row = self._tracker.describe(positions[refusal.row])
            column = "" if refusal.column is None else f", column {refusal.column!r},"
            end = "" if refusal.problem.endswith((".", "?")) else "."
            raise ConfigError(f"{row}{column} {refusal.problem}{end}") from None
        if self._requests.columns:
            for position, values in zip(positions, batch.values, strict=True):
                try:
                    self._requests.check(values)
                except ConfigError as error:
                    row = self._tracker.describe(position)
                    raise restate(error, ConfigError, f"{row} can't be sent. ") from None
        if self._with_digests:
            batch.digests = list(map(self._requests.digest, batch.records))
        if not self._requests.needs_body(block.names):
            batch.records = [None] * len(batch)
        return batch

    def _watched_values(self, block: Block, cells: Cells) -> list[Mapping[str, Any]]:
        names = block.names
        # Kept so that a server's echo of such a column isn't taken for its report.
        signs = ((name, cells.column(name)) for name in filter(is_named_like_a_sign, names))
        columns = dict(sign for sign in signs if could_seem_a_failure(*sign))
        if columns:
            # One ordinary column too, which an echo would have and a report wouldn't.
            for name in islice(filterfalse(is_named_like_a_sign, names), 1):
                columns[name] = cells.column(name)
        for name in self._needed:
            if name not in names and not any(name.startswith(f"{other}.") for other in names):
                user = f"{{{{{name}}}}}" if name in self._requests.columns else "result_key"
                raise Unsendable(f"has no column {name!r} for {user}.{nearest(name, names)}")
            columns[name] = _column_at(cells, name)
        if not columns:
            return [_NO_VALUES] * cells.size
        return list(Cells(cells.size, columns).rows())


def _column_at(cells: Cells, name: str) -> list[Any]:
    """The column, or the key that a dotted name reaches inside a column of objects."""
    if name in cells.names or "." not in name:
        return cells.column(name)
    parent, _, key = name.rpartition(".")
    return [item.get(key) if isinstance(item, dict) else None for item in _column_at(cells, parent)]
