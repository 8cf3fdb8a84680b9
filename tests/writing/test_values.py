"""Values arrive as they were, from every kind of table; what can't is refused beforehand."""

import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import ConfigError

BERLIN = pd.Timestamp("2031-07-01 08:15:00.000000123", tz="Europe/Berlin")
ENDLESS = {}
ENDLESS["a"] = ENDLESS["b"] = ENDLESS


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([2**63 - 1, None], "Int64"), "9223372036854775807"),
        (pd.array([2**64 - 1, None], "UInt64"), "18446744073709551615"),
        (pd.Series([10**30, None], dtype=object), "1" + "0" * 30),
        ([1.5e-12, np.nan], "1.5e-12"),
        ([7.0, None], "7.0"),
        (np.array([0.1, np.nan], "float32"), "0.1"),
        ([Decimal("99999999999999.990"), Decimal("NaN")], "99999999999999.990"),
        (pd.array([True, None], "boolean"), "true"),
        (pd.Categorical([2**60 + 1, None]), "1152921504606846977"),
        (pd.Categorical(["007", None]), '"007"'),
        ([BERLIN, pd.NaT], '"2031-07-01T08:15:00.000000123+02:00"'),
        ([BERLIN.tz_convert("UTC").floor("s"), pd.NaT], '"2031-07-01T06:15:00+00:00"'),
        ([dt.datetime(2031, 1, 2, 3, 4, 5, 600000), None], '"2031-01-02T03:04:05.600000"'),
        ([dt.date(2031, 1, 2), None], '"2031-01-02"'),
        ([dt.time(3, 4), None], '"03:04:00"'),
        ([-pd.Timedelta("1 day 00:02:03.5"), pd.NaT], '"-P1DT0H2M3.5S"'),
        (pd.PeriodIndex(["2031-03", None], freq="M"), '"2031-03"'),
        ([uuid.UUID(int=1), None], '"00000000-0000-0000-0000-000000000001"'),
        ([b"\x00\xff", None], '"AP8="'),
        ([np.array([1.5, np.nan]), pd.NA], "[1.5,null]"),
        ([{1: (np.int8(2), BERLIN.date()), "e": {}}, None], '{"1":[2,"2031-07-01"],"e":{}}'),
    ],
)
def test_pandas_columns(bodies, column, expected):
    assert bodies(pd.DataFrame({"v": column})) == [f'{{"v":{expected}}}', '{"v":null}']


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (None, pa.null(), "null"),
        ("é", pa.string_view(), '"é"'),
        ("x", pa.dictionary(pa.int8(), pa.string()), '"x"'),
        (Decimal("1.10"), pa.decimal128(20, 2), "1.10"),
        (Decimal(0), pa.decimal128(38, 18), "0"),
        ('{"a": [\n1, 0.10000000000000000001]}', pa.json_(), '{"a":[1,0.10000000000000000001]}'),
        ([{"w": 0.1}, None], pa.list_(pa.struct({"w": pa.float32()})), '[{"w":0.1},null]'),
        ([("k", 2**62)], pa.map_(pa.string(), pa.int64()), '{"k":4611686018427387904}'),
        ([0], pa.list_(pa.timestamp("s", "-03:30")), '["1969-12-31T20:30:00-03:30"]'),
        ((1, 2, 3_500_000_000), pa.month_day_nano_interval(), '"P1M2DT3.5S"'),
        ([1, 2], pa.list_(pa.int8(), 2), "[1,2]"),
    ],
)
def test_arrow_columns(bodies, value, kind, expected):
    table = pa.table({"v": pa.array([value, value, None], kind)})[1:]
    sent = [f'{{"v":{expected}}}', '{"v":null}']
    assert bodies(table) == bodies(table.to_reader()) == sent
    assert bodies(table.to_pandas(types_mapper=pd.ArrowDtype)) == sent


@pytest.mark.parametrize("library", ["polars", "duckdb"])
def test_tables_of_other_libraries(bodies, library):
    module = pytest.importorskip(library)
    table = module.from_arrow(
        pa.table({"n": [2**62 + 1, None], "s": ["007", None], "l": [["a"], []]})
    )
    assert bodies(table, send_mode="batch") == [
        '[{"n":4611686018427387905,"s":"007","l":["a"]},{"n":null,"s":null,"l":[]}]'
    ]


def test_only_a_named_index_is_sent(bodies):
    frame = pd.DataFrame({"a": [1], "b": ["x"], "c": [True]}, index=[9])
    assert bodies(frame) == bodies(frame.set_index(["a", "b"])) == ['{"a":1,"b":"x","c":true}']
    assert bodies(frame.set_index("a", drop=False)) == ['{"a":1,"b":"x","c":true}']


@pytest.mark.parametrize(
    ("bad", "fields", "cause"),
    [
        (np.inf, {}, "infinity"),
        ([{"deep": -np.inf}], {}, "infinity"),
        (Decimal("Infinity"), {"request_format": "csv"}, "infinity"),
        ("\ud800", {}, "surrogate"),
        (object(), {}, "type object"),
        (ENDLESS, {}, "nested more than"),
        ("bell\x07", {"request_format": "xml"}, r"U\+0007"),
        ({"two words": 1}, {"request_format": "xml"}, "XML can't hold"),
        ({"media:title": 1}, {"request_format": "xml"}, "@xmlns:media"),
        ([[1]], {"request_format": "xml"}, "list directly inside"),
        (Path("no/such.pdf"), {"request_format": "multipart"}, "no readable file"),
        (None, {"resource_path": "/{{kg}}"}, "missing"),
        (" ", {"resource_path": "/{{kg}}"}, "can't stand in a path"),
        ("..", {"resource_path": "/{{kg}}"}, "can't stand in a path"),
        ("a\nb", {"headers": {"X-Kg": "{{kg}}"}}, "control character"),
    ],
)
@pytest.mark.parametrize("as_table", [False, True])
def test_a_row_that_cannot_be_sent_stops_everything(sink, bad, fields, cause, as_table):
    values = [1.5] * 2 + [bad]
    rows = [{"kg": value} for value in values]
    table = pd.DataFrame({"kg": pd.Series(values, dtype=None if bad is np.inf else object)})
    with pytest.raises(ConfigError, match=cause) as caught:
        sink.connection(method="POST", **fields).write(table if as_table else rows)
    assert "Row 3 (index 2)" in str(caught.value) and "kg" in str(caught.value)
    assert sink.calls == []


@pytest.mark.parametrize(
    "last", [pa.array([0, 2**31 - 1], pa.date32()), pa.array([0, 2**63 - 1], pa.timestamp("us"))]
)
def test_an_infinite_date_is_refused(sink, last):
    with pytest.raises(ConfigError, match=r"Row 2 .*'until'.*outside the calendar"):
        sink.connection(method="POST").write(pa.table({"until": last}))


def test_the_last_row_of_a_long_table_is_checked_too(sink):
    frame = pd.DataFrame({"kg": [1.0] * 120_000 + [np.inf]}, index=range(5, 120_006))
    with pytest.raises(ConfigError, match=r"Row 120,001 \(index 120005\), column 'kg'"):
        sink.connection(method="POST", send_mode="batch").write(frame)
    assert sink.calls == []


@pytest.mark.parametrize(
    ("rows", "fields", "options", "cause"),
    [
        ([{"a": 1}], {"method": "GET"}, {}, "GET connection can't write"),
        ([{"a": 1}], {}, {"on_error": "ignore"}, "raise or continue"),
        ({"a": 1}, {}, {}, "single row in a list"),
        ("rows.csv", {}, {}, "not str"),
        ([{"a": 1}, 2], {}, {}, "item 2"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, {}, "Two columns"),
        ([{"name": 1}], {"resource_path": "/{{nme}}"}, {}, "Did you mean name"),
        ([{"a": 1}], {"resource_path": "/{{a}}", "send_mode": "batch"}, {}, "send_mode"),
        ([{"a": 1}], {"result_key": "sku"}, {}, "result_key"),
        ([{"a": 1}], {"request_format": "xml", "xml_record": "a b"}, {}, "xml_record"),
        ([{"a": 1}], {"body": {"q": "add({{rows}})"}}, {}, "whole value"),
        ([{"a": 1}], {"body": "{ {{rows}}"}, {}, "isn't JSON"),
        ([{"a": 1}], {"idempotency_header": "K", "headers": {"k": "1"}}, {}, "the same K"),
    ],
)
def test_unusable_input_and_settings(sink, rows, fields, options, cause):
    with pytest.raises(ConfigError, match=cause):
        sink.connection(**{"method": "POST"} | fields).write(rows, **options)
    assert sink.calls == []


def test_the_advice_about_a_value_is_the_hint(bodies):
    with pytest.raises(ConfigError) as caught:
        bodies([{"a": np.inf}])
    assert caught.value.detail == "Row 1 (index 0), column 'a', is infinity, which can't be sent."
    assert caught.value.hint == "Replace it or make it null."
