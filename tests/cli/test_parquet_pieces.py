"""The pieces that a Parquet file waits in are neither too large nor needlessly many."""

import pyarrow as pa
import pyarrow.parquet as pq

from rest_connector import Connection
from rest_connector.files.read import read_rows

SHORT = pa.table({"text": [str(n) for n in range(5000)]})


def stored(folder, *groups):
    file = folder / "rows.parquet"
    with pq.ParquetWriter(file, groups[0].schema) as writer:
        for group in groups:
            writer.write_table(group)
    rows = read_rows(file, Connection(base_url="http://127.0.0.1"), stored=True)
    assert rows.whole().equals(pa.concat_tables(groups))
    return rows


def test_one_long_row_leaves_the_other_rows_in_large_pieces(tmp_path):
    long, empty = pa.table({"text": ["x" * 5_000_000]}), SHORT.slice(0, 0)
    rows = stored(tmp_path, empty, SHORT, empty, SHORT, long, SHORT, empty)
    assert list(map(len, rows.spans())) == [10_000, 1, 5000]


def test_a_repeated_long_value_is_not_unpacked_all_at_once(tmp_path, monkeypatch):
    sizes, read = [], pq.ParquetFile.iter_batches

    def measured(*arguments, **options):
        for batch in read(*arguments, **options):
            sizes.append(batch.nbytes)
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", measured)
    stored(tmp_path, pa.table({"text": ["x" * 20_000] * 1000}))
    assert max(sizes) < 5_000_000


def test_many_categories_are_not_stored_again_in_smaller_pieces(tmp_path):
    texts = pa.array([f"{n:0300}" for n in range(30_000)])
    rows = stored(tmp_path, pa.table({"text": texts.dictionary_encode()}))
    assert len(list(rows.spans())) == 3
