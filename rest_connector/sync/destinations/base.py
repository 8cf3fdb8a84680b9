"""What a sync needs from any destination. Nothing here assumes SQL."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from rest_connector.errors import RestConnectorError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.state import State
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
