"""The body of a single request. What a call gives is data: no placeholder in it is filled."""

import mimetypes
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rest_connector.errors import ConfigError, ParseError
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import parse_params
from rest_connector.templates.bodies import CONTENT_TYPES, render_body
from rest_connector.templates.placeholders import Values, fill
from rest_connector.urls import encode_params

BODY_TYPES = ("json", "form", "multipart", "text", "xml", "file")

_LABELS = CONTENT_TYPES | {"text": "text/plain; charset=utf-8", "file": "application/octet-stream"}
_ENCODED_FORM = re.compile(r"[^\s&=]+=[^\s&]*(&[^\s&=]+=[^\s&]*)+")


class Payload(NamedTuple):
    content: bytes | Path
    content_type: str


def own_payload(body: Any, request_format: str, values: Values) -> Payload:
    """The connection's `body` field, with its placeholders filled."""
    if request_format != "multipart":
        return Payload(render_body(body, request_format, values), _LABELS[request_format])
    parts = [(n, fill(v, values) if isinstance(v, str) else v) for n, v in _entries(body)]
    return _from_data(parts, "multipart")


def given_payload(body: Any, body_type: str | None, usual: str | None, label: str) -> Payload:
    """`usual` is request_format if it was set, and `label` a Content-Type that the user set."""
    kind = body_type and str(body_type).strip().lower()
    if kind and kind not in BODY_TYPES:
        raise ConfigError(f"body_type must be {listed(BODY_TYPES)}.{nearest(kind, BODY_TYPES)}")
    is_file = _is_file(body) or isinstance(body, bytes | bytearray)
    if kind == "file" or (is_file and kind != "multipart"):
        return _from_file(body, kind or "file")
    if isinstance(body, str):
        return _from_text(body, kind or usual or ("text" if label else _by_start(body)), label)
    return _from_data(body, kind or usual or _by_data(body, label))


def _by_start(text: str) -> str:
    start = text.lstrip()[:1]
    return "json" if start in ("{", "[") else "xml" if start == "<" else "text"


def _by_data(body: Any, label: str) -> str:
    values = body.values() if isinstance(body, Mapping) else ()
    has_file = any(_is_file(value) or _is_named_file(value) for value in values)
    if has_file or "multipart/" in label.lower():
        return "multipart"
    return "form" if "x-www-form-urlencoded" in label.lower() else "json"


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
    label = guessed if guessed and not compression else _LABELS[kind]
    if isinstance(body, bytes | bytearray):
        return Payload(bytes(body), label)
    if not isinstance(body, str | os.PathLike) and not hasattr(body, "read"):
        raise ConfigError("body must be a path, bytes or an open file when body_type is file.")
    try:
        if isinstance(body, str | os.PathLike):
            path = Path(os.path.expanduser(body))
            with path.open("rb") as file:
                # A pipe has no length, and can't be read again for a retry.
                return Payload(path if path.is_file() else file.read(), label)
        content = body.read()
        return Payload(content.encode() if isinstance(content, str) else content, label)
    except (OSError, ValueError) as problem:
        why = getattr(problem, "strerror", None) or "it is closed or isn't a file"
        raise ConfigError(f"The file {printable(str(name)[:200])} can't be read: {why}.") from None


def _from_text(text: str, kind: str, label: str) -> Payload:
    from rest_connector.formats.encoding import declared_encoding

    if kind == "multipart" or (kind == "form" and not _ENCODED_FORM.fullmatch(text)):
        return _from_data(text, kind)
    try:
        encoding = declared_encoding(text[:200].encode(), label, "auto")
        content = text.encode(encoding)
        if kind == "json":
            msgspec.json.decode(text, type=msgspec.Raw)
    except (ParseError, UnicodeError):
        raise ConfigError("body can't be written in the encoding that it declares.") from None
    except (msgspec.DecodeError, RecursionError) as problem:
        raise ConfigError(f"body isn't JSON ({problem}). Fix it, or set body_type.") from None
    default = _LABELS[kind]
    return Payload(content, default if encoding == "utf-8" else default.partition(";")[0])


def _from_data(body: Any, kind: str) -> Payload:
    from rest_connector.write.serialize import flat_rows, values

    try:
        if kind == "json":
            return Payload(values.JSON.encode(values.plain(body)), _LABELS[kind])
        if kind not in ("form", "multipart"):
            raise ConfigError(f"body must be text to be sent as {kind}. Or set body_type.")
        convert = values.plain if kind == "form" else _part
        rows = [{str(name): convert(value)} for name, value in _entries(body)]
    except values.Unsendable as problem:
        raise ConfigError(f"A value in body {problem.problem}.") from None
    fields = [field for row in rows for field in flat_rows.fields_of(row, omit_nulls=True)]
    if kind == "multipart":
        return Payload(*flat_rows.multipart(fields, flat_rows.read_upload))
    return Payload(encode_params((n, str(v)) for n, v in fields).encode(), _LABELS[kind])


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
    try:
        return list(body) if is_pairs else [(n, v or "") for n, v in parse_params(body)]
    except ValueError as problem:
        raise ConfigError(f"body, as a form, {problem}.") from None
