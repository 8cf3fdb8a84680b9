"""Makes one attempt at one request, from any thread, through requests' HTTPAdapter.

The adapter is called directly. A `requests.Session` would keep cookies, read .netrc and follow
redirects with the credentials attached.

    transport.py   chooses an adapter, and imports requests only for the first request
    adapter.py     the HTTPAdapter, whose urllib3 pools use our connection class
    exchange.py    that class: keep-alive, deadlines, cancelling, and whether the request left
    connect.py     opens its socket, through any proxy, with tls.py
    body.py        reads, decompresses and stores the body
"""

import contextlib
import threading
from collections.abc import Callable, Container, Hashable
from typing import TYPE_CHECKING, NamedTuple

from rest_connector.config import Settings
from rest_connector.http.cancel import CancelToken
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import origin

if TYPE_CHECKING:
    from rest_connector.http.adapter import Adapter
    from rest_connector.http.connect import Connector

# Idle connections kept for each server.
_POOL_SIZE = 256


class StaleConnection(Exception):
    """The connection had been closed, and the request provably never reached the server."""


class Attempt(NamedTuple):
    """`on_sent` is called when the request has left. `may_reuse` allows an idle connection."""

    request: HttpRequest
    cancel: CancelToken
    repeatable: bool
    on_sent: Callable[[], None]
    may_reuse: bool = True


class Transport:
    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        token_url, home = settings.oauth.token_url, origin(settings.endpoint.base_url)
        self._settings = settings.network, home, origin(token_url) if token_url else None, redactor
        self._lock = threading.Lock()
        self._connector: Connector | None = None
        self._adapters: dict[Hashable, Adapter] = {}

    def send(self, attempt: Attempt) -> HttpResponse:
        """The response, of any status, with its whole body. Raises Failure if none comes."""
        pool_key = attempt.request.pool_key
        while True:
            attempt.cancel.check()
            adapter = self._adapters.get(pool_key) or self._add_adapter(pool_key)
            with contextlib.suppress(StaleConnection):
                return adapter.fetch(attempt)
            attempt = attempt._replace(may_reuse=False)

    def close(self, keep: Container[Hashable]) -> None:
        """Closes idle connections, but for the pool keys in `keep`. Requests under way finish."""
        with self._lock:
            adapters = [self._adapters.pop(key) for key in list(self._adapters) if key not in keep]
        for adapter in adapters:
            adapter.close()

    def _add_adapter(self, pool_key: Hashable) -> "Adapter":
        from rest_connector.http.adapter import Adapter
        from rest_connector.http.connect import Connector

        with self._lock:
            self._connector = self._connector or Connector(*self._settings)
            adapter = Adapter(self._connector, _POOL_SIZE if pool_key is None else 1)
            return self._adapters.setdefault(pool_key, adapter)
