"""A read as a DataFrame, an Arrow table, chunks, records, or a spool on disk."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from rest_connector.errors import IncompleteReadError
from rest_connector.exact_json import encode
from rest_connector.formats.plain_records import as_dicts
from rest_connector.read.findings import check_names, log_warnings, report_of, shape_of
from rest_connector.read.reader import Reader
from rest_connector.read.steps import Steps, pieces_of
from rest_connector.table import Batch, Lists, Spooled
from rest_connector.table.frame import REPORT, to_frame

# A read that holds its table anyway can afford larger batches.
_WHOLE_SCALE = 4
# A page that waits to be flattened takes memory beyond that of its rows.
_MOST_PAGES_HELD = 500


def read_frame(reader: Reader) -> pd.DataFrame:
    table, report = _read_whole(reader, "python")
    frame = to_frame(table)
    frame.attrs[REPORT] = report
    return frame


def read_table(reader: Reader) -> pa.Table:
    table, report = _read_whole(reader, "arrow")
    # Replacing the metadata of a table without columns would lose its rows.
    return table.replace_schema_metadata({REPORT: encode(report)}) if table.num_columns else table


def read_chunks(reader: Reader) -> Iterator[pd.DataFrame]:
    """A chunk for each page, or for each few MiB of a large one. The index runs on."""
    schema = reader.schema("python")
    with reader, _empty_partial():
        for step in Steps(reader, most_pages=1):
            first_row = schema.rows
            for batch in step.batches:
                schema.observe(batch)
            if step.batches:
                with schema.for_chunk(step.batches):
                    frame = to_frame(schema.table(step.batches, first_row), first_row)
                    frame.attrs[REPORT] = shape_of(reader, schema)
                yield frame
        check_names(reader, schema)
        log_warnings(reader, schema)


def read_records(reader: Reader) -> Iterator[dict[str, Any]]:
    with reader, _empty_partial():
        for piece in pieces_of(reader):
            yield from as_dicts(piece)
        log_warnings(reader, reader.schema("python"))


@contextlib.contextmanager
def read_spooled(reader: Reader, *, lists: Lists) -> Iterator[Spooled]:
    """The whole read, with its final types, in flat memory."""
    with contextlib.closing(Spooled(reader.schema(lists))) as spooled:
        with reader, _empty_partial():
            for batch in Steps(reader, _MOST_PAGES_HELD).batches():
                spooled.add(batch)
            check_names(reader, spooled.types)
            log_warnings(reader, spooled.types)
            spooled.report = report_of(reader, spooled.types)
        yield spooled


def _read_whole(reader: Reader, lists: Lists) -> tuple[pa.Table, dict[str, Any]]:
    schema = reader.schema(lists)
    batches: deque[Batch] = deque()

    def table() -> pa.Table:
        # Each batch is freed as it is converted, so the rows aren't held twice.
        return schema.table(batches.popleft() for _ in range(len(batches)))

    with reader:
        try:
            for batch in Steps(reader).batches(_WHOLE_SCALE):
                schema.observe(batch)
                batches.append(batch)
        except IncompleteReadError as problem:
            problem.partial = to_frame(table())
            raise
        check_names(reader, schema)
        log_warnings(reader, schema)
        reader.final_names = schema.final_names
        return table(), report_of(reader, schema)


@contextlib.contextmanager
def _empty_partial() -> Iterator[None]:
    """A streaming read keeps no rows, so an error has none to offer."""
    try:
        yield
    except IncompleteReadError as problem:
        problem.partial = to_frame(pa.table({}))
        raise
