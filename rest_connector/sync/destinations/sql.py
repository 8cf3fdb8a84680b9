"""The `Destination` for any SQL database.

One table holds the states of all syncs, and each stage is a table. They share one connection with
the synced table, so that one transaction can change all three.
"""

import copy
import json
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination, StagedRows
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.destinations.runs_table import RUNS_TABLE, RunsTable
from rest_connector.sync.destinations.stored_rows import item_columns, stored_rows
from rest_connector.sync.load import Loader
from rest_connector.sync.state import (
    FORMAT,
    OWN_PREFIX,
    LastRun,
    State,
    StoredChild,
    StoredParent,
    digest,
    migrated,
)
from rest_connector.table import Batch

STATE_TABLE = f"{OWN_PREFIX}_state"
_PARENTS = pa.schema({"parent": pa.string(), "mark": pa.string(), "digest": pa.int64()})
_SIZE = struct.Struct("<Q")
_CODEC = pa.Codec("lz4")


def newer_format(table: str, version: object, known: int = FORMAT) -> ConfigError:
    return ConfigError(
        f"The sync state of {table} has format {version}, from a newer version of "
        f"rest-connector; this one reads format {known}.",
        hint="Upgrade rest-connector.",
        kind="state",
    )


class SqlDestination(Database, Destination):
    def __init__(self, location: str, table: str, writing: bool, closing: ExitStack) -> None:
        super().__init__(closing)
        with self.translating_errors():
            self.open(location, table, writing)
        self._key = self.fold_case(self.name)
        # The name that runs are listed under.
        self.runs_key = self._key
        self._stage_name = f"{OWN_PREFIX}_stage_{digest(self._key)[:16]}"
        self._parents_name = f"{OWN_PREFIX}_parents_{digest(self._key)[:16]}"
        self._stage = self.qualified(self._stage_name)
        self._state_name = self._find_state_table()

    @property
    def _state(self) -> str:
        return self.qualified(self._state_name)

    def check(self, job: SyncJob) -> None:
        """Most databases can load any job."""

    def exists(self) -> bool:
        return bool(self.columns(self.name))

    def prepare(self) -> None:
        with self.transaction():
            if not self.columns(self._state_name):
                self.run(
                    f"CREATE TABLE {self._state} "
                    "(table_name TEXT PRIMARY KEY, format INTEGER NOT NULL, state TEXT NOT NULL)"
                )
            self._runs = RunsTable(self, self._find_runs_table(), self.runs_key)
            self._runs.create()

    def count_rows(self) -> int:
        return int(self.rows(f"SELECT count(*) FROM {self.table}")[0][0])

    def stored_rows(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        return stored_rows(self, self.read_state().columns, limit)

    def stored_items(self, child: StoredChild) -> Iterator[dict[str, Any]]:
        return stored_rows(self.for_table(child.table), item_columns(child))

    def stored_parents(self) -> Iterator[StoredParent]:
        if self.columns(self._parents_name):
            for batch in self.stream(f"SELECT * FROM {self.qualified(self._parents_name)}"):
                yield from map(StoredParent, *batch.to_pydict().values())

    def synced_tables(self) -> list[str]:
        names = set()
        for prefix, table, schema in self._shared_tables():
            sql = f"SELECT DISTINCT table_name FROM {prefix}{quoted(table)}"
            sql += " WHERE kind = 'sync'" if table.startswith(RUNS_TABLE) else ""
            names |= {f"{schema}.{name}" if schema else name for (name,) in self.rows(sql)}
        return sorted(names)

    def own_tables(self) -> list[str]:
        """The names of the readable tables that rest-connector keeps in this schema."""
        found, here = self._tables_like(f"{OWN_PREFIX}%"), self.fold_case(self.prefix)
        return [name for prefix, name, _ in found if self.fold_case(prefix) == here]

    def runs(self, count: int, kind: str = "sync", outcome: str | None = None) -> list[LastRun]:
        runs = [
            run
            for prefix, table, _ in self._shared_tables()
            if table.startswith(RUNS_TABLE)
            and self.fold_case(prefix) == self.fold_case(self.prefix)
            for run in RunsTable(self, table, self.runs_key).latest(count, kind, outcome)
        ]
        return sorted(runs, key=lambda run: (run.started, run.number), reverse=True)[:count]

    def write_run(self, run: LastRun) -> None:
        with self.transaction():
            self._runs.write(run)

    def read_state(self) -> State:
        sql = f"SELECT format, state FROM {self._state} WHERE table_name = $1"
        if not self.columns(self._state_name) or not (found := self.rows(sql, self._key)):
            return State()
        [(version, state)] = found
        if not isinstance(version, int) or version > FORMAT:
            raise newer_format(self.name, version)
        try:
            return migrated(msgspec.convert(json.loads(state), State), version)
        except (ValueError, TypeError, msgspec.ValidationError):
            raise ConfigError(
                f"The sync state of {self.name} is damaged.",
                hint=f"Delete its row from {self._state_name} to start over.",
                kind="state",
            ) from None

    def write_state(self, state: State, *, drop_stage: bool = False) -> None:
        values = self._key, FORMAT, json.dumps(msgspec.to_builtins(state))
        update = f"UPDATE {self._state} SET format = $2, state = $3 WHERE table_name = $1"
        # The state alone is one change, and needs no transaction.
        with self.transaction() if drop_stage else nullcontext():
            if not self.run(update, *values):
                self.run(f"INSERT INTO {self._state} VALUES ($1, $2, $3)", *values)
            if drop_stage:
                self.run(f"DROP TABLE IF EXISTS {self._stage}")

    def stage(self, first: int, batches: Sequence[Batch], state: State) -> None:
        with self.transaction():
            if not first:
                self.trim_stage(0)
            for number, batch in enumerate(batches, first):
                self.insert(self._stage, self._pieces(number, batch))
            self.write_state(state)

    def trim_stage(self, count: int) -> bool:
        with self.transaction():
            if not count:
                key = ", PRIMARY KEY (batch, piece)" if self.needs_indexes else ""
                columns = f"batch BIGINT, piece BIGINT, content {self.blob_type}{key}"
                self.run(f"DROP TABLE IF EXISTS {self._stage}")
                self.run(f"CREATE TABLE {self._stage} ({columns})")
                return True
            if not self.columns(self._stage_name):
                return False
            self.run(f"DELETE FROM {self._stage} WHERE batch >= $1", count)
            return self.rows(f"SELECT count(*) FROM {self._stage} WHERE piece = 0") == [(count,)]

    def staged(self, count: int) -> Iterator[Batch]:
        sql = f"SELECT piece, content FROM {self._stage} WHERE batch = $1"
        for number in range(count):
            content = b"".join(piece for _, piece in sorted(self.rows(sql, number)))
            try:
                [size] = _SIZE.unpack_from(content)
                batch = Batch.from_bytes(_CODEC.decompress(content[_SIZE.size :], size))
            except (struct.error, OSError, ValueError, MemoryError):
                raise ConfigError(
                    f"The stored pages of {self.name} are damaged.",
                    hint="Run the sync again.",
                    kind="state",
                ) from None
            yield batch

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        loaded = copy.deepcopy(state)
        with self.transaction():
            counts = Loader(job, self, rows, loaded).run()
            loaded.record_load(rows.schema.rows, counts)
            if rows.parents and rows.parents.to_store:
                self._store_parents(rows.parents.to_store())
            self.write_state(loaded, drop_stage=True)
            assert loaded.last_run is not None
            self.write_run(loaded.last_run)
        return loaded

    def _store_parents(self, parents: Iterator[StoredParent]) -> None:
        table = self.qualified(self._parents_name)
        if self.columns(self._parents_name):
            self.run(f"DELETE FROM {table}")
        else:
            # PostgreSQL refuses to delete from a published table without a key.
            key = "PRIMARY KEY" if self.needs_indexes else ""
            self.run(f"CREATE TABLE {table} (parent TEXT {key}, mark TEXT, digest BIGINT)")
        while some := list(islice(parents, 10_000)):
            self.insert(table, pa.table(list(zip(*some, strict=True)), schema=_PARENTS))

    def _find_state_table(self) -> str:
        return STATE_TABLE

    def _find_runs_table(self) -> str:
        return RUNS_TABLE

    def _shared_tables(self) -> list[tuple[str, str, str | None]]:
        """Readable tables of states or runs: prefix, name, and the schema unless the default."""
        return [
            (prefix, name, schema)
            for prefix, name, schema in self._tables_like(f"{OWN_PREFIX}%")
            if re.fullmatch(rf"({STATE_TABLE}|{RUNS_TABLE})(_[0-9a-f]{{16}})?", name)
        ]

    def _tables_like(self, pattern: str) -> list[tuple[str, str, str | None]]:
        found = self.rows(
            "SELECT table_catalog, table_schema, table_name, "
            "nullif(table_schema, current_schema()) FROM information_schema.tables "
            "WHERE table_catalog = current_database() AND table_name LIKE $1",
            pattern,
        )
        return [(f"{quoted(db)}.{quoted(at)}.", name, other) for db, at, name, other in found]

    def _pieces(self, number: int, batch: Batch) -> pa.Table:
        plain, size = batch.to_bytes(), self.piece_size
        content = _SIZE.pack(len(plain)) + _CODEC.compress(plain, asbytes=True)
        pieces = [content[at : at + size] for at in range(0, len(content), size)]
        count = len(pieces)
        return pa.table({"batch": [number] * count, "piece": range(count), "content": pieces})
