"""The oauth2 mode: asks token_url for a bearer token, and reads its response."""

import logging
import math
import time
from typing import Any
from urllib.parse import parse_qsl

from rest_connector.errors import AuthError, RequestError, render_hint, setting
from rest_connector.http.auth.base import Auth, AuthContext, with_header
from rest_connector.http.auth.grants import Grant
from rest_connector.http.auth.rotation import rotation_of
from rest_connector.http.auth.tokens import Exchange, Token, TokenCache, token_error
from rest_connector.http.error_messages import RETRY_HINT, ErrorMessages
from rest_connector.http.models import HttpResponse
from rest_connector.urls import origin

log = logging.getLogger(__name__)

_NO_TOKEN = "No token came from token_url."
# By the error codes of RFC 6749, 5.2.
_HINTS = {
    "invalid_scope": "Check `scope`.",
    "unsupported_grant_type": "Check `oauth_grant`.",
    "unauthorized_client": "Check `oauth_grant`: this client may not use it.",
    "invalid_client": "Check `client_id`, `secret` and `client_auth`.",
}
_INVALID_GRANT_HINTS = {
    "password": "Check `username` and `password`.",
    "refresh_token": "`refresh_token` has expired or was already used; get a new one.",
    "jwt_bearer": "Check `client_id`, `username`, the key in `secret`, and this machine's clock.",
}


class OAuth2(Auth):
    hint = "Check `scope` and `token_params`: the server doesn't take the token."

    def __init__(self, context: AuthContext) -> None:
        settings, secret, self._redactor = context
        self._grant, self._grant_name = Grant(context), settings.oauth.oauth_grant
        self._rotation = rotation_of(settings.oauth)
        self._messages = ErrorMessages(self._redactor, self, origin(self._grant.url), settings.pace)
        self.tokens = TokenCache(self._fetch, secret, self._rotation, "Authorization")

    def _fetch(self, exchange: Exchange) -> Token:
        # The password grant renews by a refresh token while that works.
        if self._rotation.token and self._grant_name != "refresh_token":
            try:
                return self._request_token(exchange)
            except AuthError:
                self._rotation.token = None
        return self._request_token(exchange)

    def _request_token(self, exchange: Exchange) -> Token:
        refresh_token = self._rotation.token
        self._redactor.add(refresh_token, "auth")
        try:
            response = exchange(lambda: self._grant.request(refresh_token))
        except RequestError as error:
            if error.kind == "cancelled":
                raise
            hint = render_hint(error.hint_template or "", _for_token_server)
            detail = f"{_NO_TOKEN} {error.detail}"
            raise token_error(detail, hint, error.status, error.body) from None
        try:
            return self._parse_token(response)
        finally:
            response.close()

    def _parse_token(self, response: HttpResponse) -> Token:
        fields: dict[str, Any] = response.small_json()
        if not fields and response.mentions(b"access_token=", b"error="):
            fields = dict(parse_qsl(response.content.decode(errors="replace")))
        for name in ("access_token", "refresh_token", "id_token"):
            if isinstance(fields.get(name), str):
                self._redactor.add(fields[name], "auth")
        value, rotated = fields.get("access_token"), fields.get("refresh_token")
        if response.status >= 300 or not isinstance(value, str) or not value.strip():
            raise self._refusal(response, str(fields.get("error")))
        is_new = isinstance(rotated, str) and rotated not in ("", self._rotation.token)
        if is_new and self._grant_name in ("password", "refresh_token"):
            self._rotation.advance(fields["refresh_token"], self._redactor)
        life = _lifetime(fields.get("expires_in"))
        log.info("Got a token that lasts %s.", f"{life:g} s" if life else "until it is refused")
        usable = life - min(60, life / 4) - min(response.elapsed, life / 4) if life else math.inf
        header = f"Bearer {value.strip()}"
        return Token(lambda r: with_header(r, "Authorization", header), time.time() + usable)

    def _refusal(self, response: HttpResponse, code: str) -> AuthError:
        messages, status = self._messages, response.status
        detail = f"{_NO_TOKEN} {messages.summary(response)}"
        if 300 <= status < 400:
            target = messages.url(response.url_in("location"))
            detail += f" It points to {target}, where credentials aren't sent."
            hint = "Check `token_url`."
        elif status == 429 or (status >= 500 and code not in _HINTS):
            hint = messages.long_wait_hint(response) or RETRY_HINT
        elif code == "invalid_grant" and self._grant_name in _INVALID_GRANT_HINTS:
            hint = _INVALID_GRANT_HINTS[self._grant_name]
        else:
            hint = _HINTS.get(code, "Check `token_url`, `client_id`, `secret` and `client_auth`.")
        return token_error(detail, hint, status, messages.body(response))


def _for_token_server(name: str, value: Any) -> str:
    """The transport's hints name base_url, whichever server it was asked to reach."""
    return setting("token_url" if name == "base_url" else name, value)


def _lifetime(expires_in: Any) -> float | None:
    try:
        seconds = float(expires_in)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf else None
