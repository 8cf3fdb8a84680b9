"""Servers for the tests, and Spark's own order of calls, to run a source without a cluster."""

import json
import threading

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql.pandas.types import from_arrow_schema

from rest_connector.spark.source import RestSource
from tests.loopback import Reply

EXECUTOR_SECRET = "tok-9f3Kq7Lw2Zr8"
BY_PAGE = {"pagination": "page", "total_path": "total"}
BY_OFFSET = {"pagination": "offset", "total_path": "total"}


def paged(rows, size=10, *, total=None, first=1):
    """Pages by `page` or `offset`, and never gives more than `size` rows."""

    def respond(call):
        start = call.integer("offset", (call.integer("page", first) - first) * size)
        items = rows[start : start + size] if start >= 0 else []
        return {"total": len(rows) if total is None else total, "items": items}

    return respond


class Inbox:
    """Stores rows, and drops a request whose Idempotency-Key it knows. `hook` may interfere."""

    def __init__(self, hook=lambda call: None):
        self.rows, self.hook, self._keys, self._lock = [], hook, {}, threading.Lock()

    def __call__(self, call):
        with self._lock:
            key = call.headers.get("Idempotency-Key")
            if key in self._keys:
                assert self._keys[key] == call.body
                return {}
            response = self.hook(call)
            if isinstance(response, Reply):
                return response
            self.rows += call.json if isinstance(call.json, list) else [call.json]
            if key:
                self._keys[key] = call.body
        return response or {}


def source(coordinator, server, **options):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in options.items()}
    kind = type("Source", (RestSource,), {"coordinator": coordinator, "partitions": 4})
    return kind({"base_url": server.url, "retry_delay": "0.005"} | texts)


def shipped(thing):
    return cloudpickle.loads(cloudpickle.dumps(thing))


class Loaded:
    """`schema` is a mapping of Arrow types."""

    def __init__(self, coordinator, server, schema=None, **options):
        made = source(coordinator, server, **options)
        given = schema and from_arrow_schema(pa.schema(schema), prefer_timestamp_ntz=True)
        self.schema = given or made.schema()
        self._reader = shipped(made).reader(self.schema)
        self.partitions = self._reader.partitions()

    def batches(self, partition):
        return shipped(self._reader).read(shipped(partition))

    def rows(self):
        return [row for p in self.partitions for b in self.batches(p) for row in b.to_pylist()]
