"""Turns any cell or column into plain data that every format can hold, or says why it can't.

Plain data is None, bool, int, finite float, finite Decimal, str, and lists and dicts of these.
Arrow and pandas columns are converted a whole column at a time.
"""

import base64
import datetime
import enum
import math
import mimetypes
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from itertools import accumulate, chain, pairwise
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rest_connector.errors import ConfigError
from rest_connector.exact_json import MAX_DEPTH, encode
from rest_connector.table.cast import first_misfit
from rest_connector.table.to_text import format_column

_PLAIN = {type(None), bool, int, float, str, list, dict}
_AS_TEXT = uuid.UUID, PurePath, pd.Period, pd.Interval, IPv4Address, IPv6Address
_UPLOAD_KEYS = {"file", "filename", "content_type"}
_LONGEST_INTEGER = 10**4000
_EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_TEXTS = pa.string(), pa.large_string()
# Arrow types whose values never need a second look.
_PLAIN_TYPES = pa.null(), pa.bool_(), pa.string_view(), *_TEXTS
_PLAIN_FAMILIES = types.is_integer, types.is_decimal, types.is_timestamp, types.is_date

# An Arrow array, or Python objects where Arrow would have to guess a type.
ColumnValues = Any


class Unsendable(Exception):
    """`detail` ends a sentence about a cell. `row` counts from the start of the current block."""

    def __init__(self, detail: str, row: int = 0, column: str | None = None, hint: str = ""):
        super().__init__(detail)
        self.detail, self.row, self.column, self.hint = detail, row, column, hint

    def at(self, row: int, column: str | None = None) -> "Unsendable":
        return Unsendable(self.detail, row, self.column or column, self.hint)

    def to_error(self, subject: str) -> ConfigError:
        """`subject` starts the sentence, as "Row 3, column 'a'," does."""
        end = "" if self.detail.endswith((".", "?")) else "."
        return ConfigError(f"{subject} {self.detail}{end}", hint=self.hint)


@dataclass(frozen=True)
class Upload:
    """A file in a multipart body. A path is read only when its request is about to go."""

    content: Path | bytes
    filename: str
    content_type: str


def _plain_column(name: str, values: list[Any], uploads: bool) -> list[Any]:
    if not uploads and is_plain(values):
        return values
    convert = plain_or_upload if uploads else plain
    converted: list[Any] = []
    try:
        for value in values:
            converted.append(convert(value))
    except Unsendable as problem:
        raise problem.at(len(converted), name) from None
    return converted


def is_plain(values: list[Any]) -> bool:
    """Whether no value needs converting. Checks a whole level of nesting at once, for speed."""
    most = 0
    for depth in range(MAX_DEPTH):
        kinds = set(map(type, values))
        if not kinds <= _PLAIN or (depth > 8 and len(values) > most):
            return False  # The second test stops circular data from growing without end.
        most = max(most, 4 * len(values)) if depth <= 8 else most
        of: dict[type, list[Any]] = {
            kind: values if len(kinds) == 1 else [v for v in values if type(v) is kind]
            for kind in kinds - {type(None), bool}
        }
        keys = set(chain.from_iterable(of.get(dict, ())))
        if not (
            all(type(key) is str for key in keys)
            and _is_unicode("".join(chain(keys, of.get(str, ()))))
            and all(map(math.isfinite, of.get(float, ())))
            and max(map(abs, of.get(int, ())), default=0) < _LONGEST_INTEGER
        ):
            return False
        values = list(chain(*of.get(list, ()), *map(dict.values, of.get(dict, ()))))
        if not values:
            return True
    return False


def plain(value: Any, depth: int = 0) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, enum.Enum):
        return plain(value.value, depth)
    if isinstance(value, str):
        if not _is_unicode(value):
            raise Unsendable("has half of a surrogate pair, which UTF-8 can't hold")
        return str(value)
    if isinstance(value, np.generic):
        try:
            return _plain_numpy(value)
        except (ValueError, OverflowError, RecursionError):
            raise Unsendable(f"is a {value.dtype} that is out of range") from None
    if isinstance(value, int | float | Decimal):
        return _plain_number(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _format_duration(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, _AS_TEXT):
        return plain(str(value))
    return _plain_container(value, depth + 1)


def plain_or_upload(value: Any) -> Any:
    """`plain`, but what stands for a file becomes an Upload."""
    if isinstance(value, list | tuple | np.ndarray):
        # Lists of objects come from servers too, whose text must never name a local file.
        return [_to_upload(item, text_is_path=False) or plain(item) for item in value]
    return _to_upload(value, text_is_path=True) or plain(value)


def text_of(value: Any) -> str:
    """Plain data as it stands in XML, CSV or a form. Lists and objects are JSON there."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, Decimal) and abs(value.adjusted()) < 100:
        return format(value, "f")
    return repr(value) if type(value) is float else encode(value).decode()


def without_nulls(value: Any) -> Any:
    """An object without its nulls, at any depth, or None if it had nothing else."""
    if type(value) is not dict or not value:
        return value
    pruned = ((key, without_nulls(item)) for key, item in value.items())
    return {key: item for key, item in pruned if item is not None} or None


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _plain_number(value: int | float | Decimal) -> Any:
    if isinstance(value, int):
        if abs(value) >= _LONGEST_INTEGER:
            raise Unsendable("is an integer of more than 4,000 digits")
        return value if isinstance(value, bool) else int(value)
    if value.is_nan() if isinstance(value, Decimal) else math.isnan(value):
        return None
    if value in (math.inf, -math.inf):
        raise Unsendable("is infinity, which can't be sent", hint="Replace it or make it null.")
    if isinstance(value, Decimal):
        return Decimal(text_of(value))  # 1E+3 becomes 1000.
    return float(value)


def _plain_numpy(value: np.generic) -> Any:
    if isinstance(value, np.floating):
        # By way of its text, a 32-bit 0.1 stays 0.1.
        return _plain_number(Decimal(str(value)) if value.itemsize > 8 else float(str(value)))
    if isinstance(value, np.datetime64):
        is_day = np.datetime_data(value.dtype)[0] in ("D", "M", "Y")
        return plain(value.item() if is_day else pd.Timestamp(value))
    return plain(pd.Timedelta(value) if isinstance(value, np.timedelta64) else value.item())


def _format_duration(span: datetime.timedelta) -> str:
    size = abs(span)
    nanoseconds = size.microseconds * 1000 + getattr(size, "nanoseconds", 0)
    minutes, seconds = divmod(size.seconds, 60)
    fraction = f".{nanoseconds:09}".rstrip(".0") if nanoseconds else ""
    sign = "-" if span.days < 0 else ""
    return f"{sign}P{size.days}DT{minutes // 60}H{minutes % 60}M{seconds}{fraction}S"


def _plain_container(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise Unsendable(f"is nested more than {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        converted = {text_of(plain(key)): plain(item, depth) for key, item in value.items()}
        if len(converted) < len(value):
            raise Unsendable("has two keys that are the same as text")
        return converted
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain(value[()], depth)
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth) for item in value), key=text_of)
    if isinstance(value, Sequence | np.ndarray | pd.Series | pd.api.extensions.ExtensionArray):
        return [plain(item, depth) for item in value]
    hint = "Make it text, a number, a list or a dict."
    raise Unsendable(f"is of type {type(value).__name__}", hint=hint)


def _to_upload(value: Any, text_is_path: bool) -> Upload | None:
    described = isinstance(value, Mapping) and "file" in value and value.keys() <= _UPLOAD_KEYS
    details = value if described else {"file": value}
    content = details["file"]
    name = "file"
    if isinstance(content, PurePath) or (described and text_is_path and isinstance(content, str)):
        content = Path(content)
        name = content.name
    elif hasattr(content, "read"):
        name = PurePath(str(getattr(content, "name", name))).name
        try:
            file = content
            # Seek back later, so that the file can be sent after a dry run or a rejection.
            start = file.tell() if getattr(file, "seekable", bool)() else None
            content = file.read()
            if start is not None:
                file.seek(start)
        except (OSError, ValueError) as problem:
            raise Unsendable(f"is a file that can't be read ({problem})") from None
        content = content.encode() if isinstance(content, str) else content
    if not isinstance(content, Path | bytes):
        if described:
            raise Unsendable("needs a Path, bytes or an open file as its file")
        return None
    name = text_of(plain(details.get("filename"))) or plain(name)
    label = text_of(plain(details.get("content_type"))) or mimetypes.guess_type(name)[0]
    if label and not label.isprintable():
        raise Unsendable("has a control character in its content_type")
    return Upload(content, name, label or "application/octet-stream")


def column_of(values: "pd.Series[Any] | pd.Index[Any]") -> ColumnValues:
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


def plain_values(name: str, column: ColumnValues, uploads: bool) -> list[Any]:
    if isinstance(column, list):
        return _plain_column(name, column, uploads)
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    try:
        values = _to_python(array)
    except (pa.ArrowException, ValueError, OverflowError, RecursionError) as problem:
        row = first_misfit(array, _to_python)
        raise Unsendable(f"can't be read as {array.type} ({problem})", row, name) from None
    if array.type in _PLAIN_TYPES or any(test(array.type) for test in _PLAIN_FAMILIES):
        return values
    if types.is_float64(array.type) and pc.all(pc.is_finite(array), min_count=0).as_py():
        return values
    return _plain_column(name, values, uploads)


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
    fits_numpy = types.is_primitive(kind) and not types.is_temporal(kind) and not array.null_count
    if fits_numpy or kind in _TEXTS:  # Much faster than to_pylist.
        return list(array.to_numpy(zero_copy_only=False).tolist())
    return list(array.to_pylist())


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
