"""The `Destination` for any SQL database: state, stage and table share one connection."""

import contextlib
import copy

from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations.base import Destination, StagedRows
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.destinations.state_store import SqlStateStore
from rest_connector.sync.load import Loader
from rest_connector.sync.state import State


class SqlDestination(Destination):
    def __init__(
        self,
        database: type[Database],
        location: str,
        table: str,
        writing: bool,
        closing: contextlib.ExitStack,
    ) -> None:
        self._database = database(closing)
        with self._database.translating_errors():
            self._database.open(location, table, writing)
        self.name, self.store = self._database.name, SqlStateStore(self._database)

    def exists(self) -> bool:
        return bool(self._database.columns(self.name))

    def has_rows(self) -> bool:
        return self.exists() and self._database.has_rows()

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        def attempt() -> State:
            loaded = copy.deepcopy(state)
            inserted, updated = Loader(job, self._database, rows, loaded).run()
            loaded.record_load(rows.schema.rows, inserted, updated)
            self.store.write(loaded, drop_stage=True)
            return loaded

        return self._database.run_load(attempt, len(rows.schema.arrow))

    def flush(self) -> None:
        self._database.flush()
