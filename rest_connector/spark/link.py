"""A task's side of the hub, and a client whose rate limit is kept there."""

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
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError, RequestError
from rest_connector.http import Session, rate_limit
from rest_connector.spark.coordinator import CoordinatorAddress, tune

_CONNECT_SECONDS = 10


class CoordinatorUnreachable(RequestError):
    """Nothing is sent that the hub hasn't allowed."""


class Link:
    """Thread-safe."""

    def __init__(self, hub: CoordinatorAddress) -> None:
        self._hub, self._lock = hub, threading.Lock()
        try:
            with socket.create_connection((hub.host, hub.port), _CONNECT_SECONDS) as channel:
                tune(channel)
                # The file keeps the socket open.
                self._lines = channel.makefile("rwb")
                self._exchange(hub.token)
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
        return CoordinatorUnreachable(
            f"The driver can't be reached at {self._hub.host}, port {self._hub.port} ({why}), "
            "where tasks agree on rate_limit and on reruns. Give register() a port that is open "
            "to the executors.",
            sent=False,
        )


class _HubSlot(rate_limit.Slot):
    def __init__(self, link: Link, number: int) -> None:
        self._link, self._number = link, number

    def sent(self) -> None:
        self._tell("sent")

    def ended(self) -> None:
        self._tell("ended")

    def _tell(self, verb: str) -> None:
        # The request is on its way, so its response counts. The next one finds the hub gone.
        with contextlib.suppress(CoordinatorUnreachable):
            self._link.ask(verb, self._number)


class _HubWindow(rate_limit.RateWindow):
    def __init__(self, link: Link, key: str) -> None:
        super().__init__()
        self._link, self._key, self._numbers = link, key, itertools.count()

    def take(self, rate: Rate | None) -> rate_limit.Slot | float | None:
        answer = self._link.ask("take", self._key, rate, number := next(self._numbers))
        if isinstance(answer, bool):
            return _HubSlot(self._link, number) if answer else None
        return float(answer)

    def give_back(self, slot: rate_limit.Slot) -> None:
        """An unused slot counts as a request made now, which errs on the slow side."""
        slot.ended()


@dataclass(frozen=True, repr=False)
class SparkJob:
    """One `load` or `save`, as it travels to the executors."""

    connection: Connection
    hub: CoordinatorAddress
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def settings(self) -> Settings:
        return self.connection._settings

    @contextlib.contextmanager
    def client(self) -> Iterator[Session]:
        connection, pace = self.connection, self.settings.pace
        with contextlib.ExitStack() as cleanup:
            if pace.rate_limit or pace.rate_limit_key:
                link = cleanup.enter_context(contextlib.closing(Link(self.hub)))
                key = ascii(pace.rate_limit_key or self.name).encode()
                window = _HubWindow(link, hashlib.sha256(key).hexdigest())
                own_key = cleanup.enter_context(rate_limit.lent(window))
                connection = connection.replace(rate_limit_key=own_key)
            yield cleanup.enter_context(connection)._client

    def check_sign_in(self) -> None:
        """A refresh token that works only once can't be shared by the executors."""
        if (given := self.settings.oauth.refresh_token) is None or not self.has_secret_here():
            return
        with self.client() as client:
            client.sign_in(retry=True)
            if client.refresh_token not in (given, None):
                raise ConfigError(
                    "The server replaces the refresh_token at each use, so tasks can't share it. "
                    "Use another oauth_grant, or an access token with auth=bearer."
                )

    def has_secret_here(self) -> bool:
        sign_in = self.settings.auth
        try:
            if sign_in.secret_env or sign_in.secret_file:
                self.connection._client.secret()
        except ConfigError:
            return False
        return True
