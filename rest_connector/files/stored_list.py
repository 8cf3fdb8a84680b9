"""A list that may be too long to hold in memory, in a temporary file."""

import itertools
import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rest_connector.formats.encoding import spool

_PIECE = 1_000


class StoredList(Sequence[Any]):
    """It never changes, and threads may share it."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._file = spool()
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._count, self._offsets = 0, list[int]()
        self._cached: tuple[int, list[Any]] = (-1, [])
        rest = iter(items)
        while piece := list(itertools.islice(rest, _PIECE)):
            self._offsets.append(self._file.tell())
            self._count += len(piece)
            pickle.dump(piece, self._file)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.pieces())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(found := range(self._count)[index], range):
            return [self[number] for number in found]
        return self._piece(found // _PIECE)[found % _PIECE]

    def pieces(self) -> Iterator[list[Any]]:
        return map(self._piece, range(len(self._offsets)))

    def _piece(self, number: int) -> list[Any]:
        with self._lock:
            if self._cached[0] != number:
                self._file.seek(self._offsets[number])
                self._cached = number, pickle.load(self._file)
            return self._cached[1]
