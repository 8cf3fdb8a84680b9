"""Turns any cell into plain data that every format can spell, or says why it can't be sent.

Plain data is None, bool, int, finite float, finite Decimal, str, and lists and dicts of these.
"""

import base64
import datetime
import enum
import ipaddress
import math
import mimetypes
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np
import pandas as pd

MAX_DEPTH = 200
JSON = msgspec.json.Encoder(decimal_format="number")

_PLAIN = {type(None), bool, int, float, str, list, dict}
_AS_TEXT = (
    uuid.UUID,
    PurePath,
    pd.Period,
    pd.Interval,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
)
_UPLOAD_KEYS = {"file", "filename", "content_type"}
_LONGEST_INTEGER = 10**4000


class Unsendable(Exception):
    """`problem` ends a sentence about a cell. `row` counts from the start of the rows in hand."""

    def __init__(self, problem: str, row: int = 0, column: str | None = None) -> None:
        super().__init__(problem)
        self.problem, self.row, self.column = problem, row, column

    def at(self, row: int, column: str | None = None) -> "Unsendable":
        return Unsendable(self.problem, row, self.column or column)


@dataclass(frozen=True)
class Upload:
    """A file in a multipart body. A path is read only when its request is about to go."""

    content: Path | bytes
    filename: str
    content_type: str


def plain_column(name: str, values: list[Any], uploads: bool) -> list[Any]:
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
    """Looks at one level of nesting at a time, which is far quicker than a call for each cell."""
    seen = 0
    for depth in range(MAX_DEPTH):
        kinds = set(map(type, values))
        if not kinds <= _PLAIN or (depth > 8 and len(values) > seen):
            return False  # The second test stops data that holds itself from multiplying.
        seen = max(seen, 4 * len(values)) if depth <= 8 else seen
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
            return _numpy_scalar(value)
        except (ValueError, OverflowError, RecursionError):
            raise Unsendable(f"is a {value.dtype} that is out of range") from None
    if isinstance(value, int | float | Decimal):
        return _number(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, _AS_TEXT):
        return plain(str(value))
    return _container(value, depth + 1)


def plain_or_upload(value: Any) -> Any:
    """`plain`, but what stands for a file becomes an Upload."""
    if isinstance(value, list | tuple | np.ndarray):
        # Lists of objects come from servers too, whose text must never name a local file.
        return [_upload(item, text_is_path=False) or plain(item) for item in value]
    return _upload(value, text_is_path=True) or plain(value)


def text_of(value: Any) -> str:
    """Plain data as it stands in XML, CSV or a form. Lists and objects are JSON there."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if isinstance(value, Decimal) and abs(value.adjusted()) < 100:
        return format(value, "f")
    return repr(value) if type(value) is float else JSON.encode(value).decode()


def without_nulls(value: Any) -> Any:
    """An object less its nulls, at any depth; None if they were all that it had."""
    if type(value) is not dict or not value:
        return value
    pruned = ((key, without_nulls(item)) for key, item in value.items())
    return {key: item for key, item in pruned if item is not None} or None


def _is_unicode(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _number(value: int | float | Decimal) -> Any:
    if isinstance(value, int):
        if abs(value) >= _LONGEST_INTEGER:
            raise Unsendable("is an integer of more than 4,000 digits")
        return value if isinstance(value, bool) else int(value)
    if value.is_nan() if isinstance(value, Decimal) else math.isnan(value):
        return None
    if value in (math.inf, -math.inf):
        raise Unsendable("is infinity, which can't be sent; replace it or make it null")
    if isinstance(value, Decimal):
        return Decimal(text_of(value))  # 1E+3 becomes 1000.
    return float(value)


def _numpy_scalar(value: np.generic) -> Any:
    if isinstance(value, np.floating):
        # By way of its text, a 32-bit 0.1 stays 0.1.
        return _number(Decimal(str(value)) if value.itemsize > 8 else float(str(value)))
    if isinstance(value, np.datetime64):
        is_day = np.datetime_data(value.dtype)[0] in ("D", "M", "Y")
        return plain(value.item() if is_day else pd.Timestamp(value))
    return plain(pd.Timedelta(value) if isinstance(value, np.timedelta64) else value.item())


def _duration(span: datetime.timedelta) -> str:
    size = abs(span)
    nanoseconds = size.microseconds * 1000 + getattr(size, "nanoseconds", 0)
    minutes, seconds = divmod(size.seconds, 60)
    fraction = f".{nanoseconds:09}".rstrip(".0") if nanoseconds else ""
    sign = "-" if span.days < 0 else ""
    return f"{sign}P{size.days}DT{minutes // 60}H{minutes % 60}M{seconds}{fraction}S"


def _container(value: Any, depth: int) -> Any:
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
    raise Unsendable(f"is of type {type(value).__name__}; make it text, a number, a list or a dict")


def _upload(value: Any, text_is_path: bool) -> Upload | None:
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
            # Left where it was, so that a dry run or a rejected row doesn't empty it.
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
