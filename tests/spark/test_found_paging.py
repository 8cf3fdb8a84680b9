"""The driver finds the paging, and the tasks send no probe."""

import pyarrow as pa
import pytest

from tests.loopback import numbered
from tests.spark.support import Loaded

ROWS = numbered(1, 95)


@pytest.mark.parametrize("schema", [None, {"n": pa.int64()}])
@pytest.mark.parametrize("parents", [None, ["/a", "/b"]])
def test_tasks_get_the_fields_that_the_driver_proved(coordinator, serve, schema, parents):
    server = serve(lambda call: {"total": 95, "items": ROWS[call.integer("skip") :][:10]})
    options = {"for_each": parents, "other_columns": "ignore"} if parents else {}
    loaded = Loaded(coordinator, server, schema, **options)
    server.calls.clear()
    assert [row["n"] for row in loaded.rows()] == list(range(1, 96)) * (2 if parents else 1)
    assert len(loaded.partitions) == (2 if parents else 4)
    assert {tuple(call.params) for call in server.calls} == {("skip",)}
