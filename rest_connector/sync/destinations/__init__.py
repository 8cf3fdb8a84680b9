"""Where a sync puts its rows. A new destination is one module here and one row in `registry.py`.

The module has `connect(location, table, writing, closing)`, which returns a `base.Destination`.
For a SQL database, subclass `database.Database` and let `sql.SqlDestination` do the rest.
"""

import contextlib
import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import listed
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.state import OWN_PREFIX, State
from rest_connector.table import Batch, Schema


class Unavailable(RestConnectorError):
    """The destination failed, but not because of the rows, so the stage is kept.

    `kind` is "memory" if it ran out of memory.
    """


class StagedRows(NamedTuple):
    """A complete read. `check_names` raises if dtypes or explode names a column that it lacks."""

    schema: Schema
    batches: Callable[[], Iterator[Batch]]
    check_names: Callable[[Schema], None]


class StateStore(Protocol):
    """One table's state and its stage of numbered batches. Each change is atomic."""

    def create(self) -> None:
        """Called before the first change."""

    def read(self) -> State: ...

    def write(self, state: State, *, drop_stage: bool = False) -> None: ...

    def stage(self, first: int, batches: Sequence[Batch], state: State) -> None:
        """Stores batches, numbered from `first`, with the state. 0 replaces any old stage."""

    def trim_stage(self, count: int) -> bool:
        """Keeps only the first `count` batches, and tells whether they are all there."""

    def staged(self, count: int) -> Iterator[Batch]: ...


class Destination(Protocol):
    """One table of a target, locked against other runs if it was opened for writing."""

    name: str
    store: StateStore

    def exists(self) -> bool: ...

    def has_rows(self) -> bool: ...

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        """Loads the rows, stores `state` and drops the stage: all of that, or none of it.

        The state that it stores and returns also has the table's columns and the run's counts.
        """

    def flush(self) -> None:
        """Does the slow part of closing now."""


class _Target(NamedTuple):
    """`module` is in this package. It needs `library`, which `extra` installs."""

    schemes: tuple[str, ...]
    example: str
    module: str
    library: str
    extra: str | None


_TARGETS = (
    _Target(("sqlite",), "/file.db", "sqlite", "sqlite3", None),
    _Target(("duckdb",), "/file.duckdb", "duckdb", "duckdb", "duckdb"),
    _Target(("postgresql", "postgres"), "host/database", "postgres", "psycopg", "postgres"),
)


@contextlib.contextmanager
def open_destination(target: Any, table: Any, *, writing: bool = True) -> Iterator[Destination]:
    """With `writing`, holds the table's lock. Without, creates nothing."""
    # SQLAlchemy's URLs may name a driver, as in postgresql+psycopg. It is ignored.
    found = isinstance(target, str) and re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", target, re.S)
    known = next((t for t in _TARGETS if found and found[1].lower() in t.schemes), None)
    if not found or not known:
        examples = listed(f"{t.schemes[0]}://{t.example}" for t in _TARGETS)
        raise ConfigError(f"target must be {examples}.")
    if not isinstance(table, str) or not table.strip() or not table.isprintable():
        raise ConfigError("table must be a name, such as orders.")
    if table.lower().rpartition(".")[2].startswith(OWN_PREFIX):
        raise ConfigError(f"table can't start with {OWN_PREFIX}: those tables hold the progress.")
    try:
        module = importlib.import_module(f"{__package__}.{known.module}")
    except ImportError:
        hint = known.extra and f'In a clone, run pip install ".[{known.extra}]".'
        raise ConfigError(f"This target needs the library {known.library}.", hint=hint) from None
    with contextlib.ExitStack() as closing:
        yield module.connect(found[2], table.strip(), writing, closing)
