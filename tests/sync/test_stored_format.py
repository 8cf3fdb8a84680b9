"""fixtures/sync-v* hold a table, a watermark and a run that stopped halfway, in each format."""

import json
import time

import pytest

from rest_connector import Connection, RequestError
from rest_connector.sync import table_statuses
from rest_connector.sync.state import FORMAT
from tests.sync.fixtures import restore, save_if_asked
from tests.sync.targets import exact

LONG = "n" * 70
ROWS = [
    f'{{"id": {n}, "at": "2024-05-0{n}T08:00:00+02:00", "price": 99999999999999.9{n}, '
    f'"Tags": [{n}], "tags": "t{n}", "{LONG}": {n}, "later": {n if n > 5 else "null"}}}'
    for n in range(1, 9)
]


def sync(api, target):
    # The URL is part of what is stored, so it stays the same, with the server as its proxy.
    connection = Connection(
        base_url="http://shop.example/items", proxy=api.server.url, max_retries=0
    )
    return connection.sync(
        target.url,
        table="items",
        primary_key="id",
        incremental_field="at",
        incremental_param="since",
    )


def test_format_1_goes_on_where_it_stopped(api, target):
    restore(target, 1)
    before = target.tables()
    [facts] = table_statuses(target.url).values()
    assert (facts["rows"], facts["mark"]) == (2, "2024-05-02T08:00:00+02:00")
    assert (facts["last_run"]["outcome"], target.tables()) == ("failed", before)
    go_on(api, target, "34")
    assert target.column("format", "_rest_connector_state") == [FORMAT]


def test_a_migrated_stage_survives_a_failed_run(api, target):
    restore(target, 1)
    api.fail_page(3)
    with pytest.raises(RequestError):
        sync(api, target)
    assert target.column("format", "_rest_connector_state") == [FORMAT]
    go_on(api, target, "34")


def test_format_2_goes_on_where_it_stopped(api, target):
    restore(target, 2)
    # Staged pages last only a week.
    state = json.loads(target.column("state", "_rest_connector_state")[0])
    state["progress"]["staged_at"] = time.time()
    text = json.dumps(state).replace("'", "''")
    target.execute(f"UPDATE _rest_connector_state SET state = '{text}'")
    go_on(api, target)
    runs = table_statuses(target.url)["items"]["runs"]
    assert {run["number"]: run["outcome"] for run in runs} == {
        1: "complete",
        2: "failed",
        3: "complete",
    }


def test_the_current_format_goes_on_where_it_stopped(api, target):
    api.rows = ROWS[:2]
    sync(api, target)
    api.rows = ROWS[1:]
    api.fail_page(3)
    with pytest.raises(RequestError):
        sync(api, target)
    save_if_asked(target, FORMAT)
    go_on(api, target)


def go_on(api, target, pages="234"):
    """From format 2 on, the last staged page is asked for again, as a check."""
    api.recover()
    api.server.calls.clear()
    api.rows = ROWS[1:]
    result = sync(api, target)
    since = "2024-05-02T08:00:00+02:00"
    assert [call.params for call in api.server.calls] == [
        {"page": n, "since": since} for n in pages
    ]
    assert result.resumed
    assert (result.read, result.inserted, result.updated) == (7, 6, 1)
    numbers, _, prices, _, tags, long, later = target.table().values()
    assert numbers == long == list(range(1, 9))
    assert exact(prices) == exact(f"99999999999999.9{n}" for n in numbers)
    assert tags == [f"t{n}" for n in numbers]
    assert later == [None] * 5 + [6, 7, 8]
