"""fixtures/dlt-v* hold a dataset with a table and its watermark, in each format."""

import pytest

from rest_connector.sync.state import FORMAT
from tests.sync.fixtures import restore, save_if_asked
from tests.sync.targets import Target, exact
from tests.sync.test_stored_format import ROWS, sync

pytestmark = pytest.mark.parametrize("target", ["duckdb"], indirect=True)


def test_format_2_goes_on_from_its_watermark(api, target):
    restore(Target("duckdb", f"duckdb:///{target.place}"), 2, "dlt")
    go_on(api, target)


def test_the_current_format_goes_on_from_its_watermark(api, target):
    api.rows = ROWS[:2]
    sync(api, target)
    save_if_asked(Target("duckdb", f"duckdb:///{target.place}"), FORMAT, "dlt")
    go_on(api, target)


def go_on(api, target):
    api.rows = ROWS[1:]
    api.server.calls.clear()
    result = sync(api, target)
    assert {call.params["since"] for call in api.server.calls} == {"2024-05-02T08:00:00+02:00"}
    assert (result.inserted, result.updated, result.unchanged) == (6, 1, 1)
    table = target.table()
    assert table["id"] == list(range(1, 9))
    assert exact(table["price"]) == exact(f"99999999999999.9{n}" for n in table["id"])
    assert table["tags"] == [f"t{n}" for n in table["id"]]
