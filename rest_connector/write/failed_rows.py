"""Files about a write: the rows to fix and send again, and every row's outcome."""

import io
from collections.abc import Sequence
from pathlib import PurePath
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.files import csvw, xlsx
from rest_connector.files.read import FileRows, rows_in
from rest_connector.files.write import write_parquet
from rest_connector.messages import listed, printable
from rest_connector.write.serialize import Cells, flat_rows, source_of, text_of
from rest_connector.write.serialize.json_rows import json_records

_FORMATS = ("csv", "jsonl", "json", "parquet", "xlsx")


def format_of(path: str) -> str:
    word = PurePath(path).suffix.lower().removeprefix(".").replace("ndjson", "jsonl")
    if word not in _FORMATS:
        raise ConfigError(f"{printable(path)} must end in {listed(f'.{f}' for f in _FORMATS)}.")
    return word


def check_fit(rows: FileRows, path: str) -> None:
    """Refuses, while nothing has been sent, a format that these rows couldn't come back from."""
    if isinstance(rows, list):
        nested = any(isinstance(value, list | dict) for row in rows for value in row.values())
    else:
        kinds = rows.schema.types if isinstance(rows, pa.Table) else []
        nested = any(pa.types.is_nested(kind) or kind == pa.json_() for kind in kinds)
    if nested and format_of(path) in ("csv", "xlsx"):
        raise ConfigError(
            f"{printable(path)} can't hold the lists and objects in these rows. Name a .jsonl file."
        )


def picked(rows: FileRows, positions: Sequence[int]) -> FileRows:
    if isinstance(rows, list):
        return [rows[position] for position in positions]
    if isinstance(rows, pd.DataFrame):
        return rows.take(list(positions))
    return rows.take(pa.array(positions, pa.int64()))


def encoded(rows: FileRows, format: str, omit_nulls: bool = False) -> bytes:
    """`omit_nulls` is for JSON, whose nulls would be sent although a table's weren't."""
    file = io.BytesIO()
    if format == "parquet" and isinstance(rows, pa.Table):
        write_parquet(file, rows.schema, rows.to_batches())
        return file.getvalue()
    cells = _cells(rows)
    if format in ("json", "jsonl"):
        records = json_records(cells, False, omit_nulls, None)
        return b"[%b]\n" % b",\n".join(records) if format == "json" else b"\n".join([*records, b""])
    if format == "csv":
        lines = flat_rows.csv_records(cells, cells.names, ",") if cells.names else []
        return b"".join([flat_rows.csv_line(cells.names, ","), *lines]) if cells.names else b""
    _write_table(file, cells, format)
    return file.getvalue()


def keep_types(rows: FileRows, path: str) -> list[str]:
    """Notes the text columns of a CSV file that would pass for numbers, as 10115 without 007 does.

    Gives the columns that would still be sent otherwise from the file at `path`.
    """
    before = _cells(rows)
    if format_of(path) != "csv":
        return _altered(before, path)
    has_note = csvw.path_beside(path).exists()  # Of other rows, by now.
    if has_note or _altered(before, path):
        texts = [n for n in before.names if str in set(map(type, before.column(n)))]
        csvw.save_text_columns(path, before.names, texts)
        return _altered(before, path)
    return []


def _altered(before: Cells, path: str) -> list[str]:
    try:
        after = _cells(rows_in(path, ResponseFields()))
    except RestConnectorError:
        return []
    pairs = list(zip(before.rows(), after.rows(), strict=False))
    # Only among mappings is an absent key something else than a null.
    absent = None if before.columns else object()
    return [
        name
        for name in before.names
        if any(old.get(name, absent) != new.get(name, absent) for old, new in pairs)
    ]


def _cells(rows: FileRows) -> Cells:
    blocks = list(source_of(rows, 1).blocks)
    return blocks[0].cells(0, blocks[0].size, False) if blocks else Cells(0)


def _write_table(file: IO[bytes], cells: Cells, format: str) -> None:
    table = pa.table({name: _array(cells.column(name), format) for name in cells.names})
    write = write_parquet if format == "parquet" else xlsx.write_xlsx
    if format == "xlsx":
        xlsx.check_size(table.num_rows, table.num_columns)
    write(file, table.schema, table.to_batches())


def _array(values: list[Any], format: str) -> pa.Array:
    """Arrow's own type where it is sure to keep each value; else JSON, or in a sheet text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.array(values, pa.string())
    whole = [abs(value) for value in values if type(value) is int]
    limit = 2**63 if kinds == {int} else 2**53
    if (kinds == {bool} or kinds <= {int, float}) and max(whole, default=0) < limit:
        return pa.array(values)
    if format == "xlsx":
        return pa.array([None if value is None else text_of(value) for value in values])
    texts = [None if value is None else text_of([value])[1:-1] for value in values]
    return pa.array(texts, pa.string()).cast(pa.json_())
