"""The driver creates an export job, and the tasks only read its result."""

import pyarrow as pa
import pytest

from tests.reading.test_export_jobs import BY_DAY, DAYS, ROWS, daily_exporter, exporter, posts
from tests.spark.support import Loaded


@pytest.mark.parametrize("schema", [None, {"n": pa.int64()}])
@pytest.mark.parametrize("parents", [None, ["/a", "/b"]])
def test_no_task_creates_a_job(coordinator, serve, schema, parents):
    server, jobs = serve(exporter({"status": "done"})), len(parents or [1])
    options = {"for_each": parents, "other_columns": "ignore"} if parents else {}
    loaded = Loaded(coordinator, server, schema, **ROWS, **options)
    assert posts(server) == jobs
    for _ in range(2):
        assert [row["n"] for row in loaded.rows()] == [1, 2, 3] * jobs
    assert posts(server) == jobs


@pytest.mark.parametrize("partitions", [1, 2])
def test_no_task_creates_a_windows_job(coordinator, serve, partitions):
    server = serve(daily_exporter())
    loaded = Loaded(coordinator, server, None, **BY_DAY, **DAYS, partitions=partitions)
    assert [row["id"] for row in loaded.rows()] == [1, 2, 3, 4]
    assert posts(server) == 4
