"""Splits more rows than memory holds, so that equal texts can be found one bucket at a time."""

import contextlib
import tempfile
import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

_BUCKETS = 64
_ROWS_HELD = 32_000


class Buckets:
    """Rows with the same text in the first column of `schema` are in the same bucket."""

    def __init__(self, schema: pa.Schema, closing: contextlib.ExitStack) -> None:
        self._schema = schema
        self._file = closing.enter_context(tempfile.SpooledTemporaryFile(1 << 20))  # noqa: SIM115
        # Of each bucket: the start and size of its pieces in the file.
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(_BUCKETS)]
        self._held: list[pa.RecordBatch] = []
        self._held_rows = 0

    def add(self, *columns: pa.Array) -> None:
        """Not after the buckets were read."""
        self._held.append(pa.record_batch(list(columns), self._schema.names).cast(self._schema))
        self._held_rows += len(columns[0])
        if self._held_rows >= _ROWS_HELD:
            self._store()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """Every bucket, always in the same order. Its rows are in the order they were added."""
        self._store()
        empty = pa.RecordBatch.from_pylist([], self._schema)
        for pieces in self._pieces:
            batches = []
            for start, size in pieces:
                self._file.seek(start)
                batches.append(pa.ipc.read_record_batch(self._file.read(size), self._schema))
            yield pa.concat_batches(batches) if batches else empty

    def _store(self) -> None:
        held, self._held, self._held_rows = self._held, [], 0
        if not held:
            return
        rows = pa.concat_batches(held)
        texts = rows[0].cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        numbers = np.fromiter(map(zlib.crc32, texts), np.uint32, len(texts)) % _BUCKETS
        rows, start = rows.take(np.argsort(numbers.astype(np.uint8), kind="stable")), 0
        for pieces, count in zip(self._pieces, np.bincount(numbers).tolist(), strict=False):
            if count:
                piece = rows.slice(start, count).serialize()
                pieces.append((self._file.tell(), self._file.write(piece)))
                start += count
