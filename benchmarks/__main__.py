"""python -m benchmarks [speed|growth] [KEY ...] [--runs N] [--chart FILE]. Prints Markdown."""

import argparse
import os
import platform
import statistics
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks import growth, speed
from benchmarks.chart import chart
from benchmarks.serving import workload_server

Result = dict[str, Any]

SPEED = """
| Workload | Beside | Ours, s | Theirs, s | Times as fast |
|---|---|--:|--:|--:|"""
SPEED_ROW = "| {name} | {beside} | {ours:.2f} | {theirs:.2f} | {ratio:.2f} |"
GROWTH = """
| Job | Size | Peak MiB | At 10x the size | Memory grows | Time grows |
|---|--:|--:|--:|--:|--:|"""
GROWTH_ROW = "| {name} | {rows:,.0f} | {small:.0f} | {large:.0f} | {memory:.2f} | {time:.1f} |"


def medians(run: Callable[[], Iterable[Result]], runs: int, row: str) -> list[Result]:
    """Each figure's median over whole runs. The single results go to stderr as they come."""
    found: dict[tuple[str, str], list[Result]] = {}
    for _ in range(runs):
        for result in run():
            print(row.format(**result), file=sys.stderr, flush=True)
            found.setdefault((result["name"], result.get("beside", "")), []).append(result)
    return [
        {
            name: value if isinstance(value, str) else statistics.median(r[name] for r in results)
            for name, value in results[0].items()
        }
        for results in found.values()
    ]


def growth_ratios(base: str, keys: list[str]) -> Iterable[Result]:
    for result in growth.run(base, keys):
        small, large = result["small"], result["large"]
        yield result | {
            "name": result["name"] + " (the caller holds the rows)" * result["held"],
            "small": small["mib"],
            "large": large["mib"],
            "memory": large["mib"] / small["mib"],
            "time": large["seconds"] / small["seconds"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("part", nargs="?", choices=["speed", "growth"], help="default: both")
    parser.add_argument("keys", nargs="*", help="only these workloads, such as json or sync")
    parser.add_argument("--runs", type=int, default=1, help="give the medians of so many runs")
    parser.add_argument("--chart", type=Path, help="draw the speed ratios into this SVG file")
    options = parser.parse_args()
    libraries = ", ".join(
        f"{n} {version(n)}" for n in ("pandas", "pyarrow", "polars", "requests", "dlt", "duckdb")
    )
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, {libraries}"
    )
    with workload_server() as base:
        if options.part != "growth":
            results = medians(lambda: speed.run(base, options.keys), options.runs, SPEED_ROW)
            print(SPEED, *(SPEED_ROW.format(**r) for r in results), sep="\n", flush=True)
            if options.chart:
                options.chart.write_text(chart(results), encoding="utf-8")
        if options.part != "speed":
            results = medians(lambda: growth_ratios(base, options.keys), options.runs, GROWTH_ROW)
            print(GROWTH, *(GROWTH_ROW.format(**r) for r in results), sep="\n")


# dlt's workers may import this module again.
if __name__ == "__main__":
    main()
