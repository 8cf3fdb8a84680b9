"""A few thousand rows, exactly, from servers that others wrote."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from rest_connector import Connection, IncompleteReadError, RequestError
from tests.interop.servers.parts import COUNT, as_columns
from tests.interop.servers.s3 import BUCKET, OBJECTS
from tests.loopback import columns

BY_TOKEN = {"pagination": "cursor", "cursor_path": "next", "cursor_param": "_next"}
BY_KEY = {"pagination": "keyset", "cursor_path": "id", "cursor_param": "id__gt"}
DATASETTE = {
    "JSON": ("parts.json", {}, {}),
    "JSON with a total": ("parts.json", {"_size": "max", "_extra": "count"}, {}),
    "JSON by cursor": ("parts.json", {"_size": 500}, BY_TOKEN),
    "JSON by keyset": ("parts.json", {"_size": 500}, BY_KEY),
    "a bare array": ("parts.json", {"_size": 500, "_shape": "array"}, {}),
    "arrays": ("parts.json", {"_size": 500, "_shape": "arrays", "_extra": "columns"}, {}),
    "JSON Lines": ("parts.json", {"_size": 500, "_shape": "array", "_nl": "on"}, {}),
    "CSV": ("parts.csv", {"_stream": "on"}, {}),
    "CSV by keyset": ("parts.csv", {"_size": 500}, BY_KEY),
}
# The site gives 100 rows at most, so every page is shorter than was asked.
DRF = {
    "page, found": ("page/", {"query_params": {"size": 1000}}),
    "offset, found": ("offset/", {"query_params": {"limit": 1000}}),
    "cursor, found": ("cursor/", {"query_params": {"size": 1000}}),
    "page": ("page/", {"pagination": "page", "size_param": "size", "page_size": 1000}),
    "offset": ("offset/", {"pagination": "offset", "size_param": "limit", "page_size": 1000}),
    "cursor": ("cursor/", {"pagination": "next_link", "size_param": "size", "page_size": 1000}),
}


@pytest.mark.parametrize(("path", "params", "fields"), DATASETTE.values(), ids=DATASETTE)
def test_datasette(datasette, path, params, fields):
    parts = Connection(base_url=datasette.url, resource_path=path, query_params=params, **fields)
    assert columns(parts.read()) == as_columns()


def test_datasette_says_what_is_wrong_with_a_query(datasette):
    parts = Connection(base_url=datasette.url, resource_path="parts.json")
    with pytest.raises(RequestError, match="colour") as caught:
        parts.read(params={"_sort": "colour"})
    assert caught.value.status == 400


@pytest.mark.parametrize(("path", "fields"), DRF.values(), ids=DRF)
def test_django_rest_framework(drf, path, fields):
    frame = Connection(base_url=drf, resource_path=path, **fields).read()
    assert columns(frame) == as_columns()
    assert frame.attrs["rest_connector"]["pages"] == -(-COUNT // 100)


def test_a_page_parameter_that_the_server_ignores_is_noticed(drf):
    parts = Connection(base_url=drf, resource_path="page/", pagination="page", page_param="p")
    with pytest.raises(IncompleteReadError):
        parts.read()


def test_s3_listing(s3):
    listing = Connection(base_url=s3, resource_path=BUCKET, query_params={"list-type": 2})
    found = columns(
        listing.replace(
            pagination="cursor",
            cursor_path="./NextContinuationToken",
            cursor_param="continuation-token",
            has_more_path="./IsTruncated",
        ).read()
    )
    assert list(zip(found["Key"], found["Size"], strict=True)) == list(OBJECTS.items())


def test_the_command_line_writes_the_same_rows(drf, tmp_path):
    target = tmp_path / "parts.parquet"
    command = ["read", f"{drf}/cursor/?size=100", "-o", target]
    subprocess.run([sys.executable, "-m", "rest_connector", *command], check=True)
    assert pq.read_table(target).to_pydict() == as_columns()
