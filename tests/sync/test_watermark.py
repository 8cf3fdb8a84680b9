import datetime

import pytest

from rest_connector import ConfigError, IncompleteReadError, ParseError, RequestError
from tests.sync.targets import ids, on_one_target

SINCE = {"incremental_field": "at", "incremental_param": "since"}
MERGE = SINCE | {"primary_key": "id"}
moment = datetime.datetime.fromisoformat


def stamped(*watermarks):
    return [{"id": number, "at": watermark} for number, watermark in enumerate(watermarks, 1)]


def sent(api, **arguments):
    api.sync(**MERGE | arguments)
    return api.server.calls[0].params.get("since")


@pytest.fixture
def filtering(api):
    api.keep = lambda row, call: (
        moment(row["at"]) >= moment(call.params.get("since", "2000-01-01T00:00Z"))
    )
    return api


def test_a_row_at_the_watermark_and_other_offsets_arrive(filtering, target):
    api = filtering
    rows = stamped(
        "2024-05-01T13:00:00+05:00", "2024-05-01T04:00:00.50-05:00", "2024-05-01T08:30:00Z"
    )
    assert api.sync(rows, **MERGE).mark == "2024-05-01T04:00:00.50-05:00"
    api.rows.append({"id": 4, "at": "2024-05-01T09:00:00.5Z"})
    result = api.sync(**MERGE)
    assert api.server.calls[0].params == {"since": "2024-05-01T04:00:00.50-05:00"}
    assert (result.read, result.inserted, result.updated) == (2, 1, 1)
    assert target.column("id") == [1, 2, 3, 4]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_row_changed_during_the_run_arrives(filtering, target, is_resumed):
    api = filtering
    api.rows, api.date = stamped(*["2024-05-01T08:00:00Z"] * 6), "Wed, 01 May 2024 10:00:00 GMT"

    def change(call):
        if call.integer("page") == 3:
            api.rows[0]["at"], api.rows[5]["at"] = "2024-05-01T10:00:05Z", "2024-05-01T10:00:09Z"
            api.date = "Wed, 01 May 2024 11:00:00 GMT"

    if is_resumed:
        api.fail_page(3)
        with pytest.raises(RequestError):
            api.sync(**MERGE)
    api.trouble = change
    assert api.sync(**MERGE).resumed == is_resumed
    api.sync(**MERGE)
    assert target.column("at")[0] == "2024-05-01T10:00:05Z"


@pytest.mark.parametrize("key", ["id", ["shop", "id"]])
def test_a_row_that_slips_onto_a_read_page_as_another_moves_to_the_end_arrives(
    filtering, target, key
):
    api, how = filtering, SINCE | {"primary_key": key}
    days = [f"2024-04-0{day}T08:00:00Z" for day in range(1, 7)]
    api.rows = [row | {"shop": "a"} for row in stamped(*days)]
    api.date = "Wed, 01 May 2024 10:00:00 GMT"

    def move(call):
        if call.number == 2:
            api.rows.append(api.rows.pop(1) | {"at": "2024-05-01T10:00:05Z"})

    api.trouble = move
    assert api.sync(**how).mark == days[1]
    api.recover()
    assert api.sync(**how).mark == days[-1]
    assert target.column("id") == [1, 2, 3, 4, 5, 6]


def move_second_row(api, **edit):
    def move(call):
        if call.number == 2:
            api.rows.append(api.rows.pop(1) | edit)

    api.rows, api.trouble = stamped(*range(1, 7)), move
    api.keep = lambda row, call: row["at"] >= call.integer("since")


@pytest.mark.parametrize(("edit", "mark"), [({"at": 7}, "2"), ({"note": "new"}, None)])
def test_a_skipped_row_arrives_though_no_value_is_late(api, target, edit, mark):
    move_second_row(api, **edit)
    assert api.sync(**MERGE).mark == mark
    api.recover()
    api.sync(**MERGE)
    assert target.column("id") == [1, 2, 3, 4, 5, 6]


@on_one_target
@pytest.mark.parametrize("how", [SINCE | {"mode": "append"}, {"primary_key": "id"}])
def test_a_skipped_row_fails_a_sync_that_cannot_hold_back(api, target, how):
    move_second_row(api, at=7)
    with pytest.raises(IncompleteReadError, match="come again at the end"):
        api.sync(**how)


@on_one_target
@pytest.mark.parametrize(
    ("watermarks", "wanted"),
    [
        (["2024-05-01T08:00:00Z", "2999-01-01T00:00:00Z"], "2024-05-01T08:00:00Z"),
        (["2024-04-30 08:00:00", "2024-05-01 05:00:00"], "2024-04-30 08:00:00"),
        ([1714550400, 1714557609], "1714550400"),
        ([1714550400000, 4102444800000], "1714550400000"),
        ([9, 10, None, 2], "10"),
        (["9", "10"], "10"),
        ([2**70 + 1, 2**70], str(2**70 + 1)),
        (
            ["Tue, 30 Apr 2024 08:00:00 GMT", "Wed, 03 Apr 2024 08:00:00 GMT"],
            "Tue, 30 Apr 2024 08:00:00 GMT",
        ),
    ],
)
def test_the_watermark_is_the_largest_value_before_the_servers_time(api, watermarks, wanted):
    api.date = "Wed, 01 May 2024 10:00:00 GMT"
    api.sync(stamped(*watermarks), **MERGE)
    assert sent(api) == wanted


def test_rows_from_the_future_alone_leave_the_servers_time(api):
    api.date = "Wed, 01 May 2024 10:00:00 GMT"
    watermark = api.sync(stamped("2999-01-01T00:00:00+02:00"), **MERGE).mark
    assert "2024-05-01T11:58:00+02:00" < watermark <= "2024-05-01T12:00:00+02:00"


def test_the_watermark_moves_only_forwards_and_after_a_complete_run(api):
    assert sent(api, rows=stamped(5), start=2) == "2"
    assert sent(api, rows=stamped(3), start=2) == "5"
    assert sent(api, rows=[], start=2) == "5"
    assert sent(api, rows=stamped(9, 6, 7), limit=2) == "5"
    api.fail_page(2)
    with pytest.raises(RequestError):
        sent(api)
    assert api.server.calls[0].params == {"since": "5"}
    api.recover()
    assert api.sync(**MERGE).mark == "9"
    assert sent(api, start=1) == "1"


@on_one_target
@pytest.mark.parametrize(
    ("watermark", "lookback", "wanted"),
    [
        ("2024-05-01T08:00:00.120+02:00", 90, "2024-05-01T07:58:30.120+02:00"),
        ("2024-05-01 08:00:00 UTC", datetime.timedelta(days=1), "2024-04-30 08:00:00 UTC"),
        ("2024-05-01", "2h", "2024-04-30"),
        ("/Date(1714550400000)/", "1", "/Date(1714550399000)/"),
        ("Wed, 01 May 2024 08:00:00 GMT", "1 day", "Tue, 30 Apr 2024 08:00:00 GMT"),
        (1714550400000, 60, "1714550340000"),
        (500, 20, "480"),
    ],
)
def test_lookback_keeps_the_servers_format_and_doesnt_add_up(api, watermark, lookback, wanted):
    asked = [sent(api, rows=stamped(watermark), lookback=lookback) for _ in range(3)]
    assert asked == [None, wanted, wanted]


@on_one_target
def test_the_watermark_as_a_placeholder(api):
    query = "changed >= '{{mark:%Y-%m-%d %H:%M}}'"
    fields = {"method": "POST", "body": {"from": "{{mark}}"}, "query_params": {"q": query}}
    how = {"fields": fields, "primary_key": "id", "incremental_field": "at"}
    with pytest.raises(ConfigError, match="Pass start"):
        api.sync(stamped(1714550400), **how)
    api.sync(start=datetime.date(2020, 1, 2), **how)
    assert api.server.calls[0].json == {"from": "2020-01-02"}
    api.sync(**how)
    assert api.server.calls[0].json == {"from": 1714550400}
    assert api.server.calls[0].params == {"q": "changed >= '2024-05-01 08:00'"}


def test_a_converted_column_still_gives_the_servers_format(api):
    api.sync(stamped("2024-05-01T08:00:00+02:00"), dtypes={"at": "datetime"}, **MERGE)
    assert sent(api, dtypes={"at": "datetime"}) == "2024-05-01T08:00:00+02:00"


def test_an_incremental_append_doesnt_repeat_the_rows_at_the_watermark(api, target):
    how = SINCE | {"mode": "append", "lookback": 1}
    twin = {"id": 2, "at": 5, "tags": ["a"], "note": None}
    api.size = 9
    api.sync([{"id": 1, "at": 4, "note": "x"}, twin, {"id": 0}], **how)
    result = api.sync([{"id": 0}, twin, twin, {"id": 3, "at": 5}, {"id": 1, "at": 4}], **how)
    assert (result.read, result.inserted) == (5, 3)
    assert target.column("id") == [0, 1, 1, 2, 2, 3]


def test_an_incremental_append_of_rows_that_lack_the_field(api):
    api.sync([{"tags": [1], "at": 1}, {"tags": [2]}], mode="append", **SINCE)
    assert api.sync([{"tags": [2]}, {"tags": [3]}], mode="append", **SINCE).inserted == 1


@on_one_target
def test_other_rows_forget_the_watermark_and_another_secret_or_page_size_doesnt(api):
    def fields(secret, **more):
        params = {"api_key": secret, "author": "ann"} | more
        return {"auth": "bearer", "secret": secret, "query_params": params}

    api.sync(stamped(5), fields("first-secret-1"), **MERGE)
    assert sent(api, fields=fields("other-secret-2") | {"size_param": "n", "timeout": 9}) == "5"
    assert sent(api, fields=fields("other-secret-2", author="bo")) is None


def test_full_refresh_forgets_the_watermark_and_the_rows(api, target):
    api.sync(stamped(5, 9), **MERGE)
    assert sent(api, rows=stamped(4), full_refresh=True) is None
    assert target.table() == {"id": [1], "at": [4]}
    assert sent(api) == "4"


def test_a_field_that_is_no_watermark(api, target):
    with pytest.raises(ParseError, match="Column at has 'soon' in row 3"):
        api.sync(stamped(1, 2, "soon"), **MERGE)
    with pytest.raises(ConfigError, match="incremental_field names at"):
        api.sync(ids(1, 2), **MERGE)
    assert "items" not in target.tables()
    never = "0000-00-00 00:00:00"
    with pytest.raises(ParseError, match="null_values"):
        api.sync(stamped(never, "2024-05-01 08:00:00"), **MERGE)
    assert api.sync(fields={"null_values": [never]}, **MERGE).mark == "2024-05-01 08:00:00"
