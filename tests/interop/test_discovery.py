"""From the bare URL to every row, on servers that others wrote."""

import pytest

from rest_connector import Connection
from tests.interop.servers.parts import as_columns
from tests.interop.servers.s3 import BUCKET, OBJECTS
from tests.loopback import columns


def discovered(base_url, path, params=None, **fields):
    connection = Connection(base_url=base_url, resource_path=path, query_params=params, **fields)
    better = connection.replace(**connection.test().suggested)
    assert (report := better.test()).ok, report
    found = columns(better.read())
    if not fields:
        assert columns(connection.read()) == found
        assert connection.test().ok
    return found


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("parts.json", None),
        ("parts.json", "_shape=array"),
        ("parts.json", "_shape=array\n_nl=on"),
        ("parts.csv", None),
    ],
)
def test_datasette(datasette, path, params):
    assert discovered(datasette.url, path, params) == as_columns()


@pytest.mark.parametrize("fields", [{}, {"pagination": "page", "page_param": "p"}])
@pytest.mark.parametrize("path", ["page/", "offset/", "cursor/"])
def test_django_rest_framework(drf, path, fields):
    assert discovered(drf, path, **fields) == as_columns()


@pytest.mark.parametrize("params", [None, "list-type=2"])
def test_s3_listing(s3, params):
    assert discovered(s3, BUCKET, params)["Key"] == list(OBJECTS)
