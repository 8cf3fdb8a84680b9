"""Parses headers and parameters, given as a mapping or as lines, and reports bad values."""

import datetime
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from rest_connector.errors import ConfigError, render_hint

# A value of None is a bare name, as in `?pretty`.
Pairs = tuple[tuple[str, str | None], ...]
HeaderPairs = tuple[tuple[str, str], ...]

_Parsed = TypeVar("_Parsed")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


class InvalidValue(ValueError):
    """`problem` ends a sentence that starts with the name of the field or argument."""

    def __init__(self, problem: str, hint: str | None = None) -> None:
        super().__init__(f"{problem}. {render_hint(hint)}" if hint else problem)
        self.problem, self.hint = problem, hint


def parse_field(name: str, parse: Callable[[Any], _Parsed], given: Any) -> _Parsed:
    """`parse(given)`, with a ValueError turned into a ConfigError about `name`."""
    try:
        return parse(given)
    except InvalidValue as invalid:
        raise ConfigError.of_field(name, invalid.problem, invalid.hint) from None
    except ValueError as problem:
        raise ConfigError.of_field(name, str(problem)) from None


def format_value(value: Any) -> str:
    """A single value as it stands in a URL, a header or a form."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        return str(value) if value.dtype.kind == "M" else format_value(value.item())
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Mapping | list | tuple | set | bytes):
        raise ValueError(f"can't hold a {type(value).__name__} as one value")
    if not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"):
        raise ValueError("has a missing value")
    if re.search("[\ud800-\udc7f\udd00-\udfff]", text := str(value)):
        raise ValueError("has half of a surrogate pair, which is no character")
    return text


def _entries(given: Any, separator: str) -> Iterator[tuple[str, str | None]]:
    if isinstance(given, str):
        given = given.split("\n")
    elif isinstance(given, Mapping):
        given = list(given.items())
    if not isinstance(given, list | tuple):
        raise ValueError(f"must be a mapping or lines of text, not {type(given).__name__}")
    for entry in given:
        if isinstance(entry, str):
            name, found, text = entry.partition(separator)
            if entry.strip():
                yield name.strip(), text.strip() if found else None
        elif isinstance(entry, list | tuple) and len(entry) == 2:
            key, value = entry
            is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
            for item in value if is_many and getattr(value, "shape", None) != () else [value]:
                if item is not None:
                    yield str(key).strip(), format_value(item)
        else:
            raise ValueError("must hold lines of text or (name, value) pairs")


def parse_params(given: Any) -> Pairs:
    """A list repeats its name; None in a mapping leaves the name out."""
    pairs = tuple(_entries(given, "="))
    if not all(name for name, _ in pairs):
        raise ValueError("has a value without a name")
    return pairs


def parse_headers(given: Any) -> HeaderPairs:
    """An empty value is kept here, so that it can switch a default header off."""
    headers: dict[str, tuple[str, str]] = {}
    for place, (name, value) in enumerate(_entries(given, ":"), 1):
        if value is None or not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"needs the form 'Name: value', which entry {place} lacks")
        value = value.strip()
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise ValueError(f"has a line break or control character in {name}")
        if earlier := headers.get(name.lower()):
            value = f"{earlier[1]}, {value}"
        headers[name.lower()] = name, value
    return tuple(headers.values())


def plain_pairs(pairs: Pairs) -> dict[str, Any] | list[Any]:
    """Pairs as JSON and TOML hold them: a mapping where that loses nothing, else a list."""
    mapping = dict(pairs)
    if len(mapping) == len(pairs) and None not in mapping.values():
        return mapping
    return [name if value is None else [name, value] for name, value in pairs]


def override_params(base: Pairs, changes: Any) -> Pairs:
    """`changes` replaces the parameters that it names; None or an empty list removes one."""
    added = parse_params(changes)
    named = {name for name, _ in added}
    if isinstance(changes, Mapping):
        named.update(changes)
    return tuple(pair for pair in base if pair[0] not in named) + added
