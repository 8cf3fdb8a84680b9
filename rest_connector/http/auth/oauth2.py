"""Keeps one OAuth 2 token for all threads, and renews it."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from rest_connector.errors import AuthError, RequestError
from rest_connector.http.auth.grants import Grant
from rest_connector.http.auth.rotation import Rotation
from rest_connector.http.auth.static import Credentials, Send, with_header
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.error_messages import ErrorMessages
from rest_connector.http.failures import of_kind
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.rate_limit import Clock
from rest_connector.secrets.redact import MASK, Redactor

log = logging.getLogger(__name__)

# Sends a token request with retries; each attempt is made anew.
Exchange = Callable[[Callable[[], HttpRequest]], HttpResponse]

_MENDS = {
    "invalid_scope": "Check scope.",
    "unsupported_grant_type": "Check oauth_grant.",
    "unauthorized_client": "Check oauth_grant: this client may not use it.",
    "invalid_client": "Check client_id, secret and client_auth.",
}
_GRANT_MENDS = {
    "password": "Check username and password.",
    "refresh_token": "refresh_token has expired or was already used; get a new one.",
    "jwt_bearer": "Check client_id, username, the key in secret, and this machine's clock.",
}


@dataclass(repr=False)
class Token:
    """`worked`: a request that carried it ended in anything but a 401."""

    value: str
    renew_at: float
    number: int = 0
    follows_good_one: bool = False
    uses: int = 0
    worked: bool = False
    under_way: set[object] = field(default_factory=set)

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        self.uses += 1
        self.under_way.add(use := object())
        response = None
        try:
            response = send(with_header(request, "Authorization", f"Bearer {self.value}"))
            return response
        finally:
            if response is None or response.status != 401:
                self.worked = True
            self.under_way.discard(use)

    def retire(self) -> None:
        self.renew_at = -math.inf

    def ran_out(self, stop: CancelToken) -> bool:
        """Whether a 401 can mean that the token has ended, rather than that it was never good.

        A token that several requests share may end before any of their responses is back, or just
        as they set out.
        """
        earlier = self.under_way.copy()
        while not self.worked and not self.under_way.isdisjoint(earlier):
            stop.sleep(POLL_INTERVAL / 10)
        return self.worked or (self.follows_good_one and self.uses > 1)


class Tokens(Credentials):
    def __init__(
        self,
        grant: Grant,
        grant_name: str,
        rotation: Rotation,
        on_refresh_token: Callable[[str], None] | None,
        redactor: Redactor,
        wording: ErrorMessages,
        clock: Clock = time.time,  # Tokens also age while the machine sleeps.
    ) -> None:
        self._grant, self._grant_name = grant, grant_name
        self._on_refresh_token = on_refresh_token
        self._redactor, self._wording, self._clock = redactor, wording, clock
        self.rotation = rotation
        self.current: Token | None = None
        self._refusal: AuthError | None = None

    @property
    def is_fresh(self) -> bool:
        return self.current is not None and self._clock() < self.current.renew_at

    def ensure(self, exchange: Exchange, stop: CancelToken) -> None:
        """Threads that wait for a renewal share its outcome, so a bad password is tried once."""
        if self.is_fresh:
            return
        token, refusal = self.current, self._refusal
        while not self.rotation.lock.acquire(timeout=POLL_INTERVAL):
            stop.check()
        try:
            if self.current is not token or self.is_fresh:
                return
            if (latest := self._refusal) is not refusal and latest is not None:
                raise _refused(str(latest), latest.status, latest.body)
            stop.check()
            fresh = self._fetch(exchange)
            if token is not None:
                fresh.number, fresh.follows_good_one = token.number + 1, token.worked
            self.current = fresh
        except AuthError as error:
            self._refusal = _refused(str(error), error.status, error.body)
            raise
        finally:
            self.rotation.lock.release()

    def preview(self, request: HttpRequest) -> HttpRequest:
        return with_header(request, "Authorization", MASK)

    def _fetch(self, exchange: Exchange) -> Token:
        if self.rotation.token and self._grant_name != "refresh_token":
            try:
                return self._ask(exchange, self.rotation.token)
            except AuthError:
                self.rotation.advance(None)
        return self._ask(exchange, self.rotation.token)

    def _ask(self, exchange: Exchange, refresh_token: str | None) -> Token:
        self._redactor.add(refresh_token, "sign-in")
        try:
            response = exchange(lambda: self._grant.request(refresh_token))
        except RequestError as error:
            if error.kind == "cancelled":
                raise
            message = f"No token came from token_url. {error}".replace("base_url", "token_url")
            raise _refused(message, error.status, error.body) from None
        try:
            return self._token_in(response)
        finally:
            response.close()

    def _token_in(self, response: HttpResponse) -> Token:
        fields: dict[str, Any] = response.small_json()
        if not fields and response.mentions(b"access_token=", b"error="):
            fields = dict(parse_qsl(response.content.decode(errors="replace")))
        for name in ("access_token", "refresh_token", "id_token"):
            if isinstance(fields.get(name), str):
                self._redactor.add(fields[name], "sign-in")
        value = fields.get("access_token")
        if response.status >= 300 or not isinstance(value, str) or not value.strip():
            message = f"No token came from token_url. {self._wording.answered(response)}"
            mend = self._mend(response, str(fields.get("error")))
            raise _refused(f"{message} {mend}", response.status, self._wording.body(response))
        self._keep(fields.get("refresh_token"))
        life = _seconds(fields.get("expires_in"))
        log.info("Signed in: the token lasts %s.", f"{life:g} s" if life else "until it is refused")
        usable = life - min(60, life / 4) - min(response.elapsed, life / 4) if life else math.inf
        return Token(value.strip(), self._clock() + usable)

    def _keep(self, rotated: Any) -> None:
        if not isinstance(rotated, str) or not rotated or rotated == self.rotation.token:
            return
        if self._grant_name in ("password", "refresh_token"):
            self.rotation.advance(rotated)
        if self._grant_name == "refresh_token" and self._on_refresh_token:
            try:
                self._on_refresh_token(rotated)
            except Exception as error:
                # The token in memory still works, and failing now would lose it for certain.
                said = self._redactor.text(str(error))
                log.error("The new refresh token couldn't be stored: %s", said)

    def _mend(self, response: HttpResponse, code: str) -> str:
        if 300 <= response.status < 400:
            target = self._wording.address(response.url_in("location"))
            return f"It points to {target}, where credentials aren't sent; check token_url."
        if response.status == 429 or (response.status >= 500 and code not in _MENDS):
            passing = "If the fault is a passing one, raise max_retries or retry_delay."
            return self._wording.long_wait(response) or passing
        if code == "invalid_grant" and self._grant_name in _GRANT_MENDS:
            return _GRANT_MENDS[self._grant_name]
        return _MENDS.get(code, "Check token_url, client_id, secret and client_auth.")


def _refused(message: str, status: int | None, body: str) -> AuthError:
    return of_kind("token", AuthError(message, status=status, body=body, sent=False))


def _seconds(expires_in: Any) -> float | None:
    try:
        seconds = float(expires_in)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf else None
