"""What is particular to dlt: names, types, stopped loads, and its errors."""

import datetime
import os
import signal
import socket
import subprocess
import sys
from decimal import Decimal

import pytest
from dlt.load import Load
from dlt.pipeline.pipeline import Pipeline as DltPipeline

from rest_connector import ConfigError, Pipeline, RestConnectorError
from rest_connector.sync import status, table_statuses
from tests.postgres.conftest import PASSWORD
from tests.sync.targets import ids

on_duckdb = pytest.mark.parametrize("target", ["duckdb"], indirect=True)
on_postgres = pytest.mark.parametrize("target", ["postgres"], indirect=True)
INCREMENTAL = {"incremental_field": "v", "incremental_param": "since"}


def test_values_stay_exact_and_columns_distinct(api, target):
    long = "n" * 300
    row = (
        '{"id": 1, "a": {"b": 1}, "a_b": 2, "a__b": 3, "Name": "x", "name": "", "_dlt_id": 4, '
        f'"{long}1": 5, "{long}2": 6, "big": 123456789012345678901234567890, "f": 0.1e-6, '
        '"price": 0.12345678901234567890123, "list": [{"z": 1.10, "a": 1e400}], "none": null, '
        '"text": "a\\"b\\\\N\\r\\n\'é", "at": "2021-03-04T05:06:07.123456+02:00", '
        '"local": "2021-03-04T05:06:07", "day": "2021-03-04", "flag": true, "xmin": 7}'
    )
    how = {"primary_key": "id", "dtypes": {"at": "datetime", "local": "datetime", "day": "date"}}
    api.sync([row], **how)
    names = status(target.url, "items")["renamed"]
    wanted = {
        "id": 1,
        "a.b": 1,
        "a_b": 2,
        "a__b": 3,
        "Name": "x",
        "name": "",
        "_dlt_id": 4,
        f"{long}1": 5,
        f"{long}2": 6,
        "big": 123456789012345678901234567890,
        "f": 1e-7,
        "price": Decimal("0.12345678901234567890123"),
        "list": '[{"z":1.10,"a":1e400}]',
        "text": "a\"b\\N\r\n'é",
        "at": datetime.datetime(2021, 3, 4, 3, 6, 7, 123456, datetime.UTC),
        "local": datetime.datetime(2021, 3, 4, 5, 6, 7),
        "day": datetime.date(2021, 3, 4),
        "flag": True,
        "xmin": 7,
    }
    found = target.table()
    found["list"] = [text.replace(" ", "") for text in found["list"]]
    assert found == {names.get(name, name): [value] for name, value in wanted.items()}
    assert api.sync([row], **how).unchanged == 1
    api.sync([{"id": 2, "Name": "y", "none": 7}], **how)
    found = target.table()
    assert (found[names["Name"]], found["name"]) == (["x", "y"], ["", None])
    assert found["none"] == [None, 7]


@on_duckdb
@pytest.mark.parametrize(("table", "column"), [("Items", "n"), ("items", "firstName")])
def test_another_naming_convention_is_refused(api, target, monkeypatch, table, column):
    monkeypatch.setenv("SCHEMA__NAMING", "direct")
    api.sync([{column: 1}], table=table, mode="append")
    monkeypatch.delenv("SCHEMA__NAMING")
    with pytest.raises(ConfigError, match="another naming convention"):
        api.sync([{column: 2}], table=table, mode="append")
    assert target.table(table) == {column: [1]}


@on_duckdb
@pytest.mark.parametrize("naming", ["snake_case", "direct", "duck_case", "sql_cs_v1", "sql_ci_v1"])
def test_each_naming_convention_keeps_rows_and_items_apart(api, target, monkeypatch, naming):
    monkeypatch.setenv("SCHEMA__NAMING", naming)
    rows = [{"myId": n, "É": 1, "é": 2, "_dlt_id": n, "myList": [{"A": 3, "a": 4}]} for n in (1, 2)]
    how = {"primary_key": "myId", "children": "myList", "loaded_at": True}
    api.sync(rows, **how)
    result = api.sync([rows[0], rows[1] | {"é": 5}], **how)
    assert (result.inserted, result.updated, result.unchanged) == (0, 2, 1)
    names = status(target.url, "items")["renamed"]
    found = [target.table()[names.get(name, name)] for name in ("É", "é", "_dlt_id")]
    assert found == [[1, 1], [2, 5], [1, 2]]


@on_duckdb
def test_a_schema_change_names_the_column_as_the_destination_has_it(api, target):
    api.sync(ids(1, 1), primary_key="id")
    result = api.sync(ids(1, 1, customer={"firstName": "a"}), primary_key="id")
    assert result.schema_changes == ("Added column items.customer__first_name.",)


@on_duckdb
def test_fields_leave_the_names_of_syncs_own_columns_free(api, target):
    rows = ids(1, 2, _deletedAt="d", _loadedAt="l")
    api.sync(rows, primary_key="id")
    api.sync(rows[:1], primary_key="id", loaded_at=True, missing="flag", max_delete=1.0)
    found, names = target.table(), status(target.url, "items")["renamed"]
    assert [found[names[name]] for name in ("_deletedAt", "_loadedAt")] == [["d", "d"], ["l", "l"]]
    assert [bool(moment) for moment in found["_deleted_at"]] == [False, True]


@on_duckdb
def test_a_row_that_comes_and_goes_in_one_load_is_not_sent(api, target):
    how = {"primary_key": "id", "deleted_field": "gone"}
    api.sync(ids(1, 1), **how)
    assert api.sync(['{"id": 2}', '{"id": 2.0, "gone": true}'], **how).deleted == 1
    assert target.column("id") == [1]


@on_duckdb
def test_a_stored_value_of_another_type_is_told_without_a_secret(api, target):
    connection = api.server.connection().replace(auth="bearer", secret="made-up-token-123")
    api.rows = ids(1, 1, n=1)
    connection.sync(target.url, table="items", primary_key="id")
    target.execute("ALTER TABLE items ALTER n TYPE TEXT; UPDATE items SET n = 'made-up-token-123'")
    with pytest.raises(RestConnectorError, match=r"convert '\*\*\*'"):
        connection.sync(target.url, table="items", primary_key="id")


@on_duckdb
def test_the_status_of_all_tables_finds_one_that_dlt_renames(api, target):
    for count, table in enumerate(["MyOrders", "myOrders", "myorders"], 1):
        api.sync(ids(1, count), table=table)
    found = {name: (f["rows"], len(f["runs"])) for name, f in table_statuses(target.url).items()}
    assert found == {"my_orders": (2, 2), "myorders": (3, 1)}


@on_postgres
def test_a_parent_that_no_sync_made_fills_with_exact_values(serve, target):
    target.execute(
        "CREATE SCHEMA shop; CREATE TABLE shop.mine AS "
        "SELECT 1.50::numeric(9, 4) AS n, '2021-03-04 05:06:07+02'::timestamptz AS at"
    )
    server = serve(lambda call: [{"id": 1}])
    connection = server.connection().replace(query_params={"q": "{{n}},{{at}}"})
    connection.sync(target.url, table="items", parent="mine")
    assert server.calls[0].params["q"] == "1.5,2021-03-04T03:06:07Z"


@on_duckdb
def test_two_tables_that_dlt_would_name_alike_are_not_mixed(api, target):
    api.sync(ids(1, 1), table="Été")
    with pytest.raises(ConfigError, match="would load both été and Été"):
        api.sync(ids(2, 3), table="été")
    assert table_statuses(target.url, ["Été"])["Été"]["rows"] == 1


@on_postgres
def test_a_type_that_drifts_raises_until_a_full_refresh(api, target):
    api.sync(ids(1, 1, n=1, text="a"), primary_key="id")
    for value in (1.5, True, "1", 2**63):
        with pytest.raises(ConfigError, match=r"Column (items.)?n .*full_refresh"):
            api.sync(ids(2, 2, n=value), primary_key="id")
    with pytest.raises(ConfigError, match="NUL"):
        api.sync(ids(2, 2, text="a\0"), primary_key="id")
    api.sync(['{"id": 2, "n": 2, "text": 1.50}'], primary_key="id")
    assert target.table() == {"id": [1, 2], "n": [1, 2], "text": ["a", "1.50"]}


@on_postgres
def test_a_time_column_without_values_takes_a_zone_later(api, target):
    for row in ({"id": 1, "at": None}, {"id": 2, "at": "2021-03-04T05:06:07Z"}):
        api.sync([row], primary_key="id", dtypes={"at": "datetime"})
    moment = datetime.datetime(2021, 3, 4, 5, 6, 7, tzinfo=datetime.UTC)
    assert target.column("at") == [None, moment]


@on_postgres
def test_the_last_day_of_9999_is_read_back_in_any_zone_of_the_server(api, target):
    how = {"primary_key": "id", "dtypes": {"at": "datetime"}}
    api.sync(ids(1, 1, at="9999-12-31T23:59:59Z"), **how)
    assert api.sync(**how).unchanged == 1


@pytest.mark.parametrize("target", ["filesystem"], indirect=True)
def test_a_table_may_be_named_like_dlts_own_file(api, target):
    api.sync(ids(1, 2), table="init")
    assert table_statuses(target.url, ["init"])["init"]["rows"] == 2
    assert [facts["rows"] for facts in table_statuses(target.url).values()] == [2]


@on_postgres
def test_a_decimal_has_room_for_more_digits(api, target):
    numbers = ["99999999999999.99", "1e21", "0.001"]
    for key, number in enumerate(numbers):
        api.sync([f'{{"id": {key}, "v": {number}}}'], primary_key="id")
    assert target.column("v") == list(map(Decimal, numbers))


@on_duckdb
def test_a_value_that_would_be_rounded_raises_with_the_columns_type(api, target):
    api.sync(['{"id": 1, "d": 1234567890123456789.12, "f": 0.5}'], primary_key="id")
    for cell, message in [
        ('"d": 0.1234567890123456789012', r"destination's decimal\(38,9\) can't"),
        ('"f": 9007199254740993', "destination's float column can't"),
    ]:
        with pytest.raises(ConfigError, match=message):
            api.sync([f'{{"id": 2, {cell}}}'], primary_key="id")
    assert target.table() == {"id": [1], "d": [Decimal("1234567890123456789.12")], "f": [0.5]}


def test_a_full_refresh_takes_new_types_and_empties_child_tables(api, target):
    how = {"primary_key": "id", "children": "lines"}
    api.sync(ids(1, 2, n=1, lines=[{"q": 1}]), **how)
    api.sync(ids(1, 1, n=1, lines=[]), full_refresh=True, **how)
    assert target.column("q", "items__lines") == []
    api.sync(ids(3, 3, n=1.5, lines=[{"q": "x"}]), full_refresh=True, **how)
    assert target.table() == {"id": [3], "n": [1.5]}
    assert target.table("items__lines") == {"_parent_id": [3], "_index": [0], "q": ["x"]}


@pytest.mark.parametrize(
    ("target", "how"),
    [
        ("filesystem", {"mode": "append"}),
        ("duckdb", {"mode": "append", **INCREMENTAL}),
        ("postgres", {"primary_key": "id", **INCREMENTAL}),
    ],
    indirect=["target"],
)
def test_a_load_left_half_done_doubles_no_row_and_moves_no_mark(api, target, monkeypatch, how):
    mark = api.sync(ids(1, 1, v=1), **how).mark
    run, loaded = DltPipeline.run, []

    def dies_after_the_rows(self, resources, **named):
        if loaded:
            raise OSError("The network is gone.")
        loaded.extend(one for one in resources if one.name == "items")
        return run(self, resources, **named)

    with monkeypatch.context() as patch:
        patch.setattr(DltPipeline, "run", dies_after_the_rows)
        with pytest.raises(RestConnectorError, match="The network is gone"):
            api.sync(ids(2, 3, v=2, new="x"), **how)
    assert target.column("id") == [1, 2, 3]
    assert status(target.url, "items")["mark"] == mark
    api.sync(ids(2, 4, v=2, new="x"), **how)
    assert target.column("id") == [1, 2, 3, 4]


@on_duckdb
@pytest.mark.parametrize("aborts", ["false", "true"])
def test_a_failed_job_moves_no_mark_though_dlt_is_told_to_go_on(api, target, monkeypatch, aborts):
    monkeypatch.setenv("LOAD__AUTO_ABORT_ON_TERMINAL_ERROR", aborts)
    monkeypatch.setenv("LOAD__RAISE_ON_FAILED_JOBS", "false")
    how = {"primary_key": "id", **INCREMENTAL}
    api.sync(ids(1, 1, v=1, n=1), **how)
    target.execute("ALTER TABLE items ALTER n SET NOT NULL")
    with pytest.raises(RestConnectorError, match="NOT NULL"):
        api.sync(ids(2, 2, v=2, n=None), **how)
    assert status(target.url, "items")["mark"] == "1"


@on_postgres
def test_ctrl_c_ends_a_load_and_the_next_run_adds_each_row_once(api, target, monkeypatch):
    complete = Load.complete_package

    def interrupted(self, *arguments, **named):
        if "items" in target.tables():
            monkeypatch.setattr(Load, "complete_package", complete)
            signal.raise_signal(signal.SIGINT)
        return complete(self, *arguments, **named)

    monkeypatch.setattr(Load, "complete_package", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.sync(ids(1, 2), mode="append")
    api.sync(mode="append")
    assert target.column("id") == [1, 2]


@on_duckdb
def test_a_failed_read_loads_nothing_and_the_mark_needs_no_folder(api, target, tmp_path):
    assert table_statuses(target.url) == {}
    assert not target.place.exists()
    api.sync(ids(1, 1, v=5), primary_key="id", **INCREMENTAL)
    api.fail_page(2)
    with pytest.raises(RestConnectorError):
        api.sync(ids(1, 4, v=6), primary_key="id", **INCREMENTAL)
    assert "since=5" in api.server.calls[0].target
    [facts] = table_statuses(target.url).values()
    assert (facts["mark"], facts["rows"]) == ("5", 1)
    assert [run["outcome"] for run in facts["runs"]] == ["failed", "complete"]
    assert not list(tmp_path.glob("dlt/pipelines/*"))


@on_postgres
def test_a_pipeline_gives_the_same_rows_as_postgresql(serve, target, database):
    orders = ids(1, 4, v=1, gone=False, lines=[{"sku": "a"}, {"sku": "b"}])
    refunds = {n: ids(n * 10, n * 10 + 1, amount=0.5) for n in range(1, 6)}
    server = serve(lambda c: orders if c.path == "/orders" else refunds[int(c.path.split("/")[2])])
    tables = {
        "orders": {"resource_path": "/orders", "primary_key": "id", "children": ["lines"]}
        | {"deleted_field": "gone", **INCREMENTAL},
        "refunds": {"parent": "orders", "resource_path": "/orders/{{id}}/r", "primary_key": "id"},
        "notes": {"parent": "orders", "resource_path": "/orders/{{id}}/notes"},
    }
    for _ in range(2):
        ours, theirs = (
            Pipeline({"target": url, "defaults": {"base_url": server.url}, "tables": tables}).run()
            for url in (database.url, target.url)
        )
        assert ours.results == theirs.results
        for name in (*tables, "orders__lines"):
            columns = ", ".join(database.table(name))
            sql = f"SELECT {columns} FROM {name} ORDER BY {columns}"
            assert target.select(sql) == database.select(sql)
            assert list(target.table(name)) == list(database.table(name))
        orders[:] = [{"id": 1, "v": 2, "gone": True}, {"id": 2, "v": 2, "lines": []}]
        orders += ids(5, 5, v=3, lines=[{"sku": "c"}])
        refunds[3] = ids(31, 32, amount=1.5)
    assert target.column("_parent_id", "orders__lines") == [3, 3, 4, 4, 5]


@on_duckdb
def test_refusals_come_before_any_request(api, target):
    target.execute("CREATE TABLE mine (id INTEGER)")
    for url, table, message in [
        (target.url, "mine", "didn't make"),
        (target.url, "a.b", "table takes no schema"),
        (target.url, "SqliteItems", "sqlite_"),
        ("dlt://duckdb", "items", "dlt://DESTINATION/DATASET"),
        ("dlt://me:hunter2@postgres/shop", "items", "dlt://DESTINATION/DATASET"),
        ("dlt://filesystem/shop?table_format=csv", "items", "table_format"),
        ("dlt://nowhere/shop", "items", "no destination nowhere"),
        ("dlt://postgres/shop", "items", "lacks the settings credentials"),
    ]:
        target.url = url
        with pytest.raises(ConfigError, match=message) as caught:
            api.sync(table=table)
        assert "hunter2" not in str(caught.value)
        assert not api.server.calls
    with api.server.connection() as connection, pytest.raises(ConfigError, match="state can't"):
        connection.replace(method="POST").push(ids(1, 1), key="id", state=url, name="n")
    push = {"base_url": api.server.url, "key": "id", "query": "SELECT 1", "state": "sqlite:///s.db"}
    with pytest.raises(ConfigError, match="query can't"):
        Pipeline({"target": url, "pushes": {"p": push}})


@on_postgres
def test_bad_credentials_are_told_without_the_secret(api, target, monkeypatch, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for credentials, message in [
            (target.place.replace(PASSWORD, "wr0ng-s3cret"), "password authentication failed"),
            (f"postgresql://me:wr0ng-s3cret@127.0.0.1:{closed.getsockname()[1]}/x", "refused"),
            ("me wr0ng-s3cret", "can't use its settings"),
        ]:
            monkeypatch.setenv("DESTINATION__POSTGRES__CREDENTIALS", credentials)
            with pytest.raises(RestConnectorError, match=message) as caught:
                api.sync()
            assert "wr0ng-s3cret" not in str(caught.value) + "".join(capfd.readouterr())
            assert not api.server.calls


@on_duckdb
@pytest.mark.parametrize("is_on", [False, True])
def test_telemetry_is_off_unless_it_is_turned_on(api, target, serve, is_on):
    listener = serve(lambda call: {})
    settings = os.environ | {"RUNTIME__DLTHUB_TELEMETRY_ENDPOINT": listener.url}
    del settings["RUNTIME__DLTHUB_TELEMETRY"]
    settings |= {"RUNTIME__DLTHUB_TELEMETRY": "true"} if is_on else {}
    command = [sys.executable, "-m", "rest_connector", "sync", api.server.url, target.url, "-tx"]
    subprocess.run(command, env=settings, check=True)
    assert bool(listener.calls) == is_on


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['dlt'] = None; import rest_connector.sync as s; "
    code += "s.status('dlt://duckdb/shop', 'items')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[dlt]"' in errors
