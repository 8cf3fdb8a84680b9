"""A read as a DataFrame, an Arrow table, chunks, or a spool on disk."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from rest_connector.errors import IncompleteReadError
from rest_connector.exact_json import encode
from rest_connector.read.reader import Reader
from rest_connector.table import Batch, Lists, Spooled
from rest_connector.table.frame import to_frame

if TYPE_CHECKING:
    import pandas as pd

REPORT = "rest_connector"


def read_frame(reading: Reader) -> "pd.DataFrame":
    table, report = _whole(reading, "python")
    frame = to_frame(table)
    frame.attrs[REPORT] = report
    return frame


def read_table(reading: Reader) -> pa.Table:
    table, report = _whole(reading, "arrow")
    # Replacing the metadata of a table without columns would lose its rows.
    return table.replace_schema_metadata({REPORT: encode(report)}) if table.num_columns else table


def read_chunks(reading: Reader) -> Iterator["pd.DataFrame"]:
    """A chunk for each page, or for each few MiB of a large one. The index runs on."""
    schema = reading.schema("python")
    with reading, _streaming():
        for step in reading.steps(most_pages=1):
            first_row = schema.rows
            for batch in step.batches:
                schema.observe(batch)
            if step.batches:
                frame = to_frame(schema.table(step.batches, first_row), first_row)
                frame.attrs[REPORT] = reading.shape(schema)
                yield frame
        reading.check_names(schema)
        reading.report(schema)


@contextlib.contextmanager
def read_spooled(reading: Reader, *, lists: Lists) -> Iterator[Spooled]:
    """The whole read, with its final types, in flat memory."""
    with contextlib.closing(Spooled(reading.schema(lists))) as spooled:
        with reading, _streaming():
            for step in reading.steps():
                for batch in step.batches:
                    spooled.add(batch)
            reading.check_names(spooled.types)
            spooled.report = reading.report(spooled.types)
        yield spooled


def _whole(reading: Reader, lists: Lists) -> tuple[pa.Table, dict[str, Any]]:
    schema = reading.schema(lists)
    batches: deque[Batch] = deque()

    def table() -> pa.Table:
        # Each batch is let go as it is converted, so the rows aren't held twice.
        return schema.table(batches.popleft() for _ in range(len(batches)))

    with reading:
        try:
            for step in reading.steps():
                for batch in step.batches:
                    schema.observe(batch)
                    batches.append(batch)
        except IncompleteReadError as problem:
            problem.partial = to_frame(table())
            raise
        reading.check_names(schema)
        return table(), reading.report(schema)


@contextlib.contextmanager
def _streaming() -> Iterator[None]:
    try:
        yield
    except IncompleteReadError as problem:
        problem.partial = to_frame(pa.table({}))
        raise
