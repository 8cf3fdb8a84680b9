"""How far a run of pages has got. Checkpoints store it, so its field names can't change."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

# {} is the first request. Later ones have one of `page`, `offset`, `cursor` (as JSON text), `link`.
Position = dict[str, Any]


@dataclass
class PaginationState:
    position: Position | None
    # Rows before the start, which a total counts and the read doesn't. None when unknown.
    skipped: int | None = 0
    pages: int = 0
    rows: int = 0
    ended: str = ""
    smallest_total: int | None = None
    latest_total: int | None = None
    last_size: int = 0
    largest_size: int = 0
    empty_run: int = 0
    # How the last page showed that more follows, if it did.
    promised: str = ""
    # A digest of each page's rows, and that page's number.
    fingerprints: dict[str, int] = field(default_factory=dict)

    @property
    def counted(self) -> int | None:
        return None if self.skipped is None else self.skipped + self.rows

    @property
    def total_reached(self) -> bool:
        total, counted = self.latest_total, self.counted
        return total is not None and counted is not None and counted >= total

    @property
    def total_confirms(self) -> bool:
        return self.latest_total is not None and self.counted == self.latest_total

    @property
    def missing(self) -> int:
        """How many rows the read is short of the smallest total announced."""
        if self.smallest_total is None or self.counted is None:
            return 0
        return max(0, self.smallest_total - self.counted)

    @property
    def last_was_short(self) -> bool:
        return 0 < self.last_size < self.largest_size

    def add_page(self, count: int, total: int | None) -> None:
        self.pages += 1
        self.rows += count
        self.empty_run = 0 if count else self.empty_run + 1
        if count:
            self.last_size, self.largest_size = count, max(self.largest_size, count)
        # Some servers give a total of 0 on a page past the end.
        if total is not None and (count or total or self.latest_total is None):
            self.latest_total = total
            self.smallest_total = min(total, self.smallest_total or total)

    def end(self, why: str) -> None:
        self.position, self.ended = None, why

    def plain(self) -> dict[str, Any]:
        """For a checkpoint, which stays small by keeping only the first and latest fingerprints."""
        prints = self.fingerprints.items()
        kept = [*islice(prints, 1), *islice(reversed(prints), 2)]
        return vars(self) | {"fingerprints": dict(sorted(kept, key=lambda pair: pair[1]))}
