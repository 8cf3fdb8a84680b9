"""Formats whole columns as text. A missing value stays null.

`format_column` has a style for each place that the text goes to. The styles are documented or
stored, so none may change:

    style      an instant                         a float
    file       2031-03-09T08:15:00.25Z            12000000000.0
    database   2031-03-09T08:15:00.250000Z        1.2e+10
    request    2031-03-09T08:15:00.250000+00:00   12000000000.0
"""

import datetime
import decimal
from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import encode

Style = Literal["file", "database", "request"]

TEXT = pa.large_string()
_LAST_YEAR_OF_ARROWS_ZONES = 2037  # Arrow gives later years no summer time.


def format_column(column: pa.Array, style: Style = "file") -> pa.Array:
    kind = column.type
    if isinstance(kind, pa.JsonType):
        return column.storage.cast(TEXT)
    if pa.types.is_floating(kind) and style != "database":
        return _format_floats(column)
    if pa.types.is_decimal(kind):
        return _format_decimals(column)
    if pa.types.is_timestamp(kind):
        return _format_timestamps(column, style)
    if pa.types.is_time(kind):
        return _trim_fractions(column.cast(TEXT), kind.unit, style)
    return column.cast(TEXT)


def positional(number: str) -> str:
    """Without an exponent or trailing zeros, so that equal numbers are equal as text too."""
    text = format(decimal.Decimal(number), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def join_rows(*parts: Any, separator: str = "") -> pa.Array:
    """Joins columns and constant texts, row by row. A null part gives a null."""
    texts = [pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, separator)]
    return pc.binary_join_element_wise(*texts)


def to_bytes(texts: pa.Array) -> bytes:
    """The values one after another, as UTF-8."""
    whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return bytes(pc.binary_join(whole, pa.scalar("", TEXT))[0].as_buffer())


def rewrite_matches(texts: pa.Array, pattern: str, rewrite: Callable[[str], str]) -> pa.Array:
    """Passes the rare values that match `pattern` through Python."""
    picked = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not picked.true_count:
        return texts
    changed = pa.array([rewrite(text) for text in texts.filter(picked).to_pylist()], texts.type)
    return pc.replace_with_mask(texts, picked, changed)


def _format_floats(column: pa.Array) -> pa.Array:
    """The shortest digits that give the same float. Arrow's cast would make 1.2e+10 of a price."""
    numbers = encode(column.to_numpy(zero_copy_only=False).tolist())[1:-1]
    # An exponent always has its sign, since 1e21 could as well be a code.
    numbers = numbers.replace(b"e", b"e+").replace(b"e+-", b"e-")
    texts = pc.split_pattern(pa.array([numbers], TEXT), ",").flatten()[: len(column)]
    finite = pc.is_finite(column)
    return pc.if_else(finite, texts, column.cast(TEXT) if finite.false_count else texts)


def _format_decimals(column: pa.Array) -> pa.Array:
    """Plain digits, without the trailing zeros that the column's scale adds."""
    kind = column.type
    whole = pa.decimal128 if pa.types.is_decimal128(kind) else pa.decimal256
    unscaled = column.view(whole(kind.precision, 0)).cast(TEXT)
    if kind.scale <= 0:
        return pc.replace_substring_regex(unscaled, "[1-9].*", r"\0" + "0" * -kind.scale)
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), kind.scale + 1, "0")
    pointed = pc.binary_replace_slice(digits, -kind.scale, -kind.scale, ".")
    plain = pc.ascii_rtrim(pc.ascii_rtrim(pointed, "0"), ".")
    return pc.if_else(pc.starts_with(unscaled, "-"), join_rows("-", plain), plain)


def _format_timestamps(column: pa.Array, style: Style) -> pa.Array:
    zone = "UTC" if column.type.tz and style == "database" else column.type.tz
    if style == "request" and column.type.unit in ("s", "ms"):
        column = column.cast(pa.timestamp("us", zone))
    has_offset = zone and (zone != "UTC" or style == "request")
    if has_offset and not _arrow_knows_zone(column):
        return pa.array([moment and moment.isoformat() for moment in column.to_pylist()], TEXT)
    unit = column.type.unit
    local = pc.local_timestamp(column) if has_offset else column.view(pa.timestamp(unit))
    texts = _trim_fractions(pc.replace_substring(local.cast(TEXT), " ", "T"), unit, style)
    if not has_offset:
        return join_rows(texts, "Z") if zone else texts
    shifts = pc.subtract(local, column.view(local.type)).dictionary_encode()
    offsets = [_format_offset(shift) for shift in shifts.dictionary.to_pylist()]
    return join_rows(texts, pa.array(offsets, TEXT).take(shifts.indices))


def _trim_fractions(times: pa.Array, unit: str, style: Style) -> pa.Array:
    """Arrow writes every digit of the column's unit, which is what a database gets."""
    if style == "request":  # As `isoformat` does: no digits, six or nine.
        return pc.replace_substring_regex(times, r"\.0+$|(\.\d{6})000$", r"\1")
    if style == "file" and unit != "s":
        return pc.ascii_rtrim(pc.ascii_rtrim(times, "0"), ".")
    return times


def _arrow_knows_zone(column: pa.Array) -> bool:
    try:
        return bool((pc.max(pc.year(column)).as_py() or 0) <= _LAST_YEAR_OF_ARROWS_ZONES)
    except pa.ArrowInvalid:  # Older versions lack offsets such as +05:30.
        return False


def _format_offset(shift: datetime.timedelta) -> str:
    return datetime.time(tzinfo=datetime.timezone(shift)).isoformat().removeprefix("00:00:00")
