"""SQLite. Decimals, times and JSON are TEXT, which its type affinity leaves alone."""

import contextlib
import re
import sqlite3
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import FLOAT, TEXT, TIMES, Column, SqlType, as_text, fitted
from rest_connector.sync.destinations.database import ROWS_A_FETCH, quoted
from rest_connector.sync.destinations.query import Chunk, as_chunk
from rest_connector.sync.destinations.sql import SqlDestination
from rest_connector.sync.destinations.stored_rows import record_value
from rest_connector.sync.state import OWN_PREFIX, digest
from rest_connector.table.to_text import positional

# Seconds to wait while another process writes. Threads of this one take turns.
_BUSY_TIMEOUT = 120
_TRANSIENT = ("BUSY", "LOCKED", "FULL", "IOERR", "NOMEM", "INTERRUPT", "CANTOPEN", "READONLY")
_LOOKS_NUMERIC = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_QUERY = f"{OWN_PREFIX}_query"
# An expression has no type, so its name may give one.
_LABEL = re.compile(r"(.+) \[(boolean|json|decimal)\]", re.I)
_AFFINITIES = {"INT": SqlType("integer"), "CHAR|CLOB|TEXT": TEXT, "REAL|FLOA|DOUB": FLOAT}


class SqliteDestination(SqlDestination):
    product = "SQLite"
    errors = (sqlite3.Error,)
    types: ClassVar = {
        **dict.fromkeys(("null", "text", "decimal", "json", *TIMES), "TEXT"),
        "bool": "BOOLEAN",
        "integer": "INTEGER",
        "float": "REAL",
    }
    # The rowid, by which rows are found and grouped without an index.
    place_type = "INTEGER PRIMARY KEY"
    is_same = "IS"
    begin = "BEGIN IMMEDIATE"

    def open(self, location: str, table: str, writing: bool) -> None:
        path, self.name = self._file_path(location, writing), table
        if writing:
            self._lock(path.with_name(f"{path.name}-sync-{digest(self.fold_case(table))[:12]}"))
        with self._file.turn():
            self._connect(path, writing)

    def _connect(self, path: Path, writing: bool) -> None:
        # Threads that share the connection take turns.
        self._adopt(
            sqlite3.connect(
                path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        )
        self._connection.create_function("float_text", 2, _float_text, deterministic=True)
        if writing and self.rows("PRAGMA page_count") == [(0,)]:
            # WAL lets readers work during a load. A file that the user made keeps its own mode.
            with contextlib.suppress(sqlite3.OperationalError):
                self._connection.execute("PRAGMA journal_mode = WAL")
        if self.rows("PRAGMA journal_mode") == [("wal",)]:
            self.run("PRAGMA synchronous = NORMAL")

    def commit_durably(self) -> None:
        self.run("PRAGMA synchronous = FULL")

    def check(self, job: SyncJob) -> None:
        if self.fold_case(self.name).startswith("sqlite_"):
            detail = f"The table {self.name} starts with sqlite_, which this target reserves."
            raise ConfigError(detail, hint="Choose another `table`.")
        if job.mode == "merge":
            work, needed = "A merge", (3, 33)  # UPDATE ... FROM
        elif job.key or job.is_incremental:
            work, needed = "Dropping repeated rows", (3, 25)  # Window functions
        else:
            work, needed = "A sync", (3, 16)  # pragma_table_info()
        if sqlite3.sqlite_version_info < needed:
            raise ConfigError(
                f"{work} needs SQLite {needed[0]}.{needed[1]} or later, and this Python has "
                f"{sqlite3.sqlite_version}.",
                hint="Use a Python with a newer SQLite, or sync into DuckDB or PostgreSQL.",
            )

    def columns(self, table: str) -> list[Column]:
        found = self.rows("SELECT name, type FROM pragma_table_info($1)", table)
        return [Column(name, declared, _affinity(declared)) for name, declared in found]

    def insert(self, table: str, rows: pa.Table) -> None:
        names = ", ".join(map(quoted, rows.column_names))
        sql = f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * rows.num_columns)})"
        for batch in rows.to_batches(max_chunksize=2000):
            cells = (as_text(c) if pa.types.is_temporal(c.type) else c for c in batch.columns)
            with self.translating_errors():
                self._connection.executemany(sql, zip(*(c.to_pylist() for c in cells), strict=True))

    def holds(self, cells: pa.Array, column: Column) -> bool:
        """A type such as DECIMAL or DATETIME turns text that looks like a number into one."""
        converts = column.kind.family == "any" and not re.search("BLOB|^$", column.declared, re.I)
        if not converts or cells.type != pa.string():
            return True
        try:
            fitted(cells.filter(pc.match_substring_regex(cells, _LOOKS_NUMERIC)), FLOAT)
        except ValueError:
            return False
        return True

    def retype(self, changes: Mapping[Column, SqlType]) -> None:
        """SQLite can't alter a type, so the table is made again, with its indexes and triggers."""
        sources = self.rows(
            "SELECT sql FROM sqlite_master WHERE tbl_name = $1 COLLATE NOCASE "
            "AND sql IS NOT NULL ORDER BY type <> 'table'",
            self.name,
        )
        definition, *dependants = (sql for (sql,) in sources)
        values = {column.name: quoted(column.name) for column in self.columns(self.name)}
        for column, to in changes.items():
            name = quoted(column.name)
            pattern = rf"(?<=[(,])\s*(?-i:{re.escape(name)})\s+{column.declared}\b"
            if not (found := re.search(pattern, definition, re.I)):
                raise ConfigError(
                    f"The type of column {name} can't be found in the table's definition.",
                    hint=f"Change the column to {self.declared(to)}, and run again.",
                )
            before, after = definition[: found.start()], definition[found.end() :]
            definition = f"{before} {name} {self.declared(to)}{after}"
            values[column.name] = _converted(name, column.kind, to)
        copy = f"temp.{OWN_PREFIX}_copy"
        self.run(f"CREATE TABLE {copy} AS SELECT * FROM {self.table}")
        self.run(f"DROP TABLE {self.table}")
        self.run(definition)
        self.run(
            f"INSERT INTO {self.table} ({', '.join(map(quoted, values))}) "
            f"SELECT {', '.join(values.values())} FROM {copy}"
        )
        for sql in (f"DROP TABLE {copy}", *dependants):
            self.run(sql)

    def flush(self) -> None:
        self.rows("PRAGMA wal_checkpoint(PASSIVE)")

    def _chunks(self, sql: str) -> Generator[Chunk, None, None]:
        with self.translating_errors():
            # Only a SELECT makes a view.
            self.run(f"CREATE TEMP VIEW {_QUERY} AS {sql}")
            declared = self._query_types(sql)
            cursor = self._execute(sql, ())
            labels = [_LABEL.fullmatch(one[0]) or ("", one[0], "") for one in cursor.description]
            names = [label[1] for label in labels]
            types = [label[2] or own for label, own in zip(labels, declared, strict=True)]
            while rows := cursor.fetchmany(ROWS_A_FETCH):
                yield as_chunk(names, list(map(_typed, names, types, zip(*rows, strict=True))))

    def _query_types(self, sql: str) -> list[str]:
        """A sync's JSON, decimals and times are TEXT here, and only its state knows better. So the
        query is tried on empty tables that declare them, and SQLite follows them to its columns.
        """
        kinds = {}
        for table in self.synced_tables():
            other = self.for_table(table)
            other._key = table
            state = other.read_state()
            tables = {c.table: c.columns | c.key for c in state.children.values()}
            for name, columns in (tables | {table: state.columns}).items():
                for one in columns.values():
                    if one.kind and one.kind.family in ("json", "decimal", *TIMES):
                        kinds[self.fold_case(f"{name}.{one.column}")] = one.kind.family
        listing = "SELECT type, name, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
        with contextlib.closing(sqlite3.connect(":memory:")) as empty:
            for kind, name, definition in self.rows(listing):
                if kind == "view":
                    empty.execute(definition)
                elif kind == "table":
                    typed = (
                        f"{quoted(c.name)} "
                        + quoted(kinds.get(self.fold_case(f"{name}.{c.name}"), c.declared))
                        for c in self.columns(name)
                    )
                    empty.execute(f"CREATE TABLE {quoted(name)} ({', '.join(typed)})")
            # These tables lack indexes and modules that a query may name.
            with contextlib.suppress(sqlite3.OperationalError):
                empty.execute(f"CREATE VIEW {_QUERY} AS {sql}")
                return [row[2] for row in empty.execute(f"PRAGMA table_info({_QUERY})")]
        return [column.declared for column in self.columns(_QUERY)]

    def _tables_like(self, pattern: str) -> list[tuple[str, str, str | None]]:
        sql = "SELECT '', name, NULL FROM sqlite_master WHERE type = 'table' AND name LIKE $1"
        return self.rows(sql, pattern)

    def _execute(self, sql: str, values: Sequence[Any]) -> Any:
        return self._connection.execute(sql, {str(n): v for n, v in enumerate(values, 1)})

    def _is_transient(self, error: Exception) -> bool:
        return any(word in getattr(error, "sqlite_errorname", "") for word in _TRANSIENT)

    def _lock(self, path: Path) -> None:
        """Locks an empty SQLite file. That works on every system, and ends with the process."""
        while True:
            inode = _inode(path)
            # Without a short wait, two runs that start together could both be refused.
            lock = sqlite3.connect(path, timeout=0.2, isolation_level=None)
            self._closing.callback(lock.close)
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname == "SQLITE_BUSY":
                    raise self._busy_error() from None
                raise
            # A run that just ended may have removed the file that was locked here.
            if inode is not None and inode == _inode(path):
                self._closing.callback(_remove, path)
                return
            lock.close()


def _typed(name: str, declared: str, values: Sequence[Any]) -> Sequence[Any]:
    family = declared.lower().replace("boolean", "bool")
    try:
        if family == "bool":
            return [{0: False, 1: True}.get(value, value) for value in values]
        if family in ("json", "decimal"):
            kind = SqlType("json" if family == "json" else "decimal")
            return [record_value(v, kind) if isinstance(v, str) else v for v in values]
    except (ValueError, ArithmeticError):
        raise ConfigError(f"Column {name} has a value that isn't {family}.") from None
    if family in TIMES:
        # A sync pads times, so that they sort as text.
        return [re.sub(r"\.0{6}(?=Z?$)", "", v) if isinstance(v, str) else v for v in values]
    return values


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _affinity(declared: str) -> SqlType:
    kinds = (kind for words, kind in _AFFINITIES.items() if re.search(words, declared, re.I))
    return next(kinds, SqlType("any"))


def _converted(name: str, kind: SqlType, to: SqlType) -> str:
    if kind.family == "null":
        return "NULL"
    if kind.family == "bool":
        return f"CASE {name} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {name} END"
    if kind.family == "float":
        return f"float_text({name}, {int(to.family == 'decimal')})"
    return f"{name} || 'T00:00:00.000000'" if to.family == "timestamp" else name


def _float_text(value: Any, as_decimal: int) -> Any:
    """SQLite's own conversion keeps only 15 digits."""
    if not isinstance(value, float):
        return value
    return positional(repr(value)) if as_decimal else repr(value).removesuffix(".0")
