"""Fills {{name}} and {{name:format}}, escaping each value for the place where it stands."""

import datetime
import decimal
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from rest_connector.errors import ConfigError
from rest_connector.messages import nearest
from rest_connector.params import format_value

# No quotes or braces inside, so that JSON and GraphQL text such as {{"a": 1}} is left alone.
PLACEHOLDER = re.compile(r"\{\{\s*([^{}\"\s][^{}\"\n]*?)\s*\}\}")

Values = Mapping[str, Any]


def names_in(template: Any) -> list[str]:
    """The placeholders' names, in order, anywhere in text or in nested lists and mappings."""
    if isinstance(template, str):
        found = ["mark" if n.startswith("mark:") else n for n in PLACEHOLDER.findall(template)]
    elif isinstance(template, Mapping):
        found = names_in(list(template.items()))
    elif isinstance(template, list | tuple):
        found = [name for item in template for name in names_in(item)]
    else:
        found = []
    return list(dict.fromkeys(found))


def value_of(name: str, values: Values) -> Any:
    if name.startswith("mark:") and "mark" in values:
        return _format_watermark(values["mark"], name.removeprefix("mark:"))
    if name not in values:
        raise ConfigError(f"Nothing fills {{{{{name}}}}}.{nearest(name, values)}")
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


def fill(template: str, values: Values, escape: Callable[[str], str] = str) -> str:
    return PLACEHOLDER.sub(lambda found: escape(text_of(found[1], values)), template)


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
        used = ", ".join(names_in(template))
        raise ConfigError(f"The value of {used} has a control character, which {name} can't hold.")
    return text


def _format_watermark(watermark: Any, pattern: str) -> str:
    try:
        moment = (
            datetime.datetime.fromisoformat(watermark) if isinstance(watermark, str) else watermark
        )
        return format(moment, pattern)
    except (TypeError, ValueError):
        raise ConfigError(
            f"The watermark {watermark!r} can't be written as {pattern}.",
            hint="Check the pattern in {{mark:...}}.",
        ) from None
