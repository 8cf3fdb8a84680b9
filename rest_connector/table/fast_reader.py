"""Flattens records of a shape that has been seen before.

msgspec decodes them into structs made for the shape. For large batches, Arrow's reader works beside
it on other cores, since it needs no GIL. Arrow loses a number's digits, so it gives only strings,
integers and booleans, and the structs get the rest as text.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rest_connector.background import started
from rest_connector.exact_json import NEEDS_ESCAPE
from rest_connector.formats import JsonRecords
from rest_connector.table.batch import Key, as_array, inner_types, json_cells

_PYTHON_TYPES: dict[pa.DataType, Any] = {pa.string(): str, pa.int64(): int, pa.bool_(): bool}
_NULL = msgspec.Raw(b"null")
_PARALLEL_BYTES = 512 * 1024
_SAMPLE_BYTES = 64 * 1024
_BLOCK_BYTES = 256 * 1024
# Times that Arrow may fail on the records before the structs do all the work.
_ARROW_TRIES = 3

# The `columns` and `parsed` of a batch.
Flattened = tuple[dict[Key, pa.Array], dict[Key, pa.Array]]


@dataclass(slots=True, eq=False)
class ShapeNode:
    """One path into the records, and what has been seen there. It can be a dict's key."""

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
        # A column's values if its type is plain, and else their joined text for each block.
        found: dict[ShapeNode, list[Any]] = defaultdict(list)
        objects: Counter[ShapeNode] = Counter()
        count = 0
        try:
            for block in _blocks(records.text):
                count += len(structs := self._decoder.decode_lines(block))
                self._collect(structs, found, objects)
            if count != len(records):
                raise ShapeChanged
            for node, number in objects.items():
                node.objects = number
            return {node.key: _cells(values, node) for node, values in found.items()}
        except (msgspec.DecodeError, OverflowError, RecursionError):
            raise ShapeChanged from None

    def _collect(
        self, structs: list[Any], found: dict[ShapeNode, list[Any]], objects: Counter[ShapeNode]
    ) -> None:
        for get, node, nested in self._parts:
            values = get(structs)
            if nested:
                objects[node] += len(values)
                if not all(values):
                    objects[node] -= values.count(None)
                    blank = nested._struct()
                    values = [value or blank for value in values]
                nested._collect(values, found, objects)
            elif node.plain_type is not None:
                found[node] += values
            else:
                # No JSON text holds a raw NUL.
                found[node].append(b"\0".join(values))


def _blocks(text: bytes) -> Iterator[memoryview]:
    """Whole records, few enough for their structs to stay in the CPU's cache."""
    start = 0
    # Within a record a comma would part the objects, and no string holds a raw line break.
    while (brace := text.find(b"}\n{", start + _BLOCK_BYTES)) >= 0:
        yield memoryview(text)[start : brace + 1]
        start = brace + 1
    yield memoryview(text)[start:]


def _cells(values: list[Any], node: ShapeNode) -> pa.Array:
    if (kind := node.plain_type) is not None:
        return pa.array(values, kind)
    cells = json_cells(b"\0".join(values), "\0")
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
