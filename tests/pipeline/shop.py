"""A small API, and a pipeline's file and database for it."""

import contextlib
import sqlite3

from rest_connector import Pipeline
from tests.loopback import Reply

FAMILY = """
[tables.notes]
parent = "refunds"
resource_path = "/orders/{{_parent_id}}/refunds/{{id}}/notes"
[tables.refunds]
parent = "orders"
resource_path = "/orders/{{id}}/refunds"
primary_key = "id"
[tables.orders]
resource_path = "/orders"
primary_key = "id"
[tables.products]
resource_path = "/products"
"""


class Shop:
    def __init__(self, serve, folder):
        self.api, self.file, self.database = serve(self), folder / "shop.toml", folder / "shop.db"
        self.target = f"sqlite:///{self.database}"
        self.responses = {
            "/token": {"access_token": "issued-77ab01", "expires_in": 3600},
            "/orders": [
                {"id": n, "updated_at": f"2021-03-0{n}T00:00:00Z", "lines": [{"n": 1}, {"n": 2}]}
                for n in (1, 2)
            ],
            "/orders/1/refunds": [],
            "/orders/2/refunds": [{"id": 21}],
            "/orders/2/refunds/21/notes": [{"text": "late"}],
            "/products": [{"id": 7, "name": "Anvil"}],
        }

    def __call__(self, call):
        return self.responses.get(call.path, Reply({"message": "no"}, status=400))

    def write(self, tables, defaults=""):
        head = 'format_version = 1\ntarget = "sqlite:///shop.db"\n'
        self.file.write_text(f'{head}[defaults]\nbase_url = "{self.api.url}"\n{defaults}\n{tables}')
        return self.file

    def pipeline(self, tables, **defaults):
        defaults = {"base_url": self.api.url, **defaults}
        return Pipeline({"target": self.target, "defaults": defaults, "tables": tables})

    def rows(self, sql):
        with contextlib.closing(sqlite3.connect(self.database)) as connection:
            return connection.execute(sql).fetchall()

    def columns(self, table):
        return [row[1] for row in self.rows(f"PRAGMA table_info({table})")]

    def call(self, path):
        return next(call for call in self.api.calls if call.path == path)

    @property
    def paths(self):
        return [call.path for call in self.api.calls]
