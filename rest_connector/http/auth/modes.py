"""The base class of every auth mode, and the modes that send the secret itself."""

from collections.abc import Container, Hashable, Mapping
from dataclasses import replace

from rest_connector.config import Settings
from rest_connector.config.secret_fields import basic_authorization
from rest_connector.errors import RequestError, render_hint, setting
from rest_connector.http.auth.tokens import Secret, TokenCache
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.urls import add_params, drop_params


class Auth:
    """Puts credentials on requests to base_url's server. One object serves all threads.

    A mode subclasses this and overrides what it needs. It either signs requests in `send`, or
    sets `tokens` if it must first ask a server; the cache then fetches, shares and renews tokens.
    Any credential that it derives or receives goes into the redactor. Copies of a connection
    share a mode, so it reads only the settings that they have alike.
    """

    # What to check after a 401.
    hint: str
    tokens: TokenCache | None = None
    # The cookies that it sends to base_url's server.
    cookies: Mapping[str, str] = {}
    # The pool keys of handshakes under way, which fail if their connection is closed.
    busy_pool_keys: Container[Hashable] = ()

    def __init__(self, settings: Settings, secret: Secret, redactor: Redactor) -> None:
        self._fields, self._secret, self._redactor = settings.auth, secret, redactor

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        """Makes one attempt. `send` may be called again to meet a challenge."""
        return send(request)

    def refusal_hint(self, response: HttpResponse) -> str | None:
        """What to do, where the response tells why the credentials were refused."""
        return None

    def preview(self, request: HttpRequest) -> HttpRequest:
        """The request with a mask where the credentials would be. Reads and fetches nothing."""
        return with_header(request, "Authorization", MASK)


def has_header(request: HttpRequest, name: str) -> bool:
    return name.lower() in map(str.lower, request.headers)


def with_header(request: HttpRequest, name: str, value: str) -> HttpRequest:
    """A header of this name that the user has set stays as it is."""
    if has_header(request, name):
        return request
    return replace(request, headers={**request.headers, name: value})


def hint_for_server(error: RequestError, field: str) -> str:
    """The transport's hints name base_url, though it was asked to reach the URL in `field`."""
    return render_hint(
        error.hint_template or "",
        lambda name, value: setting(field if name == "base_url" else name, value),
    )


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
