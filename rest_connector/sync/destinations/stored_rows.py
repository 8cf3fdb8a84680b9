"""A table's rows as the records that a read gave, the same from every database."""

import datetime
import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from rest_connector.params import format_value
from rest_connector.sync.added_columns import DELETED_AT, parent_key_column
from rest_connector.sync.column_types import TIMES, SqlType, fitted
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.state import StoredChild, StoredColumn


def stored_rows(
    database: Database, stored: Mapping[str, StoredColumn], limit: int | None = None
) -> Iterator[dict[str, Any]]:
    columns = {column.name: column.kind for column in database.columns(database.name)}
    if not columns:
        return
    known = {database.fold_case(c.column): (name, c.kind) for name, c in stored.items()}
    own = [known.get(database.fold_case(column), (column, None)) for column in columns]
    kinds = [kind or declared for (_, kind), declared in zip(own, columns.values(), strict=True)]
    sql = f"SELECT * FROM {database.table}"
    # A field of the records that has this name is no flag.
    sql += f" WHERE {DELETED_AT} IS NULL" if DELETED_AT in columns.keys() - known else ""
    sql += "" if limit is None else f" LIMIT {limit:d}"
    names = [name for name, _ in own]
    for batch in database.stream(sql):
        for values in zip(*map(_values, batch.columns, kinds), strict=True):
            yield dict(zip(names, values, strict=True))


def item_columns(child: StoredChild) -> dict[str, StoredColumn]:
    key = {parent_key_column(name): column for name, column in child.key.items()}
    return {f"{child.path}.{name}": column for name, column in child.columns.items()} | key


def _values(cells: pa.Array, kind: SqlType) -> list[Any]:
    """SQLite keeps flags as numbers, and decimals and times as text."""
    if kind.family in TIMES and cells.type == pa.string():
        cells = fitted(cells, kind)
    return [record_value(value, kind) for value in cells.to_pylist()]


def record_value(value: Any, kind: SqlType) -> Any:
    if value is None:
        return None
    if kind.family == "bool":
        return bool(value)
    if kind.family == "json" and isinstance(value, str):
        return json.loads(value, parse_float=Decimal)
    if kind.family == "decimal":
        # A column's scale pads its values with zeros.
        whole, _, fraction = format(Decimal(value), "f").partition(".")
        return Decimal(f"{whole}.{fraction.rstrip('0')}") if fraction.strip("0") else int(whole)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, str | int | float | Decimal | list | dict):
        return value
    if kind.family == "instant":
        # A session may give times in its own zone.
        value = value.astimezone(datetime.UTC)
    return format_value(value).replace("+00:00", "Z") if kind.family in TIMES else str(value)
