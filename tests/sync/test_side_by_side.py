"""Syncs of different tables, in threads of one process."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rest_connector import ConfigError
from rest_connector.connection import settings_of
from rest_connector.http.group import Group
from rest_connector.sync import status
from tests.loopback import Reply
from tests.sync.targets import Api, Target, ids


def test_many_tables_load_at_once_into_a_new_database(serve, target):
    def load(number):
        api = Api(size=7)
        connection = serve(api).connection(resource_path="/items")
        # Runs of unlike lengths open and close the database at any moment of the others.
        for turn, value in enumerate([1, 2.5, "text"], 1):
            api.rows = ids(1, 5 * turn * number, value=value, **{f"new{turn}": number})
            connection.sync(target.url, table=f"t{number}", primary_key="id")
            assert status(target.url, f"t{number}")["last_run"]["outcome"] == "complete"

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(load, range(1, 9)))
    for number in range(1, 9):
        table = target.table(f"t{number}")
        assert table["id"] == list(range(1, 15 * number + 1))
        assert (set(table["value"]), set(table["new3"])) == ({"text"}, {number})
    assert len(target.table("_rest_connector_runs")["table_name"]) == 24


def test_children_read_their_parent_while_other_tables_load(serve, target):
    serve(Api(ids(1, 20), size=20)).connection().sync(target.url, table="items", primary_key="id")
    server = serve(Api(ids(1, 2)))
    plain, child = server.connection(), server.connection(resource_path="/items/{{id}}")
    # The error is kept, and with it all that was under way. That mustn't hold the others up.
    with pytest.raises(ConfigError, match="absent") as kept:
        child.replace(resource_path="/{{absent}}").sync(target.url, table="bad", parent="items")

    def load(number):
        connection, parent = (child, "items") if number % 2 else (plain, None)
        return connection.sync(target.url, table=f"t{number}", parent=parent).inserted

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(load, range(12))) == [2, 40] * 6
    assert kept.value.__traceback__


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_sync_outwaits_a_long_load_in_sqlite(serve, tmp_path, monkeypatch, journal):
    target = Target("sqlite", f"sqlite:///{tmp_path}/store.db")
    target.execute(
        f"PRAGMA journal_mode = {journal}",
        "CREATE TABLE slow (id INTEGER)",
        "CREATE TRIGGER slowly AFTER INSERT ON slow BEGIN SELECT dawdle(); END",
    )
    loading, connect = threading.Event(), sqlite3.connect

    def impatient(*arguments, **options):
        connection = connect(*arguments, **options | {"timeout": 0.01})
        connection.create_function("dawdle", 0, lambda: loading.set() or time.sleep(0.5))
        return connection

    monkeypatch.setattr(sqlite3, "connect", impatient)
    connection = serve(Api(ids(1, 1))).connection()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(connection.sync, target.url, table="slow")
        assert loading.wait(30)
        assert connection.sync(target.url, table="quick").inserted == slow.result().inserted == 1


def raised_when_stopped(connection, target, when):
    """Syncs in a thread, stops that once `when` is set, and gives what it raised."""
    group = Group([settings_of(connection)])

    def sync():
        with group.joined():
            connection.sync(target.url, table="items", mode="append")

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(sync)
        assert when.wait(30)
        time.sleep(0.2)
        group.stop()
        return run.exception(10)


@pytest.mark.parametrize("waits_for", ["response", "retry"])
def test_a_stopped_group_interrupts_a_read_which_later_resumes(serve, target, waits_for):
    api, asked, ended = Api(ids(1, 8)), threading.Event(), threading.Event()

    def trouble(call):
        if call.integer("page") == 3:
            asked.set()
            ended.wait(30 if waits_for == "response" else 0)
            return Reply({}, status=503)
        return None

    api.trouble = trouble
    connection = serve(api).connection(resource_path="/items", retry_delay=30)
    assert isinstance(raised_when_stopped(connection, target, asked), KeyboardInterrupt)
    ended.set()
    assert "items" not in target.tables()
    api.recover()
    assert connection.sync(target.url, table="items", mode="append").resumed
    assert target.column("id") == list(range(1, 9))


def test_a_stopped_group_interrupts_a_load(serve, tmp_path):
    target = Target("sqlite", f"sqlite:///{tmp_path}/store.db")
    target.execute(
        "CREATE TABLE items (id INTEGER)",
        "CREATE VIEW long AS WITH RECURSIVE n(i) AS "
        "(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2e8) SELECT count(*) FROM n",
        "CREATE TRIGGER slowly AFTER INSERT ON items BEGIN SELECT * FROM long; END",
    )
    api, asked = Api(ids(1, 1)), threading.Event()
    api.trouble = lambda call: asked.set()
    assert isinstance(
        raised_when_stopped(serve(api).connection(), target, asked), KeyboardInterrupt
    )
    assert target.column("id") == []
