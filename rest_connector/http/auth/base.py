"""The base class of every auth mode."""

from dataclasses import replace

from rest_connector.config import Settings
from rest_connector.http.auth.tokens import Secret, TokenCache
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.secrets.redact import MASK, Redactor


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

    def __init__(self, settings: Settings, secret: Secret, redactor: Redactor) -> None:
        self._fields, self._secret, self._redactor = settings.auth, secret, redactor

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        """Makes one attempt. `send` may be called again to meet a challenge."""
        return send(request)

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
