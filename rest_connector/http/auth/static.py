"""The secret, and the ways of attaching it to a request."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rest_connector.config import AuthFields
from rest_connector.config.masked import basic_authorization, shown_reference
from rest_connector.errors import ConfigError
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.urls import add_params, drop_params

Send = Callable[[HttpRequest], HttpResponse]


class Secret:
    """Read when it is first needed, and again for each operation, since files are rotated."""

    def __init__(self, sign_in: AuthFields, redactor: Redactor) -> None:
        self._sign_in, self._redactor = sign_in, redactor
        self._value = sign_in.secret
        self.is_set = bool(sign_in.secret or sign_in.secret_env or sign_in.secret_file)

    def __call__(self) -> str:
        value = self._value
        if not value:
            value = self._read()
            self._redactor.add(value)
            self._value = value
        return value

    def forget(self) -> None:
        file = self._sign_in.secret_file
        # A pipe, such as a shell's <(command), can be read only once.
        if not (file and os.path.exists(file) and not os.path.isfile(file)):
            self._value = self._sign_in.secret

    def _read(self) -> str:
        variable, file = self._sign_in.secret_env, self._sign_in.secret_file
        if variable:
            if value := os.environ.get(variable, "").strip():
                return value
            shown = shown_reference("secret_env", variable)
            state = "is empty" if variable in os.environ else "isn't set"
            raise _missing("secret_env", f"names the variable {shown}, which {state}")
        if not file:
            raise _missing("secret", "(or secret_env or secret_file) is needed, but none is set")
        shown = shown_reference("secret_file", file)
        try:
            value = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "it isn't UTF-8 text"
            raise _missing("secret_file", f"{shown} can't be read: {why}") from None
        if not value:
            raise _missing("secret_file", f"{shown} is empty")
        return value


class Credentials:
    """No sign-in at all, and the base of the other kinds."""

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        """Sends the request with the credentials on it."""
        return send(request)

    def preview(self, request: HttpRequest) -> HttpRequest:
        return request


class HeaderCredentials(Credentials):
    def __init__(self, name: str, value: Callable[[], str]) -> None:
        self._name, self._value = name, value

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        return send(with_header(request, self._name, self._value()))

    def preview(self, request: HttpRequest) -> HttpRequest:
        return with_header(request, self._name, MASK)


class QueryCredentials(Credentials):
    def __init__(self, name: str, key: Callable[[], str]) -> None:
        self._name, self._key = name, key

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        return send(self._with(request, self._key()))

    def preview(self, request: HttpRequest) -> HttpRequest:
        return self._with(request, "masked")

    def _with(self, request: HttpRequest, key: str) -> HttpRequest:
        """A link may echo the key, or a stand-in for it; the true key is sent, once."""
        pair = (self._name, key)
        url = request.url
        if "?" in url and drop_params(url, lambda *found: found == pair) != url:
            return request
        url = drop_params(url, lambda name, _: name == self._name)
        return replace(request, url=add_params(url, [pair]))


def fixed_credentials(sign_in: AuthFields, secret: Secret, redactor: Redactor) -> Credentials:
    """For the kinds of sign-in that need no exchange with a server."""

    def basic() -> str:
        if not secret.is_set:
            redactor.add_named([("credential", sign_in.username)])
        elif not sign_in.username:
            return basic_authorization(secret(), "", redactor)
        password = secret() if secret.is_set else ""
        return basic_authorization(sign_in.username or "", password, redactor)

    def prefixed(prefix: str | None) -> str:
        value = secret()
        if not prefix:
            return value
        if value.lower().startswith(f"{prefix.lower()} "):
            redactor.add(value := value[len(prefix) :].strip())
        return f"{prefix}{'' if prefix.endswith('=') else ' '}{value}"

    if sign_in.auth == "basic":
        return HeaderCredentials("Authorization", basic)
    if sign_in.auth == "bearer":
        return HeaderCredentials("Authorization", lambda: prefixed("Bearer"))
    if sign_in.auth == "api_key" and sign_in.api_key_param:
        return QueryCredentials(sign_in.api_key_param, lambda: prefixed(sign_in.api_key_prefix))
    if sign_in.auth == "api_key":
        return HeaderCredentials(sign_in.header_name, lambda: prefixed(sign_in.api_key_prefix))
    return Credentials()


def with_header(request: HttpRequest, name: str, value: str) -> HttpRequest:
    """A header of this name that the user has set stays as it is."""
    if name.lower() in map(str.lower, request.headers):
        return request
    return replace(request, headers={**request.headers, name: value})


def _missing(name: str, problem: str) -> ConfigError:
    message = f"{name} {problem}."
    return ConfigError(message, problems={name: message})
