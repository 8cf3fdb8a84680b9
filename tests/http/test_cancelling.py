"""Ctrl-C, cancellation and forks."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time

import pytest

from rest_connector import RequestError
from rest_connector.connection import session_of
from rest_connector.http import HttpRequest
from tests.http.support import ROWS, connect, moved, numbers, oauth, own_threads, refusal, stall
from tests.loopback import Reply

posix = pytest.mark.skipif(sys.platform == "win32", reason="Needs signals and fork.")


@contextlib.contextmanager
def interrupted():
    """Each wait in these tests would last far longer than the bound here."""
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    before, started = set(own_threads()), time.monotonic()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - started < 8
    assert set(own_threads()) <= before


@pytest.fixture(autouse=True, scope="module")
def imported():
    """So that no Ctrl-C lands in an import."""
    import rest_connector.http.adapter
    import rest_connector.read  # noqa: F401


@posix
@pytest.mark.parametrize(
    ("response", "fields"),
    [
        (stall, {}),
        (stall, {"hedge_after": 0.01}),
        (refusal(500), {"retry_delay": 50}),
        (refusal(429, Retry_After=600), {}),
        (ROWS, {"rate_limit": "1/h"}),
        (moved(202, "/job"), {"retry_delay": 50}),
    ],
)
def test_ctrl_c_ends_any_wait(serve, response, fields):
    api = serve(lambda call: response if call.number > 1 else [{"n": 0}])
    with interrupted():
        api.connection(pagination="page", **fields).read()


@posix
def test_ctrl_c_during_authentication(serve):
    fields = oauth(serve(lambda call: stall), oauth_grant="refresh_token", refresh_token="r")
    with interrupted():
        serve(ROWS).connection(**fields).read()


@posix
@pytest.mark.parametrize("stage", ["connect", "handshake"])
def test_ctrl_c_while_connecting(stage):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, socket.socket() as filler:
        if stage == "connect":
            filler.connect(deaf.getsockname())
        url = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(RequestError, match="connect_timeout") as caught:
            connect(url, connect_timeout=0.1, max_retries=0).request()
        assert not caught.value.sent
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, socket.socket() as filler:
        if stage == "connect":
            filler.connect(deaf.getsockname())
        url = f"https://127.0.0.1:{deaf.getsockname()[1]}"
        session = session_of(connect(url, connect_timeout=0))
        with interrupted(), session.operation() as operation:
            operation.submit(operation.send, HttpRequest("GET", url)).result()


@posix
@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_ctrl_c_while_a_proxy_is_silent(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        fields = {"proxy": f"{scheme}://{host}", "connect_timeout": 0, "concurrency": 2}
        with interrupted():
            connect(f"https://{host}", method="POST", **fields).write(ROWS)


def test_stuck_look_up_is_left_behind(monkeypatch):
    asked, release = threading.Event(), threading.Event()
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *a, **k: asked.set() or (release.wait(30) and [])
    )
    url = "http://api.example"
    with session_of(connect(url, connect_timeout=0)).operation() as operation:
        future = operation.submit(operation.send, HttpRequest("GET", url))
        asked.wait(10)
    release.set()
    assert (future.exception().kind, future.exception().sent) == ("cancelled", False)


def test_cancel_tells_what_had_left(serve):
    arrived = threading.Event()
    api = serve(lambda call: arrived.set() or stall)
    with session_of(api.connection()).operation() as operation:
        post = HttpRequest("POST", api.url, body=b"{}", read=False)
        under_way, queued = (operation.submit(operation.send, post) for _ in range(2))
        arrived.wait(10)
        operation.cancel()
        assert (under_way.exception(10).sent, queued.exception(10).sent) == (True, False)
    assert len(api.calls) == 1


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_opens_its_own_connection(serve):
    api = serve(lambda call: lambda handler: Reply([{"n": handler.client_address[1]}])(handler))
    connection = api.connection()
    first = connection.request().content
    if not (child := os.fork()):
        try:
            os._exit(connection.request().content == first)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert connection.request().content == first
    connection.close()
    assert f"{numbers(connection)[0]}".encode() not in first
