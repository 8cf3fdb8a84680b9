"""Arrow and pandas columns as lists of plain data, converted a whole column at a time."""

from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rest_connector.table.cast import first_misfit
from rest_connector.table.to_text import format_column
from rest_connector.write.serialize.values import Unsendable, plain_column

# An Arrow array, or Python objects where Arrow would have to guess a type.
Column = Any

_EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_ALWAYS_PLAIN = (
    types.is_null,
    types.is_boolean,
    types.is_integer,
    types.is_string,
    types.is_large_string,
    types.is_string_view,
    types.is_decimal,
    types.is_timestamp,
    types.is_date,
)


def column_of(values: "pd.Series[Any] | pd.Index[Any]") -> Column:
    kind = values.dtype
    if isinstance(kind, pd.CategoricalDtype):
        is_float = kind.categories.dtype.kind == "f"  # As objects, 32-bit ones would gain digits.
        # A missing value's code is -1.
        categories = [*kind.categories.to_numpy(None if is_float else object), None]
        return [categories[code] for code in pd.Categorical(values).codes.tolist()]
    if kind == np.dtype(object) or isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
        return values.tolist()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError):
        return list(values)


def plain_values(name: str, column: Column, uploads: bool) -> list[Any]:
    if isinstance(column, list):
        return plain_column(name, column, uploads)
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    try:
        values = _to_python(array)
    except (pa.ArrowException, ValueError, OverflowError, RecursionError) as problem:
        row = first_misfit(array, _to_python)
        raise Unsendable(f"can't be read as {array.type} ({problem})", row, name) from None
    if any(test(array.type) for test in _ALWAYS_PLAIN):
        return values
    if types.is_float64(array.type) and pc.all(pc.is_finite(array), min_count=0).as_py():
        return values
    return plain_column(name, values, uploads)


def _to_python(array: pa.Array) -> list[Any]:
    kind = array.type
    if types.is_dictionary(kind):
        known = _to_python(array.dictionary)
        return [None if n is None else known[n] for n in array.indices.to_pylist()]
    if types.is_run_end_encoded(kind):
        return _to_python(pc.run_end_decode(array))
    if isinstance(kind, pa.JsonType):
        texts = array.storage.to_pylist()
        return [None if text is None else _EXACT_JSON.decode(text) for text in texts]
    if types.is_float32(kind) or types.is_float16(kind):
        return [float(str(number)) for number in array.to_numpy(zero_copy_only=False)]
    if types.is_timestamp(kind) or types.is_time64(kind):  # Python's times have no nanoseconds.
        return _format_times(array)
    if types.is_interval(kind):
        return [span and _format_interval(*span) for span in array.to_pylist()]
    if types.is_date(kind):
        return _format_times(array.cast(pa.date32(), safe=False))
    if types.is_struct(kind):
        names = [field.name for field in kind]
        rows = zip(*map(_to_python, array.flatten()), strict=True) if names else [()] * len(array)
        return _where_valid(array, [dict(zip(names, row, strict=True)) for row in rows])
    if types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        maps = [[tuple(e.values()) for e in row or ()] for row in _to_python(array.cast(entries))]
        objects: list[Any] = list(map(dict, maps))
        if sum(map(len, objects)) < sum(map(len, maps)):
            raise ValueError("it has one key twice")
        return _where_valid(array, objects)
    if isinstance(kind, _LISTS):
        items = _to_python(array.flatten())
        ends = accumulate(array.value_lengths().fill_null(0).to_pylist(), initial=0)
        return _where_valid(array, [items[start:end] for start, end in pairwise(ends)])
    if types.is_decimal(kind) and kind.scale > 6:  # There a zero would be written as 0E-18.
        return [Decimal(0) if number == 0 else number for number in array.to_pylist()]
    values: list[Any]
    is_text = types.is_string(kind) or types.is_large_string(kind)
    if is_text or (
        types.is_primitive(kind) and not types.is_temporal(kind) and not array.null_count
    ):
        values = array.to_numpy(zero_copy_only=False).tolist()
    else:
        values = array.to_pylist()
    return values


def _where_valid(array: pa.Array, values: list[Any]) -> list[Any]:
    if not array.null_count:
        return values
    valid = array.is_valid().to_pylist()
    return [value if there else None for value, there in zip(values, valid, strict=True)]


def _format_times(array: pa.Array) -> list[Any]:
    texts = format_column(array, "request")
    # For a database's infinite date, Arrow writes "<value out of range>".
    if pc.starts_with(texts, "<").true_count:
        raise ValueError("it lies outside the calendar")
    return _to_python(texts)


def _format_interval(months: int, days: int, nanoseconds: int) -> str:
    return f"P{months}M{days}DT{Decimal(nanoseconds).scaleb(-9).normalize():f}S"
