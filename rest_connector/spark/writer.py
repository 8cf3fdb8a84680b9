"""The write, as Spark calls it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from rest_connector.errors import ConfigError, WriteError
from rest_connector.messages import counted
from rest_connector.spark.coordinator import CoordinatorAddress
from rest_connector.spark.failed_rows import OUTCOME_COLUMNS, FailedRows
from rest_connector.spark.link import SparkJob
from rest_connector.spark.options import SparkOptions
from rest_connector.spark.reruns import Attempt
from rest_connector.table.frame import REPORT

log = logging.getLogger(__name__)

# Arrow carries these in Spark's own binary form.
_OPAQUE = ("VariantType", "GeometryType", "GeographyType")


@dataclass
class Sent(WriterCommitMessage):
    name: str
    failed: int


class RestWriter(DataSourceArrowWriter):
    def __init__(
        self, options: SparkOptions, coordinator: CoordinatorAddress, schema: StructType
    ) -> None:
        self._job = SparkJob(options.connection, coordinator)
        if self._job.settings.endpoint.method == "GET":
            raise ConfigError(
                "A GET connection can't write.", hint="Set `method` to POST, PUT, PATCH or DELETE."
            )
        for field in schema:
            _check_type(field.name, field.dataType)
        self._marks = {f.name: f.metadata[REPORT] for f in schema if REPORT in f.metadata}
        self._failed_rows = None
        if location := options.own.get("failed_rows_path"):
            for name in OUTCOME_COLUMNS.keys() & schema.names:
                raise ConfigError(
                    f"failed_rows_path adds the column {name}.", hint="Drop or rename yours."
                )
            kept = StructType([*schema, *from_arrow_schema(pa.schema(OUTCOME_COLUMNS))])
            self._failed_rows = FailedRows(location, kept.json() if self._marks else None)
            self._failed_rows.check(self._job.name)
        self._job.check_auth()

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Sent:
        task = TaskContext.get()
        assert task is not None
        attempt = Attempt(
            self._job, task.partitionId(), task.attemptNumber(), self._marks, self._failed_rows
        )
        # Take in the whole partition, so that an upstream failure or a bad row sends nothing.
        batches = list(iterator)
        rows = pa.Table.from_batches(batches) if batches else pa.table({})
        return Sent(attempt.name, attempt.send(rows))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        with_failures = [sent for sent in messages if isinstance(sent, Sent) and sent.failed]
        if not (with_failures and self._failed_rows):
            return
        rows = counted(sum(sent.failed for sent in with_failures), "row")
        if not all(self._failed_rows.has(sent.name) for sent in with_failures):
            raise WriteError(
                f"The write ended with {rows} not accepted, kept in {self._failed_rows} on the "
                "executors' own disks.",
                hint="Set `failed_rows_path` to a place that all machines share.",
            )
        log.warning("The write ended with %s not accepted, kept in %s.", rows, self._failed_rows)


def _check_type(name: str, kind: DataType) -> None:
    if type(kind).__name__ in _OPAQUE:
        raise ConfigError(
            f"Column {name} holds {kind.simpleString()}, which would go out in Spark's own binary "
            "form.",
            hint="Cast it to a struct, a map or a string.",
        )
    if isinstance(kind, ArrayType):
        _check_type(name, kind.elementType)
    elif isinstance(kind, MapType):
        _check_type(name, kind.valueType)
    elif isinstance(kind, StructType):
        for field in kind:
            _check_type(name, field.dataType)
