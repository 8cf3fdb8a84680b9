"""The data source named rest, as Spark calls it. Only this module imports PySpark."""

import copy
import functools
import inspect
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from rest_connector.errors import ConfigError, WriteError, setting
from rest_connector.messages import counted
from rest_connector.read import ReadArguments, partitions
from rest_connector.read.steps import Steps
from rest_connector.spark import columns
from rest_connector.spark.cast import dtype_for, spark_type
from rest_connector.spark.columns import ColumnMetadata
from rest_connector.spark.coordinator import Coordinator, CoordinatorAddress
from rest_connector.spark.failed_rows import OUTCOME_COLUMNS, FailedRows
from rest_connector.spark.job import FOR_READS, FOR_WRITES, PRIVATE, READ_ARGUMENTS, SparkJob
from rest_connector.spark.reruns import TaskAttempt
from rest_connector.spark.time_zones import with_known_zones
from rest_connector.table import Schema, parse_dtypes
from rest_connector.table.frame import REPORT
from rest_connector.table.globs import ColumnName, best_match
from rest_connector.table.shaping import Shaping
from rest_connector.write.run import check_method

log = logging.getLogger(__name__)
# Few, so that Spark gets rows soon and can stop a task early for a limit.
_PAGES_IN_A_BATCH = 10
# Arrow carries these in Spark's own binary form.
_OPAQUE = ("VariantType", "GeometryType", "GeographyType")
_REDACTED = "spark.sql.redaction.options.regex"
_SAMPLE_ROWS = 1000
_FEWEST_PARTITIONS = 8
# Earlier PySparks have no such argument, and always take UTC.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_schema).parameters else {}
)


class RestReader(DataSourceReader):
    """Call `infer_schema` or `use_schema` first."""

    def __init__(self, job: SparkJob, partitions: int) -> None:
        self._job, own = job, job.own
        self._arguments = cast(ReadArguments, {n: own[n] for n in READ_ARGUMENTS if n in own})
        self._most: int = own.get("partitions", partitions)
        self._sampled: Schema | None = None
        self._paging: dict[str, Any] = {}
        self._schema = pa.schema([])
        self._by_final_name: dict[str, str] = {}
        self.metadata: ColumnMetadata = {}
        if not isinstance(own.get("for_each", []), list | tuple):
            raise ConfigError("for_each must be a list of mappings, values or URLs, as JSON.")
        self._job.check_auth()

    def infer_schema(self) -> pa.Schema:
        rows = self._job.own.get("sample_rows", _SAMPLE_ROWS)
        sample = columns.sampled(self._job, self._arguments, rows)
        self._sampled, self.metadata = sample.types, sample.metadata
        self._paging = {"proved": sample.proved, "was_sampled": sample.settled}
        return pa.schema({field.name: spark_type(field.type) for field in self._sampled.arrow})

    def use_schema(self, schema: pa.Schema) -> None:
        """Spark hands back an inferred schema too, with its own type names."""
        self._schema = schema
        if self._sampled is not None:
            return
        for name in ("sample_rows", "parse_dates"):
            if self._job.own.get(name):
                raise ConfigError(
                    f"{name} has no effect beside a schema.", hint=f"Leave {setting(name)} out."
                )
        chosen = parse_dtypes(self._arguments.get("dtypes", {}))
        if others := [name for name, to in chosen.items() if to != "json" and ":" not in to]:
            raise ConfigError(
                f"dtypes gives {others[0]} a type, and so does the schema.",
                hint="Beside a schema, `dtypes` takes only json, to keep an object in one column, "
                "and a time's unit or pattern.",
            )
        wanted = {f.name: dtype_for(f.name, f.type) for f in schema}
        if Shaping(self._arguments).namer().changes_names:
            # The schema has the final names, and dtypes goes by the records' own.
            self._by_final_name = wanted
        else:
            unmatched = (name for name in wanted if best_match(name, chosen) is None)
            self._arguments["dtypes"] = {**{ColumnName(n): wanted[n] for n in unmatched}, **chosen}

    def partitions(self) -> list[InputPartition]:
        job, arguments = self._job, self._arguments
        with job.session() as session:
            here = job.has_secret_here()
            planned = partitions.plan(
                job.settings, session, arguments, self._most, has_secret=here, **self._paging
            )
        return list(map(InputPartition, planned))

    def read(self, partition: InputPartition) -> Iterator[Any]:
        settings = self._job.settings
        with (
            self._job.session() as session,
            partitions.open_reader(settings, session, self._arguments, partition.value) as reader,
        ):
            if self._by_final_name:
                namer = reader.options.shaping.namer()
                reader.sink_dtype = lambda name: self._by_final_name.get(namer.wanted(name))
            converter = columns.BatchConverter(
                self._schema,
                copy.deepcopy(self._sampled) or reader.schema("arrow"),
                self.metadata,
                settings.parsing,
                is_sampled=self._sampled is not None,
                ignore_others=self._job.own.get("other_columns") == "ignore",
            )
            for step in Steps(reader, most_pages=_PAGES_IN_A_BATCH):
                yield from (converter.convert(batch) for batch in step.batches if batch.rows)


@dataclass
class Sent(WriterCommitMessage):
    name: str
    failed: int


class RestWriter(DataSourceArrowWriter):
    def __init__(self, job: SparkJob, schema: StructType) -> None:
        self._job = job
        check_method(job.settings)
        for field in schema:
            _check_type(field.name, field.dataType)
        self._metadata = {f.name: f.metadata[REPORT] for f in schema if REPORT in f.metadata}
        self._failed_rows = None
        if location := job.own.get("failed_rows_path"):
            for name in OUTCOME_COLUMNS.keys() & schema.names:
                raise ConfigError(
                    f"failed_rows_path adds the column {name}.", hint="Drop or rename yours."
                )
            kept = StructType([*schema, *from_arrow_schema(pa.schema(OUTCOME_COLUMNS))])
            self._failed_rows = FailedRows(location, kept.json() if self._metadata else None)
            self._failed_rows.check(self._job.name)
        self._job.check_auth()

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Sent:
        task = TaskContext.get()
        assert task is not None
        partition, number = task.partitionId(), task.attemptNumber()
        attempt = TaskAttempt(self._job, partition, number, self._metadata, self._failed_rows)
        # Take in the whole partition, so that an upstream failure or a bad row sends nothing.
        batches = list(iterator)
        rows = with_known_zones(pa.Table.from_batches(batches)) if batches else pa.table({})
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
    if isinstance(kind, ArrayType | MapType):
        _check_type(name, kind.elementType if isinstance(kind, ArrayType) else kind.valueType)
    elif isinstance(kind, StructType):
        for field in kind:
            _check_type(name, field.dataType)


class RestSource(DataSource):
    """Spark makes one for each `load` and `save`, and pickles it between the calls."""

    coordinator: ClassVar[CoordinatorAddress]
    partitions: ClassVar[int]

    @classmethod
    def name(cls) -> str:
        return "rest"

    def schema(self) -> StructType:
        schema = from_arrow_schema(self._reader.infer_schema(), prefer_timestamp_ntz=True)
        for name, shape in self._reader.metadata.items():
            schema[name].metadata = {REPORT: shape}
        return schema

    def reader(self, schema: StructType) -> RestReader:
        self._reader.use_schema(to_arrow_schema(schema, **_IN_UTC))
        return self._reader

    def writer(self, schema: StructType, overwrite: bool) -> RestWriter:
        if overwrite:
            raise ConfigError(
                "An API can't be overwritten: the rows that it has would stay.",
                hint='Use mode("append").',
            )
        return RestWriter(SparkJob.of(self.options, FOR_WRITES, self.coordinator), schema)

    @functools.cached_property
    def _reader(self) -> RestReader:
        return RestReader(SparkJob.of(self.options, FOR_READS, self.coordinator), self.partitions)


def register_with(spark: Any, port: int) -> None:
    if not hasattr(spark, "sparkContext"):
        raise ConfigError("register() takes a SparkSession on the driver, not Spark Connect's.")
    context = spark.sparkContext
    host = context.getConf().get("spark.driver.host")
    bind = context.getConf().get("spark.driver.bindAddress", host)
    # The plans of SQL statements show their options, but for those that this pattern names.
    ours, theirs = f"(?i:^(?:{'|'.join(PRIVATE)})$)", spark.conf.get(_REDACTED)
    if ours not in theirs:
        spark.conf.set(_REDACTED, f"{ours}|{theirs}" if theirs else ours)
    # Spark pickles the class, not an instance, so these go in as class attributes.
    attributes = {
        "coordinator": _start_coordinator(bind.strip("[]"), host.strip("[]"), port).address,
        "partitions": max(_FEWEST_PARTITIONS, context.defaultParallelism),
    }
    spark.dataSource.register(type("RegisteredRestSource", (RestSource,), attributes))


@functools.cache
def _start_coordinator(bind: str, host: str, port: int) -> Coordinator:
    return Coordinator(bind, host, port)
