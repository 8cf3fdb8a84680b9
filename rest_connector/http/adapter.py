"""Our subclass of requests' HTTPAdapter, and what its results and errors become.

`responses` replaces HTTPAdapter.send, and vcrpy replaces urllib3's connection classes. Under
either, the code of exchange.py doesn't run, so nothing here may depend on it.
"""

import contextlib
import functools
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import requests
import urllib3
from requests import PreparedRequest
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3 import exceptions
from urllib3.util import SKIP_HEADER

from rest_connector.config.secret_fields import proxy_authorization
from rest_connector.errors import ConfigError
from rest_connector.http.body import ACCEPT_ENCODING, MIB, IncomingBody, read_body
from rest_connector.http.cancel import cancelled
from rest_connector.http.connect import Connector, authority
from rest_connector.http.exchange import CURRENT, Exchange, KeepAlive, TrackedConnection
from rest_connector.http.models import Failure, Headers, HttpRequest, HttpResponse
from rest_connector.http.transport import Attempt, StaleConnection
from rest_connector.secrets.redact import MASK
from rest_connector.urls import Origin, escape, origin

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNFIT_FOR_TARGET = re.compile(r"[^!-~]")
_BEFORE_TARGET = re.compile(r"^[^:]*://[^/?#]*/?")
_FRAMING = ("content-length", "transfer-encoding")
_FORM = "application/x-www-form-urlencoded"


class Adapter(HTTPAdapter):
    def __init__(self, connector: Connector, pool_size: int) -> None:
        super().__init__(pool_maxsize=pool_size)
        _track_pools(self.poolmanager)
        self._connector = connector
        self._pools: dict[Origin, Any] = {}
        self._keep_alive: dict[Origin, KeepAlive] = defaultdict(KeepAlive)

    def fetch(self, attempt: Attempt) -> HttpResponse:
        """Raises Failure, or StaleConnection if the request can safely be sent again at once."""
        started, request = time.monotonic(), attempt.request
        server = origin(request.url)
        if server[0] not in ("http", "https") or not server[1]:
            raise _unusable_url()
        exchange = Exchange(attempt, self._connector, server, self._keep_alive[server])
        reset = CURRENT.set(exchange)
        try:
            with prepare(request, server) as prepared, self._send(prepared, exchange) as received:
                status, headers = received.status_code, Headers(received.raw.headers.items())
                body = _body_of(received, headers, exchange)
                file, size = read_body(attempt, status, body, self._connector.network)
        finally:
            exchange.release()
            CURRENT.reset(reset)
        reason, elapsed = received.reason or "", time.monotonic() - started
        response = HttpResponse(status, reason, request.url, headers, elapsed, request, file, size)
        response.certificate = exchange.certificate
        return response

    def _send(self, prepared: PreparedRequest, exchange: Exchange) -> requests.Response:
        network, proxy = self._connector.network, self._connector.proxy_for(exchange.server)
        timeout: Any = network.connect_timeout or None, network.timeout or None
        verify, proxies = network.verify_tls, {"all": proxy.url} if proxy else {}
        try:
            response = self.send(
                prepared, stream=True, timeout=timeout, verify=verify, proxies=proxies
            )
        except (OSError, exceptions.HTTPError) as error:
            raise _failure_of(error, exchange) from None
        exchange.note_sent()
        return response

    # The rest are HTTPAdapter's hooks for subclasses.

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        """Remembers each server's pool, since finding it is a good part of a request's cost."""
        server = CURRENT.get().server
        if server not in self._pools:
            self._pools[server] = super().get_connection_with_tls_context(*args, **options)
        return self._pools[server]

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, settings = super().build_connection_pool_key_attributes(*args, **options)
        if (server := CURRENT.get().server)[0] == "https":
            return host, {**settings, "ssl_context": self._connector.context_for(server)}
        return host, settings

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """The pool's SSL context has the TLS settings. requests would add its own authorities."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.startswith("https:"):
            options["proxy_ssl_context"] = self._connector.context_for(origin(proxy))
        return _track_pools(super().proxy_manager_for(proxy, **options))

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        authorization = proxy_authorization(proxy, self._connector.redactor)
        return {"Proxy-Authorization": authorization} if authorization else {}

    def request_url(self, request: PreparedRequest, proxies: Any) -> str:
        """As given. requests would drop an empty query, and join leading slashes."""
        url = str(request.url)
        forwarded = proxies and url.startswith("http:") and proxies["all"].startswith("http")
        return url if forwarded else url[url.index("/", len("https://")) :]

    def build_response(self, req: PreparedRequest, resp: Any) -> requests.Response:
        """As requests builds it, but with no cookies parsed."""
        response = requests.Response()
        response.status_code, response.reason = resp.status, resp.reason
        response.headers, response.raw = resp.headers, resp
        response.url, response.request = str(req.url), req
        return response

    def close(self) -> None:
        # Clearing urllib3's managers leaves their sockets to the garbage collector.
        for pool in list(self._pools.values()):
            pool.close()
        super().close()


class _TrackedPool:
    """Mixed into each of urllib3's pool classes, to give it our connection class."""

    @property
    def ConnectionCls(self) -> type:
        # Looked up each time, since vcrpy swaps it while a cassette is in use.
        usual: type = super().ConnectionCls  # type: ignore[misc]
        return _mixed(TrackedConnection, usual) if usual.__module__.startswith("urllib3") else usual

    def urlopen(self, method: str, url: str, **options: Any) -> Any:
        """urllib3 logs the URL and rewrites its escapes, so it gets a placeholder."""
        if issubclass(self.ConnectionCls, TrackedConnection):
            CURRENT.get().target = url
            url = f"/{MASK}" if url.startswith("/") else f"http://{MASK}/"
        return super().urlopen(method, url, **options)  # type: ignore[misc]


@functools.cache
def _mixed(mixin: type, base: type) -> type:
    return base if issubclass(base, mixin) else type(base.__name__, (mixin, base), {})


def _track_pools(manager: Any) -> Any:
    classes = manager.pool_classes_by_scheme
    manager.pool_classes_by_scheme = {
        scheme: _mixed(_TrackedPool, pool) for scheme, pool in classes.items()
    }
    return manager


def _failure_of(error: BaseException, exchange: Exchange) -> Exception:
    """For what our connection class didn't raise itself: mostly the errors of mocks."""
    cause = next((part for part in error.args if isinstance(part, Exception)), error)
    # The text of urllib3's MaxRetryError quotes the URL.
    cause = cause.reason or cause if isinstance(cause, exceptions.MaxRetryError) else cause
    if isinstance(cause, exceptions.ClosedPoolError):
        return StaleConnection()
    if isinstance(error, requests.ReadTimeout):
        return exchange.failure(TimeoutError())
    if isinstance(error, requests.exceptions.InvalidHeader):
        return Failure("protocol", "got a response with two different lengths", sent=True)
    if exchange.is_unsent or isinstance(error, ValueError):
        return _unusable_url()
    said = str(cause).partition("\n")[0] or type(cause).__name__
    if isinstance(cause, exceptions.ConnectTimeoutError | requests.ConnectTimeout):
        return Failure("connect", f"failed while connecting ({said})")
    return Failure("cut", f"failed ({said})", sent=True)


def _unusable_url() -> Failure:
    return Failure("protocol", "has a URL that can't be used", lasting=True)


def _body_of(response: requests.Response, headers: Headers, exchange: Exchange) -> IncomingBody:
    raw = response.raw
    if not isinstance(raw, urllib3.HTTPResponse):
        # vcrpy's. It holds the body already decompressed, whatever the headers say.
        return IncomingBody([response.content], "", None, exchange.extend_deadline)
    raw.decode_content = False
    length = raw.length_remaining
    labels = (headers.get(name, "") for name in ("content-encoding", "transfer-encoding"))
    encoding = ",".join(filter(None, labels)) if length != 0 else ""
    return IncomingBody(_read_pieces(raw, exchange), encoding, length, exchange.extend_deadline)


def _read_pieces(raw: urllib3.HTTPResponse, exchange: Exchange) -> Iterator[bytes]:
    try:
        while piece := raw.read1(MIB // 4):
            yield piece
            if raw.length_remaining == 0:
                break
    except exceptions.ReadTimeoutError:
        what = f"timed out: less than 1 MiB of the body came in {exchange.timeout:g} s"
        raise Failure("timeout", what, "Raise `timeout` for a slow server.", sent=True) from None
    except (exceptions.HTTPError, ValueError):
        early = f" {raw.length_remaining:,} bytes early" if raw.length_remaining else ""
        raise Failure("cut", f"returned a body that is cut off{early}", sent=True) from None
    # Cancelling shuts the socket down, which looks like the end of a body that has no length.
    if exchange.ended and exchange.cancel.is_cancelled:
        raise cancelled(sent=True)


@contextlib.contextmanager
def prepare(request: HttpRequest, server: Origin) -> Iterator[PreparedRequest]:
    """Checks the request. A body that is a file stays open for the block."""
    # `PreparedRequest.prepare` isn't used, since it rewrites the URL's escapes and dot segments.
    if not _TOKEN.fullmatch(request.method):
        raise ConfigError(f"{request.method!r} isn't an HTTP method.")
    scheme, host, port = server
    host = authority(host, None if port == (443 if scheme == "https" else 80) else port)
    target = _BEFORE_TARGET.sub("/", request.url).partition("#")[0]
    target = escape(target) if _UNFIT_FOR_TARGET.search(target) else target
    prepared: Any = PreparedRequest()
    prepared.method, prepared.url = request.method, f"{scheme}://{host}{target}"
    prepared.headers = _headers_of(request, host)
    if isinstance(request.body, Path):
        with _reading(request.body):
            file = request.body.open("rb")
        with file:
            prepared.body = _FileBody(request.body, file)
            prepared.headers["Content-Length"] = str(prepared.body.left)
            yield prepared
    else:
        prepared.body = request.body
        if request.body is not None:
            prepared.headers["Content-Length"] = str(len(request.body))
            # requests gives a form as text, and the matchers of `responses` expect that.
            if prepared.headers.get("Content-Type") == _FORM and request.body.isascii():
                prepared.body = request.body.decode()
        yield prepared


def _headers_of(request: HttpRequest, host: str) -> CaseInsensitiveDict[str | bytes]:
    headers: CaseInsensitiveDict[str | bytes] = CaseInsensitiveDict()
    headers["Host"], headers["Accept-Encoding"] = host, ACCEPT_ENCODING
    headers["User-Agent"] = SKIP_HEADER
    for name, value in request.headers.items():
        if not _TOKEN.fullmatch(name):
            raise ConfigError("A header's name has a character that a name can't hold.")
        if _CONTROL.search(value):
            raise ConfigError(f"The value for {name} has a line break or a control character.")
        if name.lower() not in _FRAMING:
            # http.client would encode text as Latin-1.
            headers[name] = value if value.isascii() else value.encode(errors="surrogateescape")
    return headers


class _FileBody:
    """Gives exactly as many bytes as the file had when Content-Length was set."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        self.left = os.fstat(file.fileno()).st_size

    def read(self, size: int = -1) -> bytes:
        with _reading(self._path):
            piece = self._file.read(self.left if size < 0 else min(size, self.left))
        if self.left and not piece:
            raise ConfigError(f"The file {self._path} shrank while it was being sent.")
        self.left -= len(piece)
        return piece


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"The file {path} can't be read: {error.strerror}.") from None
