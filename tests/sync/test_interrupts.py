"""An interrupt ends a run as one, whatever a driver makes of the exception."""

import contextlib
import signal
import sys

import pytest

from rest_connector.read import steps
from rest_connector.sync import staging
from rest_connector.sync.destinations.database import Database
from tests.cli.running import run
from tests.sync.targets import ids, on_one_target


def swallow(database, number):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(number)


def crash(database, number):
    swallow(database, number)
    raise RuntimeError("Query interrupted")


def refuse(database, number):
    swallow(database, number)
    raise database.errors[0]("a callback failed")


@pytest.mark.parametrize("driver", [swallow, crash, refuse])
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_that_a_driver_hides(api, target, monkeypatch, driver, number, code):
    api.sync(ids(1, 2))
    api.rows, has_rows = ids(3, 8), Database.has_rows

    def interrupted(database, *arguments):
        with database.translating_errors():
            driver(database, number)
        return has_rows(database, *arguments)

    command = ["sync", f"{api.server.url}/items", target.url, "-t", "items", "--mode", "append"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Database, "has_rows", interrupted)
            ended = run(*command)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert (ended.exit_code, ended.stderr.strip()) == (code, "Interrupted.")
    assert target.column("id") == [1, 2]
    api.server.calls.clear()
    assert run(*command).exit_code == 0
    assert (target.column("id"), api.pages()) == (list(range(1, 9)), [])


@on_one_target
@pytest.mark.parametrize("line", range(24))
def test_an_interrupt_between_commits_doubles_no_rows(api, target, monkeypatch, line):
    monkeypatch.setattr(steps, "_BYTES_AHEAD", 1)
    monkeypatch.setattr(staging, "_MOST_SECONDS", 60)
    lines = iter(range(-line, 10**6))

    def interrupt(frame, event, argument):
        if not frame.f_code.co_qualname.startswith("Pending.") or len(api.server.calls) < 12:
            return None
        if event == "line" and not next(lines):
            raise KeyboardInterrupt
        return interrupt

    before = sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            api.sync(ids(1, 40), primary_key=None)
    finally:
        sys.settrace(before)
    assert api.sync(primary_key=None).resumed
    assert target.column("id") == list(range(1, 41))
