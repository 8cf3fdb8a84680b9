"""A virtual machine isn't idle while its host takes the CPU away, so such a timing is repeated."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")

_MOST_STOLEN = 0.02
_TRIES = 6


def undisturbed(measure: Callable[[], _Result]) -> _Result:
    """Goes by the share of the CPU that was taken, and never by the result."""
    tries = []
    for _ in range(_TRIES):
        stolen, start = _stolen_seconds(), time.perf_counter()
        result = measure()
        capacity = (time.perf_counter() - start) * (os.cpu_count() or 1)
        tries.append(((_stolen_seconds() - stolen) / capacity, result))
        if tries[-1][0] <= _MOST_STOLEN:
            return result
        print(f"The host took {tries[-1][0]:.0%} of the CPU.", file=sys.stderr, flush=True)
    print("The least disturbed try counts.", file=sys.stderr, flush=True)
    return min(tries, key=lambda one: one[0])[1]


def _stolen_seconds() -> float:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
