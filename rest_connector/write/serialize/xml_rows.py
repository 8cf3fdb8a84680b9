"""Rows as XML elements: `@name` is an attribute, `#text` is text, and a list repeats."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from rest_connector.templates import NOT_XML
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.nested_rows import nested
from rest_connector.write.serialize.nested_rows import shape_of
from rest_connector.write.serialize.values import Unsendable, text_of

_START = (
    "A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    "\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_LOCAL = f"[{_START}][{_START}.0-9\xb7\u0300-\u036f\u203f\u2040-]*"
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})

Prefixes = frozenset[str]


def declared_in(envelope: str) -> Prefixes:
    return frozenset(["xml", *re.findall(r"xmlns:([^\s=]+)\s*=", envelope)])


@lru_cache(maxsize=4096)
def check_name(name: str, prefixes: Prefixes | None, column: str = "") -> None:
    """With `prefixes` of None, any prefix passes."""
    found = re.fullmatch(f"(?:({_LOCAL}):)?{_LOCAL}", name)
    if not found:
        detail, hint = f"needs the name {name!r}, which XML can't hold", "Rename it."
    elif found[1] and prefixes is not None and found[1] not in prefixes:
        detail = f"has an undeclared prefix, and no column @xmlns:{found[1]}"
        hint = "Add that column, or declare the prefix in `body`."
    else:
        return
    raise Unsendable(detail, column=column or name, hint=hint)


def xml_records(cells: Cells, nest: bool, element: str, prefixes: Prefixes) -> list[bytes]:
    records: list[bytes] = []
    known, namespaces = cells.origin.paths, cells.origin.namespaces
    for row in cells.rows():
        pieces: list[str] = []
        try:
            content = nested(shape_of(tuple(row), nest, known), row, omit_nulls=True, xml=True)
            if namespaces:
                used = (p for p in _prefixes_in(content) if p in namespaces and p not in prefixes)
                content = {f"@xmlns:{prefix}": namespaces[prefix] for prefix in used} | content
            _write_element(element, content, prefixes, "", pieces)
        except Unsendable as problem:
            raise problem.at(len(records)) from None
        records.append("".join(pieces).encode())
    return records


def _prefixes_in(value: Any) -> Iterator[str]:
    if type(value) is dict:
        yield from (key.lstrip("@").partition(":")[0] for key in value if ":" in key)
        value = list(value.values())
    for item in value if type(value) is list else ():
        yield from _prefixes_in(item)


def _write_element(name: str, value: Any, prefixes: Prefixes, column: str, out: list[str]) -> None:
    if type(value) is list:
        raise Unsendable("has a list directly inside a list, which XML can't hold", column=column)
    if type(value) is not dict:
        check_name(name, prefixes, column)
        out.append(f"<{name}>{_escape(value, _IN_TEXT, column)}</{name}>")
        return
    members = [(key, item) for key, item in value.items() if item is not None]
    if declared := [key[7:] for key, item in members if key.startswith("@xmlns:") and item]:
        prefixes = prefixes.union(declared)
    check_name(name, prefixes, column)
    above = f"{column}." if column else ""
    out.append(f"<{name}")
    for key, item in members:
        if key.startswith("@"):
            check_name(key[1:], None if key[7:] in declared else prefixes, above + key)
            out.append(f' {key[1:]}="{_escape(item, _IN_ATTRIBUTE, above + key)}"')
    out.append(">")
    for key, item in members:
        if key == "#text":
            out.append(_escape(item, _IN_TEXT, column or key))
        elif not key.startswith("@"):
            for repeat in item if type(item) is list else (item,):
                if repeat is not None:
                    _write_element(key, repeat, prefixes, above + key, out)
    out.append(f"</{name}>")


def _escape(value: Any, escapes: dict[int, Any], column: str) -> str:
    if isinstance(value, list | dict):
        raise Unsendable("has a list or an object where XML takes only text", column=column)
    if type(value) is not str:
        return text_of(value)
    if found := NOT_XML.search(value):
        problem = f"has the character U+{ord(found[0]):04X}, which XML can't hold"
        raise Unsendable(problem, column=column)
    return value.translate(escapes)
