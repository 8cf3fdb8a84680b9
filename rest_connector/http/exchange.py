"""One open connection, with a deadline of its own, and the pool of idle ones."""

import contextlib
import io
import math
import re
import socket
import ssl
import sys
import threading
import time
import weakref
from typing import Any

from urllib3.util import wait_for_read

from rest_connector.http.cancel import CancelToken

_HEADER = re.compile(rb"([!-9;-~]+)[ \t]*:")
_SMALL_WRITE = 8 * 1024
# A server may close an idle connection just as a request sets out. A request that can't be
# repeated therefore takes only one that was in use a moment ago.
_SURELY_OPEN = 0.9
_PROBABLY_OPEN = 50.0
_TIME_TO_CLOSE = 0.02
_DISTRUSTED_REQUESTS = 100


class Line:
    """A socket's timeout covers one call, so a drip would never end it; `deadline` does."""

    def __init__(self, sock: Any, timeout: float) -> None:
        self._sock = sock
        self._timeout = timeout or None
        self._step = min(0.25, timeout / 10 or math.inf)
        sock.settimeout(self._step)
        self._deadline = math.inf
        self.close = weakref.finalize(self, sock.close)
        self.idle_since: float | None = None
        self.written = self.received = 0
        self.ended = False

    def begin(self) -> None:
        self.written = self.received = 0

    def extend(self) -> None:
        """Allows `timeout` from now."""
        self._deadline = time.monotonic() + (self._timeout or math.inf)

    def write(self, data: bytes | memoryview) -> None:
        first_and_small = not self.written and len(data) <= _SMALL_WRITE
        self.written += len(data)
        if first_and_small:
            self._sock.sendall(data)
            return
        self._sock.settimeout(self._timeout)
        try:
            self._sock.sendall(data)
        finally:
            self._sock.settimeout(self._step)

    def read_into(self, buffer: Any) -> int:
        while time.monotonic() < self._deadline:
            try:
                count: int = self._sock.recv_into(buffer)
            except TimeoutError as error:
                if error.errno:
                    raise
                continue
            self.received += count
            self.ended = not count
            return count
        raise TimeoutError

    def makefile(self, mode: str) -> io.BufferedReader:
        """What http.client reads a response from."""
        return _Reader(_Incoming(self), 32 * 1024)

    def abort(self) -> None:
        """Ends another thread's read or write."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(getattr(self._sock, "socket", self._sock), socket.SHUT_RDWR)

    def is_dropped(self, patience: float = 0) -> bool:
        return wait_for_read(self._sock, patience)

    def closed_before_request(self) -> bool:
        """Whether the server provably closed this idle connection before the request came.

        Its closing packet acknowledges all that it had received, so bytes that are still
        unacknowledged never reached it. A reset proves nothing.
        """
        if sys.platform != "linux" or self.idle_since is None or self.received or not self.ended:
            return False
        import fcntl
        import termios

        try:
            waiting = fcntl.ioctl(self._sock.fileno(), termios.TIOCOUTQ, bytes(4))
        except OSError:
            return False
        plain = type(self._sock) in (socket.socket, ssl.SSLSocket)
        return plain and int.from_bytes(waiting, sys.byteorder) >= self.written > 0


class _Reader(io.BufferedReader):
    """Tidies each header for http.client.

    It silently drops all headers after a malformed one, and misses `chunked` before a space.
    """

    _in_headers = False
    _is_final = False
    _heads_read = False

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(size)
        if self._heads_read:
            return line
        if not self._in_headers:
            self._in_headers = True
            self._is_final = not line.partition(b" ")[2].startswith(b"1")
        elif line in (b"\r\n", b"\n", b""):
            self._in_headers, self._heads_read = False, self._is_final
        elif found := _HEADER.match(line):
            tidy = found[1] + line[found.end() - 1 :]
            return tidy.rstrip(b" \t\r\n") + b"\r\n" if len(line) != size else line
        elif not line.startswith((b" ", b"\t")):
            return b"Malformed: " + line
        return line


class _Incoming(io.RawIOBase):
    def __init__(self, line: Line) -> None:
        self._line = line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._line.read_into(buffer)


class Pool:
    """The idle connections to one server. It grows to whatever the concurrency needs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Line] = []
        # Some servers close a connection after each response without saying so.
        self._seen_to_keep_alive = False
        self._distrusted_for = 0

    def distrust(self) -> None:
        """For a while, requests that can't be repeated each get a new connection."""
        self._seen_to_keep_alive, self._distrusted_for = False, _DISTRUSTED_REQUESTS

    def take(self, stop: CancelToken, *, repeatable: bool) -> Line | None:
        while True:
            stop.check()
            with self._lock:
                if not self._idle:
                    return None
                line = self._idle.pop()
            if self._is_fit(line, repeatable):
                return line
            line.close()

    def give(self, line: Line) -> None:
        if line.idle_since is not None:
            self._seen_to_keep_alive = True
        line.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(line)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for line in idle:
            line.close()

    def _is_fit(self, line: Line, repeatable: bool) -> bool:
        idle = time.monotonic() - (line.idle_since or 0)
        if repeatable:
            return idle < _PROBABLY_OPEN and not line.is_dropped()
        if idle > _SURELY_OPEN or self._distrusted_for > 0:
            self._distrusted_for -= 1
            return False
        if line.is_dropped(0 if self._seen_to_keep_alive else max(0, _TIME_TO_CLOSE - idle)):
            self.distrust()
            return False
        return True
