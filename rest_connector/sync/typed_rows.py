"""Converts staged batches to the types of a table's columns, exactly or not at all."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.messages import printable
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import TIMES, Column, SqlType, as_text, fitted, kind_of
from rest_connector.sync.destinations.database import Database
from rest_connector.sync.schema_changes import RETYPE_HINT, SchemaPlan
from rest_connector.sync.state import State
from rest_connector.table import Schema
from rest_connector.table.batch import Batch, json_cells
from rest_connector.table.columns import usual_name
from rest_connector.table.globs import with_outer_names
from rest_connector.table.names import Namer

_BYTES_AN_INSERT = 4 << 20
_AS_TEXT = "Set its `dtypes` to string."


def joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables, since an insert has a fixed cost."""
    gathered, size = [], 0
    for table in tables:
        gathered.append(table)
        size += table.get_total_buffer_size()
        if size >= _BYTES_AN_INSERT or len(gathered) >= 100:
            yield pa.concat_tables(gathered, promote_options="permissive")
            gathered, size = [], 0
    if gathered:
        yield pa.concat_tables(gathered, promote_options="permissive")


class TypedRows:
    """The rows for one table, a child table too. `schema` has observed all the `batches()`."""

    def __init__(
        self,
        job: SyncJob,
        database: Database,
        state: State,
        schema: Schema,
        batches: Callable[[], Iterator[Batch]],
        namer: Namer,
    ) -> None:
        self._job, self._database, self._state, self._namer = job, database, state, namer
        self.schema, self.batches = schema, batches
        self.dtypes: Collection[str] = ()
        self.key: Collection[str] = ()
        self.fixed: Sequence[Column] = ()
        # The own names of the lists that go to other tables.
        self.lists: set[str] = set()
        # Stands before a column's name in messages.
        self.label = ""

    def plan(self) -> SchemaPlan:
        renews_types = self._job.replaces and not self._job.load.keeps_types
        incoming = self._incoming()
        return SchemaPlan(
            self._database, self._state, incoming, self._rows, renews_types, self.fixed
        )

    def settle(self, plan: SchemaPlan) -> None:
        """Call it with the final plan, before `fit`."""
        self._check_digits(plan)
        self._keep_text_as_sent(plan)

    def is_in_list(self, own_name: str) -> bool:
        return not self.lists.isdisjoint(with_outer_names(own_name))

    def _incoming(self) -> pa.Schema:
        moved = {final for own, final in self.schema.final_names.items() if self.is_in_list(own)}
        return pa.schema(field for field in self.schema.arrow if field.name not in moved)

    def _keep_text_as_sent(self, plan: SchemaPlan) -> None:
        """In a text column, this read's 12.50 stays 12.50, as it would have in one long read."""
        as_sent = [
            field.name
            for field in self.schema.arrow
            if field.name in plan.columns
            and plan.columns[field.name].kind.family == "text"
            and field.type not in (pa.string(), pa.null(), pa.json_())
            and (pa.types.is_temporal(field.type) or not self.schema.dtype_of(field.name))
        ]
        if as_sent:
            self.retype(as_sent)

    def retype(self, as_text: list[str]) -> None:
        self.schema = self.schema.with_text(as_text)
        for batch in self.batches():
            self.schema.observe(batch)
        self.keep_xml_lists()

    def keep_xml_lists(self) -> None:
        """An element that an earlier run saw repeated is a list, even if this one has it singly."""
        columns = self._state.columns
        lists = {name for name, stored in columns.items() if stored.kind == SqlType("json")}
        lists = set(map(self._namer.own_name, lists))
        lists -= {*self.dtypes, *self._job.options.explode}
        if not lists or self._job.replaces:
            return
        for batch in takewhile(lambda batch: batch.source == "xml", self.batches()):
            paths = {key[:depth] for key in batch.columns for depth in range(1, len(key) + 1)}
            repeated = (path for path in paths if usual_name(path, "xml") in lists)
            self.schema.observe(Batch(0, "xml", dict.fromkeys(repeated, json_cells(b"[]", "\n"))))

    def _rows(self) -> Iterator[pa.RecordBatch]:
        first_row = 0
        for batch in self.batches():
            yield self.schema.convert(batch, first_row)
            first_row += batch.rows

    def fit(self, batch: Batch, plan: SchemaPlan, first_row: int) -> dict[str, pa.Array]:
        """A batch's values in the table's types, by the table's names."""
        rows, columns = self.schema.convert(batch, first_row), plan.columns
        return {
            columns[n].name: self._fit(n, rows[n], columns[n], first_row) for n in plan.incoming
        }

    def _fit(self, name: str, cells: pa.Array, column: Column, first_row: int) -> pa.Array:
        if name in self.key and cells.null_count:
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
        elif not self._database.can_retype:
            hint = RETYPE_HINT
        else:
            hint = "Give the table's column a wider type, or convert the values with `dtypes`."
        sql_type = self._database.shown_type(column)
        raise self._value_error(name, value, first_row + place, sql_type, hint)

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
            for field in self._incoming()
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
            f"Column {printable(self.label + name)} has {shown} in row {place + 1:,}, which "
            f"{self._database.product}'s {sql_type} can't hold. The table is as it was.",
            hint=hint,
            kind="value",
        )
