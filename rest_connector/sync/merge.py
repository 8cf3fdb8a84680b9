"""Merges by primary key, and drops repeated rows, through a temporary table in portable SQL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rest_connector.sync.column_types import Column
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.state import OWN_PREFIX

_WORK = f"{OWN_PREFIX}_work"
_ROWS_A_SLICE, _MOST_SLICES = 100_000, 100


class WorkTable:
    """The incoming rows of a load, in columns c0, c1 and so on. `place` is their order."""

    def __init__(self, database: Database, columns: Sequence[Column]) -> None:
        self._database, self._columns = database, columns
        self._aliases = {column.name: f"c{place}" for place, column in enumerate(columns)}
        self._rows = self._replaced = 0
        types = ", ".join(f"{self._aliases[column.name]} {column.declared}" for column in columns)
        database.run(f"CREATE TEMPORARY TABLE {_WORK} ({types}, place BIGINT)")

    def add(self, rows: pa.Table) -> None:
        places = pa.array(np.arange(self._rows, self._rows + len(rows), dtype=np.int64))
        named = rows.rename_columns([self._aliases[name] for name in rows.column_names])
        self._database.insert(_WORK, named.append_column("place", places))
        self._rows += len(rows)

    def keep_last(self, key: Sequence[Column]) -> int:
        """Drops each row whose key comes again later, and counts them."""
        self._database.analyze(_WORK)
        names = ", ".join(map(self._incoming, key))
        return self._database.run(
            f"DELETE FROM {_WORK} WHERE place IN (SELECT place FROM ("
            f"SELECT place, row_number() OVER (PARTITION BY {names} ORDER BY place DESC) AS nth "
            f"FROM {_WORK}) AS ranked WHERE nth > 1)"
        )

    def drop_stored(self, field: Column, absent: Sequence[Column]) -> None:
        """Drops rows that the table has, as often as it has them. `field` narrows the search."""
        table = self._database.table
        own, theirs = self._incoming(field), _comparable(quoted(field.name), field)
        names = ", ".join(self._aliases.values())
        new = ", ".join(f"{self._incoming(c)} AS {self._aliases[c.name]}" for c in self._columns)
        old = ", ".join(_comparable(quoted(column.name), column) for column in self._columns)
        lacking = "".join(f" AND {quoted(column.name)} IS NULL" for column in absent)
        self._database.analyze(_WORK)
        self._database.run(
            f"DELETE FROM {_WORK} WHERE place IN (SELECT place FROM ("
            f"SELECT place, row_number() OVER (PARTITION BY {names}, is_old ORDER BY place) "
            f"AS nth, sum(is_old) OVER (PARTITION BY {names}) AS copies FROM ("
            f"SELECT {new}, place, 0 AS is_old FROM {_WORK} "
            f"UNION ALL SELECT {old}, -1, 1 FROM {table} "
            f"WHERE {theirs} IN (SELECT {own} FROM {_WORK}){lacking} "
            f"UNION ALL SELECT {old}, -1, 1 FROM {table} WHERE {theirs} IS NULL{lacking}"
            ") AS together) AS ranked WHERE nth <= copies)"
        )

    def merge(self, key: Sequence[Column], absent: Sequence[Column], may_rewrite: bool) -> int:
        """Updates the rows whose key the table has, and counts them. `absent` becomes null."""
        database, table = self._database, self._database.table
        kept = {column: _comparable(f"kept.{quoted(column.name)}", column) for column in key}
        same = " AND ".join(f"{kept[column]} = {self._incoming(column)}" for column in key)
        if database.rewrites_rows and may_rewrite:
            return self._delete_replaced(same)
        values = {c: f"{_WORK}.{self._aliases[c.name]}" for c in self._columns if c not in key}
        values |= dict.fromkeys(absent, "NULL")
        if changes := ", ".join(f"{quoted(c.name)} = {value}" for c, value in values.items()):
            database.run(f"UPDATE {table} AS kept SET {changes} FROM {_WORK} WHERE {same}")
        known = f"SELECT {_WORK}.place FROM {_WORK} JOIN {table} AS kept ON {same}"
        return database.run(f"DELETE FROM {_WORK} WHERE place IN ({known})")

    def _delete_replaced(self, same: str) -> int:
        """Deletes the old rows for `finish` to insert anew, in slices that bound the memory."""
        database, table = self._database, self._database.table
        size = max(_ROWS_A_SLICE, self._rows // _MOST_SLICES + 1)
        for first in range(0, self._rows, size):
            part = f"(SELECT * FROM {_WORK} WHERE place >= {first} AND place < {first + size})"
            found = f"{part} AS {_WORK} WHERE EXISTS (SELECT 1 FROM {table} AS kept WHERE {same})"
            self._replaced += database.rows(f"SELECT count(*) FROM {found}")[0][0]
            database.run(f"DELETE FROM {table} AS kept USING {part} AS {_WORK} WHERE {same}")
        return self._replaced

    def finish(self) -> int:
        """Inserts the rows that are left, and counts those that are new."""
        count = self._database.run(
            f"INSERT INTO {self._database.table} ({', '.join(map(quoted, self._aliases))}) "
            f"SELECT {', '.join(self._aliases.values())} FROM {_WORK}"
        )
        self._database.run(f"DROP TABLE {_WORK}")
        return count - self._replaced

    def _incoming(self, column: Column) -> str:
        return _comparable(f"{_WORK}.{self._aliases[column.name]}", column)


def _comparable(name: str, column: Column) -> str:
    """PostgreSQL's json has no equality."""
    return f"CAST({name} AS TEXT)" if column.kind.family == "json" else name
