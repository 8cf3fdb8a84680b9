"""The same connection as a Spark data source and sink. See docs/spark.md."""

from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.messages import install_hint

__all__ = ["register"]


def register(spark: Any, *, port: int = 0) -> None:
    """Makes `format("rest")` known to this SparkSession.

    Tasks coordinate rate limits and reruns through `port` on the driver. 0 picks a free port.
    """
    try:
        from rest_connector.spark.source import register_with
    except ImportError as missing:
        if not (missing.name or "").startswith("pyspark"):
            raise
        raise ConfigError(
            "Spark needs the library pyspark, version 4 or newer.",
            hint=install_hint("spark"),
        ) from None
    register_with(spark, port)
