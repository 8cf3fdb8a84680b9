"""Describes requests and responses with secrets masked, and makes the error for a status."""

import codecs
import re
from collections.abc import Callable
from typing import Any

from rest_connector.config import PaceFields
from rest_connector.errors import AuthError, RequestError, marked
from rest_connector.http.models import HttpRequest, HttpResponse, Notice
from rest_connector.http.rate_limit import come_back_hint
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin, resolve

_BODY_KEPT = 64 * 1024
# Read past the cut, so that a secret which straddles it is still recognised.
_OVERLAP = 16 * 1024
_LOGIN_FAILED = re.compile("AUTHENTICATED_FAILED|AUTHENTICATION_DENIED", re.I)
_CHARSET = re.compile(r"charset=\"?([\w.:-]+)", re.I)
_HTML = re.compile(rb"<(!doctype\s+html|html|head|body)[\s>]", re.I)
_CSRF_FAULT = rb"(fail|invalid|missing|requir|mismatch|expired|incorrect|bad|wrong|not )"
_CSRF_DEMAND = re.compile(
    rb"[cx]srf[^<>]{0,40}%b|%b[^<>]{0,40}[cx]srf" % ((_CSRF_FAULT,) * 2), re.I
)

CSRF_HINT = "The server demands a CSRF token. Set `csrf_header` to the header that carries it."
RETRY_HINT = "If the fault is a passing one, raise `max_retries` or `retry_delay`."
LIMIT_HINT = "Set `rate_limit`, lower `concurrency`, or raise `max_retries`."
_EXPECTED_HINT = "If this status is expected, add it to `success_codes`."
_HINTS = {
    400: "Check `query_params`, `headers` and `body`.",
    404: f"Check `base_url` and `resource_path`. {_EXPECTED_HINT}",
    405: "Check `method`.",
    406: "Check `response_format`, or set Accept in `headers`.",
    407: "Give the proxy's user and password in `proxy`.",
    408: RETRY_HINT,
    413: "Send less at a time: lower `batch_size`.",
    415: "Check `request_format`, or set Content-Type in `headers`.",
}


class ErrorMessages:
    def __init__(
        self,
        redactor: Redactor,
        auth_hint: str,
        home: Origin,
        pace: PaceFields,
        refusal_hint: Callable[[HttpResponse], str | None] = lambda response: None,
    ) -> None:
        self._redactor, self._home, self._pace = redactor, home, pace
        self._hint_for_401 = auth_hint
        self._refusal_hint = refusal_hint

    def text(self, text: str) -> str:
        return printable(self._redactor.text(text))

    def url(self, url: str) -> str:
        shown = printable(self._redactor.url(url))
        return shown if len(shown) <= 600 else f"{shown[:600]}..."

    def request(self, request: HttpRequest) -> str:
        return f"{request.method} {self.url(request.url)}"

    def describe(self, response: HttpResponse) -> str:
        return f"{response.request.method} {self.url(response.url)}"

    def status(self, response: HttpResponse) -> str:
        return f"{response.status} {self.text(response.reason)[:100]}".rstrip()

    def body(self, response: HttpResponse, limit: int = _BODY_KEPT) -> str:
        """The first `limit` characters of the body, masked before they are cut."""
        if response.file.closed or not response.file.readable():
            return ""
        data = response.start(4 * limit + _OVERLAP)
        text = _decode_leniently(data, response.headers.get("content-type", ""))
        # Unlabelled UTF-16 would hide a secret from the mask, but not from a reader.
        text = self._redactor.text(text.replace("\0", ""))
        if len(data) < response.size:
            text = text[: max(0, len(text) - _OVERLAP // 4)]
        return text[:limit]

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        text = " ".join(self.body(response, limit + 2000).split())
        return printable(text[:limit]) + ("..." if len(text) > limit else "")

    def summary(self, response: HttpResponse) -> str:
        """A sentence: the request, the status, and how the body began."""
        excerpt = self.excerpt(response, 300)
        start = f"{self.describe(response)} returned {self.status(response)}"
        return f"{start}: {excerpt.removesuffix('.')}." if excerpt else f"{start}."

    def response_error(
        self, kind: str, response: HttpResponse, problem: str = "", **parts: Any
    ) -> RequestError:
        """An error about a response that can't be taken further. Closes the response."""
        summary, body = self.summary(response), self.body(response)
        detail = marked("{} {}", summary, problem) if problem else summary
        response.close()
        return RequestError(detail, kind=kind, status=response.status, body=body, **parts)

    def status_error(self, response: HttpResponse) -> RequestError:
        """The error for a status that success_codes lacks."""
        status, detail = response.status, self.summary(response)
        error_type, is_home = RequestError, origin(response.url) == self._home
        if 300 <= status < 400 and (location := response.url_in("location")):
            detail += f" It points to {self.url(resolve(response.url, location))}."
            hint = "Change `base_url`, or set `follow_redirects`."
        elif status in (400, 403, 429) and response.limit and response.limit.refused:
            return self.limit_error(response)
        elif status in (400, 401, 403) and is_home and (known := self._refusal_hint(response)):
            error_type, hint = AuthError, known
        elif 400 <= status < 500 and demands_csrf_token(response):
            error_type, hint = AuthError if status in (401, 403) else RequestError, CSRF_HINT
        elif status in (401, 403):
            error_type, hint = AuthError, self._auth_hint(response)
        elif status == 400 and response.mentions(b"SSL certificate"):
            hint = "Check `client_cert` and `client_key`."
        else:
            hint = _HINTS.get(status, RETRY_HINT if status >= 500 else _EXPECTED_HINT)
        hint = self.long_wait_hint(response) or hint
        return error_type(detail, hint=hint, status=status, body=self.body(response))

    def limit_error(self, response: HttpResponse) -> RequestError:
        """The error for a rate limit that no retry got past."""
        start = "The content reports a failure: the" if response.status < 300 else "The"
        detail = f"{self.summary(response)} {start} server's rate limit or quota is used up."
        hint = self.long_wait_hint(response) or LIMIT_HINT
        return RequestError(detail, hint=hint, status=response.status, body=self.body(response))

    def notice_error(self, response: HttpResponse) -> RequestError:
        """The error for a text of retry_when or renew_when that didn't go away."""
        detail, status, body = self.summary(response), response.status, self.body(response)
        if response.notice is Notice.RENEW:
            sign = (
                "points to the login page"
                if 300 <= status < 400
                else marked("holds a text of `renew_when`")
            )
            detail = marked("{} It {}, so the credentials weren't accepted.", detail, sign)
            return AuthError(detail, hint=self._auth_hint(response), status=status, body=body)
        hint = self.long_wait_hint(response) or LIMIT_HINT
        detail = marked("{} It holds a text of `retry_when`.", detail)
        return RequestError(detail, hint=hint, status=status, body=body)

    def ignored_credentials_error(self, response: HttpResponse) -> AuthError | None:
        """Jira and Confluence serve a failed login as an anonymous user, and say so in a header."""
        if not _LOGIN_FAILED.search(response.headers.get("x-seraph-loginreason", "")):
            return None
        said = "Its X-Seraph-LoginReason header says that the credentials weren't accepted."
        return AuthError(
            f"{self.summary(response)} {said}",
            hint=self._hint_for_401,
            kind="login",
            status=response.status,
            body=self.body(response),
            sent=response.doubtful or not 400 <= response.status < 500,
        )

    def long_wait_hint(self, response: HttpResponse) -> str | None:
        """When to come back, if the response asks for more than max_retry_wait."""
        limit = response.limit
        seconds = (limit.seconds or 0) if limit and limit.refused else 0
        return come_back_hint(seconds, self._pace) if seconds > self._pace.max_retry_wait else None

    def _auth_hint(self, response: HttpResponse) -> str:
        if origin(response.url) != self._home:
            return "Credentials go only to `base_url`'s server; set `base_url` to this one."
        hint = self._hint_for_401
        return hint if response.refuses_token else f"The account may lack a permission. {hint}"


def demands_csrf_token(response: HttpResponse, header: str = "") -> bool:
    """By `Required` in a CSRF header, or by the words of a 403 or of Laravel's 419."""
    for name, value in response.headers.items():
        is_csrf = name.lower() == header.lower() or "srf" in name.lower()
        if is_csrf and value.lower() == "required":
            return True
    if response.status not in (403, 419) or response.file.closed:
        return False
    return _CSRF_DEMAND.search(response.start(_BODY_KEPT)) is not None


def is_html(response: HttpResponse) -> bool:
    """By the content, since many servers label their JSON as HTML."""
    start = response.start(1024).removeprefix(codecs.BOM_UTF8).lstrip()
    is_labelled = "html" in response.headers.get("content-type", "").lower()
    return start.startswith(b"<") and (is_labelled or _HTML.search(start) is not None)


def token_url_hint(response: HttpResponse) -> str | None:
    """The hint for a response which shows that token_url isn't where tokens are issued."""
    if response.status in (404, 410):
        return "Nothing is at `token_url`. Check its path."
    if response.status == 405:
        return "`token_url` doesn't take a POST. Check that it is the URL that issues tokens."
    if is_html(response):
        return "`token_url` gave an HTML page, as for a browser. Set it to the API's own endpoint."
    return None


def _decode_leniently(data: bytes, content_type: str) -> str:
    """For messages only, where a wrong character does no harm."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    declared = _CHARSET.search(content_type)
    try:
        name = codecs.lookup(declared[1] if declared else "utf-8-sig").name
        return data.decode("cp1252" if name == "iso8859-1" else name, "replace")
    except (LookupError, ValueError):
        return data.decode(errors="replace")


def token_error(detail: str, hint: str | None, status: int | None, body: str) -> AuthError:
    """No token came, so the request that needed it wasn't sent."""
    return AuthError(detail, hint=hint, kind="token", status=status, body=body, sent=False)
