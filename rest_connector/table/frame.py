"""Converts finished tables to pandas, and reads the notes that a read or pandas left on one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.exact_json import encode, exact_values, paused_gc
from rest_connector.formats import JsonRecords
from rest_connector.table.batch import JSON, json_lines
from rest_connector.table.flatten import Gatherer
from rest_connector.table.infer_json import MixedKinds
from rest_connector.table.schema import Schema

_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.float64(): pd.Float64Dtype(),
}
_STRING = pd.StringDtype("pyarrow")
REPORT = "rest_connector"


def to_frame(table: pa.Table, first_row: int = 0) -> pd.DataFrame:
    """Nullable dtypes throughout. Lists and integers beyond 64 bits are Python objects."""
    index = pd.RangeIndex(first_row, first_row + table.num_rows)
    named = dict(zip(table.column_names, table.columns, strict=True))
    empty = {name: c.type for name, c in named.items() if c.null_count == table.num_rows}
    if len(empty) <= len(named) / 2:
        return _frame(named, index)
    # Sparse records leave most columns empty, and copying one is quicker than converting it.
    models = {kind: name for name, kind in empty.items()}
    sources = [models[empty[name]] if name in empty else name for name in named]
    frame = _frame({name: named[name] for name in sources}, index)[sources].copy()
    frame.columns = pd.Index(list(named))
    return frame


def _frame(named: Mapping[str, pa.ChunkedArray], index: pd.Index) -> pd.DataFrame:
    columns = {name: _convert_column(column, index) for name, column in named.items()}
    return pd.DataFrame(columns, index, copy=False)


def _convert_column(column: pa.ChunkedArray, index: pd.Index) -> Any:
    kind = column.type
    if kind in (pa.string(), pa.null()):
        return _STRING.__from_arrow__(column.cast(pa.large_string()))  # type: ignore[attr-defined]
    if kind in _NULLABLE:
        return _NULLABLE[kind].__from_arrow__(column.combine_chunks())  # type: ignore[attr-defined]
    if pa.types.is_timestamp(kind):
        return column.to_pandas().array
    if kind == JSON:
        values = []
        with paused_gc():
            for chunk in filter(len, column.chunks):
                values += exact_values(json_lines(chunk))
    elif pa.types.is_decimal(kind) and kind.scale == 0:
        values = [None if value is None else int(value) for value in column.to_pylist()]
    else:
        return pd.arrays.ArrowExtensionArray(column)
    return pd.Series(np.fromiter(values, object, len(values)), index, dtype=object, copy=False)


def frame_of(records: Sequence[Any]) -> pd.DataFrame:
    """Flattens and types plain data, or JSON text as `msgspec.Raw`, as a read would."""
    gatherer, schema = Gatherer(), Schema(ResponseFields(), lists="python")
    gatherer.add(JsonRecords(list(map(encode, records))))
    batches = gatherer.take()
    for batch in batches:
        schema.observe(batch)
    return to_frame(schema.table(batches))


class TableOrigin(msgspec.Struct, frozen=True):
    """What a read notes on its table, so that a write can restore the records' shape."""

    # The keys behind a column's name, where its dots could be read another way.
    column_keys: dict[str, tuple[str, ...]] = {}
    namespaces: dict[str, str] = {}
    # The rows were mappings: None is a null, and any other missing value an absent key.
    from_mappings: bool = False
    # Objects that some record lacked or had as null. With no value in any field, they are null.
    null_objects: tuple[tuple[str, ...], ...] = ()
    mixed_kinds: dict[str, MixedKinds] = {}

    @property
    def restores_values(self) -> bool:
        return bool(self.null_objects or self.mixed_kinds)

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
    table = table.select([n for n, name in names if not re.fullmatch(r"__index_level_\d+__", name)])
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        # A RangeIndex is stored as its start, stop and step, with no column.
        if isinstance(level, dict) and level["name"] not in (None, *table.column_names):
            numbers = range(level["start"], level["stop"], level["step"])
            if len(numbers) == table.num_rows:
                table = table.add_column(0, str(level["name"]), pa.array(numbers, pa.int64()))
    return table
