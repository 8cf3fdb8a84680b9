"""A connection's way to the network, and the part of it that its copies share."""

import contextlib
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rest_connector.config import FIELDS, Settings
from rest_connector.config.secret_fields import (
    add_saved_secrets,
    env_placeholders,
    env_secret,
    redactor_for,
)
from rest_connector.errors import ConfigError
from rest_connector.http.auth.aws import Aws
from rest_connector.http.auth.login import Login
from rest_connector.http.auth.modes import ApiKey, Auth, Basic, Bearer, NoAuth
from rest_connector.http.auth.oauth2 import OAuth2
from rest_connector.http.auth.tokens import Secret
from rest_connector.http.breaker import Breaker
from rest_connector.http.csrf import Csrf
from rest_connector.http.error_messages import ErrorMessages
from rest_connector.http.models import HttpRequest
from rest_connector.http.notices import Notices
from rest_connector.http.rate_limit import RateWindow, Throttle, window_for
from rest_connector.http.transport import Transport
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.urls import origin

if TYPE_CHECKING:
    from rest_connector.http.operation import Operation

_AUTH_MODES: dict[str, type[Auth]] = {
    "none": NoAuth,
    "aws": Aws,
    "basic": Basic,
    "bearer": Bearer,
    "api_key": ApiKey,
    "oauth2": OAuth2,
    "login": Login,
}
# The groups of fields that copies have alike, and that can hold secrets.
_SHARED_GROUPS = ("Authentication", "OAuth 2", "Network")


class Shared:
    """What copies share: auth, sockets, rate limit and breaker. `redactor` has auth's secrets.

    `window` takes the place of the usual count of recent requests, so that processes can share one.
    `signed_in` has the same credentials, and lends its token.
    """

    def __init__(
        self,
        settings: Settings,
        window: RateWindow | None = None,
        signed_in: "Shared | None" = None,
    ) -> None:
        given = {n: v for n, v in settings.given.items() if FIELDS[n].group in _SHARED_GROUPS}
        endpoint = replace(settings.endpoint, headers=(), query_params=(), body=None)
        self._settings = settings = replace(
            settings, endpoint=endpoint, given=given, copied_secrets=()
        )
        self.redactor: Redactor = signed_in.redactor if signed_in else _redactor_of(settings)
        self.secret: Secret = (
            signed_in.secret if signed_in else Secret(settings.auth, self.redactor)
        )
        if callable(mode := settings.auth.auth):
            from rest_connector.http.auth.requests_auth import RequestsAuth

            self.auth: Auth = RequestsAuth(mode, self.redactor)
        elif signed_in:
            self.auth = signed_in.auth
        else:
            self.auth = _AUTH_MODES[mode](settings, self.secret, self.redactor)
        self._window = window
        self.start_in_this_process()

    def start_in_this_process(self) -> None:
        """Runs again after a fork, since sockets, locks and counts belong to the parent."""
        settings, pace = self._settings, self._settings.pace
        self.transport = Transport(settings, self.redactor)
        self.throttle = Throttle(pace, self._window or window_for(pace))
        self.breaker = Breaker(pace, settings.network.success_codes)
        self.csrf: Csrf | None = None
        if header := settings.auth.csrf_header:
            auth, base_url = self.auth, settings.endpoint.base_url
            self.csrf = Csrf(header, base_url, self.redactor, lambda: auth.cookies)
        self.process = os.getpid()

    def close(self) -> None:
        self.transport.close(keep=self.auth.busy_pool_keys)


class Session:
    """Thread-safe. Making one reads no secret and no file, and opens no socket.

    Each has its own redactor, since one copy's credential may be another's ordinary filter.
    """

    def __init__(
        self, settings: Settings, window: RateWindow | None = None, shared: Shared | None = None
    ) -> None:
        self.shared = shared or Shared(settings, window)
        self.home, self.auth = origin(settings.endpoint.base_url), self.shared.auth
        self.base_url = settings.endpoint.base_url
        self.network, self.pace = settings.network, settings.pace
        self.records_path = settings.parsing.records_path
        self.notices = Notices(settings.pace, settings.parsing)
        self.own_params = settings.endpoint.query_params
        self._variables = env_placeholders(settings.given)
        self.redactor = _redactor_of(settings)
        self.redactor.parent = self.shared.redactor
        self.messages = ErrorMessages(
            self.redactor, self.auth.hint, self.home, self.pace, self.auth.refusal_hint
        )
        self.masked_body = self.messages.body
        # Where one read spans sessions, as in Spark: its export jobs, by their requests' digests.
        self.export_jobs: dict[str, dict[str, Any]] | None = None

    def secret(self, placeholder: str = "secret") -> str:
        """The value for `secret` or `env:NAME`. Raises ConfigError if it is missing."""
        if placeholder != "secret":
            return env_secret(placeholder, self.redactor)
        return self.shared.secret.reload()

    def operation(self, *, concurrency: int = 1, retry: bool = True) -> "Operation":
        """With `retry` false there are no retries, hedges or waits that the server asks for."""
        from rest_connector.http.operation import Operation

        if self.shared.process != os.getpid():
            self.shared.start_in_this_process()
        self._mask_secret()
        return Operation(self, concurrency=concurrency, retry=retry)

    def authenticate(self, *, retry: bool = False) -> None:
        """Reads the secret and fetches any token, without a request to the API itself."""
        if self.shared.secret.is_set:
            self.secret()
        for placeholder in self._variables:
            self.secret(placeholder)
        with self.operation(retry=retry) as operation:
            operation.authenticate()

    def preview(self, request: HttpRequest) -> HttpRequest:
        """The request as it would go, with every secret shown as ***."""
        self._mask_secret()
        if (csrf := self.shared.csrf) and csrf.applies_to(request):
            request = replace(request, headers={**request.headers, csrf.header: MASK})
        signed, redactor = self.auth.preview(request), self.redactor
        body = signed.body
        if isinstance(body, bytes):
            text = redactor.text(body.decode(errors="surrogateescape"))
            body = text.encode(errors="surrogateescape")
        headers = redactor.headers(signed.headers)
        return replace(signed, url=redactor.url(signed.url), headers=headers, body=body)

    def close(self) -> None:
        """Closes idle sockets. Requests in flight go on, and the session can still be used."""
        self.shared.close()

    def _mask_secret(self) -> None:
        """Reads it so that it is masked from the start. Whoever needs a missing one reports it."""
        for placeholder in self._variables:
            with contextlib.suppress(ConfigError):
                self.secret(placeholder)
        if self.shared.secret.is_set:
            with contextlib.suppress(ConfigError):
                self.secret()


def _redactor_of(settings: Settings) -> Redactor:
    redactor = redactor_for(settings.endpoint, settings.auth, settings.oauth, settings.network)
    # Whatever a save would keep out of its file stays out of messages too.
    add_saved_secrets(settings, redactor)
    return redactor
