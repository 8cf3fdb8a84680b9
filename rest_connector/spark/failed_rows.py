"""The folder that takes the rows which weren't accepted, as Parquet."""

import contextlib
import os
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from rest_connector.errors import ConfigError
from rest_connector.secrets.redact import Redactor

OUTCOME_COLUMNS = {"_outcome": pa.string(), "_status": pa.int32(), "_error": pa.string()}
_SPARK_SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"


class FailedRows:
    """`location` is a path, or a URL that Arrow has a file system for.

    `schema`, in Spark's JSON, is stored with the rows, so that Spark restores column metadata.
    """

    def __init__(self, location: str, schema: str | None) -> None:
        self._metadata = {_SPARK_SCHEMA_KEY: schema} if schema else None
        is_url = "://" in location
        self._location = location if is_url else os.path.abspath(os.path.expanduser(location))

    def __str__(self) -> str:
        return Redactor().url(self._location)

    def check(self, name: str) -> None:
        """Tests that the file can be written, and deletes any from an earlier attempt."""
        with self._file(name) as (files, path):
            files.create_dir(path.rpartition("/")[0])
            files.open_output_stream(path).close()
            files.delete_file(path)

    def save(self, name: str, rows: pa.Table, outcomes: pd.DataFrame) -> None:
        for column, kind in OUTCOME_COLUMNS.items():
            rows = rows.append_column(column, pa.array(outcomes[column[1:]]).cast(kind))
        with self._file(name) as (files, path):
            failed = rows.filter(pc.not_equal(rows["_outcome"], "accepted"))
            pq.write_table(failed.replace_schema_metadata(self._metadata), path, filesystem=files)

    def has(self, name: str) -> bool:
        with self._file(name) as (files, path):
            return bool(files.get_file_info(path).is_file)

    @contextlib.contextmanager
    def _file(self, name: str) -> Iterator[tuple[fs.FileSystem, str]]:
        try:
            files, folder = fs.FileSystem.from_uri(self._location)
            yield files, f"{folder.rstrip('/')}/{name}.parquet"
        except MemoryError:  # Arrow's is an ArrowException too.
            raise
        except (OSError, pa.ArrowException) as problem:
            detail = f"failed_rows_path {self} can't be written: {Redactor().text(str(problem))}"
            raise ConfigError(detail, hint="Check `failed_rows_path`.") from None
