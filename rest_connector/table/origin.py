"""The notes that a read leaves on its table, so that a write can restore the records' shape."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow as pa

REPORT = "rest_connector"


class TableOrigin(msgspec.Struct, frozen=True):
    # The keys behind a column's name, where its dots could be read another way.
    column_keys: dict[str, tuple[str, ...]] = {}
    namespaces: dict[str, str] = {}
    # The rows were mappings: None is a null, and any other missing value an absent key.
    from_mappings: bool = False

    @property
    def paths(self) -> tuple[tuple[str, ...], ...]:
        return tuple(keys for name, keys in self.column_keys.items() if ".".join(keys) == name)


def origin_in(notes: Mapping[Any, Any] | None) -> TableOrigin:
    """`notes` is a DataFrame's attrs or an Arrow schema's metadata, which anyone may change."""
    notes = notes or {}
    report = notes.get(REPORT) or notes.get(REPORT.encode()) or {}
    try:
        if isinstance(report, bytes):
            return msgspec.json.decode(report, type=TableOrigin)
        return msgspec.convert(report, TableOrigin)
    except msgspec.MsgspecError:
        return TableOrigin()


def with_named_index(table: pa.Table) -> pa.Table:
    """In a table that pandas made, keeps a named index as a column and drops an unnamed one."""
    names = enumerate(table.column_names)
    for place in reversed([n for n, name in names if re.fullmatch(r"__index_level_\d+__", name)]):
        table = table.remove_column(place)
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        # A RangeIndex is stored as its start, stop and step, with no column.
        if isinstance(level, dict) and level["name"] not in (None, *table.column_names):
            numbers = range(level["start"], level["stop"], level["step"])
            if len(numbers) == table.num_rows:
                table = table.add_column(0, str(level["name"]), pa.array(numbers, pa.int64()))
    return table
