"""A temporary SQLite copy of a dataset's rows, which tells what a load has changed in them."""

import json
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.sync.column_types import NULL, Column, SqlType, fitted
from rest_connector.sync.destinations.database import quoted
from rest_connector.sync.destinations.dlt_dataset import DELETED, ID, Dataset
from rest_connector.sync.destinations.sqlite import SqliteDestination
from rest_connector.sync.state import OWN_PREFIX, digest
from rest_connector.sync.typed_rows import joined

# For each copied row: its table, its place there (null once removed), its id, and if it changed.
_COPIED = f"{OWN_PREFIX}_copied"


class Table(msgspec.Struct):
    """`columns` maps the copy's names to the destination's. One without values isn't there yet."""

    name: str
    columns: dict[str, tuple[str, SqlType]]


class Copy(SqliteDestination):
    product = "the destination"
    types: ClassVar = SqliteDestination.types | {"decimal": "DECIMAL_TEXT"}
    reserved_names = ("_rowid_",)
    most_digits = 38
    can_retype = False
    # How many digits of a second the destination keeps.
    second_digits = 6

    def open(self, location: str, table: str, writing: bool) -> None:
        super().open(location, table, writing)
        self.run(f"CREATE TABLE {_COPIED} (name, place, id, changed, UNIQUE (name, place))")
        self._connection.create_function("row_id", -1, lambda *key: digest(json.dumps(key))[:32])

    def _file_path(self, location: str, writing: bool) -> Path:
        return Path(location)

    def shown_type(self, column: Column) -> str:
        """The copy's own types would mean nothing to the user."""
        family, size, scale = column.kind
        return f"decimal({size},{scale})" if family == "decimal" else f"{family} column"

    def holds(self, cells: pa.Array, column: Column) -> bool:
        """For some destinations, dlt drops the character NUL, or the last digits of a time."""
        if pa.types.is_timestamp(cells.type) and self.second_digits < 6:
            kept = pc.floor_temporal(cells, 10 ** (6 - self.second_digits), "microsecond")
            return bool(kept.equals(cells))
        return cells.type != pa.string() or not pc.match_substring(cells, "\0").true_count

    def lasting_kind(self, column: str, kind: SqlType, is_key: bool) -> SqlType:
        """For a column that the destination is about to create, and can't change later."""
        name = quoted(column)
        if kind.family == "timestamp" and not self.has_rows(f"{name} IS NOT NULL"):
            # Only a value tells whether its times have a zone.
            return NULL
        if kind.family == "decimal" and kind.size == 38 and 0 < kind.scale < 9 and not is_key:
            is_long = self.has_rows(f"instr(ltrim({name}, '-') || '.', '.') > 30")
            return kind if is_long else kind._replace(scale=9)
        return kind

    def fetch(
        self,
        dataset: Dataset,
        name: str,
        table: Table,
        among: tuple[str, list[Any]] | None,
        undone: str,
    ) -> None:
        """Copies stored rows, and marks as removed those whose id starts with `undone`."""
        count = 0
        types = (f"{quoted(n)} {self.declared(kind)}" for n, (_, kind) in table.columns.items())
        self.run(f"CREATE TABLE {quoted(name)} ({', '.join(types)})")

        def take(chunk: dict[str, Sequence[Any]]) -> None:
            nonlocal count
            ids = chunk[ID]
            stays = [not one.startswith(undone) for one in ids]
            cells = {
                ours: _as_copied(chunk.get(theirs.lower(), [None] * len(ids)), kind)
                for ours, (theirs, kind) in table.columns.items()
            }
            self.insert(quoted(name), pa.table(cells).filter(stays))
            places = [(count := count + 1) if one else None for one in stays]
            self.insert(_COPIED, pa.table({"name": [name] * len(ids), "place": places, "id": ids}))

        if not among or among[1]:
            dataset.read(table.name, take, among)
        literal = "'" + name.replace("'", "''") + "'"
        for event, change in (("UPDATE", "changed = 1"), ("DELETE", "place = NULL")):
            self.run(
                f"CREATE TRIGGER {OWN_PREFIX}_{uuid.uuid4().hex} AFTER {event} ON {quoted(name)} "
                f"BEGIN UPDATE {_COPIED} SET {change} "
                f"WHERE name = {literal} AND place = old._rowid_; END"
            )

    def _changed(self, name: str) -> str:
        return (
            f"FROM {quoted(name)} AS t LEFT JOIN {_COPIED} AS c ON c.name = $1 "
            "AND c.place = t._rowid_ WHERE (c.id IS NULL OR c.changed OR $2)"
        )

    def has_changes(self, name: str) -> bool:
        removed = f"SELECT 1 FROM {_COPIED} WHERE name = $1 AND place IS NULL"
        sql = f"SELECT 1 {self._changed(name)} UNION ALL {removed} LIMIT 1"
        return bool(self.rows(sql, name, False))

    def changes(
        self, name: str, table: Table, key: list[str] | None, prefix: str, is_all: bool
    ) -> Iterator[pa.Table]:
        """The new and changed rows, and then a hard delete for each that was removed."""
        columns = {n: column for n, column in table.columns.items() if column[1] != NULL}
        schema = pa.schema((theirs, _arrow(kind)) for theirs, kind in columns.values())
        schema = schema.append(pa.field(ID, pa.string(), False))
        schema = schema.append(pa.field(DELETED, pa.bool_()))
        # An id that follows from the key makes a load safe to repeat.
        new_id = f"'{prefix}' || lower(hex(randomblob(16)))"
        if key:
            parts = ", ".join(f"t.{quoted(column)}" for column in key)
            new_id = f"row_id('{digest(str(key))}', {parts})"
        values = "".join(f"t.{quoted(n)}, " for n in columns)
        select = f"SELECT {values}coalesce(c.id, {new_id}) {self._changed(name)}"
        removed = f"SELECT id FROM {_COPIED} WHERE name = $1 AND place IS NULL AND NOT $2"
        if key:
            removed += f" EXCEPT SELECT coalesce(c.id, {new_id}) {self._changed(name)}"

        def tables() -> Iterator[pa.Table]:
            yield schema.empty_table()
            for batch in self.stream(select, name, is_all):
                yield pa.table([*batch.columns, pa.nulls(len(batch))], schema.names).cast(schema)
            for batch in self.stream(removed, name, is_all):
                cells = [pa.nulls(len(batch), field.type) for field in schema][:-2]
                yield pa.table([*cells, batch[0], pa.repeat(True, len(batch))], schema=schema)

        return joined(tables())


def _arrow(kind: SqlType) -> pa.DataType:
    """JSON is text, since the destinations' own types reorder keys and round numbers."""
    if kind.family == "decimal":
        return pa.decimal128(kind.size, kind.scale)
    return fitted(pa.nulls(0), kind).type


def _as_copied(values: Sequence[Any], kind: SqlType) -> pa.Array:
    cells = pa.array(values, _arrow(kind))
    return cells if kind.family == "json" else fitted(cells, kind)
