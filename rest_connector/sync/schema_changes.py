"""Plans a table's schema changes: new columns, their names, and type changes.

A column that the user made is never changed. One that sync made widens to hold both its stored
values and the incoming ones:

    Stored and incoming            The column becomes
    no values yet, and any type    that type
    date and timestamp             timestamp
    integer and float              float if that is exact, else decimal
    other numbers                  decimal
    any other two types            text

A load that replaces all rows takes the incoming type, unless a view uses the column.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.messages import listed, printable
from rest_connector.sync.added_columns import LOADED_AT
from rest_connector.sync.column_types import FLOAT, NULL, NUMBERS, TEXT, Column, SqlType, kind_of
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.state import State, StoredColumn
from rest_connector.table.cast import Numbers
from rest_connector.table.globs import with_outer_names

log = logging.getLogger(__name__)

# Up to here a float holds every integer.
_EXACT_IN_FLOAT = 2**53

RETYPE_HINT = "Give the column a type with `dtypes`, and pass `full_refresh` once."

ReadBatches = Callable[[], Iterator[pa.RecordBatch]]


@dataclass
class _ValueRange:
    """What a column's incoming values need of its type."""

    numbers: Numbers
    has_values: bool = False
    largest_integer: int = 0


class SchemaPlan:
    """`columns` maps each name from this read or an earlier one to its column after `apply`.

    `fixed` are columns of sync's own, which the table gets too, and no field may take.
    """

    def __init__(
        self,
        database: Database,
        state: State,
        incoming: pa.Schema,
        rows: ReadBatches,
        replaces: bool,
        fixed: Sequence[Column] = (),
    ) -> None:
        self._database, self._state, self._replaces = database, state, replaces
        self._existing = {column.name: column for column in database.columns(database.name)}
        self.creates_table = not self._existing
        self.added_fixed = [c for c in fixed if not self._existing.pop(c.name, None)]
        stored = {name: p for name, p in state.columns.items() if p.column in self._existing}
        kinds = {field.name: kind_of(field.type) for field in incoming}
        # An object that is null in this read needs no column if its fields have some.
        parents = {name[:at] for name in stored for at, c in enumerate(name) if c == "."}
        finals = state.final_names or {}
        outers = {o for own in finals if finals[own] in stored for o in with_outer_names(own)[1:]}
        parents |= {finals[own] for own in outers & finals.keys()}
        self.incoming = [n for n in kinds if n in stored or kinds[n] != NULL or n not in parents]
        given = {name: p.column for name, p in stored.items()}
        names = choose_names(
            database, self.incoming, given, list(self._existing), [c.name for c in fixed]
        )
        self._sync_types = {
            name: p.kind
            for name, p in stored.items()
            if p.kind and database.declared(p.kind) == self._existing[p.column].declared
        }
        before = {n: self._existing[c].kind for n, c in names.items() if c in self._existing}
        self.was_text = {n for n, k in (before | self._sync_types).items() if k.family == "text"}
        # As text, these columns' stored numbers might not be spelled as they were sent.
        self.stays_number = {
            name
            for name, kind in (before | self._sync_types).items()
            if kind.family in NUMBERS
            and (name not in self._sync_types or (not replaces and (kind == FLOAT or kind.scale)))
        }
        changed = [
            name
            for name, old in self._sync_types.items()
            if database.storable(kinds.get(name, NULL)) not in (old, NULL)
        ]
        self._ranges = _value_ranges(rows, changed)
        self._added: list[Column] = []
        self._retyped: dict[Column, SqlType] = {}
        self._old_types = dict(self._sync_types)
        self.columns = {
            name: self._plan_column(name, names[name], kinds.get(name, NULL))
            for name in dict.fromkeys([*self.incoming, *stored])
        }
        # The columns from earlier reads that this one lacks.
        self.absent = list(self.columns.values())[len(self.incoming) :]
        self.fills_every_column = self._existing.keys() <= {c.name for c in self.columns.values()}

    def follow(self, column: Column, kind: SqlType) -> None:
        """Gives a fixed column another type."""
        self._retyped[column] = kind

    def apply(self, keeps_types: bool = False) -> list[str]:
        """Changes the table, records its columns in the state, and describes the changes."""
        database, changes = self._database, self._type_changes(keeps_types)
        # A child's key comes first, and _loaded_at last.
        added = sorted([*self.added_fixed, *self._added], key=lambda c: c.name == LOADED_AT)
        self._state.made_by_sync |= self.creates_table
        self._state.columns = {
            name: StoredColumn(column.name, self._sync_types.get(name))
            for name, column in self.columns.items()
        }
        definitions = [f"{quoted(column.name)} {column.declared}" for column in added]
        if self.creates_table:
            database.run(f"CREATE TABLE {database.table} ({', '.join(definitions)})")
            return []
        if self._retyped:
            database.retype(self._retyped)
        for definition in definitions:
            database.run(f"ALTER TABLE {database.table} ADD COLUMN {definition}")
        return [printable(f"Added column {database.name}.{c.name}.") for c in added] + changes

    def _type_changes(self, keeps_types: bool) -> list[str]:
        """A column's first type is no change, and neither are more digits."""
        changes = []
        for name, old in self._old_types.items():
            column = self.columns[name]
            if old.family in ("null", column.kind.family):
                continue
            place = printable(f"{self._database.name}.{column.name}")
            change = f"from {old.family} to {column.kind.family}"
            if keeps_types:
                raise ConfigError(
                    f"Column {place} would change {change}, which on_type_change forbids. "
                    "The table is as it was.",
                    hint='Convert the values with `dtypes`, or set `on_type_change="widen"`.',
                    kind="value",
                )
            changes.append(f"Changed column {place} {change}.")
        for change in changes:
            log.warning("%s", change)
        return changes

    def _plan_column(self, name: str, column_name: str, new: SqlType) -> Column:
        database = self._database
        if existing := self._existing.get(column_name):
            if name not in self._sync_types:
                return existing
            kind = self._plan_type(name, existing._replace(kind=self._sync_types[name]), new)
        else:
            kind = database.storable(new)
            self._added.append(Column(column_name, database.declared(kind), kind))
        self._sync_types[name] = kind
        return Column(column_name, database.declared(kind), kind)

    def _plan_type(self, name: str, column: Column, new: SqlType) -> SqlType:
        database = self._database
        if name not in self._ranges or not self._ranges[name].has_values:
            return column.kind
        if not (database.can_retype or self._replaces or column.kind == NULL):
            return _kept_type(f"{database.name}.{name}", column.kind, new)
        views = database.views_on(column)
        if database.has_rows(f"{quoted(column.name)} IS NOT NULL"):
            # The user may have filled a column that no read did.
            column = column._replace(kind=TEXT) if column.kind == NULL else column
        elif not views:
            column = column._replace(kind=NULL)
        # Whole numbers fit a float column, and a type that flips back and forth breaks queries.
        stays_float = column.kind == FLOAT and new.family == "integer"
        if self._replaces and not views and not stays_float:
            column, kind = column._replace(kind=NULL), database.storable(new)
        else:
            kind = self._widened(name, column, new)
        # SQLite declares both as TEXT, but the stored dates still need a time added.
        gains_time = (column.kind.family, kind.family) == ("date", "timestamp")
        if database.declared(kind) == column.declared and not gains_time:
            return kind
        blocking = [view for view, can_recreate in views.items() if not can_recreate]
        if blocking and column.kind == NULL:
            log.warning("Column %s stays text, since the view %s uses it.", name, blocking[0])
            return TEXT
        if blocking:
            raise ConfigError(
                f"Column {name} must change from {column.declared} to {database.declared(kind)}, "
                f"which the view {listed(blocking, 'and')} forbids.",
                hint="Drop the view, run the sync, and make the view again. "
                "`dtypes` gives a column its type from the start.",
                kind="view",
            )
        self._retyped[column] = kind
        return kind

    def _widened(self, name: str, column: Column, new: SqlType) -> SqlType:
        families = {column.kind.family, new.family}
        if column.kind == NULL:
            return self._database.storable(new)
        if families == {"date", "timestamp"}:
            return SqlType("timestamp")
        if not families <= set(NUMBERS):
            return TEXT
        incoming = self._ranges[name]
        if families == {"integer", "float"} and self._fit_floats(column, incoming):
            return FLOAT
        return self._database.decimal_for(column, incoming.numbers)

    def _fit_floats(self, column: Column, incoming: _ValueRange) -> bool:
        if column.kind == FLOAT:
            return incoming.largest_integer <= _EXACT_IN_FLOAT
        beyond = f"{quoted(column.name)} NOT BETWEEN -{_EXACT_IN_FLOAT} AND {_EXACT_IN_FLOAT}"
        return self._replaces or not self._database.has_rows(beyond)


def _kept_type(name: str, old: SqlType, new: SqlType) -> SqlType:
    """For a column that can't change. Each value is still checked as it is converted."""
    pair = old.family, new.family
    if old.family in ("text", new.family) or {*pair} <= {*NUMBERS} or pair == ("timestamp", "date"):
        return old
    raise ConfigError(
        f"Column {printable(name)} would change from {old.family} to {new.family}, and this "
        "target can't change a column's type. The table is as it was.",
        hint=RETYPE_HINT,
        kind="value",
    )


def _value_ranges(rows: ReadBatches, names: list[str]) -> dict[str, _ValueRange]:
    ranges = {name: _ValueRange(Numbers()) for name in names}
    for batch in rows() if names else ():
        for name, found in ranges.items():
            cells = batch.column(name)
            found.has_values |= cells.null_count < len(cells)
            if cells.type == pa.int64():
                ends = (abs(end or 0) for end in pc.min_max(cells).as_py().values())
                found.largest_integer = max(found.largest_integer, *ends)
            if kind_of(cells.type).family in NUMBERS:
                found.numbers.observe(cells.cast(pa.string()))
    return ranges


def choose_names(
    database: Database,
    wanted: Sequence[str],
    given: Mapping[str, str],
    existing: Sequence[str],
    reserved: Sequence[str] = (),
) -> dict[str, str]:
    """Maps a read's names to columns. One that the database would fold or cut gets a suffix.

    Names `given` before stay. A column that the user made matches in any case.
    """
    names = dict(given)
    for alike in (str, str.lower):
        used = {*names.values(), *database.reserved_names}
        unused = {alike(name): name for name in existing if name not in used}
        for name in wanted:
            if name not in names and alike(name) in unused:
                names[name] = unused.pop(alike(name))
    taken = set(
        map(database.fold_case, (*existing, *names.values(), *reserved, *database.reserved_names))
    )
    new = [name for name in wanted if name not in names]
    # Those that can stay as they are choose first.
    for name in new:
        if next(database.names_for(name)) == name and database.fold_case(name) not in taken:
            names[name] = name
            taken.add(database.fold_case(name))
    for name in new:
        if name not in names:
            candidates = database.names_for(name)
            names[name] = next(n for n in candidates if database.fold_case(n) not in taken)
            taken.add(database.fold_case(names[name]))
    return names
