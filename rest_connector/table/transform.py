"""Passes records through the user's function."""

import decimal
import math
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rest_connector.errors import ConfigError
from rest_connector.exact_json import (
    INFINITY,
    Infinite,
    check_depth,
    encode,
    exact_number,
    verbatim_values,
)
from rest_connector.formats import JsonRecords, Records
from rest_connector.table.to_text import positional

Transform = Callable[[dict[str, Any]], Any]
# By a number's id: the number, which keeps that id in use, and its text as the server wrote it.
_Spellings = dict[int, tuple[Any, msgspec.Raw]]


def transformed(
    records: Records, transform: Transform, before: int, wanted: int | None
) -> JsonRecords:
    """`before` counts the earlier records. It stops once it has the rows that are `wanted`."""
    rows: list[Any] = []
    for number, record in enumerate(verbatim_values(records.texts()), before + 1):
        if wanted is not None and len(rows) >= wanted:
            break
        try:
            rows += _apply(transform, record if type(record) is dict else {"value": record})
        except ConfigError as problem:
            raise problem.at(f"Record {number:,}") from problem.__cause__
    return JsonRecords(rows, records.source)


def _apply(transform: Transform, record: dict[str, Any]) -> list[bytes]:
    spellings: _Spellings = {}
    check_depth(record)
    record = _with_numbers(record, spellings)
    try:
        result = transform(record)
        result = list(result) if isinstance(result, Iterator | tuple) else result
    except MemoryError:
        raise
    except Exception as error:
        detail = f"transform raised {type(error).__name__}: {str(error).rstrip('.')}."
        raise ConfigError(detail, kind="transform") from error
    rows = [row for row in (result if isinstance(result, list) else [result]) if row is not None]
    for row in rows:
        if not isinstance(row, Mapping):
            raise ConfigError(
                f"transform returned a value of type {type(row).__name__}.",
                hint="Return a dict, a list of dicts, or None.",
                kind="transform",
            )
    try:
        return [encode(_checked(row, spellings)) for row in rows]
    except (TypeError, ValueError, RecursionError) as error:
        detail = f"transform returned a value that no column can hold: {error}."
        raise ConfigError(detail, kind="transform") from None


def _with_numbers(value: Any, spellings: _Spellings) -> Any:
    """Notes how each was written, so that 1.10 is still 1.10 if the function leaves it alone."""
    if type(value) is dict:
        return {key: _with_numbers(item, spellings) for key, item in value.items()}
    if type(value) is list:
        return [_with_numbers(item, spellings) for item in value]
    if type(value) is not msgspec.Raw:
        return value
    number = exact_number(bytes(value).decode())
    spellings[id(number)] = number, value
    return number


def _checked(value: Any, spellings: _Spellings) -> Any:
    """Sees to the values that the encoder would alter without a word."""
    if value is None or type(value) in (str, int, bool):
        return value
    if id(value) in spellings:
        return spellings[id(value)][1]
    if isinstance(value, Mapping):
        named = {str(key): _checked(item, spellings) for key, item in value.items()}
        if len(named) < len(value):
            raise ValueError("two keys are the same as text")
        return named
    if isinstance(value, list | tuple | np.ndarray):
        return [_checked(item, spellings) for item in value]
    if isinstance(value, bytes | bytearray):
        raise TypeError("bytes must be decoded first")
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating | decimal.Decimal) and value in (math.inf, -math.inf):
        return Infinite(value)
    return str(value) if isinstance(value, np.datetime64) else value


def as_source_text(records: JsonRecords, decimal_mark: str) -> JsonRecords:
    """CSV and XML hold only text, and so must their transformed records, to be typed as usual."""

    def text_of(value: Any) -> Any:
        if value is None or type(value) is str:
            return value
        if type(value) is dict:
            return {name: text_of(item) for name, item in value.items()} or None
        if type(value) is list and records.source == "xml":
            return list(map(text_of, value))
        text = encode(value).decode()
        if type(value) in (list, bool, int):
            return text
        if text.endswith(INFINITY):
            return text.replace(INFINITY, "Infinity")
        whole, _, fraction = (positional(text) if "e" in text.lower() else text).partition(".")
        # 1.125 could also be read as a grouped 1125, and 1.1250 can't.
        fraction += "0" if len(fraction) == 3 and records.source == "regional" else ""
        return f"{whole}{decimal_mark}{fraction or 0}"

    return records.with_items([encode(text_of(r) or {}) for r in verbatim_values(records.items)])


def describe_code(function: Any) -> list[Any]:
    """What tells one function from another, and is the same in the next process."""
    if isinstance(function, types.CodeType):
        constants = [describe_code(constant) for constant in function.co_consts]
        return [function.co_code.hex(), function.co_names, constants]
    if isinstance(function, frozenset):
        return sorted(map(repr, function))
    if isinstance(function, str | int | float | tuple | None):
        return [repr(function)]
    inner = getattr(function, "func", function)
    code = getattr(inner, "__code__", None)
    cells = getattr(inner, "__closure__", None) or ()
    bound = [
        *(cell.cell_contents for cell in cells if cell != types.CellType()),
        *(getattr(inner, "__defaults__", None) or ()),
        *getattr(function, "args", ()),
        *getattr(function, "keywords", {}).values(),
    ]
    # Other values may change as it runs, or show their address.
    plain = [repr(v) for v in bound if isinstance(v, str | int | float | decimal.Decimal)]
    return [describe_code(code) if code else type(inner).__qualname__, plain]
