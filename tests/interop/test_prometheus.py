"""Reads a real Prometheus, which scrapes only itself and holds a day of backfilled samples."""

import shutil
import subprocess
import time
from datetime import UTC, datetime

import pytest
import requests

from rest_connector import Connection, ParseError, RequestError
from tests.interop.servers import free_port, running

START = int(datetime(2025, 2, 28, 12, tzinfo=UTC).timestamp())
TIMES = range(START, START + 24 * 3600, 5)
ROOMS = {"attic": 0, "cellar": 100_000}
SPAN = {"start": "2025-02-28T12:00:00Z", "until": "2025-03-01T12:00:00Z"}
CONFIGURATION = """
global: {scrape_interval: 1s}
scrape_configs: [{job_name: self, static_configs: [{targets: ["127.0.0.1:%d"]}]}]
"""


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    assert shutil.which("prometheus"), "Prometheus isn't installed"
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    (folder / "prometheus.yml").write_text(CONFIGURATION % port)
    samples = "".join(
        f'ticks{{room="{room}"}} {first + n} {second}\n'
        for room, first in ROOMS.items()
        for n, second in enumerate(TIMES)
    )
    (folder / "samples").write_text(f"# TYPE ticks gauge\n{samples}# EOF\n")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    flags = [
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.retention.time=100y",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with running(flags, port, folder, program="prometheus") as url:
        deadline = time.monotonic() + 120
        # These metrics appear from the second scrape on, and are the last to.
        while "prometheus_target_interval_length_seconds" not in _metadata(url):
            assert time.monotonic() < deadline, "Prometheus didn't scrape itself."
            time.sleep(0.2)
        yield url


def _metadata(url):
    response = requests.get(f"{url}/api/v1/metadata", timeout=30)
    return response.json()["data"] if response.ok else {}


def test_metadata_is_keyed_by_name(prometheus):
    connection = Connection(base_url=prometheus, resource_path="/api/v1/metadata")
    with pytest.raises(ParseError, match=r"All of them are at data\.\*"):
        connection.read()
    connection = connection.replace(records_path="data.*")
    before, frame, after = _metadata(prometheus), connection.read(), _metadata(prometheus)
    assert len(before) > 100
    assert before.keys() <= set(frame["#key"]) <= after.keys()
    assert frame["#key"].is_unique
    for name, kind, text in zip(frame["#key"], frame["type"], frame["help"], strict=True):
        assert (kind, text) == (after[name][0]["type"], after[name][0]["help"])


def samples_of(series):
    room = series["metric"]["room"]
    return [{"room": room, "at": at, "ticks": value} for at, value in series["values"]]


@pytest.mark.parametrize("window", ["6h", "7h"])
def test_windows_read_a_range_that_is_too_long_for_one_query(prometheus, window):
    ends = {"start": "{{mark}}", "end": "{{until_inclusive}}"}
    connection = Connection(
        base_url=prometheus,
        resource_path="/api/v1/query_range",
        query_params={"query": "ticks", "step": "5s"} | ends,
        records_path="data.result",
    )
    with pytest.raises(RequestError, match="11,000 points"):
        connection.read(params={"start": SPAN["start"], "end": SPAN["until"]})
    frame = connection.read(
        **SPAN, window=window, transform=samples_of, dtypes={"at": "datetime:s", "ticks": "integer"}
    )
    assert len(frame) == len(ROOMS) * len(TIMES)
    for room, first in ROOMS.items():
        rows = frame[frame["room"] == room]
        assert [at.timestamp() for at in rows["at"]] == list(TIMES)
        assert rows["ticks"].tolist() == list(range(first, first + len(TIMES)))
