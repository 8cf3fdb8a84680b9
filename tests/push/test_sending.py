"""What a push sends, and what it makes of each response."""

import _thread
import pickle
import sqlite3
import time

import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import AuthError, ConfigError, WriteError
from tests.loopback import Reply, hang_up

BY_ID = "/items/{{remote_id}}"
UPDATE = {"method": "PATCH", "resource_path": BY_ID}
DELETE = {"method": "DELETE", "resource_path": BY_ID}
LOOKUP = {"query_params": {"sku": "{{sku}}"}}
BATCH = {"send_mode": "batch"}
KEYED = {"idempotency_header": "Idempotency-Key"}


class Shop:
    """`replies` has, by method, what takes the place of the usual response."""

    def __init__(self, serve, path):
        self.server, self.path = serve(self), path
        self.records, self.replies, self.fields, self.last_id = {}, {}, {}, 0

    def __call__(self, call):
        usual = self.usual(call)
        return self.replies.get(call.method, usual)

    def usual(self, call):
        if call.method == "GET":
            wanted = call.params.get("sku", "").lower()
            return [{"id": n} | r for n, r in self.records.items() if r["sku"].lower() == wanted]
        if call.method == "POST" and call.path == "/items":
            body = call.json
            return list(map(self.create, body)) if isinstance(body, list) else self.create(body)
        number = call.path.rpartition("/")[2]
        if number.isdigit() and int(number) not in self.records:
            return Reply({}, status=404)
        if number.isdigit() and call.method == "DELETE":
            del self.records[int(number)]
        return Reply(status=204)

    def create(self, row):
        self.last_id += 1
        self.records[self.last_id] = row
        return {"id": self.last_id} | row

    def push(self, rows, **more):
        self.server.calls.clear()
        connection = self.server.connection(**{"method": "POST", "max_retries": 0} | self.fields)
        usual = {"key": "sku", "state": f"sqlite:///{self.path}", "name": "items"}
        usual |= {"remote_id": "id", "update": UPDATE, "delete": DELETE, "max_delete": 1}
        try:
            return connection.push(rows, **usual | {"on_error": "continue"} | more)
        finally:
            self.replies = {}

    @property
    def sent(self):
        return [(c.method, c.target, c.json if c.body else None) for c in self.server.calls]

    @property
    def methods(self):
        return [call.method for call in self.server.calls]


@pytest.fixture
def shop(serve, tmp_path):
    return Shop(serve, tmp_path / "state.db")


def items(**sizes):
    return [{"sku": sku, "size": size} for sku, size in sizes.items()]


def test_changes_go_in_order_and_are_reported(shop):
    shop.push(items(a=1, b=1, c=1))
    seen = []
    result = shop.push(items(d=1, b=2, c=1), progress=seen.append)
    assert shop.sent == [
        ("PATCH", "/items/2", {"sku": "b", "size": 2}),
        ("POST", "/items", {"sku": "d", "size": 1}),
        ("DELETE", "/items/1", None),
    ]
    assert pickle.loads(pickle.dumps(result)).outcomes.drop(columns="error").values.tolist() == [
        ["b", "update", "accepted", 2],
        ["d", "create", "accepted", 4],
        ["a", "delete", "accepted", 1],
    ]
    assert (result.ok, result.unchanged, seen[-1].done, seen[-1].total) == (True, 1, 3, 3)
    runs = (
        "SELECT kind, outcome, rows_inserted, rows_deleted FROM _rest_connector_runs ORDER BY run"
    )
    database = sqlite3.connect(shop.path)
    assert database.execute(runs).fetchall() == [("push", "complete", *n) for n in ((3, 0), (1, 1))]
    database.close()


@pytest.mark.parametrize("table", [list, iter, pd.DataFrame, pa.Table.from_pylist])
def test_a_patch_erases_only_what_the_push_sent(shop, table):
    def push(size, note, city, street):
        home = {"city": city, "street": street}
        shop.push(table([{"sku": "a", "size": size, "note": note, "home": home}]))

    push("s", None, "Oslo", None)
    push(None, None, None, None)
    assert shop.sent[0][2] == {"sku": "a", "size": None, "home": {"city": None}}
    push(None, "n", None, None)
    assert shop.sent[0][2] == {"sku": "a", "note": "n"}


def test_a_row_that_changes_back_after_an_unknown_update_is_sent(shop):
    shop.push(items(a=None))
    shop.replies["PATCH"] = hang_up
    assert shop.push(items(a=2)).unknown == 1
    shop.replies["PATCH"] = Reply({}, status=422)
    assert shop.push(items(a=3)).rejected == 1
    assert shop.push(items(a=None)).updated == 1
    assert shop.sent[0][2] == {"sku": "a", "size": None}


def test_a_row_url_inherits_no_batch_but_keeps_parameters_and_headers(shop):
    shop.fields = BATCH | {"batch_key": "all", "query_params": {"v": 2}, "headers": {"A": "1"}}
    shop.replies["POST"] = {"all": [{"id": 8, "sku": "b"}, {"id": 2**63 + 1, "sku": "a"}]}
    assert shop.push(items(a=1, b=1)).outcomes["remote_id"].tolist() == [2**63 + 1, 8]
    shop.push(items(a=2), update=UPDATE | {"query_params": {"w": 3}, "headers": {"B": "2"}})
    assert shop.sent == [
        ("PATCH", f"/items/{2**63 + 1}?v=2&w=3", {"sku": "a", "size": 2}),
        ("DELETE", "/items/8?v=2", None),
    ]
    assert [shop.server.calls[0].headers[name] for name in "AB"] == ["1", "2"]


def test_bulk_requests_take_remote_ids(shop):
    shop.fields = BATCH
    update = {"method": "PATCH", "body": {"id": "{{remote_id}}", "size": "{{size}}"}}
    delete = {"resource_path": "/remove", "body": "{{remote_id}}", "batch_key": "ids"}
    shop.push(items(a=1, b=1, c=1, d=1))
    assert shop.push(items(a=2, b=None), update=update, delete=delete).ok
    assert shop.sent[0][2] == [{"id": 1, "size": 2}, {"id": 2, "size": None}]
    assert sorted(shop.sent[1][2]["ids"]) == [3, 4]


def test_an_envelope_serves_updates_and_lookups_but_not_deletes(shop):
    shop.fields = {"body": {"item": "{{rows}}"}}
    shop.replies = {"GET": [{"item": {"id": 5, "sku": "A"}}], "PATCH": {}}
    shop.push(items(a=1), lookup=LOOKUP, remote_id="item.id")
    assert shop.sent[1] == ("PATCH", "/items/5", {"item": {"sku": "a", "size": 1}})
    shop.push([], delete={"resource_path": BY_ID + "/archive", "body": {"why": "gone"}})
    assert shop.sent == [("POST", "/items/5/archive", {"why": "gone"})]


def test_credentials_stay_with_their_server(shop, serve):
    other = serve([])
    shop.fields = {"auth": "bearer", "secret": "hush-hush", "headers": {"X-Key": "hush-too"}}
    assert shop.push(items(a=1), lookup=LOOKUP | {"base_url": other.url}).created == 1
    assert "hush" not in str(other.calls[0].headers)


def test_the_id_in_a_location(shop):
    shop.replies["POST"] = Reply(status=201, headers={"Location": "/items/x%201/?v=1"})
    shop.push(items(a=1), remote_id="header:Location")
    shop.push([], remote_id="header:Location")
    assert shop.sent == [("DELETE", "/items/x%201", None)]


def test_a_column_named_remote_id_keeps_its_meaning(shop):
    shop.push([{"sku": "a", "remote_id": "x", "size": 1}], remote_id=None)
    shop.push([{"sku": "a", "remote_id": "x", "size": 2}], remote_id=None)
    assert shop.sent == [("PATCH", "/items/x", {"sku": "a", "remote_id": "x", "size": 2})]


def test_a_batch_has_no_one_id(shop, caplog):
    shop.fields, shop.replies["POST"] = BATCH, Reply({"id": 77}, status=202)
    result = shop.push(items(a=1, b=1))
    assert result.created == 2 and result.outcomes["remote_id"].isna().all()
    assert "without an id" in caplog.text
    assert (shop.push(items(a=2)).not_sent, shop.sent) == (2, [])
    assert shop.push(items(a=2), lookup=LOOKUP).ok and list(shop.records) == [1]


@pytest.mark.parametrize("status", [404, 410])
def test_a_missing_record_is_created_again_only_after_a_lookup(shop, status):
    shop.push(items(a=1))
    shop.replies["PATCH"] = Reply({}, status=status)
    assert (shop.push(items(a=2), lookup=LOOKUP).rejected, len(shop.records)) == (1, 1)
    shop.records.clear()
    assert (shop.push(items(a=2)).rejected, shop.methods) == (1, ["PATCH"])
    assert shop.push(items(a=2), lookup=LOOKUP).created == 1


def test_a_row_that_returns_after_an_unknown_delete(shop):
    shop.push(items(a=1))
    shop.replies["DELETE"] = hang_up
    assert shop.push([]).unknown == 1
    assert (shop.push(items(a=1)).created, shop.methods) == (1, ["PATCH", "POST"])


def test_an_unknown_create_whose_row_is_gone(shop):
    shop.replies["POST"] = hang_up
    shop.push(items(a=1))
    assert (shop.push([]).unknown, shop.sent) == (1, [])
    assert (shop.push([], lookup=LOOKUP).deleted, shop.records) == (1, {})


def test_an_unknown_create_whose_key_was_corrected(shop):
    shop.replies["POST"] = hang_up
    shop.push(items(A=1))
    result = shop.push(items(a=1), lookup=LOOKUP)
    assert (result.ok, result.deleted, list(shop.records)) == (True, 0, [1])


def test_an_idempotency_key_repeats_only_its_own_request(shop):
    shop.fields, shop.replies["POST"] = BATCH | KEYED, hang_up
    shop.push(items(a=1, b=1))
    [first] = shop.server.calls
    for other in (items(a=1, b=2), items(a=1), items(a=1, b=1.0)):
        assert (shop.push(other).unknown, shop.sent) == (2, [])
    assert shop.push(items(b=1, c=1, a=1)).created == 3
    keys = {call.body: call.headers["Idempotency-Key"] for call in shop.server.calls}
    assert keys.pop(first.body) == first.headers["Idempotency-Key"] not in keys.values()


def test_a_refused_repeat_ends_the_doubt(shop):
    shop.fields, shop.replies["POST"] = KEYED, hang_up
    shop.push(items(a=1))
    shop.replies["POST"] = Reply({}, status=422)
    assert shop.push(items(a=1)).rejected == 1
    assert shop.push(items(a=2)).created == 1


def test_without_update(shop):
    shop.push(items(a=1), update=None)
    with pytest.raises(ConfigError, match="update"):
        shop.push(items(b=1, a=2), update=None)
    assert shop.sent == []
    shop.fields = {"idempotent": True}
    assert (shop.push(items(a=2), update=None).updated, shop.methods) == (1, ["POST"])


@pytest.mark.parametrize(
    "results",
    [
        [{"id": 1, "sku": "a"}, {"id": 2, "sku": "A"}],
        [{"id": 1}],
        [{"sku": "a"}],
        [{"id": n, "sku": f"other {n}"} for n in range(101)],
    ],
)
def test_an_unclear_lookup_is_that_rows_error(shop, results):
    shop.replies["GET"] = results
    with pytest.raises(WriteError, match="sku='a'") as caught:
        shop.push(items(a=1), lookup=LOOKUP, on_error="raise")
    assert (caught.value.result.rejected, shop.methods) == (1, ["GET"])


@pytest.mark.parametrize("none", [Reply({}, status=404), [{"id": 9, "sku": "z"}], {"data": []}])
def test_a_lookup_without_a_match(shop, none):
    shop.replies["GET"] = none
    assert (shop.push(items(a=1), lookup=LOOKUP).created, shop.methods) == (1, ["GET", "POST"])


def test_a_lookup_of_one_record(shop):
    shop.replies = {"GET": {"id": 9, "sku": "a", "tags": [{"name": "x"}]}, "PATCH": {}}
    assert shop.push(items(a=1), lookup={"resource_path": "/skus/{{sku}}"}).updated == 1


def test_two_rows_never_adopt_one_record(shop):
    shop.create({"sku": "ab"})
    for _ in range(2):
        result = shop.push(items(ab=1, AB=2), lookup=LOOKUP)
        assert result.outcomes.query("outcome == 'rejected'")["sku"].tolist() == ["AB"]


def test_a_failed_lookup_holds_back_the_delete_of_a_like_key(shop):
    shop.push(items(A=1))
    shop.replies["GET"] = Reply({}, status=500)
    assert (shop.push(items(a=1), lookup=LOOKUP).not_sent, shop.methods) == (2, ["GET"])


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_refused_credentials_stop_the_push(shop, method):
    shop.push(items(z=1))
    shop.replies[method] = Reply({}, status=401)
    with pytest.raises(AuthError) as caught:
        shop.push(items(a=1, b=1, c=1), lookup=LOOKUP, on_error="raise")
    assert shop.methods.count(method) == 1 and shop.methods[-1] == method
    assert len(caught.value.result.outcomes) == 4 and caught.value.result.not_sent >= 3


@pytest.mark.parametrize("concurrency", [1, 2])
def test_ctrl_c_leaves_a_true_result_and_state(shop, concurrency):
    def interrupt(handler):
        if handler.server.calls[concurrency - 1 :] and once and once.pop():
            _thread.interrupt_main()
        time.sleep(0.3)
        hang_up(handler)

    once, shop.fields, shop.replies["POST"] = [True], {"concurrency": concurrency}, interrupt
    with pytest.raises(KeyboardInterrupt) as caught:
        shop.push(items(a=1, b=1, c=1))
    assert (caught.value.result.unknown, caught.value.result.not_sent) == (
        concurrency,
        3 - concurrency,
    )
    result = shop.push(items(a=1, b=1, c=1))
    assert (result.unknown, len(shop.records)) == (concurrency, 3)


def test_a_row_that_cannot_be_sent_is_found_before_any_request(shop):
    shop.push(items(a=1, b=1))
    with pytest.raises(ConfigError, match="sku='b'"):
        shop.push(items(a=2, b=None), update=UPDATE | {"query_params": {"s": "{{size}}"}})
    assert shop.sent == []


def test_a_dry_run_shows_masked_requests(shop):
    shop.fields = {"auth": "bearer", "secret": "hush-hush"}
    shop.push(items(a=1, b=1))
    before = shop.path.read_bytes()
    plan = shop.push(items(a=2, c=1, d=1, e=1, f=1), lookup=LOOKUP, dry_run=True)
    assert (plan.created, plan.updated, plan.deleted, shop.sent) == (4, 1, 1, [])
    counts = {kind: len(some) for kind, some in plan.requests.items()}
    assert counts == {"lookup": 3, "update": 1, "create": 3, "delete": 1}
    assert "hush" not in repr(plan.requests) and shop.path.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"key": []}, "key must"),
        ({"update": "PATCH"}, "update must be a mapping"),
        ({"update": {"metod": "PUT"}}, "In update: metod isn't a field"),
        ({"delete": {"method": "DELETE"}}, "which record"),
        ({"delete": {"resource_path": "/{{size}}"}}, "only the key"),
        ({"lookup": {"query_params": {"a": "b"}}}, "must name the row"),
        ({"lookup": {"query_params": {"a": "{{skus}}"}}}, "Nothing fills"),
        ({"remote_id": None}, "Set remote_id"),
    ],
)
def test_arguments_that_cannot_work(shop, arguments, said):
    with pytest.raises(ConfigError, match=said):
        shop.push(items(a=1), **arguments)
    assert shop.sent == []


def test_a_corrected_key_keeps_its_record_where_urls_take_the_key(shop):
    by_key = {"resource_path": "/skus/{{sku}}"}
    arguments = {"remote_id": None, "update": UPDATE | by_key, "delete": DELETE | by_key}
    shop.push(items(A=1), **arguments)
    assert shop.push(items(a=1), lookup=LOOKUP, **arguments).ok
    assert shop.methods == ["GET", "PATCH"]


def test_a_404_for_a_batch_of_deletes_is_not_taken_for_all(shop):
    delete = {"resource_path": "/remove", "body": "{{remote_id}}"}
    shop.fields = BATCH
    shop.push(items(a=1, b=1))
    shop.server.script = lambda call: Reply({}, status=404 if 1 in call.json else 200)
    assert shop.push([], delete=delete).deleted == 2
    assert sorted(body for *_, body in shop.sent[1:]) == [[1], [2]]
