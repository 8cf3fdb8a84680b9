"""Neither the split into pages, nor concurrency, nor the fast paths change a table."""

import csv
import io
import json
from xml.sax.saxutils import escape, quoteattr

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector.table import fast_reader, flatten, infer_json, infer_text
from tests.loopback import CSV, JSON, JSONL, XML, Reply, columns
from tests.reading.compare import assert_exactly
from tests.reading.reference import Number, expected_columns, expected_from_text, to_json

AWKWARD = "1.0 2.50 1e3 -1.5E-7 0.1 99999999999999.99 0.1000000000000000055 9007199254740993 1e22"
numbers = st.one_of(
    st.sampled_from(AWKWARD.split()),
    st.integers(-9, 9).map(str),
    st.integers(-(2**70), 2**70).map(str),
    st.floats(1e-9, 1e9).map(repr),
).map(Number)
texts = st.sampled_from(["", "007", "2030-01-02T03:04:05Z", "null", "1.5", 'a"\\\n', "é\u2028😀"])
scalars = st.one_of(st.none(), st.booleans(), numbers, texts)
keys = st.sampled_from(["a", "b", "c", 'q"', "é"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


def runs_of(records):
    """Runs of like records, long enough for the struct path to take over and then be surprised."""
    runs = st.lists(st.tuples(records, st.sampled_from([1, 2, 45])), min_size=1, max_size=5)
    return runs.map(lambda found: [record for record, copies in found for _ in range(copies)])


json_records = runs_of(st.dictionaries(keys, values, max_size=4))
splits = st.tuples(
    st.lists(st.sampled_from([1, 3, 17, 60]), min_size=1, max_size=3).map(lambda s: [*s, 25]),
    st.sampled_from([1, 3, 16]),
    st.sampled_from([1, 7, 10_000]),
)


@pytest.fixture
def read_split(serve, monkeypatch):
    """Reads `items` from pages of the given sizes, in batches of at least `batch` rows."""
    server = serve([])

    def read(items, render, split, method="read", **fields):
        sizes, concurrency, batch = split
        monkeypatch.setattr(flatten, "_BATCH_ROWS", batch)
        # So that small batches take every path that large ones would.
        monkeypatch.setattr(fast_reader, "_PARALLEL_BYTES", 0 if concurrency > 1 else 10**9)
        monkeypatch.setattr(fast_reader, "_BLOCK_BYTES", 100)
        monkeypatch.setattr(infer_json, "_MANY_LISTS", 0 if concurrency > 1 else 10**9)
        monkeypatch.setattr(flatten, "_SAMPLE_ROWS", 32 if batch > 100 else 2)

        def script(call):
            at = call.integer("offset")
            return render(items[at : at + sizes[at % len(sizes)]])

        server.script = script
        with server.connection(
            pagination="offset", concurrency=concurrency, **fields
        ) as connection:
            return getattr(connection, method)()

    return read


WHOLE = ([10_000], 1, 10_000)


def with_ids(records):
    return [{"id": Number(n)} | record for n, record in enumerate(records)]


def as_json(records):
    return Reply(to_json({"data": records}, space=" "), JSON)


def as_lines(records):
    return Reply("".join(to_json(record) + "\n" for record in records), JSONL)


@given(json_records, splits, st.sampled_from([as_json, as_lines]))
def test_json_equals_the_plain_reference(read_split, records, split, render):
    records = with_ids(records)
    found = columns(read_split(records, render, split))
    expected = expected_columns(records)
    assert set(found) == set(expected)
    assert_exactly(found, {name: expected[name] for name in found})


@given(st.lists(st.tuples(values, values), min_size=2, max_size=3))
def test_a_value_that_breaks_a_long_run_is_still_exact(read_split, pairs):
    records = with_ids([{"v": v, "o": {"w": w}} for v, w in pairs for _ in range(30)])
    found = columns(read_split(records, as_lines, ([5], 3, 1)))
    expected = expected_columns(records)
    assert set(found) == set(expected)
    assert_exactly(found, {name: expected[name] for name in found})


@given(json_records, splits)
def test_json_is_the_same_however_it_is_split(read_split, records, split):
    records = with_ids(records)
    whole, paged = (read_split(records, as_json, s, "read_arrow") for s in (WHOLE, split))
    assert paged.schema.equals(whole.schema)
    assert paged.equals(whole)
    assert null_objects(paged) == null_objects(whole)


def null_objects(table):
    return sorted(json.loads(table.schema.metadata[b"rest_connector"]).get("null_objects", []))


def lists_of(items):
    return st.none() | st.lists(st.none() | items, max_size=3)


leaves = st.sampled_from([texts, st.booleans(), numbers, st.integers(-(2**62), 2**62).map(Number)])
list_columns = leaves.flatmap(
    lambda leaf: st.sampled_from(
        [
            leaf,
            lists_of(leaf),
            st.fixed_dictionaries({}, optional={"a": leaf, "é": lists_of(texts)}),
        ]
    )
).flatmap(lambda item: st.lists(lists_of(item), min_size=8, max_size=20))


@given(list_columns, st.lists(values, max_size=1), st.sampled_from([[], ["[]"]]))
def test_lists_that_arrow_reads_equal_those_built_by_value(read_split, lists, last, null_values):
    records = with_ids([{"v": value} for value in [*lists * 3, *last]])
    plain, fast = (
        read_split(records, as_json, split, "read_arrow", null_values=null_values)
        for split in (WHOLE, ([6], 3, 1))
    )
    fast.validate(full=True)
    assert fast.schema.equals(plain.schema)
    assert fast.to_pylist() == plain.to_pylist()


def test_minus_zero_in_a_list_is_the_same_however_it_is_split(read_split):
    records = with_ids([{"v": [Number(text)]} for text in ("1.5", "-0", "-0.0") * 20])
    for split in (WHOLE, ([6], 3, 1)):
        table = read_split(records, as_json, split, "read_arrow")
        assert repr(table["v"].to_pylist()) == repr([[1.5], [0.0], [-0.0]] * 20)


cells = st.one_of(
    numbers.map(str), st.sampled_from(["", "true", "007", "1,5", "1.500", " 4", 'a,"b"\r\n;'])
)
names = st.sampled_from("abc")
attributes = st.dictionaries(names, cells, max_size=2).map(
    lambda found: "".join(f" {name}={quoteattr(text)}" for name, text in found.items())
)


def element(name, attributes, content):
    return f"<{name}{attributes}>{content}</{name}>"


elements = st.recursive(
    st.builds(element, names, attributes, cells.map(escape)),
    lambda inner: st.builds(element, names, attributes, st.lists(inner, max_size=3).map("".join)),
    max_leaves=5,
)


@given(runs_of(st.lists(elements, max_size=3).map("".join)), splits)
def test_xml_is_the_same_however_it_is_split(read_split, contents, split):
    records = [f'<o id="{n}">{content}</o>' for n, content in enumerate(contents)]

    def read(split, method):
        render = lambda page: Reply(f"<r>{''.join(page)}</r>", XML)  # noqa: E731
        return read_split(records, render, split, method, records_path="./o")

    assert read(split, "read_arrow").equals(read(WHOLE, "read_arrow"))
    pd.testing.assert_frame_equal(read(split, "read"), read(WHOLE, "read"), check_exact=True)


def csv_page(delimiter, quoting):
    def render(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["id", "a", "b"], *rows])
        return Reply(text.getvalue(), CSV)

    return render


csv_rows = runs_of(st.tuples(cells, cells)).map(
    lambda rows: [(str(n), *r) for n, r in enumerate(rows)]
)
csv_pages = st.builds(
    csv_page, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
)


@given(csv_rows, csv_pages, splits)
def test_csv_is_the_same_however_it_is_split(read_split, rows, render, split):
    whole, paged = (read_split(rows, render, s, "read_arrow") for s in (WHOLE, split))
    assert paged.equals(whole)


@given(csv_rows, csv_pages)
def test_csv_read_in_blocks_has_every_cell_as_written(read_split, tiny_blocks, rows, render):
    found = columns(read_split(rows, render, WHOLE, infer_types=False))
    assert list(zip(*found.values(), strict=True)) == [
        tuple(c or None for c in row) for row in rows
    ]


def xml_page(rows):
    records = (f'<o id="{n}" a={quoteattr(a)} b={quoteattr(b)}/>' for n, a, b in rows)
    return Reply(f"<r>{''.join(records)}</r>", XML)


@given(csv_rows, st.sampled_from([csv_page(",", csv.QUOTE_MINIMAL), xml_page]), splits)
def test_typed_text_equals_the_plain_reference(read_split, rows, render, split):
    found = columns(read_split(rows, render, split))
    expected = [expected_from_text(cells) for cells in zip(*rows, strict=True)]
    assert_exactly(found, dict(zip(found, expected, strict=True)))


@given(
    st.lists(st.text("-.05", max_size=4) | st.text("-.05e/:", max_size=3), min_size=1, max_size=3)
)
def test_plain_decimals_are_typed_as_by_the_pattern(read_split, late):
    rows = [(str(n), cell, "x") for n, cell in enumerate(["1.5"] * 9 + late)]
    page = csv_page(",", csv.QUOTE_MINIMAL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(infer_text, "_are_plain_decimals", lambda cells: False)
        expected = columns(read_split(rows, page, WHOLE))
    assert_exactly(columns(read_split(rows, page, WHOLE)), expected)


@pytest.mark.parametrize("split", [WHOLE, ([60], 3, 7)])
def test_only_an_object_that_some_record_lacks_is_noted_as_null(read_split, split):
    records = [{"kept": {"a": "x"}, "lost": None if n == 150 else {"a": "x"}} for n in range(200)]
    assert null_objects(read_split(with_ids(records), as_json, split, "read_arrow")) == [["lost"]]
