"""Turns records into batches of columns.

`_scatter` visits every value, and takes any record. Once it has learned the records' shape, a
`FastReader` takes the rest, several times as fast. If a record differs, `_scatter` takes over again
for a longer stretch. `Gatherer` joins small pages first, since a batch has a fixed cost.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rest_connector.errors import ParseError
from rest_connector.exact_json import MAX_DEPTH, Text, encode, too_deep, verbatim_values
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.table.batch import Batch, Key, as_array, cells_of
from rest_connector.table.fast_reader import FastReader, Flattened, ShapeChanged, ShapeNode

# The records that the shape is first learned from.
_SAMPLE_ROWS = 32
# Beyond this, records are sparse or their keys are data, and structs would be mostly empty.
_MOST_STRUCT_FIELDS = 600
# A batch has a cell for every row and column, however sparse the records.
_MOST_CELLS = 6_000_000
# Where keys keep coming, each row would add a column to all the rows of its batch.
_MOST_NEW_KEYS = 200
_MOST_NESTED_KEYS = 5_000
_BATCH_ROWS = 10_000
_BATCH_BYTES = 2 * 1024 * 1024

# Records, and the for_each values that they were read with.
Gathered = tuple[Records, Mapping[str, Any]]


class Gatherer:
    """Collects pages until `take` flattens them. An object in `keep_whole` stays one column."""

    def __init__(self, keep_whole: Container[str] = ()) -> None:
        self._keep_whole = keep_whole
        self._root = ShapeNode((), False)
        self._width = 0
        # The nodes that have fields, less the root.
        self._objects: list[ShapeNode] = []
        self._touched: list[ShapeNode] = []
        # A sparse chunk needs to know of an object that was only null.
        self._null_objects: dict[Key, int] = {}
        self._fast: FastReader | None = None
        self._gathered: list[Gathered] = []
        self._rows = self._bytes = 0
        # Batches are so many times their usual size. Only on the fast path can they be larger.
        self.scale = 1.0

    def add(self, records: Records, parent: Mapping[str, Any] | None = None) -> None:
        """`parent` has the for_each values that these records were read with."""
        records = records.rows().compact()
        self._gathered.append((records, parent or {}))
        self._rows += len(records)
        self._bytes += records.size

    @property
    def full(self) -> bool:
        scale = self.scale if self._fast else min(self.scale, 1)
        return self._rows >= scale * _BATCH_ROWS or self._bytes >= scale * _BATCH_BYTES

    def take(self) -> list[Batch]:
        return list(self.begin(self.take_records(), ahead=False))

    def take_records(self) -> list[Gathered]:
        gathered, self._gathered, self._rows, self._bytes = self._gathered, [], 0, 0
        return gathered

    def begin(self, gathered: Sequence[Gathered], *, ahead: bool = True) -> Iterator[Batch]:
        """With `ahead`, another core starts on them now. Take each call's batches in turn."""
        if not gathered:
            return iter(())
        pages, parents = [page for page, _ in gathered], [parent for _, parent in gathered]
        records = pages[0] if len(pages) == 1 else _join_records(pages)
        if ahead and self._fast and isinstance(records, JsonRecords):
            self._fast.begin(records)
        batches = self._flatten(records)
        return _with_parents(batches, list(map(len, pages)), parents) if any(parents) else batches

    def _flatten(self, records: Records) -> Iterator[Batch]:
        if isinstance(records, CellRecords):
            named = zip(records.table.column_names, records.table.columns, strict=True)
            yield Batch(len(records), records.source, {(n,): as_array(c) for n, c in named})
            return
        sample = _SAMPLE_ROWS
        while len(records):
            parsed: dict[Key, pa.Array] = {}
            try:
                count, (columns, parsed) = len(records), self._flatten_fast(records)
            except ShapeChanged:
                is_wide = self._width > _MOST_STRUCT_FIELDS
                items = records.items[: max(500, _MOST_CELLS // self._width) if is_wide else sample]
                count, columns = self._flatten_any(items)
                sample, self._fast = sample * 8, None
            objects = {node.key: node.objects for node in self._objects if node.objects}
            objects, self._null_objects = self._null_objects | objects, {}
            self._forget_objects()
            yield Batch(count, records.source, columns, objects=objects, parsed=parsed)
            if count == len(records):
                return
            records = records.slice(count, len(records))

    def _forget_objects(self) -> None:
        for node in self._objects:
            node.objects = 0

    def _flatten_fast(self, records: JsonRecords) -> Flattened:
        if not 0 < self._width <= _MOST_STRUCT_FIELDS or len(records) < 4:
            raise ShapeChanged
        self._fast = self._fast or FastReader(self._root)
        return self._fast.columns(records)

    def _flatten_any(self, items: list[Text]) -> tuple[int, dict[Key, pa.Array]]:
        """Gives how many of the items it took, and their columns."""
        self._forget_objects()  # The fast path may have counted some before it gave up.
        count, known = 0, self._width
        for record in verbatim_values(items):
            if record is not None:
                fields = record if type(record) is dict else {"value": record}
                self._scatter(fields, self._root, count)
            count += 1
            if min(count, self._width - known) >= _MOST_NEW_KEYS:
                break
        columns = {}
        for node in self._touched:
            cells = cells_of(node.values)
            has_value = node.whole or any(value not in (None, {}) for value in node.values)
            if cells.type != pa.null() and has_value:
                node.kinds.add(cells.type)
            columns[node.key] = _spread(cells, node.rows, count)
            node.rows, node.values = [], []
        self._touched = []
        return count, columns

    def _scatter(self, record: dict[str, Any], parent: ShapeNode, row: int) -> None:
        children = parent.children
        for name, value in record.items():
            node = children.get(name) or self._add(parent, name)
            if value and type(value) is dict and not node.whole:
                node.objects += 1
                self._scatter(value, node, row)
            elif node.children and value == {}:
                node.objects += 1
            elif node.children and value is None:
                self._null_objects[node.key] = 0
            else:
                if not node.rows:
                    self._touched.append(node)
                node.rows.append(row)
                node.values.append(value)

    def _add(self, parent: ShapeNode, name: str) -> ShapeNode:
        key = (*parent.key, name)
        if len(key) > MAX_DEPTH:
            raise too_deep()
        if parent.key and len(parent.children) >= _MOST_NESTED_KEYS:
            raise _keys_are_data(".".join(parent.key))
        if parent.key and not parent.children:
            self._objects.append(parent)
        node = parent.children[name] = ShapeNode(key, ".".join(key) in self._keep_whole)
        self._width += 1
        return node


def _keys_are_data(name: str) -> ParseError:
    return ParseError(
        f"The object {name} has over {_MOST_NESTED_KEYS:,} different keys, and each is a column.",
        hint='Keep it as one column with the type "json" in `dtypes`, or give each key a row: '
        'set `explode` to its name followed by ".*".',
    )


def _spread(cells: pa.Array, rows: list[int], count: int) -> pa.Array:
    """Puts `cells` at their rows, and leaves the other rows missing."""
    if len(rows) == count:
        return cells
    positions = np.full(count, -1, np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    return cells.take(pa.array(positions, mask=positions < 0))


def _join_records(pages: list[Any]) -> Records:
    source = pages[0].source
    if isinstance(pages[0], CellRecords):
        tables = [page.table for page in pages]
        return CellRecords(pa.concat_tables(tables, promote_options="default"), source)
    # Without a last line break, Arrow would read the last record apart.
    text, count = b"\n".join([*(page.text for page in pages), b""]), sum(map(len, pages))
    if any(page.split is not None for page in pages):
        # Only a page itself can name its broken line, so these are kept.
        return LineRecords(text, count, source, lambda: [i for page in pages for i in page.items])
    return LineRecords(text, count, source)


def _with_parents(
    batches: Iterator[Batch], counts: list[int], parents: list[Mapping[str, Any]]
) -> Iterator[Batch]:
    rows = verbatim_values(map(encode, parents))
    columns = {name: cells_of([row[name] for row in rows]) for name in rows[0]}
    owners = np.repeat(np.arange(len(counts)), counts)
    for batch in batches:
        mine, owners = owners[: batch.rows], owners[batch.rows :]
        yield replace(batch, parents={name: cells.take(mine) for name, cells in columns.items()})
