"""Turns records into batches of columns.

`_scatter` visits every value and takes any record. Once it has seen the records' shape, a `Shaped`
reader takes the rest, several times as fast, and refuses any record that differs; those go through
`_scatter` again.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rest_connector.exact_json import MAX_DEPTH, Text, encode, spelled_values, too_deep
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.table.batch import Batch, Key, cells_of
from rest_connector.table.fast_json import ShapeChanged, Shaped, ShapeNode

_FIRST_LOOK = 32
# Beyond this, records are sparse or their keys are data, and structs would be mostly empty.
_MOST_STRUCT_FIELDS = 600
# A batch has a cell for every row and column, however sparse the records.
_MOST_CELLS = 6_000_000


class Flattener:
    """For one read. An object whose dotted name is in `keep_whole` stays one column."""

    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._keep_whole = keep_whole
        self._root = ShapeNode((), False)
        self._size = 0
        self._touched: list[ShapeNode] = []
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
            except ShapeChanged:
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
            raise ShapeChanged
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

    def _scatter(self, record: dict[str, Any], parent: ShapeNode, row: int) -> None:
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

    def _add(self, parent: ShapeNode, name: str) -> ShapeNode:
        key = (*parent.key, name)
        if len(key) > MAX_DEPTH:
            raise too_deep()
        self._size += 1
        node = parent.children[name] = ShapeNode(key, ".".join(key) in self._keep_whole)
        return node


def _only_empty_objects(node: ShapeNode) -> bool:
    return not node.whole and all(value is None or value == {} for value in node.values)


def _spread(cells: pa.Array, rows: list[int], count: int) -> pa.Array:
    """`cells` at their rows, and missing elsewhere."""
    if len(rows) == count:
        return cells
    positions = np.full(count, -1, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return cells.take(pa.array(positions, mask=positions < 0))


_FULL_ROWS = 10_000
_FULL_BYTES = 2 * 1024 * 1024


class Gatherer:
    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._flattener = Flattener(keep_whole)
        self._runs: list[Records] = []
        self._parents: list[Mapping[str, Any]] = []
        self._rows = self._bytes = 0

    def add(self, records: Records, parent: Mapping[str, Any] | None = None) -> None:
        """`parent` has the for_each values that these records were read with."""
        self._runs.append(records)
        self._parents.append(parent or {})
        self._rows += len(records)
        self._bytes += records.size

    @property
    def full(self) -> bool:
        return self._rows >= _FULL_ROWS or self._bytes >= _FULL_BYTES

    def take(self) -> list[Batch]:
        runs, parents = self._runs, self._parents
        self._runs, self._parents, self._rows, self._bytes = [], [], 0, 0
        if not runs:
            return []
        batches = self._flattener.flatten(_joined(runs))
        return list(_with_parents(batches, runs, parents) if any(parents) else batches)


def _joined(runs: list[Any]) -> Records:
    if len(runs) == 1:
        return runs[0]  # type: ignore[no-any-return]
    if isinstance(runs[0], CellRecords):
        tables = [run.table for run in runs]
        return CellRecords(pa.concat_tables(tables, promote_options="default"), runs[0].source)
    return LineRecords(
        b"\n".join(run.text for run in runs),
        sum(map(len, runs)),
        lambda: list(chain.from_iterable(run.items for run in runs)),
        runs[0].source,
    )


def _with_parents(
    batches: Iterator[Batch], runs: list[Records], parents: list[Mapping[str, Any]]
) -> Iterator[Batch]:
    rows = spelled_values(map(encode, parents))
    columns = {name: cells_of([row[name] for row in rows]) for name in rows[0]}
    owners = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    for batch in batches:
        mine, owners = owners[: batch.rows], owners[batch.rows :]
        yield replace(batch, parents={name: cells.take(mine) for name, cells in columns.items()})
