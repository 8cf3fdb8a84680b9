"""What a target remembers of one table's sync. A change here is a change of the stored format."""

import datetime
from typing import Any

import msgspec

from rest_connector.sync.destinations import SqlType, StateStore, opened


class Placed(msgspec.Struct):
    """Where a read's column goes. `kind` is None for a column that the user made."""

    column: str
    kind: SqlType | None = None


class StoredWatermark(msgspec.Struct):
    """`source` is the digest of the settings for which the mark holds."""

    text: str
    is_number: bool
    source: str
    start: str | None = None


class StagedRead(msgspec.Struct):
    """A read under way: `checkpoint` goes on after the first `batches` of the stage."""

    settings: str
    batches: int = 0
    rows: int = 0
    checkpoint: dict[str, Any] | None = None
    # The server's time when the read began, in seconds since 1970.
    began: float | None = None
    # Runs in a row in which the server failed on this very position.
    stalls: int = 0


class LastRun(msgspec.Struct):
    mode: str
    started: str
    outcome: str = "unfinished"
    ended: str | None = None
    read: int = 0
    inserted: int = 0
    updated: int = 0
    error: str | None = None


class State(msgspec.Struct):
    columns: dict[str, Placed] = msgspec.field(default_factory=dict)
    made_by_sync: bool = False
    mark: StoredWatermark | None = None
    progress: StagedRead | None = None
    last_run: LastRun | None = None
    # The settings' digest of an append that is loaded, until its run is about to return.
    unreported: str | None = None

    @classmethod
    def read(cls, books: StateStore) -> "State":
        try:
            return msgspec.convert(books.read() or {}, cls)
        except msgspec.ValidationError:
            raise books.damaged() from None

    def write(self, books: StateStore) -> None:
        books.write(msgspec.to_builtins(self))


def status(target: str, table: str) -> dict[str, Any]:
    """Plain data. It changes nothing, and takes no lock."""
    with opened(target, table, writing=False) as database:
        state = State.read(StateStore(database))
    return {
        "mark": state.mark and state.mark.text,
        "last_run": msgspec.to_builtins(state.last_run),
        "stored_rows": state.progress.rows if state.progress else 0,
        "renamed": {name: p.column for name, p in state.columns.items() if name != p.column},
    }


def now() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
