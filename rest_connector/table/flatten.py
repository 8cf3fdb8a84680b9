"""Turns records into batches of columns.

`_scatter` visits every value, and takes any record. Once it has learned the records' shape, a
`FastReader` takes the rest, several times as fast. If a record differs, `_scatter` takes over again
for a longer stretch. `Gatherer` joins small pages first, since a batch has a fixed cost.

On the fast path, msgspec decodes the records into structs made for the shape. For large batches,
Arrow's reader works beside it on other cores, since it needs no GIL. Arrow loses a number's digits,
so it gives only strings, integers and booleans, and the structs get the rest as text.
"""

import contextlib
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rest_connector.background import started
from rest_connector.errors import ParseError
from rest_connector.exact_json import (
    MAX_DEPTH,
    NEEDS_ESCAPE,
    Text,
    encode,
    too_deep,
    verbatim_values,
)
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.table.batch import Batch, Key, as_array, cells_of, inner_types, json_cells

# The records that the shape is first learned from.
_SAMPLE_ROWS = 32
# Beyond this, records are sparse or their keys are data, and structs would be mostly empty.
_MOST_STRUCT_FIELDS = 600
# A batch has a cell for every row and column, however sparse the records.
_MOST_CELLS = 6_000_000
_MOST_NESTED_KEYS = 5_000
_BATCH_ROWS = 10_000
_BATCH_BYTES = 2 * 1024 * 1024
_PYTHON_TYPES: dict[pa.DataType, Any] = {pa.string(): str, pa.int64(): int, pa.bool_(): bool}
_NULL = msgspec.Raw(b"null")
_PARALLEL_BYTES = 512 * 1024
_SAMPLE_BYTES = 64 * 1024
# Times that Arrow may fail on the records before the structs do all the work.
_ARROW_TRIES = 3

# Records, and the for_each values that they were read with.
Gathered = tuple[Records, Mapping[str, Any]]
# The `columns` and `parsed` of a batch.
Flattened = tuple[dict[Key, pa.Array], dict[Key, pa.Array]]


@dataclass(slots=True)
class ShapeNode:
    """One path into the records, and what has been seen there."""

    key: Key
    whole: bool
    children: dict[str, "ShapeNode"] = field(default_factory=dict)
    kinds: set[pa.DataType] = field(default_factory=set)
    rows: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    # The records of the current batch that have an object here.
    objects: int = 0

    @property
    def plain_type(self) -> pa.DataType | None:
        """String, integer or boolean, if all values were that. Other values stay JSON text."""
        kind = next(iter(self.kinds), None)
        return kind if len(self.kinds) == 1 and kind in _PYTHON_TYPES else None


class ShapeChanged(Exception):
    """The records aren't of the shape seen so far, or that shape suits no struct."""


class Gatherer:
    """Collects pages until `take` flattens them. An object in `keep_whole` stays one column."""

    def __init__(self, keep_whole: Container[str] = ()) -> None:
        self._keep_whole = keep_whole
        self._root = ShapeNode((), False)
        self._nodes: list[ShapeNode] = []
        self._touched: list[ShapeNode] = []
        self._fast: FastReader | None = None
        self._gathered: list[Gathered] = []
        self._rows = self._bytes = 0
        # On the fast path, batches are so many times their usual size.
        self.scale = 1

    def add(self, records: Records, parent: Mapping[str, Any] | None = None) -> None:
        """`parent` has the for_each values that these records were read with."""
        records = records.rows()
        self._gathered.append((records, parent or {}))
        self._rows += len(records)
        self._bytes += records.size

    @property
    def full(self) -> bool:
        scale = self.scale if self._fast else 1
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
        return _with_parents(batches, pages, parents) if any(parents) else batches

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
                width = len(self._nodes)
                is_wide = width > _MOST_STRUCT_FIELDS
                items = records.items[: max(500, _MOST_CELLS // width) if is_wide else sample]
                count, columns = len(items), self._flatten_any(items)
                sample, self._fast = sample * 8, None
            objects = {node.key: node.objects for node in self._nodes if node.objects}
            self._forget_objects()
            yield Batch(count, records.source, columns, objects=objects, parsed=parsed)
            if count == len(records):
                return
            records = records.slice(count, len(records))

    def _forget_objects(self) -> None:
        for node in self._nodes:
            node.objects = 0

    def _flatten_fast(self, records: JsonRecords) -> Flattened:
        if not 0 < len(self._nodes) <= _MOST_STRUCT_FIELDS or len(records) < 4:
            raise ShapeChanged
        self._fast = self._fast or FastReader(self._root)
        return self._fast.columns(records)

    def _flatten_any(self, items: list[Text]) -> dict[Key, pa.Array]:
        self._forget_objects()  # The fast path may have counted some before it gave up.
        for row, record in enumerate(verbatim_values(items)):
            if record is not None:
                fields = record if type(record) is dict else {"value": record}
                self._scatter(fields, self._root, row)
        columns = {}
        for node in self._touched:
            cells = cells_of(node.values)
            has_value = node.whole or any(value not in (None, {}) for value in node.values)
            if cells.type != pa.null() and has_value:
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
                node.objects += 1
                self._scatter(value, node, row)
            elif node.children and value == {}:
                node.objects += 1
            elif not (node.children and value is None):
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
        node = parent.children[name] = ShapeNode(key, ".".join(key) in self._keep_whole)
        self._nodes.append(node)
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
    return LineRecords(text, count, lambda: [i for page in pages for i in page.items], source)


def _with_parents(
    batches: Iterator[Batch], pages: list[Records], parents: list[Mapping[str, Any]]
) -> Iterator[Batch]:
    rows = verbatim_values(map(encode, parents))
    columns = {name: cells_of([row[name] for row in rows]) for name in rows[0]}
    owners = np.repeat(np.arange(len(pages)), [len(page) for page in pages])
    for batch in batches:
        mine, owners = owners[: batch.rows], owners[batch.rows :]
        yield replace(batch, parents={name: cells.take(mine) for name, cells in columns.items()})


class _StructReader:
    """Decodes one object of the records. With `text_only`, it skips the plain values."""

    def __init__(self, node: ShapeNode, text_only: bool = False) -> None:
        self._parts: list[tuple[Any, ShapeNode, _StructReader | None]] = []
        fields: list[Any] = []
        renames = {}
        for position, (name, inner) in enumerate(node.children.items()):
            if NEEDS_ESCAPE.search(name) or (inner.children and inner.kinds):
                raise ShapeChanged
            nested = _StructReader(inner, text_only) if inner.children else None
            if text_only and (not nested._parts if nested else inner.plain_type is not None):
                continue
            renames[attribute := f"f{position}"] = name
            held = nested._struct if nested else _PYTHON_TYPES.get(inner.plain_type)
            annotation, default = (held | None, None) if held else (msgspec.Raw, _NULL)
            fields.append((attribute, annotation, default))
            # Twice as fast as attrgetter, since Python specialises it. The name is ours: f0, f1...
            get = eval(f"lambda structs: [struct.{attribute} for struct in structs]")
            self._parts.append((get, inner, nested))
        self._struct: Any = msgspec.defstruct(
            "Record", fields, rename=renames, forbid_unknown_fields=not text_only, gc=False
        )
        self._decoder = msgspec.json.Decoder(self._struct)

    def columns(self, records: JsonRecords) -> dict[Key, pa.Array]:
        try:
            structs = self._decoder.decode_lines(records.text)
            if len(structs) != len(records):
                raise ShapeChanged
            return dict(self._columns(structs))
        except (msgspec.DecodeError, OverflowError, RecursionError):
            raise ShapeChanged from None

    def _columns(self, structs: list[Any]) -> Iterator[tuple[Key, pa.Array]]:
        for get, node, nested in self._parts:
            values = get(structs)
            if nested:
                node.objects = len(values)
                if not all(values):
                    node.objects = sum(map(bool, values))
                    blank = nested._struct()
                    values = [value or blank for value in values]
                yield from nested._columns(values)
            elif (kind := node.plain_type) is not None:
                yield node.key, pa.array(values, kind)
            else:
                yield node.key, _text_cells(values, node)


def _text_cells(texts: list[msgspec.Raw], node: ShapeNode) -> pa.Array:
    # No JSON text holds a raw NUL.
    cells = json_cells(b"\0".join(texts), "\0")
    objects = cells.storage.filter(pc.starts_with(cells.storage, "{"))
    if len(objects) and not node.whole:
        if pc.not_equal(objects, "{}").true_count:
            raise ShapeChanged
    elif not node.kinds and cells.null_count < len(cells):
        # A first value, whose type is still to be learned.
        raise ShapeChanged
    return cells


class FastReader:
    def __init__(self, root: ShapeNode) -> None:
        self._root = root
        self._structs = _StructReader(root)
        self._text_structs = _StructReader(root, text_only=True)
        self._types: pa.Schema | None = None
        self._tries = _ARROW_TRIES if pa.cpu_count() > 1 else 0
        self._begun: dict[JsonRecords, Future[pa.Table]] = {}

    def begin(self, records: JsonRecords, parts: int = 1) -> None:
        """Starts Arrow's reader. Several `parts` end sooner, and cost more in all."""
        if self._types is not None and records.size >= _PARALLEL_BYTES:
            blocks = pyarrow.json.ReadOptions(parts > 1, max(records.size // parts + 1, 1024))
            types = pyarrow.json.ParseOptions(self._types, unexpected_field_behavior="error")
            text = pa.BufferReader(records.text)
            self._begun[records] = started(pyarrow.json.read_json, text, blocks, types)

    def columns(self, records: JsonRecords) -> Flattened:
        if records.size < _PARALLEL_BYTES:
            return self._structs.columns(records), {}
        if records not in self._begun:
            self.begin(records, parts=4)
        if read := self._begun.pop(records, None):
            with contextlib.suppress(pa.ArrowException):
                return self._beside_arrow(records, read)
        # Arrow infers only from text that msgspec has found to be valid, and not too deep.
        columns, self._types = self._structs.columns(records), None
        if self._tries:
            self._tries -= 1
            with contextlib.suppress(pa.ArrowException):
                end = records.text.find(b"\n", _SAMPLE_BYTES) + 1 or None
                sample = pyarrow.json.read_json(pa.BufferReader(records.text[:end]))
                self._types = pa.schema(_fields(self._root, pa.struct(sample.schema)))
        return columns, {}

    def _beside_arrow(self, records: JsonRecords, read: Future[pa.Table]) -> Flattened:
        texts = self._text_structs.columns(records)
        table = read.result()
        if table.num_rows != len(records):
            raise ShapeChanged
        found = dict(_arrow_columns(self._root, table.columns))
        return found | texts, {key: found[key] for key in texts if _is_exact_list(found[key].type)}


def _is_exact_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) and inner_types(kind) <= {pa.string(), pa.bool_()}


def _fields(node: ShapeNode, inferred: pa.DataType) -> list[pa.Field]:
    """Arrow's schema. Values that the structs get get a type that is merely wide enough."""
    guesses = {part.name: part.type for part in inferred} if pa.types.is_struct(inferred) else {}
    fields = []
    for name, inner in node.children.items():
        guess = guesses.get(name, pa.null())
        kind = pa.struct(_fields(inner, guess)) if inner.children else inner.plain_type
        fields.append(pa.field(name, _widest(guess) if kind is None else kind))
    return fields


def _widest(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_widest(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({part.name: _widest(part.type) for part in kind})
    if pa.types.is_timestamp(kind):
        return pa.string()
    return pa.float64() if pa.types.is_integer(kind) else kind


def _arrow_columns(node: ShapeNode, columns: list[Any]) -> Iterator[tuple[Key, pa.Array]]:
    for inner, column in zip(node.children.values(), columns, strict=True):
        if inner.children:
            inner.objects = len(column) - column.null_count
            yield from _arrow_columns(inner, column.flatten())
        else:
            yield inner.key, as_array(column)
