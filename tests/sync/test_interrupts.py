"""An interrupt ends a run as one, whatever a driver makes of the exception."""

import contextlib
import signal

import pytest

from rest_connector.sync.destinations.database import Database
from tests.cli.running import run
from tests.sync.targets import ids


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
