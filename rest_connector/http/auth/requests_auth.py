"""Lets any requests auth object sign a request, and respond to challenges as Digest and NTLM do.

An object responds in a hook, which sends the request again through `response.connection`. Those
requests all go on one connection, which no other thread can take meanwhile.
"""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import requests
import urllib3

from rest_connector.errors import AuthError, RestConnectorError
from rest_connector.http.auth.modes import Auth
from rest_connector.http.body import MIB
from rest_connector.http.models import Failure, Headers, HttpRequest, HttpResponse, Send
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import origin, params_of

_LEGAL_IN_QUERY = "%/:?@!$&'()*+,;="
_NOT_CREDENTIALS = ("content-", "date", "time", "host", "connection")


class RequestsAuth(Auth):
    hint = "Check the `auth` object."

    def __init__(self, auth: Callable[..., Any], redactor: Redactor) -> None:
        self._auth, self._redactor = auth, redactor
        self._idle_pool_keys: list[object] = []
        self.busy_pool_keys: set[object] = set()

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        with self._as_auth_error(sent=False):
            prepared = self._sign(request)
        with self._own_pool() as pool_key:
            resender = _Resender(replace(request, pool_key=pool_key), send, self._redactor)
            response = resender.send(prepared)
            # A hook may send the request again by its own means, so its failure leaves a doubt.
            with self._as_auth_error(sent=True):
                for hook in prepared.hooks["response"]:
                    response = changed if (changed := hook(response)) is not None else response
                if not isinstance(getattr(response, "connection", None), _Resender):
                    return _adopt(response, resender.latest, request)
        return resender.latest

    def _sign(self, request: HttpRequest) -> Any:
        try:
            return self._sign_as(request, request.url)
        except ValueError:
            # OAuth 1 refuses a query with brackets, which requests would have escaped.
            path, mark, query = request.url.partition("?")
            if (escaped := quote(query, safe=_LEGAL_IN_QUERY)) == query:
                raise
            return self._sign_as(request, f"{path}{mark}{escaped}")

    def _sign_as(self, request: HttpRequest, url: str) -> Any:
        prepared = requests.PreparedRequest()
        prepared.prepare(request.method, url, dict(request.headers))
        body = request.body.read_bytes() if isinstance(request.body, Path) else request.body
        prepared.url, prepared.body = url, body
        if body is not None:
            prepared.headers["Content-Length"] = str(len(body))
        return self._auth(prepared) or prepared

    @contextlib.contextmanager
    def _own_pool(self) -> Iterator[object]:
        try:
            key = self._idle_pool_keys.pop()
        except IndexError:
            key = object()
        self.busy_pool_keys.add(key)
        try:
            yield key
        finally:
            self.busy_pool_keys.discard(key)
            self._idle_pool_keys.append(key)

    @contextlib.contextmanager
    def _as_auth_error(self, *, sent: bool) -> Iterator[None]:
        try:
            yield
        except (Failure, RestConnectorError):
            raise
        except Exception as error:
            said = self._redactor.text(f"{type(error).__name__}: {error}")
            detail = f"The auth object ({type(self._auth).__name__}) failed with {said}"
            raise AuthError(detail, kind="token", sent=sent) from None


class _Resender:
    """What a response hook finds as `response.connection`, to send the request again."""

    latest: HttpResponse

    def __init__(self, request: HttpRequest, send: Send, redactor: Redactor) -> None:
        self._request, self._send, self._redactor = request, send, redactor

    def send(self, prepared: Any, **options: Any) -> requests.Response:
        request, method, url = self._request, _text(prepared.method), _text(prepared.url)
        if origin(url) != origin(request.url):
            raise Failure("token", "wasn't sent: the auth object changed its server", lasting=True)
        headers = {_text(name): _text(value) for name, value in prepared.headers.items()}
        self._mask_additions(headers, url)
        body = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
        signed = replace(request, method=method, url=url, headers=headers, body=body)
        self.latest = ours = self._send(signed)
        self._request = replace(request, in_handshake=True)
        response = requests.Response()
        response.status_code, response.reason, response.url = ours.status, ours.reason, url
        response.headers.update(ours.headers)
        shown = ours.file is not request.sink and ours.size <= 8 * MIB
        content = _Content(ours.content if shown else b"", ours.certificate)
        response.raw = urllib3.HTTPResponse(content, preload_content=False)
        response.request, response.connection = prepared, self  # type: ignore[assignment]
        return response

    def _mask_additions(self, headers: dict[str, str], url: str) -> None:
        """What the object added is a credential, unless its name says that it is something else."""
        before = {*self._request.headers.items(), *params_of(self._request.url)}
        added = [pair for pair in (*headers.items(), *params_of(url)) if pair not in before]
        for name, value in added:
            if not any(word in name.lower() for word in _NOT_CREDENTIALS):
                self._redactor.add_named([("credential", value)], "auth")


class _Content(io.BytesIO):
    """A body, with the server's certificate where NTLM and Kerberos objects look for it.

    They need it for channel binding, and reach through the response for what is usually a socket.
    """

    def __init__(self, content: bytes, certificate: bytes | None) -> None:
        super().__init__(content)
        sock = SimpleNamespace(getpeercert=lambda binary_form: certificate) if certificate else None
        self.fp = SimpleNamespace(raw=SimpleNamespace(_sock=sock))


def _adopt(theirs: requests.Response, ours: HttpResponse, request: HttpRequest) -> HttpResponse:
    """The response that a hook fetched by its own means, in place of ours."""
    ours.close()
    has_data = 200 <= theirs.status_code < 300
    file = request.sink if request.sink is not None and has_data else io.BytesIO()
    file.seek(0)
    file.truncate()
    size = file.write(theirs.content)
    file.seek(0)
    status, reason = theirs.status_code, theirs.reason or ""
    headers = Headers(theirs.headers.items())
    return replace(ours, status=status, reason=reason, headers=headers, file=file, size=size)


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
