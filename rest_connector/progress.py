"""What a running operation tells its caller."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total`, which is None while unknown, counted in `unit`: rows or bytes."""

    done: int
    total: int | None = None
    unit: str = "rows"


OnProgress = Callable[[Progress], None]
