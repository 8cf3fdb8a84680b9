"""`write` with a file that is longer than the pieces it is read in."""

import os
import resource
import subprocess

import pandas as pd
import pytest
from click.testing import CliRunner

from rest_connector.cli.main import main
from tests.cli.running import PROGRAM
from tests.loopback import Reply, Server, numbered

ROWS = numbered(1, 120_000)


@pytest.fixture
def api():
    server = Server({})
    yield server
    server.stop()


def saved(rows, path):
    frame = pd.DataFrame(rows)
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return str(path)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_rows_go_once_in_order_and_failed_ones_are_saved(api, tmp_path, suffix):
    api.script = lambda call: Reply({}, status=422 if call.number == 2 else 200)
    file, failed = saved(ROWS, tmp_path / f"rows.{suffix}"), tmp_path / "failed.csv"
    flags = ["--send-mode", "batch", "--batch-size", "7000", "--on-error", "continue"]
    CliRunner().invoke(main, ["write", file, api.url, *flags, "--failed", str(failed)])
    assert [row for call in api.calls for row in call.json] == ROWS
    assert pd.read_csv(failed).to_dict("records") == ROWS[7000:14_000]


def test_a_bad_last_row_is_refused_before_the_first_request(api, tmp_path):
    file = saved([*ROWS, {"n": None}], tmp_path / "rows.jsonl")
    result = CliRunner().invoke(main, ["write", file, api.url + "/items/{{n}}"])
    assert "Row 120,001" in result.output
    assert not api.calls


def test_a_short_file_needs_no_room_on_disk(api, tmp_path):
    saved(ROWS[:2000], path := tmp_path / "rows.jsonl")
    done = subprocess.run(
        [*PROGRAM, "write", path, api.url, "--send-mode", "batch"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert done.returncode == 0, done.stderr
    assert "2,000 rows accepted" in done.stderr
