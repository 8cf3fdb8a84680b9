"""Gives a column the type that Spark was promised, or names the value that has no place in it."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.table import JSON
from rest_connector.table.numbers import Numbers
from rest_connector.table.text_column import Notation

_LONGEST_SHOWN = 200


class TypeMismatch(Exception):
    """The start of a message. `is_new` if the schema lacks the column, or a field inside it."""

    def __init__(self, message: str, *, is_new: bool = False) -> None:
        super().__init__(message)
        self.is_new = is_new

    @classmethod
    def of_value(
        cls, name: str, value: Any, to: pa.DataType | str, why: str = ""
    ) -> "TypeMismatch":
        shown = repr(value) if isinstance(value, str) else str(value)
        if len(shown) > _LONGEST_SHOWN:
            # Cutting it short could leave half a secret, which no mask would find.
            shown = f"a value of {len(shown):,} characters"
        return cls(f"Column {name} has {shown}, which doesn't fit its type, {to}{why}.")

    @classmethod
    def of_name(cls, name: str) -> "TypeMismatch":
        return cls(f"The records have {name}, and the schema hasn't.", is_new=True)


def check_case(other: str, unfilled: Iterable[str]) -> None:
    """Spark takes both spellings for one name, so leaving `other` out would null a column."""
    for name in unfilled:
        if name.casefold() == other.casefold():
            raise ConfigError(f"The schema has {name}, which the records spell {other}. Use that.")


def storable(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark has. What it has none for is text."""
    if pa.types.is_list(kind):
        return pa.list_(storable(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: storable(field.type) for field in kind})
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    is_foreign = kind in (JSON, pa.null()) or pa.types.is_decimal256(kind)
    return pa.string() if is_foreign else kind


def fitted(name: str, cells: pa.Array, to: pa.DataType, *, ignore_others: bool) -> pa.Array:
    kind = cells.type
    if kind == to:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), to)
    if pa.types.is_list(kind) and pa.types.is_list(to):
        items = fitted(name, cells.values, to.value_type, ignore_others=ignore_others)
        return pa.ListArray.from_arrays(cells.offsets, items, to, mask=cells.is_null())
    if pa.types.is_struct(kind) and pa.types.is_struct(to):
        found = dict(zip(kind.names, cells.flatten(), strict=True))
        for other in () if ignore_others else found.keys() - set(to.names):
            raise TypeMismatch.of_name(f"{name}.{other}")
        missing = pa.nulls(len(cells))
        fields = [
            fitted(
                f"{name}.{f.name}", found.get(f.name, missing), f.type, ignore_others=ignore_others
            )
            for f in to
        ]
        return pa.StructArray.from_arrays(fields, fields=list(to), mask=cells.is_null())
    if to == pa.string() and storable(kind) == to:
        return cells.storage if kind == JSON else cells.cast(to)
    if pa.types.is_timestamp(kind) and pa.types.is_timestamp(to) and bool(kind.tz) != bool(to.tz):
        why = " (timestamp takes times with a zone, and timestamp_ntz those without)"
        raise TypeMismatch.of_value(name, cells.drop_null()[0].as_py(), to, why)
    if (result := _exactly(cells, to)) is not None:
        return result
    raise TypeMismatch.of_value(name, _culprit(cells.drop_null(), to), to)


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _exactly(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """None if that would alter a value."""
    try:
        if pa.types.is_timestamp(cells.type) and pa.types.is_timestamp(to):
            return cells.cast(to)
        # Numbers of more than 76 digits come as JSON text.
        if not (_is_number(to) and (_is_number(cells.type) or cells.type == JSON)):
            return None
        if pa.types.is_integer(cells.type) and pa.types.is_integer(to):
            return cells.cast(to)
        # By way of their digits: a float stands for the number that was sent, not its binary value.
        texts = cells.storage if cells.type == JSON else cells.cast(pa.string())
        if pa.types.is_floating(to):
            return _as_floats(texts, to)
        scale = to.scale if pa.types.is_decimal(to) else 0
        if pc.match_substring_regex(texts, r"[eE][-+]?\d{3}").true_count:
            return None
        return texts.cast(pa.decimal256(76, scale)).cast(to)
    except pa.ArrowInvalid:
        return None


def _as_floats(texts: pa.Array, to: pa.DataType) -> pa.Array | None:
    doubles = texts.cast(pa.float64())
    numbers = Numbers()
    numbers.observe(pa.array(["0.5"]))
    numbers.observe(pc.replace_substring_regex(texts, r"(\.\d+?)0+$", r"\1"))
    if numbers.type != pa.float64():
        return None
    if to == pa.float64():
        return doubles
    floats = texts.cast(to)
    return floats if floats.cast(pa.string()).cast(pa.float64()).equals(doubles) else None


def _culprit(cells: pa.Array, to: pa.DataType) -> Any:
    """The value to blame. One odd value turns a whole column to text."""
    if cells.type == pa.string():
        if _is_number(to):
            usual = Notation().fits(cells)
        else:
            usual = pc.match_substring_regex(cells, r"^(true|false|\[.*)$", ignore_case=True)
        return cells[max(0, pc.index(usual, False).as_py())].as_py()
    while len(cells) > 1:
        half = cells[: len(cells) // 2]
        cells = half if _exactly(half, to) is None else cells[len(half) :]
    return cells[0].as_py()
