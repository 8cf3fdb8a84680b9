"""Records to typed columns. No network."""

from rest_connector.table.batch import JSON, Batch
from rest_connector.table.dtypes import parse_dtypes
from rest_connector.table.explode import Exploder
from rest_connector.table.flatten import Gatherer
from rest_connector.table.infer_json import Lists
from rest_connector.table.schema import Schema, Spooled

__all__ = ["JSON", "Batch", "Exploder", "Gatherer", "Lists", "Schema", "Spooled", "parse_dtypes"]
