"""Follows a refresh token that the server replaces at each use.

Sending a spent token fails, and makes some servers revoke its successors. So every connection of
the process that starts from one token goes on with the latest. That includes connections that are
no copies of each other, such as one that a loop builds anew from the same fields, which is why
rotations are kept here and not in a session.
"""

import hashlib
import logging
import os
import threading
from typing import Protocol

from rest_connector.config import OAuthFields
from rest_connector.secrets.redact import Redactor

log = logging.getLogger(__name__)

_by_digest: dict[bytes, "Rotation"] = {}


class TokenStore(Protocol):
    def keep_refresh_token(self, token: str) -> None: ...


class Rotation:
    """`token` is the one to use next. Each new one is also written to all `stores`."""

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
