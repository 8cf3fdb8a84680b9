"""What the copies of a connection share: auth, sockets, rate limit and breaker."""

import contextlib
import os
from dataclasses import replace

from rest_connector.config import Settings
from rest_connector.config.secret_fields import add_saved_secrets, redactor_for
from rest_connector.errors import ConfigError
from rest_connector.http.auth.base import AuthContext, Secret
from rest_connector.http.auth.modes import create_auth
from rest_connector.http.breaker import Breaker
from rest_connector.http.error_messages import ErrorMessages
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.operation import Operation
from rest_connector.http.rate_limit import RateWindow, Throttle, window_for
from rest_connector.http.transport import Transport
from rest_connector.secrets.detect import named_values
from rest_connector.urls import origin


class Session:
    """Thread-safe. Making one reads no secret and no file, and opens no socket.

    `window` takes the place of the usual count of recent requests, so that processes can share one.
    """

    def __init__(self, settings: Settings, window: RateWindow | None = None) -> None:
        endpoint, oauth = settings.endpoint, settings.oauth
        self.home = origin(endpoint.base_url)
        self.network, self.pace = settings.network, settings.pace
        self.redactor = redactor_for(endpoint, settings.auth, oauth, self.network)
        self.mask_secrets_of(settings)
        self._token_server = origin(oauth.token_url) if oauth.token_url else None
        self._secret, self._window = Secret(settings.auth, self.redactor), window
        self.auth = create_auth(AuthContext(settings, self._secret, self.redactor))
        self.messages = ErrorMessages(self.redactor, self.auth, self.home, self.pace)
        self._start_in_this_process()

    def mask_secrets_of(self, settings: Settings) -> None:
        """A copy that joins the session may have other headers, parameters and a body."""
        endpoint = settings.endpoint
        self.redactor.add_named([*endpoint.headers, *endpoint.query_params])
        self.redactor.add_named(named_values(endpoint.body))
        # Whatever a save would keep out of its file stays out of messages too.
        add_saved_secrets(settings, self.redactor)

    def secret(self) -> str:
        """Raises ConfigError if none is set, or its variable or file is missing."""
        return self._secret.reload()

    def operation(self, *, concurrency: int = 1, retry: bool = True) -> Operation:
        """With `retry` false there are no retries, hedges or waits that the server asks for."""
        if self._process != os.getpid():
            self._start_in_this_process()
        self._mask_secret()
        return Operation(self, concurrency=concurrency, retry=retry)

    def authenticate(self, *, retry: bool = False) -> None:
        """Reads the secret and fetches any token, without a request to the API itself."""
        if self._secret.is_set:
            self.secret()
        with self.operation(retry=retry) as operation:
            operation.authenticate()

    def preview(self, request: HttpRequest) -> HttpRequest:
        """The request as it would go, with every secret shown as ***."""
        self._mask_secret()
        signed, redactor = self.auth.preview(request), self.redactor
        body = signed.body
        if isinstance(body, bytes):
            text = redactor.text(body.decode(errors="surrogateescape"))
            body = text.encode(errors="surrogateescape")
        headers = redactor.headers(signed.headers)
        return replace(signed, url=redactor.url(signed.url), headers=headers, body=body)

    def masked_body(self, response: HttpResponse, limit: int) -> str:
        """The first `limit` characters of the body, masked before they are cut."""
        return self.messages.body(response, limit)

    def close(self) -> None:
        """Closes idle sockets. Requests in flight go on, and the session can still be used."""
        self.transport.close()

    def _mask_secret(self) -> None:
        """Reads it so that it is masked from the start. Whoever needs a missing one reports it."""
        if self._secret.is_set:
            with contextlib.suppress(ConfigError):
                self.secret()

    def _start_in_this_process(self) -> None:
        """Runs again after a fork, since sockets, locks and counts belong to the parent."""
        network, pace = self.network, self.pace
        self.transport = Transport(network, self.home, self._token_server, self.redactor)
        self.throttle = Throttle(pace, self._window or window_for(pace))
        self.breaker = Breaker(pace, network.success_codes)
        self._process = os.getpid()
