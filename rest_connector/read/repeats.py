"""Remembers the latest pages of a run, and finds their rows in another page."""

import functools
import hashlib
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow.compute as pc
from msgspec import Raw

from rest_connector.detect.vocabulary import IDENTIFIER
from rest_connector.exact_json import encode, verbatim_values
from rest_connector.formats import CellRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.read.state import Position

# Pages are remembered up to the first of these limits, but never fewer than two.
_MOST_PAGES, _MOST_ROWS, _MOST_BYTES = 30, 2_000, 4 << 20
# So many times more are remembered while rows are shifting.
_AFTER_SHIFT = 10
# A CSV page this short is quicker to split once than to search again and again.
_FEW_ROWS = 100
# Any other identifier, such as customer_id, may be that of something else.
_OWN_IDS = ("id", "_id", "@id", "uuid", "guid", "sid")
_FIELD = re.compile(rb'"([^"\\]+)"\s*:\s*("[^"]*"|[^\s,{}\[\]]+)')


class Rows:
    """A page's records. Only the first and last are looked at, until one of them comes again."""

    def __init__(self, pieces: list[Records]) -> None:
        self.pieces, self._count = pieces, sum(map(len, pieces))

    def __len__(self) -> int:
        return self._count

    @functools.cached_property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @functools.cached_property
    def first(self) -> bytes:
        return _end_row(self.pieces[0], last=False) if self else b""

    @functools.cached_property
    def last(self) -> bytes:
        return _end_row(self.pieces[-1], last=True) if self else b""

    @functools.cached_property
    def texts(self) -> list[bytes]:
        return [text.strip() for piece in self.pieces for text in piece.texts()]

    @functools.cached_property
    def id_name(self) -> str | None:
        names = [name for name in _fields(self.first) if IDENTIFIER.fullmatch(name)]
        return next((name for name in names if name.lower() in _OWN_IDS), next(iter(names), None))

    @functools.cached_property
    def id_path(self) -> tuple[str, ...]:
        """A row with no id at its top may wrap a record that has one, as `node.id`."""
        if self.id_name:
            return (self.id_name,)
        objects = (pair for pair in _fields(self.first).items() if isinstance(pair[1], dict))
        paths = ((name, key) for name, inner in objects for key in inner if key.lower() in _OWN_IDS)
        return next(paths, ())

    @functools.cached_property
    def ids(self) -> list[bytes | None]:
        return [self.id_of(text) for text in self.texts]

    @property
    def can_be_told_apart(self) -> bool:
        return bool(self.id_path) and None not in self.ids and len(set(self.texts)) == len(self)

    @property
    def has_own_ids(self) -> bool:
        return (self.id_name or "").lower() in _OWN_IDS

    @functools.cached_property
    def has_unique_ids(self) -> bool:
        return self.has_own_ids and None not in self.ids and len(set(self.ids)) == len(self)

    def digest(self) -> str:
        """Of the ids, which stay when a row is edited. Of the rows if ids don't tell them apart."""
        ids = [row_id for piece in self.pieces for row_id in _ids_in(piece, self.id_path)]
        are_distinct = len(set(ids) - {b"null"}) == len(self)
        return digest(b"\n".join(ids if are_distinct else self.texts))

    def id_of(self, text: bytes) -> bytes | None:
        value: Any = _fields(text) if self.id_path else None
        for name in self.id_path:
            value = value.get(name) if isinstance(value, dict) else None
        return None if value in (None, "") else encode(value)

    def place_of_id(self, text: bytes) -> int | None:
        """Where this row's id stands among unique ids. Rows are parsed only if it may be here."""
        if not self.has_own_ids or (row_id := self.id_of(text)) is None:
            return None
        name = str(self.id_name)
        if not any(_may_hold_id(piece, text, name, row_id) for piece in self.pieces):
            return None
        return self.ids.index(row_id) if self.has_unique_ids and row_id in self.ids else None

    def may_hold(self, text: bytes) -> bool:
        """Never wrongly false, and far cheaper than splitting the page into rows."""
        if len(self) <= _FEW_ROWS and self and isinstance(self.pieces[0], CellRecords):
            return text in self.texts
        return any(_may_hold(piece, text) for piece in self.pieces)

    def without(self, places: set[int]) -> Iterator[Records]:
        before = 0
        for piece in self.pieces:
            start = 0
            cuts = sorted(n - before for n in places if 0 <= n - before < len(piece))
            for stop in (*cuts, len(piece)):
                if stop > start:
                    yield piece.slice(start, stop)
                start = stop + 1
            before += len(piece)


@dataclass
class Remembered:
    position: Position
    rows: Rows


@dataclass
class _Amount:
    pages: int = 0
    rows: int = 0
    size: int = 0

    def add(self, rows: Rows, sign: int = 1) -> None:
        self.pages += sign
        self.rows += sign * len(rows)
        self.size += sign * rows.size

    def exceeds(self, times: int) -> bool:
        shares = self.pages / _MOST_PAGES, self.rows / _MOST_ROWS, self.size / _MOST_BYTES
        return self.pages > 2 and max(shares) > times


class RecentPages:
    """`is_partial`: the run has rows that came before these."""

    def __init__(self, is_partial: bool) -> None:
        self.pages: deque[Remembered] = deque()
        self.is_partial = is_partial
        self._all, self._since_shift = _Amount(), _Amount()

    def add(self, position: Position, rows: Rows, *, has_shifted: bool = False) -> None:
        """Pages around a shift are out of order, and are forgotten together.

        Otherwise a run could go back to one of them, and on through rows that it has forgotten.
        """
        self.pages.append(Remembered(position, rows))
        self._all.add(rows)
        self._since_shift.add(rows)
        if has_shifted:
            self._since_shift = _Amount()
        while self._all.exceeds(1 if self._since_shift.exceeds(1) else _AFTER_SHIFT):
            self._all.add(self.pages.popleft().rows, -1)
            self.is_partial = True

    def may_overlap(self, rows: Rows) -> bool:
        """A stretch of rows that comes again takes in an end of this page or of the one before."""
        if not (rows and self.pages):
            return False
        if self._since_shift.pages < len(self.pages):
            # While rows are shifting, new ones may stand at both ends of such a stretch.
            return True
        previous = self.pages[-1].rows
        return rows.may_hold(previous.last) or any(
            page.rows.may_hold(rows.first) or page.rows.may_hold(rows.last) for page in self.pages
        )

    def repeats(self, rows: Rows) -> dict[int, Remembered]:
        """The place of each row that equals a remembered one, and the last page that had it."""
        known = {text: page for page in self.pages for text in page.rows.texts}
        return {place: known[text] for place, text in enumerate(rows.texts) if text in known}

    def edited(self, rows: Rows, repeats: set[int]) -> set[int]:
        """The rows that have a remembered id and other values, and stand among the repeats.

        One that stands after new rows has moved by its edit, and says nothing of the rest.
        """
        if not (rows.has_unique_ids and all(page.rows.has_unique_ids for page in self.pages)):
            return set()
        known = {row_id for page in self.pages for row_id in page.rows.ids}
        end = max(repeats, default=0)
        while end < len(rows) and rows.ids[end] in known:
            end += 1
        return {place for place in range(end) if rows.ids[place] in known} - repeats

    def before_memory(self, rows: Rows, place: int) -> bool:
        """Whether the rows before this repeat lie before all that is remembered."""
        texts = [text for page in self.pages for text in page.rows.texts]
        return rows.texts[place] in texts[: (len(texts) + 1) // 2 if self.is_partial else 1]


def digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=8).hexdigest()


def _fields(text: bytes) -> dict[str, Any]:
    record = next(iter(verbatim_values([text])), None)
    return record if isinstance(record, dict) else {}


def _ids_in(piece: Records, path: tuple[str, ...]) -> list[bytes]:
    """Far quicker than `Rows.ids`, since it parses nothing else. Empty if a row has none."""
    if not path:
        return []
    if isinstance(piece, CellRecords):
        return list(map(encode, piece.table.column(path[0]).to_pylist()))
    try:
        found = _id_decoder(path).decode_lines(piece.text)
    except (msgspec.DecodeError, ValueError):
        return []
    return list(map(bytes, map(attrgetter(".".join(["value"] * len(path))), found)))


@functools.lru_cache(maxsize=64)
def _id_decoder(path: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    shape: Any = Raw
    for name in reversed(path):
        shape = msgspec.defstruct("Id", [("value", shape)], rename={"value": name})
    return msgspec.json.Decoder(shape)


def _end_row(piece: Records, *, last: bool) -> bytes:
    if isinstance(piece, LineRecords):
        text = piece.text.strip()
        line = text[text.rfind(b"\n") + 1 :] if last else text.partition(b"\n")[0]
        if line.startswith(b"{") and line.rstrip().endswith(b"}"):
            return line.strip()
    place = len(piece) - 1 if last else 0
    return piece.slice(place, place + 1).texts()[0].strip()


def _may_hold_id(piece: Records, text: bytes, name: str, row_id: bytes) -> bool:
    if isinstance(piece, CellRecords):
        return _may_hold(piece, encode({name: _fields(text)[name]}))
    fields = (m[0] for m in _FIELD.finditer(text) if m.groups() == (name.encode(), row_id))
    return next(fields, b"") in piece.text


def _may_hold(piece: Records, text: bytes) -> bool:
    if isinstance(piece, LineRecords):
        return text in piece.text
    if not isinstance(piece, CellRecords):
        # Most rows differ in length, so comparing each is quicker than searching their text.
        is_raw = bool(piece.items) and isinstance(piece.items[0], Raw)
        return (Raw(text) if is_raw else text) in piece.items
    table, cells = piece.table, _fields(text)
    return all(
        cells.get(name) is None or pc.index(column, cells[name]).as_py() >= 0
        for name, column in zip(table.column_names, table.columns, strict=True)
    )
