"""Where a sync puts its rows: the `Destination` protocol, and the targets that implement it.

A new destination is one class in a module here, and one row in `_TARGETS`. It is opened with
`(location, table, writing, closing)`, and `closing` is an ExitStack for whatever it must close.
Nothing here assumes SQL. For a SQL database, subclass `sql.SqlDestination`.
"""

import contextlib
import pkgutil
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import install_hint, listed
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations.interrupts import keeping_interrupts
from rest_connector.sync.state import OWN_PREFIX, LastRun, State, StoredChild, StoredParent
from rest_connector.table import Batch, Schema

# By scheme: the class, the library that it needs, the extra for that, and a sample location.
_TARGETS = {
    "sqlite": ("sqlite:SqliteDestination", "sqlite3", None, "/file.db"),
    "duckdb": ("duckdb:DuckdbDestination", "duckdb", "duckdb", "/file.duckdb"),
    "postgresql": ("postgres:PostgresDestination", "psycopg", "postgres", "host/database"),
    "dlt": ("dlt:DltDestination", "dlt", "dlt", "destination/dataset"),
}
_ALIASES = {"postgres": "postgresql"}


class Unavailable(RestConnectorError):
    """The destination failed, but not because of the rows, so the stage is kept.

    `kind` is "memory" if it ran out of memory.
    """


class ReadParents(NamedTuple):
    """The parents of a read with `parent` or for_each.

    `table` is the job's `parent`, or None for for_each. `key` maps each `_parent_<key>` column to
    its column in that table. `read()` gives the parents that were read to their end, with or
    without rows: none for a sample, nor one that got an error status.
    `living()` gives all of `table` that aren't deleted, read or
    not. `is_whole` says that no parent was left unread.

    The batches have the columns that a parent adds to its rows, by the read's names, and may
    repeat a parent. They are text unless `dtypes` has a say, so fit them to the table's columns.
    There are no batches if select or exclude leaves out all such columns of for_each.

    `to_store()` gives the rows that replace `Destination.stored_parents()`. If None, those stay.
    """

    table: str | None
    key: dict[str, str]
    is_whole: bool
    read: Callable[[], Iterator[pa.RecordBatch]]
    living: Callable[[], Iterator[pa.RecordBatch]]
    to_store: Callable[[], Iterator[StoredParent]] | None


class StagedRows(NamedTuple):
    """A complete read. `check_names` raises if dtypes or explode names a column that it lacks.

    `check_shaping` does so for the other arguments, given the columns that the table has.
    """

    schema: Schema
    batches: Callable[[], Iterator[Batch]]
    check_names: Callable[[Schema], None]
    check_shaping: Callable[[Schema, Sequence[str]], None]
    parents: ReadParents | None = None
    # The rows that it lacks are missing, if their incremental field is within `span`.
    is_whole: bool = False
    span: tuple[str | None, str | None] = (None, None)


class Destination(Protocol):
    """One table of a target, with its sync state and its stage of numbered batches.

    Each change is atomic. If it was opened for writing, it is locked against other runs.
    """

    name: str

    def mask_with(self, redactor: Redactor) -> None:
        """The database's messages quote rows, which may echo a secret, and long ones are cut."""

    def check(self, job: SyncJob) -> None:
        """Raises, before the read, if the target couldn't load this job."""

    def exists(self) -> bool: ...

    def count_rows(self) -> int:
        """Asked only of a table that exists."""

    def stored_rows(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        """The table's rows by the read's names, with exact values, less those flagged as deleted.

        A table that doesn't exist has none. They can serve as for_each.
        """

    def stored_items(self, child: StoredChild) -> Iterator[dict[str, Any]]:
        """The same for a table of `children`. Its own columns' names start with the list's."""

    def stored_parents(self) -> Iterator[StoredParent]:
        """What the latest load stored of each parent."""

    def query(self, sql: str) -> Generator[Any, None, None]:
        """See query.py. After its first chunk, it no longer needs the destination."""

    def synced_tables(self) -> list[str]:
        """The names of all tables of the target that have a state or a run."""

    def runs(self, count: int, kind: str = "sync", outcome: str | None = None) -> list[LastRun]:
        """The latest runs, newest first."""

    def write_run(self, run: LastRun) -> None:
        """Adds the run to the history and numbers it, or updates it if it was unfinished."""

    def prepare(self) -> None:
        """Called before the first change."""

    def read_state(self) -> State: ...

    def write_state(self, state: State, *, drop_stage: bool = False) -> None: ...

    def stage(self, first: int, batches: Sequence[Batch], state: State) -> None:
        """Stores batches, numbered from `first`, with the state. 0 replaces any old stage."""

    def trim_stage(self, count: int) -> bool:
        """Keeps only the first `count` batches, and tells whether they are all there."""

    def staged(self, count: int) -> Iterator[Batch]: ...

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        """Loads the rows, stores `state` and its `last_run`, and drops the stage: all, or none.

        The state that it stores and returns also has the table's columns and the run's counts.
        """

    def flush(self) -> None:
        """Does the slow part of closing now."""


@contextlib.contextmanager
def open_destination(target: Any, table: Any, *, writing: bool = True) -> Iterator[Destination]:
    """With `writing`, holds the table's lock. Without, creates nothing."""
    scheme, location = parse_target(target)
    check_table_name(table)
    name, library, extra, _ = _TARGETS[scheme]
    with keeping_interrupts(), contextlib.ExitStack() as closing:
        try:
            destination = pkgutil.resolve_name(f"{__package__}.{name}")
        except ImportError:
            hint = extra and install_hint(extra)
            raise ConfigError(f"This target needs the library {library}.", hint=hint) from None
        yield destination(location, table.strip(), writing, closing)


def parse_target(target: Any) -> tuple[str, str]:
    """The scheme, and what follows its `://`."""
    # SQLAlchemy's URLs may name a driver, as in postgresql+psycopg. It is ignored.
    found = isinstance(target, str) and re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", target, re.S)
    scheme = _ALIASES.get(found[1].lower(), found[1].lower()) if found else ""
    if not found or scheme not in _TARGETS:
        examples = listed(f"{known}://{location}" for known, (*_, location) in _TARGETS.items())
        raise ConfigError(f"target must be {examples}.")
    return scheme, found[2]


def check_takes_sql(target: Any, argument: str) -> None:
    """A push needs transactions for its state, and SQL of its own for a query."""
    if isinstance(target, str) and target.strip().lower().startswith("dlt://"):
        raise ConfigError(
            f"{argument} can't use a dlt:// target.",
            hint="A push keeps its `state`, and runs its `query`, in SQLite, DuckDB or PostgreSQL.",
        )


def check_table_name(table: Any) -> None:
    if not isinstance(table, str) or not table.strip() or not table.isprintable():
        raise ConfigError("table must be a name, such as orders.")
    if table.lower().rpartition(".")[2].startswith(OWN_PREFIX):
        raise ConfigError(f"table can't start with {OWN_PREFIX}: those tables hold the progress.")
