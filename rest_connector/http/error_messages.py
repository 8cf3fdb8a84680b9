"""Puts requests and answers into words, with secrets masked."""

import codecs
import re

from rest_connector.config import AuthFields, PaceFields
from rest_connector.errors import AuthError, RequestError
from rest_connector.http.failures import Failure, of_kind
from rest_connector.http.limit_headers import limit_in
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.rate_limit import come_back
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin, resolve

_BODY_KEPT = 64 * 1024
# Read past the cut, so that a secret which straddles it is still recognised.
_OVERLAP = 16 * 1024
_CHARSET = re.compile(r"charset=\"?([\w.:-]+)", re.I)

_MENDS = {
    400: "Check query_params, headers and body.",
    404: "Check base_url and resource_path; if this status is expected, add it to success_codes.",
    405: "Check method.",
    406: "Check response_format, or set Accept in headers.",
    407: "Give the proxy's user and password in proxy.",
    413: "Send less at a time: lower batch_size.",
    415: "Check request_format, or set Content-Type in headers.",
    429: "Set rate_limit, lower concurrency, or raise max_retries.",
}
_SIGN_IN_MENDS = {
    "none": "Set auth and secret, or check the credentials that you send by hand.",
    "basic": "Check username and secret.",
    "bearer": "Check secret, which may have expired.",
    "api_key": "Check secret, and header_name, api_key_prefix or api_key_param.",
    "oauth2": "Check scope and token_params: the server doesn't take the token.",
}


class ErrorMessages:
    def __init__(
        self, redactor: Redactor, sign_in: AuthFields, home: Origin, pace: PaceFields
    ) -> None:
        self._redactor, self._sign_in, self._home = redactor, sign_in, home
        self._pace = pace

    def address(self, url: str) -> str:
        shown = printable(self._redactor.url(url))
        return shown if len(shown) <= 600 else f"{shown[:600]}..."

    def request(self, request: HttpRequest) -> str:
        return f"{request.method} {self.address(request.url)}"

    def describe(self, response: HttpResponse) -> str:
        return f"{response.request.method} {self.address(response.url)}"

    def status(self, response: HttpResponse) -> str:
        reason = printable(self._redactor.text(response.reason))[:100]
        return f"{response.status} {reason}".rstrip()

    def body(self, response: HttpResponse, limit: int = _BODY_KEPT) -> str:
        """The start of the body, masked before it is cut."""
        if response.file.closed or not response.file.readable():
            return ""
        data = response.start(4 * limit + _OVERLAP)
        text = _lenient(data, response.headers.get("content-type", ""))
        # Unlabelled UTF-16 would hide a secret from the mask, but not from a reader.
        text = self._redactor.text(text.replace("\0", ""))
        if len(data) < response.size:
            text = text[: max(0, len(text) - _OVERLAP // 4)]
        return text[:limit]

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        text = " ".join(self.body(response, limit + 2000).split())
        return printable(text[:limit]) + ("..." if len(text) > limit else "")

    def answered(self, response: HttpResponse) -> str:
        """A sentence: the request, the status, and how the body began."""
        said = self.excerpt(response, 300)
        start = f"{self.describe(response)} returned {self.status(response)}"
        return f"{start}: {said}" + ("" if said.endswith(".") else ".") if said else f"{start}."

    def error(
        self, kind: str, response: HttpResponse, mend: str, *, sent: bool = True
    ) -> RequestError:
        """An error about a response that can't be taken further. Closes the response."""
        message, body = f"{self.answered(response)} {mend}", self.body(response)
        response.close()
        return of_kind(kind, RequestError(message, status=response.status, body=body, sent=sent))

    def refusal(self, response: HttpResponse) -> RequestError:
        status = response.status
        limit = limit_in(response)
        limited = status == 403 and limit is not None
        kind = AuthError if status in (401, 403) and not limited else RequestError
        mend = self.long_wait(response) or (_MENDS[429] if limited else self._mend(response))
        return kind(f"{self.answered(response)} {mend}", status=status, body=self.body(response))

    def long_wait(self, response: HttpResponse) -> str | None:
        """When to come back, if the response asks for more than max_retry_wait."""
        limit = limit_in(response)
        seconds = (limit.seconds or 0) if limit and limit.refused else 0
        return come_back(seconds, self._pace) if seconds > self._pace.max_retry_wait else None

    def failure(
        self, request: HttpRequest, failure: Failure, notes: str, *, sent: bool
    ) -> RequestError:
        what = printable(self._redactor.text(failure.what))
        detail = " ".join(filter(None, [f"{self.request(request)} {what}.", notes]))
        return RequestError(detail, hint=failure.hint, kind=failure.kind, sent=sent)

    def _mend(self, response: HttpResponse) -> str:
        status = response.status
        if 300 <= status < 400 and (location := response.url_in("location")):
            target = self.address(resolve(response.url, location))
            return f"It points to {target}; change base_url, or set follow_redirects."
        if status in (401, 403):
            if origin(response.url) != self._home:
                return "Credentials go only to base_url's server; set base_url to this one."
            auth = self._sign_in.auth
            mend = "Check the auth object." if callable(auth) else _SIGN_IN_MENDS[auth]
            return mend if status == 401 else f"The account may lack a permission. {mend}"
        if status == 400 and response.mentions(b"SSL certificate"):
            return "Check client_cert and client_key."
        if status >= 500 or status == 408:
            return "If the fault is a passing one, raise max_retries or retry_delay."
        return _MENDS.get(status, "If this status is expected, add it to success_codes.")


def _lenient(data: bytes, content_type: str) -> str:
    """For messages only, where a wrong character does no harm."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    declared = _CHARSET.search(content_type)
    try:
        return data.decode(declared[1] if declared else "utf-8-sig", "replace")
    except (LookupError, ValueError):
        return data.decode(errors="replace")
