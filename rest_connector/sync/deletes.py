"""Removes rows in a load's transaction: by tombstones, by a full read, and with their parents.

    Rows                                       Go
    of a key whose last record is a tombstone  always
    whose row in the `parent` table is gone    always
    that the read of their `parent` lacks      unless the sync is incremental, or an append
    that any other full read lacks             as `missing` says, within `max_delete`

Rows are removed only after the table's columns have changed, since DuckDB can't alter a table
that has lost rows in the same transaction.
"""

import datetime
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from rest_connector.delete_limit import check_max_delete
from rest_connector.errors import ConfigError
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import Column, SqlType, as_text
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.full_reads import is_within
from rest_connector.sync.key_table import KeyTable, in_table
from rest_connector.sync.state import OWN_PREFIX, State
from rest_connector.sync.tombstones import Tombstones

_VALUES, _RECORDS = f"{OWN_PREFIX}_values", f"{OWN_PREFIX}_records"
_COUNTS = f"{OWN_PREFIX}_counts"
_VALUES_A_STEP = 50_000


class Deletes:
    """A load takes `rows`. It calls `begin` once the columns are changed, passes the rows to
    `note` as it loads them, and then calls `finish`.
    """

    def __init__(self, job: SyncJob, database: Database, staged: StagedRows, state: State) -> None:
        self._job, self._database, self._staged, self._state = job, database, staged, state
        self._tombstones = tombstones = Tombstones(job, staged)
        if tombstones.count and job.key:
            self._order_records()
        self.rows, self.has_tombstones = tombstones.live_rows(state), bool(tombstones.count)
        self._has_begun = self._has_flags = False
        self._read: KeyTable | None = None
        self._rows_before = 0
        self._is_unflagged = "1 = 1"
        self._parents = staged.parents if job.parent else None
        self._mirrors_parents = bool(
            job.parent and not job.is_incremental and not job.deletes.missing
        )
        self._counted = ""

    def begin(self) -> None:
        job, database, state = self._job, self._database, self._state
        self._has_begun = True
        self._columns = {column.name: column for column in database.columns(database.name)}
        is_flagging = job.deletes.missing == "flag"
        is_theirs = any(stored.column == DELETED_AT for stored in state.columns.values())
        if is_flagging and is_theirs:
            raise ConfigError(
                f'The records have a field {DELETED_AT}, which missing="flag" would overwrite.',
                hint="Give it another name with `rename`, and sync into a new table.",
            )
        if is_flagging and DELETED_AT not in self._columns:
            column = Column(DELETED_AT, database.declared(SqlType("instant")), SqlType("instant"))
            database.run(f"ALTER TABLE {database.table} ADD COLUMN {DELETED_AT} {column.declared}")
            self._columns[DELETED_AT] = column
        state.has_flags = (state.has_flags or is_flagging) and DELETED_AT in self._columns
        if job.mode == "replace" and not job.full_refresh:
            self._clear_read_parents()
        if job.mode != "merge" or job.replaces:
            return
        self._is_unflagged = f"{DELETED_AT} IS NULL" if state.has_flags else "1 = 1"
        self._has_flags = state.has_flags and database.has_rows(f"{DELETED_AT} IS NOT NULL")
        if self._staged.is_whole or self._mirrors_parents:
            self._rows_before = self._count(self._is_unflagged)
        if (self._has_flags or self._rows_before) and (key := self._find(job.key)):
            self._read, self._key = KeyTable(database, "read", key), key

    def note(self, rows: pa.Table) -> None:
        """`rows` has the table's column names and types."""
        if self._read:
            self._read.add_fitted([rows[column.name] for column in self._key])

    def finish(self) -> int:
        """Counts the rows that were removed or flagged."""
        database = self._database
        if not database.columns(database.name):
            return 0
        if not self._has_begun:
            self.begin()
        deleted = self._delete_tombstoned() + self._delete_orphans()
        if self._read:
            was_read = self._read.has_row()
            if self._has_flags:
                self._flag(None, f"{DELETED_AT} IS NOT NULL AND {was_read}")
            if self._staged.is_whole or self._mirrors_parents:
                deleted += self._remove_missing(f"NOT {was_read}")
            self._read.drop()
        return self._count_lost() if self._counted else deleted

    def _clear_read_parents(self) -> None:
        """Without a merge, a parent's rows are replaced by deleting them first."""
        database, parents = self._database, self._parents
        if not parents or not (columns := self._find(list(parents.key))):
            return
        self._counted = ", ".join(quoted(column.name) for column in columns)
        database.run(
            f"CREATE TEMPORARY TABLE {_COUNTS} AS SELECT {self._counted}, count(*) AS n "
            f"FROM {database.table} GROUP BY {self._counted}"
        )
        if self._job.replaces:
            self._delete("1 = 1")
        elif read := self._parent_table(parents.read()):
            self._delete(read.has_row())
            read.drop()

    def _count_lost(self) -> int:
        """Such rows can't be told apart, so it counts how many fewer each parent has."""
        database, names = self._database, self._counted
        [(lost,)] = database.rows(
            f"SELECT sum(n) FROM (SELECT sum(n) AS n FROM (SELECT {names}, n FROM {_COUNTS} UNION "
            f"ALL SELECT {names}, -1 FROM {database.table}) AS every GROUP BY {names}) AS change "
            "WHERE n > 0"
        )
        database.run(f"DROP TABLE {_COUNTS}")
        return int(lost or 0)

    def _delete_orphans(self) -> int:
        parents = self._parents
        if not parents or (self._job.replaces and self.rows.schema.rows):
            return 0
        if not self._find(list(parents.key)):
            return 0
        if not (living := self._parent_table(parents.living())):
            return self._delete("1 = 1")
        deleted = self._delete(f"NOT {living.has_row()}")
        living.drop()
        return deleted

    def _parent_table(self, batches: Iterable[pa.RecordBatch]) -> KeyTable | None:
        """None if there is no parent, or if the table lacks their columns."""
        table = None
        for batch in batches:
            if not (columns := self._find(batch.schema.names)):
                break
            table = table or KeyTable(self._database, "parents", columns)
            table.add(list(map(as_text, batch.columns)))
        return table

    def _order_records(self) -> None:
        """Drops a key's records up to its last tombstone, unless that is its last record."""
        database = self._database
        names = [f"k{place}" for place in range(len(self._job.key))]
        types, key = ", ".join(f"{name} TEXT" for name in names), ", ".join(names)
        database.run(f"CREATE TEMPORARY TABLE {_RECORDS} ({types}, place BIGINT, dead BIGINT)")
        for first, texts, is_dead in self._tombstones.key_texts():
            numbers = [np.arange(first, first + len(is_dead)), is_dead.cast(pa.int64())]
            database.insert(_RECORDS, pa.table([*texts, *numbers], [*names, "place", "dead"]))
        found = database.rows(
            "SELECT place FROM (SELECT place, max(place) OVER same AS latest, "
            "max(CASE dead WHEN 1 THEN place END) OVER same AS latest_dead "
            f"FROM {_RECORDS} WINDOW same AS (PARTITION BY {key})) AS ranked "
            "WHERE place <= latest_dead AND place < latest"
        )
        self._tombstones.drop([place for (place,) in found])
        if self._job.load.partial_rows:
            found = database.rows(
                f"SELECT place FROM (SELECT place, lag(dead) OVER (PARTITION BY {key} "
                f"ORDER BY place) AS was_dead FROM {_RECORDS}) AS ranked WHERE was_dead = 1"
            )
            self._tombstones.start_anew([place for (place,) in found])
        database.run(f"DROP TABLE {_RECORDS}")

    def _delete_tombstoned(self) -> int:
        job = self._job
        if not self._tombstones.count:
            return 0
        if job.replaces:
            # The read wasn't empty, so it does replace the rows.
            return 0 if self.rows.schema.rows else self._delete("1 = 1")
        if not (key := self._find(job.key)):
            return 0
        dead = KeyTable(self._database, "dead", key)
        for _, texts, is_dead in self._tombstones.key_texts():
            dead.add([cells.filter(is_dead) for cells in texts])
        deleted = self._delete(dead.has_row())
        dead.drop()
        return deleted

    def _remove_missing(self, is_missing: str) -> int:
        job, scope = self._job, []
        has_span = job.field is not None and self._staged.span != (None, None)
        if has_span and not (field := self._find([job.field or ""])):
            return 0
        if parents := self._staged.parents:
            if not (read := self._parent_table(parents.read())):
                return 0
            scope.append(read)
        if has_span:
            scope.append(self._values_in_span(field[0], is_missing))
        is_missing = " AND ".join([is_missing, *(values.has_row() for values in scope)])
        is_new = f"{is_missing} AND {self._is_unflagged}"
        count = self._count(is_new)
        if job.deletes.missing:
            check_max_delete(job.deletes.max_delete, count, self._rows_before, self._database.name)
        if job.deletes.missing != "flag":
            count = self._delete(is_missing)
        elif count:
            self._flag(datetime.datetime.now(datetime.UTC), is_new)
        for values in scope:
            values.drop()
        return count

    def _values_in_span(self, field: Column, condition: str) -> KeyTable:
        """Times may be text in any format or zone, so SQL can't compare them."""
        database = self._database
        as_json = field._replace(kind=SqlType("json"))
        database.run(
            f"CREATE TEMPORARY TABLE {_VALUES} AS SELECT v, row_number() OVER () AS n FROM (SELECT "
            f"DISTINCT {in_table(database, as_json)} AS v FROM {database.table} WHERE {condition}"
            ") AS found WHERE v IS NOT NULL"
        )
        within, first = KeyTable(database, "span", [as_json]), 0
        sql = f"SELECT v FROM {_VALUES} WHERE n > $1 AND n <= $1 + {_VALUES_A_STEP}"
        while found := database.rows(sql, first):
            texts = [text for (text,) in found if is_within(text, *self._staged.span)]
            within.add([pa.array(texts, pa.string())])
            first += _VALUES_A_STEP
        database.run(f"DROP TABLE {_VALUES}")
        return within

    def _flag(self, moment: datetime.datetime | None, condition: str) -> None:
        now = as_text(pa.array([moment or datetime.datetime.now(datetime.UTC)]))[0].as_py()
        changes = f"{DELETED_AT} = " + (f"'{now}'" if moment else "NULL")
        if self._job.load.loaded_at and LOADED_AT in self._columns:
            changes += f", {LOADED_AT} = '{now}'"
        self._database.run(f"UPDATE {self._database.table} SET {changes} WHERE {condition}")

    def _find(self, names: Sequence[str]) -> list[Column]:
        """The table's columns for these of the read, or none unless it has them all."""
        found = []
        for name in names:
            stored = self._state.columns.get(name)
            alike = (c for c in self._columns.values() if c.name.lower() == name.lower())
            column = self._columns.get(stored.column if stored else name) or next(alike, None)
            if column is None:
                return []
            found.append(column._replace(kind=stored.kind) if stored and stored.kind else column)
        return found

    def _count(self, condition: str) -> int:
        sql = f"SELECT count(*) FROM {self._database.table} WHERE {condition}"
        return int(self._database.rows(sql)[0][0])

    def _delete(self, condition: str) -> int:
        return self._database.run(f"DELETE FROM {self._database.table} WHERE {condition}")
