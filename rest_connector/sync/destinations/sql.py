"""The `Destination` for any SQL database: state, stage and table share one connection."""

import contextlib
import copy
import json
import struct
from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination, StagedRows
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.load import Loader
from rest_connector.sync.state import OWN_PREFIX, State, digest
from rest_connector.table import Batch

_FORMAT = 1

_STATE = f"{OWN_PREFIX}_state"
_SIZE = struct.Struct("<Q")
_CODEC = pa.Codec("lz4")


class SqlStateStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._key = database.fold_case(database.name)
        self._state = database.qualified(_STATE)
        self._stage_name = f"{OWN_PREFIX}_stage_{digest(self._key)[:16]}"
        self._stage = database.qualified(self._stage_name)

    def create(self) -> None:
        with self._database.ddl_transaction():
            if not self._database.columns(_STATE):
                self._database.run(
                    f"CREATE TABLE {self._state} "
                    "(table_name TEXT PRIMARY KEY, format INTEGER NOT NULL, state TEXT NOT NULL)"
                )

    def read(self) -> State:
        database = self._database
        sql = f"SELECT format, state FROM {self._state} WHERE table_name = $1"
        if not database.columns(_STATE) or not (found := database.rows(sql, self._key)):
            return State()
        [(version, state)] = found
        if not isinstance(version, int) or version > _FORMAT:
            raise ConfigError(
                f"The sync state of {database.name} has format {version}, from a newer version of "
                f"rest-connector; this one reads format {_FORMAT}.",
                hint="Upgrade rest-connector.",
                kind="state",
            )
        try:
            return msgspec.convert(json.loads(state), State)
        except (ValueError, TypeError, msgspec.ValidationError):
            raise ConfigError(
                f"The sync state of {database.name} is damaged.",
                hint=f"Delete its row from {_STATE} to start over.",
                kind="state",
            ) from None

    def write(self, state: State, *, drop_stage: bool = False) -> None:
        database = self._database
        values = self._key, _FORMAT, json.dumps(msgspec.to_builtins(state))
        update = f"UPDATE {self._state} SET format = $2, state = $3 WHERE table_name = $1"
        # The state alone is one change, and needs no transaction.
        with database.transaction() if drop_stage else contextlib.nullcontext():
            if not database.run(update, *values):
                database.run(f"INSERT INTO {self._state} VALUES ($1, $2, $3)", *values)
            if drop_stage:
                database.run(f"DROP TABLE IF EXISTS {self._stage}")

    def stage(self, first: int, batches: Sequence[Batch], state: State) -> None:
        with self._database.transaction():
            if not first:
                self.trim_stage(0)
            for number, batch in enumerate(batches, first):
                self._database.insert(self._stage, self._pieces(number, batch))
            self.write(state)

    def trim_stage(self, count: int) -> bool:
        database, stage = self._database, self._stage
        with database.transaction():
            if not count:
                key = ", PRIMARY KEY (batch, piece)" if database.needs_indexes else ""
                columns = f"batch BIGINT, piece BIGINT, content {database.blob_type}{key}"
                database.run(f"DROP TABLE IF EXISTS {stage}")
                database.run(f"CREATE TABLE {stage} ({columns})")
                return True
            if not database.columns(self._stage_name):
                return False
            database.run(f"DELETE FROM {stage} WHERE batch >= $1", count)
            return database.rows(f"SELECT count(*) FROM {stage} WHERE piece = 0") == [(count,)]

    def staged(self, count: int) -> Iterator[Batch]:
        sql = f"SELECT piece, content FROM {self._stage} WHERE batch = $1"
        for number in range(count):
            content = b"".join(piece for _, piece in sorted(self._database.rows(sql, number)))
            try:
                [size] = _SIZE.unpack_from(content)
                batch = Batch.from_bytes(_CODEC.decompress(content[_SIZE.size :], size))
            except (struct.error, OSError, ValueError, MemoryError):
                raise ConfigError(
                    f"The stored pages of {self._database.name} are damaged.",
                    hint="Run the sync again.",
                    kind="state",
                ) from None
            yield batch

    def _pieces(self, number: int, batch: Batch) -> pa.Table:
        plain, size = batch.to_bytes(), self._database.piece_size
        content = _SIZE.pack(len(plain)) + _CODEC.compress(plain, asbytes=True)
        pieces = [content[at : at + size] for at in range(0, len(content), size)]
        count = len(pieces)
        return pa.table({"batch": [number] * count, "piece": range(count), "content": pieces})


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
