"""Real jobs, on two executor processes."""

import json
import os
import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark.sql import functions

from rest_connector import Connection
from rest_connector.demo.api import SampleApi
from tests.loopback import Reply, hang_up, numbered
from tests.spark.support import BY_OFFSET, BY_PAGE, EXECUTOR_SECRET, Inbox, paged

ORDERS = [
    {
        "id": 2**53 + n,
        "zip": "007" if n == 1 else str(n),
        "paid": n % 2 == 0,
        "customer": {"name": f"Zoë {n}"} if n % 5 else None,
        "lines": [{"sku": "a", "price": n / 4}] * (n % 3),
    }
    for n in range(1, 96)
]


def load(spark, server, schema=None, **options):
    reader = spark.read.format("rest").options(base_url=server.url, **options)
    return (reader.schema(schema) if schema else reader).load()


def save(frame, server, mode="append", **options):
    frame.write.format("rest").options(base_url=server.url, **options).mode(mode).save()


def numbers(spark, count, partitions=2):
    return spark.range(1, count + 1, numPartitions=partitions).toDF("n")


def arrived(inbox):
    return sorted(row["n"] for row in inbox.rows)


def events(spark, home):
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return "".join(file.read_text() for file in (home / "events").rglob("events_*"))


@pytest.mark.parametrize(
    "paging",
    [BY_PAGE, BY_OFFSET | {"size_param": "limit", "page_size": 50}],
    ids=["pages", "offsets with a capped size"],
)
def test_a_partitioned_read_equals_read(spark, home, serve, paging):
    server = serve(paged(ORDERS))
    before = len(events(spark, home))
    frame = load(spark, server, **paging, sample_rows=10, partitions=4)
    rows = frame.withColumn("part", functions.spark_partition_id()).toArrow()
    whole = server.connection(**paging).read_arrow()
    assert rows.drop_columns("part").to_pylist() == whole.to_pylist()
    assert rows.schema.types[:-1] == whole.schema.types
    assert set(rows["part"].to_pylist()) == {0, 1, 2, 3}
    assert set(re.findall(r'"Executor ID":"(\d+)"', events(spark, home)[before:])) == {"0", "1"}


def test_a_users_schema_and_for_each(spark, serve):
    server = serve(Reply('[{"sum": 99999999999999.99, "at": "2031-03-09T08:15:00+02:00", "x": 1}]'))
    schema = "sum decimal(16,2), at timestamp, `parent.id` int"
    frame = load(
        spark, server, schema, resource_path="/shops/{{id}}", for_each=[{"id": 1}, {"id": 2}],
        other_columns="ignore",
    )  # fmt: skip
    rows = frame.selectExpr("sum", "string(at)", "`parent.id`").collect()
    expected = [(Decimal("99999999999999.99"), "2031-03-09 06:15:00", n) for n in (1, 2)]
    assert list(map(tuple, rows)) == expected


def test_a_value_that_does_not_fit_fails_the_job(spark, serve):
    frame = load(spark, serve(paged([*numbered(1, 45), {"n": 4.5}])), **BY_PAGE, sample_rows=5)
    with pytest.raises(Exception, match=r"Column n has 4\.5.*raise sample_rows"):
        frame.collect()


def test_a_response_without_rows_is_an_empty_frame(spark, serve):
    assert load(spark, serve({"data": []})).count() == 0


def test_sparks_limit_leaves_the_later_partitions_unread(spark, serve):
    server = serve(paged(numbered(1, 800)))
    assert load(spark, server, "n long", **BY_PAGE).limit(3).collect() == [(1,), (2,), (3,)]
    assert max(call.integer("page") for call in server.calls) <= 10


def test_each_row_arrives_once(spark, serve):
    save(numbers(spark, 60, 4), serve(inbox := Inbox()), method="POST")
    assert arrived(inbox) == list(range(1, 61))


def test_values_go_out_as_they_are(spark, serve):
    frame = spark.sql(
        "SELECT 9007199254740993 AS id, 99999999999999.99 AS sum, '007' AS `to.zip`, "
        "timestamp'2031-03-09 08:15:00.000001Z' AS at, map('a', array(1, NULL)) AS tags"
    )
    save(frame, server := serve({}), method="POST")
    (call,) = server.calls
    sent = json.loads(call.body, parse_float=Decimal)
    assert datetime.fromisoformat(sent.pop("at")) == datetime(2031, 3, 9, 8, 15, 0, 1, UTC)
    assert sent == {
        "id": 2**53 + 1,
        "sum": Decimal("99999999999999.99"),
        "to": {"zip": "007"},
        "tags": {"a": [1, None]},
    }


def test_rows_that_were_read_go_back_as_they_came_also_after_a_rejection(spark, serve, tmp_path):
    rows = [{"id": n, "meta": {}, "mix": [n, "a"], "ship.city": "Bonn"} for n in (1, 2)]
    inbox = Inbox(lambda call: Reply({}, status=422) if call.number == 2 else None)
    server, options = serve(inbox), {"method": "PUT", "resource_path": "/orders/{{id}}"}
    frame = load(spark, serve(rows)).where("id > 0")
    save(frame, server, **options, failed_rows_path=str(tmp_path))
    kept = spark.read.parquet(str(tmp_path))
    assert kept.select("id", "_outcome", "_status").collect() == [(2, "rejected", 422)]
    save(kept.drop("_outcome", "_status", "_error"), server, **options)
    assert inbox.rows == rows


def test_a_table_in_the_catalog_is_refused(spark, serve):
    options = f"USING rest OPTIONS (base_url '{serve([]).url}')"
    with pytest.raises(Exception, match="Use CREATE TEMPORARY VIEW"):
        spark.sql(f"CREATE TABLE kept {options}")


def test_a_task_that_fails_is_rerun_and_doubles_no_row(spark, serve):
    inbox = Inbox(lambda call: hang_up if call.number == 4 else None)
    server = serve(inbox)
    twins = numbers(spark, 40).selectExpr("n % 10 AS n").repartition(2)
    save(
        twins, server, method="POST", idempotency_header="Idempotency-Key", max_retries=0,
        send_mode="batch", batch_size=4,
    )  # fmt: skip
    assert arrived(inbox) == sorted(list(range(10)) * 4)
    assert len(server.calls) > len({call.headers["Idempotency-Key"] for call in server.calls})


def test_without_keys_the_rerun_fails_and_says_why(spark, serve):
    inbox = Inbox(lambda call: hang_up if call.number == 3 else None)
    with pytest.raises(
        Exception, match=r"(?s)sent nothing.*unknown outcome.*Set idempotency_header"
    ):
        save(numbers(spark, 9, 1), serve(inbox), method="POST")
    assert arrived(inbox) == [1, 2, 3]


def test_a_rejected_row_fails_the_job(spark, serve):
    server = serve(lambda call: Reply({"error": "odd"}, status=422) if "/7" in call.path else {})
    options = {"method": "PUT", "resource_path": "/items/{{n}}"}
    with pytest.raises(Exception, match=r"was rejected.*odd"):
        save(numbers(spark, 8, 1), server, **options)
    assert len(server.calls) == 7


def test_overwrite_is_refused(spark, serve):
    with pytest.raises(Exception, match="can't be overwritten"):
        save(numbers(spark, 2), server := serve({}), "overwrite", method="PUT")
    assert not server.calls


def test_rate_limit_holds_for_the_whole_job(spark, serve):
    times = []

    def respond(call):
        times.append(time.monotonic())
        return paged(numbered(1, 80))(call) if call.method == "GET" else {}

    server, limit = serve(respond), {"rate_limit": "8/s", "rate_limit_key": "shop"}
    frame = load(spark, server, **BY_PAGE, **limit, partitions=4)
    save(frame, server, method="POST", send_mode="batch", batch_size=10, **limit)
    times.sort()
    assert len(times) >= 24
    # A busy server notes an arrival late, which can only shorten a span by so much.
    assert min(late - early for early, late in zip(times, times[8:], strict=False)) > 0.7


def test_secrets_stay_out_of_plans_errors_and_logs(spark, home, serve):
    typed = {"secret": "typed-3318-abc", "header": "header-7745-abc", "param": "param-9920-abc"}

    def respond(call):
        echo = {"error": f"{call.target} {dict(call.headers)}"}
        return Reply(echo, status=403) if call.integer("page") == 5 else paged(ORDERS)(call)

    server = serve(respond)
    options = {"base_url": server.url, "auth": "bearer", "secret": typed["secret"], **BY_PAGE}
    options |= {"headers": f"X-Api-Key: {typed['header']}", "sample_rows": "10"}
    options |= {"query_params": json.dumps({"api_key": typed["param"]}), "partitions": "2"}
    sql_options = ", ".join(f"{name} '{value}'" for name, value in options.items())
    spark.sql(f"CREATE TEMPORARY VIEW orders USING rest OPTIONS ({sql_options})")
    frame = spark.table("orders").union(spark.read.format("rest").options(**options).load())
    with pytest.raises(Exception, match="403") as caught:
        frame.collect()
    by_name = serve(numbered(1, 2))
    assert load(spark, by_name, "n int", auth="bearer", secret_env="SHOP_TOKEN").count() == 2
    assert by_name.calls[0].headers["Authorization"] == f"Bearer {EXECUTOR_SECRET}"
    assert "SHOP_TOKEN" not in os.environ

    logs = "".join(file.read_text() for file in (home / "home" / "work").rglob("std*"))
    plans = frame._jdf.queryExecution().toString()
    assert "403" in logs
    assert "CreateTempViewUsing" in events(spark, home)
    for shown in (str(caught.value), plans, events(spark, home), logs):
        assert [secret for secret in typed.values() if secret in shown] == []
    assert EXECUTOR_SECRET not in events(spark, home)


def test_the_examples_in_the_docs(spark, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text("utf-8")
    blocks = re.findall(
        r"<!-- run by tests/spark/test_cluster.py -->\n```python\n(.*?)```", page, re.S
    )
    variables = {"spark": spark}
    with SampleApi() as api:
        for block in blocks:
            block = block.replace("https://api.example.com", api.url)
            exec(block.replace("s3://my-bucket", str(tmp_path)), variables)
        assert len(Connection(base_url=api.url, resource_path="/customers").read()) == 120
    assert len(blocks) == page.count("```python")
