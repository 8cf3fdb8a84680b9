"""Fills {{name}} and {{name:format}} in paths, headers and bodies. No I/O.

Each value is escaped for the place where it stands.
"""

import datetime
import decimal
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import escape

import msgspec

from rest_connector.errors import ConfigError, marked
from rest_connector.exact_json import encode
from rest_connector.messages import nearest
from rest_connector.params import format_value, override_params, parse_params
from rest_connector.urls import encode_params

# No quotes or braces inside, so that JSON and GraphQL text such as {{"a": 1}} is left alone.
PLACEHOLDER = re.compile(r"\{\{\s*([^{}\"\s][^{}\"\n]*?)\s*\}\}")

# The placeholders that take a pattern.
_TIMES = ("mark:", "until:", "until_inclusive:")
# {{env:NAME}} is a secret from the environment.
ENV = "env:"

Values = Mapping[str, Any]
CONTENT_TYPES = {
    "json": "application/json",
    "xml": "application/xml; charset=utf-8",
    "form": "application/x-www-form-urlencoded",
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
}
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}', re.S)
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DECODER = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(text.encode()))
_XML_ESCAPES = {'"': "&quot;", "'": "&apos;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}


def placeholders_in(template: Any) -> list[str]:
    """What stands between the braces, in order, anywhere in text or nested lists and mappings."""
    if isinstance(template, str):
        return PLACEHOLDER.findall(template)
    if isinstance(template, Mapping):
        return placeholders_in(list(template.items()))
    if isinstance(template, list | tuple):
        return [found for item in template for found in placeholders_in(item)]
    return []


def names_in(template: Any) -> list[str]:
    """The placeholders' names, without their patterns. {{env:NAME}} needs no value from callers."""
    found = (name for name in placeholders_in(template) if not name.startswith(ENV))
    return list(dict.fromkeys(n.partition(":")[0] if n.startswith(_TIMES) else n for n in found))


def secrets_in(template: Any) -> list[str]:
    """The placeholders that stand for secrets: `secret`, and each `env:NAME`."""
    found = dict.fromkeys(placeholders_in(template))
    return [name for name in found if name == "secret" or name.startswith(ENV)]


def value_of(name: str, values: Values) -> Any:
    time, _, pattern = name.partition(":")
    if name.startswith(_TIMES) and time in values:
        return _format_watermark(values[time], pattern, time)
    if name not in values:
        raise ConfigError(f"Nothing fills {{{{{name}}}}}.", hint=nearest(name, values).strip())
    return values[name]


def text_of(name: str, values: Values) -> str:
    """The value as text. A whole float loses its `.0`, as ids with gaps are floats in pandas."""
    value = value_of(name, values)
    if value is None or value != value:
        raise ConfigError(f"The value for {{{{{name}}}}} is missing.")
    if isinstance(value, float) and value.is_integer():
        return format(decimal.Decimal(repr(float(value))).to_integral_value(), "f")
    try:
        return format_value(value)
    except ValueError as problem:
        raise ConfigError(f"{{{{{name}}}}} {problem}.") from None


def fill(template: str, values: Values) -> str:
    return PLACEHOLDER.sub(lambda found: text_of(found[1], values), template)


def fill_except_env(template: str, values: Values) -> str:
    """For text that isn't a connection's own, and so mustn't read the environment."""
    return PLACEHOLDER.sub(
        lambda found: found[0] if found[1].startswith(ENV) else text_of(found[1], values), template
    )


def fill_path(template: str, values: Values) -> str:
    """Each value becomes one segment, and can't change which resource is meant."""

    def segment(found: re.Match[str]) -> str:
        text = text_of(found[1], values)
        if text.strip() in ("", ".", ".."):
            raise ConfigError(f"The value {text!r} for {found[0]} can't stand in a path.")
        return quote(text, safe="")

    return PLACEHOLDER.sub(segment, template)


def fill_header(name: str, template: str, values: Values) -> str:
    text = fill(template, values).strip()
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        used = ", ".join(dict.fromkeys([*names_in(template), *secrets_in(template)]))
        raise ConfigError(f"The value of {used} has a control character, which {name} can't hold.")
    return text


def _format_watermark(watermark: Any, pattern: str, name: str) -> str:
    try:
        is_text = isinstance(watermark, str)
        return format(datetime.datetime.fromisoformat(watermark) if is_text else watermark, pattern)
    except (TypeError, ValueError):
        raise ConfigError(
            f"The watermark {watermark!r} can't be written as {pattern}.",
            hint=f"Check the pattern in {{{{{name}:...}}}}.",
        ) from None


class Markup(str):
    """XML that is already escaped, for {{rows}}. In JSON, `msgspec.Raw` does that job."""


def render_body(
    body: Any, request_format: str, values: Values, settings: Mapping[str, Any] | None = None
) -> bytes:
    """`settings` maps paths in the body, such as variables.after, to values to put there."""
    renderers = {"json": _render_json, "xml": _render_xml, "form": _render_form}
    if request_format in renderers:
        return renderers[request_format](body, values, settings or {})
    if not isinstance(body, str) or request_format == "multipart":
        raise ConfigError(
            f"This body can't be sent as {request_format}.", hint="Set `request_format`."
        )
    # Bulk endpoints need a line break after the last line.
    return fill(body, values).encode() + b"\n" * (request_format == "jsonl")


def json_template(body: Any) -> Any:
    """The body as data. In text, a bare {{name}} may stand where a value would."""
    if not isinstance(body, str):
        return {} if body is None else body
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda m: f'"{m[0]}"' if m[1] else m[0], body)
    try:
        return _DECODER.decode(quoted)
    except (msgspec.DecodeError, RecursionError) as problem:
        raise ConfigError(
            f"body isn't JSON ({problem}).", hint="Fix it, or set `request_format`."
        ) from None


def _render_json(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    document = _fill_json(json_template(body), values)
    for path, value in settings.items():
        _put_json(document, path, value)
    try:
        return encode(document)
    except (TypeError, ValueError) as problem:
        raise ConfigError(marked("`body` can't be sent: {}.", problem)) from None


def _fill_json(node: Any, values: Values) -> Any:
    if isinstance(node, str):
        whole = PLACEHOLDER.fullmatch(node)
        return value_of(whole[1], values) if whole else fill(node, values)
    if isinstance(node, Mapping):
        return {fill(str(key), values): _fill_json(item, values) for key, item in node.items()}
    return [_fill_json(item, values) for item in node] if isinstance(node, list) else node


def _put_json(node: Any, path: str, value: Any) -> None:
    is_key = isinstance(node, dict) and path in node
    step, _, rest = (path, "", "") if is_key else path.partition(".")
    key: Any = step
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        key = int(step)
    elif not isinstance(node, dict):
        raise ConfigError(
            marked("`body` has no object where the paging parameter {} could go.", path)
        )
    elif rest and node.get(key) is None:
        node[key] = {}
    if rest:
        _put_json(node[key], rest, value)
    else:
        node[key] = value


def _render_form(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    try:
        pairs = parse_params(body or ())
    except ValueError as problem:
        raise ConfigError(marked("`body`, as a form, {}.", problem)) from None
    filled = tuple((name, value and fill(value, values)) for name, value in pairs)
    return encode_params(override_params(filled, settings)).encode()


def _render_xml(body: Any, values: Values, settings: Mapping[str, Any]) -> bytes:
    if not isinstance(body, str):
        raise ConfigError(marked("`body` must be XML text when `request_format` is xml."))

    def escape_value(found: re.Match[str]) -> str:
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
    document = PLACEHOLDER.sub(escape_value, template).encode()
    return _put_xml(document, settings) if settings else document


def _put_xml(document: bytes, settings: Mapping[str, Any]) -> bytes:
    from lxml import etree

    from rest_connector.paths import xml_path

    try:
        root = etree.fromstring(document, etree.XMLParser(resolve_entities="internal"))
        for path, value in settings.items():
            xml_path.set_value(root, path, format_value(value))
    except (SyntaxError, ValueError) as problem:
        raise ConfigError(
            marked("`body` isn't XML that the paging parameters fit: {}", problem)
        ) from None
    return bytes(etree.tostring(root, encoding="utf-8"))
