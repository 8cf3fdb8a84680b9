"""The body of a single request. What a call gives is data: no placeholder in it is filled."""

import mimetypes
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rest_connector import exact_json
from rest_connector.errors import ConfigError, ParseError
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import parse_field, parse_params
from rest_connector.templates.bodies import CONTENT_TYPES, render_body
from rest_connector.templates.placeholders import Values, fill
from rest_connector.urls import encode_params

BODY_TYPES = ("json", "form", "multipart", "text", "xml", "file")

_CONTENT_TYPES = CONTENT_TYPES | {
    "text": "text/plain; charset=utf-8",
    "file": "application/octet-stream",
}
_ENCODED_FORM = re.compile(r"[^\s&=]+=[^\s&]*(&[^\s&=]+=[^\s&]*)+")


class Payload(NamedTuple):
    content: bytes | Path
    content_type: str


def connection_payload(body: Any, request_format: str, values: Values) -> Payload:
    """The connection's `body` field, with its placeholders filled."""
    if request_format != "multipart":
        return Payload(render_body(body, request_format, values), _CONTENT_TYPES[request_format])
    parts = [(n, fill(v, values) if isinstance(v, str) else v) for n, v in _entries(body)]
    return _from_data(parts, "multipart")


def call_payload(
    body: Any, body_type: str | None, request_format: str | None, content_type: str
) -> Payload:
    """`request_format` and `content_type` are empty unless the user set them."""
    kind = body_type and str(body_type).strip().lower()
    if kind and kind not in BODY_TYPES:
        raise ConfigError.of_field(
            "body_type", f"must be {listed(BODY_TYPES)}", nearest(kind, BODY_TYPES).strip()
        )
    is_file = _is_file(body) or isinstance(body, bytes | bytearray)
    if kind == "file" or (is_file and kind != "multipart"):
        return _from_file(body, kind or "file")
    if isinstance(body, str):
        return _from_text(
            body,
            kind or request_format or ("text" if content_type else _type_of_text(body)),
            content_type,
        )
    return _from_data(body, kind or request_format or _type_of_data(body, content_type))


def _type_of_text(text: str) -> str:
    start = text.lstrip()[:1]
    return "json" if start in ("{", "[") else "xml" if start == "<" else "text"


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
            raise ConfigError(
                f"body must be text to be sent as {kind}.", hint="Or set `body_type`."
            )
        convert = values.plain if kind == "form" else _part
        rows = [{str(name): convert(value)} for name, value in _entries(body)]
    except values.Unsendable as problem:
        raise ConfigError(f"A value in body {problem.problem}.") from None
    fields = [field for row in rows for field in flat_rows.fields_of(row, omit_nulls=True)]
    if kind == "multipart":
        return Payload(*flat_rows.multipart(fields, flat_rows.read_upload))
    return Payload(encode_params((n, str(v)) for n, v in fields).encode(), _CONTENT_TYPES[kind])


def _part(value: Any) -> Any:
    from rest_connector.write.serialize.values import plain_or_upload

    if _is_named_file(value):
        value = dict(zip(("filename", "file", "content_type"), value, strict=False))
    return plain_or_upload(value)


def _entries(body: Any) -> list[tuple[str, Any]]:
    if isinstance(body, Mapping):
        return list(body.items())
    is_pairs = isinstance(body, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in body
    )
    if is_pairs:
        return list(body)
    return [(name, value or "") for name, value in parse_field("body", parse_params, body)]
