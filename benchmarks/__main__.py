"""python -m benchmarks [speed|growth] [KEY ...] [--runs N] [--chart FILE]. Prints Markdown."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.runs import TABLES, medians
from benchmarks.serving import workload_server


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("part", nargs="?", choices=TABLES, help="default: both")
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
        for part in [options.part] if options.part else TABLES:
            results = medians(part, base, options.keys, options.runs)
            table = TABLES[part]
            print(table.head, *(table.row.format(**r) for r in results), sep="\n", flush=True)
            if options.chart and part == "speed":
                options.chart.write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    main()
