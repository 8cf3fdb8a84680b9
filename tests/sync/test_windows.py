"""Syncs in windows."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rest_connector import RequestError
from tests.loopback import Reply
from tests.reading.test_windows import DAYS, ENDS, JANUARY, between, events, linked, moment, ranges
from tests.sync.targets import on_one_target

pytestmark = on_one_target
ROWS = events(40, timedelta(days=1))
INCREMENTAL = {"table": "items", "primary_key": "id", "incremental_field": "at"}


@pytest.mark.parametrize(
    ("how", "first_again"),
    [
        (INCREMENTAL, "2024-01-15"),
        ({"table": "items"}, "2024-01-15"),
        # No digest is stored, so the window before is read for its rows.
        ({"table": "items", "select": ["id"]}, "2024-01-08"),
    ],
)
def test_a_sync_resumes_at_its_window(serve, target, how, first_again):
    script = linked(ROWS, inclusive=True)

    def failing(call):
        is_down = call.params["from"] == "2024-01-15" and "skip" in call.params
        return Reply({}, status=404) if is_down else script(call)

    server = serve(failing)
    api = server.connection(query_params=DAYS)
    with pytest.raises(RequestError):
        api.sync(target.url, **how, **JANUARY, window="1w")
    server.script, server.calls = script, []
    result = api.sync(target.url, **how, **JANUARY, window="1w")
    assert result.resumed and ranges(server)[0][0] == first_again
    assert target.column("id") == list(range(32))
    assert result.mark == (ROWS[31]["at"] if how is INCREMENTAL else None)


def test_the_next_run_goes_on_from_the_watermark(serve, target):
    server = serve(linked(ROWS))
    api = server.connection(query_params={"to": "{{until}}"})
    how = INCREMENTAL | {"incremental_param": "from"}
    assert api.sync(target.url, **how, **JANUARY, window="1w").mark == ROWS[30]["at"]
    server.calls.clear()
    assert api.sync(target.url, **how, until="2024-03-01", window="10d").mark == ROWS[39]["at"]
    assert ranges(server)[0][0] == ROWS[30]["at"]
    assert api.sync(target.url, **how, **JANUARY, window="1w").read == 0
    assert target.column("id") == list(range(40))


def test_the_watermark_does_not_pass_until(serve, target):
    api = serve(ROWS[-1:]).connection(query_params=ENDS)
    assert api.sync(target.url, **INCREMENTAL, **JANUARY).mark == ROWS[31]["at"]


def test_a_resumed_sync_creates_no_job_again(serve, target):
    refused = {"/jobs/2024-01-08/rows"}

    def script(call):
        if call.method == "POST":
            return {"id": call.json["from"], "state": "queued"}
        if call.path in refused:
            return Reply({}, status=401)
        day = call.path.split("/")[2]
        return [{"day": day}] if call.path.endswith("rows") else {"id": day, "state": "done"}

    server = serve(script)
    paths = {"job_status_path": "/jobs/{{id}}", "job_result_path": "/jobs/{{id}}/rows"}
    api = server.connection(method="POST", body=DAYS, **paths)
    span = {"start": "2024-01-01", "until": "2024-01-22", "window": "1w"}
    with pytest.raises(RequestError):
        api.sync(target.url, table="items", **span)
    refused.clear()
    api.sync(target.url, table="items", **span)
    created = [call.json["from"] for call in server.calls if call.method == "POST"]
    assert created == target.column("day") == ["2024-01-01", "2024-01-08", "2024-01-15"]


@pytest.mark.parametrize("mark", ["{{mark}}", "{{mark:%Y-%m-%d}}"])
def test_the_rows_of_a_day_that_was_left_out_come_later(serve, target, mark):
    rows = events(12, timedelta(hours=6))

    def script(call):
        # The first row changes while it is read.
        return [row if row["id"] else row | {"at": rows[10]["at"]} for row in between(rows, call)]

    api = serve(script).connection(query_params=DAYS | {"from": mark})
    api.sync(target.url, **INCREMENTAL, start="2024-01-01", until="2024-01-03T15:00:00Z")
    assert sorted(target.column("id")) == list(range(8))
    api.sync(target.url, **INCREMENTAL, start="2024-01-01")
    assert sorted(target.column("id")) == list(range(12))


def test_a_watermark_in_unix_time_does_not_pass_until(serve, target):
    api = serve([{"id": 1, "at": 1710000000}]).connection(query_params=DAYS)
    assert api.sync(target.url, **INCREMENTAL, **JANUARY).mark == "1706745600"


@pytest.mark.parametrize("is_unix", [False, True])
@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"])
def test_later_runs_keep_the_zone_of_start(serve, target, pattern, is_unix):
    zone = ZoneInfo("America/Denver")
    start = datetime(2024, 1, 1, tzinfo=zone)
    rows, shown = events(72, timedelta(hours=1), start.astimezone(UTC)), [20]

    def script(call):
        found = between(rows[: shown[0]], call, zone=zone)
        return [r | {"at": int(moment(r["at"]).timestamp())} if is_unix else r for r in found]

    params = {"from": f"{{{{mark:{pattern}}}}}", "to": f"{{{{until:{pattern}}}}}"}
    api = serve(script).connection(query_params=params, pagination="none")
    for shown[0] in (20, 72):
        api.sync(target.url, **INCREMENTAL, start=start, until="2024-01-04", window="1d")
    assert sorted(target.column("id")) == list(range(72))
