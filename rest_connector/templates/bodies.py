"""Renders the `body` field as JSON, XML or a form, with placeholders and paging values in place."""

import re
from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape

import msgspec

from rest_connector.errors import ConfigError
from rest_connector.params import format_value, override_params, parse_params
from rest_connector.templates.placeholders import PLACEHOLDER, Values, fill, text_of, value_of
from rest_connector.urls import encode_params

CONTENT_TYPES = {
    "json": "application/json",
    "xml": "application/xml; charset=utf-8",
    "form": "application/x-www-form-urlencoded",
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
}

_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}', re.S)
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_ESCAPES = {'"': "&quot;", "'": "&apos;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}


class Markup(str):
    """XML that is already escaped, for {{rows}}. In JSON, `msgspec.Raw` does that job."""


def _unwrap(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"JSON can't hold a {type(value).__name__}")


_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=_unwrap)
_DECODER = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(text.encode()))


def render_body(
    body: Any, request_format: str, values: Values, settings: Mapping[str, Any] | None = None
) -> bytes:
    """`settings` maps paths in the body, such as variables.after, to values to put there."""
    render = {"json": _json, "xml": _xml, "form": _form}.get(request_format)
    if render is None:
        if not isinstance(body, str) or request_format == "multipart":
            raise ConfigError(f"This body can't be sent as {request_format}; set request_format.")
        # Bulk endpoints insist on the last line's end.
        return fill(body, values).encode() + b"\n" * (request_format == "jsonl")
    return render(body, values, settings or {})


def json_template(body: Any) -> Any:
    """The body as data. In text, a bare {{name}} may stand where a value would."""
    if not isinstance(body, str):
        return {} if body is None else body
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda m: f'"{m[0]}"' if m[1] else m[0], body)
    try:
        return _DECODER.decode(quoted)
    except (msgspec.DecodeError, RecursionError) as problem:
        raise ConfigError(f"body isn't JSON ({problem}). Fix it, or set request_format.") from None


def _json(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    document = _fill_json(json_template(body), values)
    for path, value in settings.items():
        _put(document, path, value)
    try:
        return _ENCODER.encode(document)
    except (TypeError, ValueError) as problem:
        raise ConfigError(f"body can't be sent: {problem}.") from None


def _fill_json(node: Any, values: Values) -> Any:
    if isinstance(node, str):
        whole = PLACEHOLDER.fullmatch(node)
        return value_of(whole[1], values) if whole else fill(node, values)
    if isinstance(node, Mapping):
        return {fill(str(key), values): _fill_json(item, values) for key, item in node.items()}
    return [_fill_json(item, values) for item in node] if isinstance(node, list) else node


def _put(node: Any, path: str, value: Any) -> None:
    step, _, rest = (
        (path, "", "") if isinstance(node, dict) and path in node else path.partition(".")
    )
    key: Any = step
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        key = int(step)
    elif not isinstance(node, dict):
        raise ConfigError(f"body has no object where the paging parameter {path} could go.")
    elif rest and node.get(key) is None:
        node[key] = {}
    if rest:
        _put(node[key], rest, value)
    else:
        node[key] = value


def _form(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    try:
        pairs = parse_params(body or ())
    except ValueError as problem:
        raise ConfigError(f"body, as a form, {problem}.") from None
    filled = tuple((name, value and fill(value, values)) for name, value in pairs)
    return encode_params(override_params(filled, settings)).encode()


def _xml(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    if not isinstance(body, str):
        raise ConfigError("body must be XML text when request_format is xml.")

    def escaped(found: re.Match[str]) -> str:
        if isinstance(value := value_of(found[1], values), Markup):
            return value
        text = text_of(found[1], values)
        if NOT_XML.search(text):
            raise ConfigError(f"The value for {found[0]} has a character that XML can't hold.")
        before = found.string[: found.start()]
        if before.rfind("<![CDATA[") > before.rfind("]]>"):
            return text.replace("]]>", "]]]]><![CDATA[>")
        return escape(text, _XML_ESCAPES)

    # The bytes are UTF-8, whatever the template's declaration said.
    template = re.sub(r"^(<\?xml[^>]*encoding=)(['\"]).*?\2", r'\1"UTF-8"', body)
    document = PLACEHOLDER.sub(escaped, template).encode()
    return _put_xml(document, settings) if settings else document


def _put_xml(document: bytes, settings: Mapping[str, Any]) -> bytes:
    from lxml import etree

    try:
        root = etree.fromstring(document, etree.XMLParser(resolve_entities="internal"))
        for path, value in settings.items():
            steps, _, attribute = path.partition("@")
            element = root
            for step in filter(None, re.split(r"/" if "/" in steps else r"\.", steps)):
                if step == ".":
                    continue
                name = "{*}" + step.rpartition(":")[2]
                found = element.find(f".//{name}" if f"//{step}" in steps else name)
                if found is None:
                    found = etree.SubElement(
                        element, etree.QName(etree.QName(element).namespace, step)
                    )
                element = found
            if attribute:
                element.set(attribute, format_value(value))
            else:
                element.text = format_value(value)
    except (SyntaxError, ValueError) as problem:
        raise ConfigError(f"body isn't XML that the paging parameters fit: {problem}") from None
    return bytes(etree.tostring(root, encoding="utf-8"))
