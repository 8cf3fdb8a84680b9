"""Syncs that read once for each row of a parent table, or of for_each."""

import pytest

from rest_connector import ConfigError, Connection, RequestError
from tests.loopback import CSV, XML, Reply
from tests.sync.fixtures import restore
from tests.sync.targets import Target


def day(n):
    return f"2021-03-{n:02}T00:00:00Z"


def rows_of(target, sql):
    return list(zip(*target.select(sql).values(), strict=True))


class Store:
    """`/orders` lists `orders`, and any other path gives what `lists` has for it."""

    def __init__(self, serve, target):
        self.orders = [{"id": n, "code": f"0{n}"} for n in (1, 2, 3)]
        self.lists = {"/1": [{"id": 1, "at": day(5)}], "/2": [{"id": 1, "at": day(3)}], "/3": []}
        self.server, self.url = serve(self.answer), target.url

    def answer(self, call):
        rows = self.orders if call.path == "/orders" else self.lists[call.path]
        if not isinstance(rows, list):
            return rows
        since, until = call.params.get("since", ""), call.params.get("until", "z")
        return [row for row in rows if since <= row.get("at", since) < until]

    def sync(self, path, table, fields=None, **arguments):
        self.server.calls.clear()
        fields = {"resource_path": path, "pagination": "none", "max_retries": 0, **(fields or {})}
        return self.server.connection(**fields).sync(self.url, table=table, **arguments)

    def load_orders(self, **arguments):
        return self.sync("/orders", "orders", **{"primary_key": "id"} | arguments)

    def load_notes(self, path="/{{id}}", **arguments):
        return self.sync(path, "notes", parent="orders", **arguments)

    def paths(self):
        return sorted(call.path for call in self.server.calls)

    def marks(self):
        return {call.path: call.params.get("since") for call in self.server.calls[::-1]}


@pytest.fixture
def store(serve, target):
    return Store(serve, target)


def test_the_parents_key_joins_the_childs(store, target):
    store.load_orders()
    store.lists = {f"/0{path[1:]}": rows for path, rows in store.lists.items()}
    for _ in range(2):
        store.load_notes("/{{code}}", primary_key="id", column_names="snake", select=["id"])
    assert rows_of(target, "SELECT * FROM notes ORDER BY 2") == [(1, 1), (1, 2)]
    assert rows_of(target, "SELECT _parent_id FROM notes ORDER BY 1") == [(1,), (2,)]


def test_parents_fill_with_exact_values(store):
    big = '{"id": 9007199254740993, "a": {"b": 0.12345678901234567890123}, "ok": true, '
    store.orders = Reply(f'[{big}"on": "2021-03-01T10:00:00Z", "tags": [1, "x"]}}]')
    store.load_orders(parse_dates=True)
    store.lists = {"/9007199254740993": []}
    body = {name: f"{{{{{name}}}}}" for name in ("a.b", "ok", "on", "tags")}
    store.load_notes(fields={"method": "POST", "body": body})
    assert store.server.calls[0].body == (
        b'{"a.b":0.12345678901234567890123,"ok":true,"on":"2021-03-01T10:00:00Z","tags":[1,"x"]}'
    )


def test_grandchildren(store, target):
    store.load_orders()
    store.load_notes(primary_key="id")
    store.lists |= {"/1/1": [{"n": 7}], "/2/1": [{"n": 8}]}
    store.sync("/{{_parent_id}}/{{id}}", "votes", parent="notes")
    found = rows_of(target, "SELECT _parent__parent_id, _parent_id, n FROM votes ORDER BY n")
    assert found == [(1, 1, 7), (2, 1, 8)]


def test_filled_columns_stand_in_for_a_key(store, target, caplog):
    store.orders = [{"shop": 1}, {"shop": 1}, {"shop": None}, {"shop": 2}]
    store.load_orders(primary_key=None)
    store.load_notes("/{{shop}}")
    assert store.paths() == ["/1", "/2"] and "1 row of orders with no shop" in caplog.text
    assert rows_of(target, "SELECT _parent_shop FROM notes ORDER BY 1") == [(1,), (2,)]


@pytest.mark.parametrize("key", ["id", None])
def test_an_empty_parent_is_not_an_absent_one(store, key):
    with pytest.raises(ConfigError, match="no such table"):
        store.load_notes()
    store.orders = []
    store.load_orders(primary_key=key)
    assert store.load_notes().read == 0 and store.paths() == []


@pytest.mark.parametrize(
    ("path", "arguments", "said"),
    [
        ("/{{cod}}", {}, "orders has no such column"),
        ("/1", {}, "nothing to fill"),
        ("/{{id}}", {"for_each": [1]}, "only one"),
        ("/{{id}}", {"parents": "new"}, "all or changed"),
    ],
)
def test_mistakes_come_before_the_first_request(store, path, arguments, said):
    store.load_orders()
    with pytest.raises(ConfigError, match=said):
        store.load_notes(path, **arguments)
    assert store.paths() == []


def test_a_parent_that_is_gone_fails_unless_accepted(store):
    store.load_orders()
    store.lists["/1"] = Reply({"error": "gone"}, status=404)
    with pytest.raises(RequestError, match="404"):
        store.load_notes()
    assert store.load_notes(fields={"success_codes": "200,404"}).read == 1


def test_a_checkpoint_is_only_for_the_same_parents(store, target):
    store.load_orders()
    store.lists["/3"] = Reply(status=500)
    with pytest.raises(RequestError):
        store.load_notes()
    with pytest.raises(RequestError):
        store.load_notes()
    assert "/1" not in store.paths()
    store.orders.append({"id": 0})
    store.lists |= {"/0": [{"id": 4}], "/3": []}
    store.load_orders()
    assert not store.load_notes().resumed
    assert rows_of(target, "SELECT _parent_id FROM notes ORDER BY 1") == [(0,), (1,), (2,)]


@pytest.mark.parametrize(
    "arguments",
    [
        {"primary_key": "id"},
        {},
        {"mode": "replace"},
        {"mode": "append", "incremental_field": "at", "incremental_param": "since"},
    ],
)
def test_only_changed_parents_are_read(store, target, arguments):
    def read(**more):
        store.load_orders()
        store.load_notes(parents="changed", **arguments, **more)
        return store.paths()

    assert read() == ["/1", "/2", "/3"]
    assert read() == []
    store.orders[1]["new"] = "x"
    store.lists["/2"], rows = Reply(status=500), store.lists["/2"]
    with pytest.raises(RequestError):
        read()
    store.lists["/2"] = rows
    assert read() == ["/2"]
    assert rows_of(target, "SELECT _parent_id FROM notes ORDER BY 1") == [(1,), (2,)]
    assert read(full_refresh=True) == read(params={"a": 1}) == ["/1", "/2", "/3"]


BY_FIELD = {"primary_key": "id", "incremental_field": "at", "incremental_param": "since"}


@pytest.mark.parametrize("more", [{}, {"select": ["id", "at"]}, {"start": day(1)}])
def test_each_row_of_for_each_has_its_own_mark(store, more):
    def read(*numbers):
        result = store.sync("/{{n}}", "notes", for_each=numbers, **BY_FIELD, **more)
        return store.marks(), result.mark

    first = more.get("start")
    assert read(1) == ({"/1": first}, day(5))
    assert read(3, 2, 1) == ({"/1": day(5), "/2": first, "/3": first}, day(5))
    assert read(2) == ({"/2": day(3)}, day(5))
    assert read(1, 2) == ({"/1": day(5), "/2": day(3)}, day(5))


def test_marks_of_parents_move_only_with_a_load(store):
    store.load_orders()
    store.load_notes(**BY_FIELD)
    store.lists["/1"].append({"id": 2, "at": day(8)})
    store.lists["/3"] = Reply(status=500)
    with pytest.raises(RequestError):
        store.load_notes(**BY_FIELD)
    store.lists["/3"] = []
    store.load_notes(**BY_FIELD, lookback="1d")
    assert store.marks() == {"/1": day(4), "/2": day(2), "/3": None}
    store.load_notes(**BY_FIELD)
    assert store.marks() == {"/1": day(8), "/2": day(3), "/3": None}
    store.load_notes(**BY_FIELD, full_refresh=True)
    assert store.marks() == {"/1": None, "/2": None, "/3": None}


def test_windows_start_at_each_parents_mark(store):
    store.load_orders()
    windows = {"start": day(1), "until": day(7), "window": "2d", "params": {"until": "{{until}}"}}
    for _ in range(2):
        store.load_notes(**BY_FIELD, **windows)
    asked = sorted((call.path, call.params["since"]) for call in store.server.calls)
    starts = {"/1": [5], "/2": [3, 5], "/3": [1, 3, 5]}
    assert asked == [(path, day(n)) for path, days in starts.items() for n in days]


def test_a_new_parent_doesnt_start_at_the_time_of_the_last_run(store):
    for numbers in ([1], [2, 1]):
        store.sync(
            "/{{n}}",
            "notes",
            for_each=numbers,
            mode="append",
            incremental_param="since",
            start=day(1),
        )
    assert store.marks()["/2"] == day(1) and store.marks()["/1"] > "2024"


@pytest.mark.parametrize("link", ["", "/{n}?since="])
def test_each_parents_token_outlasts_a_failed_run(store, link):
    def answer(n):
        return {"items": [{"id": 1}], "delta": f"{link}t{n}".format(n=n)}

    store.load_orders()
    store.lists = {"/1": answer(1), "/2": answer(2), "/3": Reply(status=500)}
    delta = {
        "primary_key": "id",
        "mark_path": "delta",
        "incremental_param": None if link else "since",
    }
    with pytest.raises(RequestError):
        store.load_notes(**delta)
    store.lists["/3"] = answer(3)
    assert store.load_notes(**delta).resumed
    assert store.load_notes(**delta).read == 3
    assert store.marks() == {"/1": "t1", "/2": "t2", "/3": "t3"}


def test_paging_is_found_among_parents_with_and_without_marks(serve, target):
    def answer(call):
        page = call.integer("page", 1)
        rows = [{"id": page, "at": day(page)}] if page < 3 else []
        return {"items": rows, "next": f"{call.path}?page={page + 1}" if page < 2 else None}

    server = serve(answer)
    for numbers in ([1], [1, 2, 3]):
        server.calls.clear()
        notes = server.connection(resource_path="/{{n}}")
        result = notes.sync(target.url, table="notes", for_each=numbers, **BY_FIELD)
    assert result.read == 6
    assert {call.path for call in server.calls if "since" in call.params} == {"/1"}


def test_format_1_gives_its_mark_to_each_row_of_for_each(serve, tmp_path):
    target = Target("sqlite", f"sqlite:///{tmp_path}/old.db")
    restore(target, "1-for-each")
    server = serve([])
    notes = Connection(
        base_url="http://shop.example", resource_path="/{{n}}", proxy=server.url, pagination="none"
    )
    arguments = BY_FIELD | {"primary_key": ["parent.n", "id"]}
    for numbers in ([1, 2], [1, 2, 3]):
        notes.sync(target.url, table="notes", for_each=numbers, **arguments)
    asked = sorted((call.path[-1], call.params.get("since", "")) for call in server.calls)
    assert asked == [("1", day(5))] * 2 + [("2", day(5))] * 2 + [("3", "")]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(f"id,at,_parent_id\n1,{day(2)},x\n", CSV),
        Reply(f"<r><n><id>1</id><at>{day(2)}</at><_parent_id>x</_parent_id></n></r>", XML),
        Reply([{"id": 1, "at": day(2), "_parent_id": "x"}]),
    ],
)
def test_a_records_own_parent_id_gives_way(store, target, reply):
    store.orders = [{"id": "007"}]
    store.load_orders()
    store.lists = {"/007": reply}
    for _ in range(2):
        store.load_notes(
            **BY_FIELD, fields={"records_path": "n" if reply.content_type == XML else None}
        )
    assert rows_of(target, "SELECT _parent_id, _parent_id_2 FROM notes") == [("007", "x")]
    assert store.marks() == {"/007": day(2)}


def test_a_parent_that_was_refused_is_asked_again_from_its_old_mark(store):
    timed = {"primary_key": "id", "incremental_param": "since", "start": day(1)}
    store.load_orders()
    store.lists["/2"] = Reply(status=403)
    for _ in range(2):
        store.load_notes(**timed, parents="changed", fields={"success_codes": "200,403"})
    assert store.marks() == {"/2": day(1)}


def test_many_pages_of_one_parent_give_its_mark(serve, target):
    def answer(call):
        page = call.integer("page", 1)
        rows = [{"id": page, "at": day(abs(20 - page) + 1), f"c{page}": 1}]
        return rows if 0 < page <= 20 else []

    server = serve(answer)
    notes = server.connection(resource_path="/{{n}}", pagination="page")
    assert notes.sync(target.url, table="notes", for_each=[1], **BY_FIELD).mark == day(20)


@pytest.mark.parametrize("key", ["id", ["id", "on"]])
def test_a_change_in_its_children_changes_a_parent(store, target, key):
    store.orders = [{"id": n, "on": day(n), "lines": [{"sku": "a"}]} for n in (1, 2, 3)]
    store.lists["/1"][0]["tags"] = ["x"]
    for _ in range(2):
        store.load_orders(children="lines", primary_key=key, parse_dates=True, loaded_at=True)
        store.load_notes(parents="changed", primary_key="id", children="tags")
        store.orders[1]["lines"] = [{"sku": "a", "size": 2}]
    assert store.paths() == ["/2"]
    assert rows_of(target, "SELECT _parent__parent_id, value FROM notes__tags") == [(1, "x")]


def test_until_goes_with_parents_that_have_no_mark_yet(store):
    store.load_orders()
    for _ in range(2):
        store.load_notes(**BY_FIELD, params={"until": "{{until}}"})
    assert store.marks() == {"/1": day(5), "/2": day(3), "/3": None}
    assert len({call.params["until"] for call in store.server.calls}) == 1


def test_each_parents_export_job_gets_its_mark(store):
    store.load_orders()
    for n in (1, 2, 3):
        store.lists[f"/{n}/export"] = {"job": n}
        store.lists[f"/jobs/{n}"] = {"status": "done"}
    job = {"job_status_path": "/jobs/{{job}}", "job_result_path": "/{{job}}", "method": "POST"}
    for _ in range(2):
        store.load_notes("/{{id}}/export", **BY_FIELD, fields=job)
    assert [store.marks()[f"/{n}/export"] for n in (1, 2, 3)] == [day(5), day(3), None]


def test_a_parents_own_deleted_at_is_no_flag(store):
    store.orders = [{"id": 1, "_deleted_at": "never"}]
    store.load_orders()
    assert store.load_notes().read == 1


def test_unchanged_parents_are_read_again_after_a_doubt(store):
    how = {"primary_key": "id", "missing": "delete", "parents": "changed"}
    store.load_orders()
    store.load_notes(**how)
    store.lists["/2"] = []
    assert [store.load_notes(**how, params={"open": 1}).deleted for _ in range(3)] == [0, 1, 0]
    assert store.paths() == []


@pytest.mark.parametrize("name", ["mark", "until", "page", "offset", "cursor"])
def test_a_parents_column_may_be_named_like_a_placeholder(store, name):
    store.orders = [{"id": 1, name: 2}]
    store.load_orders()
    fields, path = {"pagination": "auto"}, f"/{{{{{name}}}}}"
    for _ in range(2):
        store.load_notes(path, fields=fields, primary_key="id")
        assert store.paths() == ["/2"]
        store.load_notes(fields=fields, primary_key="id", params={"q": path})
        assert [(call.path, call.params["q"]) for call in store.server.calls] == [("/1", "/2")]
        store.sync(path, "listed", fields, for_each=store.orders)
        assert store.paths() == ["/2"]


def test_a_parents_column_named_mark_leaves_a_watermark_alone(store):
    store.orders = [{"id": 1, "mark": "B"}]
    store.load_orders()
    how = {"primary_key": "id", "incremental_field": "at", "params": {"since": "{{mark}}"}}
    for since in (None, day(5)):
        store.load_notes(**how)
        assert store.marks() == {"/1": since}
    with pytest.raises(ConfigError, match="may be the watermark"):
        store.load_notes("/{{id}}/{{mark}}", primary_key="id", incremental_param="since")


def test_each_parents_watermark_outlasts_new_children(store):
    how = {"primary_key": "id", "incremental_field": "at", "incremental_param": "since"}
    how |= {"deleted_field": "gone"}
    store.load_orders()
    store.load_notes(**how)
    store.lists["/2"] = [{"id": 2, "at": day(9), "tags": ["a"]}]
    store.load_notes(**how, children="tags")
    assert set(store.marks().values()) == {None}
    store.load_notes(**how, children="tags")
    assert store.marks() == {"/1": day(5), "/2": day(3), "/3": None}
