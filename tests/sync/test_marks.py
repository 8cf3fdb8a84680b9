"""Watermarks that aren't a column's: the server's time, a token and a link."""

import time

import pytest

from rest_connector import ConfigError, IncompleteReadError, ParseError, RequestError
from rest_connector.sync import status
from rest_connector.sync.destinations import Unavailable
from rest_connector.sync.destinations.sql import SqlDestination
from tests.loopback import Reply
from tests.sync.targets import ids, on_one_target

BY_TIME = {"primary_key": "id", "incremental_param": "since"}
BY_LINK = {"primary_key": "id", "mark_path": "delta"}
BY_TOKEN = BY_LINK | {"incremental_param": "token"}
NOON = "Sun, 09 Mar 2031 12:30:30 GMT"


def sent(api, name="since"):
    return [call.params.get(name) for call in api.server.calls]


@on_one_target
@pytest.mark.parametrize(
    ("start", "mark", "again"),
    [
        (None, "2031-03-09T12:30:29Z", "2031-03-09T11:30:29Z"),
        ("2030-01-01T00:00+02:00", "2031-03-09T14:30+02:00", "2031-03-09T13:30+02:00"),
        ("2030-01-01 00:00", "2031-03-09 00:30", "2031-03-08 23:30"),
        (1700000000, "1930825829", "1930822229"),
        ("2040-01-01T00:00Z", "2040-01-01T00:00Z", "2039-12-31T23:00Z"),
    ],
)
def test_the_mark_is_the_time_of_the_run(api, start, mark, again):
    api.date = NOON
    assert api.sync([], **BY_TIME, start=start, lookback="1h").mark == mark
    api.sync(**BY_TIME, start=start, lookback="1h")
    assert sent(api) == [again]


def test_a_resumed_run_keeps_the_time_of_its_first_attempt(api, target):
    how = {"mode": "append", "incremental_param": "since", "start": "2030-01-01T00:00Z"}
    api.date = NOON
    api.fail_page(2)
    with pytest.raises(RequestError):
        api.sync(ids(1, 4), **how)
    api.recover()
    api.date = NOON.replace("12:", "18:")
    assert api.sync(**how).mark == "2031-03-09T12:30Z"
    assert api.sync(ids(4, 5), **how).mark == "2031-03-09T18:30Z"
    assert target.column("id") == [1, 2, 3, 4, 5]


@on_one_target
def test_the_time_does_not_pass_until_and_a_replace_keeps_none(api):
    how = BY_TIME | {"start": "2024-01-01", "params": {"to": "{{until}}"}}
    assert api.sync([], **how, until="2024-02-01").mark == "2024-02-01"
    assert api.sync(**how, until="2024-03-01").mark == "2024-03-01"
    assert sent(api) == ["2024-02-01"]
    assert api.sync(**how, until="2024-03-01", mode="replace").mark is None
    assert sent(api) == ["2024-01-01"]


@on_one_target
@pytest.mark.parametrize(
    ("how", "message"),
    [
        (BY_TIME | {"start": 0}, "start is no time"),
        ({"incremental_param": "since"}, "can't replace"),
        ({"mark_path": "delta"}, "can't replace"),
        (BY_TOKEN | {"lookback": "1h"}, "lookback"),
        (BY_TOKEN | {"incremental_field": "id"}, "incremental_field"),
        (BY_TOKEN | {"window": "1d"}, "window"),
        (BY_LINK | {"start": "t0"}, "needs a place"),
    ],
)
def test_what_cannot_work_is_refused(api, how, message):
    with pytest.raises(ConfigError, match=message):
        api.sync(**how)
    assert not api.server.calls


def test_a_link_starts_the_next_run_and_is_stored_without_credentials(api, target):
    def script(call):
        assert call.params["api_key"] == "sesame-sesame"
        if "$skiptoken" in call.params:
            return {"data": ids(3, 3), "delta": "/items?$deltatoken=b"}
        if "$deltatoken" in call.params:
            return {"data": ids(2, 2), "next": "/items?$skiptoken=x"}
        return {"data": ids(1, 1), "delta": "/items?$deltatoken=a&api_key=sesame-sesame"}

    api.trouble = script
    fields = {"query_params": {"api_key": "sesame-sesame", "fields": "id"}}
    assert api.sync(None, fields, **BY_LINK).mark == f"{api.server.url}/items?$deltatoken=a"
    assert "sesame" not in str([target.table(f"_rest_connector_{t}") for t in ("state", "runs")])
    assert api.sync(None, fields, **BY_LINK).mark.endswith("=b")
    assert (sent(api, "$deltatoken"), sent(api, "fields")) == (["a", None], [None, None])
    assert target.column("id") == [1, 2, 3]


@on_one_target
@pytest.mark.parametrize(
    ("mark", "error"),
    [
        ("http://127.0.0.1:{port}/items?d=1", IncompleteReadError),
        ("a-token", ParseError),
        (None, ParseError),
    ],
)
def test_a_first_run_with_no_usable_mark_loads_nothing(api, serve, target, mark, error):
    other = serve([])
    mark = mark and mark.format(port=other.url.rpartition(":")[2])
    api.trouble = lambda call: {"data": ids(1, 2), "delta": mark}
    with pytest.raises(error):
        api.sync(**BY_LINK)
    assert "items" not in target.tables() and not other.calls


@on_one_target
@pytest.mark.parametrize("name", ["next_cursor", "cursor", "next", "nextSyncToken"])
@pytest.mark.parametrize("token", ["/Ab3+x9Qk2Lm8Zt5Vw==", 41])
def test_a_token_is_sent_back_and_is_no_next_page(api, name, token):
    api.trouble = lambda call: {"data": ids(1, 3), name: token}
    for wanted in (None, str(token)):
        assert api.sync(**BY_TOKEN | {"mark_path": name}).mark == str(token)
        assert sent(api, "token") == [wanted]


@on_one_target
@pytest.mark.parametrize(("is_given", "size"), [(False, 2), (True, 2), (False, 10), (True, 10)])
def test_a_token_may_be_the_cursor_too(api, target, is_given, size):
    def script(call):
        at = int(call.params.get("cursor", "c0")[1:])
        end = min(at + size, len(api.rows))
        flag = {"has_more": end < len(api.rows)} if size == 2 else {}
        return {"data": api.rows[at:end], "cursor": f"c{end}"} | flag

    api.trouble = script
    given = {"pagination": "cursor", "cursor_path": "cursor", "cursor_param": "cursor"}
    fields = given if is_given else {}
    how = {"mode": "append", "mark_path": "cursor", "incremental_param": "cursor"}
    for last in (2, 7, 7, 32, 45):
        assert api.sync(ids(1, last), fields, **how).mark == f"c{last}"
    assert target.column("id") == list(range(1, 46))


@on_one_target
def test_a_token_in_the_body_and_numbered_pages_after_a_link(api, target):
    api.trouble = lambda call: Reply({"data": ids(1, 1)}, headers={"X-Token": "t1"})
    for wanted in ("", "t1"):
        fields = {"method": "POST", "body": {"from": "{{mark}}"}}
        api.sync(None, fields, primary_key="id", mark_path="header:X-Token")
        assert api.server.calls[0].json == {"from": wanted}

    def script(call):
        first = call.integer("page", 1) + call.integer("v", 0)
        rows = ids(first, first) if call.params["page"] in "12" else []
        return {"data": rows} | ({"delta": "/items?v=2"} if rows else {})

    api.trouble = script
    for _ in range(2):
        api.sync(None, {"pagination": "page"}, **BY_LINK)
    assert target.column("id") == [1, 2, 3, 4]


def test_a_missing_token_keeps_the_old_and_an_expired_one_has_a_hint(api, target):
    api.trouble = lambda call: {"data": ids(1, 2), "delta": "t1"}
    api.sync(**BY_TOKEN)
    api.trouble = lambda call: {"data": ids(3, 3)}
    assert api.sync(**BY_TOKEN).mark == "t1"
    fresh = {"data": ids(2, 2), "delta": "t2"}
    api.trouble = lambda call: Reply({}, status=410) if "token" in call.params else fresh
    with pytest.raises(RequestError, match="expired, pass full_refresh"):
        api.sync(**BY_TOKEN)
    assert status(target.url, "items")["mark"] == "t1"
    assert api.sync(**BY_TOKEN, full_refresh=True).mark == "t2"
    assert target.column("id") == [2]


def fail_the_load(monkeypatch):
    def load(*_):
        raise Unavailable("The disk is full.")

    monkeypatch.setattr(SqlDestination, "load", load)


def test_the_token_survives_a_read_that_had_ended(api, monkeypatch):
    api.trouble = lambda call: {"data": ids(1, 2), "delta": "t1"}
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        fail_the_load(patch)
        api.sync(**BY_TOKEN)
    api.trouble = lambda call: {"data": ids(1, 2), "delta": "t2"}
    result = api.sync(**BY_TOKEN)
    assert (result.resumed, result.mark) == (True, "t1")


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("stops", [None, "read", "load"])
def test_each_parent_has_its_own_token(api, target, monkeypatch, is_link, stops):
    down = set()

    def script(call):
        name, number = call.path[1], int(call.params.get("token", "x0")[1:]) + 1
        if name in down:
            return Reply(status=503)
        token = f"{name}{number}"
        return {"data": [{"id": token}], "delta": f"/{name}?token={token}" if is_link else token}

    def sync(names):
        how = (BY_LINK if is_link else BY_TOKEN) | {"for_each": [{"n": name} for name in names]}
        return api.sync(None, {"resource_path": "/{{n}}"}, **how)

    api.trouble = script
    sync("ab")
    if stops:
        with monkeypatch.context() as patch, pytest.raises((RequestError, Unavailable)):
            down.add("a") if stops == "read" else fail_the_load(patch)
            sync("cba")
        down.clear()
    assert sync("cba").resumed == bool(stops)
    sync("abc")
    assert {call.path: call.params["token"] for call in api.server.calls} == {
        "/a": "a2",
        "/b": "b2",
        "/c": "c1",
    }
    assert target.column("id") == ["a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2"]


@on_one_target
def test_each_parent_has_its_own_time(api):
    api.date = NOON
    for names in ("a", "ba"):
        api.sync([], {"resource_path": "/{{n}}"}, **BY_TIME, for_each=[{"n": n} for n in names])
    assert sent(api) == [None, "2031-03-09T12:30:29Z"]


@on_one_target
def test_the_time_is_that_of_a_stored_job(api, monkeypatch):
    def script(call):
        if call.path == "/jobs/1":
            return {"id": 1, "state": "done"} if api.rows else Reply(status=401)
        return {"id": 1, "state": "queued"} if call.method == "POST" else None

    api.trouble, api.date = script, NOON
    job = {"method": "POST", "job_status_path": "/jobs/{{id}}", "job_result_path": "/items"}
    how = BY_TIME | {"start": "2030-01-01T00:00Z"}
    with pytest.raises(RequestError):
        api.sync([], job, **how)
    an_hour_later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_later)
    assert api.sync(ids(1, 2), job, **how).mark == "2031-03-09T11:30Z"
