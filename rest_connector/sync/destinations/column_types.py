"""Column types, in terms that all the databases share."""

import re
from typing import Literal, NamedTuple

import pyarrow as pa

# null: no value was seen yet. instant: a time with a zone. Of a user's own columns, `any` takes
# values of every kind, and `other` (uuid, an enum) takes text that the database itself converts.
Family = Literal[
    "null", "bool", "integer", "float", "decimal", "text", "json", "date", "timestamp", "instant",
    "any", "other",
]  # fmt: skip

NUMBERS = ("integer", "float", "decimal")
TIMES = ("date", "timestamp", "instant")


class Kind(NamedTuple):
    """`size` is a limit, or 0 for none: bits, digits, characters, or a time's digits plus one."""

    family: Family
    size: int = 0
    scale: int = 0


NULL, TEXT, FLOAT = Kind("null"), Kind("text"), Kind("float")


class Column(NamedTuple):
    """`declared` is the type in the database's words."""

    name: str
    declared: str
    kind: Kind


class Retyped(NamedTuple):
    """A column that becomes `to`. If its kind is null, it loses whatever it holds."""

    column: Column
    to: Kind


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
    "boolean": Kind("bool"),
    "tinyint": Kind("integer", 8),
    "smallint": Kind("integer", 16),
    "integer": Kind("integer", 32),
    "bigint": Kind("integer"),
    "hugeint": Kind("decimal", 38),
    "real": Kind("float", 32),
    "float": Kind("float", 32),
    "double": FLOAT,
    "double precision": FLOAT,
    "numeric": Kind("decimal"),
    "decimal": Kind("decimal"),
    "text": TEXT,
    "varchar": TEXT,
    "character": TEXT,
    "character varying": TEXT,
    "json": Kind("json"),
    "jsonb": Kind("json"),
    "date": Kind("date"),
    "timestamp": Kind("timestamp"),
    "timestamp_s": Kind("timestamp", 1),
    "timestamp_ms": Kind("timestamp", 4),
    "timestamp without time zone": Kind("timestamp"),
    "timestamp with time zone": Kind("instant"),
}


def kind_of(arrow: pa.DataType) -> Kind:
    """Times with nanoseconds are text, since the databases' own types would cut them."""
    if pa.types.is_decimal(arrow):
        return Kind("decimal", arrow.precision, arrow.scale)
    return Kind("json" if isinstance(arrow, pa.JsonType) else _PLAIN.get(arrow, "text"))


def kind_declared(declared: str) -> Kind:
    """For a type as DuckDB or PostgreSQL names it."""
    limits = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", declared)
    word = declared.replace(limits[0], "") if limits else declared
    kind = _DECLARED.get(word.lower(), Kind("other"))
    if not limits or kind.family == "other":
        return kind
    return Kind(kind.family, int(limits[1]) + (kind.family in TIMES), int(limits[2] or 0))
