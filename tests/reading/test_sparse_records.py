"""Records with keys of their own, whose tables are mostly empty."""

import random

import pandas as pd
import pyarrow.parquet as pq
import pytest

from rest_connector.table.frame import to_frame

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


def test_parquet_has_few_row_groups(serve, tmp_path):
    rows = [{"id": n} for n in range(12_000)]
    rows[-1] |= {f"k{n}": 2**60 + n for n in range(1_000)}
    pages = [rows[:10_000], rows[10_000:-1], rows[-1:]]
    with paged(serve, pages) as connection:
        connection.read_to(file := tmp_path / "rows.parquet")
    assert pq.ParquetFile(file).num_row_groups == 1
    assert pd.read_parquet(file, columns=["k7"])["k7"].dropna().tolist() == [2**60 + 7]
