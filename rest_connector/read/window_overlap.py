"""Handles the rows that come in two neighbouring windows, as where an API includes both ends.

    A row that comes again, unchanged           Result
    ------------------------------------------  -----------------------------------------------
    It has an id, or the sync has a key         It comes out once
    It holds the boundary's date                Once if it has some identifier, else OVERLAP
    An item that `explode` makes a row of does  OVERLAP
    Any other                                   It is kept, since two days may have equal figures

Only a digest of each row is kept, and only for two windows.
"""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rest_connector.errors import IncompleteReadError
from rest_connector.formats import Records
from rest_connector.read.repeats import Rows
from rest_connector.read.window_bounds import Span, Window
from rest_connector.table import Exploder

log = logging.getLogger(__name__)

_UNIX_TIME = re.compile(rb"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?!\d)")


class Overlap:
    """Call `begin`, `keep` for each piece, and then `end`, or `rewind` to read the window again."""

    def __init__(self, explode: Sequence[str], *, has_key: bool) -> None:
        self._has_key = has_key
        self._exploder = Exploder(list(explode)) if explode and not has_key else None
        self.previous: set[int] = set()
        self._current: set[int] = set()
        self._out = Counter[int]()
        # Rows that came out before their window was halved.
        self.owed = Counter[int]()
        self._has_warned = False

    def begin(self, span: Span, window: Window) -> None:
        self._may_include_end = "until" in span.names or "until_inclusive" not in span.names
        self._at_start, self._at_end = (_Boundary(span, end) for end in window.ends)

    def keep(self, records: Records) -> Iterable[Records]:
        rows, dropped = Rows([records]), set()
        for place, text in enumerate(rows.texts):
            self._current.add(digest := _digest(text))
            if digest in self.previous and self._is_repeat(records.slice(place, place + 1)):
                dropped.add(place)
                continue
            self._out[digest] += 1
            if digest in self.owed:
                dropped.add(place)
                self.owed[digest] -= 1
                if not self.owed[digest]:
                    del self.owed[digest]
        kept = list(rows.without(dropped)) if dropped else [records]
        if self._exploder and self._may_include_end:
            self._check_items(self._exploder, records, kept)
        return kept

    def end(self) -> None:
        self.previous, self._current, self._out = self._current, set(), Counter()

    def rewind(self) -> None:
        self.owed += self._out
        self._current, self._out = set(), Counter()

    def _is_repeat(self, record: Records) -> bool:
        row = Rows([record])
        has_identifier = row.id_of(row.first) is not None
        if self._has_key or (has_identifier and (row.has_own_ids or row.id_path[0] == "node")):
            return True
        if self._may_include_end and self._at_start.is_in(row.first):
            if has_identifier:
                return True
            raise self._error("A row with no id")
        if has_identifier and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Two neighbouring windows have an equal row. Both are kept, since %r may be the "
                "id of something else.",
                ".".join(row.id_path),
            )
        return False

    def _check_items(self, exploder: Exploder, records: Records, kept: list[Records]) -> None:
        """A series differs from window to window, and yet its point at the boundary may repeat."""
        for piece in kept:
            for text in exploder.explode(piece).texts():
                if _digest(b"item" + text) in self.previous and self._at_start.is_in(text):
                    raise self._error("A row from explode")
        items = filter(self._at_end.is_in, exploder.explode(records).texts())
        self._current.update(_digest(b"item" + text) for text in items)

    def _error(self, what: str) -> IncompleteReadError:
        return IncompleteReadError(
            f"{what} holds the date or number at which this window starts, "
            f"{self._at_start.shown}, and came in the window before too, so it would count twice.",
            hint="If the API includes both ends, put {{until_inclusive}} in place of {{until}}.",
            kind="overlap",
        )


class _Boundary:
    def __init__(self, span: Span, value: object) -> None:
        spellings = span.spellings(value)
        self.shown, self._time = spellings[0], span.time_of(value)
        self._spellings = [text.encode() for text in spellings]

    def is_in(self, row: bytes) -> bool:
        row = row.replace(b"\\/", b"/")
        for text in self._spellings:
            if text in row and re.search(rb"(?<!\d)%b(?!\d)" % re.escape(text), row):
                return True
        if self._time is None:
            return False
        seconds = self._time.timestamp()
        return any(0 <= int(found) - seconds < 86_400 for found in _UNIX_TIME.findall(row))


def _digest(text: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
