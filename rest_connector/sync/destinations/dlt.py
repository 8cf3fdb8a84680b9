"""Any destination of dlt. The load is worked out in a temporary SQLite file, and dlt sends it.

1. Pages are staged in that file. The stored rows that the read may touch are copied there too.
2. The usual load runs on the copy, and triggers note which rows it changes or removes.
3. dlt merges those by `ID`, with hard deletes, or replaces the tables.
4. A last load stores the state, and with it the mark.

Tables don't commit together. After a stop before step 4, the next run reads from the old mark and
finds in its copy whatever did arrive. A plain append knows such rows by the prefix of their ids.
"""

import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from copy import deepcopy
from itertools import islice
from typing import Any

import filelock
import pyarrow as pa
from msgspec.structs import replace

from rest_connector.errors import ConfigError
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.children import delete_orphans
from rest_connector.sync.column_types import NULL, TEXT, SqlType, fitted, kind_of
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.destinations.database import lower_ascii
from rest_connector.sync.destinations.dlt_copy import Copy, Kinds
from rest_connector.sync.destinations.dlt_dataset import ID, Among, Change, Dataset, Row
from rest_connector.sync.destinations.dlt_state import Stored, packed, unpacked
from rest_connector.sync.destinations.runs_table import RUNS_SCHEMA, RUNS_TABLE, as_row, as_run
from rest_connector.sync.destinations.sql import STATE_TABLE
from rest_connector.sync.destinations.stored_rows import item_columns, record_value
from rest_connector.sync.load import Loader
from rest_connector.sync.schema_changes import RETYPE_HINT
from rest_connector.sync.state import (
    LastRun,
    State,
    StoredChild,
    StoredColumn,
    StoredParent,
    digest,
)
from rest_connector.sync.tombstones import column_as_text

# With more keys than this, one pass over the table is quicker than asking for them.
_MOST_KEYS = 20_000
# Only these are compared as they are spelled.
_KEY_KINDS = (SqlType("integer"), TEXT)
# The part of the state that describes the tables, and not how far the reads have come.
_SHAPE = ("columns", "children", "made_by_sync", "final_names", "parent_columns", "has_flags")


class DltDestination(Copy):
    def __init__(self, location: str, table: str, writing: bool, closing: ExitStack) -> None:
        if "." in table:
            raise ConfigError("table takes no schema with dlt: the target names the dataset.")
        super().__init__(Dataset(location, closing), table, closing)
        self._state_table = f"{STATE_TABLE}_{digest(self.name.lower())[:16]}"
        try:
            if writing:
                closing.enter_context(self._dataset.lock(self._state_table).acquire(timeout=0))
        except filelock.Timeout:
            raise self._busy_error() from None
        self._stored = self._fetch_stored() or Stored(table)
        self.runs_key = self._stored.runs_key or self.name
        is_same = lower_ascii(table) == lower_ascii(self._stored.name)
        if not is_same and (writing or table != self.name):
            detail = f"dlt would load both {table} and {self._stored.name} into {self.name}."
            raise ConfigError(detail, hint="Choose another `table`.")

    def mask_with(self, redactor: Redactor) -> None:
        super().mask_with(redactor)
        self._dataset.redactor.parent = redactor

    def check(self, job: SyncJob) -> None:
        super().check(job)
        tables = self._stored.tables
        names = [name for table, kinds in tables.items() for name in (table, *kinds)]
        # Under another convention, a table would seem gone, or two columns become one.
        if tables and not (self.name in tables and all(map(self._dataset.keeps, names))):
            raise ConfigError(
                f"The table {self.name} was loaded under another naming convention of dlt.",
                hint="Set dlt's schema.naming as it was, or choose another `table`.",
            )
        self._check_is_ours(self.name)

    def _check_is_ours(self, table: str) -> None:
        if table not in self._stored.tables and self._dataset.has(table):
            detail = f"The dataset has a table {table} that this sync didn't make."
            raise ConfigError(detail, hint="Drop or rename it, or choose another `table`.")

    def exists(self) -> bool:
        return self._dataset.has(self.name)

    def count_rows(self) -> int:
        return self._dataset.count(self.name)

    def stored_rows(self, limit: int | None = None) -> Iterator[Row]:
        state = self._stored.state
        rows = islice(self._records(self.name, state.columns), limit)
        return (row for row in rows if not (state.has_flags and row.get(DELETED_AT)))

    def stored_items(self, child: StoredChild) -> Iterator[Row]:
        return self._records(child.table, item_columns(child))

    def _records(self, table: str, known: Mapping[str, StoredColumn]) -> Iterator[Row]:
        names = {stored.column: name for name, stored in known.items()}
        ours = self._stored.tables.get(table)
        for row in self.read(table):
            # A parent may be a table that no sync made.
            kinds = ours or {name: kind_of(pa.scalar(value).type) for name, value in row.items()}
            yield {names.get(n, n): record_value(row.get(n.lower()), kinds[n]) for n in kinds}

    def stored_parents(self) -> Iterator[StoredParent]:
        return iter(self._stored.parents)

    def query(self, sql: str) -> Generator[Any, None, None]:
        raise ConfigError("query can't run on a dlt:// target.")

    def synced_tables(self) -> list[str]:
        return sorted({row["table_name"] for row in self.read(RUNS_TABLE)})

    def runs(self, count: int, kind: str = "sync", outcome: str | None = None) -> list[LastRun]:
        found = map(as_run, self.read(RUNS_TABLE, ("table_name", [self.runs_key])))
        # A run that failed on its last load may have two rows, and the failure counts.
        in_order = sorted(found, key=lambda run: (-run.number, run.outcome == "failed"))
        runs = {run.number: run for run in in_order if run.kind == kind}
        return [run for run in runs.values() if outcome in (None, run.outcome)][:count]

    def write_run(self, run: LastRun) -> None:
        """Only a run that has ended gets a row. That of a complete load came with its state."""
        last = self._stored.state.last_run or LastRun("", "")
        run.number = run.number or 1 + max(one.number for one in [last, *self.runs(1, run.kind)])
        if run.outcome != "unfinished" and run.number != last.number:
            self._dataset.load([self._run_change(run)])

    def _run_change(self, run: LastRun) -> Change:
        row = pa.Table.from_pylist([as_row(self.runs_key, run)], RUNS_SCHEMA)
        return Change(RUNS_TABLE, [row.append_column(ID, [[uuid.uuid4().hex]])], "append")

    def read_state(self) -> State:
        return deepcopy(self._stored.state)

    def write_state(self, state: State, *, drop_stage: bool = False) -> None:
        """Without a lasting stage, only the end of a plain append is worth a load."""
        if self._stored.state.unreported and not state.unreported and not drop_stage:
            self._store(state=replace(self._stored.state, unreported=None))

    def _fetch_stored(self) -> Stored | None:
        return unpacked(self.read(self._state_table), self._state_table, self.name)

    def _store(self, *more: Change, **fields: Any) -> None:
        stored = replace(self._stored, **fields)
        self._dataset.load([Change(self._state_table, [packed(stored)]), *more])
        self._stored = stored

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        old, loaded = self._stored, deepcopy(state)
        before = old.tables if self.exists() else {}
        replaces = not before or bool(job.replaces and rows.schema.rows)
        prefix = f"{old.loads + 1}-"
        with self.transaction():
            among = self._rows_to_copy(job, rows, state) if before else {}
            for name, kinds in before.items():
                self.for_table(name).fetch(kinds, among.get(name), prefix)
            loaded.record_load(rows.schema.rows, Loader(job, self, rows, loaded).run())
            delete_orphans(self, loaded)
        tables, keys = self._tables_after(loaded, before)
        if job.mode == "append":
            keys[self.name] = []
        if (now := self._fetch_stored()) and now.loads != old.loads:
            raise ConfigError(f"Another sync has loaded {self.name} meanwhile.", kind="busy")
        is_kept = bool(before) and not _retypes(before, tables)
        if not (is_kept or replaces):
            detail = f"A column of {self.name} would change its type, which this target forbids."
            raise ConfigError(detail, hint=RETYPE_HINT, kind="value")
        for name in () if is_kept else old.tables:
            self._dataset.drop(name)
        if tables != old.tables or not is_kept or state.unreported:
            # Whatever comes of the load, the next run must know the columns that it may have made.
            shape = {name: getattr(loaded, name) for name in _SHAPE}
            shaped = replace(old.state if is_kept else State(), **shape)
            self._store(state=shaped, tables=tables, is_unfinished=True)
        how = "replace" if replaces else "merge"
        prefix = prefix if state.unreported else ""
        self._dataset.load(
            Change(name, self.for_table(name).changes(kinds, keys[name], prefix, replaces), how)
            for name, kinds in tables.items()
            if replaces or self.for_table(name).has_changes() or not self._dataset.has(name)
        )
        to_store = rows.parents and rows.parents.to_store
        parents = list(to_store()) if to_store else old.parents
        assert loaded.last_run
        run = self._run_change(loaded.last_run)
        self._store(run, state=loaded, parents=parents, loads=old.loads + 1, is_unfinished=False)
        return loaded

    def _rows_to_copy(self, job: SyncJob, rows: StagedRows, state: State) -> dict[str, Among]:
        """By table, the rows that the load may touch. For any other table, that is all."""
        stored, has_rows = self._stored, rows.schema.rows
        stamps_all = job.load.loaded_at and LOADED_AT not in stored.tables[self.name]
        if job.parent or rows.is_whole or stored.is_unfinished or stamps_all:
            return {}
        if job.replaces and not has_rows:
            return {}
        if job.replaces or state.unreported or not has_rows:
            return dict.fromkeys(stored.tables, (ID, []))
        name = (job.key[0] if job.mode == "merge" else job.field) or ""
        known = {self.name: state.columns} | {c.table: c.key for c in state.children.values()}
        kind = state.columns[name].kind if all(name in one for one in known.values()) else None
        if not kind or kind not in _KEY_KINDS or name not in rows.schema.arrow.names:
            return {}
        values: set[Any] = set()
        for batch in rows.batches():
            try:
                values.update(fitted(column_as_text(job, rows.schema, batch, name), kind).tolist())
            except ValueError:
                return {}
            if len(values) > _MOST_KEYS or None in values:
                return {}
        return {table: (columns[name].column, list(values)) for table, columns in known.items()}

    def _tables_after(
        self, state: State, before: dict[str, Kinds]
    ) -> tuple[dict[str, Kinds], dict[str, list[str]]]:
        """By table, its columns and its key."""
        known, tables = {self.name: [*state.columns.values()]}, {}
        keys = {self.name: [state.columns[n].column for n in state.key if n in state.columns]}
        for child in state.children.values():
            known[child.table] = [*item_columns(child).values()]
            keys[child.table] = [*(one.column for one in child.key.values()), "_index"]
        for name in filter(self.columns, known):
            self._check_is_ours(name)
            tables[name] = self.for_table(name).settle(known[name], keys[name], before.get(name))
        return tables, keys


def _retypes(old: dict[str, Kinds], new: dict[str, Kinds]) -> bool:
    return any(
        kind not in (NULL, new[table][column])
        for table in old.keys() & new.keys()
        for column, kind in old[table].items()
    )
