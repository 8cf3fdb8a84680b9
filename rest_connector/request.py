"""One request, built from a connection's fields and a call's arguments, and its response.

What a call gives is data: no placeholder in it is filled.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import email.utils
import io
import mimetypes
import os
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import msgspec

from rest_connector import exact_json, urls
from rest_connector.config import EndpointFields, ResponseFields, Settings
from rest_connector.errors import ConfigError, ParseError
from rest_connector.http import HttpRequest, HttpResponse, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import override_params, parse_field, parse_headers, parse_params
from rest_connector.paths import header_name
from rest_connector.secrets.detect import named_values
from rest_connector.secrets.redact import Redactor
from rest_connector.templates import CONTENT_TYPES, Values, fill, names_in, render_body
from rest_connector.urls import encode_params

if TYPE_CHECKING:
    from rest_connector.formats import Document

_DATA_TYPE = re.compile(r"(?!.*html).*(json|[/+]xml$|csv|tab-separated)")
_UNSPECIFIC_TYPE = re.compile("|text/(plain|html)|application/(octet-stream|javascript)")
_DATA_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[<]")
_CONDITIONS = {"if-none-match", "if-modified-since"}
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")
BODY_TYPES = ("json", "form", "multipart", "text", "xml", "file")
_CONTENT_TYPES = CONTENT_TYPES | {
    "text": "text/plain; charset=utf-8",
    "file": "application/octet-stream",
}
_TYPE_BY_START = {"{": "json", "[": "json", "<": "xml"}
_ENCODED_FORM = re.compile(r"[^\s&=]+=[^\s&]*(&[^\s&=]+=[^\s&]*)+")


class Response:
    """A server's response. `url` has its secrets masked, and `elapsed` is in seconds."""

    def __init__(
        self, response: HttpResponse, elapsed: float, parsing: ResponseFields, redactor: Redactor
    ) -> None:
        self.status_code: int = response.status
        self.reason: str = redactor.text(response.reason)
        self.url: str = redactor.url(response.url)
        self.headers: Mapping[str, str] = response.headers
        self.content: bytes = response.content
        self.elapsed: float = elapsed
        self._method, self._parsing, self._redactor = response.request.method, parsing, redactor
        self._content_type = self.headers.get("content-type", "")

    @property
    def not_modified(self) -> bool:
        return self.status_code == 304

    @cached_property
    def text(self) -> str:
        """The content in the encoding that it declares. Bytes that don't fit raise ParseError."""
        from rest_connector.formats import decode

        with self._error_context():
            return decode(self.content, self._content_type, self._parsing.response_encoding)

    @cached_property
    def body(self) -> Any:
        """JSON, XML, CSV and JSON Lines as plain data; else text or bytes; None when empty."""
        if not self.content:
            return None
        media_type = self._content_type.partition(";")[0].strip().lower()
        if self._parsing.response_format != "auto" or _DATA_TYPE.match(media_type):
            with self._error_context():
                return self._document.value()
        if _UNSPECIFIC_TYPE.fullmatch(media_type) and _DATA_START.match(self.content):
            with contextlib.suppress(ParseError):
                return self._document.value()
        is_text = media_type.startswith("text/") or "html" in media_type
        return self.text if is_text or "charset=" in self._content_type.lower() else self.content

    def get(self, path: str, default: Any = None) -> Any:
        """The value at a path, such as data.0.id, ./item@id or header:ETag."""
        path = str(path)
        if (header := header_name(path)) is not None:
            return self.headers.get(header, default)
        if path == ".":
            return self.body
        if not isinstance(self.body, dict | list):
            return default
        from rest_connector.paths.json_path import lookup

        with self._error_context():
            if self._document.format == "xml":
                return self._document.get(path, default)
        return lookup(self.body, path, default)

    def __repr__(self) -> str:
        return f"<Response {self.status_code} to {self._method} {self.url}>"

    @cached_property
    def _document(self) -> Document:
        from rest_connector.formats import parse

        return parse(io.BytesIO(self.content), self._content_type, self._parsing)

    @contextlib.contextmanager
    def _error_context(self) -> Iterator[None]:
        try:
            yield
        except ParseError as error:
            start = self._redactor.text(self.content.decode(errors="replace"))[:200]
            error.at(f"{self._method} {self.url}", repr(start)).redact(self._redactor.text)
            raise error from None


def request(
    settings: Settings, session: Session, method: str | None, path: str | None, **arguments: Any
) -> Response:
    with session.operation() as operation:
        outgoing = build_request(settings, session, Call(method, path, **arguments))
        conditional = not _CONDITIONS.isdisjoint(map(str.lower, outgoing.headers))
        started = time.monotonic()
        with contextlib.closing(operation.send(outgoing)) as response:
            if not (conditional and response.status == 304):
                operation.check(response)
            elapsed = time.monotonic() - started
            return Response(response, elapsed, settings.parsing, session.redactor)


@dataclass(frozen=True, repr=False)
class Call:
    """The arguments of `Connection.request`."""

    method: str | None = None
    path: str | None = None
    params: Any = None
    headers: Any = None
    body: Any = None
    body_type: str | None = None
    if_none_match: str | None = None
    if_modified_since: Any = None


def build_request(settings: Settings, session: Session, call: Call) -> HttpRequest:
    own, sending = settings.endpoint, settings.sending
    method = call.method or own.method
    if not isinstance(method, str) or not re.fullmatch(r"[A-Za-z][A-Za-z_-]*", method.strip()):
        hint = "It comes first: request('GET', path)."
        raise ConfigError("method must be a word such as GET.", hint=hint)
    method = method.strip().upper()
    given = parse_field("headers", parse_headers, call.headers or ()) + _conditions(call)
    fields = _fields_in_force(own, call, method, {name.lower() for name, _ in given})
    endpoint = Endpoint(fields, settings.parsing.response_format, session.secret)
    headers = {name.lower(): (name, text) for name, text in (*endpoint.headers({}).items(), *given)}

    payload: Payload | None = None
    content_type = headers.get("content-type", ("", ""))[1]
    if call.body is not None:
        usual = sending.request_format if "request_format" in settings.given else None
        payload = _call_payload(call.body, call.body_type, usual, content_type)
        session.redactor.add_named(named_values(call.body), "request")
    elif fields.body is not None:
        payload = _connection_payload(fields.body, sending.request_format, endpoint.values({}))
    if payload and "content-type" not in {name.lower() for name, _ in own.headers + given}:
        headers["content-type"] = "Content-Type", payload.content_type
    elif payload and "boundary=" in payload.content_type:
        # The user can't know the boundary, and the body can't be read without it.
        media_type = content_type.partition(";")[0] or "multipart/form-data"
        boundary = payload.content_type.split(";")[1]
        headers["content-type"] = "Content-Type", f"{media_type};{boundary}"

    key_name = None if method in _SAFE_METHODS else sending.idempotency_header
    if key_name:
        headers.setdefault(key_name.lower(), (key_name, str(uuid.uuid4())))
    return HttpRequest(
        method,
        _url(endpoint, call),
        {name: text for name, text in headers.values() if text},
        payload.content if payload else None,
        read=method in _SAFE_METHODS,
        poll=False,
        idempotent=True if key_name and headers[key_name.lower()][1] else None,
    )


def _fields_in_force(
    own: EndpointFields, call: Call, method: str, headers: set[str]
) -> EndpointFields:
    """The fields without those that the call replaces, whose placeholders need no value."""
    same_request = call.path is None and call.body is None and method == own.method
    kept = parse_field("params", partial(override_params, own.query_params), call.params or ())
    return dataclasses.replace(
        own,
        resource_path=own.resource_path if call.path is None else "",
        query_params=kept[: len(kept) - len(parse_params(call.params or ()))],
        headers=tuple(pair for pair in own.headers if pair[0].lower() not in headers),
        body=own.body if same_request and "rows" not in names_in(own.body) else None,
    )


def _url(endpoint: Endpoint, call: Call) -> str:
    """The call's parameters beat the path's, and those beat the connection's."""
    url = endpoint.location({}) if call.path is None else _resolve_path(endpoint.fields, call.path)
    given = parse_params(call.params or ())
    url = urls.drop_params(url, lambda name, _: name in dict(given))
    in_path = dict(urls.params_of(url))
    return urls.add_params(url, [*(p for p in endpoint.params({}) if p[0] not in in_path), *given])


def _resolve_path(fields: EndpointFields, path: Any) -> str:
    if not isinstance(path, str):
        raise ConfigError(f"path must be text, not {type(path).__name__}.")
    if re.search(r"[\ud800-\udfff]", path):
        raise ConfigError("path holds text that isn't valid Unicode.")
    if re.match(r"\s*[a-z][a-z0-9+.-]*://", path, re.I):
        url = urls.resolve(fields.base_url, path)
        if urls.origin(url) != urls.origin(fields.base_url):
            raise ConfigError(
                "path is a URL on another server than base_url's, where this connection's "
                "credentials don't go.",
                hint="Make a Connection for that server.",
            )
        return url
    route, separator, query = path.strip().partition("#")[0].partition("?")
    if ".." in map(unquote, route.split("/")):
        raise ConfigError("path must not climb out of base_url with '..'.")
    return urls.join(fields.base_url, route) + separator + urls.escape(query)


def _conditions(call: Call) -> tuple[tuple[str, str], ...]:
    since = _http_date(call.if_modified_since) if call.if_modified_since else None
    conditions = {"If-None-Match": call.if_none_match or None, "If-Modified-Since": since}
    return parse_field("A condition", parse_headers, conditions)


def _http_date(moment: Any) -> str:
    """A time without a zone is taken as UTC. A Last-Modified value goes back as it came."""
    try:
        if isinstance(moment, str) and email.utils.parsedate(moment):
            return moment
        if isinstance(moment, int | float):
            return email.utils.formatdate(moment, usegmt=True)
        exact = datetime.datetime.fromisoformat(str(moment).strip())
        instant = exact.replace(tzinfo=exact.tzinfo or datetime.UTC).astimezone(datetime.UTC)
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            "if_modified_since must be a datetime, an ISO 8601 time or a Last-Modified value."
        ) from None
    return email.utils.format_datetime(instant, usegmt=True)


class Payload(NamedTuple):
    content: bytes | Path
    content_type: str


def _connection_payload(body: Any, request_format: str, values: Values) -> Payload:
    """The connection's `body` field, with its placeholders filled."""
    if request_format != "multipart":
        return Payload(render_body(body, request_format, values), _CONTENT_TYPES[request_format])
    parts = [(n, fill(v, values) if isinstance(v, str) else v) for n, v in _entries(body)]
    return _from_data(parts, "multipart")


def _call_payload(
    body: Any, body_type: str | None, request_format: str | None, content_type: str
) -> Payload:
    """`request_format` and `content_type` are empty unless the user set them."""
    kind = body_type and str(body_type).strip().lower()
    if kind and kind not in BODY_TYPES:
        hint = nearest(kind, BODY_TYPES).strip()
        raise ConfigError.of_field("body_type", f"must be {listed(BODY_TYPES)}", hint)
    is_file = _is_file(body) or isinstance(body, bytes | bytearray)
    if kind == "file" or (is_file and kind != "multipart"):
        return _from_file(body, kind or "file")
    if isinstance(body, str):
        guessed = "text" if content_type else _TYPE_BY_START.get(body.lstrip()[:1], "text")
        return _from_text(body, kind or request_format or guessed, content_type)
    return _from_data(body, kind or request_format or _type_of_data(body, content_type))


def _type_of_data(body: Any, content_type: str) -> str:
    values = body.values() if isinstance(body, Mapping) else ()
    has_file = any(_is_file(value) or _is_named_file(value) for value in values)
    if has_file or "multipart/" in content_type.lower():
        return "multipart"
    return "form" if "x-www-form-urlencoded" in content_type.lower() else "json"


def _is_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or hasattr(value, "read")


def _is_named_file(value: Any) -> bool:
    """(filename, file) or (filename, file, content_type), as requests and httpx take one."""
    if not (isinstance(value, tuple) and len(value) in (2, 3) and isinstance(value[0], str)):
        return False
    return _is_file(value[1]) or isinstance(value[1], bytes)


def _from_file(body: Any, kind: str) -> Payload:
    name = body if isinstance(body, str | os.PathLike) else getattr(body, "name", "")
    guessed, compression = mimetypes.guess_type(str(name)) if kind == "file" else (None, None)
    content_type = guessed if guessed and not compression else _CONTENT_TYPES[kind]
    if isinstance(body, bytes | bytearray):
        return Payload(bytes(body), content_type)
    if not isinstance(body, str | os.PathLike) and not hasattr(body, "read"):
        raise ConfigError("body must be a path, bytes or an open file when body_type is file.")
    try:
        if isinstance(body, str | os.PathLike):
            path = Path(os.path.expanduser(body))
            with path.open("rb") as file:
                # A pipe has no length, and can't be read again for a retry.
                return Payload(path if path.is_file() else file.read(), content_type)
        content = body.read()
        return Payload(content.encode() if isinstance(content, str) else content, content_type)
    except (OSError, ValueError) as problem:
        why = getattr(problem, "strerror", None) or "it is closed or isn't a file"
        raise ConfigError(f"The file {printable(str(name)[:200])} can't be read: {why}.") from None


def _from_text(text: str, kind: str, content_type: str) -> Payload:
    from rest_connector.formats.encoding import declared_encoding

    if kind == "multipart" or (kind == "form" and not _ENCODED_FORM.fullmatch(text)):
        return _from_data(text, kind)
    try:
        encoding = declared_encoding(text[:200].encode(), content_type, "auto")
        content = text.encode(encoding)
        if kind == "json":
            msgspec.json.decode(text, type=msgspec.Raw)
    except (ParseError, UnicodeError):
        raise ConfigError("body can't be written in the encoding that it declares.") from None
    except (msgspec.DecodeError, RecursionError) as problem:
        raise ConfigError(
            f"body isn't JSON ({problem}).", hint="Fix it, or set `body_type`."
        ) from None
    default = _CONTENT_TYPES[kind]
    return Payload(content, default if encoding == "utf-8" else default.partition(";")[0])


def _from_data(body: Any, kind: str) -> Payload:
    from rest_connector.write.serialize import flat_rows, values

    try:
        if kind == "json":
            return Payload(exact_json.encode(values.plain(body)), _CONTENT_TYPES[kind])
        if kind not in ("form", "multipart"):
            raise ConfigError(f"body must be text to be sent as {kind}.", hint="Set `body_type`.")
        convert = values.plain if kind == "form" else values.plain_or_upload
        rows = []
        for name, value in _entries(body):
            if kind == "multipart" and _is_named_file(value):
                value = dict(zip(("filename", "file", "content_type"), value, strict=False))
            rows.append({str(name): convert(value)})
    except values.Unsendable as problem:
        raise problem.to_error("A value in body") from None
    fields = [field for row in rows for field in flat_rows.fields_of(row, omit_nulls=True)]
    if kind == "multipart":
        return Payload(*flat_rows.multipart(fields, flat_rows.read_upload))
    return Payload(encode_params((n, str(v)) for n, v in fields).encode(), _CONTENT_TYPES[kind])


def _entries(body: Any) -> list[tuple[str, Any]]:
    if isinstance(body, Mapping):
        return list(body.items())
    is_list = isinstance(body, list | tuple)
    if is_list and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in body):
        return list(body)
    return [(name, value or "") for name, value in parse_field("body", parse_params, body)]
