"""Merges by primary key, and drops repeated rows, through a temporary table in portable SQL."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.sync.column_types import Column, SqlType
from rest_connector.sync.destinations.database import Database, quoted
from rest_connector.sync.state import OWN_PREFIX

WORK = f"{OWN_PREFIX}_work"
_LATEST, _KNOWN = f"{OWN_PREFIX}_latest", f"{OWN_PREFIX}_known"
_ROWS_A_SLICE, _MOST_SLICES = 100_000, 100


class WorkTable:
    """The incoming rows of a load, in columns c0, c1 and so on. `place` is their order.

    Partial rows also have `sent`, a digit for each column that is 1 if the record had it, and for
    each of `lists` the place of the record that had it. `stamp` has SQL for further columns.
    """

    def __init__(
        self,
        database: Database,
        columns: Sequence[Column],
        key: Sequence[Column],
        stamp: Mapping[str, str],
        lists: Sequence[str] | None = None,
    ) -> None:
        self._database, self._columns, self._key, self._stamp = database, columns, key, stamp
        self._sources = {name: f"s{place}" for place, name in enumerate(lists or ())}
        self._aliases = {column.name: f"c{place}" for place, column in enumerate(columns)}
        self._rows = self._replaced = self._changed = 0
        types = ", ".join(f"{self._aliases[column.name]} {column.declared}" for column in columns)
        if lists is not None:
            types += ", sent TEXT" + "".join(f", {s} BIGINT" for s in self._sources.values())
        database.run(f"CREATE TEMPORARY TABLE {WORK} ({types}, place {database.place_type})")

    def add(self, rows: pa.Table, sent: Sequence[pa.Array] = ()) -> None:
        """For partial rows, `sent` says which of them had each column, and then each list."""
        places = pa.array(np.arange(self._rows, self._rows + len(rows), dtype=np.int64))
        named = rows.rename_columns([self._aliases[name] for name in rows.column_names])
        if sent:
            digits = (pc.if_else(has, "1", "0") for has in sent[: len(self._columns)])
            named = named.append_column("sent", pc.binary_join_element_wise(*digits, ""))
            for source, has in zip(self._sources.values(), sent[len(self._columns) :], strict=True):
                named = named.append_column(source, pc.if_else(has, places, None))
        self._database.insert(WORK, named.append_column("place", places))
        self._rows += len(rows)

    def key_values(self) -> list[str]:
        return [f"{WORK}.{self._aliases[column.name]}" for column in self._key]

    def matches(self, key: Sequence[Column]) -> str:
        """SQL that pairs the rows with those of a table `kept`, whose key is in these columns."""
        return " AND ".join(
            f"{comparable(f'kept.{quoted(theirs.name)}', theirs)} = {self._incoming(ours)}"
            for theirs, ours in zip(key, self._key, strict=True)
        )

    def source_of(self, name: str) -> str:
        """SQL for the place of the record whose list counts for a row. Null if none had it."""
        return f"{WORK}.{self._sources.get(name, 'place')}"

    def add_up(self) -> None:
        """Gives the last partial row of each key the latest values that were sent for that key."""
        database, key = self._database, ", ".join(map(self._incoming, self._key))
        columns = dict(enumerate(self._aliases.values(), 1))
        latest = [
            f"max(CASE WHEN substr(sent, {at}, 1) = '1' THEN place END) AS {name}"
            for at, name in columns.items()
        ] + [f"max({source}) AS {source}" for source in self._sources.values()]
        database.run(
            f"CREATE TEMPORARY TABLE {_LATEST} AS SELECT max(place) AS place, {', '.join(latest)} "
            f"FROM {WORK} GROUP BY {key} HAVING count(*) > 1"
        )
        if database.rows(f"SELECT 1 FROM {_LATEST} LIMIT 1"):
            last = f"{WORK}.place = latest.place"
            for at, name in columns.items():
                database.run(
                    f"UPDATE {WORK} SET {name} = latest.value, sent = substr(sent, 1, {at - 1}) "
                    f"|| '1' || substr(sent, {at + 1}) FROM (SELECT l.place, w.{name} AS value "
                    f"FROM {_LATEST} AS l JOIN {WORK} AS w ON w.place = l.{name} "
                    f"WHERE w.place < l.place) AS latest WHERE {last}"
                )
            for s in self._sources.values():
                database.run(
                    f"UPDATE {WORK} SET {s} = latest.{s} FROM {_LATEST} AS latest WHERE {last}"
                )
        database.run(f"DROP TABLE {_LATEST}")

    def fill_unsent(self) -> None:
        """Makes partial rows whole with the table's values."""
        changes = ", ".join(
            f"{name} = CASE WHEN substr({WORK}.sent, {at}, 1) = '1' THEN {WORK}.{name} "
            f"ELSE kept.{quoted(column)} END"
            for at, (column, name) in enumerate(self._aliases.items(), 1)
        )
        self._database.run(
            f"UPDATE {WORK} SET {changes} FROM {self._database.table} AS kept "
            f"WHERE {self.matches(self._key)}"
        )

    def drop_unchanged(self, nulls: Sequence[str], changed: Sequence[str]) -> int:
        """Drops the rows that the table has with the same values, and counts them.

        The table's columns `nulls` must be null. `changed` are queries for places that do change.
        """
        database, same = self._database, [f"kept.{quoted(name)} IS NULL" for name in nulls]
        for column in self._columns:
            # Some of the database's own types have no equality, or ignore case.
            as_text = (
                column._replace(kind=SqlType("json")) if column.kind.family == "other" else column
            )
            ours, theirs = (
                self._incoming(as_text),
                comparable(f"kept.{quoted(column.name)}", as_text),
            )
            if column not in self._key:
                same.append(f"{ours} {database.is_same} {theirs}")
        # In groups, since SQLite limits the depth of an expression.
        groups = (" AND ".join(same[at : at + 50]) for at in range(0, len(same), 50))
        is_same = " AND ".join(f"({group})" for group in groups) or "1 = 1"
        database.run(f"CREATE TEMPORARY TABLE {_KNOWN} (place BIGINT, same INTEGER)")
        known = 0
        for part in self._slices() if database.rewrites_rows else [WORK]:
            # After an append the table may have a key twice.
            known += database.run(
                f"INSERT INTO {_KNOWN} SELECT {WORK}.place, min(CASE WHEN {is_same} THEN 1 ELSE 0 "
                f"END) FROM {part} AS {WORK} JOIN {database.table} AS kept "
                f"ON {self.matches(self._key)} GROUP BY {WORK}.place"
            )
        database.analyze(_KNOWN)
        unchanged, count = f"SELECT place FROM {_KNOWN} WHERE same = 1", 0
        if database.rows(f"{unchanged} LIMIT 1"):
            for query in changed:
                database.run(f"UPDATE {_KNOWN} SET same = 0 WHERE place IN ({query})")
            count = database.run(f"DELETE FROM {WORK} WHERE place IN ({unchanged})")
        self._changed = known - count
        return count

    def keep_last(self) -> int:
        """Drops each row whose key comes again later, and counts them."""
        self._database.analyze(WORK)
        names = ", ".join(map(self._incoming, self._key))
        return self._database.run(
            f"DELETE FROM {WORK} WHERE place IN (SELECT place FROM ("
            f"SELECT place, row_number() OVER (PARTITION BY {names} ORDER BY place DESC) AS nth "
            f"FROM {WORK}) AS ranked WHERE nth > 1)"
        )

    def drop_stored(self, field: Column, absent: Sequence[Column]) -> None:
        """Drops rows that the table has, as often as it has them. `field` narrows the search."""
        table = self._database.table
        own, theirs = self._incoming(field), comparable(quoted(field.name), field)
        names = ", ".join(self._aliases.values())
        new = ", ".join(f"{self._incoming(c)} AS {self._aliases[c.name]}" for c in self._columns)
        old = ", ".join(comparable(quoted(column.name), column) for column in self._columns)
        lacking = "".join(f" AND {quoted(column.name)} IS NULL" for column in absent)
        self._database.analyze(WORK)
        self._database.run(
            f"DELETE FROM {WORK} WHERE place IN (SELECT place FROM ("
            f"SELECT place, row_number() OVER (PARTITION BY {names}, is_old ORDER BY place) "
            f"AS nth, sum(is_old) OVER (PARTITION BY {names}) AS copies FROM ("
            f"SELECT {new}, place, 0 AS is_old FROM {WORK} "
            f"UNION ALL SELECT {old}, -1, 1 FROM {table} "
            f"WHERE {theirs} IN (SELECT {own} FROM {WORK}){lacking} "
            f"UNION ALL SELECT {old}, -1, 1 FROM {table} WHERE {theirs} IS NULL{lacking}"
            ") AS together) AS ranked WHERE nth <= copies)"
        )

    def merge(self, absent: Sequence[Column], may_rewrite: bool) -> int:
        """After `drop_unchanged`, updates the rows whose key the table has, and counts them.

        `absent` becomes null.
        """
        database, table, same = self._database, self._database.table, self.matches(self._key)
        if self._changed and database.rewrites_rows and may_rewrite:
            # `finish` inserts them anew.
            for part in self._slices():
                database.run(f"DELETE FROM {table} AS kept USING {part} AS {WORK} WHERE {same}")
            self._replaced = self._changed
        elif self._changed:
            columns = (column.name for column in self._columns if column not in self._key)
            values = {name: f"{WORK}.{self._aliases[name]}" for name in columns}
            values |= {column.name: "NULL" for column in absent} | dict(self._stamp)
            if changes := ", ".join(f"{quoted(name)} = {value}" for name, value in values.items()):
                database.run(f"UPDATE {table} AS kept SET {changes} FROM {WORK} WHERE {same}")
            database.run(f"DELETE FROM {WORK} WHERE place IN (SELECT place FROM {_KNOWN})")
        database.run(f"DROP TABLE {_KNOWN}")
        return self._changed

    def _slices(self) -> list[str]:
        """Queries for parts of the rows, which bound the memory of a join."""
        size = max(_ROWS_A_SLICE, self._rows // _MOST_SLICES + 1)
        return [
            f"(SELECT * FROM {WORK} WHERE place >= {first} AND place < {first + size})"
            for first in range(0, self._rows, size)
        ]

    def finish(self) -> int:
        """Inserts the rows that are left, and counts those that are new."""
        values = self._aliases | dict(self._stamp)
        count = self._database.run(
            f"INSERT INTO {self._database.table} ({', '.join(map(quoted, values))}) "
            f"SELECT {', '.join(values.values())} FROM {WORK}"
        )
        self._database.run(f"DROP TABLE {WORK}")
        return count - self._replaced

    def _incoming(self, column: Column) -> str:
        return comparable(f"{WORK}.{self._aliases[column.name]}", column)


def comparable(name: str, column: Column) -> str:
    """PostgreSQL's json has no equality."""
    return f"CAST({name} AS TEXT)" if column.kind.family == "json" else name
