"""What a table remembers, so that a later run can't lose or garble its rows."""

import json
import time

import pytest

from rest_connector import ConfigError, ParseError, RequestError
from rest_connector.sync import status
from tests.loopback import Reply
from tests.sync.targets import ids, on_one_target

DAY = "2022-03-0{}T00:00:00Z".format
INCREMENTAL = {"primary_key": "id", "incremental_field": "at", "incremental_param": "after"}
TWO = "<shop><town>Ely</town><item><id>1</id></item><item><id>2</id></item></shop>"


def respond(api, body, **arguments):
    api.trouble = lambda call: Reply(body, "text/plain")
    return api.sync(**arguments)


def edit_state(target, edit):
    edit(state := target.state())
    text = json.dumps(state).replace("'", "''")
    target.execute(f"UPDATE _rest_connector_state SET state = '{text}'")


@pytest.mark.parametrize(
    ("first", "notice"),
    [
        ({"stock": ids(1, 2)}, {"Information": "Daily allowance used."}),
        ({"stock": ids(1, 2)}, {"stock": None, "advice": "Wait."}),
        ({"stock": ids(1, 2)}, {"bulletins": [{"text": "Closed."}]}),
        ({"stock": ids(1, 2)}, "<closed><until>May</until></closed>"),
        (ids(1, 2), {"advice": "Wait."}),
        (TWO, "<shop><advice>Wait.</advice></shop>"),
        (TWO, "<closed><until>May</until></closed>"),
    ],
)
def test_a_notice_is_an_error(api, target, first, notice):
    respond(api, first)
    with pytest.raises(ParseError):
        respond(api, notice, mode="replace")
    assert target.table() == {"id": [1, 2]}


@pytest.mark.parametrize(
    ("first", "quiet"),
    [
        ({"town": "Ely", "stock": ids(1, 2)}, {"town": "Ely"}),
        ({"stock": ids(1, 2)}, {"totalCount": 0, "remark": "Nothing today."}),
        ({"stock": ids(1, 2)}, {"stock": [], "remark": "Nothing today."}),
        ({"stock": ids(1, 2)}, {}),
        (TWO, "<shop><town>Ely</town></shop>"),
        (TWO, "<shop><total>0</total></shop>"),
        (TWO, "<shop/>"),
    ],
)
@pytest.mark.parametrize("is_given", [False, True])
def test_a_quiet_run_has_no_rows(api, target, first, quiet, is_given):
    fields = {"records_path": "/shop/item" if first == TWO else "stock"} if is_given else {}
    respond(api, first, fields=fields)
    assert respond(api, quiet, fields=fields, primary_key="id").read == 0
    with pytest.raises(ParseError):
        respond(api, {"advice": "Wait."})


@pytest.mark.parametrize("lines", ["id,w\n1,a\n2,b\n", '{"id": 1}\n{"id": 2}\n'])
@pytest.mark.parametrize("notice", [{"advice": "Wait."}, "<closed><until>May</until></closed>"])
def test_a_notice_in_place_of_lines_is_an_error(api, target, lines, notice):
    respond(api, lines)
    assert respond(api, '{"id": 3, "new": 1}\n').read == 1
    with pytest.raises(ParseError, match="none of the table's columns"):
        respond(api, notice)
    assert target.column("id") == [3]
    assert respond(api, notice, full_refresh=True).read == 1


@on_one_target
@pytest.mark.parametrize("how", [{"full_refresh": True}, {"fields": {"records_path": "goods"}}])
def test_records_may_move_when_asked(api, target, how):
    respond(api, {"stock": ids(1, 2)})
    respond(api, {"goods": ids(3, 4)}, **how)
    assert respond(api, {"goods": ids(5, 6)}).read == 2


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("clashes_first", [False, True])
def test_a_for_each_column_keeps_its_name(api, target, clashes_first, is_older):
    how = {"fields": {"resource_path": "/{{no}}"}, "for_each": [{"no": 9}], "primary_key": "id"}
    rows = [{"id": 1}, {"id": 2, "parent": {"no": 4}}]
    api.sync([rows[clashes_first]], **how)
    if is_older:
        edit_state(target, lambda state: state.pop("parent_columns"))
    api.sync([rows[not clashes_first]], **how)
    ours, theirs = ("for_each.no", "parent.no") if clashes_first else ("parent.no", "parent.no_2")
    assert target.as_read() == {"id": [1, 2], ours: [9, 9], theirs: [None, 4]}


@pytest.mark.parametrize(
    "spell",
    [
        lambda keys: "v,w\n" + "".join(f"{key},x\n" for key in keys),
        lambda keys: "<a>" + "".join(f"<r><v>{key}</v><w>x</w></r>" for key in keys) + "</a>",
        lambda keys: [{"v": key} for key in keys],
        lambda keys: "[" + ",".join(f'{{"v": {key}}}' for key in keys) + "]",
    ],
    ids=["csv", "xml", "json text", "json numbers"],
)
def test_a_key_keeps_its_spelling(api, target, spell):
    for keys in (["2", "3"], ["2.5", "3"], ["2.50", "2.500"]):
        respond(api, spell(keys), primary_key="v")
    assert target.column("v") == ["2", "2.5", "2.50", "2.500", "3"]


def test_a_key_that_is_stored_as_a_number_stays_one(api, target):
    respond(api, "v,w\n2.50,a\n3.25,a\n", primary_key="v", dtypes={"v": "float"})
    respond(api, "v,w\n2.50,b\n4.5,b\n", primary_key="v")
    assert target.table() == {"v": [2.5, 3.25, 4.5], "w": ["b", "a", "b"]}
    with pytest.raises(ConfigError, match=r"4\.5 and 4\.50"):
        respond(api, "v,w\n4.5,c\n4.50,c\n", primary_key="v")
    api.sync(primary_key="v", full_refresh=True)
    assert target.column("v") == ["4.5", "4.50"]


@pytest.mark.parametrize(
    ("fields", "resets"),
    [
        (lambda v: {"query_params": {"tenant_key": v}}, True),
        (lambda v: {"query_params": {"token": v}}, True),
        (lambda v: {"headers": {"X-Auth-Region": v}}, True),
        (lambda v: {"method": "POST", "body": json.dumps({"shop_key": v})}, True),
        (lambda v: {"query_params": {"has_password": "north" in v}}, True),
        (lambda v: {"method": "POST", "body": {"secret": {"region": v}}}, True),
        (lambda v: {"query_params": {"api_key": v}}, False),
        (lambda v: {"method": "POST", "body": json.dumps({"access_token": v})}, False),
        (lambda v: {"headers": {"Authorization": f"Bearer {v}"}}, False),
        (lambda v: {"auth": "bearer", "secret": v}, False),
    ],
)
def test_only_a_plain_credential_may_change_under_a_watermark(api, target, fields, resets):
    for value, is_sent in (("north-0001", False), ("north-0001", True), ("south-02", not resets)):
        api.sync(ids(1, 1, at=DAY(1)), fields(value), **INCREMENTAL)
        assert ("after" in api.server.calls[0].params) == is_sent
        assert value not in json.dumps(target.state())


@on_one_target
def test_a_digest_that_may_hold_a_credential_is_salted(api, target):
    api.sync(ids(1, 1, at=DAY(1)), params={"token": "north-0001"}, **INCREMENTAL)
    first = target.state()["mark"]["filters"]
    edit_state(target, lambda state: state["mark"].pop("filters"))
    api.sync(params={"token": "north-0001"}, **INCREMENTAL)
    assert api.server.calls[0].params["after"] == DAY(1)
    assert target.state()["mark"]["filters"] not in (None, first)


def stop_at_page_3(api, rows, **how):
    def script(call):
        page = call.integer("page", 1)
        return Reply(api.rows[2 * page - 2 : 2 * page])

    api.trouble = lambda call: Reply(status=503) if call.integer("page") >= 3 else script(call)
    with pytest.raises(RequestError):
        api.sync(rows, {"pagination": "page"}, **how)
    api.trouble = script


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("name", ["id", "word"])
@pytest.mark.parametrize("first", [1, 2])
def test_a_resumed_read_checks_its_last_page(api, target, name, first, is_older):
    stop_at_page_3(api, [{name: n} for n in range(1, 8)])
    if is_older:
        edit_state(target, lambda state: state["progress"]["checkpoint"]["ledger"].pop("last_page"))
    result = api.sync([{name: n} for n in range(first, 9)], {"pagination": "page"})
    assert (api.pages()[0], result.resumed) == (2, first == 1)
    assert target.column(name) == list(range(first, 9))


def test_edited_rows_with_the_same_ids_resume(api, target):
    stop_at_page_3(api, ids(1, 7, age=1))
    assert api.sync(ids(1, 7, age=2), {"pagination": "page"}).resumed


def test_another_filter_does_not_resume(api, target):
    stop_at_page_3(api, ids(1, 7), params={"shop_key": "north-0001"})
    assert not api.sync(None, {"pagination": "page"}, params={"shop_key": "south-0002"}).resumed


@pytest.mark.parametrize(("days", "kept"), [(6, 4), (8, 0)])
def test_stored_pages_last_a_week(api, target, days, kept):
    stop_at_page_3(api, ids(1, 7))
    edit_state(target, lambda state: state["progress"].update(staged_at=time.time() - days * 86400))
    api.trouble = lambda call: Reply(status=503)
    with pytest.raises(RequestError):
        api.sync(None, {"pagination": "page"})
    assert status(target.url, "items")["stored_rows"] == kept
    assert any("stage" in name for name in target.tables()) == bool(kept)


@pytest.mark.parametrize("before", [0, 60])
@pytest.mark.parametrize("how", [INCREMENTAL, {"dtypes": {"at": "date"}}])
def test_a_quoted_value_is_masked_before_it_is_cut(api, target, how, before):
    secret = "".join(f"w{n}q" for n in range(60))
    with pytest.raises(ParseError) as caught:
        api.sync(
            ids(1, 1, at=f"{'.' * before} {secret}"), {"auth": "bearer", "secret": secret}, **how
        )
    assert secret[:9] not in f"{caught.value} {target.state()}"


@pytest.mark.parametrize("target", ["duckdb"], indirect=True)
def test_a_database_error_is_masked_before_it_is_cut(api, target):
    secret = "".join(f"w{n}q" for n in range(60))
    target.execute("CREATE TABLE items (word TEXT UNIQUE)")
    with pytest.raises(ConfigError) as caught:
        api.sync([{"word": f"{'.' * 450} {secret}"}] * 2, {"auth": "bearer", "secret": secret})
    assert secret[:9] not in f"{caught.value} {target.state()}"
