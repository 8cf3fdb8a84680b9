"""Lets any requests auth object sign a request, and answer a challenge as Digest does."""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import requests
import urllib3

from rest_connector.errors import AuthError, RestConnectorError
from rest_connector.http.auth.static import Credentials, Send, with_header
from rest_connector.http.body import MIB
from rest_connector.http.failures import Failure, of_kind
from rest_connector.http.models import Headers, HttpRequest, HttpResponse
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.urls import origin, params_of


class ObjectCredentials(Credentials):
    def __init__(self, auth: Callable[..., Any], redactor: Redactor) -> None:
        self._auth, self._redactor = auth, redactor

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        with self._translated(sent=False):
            prepared = requests.PreparedRequest()
            prepared.prepare(request.method, request.url, dict(request.headers))
            body = request.body.read_bytes() if isinstance(request.body, Path) else request.body
            prepared.url, prepared.body = request.url, body
            if body is not None:
                prepared.headers["Content-Length"] = str(len(body))
            prepared = self._auth(prepared) or prepared
        adapter = _Adapter(request, send, self._redactor)
        answer = adapter.send(prepared)
        # A hook may send the request again by its own means, so its failure leaves a doubt.
        with self._translated(sent=True):
            for hook in prepared.hooks["response"]:
                answer = changed if (changed := hook(answer)) is not None else answer
            if not isinstance(getattr(answer, "connection", None), _Adapter):
                return _taken_over(answer, adapter.latest, request)
        return adapter.latest

    def preview(self, request: HttpRequest) -> HttpRequest:
        return with_header(request, "Authorization", MASK)

    @contextlib.contextmanager
    def _translated(self, *, sent: bool) -> Iterator[None]:
        try:
            yield
        except (Failure, RestConnectorError):
            raise
        except Exception as error:
            said = self._redactor.text(f"{type(error).__name__}: {error}")
            message = f"The auth object ({type(self._auth).__name__}) failed with {said}"
            raise of_kind("token", AuthError(message, sent=sent)) from None


class _Adapter:
    """What a response hook finds as `response.connection`, to send the request again."""

    latest: HttpResponse

    def __init__(self, request: HttpRequest, send: Send, redactor: Redactor) -> None:
        self._request, self._send, self._redactor = request, send, redactor

    def send(self, prepared: Any, **options: Any) -> requests.Response:
        request = self._request
        url = _text(prepared.url)
        if origin(url) != origin(request.url):
            raise Failure("token", "wasn't sent: the auth object changed its server", lasting=True)
        headers = {_text(name): _text(value) for name, value in prepared.headers.items()}
        self._learn(headers, url)
        body = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
        signed = replace(
            request, method=_text(prepared.method), url=url, headers=headers, body=body
        )
        self.latest = response = self._send(signed)
        answer = requests.Response()
        answer.status_code, answer.reason, answer.url = response.status, response.reason, url
        answer.headers.update(response.headers)
        shown = response.file is not request.sink and response.size <= 8 * MIB
        content = io.BytesIO(response.content if shown else b"")
        answer.raw = urllib3.HTTPResponse(content, preload_content=False)
        answer.request = prepared
        answer.connection = self  # type: ignore[assignment]
        return answer

    def _learn(self, headers: dict[str, str], url: str) -> None:
        """What the object added is a credential, whatever its name, unless it is a time or size."""
        before = {*self._request.headers.items(), *params_of(self._request.url)}
        added = [pair for pair in (*headers.items(), *params_of(url)) if pair not in before]
        for name, value in added:
            if not any(word in name.lower() for word in ("content-", "date", "time", "host")):
                self._redactor.add_named([("credential", value)], "sign-in")


def _taken_over(
    answer: requests.Response, ours: HttpResponse, request: HttpRequest
) -> HttpResponse:
    """The response that a hook fetched by its own means, in place of ours."""
    ours.close()
    has_data = 200 <= answer.status_code < 300
    file = request.sink if request.sink is not None and has_data else io.BytesIO()
    file.seek(0)
    file.truncate()
    size = file.write(answer.content)
    file.seek(0)
    status, reason, headers = answer.status_code, answer.reason or "", answer.headers.items()
    return replace(
        ours, status=status, reason=reason, headers=Headers(headers), file=file, size=size
    )


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
