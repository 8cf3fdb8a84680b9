"""Holds a probe's records compressed, since a search has several pages of any size at once."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rest_connector.errors import RestConnectorError
from rest_connector.exact_json import exact_values
from rest_connector.formats import Records

# As Python values, records take ten times their bytes.
_RECORDS_AT_ONCE = 1_000


class PackedRecords:
    """`rows` differs from `count` if the records are groups, and is None if one is faulty."""

    def __init__(self) -> None:
        self.count = 0
        self.rows: int | None = 0
        self._parts: list[tuple[bytes, int]] = []
        self._error: RestConnectorError | None = None

    def add(self, piece: Records) -> None:
        self.count += len(piece)
        try:
            for start in range(0, len(piece), _RECORDS_AT_ONCE):
                part = piece.slice(start, min(len(piece), start + _RECORDS_AT_ONCE))
                text = b"\n".join(part.texts())
                self._parts.append((pa.compress(text, "zstd", asbytes=True), len(text)))
        except RestConnectorError as error:
            # Raised here, a broken record would pass for the server's refusal of the probe.
            self._error = self._error or error
        try:
            self.rows = None if self.rows is None else self.rows + len(piece.rows())
        except RestConnectorError:  # The read of the group's rows reports it.
            self.rows = None

    def __iter__(self) -> Iterator[Any]:
        if self._error:
            raise self._error
        for packed, size in self._parts:
            yield from exact_values(pa.decompress(packed, size, "zstd", asbytes=True))
