"""Decides which settings share a token, sockets and limits.

`http` is imported where it is used, so that making a connection costs no requests.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections import deque
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from rest_connector.config import Settings
from rest_connector.urls import origin

if TYPE_CHECKING:
    from rest_connector.http.session import Session, Shared


class SessionPool:
    """What a connection and its copies share: one state for each server, auth, network and pace.

    With `one_token`, states that differ only in such as a timeout still share their token.
    """

    def __init__(self, *, one_token: bool = False) -> None:
        self._signed_in: dict[Hashable, Shared] | None = {} if one_token else None
        self._lock = threading.Lock()
        self._states = weakref.WeakValueDictionary[Hashable, "Shared"]()
        # Copies that a loop makes and drops still share, but many states don't pile up sockets.
        self._recent: deque[Shared] = deque(maxlen=8)

    def session_for(self, settings: Settings) -> Session:
        from rest_connector.http.session import Session, Shared

        identity = _identity(settings)
        key = identity, settings.network, settings.pace
        with self._lock:
            if not (shared := self._states.get(key)):
                signed_in = {} if self._signed_in is None else self._signed_in
                shared = self._states[key] = Shared(settings, signed_in=signed_in.get(identity))
                signed_in.setdefault(identity, shared)
                self._recent.append(shared)
        return Session(settings, shared=shared)

    def close(self) -> None:
        """Closes every state, since `_recent` keeps those of copies that are gone."""
        # While Python shuts down, a frozen thread may hold a pool's lock.
        if sys.is_finalizing():
            return
        with self._lock:
            states = list(self._states.values())
        for shared in states:
            shared.close()


def session_beside(
    session: Session, own: Settings, other: Settings, closing: contextlib.ExitStack
) -> Session:
    """For `other` requests of the operation that has `session` and the settings `own`.

    They share its token, sockets and rate limit, unless the fields for those differ.
    """
    from rest_connector.http.session import Session, Shared

    shared, same_user = session.shared, _identity(other) == _identity(own)
    pace = replace(other.pace, idempotent=own.pace.idempotent, concurrency=own.pace.concurrency)
    if not (same_user and other.network == own.network and pace == own.pace):
        shared = Shared(other, signed_in=shared if same_user else None)
        closing.callback(shared.close)
    return Session(other, shared=shared)


def _identity(settings: Settings) -> Hashable:
    """Equal for settings that may share a token."""
    auth = settings.auth
    # An auth object may be unhashable, and requests' Basic and Digest ones compare equal.
    if callable(auth.auth):
        auth = replace(auth, auth=str(id(auth.auth)))
    # For a token, header_name at its default isn't the same as none.
    header = settings.given.get("header_name")
    # A token may be bound to the client's certificate.
    certificate = settings.network.client_cert
    return origin(settings.endpoint.base_url), auth, header, settings.oauth, certificate
