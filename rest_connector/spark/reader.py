"""The read, as Spark calls it: planned on the driver, and run on the executors."""

import copy
from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition

from rest_connector.errors import ConfigError
from rest_connector.read import ReadArguments, partitions
from rest_connector.spark import columns
from rest_connector.spark.coordinator import CoordinatorAddress
from rest_connector.spark.link import SparkJob
from rest_connector.spark.options import READ_ARGUMENTS, SparkOptions
from rest_connector.spark.shape import Marks
from rest_connector.table import Schema, parse_dtypes

# Few, so that Spark gets rows soon and can stop a task early for a limit.
_PAGES_IN_A_BATCH = 10


class RestReader(DataSourceReader):
    """Call `infer_schema` or `use_schema` first."""

    def __init__(
        self, options: SparkOptions, coordinator: CoordinatorAddress, partitions: int
    ) -> None:
        own = options.own
        self._job = SparkJob(options.connection, coordinator)
        self._arguments = cast(ReadArguments, {n: own[n] for n in READ_ARGUMENTS if n in own})
        self._most: int = own.get("partitions", partitions)
        self._sample_rows: int | None = own.get("sample_rows")
        self._ignore_others = own.get("other_columns") == "ignore"
        self._sampled: Schema | None = None
        self._schema = pa.schema([])
        self.marks: Marks = {}
        if not isinstance(own.get("for_each", []), list | tuple):
            raise ConfigError("for_each must be a list of mappings, values or URLs, as JSON.")
        self._job.check_auth()

    def infer_schema(self) -> pa.Schema:
        rows = self._sample_rows or columns.SAMPLE_ROWS
        self._sampled, self.marks = columns.sampled(self._job, self._arguments, rows)
        return columns.promised(self._sampled)

    def use_schema(self, schema: pa.Schema) -> None:
        """Spark hands back an inferred schema too, with its own type names."""
        self._schema = schema
        if self._sampled is not None:
            return
        if self._sample_rows:
            raise ConfigError(
                "sample_rows has no effect beside a schema.", hint="Leave `sample_rows` out."
            )
        chosen = parse_dtypes(self._arguments.get("dtypes", {}))
        if others := [name for name, dtype in chosen.items() if dtype != "json"]:
            raise ConfigError(
                f"dtypes gives {others[0]} a type, and so does the schema.",
                hint="Beside a schema, `dtypes` takes only json, to keep an object in one column.",
            )
        self._arguments["dtypes"] = columns.dtypes_for(schema) | chosen

    def partitions(self) -> list[InputPartition]:
        job = self._job
        with job.session() as session:
            planned = partitions.plan(
                job.settings, session, self._arguments, self._most, has_secret=job.has_secret_here()
            )
        return list(map(InputPartition, planned))

    def read(self, partition: InputPartition) -> Iterator[Any]:
        settings = self._job.settings
        with (
            self._job.session() as session,
            partitions.open_reader(settings, session, self._arguments, partition.value) as reader,
        ):
            converter = columns.BatchConverter(
                self._schema,
                copy.deepcopy(self._sampled) or reader.schema("arrow"),
                self.marks,
                settings.parsing,
                is_sampled=self._sampled is not None,
                ignore_others=self._ignore_others,
            )
            for step in reader.steps(most_pages=_PAGES_IN_A_BATCH):
                yield from (converter.convert(batch) for batch in step.batches if batch.rows)
