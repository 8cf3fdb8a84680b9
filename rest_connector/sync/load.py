"""Loads the staged rows into a SQL table.

Theory of operation
-------------------
A sync holds the table's lock, and has three steps (`run.py` drives them):

1. Stage (`staging.py`). Pages are committed to a side table as they come, with a checkpoint.
2. Plan (`schema_changes.py`). Types are chosen over the whole read, and compared with the table's.
3. Load. One transaction changes the columns, moves the rows in, stores the new watermark and
   drops the stage. So readers never see half a load, and the watermark always fits the rows.

    Mode                     The load
    replace, full_refresh    deletes all rows, then inserts
    append                   inserts
    incremental append       inserts, less the rows that the table has with the same values
    merge                    updates the rows whose key the table has, and inserts the others

With a key, only its last row is loaded, in any mode. Rows are compared in `merge.py`, and a
merge leaves those alone that are unchanged. `children.py` keeps the tables of lists in step.

    Killed                   The table     The next run
    while staging            is unchanged  resumes at the last checkpoint (`staging.py`)
    while planning, loading  is unchanged  resumes there too, and loads again
    after the commit         is loaded     is a new run, which is harmless but for a plain append

So a plain append's commit also sets `State.unreported`, and the run clears that just before it
returns. A run that finds it set loads nothing, and returns the stored result.
"""

import contextlib
import datetime
import logging
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, setting
from rest_connector.formats.encoding import spool
from rest_connector.messages import counted, listed, nearest, printable
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.child_rows import Items, find_lists
from rest_connector.sync.children import ChildTable, delete_orphans
from rest_connector.sync.column_types import Column, SqlType, as_text
from rest_connector.sync.deletes import Deletes
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.keys import keys_to_spell
from rest_connector.sync.merge import WorkTable
from rest_connector.sync.partial_rows import were_sent
from rest_connector.sync.schema_changes import SchemaPlan
from rest_connector.sync.state import Counts, State
from rest_connector.sync.typed_rows import TypedRows, joined
from rest_connector.table import Batch
from rest_connector.table.columns import usual_name
from rest_connector.table.explode import explode_hint

log = logging.getLogger(__name__)


class Loader:
    """Runs inside the caller's transaction, and records the table's columns in `state`."""

    def __init__(self, job: SyncJob, database: Database, staged: StagedRows, state: State) -> None:
        self._deletes = Deletes(job, database, staged, state)
        staged = self._deletes.rows
        self._job, self._database, self._staged, self._state = job, database, staged, state
        self._rows = TypedRows(job, database, state, staged.schema, self._batches, job.namer)
        self._rows.dtypes, self._rows.key = job.options.dtypes, job.key
        self._children: list[ChildTable] = []
        self._counts = Counts()
        self._now = pa.scalar(datetime.datetime.now(datetime.UTC))
        # For _loaded_at, the SQL of its value.
        self._stamp: dict[str, str] = {}
        if job.load.loaded_at:
            if any(stored.column == LOADED_AT for stored in state.columns.values()):
                raise ConfigError(
                    f"The records have a field {LOADED_AT}, which loaded_at would overwrite.",
                    hint="Leave `loaded_at` out, or sync into a new table.",
                )
            instant = SqlType("instant")
            self._rows.fixed = [Column(LOADED_AT, database.declared(instant), instant)]
            self._stamp[LOADED_AT] = f"'{as_text(pa.repeat(self._now, 1))[0]}'"

    def run(self) -> Counts:
        job, database, counts = self._job, self._database, self._counts
        had_children = bool(self._state.children)
        with contextlib.ExitStack() as closing:
            if self._rows.schema.rows:
                self._split_children(closing)
                self._load_rows()
            else:
                self._load_empty_read()
        counts.deleted = self._deletes.finish()
        if had_children and (counts.deleted or job.replaces or job.parent or job.deletes.missing):
            delete_orphans(database, self._state)
        return counts

    def _split_children(self, closing: contextlib.ExitStack) -> None:
        job, state, every = self._job, self._state, []
        for name, path in find_lists(job, self._staged.batches, state).items():
            pinned = state.children[name].final_names if name in state.children else {}
            every.append(items := Items(job, path, pinned, closing.enter_context(spool())))
            self._children.append(ChildTable(job, self._database, state, name, path, items))
            self._rows.lists.add(path)
        first_row = 0
        for batch in self._staged.batches() if every else ():
            for items in every:
                items.add(batch, first_row)
            first_row += batch.rows

    def _batches(self) -> Iterator[Batch]:
        """Without the lists that go to child tables."""
        rows = self._rows
        for batch in self._staged.batches():
            keys = batch.columns if rows.lists else ()
            yield batch.without({k for k in keys if rows.is_in_list(usual_name(k, batch.source))})

    def _load_rows(self) -> None:
        job, database, rows = self._job, self._database, self._rows
        rows.keep_xml_lists()
        plan = rows.plan()
        self._check_names(plan)
        if spelled := keys_to_spell(job, rows.schema, rows.batches, plan):
            rows.retype(spelled)
            plan = rows.plan()
        rows.settle(plan)
        changes = self._counts.schema_changes = plan.apply(job.load.keeps_types)
        key = [plan.columns[name] for name in job.key]
        for child in self._children:
            found = child.prepare(key, job.replaces or plan.creates_table)
            changes += [] if plan.creates_table else found
        self._deletes.begin()
        if job.replaces and not plan.creates_table:
            database.run(f"DELETE FROM {database.table}")
        has_rows = not job.replaces and database.has_rows()
        if has_rows and plan.added_fixed:
            database.run(f"UPDATE {database.table} SET {LOADED_AT} = {self._stamp[LOADED_AT]}")
        if key or (job.is_incremental and has_rows):
            self._load_through_work_table(plan, key, has_rows)
            return
        for table in joined(self._tables(plan)):
            if self._stamp:
                table = table.append_column(LOADED_AT, pa.repeat(self._now, len(table)))
            database.insert(database.table, table)
        self._counts.inserted = rows.schema.rows

    def _load_through_work_table(self, plan: SchemaPlan, key: list[Column], has_rows: bool) -> None:
        job, counts, is_partial = self._job, self._counts, self._job.load.partial_rows
        # A null in an object's place reaches the columns that this read lacks.
        columns = [plan.columns[name] for name in (plan.columns if is_partial else plan.incoming)]
        absent = [] if is_partial else plan.absent
        lists = [child.path for child in self._children] if is_partial else None
        work = WorkTable(self._database, columns, key, self._stamp, lists)
        for table in joined(self._tables(plan)):
            values = table.select(range(len(plan.incoming)))
            work.add(values, table.columns[len(plan.incoming) :])
            self._deletes.note(values)
        if is_partial:
            work.add_up()
        if key and (repeats := work.keep_last()):
            level = logging.WARNING if job.options.explode else logging.INFO
            dropped = counted(repeats, "row")
            log.log(level, "%s gave way to a later row with the same primary_key.", dropped)
        is_merge = has_rows and job.mode == "merge"
        if is_merge:
            if is_partial:
                work.fill_unsent()
            nulls = [column.name for column in absent] + [DELETED_AT] * self._state.has_flags
            counts.unchanged = work.drop_unchanged(nulls, [c.changed(work) for c in self._children])
        for child in self._children:
            child.load(work)
        if is_merge:
            counts.updated = counts.unchanged + work.merge(absent, plan.fills_every_column)
        elif has_rows and job.is_incremental:
            # Rows at the watermark, and within a lookback, come again.
            field = job.field if job.field in plan.incoming else plan.incoming[0]
            work.drop_stored(plan.columns[field], absent)
        counts.inserted = work.finish()
        if job.mode == "merge" and self._state.made_by_sync:
            self._database.index(key)

    def _tables(self, plan: SchemaPlan) -> Iterator[pa.Table]:
        """Partial rows are followed by the columns that `WorkTable.add` takes as `sent`."""
        own = {final: name for name, final in self._rows.schema.final_names.items()}
        names = [own.get(name) or self._job.namer.own_name(name) for name in plan.columns]
        names += [child.path for child in self._children]
        first_row = 0
        for batch in self._batches():
            cells = self._rows.fit(batch, plan, first_row)
            if self._job.load.partial_rows:
                sent = were_sent(batch, names)
                # The columns of for_each are in no record.
                sent[: len(cells)] = map(pc.or_, sent, map(pc.is_valid, cells.values()))
                cells |= {f"\0{place}": has for place, has in enumerate(sent)}
            yield pa.table(cells)
            first_row += batch.rows

    def _load_empty_read(self) -> None:
        job, database = self._job, self._database
        if not database.columns(database.name):
            self._rows.lists = set(map(job.namer.own_name, job.load.children))
            named = {name: pa.null() for name in (*job.key, job.field) if name}
            incoming = pa.schema(
                named
                | {
                    f.name: f.type
                    for f in self._rows.schema.arrow
                    if not self._rows.is_in_list(job.namer.own_name(f.name))
                }
            )
            if incoming:
                fixed = self._rows.fixed
                SchemaPlan(database, self._state, incoming, lambda: iter(()), True, fixed).apply()
        elif job.mode == "replace" and job.mode_was_given and not job.parent:
            database.run(f"DELETE FROM {database.table}")
        elif (
            job.replaces
            and not job.parent
            and not self._deletes.has_tombstones
            and database.has_rows()
        ):
            log.warning(
                'The read gave no rows, so %s keeps those it has. mode="replace" would empty it.',
                database.name,
            )

    def _check_names(self, plan: SchemaPlan) -> None:
        job, earlier, schema = self._job, self._state.columns, self._rows.schema
        unseen = [name for name in schema.unseen_dtypes if not self._rows.is_in_list(name)]
        own_name, database = job.namer.own_name, self._database
        stored = [*earlier, *(column.name for column in database.columns(database.name))]
        in_lists = [name for child in self._children for name in child.own_names()]
        self._staged.check_shaping(schema, [*map(own_name, stored), *in_lists])
        present = [name for name in plan.incoming if own_name(name) not in unseen]
        if not present:
            raise ConfigError("The records have no fields, and a table needs a column.")
        needed = [("primary_key", name) for name in job.key if name not in plan.incoming]
        is_kept = job.options.shaping.selection().may_keep(own_name(job.field or ""))
        if job.field and job.field not in present and not (job.field in earlier and is_kept):
            needed.append(("incremental_field", job.field))
        for argument, name in needed:
            raise ConfigError(
                f"{argument} names {name}, and no record has that column."
                + printable(nearest(name, present) or f" They have {listed(present, 'and')}."),
                hint=explode_hint(name, present) or f"Check {setting(argument)}.",
            )
        # A small run may lack a column that earlier ones had.
        known = [f"{own_name(column)}." for column in (*present, *earlier)]
        for name in (*unseen, *job.options.explode):
            if not any(column.startswith(f"{name}.") for column in known):
                self._staged.check_names(schema)
