"""Notices the shapes of JSON that take a setting: columns, keyed values, groups and strings."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rest_connector.detect.choice import are_alike
from rest_connector.detect.vocabulary import has_own_id
from rest_connector.paths import json_path
from rest_connector.paths.json_path import child, opener_of

_DEEPEST = 6
_SAMPLE = 50
_FEWEST_KEYS = 4
_CODE = re.compile(r"[A-Z\d][A-Z\d.:/_ -]*")
_HOLDS_RECORDS = re.compile(
    r"\s*(?:\[\s*\{|\{.*?\[\s*\{|<\?xml|<(\w+)[^>]*>\s*<\w.*</\1>\s*$)", re.S
)


def column_objects(top: Any) -> list[str]:
    """The paths of objects whose lists are several, of one length, and of single values."""
    found = []
    for path, node in _objects(top):
        lists = [child(node, name) for name in node if opener_of(node[name]) == b"["]
        is_even = len(lists) > 1 and len(set(map(len, lists))) == 1
        if is_even and not any(opener_of(cell) for cells in lists for cell in cells[:_SAMPLE]):
            is_record = any(has_own_id([n]) and not opener_of(v) for n, v in node.items())
            found += [] if is_record else [path or "."]
    return found


def keyed_object(top: Any) -> str | None:
    """A path with `*` for the first object that has many values of one kind."""
    for path, node in _objects(top):
        if len(node) < _FEWEST_KEYS:
            continue
        values = [child(node, name) for name in islice(node, _SAMPLE)]
        if all(isinstance(value, dict) for value in values):
            is_keyed = are_alike(list(map(set, values)))
        else:
            is_keyed = all(map(_CODE.fullmatch, node)) or all(type(v) is list for v in values)
        if is_keyed:
            return f"{path}.*".removeprefix(".")
    return None


def string_with_records(top: Any) -> str | None:
    """The path of the first string that seems to hold records as JSON or XML."""
    for path, node in _objects(top):
        for name in islice(node, _SAMPLE):
            if isinstance(text := child(node, name), str) and _HOLDS_RECORDS.match(text):
                return f"{path}.{name}".removeprefix(".")
    return None


def inner_list(record: Any) -> str | None:
    """The path of a record's first list of objects."""
    for path, node in _objects(record):
        for name, value in node.items():
            if opener_of(value) == b"[" and b"{" in map(opener_of, child(node, name)[:1]):
                return f"{path}.{name}".removeprefix(".")
    return None


def with_wildcards(node: Any, path: str) -> str | None:
    """`data.*.lines` for a `data.lines` that isn't there, since `data` holds many."""
    if json_path.locate(node, path) is not None:
        return path
    steps = path.split(".")
    for count in reversed(range(len(steps))):
        if (keys := json_path.locate(node, ".".join(steps[:count]))) is None:
            continue
        holder, rest = json_path.descend(node, keys), ".".join(steps[count:])
        for key in islice(range(len(holder)), _SAMPLE) if isinstance(holder, list) else ():
            if isinstance(item := child(holder, key), dict) and steps[count] in item:
                inner = with_wildcards(item, rest)
                return inner and ".".join([*steps[:count], "*", inner])
        if isinstance(holder, dict) and len(holder) > 1:
            items = (child(holder, name) for name in islice(holder, _SAMPLE))
            if all(json_path.locate(item, rest) is not None for item in items):
                return ".".join([*steps[:count], "*", rest])
        break
    return None


def _objects(node: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, dict) and len(keys) <= _DEEPEST:
        yield ".".join(keys), node
        for name in islice(node, _SAMPLE):
            if opener_of(node[name]) == b"{":
                yield from _objects(child(node, name), (*keys, name))
