"""Column types in terms that all the databases share, and exact casts to them."""

import re
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import encode
from rest_connector.table.cast import cast_numbers, decimal_texts, require
from rest_connector.table.to_text import format_column, rewrite_matches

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
    """`declared` is the type as the database names it."""

    name: str
    declared: str
    kind: SqlType


_ZONE = r"[T ].*(Z|[-+]\d\d(:?\d\d)?)$"
_ARROW: dict[Family, pa.DataType] = {
    "bool": pa.bool_(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}
_FAMILIES: dict[pa.DataType, Family] = {pa.null(): "null"}
_FAMILIES |= {arrow: family for family, arrow in _ARROW.items()}
_DECLARED = {
    "boolean": SqlType("bool"),
    "tinyint": SqlType("integer", 8),
    "smallint": SqlType("integer", 16),
    "integer": SqlType("integer", 32),
    "bigint": SqlType("integer"),
    "hugeint": SqlType("decimal", 38),
    **dict.fromkeys(("real", "float"), SqlType("float", 32)),
    **dict.fromkeys(("double", "double precision"), FLOAT),
    **dict.fromkeys(("numeric", "decimal"), SqlType("decimal")),
    **dict.fromkeys(("text", "varchar", "character", "character varying"), TEXT),
    **dict.fromkeys(("json", "jsonb"), SqlType("json")),
    "date": SqlType("date"),
    **dict.fromkeys(("timestamp", "timestamp without time zone"), SqlType("timestamp")),
    "timestamp_s": SqlType("timestamp", 1),
    "timestamp_ms": SqlType("timestamp", 4),
    "timestamp with time zone": SqlType("instant"),
}


def kind_of(arrow: pa.DataType) -> SqlType:
    """Times with nanoseconds are text, since the databases' own types would cut them."""
    if pa.types.is_decimal(arrow):
        return SqlType("decimal", arrow.precision, arrow.scale)
    return SqlType("json" if isinstance(arrow, pa.JsonType) else _FAMILIES.get(arrow, "text"))


def kind_declared(declared: str) -> SqlType:
    """For a type as DuckDB or PostgreSQL names it."""
    limits = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", declared)
    word = declared.replace(limits[0], "") if limits else declared
    kind = _DECLARED.get(word.lower(), SqlType("other"))
    if not limits or kind.family == "other":
        return kind
    return SqlType(kind.family, int(limits[1]) + (kind.family in TIMES), int(limits[2] or 0))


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
        numbers = cells.cast(pa.int64()) if cells.type == pa.bool_() else cells
        if kind.family == "decimal":
            return decimal_texts(numbers, kind.size, kind.scale)
        if kind.family == "float":
            return cast_numbers(numbers, pa.type_for_alias(f"float{kind.size or 64}"))
        return cast_numbers(numbers, pa.type_for_alias(f"int{kind.size or 64}")).cast(arrow)
    if kind.family in TIMES:
        return _cast_times(cells, kind)
    texts = as_text(cells)
    if kind.family == "json" and cells.type == pa.string():
        return rewrite_matches(texts, "", lambda text: encode(text).decode())
    if kind.family == "bool":
        return texts.cast(arrow)
    require(not kind.size or pc.max(pc.utf8_length(texts)).as_py() <= kind.size)
    return texts


def as_text(cells: pa.Array) -> pa.Array:
    """The text that a database stores for these values."""
    return format_column(cells, "database").cast(pa.string())


def _cast_times(cells: pa.Array, kind: SqlType) -> pa.Array:
    """A column without a zone takes zoned times as UTC. One with a zone takes only zoned times."""
    texts = as_text(cells)
    zoned = pc.match_substring_regex(texts, _ZONE)
    if kind.size:
        require(not pc.match_substring_regex(texts, rf"\.\d{{{kind.size - 1},}}[1-9]").true_count)
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})0+(\D|$)", r"\1\2")
    if kind.family == "timestamp":
        require(not (zoned.true_count and zoned.false_count))
        texts = texts.cast(_ARROW["instant"]) if zoned.true_count else texts
    return texts.cast(_ARROW[kind.family])
