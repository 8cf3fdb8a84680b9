"""The driver's listener, and the rate limit that it keeps."""

import socket
import time

import pytest

from rest_connector import ConfigError, Connection
from rest_connector.http import rate_limit as rate
from rest_connector.http.cancel import CancelToken
from rest_connector.spark.coordinator import Coordinator
from rest_connector.spark.link import SparkJob


@pytest.mark.parametrize("greeting", [b"\n", b"wrong\n", b'["claim", "x"]\n', b"x" * 100])
def test_a_peer_without_the_token_gets_no_answer(hub, greeting):
    with socket.create_connection((hub.host, hub.port), 30) as peer:
        peer.sendall(greeting)
        assert peer.recv(100) == b""


def test_a_port_that_is_taken_is_named(hub):
    with pytest.raises(ConfigError, match=f"port {hub.port}.*another port"):
        Coordinator(hub.host, hub.host, hub.port)


def test_a_turn_that_was_not_used_blocks_no_later_request(hub, serve):
    job = SparkJob(Connection(base_url=serve({}).url, rate_limit="1/0.05s"), hub)
    with job.client() as client:
        throttle = client._parts.throttle
        throttle.leave(throttle.enter(0, CancelToken(), patient=True), used=False)
        time.sleep(0.1)
        assert isinstance(throttle._window.take(job.settings.pace.rate_limit), rate.Slot)


def test_a_lent_window_is_found_only_while_it_is_lent():
    with rate.lent(window := rate.Window()) as key:
        assert rate.window_for(key, None) is window
    assert rate.window_for(key, None) is not window
