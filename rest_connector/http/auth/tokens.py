"""Tokens that a server issues: one for all threads, renewed before it expires and after a 401.

A 401 means either that the token has expired or that no token will do, as when a scope is missing.
So an operation renews once, and again only if the new token worked for a while.
"""

import hashlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from rest_connector.config import OAuthFields
from rest_connector.errors import AuthError
from rest_connector.http.auth.base import Secret, Send
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.retry import Retry, RetryState
from rest_connector.secrets.redact import Redactor

log = logging.getLogger(__name__)

_by_digest: dict[bytes, "Rotation"] = {}
# Sends a request for a token, with retries. It calls its argument to build each attempt.
Exchange = Callable[[Callable[[], HttpRequest]], HttpResponse]


class TokenStore(Protocol):
    def keep_refresh_token(self, token: str) -> None: ...


class Rotation:
    """A refresh token that the server replaces at each use. Each new one goes to all `stores`.

    Sending a spent token fails, and makes some servers revoke its successors. So every connection
    of the process that starts from one token goes on with the latest, even one that a loop builds
    anew from the same fields. That is why rotations are kept here and not in a session.
    """

    def __init__(self, token: str | None = None, issuer: str | None = None) -> None:
        self.token, self._issuer = token, issuer
        self.stores: set[TokenStore] = set()
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> threading.Lock:
        """Held while the token is spent. A forked child doesn't wait for its parent's thread."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def advance(self, token: str, redactor: Redactor) -> None:
        self.token = token
        if self._issuer:
            _by_digest[_digest(self._issuer, token)] = self
        for store in self.stores.copy():
            try:
                store.keep_refresh_token(token)
            except Exception as error:
                # The token in memory still works, and failing now would lose it for certain.
                log.error("The new refresh token couldn't be stored: %s", redactor.text(str(error)))


def rotation_of(oauth: OAuthFields) -> Rotation:
    """The rotation of the refresh_token field, or an empty one if that isn't in use."""
    if oauth.oauth_grant != "refresh_token" or not oauth.refresh_token:
        return Rotation()
    token, issuer = oauth.refresh_token, f"{oauth.token_url} {oauth.client_id}"
    return _by_digest.setdefault(_digest(issuer, token), Rotation(token, issuer))


def _digest(issuer: str, token: str) -> bytes:
    return hashlib.sha256(repr((issuer, token)).encode()).digest()


@dataclass(repr=False)
class Token:
    """`attach` puts it on a request. `renew_at` is by `time.time`, which runs on during sleep."""

    attach: Callable[[HttpRequest], HttpRequest]
    renew_at: float = math.inf
    number: int = 0
    uses: int = 0
    # Whether a request that carried it ended in anything but a 401.
    worked: bool = False
    previous_worked: bool = False
    in_flight: set[object] = field(default_factory=set)

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        self.uses += 1
        self.in_flight.add(use := object())
        response = None
        try:
            response = send(self.attach(request))
            return response
        finally:
            if response is None or response.status != 401:
                self.worked = True
            self.in_flight.discard(use)

    def may_have_expired(self, cancel: CancelToken) -> bool:
        """False if a 401 means that the token was never good.

        Requests that share a token may use it up before any of their responses is back, so this
        waits for those in flight.
        """
        earlier = self.in_flight.copy()
        while not self.worked and not self.in_flight.isdisjoint(earlier):
            cancel.sleep(POLL_INTERVAL / 10)
        return self.worked or (self.previous_worked and self.uses > 1)


class TokenCache:
    """`fetch` runs under the rotation's lock. A request that sets `header` itself gets no token."""

    def __init__(
        self, fetch: Callable[[Exchange], Token], secret: Secret, rotation: Rotation, header: str
    ) -> None:
        self._fetch, self._secret = fetch, secret
        self.rotation, self.header = rotation, header
        self.current: Token | None = None
        self._secret_used: str | None = None
        self._refusal: AuthError | None = None

    @property
    def is_fresh(self) -> bool:
        """A token goes with the secret that fetched it, and a variable or file may change."""
        token = self.current
        same_secret = self._secret_used == self._secret.latest
        return token is not None and same_secret and time.time() < token.renew_at

    def ensure(self, exchange: Exchange, cancel: CancelToken) -> None:
        """Threads that wait for a renewal share its outcome, so a bad password is tried once."""
        if self.is_fresh:
            return
        old, refusal, lock = self.current, self._refusal, self.rotation.lock
        while not lock.acquire(timeout=POLL_INTERVAL):
            cancel.check()
        try:
            if self.current is not old or self.is_fresh:
                return
            if self._refusal is not None and self._refusal is not refusal:
                raise _copy(self._refusal)
            cancel.check()
            secret, new = self._secret.latest, self._fetch(exchange)
            if old is not None:
                new.number, new.previous_worked = old.number + 1, old.worked
            self.current, self._secret_used = new, secret
        except AuthError as error:
            self._refusal = _copy(error)
            raise
        finally:
            lock.release()


class Renewal:
    """Sends one operation's requests again with a new token after a 401."""

    def __init__(self, retry: Retry) -> None:
        self._retry = retry
        # The number of the token that replaced the last one that was refused.
        self._replacement = -1

    def send(
        self, attempt: Callable[[], HttpResponse], state: RetryState, cancel: CancelToken
    ) -> HttpResponse:
        renewed = False
        while True:
            response, token = attempt(), state.token
            if response.status != 401 or token is None:
                return response
            is_replacement = renewed or token.number == self._replacement
            if is_replacement and not token.may_have_expired(cancel):
                return response
            token.renew_at = -math.inf
            self._replacement = max(self._replacement, token.number + 1)
            if not self._retry.enabled and not token.may_have_expired(cancel):
                return response
            # A request's first renewal costs no retry.
            if renewed and not state.spend_retry():
                return response
            renewed = True
            response.close()
            state.last, state.last_status = "returned 401, so the token is renewed", 401
            self._retry.wait(state, 0, cancel)


def token_error(detail: str, hint: str | None, status: int | None, body: str) -> AuthError:
    """No token came, so the request that needed it wasn't sent."""
    return AuthError(detail, hint=hint, kind="token", status=status, body=body, sent=False)


def _copy(error: AuthError) -> AuthError:
    """Each thread raises its own, since callers add to an error."""
    return token_error(error.detail, error.hint_template, error.status, error.body)
