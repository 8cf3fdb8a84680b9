"""Times each workload beside the usual way, in turn, and checks that both give the same data."""

import gc
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import requests

from benchmarks import journal, rivals
from benchmarks.idle import undisturbed
from benchmarks.workload_server import order
from rest_connector import Connection, Pipeline


@dataclass
class Workload:
    key: str
    name: str
    beside: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    # Each side's result as {column: values}. The check is outside the timing.
    ours_data: Callable[[Any], dict[str, list[Any]]]
    theirs_data: Callable[[Any], dict[str, list[Any]]]
    # One is enough where the time is mostly waiting.
    rounds: int = 5


def measure(workload: Workload) -> dict[str, Any]:
    """The untimed first round warms the server and checks the data. Times are medians."""
    ours, theirs = workload.ours_data(workload.ours()), workload.theirs_data(workload.theirs())
    differing = [name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)]
    if differing or not ours:
        raise SystemExit(f"{workload.name}: the two sides differ in {differing}")
    del ours, theirs
    sides = [partial(_timed, work) for work in (workload.ours, workload.theirs)]
    rounds = [list(map(undisturbed, sides)) for _ in range(workload.rounds)]
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    facts = {"name": workload.name, "beside": workload.beside}
    return facts | {"ours": our_time, "theirs": their_time, "ratio": their_time / our_time}


def workloads(base: str, folder: Path) -> Iterator[Workload]:
    yield from _reads(base)
    yield _sync(base, folder)
    yield _pipeline(base, folder, on_source=True)
    yield _pipeline(base, folder, on_source=False)
    yield from _writes(base)
    yield _push(base, folder)


def _reads(base: str) -> Iterator[Workload]:
    def read(kind: str, rows: int, size: int, ms: int = 0, **fields: Any) -> Callable[[], Any]:
        params = {"rows": rows, "size": size, "ms": ms}
        return lambda: Connection(
            base_url=base, resource_path=kind, query_params=params, **fields
        ).read()

    paged, name = "/json?rows=200000&size=1000&ms=0", "200,000 nested JSON records, 200 pages"
    yield Workload(
        "json",
        name,
        "requests + pandas.json_normalize",
        read("json", 200_000, 1000),
        lambda: rivals.json_normalize(base, paged),
        _data,
        _data,
    )
    yield Workload(
        "polars",
        name,
        "requests + polars.read_json",
        read("json", 200_000, 1000),
        lambda: rivals.polars_json(base, paged),
        _data,
        lambda frame: frame.to_dict(as_series=False),
        rounds=9,
    )
    source = Connection(base_url=base, resource_path="json", query_params={"rows": 200_000})
    yield Workload(
        "arrow",
        f"{name}, with read_arrow()",
        "our own read()",
        source.read_arrow,
        source.read,
        lambda table: table.to_pydict(),
        _data,
        rounds=9,
    )
    yield Workload(
        "jsonl",
        "200,000 JSON Lines, one response",
        "json.loads + json_normalize",
        read("jsonl", 200_000, 200_000),
        lambda: rivals.json_lines(f"{base}/jsonl?rows=200000&size=200000"),
        _data,
        _data,
    )
    # read_xml has no columns for what is nested, and no @ for attributes.
    yield Workload(
        "xml",
        "200,000 XML records, 200 pages",
        "pandas.read_xml",
        read("xml", 200_000, 1000, pagination="page"),
        lambda: rivals.read_xml(f"{base}/xml?rows=200000&size=1000"),
        lambda frame: {n.lstrip("@"): v for n, v in _data(frame).items() if "." not in n},
        lambda frame: _data(frame.drop(columns="customer")),
        rounds=3,
    )
    # read_csv drops the leading zeros of postal codes.
    csv = Workload(
        "csv",
        "1,000,000 CSV rows, one response",
        "requests + pandas.read_csv",
        read("csv", 10**6, 10**6),
        partial(rivals.read_csv, f"{base}/csv?rows=1000000&size=1000000"),
        _data,
        lambda frame: _data(frame.assign(zip=frame["zip"].map("{:05d}".format))),
        rounds=9,
    )
    yield csv
    # pyarrow also parses the times.
    yield replace(
        csv,
        key="csv_pyarrow",
        beside=f"{csv.beside} with pyarrow",
        theirs=partial(csv.theirs, engine="pyarrow", dtype_backend="pyarrow"),
        ours_data=lambda frame: _data(frame.assign(created=pd.to_datetime(frame["created"]))),
    )
    for key, fields in (("slow", {}), ("slow16", {"concurrency": 16})):
        yield Workload(
            key,
            "100 numbered pages, 50 ms each" + (", concurrency 16" if fields else ""),
            "a serial loop",
            read("json", 10_000, 100, 50, pagination="page", **fields),
            lambda: rivals.serial_pages(f"{base}/json?rows=10000&size=100&ms=50"),
            _data,
            _data,
            rounds=1,
        )
    days = {"from": "{{mark:%Y%m%d}}", "to": "{{until_inclusive:%Y%m%d}}", "ms": 50}
    yield Workload(
        "windows",
        "60 daily windows of 3 linked pages, 50 ms each",
        "a serial loop",
        lambda: Connection(base_url=base, resource_path="days", query_params=days).read(
            start="2026-01-01", until="2026-03-02", window="1d"
        ),
        lambda: rivals.serial_days(base, "2026-01-01", 60, 50),
        _data,
        _data,
        rounds=1,
    )


def _sync(base: str, folder: Path) -> Workload:
    params, runs = {"rows": 200_000, "size": 1000}, count()

    def ours() -> Path:
        file = folder / f"run{next(runs)}.duckdb"
        Connection(base_url=base, resource_path="json", query_params=params).sync(
            f"duckdb:///{file}", table="orders"
        )
        return file

    def theirs() -> Path:
        rivals.dlt_into_duckdb(base, params, file := folder / f"run{next(runs)}.duckdb")
        return file

    def loaded(table: str, separator: str) -> Callable[[Path], dict[str, list[Any]]]:
        # dlt makes timestamps of `created`, and moves `tags` to a table of their own.
        names = [
            "id",
            "number",
            "status",
            "total",
            "paid",
            "coupon",
            "customer.id",
            "customer.name",
            "customer.address.city",
            "customer.address.zip",
        ]
        selected = ", ".join(f'"{name.replace(".", separator)}" AS "{name}"' for name in names)

        def data(file: Path) -> dict[str, list[Any]]:
            with duckdb.connect(file) as database:
                return _data(database.sql(f"SELECT {selected} FROM {table} ORDER BY id").df())

        return data

    return Workload(
        "sync",
        "200 JSON pages into DuckDB",
        "dlt with Parquet and two workers",
        ours,
        theirs,
        loaded("orders", "."),
        loaded("shop.orders", "__"),
        rounds=3,
    )


def _pipeline(base: str, folder: Path, *, on_source: bool) -> Workload:
    """Both sides merge by key, and keep their default of 5 requests at once."""
    params, runs = {"rows": 2000, "size": 100, "ms": 50}, count()
    key = "pipeline" if on_source else "resources"
    tables = [f"carts{number}" for number in range(12)]

    def ours() -> Path:
        file = folder / f"{key}{next(runs)}.duckdb"
        table = {"resource_path": "carts", "primary_key": "id", "children": ["lines"]}
        Pipeline(
            {
                "format_version": 1,
                "target": f"duckdb:///{file}",
                "defaults": {"base_url": base, "query_params": params},
                "tables": dict.fromkeys(tables, table),
            }
        ).run()
        return file

    def theirs() -> Path:
        file = folder / f"{key}{next(runs)}.duckdb"
        rivals.dlt_pipeline(base, tables, params, file, on_source=on_source)
        return file

    def row_counts(schema: str, file: Path) -> dict[str, list[Any]]:
        with duckdb.connect(file) as database:
            return {
                name: database.sql(f"SELECT count(*) FROM {schema}.{name}").fetchall()
                for table in tables
                for name in (table, f"{table}__lines")
            }

    return Workload(
        key,
        "12 tables with child tables into DuckDB, 20 linked pages each, 50 ms a page",
        f"dlt with Parquet, {'source' if on_source else 'resources'} parallelized",
        ours,
        theirs,
        partial(row_counts, "main"),
        partial(row_counts, "shop"),
        rounds=1,
    )


def _writes(base: str) -> Iterator[Workload]:
    def tables(rows: int) -> dict[str, Any]:
        """Each side gets the rows in the form that suits it best."""
        params = {"rows": rows, "size": 1000}
        return {
            "ours": Connection(base_url=base, resource_path="json", query_params=params).read(),
            "numpy": rivals.json_normalize(base, f"/json?rows={rows}&size=1000"),
            "records": [order(n) for n in range(1, min(rows, 3000) + 1)],
        }

    def both(key: str, name: str, beside: str, rows: int, ms: int, **fields: Any) -> Workload:
        inputs: dict[str, Any] = {}
        # The server keeps the bodies of each side's first run, for the check.
        our_runs, their_runs = count(), count()

        def ours() -> None:
            inputs.update({} if inputs else tables(rows))
            params = {"ms": ms, "keep": int(next(our_runs) == 0)}
            Connection(
                base_url=base, resource_path="sink", method="POST", query_params=params, **fields
            ).write(inputs["ours"])

        def theirs() -> None:
            url = f"{base}/sink?ms={ms}&keep={int(next(their_runs) == 0)}"
            if "batch_size" in fields:
                rivals.post_batches(url, inputs["numpy"], fields["batch_size"])
            else:
                rivals.post_rows(url, inputs["records"])

        def arrived(_: None) -> dict[str, list[Any]]:
            bodies = map(json.loads, requests.get(f"{base}/stats").json()["bodies"])
            sent = [row for body in bodies for row in (body if isinstance(body, list) else [body])]
            return _data(pd.json_normalize(sent).sort_values("id"))

        return Workload(key, name, beside, ours, theirs, arrived, arrived, rounds=1 if ms else 5)

    yield both(
        "batches",
        "200,000 rows out, JSON batches of 1,000",
        "DataFrame.to_json + Session.post",
        200_000,
        0,
        send_mode="batch",
        batch_size=1000,
    )
    yield both("rows", "3,000 rows out, one each", "a Session.post loop", 3000, 0)
    yield both(
        "rows16",
        "300 rows out, 20 ms each, concurrency 16",
        "a Session.post loop",
        300,
        20,
        concurrency=16,
    )


def _push(base: str, folder: Path) -> Workload:
    """Each run changes the same 1% of the rows again. The untimed round also fills the state."""
    rows, runs, inputs = 10**6, count(), {}
    sink = Connection(
        base_url=base, resource_path="sink", method="PUT", send_mode="batch", batch_size=1000
    )

    def push(frame: pd.DataFrame) -> Any:
        return sink.push(frame, key="id", state=f"sqlite:///{folder}/push.db", name="orders")

    def ours() -> Any:
        if not inputs:
            params = {"rows": rows, "size": 1000}
            frame = Connection(base_url=base, resource_path="json", query_params=params).read()
            changed = frame["status"].mask(frame["id"] % 100 == 0, "lost")
            inputs.update({0: frame.assign(status=changed), 1: frame})
            push(frame)
        return push(inputs[next(runs) % 2])

    return Workload(
        "push",
        "Push of the changed 1% of 1,000,000 rows, state in SQLite",
        "our own batch write of them all",
        ours,
        lambda: sink.write(inputs[0]),
        lambda result: {"rows": [result.updated, result.unchanged]},
        lambda result: {"rows": [result.accepted // 100, result.accepted // 100 * 99]},
        rounds=2,
    )


def _timed(work: Callable[[], Any]) -> float:
    gc.collect()
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def _data(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {
        str(name): column.astype(object).where(column.notna(), None).tolist()
        for name, column in frame.items()
    }


def run(base: str, keys: list[str]) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for workload in workloads(base, Path(folder)):
            if not keys or workload.key in keys:
                yield measure(workload)
    if not keys or "journal" in keys:
        ours, theirs = undisturbed(partial(journal.cpu_seconds, base))
        name = "2,000,000 rows out with a journal, in CPU time"
        facts = {"name": name, "beside": "our own write without one"}
        yield facts | {"ours": ours, "theirs": theirs, "ratio": theirs / ours}
