"""Finds where each key, value and comment stands in the text of valid TOML."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

KeyPath = tuple[str, ...]
Span = tuple[int, int]

_ONE_LINE_STRING = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_STRING = rf'''"""(?:[^\\]|\\.)*?"{{3,5}}|'{{3}}.*?'{{3,5}}|{_ONE_LINE_STRING}'''
_KEY = re.compile(rf"[ \t]*([\w-]+|{_ONE_LINE_STRING})[ \t]*(\.?)")
_SCALAR = re.compile(rf"{_STRING}|[^,\]}}#\r\n]*[^,\]}}#\s]", re.S)
_FILLER = re.compile(r"(?:[\s,]|#[^\n]*)*")
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(#[^\r\n]*)", re.S)


@dataclass
class Node:
    """A table's header, a key with its value, or an element of a list.

    `keys` are the places of the last parts of `path`: those that are written here.
    """

    kind: Literal["header", "scalar", "list", "inline"]
    path: KeyPath
    keys: list[Span]
    start: int
    value_start: int
    end: int
    children: list["Node"] = field(default_factory=list)

    @property
    def base(self) -> KeyPath:
        """The table that its keys are relative to."""
        return self.path[: len(self.path) - len(self.keys)]

    def is_under(self, path: KeyPath) -> bool:
        return self.path[: len(path)] == path


def statements(text: str) -> list[Node]:
    """The headers and keys that start a line."""
    found: list[Node] = []
    table: KeyPath = ()
    at = _skip(text, 0)
    while at < len(text):
        if text[at] == "[":
            brackets = 2 if text.startswith("[[", at) else 1
            table, keys, end = _keys(text, at + brackets)
            found.append(Node("header", table, keys, at, end, end + brackets))
        else:
            found.append(_pair(text, at, table))
        at = _skip(text, found[-1].end)
    return found


def with_inline_keys(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.kind == "inline":
            yield from with_inline_keys(node.children)


def comments_in(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if (found := pattern.match(text, at)) is None:
        raise ValueError("not valid TOML")
    return found


def _skip(text: str, at: int) -> int:
    return _match(_FILLER, text, at).end()


def _keys(text: str, at: int) -> tuple[KeyPath, list[Span], int]:
    parts = [_match(_KEY, text, at)]
    while parts[-1][2]:
        parts.append(_match(_KEY, text, parts[-1].end()))
    path = tuple(tomllib.loads(f"k={p[1]}")["k"] if p[1][0] in "\"'" else p[1] for p in parts)
    return path, [part.span(1) for part in parts], parts[-1].end()


def _pair(text: str, start: int, table: KeyPath) -> Node:
    path, keys, equals = _keys(text, start)
    node = _value(text, _skip(text, equals + 1), table + path)
    node.keys, node.start = keys, start
    return node


def _value(text: str, start: int, path: KeyPath) -> Node:
    if text[start] not in "[{":
        return Node("scalar", path, [], start, start, _match(_SCALAR, text, start).end())
    is_list, children = text[start] == "[", []
    at = _skip(text, start + 1)
    while text[at] not in "]}":
        children.append((_value if is_list else _pair)(text, at, path))
        at = _skip(text, children[-1].end)
    return Node("list" if is_list else "inline", path, [], start, start, at + 1, children)
