"""Repeats whole runs of a table, and takes each figure's median."""

import multiprocessing
import statistics
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from benchmarks import growth, speed

Result = dict[str, Any]


class Table(NamedTuple):
    run: Callable[[str, list[str]], Iterable[Result]]
    head: str
    row: str


def _growth_ratios(base: str, keys: list[str]) -> Iterable[Result]:
    for result in growth.run(base, keys):
        small, large = result["small"], result["large"]
        yield result | {
            "name": result["name"] + " (the caller holds the rows)" * result["held"],
            "small": small["mib"],
            "large": large["mib"],
            "memory": large["mib"] / small["mib"],
            "time": large["seconds"] / small["seconds"],
        }


TABLES = {
    "speed": Table(
        speed.run,
        "\n| Workload | Beside | Ours, s | Theirs, s | Times as fast |\n|---|---|--:|--:|--:|",
        "| {name} | {beside} | {ours:.2f} | {theirs:.2f} | {ratio:.2f} |",
    ),
    "growth": Table(
        _growth_ratios,
        "\n| Job | Size | Peak MiB | At 10x the size | Memory grows | Time grows |"
        "\n|---|--:|--:|--:|--:|--:|",
        "| {name} | {rows:,.0f} | {small:.0f} | {large:.0f} | {memory:.2f} | {time:.1f} |",
    ),
}


def medians(part: str, base: str, keys: list[str], runs: int) -> list[Result]:
    """Each run has a new process, since Python collects garbage less often in a full one."""
    found = []
    for _ in range(runs):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found.append(process.submit(_run, part, base, keys).result())
    return [
        {
            name: value if isinstance(value, str) else statistics.median(r[name] for r in results)
            for name, value in results[0].items()
        }
        for results in zip(*found, strict=True)
    ]


def _run(part: str, base: str, keys: list[str]) -> list[Result]:
    """Shows each result on stderr as it comes."""
    # dlt's workers would otherwise be spawned as this process was, which is slower.
    multiprocessing.set_start_method(None, force=True)
    results = []
    for result in TABLES[part].run(base, keys):
        print(TABLES[part].row.format(**result), file=sys.stderr, flush=True)
        results.append(result)
    return results
