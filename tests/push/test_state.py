"""A push's state in each database. fixtures/push-v* hold one in each format."""

import datetime
import os
from decimal import Decimal

import pytest

from rest_connector import ConfigError
from rest_connector.push.state import open_state, push_names
from rest_connector.sync.state import digest
from tests.loopback import Reply
from tests.sync.fixtures import restore, save_if_asked

BY_ID = {"resource_path": "/people/{{remote_id}}"}
CHANGES = {"update": BY_ID | {"method": "PATCH"}, "delete": BY_ID | {"method": "DELETE"}}
# The stored digests pin the rule for each of these kinds of value.
STORED = [
    {"id": 1, "text": 'é"\n', "real": 1e-7, "big": 10**30, "exact": Decimal("2.50"), "no": None},
    {"id": "two", "nested": {"b": [1.0, None], "a": True}, "day": datetime.date(2031, 3, 9)},
    {"id": 3, "plan": "refused-plan"},
    {"id": 4, "plan": "doubted-plan"},
]


@pytest.fixture
def people(serve, target):
    def respond(call):
        if b"-plan" in call.body:
            return Reply({"error": call.body.decode()}, status=422 if b"ref" in call.body else 500)
        return Reply({"id": f"r{len(server.calls)}"}, status=201)

    def push(rows, fields=None, **arguments):
        server.calls.clear()
        usual = {"key": "id", "name": "people", "remote_id": "id", "on_error": "continue"}
        fields = {"method": "POST", "resource_path": "/people", "max_retries": 0} | (fields or {})
        with server.connection(**fields) as connection:
            return connection.push(rows, state=target.url, **usual | CHANGES | arguments)

    push.server = server = serve(respond)
    return push


def own_table(target, start):
    [name] = (name for name in target.tables() if name.startswith(f"_rest_connector_{start}_"))
    return name


def set_address(target, address):
    target.execute(f"UPDATE {own_table(target, 'push')} SET address = '{address}'")


def check_stored(people, target):
    with open_state(target.url, "people", writing=False) as state:
        state.claim("https://crm.example/v1", "people", ["id"], writing=False)
        failed = [(state.key_values(entry.key), entry.outcome) for entry in state.failed()]
        assert failed == [({"id": 4}, "unknown"), ({"id": 3}, "rejected")]
        [entry] = state.get([state.key_text({"id": "two"})])
        assert entry.remote_id == "r2"
        assert entry.columns == ("day", "id", "nested", "nested.a", "nested.b")
    set_address(target, digest(f"{people.server.url.removeprefix('http://')}/people"))
    result = people(STORED)
    assert (result.unchanged, result.rejected, result.unknown) == (2, 1, 1)
    assert len(people.server.calls) == 1


def test_a_push_state_in_the_current_format(people, target):
    people(STORED)
    # The server's port is another in each run.
    set_address(target, digest("crm.example/v1/people"))
    save_if_asked(target, 1, "push")
    check_stored(people, target)


def test_a_push_state_of_format_1_opens(people, target):
    restore(target, 1, "push")
    check_stored(people, target)
    assert push_names(target.url) == ["people"]


def test_a_newer_push_state_is_refused(people, target):
    people([{"id": 1}])
    target.execute(f"UPDATE {own_table(target, 'push')} SET format = 2")
    with pytest.raises(ConfigError, match="newer version"):
        people([{"id": 2}])
    assert people.server.calls == []


def test_a_push_state_holds_no_values(people, target):
    people([*STORED, {"id": 5, "note": "private-note"}])
    stored = str([target.table(name) for name in target.tables()])
    assert "-plan" not in stored and "private-note" not in stored


def test_a_push_state_has_one_path_and_key(people):
    rows = [{"id": 1, "mail": "a"}]
    people(rows)
    for other in ({"fields": {"resource_path": "/pets"}}, {"key": "mail"}):
        with pytest.raises(ConfigError, match="belongs to") as caught:
            people(rows, **other)
        assert "name" in caught.value.hint
    same = {"resource_path": "people/", "query_params": {"api_key": "another-key"}}
    assert people(rows, same).unchanged == 1


def test_a_push_that_got_nowhere_may_change_its_path(people):
    people([STORED[2]], {"resource_path": "/poeple"})
    assert people([{"id": 3}]).created == 1


def test_a_dry_push_creates_nothing(people, target):
    assert people([{"id": 1}], dry_run=True).created == 1
    assert not target.tables() if target.engine == "postgresql" else not os.path.exists(target.path)


def test_a_second_push_of_a_name_is_refused(people, target):
    with open_state(target.url, "people"):
        with pytest.raises(ConfigError, match="people is already running"):
            people([{"id": 1}])
        assert people([{"id": 1}], name="crm.others").created == 1
        with people.server.connection() as connection:
            assert connection.sync(target.url, table="people").inserted == 1


def test_threads_record_every_outcome(people):
    rows = [{"id": n} for n in range(60)]
    assert people(rows, {"concurrency": 8}).created == 60
    assert people(rows).unchanged == 60


def test_a_rejection_ends_with_its_row(people, target):
    people([{"id": 1}])
    assert people([{"id": 1, "plan": "refused-plan"}, STORED[2]]).rejected == 2
    assert people([{"id": 1}]).ok and people.server.calls == []
    with open_state(target.url, "people", writing=False) as state:
        assert state.counts() == {"accepted": 1, "rejected": 0, "unknown": 0}


def test_a_forgotten_push_starts_afresh(people, target):
    people([{"id": 1}])
    with open_state(target.url, "people") as state:
        state.forget()
    assert people([{"id": 1}], {"resource_path": "/pets"}).created == 1
