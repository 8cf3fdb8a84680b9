"""Follows a refresh token through its rotations."""

import hashlib
import os
import threading
import weakref


class Rotation:
    """`lock` is held while the token is being spent."""

    def __init__(self, token: str | None, issuer: str | None = None) -> None:
        self.lock = threading.Lock()
        self.token = token
        self._issuer = issuer
        _all.add(self)

    def advance(self, token: str | None) -> None:
        self.token = token
        if token and self._issuer:
            _rotations[_key(self._issuer, token)] = self


_all: weakref.WeakSet[Rotation] = weakref.WeakSet()
_rotations: dict[bytes, Rotation] = {}


def rotation_of(token: str, issuer: str) -> Rotation:
    """Copies of a connection hold the token that it was given, which another may have spent.

    Spending it again fails, and makes some servers revoke its successors. So all connections of a
    process that start from one token go on with its latest successor.
    """
    return _rotations.setdefault(_key(issuer, token), Rotation(token, issuer))


def _key(issuer: str, token: str) -> bytes:
    return hashlib.sha256(repr((issuer, token)).encode()).digest()


def _unlock_all() -> None:
    for rotation in _all:
        rotation.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
