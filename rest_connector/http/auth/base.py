"""What every auth mode builds on: its base class, and the secret."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rest_connector.config import AuthFields, Settings
from rest_connector.config.secret_fields import shown_reference
from rest_connector.errors import ConfigError
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.secrets.redact import MASK, Redactor

if TYPE_CHECKING:
    from rest_connector.http.auth.tokens import TokenCache

Send = Callable[[HttpRequest], HttpResponse]


class Secret:
    """Call it for the value. `latest` is the value last read, or None."""

    def __init__(self, fields: AuthFields, redactor: Redactor) -> None:
        self._fields, self._redactor = fields, redactor
        self.latest = fields.secret
        self.is_set = bool(fields.secret or fields.secret_env or fields.secret_file)

    def __call__(self) -> str:
        return self.latest or self.reload()

    def reload(self) -> str:
        """Reads the variable or file again, since secrets are rotated."""
        file, value = self._fields.secret_file, self.latest
        # A pipe, such as a shell's <(command), can be read only once.
        is_pipe = file and os.path.exists(file) and not os.path.isfile(file)
        if value and (self._fields.secret or is_pipe):
            return value
        try:
            value = self._read()
        except ConfigError:
            self.latest = None
            raise
        self._redactor.add(value)
        self.latest = value
        return value

    def _read(self) -> str:
        variable, file = self._fields.secret_env, self._fields.secret_file
        if variable:
            if value := os.environ.get(variable, "").strip():
                return value
            shown = shown_reference("secret_env", variable)
            state = "is empty" if variable in os.environ else "isn't set"
            raise ConfigError.of_field("secret_env", f"names the variable {shown}, which {state}")
        if not file:
            problem = "(or secret_env or secret_file) is needed, but none is set"
            raise ConfigError.of_field("secret", problem)
        shown = shown_reference("secret_file", file)
        try:
            value = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "it isn't UTF-8 text"
            raise ConfigError.of_field("secret_file", f"{shown} can't be read: {why}") from None
        if not value:
            raise ConfigError.of_field("secret_file", f"{shown} is empty")
        return value


class Auth(Protocol):
    """Puts credentials on requests to base_url's server. One object serves all threads.

    A mode subclasses this and overrides what it needs. It either signs requests in `send`, or
    sets `tokens` if it must first ask a server; the cache then fetches, shares and renews tokens.
    Any credential that it derives or receives goes into the redactor.
    """

    # What to check after a 401.
    hint: str
    tokens: TokenCache | None = None

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        """Makes one attempt. `send` may be called again to meet a challenge."""
        return send(request)

    def preview(self, request: HttpRequest) -> HttpRequest:
        """The request with a mask where the credentials would be. Reads and fetches nothing."""
        return with_header(request, "Authorization", MASK)


class AuthContext(NamedTuple):
    """Copies of a connection share a mode, so it reads only the settings that they have alike."""

    settings: Settings
    secret: Secret
    redactor: Redactor


def has_header(request: HttpRequest, name: str) -> bool:
    return name.lower() in map(str.lower, request.headers)


def with_header(request: HttpRequest, name: str, value: str) -> HttpRequest:
    """A header of this name that the user has set stays as it is."""
    if has_header(request, name):
        return request
    return replace(request, headers={**request.headers, name: value})
