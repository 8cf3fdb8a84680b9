"""The databases as their users reach them, and a small API to sync from."""

import contextlib
import datetime
import json
import sqlite3
from decimal import Decimal

import pyarrow as pa
import pytest

from rest_connector.sync import status
from tests.loopback import Reply

# For what is decided before any database has a say.
on_one_target = pytest.mark.parametrize("target", ["sqlite"], indirect=True)


class Target:
    is_dlt = False

    def __init__(self, engine, url):
        self.engine, self.url = engine, url
        self.path = url.partition(":///")[2]

    def connect(self):
        if self.engine == "sqlite":
            return sqlite3.connect(self.path, isolation_level=None, timeout=30)
        if self.engine == "duckdb":
            import duckdb

            return duckdb.connect(self.path)
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def execute(self, *statements):
        with contextlib.closing(self.connect()) as connection:
            for sql in statements:
                connection.execute(sql)

    def drop(self, table):
        self.execute(f"DROP TABLE {table}")

    def select(self, sql):
        """The response as {column: values}."""
        with contextlib.closing(self.connect()) as connection:
            if self.engine == "duckdb":
                # Its own rows would need pytz for times with a zone.
                return pa.table(connection.sql(sql)).to_pydict()
            found = connection.execute(sql)
            rows = found.fetchall()
            return {d[0]: [row[at] for row in rows] for at, d in enumerate(found.description)}

    def table(self, name="items"):
        return self.select(f"SELECT * FROM {name} ORDER BY 1")

    def as_read(self):
        """The table `items`, with its columns named as the read names them."""
        own = {stored: name for name, stored in status(self.url, "items")["renamed"].items()}
        return {own.get(name, name): values for name, values in self.table().items()}

    def state(self):
        return json.loads(self.select("SELECT state FROM _rest_connector_state")["state"][0])

    def column(self, name, table="items"):
        return self.table(table)[name]

    def tables(self):
        sql = "SELECT table_name AS name FROM information_schema.tables "
        sql += "WHERE table_schema = current_schema()"
        if self.engine == "sqlite":
            sql = "SELECT name FROM sqlite_master WHERE type = 'table'"
        return sorted(self.select(sql)["name"])


def like(stored, wanted):
    """A stored value in the terms of `wanted`, for a database that has no such type."""
    if isinstance(stored, str) and isinstance(wanted, list | dict):
        return json.loads(stored)
    if isinstance(stored, str) and isinstance(wanted, Decimal | int):
        return Decimal(stored)
    if isinstance(stored, str) and isinstance(wanted, datetime.date):
        kind = datetime.datetime if isinstance(wanted, datetime.datetime) else datetime.date
        return kind.fromisoformat(stored)
    return stored


def exact(values):
    """Numbers as the decimals that they spell, whatever type holds them."""
    return [None if value is None else Decimal(str(value)) for value in values]


class Api:
    """Pages `rows` by link. A row is data or JSON text. `trouble(call)` may respond instead."""

    def __init__(self, rows=(), size=2):
        self.rows, self.size = list(rows), size
        self.trouble = lambda call: None
        self.keep = lambda row, call: True
        self.date = None

    def __call__(self, call):
        if response := self.trouble(call):
            return response
        rows = [row for row in self.rows if self.keep(row, call)]
        page = call.integer("page", 1)
        texts = [
            row if isinstance(row, str) else json.dumps(row)
            for row in rows[(page - 1) * self.size : page * self.size]
        ]
        following = json.dumps(f"/items?page={page + 1}" if page * self.size < len(rows) else None)
        response = Reply(f'{{"data": [{",".join(texts)}], "next": {following}}}')

        def dated(handler):
            if self.date:
                handler.date_time_string = lambda: self.date
            response(handler)

        return dated

    def fail_page(self, page, status=503):
        refusal = Reply({"error": "not now"}, status=status)
        self.trouble = lambda call: call.integer("page", 1) == page and refusal

    def recover(self):
        self.trouble = lambda call: None


def ids(first, last, **more):
    return [{"id": number, **more} for number in range(first, last + 1)]
