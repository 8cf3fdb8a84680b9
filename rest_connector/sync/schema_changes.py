"""Decides what the table's columns must become to hold both its rows and the read's."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.sync.destinations import Column, Destination, Retyped, SqlType
from rest_connector.sync.destinations.database import digest, quoted
from rest_connector.sync.destinations.column_types import (
    EXACT_IN_FLOAT,
    FLOAT,
    NULL,
    NUMBERS,
    TEXT,
    kind_of,
)
from rest_connector.sync.state import Placed
from rest_connector.table.numbers import Numbers

log = logging.getLogger(__name__)


Rows = Callable[[], Iterator[pa.RecordBatch]]


@dataclass
class _Range:
    """Of a column's incoming values."""

    numbers: Numbers
    has_values: bool = False
    largest_integer: int = 0


class Plan:
    """`columns` maps each name that the table has from any read to its column, as it will be."""

    def __init__(
        self,
        database: Destination,
        placed: Mapping[str, Placed],
        incoming: pa.Schema,
        rows: Rows,
        replaces: bool,
    ) -> None:
        self._database, self._replaces = database, replaces
        self._existing = {column.name: column for column in database.columns(database.name)}
        placed = {name: p for name, p in placed.items() if p.column in self._existing}
        kinds = {field.name: kind_of(field.type) for field in incoming}
        # An object that is null throughout this read has its columns already.
        parents = {name[:at] for name in placed for at, c in enumerate(name) if c == "."}
        self.incoming = [n for n in kinds if n in placed or kinds[n] != NULL or n not in parents]
        given = {name: p.column for name, p in placed.items()}
        names = column_names(database, self.incoming, given, list(self._existing))
        self._own = {
            name: p.kind
            for name, p in placed.items()
            if p.kind and database.declared(p.kind) == self._existing[p.column].declared
        }
        self._kinds_before = {
            n: self._existing[c].kind for n, c in names.items() if c in self._existing
        } | self._own
        self._ranges = _ranges(
            rows,
            [
                n
                for n, old in self._own.items()
                if database.storable(kinds.get(n, NULL)) not in (old, NULL)
            ],
        )
        self._added: list[Column] = []
        self._retyped: list[Retyped] = []
        self.columns = {
            name: self._column(name, names[name], kinds.get(name, NULL))
            for name in dict.fromkeys([*self.incoming, *placed])
        }

    @property
    def creates_table(self) -> bool:
        return not self._existing

    @property
    def placed(self) -> dict[str, Placed]:
        return {name: Placed(c.name, self._own.get(name)) for name, c in self.columns.items()}

    @property
    def absent(self) -> list[Column]:
        """The columns from earlier reads that this one lacks."""
        return list(self.columns.values())[len(self.incoming) :]

    @property
    def fills_every_column(self) -> bool:
        return self._existing.keys() <= {column.name for column in self.columns.values()}

    def was_text(self, name: str) -> bool:
        return self._kinds_before.get(name, NULL).family == "text"

    def apply(self) -> None:
        database = self._database
        definitions = [f"{quoted(column.name)} {column.declared}" for column in self._added]
        if self.creates_table:
            database.run(f"CREATE TABLE {database.table} ({', '.join(definitions)})")
            return
        if self._retyped:
            database.retype(self._retyped)
        for definition in definitions:
            database.run(f"ALTER TABLE {database.table} ADD COLUMN {definition}")

    def _column(self, name: str, physical: str, new: SqlType) -> Column:
        database = self._database
        if physical in self._existing and name not in self._own:
            return self._existing[physical]
        if physical in self._existing:
            kind = self._changed(name, self._existing[physical]._replace(kind=self._own[name]), new)
        else:
            kind = database.storable(new)
            self._added.append(Column(physical, database.declared(kind), kind))
        self._own[name] = kind
        return Column(physical, database.declared(kind), kind)

    def _changed(self, name: str, column: Column, new: SqlType) -> SqlType:
        database = self._database
        if name not in self._ranges or not self._ranges[name].has_values:
            return column.kind
        views = database.views_on(column)
        if database.has_rows(f"{quoted(column.name)} IS NOT NULL"):
            # The user may have filled a column that no read did.
            column = column._replace(kind=TEXT) if column.kind == NULL else column
        elif not views:
            column = column._replace(kind=NULL)
        # Whole numbers fit a float column, and types that come and go would trouble its readers.
        stays_float = column.kind == FLOAT and new.family == "integer"
        if self._replaces and not views and not stays_float:
            column, kind = column._replace(kind=NULL), database.storable(new)
        else:
            kind = self._widened(name, column, new)
        # Where both are text, dates still have to be respelled as times.
        gains_time = (column.kind.family, kind.family) == ("date", "timestamp")
        if database.declared(kind) == column.declared and not gains_time:
            return kind
        fixed = [view for view, can_be_remade in views.items() if not can_be_remade]
        if fixed and column.kind == NULL:
            log.warning("Column %s stays text, since the view %s uses it.", name, fixed[0])
            return TEXT
        if fixed:
            raise ConfigError(
                f"Column {name} must change from {column.declared} to {database.declared(kind)}, "
                f"which the view {listed(fixed, 'and')} forbids. Drop the view, run the sync, and "
                "make the view again. dtypes gives a column its type from the start."
            )
        self._retyped.append(Retyped(column, kind))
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

    def _fit_floats(self, column: Column, incoming: _Range) -> bool:
        if column.kind == FLOAT:
            return incoming.largest_integer <= EXACT_IN_FLOAT
        beyond = f"{quoted(column.name)} NOT BETWEEN -{EXACT_IN_FLOAT} AND {EXACT_IN_FLOAT}"
        return self._replaces or not self._database.has_rows(beyond)


def _ranges(rows: Rows, names: list[str]) -> dict[str, _Range]:
    ranges = {name: _Range(Numbers()) for name in names}
    for batch in rows() if names else ():
        for name, seen in ranges.items():
            cells = batch.column(name)
            seen.has_values |= cells.null_count < len(cells)
            if cells.type == pa.int64():
                ends = (abs(end or 0) for end in pc.min_max(cells).as_py().values())
                seen.largest_integer = max(seen.largest_integer, *ends)
            if kind_of(cells.type).family in NUMBERS:
                seen.numbers.observe(cells.cast(pa.string()))
    return ranges


def column_names(
    database: Destination, wanted: Sequence[str], given: Mapping[str, str], existing: Sequence[str]
) -> dict[str, str]:
    """Names once `given` stay. A column that the user made is found in any case."""
    names = dict(given)
    free = [name for name in existing if name not in set(given.values())]
    for alike in (str, str.lower):
        unused = {alike(name): name for name in free if name not in set(names.values())}
        for name in wanted:
            if name not in names and alike(name) in unused:
                names[name] = unused.pop(alike(name))
    taken = set(map(database.folded, (*existing, *names.values(), *database.reserved_names)))
    new = [name for name in wanted if name not in names]
    for name in new:
        if name and _usable(database, name) == name and database.folded(name) not in taken:
            names[name] = name
            taken.add(database.folded(name))
    for name in new:
        if name not in names:
            spellings = (_suffixed(database, name, attempt) for attempt in count())
            names[name] = next(n for n in spellings if database.folded(n) not in taken)
            taken.add(database.folded(names[name]))
    return names


def _suffixed(database: Destination, name: str, attempt: int) -> str:
    suffix = f"_{digest(name + ' ' * attempt)[:8]}"
    return _usable(database, name, len(suffix)) + suffix


def _usable(database: Destination, name: str, spare: int = 0) -> str:
    most = database.longest_name and database.longest_name - spare
    return name.replace("\0", "").encode(errors="ignore")[:most].decode(errors="ignore")
