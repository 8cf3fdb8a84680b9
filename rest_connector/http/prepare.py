"""Checks a request, and turns it into requests' PreparedRequest.

`PreparedRequest.prepare` isn't used, since it rewrites the URL's escapes and dot segments.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict
from urllib3.util import SKIP_HEADER

from rest_connector.errors import ConfigError
from rest_connector.http.compression import ACCEPT_ENCODING
from rest_connector.http.connect import authority
from rest_connector.http.models import HttpRequest
from rest_connector.urls import Origin, escape

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNFIT_FOR_TARGET = re.compile(r"[^!-~]")
_BEFORE_TARGET = re.compile(r"^[^:]*://[^/?#]*/?")
_FRAMING = ("content-length", "transfer-encoding")


@contextlib.contextmanager
def prepare(request: HttpRequest, server: Origin) -> Iterator[PreparedRequest]:
    """A body that is a file stays open for the block."""
    if not _TOKEN.fullmatch(request.method):
        raise ConfigError(f"{request.method!r} isn't an HTTP method.")
    scheme, host, port = server
    host = authority(host, None if port == (443 if scheme == "https" else 80) else port)
    target = _BEFORE_TARGET.sub("/", request.url).partition("#")[0]
    prepared: Any = PreparedRequest()
    prepared.method = request.method
    prepared.url = (
        f"{scheme}://{host}{escape(target) if _UNFIT_FOR_TARGET.search(target) else target}"
    )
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
