"""Any destination of dlt. The load is worked out in a temporary SQLite file, and dlt sends it.

1. Pages are staged in that file. The stored rows that the read may touch are copied there too.
2. The usual load runs on the copy, and triggers note which rows it changes or removes.
3. dlt merges those by `ID`, with hard deletes, or replaces the tables.
4. A last load stores the state, and with it the mark.

Tables don't commit together. After a stop before step 4, the next run reads from the old mark and
finds in its copy whatever did arrive. A plain append knows such rows by the prefix of their ids.
"""

import base64
import contextlib
import json
import pickle
import tempfile
import uuid
import zlib
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import Any

import filelock
import msgspec
import pyarrow as pa
from msgspec.structs import replace

from rest_connector.errors import ConfigError
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT, parent_key_column
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.children import delete_orphans
from rest_connector.sync.column_types import NULL, TEXT, SqlType, fitted, kind_of
from rest_connector.sync.destinations import Destination, StagedRows
from rest_connector.sync.destinations.dlt_copy import Copy, Table
from rest_connector.sync.destinations.dlt_dataset import DELETED, ID, Change, Dataset
from rest_connector.sync.destinations.runs_table import RUNS_TABLE
from rest_connector.sync.destinations.sql import STATE_TABLE, newer_format
from rest_connector.sync.destinations.stored_rows import record_value
from rest_connector.sync.schema_changes import RETYPE_HINT
from rest_connector.sync.state import (
    FORMAT,
    LastRun,
    State,
    StoredChild,
    StoredColumn,
    StoredParent,
    digest,
)
from rest_connector.sync.tombstones import column_as_text
from rest_connector.table import Batch

# With more keys than this, one pass over the table is quicker than asking for them.
_MOST_KEYS = 20_000
# Redshift's text holds 64 KB.
_PIECE = 60_000
_INTEGER, _INSTANT = SqlType("integer"), SqlType("instant")
# The part of the state that describes the tables, and not how far the reads have come.
_SHAPE = ("columns", "children", "made_by_sync", "final_names", "parent_columns", "has_flags")


class _Stored(msgspec.Struct):
    """What the destination keeps of a sync. `loads` counts the complete ones."""

    name: str
    format: int = FORMAT
    loads: int = 0
    # A load has begun, so some of `tables`, or some rows of a plain append, may be there or not.
    is_unfinished: bool = False
    state: State = msgspec.field(default_factory=State)
    tables: dict[str, Table] = msgspec.field(default_factory=dict)
    parents: list[StoredParent] = msgspec.field(default_factory=list)


class DltDestination(Destination):
    def __init__(self, location: str, table: str, writing: bool, closing: contextlib.ExitStack):
        if "." in table:
            raise ConfigError("table takes no schema with dlt: the target names the dataset.")
        self._dataset = dataset = Dataset(location, closing)
        self._table, self._is_writing = dataset.table_name_for(table), writing
        self._state_table = f"{STATE_TABLE}_{digest(self._table.lower())[:16]}"
        if writing:
            self._lock(table, closing)
        self._stored = self._fetch_stored() or _Stored(table)
        self.name = self._stored.name
        folder = closing.enter_context(tempfile.TemporaryDirectory())
        self._copy = copy = Copy(f"{folder}/copy.db", self.name, True, closing)
        if copy.fold_case(self.name) != copy.fold_case(table):
            detail = f"dlt would load both {table} and {self.name} into {self._table}."
            raise ConfigError(detail, hint="Choose another `table`.")
        copy.second_digits = dataset.second_digits
        copy.prepare()
        self._has_runs = False
        self._recorded: set[int] = set()

    def _lock(self, table: str, closing: contextlib.ExitStack) -> None:
        try:
            closing.enter_context(self._dataset.lock(self._state_table).acquire(timeout=0))
        except filelock.Timeout:
            detail = f"Another sync is already running on the table {table}."
            raise ConfigError(detail, kind="busy") from None

    def mask_with(self, redactor: Redactor) -> None:
        self._dataset.redactor.parent = redactor
        self._copy.mask_with(redactor)

    def check(self, job: SyncJob) -> None:
        self._copy.check(job)
        self._check_is_ours(self.name, self._table)
        self._check_naming()

    def _check_naming(self) -> None:
        """Under another convention, a table would seem gone, or two columns become one."""
        for own, table in self._stored.tables.items():
            names = [table.name, *(name for name, _ in table.columns.values())]
            has_moved = own == self.name and self._dataset.table_name_for(own) != table.name
            if has_moved or not all(map(self._dataset.keeps, names)):
                raise ConfigError(
                    f"The table {table.name} was loaded under another naming convention of dlt.",
                    hint="Set dlt's schema.naming as it was, or choose another `table`.",
                )

    def _check_is_ours(self, name: str, table: str) -> None:
        if name not in self._stored.tables and self._dataset.has(table):
            raise ConfigError(
                f"The dataset has a table {table} that this sync didn't make.",
                hint="Drop or rename it, or choose another `table`.",
            )

    def exists(self) -> bool:
        return self._dataset.has(self._table)

    def has_rows(self) -> bool:
        return any(True for _ in self._records(self.name, {}, 1))

    def count_rows(self) -> int:
        return self._dataset.count(self._table)

    def stored_rows(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        state = self._stored.state
        rows = islice(self._records(self.name, state.columns, limit), limit)
        return (row for row in rows if not (state.has_flags and row.get(DELETED_AT)))

    def stored_items(self, child: StoredChild) -> Iterator[dict[str, Any]]:
        key = {parent_key_column(name): column for name, column in child.key.items()}
        own = {f"{child.path}.{name}": column for name, column in child.columns.items()}
        return self._records(child.table, own | key)

    def _records(
        self, name: str, known: dict[str, StoredColumn], limit: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Through a file, so that a slow caller doesn't keep dlt's turn."""
        table = self._stored.tables.get(name) or Table(self._table, {})
        names = {stored.column: own for own, stored in known.items()}
        with tempfile.TemporaryFile() as file:
            self._dataset.read(table.name, lambda chunk: pickle.dump(chunk, file), limit=limit)
            end = file.tell()
            file.seek(0)
            while file.tell() < end:
                chunk = pickle.load(file)
                columns = table.columns or {
                    n: (n, kind_of(pa.array(chunk[n]).type)) for n in chunk.keys() - {ID, DELETED}
                }
                zoned = {theirs.lower() for theirs, kind in columns.values() if kind == _INSTANT}
                for theirs in zoned & chunk.keys():
                    # A session may give times in its own zone.
                    chunk[theirs] = pa.array(chunk[theirs], pa.timestamp("us", "UTC")).to_pylist()
                for values in zip(*chunk.values(), strict=True):
                    row = dict(zip(chunk, values, strict=True))
                    yield {
                        names.get(ours, ours): record_value(row.get(theirs.lower()), kind)
                        for ours, (theirs, kind) in columns.items()
                    }

    def stored_parents(self) -> Iterator[StoredParent]:
        return iter(self._stored.parents)

    def query(self, sql: str) -> Generator[Any, None, None]:
        raise ConfigError("query can't run on a dlt:// target.")

    def synced_tables(self) -> list[str]:
        names: set[str] = set()
        self._dataset.read(RUNS_TABLE, lambda chunk: names.update(chunk["table_name"]))
        return sorted(names)

    def runs(self, count: int, kind: str = "sync", outcome: str | None = None) -> list[LastRun]:
        def take(chunk: dict[str, Sequence[Any]]) -> None:
            names = [column.name for column in self._copy.columns(RUNS_TABLE)]
            places = ", ".join(f"${n + 1}" for n in range(len(names)))
            for row in zip(*(chunk[name] for name in names), strict=True):
                # A run that failed on its last load may have two rows.
                clash = "REPLACE" if row[names.index("outcome")] == "failed" else "IGNORE"
                self._copy.run(f"INSERT OR {clash} INTO {RUNS_TABLE} VALUES ({places})", *row)

        if not self._has_runs:
            self._dataset.read(RUNS_TABLE, take, ("table_name", [self._copy.runs_key]))
            self._has_runs = True
        return self._copy.runs(count, kind, outcome)

    def write_run(self, run: LastRun) -> None:
        """Only a run that has ended gets a row."""
        earlier = self.runs(1, run.kind)
        last = self._stored.state.last_run
        run.number = run.number or 1 + max(r.number for r in [*earlier, last or run])
        if run.outcome != "unfinished" and run.number not in self._recorded:
            self._dataset.load([self._run_change(run)])

    def _run_change(self, run: LastRun) -> Change:
        copy = self._copy
        copy.run(f"DELETE FROM {RUNS_TABLE}")
        copy.write_run(run)
        [row] = copy.stream(f"SELECT * FROM {RUNS_TABLE}")
        cells = {c.name: fitted(row[c.name], c.kind) for c in copy.columns(RUNS_TABLE)}
        return Change(RUNS_TABLE, [pa.table(cells | {ID: [uuid.uuid4().hex]})], "append")

    def prepare(self) -> None:
        """dlt makes the dataset with the first load."""

    def read_state(self) -> State:
        state = msgspec.convert(msgspec.to_builtins(self._stored.state), State)
        if not self._is_writing and (table := self._stored.tables.get(self.name)):
            for stored in state.columns.values():
                stored.column = table.columns[stored.column][0]
        return state

    def write_state(self, state: State, *, drop_stage: bool = False) -> None:
        """Without a lasting stage, only the end of a plain append is worth a load."""
        if self._stored.state.unreported and not state.unreported and not drop_stage:
            self._store(replace(self._stored, state=replace(self._stored.state, unreported=None)))

    def stage(self, first: int, batches: Sequence[Batch], state: State) -> None:
        self._copy.stage(first, batches, state)

    def staged(self, count: int) -> Iterator[Batch]:
        return self._copy.staged(count)

    def trim_stage(self, count: int) -> bool:
        return self._copy.trim_stage(count)

    def flush(self) -> None:
        """dlt has nothing left to write."""

    def _fetch_stored(self) -> _Stored | None:
        pieces: dict[str, str] = {}
        self._dataset.read(
            self._state_table, lambda c: pieces.update(zip(c[ID], c["content"], strict=True))
        )
        if not pieces:
            return None
        try:
            # Pieces of an older, longer state may follow, and are ignored.
            packed = (base64.b64decode(pieces[str(n)]) for n in range(len(pieces)))
            found = json.loads(b"".join(map(zlib.decompressobj().decompress, packed)))
            if found["format"] > FORMAT:
                raise newer_format(found["name"], found["format"])
            return msgspec.convert(found, _Stored)
        except (ValueError, KeyError, zlib.error):
            hint = f"Drop it, and the table {self._table}, to start over."
            detail = f"The sync state in {self._state_table} is damaged."
            raise ConfigError(detail, hint=hint, kind="state") from None

    def _store(self, stored: _Stored, *more: Change) -> None:
        packed = zlib.compress(json.dumps(msgspec.to_builtins(stored)).encode())
        size = _PIECE // 4 * 3
        pieces = [packed[at : at + size] for at in range(0, len(packed), size)]
        content = [base64.b64encode(piece).decode() for piece in pieces]
        ids, flags = list(map(str, range(len(pieces)))), pa.nulls(len(pieces), pa.bool_())
        rows = pa.table({ID: ids, "content": content, DELETED: flags})
        self._dataset.load([Change(self._state_table, [rows]), *more])
        self._stored = stored

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        copy, old = self._copy, self._stored
        exists = self.exists()
        replaces = not exists or bool(job.replaces and rows.schema.rows)
        prefix, is_append = f"{old.loads + 1}-", bool(state.unreported)
        with copy.transaction():
            among = self._keys_to_copy(job, rows, state)
            for name, table in old.tables.items() if exists else ():
                copy.fetch(self._dataset, name, table, among.get(name), prefix)
        loaded = copy.load(job, rows, state)
        delete_orphans(copy, loaded)
        tables = self._tables_after(loaded, old.tables if exists else {})
        if (now := self._fetch_stored()) and now.loads != old.loads:
            raise ConfigError(f"Another sync has loaded {self.name} meanwhile.", kind="busy")
        is_kept = exists and not _retypes(old.tables, tables)
        if not (is_kept or replaces):
            detail = f"A column of {self.name} would change its type, which this target forbids."
            raise ConfigError(detail, hint=RETYPE_HINT, kind="value")
        if not is_kept:
            self._dataset.drop(table.name for table in old.tables.values())
        if tables != old.tables or not is_kept or is_append:
            # Whatever comes of the load, the next run must know the columns that it may have made.
            shape = {name: getattr(loaded, name) for name in _SHAPE}
            before = replace(old.state if is_kept else State(), **shape)
            self._store(replace(old, state=before, tables=tables, is_unfinished=True))
        keys = {child.table: [*(c.column for c in child.key.values()), "_index"]
                for child in loaded.children.values()}  # fmt: skip
        if job.mode != "append" and job.key and self.name in tables:
            keys[self.name] = [loaded.columns[n].column for n in job.key if n in loaded.columns]
        how = "replace" if replaces else "merge"
        self._dataset.load(
            Change(t.name, copy.changes(n, t, keys.get(n), prefix * is_append, replaces), how)
            for n, t in tables.items()
            if replaces or copy.has_changes(n) or not self._dataset.has(t.name)
        )
        parents = old.parents
        if rows.parents and rows.parents.to_store:
            parents = list(copy.stored_parents())
        assert loaded.last_run
        new = _Stored(self.name, FORMAT, old.loads + 1, False, loaded, tables, parents)
        self._store(new, self._run_change(loaded.last_run))
        self._recorded.add(loaded.last_run.number)
        return loaded

    def _keys_to_copy(
        self, job: SyncJob, rows: StagedRows, state: State
    ) -> dict[str, tuple[str, list[Any]]]:
        """By table, a column and the values of the rows that the load may touch. Else it is all."""
        tables = self._stored.tables
        if self.name not in tables or job.parent or rows.is_whole or self._stored.is_unfinished:
            return {}
        if job.load.loaded_at and LOADED_AT not in tables[self.name].columns:
            return {}
        if job.replaces and not rows.schema.rows:
            return {}
        if job.replaces or state.unreported or not rows.schema.rows:
            return dict.fromkeys(tables, (ID, []))
        name = (job.key[0] if job.mode == "merge" else job.field) or ""
        stored = state.columns.get(name)
        if not stored or not stored.kind or name not in rows.schema.arrow.names:
            return {}
        # Only these are compared as they are spelled.
        if stored.kind not in (_INTEGER, TEXT):
            return {}
        values: set[Any] = set()
        for batch in rows.batches():
            try:
                texts = column_as_text(job, rows.schema, batch, name)
                values.update(fitted(texts, stored.kind).to_pylist())
            except ValueError:
                return {}
            if len(values) > _MOST_KEYS or None in values:
                return {}
        columns = {self.name: stored.column}
        for child in state.children.values():
            if name not in child.key:
                return {}
            columns[child.table] = child.key[name].column
        return {n: (tables[n].columns[column][0], list(values)) for n, column in columns.items()}

    def _tables_after(self, state: State, old: dict[str, Table]) -> dict[str, Table]:
        """Names that were given once stay."""
        known = {self.name: [*state.columns.items()]}
        for child in state.children.values():
            key = [(column.column, column) for column in child.key.values()]
            known[child.table] = [*key, *child.columns.items()]
        tables: dict[str, Table] = {}
        name_for = self._dataset.name_for
        for name, stored in known.items():
            table = self._copy.for_table(name)
            if not (found := [column.name for column in table.columns(name)]):
                continue
            taken = [other.name for other in (*old.values(), *tables.values())]
            theirs = old[name].name if name in old else self._dataset.table_name_for(name, taken)
            self._check_is_ours(name, theirs)
            given = old[name].columns if name in old else {}
            names = {n: column for n, (column, _) in given.items()}
            # A name that dlt takes as it is comes first.
            wanted = {n: n for n in found} | {column.column: own for own, column in stored}
            for new, own in sorted(wanted.items(), key=lambda n: name_for(n[1]) != n[1]):
                if new not in names:
                    names[new] = name_for(own, [ID, DELETED, *names.values()])
            for own, column in stored:
                if column.kind and column.kind != given.get(column.column, ("", NULL))[1]:
                    is_key = own in (*state.key, *map(parent_key_column, state.key))
                    column.kind = table.lasting_kind(column.column, column.kind, is_key)
            kinds = {"_index": _INTEGER} | {column.column: column.kind for _, column in stored}
            tables[name] = Table(theirs, {n: (names[n], kinds.get(n) or _INSTANT) for n in found})
        return tables


def _retypes(old: dict[str, Table], new: dict[str, Table]) -> bool:
    return any(
        kind not in (NULL, new[name].columns[column][1])
        for name in old.keys() & new.keys()
        for column, (_, kind) in old[name].columns.items()
    )
