"""Column types, in terms that all the databases share."""

import decimal
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import encode

# null: no value was seen yet. instant: a time with a zone. Of a user's own columns, `any` takes
# values of every kind, and `other` (uuid, an enum) takes text that the database itself converts.
Family = Literal[
    "null", "bool", "integer", "float", "decimal", "text", "json", "date", "timestamp", "instant",
    "any", "other",
]  # fmt: skip

NUMBERS = ("integer", "float", "decimal")
TIMES = ("date", "timestamp", "instant")


class SqlType(NamedTuple):
    """`size` is a limit, or 0 for none: bits, digits, characters, or a time's digits plus one."""

    family: Family
    size: int = 0
    scale: int = 0


NULL, TEXT, FLOAT = SqlType("null"), SqlType("text"), SqlType("float")


class Column(NamedTuple):
    """`declared` is the type in the database's words."""

    name: str
    declared: str
    kind: SqlType


class Retyped(NamedTuple):
    """A column that becomes `to`. If its kind is null, it loses whatever it holds."""

    column: Column
    to: SqlType


_PLAIN: dict[pa.DataType, Family] = {
    pa.null(): "null",
    pa.bool_(): "bool",
    pa.int64(): "integer",
    pa.float64(): "float",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "instant",
}
_DECLARED = {
    "boolean": SqlType("bool"),
    "tinyint": SqlType("integer", 8),
    "smallint": SqlType("integer", 16),
    "integer": SqlType("integer", 32),
    "bigint": SqlType("integer"),
    "hugeint": SqlType("decimal", 38),
    "real": SqlType("float", 32),
    "float": SqlType("float", 32),
    "double": FLOAT,
    "double precision": FLOAT,
    "numeric": SqlType("decimal"),
    "decimal": SqlType("decimal"),
    "text": TEXT,
    "varchar": TEXT,
    "character": TEXT,
    "character varying": TEXT,
    "json": SqlType("json"),
    "jsonb": SqlType("json"),
    "date": SqlType("date"),
    "timestamp": SqlType("timestamp"),
    "timestamp_s": SqlType("timestamp", 1),
    "timestamp_ms": SqlType("timestamp", 4),
    "timestamp without time zone": SqlType("timestamp"),
    "timestamp with time zone": SqlType("instant"),
}


def kind_of(arrow: pa.DataType) -> SqlType:
    """Times with nanoseconds are text, since the databases' own types would cut them."""
    if pa.types.is_decimal(arrow):
        return SqlType("decimal", arrow.precision, arrow.scale)
    return SqlType("json" if isinstance(arrow, pa.JsonType) else _PLAIN.get(arrow, "text"))


def kind_declared(declared: str) -> SqlType:
    """For a type as DuckDB or PostgreSQL names it."""
    limits = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", declared)
    word = declared.replace(limits[0], "") if limits else declared
    kind = _DECLARED.get(word.lower(), SqlType("other"))
    if not limits or kind.family == "other":
        return kind
    return SqlType(kind.family, int(limits[1]) + (kind.family in TIMES), int(limits[2] or 0))


# Up to here a float holds every integer.
EXACT_IN_FLOAT = 2**53

_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$"
_ZONE = r"[T ].*(Z|[-+]\d\d(:?\d\d)?)$"
_ARROW = {
    "bool": pa.bool_(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}


def fitted(cells: pa.Array, kind: SqlType) -> pa.Array:
    """Decimals and JSON come out as text. Raises ValueError if a value would be altered."""
    if kind.family == "any":
        kind = SqlType(kind_of(cells.type).family)
    arrow = _ARROW.get(kind.family, pa.string())
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), arrow)
    if cells.type == arrow and not kind.size and kind.family not in ("json", "decimal"):
        return cells
    if kind.family in NUMBERS:
        convert = {"integer": _integers, "float": _floats, "decimal": _decimals}[kind.family]
        return convert(cells.cast(pa.int64()) if cells.type == pa.bool_() else cells, kind)
    if kind.family in TIMES:
        return _times(cells, kind)
    texts = as_text(cells)
    if kind.family == "json" and cells.type == pa.string():
        return _each(texts, lambda text: encode(text).decode())
    if kind.family == "bool":
        return texts.cast(arrow)
    _require(not kind.size or pc.max(pc.utf8_length(texts)).as_py() <= kind.size)
    return texts


def as_text(cells: pa.Array) -> pa.Array:
    """Numbers and booleans as JSON spells them, and times in ISO 8601."""
    if isinstance(cells.type, pa.JsonType):
        return cells.storage
    if pa.types.is_timestamp(cells.type):
        texts = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        zone = "Z" if cells.type.tz else ""
        return pc.binary_join_element_wise(pc.replace_substring(texts, " ", "T"), zone, "")
    texts = cells.cast(pa.string())
    return _positional(texts) if pa.types.is_decimal(cells.type) else texts


def positional(number: str) -> str:
    """One spelling for each number, so that equal keys are equal as text too."""
    text = format(decimal.Decimal(number), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _positional(numbers: pa.Array) -> pa.Array:
    if pc.match_substring_regex(numbers, "[eE]").true_count:
        return _each(numbers, positional)
    return pc.replace_substring_regex(numbers, r"\.0*$|(\.\d*[1-9])0+$", r"\1")


def _spelled_numbers(cells: pa.Array) -> pa.Array:
    """Text counts only if it is a number's own spelling, which 007 isn't."""
    texts = as_text(cells)
    _require(not pc.match_substring_regex(texts, _NUMBER).false_count)
    return _positional(texts)


def _integers(cells: pa.Array, kind: SqlType) -> pa.Array:
    numbers = cells if cells.type == pa.int64() else _spelled_numbers(cells).cast(pa.int64())
    numbers.cast(f"int{kind.size or 64}")
    return numbers


def _floats(cells: pa.Array, kind: SqlType) -> pa.Array:
    if cells.type == pa.int64() and not kind.size:
        return cells.cast(pa.float64())
    texts = _spelled_numbers(cells)
    numbers = texts.cast(f"float{kind.size or 64}")
    _require(_spelled_numbers(numbers).equals(texts))
    return numbers


def _decimals(cells: pa.Array, kind: SqlType) -> pa.Array:
    texts = _spelled_numbers(cells)
    if kind.size:
        parts = pc.extract_regex(texts.drop_null(), r"^-?0?(?P<whole>\d*)\.?(?P<fraction>\d*)$")
        whole, fraction = (pc.max(pc.binary_length(part)).as_py() for part in parts.flatten())
        _require(whole <= kind.size - kind.scale and fraction <= kind.scale)
    return texts


def _times(cells: pa.Array, kind: SqlType) -> pa.Array:
    """A column without a zone takes zoned times as UTC. One with a zone takes only zoned times."""
    texts = as_text(cells)
    zoned = pc.match_substring_regex(texts, _ZONE)
    if kind.size:
        _require(not pc.match_substring_regex(texts, rf"\.\d{{{kind.size - 1},}}[1-9]").true_count)
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})0+(\D|$)", r"\1\2")
    if kind.family == "timestamp":
        _require(not (zoned.true_count and zoned.false_count))
        texts = texts.cast(_ARROW["instant"]) if zoned.true_count else texts
    return texts.cast(_ARROW[kind.family])


def _each(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    return pa.array([None if t is None else change(t) for t in texts.to_pylist()], pa.string())


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("A value doesn't fit.")
