import json

from tests.cli.running import run
from tests.sync.targets import ids


def test_sync_status_and_full_refresh(api, target):
    api.rows = ids(1, 3)
    sync = ["sync", f"{api.server.url}/items", target.url, "--table", "items", "-k", "id"]
    sync += ["--incremental-field", "id", "--incremental-param", "since", "--start", "0"]
    assert run(*sync).stdout == "items: 3 rows read, 3 inserted, 0 updated; mark 3\n"
    assert api.server.calls[0].params == {"since": "0"}
    shown = run(*sync, "--status").stdout.splitlines()
    assert shown[1:3] == ["Mark      3", "Last run  complete (merge)"]
    assert shown[-1] == "Rows      3 read, 3 inserted, 0 updated"
    api.rows = ids(1, 1)
    assert json.loads(run(*sync, "--full-refresh", "--json").stdout)["mark"] == "1"
    assert target.column("id") == [1]


def test_the_status_of_a_failed_run_and_of_none(api, target):
    api.rows = ids(1, 6)
    api.fail_page(3)
    failed = run("sync", f"{api.server.url}/items", target.url, "-t", "items", "--max-retries", 0)
    assert failed.exit_code == 3
    shown = run("sync", "--status", target.url, "-t", "items").stdout
    assert "failed (replace)" in shown
    assert "503" in shown
    assert "4 rows; the next run goes on" in shown
    assert json.loads(run("sync", "--status", "--json", target.url, "-t", "other").stdout) == {
        "mark": None, "last_run": None, "stored_rows": 0, "renamed": {},
        "paging": {}, "unproved_full_page": False,
    }  # fmt: skip
