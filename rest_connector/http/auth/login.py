"""The login mode: posts login_body to token_url, and keeps the token and cookies that come."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec

from rest_connector.config import Settings
from rest_connector.config.secret_fields import login_data
from rest_connector.detect.vocabulary import SIGN_IN_URL
from rest_connector.errors import AuthError, ConfigError, RequestError, marked
from rest_connector.http.auth.modes import Auth, hint_for_server, with_header
from rest_connector.http.auth.tokens import (
    Rotation,
    Secret,
    SendTokenRequest,
    Token,
    TokenCache,
    with_prefix,
)
from rest_connector.http.cookies import Cookies, updated, with_cookies
from rest_connector.http.csrf import FETCH, csrf_token_in
from rest_connector.http.error_messages import (
    CSRF_HINT,
    ErrorMessages,
    demands_csrf_token,
    is_html,
    token_error,
    token_url_hint,
)
from rest_connector.http.models import HttpRequest, HttpResponse, Notice, Send
from rest_connector.messages import listed
from rest_connector.paths import header_name
from rest_connector.paths.json_path import lookup
from rest_connector.secrets.detect import named_values
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.templates import CONTENT_TYPES, render_body, secrets_in
from rest_connector.urls import add_params, drop_params, origin, resolve
from rest_connector.version import VERSION

_FAILED = marked("The login at `token_url` failed.")
_CREDENTIALS_HINT = "Check `login_body`, `login_format` and `secret`."
_USUAL_PATHS = ("access_token", "accessToken", "token")
_PASSWORD_INPUT = re.compile(rb"<input[^<>]{0,500}type=[\"']?password", re.I)
_GATEWAY_ERRORS = (502, 503, 504)
_LARGEST_RESPONSE = 4 * 1024**2


@dataclass(repr=False, kw_only=True)
class _LoginToken(Token):
    """Many servers answer an expired session with a redirect to their login page, not a 401."""

    login_url: str
    on_response: Callable[[HttpResponse], None]
    # Stops further logins in the operation, and gives the error.
    give_up: Callable[[HttpResponse], AuthError]
    was_accepted: bool = False

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        response = super().send(request, send)
        if not _leads_to_login(response, self.login_url):
            self.was_accepted = self.was_accepted or not response.refuses_token
            self.on_response(response)
            return response
        error = None if self.was_accepted else self.give_up(response)
        self.renew_at = -math.inf
        # A write isn't sent again, since a redirect doesn't show that nothing was stored.
        if request.read or request.method == "HEAD":
            if error:
                response.close()
                raise error
            response.notice = Notice.RENEW
        return response


class _LoginCache(TokenCache):
    """A login goes with the values that its {{env:NAME}} had, since they may name another user."""

    variables: Mapping[str, str | None] = {}

    @property
    def is_fresh(self) -> bool:
        unchanged = all(os.environ.get(name) == value for name, value in self.variables.items())
        return unchanged and super().is_fresh


class Login(Auth):
    hint = (
        "The server doesn't take what the login gave. "
        "Check `token_path`, and `header_name`, `api_key_prefix` or `api_key_param`."
    )

    def __init__(self, settings: Settings, secret: Secret, redactor: Redactor) -> None:
        super().__init__(settings, secret, redactor)
        fields, self._url = settings.auth, resolve("", settings.oauth.token_url or "")
        self._is_home = origin(self._url) == origin(settings.endpoint.base_url)
        is_named = "header_name" in settings.given
        self._header = fields.header_name if is_named else "Authorization"
        self._prefix = fields.api_key_prefix or (
            "" if is_named or fields.api_key_param else "Bearer"
        )
        self._messages = ErrorMessages(redactor, self.hint, origin(self._url), settings.pace)
        self._failed: tuple[SendTokenRequest, Callable[[], AuthError]] | None = None
        # A header of the user's takes the place of a token, but not of cookies.
        header = self._header if fields.token_path and not fields.api_key_param else ""
        self.tokens = self._cache = _LoginCache(self._fetch, secret, Rotation(), header)

    def preview(self, request: HttpRequest) -> HttpRequest:
        if self._fields.token_path:
            return self._with_token(request, MASK)
        return with_header(request, "Cookie", MASK)

    def _fetch(self, exchange: SendTokenRequest) -> Token:
        """Each operation has its own `exchange`, and gets one failure: more could lock the user."""
        if self._failed and self._failed[0] == exchange:
            raise self._failed[1]()
        named = secrets_in(self._fields.login_body)
        names = [name.removeprefix("env:") for name in named if name != "secret"]
        variables = {name: os.environ.get(name) for name in names}
        if variables != self._cache.variables and self._cache.current:
            self._cache.current.renew_at = -math.inf
        self._cache.variables = variables
        try:
            response, cookies = self._post(exchange)
            with contextlib.closing(response):
                cookies = updated(cookies, response, self._redactor)
                return self._token_from(response, cookies, exchange)
        except RequestError as error:
            if error.kind == "cancelled":
                raise
            hint = error.hint_template
            if error.kind in ("timeout", "cut"):
                hint = "Check `token_url` and `timeout`."
            elif error.kind != "token":
                hint = hint_for_server(error, "token_url")
            detail = marked("{} {}", _FAILED, error.marked_detail)
            failure = partial(token_error, detail, hint, error.status, error.body)
            self._failed = exchange, failure
            raise failure() from None

    def _post(self, exchange: SendTokenRequest) -> tuple[HttpResponse, Cookies]:
        """The response, and the cookies that the request carried."""
        request, header = self._build_request(), self._fields.csrf_header
        response = exchange(lambda: request)
        if response.status in _GATEWAY_ERRORS:
            response.close()
            response = exchange(lambda: request)
        # The password isn't looked at in a request that lacks its CSRF token.
        if header and 400 <= response.status < 500 and demands_csrf_token(response, header):
            headers = {"User-Agent": request.headers["User-Agent"], header: FETCH}
            asking = HttpRequest("GET", self._url, headers)
            with contextlib.closing(exchange(lambda: asking)) as page:
                cookies = updated({}, page, self._redactor)
                token = csrf_token_in(page, header, cookies, self._redactor)
            if token:
                response.close()
                return exchange(partial(token.attach, request)), cookies
        return response, {}

    def _build_request(self) -> HttpRequest:
        template, login_format = self._fields.login_body or "", self._fields.login_format
        values = self._secret.values_for(template)
        try:
            body = render_body(login_data(template, login_format), login_format, values)
        except ConfigError:
            problem = f"can't be sent as {login_format}"
            hint = "Give a mapping, or set `login_format`. Only secrets can be placeholders."
            raise ConfigError.of_field("login_body", problem, hint) from None
        headers = {
            "Accept": "application/json, */*;q=0.8",
            "Content-Type": CONTENT_TYPES[login_format],
            "User-Agent": f"rest-connector/{VERSION}",
        }
        return HttpRequest("POST", self._url, headers, body, read=False, idempotent=False)

    def _token_from(
        self, response: HttpResponse, cookies: dict[str, str], exchange: SendTokenRequest
    ) -> Token:
        document = _document_of(response)
        if response.status >= 300 and not self._is_redirect_onward(response):
            raise self._refusal(response)
        self._redactor.add_named((pair for pair in named_values(document) if pair[0]), "request")
        value = self._find_token(response, document)
        if not value:
            self._check_cookie_login(response, document, cookies)
        self.cookies = cookies if self._is_home else {}

        def attach(request: HttpRequest) -> HttpRequest:
            request = with_cookies(request, cookies) if self._is_home else request
            return self._with_token(request, value) if value else request

        def roll_cookies(later: HttpResponse) -> None:
            """Some servers give the session's cookie a new value as it is used."""
            new = updated({}, later, self._redactor) if self._is_home else {}
            cookies.update({name: new[name] for name in new if name in cookies})

        give_up = partial(self._give_up, exchange)
        return _LoginToken(attach, login_url=self._url, on_response=roll_cookies, give_up=give_up)

    def _give_up(self, exchange: SendTokenRequest, response: HttpResponse) -> AuthError:
        """A session that never worked may come of a wrong password, so it counts as a failure."""
        messages = self._messages
        target = messages.url(resolve(response.url, response.url_in("location")))
        said = f"{messages.describe(response)} returned {messages.status(response)}"
        detail = f"After the login, {said}. It points to the login page, {target}."
        failure = partial(
            token_error, detail, f"{_CREDENTIALS_HINT} {self.hint}", response.status, ""
        )
        self._failed = exchange, failure
        return failure()

    def _is_redirect_onward(self, response: HttpResponse) -> bool:
        """A form redirects when it is done, and back to itself when the password is wrong."""
        target = resolve(self._url, response.url_in("location"))
        pages = {url.partition("?")[0].rstrip("/") for url in (target, self._url)}
        names_error = re.search(r"[?&/](error|fail)", target.partition("//")[2].partition("/")[2])
        return response.status in (302, 303) and len(pages) == 2 and not names_error

    def _find_token(self, response: HttpResponse, document: Any) -> str:
        path = self._fields.token_path
        if not path:
            found = (lookup(document, usual) for usual in _USUAL_PATHS)
            value = next((one for one in found if isinstance(one, str)), None)
        elif header := header_name(path):
            value = response.headers.get(header)
        elif document is None:
            value = _text_in_xml(response, path)
        else:
            value = lookup(document, path)
        text = str(value).strip() if type(value) in (str, int) else ""
        # A token in a header often comes with its prefix.
        for prefix in filter(None, [self._prefix, "Bearer" if self._prefix else ""]):
            if text.lower().startswith(f"{prefix.lower()} "):
                text = text[len(prefix) :].strip()
        for form in {text, *text.split(" ")[1:]}:
            self._redactor.add(form, "auth")
        return text if text.isprintable() else ""

    def _check_cookie_login(self, response: HttpResponse, document: Any, cookies: Cookies) -> None:
        """Raises unless cookies will do. No value is shown, since any may be the token."""
        path, messages = self._fields.token_path, self._messages
        said = f"{messages.describe(response)} returned {messages.status(response)}"
        if not path and _reports_failure(document):
            raise self._refusal(response)
        if is_html(response) and _PASSWORD_INPUT.search(response.start(_LARGEST_RESPONSE)):
            detail = f"{said}, with an HTML page that asks for a password."
            hint = f"{_CREDENTIALS_HINT} If they are right, `token_url` is a page for browsers."
        elif cookies and not path:
            if self._is_home:
                return
            detail = f"{said}, with no token. Its cookies go only to its own server."
            hint = "Set `token_path`, or give `token_url` the server of `base_url`."
        elif response.status >= 300:
            raise self._refusal(response)
        elif page_hint := token_url_hint(response):
            detail, hint = f"{said}, with an HTML page.", page_hint
        else:
            in_header = header_name(path)
            names = list(response.headers if in_header else _paths_in(document))
            has = listed(map(messages.text, names), "and", 30) if names else "none"
            lacks = f"no token at {path}" if path else "neither a token nor a cookie"
            detail = f"{said}, with {lacks}. Its {'headers' if in_header else 'keys'}: {has}."
            hint = "Set `token_path` to where the token is."
            hint += " Leave it out to use the cookies alone." if cookies and self._is_home else ""
            hint = _CREDENTIALS_HINT if _reports_failure(document) else hint
        raise token_error(detail, hint, response.status, "")

    def _refusal(self, response: HttpResponse) -> AuthError:
        messages, status = self._messages, response.status
        detail = messages.summary(response)
        if 300 <= status < 400:
            detail += f" It points to {messages.url(response.url_in('location'))}."
            hint = "Check `token_url`." + f" {_CREDENTIALS_HINT}" * (status in (302, 303))
        elif demands_csrf_token(response):
            hint = CSRF_HINT
        elif status == 429 or status >= 500:
            hint = messages.long_wait_hint(response) or "The login server may be in trouble."
        elif status == 415:
            hint = "Check `login_format`."
        else:
            hint = (status != 401 and token_url_hint(response)) or _CREDENTIALS_HINT
        return token_error(detail, hint, status, messages.body(response))

    def _with_token(self, request: HttpRequest, token: str) -> HttpRequest:
        prefix, param = self._prefix, self._fields.api_key_param
        value = with_prefix(prefix, token)
        if not param:
            return with_header(request, self._header, value)
        # A link may echo an earlier token.
        url = drop_params(request.url, lambda name, _: name == param)
        return replace(request, url=add_params(url, [(param, value)]))


def _leads_to_login(response: HttpResponse, login_url: str) -> bool:
    # redirects.py imports the session, which imports this module.
    from rest_connector.http.redirects import leads_to_sign_in

    if not 300 <= response.status < 400 or not (location := response.url_in("location")):
        return False
    urls = response.url, resolve(response.url, location), login_url
    here, target, login = (url.partition("?")[0].rstrip("/") for url in urls)
    if response.request.read and here != target == login:
        return True
    # A resource that is itself called /auth/users may just have moved.
    return leads_to_sign_in(response) and not SIGN_IN_URL.search(urlsplit(here).path)


def _document_of(response: HttpResponse) -> Any:
    """The body as JSON, or as a text if it is one word, or else None."""
    text = response.start(_LARGEST_RESPONSE).decode("utf-8-sig", "replace").strip()
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text if re.fullmatch(r"[^\s<{]+", text) else None


def _text_in_xml(response: HttpResponse, path: str) -> str | None:
    from lxml import etree

    from rest_connector.paths import xml_path

    try:
        parser = etree.XMLParser(resolve_entities=False)
        found = xml_path.find_value(
            etree.fromstring(response.start(_LARGEST_RESPONSE), parser), path
        )
    except SyntaxError:
        return None
    return found if found is None or isinstance(found, str) else found.text


def _reports_failure(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    says_no = any(document.get(name) is False for name in ("ok", "success", "authenticated"))
    states = (str(document.get(name)).lower() for name in ("status", "result"))
    says_no = says_no or any(state in ("error", "fail", "failed", "failure") for state in states)
    return says_no or bool(document.get("error") or document.get("errors"))


def _paths_in(node: Any, above: str = "") -> Iterator[str]:
    if isinstance(node, dict | list) and node and above.count(".") < 6:
        for key, item in node.items() if isinstance(node, dict) else [(0, node[0])]:
            yield from _paths_in(item, f"{above}.{key}" if above else str(key))
    elif above:
        yield above
