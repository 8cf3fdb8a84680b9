"""A file's rows, kept in pieces in a temporary file, to be read more than once in flat memory."""

import bisect
import itertools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from rest_connector.exact_json import exact_values
from rest_connector.formats.encoding import spool

_PIECE_ROWS = 10_000
_PIECE_BYTES = 4 << 20


class StoredRows:
    """A piece is a table of `schema`. Without one it is JSON Lines, and comes back as records."""

    def __init__(self, pieces: Iterable[Any], schema: pa.Schema | None = None) -> None:
        self.schema = schema
        self._file = spool()
        weakref.finalize(self, self._file.close)
        self._starts, self._offsets = [0], [0]
        self._cached: tuple[int, Any] = (-1, None)
        names = dict.fromkeys(schema.names if schema else ())
        for piece in pieces:
            if schema is None:
                records = _records(piece)
                names |= dict.fromkeys(itertools.chain.from_iterable(records))
                self._add(piece, len(records))
            else:
                step = rows_like(piece)
                for start in range(0, piece.num_rows, step):
                    part = piece.slice(start, min(step, piece.num_rows - start))
                    self._add(_serialized(part), part.num_rows)
        self.names = list(names)

    def __len__(self) -> int:
        return self._starts[-1]

    def pieces(self) -> Iterator[Any]:
        return map(self._piece, range(len(self._starts) - 1))

    def lazily(self) -> Iterator[Any]:
        """Tables or records, as `write` and `push` take them."""
        for piece in self.pieces():
            yield from piece if self.schema is None else [self._joined([piece])]

    def spans(self) -> Iterator[range]:
        """The positions of each piece's rows. However long the rows are, a piece fits in memory."""
        return filter(None, itertools.starmap(range, itertools.pairwise(self._starts)))

    def whole(self) -> Any:
        return self._joined(self.pieces())

    def take(self, positions: Iterable[int]) -> Any:
        """These rows, as a table or a list of records."""
        parts = []
        for after, own in itertools.groupby(positions, lambda n: bisect.bisect(self._starts, n)):
            piece, offsets = self._piece(after - 1), [n - self._starts[after - 1] for n in own]
            if offsets == list(range(offsets[0], offsets[-1] + 1)):
                parts.append(piece[offsets[0] : offsets[-1] + 1])
            elif self.schema is None:
                parts.append([piece[n] for n in offsets])
            else:
                parts.append(piece.take(offsets))
        return self._joined(parts)

    def _add(self, content: Any, rows: int) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(content))
        self._starts.append(len(self) + rows)

    def _piece(self, number: int) -> Any:
        if self._cached[0] != number:
            self._file.seek(start := self._offsets[number])
            content = self._file.read(self._offsets[number + 1] - start)
            is_text = self.schema is None
            piece = _records(content) if is_text else pa.ipc.open_stream(content).read_all()
            self._cached = number, piece
        return self._cached[1]

    def _joined(self, parts: Iterable[Any]) -> Any:
        if self.schema is None:
            return list(itertools.chain.from_iterable(parts))
        batches = [batch for part in parts for batch in part.to_batches()]
        return pa.Table.from_batches(batches, self.schema)


def rows_in_a_piece(rows: int, size: int) -> int:
    """For rows of which so many take `size` bytes."""
    return max(1, min(_PIECE_ROWS, _PIECE_BYTES * rows // max(1, size)))


def rows_like(table: pa.Table | pa.RecordBatch) -> int:
    """How many such rows go in a piece. Their categories don't count: each piece has them all."""
    return rows_in_a_piece(table.num_rows - 1, table.nbytes - table.slice(0, 1).nbytes)


def _records(lines: bytes) -> list[dict[str, Any]]:
    return [item if isinstance(item, dict) else {"value": item} for item in exact_values(lines)]


def _serialized(rows: pa.Table | pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write(rows)
    return sink.getvalue()
