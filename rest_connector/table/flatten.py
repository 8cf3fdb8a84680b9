"""Turns records into batches of columns.

`_scatter` visits every value and takes any record. Once it has seen the records' shape, a `Shaped`
reader takes the rest, several times as fast, and refuses any record that differs; those go through
`_scatter` again.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rest_connector.exact_json import MAX_DEPTH, Text, spelled_values, too_deep
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.table.batch import Batch, Key, cells_of
from rest_connector.table.fast_json import Shaped
from rest_connector.table.structs import Misfit, Node

_FIRST_LOOK = 32
# Beyond this, records are sparse or their keys are data, and structs would be mostly empty.
_MOST_STRUCT_FIELDS = 600
# A batch has a cell for every row and column, however sparse the records.
_MOST_CELLS = 6_000_000


class Flattener:
    """For one read. An object whose dotted name is in `keep_whole` stays one column."""

    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._keep_whole = keep_whole
        self._root = Node((), False)
        self._size = 0
        self._touched: list[Node] = []
        self._shaped: Shaped | None = None

    def flatten(self, records: Records) -> Iterator[Batch]:
        if isinstance(records, CellRecords):
            table = records.table
            cells: dict[Key, pa.Array] = {
                (name,): table[name].combine_chunks() for name in table.column_names
            }
            yield Batch(len(records), records.source, cells)
            return
        look = _FIRST_LOOK
        while len(records):
            try:
                count, columns = len(records), self._by_shape(records)
            except Misfit:
                is_wide = self._size > _MOST_STRUCT_FIELDS
                items = records.items[: max(500, _MOST_CELLS // self._size) if is_wide else look]
                count, columns = len(items), self._by_scatter(items)
                look, self._shaped = look * 8, None
            yield Batch(count, records.source, columns)
            if count == len(records):
                return
            records = records.slice(count, len(records))

    def _by_shape(self, records: JsonRecords) -> dict[Key, pa.Array]:
        if not 0 < self._size <= _MOST_STRUCT_FIELDS or len(records) < 4:
            raise Misfit
        self._shaped = self._shaped or Shaped(self._root)
        return self._shaped.columns(records)

    def _by_scatter(self, items: list[Text]) -> dict[Key, pa.Array]:
        for row, record in enumerate(spelled_values(items)):
            if record is not None:
                self._scatter(
                    record if type(record) is dict else {"value": record}, self._root, row
                )
        columns = {}
        for node in self._touched:
            cells = cells_of(node.values)
            if cells.type != pa.null() and not _only_empty_objects(node):
                node.kinds.add(cells.type)
            columns[node.key] = _spread(cells, node.rows, len(items))
            node.rows, node.values = [], []
        self._touched = []
        return columns

    def _scatter(self, record: dict[str, Any], parent: Node, row: int) -> None:
        children = parent.children
        for name, value in record.items():
            node = children.get(name) or self._add(parent, name)
            if value and type(value) is dict and not node.whole:
                self._scatter(value, node, row)
            elif not (node.children and (value is None or value == {})):
                if not node.rows:
                    self._touched.append(node)
                node.rows.append(row)
                node.values.append(value)

    def _add(self, parent: Node, name: str) -> Node:
        key = (*parent.key, name)
        if len(key) > MAX_DEPTH:
            raise too_deep()
        self._size += 1
        node = parent.children[name] = Node(key, ".".join(key) in self._keep_whole)
        return node


def _only_empty_objects(node: Node) -> bool:
    return not node.whole and all(value is None or value == {} for value in node.values)


def _spread(cells: pa.Array, rows: list[int], count: int) -> pa.Array:
    """`cells` at their rows, and missing elsewhere."""
    if len(rows) == count:
        return cells
    positions = np.full(count, -1, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return cells.take(pa.array(positions, mask=positions < 0))
