"""The data source named rest, and its registration."""

import functools
import inspect
from typing import Any, ClassVar

from pyspark.sql.datasource import DataSource
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from rest_connector.errors import ConfigError
from rest_connector.spark.coordinator import Coordinator, CoordinatorAddress
from rest_connector.spark.options import FOR_READS, FOR_WRITES, PRIVATE, SparkOptions
from rest_connector.spark.reader import RestReader
from rest_connector.spark.writer import RestWriter
from rest_connector.table.frame import REPORT

_REDACTED = "spark.sql.redaction.options.regex"
_FEWEST_PARTITIONS = 8
# Earlier PySparks have no such argument, and always take UTC.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_schema).parameters else {}
)


class RestSource(DataSource):
    """Spark makes one for each `load` and `save`, and pickles it between the calls."""

    coordinator: ClassVar[CoordinatorAddress]
    partitions: ClassVar[int]

    @classmethod
    def name(cls) -> str:
        return "rest"

    def schema(self) -> StructType:
        schema = from_arrow_schema(self._reader.infer_schema(), prefer_timestamp_ntz=True)
        for name, shape in self._reader.marks.items():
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
        return RestWriter(SparkOptions.of(self.options, FOR_WRITES), self.coordinator, schema)

    @functools.cached_property
    def _reader(self) -> RestReader:
        return RestReader(
            SparkOptions.of(self.options, FOR_READS), self.coordinator, self.partitions
        )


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
