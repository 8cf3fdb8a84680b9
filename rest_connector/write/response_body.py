"""A server's response as plain data, whatever its format."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector import formats
from rest_connector.config import ResponseFields
from rest_connector.errors import ParseError
from rest_connector.exact_json import check_depth, exact_values
from rest_connector.paths.json_path import lookup
from rest_connector.paths.xml_path import local_name

_LOOKED_AT = 1 << 20
_SIGN_IN_PAGE = re.compile(
    rb"<input[^>]{0,200}type=.?password|<title>[^<]{0,80}(log|sign) ?in", re.I
)
_SPEAKS_OF_FAILURE = re.compile(rb"\s*([\[{]|<\?xml).*?(error|fault\b|false)", re.I | re.S)
_INTEGER_OR_FLAG = re.compile(r"0|-?[1-9][0-9]{0,17}|true|false")


@dataclass(frozen=True)
class ResponseBody:
    """`data` is None if there was no content, or none that could be read."""

    data: Any = None
    is_xml: bool = False
    # Why content that couldn't be read may be no success.
    suspicion: str | None = None
    headers: Mapping[str, str] | None = None

    def at(self, node: Any, path: str) -> Any:
        """What `path` reaches from `node`, a part of this response; None if it isn't there."""
        if is_header(path):
            name = path.partition(":")[2].strip().lower()
            return self.headers.get(name) if self.headers and node is self.data else None
        if not self.is_xml:
            return lookup(node, path)
        found = re.findall(r"(//)?(@?[^/@]+)", path if "/" in path else path.replace(".", "/"))
        steps = [(bool(deep), local_name(name)) for deep, name in found if name != "."]
        reached = _follow(node, steps)
        # A path may also begin with the name of the element that it starts from.
        return _follow(node, steps[1:]) if reached is None and len(steps) > 1 else reached


def is_header(path: str | None) -> bool:
    return (path or "").lower().startswith("header:")


def read_answer(content: bytes, content_type: str, parsing: ResponseFields) -> ResponseBody:
    if not content:
        return ResponseBody()
    try:
        return _parsed(content, content_type, parsing)
    except ParseError as problem:
        if _SIGN_IN_PAGE.search(content[:_LOOKED_AT]):
            return ResponseBody(suspicion="That is a login page; check auth and base_url")
        if _SPEAKS_OF_FAILURE.match(content[:_LOOKED_AT]):
            return ResponseBody(suspicion=f"It may report a failure, and can't be read: {problem}")
        return ResponseBody()


def _parsed(content: bytes, content_type: str, parsing: ResponseFields) -> ResponseBody:
    if content[:1] in b"{[" and content.isascii() and content.count(b"\n") < 2:
        # Nearly every response is this, and with a request for each row the shortcut counts.
        try:
            values = exact_values(content)
        except ParseError:
            values = []
        if len(values) == 1:
            if content.count(b"{") + content.count(b"[") > 200:
                check_depth(values[0])
            return ResponseBody(values[0])
    document = formats.parse(io.BytesIO(content), content_type, parsing)
    if document.format == "csv":
        if not re.search("csv|separated", content_type) and parsing.response_format != "csv":
            return ResponseBody()
        pieces = formats.PageReader(parsing).read(document).pieces()
        return ResponseBody(
            _typed([row for p in pieces for row in exact_values(b"\n".join(p.texts()))])
        )
    data = document.value()
    check_depth(data)
    if document.format != "xml":
        return ResponseBody(data)
    root = re.search(rb"<(?![?!])(?:[\w.-]+:)?([\w.-]+)", content)
    is_error = root and root[1].lower() in (b"error", b"errors", b"fault", b"errorresponse")
    return ResponseBody({"error": _typed(data)} if is_error else _typed(data), is_xml=True)


def _typed(node: Any) -> Any:
    """Drops prefixes, and gives texts the type that spells them the same."""
    if isinstance(node, str) and _INTEGER_OR_FLAG.fullmatch(node):
        return exact_values(node.encode())[0]
    if isinstance(node, dict):
        names = [local_name(key) for key in node]
        distinct = names if len(set(names)) == len(names) else node
        return dict(zip(distinct, map(_typed, node.values()), strict=True))
    return list(map(_typed, node)) if isinstance(node, list) else node


def _follow(node: Any, steps: list[tuple[bool, str]]) -> Any:
    nodes = [node]
    for deep, name in steps:
        nodes = [found for parent in nodes for found in _children(parent, name, deep)]
    return nodes[0] if len(nodes) == 1 else nodes or None


def _children(node: Any, name: str, deep: bool) -> Iterator[Any]:
    for key, value in node.items() if isinstance(node, dict) else ():
        for child in value if isinstance(value, list) else [value]:
            if key == name:
                yield child
            elif deep:
                yield from _children(child, name, deep)
