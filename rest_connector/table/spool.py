"""Holds a read's batches on disk until its types are known."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.exact_json import encode
from rest_connector.formats import JsonRecords, PageReader, parse
from rest_connector.formats.encoding import spool
from rest_connector.table.batch import Batch
from rest_connector.table.flatten import Gatherer
from rest_connector.table.frame import to_frame
from rest_connector.table.json_column import Lists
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


@contextlib.contextmanager
def read_file(
    file: IO[bytes],
    content_type: str,
    parsing: ResponseFields,
    *,
    lists: Lists = "json",
    dtypes: Mapping[str, str] | None = None,
) -> Iterator[Spooled]:
    """`file` must be seekable. The report names skipped title lines and ambiguous columns."""
    reader, gatherer = PageReader(parsing), Gatherer()
    with contextlib.closing(Spooled(Schema(parsing, dtypes, lists))) as spooled:
        for records in reader.read(parse(file, content_type, parsing)).pieces():
            gatherer.add(records)
            for batch in gatherer.take():
                spooled.add(batch)
        spooled.report = {
            "format": reader.layout.format,
            "skipped_lines": reader.layout.skipped_lines,
            "ambiguous_columns": spooled.types.ambiguous,
        }
        yield spooled


def frame_of(records: Sequence[Any]) -> pd.DataFrame:
    """Plain data, or JSON text as `msgspec.Raw`, flattened and typed as a JSON response would be."""
    gatherer, schema = Gatherer(), Schema(ResponseFields(), lists="python")
    gatherer.add(JsonRecords(list(map(encode, records))))
    batches = gatherer.take()
    for batch in batches:
        schema.observe(batch)
    return to_frame(schema.table(batches))
