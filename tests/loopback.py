"""A real HTTP server on loopback that responses by script and records what it was asked."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

import pandas as pd

from rest_connector import Connection

JSON = "application/json"
JSONL = "application/x-ndjson"
XML = "application/xml"
CSV = "text/csv"


@dataclass
class Reply:
    """`body` is bytes, text, or data to send as JSON."""

    body: Any = b""
    content_type: str | None = JSON
    status: int = 200
    headers: dict = field(default_factory=dict)

    def __call__(self, handler):
        payload = self.body if isinstance(self.body, bytes | str) else json.dumps(self.body)
        payload = payload.encode() if isinstance(payload, str) else payload
        handler.send_response(self.status)
        usual = {"Content-Type": self.content_type, "Content-Length": len(payload)}
        for name, value in (usual | self.headers).items():
            if value is not None:
                handler.send_header(name, str(value))
        handler.end_headers()
        if handler.command != "HEAD":
            handler.wfile.write(payload)


def hang_up(handler):
    """A script may return any function of the handler, to misbehave on the socket."""
    handler.close_connection = True


@dataclass
class Call:
    number: int  # from 1
    method: str
    target: str
    headers: Any
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def params(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)

    def integer(self, name, default=0):
        return int(self.params.get(name, default))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._respond
        raise AttributeError(name)

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def _respond(self):
        length = int(self.headers.get("Content-Length") or 0)
        body = self.rfile.read(length)
        if len(body) != length:
            return hang_up(self)
        server = self.server
        with server.lock:
            call = Call(len(server.calls) + 1, self.command, self.path, self.headers, body)
            server.calls.append(call)
        script = server.script
        answer = script(call) if callable(script) and not isinstance(script, Reply) else script
        return (answer if callable(answer) else Reply(answer))(self)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`script` can be replaced while the server runs. `tls` is a server-side SSLContext."""

    request_queue_size = 256

    def __init__(self, script, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.script, self.calls, self.lock = script, [], threading.Lock()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def connection(self, **fields):
        usual = {"base_url": self.url, "resource_path": "/items", "retry_delay": 0.005}
        return Connection(**usual | fields)

    def stop(self):
        self.shutdown()
        self.server_close()


def columns(frame):
    """A frame as {name: plain Python values}, with None for what is missing."""
    return {
        name: [None if value is pd.NA or value is pd.NaT else value for value in series.tolist()]
        for name, series in frame.items()
    }


def numbered(first, last):
    return [{"n": n} for n in range(first, last + 1)]
