"""The records of a page, or of one piece of it: JSON texts, or rows of CSV cells."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from rest_connector.exact_json import Text, encode, exact_values, split_texts
from rest_connector.paths import json_path, xml_path

# "regional" is CSV that isn't separated by commas, where a comma may be the decimal mark.
RecordFormat = Literal["json", "xml", "csv", "regional"]


class JsonRecords:
    """Each record as JSON text. XML is converted to objects, lists and untyped strings."""

    def __init__(self, items: list[Text], source: RecordFormat = "json") -> None:
        self.items, self.source = items, source

    @functools.cached_property
    def text(self) -> bytes:
        """All the records, with white space between them."""
        return b"\n".join(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def size(self) -> int:
        return len(self.text)

    def slice(self, start: int, stop: int) -> "JsonRecords":
        whole = start == 0 and stop >= len(self)
        return self if whole else self.with_items(self.items[start:stop])

    def with_items(self, items: list[Text]) -> "JsonRecords":
        """Other records of the same kind."""
        return JsonRecords(items, self.source)

    def rows(self) -> "JsonRecords":
        """The records that become rows: these, unless each is a group of them."""
        return self

    def compact(self) -> "JsonRecords":
        """Only the text, for records that wait. The items would keep their response in memory."""
        return LineRecords(self.text, len(self), self.source)

    def texts(self) -> list[bytes]:
        return list(map(bytes, self.items))

    def fingerprint(self) -> str:
        return _fingerprint(self.text)

    def last_value(self, path: str) -> Any:
        record = exact_values(self.items[-1])[0]
        if self.source == "xml":
            # Not at any depth, since a nested object's id is no cursor.
            found = xml_path.lookup(record, path.replace("//", "/"))
            return found.get("#text") if isinstance(found, dict) else found
        return json_path.lookup(record if isinstance(record, dict) else {"value": record}, path)


class LineRecords(JsonRecords):
    """Records as one text, with their count. Most are decoded whole, and never split.

    Text that nothing has checked yet comes with a `split` that raises for a broken line.
    """

    def __init__(
        self,
        text: bytes,
        count: int,
        source: RecordFormat,
        split: Callable[[], list[Text]] | None = None,
    ) -> None:
        self.text, self._count, self.source, self.split = text, count, source, split

    @functools.cached_property
    def items(self) -> list[Text]:  # type: ignore[override]
        return self.split() if self.split else split_texts(self.text)

    def __len__(self) -> int:
        return self._count

    def compact(self) -> "LineRecords":
        return self


@dataclass(frozen=True)
class CellRecords:
    """Rows of CSV, as columns of text."""

    table: pa.Table
    source: RecordFormat

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def size(self) -> int:
        return int(self.table.nbytes)

    def slice(self, start: int, stop: int) -> "CellRecords":
        return CellRecords(self.table.slice(start, stop - start), self.source)

    def rows(self) -> "CellRecords":
        return self

    def compact(self) -> "CellRecords":
        return self

    def texts(self) -> list[bytes]:
        return list(map(encode, self.table.to_pylist()))

    def fingerprint(self) -> str:
        columns = (column.combine_chunks() for column in self.table.columns)
        return _fingerprint(b"".join(b for c in columns for b in c.buffers()[1:] if b is not None))

    def last_value(self, path: str) -> Any:
        return self.table[path][-1].as_py() if path in self.table.column_names else None


Records = JsonRecords | CellRecords


def _fingerprint(content: bytes) -> str:
    # A checksum for each half, since 32 bits would collide among a few thousand pages.
    # A cryptographic hash would cost as much as the parsing.
    view, half = memoryview(content), len(content) // 2
    return f"{len(content):x}-{zlib.crc32(view[:half]):x}-{zlib.crc32(view[half:]):x}"
