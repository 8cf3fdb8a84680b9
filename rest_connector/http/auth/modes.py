"""The auth modes that send the secret itself, and the table that chooses a mode."""

from dataclasses import replace

from rest_connector.config import Settings
from rest_connector.config.secret_fields import basic_authorization
from rest_connector.http.auth.base import Auth, with_header
from rest_connector.http.auth.oauth2 import OAuth2
from rest_connector.http.auth.tokens import Secret
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.urls import add_params, drop_params


class NoAuth(Auth):
    hint = "Set `auth` and `secret`, or check the credentials that you send by hand."

    def preview(self, request: HttpRequest) -> HttpRequest:
        return request


class Basic(Auth):
    hint = "Check `username` and `secret`."

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        user, password = self._fields.username or "", ""
        # Some APIs take their key as the user's name, with no password.
        if not self._secret.is_set:
            self._redactor.add_named([("credential", user)])
        elif user:
            password = self._secret()
        else:
            user = self._secret()
        value = basic_authorization(user, password, self._redactor)
        return send(with_header(request, "Authorization", value))


class Bearer(Auth):
    hint = "Check `secret`, which may have expired."

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        return send(with_header(request, "Authorization", self._secret.prefixed("Bearer")))


class ApiKey(Auth):
    hint = "Check `secret`, and `header_name`, `api_key_prefix` or `api_key_param`."

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        return send(self._with_key(request, self._secret.prefixed(self._fields.api_key_prefix)))

    def preview(self, request: HttpRequest) -> HttpRequest:
        return self._with_key(request, MASK)

    def _with_key(self, request: HttpRequest, key: str) -> HttpRequest:
        param, url = self._fields.api_key_param, request.url
        if not param:
            return with_header(request, self._fields.header_name, key)
        # A link may echo the key, or a stand-in for it; the true key is sent, once.
        if "?" in url and drop_params(url, lambda *pair: pair == (param, key)) != url:
            return request
        url = drop_params(url, lambda name, _: name == param)
        return replace(request, url=add_params(url, [(param, key)]))


_MODES: dict[str, type[Auth]] = {
    "none": NoAuth,
    "basic": Basic,
    "bearer": Bearer,
    "api_key": ApiKey,
    "oauth2": OAuth2,
}


def create_auth(settings: Settings, secret: Secret, redactor: Redactor) -> Auth:
    mode = settings.auth.auth
    if callable(mode):
        from rest_connector.http.auth.requests_auth import RequestsAuth

        return RequestsAuth(mode, redactor)
    return _MODES[mode](settings, secret, redactor)
