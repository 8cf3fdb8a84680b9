import pyarrow as pa
import pytest

from rest_connector import ConfigError
from tests import shop
from tests.loopback import CSV, Reply
from tests.spark.support import Loaded

OPTIONS = shop.ARGUMENTS | {"query_params": shop.QUERY}
SCHEMA = {
    "id": pa.int64(),
    "placed_on": pa.date32(),
    "paid_ms": pa.timestamp("us", "UTC"),
    "buyer__first_name": pa.string(),
    "extras__wrap": pa.int64(),
}


@pytest.mark.parametrize("select", [OPTIONS["select"], "orderId,p*,buyer,extras"])
def test_the_inferred_schema_has_the_final_names_and_types(coordinator, serve, select):
    loaded = Loaded(coordinator, serve(shop.orders), **OPTIONS | {"select": select})
    assert loaded.schema.simpleString() == (
        "struct<id:bigint,placed_on:date,paid_ms:timestamp,buyer__first_name:string,"
        "extras__wrap:bigint>"
    )
    assert len(loaded.partitions) == 2
    assert loaded.rows() == shop.ROWS


def test_a_given_schema_has_the_final_names(coordinator, serve):
    options = OPTIONS | {"parse_dates": False}
    assert Loaded(coordinator, serve(shop.orders), SCHEMA, **options).rows() == shop.ROWS


@pytest.mark.parametrize("naming", [{"column_names": "snake"}, {"rename": {"zipCode": "zip_code"}}])
def test_a_given_schema_types_a_renamed_column(coordinator, serve, naming):
    server = serve([{"zipCode": 150}, {"zipCode": 7}])
    rows = Loaded(coordinator, server, {"zip_code": pa.string()}, **naming).rows()
    assert rows == [{"zip_code": "150"}, {"zip_code": "7"}]


def test_a_given_schema_takes_a_renamed_object_whole(coordinator, serve):
    schema = {"ship_to": pa.struct({"zip": pa.string()})}
    loaded = Loaded(coordinator, serve([{"shipTo": {"zip": "007"}}]), schema, column_names="snake")
    assert loaded.rows() == [{"ship_to": {"zip": "007"}}]


def test_a_glob_gives_the_unit_of_a_given_schemas_time(coordinator, serve):
    schema, server = {"paid_ms": SCHEMA["paid_ms"]}, serve(shop.ORDERS[1:2])
    loaded = Loaded(coordinator, server, schema, select="paid_ms", dtypes=OPTIONS["dtypes"])
    assert loaded.rows() == [{"paid_ms": shop.ROWS[0]["paid_ms"]}]


def test_a_name_in_a_given_schema_is_no_glob(coordinator, serve):
    server = serve([{"q1": "five"}] * 40 + [{"q1": "six", "q?": 7}])
    loaded = Loaded(coordinator, server, {"q?": pa.int64()}, other_columns="ignore")
    assert loaded.rows() == [{"q?": None}] * 40 + [{"q?": 7}]


def test_parse_dates_beside_a_schema_is_refused(coordinator, serve):
    with pytest.raises(ConfigError, match="parse_dates has no effect"):
        Loaded(coordinator, serve([]), SCHEMA, parse_dates=True)


def test_a_renamed_column_that_the_sample_has_empty(coordinator, serve):
    server = serve(lambda call: Reply("orderId,giftNote\n1,\n2,007\n", CSV))
    loaded = Loaded(coordinator, server, column_names="snake", sample_rows=1)
    assert loaded.rows() == [
        {"order_id": 1, "gift_note": None},
        {"order_id": 2, "gift_note": "007"},
    ]


def test_transform_is_refused(coordinator, serve):
    with pytest.raises(ConfigError, match="Transform the DataFrame"):
        Loaded(coordinator, serve([]), transform="len")
