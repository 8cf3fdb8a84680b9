"""fixtures/dlt-v* hold a dataset with a table and its watermark, in each format."""

import pytest

from rest_connector import ConfigError, Connection
from rest_connector.sync import table_statuses
from rest_connector.sync.destinations.dlt_state import FORMAT
from tests.sync.fixtures import restore, save_if_asked
from tests.sync.targets import Target, exact
from tests.sync.test_stored_format import ROWS, sync

pytestmark = pytest.mark.parametrize("target", ["duckdb"], indirect=True)


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_dataset_goes_on_from_its_watermark(api, target, version):
    restore(Target("duckdb", f"duckdb:///{target.place}"), version, "dlt")
    go_on(api, target)


def test_format_2_keeps_the_names_of_a_child_table(api, target):
    """The fixture has the orders 1 and 2, each with the first of these lines."""
    restore(Target("duckdb", f"duckdb:///{target.place}"), 2, "dlt-children")
    lines = [{"unitPrice": 1, "unit_price": 2}, {"unitPrice": 3, "unit_price": 4}]
    api.rows = [{"orderId": 1, "orderLines": lines[:1]}, {"orderId": 2, "orderLines": lines}]
    result = Connection(base_url="http://shop.example/items", proxy=api.server.url).sync(
        target.url, table="MyOrders", primary_key="orderId", children="orderLines"
    )
    assert (result.inserted, result.unchanged, result.schema_changes) == (0, 1, ())
    found = target.select("SELECT * FROM my_orders__order_lines ORDER BY 1, 2")
    assert list(found.values()) == [[1, 2, 2], [0, 0, 1], [1, 1, 3], [2, 2, 4]]
    [facts] = table_statuses(target.url, ["MyOrders"]).values()
    assert [run["number"] for run in facts["runs"]] == [2, 1]


def test_format_2_keeps_a_key_that_has_a_suffix(api, target):
    """The fixture's orders 1 and 2 each have one line. order_id came first, and took the name."""
    restore(Target("duckdb", f"duckdb:///{target.place}"), 2, "dlt-suffixes")
    api.rows = [{"order_id": "x", "orderId": 2, "lines": [{"price": 5}, {"price": 6}]}]
    result = Connection(base_url="http://shop.example/items", proxy=api.server.url).sync(
        target.url, table="orders", primary_key="orderId", children="lines"
    )
    assert (result.inserted, result.schema_changes) == (0, ())
    assert target.select("SELECT * FROM orders__lines ORDER BY 1, 2") == {
        "_parent_order_id": [1, 2, 2],
        "_index": [0, 0, 1],
        "price": [1, 5, 6],
    }


def test_format_2_is_refused_where_a_field_has_the_name_of_the_flag(api, target):
    """The fixture's records have a field _deletedAt, and were synced with missing="flag"."""
    restore(Target("duckdb", f"duckdb:///{target.place}"), 2, "dlt-suffixes")
    with pytest.raises(ConfigError, match="has taken the name _deleted_at"):
        api.sync([{"id": 1}], table="flagged", primary_key="id", missing="flag")
    assert target.table("flagged")["_deleted_at"] == ["never", "soon"]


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
