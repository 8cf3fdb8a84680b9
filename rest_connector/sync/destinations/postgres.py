"""PostgreSQL. Rows go in by COPY. Views on a column whose type changes are recreated."""

import contextlib
import json
import re
from collections.abc import Generator, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from rest_connector.errors import ConfigError
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import Column, SqlType, as_text, kind_declared
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.destinations.database import (
    POSTGRES_COLUMNS,
    ROWS_A_FETCH,
    as_batch,
    quoted,
    schema_and_name,
)
from rest_connector.sync.destinations.postgres_session import (
    PooledSession,
    is_pooled,
    lock_number,
    lock_session,
)
from rest_connector.sync.destinations.query import Chunk, as_chunk
from rest_connector.sync.destinations.runs_table import RUNS_TABLE
from rest_connector.sync.destinations.sql import STATE_TABLE, SqlDestination
from rest_connector.sync.state import State, digest

_DEFAULTS = {"connect_timeout": 10, "application_name": "rest-connector"}
# Python's types for these can't be sent, or would make a month 30 days.
_AS_TEXT = ("uuid", "interval", "inet", "cidr")
_CSV = pyarrow.csv.WriteOptions(include_header=False)
# The views that use these columns, directly or not, each after those that it uses: its name,
# whether this role can recreate it with nothing lost, and the statements that do so.
_VIEWS = """
WITH RECURSIVE uses AS (
    SELECT rule.ev_class AS view, refobjid, refobjsubid FROM pg_depend
    JOIN pg_rewrite AS rule ON classid = 'pg_rewrite'::regclass AND rule.oid = objid
    WHERE refclassid = 'pg_class'::regclass AND rule.ev_class <> refobjid
), found(view, depth) AS (
    SELECT view, 1 FROM uses JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refobjid = to_regclass($1) AND attname = ANY($2::text[])
    UNION SELECT uses.view, depth + 1 FROM uses JOIN found ON refobjid = found.view WHERE depth < 99
)
SELECT oid::regclass::text,
    relkind = 'v' AND relpersistence = 'p' AND NOT relhastriggers AND pg_has_role(relowner, 'USAGE')
        AND (SELECT count(*) FROM pg_rewrite WHERE ev_class = pg_class.oid) = 1
        AND NOT EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = pg_class.oid
            AND (attacl IS NOT NULL OR atthasdef)),
    format('CREATE VIEW %s %s AS %s ALTER VIEW %1$s OWNER TO %4$s; %5$s', oid::regclass,
        'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid),
        relowner::regrole,
        (SELECT string_agg(format('COMMENT ON %s IS %L;',
            coalesce('COLUMN ' || objoid::regclass || '.' || quote_ident(attname),
                'VIEW ' || objoid::regclass), description), '')
         FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
         WHERE objoid = pg_class.oid AND classoid = 'pg_class'::regclass))
FROM pg_class JOIN (SELECT view, max(depth) AS depth FROM found GROUP BY 1) AS views ON view = oid
ORDER BY depth, 1
"""
_GRANTS = """
SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' ELSE '' END
FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1) AND grantee <> relowner
"""
_PUBLISHED = """
SELECT 1 FROM pg_publication_tables WHERE schemaname = $1 AND tablename = $2
"""
_LACKS_IDENTITY = """
SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relreplident = 'd'
    AND pg_has_role(relowner, 'USAGE') AND EXISTS (SELECT FROM pg_publication)
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
"""
# Whether this role may read a table, and write it. Both are null if there is none.
_RIGHTS = """
SELECT has_table_privilege(t, 'SELECT'),
    has_table_privilege(t, 'INSERT') AND has_table_privilege(t, 'UPDATE')
FROM to_regclass($1) AS t
"""
_READABLE = """
SELECT nspname::text, relname::text, nullif(nspname, current_schema())::text
FROM pg_class JOIN pg_namespace AS space ON space.oid = relnamespace
WHERE relkind = 'r' AND relname LIKE $1
    AND has_schema_privilege(space.oid, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT')
"""
_ROLES = """
SELECT current_user::text, coalesce(
    (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = to_regclass($1)), current_user
)::text
"""


class PostgresDestination(SqlDestination):
    product = "PostgreSQL"
    errors = (psycopg.Error,)
    types: ClassVar = {
        "null": "text",
        "bool": "boolean",
        "integer": "bigint",
        "float": "double precision",
        "decimal": "numeric",
        "text": "text",
        # jsonb would reorder keys, reformat numbers and refuse \u0000.
        "json": "json",
        "date": "date",
        "timestamp": "timestamp without time zone",
        "instant": "timestamp with time zone",
    }
    blob_type = "bytea"
    longest_name: ClassVar[int] = 63
    reserved_names = POSTGRES_COLUMNS

    def open(self, location: str, table: str, writing: bool) -> None:
        schema, self.name = schema_and_name(table)
        self._writing = writing
        self._pooled: PooledSession | None = None
        if any(len(part.encode()) > self.longest_name for part in table.split(".")):
            raise ConfigError(f"table is longer than the {self.longest_name} bytes of a name here.")
        options: dict[str, Any] = _DEFAULTS | _parse_url(location) | {"client_encoding": "UTF8"}
        for name in ("password", "sslpassword"):
            self._redactor.add(options.get(name))
        connection = psycopg.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
        )
        self._adopt(connection)
        self._schema = schema or self._default_schema()
        self.prefix = f"{quoted(self._schema)}."
        if writing:
            self._lock()

    def columns(self, table: str) -> list[Column]:
        found = self.rows(
            "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
            "WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            self.qualified(table),
        )
        return [Column(name, declared, kind_declared(declared)) for name, declared in found]

    def insert(self, table: str, rows: pa.Table) -> None:
        sql = f"COPY {table} ({', '.join(map(quoted, rows.column_names))}) FROM STDIN"
        with self.translating_errors(), self._connection.cursor() as cursor:
            if pa.binary() in (types := rows.schema.types):
                with cursor.copy(f"{sql} (FORMAT binary)") as copy:
                    copy.set_types(["int8" if t == pa.int64() else "bytea" for t in types])
                    for row in zip(*rows.to_pydict().values(), strict=True):
                        copy.write_row(row)
                return
            with cursor.copy(f"{sql} (FORMAT csv)") as copy:
                for batch in rows.to_batches():
                    cells = [as_text(c) if pa.types.is_temporal(c.type) else c for c in batch]
                    text = pa.BufferOutputStream()
                    pyarrow.csv.write_csv(pa.table(cells, rows.column_names), text, _CSV)
                    copy.write(text.getvalue().to_pybytes())

    def _batches(self, sql: str, *values: Any) -> Generator[pa.RecordBatch, None, None]:
        with self.transaction(), self.translating_errors(), self._connection.cursor() as cursor:
            for name in ("json", "jsonb", "uuid"):
                cursor.adapters.register_loader(name, TextLoader)
            # Set by the role or the server, these could round floats and shift times.
            cursor.execute("SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = 'UTC'")
            cursor.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}", values)
            while rows := cursor.execute(f"FETCH {ROWS_A_FETCH} FROM streamed").fetchall():
                yield as_batch(cursor.description, rows)
            cursor.execute("CLOSE streamed")

    def _chunks(self, sql: str) -> Generator[Chunk, None, None]:
        with self.transaction(), self.translating_errors(), self._connection.cursor() as cursor:
            set_json_loads(_exact_json, cursor)
            for name in _AS_TEXT:
                cursor.adapters.register_loader(name, TextLoader)
            cursor.execute(
                "SET TRANSACTION READ ONLY; SET LOCAL extra_float_digits = 3; SET LOCAL TimeZone = "
                "'UTC'; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601"
            )
            # Binary takes the extended protocol, which refuses a second statement.
            cursor.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}", binary=True)
            while rows := cursor.execute(f"FETCH {ROWS_A_FETCH} FROM streamed").fetchall():
                names = [column.name for column in cursor.description]
                yield as_chunk(names, list(zip(*rows, strict=True)))

    def holds(self, cells: pa.Array, column: Column) -> bool:
        if pa.types.is_temporal(cells.type):
            return not pc.starts_with(as_text(cells), "0000").true_count
        if cells.type == pa.string() and pc.match_substring(cells, "\0").true_count:
            return False
        if column.kind.family != "other" and column.declared != "jsonb":
            return True
        sql = f"SELECT count(text::{column.declared}) FROM unnest($1::text[]) AS text"
        with self.translating_errors():
            try:
                with self._connection.transaction():
                    self._execute(sql, [cells.to_pylist()])
            except (psycopg.DataError, psycopg.IntegrityError):
                return False
        return True

    def retype(self, changes: Mapping[Column, SqlType]) -> None:
        clauses = (
            f"ALTER {quoted(column.name)} TYPE {self.declared(to)} "
            f"USING ({_converted(column)})::{self.declared(to)}"
            for column, to in changes.items()
        )
        views = self.rows(_VIEWS, self.table, [column.name for column in changes])
        grants = {view: self.rows(_GRANTS, view) for view, _, _ in views}
        for view in reversed(grants):
            self.run(f"DROP VIEW {view}")
        self.run(f"ALTER TABLE {self.table} {', '.join(clauses)}")
        for view, _, definition in views:
            self._recreate_view(view, definition, grants[view])

    def views_on(self, column: Column) -> dict[str, bool]:
        views = self.rows(_VIEWS, self.table, [column.name])
        return {view: can_recreate for view, can_recreate, _ in views}

    def fold_case(self, name: str) -> str:
        return name

    def analyze(self, table: str) -> None:
        self.run(f"ANALYZE {table}")

    def prepare(self) -> None:
        with self.transaction():
            # No other run may create the schema or the shared tables meanwhile.
            self.run("SELECT pg_advisory_xact_lock($1)", lock_number(self.prefix))
            # IF NOT EXISTS would ask for the right to create, even where it exists.
            if not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", self._schema):
                self.run(f"CREATE SCHEMA {quoted(self._schema)}")
            # Another role may have made the shared one since.
            self._state_name = self._find_state_table()
            super().prepare()
        if self.read_state().made_by_sync:
            # Not in the load, where readers would wait for it to end.
            self._give_replica_identity()

    def trim_stage(self, count: int) -> bool:
        with self.transaction():
            is_whole = super().trim_stage(count)
            if not count and self.rows(_PUBLISHED, self._schema, self._stage_name):
                # Only logged tables are published, and subscribers have no such table.
                self.run(f"ALTER TABLE {self._stage} SET UNLOGGED")
        return is_whole

    def load(self, job: SyncJob, rows: StagedRows, state: State) -> State:
        with self.transaction():
            loaded = super().load(job, rows, state)
            if loaded.made_by_sync and not state.made_by_sync:
                self._give_replica_identity()
            for name in loaded.children.keys() - state.children.keys():
                self.for_table(loaded.children[name].table)._give_replica_identity()
        return loaded

    def _give_replica_identity(self) -> None:
        """Without one, a published table refuses updates and deletes."""
        if self.rows(_LACKS_IDENTITY, self.table) and self.rows(
            _PUBLISHED, self._schema, self.name
        ):
            self.run(f"ALTER TABLE {self.table} REPLICA IDENTITY FULL")

    def _find_state_table(self) -> str:
        """The shared table belongs to the role that made it. A role that can't use it has its own.

        A state stays where it is, even if rights change.
        """
        [(role, owner)] = self.rows(_ROLES, self.table)
        own, owners = (f"{STATE_TABLE}_{digest(name)[:16]}" for name in (role, owner))
        rights = {
            name: self.rows(_RIGHTS, self.qualified(name))[0]
            for name in dict.fromkeys((own, owners, STATE_TABLE))
        }
        for name, (may_read, _) in rights.items():
            sql = f"SELECT 1 FROM {self.qualified(name)} WHERE table_name = $1"
            if may_read and self.rows(sql, self._key):
                return name
        if not self._writing and role != owner:
            # A state that this role can't read gives an error, and doesn't pass for none.
            return next((name for name in rights if rights[name][0] is False), STATE_TABLE)
        return own if False in rights[STATE_TABLE] else STATE_TABLE

    def _find_runs_table(self) -> str:
        [(role, _)] = self.rows(_ROLES, self.table)
        is_barred = False in self.rows(_RIGHTS, self.qualified(RUNS_TABLE))[0]
        own = f"{RUNS_TABLE}_{digest(role)[:16]}"
        return own if is_barred or self.columns(own) else RUNS_TABLE

    def _tables_like(self, pattern: str) -> list[tuple[str, str, str | None]]:
        found = self.rows(_READABLE, pattern)
        return [(f"{quoted(schema)}.", name, other) for schema, name, other in found]

    def _recreate_view(self, view: str, definition: str, grants: list[tuple[str, ...]]) -> None:
        """`definition` also restores the view's owner, options and comments."""
        try:
            self.run(definition)
        except ConfigError as problem:
            raise ConfigError(
                f"The view {view} doesn't work with the wider types that {self.name} "
                f"needs. {problem.detail}",
                hint="Drop the view, run the sync, and make it again.",
                kind="view",
            ) from None
        # Default privileges may have given the new view more than the old one had.
        for _, role, _ in self.rows(_GRANTS, view):
            self.run(f"REVOKE ALL ON {view} FROM {role}")
        for right, role, grant_option in grants:
            self.run(f"GRANT {right} ON {view} TO {role} {grant_option}")

    def _default_schema(self) -> str:
        """Where the search path finds the table, or else would make it."""
        [(schema,)] = self.rows(
            "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace AS space "
            "ON space.oid = relnamespace WHERE pg_class.oid = to_regclass($1)), "
            "current_schema(), 'public')::text",
            quoted(self.name),
        )
        return str(schema)

    def _interrupt(self) -> None:
        with contextlib.suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)

    def _lock(self) -> None:
        try:
            if is_pooled(self._connection):
                self._pooled = PooledSession(self._connection, self.table)
                self._closing.callback(self._pooled.release)
                self._pooled.lock()
            else:
                lock_session(self._connection, self.table)
        except psycopg.errors.LockNotAvailable:
            raise self._busy_error() from None

    def _execute(self, sql: str, values: Sequence[Any]) -> Any:
        # A pooled session is always in a transaction, so a lone statement needs a commit too.
        with self.transaction() if self._pooled else contextlib.nullcontext():
            return super()._execute(sql, values)

    def _begin(self) -> None:
        if not self._pooled:
            super()._begin()

    def _commit(self) -> None:
        if self._pooled:
            self._pooled.commit()
        else:
            super()._commit()

    def _rollback(self) -> None:
        if self._pooled:
            self._pooled.rollback()
        else:
            super()._rollback()

    def _is_transient(self, error: Exception) -> bool:
        beyond_limit = (getattr(error, "sqlstate", None) or "").startswith("54")
        return isinstance(error, psycopg.OperationalError) and not beyond_limit


def _exact_json(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def _parse_url(location: str) -> dict[str, Any]:
    """psycopg's errors are hidden: they quote the URL, or parts of a misread password."""
    credentials = re.split(r"\?\w+=", location)[0].rpartition("@")[0]
    if not re.search("[/@]", credentials):
        with contextlib.suppress(psycopg.Error, UnicodeError):
            return conninfo_to_dict(f"postgresql://{location}")
    raise ConfigError(
        "target isn't a URL such as postgresql://user:password@host:5432/database.",
        hint="In a password, write @ as %40, / as %2F and % as %25.",
    )


def _converted(column: Column) -> str:
    name, family = quoted(column.name), column.kind.family
    if family == "null":
        return "NULL"
    if family == "timestamp":
        return f"""to_char({name}, 'YYYY-MM-DD"T"HH24:MI:SS.US')"""
    if family == "instant":
        return f"""to_char({name} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"""
    # A float goes through text: a direct cast to numeric keeps only 15 digits.
    return f"{name}::text" if family == "float" else name
