"""Loads the staged rows into the table. All of it runs in one transaction of the caller's."""

import logging
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.messages import counted, listed, nearest, printable
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Column, Destination, SqlType
from rest_connector.sync.destinations.column_types import TIMES, as_text, fitted, kind_of
from rest_connector.sync.merge import WorkTable
from rest_connector.sync.schema_changes import Plan
from rest_connector.sync.staging import Stager
from rest_connector.sync.state import State
from rest_connector.table.batch import Batch, json_cells
from rest_connector.table.column_names import usual_name

log = logging.getLogger(__name__)

_BYTES_AN_INSERT = 4 << 20


class Loaded(NamedTuple):
    inserted: int = 0
    updated: int = 0


class Loader:
    """Notes the table's columns in `state`."""

    def __init__(self, job: SyncJob, database: Destination, stager: Stager, state: State) -> None:
        self._job, self._database, self._stager, self._state = job, database, stager, state
        self._schema = stager.schema

    def run(self) -> Loaded:
        job, database = self._job, self._database
        if not self._schema.rows:
            self._load_nothing()
            return Loaded()
        self._keep_xml_lists()
        plan = Plan(database, self._state.columns, self._schema.arrow, self._rows, job.replaces)
        self._check_names(plan)
        self._check_digits(plan)
        self._keep_spellings(plan)
        self._apply(plan)
        if job.replaces and not plan.creates_table:
            database.run(f"DELETE FROM {database.table}")
        has_rows = not job.replaces and database.has_rows()
        if not job.key and not (job.field and has_rows):
            for rows in self._fitted(plan):
                database.insert(database.table, rows)
            return Loaded(self._schema.rows)
        return self._load_by_way_of_work_table(plan, has_rows)

    def _load_by_way_of_work_table(self, plan: Plan, has_rows: bool) -> Loaded:
        job = self._job
        work = WorkTable(self._database, [plan.columns[name] for name in plan.incoming])
        for rows in self._fitted(plan):
            work.add(rows)
        key, updated = [plan.columns[name] for name in job.key], 0
        if key and (repeats := work.keep_last(key)):
            log.log(
                logging.WARNING if job.options.explode else logging.INFO,
                "%s gave way to a later row with the same primary_key.",
                counted(repeats, "row"),
            )
        if has_rows and job.mode == "merge":
            updated = work.merge(key, plan.absent, plan.fills_every_column)
        elif has_rows and job.field:
            # The mark is inclusive, so the rows at it, and those of a lookback, come again.
            field = job.field if job.field in plan.incoming else plan.incoming[0]
            work.drop_stored(plan.columns[field], plan.absent)
        inserted = work.finish()
        if job.mode == "merge" and self._state.made_by_sync:
            self._database.index(key)
        return Loaded(inserted, updated)

    def _load_nothing(self) -> None:
        job, database = self._job, self._database
        if not database.columns(database.name):
            named = {name: pa.null() for name in (*job.key, job.field) if name}
            incoming = pa.schema(named | {f.name: f.type for f in self._schema.arrow})
            if incoming:
                self._apply(Plan(database, {}, incoming, self._rows, replaces=True))
        elif job.mode == "replace" and job.says_mode:
            database.run(f"DELETE FROM {database.table}")
        elif job.replaces and database.has_rows():
            log.warning(
                'The read gave no rows, so %s keeps those it has. mode="replace" would empty it.',
                database.name,
            )

    def _apply(self, plan: Plan) -> None:
        plan.apply()
        self._state.columns = plan.placed
        self._state.made_by_sync |= plan.creates_table

    def _check_names(self, plan: Plan) -> None:
        job, earlier, unseen = self._job, self._state.columns, self._schema.unseen_dtypes
        present = [name for name in plan.incoming if name not in unseen]
        if not present:
            raise ConfigError("The records have no fields, and a table needs a column.")
        needed = [("primary_key", name) for name in job.key if name not in plan.incoming]
        if job.field and job.field not in present and job.field not in earlier:
            needed.append(("incremental_field", job.field))
        for argument, name in needed:
            raise ConfigError(
                f"{argument} names {name}, and no record has that column."
                + printable(nearest(name, present) or f" They have {listed(present, 'and')}.")
            )
        # A small run may lack a column that earlier ones had.
        known = [f"{column}." for column in (*present, *earlier)]
        for name in (*unseen, *job.options.explode):
            if not any(column.startswith(f"{name}.") for column in known):
                self._stager.reading.check_names(self._schema)

    def _keep_spellings(self, plan: Plan) -> None:
        """In a text column, this read's 12.50 stays 12.50, as it would have in one long read."""
        chosen = self._job.options.dtypes
        as_sent = {
            field.name: "string"
            for field in self._schema.arrow
            if field.name in plan.columns
            and plan.columns[field.name].kind.family == "text"
            and field.type not in (pa.string(), pa.null(), pa.json_())
            and (field.name not in chosen or pa.types.is_temporal(field.type))
        }
        if as_sent:
            self._schema = self._job.schema(chosen | as_sent)
            for batch in self._stager.batches():
                self._schema.observe(batch)
            self._keep_xml_lists()

    def _keep_xml_lists(self) -> None:
        """An element that an earlier run saw repeated is a list, even if this one has it singly."""
        options, columns = self._job.options, self._state.columns
        lists = {name for name, placed in columns.items() if placed.kind == SqlType("json")}
        lists -= {*options.dtypes, *options.explode}
        if not lists or self._job.replaces:
            return
        for batch in takewhile(lambda batch: batch.source == "xml", self._stager.batches()):
            paths = {key[:depth] for key in batch.columns for depth in range(1, len(key) + 1)}
            repeated = (path for path in paths if usual_name(path, "xml") in lists)
            self._schema.observe(Batch(0, "xml", dict.fromkeys(repeated, json_cells(b"[]", "\n"))))

    def _rows(self) -> Iterator[pa.RecordBatch]:
        first_row = 0
        for batch in self._stager.batches():
            yield self._schema.convert(batch, first_row)
            first_row += batch.rows

    def _fitted(self, plan: Plan) -> Iterator[pa.Table]:
        names = [plan.columns[name].name for name in plan.incoming]
        gathered: list[pa.Table] = []
        first_row = size = 0
        for batch in self._rows():
            cells = [
                self._fit(n, batch.column(n), plan.columns[n], first_row) for n in plan.incoming
            ]
            gathered.append(pa.table(cells, names))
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
        if (result := self._attempt(cells, column)) is not None:
            return result
        fits, fails = 0, len(cells)
        while fails - fits > 1:
            middle = (fits + fails) // 2
            is_fine = self._attempt(cells[:middle], column) is not None
            fits, fails = (middle, fails) if is_fine else (fits, middle)
        value = as_text(cells[fits:fails])[0].as_py()
        if "\0" in value:
            mend = "No text of this database takes the character NUL."
        elif column.kind.family in TIMES and kind_of(cells.type) == column.kind:
            mend = "Set its dtypes to string."
        else:
            mend = "Give the table's column a wider type, or convert the values with dtypes."
        raise self._refusal(name, value, first_row + fits, f"{column.declared} can't hold. {mend}")

    def _attempt(self, cells: pa.Array, column: Column) -> pa.Array | None:
        try:
            result = fitted(cells, column.kind)
        except (ValueError, pa.ArrowNotImplementedError):
            return None
        return result if self._database.holds(result, column) else None

    def _check_digits(self, plan: Plan) -> None:
        """A number too long for the database's decimals turns no column into text unasked."""
        most, first_row = self._database.most_digits, 0
        names = [
            field.name
            for field in self._schema.arrow
            if most and kind_of(field.type).size > most and not plan.was_text(field.name)
        ]
        for batch in self._rows() if names else ():
            for name in names:
                texts = as_text(batch.column(name))
                digits = pc.binary_length(pc.replace_substring_regex(texts, r"^-?0?|\.", ""))
                if (place := pc.index(pc.greater(digits, most), True).as_py()) >= 0:
                    why = f"decimals of {most} digits can't hold. Set its dtypes to string."
                    raise self._refusal(name, texts[place].as_py(), first_row + place, why)
            first_row += len(batch)

    def _refusal(self, name: str, value: str, place: int, why: str) -> ConfigError:
        shown = repr(value) if len(value) <= 2000 else f"a text of {len(value):,} characters"
        return ConfigError(
            f"Column {printable(name)} has {shown} in row {place + 1:,}, which "
            f"{self._database.product}'s {why} The table is as it was."
        )
