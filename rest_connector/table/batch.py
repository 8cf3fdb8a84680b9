"""Flattened rows whose types are still open.

Types are chosen over a whole read, so a batch must lose nothing that a later page could need. A
column is null, bool, int64 or string if all its values are that. Otherwise it is JSON text, in
which each number keeps its original digits. Text from XML and CSV is string.
"""

import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ParseError
from rest_connector.exact_json import encode, encode_lines, verbatim_values
from rest_connector.formats import RecordFormat

# A column's path in the record, such as ("customer", "name").
Key = tuple[str, ...]
# A row's position in the read, for messages. None where it isn't known.
RowNumber = int | None

JSON = pa.json_()
# A column that is no field: it names those that each record has. A `Schema` passes over it.
SENT = ("\0", "sent")

_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


@dataclass(frozen=True)
class Batch:
    """`parents` holds the for_each columns, which never mix with the records' own.

    `objects` counts the records that had an object at each path. `parsed` has some columns of
    lists without numbers a second time, as Arrow's lists. Neither is stored.
    """

    rows: int
    source: RecordFormat
    columns: dict[Key, pa.Array]
    parents: dict[str, pa.Array] = field(default_factory=dict)
    objects: dict[Key, int] = field(default_factory=dict, compare=False)
    parsed: dict[Key, pa.Array] = field(default_factory=dict, compare=False)

    @classmethod
    def without_rows(cls, names: list[str]) -> "Batch":
        """For a CSV header with no rows below it."""
        return cls(0, "csv", {(name,): pa.nulls(0) for name in names})

    def without(self, keys: Collection[Key]) -> "Batch":
        if self.columns.keys().isdisjoint(keys):
            return self
        return replace(self, columns={k: c for k, c in self.columns.items() if k not in keys})

    def to_bytes(self) -> bytes:
        """An Arrow IPC stream. Sync stores these, so the layout is part of its format."""
        named = {json.dumps(key): cells for key, cells in (self.columns | self.parents).items()}
        table = pa.table(named, metadata={"rows": str(self.rows), "source": self.source})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Batch":
        table = pa.ipc.open_stream(content).read_all()
        keys = map(json.loads, table.column_names)
        named = list(zip(keys, map(as_array, table.columns), strict=True))
        facts = table.schema.metadata
        return cls(
            int(facts[b"rows"]),
            facts[b"source"].decode(),
            {tuple(key): cells for key, cells in named if isinstance(key, list)},
            {key: cells for key, cells in named if isinstance(key, str)},
        )


def as_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def inner_types(kind: pa.DataType) -> set[pa.DataType]:
    """Those of the single values within lists and structs."""
    parts = (inner_types(kind.field(place).type) for place in range(kind.num_fields))
    return set().union(*parts) or {kind}


def cells_of(values: list[Any]) -> pa.Array:
    """A batch's column for values from `verbatim_values`."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) == 1 and (plain := _PLAIN_TYPES.get(kinds.pop())):
        with contextlib.suppress(OverflowError):
            return pa.array(values, plain)
    return encode_cells(values)


def values_of(cells: pa.Array) -> list[Any]:
    """The reverse of `cells_of`."""
    return verbatim_values([json_lines(cells)]) if cells.type == JSON else list(cells.to_pylist())


def texts_of(cells: pa.Array) -> pa.Array:
    """A batch's column as text: strings as they are, and other values as JSON."""
    if cells.type != JSON:
        return cells.cast(pa.string())
    return pa.array(map(value_as_text, values_of(cells)), pa.string(), size=len(cells))


def value_as_text(value: Any) -> str | None:
    return value if value is None or type(value) is str else encode(value).decode()


def encode_cells(values: list[Any]) -> pa.Array:
    """A column of compact JSON text, the same however the server spaced and escaped it."""
    return json_cells(encode_lines(values)[:-1], "\n")


def json_cells(joined: bytes, separator: str) -> pa.Array:
    """Splits JSON texts into a column, in which `null` is a missing value."""
    if len(joined) >= 2**31 - 1:
        raise ParseError("The values of one column in one page take more than 2 GiB.")
    texts = pc.split_pattern(pa.array([joined], pa.binary()).view(pa.string()), separator).values
    return as_json(null_where(texts, pc.equal(texts, "null")))


def octets_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of the strings that aren't missing, and where each starts and the last ends."""
    texts = texts.drop_null()
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1].astype(np.intp)
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def openers_of(texts: pa.Array) -> set[bytes]:
    """The bytes that JSON texts start with."""
    octets, bounds = octets_of(texts)
    return {bytes([byte]) for byte in np.flatnonzero(np.bincount(octets[bounds[:-1]]))}


def as_json(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(JSON, texts)


def null_where(cells: pa.Array, mask: pa.Array) -> pa.Array:
    """Makes `cells` missing where `mask` is true."""
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def json_lines(cells: pa.Array, separator: str = "\n") -> pa.Buffer:
    """A column of JSON text as JSON Lines, with `null` for what is missing."""
    texts = cells.storage.fill_null("null")
    whole = pa.ListArray.from_arrays(pa.array([0, len(texts)], pa.int32()), texts)
    return pc.binary_join(whole, separator)[0].as_buffer()
