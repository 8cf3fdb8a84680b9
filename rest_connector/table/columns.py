"""The columns of a read from JSON or CSV, each with a type of its own."""

from collections.abc import Callable, Iterator
from typing import Protocol

import pyarrow as pa

from rest_connector.table.batch import Batch, Key
from rest_connector.table.json_column import JsonColumn


class ColumnType(Protocol):
    """Sees every cell of a column, then converts them. `first_row` is for messages."""

    @property
    def is_empty(self) -> bool: ...

    @property
    def type(self) -> pa.DataType: ...

    def observe(self, cells: pa.Array, first_row: int | None) -> None: ...

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: int | None) -> pa.Array: ...


class Columns:
    """`clean` makes missing the cells that stand for no value, such as `null_values`."""

    def __init__(
        self, new_column: Callable[[Key], ColumnType], clean: Callable[[pa.Array], pa.Array]
    ) -> None:
        self._new_column = new_column
        self._clean = clean
        self._columns: dict[Key, ColumnType] = {}
        self._objects: set[Key] = set()

    def observe(self, batch: Batch, first_row: int | None) -> None:
        for key, cells in batch.columns.items():
            if key not in self._columns:
                self._columns[key] = self._new_column(key)
                self._objects.update(key[:end] for end in range(1, len(key)))
            self._columns[key].observe(self._clean(cells), first_row)

    def types(self) -> dict[Key, pa.DataType]:
        """In order of first appearance. An object that is sometimes null has no column itself."""
        types = {}
        for key, column in self._columns.items():
            if key in self._objects and isinstance(column, JsonColumn):
                column.has_children = True
            if not (key in self._objects and column.is_empty):
                types[key] = column.type
        return types

    def convert(
        self, batch: Batch, types: dict[Key, pa.DataType], first_row: int | None
    ) -> Iterator[tuple[Key, pa.Array]]:
        for key, cells in batch.columns.items():
            if key in types:
                yield key, self._columns[key].convert(self._clean(cells), types[key], first_row)
