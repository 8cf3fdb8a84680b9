"""Runs that are killed, that overlap, or that someone reads beside."""

import contextlib
import json
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rest_connector import ConfigError
from tests.cli.running import run
from tests.sync.targets import ids
from tests.sync.victim import started

MODES = {
    "replace": {},
    "append": {"mode": "append"},
    "merge": {"primary_key": "id", "incremental_field": "id", "incremental_param": "since"},
}
every_mode = pytest.mark.parametrize("mode", MODES)


@pytest.fixture(scope="module")
def victim():
    if not hasattr(os, "fork"):
        pytest.skip("needs fork and SIGKILL")
    with started() as ask:

        def sync(api, target, arguments, step=0, delay=0):
            order = {"url": api.server.url, "target": target.url, "arguments": arguments}
            return ask(**order, step=step, delay=delay)

        yield sync


@every_mode
def test_a_run_killed_at_twenty_moments_ends_as_an_undisturbed_one(api, target, victim, mode):
    old, new = ids(1, 4, v=1), [*ids(3, 19, v=2), {"id": 20, "v": 2.5, "added": "x"}]
    calm, *killed = runs = [MODES[mode] | {"table": f"run_{number}"} for number in range(21)]
    # An open connection saves DuckDB from closing its file after each statement.
    with contextlib.closing(target.connect()):
        for arguments in runs:
            api.sync(old, **arguments)
    api.rows, before = new, target.table(calm["table"])
    steps = int(victim(api, target, calm))
    after = target.table(calm["table"])
    moments, asked, outcomes = random.Random(mode), [], set()
    for number, arguments in enumerate(killed):
        api.server.calls.clear()
        # One in each twentieth of the run, so that no stage of it is spared.
        step = min(steps, 1 + int((number + moments.random()) * steps / 20))
        assert victim(api, target, arguments, step, moments.choice([0, 0.001])) == "killed"
        asked.append(len(api.server.calls))
    with contextlib.closing(target.connect()):
        states = target.select("SELECT table_name, state FROM _rest_connector_state")
        states = dict(zip(states["table_name"], map(json.loads, states["state"]), strict=True))
        for arguments, pages in zip(killed, asked, strict=True):
            state = states[table := arguments["table"]]
            is_loaded = state["last_run"]["read"] == len(new)
            assert target.table(table) == (after if is_loaded else before)
            # Only its very last statement ends an append. To run it after that is to append again.
            if mode != "append" or not is_loaded or state["unreported"]:
                outcomes.add(api.sync(**arguments).resumed)
                assert is_loaded or pages + len(api.pages()) <= 9 + 5
            assert target.table(table) == after
    assert outcomes == {False, True}


@every_mode
def test_a_reader_never_sees_part_of_a_load(api, target, mode):
    """The reader is a thread, since DuckDB lets only one process open a file."""
    api.size = 1000
    api.sync(ids(1, 3000, v=1), **MODES[mode])
    sql = "SELECT count(*), CAST(sum(v) AS BIGINT) FROM items"
    seen, done = set(), threading.Event()

    def watch(connection):
        while True:
            is_last = done.wait(0.001)
            [(count, total)] = connection.execute(sql).fetchall()
            seen.add((count, total))
            if is_last:
                return

    with contextlib.closing(target.connect()) as connection, ThreadPoolExecutor(1) as pool:
        seen.add((3000, 3000.0))
        load = pool.submit(api.sync, ids(1001, 13_000, v=2.5), **MODES[mode])
        load.add_done_callback(lambda _: done.set())
        watch(connection)
        load.result()
    after = {"replace": (12_000, 30_000), "append": (15_000, 33_000), "merge": (13_000, 31_000)}
    assert seen == {(3000, 3000), after[mode]}


def test_a_second_run_on_a_table_is_refused_and_one_on_another_isnt(api, target):
    inside, go_on = threading.Event(), threading.Event()

    def hold(call):
        if not inside.is_set():
            inside.set()
            go_on.wait(120)

    api.rows, api.trouble = ids(1, 3), hold
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(api.sync)
        try:
            assert inside.wait(60)
            with pytest.raises(ConfigError, match="already running"):
                api.sync()
            command = ["sync", f"{api.server.url}/items", target.url, "--table", "items"]
            other = subprocess.run(
                [sys.executable, "-m", "rest_connector", *command], capture_output=True, text=True
            )
            assert "already running" in other.stderr
            assert ("only one process" in other.stderr) == (target.engine == "duckdb")
            assert api.sync(table="others").read == 3
            assert "running" in run("sync", "--status", target.url, "-t", "items").stdout
        finally:
            go_on.set()
    assert first.result().read == 3
    assert api.sync().read == 3
