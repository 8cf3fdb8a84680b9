"""Builds the arrays, structs and maps of a user's schema from columns that were kept as JSON."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.formats import RecordFormat
from rest_connector.formats.xml_values import TEXT
from rest_connector.paths.xml_path import local_name
from rest_connector.spark.cast import TypeMismatch, cast_column, check_case, check_not_null
from rest_connector.table.batch import cells_of, value_as_text
from rest_connector.table.dtypes import dtype_column
from rest_connector.table.infer import as_lists, items_of, list_array, struct_array


def dtype_for(name: str, kind: pa.DataType) -> str:
    """The entry in dtypes that reads a column of this type. Floats are checked as decimals."""
    for is_kind, dtype in (
        (pa.types.is_string, "string"),
        (pa.types.is_boolean, "boolean"),
        (pa.types.is_integer, "integer"),
        (pa.types.is_floating, "decimal"),
        (pa.types.is_decimal, "decimal"),
        (pa.types.is_timestamp, "datetime"),
        (pa.types.is_date, "date"),
    ):
        if is_kind(kind):
            return dtype
    if pa.types.is_list(kind):
        inner = [kind.value_type]
    elif pa.types.is_map(kind):
        inner = [kind.key_type, kind.item_type]
    elif pa.types.is_struct(kind):
        inner = [field.type for field in kind]
    else:
        raise ConfigError(
            f"The schema gives {name} a type that no response holds ({kind}).",
            hint="Read it as string, and convert it in Spark.",
        )
    for part in inner:
        dtype_for(name, part)
    return "json"


@dataclass(frozen=True)
class NestedBuilder:
    source: RecordFormat
    decimal: str
    ignore_others: bool

    def build(self, name: str, values: list[Any], field: pa.Field) -> pa.Array:
        to = field.type
        if pa.types.is_list(to):
            values = as_lists(values) if self.source == "xml" else values
            self._require(list, name, values, to)
            items = self.build(name, list(items_of(values)), to.value_field)
            return list_array(values, items).cast(to)
        if pa.types.is_map(to):
            return self._build_map(name, values, to)
        if pa.types.is_struct(to):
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
