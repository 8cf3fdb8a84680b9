"""The history of runs, and the status of a whole target."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rest_connector import ConfigError, RequestError
from rest_connector.sync import record_run, table_statuses
from tests.sync.targets import ids

INCREMENTAL = {"primary_key": "id", "incremental_field": "id", "incremental_param": "since"}


def runs(target):
    return target.select("SELECT * FROM _rest_connector_runs ORDER BY table_name, run")


def test_every_run_has_one_row(api, target):
    api.sync(ids(1, 3), **INCREMENTAL)
    api.fail_page(1)
    with pytest.raises(RequestError) as caught:
        api.sync(**INCREMENTAL)
    record_run(target.url, "items", "failed", caught.value)
    with pytest.raises(ConfigError, match="sample"):
        api.sync(limit=1)
    record_run(target.url, "items", "skipped", "Its parent failed.")
    found = runs(target)
    assert found["outcome"] == ["complete", "failed", "failed", "skipped"]
    assert (found["rows_inserted"], found["mark"]) == ([3, 0, 0, 0], ["3", None, None, None])
    assert "503" in found["error"][1]
    [facts] = table_statuses(target.url, runs=2).values()
    assert [run["number"] for run in facts["runs"]] == [4, 3]
    assert (facts["rows"], facts["mark"], facts["last_complete"]) == (3, "3", found["ended"][0])


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_any_exception_is_recorded_and_masked(api, target, error):
    def transform(record):
        raise error("no hunter2-hunter2 \0")

    with pytest.raises((error, ConfigError)):
        api.sync(ids(1, 3), {"auth": "bearer", "secret": "hunter2-hunter2"}, transform=transform)
    found = runs(target)
    assert found["outcome"] == ["failed"]
    assert error.__name__ in found["error"][0]
    assert "hunter2" not in found["error"][0]


def test_tables_that_start_together_are_all_listed(api, target):
    api.rows = ids(1, 3)
    names = ["a", "b", "c", "other.d", "other.e", "other.f"]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: api.sync(table=name), names))
    record_run(target.url, "never", "skipped")
    rows = {name: facts["rows"] for name, facts in table_statuses(target.url).items()}
    assert rows == dict.fromkeys(names, 3) | {"never": None}
    assert table_statuses(target.url, ["new"])["new"]["runs"] == []
