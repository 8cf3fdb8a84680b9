import tracemalloc

import pandas as pd
import pytest

from tests.cli.running import run


@pytest.mark.parametrize(
    ("dtype", "hint"), [("id=strng", "Did you mean string"), ("idd=str", "Did you mean id")]
)
def test_a_typo_in_dtype_is_named_before_anything_is_sent(serve, tmp_path, dtype, hint):
    server, file = serve({}), tmp_path / "rows.csv"
    file.write_text("id,n\n1,2\n")
    result = run("write", str(file), server.url, "--dtype", dtype)
    assert result.exit_code != 0
    assert hint in result.output
    assert server.calls == []


def test_a_code_keeps_its_spelling_in_a_tested_url(serve, tmp_path):
    server, file = serve([{"n": 1}]), tmp_path / "versions.csv"
    file.write_text("version,n\n1.10,2\n")
    run("test", server.url + "/v/{{version}}", "--rows", str(file))
    assert server.calls[0].path == "/v/1.10"


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_long_rows_are_sent_in_order_without_holding_the_file(serve, tmp_path, suffix):
    frame = pd.DataFrame({"id": range(600), "text": [f"a{n:03}" * 25_000 for n in range(600)]})
    file, seen = tmp_path / f"rows.{suffix}", []
    if suffix == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(file, index=False)

    def keep_only_ids(call):
        seen.extend(row["id"] for row in call.json if row["text"] == f"a{row['id']:03}" * 25_000)
        server.calls.clear()
        return {}

    server = serve(keep_only_ids)
    tracemalloc.start()
    try:
        result = run("write", str(file), server.url, "--send-mode", "batch", "--batch-size", "7")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.exit_code, seen) == (0, list(range(600)))
    assert peak < 50_000_000


def test_long_parents_are_read_in_order_without_holding_the_file(serve, tmp_path):
    file, out = tmp_path / "parents.jsonl", tmp_path / "out.csv"
    notes = pd.DataFrame({"id": range(300), "note": [f"{n:04}" * 75_000 for n in range(300)]})
    notes.to_json(file, orient="records", lines=True)
    server = serve([{"n": 1}])
    url = server.url + "/{{id}}"
    tracemalloc.start()
    try:
        result = run("read", url, "--for-each", str(file), "--pagination", "none", "-o", str(out))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.exit_code == 0
    assert pd.read_csv(out).filter(like="id").squeeze().tolist() == list(range(300))
    assert peak < 70_000_000
