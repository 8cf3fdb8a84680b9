"""Writes to real servers, and reads back what arrived."""

import csv
import io
from urllib.parse import quote

import pandas as pd
import pytest
from lxml import etree

from rest_connector import Connection
from tests.interop.servers import free_port, running
from tests.interop.servers.parts import PARTS, as_columns
from tests.loopback import columns

TYPES = {"id": "Int64", "name": "string", "code": "string", "serial": "Int64", "weight": "Float64"}


def frame_of(rows):
    return pd.DataFrame({n: pd.array(values, TYPES[n]) for n, values in as_columns(rows).items()})


@pytest.fixture(scope="module")
def httpbin(tmp_path_factory):
    port = free_port()
    arguments = ["-m", "flask", "--app", "httpbin:app", "run", "--port", port]
    with running(arguments, port, tmp_path_factory.mktemp("httpbin")) as url:
        yield Connection(base_url=url, resource_path="/anything", method="POST")


@pytest.fixture
def stock(drf):
    """Django REST framework's /stock/, which is emptied afterwards by DELETE."""
    with Connection(base_url=drf, resource_path="/stock/") as connection:
        yield connection
        left = connection.read()
        if len(left):
            connection.replace(method="DELETE", resource_path="/stock/{{id}}/").write(left[["id"]])
        assert len(connection.read()) == 0


@pytest.mark.parametrize("format", ["json", "form", "multipart"])
def test_drf_post(stock, format):
    sent = frame_of(PARTS[:23]).drop(columns="id")
    result = stock.replace(method="POST", request_format=format).write(sent)
    stored = stock.read()
    assert columns(stored.drop(columns="id")) == columns(sent)
    assert columns(result.outcomes)["response.id"] == columns(stored)["id"]


def test_drf_put_and_patch_by_path(stock):
    stock.replace(method="POST").write(frame_of(PARTS[:3]).drop(columns="id"))
    stored = stock.read()
    each = stock.replace(resource_path="/stock/{{id}}/")
    changes = stored[["id"]].assign(name=["new", None, None], weight=[None, 0.25, None])

    each.replace(method="PATCH").write(changes)
    patched = columns(stored)
    patched["name"][0], patched["weight"][1] = "new", 0.25
    assert columns(stock.read()) == patched

    replacement = stored.assign(serial=pd.array([None, 1, 2**63 - 1], "Int64"))
    each.replace(method="PUT", concurrency=3).write(replacement)
    assert columns(stock.read()) == columns(replacement)


def test_drf_refusals_are_fixed_and_sent_again(stock):
    rows = [{"name": "a", "code": "1"}, {"name": "b", "code": "1"}, {"name": "c", "code": "3"}]
    target = stock.replace(method="POST")
    result = target.write(rows, on_error="continue")
    assert columns(result.outcomes)["outcome"] == ["accepted", "rejected", "accepted"]
    assert "already exists" in result.outcomes["error"][1]
    target.write(result.failed_rows.assign(code="2"))
    assert columns(stock.read())["code"] == ["1", "3", "2"]


def test_drf_without_its_trailing_slash_takes_nothing(stock):
    result = stock.replace(method="POST", resource_path="/stock").write(
        PARTS[:1], on_error="continue"
    )
    assert (result.accepted, len(stock.read())) == (0, 0)


def inserting(datasette, table, **fields):
    datasette.new_table(table)
    return Connection(
        base_url=datasette.url,
        resource_path=f"/{quote(table)}/-/insert",
        method="POST",
        auth="bearer",
        secret=datasette.token,
        **fields,
    )


def test_datasette_by_row(datasette):
    result = inserting(datasette, "by_row", row_key="row").write(frame_of(PARTS[:12]))
    assert result.accepted == 12
    assert datasette.sql("SELECT * FROM by_row") == PARTS[:12]


def test_one_server_is_copied_to_another_in_batches(datasette, drf):
    source = Connection(base_url=drf, resource_path="/cursor/", query_params={"size": 100})
    target = inserting(datasette, "copied", send_mode="batch", batch_key="rows")
    assert target.write(source.read_chunks()).accepted == len(PARTS)
    assert datasette.sql("SELECT * FROM copied") == PARTS


def test_datasette_refuses_a_whole_batch_and_splitting_finds_the_row(datasette):
    rows = [row | {"name": None} if row["id"] == 6 else row for row in PARTS[:9]]
    target = inserting(
        datasette, "split", send_mode="batch", split_rejected=True,
        body={"rows": "{{rows}}", "return": True},
    )  # fmt: skip
    result = target.write(rows, on_error="continue")
    assert columns(result.failed_rows)["id"] == [6]
    assert columns(result.outcomes)["response.id"] == [1, 2, 3, 4, 5, None, 7, 8, 9]
    assert datasette.sql("SELECT * FROM split") == rows[:5] + rows[6:]


def test_httpbin_multipart(httpbin, tmp_path):
    (path := tmp_path / "note.txt").write_bytes("Zürich\r\n--".encode())
    row = {"title": "東京", "tag": ["a", 2], "note": path}
    row["blob"] = {"file": b"\xff\x00", "filename": "b.bin", "content_type": "application/x-b"}
    echo = columns(httpbin.replace(request_format="multipart").write([row]).outcomes)
    assert (echo["response.form.title"], echo["response.form.tag"]) == (["東京"], [["a", "2"]])
    assert echo["response.files.note"] == ["Zürich\r\n--"]
    assert echo["response.files.blob"] == ["data:application/x-b;base64,/wA="]


def as_text(rows):
    return [{n: str(value) for n, value in row.items() if value is not None} for row in rows]


def test_httpbin_xml(httpbin):
    result = httpbin.replace(request_format="xml", send_mode="batch").write(frame_of(PARTS[:12]))
    root = etree.fromstring(result.outcomes["response.data"][0])
    assert [{child.tag: child.text for child in record} for record in root] == as_text(PARTS[:12])


def test_httpbin_csv(httpbin):
    result = httpbin.replace(request_format="csv", send_mode="batch").write(frame_of(PARTS[:12]))
    rows = csv.DictReader(io.StringIO(result.outcomes["response.data"][0], newline=""))
    assert [{n: text for n, text in row.items() if text} for row in rows] == as_text(PARTS[:12])
    assert result.outcomes["response.headers.Content-Type"][0] == "text/csv; charset=utf-8"
