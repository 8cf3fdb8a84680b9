"""A temporary table of values, by which the synced table's rows are found."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.sync.column_types import Column, fitted
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.state import OWN_PREFIX


class KeyTable:
    """Its columns k0, k1 and so on have the types of the table's `columns`."""

    def __init__(self, database: Database, purpose: str, columns: Sequence[Column]) -> None:
        self._database, self._columns = database, columns
        self.name = f"{OWN_PREFIX}_{purpose}"
        self._names = [f"k{place}" for place in range(len(columns))]
        declared = ("TEXT" if _is_loose(c) else c.declared for c in columns)
        types = ", ".join(map(" ".join, zip(self._names, declared, strict=True)))
        database.run(f"CREATE TEMPORARY TABLE {self.name} ({types})")

    def add(self, texts: Sequence[pa.Array]) -> None:
        """A value that its column can't hold becomes null, since no row can have it."""
        if len(texts[0]):
            self.add_fitted(list(map(self._fit, texts, self._columns)))

    def add_fitted(self, cells: Sequence[pa.Array]) -> None:
        self._database.insert(self.name, pa.table(list(cells), self._names))

    def has_row(self) -> str:
        """The condition that the synced table's row is here. Ask once all values are added."""
        database = self._database
        if database.needs_indexes:
            names = ", ".join(self._names)
            database.run(f"CREATE INDEX {self.name}_index ON {self.name} ({names})")
        database.analyze(self.name)
        pairs = zip(self._names, self._columns, strict=True)
        same = " AND ".join(f"{self.name}.{k} = {in_table(database, c)}" for k, c in pairs)
        return f"EXISTS (SELECT 1 FROM {self.name} WHERE {same})"

    def drop(self) -> None:
        self._database.run(f"DROP TABLE {self.name}")

    def _fit(self, texts: pa.Array, column: Column) -> pa.Array:
        if column.kind.family == "json":
            return texts
        try:
            is_text = column.kind.family in ("text", "any")
            cells = fitted(texts if is_text else pc.utf8_trim_whitespace(texts), column.kind)
            if self._database.holds(cells, column):
                return cells
        except (ValueError, pa.ArrowNotImplementedError):
            pass
        if len(texts) == 1:
            return fitted(pa.nulls(1, pa.string()), column.kind)
        half = len(texts) // 2
        return pa.concat_arrays([self._fit(texts[:half], column), self._fit(texts[half:], column)])


def in_table(database: Database, column: Column) -> str:
    """The column, for a subquery to compare."""
    name = f"{quoted(database.name)}.{quoted(column.name)}"
    return f"CAST({name} AS TEXT)" if _is_loose(column) else name


def _is_loose(column: Column) -> bool:
    """PostgreSQL's json has no equality, and a column of SQLite with no type tells 1 from '1'."""
    return column.kind.family == "json" or not column.declared
