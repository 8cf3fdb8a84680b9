"""Reads records of a known shape, on several cores where there are enough of them.

Arrow's JSON reader needs no GIL, but loses how a number was spelled. So it gives only the strings,
integers and booleans, by explicit types, while structs meanwhile take the other values as text.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.json

from rest_connector.formats import JsonRecords
from rest_connector.table.batch import Key
from rest_connector.table.structs import Misfit, Node, Structs

_WORTH_SHARING = 512 * 1024
_SAMPLE = 64 * 1024
_MOST_REFUSALS = 3


class Shaped:
    def __init__(self, root: Node) -> None:
        self._root = root
        self._structs = Structs(root)
        self._spelled = Structs(root, spelled_only=True)
        self._types: pa.Schema | None = None
        self._tries = _MOST_REFUSALS if pa.cpu_count() > 1 else 0

    def columns(self, records: JsonRecords) -> dict[Key, pa.Array]:
        if records.size < _WORTH_SHARING:
            return self._structs.columns(records)
        if self._types is not None:
            with contextlib.suppress(pa.ArrowException):
                return self._shared(records)
        # Arrow infers only from text that msgspec has found to be sound, and not too deep.
        columns, self._types = self._structs.columns(records), None
        if self._tries:
            self._tries -= 1
            with contextlib.suppress(pa.ArrowException):
                end = records.text.find(b"\n", _SAMPLE) + 1 or None
                sample = pyarrow.json.read_json(pa.BufferReader(records.text[:end]))
                self._types = pa.schema(_fields(self._root, pa.struct(sample.schema)))
        return columns

    def _shared(self, records: JsonRecords) -> dict[Key, pa.Array]:
        blocks = pyarrow.json.ReadOptions(block_size=max(records.size // 4, 1024))
        types = pyarrow.json.ParseOptions(self._types, unexpected_field_behavior="error")
        with ThreadPoolExecutor(1) as thread:
            read = thread.submit(
                pyarrow.json.read_json, pa.BufferReader(records.text), blocks, types
            )
            spelled = self._spelled.columns(records)
            table = read.result()
        if table.num_rows != len(records):
            raise Misfit
        return dict(_plain_columns(self._root, table.columns)) | spelled


def _fields(node: Node, inferred: pa.DataType) -> list[pa.Field]:
    """The types of the values that Arrow doesn't give only have to let them pass."""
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


def _plain_columns(node: Node, columns: list[pa.ChunkedArray]) -> Iterator[tuple[Key, pa.Array]]:
    for inner, column in zip(node.children.values(), columns, strict=True):
        if inner.children:
            yield from _plain_columns(inner, column.flatten())
        elif inner.plain_type is not None:
            yield inner.key, column.combine_chunks()
