"""Lazy rows, concurrency, progress and Ctrl-C."""

import gc
import signal
import threading
import time
import weakref

import pandas as pd
import pytest

from rest_connector import ConfigError, Progress, WriteError
from rest_connector.write import prepare, write
from tests.loopback import Reply, columns, numbered
from tests.writing.test_outcomes import letters


def test_rows_are_drawn_only_as_they_are_sent(sink):
    sent_by_then = []

    def rows():
        row = {}
        for row["n"] in range(5):
            sent_by_then.append(len(sink.calls))
            yield row

    sink.connection(method="POST", send_mode="batch", batch_size=2).write(rows())
    assert sent_by_then == [0, 0, 1, 1, 2]
    assert [row for call in sink.calls for row in call.json] == numbered(0, 4)


def test_batches_span_chunks_and_sent_chunks_are_let_go(sink):
    alive = []

    def chunks():
        for first in range(0, 30, 5):
            gc.collect()
            assert sum(chunk() is not None for chunk in alive) <= 3
            chunk = pd.DataFrame(numbered(first, first + 4))
            alive.append(weakref.ref(chunk))
            yield chunk

    result = sink.connection(method="POST", send_mode="batch", batch_size=4).write(chunks())
    assert [len(call.json) for call in sink.calls] == [4] * 7 + [2]
    assert list(result.outcomes.index) == list(range(30))


def test_one_api_is_copied_to_another(serve, sink):
    pages = [[{"id": 2**62 + n, "c": {"zip": "007"}, "t": [n]}] for n in range(3)]

    def page(call):
        n = call.integer("p")
        return {"data": pages[n], "next": f"/items?p={n + 1}" if n < 2 else None}

    sink.connection(method="POST").write(serve(page).connection().read_chunks())
    assert [[call.json] for call in sink.calls] == pages


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_source_that_fails_midway_leaves_a_report(sink, concurrency):
    def rows():
        yield from numbered(1, 3)
        while not sink.calls:
            time.sleep(0.01)
        raise OSError("disk gone")

    connection = sink.connection(
        method="POST", send_mode="batch", batch_size=2, concurrency=concurrency
    )
    with pytest.raises(WriteError, match="OSError: disk gone") as caught:
        connection.write(rows())
    assert isinstance(caught.value.__cause__, OSError)
    assert letters(caught.value.result) == "AAN"
    assert columns(caught.value.result.failed_rows) == {"n": [3]}


@pytest.mark.parametrize(
    ("row", "format"), [({"n": float("inf")}, "json"), ({"n": 3, "new": 1}, "csv")]
)
def test_a_lazy_row_that_cannot_be_sent_leaves_a_report(sink, row, format):
    connection = sink.connection(method="POST", request_format=format)
    with pytest.raises(ConfigError, match=r"Row 3 .*column '(n|new)'") as caught:
        connection.write(iter([*numbered(1, 2), row, {"n": 4}]))
    assert isinstance(caught.value, WriteError)
    assert letters(caught.value.result) == "AAN"


def test_a_table_too_large_to_keep_encoded_is_sent_the_same(bodies, monkeypatch):
    frame = pd.DataFrame(numbered(1, 25))
    expected = bodies(frame, send_mode="batch", batch_size=10)
    monkeypatch.setattr(prepare, "_CELLS_AT_ONCE", 7)
    monkeypatch.setattr(prepare, "_BYTES_KEPT", 1000)
    assert bodies(frame, send_mode="batch", batch_size=10) == expected


def test_concurrent_rows_are_under_way_together(serve):
    together = threading.Barrier(4, timeout=30)
    server = serve(lambda call: {"id": call.json["n"], "place": together.wait()})
    result = server.connection(method="POST", concurrency=4).write(numbered(1, 12))
    assert columns(result.outcomes)["response.id"] == list(range(1, 13))


def test_rows_for_one_url_keep_their_order(serve):
    other_is_done, finished = threading.Event(), []

    def script(call):
        if call.json["n"] == 0:
            assert other_is_done.wait(30)
        finished.append(call.json["n"])
        if call.json["n"] == 5:
            other_is_done.set()
        return {}

    rows = [{"id": "aaabbb"[n], "n": n} for n in range(6)]
    serve(script).connection(method="PUT", resource_path="/{{id}}", concurrency=4).write(rows)
    assert finished == [3, 4, 5, 0, 1, 2]


def test_a_concurrent_write_that_stops_waits_for_requests_in_flight(serve):
    together = threading.Barrier(3, timeout=30)

    def script(call):
        if call.number <= 3:
            together.wait()
        if call.json["n"] == 2:
            return Reply(status=400)
        time.sleep(0.1)
        return {}

    server = serve(script)
    with pytest.raises(WriteError, match="Row 2") as caught:
        server.connection(method="POST", concurrency=3).write(numbered(1, 500))
    result = caught.value.result
    assert (result.accepted, result.rejected, result.unknown) == (len(server.calls) - 1, 1, 0)
    assert result.not_sent > 0


@pytest.mark.parametrize("concurrency", [1, 2])
def test_ctrl_c_still_reports(serve, concurrency):
    over = threading.Event()

    def script(call):
        if call.json["n"] == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            over.wait(30)
        return {}

    rows = [{"id": 1, "n": n} for n in (1, 2, 3)]
    connection = serve(script).connection(
        method="POST", resource_path="/{{id}}", concurrency=concurrency
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        connection.write(rows)
    over.set()
    assert letters(caught.value.result) == "AUN"
    assert "1 accepted" in caught.value.__notes__[0]


def test_progress_counts_rows(sink):
    seen = []
    connection = sink.connection(method="POST", send_mode="batch", batch_size=2)
    connection.write(numbered(1, 3), progress=seen.append)
    assert seen == [Progress(0, 3), Progress(2, 3), Progress(3, 3)]


def test_a_caller_can_derive_keys_from_the_rows(sink):
    connection = sink.connection(method="POST", idempotency_header="K")
    for rows in (numbered(1, 2), pd.DataFrame(numbered(2, 3))):
        write(connection._settings, connection._session, rows, keys=lambda _, d: d[0].hex())
    one, two, two_again, three = (call.headers["K"] for call in sink.calls)
    assert two == two_again and len({one, two, three}) == 3
