"""The connection class that urllib3's pools use, and the state of the request that it carries.

requests can't tell whether a failed request left the machine, and its timeout covers one socket
call, so a server that drips bytes never trips it. Here all reads and writes go through an
`Exchange`, which counts bytes and keeps a deadline. requests passes nothing of ours down to a
connection, so the connection finds its exchange in `CURRENT`.

Where no response comes, the first row that fits decides:

    What happened                                        Result            Sent?
    DNS, TCP, the proxy or TLS failed (connect.py)       that failure      no
    Cancelled                                            cancelled         if a byte was written
    A reused connection closed with all unacknowledged   StaleConnection   no
    The deadline passed                                  timeout           yes
    A new connection's client certificate was refused    tls               no
    The connection broke, even inside the headers        cut               yes
    What came isn't HTTP                                 protocol          yes
"""

import http.client
import io
import math
import re
import socket
import ssl
import sys
import time
from contextvars import ContextVar
from typing import IO, TYPE_CHECKING, Any

from urllib3.util import wait_for_read

from rest_connector.http.body import MIB
from rest_connector.http.cancel import cancelled
from rest_connector.http.connect import Connector, shut_down
from rest_connector.http.models import Failure
from rest_connector.http.tls import refuses_client, tls_failure
from rest_connector.http.transport import Attempt, StaleConnection
from rest_connector.urls import Origin

# adapter.py supplies the real base, which depends on the scheme and the proxy.
if TYPE_CHECKING:
    from urllib3.connection import HTTPConnection as _Base
else:
    _Base = object

# Seconds for which an idle connection is taken to be open.
_SURELY_OPEN = 0.9
_PROBABLY_OPEN = 50.0
# Seconds that a server is given to close a connection after its response.
_TIME_TO_CLOSE = 0.02
_DISTRUSTED_REQUESTS = 100

CURRENT: ContextVar["Exchange"] = ContextVar("exchange")

# Up to this many bytes of a request are collected for one write.
_WRITE_BUFFER = 64 * 1024
_LONGEST_LINE = 64 * 1024
_MOST_HEADERS = 100
_STATUS = re.compile(r"\s*HTTP/(1\.\d|0\.9)\s+([1-9]\d\d)(?:\s(.*))?", re.ASCII | re.DOTALL)
_HEADER = re.compile(r"([!-9;-~]+)[ \t]*:[ \t]*(.*)", re.DOTALL)
_LENGTH = re.compile(r"\+?([0-9]{1,18})\s*(?:,|$)")


class KeepAlive:
    """Decides whether an idle connection to one server may carry the next request.

    A server may close it just as a request sets out, and then nobody knows whether that was
    processed. A request that can be repeated takes the risk. One that can't uses a connection only
    if it was in use a moment ago, and the server has shown that it keeps connections open.
    """

    def __init__(self) -> None:
        self._confirmed, self._distrusted_for = False, 0

    def confirm(self) -> None:
        """A second response has come on one connection."""
        self._confirmed = True

    def distrust(self) -> None:
        """For a while, requests that can't be repeated each get a new connection."""
        self._confirmed, self._distrusted_for = False, _DISTRUSTED_REQUESTS

    def allows(self, sock: Any, idle: float, attempt: Attempt) -> bool:
        """An idle socket with something to read has been closed by the server."""
        if attempt.repeatable:
            return idle < _PROBABLY_OPEN and not wait_for_read(sock, 0)
        if not attempt.request.in_handshake and (idle > _SURELY_OPEN or self._distrusted_for > 0):
            self._distrusted_for -= 1
            return False
        if wait_for_read(sock, 0 if self._confirmed else max(0, _TIME_TO_CLOSE - idle)):
            self.distrust()
            return False
        return True


def never_arrived(sock: Any, written: int) -> bool:
    """Whether the server provably closed the connection before the last `written` bytes came.

    Its closing packet acknowledges all that it had received, so bytes that are still
    unacknowledged never reached it. Only Linux tells how many there are.
    """
    if sys.platform != "linux" or type(sock) not in (socket.socket, ssl.SSLSocket):
        return False
    import fcntl
    import termios

    try:
        waiting = fcntl.ioctl(sock.fileno(), termios.TIOCOUTQ, bytes(4))
    except OSError:
        return False
    return int.from_bytes(waiting, sys.byteorder) >= written > 0


class Exchange:
    """One request and its response, on one socket."""

    def __init__(
        self, attempt: Attempt, connector: Connector, server: Origin, keep_alive: KeepAlive
    ) -> None:
        self.connector, self.server, self.cancel = connector, server, attempt.cancel
        self.timeout = connector.network.timeout
        self._attempt, self._keep_alive = attempt, keep_alive
        self._connection: TrackedConnection | None = None
        self._sock: Any = None
        self._reused = self._noted_sent = False
        self._written = self._received = 0
        self._unwritten = b""
        self._deadline = math.inf
        self.target = ""
        self.certificate: bytes | None = None
        self.fully_written = False
        # Whether a read found the connection closed.
        self.ended = False

    @property
    def is_unsent(self) -> bool:
        """Under a mock, which never sets `target`, nobody knows."""
        return bool(self.target) and not self._written

    def accepts(self, sock: Any, idle: float) -> bool:
        return self._attempt.may_reuse and self._keep_alive.allows(sock, idle, self._attempt)

    def attach(self, connection: "TrackedConnection") -> None:
        self._connection, self._sock = connection, connection.sock
        self._reused, self.certificate = connection.idle_since is not None, connection.certificate
        self.cancel.watch(self._abort)

    def release(self) -> None:
        """Must come before the pool has the connection back, or a cancel could hit its next use."""
        if self._connection is not None:
            self.cancel.unwatch(self._abort)
            self._connection.idle_since = time.monotonic()
            self._connection = None

    def write(self, data: bytes) -> None:
        if len(self._unwritten) + len(data) > _WRITE_BUFFER:
            self.flush()
        self._unwritten += data

    def flush(self) -> None:
        """Each MiB gets the socket's whole timeout."""
        data, self._unwritten = memoryview(self._unwritten), b""
        for start in range(0, len(data), MIB):
            piece = data[start : start + MIB]
            self._written += len(piece)
            self._sock.sendall(piece)

    def note_sent(self) -> None:
        """Calls `on_sent`, once."""
        if not self._noted_sent:
            self._noted_sent = True
            self._attempt.on_sent()

    def extend_deadline(self) -> None:
        self._deadline = time.monotonic() + (self.timeout or math.inf)

    def read_into(self, buffer: Any) -> int:
        while time.monotonic() < self._deadline:
            try:
                count: int = self._sock.recv_into(buffer)
            except TimeoutError as error:
                # With an errno it is the system's timeout, not the socket's short one.
                if error.errno:
                    raise
                continue
            if count and self._reused and not self._received:
                self._keep_alive.confirm()
            self._received += count
            self.ended = not count
            return count
        raise TimeoutError

    def failure(self, error: Exception) -> Exception:
        """What to raise for an error that came before the response's headers were whole."""
        if self.cancel.is_cancelled:
            return cancelled(sent=not self.is_unsent)
        silent = not self._received
        if self._reused and silent and not isinstance(error, TimeoutError):
            self._keep_alive.distrust()
            # A reset proves nothing, so the close must have been an orderly one.
            if self.ended and never_arrived(self._sock, self._written):
                return StaleConnection()
        if isinstance(error, TimeoutError):
            what = f"timed out: no response came within {self.timeout:g} s"
            hint = "Raise `timeout` if the server needs longer."
            return Failure("timeout", what, hint, sent=True)
        # TLS 1.3 refuses a client certificate only after the request has been written. Any other
        # TLS error may have come after the server did its work.
        refusal = error if isinstance(error, ssl.SSLError) and refuses_client(error) else None
        if refusal and silent and not self._reused and (failure := tls_failure(refusal)):
            return failure
        if isinstance(error, OSError) or self.ended:
            why = getattr(error, "strerror", None) or "closed by the server"
            what = f"failed: the connection broke before a response ({why})"
            return Failure("cut", what, sent=True)
        what = f"got a response that isn't HTTP, or has too many headers ({type(error).__name__})"
        return Failure("protocol", what, "Check `base_url`'s scheme and port.", sent=True)

    def _abort(self) -> None:
        shut_down(self._sock)


class _SocketReader(io.RawIOBase):
    def __init__(self, sock: Any, exchange: Exchange) -> None:
        self._exchange = exchange
        # http.client closes the socket before it reads a last response. An open file delays that.
        self._file = sock.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> io.BufferedReader:
        """Lets this stand in for the socket that http.client expects."""
        return io.BufferedReader(self, 32 * 1024)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._exchange.read_into(buffer)

    def close(self) -> None:
        self._exchange.release()
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: Any, debuglevel: int = 0, method: str | None = None) -> None:
        self._exchange, self._request_method = CURRENT.get(), method
        reader: Any = _SocketReader(sock, self._exchange)
        super().__init__(reader, debuglevel, method)

    def begin(self) -> None:
        try:
            read_head(self, self._request_method)
        except (OSError, http.client.HTTPException) as error:
            raise self._exchange.failure(error) from None
        self.will_close = self.will_close or not self._exchange.fully_written


class TrackedConnection(_Base):
    """Mixed into each of urllib3's connection classes."""

    response_class = _Response
    idle_since: float | None = None
    certificate: bytes | None = None

    @property
    def is_connected(self) -> bool:
        """The pool asks before it reuses a connection, and on a no connects afresh."""
        if self.sock is None or self.idle_since is None:
            return False
        return CURRENT.get().accepts(self.sock, time.monotonic() - self.idle_since)

    def connect(self) -> None:
        exchange = CURRENT.get()
        self.sock = exchange.connector.connect(exchange.server, exchange.cancel)
        self.idle_since = None
        if exchange.server[0] == "https":
            self.certificate = self.sock.getpeercert(True)
        # Or urllib3 would warn of verify_tls=False at each request. We log it once.
        self.is_verified = True

    def putrequest(self, method: str, url: str, *args: Any, **options: Any) -> None:
        super().putrequest(method, CURRENT.get().target, *args, **options)

    def send(self, data: Any) -> None:
        CURRENT.get().write(data)

    def request(self, *args: Any, **options: Any) -> None:
        exchange = CURRENT.get()
        if self.sock is None:
            self.connect()
        exchange.attach(self)
        self.timeout = exchange.timeout or None
        try:
            super().request(*args, **options)
            exchange.flush()
            exchange.fully_written = True
        except (ConnectionError, ssl.SSLEOFError):
            # A server may refuse a large body, respond, and close before all of it has come.
            pass
        except OSError as error:
            raise exchange.failure(error) from None
        exchange.note_sent()

    def getresponse(self) -> Any:
        exchange = CURRENT.get()
        # Short, so that reads come back to check the deadline.
        self.timeout = min(0.25, exchange.timeout / 10 or math.inf)
        exchange.extend_deadline()
        return super().getresponse()


def read_head(response: http.client.HTTPResponse, method: str | None) -> None:
    """Leaves `response` ready to read its body, as its own begin() would.

    http.client takes 103 Early Hints for the response, and a closed connection for the end of the
    headers. It drops all headers after a malformed one, waits for the chunks of a 204, and reads a
    length of "12, 12" as none. Its parser is also a fifth of the cost of a request.
    """
    while True:
        line = _read_line(response.fp)
        if not (found := _STATUS.fullmatch(line)):
            raise http.client.BadStatusLine("")
        status, pairs = int(found[2]), _read_headers(response.fp)
        if status == 101 or status >= 200:
            break
    response.status, response.reason = status, (found[3] or "").strip()
    response.version = 10 if found[1] in ("1.0", "0.9") else 11
    response.headers = response.msg = http.client.HTTPMessage()
    first = {name.lower(): value for name, value in reversed(pairs)}
    chunked = first.get("transfer-encoding", "").rpartition(",")[2].strip().lower() == "chunked"
    declared = None if chunked else _LENGTH.match(first.get("content-length", ""))
    for name, value in pairs:
        # urllib3 finds a cut body by this header, so it must see the length that counts here.
        if name.lower() != "content-length" or not (chunked or declared):
            response.headers.set_raw(name, value)
        elif declared:
            response.headers.set_raw(name, ", ".join(_LENGTH.findall(value)) or declared[1])

    has_body = status not in (101, 204, 304) and method != "HEAD"
    response.chunked, response.chunk_left = chunked and has_body, None
    response.length = (int(declared[1]) if declared else None) if has_body else 0

    connection = first.get("connection", "").lower()
    stays_open = response.version == 11 or "keep-alive" in connection or "keep-alive" in first
    # A 204 labelled chunked may or may not be followed by an empty chunk.
    has_clear_end = has_body if chunked else response.length is not None
    response.will_close = "close" in connection or not stays_open or not has_clear_end


def _read_headers(file: IO[bytes]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for _ in range(_MOST_HEADERS):
        if not (line := _read_line(file)):
            return pairs
        if found := _HEADER.match(line):
            pairs.append((found[1], found[2].rstrip(" \t")))
        elif line[0] in " \t" and pairs:
            # An old way to continue the header before.
            name, value = pairs.pop()
            pairs.append((name, " ".join([value, line.strip(" \t")]).strip(" ")))
    raise http.client.HTTPException("too many headers")


def _read_line(file: IO[bytes]) -> str:
    line = file.readline(_LONGEST_LINE)
    if line.endswith(b"\n"):
        return line.rstrip(b"\r\n").decode("latin-1")
    if len(line) == _LONGEST_LINE:
        raise http.client.LineTooLong("header")
    raise ConnectionResetError
