"""A journalled write can be run again, even after a kill."""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from rest_connector import ConfigError, Connection, WriteError
from tests.loopback import Reply, columns, hang_up, numbered
from tests.writing.test_outcomes import letters

FIXTURE = Path(__file__).parents[2] / "fixtures" / "journal-1.sqlite"
KEYED = {"idempotency_header": "Idempotency-Key"}


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "write.journal"


def troubled(call):
    """Refuses row 2, and drops the connection on row 3."""
    return {2: Reply(status=400), 3: hang_up}.get(call.json["n"], {"id": call.json["n"] * 10})


@pytest.mark.parametrize(
    ("fields", "again", "expected"),
    [
        ({}, [2], "AAUA"),
        (KEYED, [2, 3], "AAAA"),
        ({"idempotent": True}, [2, 3], "AAAA"),
        ({"method": "PUT"}, [2, 3], "AAAA"),
        ({"method": "PUT", "idempotent": False}, [2], "AAUA"),
    ],
)
@pytest.mark.parametrize("given", [list, iter])
def test_a_rerun_sends_only_what_is_safe(serve, journal, fields, again, expected, given):
    server = serve(troubled)
    connection = server.connection(**{"method": "POST", "max_retries": 0} | fields)
    first = connection.write(given(numbered(1, 4)), on_error="continue", journal=journal)
    assert letters(first) == "ARUA"
    server.script = {}
    result = connection.write(given(numbered(1, 4)), on_error="continue", journal=journal)
    assert ([call.json["n"] for call in server.calls[4:]], letters(result)) == (again, expected)
    assert columns(result.outcomes)["response.id"] == [10, None, None, 40]


def test_a_doubtful_batch_is_repeated_as_it_was_whatever_the_new_size(serve, journal):
    server = serve(lambda call: hang_up if call.number == 2 else {})
    connection = server.connection(
        method="POST", send_mode="batch", batch_size=3, max_retries=0, **KEYED
    )
    with pytest.raises(WriteError):
        connection.write(numbered(1, 9), journal=journal)
    assert connection.replace(batch_size=2).write(iter(numbered(1, 9)), journal=journal).ok
    _, lost, again, *rest = server.calls
    assert (again.body, again.headers["Idempotency-Key"]) == (
        lost.body,
        lost.headers["Idempotency-Key"],
    )
    assert [call.json for call in rest] == [numbered(7, 8), numbered(9, 9)]


def test_a_doubt_outlasts_a_refused_repeat(serve, journal):
    server = serve(lambda call: [hang_up, Reply(status=401), {}][call.number - 1])
    connection = server.connection(method="POST", max_retries=0, **KEYED)
    runs = [connection.write(numbered(1, 1), on_error="continue", journal=journal) for _ in "123"]
    assert list(map(letters, runs)) == ["U", "U", "A"]
    assert len({call.headers["Idempotency-Key"] for call in server.calls}) == 1


def test_a_doubtful_put_never_overwrites_a_later_one(serve, journal):
    server = serve(troubled)
    connection = server.connection(method="PUT", resource_path="/{{id}}", max_retries=0)
    rows = [{"id": 1, "n": 3}, {"id": 1, "n": 4}]
    for _ in range(2):
        assert letters(connection.write(rows, on_error="continue", journal=journal)) == "UA"
    assert len(server.calls) == 2


def test_unknown_rows_do_not_hold_up_the_rest_but_still_raise(serve, journal):
    connection = serve(troubled).connection(method="POST")
    for expected in ("UN", "UA"):
        with pytest.raises(WriteError, match="unknown outcome") as caught:
            connection.write(numbered(3, 4), journal=journal)
        assert letters(caught.value.result) == expected


def test_a_rerun_that_stops_early_knows_what_went_before(serve, journal):
    server = serve(lambda call: Reply(status=400 if call.json[0]["c0"] == 0 else 201))
    connection = server.connection(method="POST", send_mode="batch")
    rows = [{f"c{column}": n for column in range(500)} for n in range(500)]
    connection.write(rows, on_error="continue", journal=journal)
    with pytest.raises(WriteError) as caught:
        connection.write(rows, journal=journal)
    assert letters(caught.value.result) == "R" * 100 + "A" * 400


@pytest.mark.parametrize(
    "other", [numbered(1, 2), numbered(1, 4), numbered(1, 3)[::-1], [*numbered(1, 2), {"n": 9}]]
)
@pytest.mark.parametrize("first", [list, iter])
@pytest.mark.parametrize("second", [list, iter])
def test_other_rows_need_a_new_journal(sink, journal, other, first, second):
    sink.connection(method="POST").write(first(numbered(1, 3)), journal=journal)
    with pytest.raises(ConfigError, match="new journal"):
        sink.connection(method="POST").write(second(other), journal=journal)
    assert len(sink.calls) == 3


def test_a_new_secret_keeps_the_journal_and_a_new_url_does_not(sink, journal):
    connection = sink.connection(method="POST", query_params={"api_key": "old"})
    connection.write(numbered(1, 1), journal=journal)
    assert (
        connection.replace(query_params={"api_key": "new"})
        .write(numbered(1, 1), journal=journal)
        .ok
    )
    with pytest.raises(ConfigError, match="another method, URL"):
        connection.replace(resource_path="/other").write(numbered(1, 1), journal=journal)
    assert len(sink.calls) == 1


def test_a_dry_run_shows_what_remains_and_records_nothing(serve, journal):
    connection = serve(troubled).connection(method="POST")
    connection.write(numbered(1, 2), dry_run=True, journal=journal)
    assert not journal.exists()
    connection.write(numbered(1, 2), on_error="continue", journal=journal)
    before = journal.read_bytes()
    result = connection.write(numbered(1, 2), dry_run=True, journal=journal)
    assert [request.text for request in result.requests] == ['{"n":2}']
    assert journal.read_bytes() == before


def test_a_journal_serves_one_write_at_a_time(sink, journal):
    def rows():
        with pytest.raises(ConfigError, match="in use"):
            sink.connection(method="POST").write(numbered(1, 1), journal=journal)
        yield {"n": 1}

    assert sink.connection(method="POST").write(rows(), journal=journal).accepted == 1


@pytest.mark.parametrize("is_database", [False, True])
def test_another_file_is_left_alone(sink, journal, is_database):
    journal.write_text("" if is_database else "id,name\n" * 50)
    if is_database:
        with contextlib.closing(sqlite3.connect(journal)) as database:
            database.execute("CREATE TABLE mine (a)")
    before = journal.read_bytes()
    with pytest.raises(ConfigError, match="isn't a journal"):
        sink.connection(method="POST").write(numbered(1, 1), journal=journal)
    assert (journal.read_bytes(), sink.calls) == (before, [])


def test_format_version_1_opens_and_a_newer_one_is_refused(journal):
    shutil.copy(FIXTURE, journal)
    connection = Connection(
        base_url="http://127.0.0.1:47311", resource_path="/items", method="POST"
    )
    result = connection.write(numbered(1, 4), dry_run=True, journal=journal)
    assert (letters(result), [request.text for request in result.requests]) == ("ANUA", ['{"n":2}'])
    assert columns(result.outcomes)["response.id"] == [10, None, None, 40]
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ConfigError, match="version 2, from a newer"):
        connection.write(numbered(1, 4), dry_run=True, journal=journal)


# Imports once, then forks a writer for each line of input and says when it has ended.
WRITERS = """
import json, os, sys
from rest_connector import Connection
import rest_connector.write

for line in sys.stdin:
    fields, count, journal = json.loads(line)
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        Connection(**fields).write([{"n": n} for n in range(count)], journal=journal)
        os._exit(0)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    print("ended", flush=True)
"""


class Store:
    """Honours keys. `arrived` is set on the request number `signal_at`."""

    def __init__(self, signal_at):
        self.effects, self.arrived = Counter(), threading.Event()
        self._keys, self._lock, self._to_come = set(), threading.Lock(), signal_at

    def __call__(self, call):
        key = call.headers["Idempotency-Key"]
        with self._lock:
            if key is None or key not in self._keys:
                self.effects.update(row["n"] for row in call.json)
            self._keys.add(key)
            self._to_come -= 1
            if not self._to_come:
                self.arrived.set()
        return {}


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, waitid and SIGKILL")
@pytest.mark.parametrize("keyed", [False, True])
def test_killed_at_20_moments(serve, tmp_path, keyed):
    chance, server, doubts = random.Random(4711), serve({}), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", WRITERS], **pipes) as writers:
        for moment in range(20):
            size, width = chance.choice([1, 3]), chance.choice([1, 1, 4])
            count, journal = 16 * size, str(tmp_path / f"{moment}.journal")
            fields = {"base_url": server.url, "resource_path": f"/{moment}", "method": "POST"}
            fields |= {"send_mode": "batch", "batch_size": size, "concurrency": width}
            fields |= KEYED if keyed else {}
            store = Store(chance.randint(1, 10))
            # A request of the writer that was killed before may still be on its way.
            server.script = lambda call, s=store, path=f"/{moment}": (
                s(call) if call.path == path else {}
            )
            print(json.dumps([fields, count, journal]), file=writers.stdin, flush=True)
            writer = int(writers.stdout.readline())
            assert store.arrived.wait(60)
            time.sleep(chance.choice([0, chance.uniform(0, 0.003)]))
            os.kill(writer, signal.SIGKILL)
            assert writers.stdout.readline() == "ended\n"

            with Connection(**fields) as connection:
                doubts += connection.write(
                    numbered(0, count - 1), dry_run=True, journal=journal
                ).unknown
                result = connection.write(
                    numbered(0, count - 1), on_error="continue", journal=journal
                )
            assert set(store.effects.values()) == {1}
            unknown = {n for n, letter in enumerate(letters(result)) if letter == "U"}
            assert set(range(count)) - set(store.effects) <= unknown
            assert result.accepted + len(unknown) == count
            assert len(unknown) <= (0 if keyed else width * size)
    assert doubts > 0


def test_a_journal_needs_no_json_functions(serve, journal, monkeypatch):
    """They are optional in SQLite before 3.38."""
    connect = sqlite3.connect

    def without_json(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("CREATE TEMP TABLE json_each (hidden)")
        return db

    monkeypatch.setattr(sqlite3, "connect", without_json)
    server = serve(lambda call: Reply(status=400) if call.number in (1, 3) else {})
    for size in (2, 5, 5):
        connection = server.connection(method="POST", send_mode="batch", batch_size=size)
        connection.write(numbered(1, 7), journal=journal, on_error="continue")
    sent = [[row["n"] for row in call.json] for call in server.calls]
    assert sent == [[1, 2], [3, 4], [5, 6], [7], [1, 2, 5, 6]]
