"""A request as bytes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from rest_connector.errors import ConfigError
from rest_connector.http.body import MIB
from rest_connector.http.connect import ascii_host
from rest_connector.http.models import HttpRequest
from rest_connector.urls import Origin, escape

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNFIT_FOR_TARGET = re.compile(r"[^!-~]")
_TARGET = re.compile(r"[^:]*://[^/?#]*([^#]*)")
_FRAMING = ("content-length", "transfer-encoding")


def pieces_of(
    request: HttpRequest, server: Origin, for_proxy: Mapping[str, str] | None
) -> Iterator[bytes | memoryview]:
    """The head, with a small body joined to it, and then the body a MiB at a time.

    `for_proxy` holds the headers for a proxy that forwards the request itself.
    """
    body = request.body
    if not isinstance(body, Path):
        head = _head(request, server, for_proxy, None if body is None else len(body))
        if body is None or len(body) <= 64 * 1024:
            yield head + (body or b"")
        else:
            yield head
            yield from (memoryview(body)[at : at + MIB] for at in range(0, len(body), MIB))
        return
    try:
        with body.open("rb") as file:
            left = body.stat().st_size
            yield _head(request, server, for_proxy, left)
            while left and (piece := file.read(min(left, MIB))):
                left -= len(piece)
                yield piece
    except OSError as error:
        raise ConfigError(f"The file {body} can't be read: {error.strerror}.") from None
    if left:
        raise ConfigError(f"The file {body} shrank while it was being sent.")


def _head(
    request: HttpRequest, server: Origin, for_proxy: Mapping[str, str] | None, length: int | None
) -> bytes:
    scheme, host, port = server
    host = f"[{host}]" if ":" in host else ascii_host(host)
    if port != (443 if scheme == "https" else 80):
        host = f"{host}:{port}"
    found = _TARGET.match(request.url)
    target = found[1] if found and found[1].startswith("/") else f"/{found[1] if found else ''}"
    if _UNFIT_FOR_TARGET.search(target):
        target = escape(target)
    if for_proxy is not None:
        target = f"{scheme}://{host}{target}"
    if not _TOKEN.fullmatch(request.method):
        raise ConfigError(f"{request.method!r} isn't an HTTP method.")
    lines = {"host": f"Host: {host}", "accept-encoding": "Accept-Encoding: gzip, deflate"}
    for name, value in (*request.headers.items(), *(for_proxy or {}).items()):
        if not _TOKEN.fullmatch(name):
            raise ConfigError("A header's name has a character that a name can't hold.")
        if _CONTROL.search(value):
            raise ConfigError(f"The value for {name} has a line break or a control character.")
        if name.lower() not in _FRAMING:
            lines[name.lower()] = f"{name}: {value}"
    if length is not None or request.method in ("POST", "PUT", "PATCH"):
        lines["content-length"] = f"Content-Length: {length or 0}"
    head = "\r\n".join([f"{request.method} {target} HTTP/1.1", *lines.values(), "", ""])
    return head.encode(errors="surrogateescape")
