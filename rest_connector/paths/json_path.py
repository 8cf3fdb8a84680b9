"""Paths into JSON that is parsed only as far as it is visited.

A tree is dicts and lists whose unvisited parts are still `msgspec.Raw` text, so records pass
through unparsed. Plain data is a tree too.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rest_connector.exact_json import Text, exact_values

PathKey = str | int
KEY_COLUMN = "#key"

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_OPENER = re.compile(rb"\s*([\[{]?)")
_OBJECTS_START = re.compile(rb"\[\s*\{")
# How much of each end of a response may be envelope, for its list to be split in the first pass.
_ENVELOPE_BYTES = 2048
# No string holds a raw line break, so this parses only where a value stands.
_LIST_PLACEHOLDER = b"[\n\t\r]"
_WILDCARD = re.compile(r"(?:^|\.)\*(?=$|[.\[])|\.?\[\*\]")
_SELECTOR = re.compile(r"""\[(?:(-?\d+)|@?([^=\]]+)=["']?([^\]"']*)["']?)\]""")


def opener(text: Text) -> bytes:
    """`{` or `[`, or nothing for a scalar."""
    return _OPENER.match(text)[1]  # type: ignore[index]


def open_text(text: Text) -> Any:
    """Parses one level. Raises msgspec's errors, but only for text that no outer level checked."""
    first = opener(text)
    if first:
        return (_OBJECT if first == b"{" else _ARRAY).decode(text)
    msgspec.json.decode(text, type=msgspec.Raw)
    return exact_values(text)[0]


def open_page(text: bytes) -> Any:
    """As `open_text`, but a list of objects that fills most of an object is opened too.

    The list and the envelope are parsed apart, which saves one pass over the records.
    """
    start = _OBJECTS_START.search(text, 0, _ENVELOPE_BYTES)
    end = text.rfind(b"]", -_ENVELOPE_BYTES) + 1
    if start and end > 2 * _ENVELOPE_BYTES and _LIST_PLACEHOLDER not in text[: start.start()]:
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
            top = _OBJECT.decode(text[: start.start()] + _LIST_PLACEHOLDER + text[end:])
            for name, value in top.items():
                if bytes(value) == _LIST_PLACEHOLDER:
                    return top | {name: _ARRAY.decode(memoryview(text)[start.start() : end])}
    return open_text(text)


def opener_of(value: Any) -> bytes:
    """`{` for an object and `[` for a list, parsed or not. Empty for a scalar."""
    if type(value) is msgspec.Raw:
        return opener(value)
    return b"{" if isinstance(value, dict) else b"[" if isinstance(value, list) else b""


def child(node: Any, key: PathKey) -> Any:
    if type(value := node[key]) is msgspec.Raw:
        value = node[key] = open_text(value)
    return value


def descend(node: Any, keys: tuple[PathKey, ...]) -> Any:
    for key in keys:
        node = child(node, key)
    return node


def plain(node: Any, without: Any = None) -> Any:
    """The tree as plain data. The list or object `without` is left empty."""
    if type(node) is msgspec.Raw:
        return exact_values(node)[0]
    if isinstance(node, dict):
        return {} if node is without else {k: plain(v, without) for k, v in node.items()}
    if isinstance(node, list):
        return [] if node is without else [plain(item, without) for item in node]
    return node


def locate(node: Any, path: str) -> tuple[PathKey, ...] | None:
    """The keys that `path` leads through, or None if it isn't there."""
    if path in ("", "."):
        return ()
    for key, rest in _first_steps(node, path):
        if (keys := locate(child(node, key), rest)) is not None:
            return key, *keys
    return locate(node, path[1:].removeprefix(".")) if re.match(r"\$($|[.\[])", path) else None


def lookup(node: Any, path: str, default: Any = None) -> Any:
    """Goes on into JSON that a string holds, and leaves that string as it is."""
    if (keys := locate(node, path)) is not None:
        return plain(descend(node, keys))
    if (found := string_on(node, path)) and opener(text := found[1].encode()):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return lookup(open_text(text), found[2].removeprefix("."), default)
    return default


def string_on(node: Any, path: str) -> tuple[tuple[PathKey, ...], str, str] | None:
    """The string that `path` leads to or through: its keys, its text, and the path's rest."""
    for end in [0, *(found.start() for found in re.finditer(r"[./\[]", path)), len(path)]:
        keys = locate(node, path[:end])
        if keys is not None and isinstance(text := descend(node, keys), str):
            return keys, text, path[end:]
    return None


def split_wildcard(path: str) -> tuple[str, str | None]:
    """The path before its first `*`, and the path after it, which is None if there is no `*`."""
    head, *rest = _WILDCARD.split(path, maxsplit=1)
    return head, rest[0].removeprefix(".") if rest else None


def keyed_records(node: dict[str, Any], outer: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    """A record for each value of an object, or for each item where all are lists of objects."""
    if all(opener_of(value) == b"[" for value in node.values()):
        items = [(key, item) for key in node for item in child(node, key)]
        if all(opener_of(item) == b"{" for _, item in items):
            return [with_keys(item, (*outer, key)) for key, item in items]
    return [with_keys(value, (*outer, key)) for key, value in node.items()]


def with_keys(value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    """A value as a record, led by the keys that it stood under: `#key`, `#key2` and so on."""
    if opener_of(value) != b"{":
        is_null = value is None or (type(value) is msgspec.Raw and bytes(value) == b"null")
        value = {} if is_null else {"value": value}
    fields = value if isinstance(value, dict) else open_text(value)
    numbered = (f"{KEY_COLUMN}{n if n > 1 else ''}" for n in itertools.count(1))
    led = {next(numbered): key for key in keys}
    # A record's own field of such a name moves, so that a key's column holds only keys.
    free = (name for name in numbered if name not in fields)
    return led | {next(free) if name in led else name: item for name, item in fields.items()}


def _first_steps(node: Any, path: str) -> Iterator[tuple[PathKey, str]]:
    """Each way to take one step; a key may itself hold dots."""
    if isinstance(node, dict):
        for end in [found.start() for found in re.finditer(r"[.\[]", path)] + [len(path)]:
            if path[:end] in node:
                yield path[:end], path[end:].removeprefix(".")
    elif isinstance(node, list):
        step = _SELECTOR.match(path) or re.match(r"(-?\d+)()()(?=$|[.\[])", path)
        if step is None:
            return
        rest = path[step.end() :].removeprefix(".")
        if step[1] is None:
            for index in range(len(node)):
                if _has(child(node, index), step[2].strip(), step[3].strip()):
                    yield index, rest
        elif -len(node) <= int(step[1]) < len(node):
            yield int(step[1]) % len(node), rest


def _has(item: Any, name: str, wanted: str) -> bool:
    value = lookup(item, name)
    words = value if isinstance(value, list) else [str(value), *str(value).split()]
    return wanted.lower() in (str(word).lower() for word in words)
