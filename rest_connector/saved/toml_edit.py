"""Edits TOML as text, so that all but the changed values stays byte for byte."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from rest_connector.saved.toml_spans import (
    KeyPath,
    Node,
    Span,
    comments_in,
    statements,
    with_inline_keys,
)

_COMMENTED_HEADER = re.compile(r"^[ \t]*#[# \t]*\[.*\]", re.M)
_COMMENTED_KEY = re.compile(r"""^[ \t]*#[# \t]*(?:[\w.-]|"[^"\n]*"|'[^'\n]*')+[ \t]*=""", re.M)
_UP_TO_COMMA = re.compile(r"((?:\s|#[^\n]*\n)*),[ \t]*")


class TomlText:
    """Only `remove_table` takes comments away. Those of a value that goes stay in its place."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def rename(self, path: KeyPath, name: str) -> None:
        for node in reversed(self._nodes()):
            if node.is_under(path) and len(node.base) < len(path):
                self._splice(*node.keys[len(path) - len(node.base) - 1], _key(name))

    def add_first(self, key: str, value: Any) -> None:
        self._splice(0, 0, f"{_key(key)} = {_value(value)}\n\n")

    def add_table(self, path: KeyPath, table: Mapping[str, Any]) -> None:
        if self._inline_around(path):
            self.add(path, table)
            return
        lines = [f"[{_key(*path)}]", *(f"{_key(k)} = {_value(v)}" for k, v in table.items())]
        if not self.text.endswith("\n"):
            self._append("\n")
        gap = "" if self.text.endswith(self._newline * 2) else "\n"
        self._append(gap + "".join(f"{line}\n" for line in lines))

    def add(self, path: KeyPath, value: Any) -> None:
        """Adds a key after the last one of its table."""
        table = path[:-1]
        if inline := self._inline_around(path):
            pair = f"{_key(*path[len(inline.path) :])} = {_value(value)}"
            at = inline.children[-1].end if inline.children else inline.value_start + 1
            self._splice(at, at, f", {pair}" if inline.children else pair)
            return
        for node in reversed(statements(self.text)):
            base = node.path if node.kind == "header" else node.base
            if node.is_under(table) and len(base) <= len(table):
                at, pair = self._line_end(node.end), f"{_key(*path[len(base) :])} = {_value(value)}"
                self._splice(at, at, f"\n{self._indent(node)}{pair}")
                return
        self.add_table(table, {path[-1]: value})

    def update(self, path: KeyPath, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Makes a table hold `new`. Its own keys keep their order, and deeper ones take new's."""
        # Additions come first, since a table of dotted keys ends with its last key.
        for key, value in new.items():
            if key not in old:
                self.add((*path, key), value)
            elif repr(old[key]) != repr(value):
                self._change((*path, key), old[key], value)
        for key in [key for key in old if key not in new]:
            self._drop((*path, key))

    def remove_table(self, path: KeyPath) -> None:
        """Takes the comments in it and directly above it too, but no commented-out neighbour."""
        nodes = statements(self.text)
        for before, node in reversed(list(zip([None, *nodes], nodes, strict=False))):
            if not node.is_under(path):
                continue
            start, end = self._line_start(node.start), self._next_line(node.end)
            if before and before.is_under(path) and node.kind != "header" and node.base == path:
                first, marks = self._next_line(before.end), [_COMMENTED_HEADER]
            else:
                first, marks = self._comments_above(node), [_COMMENTED_HEADER, _COMMENTED_KEY]
            # Comments that open the file are about the file.
            if before and not any(mark.search(self.text[first:start]) for mark in marks):
                start = first
            blank = re.search(r"(?<=\n)\r?\n\Z", self.text[:start])
            if blank and not self.text[end : self._next_line(end)].strip():
                start = blank.start()
            self._splice(start, end, "")
        self._drop(path)  # What is left stands in an inline table.

    def _change(self, path: KeyPath, old: Any, new: Any) -> None:
        node = self._find(path)
        if isinstance(old, dict) and isinstance(new, dict) and new:
            self.update(path, old, new)
            self._reorder(path, list(new))
        elif node is None or node.kind == "header":
            self._drop(path)
            self.add(path, new)
        elif node.kind == "list" and isinstance(new, list) and self._has_lines(node):
            self._change_list(path, old, new)
        else:
            self._replace(node.value_start, node.end, _value(new))

    def _change_list(self, path: KeyPath, old: list[Any], new: list[Any]) -> None:
        """Element by element, so that each that stays keeps its line and its comment."""
        matcher = difflib.SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), False)
        for tag, first, last, new_first, new_last in reversed(matcher.get_opcodes()):
            if tag == "equal":
                continue
            for value in reversed(new[new_first:new_last]):
                self._insert_element(self._get(path), last, _value(value))
            for index in reversed(range(first, last)):
                self._drop_child(self._get(path), index)

    def _insert_element(self, parent: Node, index: int, value: str) -> None:
        before = parent.children[index - 1] if index else None
        comma = before and _UP_TO_COMMA.match(self.text, before.end)
        at = comma.end(1) + 1 if comma else before.end if before else parent.value_start + 1
        line_end = self._line_end(at)
        if self.text[at:line_end].lstrip()[:1] in ("", "#"):
            indent = self._indent(parent.children[0]) if parent.children else ""
            self._splice(line_end, line_end, f"\n{indent or '    '}{value},")
        else:
            self._splice(at, at, f" {value},")
        if before and not comma:
            self._splice(at, at, ",")

    def _reorder(self, path: KeyPath, keys: list[str]) -> None:
        """A key on a line of its own moves with its comments."""
        lines = statements(self.text)
        spans: dict[str, Span] = {}
        for node in with_inline_keys(lines):
            if node.path[:-1] == path and node.kind != "header":
                spans[node.path[-1]] = (
                    (self._comments_above(node), self._line_end(node.end))
                    if node in lines
                    else (node.start, node.end)
                )
        texts = [self.text[slice(*spans[key])] for key in keys if key in spans]
        for (start, end), text in reversed(list(zip(spans.values(), texts, strict=True))):
            self.text = self.text[:start] + text + self.text[end:]

    def _drop(self, path: KeyPath) -> None:
        for node in reversed(statements(self.text)):
            if node.is_under(path):
                start, end = self._line_start(node.start), self._next_line(node.end)
                self._splice(start, end, self._comment_lines(start, end, self._indent(node)))
        while inside := [
            (parent, index)
            for parent in self._nodes()
            for index, child in enumerate(parent.children)
            if parent.kind == "inline" and child.is_under(path)
        ]:
            self._drop_child(*inside[0])

    def _drop_child(self, parent: Node, index: int) -> None:
        child = parent.children[index]
        start, end = child.start, child.end
        if comma := _UP_TO_COMMA.match(self.text, end):
            self._splice(comma.end(1), comma.end(), "")
        elif parent.kind == "inline" and index:
            start = parent.children[index - 1].end
        line_start, next_line = self._line_start(start), self._next_line(end)
        if not (self.text[line_start:start] + self.text[end:next_line]).strip():
            start, end = line_start, next_line
        self._replace(start, end, "")

    def _replace(self, start: int, end: int, text: str) -> None:
        """Replaces part of a statement, and puts the comments of that part above it."""
        statement = next(node for node in statements(self.text) if node.end >= end)
        comments = self._comment_lines(start, end, self._indent(statement))
        self._splice(start, end, text)
        above = self._line_start(statement.start)
        self._splice(above, above, comments)

    def _nodes(self) -> list[Node]:
        return list(with_inline_keys(statements(self.text)))

    def _find(self, path: KeyPath) -> Node | None:
        return next((node for node in self._nodes() if node.path == path), None)

    def _get(self, path: KeyPath) -> Node:
        return {node.path: node for node in self._nodes()}[path]

    def _inline_around(self, path: KeyPath) -> Node | None:
        around = [n for n in self._nodes() if n.kind == "inline" and path[: len(n.path)] == n.path]
        return around[-1] if around else None

    def _has_lines(self, node: Node) -> bool:
        return "\n" in self.text[node.start : node.end]

    def _comment_lines(self, start: int, end: int, indent: str) -> str:
        return "".join(f"{indent}{comment}\n" for comment in comments_in(self.text[start:end]))

    def _comments_above(self, node: Node) -> int:
        """Where the comment lines directly above a statement start."""
        ends = [other.end for other in statements(self.text) if other.end <= node.start]
        floor = self._next_line(ends[-1]) if ends else 0
        at = self._line_start(node.start)
        while at > floor and self.text[self._line_start(at - 1) : at].strip():
            at = self._line_start(at - 1)
        return at

    def _indent(self, node: Node) -> str:
        before = self.text[self._line_start(node.start) : node.start]
        return before[: len(before) - len(before.lstrip())]

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def _next_line(self, at: int) -> int:
        return self.text.find("\n", at) + 1 or len(self.text)

    def _line_end(self, at: int) -> int:
        return at + len(self.text[at : self._next_line(at)].rstrip("\r\n"))

    def _append(self, text: str) -> None:
        self._splice(len(self.text), len(self.text), text)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text.replace("\n", self._newline) + self.text[end:]


def _key(*parts: str) -> str:
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part, re.A) else _quoted(part) for part in parts
    )


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)} = {_value(item)}" for k, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if "\n" in value and not re.search(r"'''|'\Z|[\x00-\x08\x0b-\x1f\x7f]|^\n", value):
        return f"'''\n{value}'''"
    return _quoted(value)


def _quoted(text: str) -> str:
    short = {"\n": r"\n", "\t": r"\t", "\r": r"\r", '"': r"\"", "\\": r"\\"}
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda c: short.get(c[0], f"\\u{ord(c[0]):04x}"), text)
    return f'"{escaped}"'
