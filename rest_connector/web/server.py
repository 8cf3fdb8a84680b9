"""Serves the page on this machine's loopback address, and nowhere else."""

import os
import secrets
import socket
import threading
from typing import Any, Self

import waitress.server
from waitress import wasyncore

from rest_connector.errors import ConfigError
from rest_connector.web.app import create_app
from rest_connector.web.cancelling import RunningTests
from rest_connector.web.downloads import Downloads

_HOST = "127.0.0.1"
# A browser opens six sockets to one server, and a slow Test holds one of them.
_THREADS = 16
_LARGEST_REQUEST = 64 * 1024**2


class PageServer:
    """Serves inside a `with` block. Port 0 takes any free one."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
            raise ConfigError(
                f"Port {port} can't be used: {reason}.", hint="Choose another."
            ) from None
        self.port: int = self._socket.getsockname()[1]
        self.token = secrets.token_urlsafe(32)
        self.url = f"http://{_HOST}:{self.port}"
        # A browser doesn't send what follows #, so no log or Referer can hold the token.
        self.link = f"{self.url}/#token={self.token}"
        self._downloads, self._tests = Downloads(), RunningTests()
        self._stopping = threading.Event()
        self._channels: dict[int, Any] = {}

    def __enter__(self) -> Self:
        self._server: Any = waitress.server.create_server(
            create_app(self.port, self.token, self._downloads, self._tests),
            map=self._channels,
            sockets=[self._socket],
            threads=_THREADS,
            ident="rest-connector",
            max_request_body_size=_LARGEST_REQUEST,
        )
        self._loop = threading.Thread(target=self._serve, daemon=True)
        self._loop.start()
        return self

    def wait(self) -> None:
        """Blocks until Ctrl-C, which on Windows can't interrupt a join without a timeout."""
        while self._loop.is_alive():
            self._loop.join(0.5)

    def __exit__(self, *exception: object) -> None:
        self._downloads.close()
        self._tests.close()
        self._stopping.set()
        self._server.pull_trigger()
        self._loop.join()
        self._server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(self._channels)

    def _serve(self) -> None:
        """The server's own `run` can't be stopped from another thread."""
        while not self._stopping.is_set():
            wasyncore.loop(timeout=1, map=self._channels, count=1)
