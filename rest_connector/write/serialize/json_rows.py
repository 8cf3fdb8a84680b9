"""Rows as JSON objects."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec

from rest_connector.exact_json import NEEDS_ESCAPE, encode
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.nested_rows import NestedKey
from rest_connector.write.serialize.nested_rows import nested
from rest_connector.write.serialize.nested_rows import shape_of
from rest_connector.write.serialize.values import without_nulls


def json_records(cells: Cells, nest: bool, omit_nulls: bool, row_key: str | None) -> list[bytes]:
    objects: Iterable[Any]
    names, known = tuple(cells.names), cells.origin.paths
    if cells.columns and _is_regular(shape := shape_of(names, nest, known)):
        objects = _build_structs(shape, cells.columns, omit_nulls)
    elif not omit_nulls and not (nest and "." in "".join(names)):
        objects = cells.rows()
    else:
        objects = (
            _build_object(row, shape_of(tuple(row), nest, known), omit_nulls)
            for row in cells.rows()
        )
    if row_key:
        objects = ({row_key: item} for item in objects)
    return list(map(encode, objects))


def _build_object(row: dict[str, Any], shape: NestedKey, omit_nulls: bool) -> dict[str, Any]:
    if omit_nulls:
        row = {name: without_nulls(value) for name, value in row.items()}
    return nested(shape, row, omit_nulls, xml=False)


def _is_regular(shape: NestedKey) -> bool:
    """Whether every row has the same keys, and msgspec can name fields after them."""
    return not any(
        (node.children and node.column is not None) or NEEDS_ESCAPE.search(steps[-1])
        for steps, node in shape.descendants()
    )


def _build_structs(
    shape: NestedKey, columns: dict[str, list[Any]], omit_nulls: bool
) -> Iterable[Any]:
    """Builds all rows a level at a time, with no Python code run for a cell."""
    fields: list[Iterable[Any]] = []
    for node in shape.children.values():
        values: Iterable[Any]
        if node.column is None:
            values = _build_structs(node, columns, omit_nulls)
            if omit_nulls:
                empty = _struct_type(tuple(node.children), True)()
                values = [None if item == empty else item for item in values]
        else:
            values = columns[node.column]
            if omit_nulls and dict in set(map(type, values)):
                values = map(without_nulls, values)
        fields.append(values)
    return map(_struct_type(tuple(shape.children), omit_nulls), *fields)


@lru_cache(maxsize=256)
def _struct_type(keys: tuple[str, ...], omit_nulls: bool) -> Any:
    names = {f"field{n}": key for n, key in enumerate(keys)}
    fields = [(name, object, None) for name in names]
    return msgspec.defstruct("Row", fields, rename=names, omit_defaults=omit_nulls, gc=False)
