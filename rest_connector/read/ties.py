"""Checks that a keyset page doesn't end among rows with one key, whose rest would be skipped.

If the key is a time, or once two rows are seen to share one, each boundary is read again from the
key before the last.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise, takewhile
from typing import Any

from rest_connector.errors import IncompleteReadError
from rest_connector.exact_json import encode
from rest_connector.formats import Page, Records
from rest_connector.read.completeness import CompletenessCheck, is_usual_size
from rest_connector.read.state import Position

# How many rows at the end of a page are searched for a tie.
_ON_FIRST_PAGE, _ON_LATER_PAGES = 1_000, 16
_TIME_NAME = re.compile(r"(?i:time|date|modified|created)|(\b|_)(at|ts)$|At$")


class TieCheck:
    def __init__(self, check: CompletenessCheck, probe: Callable[[Position], Page | None]) -> None:
        self._state, self._paging, self._probe = check.state, check.paging, probe
        self._path = str(check.paging.cursor_path)
        self._may_have_ties = _TIME_NAME.search(self._path) is not None

    def check(self, pieces: list[Records]) -> None:
        """Call it when the state has counted the page that ends with these records."""
        state = self._state
        if state.position is None or state.total_confirms or not pieces:
            return
        if not self._may_have_ties:
            most = _ON_FIRST_PAGE if state.pages == 1 else _ON_LATER_PAGES
            keys = islice(self._keys_backwards(pieces), most)
            self._may_have_ties = any(key == other for key, other in pairwise(keys))
        if self._may_have_ties and self._skips_rows(pieces):
            raise IncompleteReadError(
                f"Several rows have the same {self._path}, and the page ends among them, so the "
                "next page would skip the rest.",
                hint="Set `cursor_path` to a unique key, or use another `pagination`.",
                kind="ties",
            )

    def _skips_rows(self, pieces: list[Records]) -> bool:
        state, keys = self._state, self._keys_backwards(pieces)
        last, read = next(keys), 1
        for key in keys:
            if key != last:
                page = self._probe({"cursor": encode(key).decode()})
                again = self._keys(page) if page else iter(())
                return sum(1 for _ in takewhile(lambda other: other == last, again)) > read
            read += 1
        # The whole page has one key, so no request can show what follows it.
        if read == 1:
            return False
        if state.pages > 1 or is_usual_size(read, self._paging):
            return not state.last_was_short
        following = self._probe(state.position or {})
        return following is not None and 0 < following.count <= read

    def _keys(self, page: Page) -> Iterator[Any]:
        for piece in page.pieces():
            yield from (piece.slice(n, n + 1).last_value(self._path) for n in range(len(piece)))

    def _keys_backwards(self, pieces: list[Records]) -> Iterator[Any]:
        for piece in reversed(pieces):
            for place in reversed(range(len(piece))):
                yield piece.slice(place, place + 1).last_value(self._path)
