"""One page that a probe read, and how its rows compare with another's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rest_connector.detect import vocabulary
from rest_connector.detect.paging_conventions import ID_NAMES
from rest_connector.exact_json import encode, exact_values
from rest_connector.formats import CellRecords, Records
from rest_connector.formats.xml_values import ANCESTOR
from rest_connector.read.page_response import PageResponse


@dataclass
class Sample:
    response: PageResponse
    pieces: list[Records]

    @property
    def count(self) -> int:
        return self.response.count

    @cached_property
    def records(self) -> list[Any]:
        return [record for piece in self.pieces for record in _values(piece)]

    @cached_property
    def key(self) -> str | None:
        """The field that tells these records apart, if one has a usual name."""
        fields = {vocabulary.folded(name): name for name in self._fields}
        usual = (fields[name] for name in ID_NAMES if name in fields)
        return next(filter(self._tells_apart, usual), None)

    @property
    def leading_key(self) -> str | None:
        """The first field, if it tells these records apart."""
        return next(filter(self._tells_apart, self._fields[:1]), None)

    @property
    def total(self) -> int | None:
        return self.response.total

    @property
    def shows_more(self) -> bool:
        """By a flag or a count. A link or a token may also stand on a last page."""
        signs = self.response.signs
        if signs.flag:
            return bool(signs.flag.value)
        if self.total is not None:
            return self.total > self.count
        return signs.page_count is not None and signs.page_count.value > 1

    @property
    def shows_all(self) -> bool:
        flag = self.response.signs.flag
        return self.total == self.count or (flag is not None and not flag.value)

    def shift(self, other: "Sample") -> int | None:
        """How many rows into this page the other begins, if it goes on in the same order."""
        mine, theirs = self._identities(other), other._identities(self)
        for at in (at for at, row in enumerate(mine) if theirs and row == theirs[0]):
            if mine[at : at + len(theirs)] == theirs[: len(mine) - at]:
                return at
        return None

    def shared(self, other: "Sample") -> int:
        """How many rows both have. If a page repeats rows, only a long overlap counts."""
        mine, theirs = self._identities(other), other._identities(self)
        if len(set(mine)) == len(mine) and len(set(theirs)) == len(theirs):
            return len(set(mine) & set(theirs))
        at = self.shift(other)
        return len(mine) - at if at is not None and at <= len(mine) // 2 else 0

    @property
    def _fields(self) -> list[str]:
        if not self.records or not all(isinstance(record, dict) for record in self.records):
            return []
        return [name for name in self.records[0] if ANCESTOR not in name]

    def _tells_apart(self, name: str) -> bool:
        keys = [record.get(name) for record in self.records]
        return all(type(key) in (int, str) for key in keys) and len(set(keys)) == len(keys)

    def _identities(self, other: "Sample") -> list[Any]:
        # By key where possible, since a record may carry the time at which it was served.
        if self.key and self.key == other.key:
            return [record[self.key] for record in self.records]
        return self._texts

    @cached_property
    def _texts(self) -> list[bytes]:
        return [encode(_without_page_facts(record)) for record in self.records]


def _values(piece: Records) -> list[Any]:
    if isinstance(piece, CellRecords):
        return list(piece.table.to_pylist())
    return exact_values(b"\n".join(piece.items)) if len(piece) else []


def _without_page_facts(record: Any) -> Any:
    """XML records inherit attributes such as the page's number."""
    if not isinstance(record, dict):
        return record
    return {
        name: value
        for name, value in record.items()
        if not (name.startswith(ANCESTOR) and vocabulary.is_envelope_name(name.rpartition("@")[2]))
    }
