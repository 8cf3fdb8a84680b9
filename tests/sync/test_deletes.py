"""deleted_field, missing, max_delete and full_read_every."""

import json
import time

import pytest

from rest_connector import ConfigError, ParseError, RequestError
from tests.loopback import Reply
from tests.sync.targets import ids, on_one_target

KEYED = {"primary_key": "id"}
GONE = KEYED | {"deleted_field": "gone"}
MIRROR = KEYED | {"missing": "delete"}
SINCE = {"incremental_field": "at", "incremental_param": "since"}


def day(number):
    return f"2024-03-{number:02}T00:00:00Z"


def dated(*numbers):
    return [{"id": number, "at": day(number)} for number in numbers]


def filter_by_time(api):
    def keep(row, call):
        return call.params.get("since", "") <= row["at"] < call.params.get("to", "9")

    api.keep = keep


def test_values_that_remove_and_values_that_keep(api, target):
    removing = [True, 1, "1", "true", "Y", "2024-03-01", day(2), {"why": "spam"}, {}]
    keeping = [None, "", [], False, 0, "0", "false", "FALSE", "N", "no"]
    values = dict(enumerate(removing + keeping, 1))
    api.sync(ids(1, len(values) + 1), **GONE)
    result = api.sync([{"id": n, "gone": value} for n, value in values.items()], **GONE)
    assert (result.read, result.deleted, result.inserted) == (len(values), len(removing), 0)
    assert target.column("id") == list(range(len(removing) + 1, len(values) + 2))


@on_one_target
@pytest.mark.parametrize("value", ["archived", 2, -1, 1709251200, [1], "0001-01-01T00:00:00Z"])
def test_any_other_value_of_deleted_field_raises(api, target, value):
    api.sync(ids(1, 2), **GONE)
    with pytest.raises(ParseError, match="in row 3"):
        api.sync([{"id": 3}, {"id": 1, "gone": True}, {"id": 2, "gone": value}], **GONE)
    assert target.table() == {"id": [1, 2]}


@on_one_target
def test_dtypes_and_null_values_explain_a_deleted_field(api, target):
    rows = [{"id": 1, "gone": 1709251200}, {"id": 2, "gone": "never"}]
    api.sync(rows, {"null_values": ["never"]}, dtypes={"gone": "datetime:s"}, **GONE)
    assert target.column("id") == [2]


def test_a_tombstone_adds_no_row_or_column_and_changes_no_type(api, target):
    api.sync(ids(1, 2, size=5), **GONE)
    tombstone = {"gone": {"by": "me"}, "size": "n/a", "why": "spam", "note": None}
    rows = [{"id": 1, **tombstone}, {"id": 3, "size": 6}, {"id": "x", **tombstone}]
    result = api.sync(rows, **GONE)
    assert (result.inserted, result.updated, result.deleted) == (1, 0, 1)
    assert target.table() == {"id": [2, 3], "size": [5, 6]}


def test_the_last_record_of_a_key_decides(api, target):
    api.sync(ids(1, 2, v=0), **GONE)
    rows = [*ids(1, 1, v=1), *ids(1, 2, gone=True), *ids(2, 3, v=2), *ids(3, 3, gone=True)]
    result = api.sync(rows, **GONE)
    assert (result.inserted, result.updated, result.deleted) == (0, 1, 1)
    assert target.table() == {"id": [2], "v": [2]}


def test_a_read_of_only_tombstones_moves_the_watermark(api, target):
    assert api.sync([{"id": 9, "at": day(1), "gone": 1}], **GONE, **SINCE).mark == day(1)
    api.sync(dated(1, 2), **GONE, **SINCE)
    result = api.sync([{"id": 1, "at": day(5), "gone": 1}], **GONE, **SINCE)
    assert (result.mark, result.deleted, target.column("id")) == (day(5), 1, [2])


def test_a_replace_leaves_tombstones_out(api, target):
    api.sync([{"id": 1}, {"id": 2, "gone": True}], deleted_field="gone")
    assert target.table() == {"id": [1]}
    api.sync([{"id": 1, "gone": True}], deleted_field="gone")
    assert target.table() == {"id": []}


def test_tombstones_under_new_names_and_a_composite_key(api, target):
    how = {"primary_key": ["shop_id", "code"], "deleted_field": "removed", "column_names": "snake"}
    api.sync([f'{{"shopId": 1, "code": {code}}}' for code in ("1.1", "1.10")], **how)
    api.sync(['{"shopId": 1, "code": 1.10, "@removed": {}}'], **how)
    assert target.table() == {"shop_id": [1], "code": ["1.1"]}


@pytest.mark.parametrize(
    "text",
    [
        "id,gone\n1,Y\n2,N\n3,\n",
        '<all><it><id>1</id><gone by="me"/></it><it><id>2</id><gone type="boolean">false</gone>'
        '</it><it><id>3</id><gone nil="true"/></it></all>',
    ],
    ids=["csv", "xml"],
)
def test_tombstones_in_text(api, target, text):
    api.sync(ids(1, 3), **GONE)
    kind = "application/xml" if "<" in text else "text/csv"
    api.trouble = lambda call: Reply(text, kind)
    assert api.sync(fields={"resource_path": "/text"}, **GONE).deleted == 1
    assert target.column("id") == [2, 3]
    assert target.column("gone") in (["N", None], [False, None])


@on_one_target
@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"missing": "delete"}, "primary_key"),
        (KEYED | {"missing": "drop"}, "missing"),
        (MIRROR | SINCE, "full_read_every"),
        (MIRROR | SINCE | {"full_read_every": "weekly"}, "full_read_every"),
        (MIRROR | {"max_delete": 50}, "max_delete"),
        (GONE | {"max_delete": 0.5}, "guards only"),
        (MIRROR | {"for_each": [1], "params": {"of": "{{n}}"}, "select": "id"}, "for_each"),
        (GONE | {"mode": "append"}, "deleted_field"),
        (GONE | {"select": ["id"]}, "deleted_field"),
    ],
)
def test_deletes_that_cannot_work_are_refused_before_a_request(api, arguments, name):
    with pytest.raises(ConfigError, match=name):
        api.sync(ids(1, 2), **arguments)
    assert not api.server.calls


@pytest.mark.parametrize(
    ("before", "after", "share", "is_refused"),
    [(10, 1, None, False), (3, 0, None, True), (12, 6, None, False), (11, 5, None, True),
     (12, 11, "0", True), (12, 0, "1", False)],
)  # fmt: skip
def test_max_delete(api, target, before, after, share, is_refused):
    api.size = 7
    api.sync(ids(1, before), **MIRROR)
    rows = [*ids(1, after), {"id": 99}]
    if is_refused:
        with pytest.raises(ConfigError, match="max_delete"):
            api.sync(rows, **MIRROR, max_delete=share)
        assert target.column("id") == list(range(1, before + 1))
    else:
        assert api.sync(rows, **MIRROR, max_delete=share).deleted == before - after
        assert target.column("id") == [row["id"] for row in rows]


def test_an_empty_read_empties_the_table_only_if_allowed(api, target):
    api.sync(ids(1, 2), **MIRROR)
    with pytest.raises(ConfigError, match="max_delete"):
        api.sync([], **MIRROR)
    assert api.sync([], **MIRROR, max_delete=1).deleted == 2


def test_a_flag_stays_while_its_row_is_away(api, target):
    flag = KEYED | {"missing": "flag"}
    api.sync(ids(1, 3, v=1), **flag)
    assert api.sync(ids(1, 2, v=1), **flag).deleted == 1
    flags = target.column("_deleted_at")
    assert [at is not None for at in flags] == [False, False, True]
    assert api.sync(ids(1, 2, v="text", new=1), **flag).deleted == 0
    assert target.column("_deleted_at") == flags
    api.sync(ids(1, 3, v=2), **flag)
    assert target.column("_deleted_at") == [None] * 3


def test_only_a_full_read_finds_missing_rows(api, target):
    filter_by_time(api)
    api.sync(dated(1, 2, 3, 4), **MIRROR, **SINCE, full_read_every="7d")
    assert api.sync(dated(2, 3), **MIRROR, **SINCE, full_read_every="7d").deleted == 0
    assert api.server.calls[0].params["since"] == day(4)
    result = api.sync(**MIRROR, **SINCE, full_read_every="0")
    assert (result.deleted, result.mark, target.column("id")) == (2, day(4), [2, 3])


@on_one_target
def test_a_full_read_passes_no_tombstone_that_it_cannot_see(api):
    api.sync(dated(1), **GONE, **SINCE)
    assert api.sync(dated(5), **GONE, **SINCE, full_read_every="7d").mark == day(1)
    assert api.sync(**GONE, **SINCE, full_read_every="7d").mark == day(5)


@pytest.mark.parametrize("dtypes", [{}, {"at": "datetime"}])
def test_rows_are_missing_only_within_the_span(api, target, dtypes):
    filter_by_time(api)
    how = MIRROR | SINCE | {"full_read_every": 0, "dtypes": dtypes, "params": {"to": "{{until}}"}}
    api.sync(dated(1, 2, 3, 4, 5), **how, start=day(1))
    assert api.sync(dated(3), **how, start=day(2), until=day(5)).deleted == 2
    assert target.column("id") == [1, 3, 5]


@on_one_target
def test_a_narrower_span_without_a_field_removes_nothing(api, target, caplog):
    filter_by_time(api)
    how = MIRROR | {"full_read_every": 0, "params": {"since": "{{mark}}", "to": "{{until}}"}}
    api.sync(dated(1, 2, 3), **how, start=day(1))
    for _ in range(2):
        assert api.sync(dated(1, 3), **how, start=day(2)).deleted == 0
    assert "start or until" in caplog.text
    assert api.sync(**how, start=day(1)).deleted == 1


@on_one_target
@pytest.mark.parametrize(
    ("reply", "arguments", "why"),
    [
        (None, {"limit": 5}, "limit"),
        (Reply(json.dumps(ids(1, 20))), {}, "looked full"),
        (Reply({}, status=404), {"fields": {"success_codes": "200,404"}}, "error status"),
        (None, {"params": {"open": 1}}, "filters"),
    ],
)
def test_a_doubtful_read_removes_nothing(api, target, caplog, reply, arguments, why):
    api.size = 30
    api.trouble = lambda call: Reply(json.dumps(ids(1, 21)))
    api.sync(**MIRROR)
    api.trouble = lambda call: reply or Reply(json.dumps(ids(1, 19)))
    assert api.sync(**MIRROR, **arguments, max_delete=1).deleted == 0
    assert len(target.column("id")) == 21
    assert any(why in line and "taken for missing" in line for line in caplog.messages)


@on_one_target
@pytest.mark.parametrize(("pause", "deleted"), [(60, 1), (7200, 0)])
def test_a_resumed_read_finds_missing_rows_unless_it_is_old(api, monkeypatch, pause, deleted):
    api.sync(ids(1, 7), **MIRROR)
    api.fail_page(3)
    with pytest.raises(RequestError):
        api.sync(ids(1, 6), **MIRROR)
    api.recover()
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + pause)
    result = api.sync(**MIRROR)
    assert (result.resumed, result.deleted) == (True, deleted)


@pytest.fixture
def shop(serve, target):
    """`shop.notes` has each order's rows, or its status. `shop.sync()` loads both tables."""

    class Shop:
        def __init__(self):
            self.notes = {1: ids(1, 2), 2: ids(1, 1), 3: ids(5, 5)}
            self.changed = {}

        def __call__(self, call):
            if call.path == "/orders":
                return Reply([{"id": n, "v": self.changed.get(n, 0)} for n in self.notes])
            rows = self.notes[int(call.path.split("/")[2])]
            return Reply({}, status=rows) if isinstance(rows, int) else Reply(rows)

        def read_notes(self, **arguments):
            fields = {"resource_path": "/orders/{{id}}/notes", "success_codes": "200,403"}
            with server.connection(**fields) as notes:
                return notes.sync(target.url, table="notes", **arguments)

        def sync(self, orders_missing="delete", **arguments):
            with server.connection(resource_path="/orders") as orders:
                how = {
                    "missing": orders_missing,
                    "max_delete": None if orders_missing == "keep" else 1,
                }
                orders.sync(target.url, table="orders", **KEYED, **how)
            return self.read_notes(parent="orders", **arguments)

        def rows(self, parent="_parent_id"):
            found = target.table("notes")
            return sorted(zip(found[parent], found["id"], strict=True))

    server = serve(shop := Shop())
    return shop


@pytest.mark.parametrize("parents", ["all", "changed"])
@pytest.mark.parametrize("key", [None, "id"])
def test_each_parents_rows_are_replaced(shop, key, parents):
    how = {"primary_key": key, "parents": parents}
    shop.sync(**how)
    shop.notes |= {1: ids(2, 2), 2: []}
    shop.changed = {1: 1, 2: 1}
    assert shop.sync(**how).deleted == 2
    assert shop.rows() == [(1, 2), (3, 5)]
    shop.notes[1], shop.notes[3], shop.changed = 403, [], {1: 2, 3: 1}
    assert shop.sync(**how).deleted == 1
    assert shop.rows() == [(1, 2)]
    shop.notes[1], shop.changed = [], {1: 3}
    assert (shop.sync(**how).deleted, shop.rows()) == (1, [])


@pytest.mark.parametrize("missing", ["delete", "flag"])
@pytest.mark.parametrize("how", [{}, KEYED, KEYED | {"parents": "changed"}, {"parents": "changed"}])
def test_the_rows_of_deleted_parents_go(shop, how, missing):
    shop.sync(missing, **how)
    del shop.notes[1]
    assert (shop.sync(missing, **how).deleted, shop.rows()) == (2, [(2, 1), (3, 5)])
    shop.notes.clear()
    assert (shop.sync(missing, **how).deleted, shop.rows()) == (2, [])


def test_rows_are_missing_only_for_the_parents_that_were_read(shop):
    how = {"primary_key": ["parent.id", "id"], "missing": "delete"}
    shop.read_notes(for_each=[1, 2, 3], **how)
    shop.notes = {1: [], 2: 403, 3: []}
    assert shop.read_notes(for_each=[1, 2], **how).deleted == 2
    assert shop.read_notes(for_each=[], **how).deleted == 0
    assert shop.rows("parent.id") == [(2, 1), (3, 5)]


def test_a_childs_tombstone_removes_only_its_parents_row(shop):
    how = GONE | SINCE | {"rename": {"at": "changed"}, "incremental_field": "changed"}
    shop.notes = {1: dated(1, 2), 2: dated(1)}
    shop.sync(**how)
    shop.notes = {1: [{"id": 1, "at": day(3), "gone": True}], 2: []}
    assert (shop.sync(**how).deleted, shop.rows()) == (1, [(1, 2), (2, 1)])
    result = shop.sync(**how, missing="delete", full_read_every=0, max_delete=1)
    assert (result.deleted, shop.rows()) == (2, [])


@pytest.mark.parametrize("partial_rows", [False, True])
def test_a_tombstone_takes_its_children_and_brings_none(api, target, partial_rows):
    how = GONE | {"children": "*", "partial_rows": partial_rows}
    api.sync(ids(1, 3, lines=[{"n": 1}]), **how)
    api.sync([{"id": 1, "gone": {}, "lines": [{"n": "x"}], "tags": [{"t": 1}]}], **how)
    assert target.column("_parent_id", "items__lines") == [2, 3]
    api.sync([{"id": 2, "gone": True, "tags": [{"t": 1}]}, *ids(4, 4, lines=[{"n": 2}])], **how)
    api.sync(ids(4, 5, lines=[{"n": 2}]), **how, missing="delete")
    assert target.table("items__lines") == {"_parent_id": [4, 5], "_index": [0, 0], "n": [2, 2]}
    assert "items__tags" not in target.tables()


def test_a_deleted_parent_takes_the_children_of_its_rows(shop, target):
    shop.notes = {1: ids(1, 1, files=["a"]), 2: ids(1, 1, files=["b"]) + ids(2, 2, files=["c"])}
    shop.sync(**KEYED, children="files")
    shop.notes = {2: ids(1, 1, files=["b"])}
    shop.sync(**KEYED, children="files")
    assert target.column("value", "notes__files") == ["b"]


def test_a_flag_is_a_change_of_its_row(api, target):
    how = KEYED | {"missing": "flag", "loaded_at": True}
    api.sync(ids(1, 2), **how)
    first = target.column("_loaded_at")
    api.sync(ids(1, 1), **how)
    flagged = target.column("_loaded_at")
    result = api.sync(ids(1, 2), **how)
    back = target.column("_loaded_at")
    assert first[0] == back[0]
    assert first[1] < flagged[1] < back[1]
    assert (result.updated, result.unchanged) == (2, 1)


def test_a_tombstone_adds_no_column_through_the_pages_after_it(api, target):
    rows = [{"id": 0, "deleted": True, "reason": "spam"}, *ids(1, 29, note=None)]
    api.sync(rows, primary_key="id", deleted_field="deleted")
    assert list(target.table()) == ["id", "note"]


def test_a_partial_row_after_its_tombstone_starts_anew(api, target):
    how = GONE | {"partial_rows": True, "children": "lines"}
    api.sync(ids(1, 2, a=1, b=1, c=1, lines=[7]), **how)
    changes = [{"id": 1, "gone": True}, {"id": 2, "a": 2}, {"id": 1, "a": 3}, {"id": 1, "b": 4}]
    api.sync(changes, **how)
    assert target.table() == {"id": [1, 2], "a": [3, 2], "b": [4, 1], "c": [None, 1]}
    assert target.column("_parent_id", "items__lines") == [2]


def test_new_children_lose_no_tombstone(api, target):
    api.keep = lambda row, call: (
        row["at"] >= call.params["since"] if "since" in call.params else "gone" not in row
    )
    api.sync(rows := [row | {"lines": [7]} for row in dated(1, 2)], **GONE, **SINCE)
    api.rows = [rows[0], {"id": 2, "at": day(3), "gone": True}, *dated(4)]
    for _ in range(2):
        result = api.sync(**GONE, **SINCE, children="lines")
    assert (result.deleted, result.mark, target.column("id")) == (1, day(4), [1, 4])
    assert target.column("_parent_id", "items__lines") == [1]
