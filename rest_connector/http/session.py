"""Puts the HTTP layer together for one connection."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace

from rest_connector.config import AuthFields, EndpointFields, NetworkFields, OAuthFields, PaceFields
from rest_connector.config.masked import redactor_for
from rest_connector.errors import ConfigError
from rest_connector.http.auth.grants import Grant
from rest_connector.http.auth.oauth2 import Tokens
from rest_connector.http.auth.rotation import Rotation, rotation_of
from rest_connector.http.auth.static import Credentials, Secret, fixed_credentials
from rest_connector.http.breaker import Breaker
from rest_connector.http.error_messages import ErrorMessages
from rest_connector.http.models import HttpRequest
from rest_connector.http.operation import Operation
from rest_connector.http.parts import Parts
from rest_connector.http.rate_limit import Throttle, window_for
from rest_connector.http.transport import Transport
from rest_connector.urls import origin


class Session:
    """Thread-safe. Making one reads no secret and no file, and opens no socket."""

    def __init__(
        self,
        address: EndpointFields,
        sign_in: AuthFields,
        oauth: OAuthFields,
        network: NetworkFields,
        pace: PaceFields,
        *,
        on_refresh_token: Callable[[str], None] | None = None,
    ) -> None:
        self.redactor = redactor_for(address, sign_in, oauth, network)
        self._network, self._pace = network, pace
        self._home = origin(address.base_url)
        self._token_server = origin(oauth.token_url) if oauth.token_url else None
        self._secret = Secret(sign_in, self.redactor)
        self._wording = ErrorMessages(self.redactor, sign_in, self._home, pace)
        self._credentials = self._sign_in_by(sign_in, oauth, on_refresh_token)
        self._assemble()

    @property
    def refresh_token(self) -> str | None:
        """The current refresh token, which the server may have rotated."""
        return self._credentials.rotation.token if isinstance(self._credentials, Tokens) else None

    def secret(self) -> str:
        """Raises ConfigError if none is set, or its variable or file is missing."""
        self._secret.forget()
        return self._secret()

    def operation(self, *, concurrency: int = 1, retry: bool = True) -> Operation:
        """With `retry` false there are no retries, hedges or waits on the server's word."""
        if self._process != os.getpid():
            self._assemble()
        self._learn_secret()
        return Operation(self._parts, concurrency=concurrency, retry=retry)

    def sign_in(self, *, retry: bool = False) -> None:
        """Makes sure of the credentials alone: reads the secret, and fetches any OAuth token."""
        if self._secret.is_set:
            self.secret()
        with self.operation(retry=retry) as operation:
            operation.sign_in()

    def preview(self, request: HttpRequest) -> HttpRequest:
        """The request as it would go, with every secret shown as ***."""
        self._learn_secret()
        signed, redactor = self._credentials.preview(request), self.redactor
        body = signed.body
        if isinstance(body, bytes):
            text = redactor.text(body.decode(errors="surrogateescape"))
            body = text.encode(errors="surrogateescape")
        headers = redactor.headers(signed.headers)
        return replace(signed, url=redactor.url(signed.url), headers=headers, body=body)

    def close(self) -> None:
        """Closes idle sockets. The client can still be used."""
        self._parts.transport.close()

    def _learn_secret(self) -> None:
        """So that it is masked from the start. Whoever needs a missing one reports it."""
        if self._secret.is_set:
            with contextlib.suppress(ConfigError):
                self.secret()

    def _assemble(self) -> None:
        """Also after a fork, where sockets, locks and counts belong to the parent."""
        network, pace = self._network, self._pace
        self._parts = Parts(
            self._home,
            network,
            pace,
            self.redactor,
            self._wording,
            self._credentials,
            Transport(network, self._home, self._token_server, self.redactor),
            Throttle(pace, window_for(pace.rate_limit_key, pace.rate_limit)),
            Breaker(pace.breaker_failures, pace.breaker_pause),
        )
        self._process = os.getpid()

    def _sign_in_by(
        self,
        sign_in: AuthFields,
        oauth: OAuthFields,
        on_refresh_token: Callable[[str], None] | None,
    ) -> Credentials:
        if callable(sign_in.auth):
            from rest_connector.http.auth.requests_auth import ObjectCredentials

            return ObjectCredentials(sign_in.auth, self.redactor)
        if sign_in.auth != "oauth2":
            return fixed_credentials(sign_in, self._secret, self.redactor)
        grant = Grant(oauth, sign_in.username, self._secret, self.redactor)
        rotation = Rotation(None)
        if oauth.oauth_grant == "refresh_token" and oauth.refresh_token:
            rotation = rotation_of(oauth.refresh_token, f"{grant.url} {oauth.client_id}")
        return Tokens(
            grant, oauth.oauth_grant, rotation, on_refresh_token, self.redactor, self._wording
        )
