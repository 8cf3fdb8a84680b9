"""How peak memory and time grow with ten times the rows. Each run is a process of its own."""

import contextlib
import importlib
import json
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import requests

from rest_connector import Connection
from rest_connector.cli.main import main

SMALL, LARGE = 200_000, 2_000_000
SOURCES = {"json": "paged JSON", "csv": "one CSV", "jsonl": "one JSON Lines", "xml": "one XML"}
JOBS = {
    "parquet": "read -o x.parquet",
    "duckdb": "sync to DuckDB",
    "chunks": "read_chunks",
    "write": "lazy write",
}

_MODULES = {
    "parquet": ["pyarrow.parquet", "rest_connector.cli.read", "rest_connector.read.export"],
    "duckdb": ["duckdb", "rest_connector.sync"],
    "write": ["rest_connector.write"],
    "push": ["rest_connector.push.plan"],
}


def run(base: str, keys: list[str]) -> Iterator[dict[str, Any]]:
    cases = [
        (
            f"{job}-{kind}",
            f"{JOBS[job]}, {SOURCES[kind]}",
            job,
            kind,
            SMALL,
            1000 if kind == "json" else 0,
        )
        for kind in SOURCES
        for job in JOBS
    ]
    cases += [
        ("wide", "read -o x.parquet, 2,000 sparse columns", "parquet", "wide", 10_000, 100),
        ("tiny", "read -o x.parquet, pages of 2 rows", "parquet", "json", 1900, 2),
        ("push", "push of a SQLite query, then of a 1% change", "push", "query", 100_000, 0),
    ]
    for key, name, job, kind, rows, size in cases:
        if not keys or {key, job, f"from-{kind}"} & set(keys):
            small, large = (_measure(base, job, kind, n, size or n) for n in (rows, 10 * rows))
            yield {"name": name, "rows": rows, "small": small, "large": large}


def _measure(base: str, job: str, kind: str, rows: int, size: int) -> dict[str, float]:
    with requests.Session() as session:
        for page in range(1, -(-rows // size) + 1) if kind != "query" else ():
            session.get(f"{base}/{kind}?page={page}&size={size}&rows={rows}")
    command = [sys.executable, "-m", "benchmarks.growth", base, job, kind, str(rows), str(size)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if found.pop("rows") != rows:
        raise SystemExit(f"{job} from {kind} didn't get {rows:,} rows")
    return dict(found)


def _work(base: str, job: str, kind: str, rows: str, size: str) -> None:
    # Each job loads only what it needs, and before the clock starts.
    for module in ["rest_connector.read", *_MODULES.get(job, ())]:
        importlib.import_module(module)
    params = {"rows": rows, "size": size}
    source = Connection(base_url=base, resource_path=kind, query_params=params)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        if job == "parquet":
            file, address = f"{folder}/x.parquet", f"{base}/{kind}?rows={rows}&size={size}"
            main(["read", address, "-o", file], standalone_mode=False)
            count = sys.modules["pyarrow.parquet"].read_metadata(file).num_rows
        elif job == "duckdb":
            count = source.sync(f"duckdb:///{folder}/x.duckdb", table="t").inserted
        elif job == "chunks":
            count = sum(map(len, source.read_chunks()))
        elif job == "push":
            count = _push(base, f"{folder}/x.db", int(rows))
        else:
            batches = {"method": "POST", "send_mode": "batch", "batch_size": 1000}
            target = Connection(base_url=base, resource_path="sink", **batches)
            count = target.write(source.read_chunks()).accepted
        seconds = time.perf_counter() - start
    print(json.dumps({"rows": count, "seconds": seconds, "mib": _peak_mib()}))


def _push(base: str, file: str, rows: int) -> int:
    from rest_connector.sync.destinations import open_destination

    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute(
            "CREATE TABLE people AS WITH RECURSIVE n(id) AS "
            f"(SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {rows}) "
            "SELECT id, 'user' || id || '@example.com' AS email, id * 0.25 AS spent FROM n"
        )
    url, batches = f"sqlite:///{file}", {"method": "PUT", "send_mode": "batch", "batch_size": 1000}
    sink = Connection(base_url=base, resource_path="sink", **batches)
    for spent in ("spent", "spent + (id % 100 = 0)"):
        with open_destination(url, "people", writing=False) as source:
            found = source.stream(f"SELECT id, email, {spent} AS spent FROM people")
            result = sink.push(found, key="email", state=url, name="people")
    return result.unchanged + rows // 100 if result.updated == rows // 100 else 0


def _peak_mib() -> float:
    if sys.platform == "linux":
        # getrusage would count the parent's memory from before the exec.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


if __name__ == "__main__":
    _work(*sys.argv[1:])
