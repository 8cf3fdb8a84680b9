"""Holds a read's batches on disk until its types are known."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rest_connector.formats.encoding import spool
from rest_connector.table.batch import Batch
from rest_connector.table.schema import Schema


class Spooled:
    """A table in flat memory: `add` every batch, then take `schema` and `batches()`."""

    def __init__(self, types: Schema) -> None:
        self.types = types
        self.report: dict[str, Any] = {}
        self._file = spool()
        self._sizes: list[int] = []

    def add(self, batch: Batch) -> None:
        self.types.observe(batch)
        self._sizes.append(self._file.write(batch.to_bytes()))

    @property
    def schema(self) -> pa.Schema:
        return self.types.arrow

    @property
    def rows(self) -> int:
        return self.types.rows

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Can be run through more than once."""
        at = row = 0
        for size in self._sizes:
            self._file.seek(at)
            batch = Batch.from_bytes(self._file.read(size))
            yield self.types.convert(batch, row)
            at, row = at + size, row + batch.rows

    def close(self) -> None:
        self._file.close()
