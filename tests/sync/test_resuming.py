import json

import pytest

from rest_connector import AuthError, ConfigError, IncompleteReadError, RequestError
from rest_connector.sync import status
from rest_connector.sync.destinations import Unavailable
from rest_connector.sync.destinations.sql import SqlDestination
from tests.loopback import Reply
from tests.sync.targets import ids, on_one_target


@pytest.fixture
def stopped(api):
    """A run of ten pages that failed on the seventh."""
    api.fail_page(7)
    with pytest.raises(RequestError):
        api.sync(ids(1, 20))
    api.recover()
    return api


def test_a_failed_run_goes_on_from_its_last_page(stopped, target):
    assert "items" not in target.tables()
    facts = status(target.url, "items")
    assert (facts["stored_rows"], facts["last_run"]["outcome"]) == (12, "failed")
    result = stopped.sync()
    assert (result.read, result.resumed, stopped.pages()) == (20, True, [6, 7, 8, 9, 10])
    assert target.column("id") == list(range(1, 21))


@pytest.mark.parametrize(
    "change",
    [{"params": {"state": "open"}}, {"dtypes": {"id": "float"}}, {"full_refresh": True}],
    ids=json.dumps,
)
def test_other_settings_start_over(stopped, target, change):
    assert not stopped.sync(**change).resumed
    assert stopped.pages()[0] == 1
    assert target.column("id") == list(range(1, 21))


@on_one_target
@pytest.mark.parametrize(
    "response",
    [
        Reply({"message": "cursor expired"}, status=400),
        Reply({"message": "link expired"}, status=403),
        Reply(status=410),
        Reply({"ok": False, "error": "invalid_cursor"}),
        Reply({"data": [], "next": None}),
        Reply({"data": ids(1, 2), "next": "/items?page=2"}),
    ],
)
def test_a_position_that_is_no_longer_accepted_starts_over(stopped, target, response):
    stopped.trouble = lambda call: call.number == 1 and response
    assert not stopped.sync(ids(1, 19)).resumed
    assert target.column("id") == list(range(1, 20))


@pytest.mark.parametrize(
    ("rows", "key", "resumes"),
    [(ids(2, 8), "id", False), (ids(0, 8), None, False), (ids(1, 9), "id", True)],
    ids=["deleted", "inserted", "inserted, with a key"],
)
def test_an_offset_into_rows_that_have_moved_starts_over(api, target, rows, key, resumes):
    def script(call):
        if (offset := call.integer("offset")) == failing:
            return Reply(status=503)
        return Reply({"data": api.rows[offset : offset + 2], "total": len(api.rows)})

    api.trouble, failing = script, 4
    how = {"fields": {"pagination": "offset"}, "primary_key": key}
    with pytest.raises(RequestError):
        api.sync(ids(1, 8), **how)
    failing = None
    assert api.sync(rows, **how).resumed == resumes
    assert target.column("id") == [row["id"] for row in rows]


@on_one_target
@pytest.mark.parametrize("end", [Reply([]), Reply(status=404)], ids=["empty", "404"])
@pytest.mark.parametrize(
    ("before", "after", "resumes"), [(10, 3, False), (5, 5, True)], ids=["gone", "the end"]
)
def test_a_numbered_page_without_rows_is_the_end_only_after_a_short_one(
    api, target, end, before, after, resumes
):
    def script(call):
        if (page := call.integer("page")) == failing:
            return Reply(status=503)
        rows = api.rows[2 * page - 2 : 2 * page]
        return Reply(rows) if rows else end

    api.trouble, failing = script, 4
    with pytest.raises(RequestError):
        api.sync(ids(1, before), {"pagination": "page"})
    failing = None
    assert api.sync(ids(1, after), {"pagination": "page"}).resumed == resumes
    assert target.column("id") == list(range(1, after + 1))


def test_a_keyset_read_goes_on_at_its_empty_last_page(api):
    def script(call):
        after = call.integer("after")
        return Reply(status=503) if after == failing else Reply(ids(after + 1, 4)[:2])

    api.trouble, failing = script, 4
    fields = {"pagination": "keyset", "cursor_path": "id", "cursor_param": "after"}
    with pytest.raises(RequestError):
        api.sync(fields=fields)
    failing = None
    assert (api.sync(fields=fields).read, len(api.server.calls)) == (4, 1)


def test_the_first_pages_are_stored_one_by_one(api):
    def crash(progress):
        if progress.done > 6:
            raise SystemExit

    with pytest.raises(SystemExit):
        api.sync(ids(1, 10), progress=crash)
    api.sync()
    assert api.pages() == [3, 4, 5]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Unavailable])
def test_an_append_that_is_stopped_after_its_load_isnt_repeated(api, target, monkeypatch, stop):
    def load(destination, *arguments):
        commit(destination, *arguments)
        raise stop

    commit = SqlDestination.load
    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr(SqlDestination, "load", load)
        api.sync(ids(1, 3), mode="append")
    result = api.sync(mode="append")
    assert (result.read, result.inserted, result.resumed, api.pages()) == (3, 3, True, [])
    assert target.column("id") == [1, 2, 3]
    api.sync(mode="append")
    assert target.column("id") == [1, 1, 2, 2, 3, 3]


@on_one_target
def test_an_outage_keeps_the_progress(stopped):
    for code in (503, 401, 403, 429, 503, 503):
        stopped.trouble = lambda call, code=code: Reply(status=code)
        with pytest.raises(AuthError if code in (401, 403) else RequestError):
            stopped.sync()
    stopped.recover()
    assert stopped.sync().resumed
    assert stopped.pages() == [6, 7, 8, 9, 10]


@on_one_target
def test_a_position_on_which_the_server_always_crashes_is_given_up(stopped):
    stopped.trouble = lambda call: call.number == 1 and "page" in call.params and Reply(status=500)
    for _ in range(2):
        with pytest.raises(RequestError):
            stopped.sync()
        assert stopped.pages() == [6]
    assert stopped.sync().read == 20


def test_an_incomplete_read_loads_nothing_and_is_read_anew(api, target):
    api.sync(ids(1, 1))
    with pytest.raises(IncompleteReadError) as caught:
        api.sync(ids(1, 20), {"max_pages": 6})
    assert caught.value.partial.empty
    assert target.column("id") == [1]
    assert api.sync().read == 20


def test_for_each_goes_on_at_its_row(api, target):
    def script(call):
        shop = call.integer("shop")
        return Reply(status=503) if shop == failing else Reply(ids(shop, shop))

    api.trouble, failing = script, 6
    how = {"params": {"shop": "{{shop}}"}, "for_each": [{"shop": n} for n in range(9)]}
    with pytest.raises(RequestError):
        api.sync(**how)
    failing = None
    api.sync(**how)
    assert sorted(call.integer("shop") for call in api.server.calls) == [6, 7, 8]
    assert target.column("id") == list(range(9))


def test_rows_from_the_middle_of_a_large_page_dont_come_twice(api, target):
    api.size = 12_000
    api.rows = [f'{{"id": {number}, "pad": "{"x" * 800}"}}' for number in range(24_001)]

    def interrupt(progress):
        if progress.done > 20_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.sync(progress=interrupt)
    assert api.sync().resumed
    sql = "SELECT count(*) AS n, count(DISTINCT id) AS d FROM items"
    assert target.select(sql) == {"n": [24_001], "d": [24_001]}


def test_stored_state_has_no_credential_and_outlives_a_rotated_one(api, target):
    def script(call):
        page, key = call.integer("page", 1), call.params["api_key"]
        if page == 3 and key.startswith("first"):
            return Reply({"error": f"{key} is tired"}, status=503)
        following = f"/items?page={page + 1}&api_key={key}" if page < 4 else None
        return Reply({"data": ids(page, page), "next": following})

    api.trouble = script
    fields = {"auth": "api_key", "api_key_param": "api_key"}
    with pytest.raises(RequestError):
        api.sync(fields=fields | {"secret": "first-s3cr3t"})
    stored = str(target.table("_rest_connector_state"))
    assert "page=3" in stored
    assert "s3cr3t" not in stored
    api.sync(fields=fields | {"secret": "second-s3cr3t"})
    assert api.pages() == [2, 3, 4]


def test_a_stage_that_was_removed_starts_over(stopped, target):
    [stage] = [name for name in target.tables() if "stage" in name]
    target.execute(f"DELETE FROM {stage} WHERE batch = 0")
    assert stopped.sync().read == 20
    assert stopped.pages()[0] == 1


def test_a_newer_format_is_refused(stopped, target):
    target.execute("UPDATE _rest_connector_state SET format = 3")
    with pytest.raises(ConfigError, match=r"format 3.*Upgrade"):
        stopped.sync(full_refresh=True)
    assert target.column("format", "_rest_connector_state") == [3]


def test_a_damaged_state_is_refused_with_a_way_out(stopped, target):
    target.execute("""UPDATE _rest_connector_state SET state = '{"mark": 3}'""")
    with pytest.raises(ConfigError, match="is damaged") as caught:
        stopped.sync()
    assert caught.value.hint == "Delete its row from _rest_connector_state to start over."
    target.execute("DELETE FROM _rest_connector_state")
    assert stopped.sync().read == 20
