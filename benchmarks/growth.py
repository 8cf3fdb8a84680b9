"""How peak memory and time grow with ten times the input. Each run is a process of its own."""

import contextlib
import functools
import importlib
import io
import json
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import requests

from benchmarks.idle import undisturbed
from benchmarks.workload_server import sparse
from rest_connector import Connection
from rest_connector.cli.main import main

# At these sizes each single body is above the 8 MiB that a read keeps in memory, and the buffers
# of an export have filled.
ROWS = {"json": 50_000, "csv": 250_000, "jsonl": 50_000, "xml": 40_000, "array": 60_000}
# A sync's commits take a share of the pages so far, and are full only after 120,000 rows.
_PAGED_SYNC_ROWS = 150_000
SOURCES = {
    "json": "paged JSON",
    "csv": "one CSV",
    "jsonl": "one JSON Lines",
    "xml": "one XML",
    "array": "one JSON array",
}
JOBS = {
    "parquet": "read -o x.parquet",
    "duckdb": "sync to DuckDB",
    "chunks": "read_chunks",
    "write": "lazy write",
}
_FILES = {"jsonl": "rows.jsonl", "array": "rows.json", "long": "rows.jsonl"}
_MODULES = {
    "parquet": ["pyarrow.parquet", "rest_connector.cli.read", "rest_connector.read.export"],
    "duckdb": ["duckdb", "rest_connector.sync"],
    "pyarrow": ["pyarrow.parquet"],
    "chunks": [],
    "file": ["rest_connector.write", "rest_connector.cli.write", "rest_connector.files.read"],
    "push": ["rest_connector.push.plan"],
}


class Case(NamedTuple):
    key: str
    name: str
    job: str
    # A workload of the server, or rows that the job makes.
    kind: str
    rows: int
    # The rows of a page, or 0 for all.
    size: int = 0
    # If set, the columns grow and the rows don't.
    columns: int = 0

    @property
    def is_held(self) -> bool:
        """Whether the caller has the whole input in memory, so that memory grows with it."""
        return self.job in ("list", "frame")


def _cases() -> Iterator[Case]:
    for kind, source in SOURCES.items():
        size = 1000 if kind == "json" else 0
        for job, name in JOBS.items():
            rows = _PAGED_SYNC_ROWS if size and job == "duckdb" else ROWS[kind]
            yield Case(f"{job}-{kind}", f"{name}, {source}", job, kind, rows, size)
    yield Case("wide", "read -o x.parquet, 2,000 sparse columns", "parquet", "wide", 10_000, 100)
    yield Case("tiny", "read -o x.parquet, pages of 2 rows", "parquet", "json", 1900, 2)
    for job in ("chunks", "parquet"):
        yield Case(f"{job}-sparse", f"{JOBS[job]}, a new key in each row", job, "sparse", 2000, 100)
    yield Case("pyarrow", "pyarrow alone, as many columns of only nulls", "pyarrow", "nulls", 2000)
    for kind in ("jsonl", "array"):
        yield Case(f"file-{kind}", f"write FILE, {SOURCES[kind]}", "file", kind, ROWS[kind])
    yield Case("file-long", "write FILE, JSON Lines of 10 KB each", "file", "long", 4000)
    name = "lazy write with a journal, paged JSON"
    yield Case("journal", name, "journal", "json", ROWS["json"], 1000)
    for job, name in (("lazy", "lazy write"), ("list", "write of a list")):
        yield Case(f"{job}-keys", f"{name}, a new key in each row", job, "keys", 20_000)
    for job, name in (
        ("lazy", "lazy write"),
        ("list", "write of a list"),
        ("frame", "write of a DataFrame"),
    ):
        yield Case(f"{job}-dense", f"{name}, 500 to 5,000 columns", job, "dense", 500, 0, 500)
    yield Case("push", "push of a SQLite query, then of a 1% change", "push", "query", 100_000)


def run(base: str, keys: list[str]) -> Iterator[dict[str, Any]]:
    for case in _cases():
        if not keys or {case.key, case.job, f"from-{case.kind}"} & set(keys):
            grown = {"columns": 10 * case.columns} if case.columns else {"rows": 10 * case.rows}
            sizes = (case, case._replace(**grown))
            small, large = (undisturbed(functools.partial(_measure, base, one)) for one in sizes)
            facts = {"name": case.name, "rows": case.rows, "held": case.is_held}
            yield facts | {"small": small, "large": large}


def _measure(base: str, case: Case) -> dict[str, float]:
    case = case._replace(size=case.size or case.rows)
    with tempfile.TemporaryDirectory() as folder:
        if case.job == "file":
            with (
                requests.get(_address(base, case), stream=True) as response,
                open(f"{folder}/{_FILES[case.kind]}", "wb") as file,
            ):
                shutil.copyfileobj(response.raw, file)
        elif case.kind not in ("keys", "dense", "query", "nulls"):
            _render(_address(base, case), -(-case.rows // case.size))
        command = [sys.executable, "-m", "benchmarks.growth", base, folder, json.dumps(case)]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    if found.pop("rows") != case.rows:
        raise SystemExit(f"{case.name} didn't get {case.rows:,} rows")
    return dict(found)


def _address(base: str, case: Case) -> str:
    return f"{base}/{case.kind}?rows={case.rows}&size={case.size}"


@functools.cache
def _render(address: str, pages: int) -> None:
    """The server keeps each page, so that no job waits for it to be made."""
    with requests.Session() as session:
        for page in range(1, pages + 1):
            session.get(f"{address}&page={page}")


def _work(base: str, folder: str, case: Case) -> None:
    # Each job loads only what it needs, and before the clock starts.
    for module in ["rest_connector.read", *_MODULES.get(case.job, ["rest_connector.write"])]:
        importlib.import_module(module)
    params = {"rows": case.rows, "size": case.size}
    # `rows` reads as a page size, so a body of up to 100,000 would be probed for more pages.
    # That would add to the small run alone, and flatter the ratios.
    paging = "none" if case.size == case.rows else "auto"
    source = Connection(
        base_url=base, resource_path=case.kind, query_params=params, pagination=paging
    )
    rows = _made_rows(case) if case.kind in ("keys", "dense") else None
    start = time.perf_counter()
    if case.job == "parquet":
        file = f"{folder}/x.parquet"
        main(
            ["read", _address(base, case), "--pagination", paging, "-o", file],
            standalone_mode=False,
        )
        count = sys.modules["pyarrow.parquet"].read_metadata(file).num_rows
    elif case.job == "pyarrow":
        count = _write_nulls(f"{folder}/x.parquet", case.rows)
    elif case.job == "duckdb":
        count = source.sync(f"duckdb:///{folder}/x.duckdb", table="t").inserted
    elif case.job == "chunks":
        count = sum(map(len, source.read_chunks()))
    elif case.job == "push":
        count = _push(base, f"{folder}/x.db", case.rows)
    elif case.job == "file":
        count = _write_file(base, f"{folder}/{_FILES[case.kind]}")
    else:
        # Memory holds a request's rows, however wide they are.
        batches = {"send_mode": "batch", "batch_size": 10 if case.columns else 1000}
        target = Connection(base_url=base, resource_path="sink", method="POST", **batches)
        journal = f"{folder}/x.journal" if case.job == "journal" else None
        count = target.write(
            source.read_chunks() if rows is None else rows, journal=journal
        ).accepted
    seconds = time.perf_counter() - start
    print(json.dumps({"rows": count, "seconds": seconds, "mib": _peak_mib()}))


def _made_rows(case: Case) -> Any:
    names = [f"c{column}" for column in range(case.columns)]

    def dense(n: int) -> dict[str, int]:
        return dict(zip(names, range(n, n + len(names)), strict=True))

    if case.job == "frame":
        import numpy as np
        import pandas as pd

        return pd.DataFrame(np.add.outer(range(case.rows), range(case.columns)), columns=names)
    rows = map(dense if case.columns else sparse, range(case.rows))
    return list(rows) if case.job == "list" else rows


def _write_nulls(file: str, rows: int) -> int:
    """The least that a Parquet file with a column for each row costs."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = [f"k{n}" for n in range(rows)]
    pq.write_table(pa.table([pa.nulls(rows, pa.int64())] * rows, names), file, compression="zstd")
    return int(pq.read_metadata(file).num_rows)


def _write_file(base: str, file: str) -> int:
    """Gives the rows by the requests that the server counted."""
    requests.get(f"{base}/stats")
    batches = ["--send-mode", "batch", "--batch-size", "1000"]
    with contextlib.redirect_stderr(io.StringIO()):
        main(["write", file, f"{base}/sink", *batches], standalone_mode=False)
    return int(requests.get(f"{base}/stats").json()["requests"]) * 1000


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
    _work(sys.argv[1], sys.argv[2], Case(*json.loads(sys.argv[3])))
