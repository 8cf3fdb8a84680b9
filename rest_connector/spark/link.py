"""A task's link to the coordinator, and a session whose rate limit is kept there."""

import contextlib
import hashlib
import itertools
import json
import socket
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rest_connector.config import Settings
from rest_connector.config.kinds import Rate
from rest_connector.connection import Connection, session_of, settings_of
from rest_connector.errors import ConfigError, RequestError
from rest_connector.http import Session, rate_limit
from rest_connector.http.auth.tokens import rotation_of
from rest_connector.spark.coordinator import CoordinatorAddress, configure_socket

_TIMEOUT = 10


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


class _RemoteSlot(rate_limit.Slot):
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


class _RemoteWindow(rate_limit.RateWindow):
    def __init__(self, link: Link, key: str) -> None:
        super().__init__()
        self._link, self._key, self._numbers = link, key, itertools.count()

    def take(self, rate: Rate | None) -> rate_limit.Slot | float | None:
        reply = self._link.ask("take", self._key, rate, number := next(self._numbers))
        if isinstance(reply, bool):
            return _RemoteSlot(self._link, number) if reply else None
        return float(reply)

    def give_back(self, slot: rate_limit.Slot) -> None:
        """An unused slot counts as a request made now, which errs on the slow side."""
        slot.ended()


@dataclass(frozen=True, repr=False)
class SparkJob:
    """One `load` or `save`, as it travels to the executors."""

    connection: Connection
    coordinator: CoordinatorAddress
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def settings(self) -> Settings:
        return settings_of(self.connection)

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        pace = self.settings.pace
        with contextlib.ExitStack() as cleanup:
            if pace.rate_limit or pace.rate_limit_key:
                link = cleanup.enter_context(contextlib.closing(Link(self.coordinator)))
                key = hashlib.sha256(ascii(pace.rate_limit_key or self.name).encode()).hexdigest()
                session = Session(self.settings, _RemoteWindow(link, key))
            else:
                session = session_of(self.connection)
            yield cleanup.enter_context(contextlib.closing(session))

    def check_auth(self) -> None:
        """A refresh token that works only once can't be shared by the executors."""
        oauth = self.settings.oauth
        if oauth.refresh_token is None or not self.has_secret_here():
            return
        with self.session() as session:
            session.authenticate(retry=True)
        if rotation_of(oauth).token not in (oauth.refresh_token, None):
            raise ConfigError(
                "The server replaces the refresh_token at each use, so tasks can't share it.",
                hint='Use another `oauth_grant`, or an access token with `auth="bearer"`.',
            )

    def has_secret_here(self) -> bool:
        auth = self.settings.auth
        try:
            if auth.secret_env or auth.secret_file:
                session_of(self.connection).secret()
        except ConfigError:
            return False
        return True
