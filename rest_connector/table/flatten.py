"""Turns records into batches of columns.

`_scatter` visits every value, and takes any record. Once it has learned the records' shape, a
`FastReader` takes the rest, several times as fast. If a record differs, `_scatter` takes over again
for a longer stretch. `Gatherer` joins small pages first, since a batch has a fixed cost.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rest_connector.exact_json import MAX_DEPTH, Text, encode, too_deep, verbatim_values
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.table.batch import Batch, Key, cells_of
from rest_connector.table.fast_json import FastReader, ShapeChanged, ShapeNode

# The records that the shape is first learned from.
_SAMPLE_ROWS = 32
# Beyond this, records are sparse or their keys are data, and structs would be mostly empty.
_MOST_STRUCT_FIELDS = 600
# A batch has a cell for every row and column, however sparse the records.
_MOST_CELLS = 6_000_000
_BATCH_ROWS = 10_000
_BATCH_BYTES = 2 * 1024 * 1024


class Flattener:
    """For one read. An object whose dotted name is in `keep_whole` stays one column."""

    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._keep_whole = keep_whole
        self._root = ShapeNode((), False)
        self._size = 0
        self._touched: list[ShapeNode] = []
        self._fast: FastReader | None = None

    def flatten(self, records: Records) -> Iterator[Batch]:
        if isinstance(records, CellRecords):
            table = records.table
            cells: dict[Key, pa.Array] = {
                (name,): table[name].combine_chunks() for name in table.column_names
            }
            yield Batch(len(records), records.source, cells)
            return
        sample = _SAMPLE_ROWS
        while len(records):
            try:
                count, columns = len(records), self._flatten_fast(records)
            except ShapeChanged:
                is_wide = self._size > _MOST_STRUCT_FIELDS
                items = records.items[: max(500, _MOST_CELLS // self._size) if is_wide else sample]
                count, columns = len(items), self._flatten_any(items)
                sample, self._fast = sample * 8, None
            yield Batch(count, records.source, columns)
            if count == len(records):
                return
            records = records.slice(count, len(records))

    def _flatten_fast(self, records: JsonRecords) -> dict[Key, pa.Array]:
        if not 0 < self._size <= _MOST_STRUCT_FIELDS or len(records) < 4:
            raise ShapeChanged
        self._fast = self._fast or FastReader(self._root)
        return self._fast.columns(records)

    def _flatten_any(self, items: list[Text]) -> dict[Key, pa.Array]:
        for row, record in enumerate(verbatim_values(items)):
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
    """Puts `cells` at their rows, and leaves the other rows missing."""
    if len(rows) == count:
        return cells
    positions = np.full(count, -1, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return cells.take(pa.array(positions, mask=positions < 0))


class Gatherer:
    """Collects the records of pages until `take` flattens them."""

    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._flattener = Flattener(keep_whole)
        self._pages: list[Records] = []
        self._parents: list[Mapping[str, Any]] = []
        self._rows = self._bytes = 0

    def add(self, records: Records, parent: Mapping[str, Any] | None = None) -> None:
        """`parent` has the for_each values that these records were read with."""
        self._pages.append(records)
        self._parents.append(parent or {})
        self._rows += len(records)
        self._bytes += records.size

    @property
    def full(self) -> bool:
        return self._rows >= _BATCH_ROWS or self._bytes >= _BATCH_BYTES

    def take(self) -> list[Batch]:
        pages, parents = self._pages, self._parents
        self._pages, self._parents, self._rows, self._bytes = [], [], 0, 0
        if not pages:
            return []
        batches = self._flattener.flatten(_join_records(pages))
        return list(_with_parents(batches, pages, parents) if any(parents) else batches)


def _join_records(pages: list[Any]) -> Records:
    if len(pages) == 1:
        return pages[0]  # type: ignore[no-any-return]
    if isinstance(pages[0], CellRecords):
        tables = [page.table for page in pages]
        return CellRecords(pa.concat_tables(tables, promote_options="default"), pages[0].source)
    return LineRecords(
        b"\n".join(page.text for page in pages),
        sum(map(len, pages)),
        lambda: list(chain.from_iterable(page.items for page in pages)),
        pages[0].source,
    )


def _with_parents(
    batches: Iterator[Batch], pages: list[Records], parents: list[Mapping[str, Any]]
) -> Iterator[Batch]:
    rows = verbatim_values(map(encode, parents))
    columns = {name: cells_of([row[name] for row in rows]) for name in rows[0]}
    owners = np.repeat(np.arange(len(pages)), [len(page) for page in pages])
    for batch in batches:
        mine, owners = owners[: batch.rows], owners[batch.rows :]
        yield replace(batch, parents={name: cells.take(mine) for name, cells in columns.items()})
