"""What tasks must agree on, kept on the driver: rate limits, and which partitions were sent.

Spark gives Python tasks nothing to share, and their attempt number starts again when a stage is
retried. So they ask here, in lines of JSON. No row and no credential passes.
"""

import contextlib
import hmac
import itertools
import json
import secrets
import socket
import socketserver
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from rest_connector.config.kinds import Rate
from rest_connector.errors import ConfigError, RequestError
from rest_connector.http.rate_limit import RateWindow, Slot

_MAX_LINE = 1 << 20
_HANDSHAKE_SECONDS = 30
# A machine that dies closes no socket. It is given up after about a minute of silence.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_TIMEOUT = 10


@dataclass(frozen=True)
class CoordinatorAddress:
    host: str
    port: int
    token: str = field(repr=False)


@dataclass
class _PartitionState:
    """One attempt at a time holds `lock`. `note` is what the attempts before it left."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    note: Any = None


class Coordinator(socketserver.ThreadingTCPServer):
    """Listens on `bind`, which tasks know as `host`, for as long as the driver runs."""

    daemon_threads = True
    block_on_close = False
    allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, bind: str, host: str, port: int = 0) -> None:
        try:
            family, *_, place = socket.getaddrinfo(bind, port, type=socket.SOCK_STREAM)[0]
            self.address_family = family
            super().__init__(place, _TaskHandler)  # type: ignore[arg-type]
        except (OSError, OverflowError) as problem:
            raise ConfigError(
                f"The driver can't listen on {bind}, port {port}: {problem}.",
                hint="Give register() another port.",
            ) from None
        self.address = CoordinatorAddress(host, self.server_address[1], secrets.token_hex(16))
        self.lock = threading.Lock()
        self.windows: dict[str, RateWindow] = defaultdict(RateWindow)
        self.partitions: dict[str, _PartitionState] = defaultdict(_PartitionState)
        name = "rest-connector coordinator"
        threading.Thread(target=self.serve_forever, name=name, daemon=True).start()


def configure_socket(channel: socket.socket) -> None:
    channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, seconds in _KEEPALIVE.items():
        if hasattr(socket, name):
            channel.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), seconds)


class _TaskHandler(socketserver.StreamRequestHandler):
    """Serves one task. Its slots and partition are released when it disconnects or dies."""

    server: Coordinator
    timeout = _HANDSHAKE_SECONDS

    def handle(self) -> None:
        self._slots: dict[int, Slot] = {}
        self._held: _PartitionState | None = None
        try:
            with contextlib.suppress(OSError, ValueError):
                self._serve()
        finally:
            for slot in self._slots.values():
                slot.ended()
            if self._held:
                self._held.lock.release()

    def _serve(self) -> None:
        token = self.server.address.token.encode()
        if not hmac.compare_digest(self.rfile.readline(100).strip(), token):
            return
        configure_socket(self.connection)
        self.connection.settimeout(None)
        self.wfile.write(b"null\n")
        while line := self.rfile.readline(_MAX_LINE):
            verb, *arguments = json.loads(line)
            reply = getattr(self, f"on_{verb}")(*arguments)
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    def on_take(self, key: str, limit: tuple[int, float] | None, number: int) -> bool | float:
        """True for a slot, False if there is no limit, else the seconds to wait."""
        rate = limit and Rate(*limit)
        with self.server.lock:
            window = self.server.windows[key]
            window.declare(rate)
        slot = window.take(rate)
        if isinstance(slot, Slot):
            self._slots[number] = slot
            return True
        return False if slot is None else slot

    def on_sent(self, number: int) -> None:
        if number in self._slots:
            self._slots[number].sent()

    def on_ended(self, number: int) -> None:
        if number in self._slots:
            self._slots.pop(number).ended()

    def on_claim(self, name: str) -> Any:
        """Waits until no other attempt has the partition, and gives their note."""
        with self.server.lock:
            partition = self.server.partitions[name]
        partition.lock.acquire()
        self._held = partition
        return partition.note

    def on_note(self, note: Any) -> None:
        assert self._held is not None
        self._held.note = note


class CoordinatorUnreachable(RequestError):
    """Nothing is sent that the coordinator hasn't allowed."""


class Link:
    """Thread-safe."""

    def __init__(self, address: CoordinatorAddress) -> None:
        self._address, self._lock = address, threading.Lock()
        try:
            with socket.create_connection((address.host, address.port), _TIMEOUT) as channel:
                configure_socket(channel)
                # The file keeps the socket open.
                self._lines = channel.makefile("rwb")
                self._exchange(address.token)
                channel.settimeout(None)
        except OSError as problem:
            raise self._unreachable(problem) from None

    def ask(self, verb: str, *arguments: Any) -> Any:
        return self._exchange(json.dumps([verb, *arguments]))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._lines.close()

    def _exchange(self, line: str) -> Any:
        try:
            with self._lock:
                self._lines.write(line.encode() + b"\n")
                self._lines.flush()
                return json.loads(self._lines.readline())
        except (OSError, ValueError) as problem:
            why = problem if isinstance(problem, OSError) else "it hung up"
            raise self._unreachable(why) from None

    def _unreachable(self, why: object) -> CoordinatorUnreachable:
        host, port = self._address.host, self._address.port
        return CoordinatorUnreachable(
            f"The driver can't be reached at {host}, port {port} ({why}), "
            "where tasks agree on rate_limit and on reruns.",
            hint="Give register() a port that is open to the executors.",
            kind="connect",
            sent=False,
        )


class _RemoteSlot(Slot):
    def __init__(self, link: Link, number: int) -> None:
        self._link, self._number = link, number

    def sent(self) -> None:
        self._notify("sent")

    def ended(self) -> None:
        self._notify("ended")

    def _notify(self, verb: str) -> None:
        # This request has left, so it must finish. The next one reports the lost link.
        with contextlib.suppress(CoordinatorUnreachable):
            self._link.ask(verb, self._number)


class RemoteWindow(RateWindow):
    def __init__(self, link: Link, key: str) -> None:
        super().__init__()
        self._link, self._key, self._numbers = link, key, itertools.count()

    def take(self, rate: Rate | None) -> Slot | float | None:
        reply = self._link.ask("take", self._key, rate, number := next(self._numbers))
        if isinstance(reply, bool):
            return _RemoteSlot(self._link, number) if reply else None
        return float(reply)

    def give_back(self, slot: Slot) -> None:
        """An unused slot counts as a request made now, which errs on the slow side."""
        slot.ended()
