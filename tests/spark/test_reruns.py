"""The reruns that Spark can't be made to do on cue: retried stages, speculation, shifted rows."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql.types import ArrayType, LongType, MapType, StringType, StructType, VariantType

from rest_connector import ConfigError, RequestError, WriteError
from tests.loopback import XML, Reply, hang_up, numbered
from tests.spark.support import Inbox, Loaded, shipped, source

KEYED = {"idempotency_header": "Idempotency-Key"}
BATCHES = {"send_mode": "batch", "batch_size": 3}
TWINS = [{"n": n} for n in (1, 2, 2, 3, 2, 4, 5, 2, 2, 2, 2, 2, 2)]

_task = threading.local()


@pytest.fixture(autouse=True)
def task_context():
    with mock.patch("pyspark.TaskContext.get", lambda: _task.context):
        yield


def writer_for(coordinator, server, **options):
    options = {"method": "POST", "max_retries": 0} | options
    return source(coordinator, server, **options).writer(
        StructType().add("n", LongType()), overwrite=False
    )


def attempt(writer, rows, partition=0, number=0):
    _task.context = SimpleNamespace(partitionId=lambda: partition, attemptNumber=lambda: number)
    return shipped(writer).write(iter(pa.Table.from_pylist(rows).to_batches(4)))


def breaking_at(number):
    return Inbox(lambda call: hang_up if call.number == number else None)


def ordered(rows):
    return sorted(row["n"] for row in rows)


@pytest.mark.parametrize("mode", [{}, BATCHES, {"concurrency": 3}], ids=["rows", "batches", "wide"])
def test_a_rerun_in_another_order_has_the_same_keys(coordinator, serve, mode):
    writer = writer_for(coordinator, serve(inbox := breaking_at(3)), **KEYED, **mode)
    with pytest.raises(WriteError, match="unknown outcome"):
        attempt(writer, TWINS)
    attempt(writer, TWINS[::-1], number=1)
    assert ordered(inbox.rows) == ordered(TWINS)


@pytest.mark.parametrize("mode", [{}, BATCHES], ids=["rows", "batches"])
def test_equal_rows_of_other_partitions_and_jobs_have_other_keys(coordinator, serve, mode):
    server = serve(inbox := Inbox())
    for writer in (writer_for(coordinator, server, **KEYED, **mode) for _ in range(2)):
        attempt(writer, TWINS, partition=0)
        attempt(writer, TWINS, partition=1)
    assert ordered(inbox.rows) == ordered(TWINS * 4)


@pytest.mark.parametrize("number", [1, 0], ids=["task", "stage, whose attempts count from 0"])
@pytest.mark.parametrize("options", [{}, {"method": "PATCH"}, KEYED | {"idempotent": False}])
def test_without_keys_a_rerun_sends_nothing_and_tells_both_causes(
    coordinator, serve, number, options
):
    writer = writer_for(coordinator, server := serve(breaking_at(3)), **options)
    with pytest.raises(WriteError):
        attempt(writer, TWINS)
    with pytest.raises(WriteError, match=r"(?s)Row 3 .* unknown outcome.*Set idempotency_header"):
        attempt(writer, TWINS, number=number)
    assert len(server.calls) == 3


@pytest.mark.parametrize("options", [{"method": "PUT"}, {"idempotent": True}])
def test_a_harmless_request_is_rerun_without_keys(coordinator, serve, options):
    writer = writer_for(coordinator, serve(inbox := breaking_at(1)), **options)
    with pytest.raises(WriteError):
        attempt(writer, numbered(1, 3))
    attempt(writer, numbered(1, 3), number=1)
    assert ordered(inbox.rows) == [1, 1, 2, 3]


def test_a_rerun_with_other_rows_is_refused(coordinator, serve):
    writer = writer_for(coordinator, server := serve(Inbox()), **KEYED)
    attempt(writer, numbered(1, 4))
    with pytest.raises(WriteError, match="other rows than before"):
        attempt(writer, numbered(2, 5))
    assert len(server.calls) == 4


def test_a_speculative_copy_waits_and_takes_over_the_result(coordinator, serve):
    begun, go_on = threading.Event(), threading.Event()

    def held(call):
        begun.set()
        go_on.wait(30)
        return {}

    writer = writer_for(coordinator, server := serve(held))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(attempt, writer, TWINS)
        assert begun.wait(30)
        copy = pool.submit(attempt, writer, TWINS[::-1], number=1)
        with pytest.raises(TimeoutError):
            copy.result(0.3)
        go_on.set()
        assert first.result() == copy.result()
    assert [call.json for call in server.calls] == TWINS


def test_a_rejected_row_is_not_tried_again(coordinator, serve):
    server = serve(lambda call: Reply({"error": "odd"}, status=422) if call.number == 2 else {})
    writer = writer_for(coordinator, server, method="PUT")
    for number in (0, 1):
        with pytest.raises(WriteError, match=r"Partition 0: Row 2 .* was rejected"):
            attempt(writer, TWINS, number=number)
    assert len(server.calls) == 2


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("options", [KEYED, {"method": "PUT"} | KEYED])
def test_a_server_that_was_busy_is_asked_again_by_the_rerun(coordinator, serve, status, options):
    inbox = Inbox(lambda call: Reply({}, status=status) if call.number == 3 else None)
    writer = writer_for(coordinator, serve(inbox), **options)
    with pytest.raises(WriteError, match=str(status)):
        attempt(writer, TWINS)
    attempt(writer, TWINS, number=1)
    assert inbox.rows == TWINS


def test_a_rerun_calls_no_row_rejected_that_may_have_arrived(coordinator, serve, tmp_path):
    server = serve({})
    writer = writer_for(coordinator, server, **KEYED, failed_rows_path=str(tmp_path))
    killed = mock.patch("rest_connector.spark.failed_rows.FailedRows.save", side_effect=SystemExit)
    server.script = lambda call: Reply({}, status=422) if call.json["n"] == 2 else {}
    with killed, pytest.raises(SystemExit):
        attempt(writer, numbered(1, 3))
    server.script = lambda call: Reply({}, status={1: 409, 2: 422, 3: 200}[call.json["n"]])
    attempt(writer, numbered(1, 3), number=1)
    kept = pq.read_table(tmp_path, columns=["n", "_outcome"]).to_pydict()
    assert kept == {"n": [1, 2], "_outcome": ["unknown", "rejected"]}


@pytest.mark.parametrize("kind", [VariantType(), ArrayType(MapType(StringType(), VariantType()))])
def test_a_variant_is_refused_rather_than_sent_as_bytes(coordinator, serve, kind):
    with pytest.raises(ConfigError, match="Column v holds variant"):
        source(coordinator, serve({}), method="PUT").writer(
            StructType().add("v", kind), overwrite=False
        )


@pytest.mark.parametrize(
    "response",
    [
        Reply('[{"id": 1, "meta": {}, "mix": [1.50, "a"], "ship.city": "B", "to": {"a": "[]"}}]'),
        Reply('<r xmlns:m="urn:m"><i><t>a</t><m:t>b</m:t></i><i><t>c</t><m:t>d</m:t></i></r>', XML),
    ],
    ids=["json", "xml"],
)
def test_rows_go_back_in_the_shape_that_they_came_in(coordinator, serve, response):
    there, by_spark, plainly = serve(response), serve({}), serve({})
    options = {"method": "PUT", "request_format": response.content_type.partition("/")[2]}
    plainly.connection(**options).write(there.connection().read_arrow())
    loaded = Loaded(coordinator, there)
    attempt(
        source(coordinator, by_spark, **options).writer(loaded.schema, overwrite=False),
        loaded.rows(),
    )
    assert [call.body for call in by_spark.calls] == [call.body for call in plainly.calls]


def test_rejected_and_unknown_rows_go_to_the_stated_place(coordinator, serve, tmp_path):
    responses = {2: Reply({"error": "odd"}, status=422), 4: hang_up}
    server = serve(lambda call: responses.get(call.json["n"], {}))
    writer = writer_for(coordinator, server, failed_rows_path=str(tmp_path / "failed"))
    sent = attempt(writer, numbered(1, 5))
    writer.commit([sent])
    kept = pq.read_table(tmp_path / "failed").to_pydict()
    assert "odd" in kept.pop("_error")[0]
    assert kept == {"n": [2, 4], "_outcome": ["rejected", "unknown"], "_status": [422, None]}
    # As if the folder were on the executor's own disk.
    next((tmp_path / "failed").iterdir()).unlink()
    with pytest.raises(WriteError, match="a place that all machines share"):
        writer.commit([sent])


def test_refused_credentials_fail_the_job_even_with_a_place_for_rows(coordinator, serve, tmp_path):
    writer = writer_for(coordinator, serve(Reply({}, status=401)), failed_rows_path=str(tmp_path))
    with pytest.raises(WriteError, match="Not every row could be sent"):
        attempt(writer, numbered(1, 5))
    assert pq.read_table(tmp_path).num_rows == 5


def test_a_place_that_cannot_be_written_is_refused_at_once(coordinator, serve, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="can't be written"):
        writer_for(coordinator, serve({}), failed_rows_path=str(tmp_path / "file" / "failed"))


def test_without_the_driver_only_harmless_requests_go(coordinator, serve):
    server, stranger = serve({}), replace(coordinator, token="not the driver's")
    with pytest.raises(RequestError, match="driver can't be reached"):
        attempt(writer_for(stranger, server), TWINS)
    assert not server.calls
    attempt(writer_for(stranger, server, method="PUT"), TWINS)
    assert len(server.calls) == len(TWINS)
