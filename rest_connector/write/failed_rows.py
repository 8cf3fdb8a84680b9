"""The files that a write leaves: the rows to fix and send again, and every row's outcome.

Writing the failed rows from their file must send what the first write would have sent. So a
format that can't hold them is refused beforehand, and any column that would change is reported.
"""

import io
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.exact_json import encode, exact_values
from rest_connector.files import csvw, xlsx
from rest_connector.files.atomic import is_file
from rest_connector.files.objects import public
from rest_connector.files.read import FileRows, rows_from_file
from rest_connector.files.stored_rows import StoredRows
from rest_connector.files.write import write_parquet
from rest_connector.messages import listed, printable
from rest_connector.table.frame import origin_in
from rest_connector.write.result import WriteResult
from rest_connector.write.serialize.blocks import Cells, blocks_of
from rest_connector.write.serialize.flat_rows import csv_line, csv_records
from rest_connector.write.serialize.mixed_kinds import with_kinds
from rest_connector.write.serialize.nested_rows import json_records
from rest_connector.write.serialize.values import text_of

_FORMATS = ("csv", "jsonl", "json", "parquet", "xlsx")


def check_distinct(paths: Mapping[str, str | None]) -> None:
    """Refuses one file for two purposes. The keys are what the user calls each path."""
    purposes: dict[str, str] = {}
    for purpose, path in paths.items():
        real = path and os.path.realpath(os.path.expanduser(public(path)))
        if real and purposes.setdefault(real, purpose) != purpose:
            detail = f"{purposes[real]} and {purpose} name the same file."
            raise ConfigError(detail, hint="Give each its own.")


def check_formats(rows: FileRows, failed: str | None, outcomes: str | None) -> None:
    """Refuses, before a row is sent, an unknown format or one that can't hold these rows."""
    if outcomes:
        _format_of(outcomes)
    if failed and _format_of(failed) in ("csv", "xlsx") and _has_nested_values(rows):
        raise ConfigError(
            f"{printable(public(failed))} can't hold the lists and objects in these rows.",
            hint="Name a .jsonl file.",
        )


def save_outcomes(result: WriteResult, path: str, file: IO[bytes]) -> None:
    """Rows are numbered from 1. `path` gives the format."""
    table = result.outcomes
    file.write(_encode(table.set_axis((table.index + 1).rename("row")), _format_of(path)))


def save_failed(
    connection: Any, rows: FileRows, result: WriteResult, path: str, file: IO[bytes]
) -> FileRows:
    """Saves and gives the rows that are safe to send again. `path` gives the format."""
    failed = _take(rows, result.failed_rows.index.tolist())
    # A PATCH leaves out a table's nulls but sends those of JSON records, which would clear fields.
    from_table = not isinstance(failed, list)
    omit_nulls = from_table and connection.method == "PATCH" and connection.omit_nulls is None
    format = _format_of(path)
    nests = connection.nest_columns and connection.request_format in ("json", "jsonl")
    if nests and format in ("json", "jsonl") and isinstance(failed, pa.Table):
        origin = origin_in(failed.schema.metadata)
        if origin.paths or origin.null_objects:
            failed = _to_nested(failed, omit_nulls)
    file.write(_encode(failed, format, omit_nulls))
    return failed


def keep_types(rows: FileRows, path: str) -> list[str]:
    """Saves CSVW metadata beside a CSV file whose text would be read back as numbers.

    Gives the columns that would still be sent differently from the file at `path`.
    """
    if not is_file(path):  # A pipe or a device can't be read back.
        return []
    before = _to_cells(rows)
    if _format_of(path) != "csv":
        return _altered_columns(before, path)
    has_metadata = is_file(csvw.path_beside(path))  # Left by an earlier run, so out of date.
    if has_metadata or _altered_columns(before, path):
        texts = [n for n in before.names if str in set(map(type, before.column(n)))]
        csvw.save_text_columns(path, before.names, texts)
        return _altered_columns(before, path)
    return []


def _format_of(path: str) -> str:
    path = public(path)
    suffix = PurePath(path).suffix.lower().removeprefix(".").replace("ndjson", "jsonl")
    if suffix not in _FORMATS:
        raise ConfigError(f"{printable(path)} must end in {listed(f'.{f}' for f in _FORMATS)}.")
    return suffix


def _has_nested_values(rows: FileRows) -> bool:
    if isinstance(rows, StoredRows):
        return any(map(_has_nested_values, rows.pieces()))
    if isinstance(rows, list):
        return any(isinstance(value, list | dict) for row in rows for value in row.values())
    kinds = rows.schema.types if isinstance(rows, pa.Table) else []
    return any(pa.types.is_nested(kind) or kind == pa.json_() for kind in kinds)


def _to_nested(rows: pa.Table, omit_nulls: bool) -> list[dict[str, Any]]:
    """For a file that can't keep a table's notes on its shape. Quotes keep a dot in its key."""
    records = json_records(with_kinds(_to_cells(rows), strict=False), True, omit_nulls, None)
    return [
        {encode(key).decode() if "." in key else key: value for key, value in row.items()}
        for row in exact_values(b"\n".join(records))
    ]


def _take(rows: FileRows, positions: list[int]) -> FileRows:
    if isinstance(rows, list):
        return [rows[position] for position in positions]
    if isinstance(rows, pd.DataFrame | StoredRows):
        return rows.take(positions)
    return rows.take(pa.array(positions, pa.int64()))


def _encode(rows: FileRows, format: str, omit_nulls: bool = False) -> bytes:
    if format == "parquet" and isinstance(rows, pa.Table):
        return _encode_table(rows, format)
    cells = _to_cells(rows)
    names = cells.names
    if format in ("json", "jsonl"):
        records = json_records(with_kinds(cells, strict=False), False, omit_nulls, None)
        return b"[%b]\n" % b",\n".join(records) if format == "json" else b"\n".join([*records, b""])
    if format == "csv":
        return b"".join([csv_line(names, ","), *csv_records(cells, names, ",")]) if names else b""
    return _encode_table(pa.table({n: _to_array(cells.column(n), format) for n in names}), format)


def _encode_table(table: pa.Table, format: str) -> bytes:
    file = io.BytesIO()
    write = write_parquet if format == "parquet" else xlsx.write_xlsx
    if format == "xlsx":
        xlsx.check_size(table.num_rows, table.num_columns)
    write(file, table.schema, table.to_batches())
    return file.getvalue()


def _altered_columns(before: Cells, path: str) -> list[str]:
    try:
        after = with_kinds(_to_cells(rows_from_file(path, ResponseFields())), strict=False)
    except RestConnectorError:
        return []
    pairs = list(zip(with_kinds(before, strict=False).rows(), after.rows(), strict=False))
    # An absent key differs from a null in JSON records, but not in a table.
    absent = None if before.columns else object()
    return [
        name
        for name in before.names
        if any(old.get(name, absent) != new.get(name, absent) for old, new in pairs)
    ]


def _to_cells(rows: FileRows) -> Cells:
    blocks = list(blocks_of(rows, lambda: 1))
    return blocks[0].cells(0, blocks[0].size, False) if blocks else Cells(0)


def _to_array(values: list[Any], format: str) -> pa.Array:
    """A native Arrow type if it keeps every value; else text for a sheet, JSON for Parquet."""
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
