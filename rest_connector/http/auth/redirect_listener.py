"""Receives the redirect that ends a consent: from the browser on loopback, or pasted."""

import contextlib
import hmac
import inspect
import os
import queue
import select
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from rest_connector.errors import ConfigError
from rest_connector.http.cancel import POLL_INTERVAL

_HOST = "127.0.0.1"


class RedirectListener:
    """Takes the first redirect that has the right `state`. Listens only inside its `with` block.

    A `uri` that isn't plain HTTP on this machine can't be listened for, so it must be pasted.
    """

    def __init__(self, uri: str | None, state: str) -> None:
        self.uri, self._state = uri or f"http://{_HOST}/callback", state
        self._is_fixed = uri is not None
        self._received: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        self._lock, self._done = threading.Lock(), threading.Event()
        self._server: _Server | None = None

    @property
    def is_listening(self) -> bool:
        return self._server is not None

    def __enter__(self) -> Self:
        parts = urlsplit(self.uri)
        if parts.scheme != "http" or parts.hostname not in (_HOST, "localhost"):
            return self
        port = (parts.port or 80) if self._is_fixed else 0
        try:
            self._server = server = _Server((_HOST, port), _Handler)
        except PermissionError:
            # Only root may listen on a low port.
            return self
        except OSError as error:
            problem = f"has port {port}, which can't be listened on: {error.strerror}"
            hint = "End the program that uses the port, or register another."
            raise ConfigError.of_field("redirect_uri", problem, hint) from None
        server.offer = self.offer
        if not self._is_fixed:
            self.uri = f"http://{_HOST}:{server.server_address[1]}/callback"
        threading.Thread(target=server.serve_forever, args=(POLL_INTERVAL,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def offer(self, url: str, on_taken: Callable[[], None] = lambda: None) -> bool:
        """Whether this is the redirect. `on_taken` runs before `wait` returns."""
        params = dict(parse_qsl(url.strip().partition("#")[0].partition("?")[2]))
        is_ours = hmac.compare_digest(ascii(params.get("state")), ascii(self._state))
        with self._lock:
            if self._done.is_set() or not is_ours or not params.keys() & {"code", "error"}:
                return False
            self._done.set()
        try:
            on_taken()
        finally:
            self._received.put(params)
        return True

    def accept_pasted(self, say: Callable[[str], None]) -> None:
        threading.Thread(target=self._read_pasted, args=(say,), daemon=True).start()

    def wait(self, seconds: float, cancelled: threading.Event) -> dict[str, str] | None:
        """The redirect's parameters. None if none came in time, or none can come any more."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not cancelled.is_set():
            # In short waits, since Ctrl-C doesn't end one on Windows.
            with contextlib.suppress(queue.Empty):
                return self._received.get(timeout=POLL_INTERVAL) or None
        return None

    def _read_pasted(self, say: Callable[[str], None]) -> None:
        try:
            while not self._done.is_set():
                if _has_input() and (line := input().strip()) and not self.offer(line):
                    say("That isn't the URL that ends this login. Paste all of it.")
        except (EOFError, OSError, ValueError, RuntimeError):
            if not self.is_listening:
                self._received.put({})


def _has_input() -> bool:
    """Waits briefly, so that no read is left open to take a line meant for the program."""
    # A notebook replaces input(), and Windows can't wait on a console.
    if inspect.isbuiltin(input) and os.name == "posix":
        with contextlib.suppress(OSError, TypeError):
            return bool(select.select([sys.stdin], [], [], POLL_INTERVAL)[0])
    return True


class _Server(socketserver.ThreadingTCPServer):
    """Threaded, since a browser opens connections that it never uses."""

    daemon_threads = True
    # On Windows this would let two programs have one port.
    allow_reuse_address = os.name == "posix"
    offer: Callable[[str, Callable[[], None]], bool]


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        thanks = "rest-connector has the response. You can close this page."
        if not self.server.offer(self.path, lambda: self._respond(200, thanks)):
            self._respond(400, "This isn't the response that rest-connector is waiting for.")

    def _respond(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The request line holds the code."""
