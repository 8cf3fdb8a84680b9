"""concurrency and rate_limit bound a whole run's requests to each server."""

import threading
import time

import pytest

from rest_connector import Pipeline, PipelineError
from tests.loopback import Reply

# Each of these gives a table a session of its own.
UNLIKE = [
    {},
    {"timeout": 77},
    {"auth": "bearer", "secret_env": "LIMITS_TOKEN"},
    {"auth": "basic", "username": "ann", "secret_env": "LIMITS_TOKEN"},
    {"max_retries": 1},
    {"concurrency": 9},
    {"rate_limit": "500/s"},
    {"connect_timeout": 7},
]


class Counter:
    """Serves three linked pages, and counts the requests in flight."""

    def __init__(self, seconds):
        self.seconds, self.now, self.most, self.arrivals = seconds, 0, 0, []
        self._lock = threading.Lock()

    def __call__(self, call):
        with self._lock:
            self.arrivals.append(time.monotonic())
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(self.seconds)
        with self._lock:
            self.now -= 1
        if call.path == "/broken":
            return Reply({}, status=500)
        page = call.integer("page", 1)
        following = f"/items?page={page + 1}" if page < 3 else None
        return Reply({"data": [{"id": page}], "next": following})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMITS_TOKEN", "a-long-test-token")

    def run(server, tables, **defaults):
        document = {
            "format_version": 1,
            "target": f"sqlite:///{tmp_path}/store.db",
            "defaults": {"base_url": server.url, "resource_path": "/items", **defaults},
            "tables": {f"t{number}": table for number, table in enumerate(tables)},
        }
        return [result.read for result in Pipeline(document).run().results.values()]

    return run


def test_the_lowest_concurrency_bounds_tables_that_differ(serve, run):
    counter = Counter(0.1)
    assert run(serve(counter), UNLIKE, concurrency=3) == [3] * 8
    assert counter.most == 3


def test_the_default_concurrency_bounds_the_run_too(serve, run):
    counter = Counter(0.2)
    assert run(serve(counter), [{"timeout": n} for n in range(30, 38)]) == [3] * 8
    assert counter.most == 5


def test_every_rate_limit_counts_the_requests_of_all_tables(serve, run):
    counter = Counter(0)
    assert run(serve(counter), UNLIKE, rate_limit="6/0.3s") == [3] * 8
    arrivals = counter.arrivals
    assert min(later - first for first, later in zip(arrivals, arrivals[6:], strict=False)) > 0.29


def test_each_server_has_its_own_limits(serve, run):
    narrow, wide = Counter(0.05), Counter(0.2)
    other = {"base_url": serve(wide).url, "concurrency": 3}
    assert run(serve(narrow), [{}, {}, *[other] * 4], concurrency=1) == [3] * 6
    assert (narrow.most, wide.most) == (1, 3)


def test_a_table_that_fails_gives_its_place_back(serve, run):
    broken = {"resource_path": "/broken", "max_retries": 2, "retry_delay": 0.01}
    with pytest.raises(PipelineError) as caught:
        run(serve(counter := Counter(0.01)), [broken, {}, {}], concurrency=1)
    assert (list(caught.value.result.results), counter.most) == (["t1", "t2"], 1)
