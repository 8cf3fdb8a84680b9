"""DuckDB. Rows go in as Arrow."""

import contextlib
import re
import string
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import Column, SqlType, kind_declared, kind_of
from rest_connector.sync.destinations import StagedRows, Unavailable
from rest_connector.sync.destinations.database import ROWS_A_FETCH, quoted, schema_and_name
from rest_connector.sync.destinations.query import Chunk, as_chunk
from rest_connector.sync.destinations.sql import SqlDestination
from rest_connector.sync.destinations.stored_rows import record_value
from rest_connector.sync.state import OWN_PREFIX, State
from rest_connector.table.cast import Numbers

_INCOMING = f"{OWN_PREFIX}_incoming"
# DuckDB spills to disk past its limit, and without one keeps all that it touches in memory.
_MEMORY_MIB, _MIB_A_COLUMN = 48, 1
_MOST_MEMORY_MIB = 64 * 1024
# DuckDB's lower() folds letters beyond A to Z, but its catalog doesn't.
_FOLDED = f"translate({{}}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')".format
_THIS_TABLE = (
    f"WHERE database_name = current_database() AND {_FOLDED('schema_name')} = {_FOLDED('$1')} "
    f"AND {_FOLDED('table_name')} = {_FOLDED('$2')}"
)


class DuckdbDestination(SqlDestination):
    product = "DuckDB"
    errors = (duckdb.Error,)
    out_of_memory = ("Out of Memory", "failed to pin", "could not allocate", "failed to allocate")
    types: ClassVar = {
        "null": "VARCHAR",
        "bool": "BOOLEAN",
        "integer": "BIGINT",
        "float": "DOUBLE",
        "decimal": "DECIMAL(38,{scale})",
        "text": "VARCHAR",
        "json": "JSON",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "instant": "TIMESTAMP WITH TIME ZONE",
    }
    # DuckDB reads 2,048 values at a time, so large pieces would take much memory.
    piece_size = 2000
    most_digits = 38
    rewrites_rows = True
    # DuckDB's joins don't use an index, and one would have to fit in memory.
    needs_indexes = False

    def open(self, location: str, table: str, writing: bool) -> None:
        schema, self.name = schema_and_name(table)
        self._schema = schema or "main"
        path = self._file_path(location, writing)
        with self._file.turn():
            self._connect(path)
            [(catalog,)] = self.rows("SELECT current_database()")
            self.prefix = f"{quoted(catalog)}.{quoted(self._schema)}."
            if writing:
                self._start_writing(self.fold_case(f"{self._schema}.{self.name}"))

    def columns(self, table: str) -> list[Column]:
        sql = f"SELECT column_name, data_type FROM duckdb_columns() {_THIS_TABLE}"
        found = self.rows(f"{sql} ORDER BY column_index", self._schema, table)
        return [Column(name, declared, kind_declared(declared)) for name, declared in found]

    def insert(self, table: str, rows: pa.Table) -> None:
        names = ", ".join(map(quoted, rows.column_names))
        with self._registered(rows):
            self.run(f"INSERT INTO {table} ({names}) SELECT * FROM {_INCOMING}")

    def holds(self, cells: pa.Array, column: Column) -> bool:
        if column.kind.family != "other":
            return True
        altered = f"TRY_CAST(c0 AS {column.declared}) IS NULL"
        if "INT" in column.declared.split("(")[0]:
            # A cast to an integer type rounds, where it should fail.
            altered += " OR regexp_matches(c0, '[.eE]')"
        with self._registered(pa.table([cells], ["c0"])):
            return not self.rows(f"SELECT 1 FROM {_INCOMING} WHERE c0 IS NOT NULL AND ({altered})")

    def retype(self, changes: Mapping[Column, SqlType]) -> None:
        """DuckDB can't alter a table that has indexes, so they are dropped and recreated."""
        listing = f"SELECT index_name, sql FROM duckdb_indexes() {_THIS_TABLE}"
        indexes = self.rows(listing, self._schema, self.name)
        for name, _ in indexes:
            self.run(f"DROP INDEX {self.qualified(name)}")
        for column, to in changes.items():
            self.run(
                f"ALTER TABLE {self.table} ALTER {quoted(column.name)} TYPE {self.declared(to)} "
                f"USING {_converted(column)}"
            )
        for _, sql in indexes:
            self.run(sql)

    def decimal_for(self, column: Column, incoming: Numbers) -> SqlType:
        def needed() -> SqlType:
            return self.storable(kind_of(incoming.decimal_type(incoming.fractional)))

        if column.kind.family == "decimal":
            incoming.observe(pa.array([f"{0:.{column.kind.scale}f}"]))
            if needed() == column.kind:
                return column.kind
        with self.translating_errors():
            found = self._execute(f"SELECT {quoted(column.name)}::VARCHAR FROM {self.table}", ())
            while values := found.fetchmany(20_000):
                incoming.observe(pa.array([text for (text,) in values], pa.string()))
        return needed() if needed().family == "decimal" else SqlType("text")

    def prepare(self) -> None:
        with self.transaction():
            self.run(f"CREATE SCHEMA IF NOT EXISTS {self.prefix[:-1]}")
            super().prepare()

    def _batches(self, sql: str, *values: Any) -> Generator[pa.RecordBatch, None, None]:
        with self.translating_errors():
            for batch in self._connection.sql(sql, params=values).to_arrow_reader(ROWS_A_FETCH):
                # Times come in the session's zone.
                to = [pa.field(f.name, _in_utc(f.type)) for f in batch.schema]
                yield batch.cast(pa.schema(to))

    def query(self, sql: str) -> Generator[Any, None, None]:
        """Within a memory limit, like a load. It has run to its end before the first chunk."""
        memory = _MEMORY_MIB
        # Settings hold for every connection to the file, and end with the last one.
        while memory < _MOST_MEMORY_MIB and self._connection_count() == 1:
            try:
                self.run(f"SET threads = 1; SET memory_limit = '{memory}MiB'")
                yield from super().query(sql)
                return
            except Unavailable as problem:
                if problem.kind != "memory":
                    raise
            with contextlib.suppress(duckdb.Error):
                self._execute("ROLLBACK", ())
            memory *= 4
        yield from super().query(sql)

    def _chunks(self, sql: str) -> Generator[Chunk, None, None]:
        with self.translating_errors():
            statements = self._connection.extract_statements(sql)
            if [one.type for one in statements] != [duckdb.StatementType.SELECT]:
                raise ConfigError("query must be one SELECT.")
            # The connection is this query's own, and closing it ends the transaction.
            self.run("SET TimeZone = 'UTC'; BEGIN TRANSACTION READ ONLY")
            found = self._connection.sql(sql)
            types = dict(zip(found.columns, map(str, found.types), strict=True))
            for name, declared in types.items():
                if re.match(r"UHUGEINT|BIT|BIGNUM|VARINT|TIME WITH TIME ZONE|JSON\[", declared):
                    hint = "Cast it to VARCHAR or JSON."
                    raise ConfigError(
                        f"Column {name} is {declared}, which can't be sent.", hint=hint
                    )
            for batch in found.to_arrow_reader(ROWS_A_FETCH):
                columns = [
                    [record_value(text, SqlType("json")) for text in cells.to_pylist()]
                    if types.get(name) == "JSON"
                    else cells
                    for name, cells in zip(found.columns, batch.columns, strict=True)
                ]
                yield as_chunk(found.columns, columns)

    def run(self, sql: str, *values: Any) -> int:
        changed = self.rows(sql, *values)
        return int(changed[0][0]) if changed else 0

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        """Not every step can spill, so a load that runs out of memory is repeated with more."""
        memory = _MEMORY_MIB + _MIB_A_COLUMN * len(rows.schema.arrow)
        # One turn, so that no other load changes the limit.
        with self._file.turn():
            while self._file.is_tuned and memory < _MOST_MEMORY_MIB:
                try:
                    self.run(f"SET memory_limit = '{memory}MiB'")
                    return super().load(job, rows, state)
                except Unavailable as problem:
                    if problem.kind != "memory":
                        raise
                memory *= 2
            return super().load(job, rows, state)

    def flush(self) -> None:
        with self.translating_errors():
            if self._connection_count() == 1:
                self.run("CHECKPOINT")

    def _connect(self, path: Path) -> None:
        try:
            self._adopt(duckdb.connect(str(path)))
        except duckdb.IOException as error:
            text = str(error).replace(str(path), "")
            if "lock" not in text and "another process" not in text:
                raise
            raise ConfigError(
                f"Another process has {path} open: a sync that is already running, or a reader. "
                "DuckDB lets only one process open a file at a time.",
                kind="busy",
            ) from None
        self.run("SET enable_progress_bar = false")

    def _connection_count(self) -> int:
        return int(self._execute("FROM duckdb_connection_count()", ()).fetchall()[0][0])

    def _rollback(self) -> None:
        # After Ctrl-C the statement is still running, and a rollback would wait for it.
        self._connection.interrupt()
        super()._rollback()

    def _start_writing(self, table: str) -> None:
        # The file's own lock keeps other processes out, so only this process's runs are tracked.
        file = self._file
        if table in file.tables:
            raise self._busy_error()
        file.tables.add(table)
        self._closing.callback(file.clean_up, lambda: self._end_writing(table))
        # Settings hold for every connection to the file, so a caller's own are left as they are.
        if not file.is_tuned and self._connection_count() == file.connections:
            file.is_tuned = True
            # Staged rows stay in the log: a checkpoint would write them all again each time.
            self.run("SET checkpoint_threshold = '1TB'")
            self.run(f"SET threads = 1; SET memory_limit = '{_MEMORY_MIB}MiB'")

    def _end_writing(self, table: str) -> None:
        """Another connection, opened during the syncs, would otherwise keep our limits."""
        file = self._file
        file.tables.remove(table)
        if file.is_tuned and not file.tables:
            file.is_tuned = False
            with contextlib.suppress(duckdb.Error):
                if self._connection_count() > 1:
                    reset = "RESET memory_limit; RESET threads; RESET checkpoint_threshold"
                    self._execute(reset, ())

    @contextlib.contextmanager
    def _registered(self, rows: pa.Table) -> Iterator[None]:
        with self.translating_errors():
            rows = rows.rename_columns([f"c{place}" for place in range(rows.num_columns)])
            # DuckDB keeps a registered table until the commit. A reader frees its batches.
            batches_left = rows.to_batches()[::-1]
            batches = (batches_left.pop() for _ in range(len(batches_left)))
            reader = pa.RecordBatchReader.from_batches(rows.schema, batches)
            self._connection.register(_INCOMING, reader)
            yield
            self._connection.unregister(_INCOMING)

    def _is_transient(self, error: Exception) -> bool:
        is_failure = isinstance(error, duckdb.OperationalError | duckdb.FatalException)
        return is_failure and "constraint" not in str(error).lower()


def _in_utc(to: pa.DataType) -> pa.DataType:
    return pa.timestamp(to.unit, "UTC") if getattr(to, "tz", None) else to


def _converted(column: Column) -> str:
    name, family = quoted(column.name), column.kind.family
    if family == "null":
        return "NULL"
    if family in ("timestamp", "instant"):
        zone = "Z" if family == "instant" else ""
        return f"strftime(make_timestamp(epoch_us({name})), '%Y-%m-%dT%H:%M:%S.%f{zone}')"
    if family in ("float", "decimal"):
        # Through text, which has the digits that were sent rather than the binary fraction's.
        return rf"regexp_replace({name}::VARCHAR, '\.0*$|(\.\d*[1-9])0+$', '\1')"
    return name
