"""Casts a column to its type in Spark's schema, or names the value that doesn't fit.

The arrays, structs and maps of a user's schema are built from columns that were kept as JSON.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rest_connector.errors import ConfigError
from rest_connector.formats import RecordFormat
from rest_connector.formats.xml_values import TEXT
from rest_connector.messages import nearest
from rest_connector.paths.xml_path import local_name
from rest_connector.table import JSON
from rest_connector.table.batch import cells_of, value_as_text
from rest_connector.table.cast import cast_numbers, first_misfit, require
from rest_connector.table.dtypes import dtype_column
from rest_connector.table.infer_json import as_lists, items_of, list_array, struct_array
from rest_connector.table.infer_text import Notation

_LONGEST_SHOWN = 200
_DTYPES = {
    types.is_string: "string",
    types.is_boolean: "boolean",
    types.is_integer: "integer",
    types.is_floating: "decimal",
    types.is_decimal: "decimal",
    types.is_timestamp: "datetime",
    types.is_date: "date",
}


class TypeMismatch(Exception):
    """`is_new` if the schema lacks the column. `BatchConverter` adds the hint for the schema."""

    def __init__(self, detail: str, *, hint: str = "", is_new: bool = False) -> None:
        super().__init__(detail)
        self.detail, self.hint, self.is_new = detail, hint, is_new

    @classmethod
    def of_value(cls, name: str, value: Any, to: pa.DataType | str, why: str = "") -> Self:
        shown = repr(value) if isinstance(value, str) else str(value)
        if len(shown) > _LONGEST_SHOWN:
            # Cutting it short could leave half a secret, which no mask would find.
            shown = f"a value of {len(shown):,} characters"
        return cls(f"Column {name} has {shown}, which doesn't fit its type, {to}{why}.")

    @classmethod
    def of_name(cls, name: str, similar: Iterable[str] = ()) -> Self:
        detail = f"The records have {name}, and the schema hasn't.{nearest(name, similar)}"
        return cls(detail, is_new=True)


def check_case(other: str, unfilled: Iterable[str]) -> None:
    """Spark ignores letter case in names, so leaving `other` out would null a column."""
    for name in unfilled:
        if name.casefold() == other.casefold():
            raise ConfigError(
                f"The schema has {name}, which the records spell {other}.",
                hint="Use the records' letter case in the schema.",
            )


def spark_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Spark has, or else text."""
    if types.is_list(kind):
        return pa.list_(spark_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct({field.name: spark_type(field.type) for field in kind})
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    is_foreign = kind in (JSON, pa.null()) or types.is_decimal256(kind)
    return pa.string() if is_foreign else kind


def cast_column(name: str, cells: pa.Array, to: pa.DataType, ignore_others: bool) -> pa.Array:
    kind = cells.type
    if kind == to:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), to)
    if types.is_list(kind) and types.is_list(to):
        items = cast_column(name, cells.values, to.value_type, ignore_others)
        return pa.ListArray.from_arrays(cells.offsets, items, to, mask=cells.is_null())
    if types.is_struct(kind) and types.is_struct(to):
        found = dict(zip(kind.names, cells.flatten(), strict=True))
        for other in () if ignore_others else found.keys() - set(to.names):
            raise TypeMismatch.of_name(f"{name}.{other}")
        missing = pa.nulls(len(cells))
        fields = [
            cast_column(f"{name}.{f.name}", found.get(f.name, missing), f.type, ignore_others)
            for f in to
        ]
        return pa.StructArray.from_arrays(fields, fields=list(to), mask=cells.is_null())
    if to == pa.string() and spark_type(kind) == to:
        return cells.storage if kind == JSON else cells.cast(to)
    if types.is_timestamp(kind) and types.is_timestamp(to) and bool(kind.tz) != bool(to.tz):
        why = " (timestamp takes times with a zone, and timestamp_ntz those without)"
        raise TypeMismatch.of_value(name, cells.drop_null()[0].as_py(), to, why)
    try:
        return _cast(cells, to)
    except ValueError:
        raise TypeMismatch.of_value(name, _find_misfit(cells.drop_null(), to), to) from None


def check_not_null(name: str, cells: pa.Array, field: pa.Field) -> pa.Array:
    if cells.null_count and not field.nullable:
        raise TypeMismatch(f"Column {name} has a missing value, and the schema says NOT NULL.")
    return cells


def _is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _cast(cells: pa.Array, to: pa.DataType) -> pa.Array:
    if types.is_timestamp(cells.type) and types.is_timestamp(to):
        return cells.cast(to)
    # Numbers of more than 76 digits come as JSON text.
    require(_is_number(to) and (_is_number(cells.type) or cells.type == JSON))
    return cast_numbers(cells, to)


def _find_misfit(cells: pa.Array, to: pa.DataType) -> Any:
    if cells.type != pa.string():
        return cells[first_misfit(cells, lambda part: _cast(part, to))].as_py()
    # One odd value turns a whole column to text, so look for that one.
    pattern = Notation().pattern if _is_number(to) else r"(?i)^(true|false|\[.*)$"
    return cells[max(0, pc.index(pc.match_substring_regex(cells, pattern), False).as_py())].as_py()


def dtype_for(name: str, kind: pa.DataType) -> str:
    """The entry in dtypes that reads a column of this type. Floats are checked as decimals."""
    for is_kind, dtype in _DTYPES.items():
        if is_kind(kind):
            return dtype
    if not (types.is_list(kind) or types.is_map(kind) or types.is_struct(kind)):
        raise ConfigError(
            f"The schema gives {name} a type that no response holds ({kind}).",
            hint="Read it as string, and convert it in Spark.",
        )
    for place in range(kind.num_fields):
        dtype_for(name, kind.field(place).type)
    return "json"


@dataclass(frozen=True)
class NestedBuilder:
    source: RecordFormat
    decimal: str
    ignore_others: bool

    def build(self, name: str, values: list[Any], field: pa.Field) -> pa.Array:
        to = field.type
        if types.is_list(to):
            values = as_lists(values) if self.source == "xml" else values
            self._require(list, name, values, to)
            items = self.build(name, list(items_of(values)), to.value_field)
            return list_array(values, items).cast(to)
        if types.is_map(to):
            return self._build_map(name, values, to)
        if types.is_struct(to):
            return self._build_struct(name, values, to)
        if self.source == "xml":
            values = [self._text_of_element(name, value) for value in values]
        cells = cells_of(values)
        column = dtype_column(name, dtype_for(name, to), self.source, self.decimal)
        column.observe(cells)
        cells = cast_column(name, column.convert(cells, column.type), to, ignore_others=False)
        return check_not_null(name, cells, field)

    def _build_map(self, name: str, values: list[Any], to: pa.DataType) -> pa.Array:
        self._require(dict, name, values, to)
        keys = [None if value is None else list(value) for value in values]
        items = [item for value in values if value for item in value.values()]
        entries = list_array(keys, self.build(name, list(items_of(keys)), to.key_field))
        built = self.build(name, items, to.item_field)
        return pa.MapArray.from_arrays(
            entries.offsets, entries.values, built, to, mask=entries.is_null()
        )

    def _build_struct(self, name: str, values: list[Any], to: pa.DataType) -> pa.Array:
        known = set(to.names)
        if self.source == "xml":
            values = [_as_element(value, known) for value in values]
        self._require(dict, name, values, to)
        present = [value for value in values if value is not None]
        found = set().union(*present)
        for other in sorted(found - known):
            if not self.ignore_others:
                raise TypeMismatch.of_name(f"{name}.{other}")
            check_case(f"{name}.{other}", (f"{name}.{field}" for field in known - found))
        fields = {
            f.name: self.build(f"{name}.{f.name}", [value.get(f.name) for value in present], f)
            for f in to
        }
        places = iter(range(len(present)))
        rows = pa.array([None if value is None else next(places) for value in values], pa.int64())
        return struct_array(fields, [False] * len(present)).cast(to).take(rows)

    def _text_of_element(self, name: str, value: Any) -> Any:
        if type(value) is not dict:
            return value or None
        for other in () if self.ignore_others else value.keys() - {TEXT}:
            raise TypeMismatch.of_name(f"{name}.{other}")
        return value.get(TEXT)

    def _require(self, kind: type, name: str, values: list[Any], to: pa.DataType) -> None:
        for value in values:
            if value is not None and type(value) is not kind:
                raise TypeMismatch.of_value(name, value_as_text(value), to)


def _as_element(value: Any, known: set[str]) -> Any:
    """Children go by their local names, unless the schema or a clash needs the prefix."""
    if type(value) is not dict:
        return ({TEXT: value} if value else None) if type(value) is str else value
    renamed = {key if key in known else local_name(key): item for key, item in value.items()}
    return renamed if len(renamed) == len(value) else value
