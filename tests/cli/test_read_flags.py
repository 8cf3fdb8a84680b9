import contextlib
import json
import sqlite3

import pyarrow.parquet as pq
import pytest

from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.read import ReadArguments
from tests import shop
from tests.cli.running import run

FLAGS = [
    *("-p", "from={{mark:%Y-%m-%d}}", "-p", "to={{until:%Y-%m-%d}}"),
    *("--pivot", "extras", "--dtype", "*_ms=datetime:ms", "--parse-dates"),
    *("--select", "orderId, p*", "--select", "buyer,extras", "--exclude", "*.email"),
    *("--rename", "orderId=id", "--column-names", "snake"),
    *("--start", "2025-03-02", "--until", "2025-03-06", "--window", "2d"),
]


def test_every_argument_that_text_can_give_is_declared():
    others = {"params", "limit", "for_each", "transform", "progress", "optional_names"}
    assert ARGUMENTS.keys() == ReadArguments.__annotations__.keys() - others


def test_read(serve, tmp_path):
    server = serve(shop.orders)
    result = run("read", server.url, *FLAGS, "-o", tmp_path / "orders.parquet")
    assert result.exit_code == 0, result.stderr
    assert pq.read_table(tmp_path / "orders.parquet").to_pylist() == shop.ROWS
    assert shop.windows_asked(server) == shop.WINDOWS


def test_sync(serve, tmp_path):
    server, file = serve(shop.orders), tmp_path / "shop.db"
    result = run("sync", server.url, f"sqlite:///{file}", "-t", "orders", "-k", "id", *FLAGS)
    assert result.exit_code == 0, result.stderr
    with contextlib.closing(sqlite3.connect(file)) as database:
        rows = database.execute("SELECT id, buyer__first_name, extras__wrap FROM orders").fetchall()
    assert rows == [(n, f"B{n}", n * 10) for n in range(2, 6)]
    assert b"@example.com" not in file.read_bytes()
    assert shop.windows_asked(server) == shop.WINDOWS


def test_test_tries_the_first_window(serve):
    server = serve(shop.orders)
    result = run("test", server.url, "--json", *FLAGS)
    assert result.exit_code == 0, result.stdout + result.stderr
    columns = json.loads(result.stdout)["preview"]["columns"]
    assert [column["name"] for column in columns] == list(shop.ROWS[0])
    assert shop.windows_asked(server) == {min(shop.WINDOWS)}


def test_a_name_with_a_comma_stands_in_quotes(serve):
    server = serve([{"Last, First": "a", "Last": "b", "n": 1}])
    assert run("read", server.url, "--exclude", '"Last, First",n').stdout == "Last\nb\n"


def test_pivot_takes_the_key_that_holds_the_names(serve):
    server = serve([{"fields": [{"name": "Colour", "code": "c1", "value": "red"}]}])
    result = run("read", server.url, "--pivot", "fields=code", "--select", "fields.c1")
    assert result.stdout.splitlines()[0].split(",")[0] == "fields.c1", result.stderr


def test_numbers_reach_a_body_as_numbers(serve):
    server = serve(lambda call: [{"id": n} for n in range(call.json["from"], call.json["to"])])
    body = '{"from": {{mark}}, "to": {{until}}}'
    span = ["--start", 0, "--until", 4, "--window", 2]
    result = run("read", server.url, "-X", "POST", "--body", body, *span)
    assert result.stdout == "id\n0\n1\n2\n3\n", result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--rename", "id"], "OLD=NEW"),
        (["--column-names", "camel"], "snake"),
        (["--select", ","], "names no column"),
        (["--exclude", '"a'], "double quote"),
        (["--select", ""], "names no column"),
        (["-p", "a={{mark}}", "-p", "b={{until}}", "--start", "1", "--window", "0"], "window"),
    ],
)
def test_a_bad_value_sends_nothing(serve, flags, words):
    server = serve([])
    result = run("read", server.url, *flags)
    assert (result.exit_code, server.calls) == (2, [])
    assert words in result.stderr
