"""Holds batches until their types are known: on disk for a read, or in memory for a few."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.exact_json import encode
from rest_connector.formats import JsonRecords
from rest_connector.formats.encoding import spool
from rest_connector.table.batch import Batch
from rest_connector.table.flatten import Gatherer
from rest_connector.table.frame import to_frame
from rest_connector.table.schema import Schema


class Spooled:
    """A table of any size in constant memory: `add` every batch, then take `batches()`."""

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
        """Can be called more than once."""
        at = row = 0
        for size in self._sizes:
            self._file.seek(at)
            batch = Batch.from_bytes(self._file.read(size))
            yield self.types.convert(batch, row)
            at, row = at + size, row + batch.rows

    def close(self) -> None:
        self._file.close()


def frame_of(records: Sequence[Any]) -> pd.DataFrame:
    """Flattens and types plain data, or JSON text as `msgspec.Raw`, as a read would."""
    gatherer, schema = Gatherer(), Schema(ResponseFields(), lists="python")
    gatherer.add(JsonRecords(list(map(encode, records))))
    batches = gatherer.take()
    for batch in batches:
        schema.observe(batch)
    return to_frame(schema.table(batches))
