"""Reads and loads the tables of one dataset through dlt.

Each load is a new dlt pipeline in a temporary folder, with a schema of its own. So dlt remembers
nothing, and never finishes a load that an earlier run left half done.
"""

import contextlib
import logging
import re
import tempfile
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import dlt
import filelock
import platformdirs
import pyarrow as pa
import pyarrow.compute as pc
from dlt.common.configuration.container import Container
from dlt.common.destination import Destination
from dlt.common.destination.exceptions import DestinationUndefinedEntity
from dlt.common.destination.utils import resolve_merge_strategy
from dlt.common.pipeline import PipelineContext
from dlt.common.runtime.anon_tracker import disable_anon_tracker
from dlt.common.schema.utils import new_table

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT
from rest_connector.sync.destinations.database import POSTGRES_COLUMNS, ROWS_A_FETCH, suffixes
from rest_connector.sync.destinations.dlt_errors import secrets_of, translated
from rest_connector.sync.destinations.interrupts import raise_lost_interrupt
from rest_connector.sync.destinations.shared_file import shared_file
from rest_connector.sync.state import digest

# Every table has these: the key that dlt merges by, and the flag of its hard deletes.
ID, DELETED = "_dlt_id", "_dlt_deleted"
_LOCATION = re.compile(r"([\w.]+)/(\w[\w-]*)/?(?:\?table_format=(delta|iceberg))?", re.A)
_VALUES_A_QUERY = 1000
# Of the pipeline and the schema. Settings in dlt's section of that name apply too.
_NAME = "rest_connector"
# Under either name, dlt's setting would send each load to a new dataset.
_NO_DEV_MODE: dict[str, Any] = {"dev_mode": False, "full_refresh": None}
# dlt's settings are the process's, so all threads take turns, whatever their dataset.
_TURNS = shared_file(Path(__file__))

# By column names in lower case.
Row = dict[str, Any]
# A column, and the values that it must have.
Among = tuple[str, Sequence[Any]]


class Change(NamedTuple):
    """Rows for a table, merged by `ID` unless `disposition` is replace or append."""

    table: str
    rows: Iterable[pa.Table]
    disposition: str = "merge"


class Dataset:
    def __init__(self, location: str, closing: contextlib.ExitStack) -> None:
        if not (found := _LOCATION.fullmatch(location)):
            raise ConfigError(
                "target must be dlt://DESTINATION/DATASET. Only ?table_format=delta or "
                "?table_format=iceberg may follow.",
                hint="Credentials go in dlt's own configuration, such as .dlt/secrets.toml.",
            )
        self._kind, self._name = found[1], found[2]
        self._format: Any = found[3]
        self.redactor = Redactor()
        self.folder = closing.enter_context(tempfile.TemporaryDirectory())
        self._config: Any = None
        with self.turn():
            if not dlt.config.get("runtime.dlthub_telemetry", bool):
                dlt.config["runtime.dlthub_telemetry"] = False
                dlt.current.run_context().runtime_config.dlthub_telemetry = False
                disable_anon_tracker()
            self._open()

    def _open(self) -> None:
        with self._pipeline() as pipeline:
            self._client: Any = pipeline.destination_client()
        self._config = config = self._client.config
        self.second_digits: int = self._client.capabilities.timestamp_precision
        self._is_lake = config.destination_type == "filesystem"
        for secret in secrets_of(config):
            self.redactor.add(secret)
        if self._is_lake:
            # Plain files can't be merged, nor replaced in one step.
            self._format = self._format or "delta"
        elif not hasattr(self._client, "get_storage_table"):
            raise ConfigError(f"target names {self._kind}, which has no tables to keep a mark in.")
        elif self._format not in (None, *(self._client.capabilities.supported_table_formats or ())):
            raise ConfigError(f"dlt's {self._kind} takes no table_format={self._format}.")
        elif not self._can_merge():
            detail = f"dlt's {self._kind} can't merge rows into these tables, as every sync must."
            raise ConfigError(detail, hint="If it has Iceberg tables, add ?table_format=iceberg.")
        place = config.bucket_url if self._is_lake else config.credentials
        if Path(self.folder).name in str(place):
            detail = f"dlt's {self._kind} would load into a temporary folder of the pipeline."
            raise ConfigError(detail, hint="Set a path in place of :pipeline:.")
        # The same for all runs into this dataset, and free of secrets.
        self._identity = self.redactor.text(f"{place} {self._name.lower()}")

    def _can_merge(self) -> bool:
        table = new_table(_NAME, write_disposition="merge", table_format=self._format)
        return bool(resolve_merge_strategy({_NAME: table}, table, self._client.capabilities))

    def lock(self, table: str = "") -> filelock.BaseFileLock:
        """For a table or the whole dataset, among the processes of this user and machine."""
        with self.turn():
            folder = platformdirs.user_cache_path("rest-connector", ensure_exists=True)
        return filelock.FileLock(folder / f"{digest(f'{self._identity} {table}')[:24]}.lock")

    def names_for(self, wanted: str) -> Iterator[str]:
        """Names that dlt leaves as they are, the nearest first."""
        normalized = self._client.schema.naming.normalize_path
        is_postgres = self._config.destination_type in ("postgres", "redshift")
        taken = {LOADED_AT, DELETED_AT} - {wanted} | {*(POSTGRES_COLUMNS if is_postgres else ())}
        plain = re.sub(r"^_dlt", "dlt", wanted.replace(".", "__"), flags=re.I)
        nearest = normalized(plain) if plain.strip("_ \t\r\n") else ""
        suffixed = (normalized(nearest[:40].rstrip("_") + one) for one in suffixes(wanted))
        names = chain([nearest], suffixed)
        return (name for name in names if name and name.lower() not in taken and self.keeps(name))

    def table_name(self, wanted: str) -> str:
        """In a lake, dlt has a file named init beside the tables' folders."""
        return next(n for n in self.names_for(wanted) if not self._is_lake or n.lower() != "init")

    def keeps(self, name: str) -> bool:
        """Whether dlt's naming convention leaves the name as it is."""
        return bool(self._client.schema.naming.normalize_path(name) == name)

    def has(self, table: str) -> bool:
        with self.turn():
            if self._is_lake:
                return self._lake_table(table) is not None
            # Connecting would create the file.
            is_file = self._config.destination_type == "duckdb"
            if is_file and not Path(self._config.credentials.database).exists():
                return False
            with self._client:
                return bool(self._client.get_storage_table(table)[0])

    def count(self, table: str) -> int:
        with self.turn():
            if self._is_lake:
                return sum(map(len, self._lake_batches(table, None, columns=[])))
            with self._client:
                name = (sql := self._client.sql_client).make_qualified_table_name(table)
                return int(sql.execute_sql(f"SELECT count(*) FROM {name}")[0][0])

    def read(self, table: str, among: Among | None) -> Generator[list[Row], None, None]:
        """A table's rows in chunks, or none if it isn't there. It has the turn until it ends."""
        if (among and not among[1]) or not self.has(table):
            return
        with self.turn():
            if self._is_lake:
                for batch in self._lake_batches(table, among):
                    yield batch.rename_columns([n.lower() for n in batch.column_names]).to_pylist()
                return
            with self._client:
                for query, values in self._queries(table, among):
                    with self._cursor(query, values) as cursor:
                        while rows := cursor.fetchmany(ROWS_A_FETCH):
                            names = [column[0].lower() for column in cursor.description]
                            yield [dict(zip(names, row, strict=True)) for row in rows]

    def _queries(self, table: str, among: Among | None) -> list[tuple[str, Sequence[Any]]]:
        sql = self._client.sql_client
        select = f"SELECT * FROM {sql.make_qualified_table_name(table)}"
        if not among:
            return [(select, ())]
        select += f" WHERE {sql.escape_column_name(among[0])} IN"
        starts = range(0, len(among[1]), _VALUES_A_QUERY)
        parts = (among[1][at : at + _VALUES_A_QUERY] for at in starts)
        return [(f"{select} ({','.join(['%s'] * len(some))})", some) for some in parts]

    @contextlib.contextmanager
    def _cursor(self, query: str, values: Sequence[Any]) -> Iterator[Any]:
        sql = self._client.sql_client
        if self._config.destination_type == "postgres":
            # Any other cursor holds all its rows in memory.
            with sql.begin_transaction(), sql.native_connection.cursor(_NAME) as cursor:
                # East of UTC, the end of the year 9999 is a time that Python doesn't have.
                sql.execute_sql("SET LOCAL TIME ZONE 'UTC'")
                cursor.execute(query, values or None)
                yield cursor
        else:
            with sql.execute_query(query, *values) as cursor:
                yield cursor

    def _lake_table(self, table: str) -> Any:
        # dlt opens only the tables that its schema has.
        self._client.schema.update_table(new_table(table, table_format=self._format))
        try:
            return self._client.load_open_table(self._format, table)
        except DestinationUndefinedEntity:
            return None

    def _lake_batches(
        self, table: str, among: Among | None, columns: list[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        found = self._lake_table(table)
        if self._format == "delta":
            batches = found.to_pyarrow_dataset().to_batches(columns, batch_size=ROWS_A_FETCH)
        else:
            batches = found.scan().to_arrow_batch_reader()
        for batch in batches:
            if among:
                cells = batch[among[0]]
                batch = batch.filter(pc.is_in(cells, pa.array(among[1], cells.type)))
            yield batch

    def drop(self, table: str) -> None:
        with self.turn():
            if self._is_lake:
                self._client.drop_tables(table, delete_schema=False)
            elif self.has(table):
                with self._client:
                    self._client.sql_client.drop_tables(table)
                    with self._client.with_staging_dataset():
                        if self._client.get_storage_table(table)[0]:
                            self._client.sql_client.drop_tables(table)

    def load(self, changes: Iterable[Change]) -> None:
        # Loads share the dataset's own tables, which the first one creates.
        with self.turn(), self.lock(), self._pipeline() as pipeline:
            resources = list(map(self._resource, changes))
            if not resources:
                return
            # dlt's settings may tell it to pass over a failed job, and so over its rows.
            for package in pipeline.run(resources, schema=dlt.Schema(_NAME)).load_packages:
                for job in package.jobs["failed_jobs"]:
                    first_traceback = job.failed_message.split("\n\n")[0]
                    raise RuntimeError(re.sub(r"(?m)^(Traceback | ).*\n", "", first_traceback))
                if package.state != "loaded":
                    raise RuntimeError(f"The load is {package.state}.")

    def _resource(self, change: Change) -> Any:
        is_merge = change.disposition == "merge"
        columns: Any = {ID: {"data_type": "text", "precision": 64, "nullable": False}}
        if change.disposition != "append":
            columns[DELETED] = {"data_type": "bool", "hard_delete": is_merge}
        first = next(rows := iter(change.rows))
        for field in first.schema:
            if field.type == pa.timestamp("us"):
                columns[field.name] = {"data_type": "timestamp", "timezone": False}
        # dlt's CSV for PostgreSQL turns an empty text into null.
        is_postgres = self._config.destination_type == "postgres"
        file_format: Any = "insert_values" if is_postgres else None
        how: Any = {"disposition": change.disposition}
        if is_merge and self._format:
            how["strategy"] = "upsert"
        resource = dlt.resource(
            (table for table in chain([first], rows)),
            name=change.table,
            write_disposition=how,
            primary_key=ID if is_merge else (),
            columns=columns,
            file_format=file_format,
            table_format=self._format,
        )
        # dlt skips its check of the tables for a schema that it has seen, though one may be gone.
        return resource.apply_hints(additional_table_hints={"x-load": uuid.uuid4().hex})

    @contextlib.contextmanager
    def _pipeline(self) -> Iterator[Any]:
        # The default way to replace empties the table before the new rows are there.
        destination = Destination.from_reference(self._kind, replace_strategy="insert-from-staging")
        context = Container()[PipelineContext]
        theirs: Any = context.pipeline() if context.is_active() else None
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            pipeline = dlt.pipeline(
                _NAME, folder, destination=destination, dataset_name=self._name, **_NO_DEV_MODE
            )
            try:
                pipeline.config.restore_from_destination = False
                # dlt would turn Ctrl-C into an error, or drop it.
                pipeline.runtime_config.intercept_signals = False
                yield pipeline
            finally:
                theirs.activate() if theirs else pipeline.deactivate()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Also translates dlt's errors, and keeps them out of its log, which masks nothing."""
        log = logging.getLogger("dlt")
        with _TURNS.turn():
            was_disabled, log.disabled = log.disabled, True
            try:
                yield
            except RestConnectorError:
                raise
            except Exception as error:
                raise_lost_interrupt()
                raise translated(error, self._kind, self._config, self.redactor) from None
            finally:
                log.disabled = was_disabled
