"""Converts a finished Arrow table to a pandas DataFrame."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rest_connector.exact_json import exact_values
from rest_connector.table.batch import JSON, json_lines

_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.float64(): pd.Float64Dtype(),
}
_STRING = pd.StringDtype("pyarrow")


def to_frame(table: pa.Table, first_row: int = 0) -> pd.DataFrame:
    """Nullable dtypes throughout. Lists and integers beyond 64 bits are Python objects."""
    index = pd.RangeIndex(first_row, first_row + table.num_rows)
    columns = zip(table.column_names, table.columns, strict=True)
    return pd.DataFrame(
        {name: _convert_column(column, index) for name, column in columns}, index, copy=False
    )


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
        with _pause_gc():
            for chunk in filter(len, column.chunks):
                values += exact_values(json_lines(chunk))
    elif pa.types.is_decimal(kind) and kind.scale == 0:
        values = [None if value is None else int(value) for value in column.to_pylist()]
    else:
        return pd.arrays.ArrowExtensionArray(column)
    return pd.Series(np.fromiter(values, object, len(values)), index, dtype=object, copy=False)


@contextlib.contextmanager
def _pause_gc() -> Iterator[None]:
    """Making many lists sets off one full collection after another, and none finds garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
