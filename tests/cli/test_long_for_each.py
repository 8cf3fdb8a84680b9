"""A for_each file whose rows fill several pieces on disk."""

import json
import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from click.testing import CliRunner

from rest_connector.cli.main import main
from tests.loopback import Server


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = Server(lambda call: [{"path": call.path}])
    yield server
    server.stop()


def run(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize(("last", "first"), [("7", 0), ("007", "0")])
def test_the_last_row_has_a_say_in_the_type(api, tmp_path, last, first):
    (tmp_path / "ids.csv").write_text("\n".join(["id", *map(str, range(10_500)), last]))
    body = ["-X", "POST", "--body", '{"id": "{{id}}"}']
    result = run("read", api.url, *body, "--for-each", "ids.csv", "--limit", "1")
    assert result.exit_code == 0, result.output
    assert api.calls[0].json == {"id": first}


def test_the_last_row_is_checked_before_the_first_request(api, tmp_path):
    rows = [*({"id": n} for n in range(2_500)), {"id": None}]
    (tmp_path / "ids.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = run("read", api.url + "/{{id}}", "--for-each", "ids.jsonl", "--limit", "1")
    assert "row 2,501" in result.output
    assert not api.calls


def test_every_row_is_read_in_order(api, tmp_path):
    (tmp_path / "ids.txt").write_text("".join(f" {n}\r\n\n" for n in range(1_010)))
    run("read", api.url + "/{{id}}", "--for-each", "ids.txt", "-o", "out.parquet")
    assert list(pd.read_parquet("out.parquet")["path"]) == [f"/{n}" for n in range(1_010)]


def test_a_sync_stores_the_same_digests_for_a_file_as_for_a_list(api, tmp_path):
    def stored(name):
        with closing(sqlite3.connect(name)) as database:
            return set(re.findall(r"[0-9a-f]{64}", "".join(database.iterdump())))

    rows = [{"id": f"é{n}"} for n in range(1_001)]
    pd.DataFrame(rows).to_csv("ids.csv", index=False)
    api.connection(resource_path="/{{id}}").sync(
        "sqlite:///list.db", table="t", mode="append", for_each=rows
    )
    flags = ["--table", "t", "--mode", "append", "--for-each", "ids.csv"]
    result = run("sync", api.url, "sqlite:///file.db", "--resource-path", "/{{id}}", *flags)
    assert result.exit_code == 0, result.output
    assert stored("file.db") == stored("list.db") != set()
