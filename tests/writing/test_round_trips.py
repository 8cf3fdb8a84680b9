"""What was read goes back as it came, also by way of a file."""

import json
import os

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rest_connector import ConfigError
from tests.cli.running import run
from tests.loopback import Reply, numbered

FULL = {"boss": {"desk": {"floor": 1}, "name": "Ida"}}
SHAPES = {
    "null objects": [{"boss": None}, FULL, {"boss": {"desk": None, "name": "Jo"}}],
    "a late null": [FULL] * 300 + [{"boss": None}],
    "only null fields": [FULL, {"boss": {"desk": {"floor": None}, "name": None}}] * 40,
    "mixed": [{"v": v} for v in (3, 2.5, False, "n/a", "", "null", [1, "a"], None, "[x")],
    "text like another kind": [{"v": True}, {"v": "12"}],
    "dots in keys": [{"a.b": 1, "c": {"d.e": 2}}],
    "long numbers": [{"n": 10**50 + 1, "all": [10**50 + 1]}, {"n": None, "all": None}],
    "reserved names": [{"__filename": "a"}],
    "no columns": [{}, {}],
    "nothing to type": [{"a": None, "b": [], "c": [{"d": None}], "e": {}, "f": [{}]}],
}


@pytest.mark.parametrize("rows", SHAPES.values(), ids=SHAPES)
def test_a_table_goes_back_as_it_came(serve, rows):
    source = serve({"data": rows}).connection(records_path="data")
    target = source.replace(method="PUT", send_mode="batch", batch_size=1000)
    for table in (source.read(), source.read_arrow(), source.read_chunks()):
        (request,) = target.write(table, dry_run=True).requests
        assert json.loads(request.text) == rows


@pytest.mark.parametrize("rows", SHAPES.values(), ids=SHAPES)
def test_parquet_opens_and_goes_back_as_it_came(serve, sink, tmp_path, rows):
    path = tmp_path / "rows.parquet"
    serve({"data": rows}).connection(records_path="data").read_to(path)
    assert len(pq.read_table(path)) == len(pd.read_parquet(path)) == len(rows)
    assert len(duckdb.read_parquet(str(path)).fetchall()) == len(rows)
    assert pa.null() not in pq.read_schema(path).types
    assert run("write", path, sink.url, "--send-mode", "batch").exit_code == 0
    assert [row for call in sink.calls for row in call.json] == rows


@pytest.mark.parametrize("name", ["failed.jsonl", "failed.parquet"])
def test_failed_rows_of_an_export_keep_their_shape(serve, sink, tmp_path, name):
    rows = [{"a.b": 1, "v": 1, "boss": None}, {"a.b": 2, "v": "x", **FULL}]
    serve(rows).connection().read_to(path := tmp_path / "rows.parquet")
    refusing = serve(Reply({}, status=422))
    assert "Warning" not in run("write", path, refusing.url, "--failed", tmp_path / name).stderr
    run("write", tmp_path / name, sink.url)
    assert [call.json for call in sink.calls] == rows


def test_a_null_object_in_a_large_page(serve):
    rows = [{"boss": {"name": f"{n:0200}"}} for n in range(30_000)] + [{"boss": None}]
    pages = lambda call: rows[call.integer("offset") :][:10_001]  # noqa: E731
    source = serve(pages).connection(pagination="offset")
    (request,) = source.replace(method="PUT").write(source.read().tail(1), dry_run=True).requests
    assert request.text == '{"boss":null}'


def test_text_that_may_have_been_a_number_is_refused(serve, bodies, tmp_path):
    source = serve(Reply('[{"v": 1.50}, {"v": "7"}]')).connection()
    source.read_to(tmp_path / "rows.parquet")
    for table in (source.read(), pq.read_table(tmp_path / "rows.parquet")):
        with pytest.raises(ConfigError) as raised:
            bodies(table)
        assert "records()" in raised.value.hint
    assert bodies(source.read(), request_format="form") == ["v=1.50", "v=7"]
    assert bodies(source.read(dtypes={"v": "string"})) == ['{"v":"1.50"}', '{"v":"7"}']
    source.read_to(tmp_path / "rows.jsonl")
    assert (tmp_path / "rows.jsonl").read_text() == '{"v":1.50}\n{"v":"7"}\n'


def test_a_journal_knows_a_table_with_or_without_its_notes(serve, sink, tmp_path):
    frame = serve([{"v": 1, "boss": None}, {"v": "a", **FULL}]).connection().read()
    bare = frame.copy()
    bare.attrs.clear()
    for table in (bare, frame):
        assert sink.connection(method="POST").write(table, journal=tmp_path / "j").accepted == 2
    assert len(sink.calls) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("full", "other"), [("--failed", "--outcomes"), ("--outcomes", "--failed")]
)
@pytest.mark.parametrize(("status", "counts"), [(201, "2 rows accepted"), (422, "2 rejected")])
def test_counts_are_printed_when_a_file_fails(serve, tmp_path, full, other, status, counts):
    (tmp_path / "in.json").write_text(json.dumps(numbered(1, 2)))
    (tmp_path / "full.json").symlink_to("/dev/full")
    files = full, tmp_path / "full.json", other, tmp_path / "kept.json"
    url = serve(Reply({}, status=status)).url
    done = run("write", tmp_path / "in.json", url, "--on-error", "continue", *files)
    assert done.exit_code
    assert counts in done.stderr
    assert "full.json wasn't written" in done.stderr
    assert (tmp_path / "kept.json").exists()
