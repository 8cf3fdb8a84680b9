"""The fast path for JSON records whose shape is known. It gives what flatten.py would.

msgspec decodes the records into structs that are made for the shape. For large batches, Arrow's
reader works beside it on other cores, since it needs no GIL. Arrow loses a number's original
digits, so it gives only strings, integers and booleans, and the structs get the rest as text.
A record of another shape raises `ShapeChanged`.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rest_connector.exact_json import NEEDS_ESCAPE
from rest_connector.formats import JsonRecords
from rest_connector.table.batch import Key, json_cells

_PYTHON_TYPES: dict[pa.DataType, Any] = {pa.string(): str, pa.int64(): int, pa.bool_(): bool}
_NULL = msgspec.Raw(b"null")
_PARALLEL_BYTES = 512 * 1024
_SAMPLE_BYTES = 64 * 1024
# Times that Arrow may fail on the records before the structs do all the work.
_ARROW_TRIES = 3


class ShapeNode:
    """One path into the records, and what has been seen there."""

    __slots__ = ("children", "key", "kinds", "rows", "values", "whole")

    def __init__(self, key: Key, whole: bool) -> None:
        self.key = key
        self.whole = whole
        self.children: dict[str, ShapeNode] = {}
        self.kinds: set[pa.DataType] = set()
        self.rows: list[int] = []
        self.values: list[Any] = []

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
            fields.append(
                (attribute, held | None, None) if held else (attribute, msgspec.Raw, _NULL)
            )
            self._parts.append((_make_getter(attribute), inner, nested))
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
                if not all(values):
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


def _make_getter(attribute: str) -> Any:
    """Twice as fast as attrgetter, since Python specialises it. The name is ours: f0, f1..."""
    return eval(f"lambda structs: [struct.{attribute} for struct in structs]")


class FastReader:
    def __init__(self, root: ShapeNode) -> None:
        self._root = root
        self._structs = _StructReader(root)
        self._text_structs = _StructReader(root, text_only=True)
        self._types: pa.Schema | None = None
        self._tries = _ARROW_TRIES if pa.cpu_count() > 1 else 0

    def columns(self, records: JsonRecords) -> dict[Key, pa.Array]:
        if records.size < _PARALLEL_BYTES:
            return self._structs.columns(records)
        if self._types is not None:
            with contextlib.suppress(pa.ArrowException):
                return self._read_in_parallel(records)
        # Arrow infers only from text that msgspec has found to be valid, and not too deep.
        columns, self._types = self._structs.columns(records), None
        if self._tries:
            self._tries -= 1
            with contextlib.suppress(pa.ArrowException):
                end = records.text.find(b"\n", _SAMPLE_BYTES) + 1 or None
                sample = pyarrow.json.read_json(pa.BufferReader(records.text[:end]))
                self._types = pa.schema(_fields(self._root, pa.struct(sample.schema)))
        return columns

    def _read_in_parallel(self, records: JsonRecords) -> dict[Key, pa.Array]:
        blocks = pyarrow.json.ReadOptions(block_size=max(records.size // 4, 1024))
        types = pyarrow.json.ParseOptions(self._types, unexpected_field_behavior="error")
        with ThreadPoolExecutor(1) as thread:
            read = thread.submit(
                pyarrow.json.read_json, pa.BufferReader(records.text), blocks, types
            )
            texts = self._text_structs.columns(records)
            table = read.result()
        if table.num_rows != len(records):
            raise ShapeChanged
        return dict(_plain_columns(self._root, table.columns)) | texts


def _fields(node: ShapeNode, inferred: pa.DataType) -> list[pa.Field]:
    """Arrow's schema. Values that the structs get get a type that is merely wide enough."""
    guesses = {field.name: field.type for field in inferred} if pa.types.is_struct(inferred) else {}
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
        return pa.struct({field.name: _widest(field.type) for field in kind})
    if pa.types.is_timestamp(kind):
        return pa.string()
    return pa.float64() if pa.types.is_integer(kind) else kind


def _plain_columns(
    node: ShapeNode, columns: list[pa.ChunkedArray]
) -> Iterator[tuple[Key, pa.Array]]:
    for inner, column in zip(node.children.values(), columns, strict=True):
        if inner.children:
            yield from _plain_columns(inner, column.flatten())
        elif inner.plain_type is not None:
            yield inner.key, column.combine_chunks()
