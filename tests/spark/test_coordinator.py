"""The driver's listener, and the rate limit that it keeps."""

import socket
import time

import pytest

from rest_connector import ConfigError
from rest_connector.http import HttpRequest
from rest_connector.spark.coordinator import Coordinator
from rest_connector.spark.job import SparkJob


@pytest.mark.parametrize("greeting", [b"\n", b"wrong\n", b'["claim", "x"]\n', b"x" * 100])
def test_a_peer_without_the_token_gets_no_reply(coordinator, greeting):
    with socket.create_connection((coordinator.host, coordinator.port), 30) as peer:
        peer.sendall(greeting)
        assert peer.recv(100) == b""


def test_a_port_that_is_taken_is_named(coordinator):
    with pytest.raises(ConfigError, match=f"port {coordinator.port}.*another port"):
        Coordinator(coordinator.host, coordinator.host, coordinator.port)


def test_a_permit_that_was_not_used_blocks_no_later_request(coordinator, serve, monkeypatch):
    api = serve({})
    connection = api.connection(auth="bearer", secret_env="LATE_TOKEN", rate_limit="1/0.05s")
    with SparkJob(connection, coordinator).session() as session, session.operation() as operation:
        with pytest.raises(ConfigError, match="LATE_TOKEN"):
            operation.send(HttpRequest("GET", api.url))
        monkeypatch.setenv("LATE_TOKEN", "late-token-1")
        later = operation.submit(operation.send, HttpRequest("GET", api.url))
        assert later.result(30).status == 200


def test_tasks_share_the_rate_limit_of_their_job_only(coordinator, serve):
    api, started = serve({}), time.monotonic()
    job = SparkJob(api.connection(rate_limit="1/0.3s"), coordinator)
    hourly = api.connection(rate_limit="1/h")
    for task in (job, job, job, SparkJob(hourly, coordinator), SparkJob(hourly, coordinator)):
        with task.session() as session, session.operation() as operation:
            operation.submit(operation.send, HttpRequest("GET", api.url)).result(30)
    assert time.monotonic() - started >= 0.6
    assert len(api.calls) == 5
