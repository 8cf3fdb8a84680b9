"""A pipeline that is killed again and again, while its API's data changes."""

import contextlib
import datetime
import email.utils
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rest_connector import Pipeline
from tests.loopback import Reply
from tests.sync.targets import Target
from tests.sync.victim import started

TABLES = ("orders", "orders__lines", "refunds", "products", "tags")
KILLS = 20
PAGE_SIZE = 4
SEED = os.environ.get("KILL_SEED", "")

# Orders whose lines aren't those of their version, and lines with no such order.
TORN = """
    SELECT id FROM orders o WHERE line_count <>
        (SELECT count(*) FROM orders__lines WHERE _parent_id = o.id AND version = o.version)
    UNION ALL
    SELECT _parent_id FROM orders__lines l
    WHERE NOT EXISTS (SELECT 1 FROM orders WHERE id = l._parent_id AND version = l.version)
"""


class ChangingShop:
    """An API with its own clock. Each `change` is a minute after the one before."""

    def __init__(self, chance):
        self.chance, self.version = chance, 0
        self.orders, self.refunds, self.products, self.tags = {}, {}, {}, {}
        for number in range(1, 25):
            self.write_order(number)
            self.products[number] = {"id": number, "price": number}
            self.tags[number] = {"id": number, "version": 0}

    def time(self, seconds):
        start = datetime.datetime(2021, 3, 1, tzinfo=datetime.UTC)
        return start + datetime.timedelta(minutes=self.version, seconds=seconds)

    def write_order(self, number, deleted=False):
        order = {"id": number, "updated_at": self.time(self.chance.randrange(30)).isoformat()}
        if deleted:
            self.orders[number] = order | {"deleted": True}
            del self.refunds[number]
            return
        lines = [{"version": self.version, "sku": n} for n in range(self.chance.randrange(4))]
        order |= {"version": self.version, "line_count": len(lines), "lines": lines}
        self.orders[number] = order
        refunds = self.chance.sample(range(9), self.chance.randrange(3))
        self.refunds[number] = [{"id": n, "version": self.version} for n in refunds]

    def change(self):
        """Changes few rows, so that a change that was lost is seldom repaired by a later one."""
        self.version += 1
        new = 100 + self.version
        gone, *changed = self.chance.sample(sorted(self.refunds), 4)
        self.write_order(gone, deleted=True)
        for number in (*changed, new, new + 1000):
            self.write_order(number)
        # Later prices widen their column, and later tags add one.
        price = self.version + 0.5 if self.version > 8 else self.version
        tag = {"version": self.version} | ({"colour": "red"} if self.version > 12 else {})
        for rows, values in ((self.products, {"price": price}), (self.tags, tag)):
            gone, changed = self.chance.sample(sorted(rows), 2)
            del rows[gone]
            rows |= {number: {"id": number, **values} for number in (changed, new)}

    def __call__(self, call):
        response = self.respond(call)

        def dated(handler):
            handler.date_time_string = lambda: email.utils.format_datetime(self.time(45), True)
            response(handler)

        return dated

    def respond(self, call):
        name, *below = call.path.strip("/").split("/")
        if below:
            refunds = self.refunds.get(int(below[0]))
            return Reply(status=404) if refunds is None else Reply(refunds)
        rows = [row for _, row in sorted(getattr(self, name).items())]
        following = f"/{name}?page={(page := call.integer('page', 1)) + 1}"
        if since := call.params.get("since"):
            rows = [row for row in rows if row["updated_at"] >= since]
            following += f"&since={since.replace('+', '%2B')}"
        rows = rows[(page - 1) * PAGE_SIZE :]
        return Reply({"data": rows[:PAGE_SIZE], "next": following if rows[PAGE_SIZE:] else None})


def pipeline(url, target, prefix=""):
    tables = {
        "orders": {
            "primary_key": "id",
            "incremental_field": "updated_at",
            "incremental_param": "since",
            "children": ["lines"],
            "deleted_field": "deleted",
        },
        "refunds": {
            "resource_path": "/orders/{{id}}/refunds",
            "parent": "orders",
            "parents": "changed",
            "primary_key": "id",
            "success_codes": [200, 404],
        },
        "products": {"primary_key": "id", "missing": "delete", "max_delete": 1},
        "tags": {},
    }
    for name, keys in tables.items():
        tables[name] = {"resource_path": f"/{name}", "table": prefix + name} | keys
    return {"target": target.url, "defaults": {"base_url": url}, "tables": tables}


def contents(target, name):
    columns = dict(sorted(target.table(name).items()))
    return list(columns), sorted(zip(*columns.values(), strict=True), key=repr)


def torn_orders(target):
    return target.select(TORN)["id"] if "orders" in target.tables() else []


def left_by_the_kill(target, folder):
    """For DuckDB a copy, since a look would recover the file, which is the next run's job."""
    if target.engine != "duckdb":
        return target
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for path in (Path(target.path), Path(f"{target.path}.wal")):
        if path.exists():
            shutil.copy(path, folder)
    return Target("duckdb", f"duckdb:///{folder / Path(target.path).name}")


@contextlib.contextmanager
def watched(target):
    """Looks for torn orders all the while. DuckDB lets no other process do that."""
    done = threading.Event()

    def watch():
        while "orders" not in target.tables() and not done.wait(0.005):
            pass
        with contextlib.closing(target.connect()) as connection:
            while not done.wait(0.001):
                assert connection.execute(TORN).fetchall() == []

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(watch) if target.engine != "duckdb" else None
        try:
            yield
        finally:
            done.set()
    if reader:
        reader.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_pipeline_killed_at_twenty_moments_ends_as_a_fresh_load(serve, target, tmp_path):
    chance = random.Random(target.engine + SEED)
    shop = ChangingShop(chance)
    url = serve(shop).url
    mapping = pipeline(url, target)
    with started() as victim:
        steps = int(victim(pipeline=pipeline(url, target, "calm_")))
        # One in each twentieth of a run's statements, so that no stage of it is spared.
        moments = [(number + chance.random()) / KILLS for number in range(KILLS)]
        chance.shuffle(moments)
        with watched(target):
            while moments:
                shop.change()
                step, delay = 1 + int(moments[-1] * steps), chance.choice([0, 0.001, 0.003])
                outcome = victim(pipeline=mapping, step=step, delay=delay)
                if outcome == "killed":
                    moments.pop()
                else:
                    steps = int(outcome)  # This run had less to do, and ended before its moment.
                assert torn_orders(left_by_the_kill(target, tmp_path / "copy")) == []
            # Pages that were staged before a change are loaded as they were then.
            if any(result.resumed for result in Pipeline(mapping).run().results.values()):
                Pipeline(mapping).run()
    Pipeline(pipeline(url, target, "fresh_")).run()
    for name in TABLES:
        assert contents(target, name) == contents(target, f"fresh_{name}")
    assert target.column("id", "orders") == sorted(shop.refunds)
    assert len(target.column("id", "refunds")) == sum(map(len, shop.refunds.values()))
    assert [name for name in target.tables() if "_stage_" in name] == []
