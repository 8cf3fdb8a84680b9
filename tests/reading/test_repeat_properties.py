"""The quick searches for a repeated row agree with a look at each of the page's rows."""

import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st

from rest_connector.config import ResponseFields
from rest_connector.formats import parse
from rest_connector.formats.document import Layout
from rest_connector.read import repeats
from rest_connector.read.repeats import Rows
from tests.loopback import CSV, JSON, JSONL

notes = st.sampled_from(["", "a", " é ", '"id": 1', "}\n{", "\\"])
ids = st.integers(0, 20) | st.sampled_from(["x", "x y", 'x"y', "é"])
pages = st.lists(
    st.tuples(ids, notes).map(lambda pair: {"id": pair[0], "note": pair[1]}),
    min_size=2,
    max_size=6,
    unique_by=lambda record: record["id"],
)


def as_csv(records):
    text = io.StringIO()
    csv.writer(text).writerows([records[0], *(record.values() for record in records)])
    return text.getvalue()


renderings = st.sampled_from(
    [
        (JSON, json.dumps),
        (JSON, lambda records: json.dumps(records, indent=1, ensure_ascii=False)),
        (JSONL, lambda records: "\n".join(map(json.dumps, records))),
        (JSONL, lambda records: "".join(f" {json.dumps(one)} \r\n" for one in records)),
        (CSV, as_csv),
    ]
)


def rows_of(records, rendering):
    label, render = rendering
    document = parse(io.BytesIO(render(records).encode()), label, ResponseFields())
    return Rows(list(document.page(Layout()).pieces()))


@given(pages, renderings)
def test_each_row_of_a_page_is_found_in_it(monkeypatch, records, rendering):
    monkeypatch.setattr(repeats, "_FEW_ROWS", 0)
    rows, texts = rows_of(records, rendering), rows_of(records, rendering).texts
    assert (rows.first, rows.last) == (texts[0], texts[-1])
    assert all(map(rows.may_hold, texts))


@given(pages, pages, renderings)
def test_an_id_is_found_where_it_stands(records, others, rendering):
    rows, other = rows_of(records, rendering), rows_of(others, rendering)
    known = [record["id"] for record in records]
    places = [known.index(one["id"]) if one["id"] in known else None for one in others]
    assert list(map(rows.place_of_id, other.texts)) == places


@given(pages, pages, renderings)
def test_a_pages_digest_goes_by_its_ids(records, others, rendering):
    digest = rows_of(records, rendering).digest()
    edited = [record | {"note": "edited"} for record in records]
    assert rows_of(edited, rendering).digest() == digest
    has_same_ids = [one["id"] for one in records] == [one["id"] for one in others]
    assert (rows_of(others, rendering).digest() == digest) == has_same_ids
