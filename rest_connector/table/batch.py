"""Flattened rows whose types are still open.

Types are chosen over a whole read, so a batch keeps whatever a later page could make matter:
a column is null, bool, int64 or string where its values are all that, and otherwise JSON text,
with every number as it was spelled. Text from XML and CSV is string.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ParseError
from rest_connector.exact_json import encode, encode_lines
from rest_connector.formats import RecordFormat

# The names that lead to a column, from the record.
Key = tuple[str, ...]

JSON = pa.json_()
NO_TEXT = pa.scalar(None, pa.string())

_PLAIN_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}


@dataclass(frozen=True)
class Batch:
    """`parents` holds the for_each columns, which never mix with the records' own."""

    rows: int
    source: RecordFormat
    columns: dict[Key, pa.Array]
    parents: dict[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def without_rows(cls, names: list[str]) -> "Batch":
        """For a header alone, which still says what the columns are."""
        return cls(0, "csv", {(name,): pa.nulls(0) for name in names})

    def to_bytes(self) -> bytes:
        """An Arrow IPC stream. Sync stores these, so the layout is part of its format."""
        named = {json.dumps(key): cells for key, cells in (self.columns | self.parents).items()}
        facts = {"rows": str(self.rows), "source": self.source}
        table = pa.table(named, metadata=facts)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Batch":
        table = pa.ipc.open_stream(content).read_all()
        named = [
            (json.loads(name), cells.combine_chunks())
            for name, cells in zip(table.column_names, table.columns, strict=True)
        ]
        facts = table.schema.metadata
        return cls(
            int(facts[b"rows"]),
            facts[b"source"].decode(),
            {tuple(key): cells for key, cells in named if isinstance(key, list)},
            {key: cells for key, cells in named if isinstance(key, str)},
        )


def cells_of(values: list[Any]) -> pa.Array:
    """Values, as `spelled_values` gives them, as a batch's column."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) == 1 and (plain := _PLAIN_TYPES.get(kinds.pop())):
        try:
            return pa.array(values, plain)
        except OverflowError:
            pass
    return json_cells(encode_lines(values)[:-1], "\n")


def json_cells(joined: bytes, separator: str) -> pa.Array:
    """JSON texts with a separator between them, as a column in which `null` is missing."""
    if len(joined) >= 2**31 - 1:
        raise ParseError("The values of one column in one page take more than 2 GiB.")
    texts = pc.split_pattern(pa.array([joined], pa.binary()).view(pa.string()), separator).values
    return as_json(blanked(texts, pc.equal(texts, "null")))


def as_json(texts: pa.Array) -> pa.Array:
    return pa.ExtensionArray.from_storage(JSON, texts)


def blanked(cells: pa.Array, mask: pa.Array) -> pa.Array:
    """`cells`, missing where `mask` is true."""
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def joined_json(cells: pa.Array) -> pa.Buffer:
    """A column of JSON text as JSON Lines, with `null` for what is missing."""
    texts = cells.storage.fill_null("null")
    whole = pa.ListArray.from_arrays(pa.array([0, len(texts)], pa.int32()), texts)
    return pc.binary_join(whole, "\n")[0].as_buffer()


def spelling(value: Any) -> str | None:
    """A value as the text that a column of mixed kinds shows."""
    return value if value is None or type(value) is str else encode(value).decode()
