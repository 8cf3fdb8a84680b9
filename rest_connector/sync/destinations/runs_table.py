"""`_rest_connector_runs`: a row for each run, in plain columns for people's own queries."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow as pa

from rest_connector.sync.destinations.database import Database
from rest_connector.sync.state import OWN_PREFIX, LastRun

RUNS_TABLE = f"{OWN_PREFIX}_runs"
_COUNTS = ("read", "inserted", "updated", "unchanged", "deleted")
# By the field of `LastRun`: its column, and the column's type.
_COLUMNS = {
    "kind": ("kind", "TEXT"),
    "number": ("run", "BIGINT"),
    **{name: (name, "TEXT") for name in ("started", "ended", "outcome", "mode")},
    **{name: (f"rows_{name}", "BIGINT") for name in _COUNTS},
    **{name: (name, "TEXT") for name in ("mark", "schema_changes", "error")},
}
_NAMES = [column for column, _ in _COLUMNS.values()]
RUNS_SCHEMA = pa.schema(
    (column, pa.int64() if declared == "BIGINT" else pa.string())
    for column, declared in [("table_name", "TEXT"), *_COLUMNS.values()]
)


def as_row(key: str, run: LastRun) -> dict[str, Any]:
    fields = msgspec.structs.asdict(run)
    fields["schema_changes"] = json.dumps(run.schema_changes) if run.schema_changes else None
    return {"table_name": key} | {column: fields[name] for name, (column, _) in _COLUMNS.items()}


def as_run(row: Mapping[str, Any]) -> LastRun:
    fields = {name: row[column] for name, (column, _) in _COLUMNS.items()}
    return LastRun(**fields | {"schema_changes": json.loads(row["schema_changes"] or "[]")})


class RunsTable:
    """The runs of the table `key`, in the table `name`. A writer holds the lock of `key`."""

    def __init__(self, database: Database, name: str, key: str) -> None:
        self._database, self._name, self._key = database, name, key
        self._table = database.qualified(name)

    def create(self) -> None:
        if not self._database.columns(self._name):
            columns = ", ".join(map(" ".join, _COLUMNS.values()))
            self._database.run(
                f"CREATE TABLE {self._table} "
                f"(table_name TEXT, {columns}, PRIMARY KEY (table_name, kind, run))"
            )

    def write(self, run: LastRun) -> None:
        """Numbers a new run. The row of a run that has ended stays as it is."""
        database, mine = self._database, "table_name = $1 AND kind = $2"
        if not run.number:
            sql = f"SELECT coalesce(max(run), 0) + 1 FROM {self._table} WHERE {mine}"
            [(run.number,)] = database.rows(sql, self._key, run.kind)
        values = [*as_row(self._key, run).values()]
        places = [f"${place}" for place in range(1, len(values) + 1)]
        mine += " AND run = $3"
        if database.rows(f"SELECT 1 FROM {self._table} WHERE {mine}", *values[:3]):
            changes = ", ".join(map(" = ".join, zip(_NAMES[2:], places[3:], strict=True)))
            sql = f"UPDATE {self._table} SET {changes} WHERE {mine} AND outcome = 'unfinished'"
        else:
            names = ", ".join(["table_name", *_NAMES])
            sql = f"INSERT INTO {self._table} ({names}) VALUES ({', '.join(places)})"
        database.run(sql, *values)

    def latest(self, count: int, kind: str, outcome: str | None) -> list[LastRun]:
        sql = (
            f"SELECT {', '.join(_NAMES)} FROM {self._table} WHERE table_name = $1 AND kind = $2 "
            f"AND outcome LIKE $3 ORDER BY run DESC LIMIT {count:d}"
        )
        found = self._database.rows(sql, self._key, kind, outcome or "%")
        return [as_run(dict(zip(_NAMES, row, strict=True))) for row in found]
