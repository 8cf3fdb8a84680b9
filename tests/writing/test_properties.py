"""What is written reads back the same, and the quick encoders equal the plain ones."""

import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector.write.serialize.values import Unsendable, is_plain, plain
from tests.loopback import CSV, JSON, XML, Reply, columns

NAMES = ["id", "note", "a.x", "a.y", "a.deep.z", "b.x", "No."]
ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
XML_CHARACTERS = st.characters(exclude_categories=["Cs", "Cc", "Cn"]) | st.sampled_from(
    '\r\n\t<&",;'
)
# XML and CSV have no types, so here text begins and ends as no number does.
WORDS = st.text(XML_CHARACTERS, max_size=8).map("w{}w".format) | st.just("007")
KINDS = {
    "Int64": st.integers(-(2**63), 2**63 - 1),
    "Float64": st.floats(allow_nan=False, allow_infinity=False),
    "boolean": st.booleans(),
}
SCALARS = st.none() | st.booleans() | st.integers() | KINDS["Float64"] | ANY_TEXT


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
        max_leaves=6,
    )


@st.composite
def tables(draw, texts):
    size = draw(st.integers(1, 5))
    kinds = KINDS | {"string": texts}
    table = {"n": pd.array(range(size), "Int64")}
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, unique=True)):
        kind = draw(st.sampled_from(sorted(kinds)))
        rest = st.lists(st.none() | kinds[kind], min_size=size - 1, max_size=size - 1)
        table[name] = pd.array([draw(kinds[kind]), *draw(rest)], kind)
    return pd.DataFrame(table)


@pytest.mark.parametrize(
    ("format", "label", "texts", "path"),
    [("json", JSON, ANY_TEXT, None), ("xml", XML, WORDS, "./record"), ("csv", CSV, WORDS, None)],
)
@given(data=st.data())
def test_a_table_reads_back_the_same(sink, bodies, format, label, texts, path, data):
    table = data.draw(tables(texts))
    sink.script = {}
    (body,) = bodies(table, request_format=format, send_mode="batch")
    sink.script = Reply(body, label)
    with sink.connection(records_path=path) as source:
        assert columns(source.read()) == columns(table)


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "v": st.lists(nested(SCALARS), max_size=3),
                "o": st.fixed_dictionaries({"n": st.none() | st.integers()}),
            }
        ),
        min_size=1,
        max_size=4,
    )
)
def test_json_that_was_read_is_written_in_its_shape(sink, bodies, records):
    sink.script = records
    with sink.connection() as source:
        frame, table = source.read(), source.read_arrow()
    sink.script = {}
    assert json.loads(*bodies(frame, send_mode="batch")) == records
    assert [row["o"] for row in json.loads(*bodies(table, send_mode="batch"))] == [
        record["o"] for record in records
    ]


@given(table=tables(ANY_TEXT), cell=nested(SCALARS), omit_nulls=st.booleans(), nest=st.booleans())
def test_columns_encode_as_mappings_do(sink, table, cell, omit_nulls, nest):
    table["b.cell"] = pd.Series([cell] * len(table), dtype=object)
    plain_columns = columns(table)
    rows = [
        dict(zip(plain_columns, row, strict=True))
        for row in zip(*plain_columns.values(), strict=True)
    ]
    connection = sink.connection(method="POST", omit_nulls=omit_nulls, nest_columns=nest)
    quick, slow = (connection.write(given, dry_run=True).requests for given in (table, rows))
    assert quick == slow


@given(
    st.lists(nested(SCALARS | st.floats() | st.sampled_from(["\ud800", (1,), Decimal(1), pd.NA])))
)
def test_what_passes_as_plain_needs_no_conversion(values):
    try:
        unchanged = repr(plain(values)) == repr(values) and "Decimal" not in repr(values)
    except Unsendable:
        unchanged = False
    assert is_plain(values) == unchanged


@given(
    moments=st.lists(st.integers(0, 4 * 10**9), min_size=1, max_size=4),
    fraction=st.sampled_from([0, 1, 1000, 999, 120]),
    unit=st.sampled_from(["s", "ms", "us", "ns"]),
    zone=st.sampled_from([None, "UTC", "America/St_Johns", "+05:45"]),
)
def test_times_are_formatted_as_isoformat_does(sink, moments, fraction, unit, zone):
    scale = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    times = pa.array([moment * scale + fraction for moment in moments], pa.timestamp(unit, zone))
    requests = sink.connection(method="POST").write(pa.table({"t": times}), dry_run=True).requests
    assert [json.loads(r.body)["t"] for r in requests] == [t.isoformat() for t in times.to_pylist()]
