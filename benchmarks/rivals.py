"""Each workload done the usual way, written as a careful person would: one Session, no waste."""

import io
import json
import os
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
import polars as pl
import requests

_JSON = {"Content-Type": "application/json"}


def json_normalize(base: str, path: str) -> pd.DataFrame:
    records = []
    with requests.Session() as session:
        while path:
            page = session.get(base + path).json()
            records += page["data"]
            path = page["next"]
    return pd.json_normalize(records)


def serial_days(base: str, first: str, days: int, ms: int) -> pd.DataFrame:
    records = []
    with requests.Session() as session:
        for day in pd.date_range(first, periods=days):
            path = f"/days?from={day:%Y%m%d}&to={day:%Y%m%d}&ms={ms}"
            while path:
                page = session.get(base + path).json()
                records += page["data"]
                path = page["next"]
    return pd.json_normalize(records)


def polars_json(base: str, path: str) -> pl.DataFrame:
    frames = []
    with requests.Session() as session:
        while path:
            page = pl.read_json(session.get(base + path).content)
            frames.append(page["data"].explode().struct.unnest())
            path = page["next"][0]
    return (
        pl.concat(frames)
        .unnest("customer", separator=".")
        .unnest("customer.address", separator=".")
    )


def json_lines(url: str) -> pd.DataFrame:
    return pd.json_normalize([json.loads(line) for line in requests.get(url).content.splitlines()])


def read_xml(url: str) -> pd.DataFrame:
    frames = [pd.read_xml(io.BytesIO(page)) for page in _numbered(url, b"<orders></orders>")]
    return pd.concat(frames, ignore_index=True)


def read_csv(url: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(requests.get(url).content), **options)


def serial_pages(url: str) -> pd.DataFrame:
    pages = _numbered(url, b'{"data": [],')
    return pd.json_normalize([record for page in pages for record in json.loads(page)["data"]])


def dlt_into_duckdb(base: str, params: dict[str, Any], database: Path) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    from dlt.sources.rest_api import rest_api_source

    endpoint = {"path": "json", "params": params, "data_selector": "data"}
    source = rest_api_source(
        {
            "client": {
                "base_url": base,
                "paginator": {"type": "json_link", "next_url_path": "next"},
            },
            "resources": [{"name": "orders", "endpoint": endpoint, "write_disposition": "replace"}],
        }
    )
    # Each worker needs files of its own.
    workers = {"NORMALIZE__WORKERS": "2", "DATA_WRITER__FILE_MAX_ITEMS": "50000"}
    with mock.patch.dict(os.environ, workers):
        _load(source, database)


def dlt_pipeline(
    base: str, tables: list[str], params: dict[str, Any], database: Path, *, on_source: bool
) -> None:
    """`parallelized` is set on the source or on each resource, where dlt 1.31 ignores it."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    from dlt.sources.rest_api import rest_api_source

    endpoint = {"path": "carts", "params": params, "data_selector": "data"}
    resource = {"endpoint": endpoint, "primary_key": "id", "write_disposition": "merge"}
    source = rest_api_source(
        {
            "client": {
                "base_url": base,
                "paginator": {"type": "json_link", "next_url_path": "next"},
            },
            "resources": [{"name": name, "parallelized": True, **resource} for name in tables],
        },
        parallelized=on_source,
    )
    _load(source, database)


def _load(source: Any, database: Path) -> None:
    import dlt

    with tempfile.TemporaryDirectory() as state:
        destination = dlt.destinations.duckdb(str(database))
        pipeline = dlt.pipeline("bench", state, destination=destination, dataset_name="shop")
        pipeline.run(source, loader_file_format="parquet")


def post_batches(url: str, frame: pd.DataFrame, size: int) -> None:
    with requests.Session() as session:
        for at in range(0, len(frame), size):
            body = frame.iloc[at : at + size].to_json(orient="records")
            session.post(url, data=body.encode(), headers=_JSON).raise_for_status()


def post_rows(url: str, rows: list[dict[str, Any]]) -> None:
    with requests.Session() as session:
        for row in rows:
            session.post(url, json=row).raise_for_status()


def _numbered(url: str, empty: bytes) -> Iterator[bytes]:
    with requests.Session() as session:
        for number in count(1):
            page = session.get(f"{url}&page={number}").content
            if page.startswith(empty):
                return
            yield page
