"""A month of pushes that are killed at random, against a server that misbehaves at random."""

import os
import random
import threading
from collections import Counter

import pytest

from rest_connector import Connection
from tests.loopback import Reply, hang_up
from tests.sync.victim import started

SEED = os.environ.get("MODEL_SEED", "")
DAYS = 30
BY_ID = "/items/{{remote_id}}"
ROWS = {
    "update": {"method": "PATCH", "resource_path": BY_ID},
    "delete": {"method": "DELETE", "resource_path": BY_ID},
}
BULK = {
    "update": {
        "method": "PATCH",
        "body": {n: f"{{{{{n}}}}}" for n in ("remote_id", "sku", "size")},
    },
    "delete": {"method": "DELETE", "body": {"remote_id": "{{remote_id}}"}},
}
BATCHES = {"send_mode": "batch", "batch_size": 3}
SETUPS = {
    "rows": ({}, ROWS),
    "concurrent": ({"concurrency": 3}, ROWS),
    "batches": (BATCHES, BULK),
    "keyed batches": (BATCHES | {"idempotency_header": "Idempotency-Key"}, ROWS),
}


class UnreliableStore:
    def __init__(self, chance):
        self.chance, self.trouble, self.lock = chance, 0.0, threading.Lock()
        self.records, self.last_id, self.replies, self.duplicates = {}, 2**60, {}, []

    def __call__(self, call):
        with self.lock:
            if self.happens(0.3):
                return self.chance.choice([hang_up, Reply({}, status=500)])
            key = call.headers.get("Idempotency-Key")
            if key not in self.replies or key is None:
                self.replies[key] = self.reply(call)
            return hang_up if self.happens(0.7) else self.replies[key]

    def happens(self, weight):
        return self.chance.random() < weight * self.trouble

    def reply(self, call):
        if call.method == "GET":
            return [
                {"id": n} | r for n, r in self.records.items() if r["sku"] == call.params["sku"]
            ]
        body = call.json if call.body else {}
        if isinstance(body, list):
            results = [self.apply(call.method, row.get("remote_id"), row) for row in body]
            self.chance.shuffle(results)
            return Reply(results, status=207)
        number = call.path.removeprefix("/items").strip("/")
        result = self.apply(call.method, number and int(number), body)
        return Reply(result, status=result["status"])

    def apply(self, method, number, row):
        if self.happens(1):
            return row | {"status": 422, "error": "not today"}
        if method == "POST":
            self.duplicates += [r for r in self.records.values() if r["sku"] == row["sku"]]
            number = self.last_id = self.last_id + 1
            self.records[number] = {}
        if number not in self.records:
            return row | {"status": 404, "error": "no such item"}
        if method == "DELETE":
            del self.records[number]
        else:
            assert self.records[number].get("sku", row["sku"]) == row["sku"]
            self.records[number] |= {name: row[name] for name in row if name != "remote_id"}
        return row | {"status": 200, "id": number}

    def sizes(self):
        return {record["sku"]: record.get("size") for record in self.records.values()}


def change(table, chance):
    """Few keys and few values, so that rows come back and change back."""
    for sku in chance.sample([f"sku-{n}" for n in range(25)], 7):
        if sku in table and chance.random() < 0.4:
            del table[sku]
        else:
            table[sku] = chance.choice([None, "s", "m", "l"])


@pytest.fixture(scope="module")
def victim():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork and SIGKILL")
    with started() as ask:
        yield ask


@pytest.mark.parametrize("has_lookup", [True, False], ids=["lookup", "no lookup"])
@pytest.mark.parametrize("setup", SETUPS)
def test_a_month_of_pushes(serve, victim, tmp_path, setup, has_lookup):
    chance = random.Random(f"{setup}{has_lookup}{SEED}")
    store, table, ends = UnreliableStore(random.Random(chance.random())), {}, Counter()
    fields, arguments = SETUPS[setup]
    fields = fields | {"base_url": serve(store).url, "resource_path": "/items", "method": "POST"}
    fields |= {"max_retries": 1, "retry_delay": 0}
    arguments = arguments | {"key": "sku", "state": f"sqlite:///{tmp_path}/s.db", "name": "items"}
    arguments |= {"remote_id": "id", "max_delete": 1, "on_error": "continue"}
    arguments["lookup"] = {"query_params": {"sku": "{{sku}}"}} if has_lookup else None

    def push_and_compare():
        result = Connection(**fields).push(**arguments)
        failed = result.outcomes.query("outcome != 'accepted'")
        ends.update(failed["outcome"])
        differing = {sku for sku, _ in store.sizes().items() ^ table.items()}
        assert differing <= set(failed["sku"])
        assert len(failed) == result.rejected + result.unknown + result.not_sent
        return result

    store.trouble = 0.12
    for _ in range(DAYS):
        change(table, chance)
        arguments["rows"] = [{"sku": sku, "size": size} for sku, size in table.items()]
        chance.shuffle(arguments["rows"])
        if chance.random() < 0.5:
            moment = {"step": chance.randint(20, 70), "delay": chance.choice([0, 0.001, 0.003])}
            ends[victim(push=fields, arguments=arguments, **moment)] += 1
        else:
            push_and_compare()
        assert store.duplicates == []
    store.trouble = 0
    result = push_and_compare()
    assert store.duplicates == []
    assert ends["killed"] and ends["rejected"] and not ends["failed"]
    if has_lookup:
        assert result.ok and store.sizes() == table
        assert push_and_compare().unchanged == len(table)
    else:
        assert result.rejected == result.not_sent == 0
