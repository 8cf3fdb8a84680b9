"""A list that may be too long to hold in memory, in a temporary file."""

import bisect
import itertools
import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rest_connector.files.stored_rows import rows_in_a_piece
from rest_connector.formats.encoding import spool

_MOST_ITEMS = 1_000


class StoredList(Sequence[Any]):
    """It never changes, and threads may share it."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._file = spool()
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._starts, self._offsets = [0], list[int]()
        self._cached: tuple[int, list[Any]] = (-1, [])
        rest, count = iter(items), 1
        while piece := list(itertools.islice(rest, count)):
            self._offsets.append(self._file.tell())
            self._starts.append(len(self) + len(piece))
            size = self._file.write(pickle.dumps(piece))
            # Pieces grow slowly, since a few short items say little about the next ones.
            count = min(2 * count, _MOST_ITEMS, rows_in_a_piece(count, size))

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.pieces())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(found := range(len(self))[index], range):
            return [self[number] for number in found]
        piece = bisect.bisect(self._starts, found) - 1
        return self._piece(piece)[found - self._starts[piece]]

    def pieces(self) -> Iterator[list[Any]]:
        return map(self._piece, range(len(self._offsets)))

    def _piece(self, number: int) -> list[Any]:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._offsets[number])
                self._cached = number, pickle.load(self._file)
            return self._cached[1]
