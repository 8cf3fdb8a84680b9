"""Fetches a CSRF token with its cookies, and puts both on each request that may change data."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from rest_connector.errors import RequestError
from rest_connector.http.auth.modes import has_header, with_header
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.cookies import Cookies, updated, with_cookies
from rest_connector.http.error_messages import demands_csrf_token, token_error
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.secrets.format_1 import names_credential
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import drop_params, origin, resolve

if TYPE_CHECKING:
    from rest_connector.http.session import Session

FETCH = "Fetch"
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")
_ABOUT_THE_WRITE = re.compile(r"content-|if-|.*method|.*idempoten", re.I)
_CHOOSES_THE_SYSTEM = re.compile(r"sap-|api-version$", re.I)
_COOKIE_NAME = re.compile(r"[cx]srf", re.I)
# Requests side by side can use up one token after another.
_MOST_SENDS = 6

# Sends a request through its redirects, each of them by the given function.
Follow = Callable[[HttpRequest, Send], HttpResponse]


@dataclass(repr=False)
class CsrfToken:
    header: str
    value: str
    cookies: Cookies = field(default_factory=dict)
    is_cookie: bool = False
    uses: int = 0
    is_stale: bool = False

    def attach(self, request: HttpRequest) -> HttpRequest:
        if self.is_cookie:
            # Over https, Django also wants to know where the request comes from.
            request = with_header(request, "Origin", resolve(request.url, "/").rstrip("/"))
        return with_cookies(with_header(request, self.header, self.value), self.cookies)


def csrf_token_in(
    response: HttpResponse, header: str, cookies: Cookies, redactor: Redactor
) -> CsrfToken | None:
    """The token in the header, or else in a cookie, where Django and Spring put it."""
    value = response.headers.get(header, "")
    if value.lower() not in ("", "required", FETCH.lower()):
        redactor.add(value, "auth")
        return CsrfToken(header, value, cookies)
    in_cookies = (value for name, value in cookies.items() if _COOKIE_NAME.search(name))
    return next((CsrfToken(header, value, cookies, is_cookie=True) for value in in_cookies), None)


class Csrf:
    """One token for all threads. `login_cookies` gives those that auth itself sends."""

    def __init__(
        self, header: str, base_url: str, redactor: Redactor, login_cookies: Callable[[], Cookies]
    ) -> None:
        self.header, self._home, self._redactor = header, origin(base_url), redactor
        self._login_cookies = login_cookies
        self._lock = threading.Lock()
        self._token: CsrfToken | None = None

    def applies_to(self, request: HttpRequest) -> bool:
        is_ours = origin(request.url) == self._home and not has_header(request, self.header)
        return is_ours and request.method not in _SAFE_METHODS

    def send(
        self, request: HttpRequest, send: Send, ensure: Callable[[], CsrfToken]
    ) -> HttpResponse:
        """Sends again with a new token only after a 4xx, which shows that nothing was processed."""
        doubtful, sends = False, 0
        while True:
            try:
                token = ensure()
                token.uses, sends = token.uses + 1, sends + 1
                response = send(token.attach(request))
            except RequestError as error:
                error.sent = error.sent or doubtful
                raise
            response.request = request
            doubtful = response.doubtful = response.doubtful or doubtful
            token.cookies = updated(token.cookies, response, self._redactor)
            if not demands_csrf_token(response, self.header):
                return response
            token.is_stale = True
            was_never_good = sends > 1 and token.uses == 1
            if not 400 <= response.status < 500 or was_never_good or sends == _MOST_SENDS:
                return response
            response.close()

    def ensure(self, fetch: Callable[[], CsrfToken], cancel: CancelToken) -> CsrfToken:
        """The current token. One thread fetches a new one, and the others wait for it."""
        while not self._lock.acquire(timeout=POLL_INTERVAL):
            cancel.check()
        try:
            if self._token is None or self._token.is_stale:
                self._token = fetch()
            return self._token
        except RequestError as error:
            error.sent = False
            raise
        finally:
            self._lock.release()

    def _asking(self, request: HttpRequest, redactor: Redactor) -> HttpRequest:
        """A GET without the parameters and headers that might hold a row or name an action."""

        def is_needless(name: str, value: str | None) -> bool:
            is_credential = names_credential(name) or redactor.holds_secret(value or "")
            return not (is_credential or _CHOOSES_THE_SYSTEM.match(name))

        headers = {n: v for n, v in request.headers.items() if not _ABOUT_THE_WRITE.match(n)}
        url = drop_params(request.url, is_needless)
        return HttpRequest("GET", url, headers | {self.header: FETCH}, poll=False, hedge=False)

    def fetch(
        self, request: HttpRequest, session: "Session", follow: Follow, send: Send
    ) -> CsrfToken:
        """Asks at the request's URL, and then at base_url."""
        asking, messages = self._asking(request, session.redactor), session.messages
        cookies = self._token.cookies if self._token else {}
        token: CsrfToken | None = None

        def send_hop(hop: HttpRequest) -> HttpResponse:
            nonlocal cookies, token
            if origin(hop.url) != self._home:
                return send(hop)
            response = send(with_cookies(hop, cookies))
            cookies = updated(cookies, response, self._redactor)
            known = {**cookies, **self._login_cookies()}
            token = csrf_token_in(response, self.header, known, self._redactor) or token
            return response

        errors: list[RequestError] = []
        query = "".join(asking.url.partition("?")[1:])
        for url in dict.fromkeys([asking.url, resolve("", session.base_url) + query]):
            response = follow(replace(asking, url=url), send_hop)
            try:
                if token is not None:
                    return replace(token, cookies=cookies)
                if response.status == 401:
                    raise messages.status_error(response)
                said = f"{messages.describe(response)} returned {messages.status(response)}"
                detail = f"No CSRF token came: {said}, with none in {self.header}."
                hint = "Check `csrf_header`, and that the account may read this URL."
                errors.append(token_error(detail, hint, response.status, ""))
            finally:
                response.close()
        raise errors[0]
