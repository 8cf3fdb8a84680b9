"""A temporary SQLite copy of a dataset's rows, which tells what a load has changed in them."""

import contextlib
import json
import uuid
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.sync.column_types import NULL, TEXT, Column, SqlType, fitted
from rest_connector.sync.destinations.database import quoted
from rest_connector.sync.destinations.dlt_dataset import DELETED, ID, Among, Dataset, Row
from rest_connector.sync.destinations.sqlite import SqliteDestination
from rest_connector.sync.state import OWN_PREFIX, StoredColumn, digest
from rest_connector.sync.typed_rows import joined

# A table's columns. One whose kind is null isn't in the destination yet.
Kinds = dict[str, SqlType]
# The table and the id of each copied row that was changed or removed.
_TOUCHED = f"{OWN_PREFIX}_touched"


class Copy(SqliteDestination):
    """It takes only the names and values that the destination does. New rows have no `ID` yet."""

    product = "the destination"
    types: ClassVar = SqliteDestination.types | {"decimal": "DECIMAL_TEXT"}
    reserved_names = (ID, DELETED)
    most_digits = 38
    can_retype = False

    def __init__(self, dataset: Dataset, table: str, closing: contextlib.ExitStack) -> None:
        self._dataset = dataset
        super().__init__(f"/{dataset.folder}/copy.db", dataset.table_name(table), True, closing)
        self.run(f"CREATE TABLE {_TOUCHED} (name, id)")
        self._connection.create_function("row_id", -1, lambda *key: digest(json.dumps(key))[:32])

    def names_for(self, wanted: str) -> Iterator[str]:
        return self._dataset.names_for(wanted)

    def fold_case(self, name: str) -> str:
        return name.lower()

    def shown_type(self, column: Column) -> str:
        """The copy's own types would mean nothing to the user."""
        family, size, scale = column.kind
        return f"decimal({size},{scale})" if family == "decimal" else f"{family} column"

    def holds(self, cells: pa.Array, column: Column) -> bool:
        """For some destinations, dlt drops the character NUL, or the last digits of a time."""
        if pa.types.is_timestamp(cells.type) and (lost := 6 - self._dataset.second_digits) > 0:
            return bool(pc.floor_temporal(cells, 10**lost, "microsecond").equals(cells))
        return cells.type != pa.string() or not pc.match_substring(cells, "\0").true_count

    def read(self, table: str, among: Among | None = None) -> Iterator[Row]:
        """Rows of the dataset, and not of the copy."""
        return chain.from_iterable(self._through_file(self._dataset.read(table, among)))

    def fetch(self, kinds: Kinds, among: Among | None, undone: str) -> None:
        """Copies the table's stored rows, and removes those whose id starts with `undone`."""
        kinds = kinds | {ID: TEXT}
        types = (f"{quoted(name)} {self.declared(kind)}" for name, kind in kinds.items())
        self.run(f"CREATE TABLE {self.table} ({', '.join(types)})")
        chunks = self._dataset.read(self.name, among)
        with self._dataset.turn(), contextlib.closing(chunks):
            for rows in chunks:
                cells = {name: _as_copied(rows, name, kind) for name, kind in kinds.items()}
                self.insert(self.table, pa.table(cells))
        literal = self.name.replace("'", "''")
        for event in ("UPDATE", "DELETE"):
            self.run(
                f"CREATE TRIGGER {OWN_PREFIX}_{uuid.uuid4().hex} AFTER {event} ON {self.table} "
                f"WHEN old.{ID} IS NOT NULL "
                f"BEGIN INSERT INTO {_TOUCHED} VALUES ('{literal}', old.{ID}); END"
            )
        self.run(f"DELETE FROM {self.table} WHERE {ID} LIKE $1", f"{undone}%")

    def settle(self, stored: list[StoredColumn], key: list[str], before: Kinds | None) -> Kinds:
        """After the load, gives new columns the kinds that they keep in the destination."""
        if not before:
            self.run(f"ALTER TABLE {self.table} ADD COLUMN {ID} TEXT")
        for new in stored:
            if new.kind and new.kind != (before or {}).get(new.column, NULL):
                new.kind = self._lasting_kind(quoted(new.column), new.kind, new.column in key)
        kinds = {"_index": SqlType("integer")} | {one.column: one.kind for one in stored}
        # The others are _loaded_at and _deleted_at.
        names = [column.name for column in self.columns(self.name) if column.name != ID]
        return {name: kinds.get(name) or SqlType("instant") for name in names}

    def _lasting_kind(self, column: str, kind: SqlType, is_key: bool) -> SqlType:
        if kind.family == "timestamp" and not self.has_rows(f"{column} IS NOT NULL"):
            # Only a value tells whether its times have a zone.
            return NULL
        if kind.family == "decimal" and kind.size == 38 and 0 < kind.scale < 9 and not is_key:
            is_long = self.has_rows(f"instr(ltrim({column}, '-') || '.', '.') > 30")
            return kind if is_long else kind._replace(scale=9)
        return kind

    def has_changes(self) -> bool:
        touched = self.rows(f"SELECT 1 FROM {_TOUCHED} WHERE name = $1 LIMIT 1", self.name)
        return bool(touched) or self.has_rows(f"{ID} IS NULL")

    def changes(
        self, kinds: Kinds, key: Sequence[str], prefix: str, is_all: bool
    ) -> Iterator[pa.Table]:
        """The new and changed rows, and then a hard delete for each that was removed."""
        fields = [(name, _arrow(kind)) for name, kind in kinds.items() if kind != NULL]
        schema = pa.schema([*fields, pa.field(ID, pa.string(), False), (DELETED, pa.bool_())])
        # An id that follows from the key makes a load safe to repeat.
        keyed = f"row_id('{digest(str(key))}', {', '.join(map(quoted, key))})"
        new_id = keyed if key else f"'{prefix}' || lower(hex(randomblob(16)))"
        values = "".join(f"{quoted(name)}, " for name, _ in fields)
        touched = f"SELECT id FROM {_TOUCHED} WHERE name = $1"
        batches = self.stream(
            f"SELECT {values}coalesce({ID}, {new_id}) AS {ID}, NULL AS {DELETED} FROM {self.table} "
            f"WHERE $2 OR {ID} IS NULL OR {ID} IN ({touched}) "
            f"UNION ALL SELECT {'NULL, ' * len(fields)}id, 1 FROM ({touched} AND NOT $2 "
            f"EXCEPT SELECT coalesce({ID}, {new_id}) FROM {self.table})",
            self.name,
            is_all,
        )
        return joined(chain([schema.empty_table()], (pa.table(b).cast(schema) for b in batches)))


def _arrow(kind: SqlType) -> pa.DataType:
    """JSON is text, since the destinations' own types reorder keys and round numbers."""
    if kind.family == "decimal":
        return pa.decimal128(kind.size, kind.scale)
    return fitted(pa.nulls(0), kind).type


def _as_copied(rows: Sequence[Row], column: str, kind: SqlType) -> pa.Array:
    cells = pa.array([row.get(column.lower()) for row in rows], _arrow(kind))
    return cells if kind.family == "json" else fitted(cells, kind)
