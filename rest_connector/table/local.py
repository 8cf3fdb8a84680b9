"""Tables from files and from Python data, by the same readers as answers."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import pandas as pd

from rest_connector.config import Parsing
from rest_connector.exact_json import encode
from rest_connector.formats import JsonRecords, PageReader, parse
from rest_connector.table import Gatherer, Lists, Schema, Spooled
from rest_connector.table.frame import to_frame


@contextlib.contextmanager
def read_file(
    file: IO[bytes],
    content_type: str,
    parsing: Parsing,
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
    """Plain data, or JSON text as `msgspec.Raw`, flattened and typed as a JSON answer would be."""
    gatherer, schema = Gatherer(), Schema(Parsing(), lists="python")
    gatherer.add(JsonRecords(list(map(encode, records))))
    batches = gatherer.take()
    for batch in batches:
        schema.observe(batch)
    return to_frame(schema.table(batches))
