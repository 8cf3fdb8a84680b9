"""Records with keys of their own, whose tables are mostly empty."""

import csv
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rest_connector.table import flatten, schema
from rest_connector.table.frame import to_frame
from tests.loopback import Reply

VALUES = [1, 2**70, 1.5, True, "a", None, [1], "2030-01-02T03:04:05Z"]


def paged(serve, pages, **fields):
    def script(call):
        number = call.integer("page", 1)
        return {"data": pages[number - 1] if number <= len(pages) else []}

    return serve(script).connection(pagination="page", **fields)


@pytest.mark.parametrize("seed", range(5))
def test_empty_columns_convert_together_as_they_do_alone(serve, seed):
    rng = random.Random(seed)
    rows = [{"id": n, f"k{n}": rng.choice(VALUES)} for n in range(40)]
    with paged(serve, [rows]) as connection:
        table = connection.read_arrow(parse_dates=True).slice(rng.randrange(30), 5)
    alone = {name: to_frame(table.select([name]))[name] for name in table.column_names}
    pd.testing.assert_frame_equal(to_frame(table), pd.DataFrame(alone))


@pytest.mark.parametrize("value", [1, 1.5, True, "a", 2**70])
def test_a_change_to_one_empty_column_leaves_the_others(serve, value):
    pages = [[{"id": 1, "a": value, "b": value, "c": value}], [{"id": 2}, {"id": 3}]]
    with paged(serve, pages) as connection:
        first, chunk = connection.read_chunks()
    assert chunk.dtypes.equals(first.dtypes)
    chunk["a"].array[0] = value
    chunk.iloc[1, 2] = value
    assert chunk.notna().to_numpy().tolist() == [[1, 1, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_parquet_describes_its_columns_to_pandas_as_pyarrow_does(serve, tmp_path, seed):
    rng = random.Random(seed)
    rows = [{"id": n, f"k{n}": rng.choice(VALUES)} for n in range(40)]
    with paged(serve, [rows]) as connection:
        connection.read_to(tmp_path / "rows.parquet")
        nullable = connection.read().select_dtypes(["Int64", "boolean"])
    described = pq.read_schema(tmp_path / "rows.parquet").pandas_metadata["columns"]
    assert described == pa.Schema.from_pandas(nullable, False).pandas_metadata["columns"]


def test_parquet_has_few_row_groups(serve, tmp_path):
    rows = [{"id": n} for n in range(12_000)]
    rows[-1] |= {f"k{n}": 2**60 + n for n in range(1_000)}
    pages = [rows[:10_000], rows[10_000:-1], rows[-1:]]
    with paged(serve, pages) as connection:
        connection.read_to(file := tmp_path / "rows.parquet")
    assert pq.ParquetFile(file).num_row_groups == 1
    assert pd.read_parquet(file, columns=["k7"])["k7"].dropna().tolist() == [2**60 + 7]


@pytest.mark.parametrize("seed", range(8))
def test_parquet_has_the_table_of_read_arrow_however_batches_are_cut(
    serve, monkeypatch, tmp_path, seed
):
    rng = random.Random(seed)
    values = [value for value in VALUES if value is not None] + [{"b": 1}, [{"c": "x"}]]
    rows = [
        {f"k{rng.randrange(n + 1)}": rng.choice(values) for _ in range(rng.randrange(3))}
        for n in range(60)
    ]
    with paged(serve, [rows], records_path="data") as connection:
        whole = connection.read_arrow()
        monkeypatch.setattr(flatten, "_MOST_NEW_KEYS", 1 + seed)
        connection.read_to(file := tmp_path / "rows.parquet")
    saved = pq.read_table(file)
    assert (saved.column_names, saved.to_pylist()) == (whole.column_names, whole.to_pylist())


def test_a_new_key_in_each_row_makes_one_row_group(serve, tmp_path):
    with paged(serve, [[{"id": n, f"k{n}": n} for n in range(3000)]]) as connection:
        connection.read_to(file := tmp_path / "rows.parquet")
    assert pq.ParquetFile(file).num_row_groups == 1
    found = pd.read_parquet(file, columns=["k199", "k200", "k2999"]).dropna(how="all")
    assert found.sum(axis=1).to_dict() == {199: 199, 200: 200, 2999: 2999}


def wide(columns):
    return {f"w{n}": n for n in range(columns)}


@pytest.mark.parametrize(
    ("columns", "filled", "kept"),
    [(2000, 1, 2000), (2001, 1, 1), (2010, 200, 200), (2010, 201, 2010)],
)
def test_a_sparse_chunk_of_a_wide_read_has_only_its_own_columns(serve, columns, filled, kept):
    with paged(serve, [[wide(columns)], [wide(filled)]]) as connection:
        first, chunk = connection.read_chunks()
    assert list(chunk) == list(first)[:kept]


def test_a_sparse_chunk_keeps_the_columns_of_dtypes_and_for_each(serve):
    pages = [[wide(2001)], [{"late": 1, "w3": None}], [{"last": 1}]]
    dtypes = {"w7": "string", "last": "string", "w1*": "string"}
    with paged(serve, pages, resource_path="/{{shop}}") as connection:
        _, chunk, _ = connection.read_chunks(dtypes=dtypes, for_each=[{"shop": "a"}])
    assert list(chunk) == ["w3", "w7", "late", "parent.shop", "last"]
    assert chunk["w3"].dtype == "Int64"


def filled_cells(chunks):
    return [
        {name: (repr(cells.dropna().to_dict()), cells.dtype) for name, cells in chunk.items()}
        for chunk in (chunk.dropna(axis=1, how="all") for chunk in chunks)
    ]


def json_page(rng):
    values = [*VALUES, {}, {"b": 1}, {"b": None}, {"b": {"c": "x"}}]
    keys = ["a", "a.b", "a.b.c", "aB", "a_b", "A B", "c", "c.b"]
    return {"data": [{k: rng.choice(values) for k in rng.sample(keys, 2)} for _ in range(2)]}


def xml_page(rng):
    parts = ["<a>1</a>", "<a>x</a>", '<a k="1">2</a>', "<a><b>1.5</b></a>", "<a.b>3</a.b>", "<c/>"]
    parts += ['<m:a xmlns:m="urn:m">4</m:a>', "<aB>5</aB>"]
    own, above = (rng.choice(["", f' at="{n}"']) for n in (1, 2))
    fields = "".join(rng.choices(parts, k=2))
    return f"<rows{above}><row{own}><n>{rng.random()}</n>{fields}</row></rows>"


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("format", ["json", "xml"])
def test_sparse_chunks_have_the_names_types_and_values_of_full_ones(
    serve, monkeypatch, format, seed
):
    rng = random.Random(seed)
    if format == "json":
        pages, path = [{"data": [wide(100)]}, *(json_page(rng) for _ in range(6))], "data"
        pages.append({"data": []})
    else:
        first = "".join(f"<{name}>1</{name}>" for name in wide(100))
        pages = [f"<rows><row>{first}</row></rows>", *(xml_page(rng) for _ in range(6)), "<rows/>"]
        pages, path = [Reply(page) for page in pages], "row"
    server = serve(lambda call: pages[min(max(1, call.integer("page", 1)), 8) - 1])
    fields = {"first_page": 1, "records_path": path, "response_format": format}
    arguments = {"column_names": "snake"} if seed % 2 else {"parse_dates": True}
    with server.connection(pagination="page", **fields) as connection:
        full = list(connection.read_chunks(**arguments))
        monkeypatch.setattr(schema, "_MANY_COLUMNS", 50)
        sparse = list(connection.read_chunks(**arguments))
    assert max(chunk.shape[1] for chunk in sparse[1:]) < 20
    assert filled_cells(sparse) == filled_cells(full)
    joined = [pd.concat(chunks).dropna(axis=1, how="all") for chunks in (sparse, full)]
    cells = [frame.astype(object).where(frame.notna(), None).to_dict() for frame in joined]
    assert cells[0] == cells[1]


def test_sparse_chunks_go_back_as_they_came(serve):
    first = wide(2001) | {"boss": {"desk": {"floor": 1}}, "v": "x"}
    rows = [first, {"v": 3, "a.b": 1}, {}, {"boss": {"desk": {"floor": 2}}, "w1": None}]
    rows += [{"boss": None}]
    with paged(serve, [[row] for row in rows]) as source:
        target = serve({}).connection(method="PUT", send_mode="batch")
        (request,) = target.write(source.read_chunks(), dry_run=True).requests
    assert json.loads(request.text) == rows


def test_an_empty_object_keeps_one_field_in_a_sparse_chunk(serve):
    with paged(serve, [[wide(2001) | {"boss": {"a": 1, "b": 2}}], [{"boss": {}}]]) as source:
        _, chunk = source.read_chunks()
    assert list(chunk) == ["boss.a"]


def test_sparse_chunks_keep_their_columns_in_a_csv_body(serve):
    with paged(serve, [[wide(2001)], [{"w5": 7}], [{"w2": 8}]]) as source:
        target = serve({}).connection(method="POST", send_mode="batch", request_format="csv")
        requests = target.write(source.read_chunks(), dry_run=True).requests
    rows = [row for request in requests for row in csv.DictReader(request.text.splitlines())]
    assert [{k: int(v) for k, v in row.items() if v} for row in rows[1:]] == [{"w5": 7}, {"w2": 8}]
