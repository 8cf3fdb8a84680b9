"""What counts as a change, and which rows are refused, whatever form they come in."""

import contextlib
import datetime
import json
import random
import sqlite3
import struct
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rest_connector import ConfigError, WriteError

NOON = datetime.datetime(2031, 3, 9, 12, 0, 0, 250000, datetime.UTC)


@pytest.fixture
def push(serve, tmp_path):
    server = serve(lambda call: {"ok": True})

    def push(rows, key="id", fields=None, **arguments):
        server.calls.clear()
        fields = {"method": "PUT", "send_mode": "batch", "batch_size": 1000} | (fields or {})
        with server.connection(**fields) as connection:
            state = f"sqlite:///{tmp_path}/state.db"
            return connection.push(rows, key=key, state=state, name="items", **arguments)

    push.server = server
    push.sent = lambda: [row for call in server.calls for row in json.loads(call.body)]
    return push


def cell(value, kind=None):
    return pa.table({"id": [1], "v": pa.array([value], kind)})


def row(value):
    return [{"id": 1, "v": value}]


@pytest.mark.parametrize(
    "forms",
    [
        [row(7), row(7.0), row(Decimal("7.00")), cell(7, pa.int32()), cell(Decimal("7.00"))],
        [row(0.1), cell(0.1, pa.float32()), row(np.float32(0.1)), cell(Decimal("0.10"))],
        [row(0), cell(-0.0), cell(Decimal(0), pa.decimal128(30, 18))],
        [row(10**22), cell(1e22), row(Decimal("1E+22")), cell(Decimal(10**22))],
        [row(1e-7), cell(Decimal("0.00000010"))],
        [row(None), row(np.nan), cell(np.nan), cell(None, pa.string()), [{"id": 1.0}]],
        [row(NOON), cell(NOON), cell(NOON, pa.timestamp("ns", "UTC")), pd.DataFrame(row(NOON))],
        [row('é"\\\n\0'), cell('é"\\\n\0'), pl.DataFrame(row('é"\\\n\0'))],
        [row([{"b": 1.0, "a": "x"}, {}]), cell([{"a": "x", "b": 1}, {"a": None}])],
        [row([[1.0, None], [], None]), cell([[1, None], [], None])],
    ],
)
def test_the_same_value_is_no_change(push, forms):
    assert push(forms[0]).created == 1
    assert [push(rows).unchanged for rows in forms] == [1] * len(forms)


def test_values_that_differ_at_all_are_a_change(push):
    values = [7, "7", 0.1, 0.10000001, 2**63, 2**63 + 1, 10**40, 10**40 + 1, 1, True, "true"]
    values += [None, "", "null", [], {}, [None], [1, 2], [2, 1], ["1,2"], {"a": {"b": 1}}]
    values += [{"a.b": 1}, NOON, NOON.astimezone(ZoneInfo("Asia/Tokyo")), NOON.replace(tzinfo=None)]
    push(row("first"))
    assert [push(row(value)).updated for value in values] == [1] * len(values)


def test_text_cannot_pass_for_another_column(push):
    push([{"id": 1, "v": "a", "w": "b"}])
    assert push(row('a","w":"b')).updated == 1


def test_every_form_of_a_table_is_the_same(push):
    pick = random.Random(18)
    floats = (struct.unpack("d", pick.randbytes(8))[0] for _ in range(1500))
    rows = [
        {
            "id": n,
            "real": real if np.isfinite(real) else None,
            "price": round(pick.uniform(-1, 1) * 10 ** pick.randrange(18), 2),
            "text": "".join(pick.choices('ab"\\\t\x7f é😀,', k=n % 4)),
            "tags": pick.choice([None, [], ["a", None]]),
            "owner": pick.choice([None, {"name": "x", "age": None}, {"name": None, "age": n}]),
        }
        for n, real in enumerate(floats)
    ]
    # A value of another type sends a column of mappings the slow way.
    push([*rows, {"id": "odd", "real": "", "price": "", "text": 0}])
    table = pa.Table.from_pylist(rows)
    forms = [
        pd.DataFrame(rows[::-1]).set_index("id"),
        table.select(table.column_names[::-1]),
        pl.from_arrow(table),
        iter(rows),
        iter(table.to_batches(400)),
        duckdb.connect().from_arrow(table),
    ]
    assert [push(form).unchanged for form in forms] == [len(rows)] * len(forms)


@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, pl.DataFrame])
def test_changed_rows_go_as_write_sends_them(push, form):
    rows = [{"id": n, "a.b": n + 0.5, "at": NOON, "tags": ["x"]} for n in range(5)]
    push(rows[::2])
    push(form(rows))
    pushed = push.server.calls[0].body
    with push.server.connection(method="PUT", send_mode="batch") as connection:
        connection.write(form(rows[1::2]))
    assert pushed == push.server.calls[-1].body


def test_changes_are_found_among_many_lazy_rows(push):
    def tables(step):
        for ids in np.arange(40_000).reshape(8, -1):
            yield pa.table({"id": ids, "v": ids % step == 0})

    push(tables(1))
    push(pa.table({"id": range(0, 40_000, 7), "v": [False] * 5715}))
    assert push(tables(1)).unchanged == 40_000 - 5715
    assert push.sent() == [{"id": n, "v": True} for n in range(0, 40_000, 7)]


def test_rows_may_come_from_an_open_cursor_on_the_states_file(push, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database:
        pd.DataFrame({"id": range(50)}).to_sql("items", database, index=False)
        assert push(pd.read_sql("SELECT * FROM items", database, chunksize=10)).created == 50


def test_composite_keys_keep_their_parts_apart(push):
    pairs = [("a,b", "c"), ("a", "b,c"), ("7", ""), (7, "")]
    rows = [{"x": x, "y": y} for x, y in pairs]
    assert push(rows, ["x", "y"]).created == 4
    assert push(rows, ["y", "x"]).unchanged == 4


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ({"id": 1.0}, "Rows 2 and 2,501 have the same id"),
        ({"id": np.nan}, "Row 2,501 has no value for the key 'id'"),
        ({"id": ""}, "Row 2,501 has no value"),
        ({"v": 1}, "Row 2,501 has no value"),
        ({"id": -1, "v": np.inf}, "Row 2,501, column 'v', is infinity"),
    ],
)
def test_a_bad_last_row_is_refused_before_any_request(push, last, said):
    with pytest.raises(ConfigError, match=said):
        push(iter([*({"id": n} for n in range(2500)), last]))
    assert push.server.calls == []


def test_a_source_that_fails_sends_nothing(push):
    def rows():
        yield {"id": 1}
        raise OSError("disk gone")

    with pytest.raises(WriteError, match="disk gone"):
        push(rows())
    assert push.server.calls == []


def test_an_upload_changes_with_its_content(push, tmp_path):
    (file := tmp_path / "a.txt").write_text("one")
    fields = {"request_format": "multipart", "send_mode": "row"}
    push(row(file), fields=fields)
    assert push(row(file), fields=fields).unchanged == 1
    file.write_text("two")
    assert push(row(file), fields=fields).updated == 1
    assert b"two" in push.server.calls[0].body
