"""What a target remembers of one table's sync. A change here is a change of the stored format."""

import datetime
import hashlib
import time
from typing import Any, NamedTuple

import msgspec

from rest_connector.sync.column_types import SqlType

FORMAT = 2
# Starts the name of every table and index that sync makes for itself.
OWN_PREFIX = "_rest_connector"


class StoredColumn(msgspec.Struct):
    """Where a read's column goes. `kind` is None for a column that the user made."""

    column: str
    kind: SqlType | None = None


class StoredChild(msgspec.Struct):
    """The table of a list whose own name is `path`. `key` goes by the parent's names."""

    table: str
    path: str
    key: dict[str, StoredColumn] = msgspec.field(default_factory=dict)
    columns: dict[str, StoredColumn] = msgspec.field(default_factory=dict)
    final_names: dict[str, str] = msgspec.field(default_factory=dict)


class StoredWatermark(msgspec.Struct):
    """`source` is the digest of the settings for which the watermark is valid."""

    text: str
    is_number: bool
    source: str
    start: str | None = None
    # The digest from filters.py, which leaves out less than `source`, and decides if it is there.
    filters: str | None = None
    # Each parent has its own in a side table, and `filters` leaves out the rows of for_each.
    per_parent: bool = False
    # With deleted_field, the digest of the filters less the shaping and `children`.
    feed: str | None = None


class StoredRecords(msgspec.Struct):
    """Where the records were found. `source` is the digest of the settings at that time."""

    source: str
    format: str
    path: str
    names: list[str]
    had_rows: bool = True


class StoredPaging(msgspec.Struct):
    """What pagination="auto" proved. `settings` is the digest of those for which it is valid."""

    settings: str
    fields: dict[str, Any]
    start: dict[str, str | None]


class StoredParent(NamedTuple):
    """A row of the side table of parents. `id` is a digest of what tells the parent apart."""

    id: str
    mark: str | None
    digest: int | None


class StoredParents(msgspec.Struct):
    """The digests of the settings under which every parent's rows were loaded."""

    settings: str
    filters: str


class StagedRead(msgspec.Struct):
    """An unfinished read. `checkpoint` resumes it after the first `batches` of the stage."""

    settings: str
    batches: int = 0
    rows: int = 0
    checkpoint: dict[str, Any] | None = None
    # The server's time when the read began, in seconds since 1970.
    began: float | None = None
    # Runs in a row in which the server failed on this very position.
    stalls: int = 0
    filters: str | None = None
    # This machine's time when the latest page was staged.
    staged_at: float | None = None
    # And when the read began, for a job that is stored before any page tells the server's time.
    started: float | None = None
    records: StoredRecords | None = None
    # It was resumed after so long that it can't show which rows are missing.
    is_old: bool = False


class LastRun(msgspec.Struct):
    """`outcome` is unfinished, complete, failed or skipped."""

    mode: str
    started: str
    outcome: str = "unfinished"
    ended: str | None = None
    read: int = 0
    inserted: int = 0
    updated: int = 0
    error: str | None = None
    # The part of `updated` that had the same values already.
    unchanged: int = 0
    deleted: int = 0
    schema_changes: list[str] = msgspec.field(default_factory=list)
    mark: str | None = None
    kind: str = "sync"
    # Counts a table's runs from 1. It is 0 until the run has a row in the target.
    number: int = 0


class Counts(msgspec.Struct):
    """What a load did. `LastRun` has the same fields."""

    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    schema_changes: list[str] = msgspec.field(default_factory=list)


class State(msgspec.Struct):
    columns: dict[str, StoredColumn] = msgspec.field(default_factory=dict)
    made_by_sync: bool = False
    watermark: StoredWatermark | None = msgspec.field(default=None, name="mark")
    progress: StagedRead | None = None
    last_run: LastRun | None = None
    # The settings' digest of a plain append that is committed, until sync() returns its result.
    unreported: str | None = None
    paging: StoredPaging | None = None
    # In the last read a page looked full, and no paging was found.
    unproved_full_page: bool = False
    unreported_filters: str | None = None
    records: StoredRecords | None = None
    # The name of each for_each column. None if the table was loaded under format 1.
    parent_columns: dict[str, str] | None = None
    # The digest of the settings under which the rows came as lines: CSV or JSON Lines.
    lines_source: str | None = None
    # Under rename or column_names, each column's own name and its final one.
    final_names: dict[str, str] | None = None
    # For each list in pivot, the key that was found to hold its names.
    pivot_keys: dict[str, str] | None = None
    # The primary key of the latest load, by the read's names.
    key: list[str] = msgspec.field(default_factory=list)
    parents: StoredParents | None = None
    # When the last read without the watermark began, in seconds since 1970.
    full_read_at: float | None = None
    # The digest of the filters of the last run with `missing`.
    row_filters: str | None = None
    # Without an incremental field, the earliest start and the latest until of the table's loads.
    span: tuple[str | None, str | None] | None = None
    # The column _deleted_at is that of missing="flag".
    has_flags: bool = False
    # By the final name of each list.
    children: dict[str, StoredChild] = msgspec.field(default_factory=dict)

    def record_load(self, read: int, counts: Counts) -> None:
        run = self.last_run
        assert run is not None
        run.outcome, run.ended = "complete", now()
        self.last_run = msgspec.structs.replace(run, read=read, **msgspec.structs.asdict(counts))


def migrated(state: State, version: int) -> State:
    """Format 1 has a part of today's keys, with the same meanings. The others start empty."""
    if version == 1 and state.progress:
        # It doesn't say when the pages were staged, so their week begins now.
        state.progress.staged_at = time.time()
    return state


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def now() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
