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

With a key, only its last row is loaded, in any mode. Rows are compared in `merge.py`.

    Killed                   The table     The next run
    while staging            is unchanged  resumes at the last checkpoint (`staging.py`)
    while planning, loading  is unchanged  resumes there too, and loads again
    after the commit         is loaded     is a new run, which is harmless but for a plain append

So a plain append's commit also sets `State.unreported`, and the run clears that just before it
returns. A run that finds it set loads nothing, and returns the stored result.
"""

import logging
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, setting
from rest_connector.messages import counted, listed, nearest, printable
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import TIMES, Column, SqlType, as_text, fitted, kind_of
from rest_connector.sync.deletes import Deletes
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.keys import keys_to_spell
from rest_connector.sync.merge import WorkTable
from rest_connector.sync.schema_changes import SchemaPlan
from rest_connector.sync.state import Counts, State
from rest_connector.table.batch import Batch, json_cells
from rest_connector.table.columns import usual_name
from rest_connector.table.explode import explode_hint

log = logging.getLogger(__name__)

_BYTES_AN_INSERT = 4 << 20
_AS_TEXT = "Set its `dtypes` to string."


class Loader:
    """Runs inside the caller's transaction, and records the table's columns in `state`."""

    def __init__(self, job: SyncJob, database: Database, staged: StagedRows, state: State) -> None:
        self._deletes = Deletes(job, database, staged, state)
        staged = self._deletes.rows
        self._job, self._database, self._staged, self._state = job, database, staged, state
        self._schema = staged.schema
        self._counts = Counts()

    def run(self) -> Counts:
        if self._schema.rows:
            self._load_rows()
        else:
            self._load_empty_read()
        self._counts.deleted = self._deletes.finish()
        return self._counts

    def _load_rows(self) -> None:
        job, database = self._job, self._database
        self._keep_xml_lists()
        plan = SchemaPlan(database, self._state, self._schema.arrow, self._rows, job.replaces)
        self._check_names(plan)
        if spelled := keys_to_spell(job, self._schema, self._staged.batches, plan):
            self._retype(spelled)
            plan = SchemaPlan(database, self._state, self._schema.arrow, self._rows, job.replaces)
        self._check_digits(plan)
        self._keep_text_as_sent(plan)
        plan.apply()
        self._deletes.begin()
        if job.replaces and not plan.creates_table:
            database.run(f"DELETE FROM {database.table}")
        has_rows = not job.replaces and database.has_rows()
        if not job.key and not (job.is_incremental and has_rows):
            for rows in self._fitted_tables(plan):
                database.insert(database.table, rows)
            self._counts.inserted = self._schema.rows
        else:
            self._load_through_work_table(plan, has_rows)

    def _load_through_work_table(self, plan: SchemaPlan, has_rows: bool) -> None:
        job = self._job
        work = WorkTable(self._database, [plan.columns[name] for name in plan.incoming])
        for rows in self._fitted_tables(plan):
            work.add(rows)
            self._deletes.note(rows)
        key = [plan.columns[name] for name in job.key]
        if key and (repeats := work.keep_last(key)):
            level = logging.WARNING if job.options.explode else logging.INFO
            dropped = counted(repeats, "row")
            log.log(level, "%s gave way to a later row with the same primary_key.", dropped)
        if has_rows and job.mode == "merge":
            self._counts.updated = work.merge(key, plan.absent, plan.fills_every_column)
        elif has_rows and job.is_incremental:
            # Rows at the watermark, and within a lookback, come again.
            field = job.field if job.field in plan.incoming else plan.incoming[0]
            work.drop_stored(plan.columns[field], plan.absent)
        self._counts.inserted = work.finish()
        if job.mode == "merge" and self._state.made_by_sync:
            self._database.index(key)

    def _load_empty_read(self) -> None:
        job, database = self._job, self._database
        if not database.columns(database.name):
            named = {name: pa.null() for name in (*job.key, job.field) if name}
            incoming = pa.schema(named | {f.name: f.type for f in self._schema.arrow})
            if incoming:
                SchemaPlan(database, self._state, incoming, self._rows, replaces=True).apply()
        elif job.mode == "replace" and job.mode_was_given:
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
        job, earlier, unseen = self._job, self._state.columns, self._schema.unseen_dtypes
        own_name, database = job.namer.own_name, self._database
        stored = [*earlier, *(column.name for column in database.columns(database.name))]
        self._staged.check_shaping(self._schema, list(map(own_name, stored)))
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
                self._staged.check_names(self._schema)

    def _keep_text_as_sent(self, plan: SchemaPlan) -> None:
        """In a text column, this read's 12.50 stays 12.50, as it would have in one long read."""
        as_sent = [
            field.name
            for field in self._schema.arrow
            if field.name in plan.columns
            and plan.columns[field.name].kind.family == "text"
            and field.type not in (pa.string(), pa.null(), pa.json_())
            and (pa.types.is_temporal(field.type) or not self._schema.dtype_of(field.name))
        ]
        if as_sent:
            self._retype(as_sent)

    def _retype(self, as_text: list[str]) -> None:
        self._schema = self._schema.with_text(as_text)
        for batch in self._staged.batches():
            self._schema.observe(batch)
        self._keep_xml_lists()

    def _keep_xml_lists(self) -> None:
        """An element that an earlier run saw repeated is a list, even if this one has it singly."""
        options, columns = self._job.options, self._state.columns
        lists = {name for name, stored in columns.items() if stored.kind == SqlType("json")}
        lists = set(map(self._job.namer.own_name, lists))
        lists -= {*options.dtypes, *options.explode}
        if not lists or self._job.replaces:
            return
        for batch in takewhile(lambda batch: batch.source == "xml", self._staged.batches()):
            paths = {key[:depth] for key in batch.columns for depth in range(1, len(key) + 1)}
            repeated = (path for path in paths if usual_name(path, "xml") in lists)
            self._schema.observe(Batch(0, "xml", dict.fromkeys(repeated, json_cells(b"[]", "\n"))))

    def _rows(self) -> Iterator[pa.RecordBatch]:
        first_row = 0
        for batch in self._staged.batches():
            yield self._schema.convert(batch, first_row)
            first_row += batch.rows

    def _fitted_tables(self, plan: SchemaPlan) -> Iterator[pa.Table]:
        columns = {name: plan.columns[name] for name in plan.incoming}
        gathered: list[pa.Table] = []
        first_row = size = 0
        for batch in self._rows():
            cells = {c.name: self._fit(n, batch[n], c, first_row) for n, c in columns.items()}
            gathered.append(pa.table(cells))
            first_row, size = first_row + len(batch), size + gathered[-1].get_total_buffer_size()
            if size >= _BYTES_AN_INSERT or len(gathered) >= 100:
                yield pa.concat_tables(gathered, promote_options="permissive")
                gathered, size = [], 0
        if gathered:
            yield pa.concat_tables(gathered, promote_options="permissive")

    def _fit(self, name: str, cells: pa.Array, column: Column, first_row: int) -> pa.Array:
        if name in self._job.key and cells.null_count:
            row = first_row + pc.index(cells.is_null(), True).as_py() + 1
            raise ConfigError(f"Row {row:,} has no value in column {name}, which is primary_key.")
        if (result := self._try_fit(cells, column)) is not None:
            return result
        # Bisect for the first value that doesn't fit.
        ends = range(1, len(cells))
        place = bisect_left(ends, True, key=lambda end: self._try_fit(cells[:end], column) is None)
        value = as_text(cells[place : place + 1])[0].as_py()
        if "\0" in value:
            hint = "No text of this database takes the character NUL."
        elif column.kind.family in TIMES and kind_of(cells.type) == column.kind:
            hint = _AS_TEXT
        else:
            hint = "Give the table's column a wider type, or convert the values with `dtypes`."
        raise self._value_error(name, value, first_row + place, column.declared, hint)

    def _try_fit(self, cells: pa.Array, column: Column) -> pa.Array | None:
        try:
            result = fitted(cells, column.kind)
        except (ValueError, pa.ArrowNotImplementedError):
            return None
        return result if self._database.holds(result, column) else None

    def _check_digits(self, plan: SchemaPlan) -> None:
        """Refuses a number too long for the database's decimals, so no column turns to text."""
        most, first_row = self._database.most_digits, 0
        names = [
            field.name
            for field in self._schema.arrow
            if most and kind_of(field.type).size > most and field.name not in plan.was_text
        ]
        for batch in self._rows() if names else ():
            for name in names:
                texts = as_text(batch.column(name))
                digits = pc.binary_length(pc.replace_substring_regex(texts, r"^-?0?|\.", ""))
                if (place := pc.index(pc.greater(digits, most), True).as_py()) >= 0:
                    value, sql_type = texts[place].as_py(), f"decimals of {most} digits"
                    raise self._value_error(name, value, first_row + place, sql_type, _AS_TEXT)
            first_row += len(batch)

    def _value_error(
        self, name: str, value: str, place: int, sql_type: str, hint: str
    ) -> ConfigError:
        value = self._job.mask(value)
        shown = repr(value) if len(value) <= 2000 else f"a text of {len(value):,} characters"
        return ConfigError(
            f"Column {printable(name)} has {shown} in row {place + 1:,}, which "
            f"{self._database.product}'s {sql_type} can't hold. The table is as it was.",
            hint=hint,
            kind="value",
        )
