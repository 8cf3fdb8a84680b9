"""Rows in the formats that nest: JSON and XML.

Dotted column names, such as customer.name, turn back into nested objects. In XML, `@name` is an
attribute, `#text` is text, and a list repeats its element.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import msgspec

from rest_connector.exact_json import MAX_DEPTH, NEEDS_ESCAPE, encode
from rest_connector.templates import NOT_XML
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.values import Unsendable, text_of, without_nulls

# A dot joins two names, unless it ends an abbreviation (No. of items) or is in a number (PM2.5).
_SEPARATOR = re.compile(r"(?<=[^.\s])\.(?=[^.\s])(?!(?<=\d\.)\d)")
_QUOTED = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u00[0-9a-fA-F]{2})*"(?=\.|$)')
# Objects whose keys are usually qualified by a domain, as in labels.k8s.io/name.
_HOLDS_QUALIFIED = {"labels", "annotations", "matchLabels", "nodeSelector", "selector", "tags"}
_START = (
    "A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    "\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_LOCAL = f"[{_START}][{_START}.0-9\xb7\u0300-\u036f\u203f\u2040-]*"
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})
_KEYS_AT_ONCE = 250

NamePath = tuple[str, ...]
Prefixes = frozenset[str]


@dataclass
class NestedKey:
    """A key of the nested row: the value of `column`, an object of `children`, or either."""

    column: str | None = None
    children: dict[str, "NestedKey"] = field(default_factory=dict)
    # The object is null where all these columns are.
    null_without: tuple[str, ...] = ()

    def descendants(self, above: NamePath = ()) -> Iterator[tuple[NamePath, "NestedKey"]]:
        for key, child in self.children.items():
            yield (*above, key), child
            yield from child.descendants((*above, key))


@lru_cache(maxsize=256)
def shape_of(
    names: tuple[str, ...],
    nest: bool,
    known: tuple[NamePath, ...] = (),
    nullable: tuple[NamePath, ...] = (),
) -> NestedKey:
    """`known` are paths that a read found, so that their names needn't be guessed at."""
    paths = {name: _split(name) if nest else (name,) for name in names}
    parents = {p[:n] for name, p in paths.items() if "/" not in name for n in range(1, len(p))}
    if nest:
        paths |= {name: _rejoin_domain(p, parents) for name, p in paths.items() if "/" in name}
        paths |= {name: path for path in known if (name := ".".join(path)) in paths}
    taken = set(paths.values())
    root = NestedKey()
    for name, path in paths.items():
        is_duplicate = name.startswith('"') and len(path) == 1 and paths.get(path[0]) == path
        if len(path) > MAX_DEPTH or (is_duplicate and (name,) not in taken):
            path = (name,)
        node = _place(root, path)
        (node if node.column is None else _place(root, (name,))).column = name
    for path, node in root.descendants() if nullable else ():
        if path in nullable:
            below = (inner.column for _, inner in node.descendants())
            node.null_without = tuple(column for column in below if column is not None)
    return root


def nested(shape: NestedKey, row: Mapping[str, Any], omit_nulls: bool, xml: bool) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, node in shape.children.items():
        value = None if node.column is None else row[node.column]
        is_null = node.null_without and all(row[name] is None for name in node.null_without)
        if node.children and not is_null:
            inner = nested(node, row, omit_nulls, xml)
            filled = {
                ".".join(steps): row[below.column]
                for steps, below in (node.descendants((key,)) if node.column is not None else ())
                if below.column is not None and row[below.column] is not None
            }
            if node.column is None or (filled and value is None):
                value = inner or None
            elif filled and type(value) is dict and not value.keys() & inner.keys():
                value = value | inner
            elif filled and xml and not isinstance(value, list | dict) and "#text" not in inner:
                value = {"#text": value} | inner
            elif filled:
                # One key can't hold both a value and an object, so these names stay whole.
                result |= {key: value} | filled
        if value is not None or not omit_nulls:
            result[key] = value
    return result


def _place(node: NestedKey, path: NamePath) -> NestedKey:
    for step in path:
        node = node.children.setdefault(step, NestedKey())
    return node


def _split(name: str) -> NamePath:
    steps = []
    while True:
        quoted = _QUOTED.match(name)
        if quoted and "." in quoted[0] and name[quoted.end() :] != ".":
            steps.append(json.loads(quoted[0]))
            name = name[quoted.end() + 1 :]
            if not name:
                return tuple(steps)
            continue
        dot = _SEPARATOR.search(name)
        # What follows an @ or :// is an annotation (@odata.type) or a URL.
        if not dot or re.search("@|://", name[: dot.start()]):
            return (*steps, name)
        steps.append(name[: dot.start()])
        name = name[dot.end() :]


def _rejoin_domain(path: NamePath, parents: set[NamePath]) -> NamePath:
    """Dots before a slash belong to a domain, back to a step that is known to be an object."""
    slash = next((n for n, step in enumerate(path) if "/" in step), 0)
    if not re.match(r"[a-z]{2,}/", path[slash]) or slash == 0:
        return path
    known = (
        n for n in range(slash, 0, -1) if path[:n] in parents or path[n - 1] in _HOLDS_QUALIFIED
    )
    start = next(known, 0)
    return (*path[:start], ".".join(path[start:]))


def json_records(cells: Cells, nest: bool, omit_nulls: bool, row_key: str | None) -> list[bytes]:
    objects: Iterable[Any]
    names, known = tuple(cells.names), cells.origin.paths
    nullable = cells.origin.null_objects
    if cells.columns and _is_regular(shape := shape_of(names, nest, known, nullable)):
        build = _build_in_groups if len(shape.children) > _KEYS_AT_ONCE else _build_structs
        objects = build(shape, cells.columns, omit_nulls)
    elif not omit_nulls and not (nest and "." in "".join(names)):
        objects = cells.rows()
    else:
        objects = (
            _build_object(row, shape_of(tuple(row), nest, known, nullable), omit_nulls)
            for row in cells.rows()
        )
    if cells.bare:
        objects = list(objects)
        for offset in cells.bare:
            objects[offset] = cells.mappings[offset].get("value")
    if row_key:
        objects = ({row_key: item} for item in objects)
    return list(map(encode, objects))


def _build_object(row: dict[str, Any], shape: NestedKey, omit_nulls: bool) -> dict[str, Any]:
    if omit_nulls:
        row = {name: without_nulls(value) for name, value in row.items()}
    return nested(shape, row, omit_nulls, xml=False)


def _is_regular(shape: NestedKey) -> bool:
    """Whether every row has the same keys, and msgspec can name fields after them."""
    return not any(
        (node.children and node.column is not None) or NEEDS_ESCAPE.search(steps[-1])
        for steps, node in shape.descendants()
    )


def _build_structs(
    shape: NestedKey, columns: dict[str, list[Any]], omit_nulls: bool
) -> Iterable[Any]:
    """Builds all rows a level at a time, with no Python code run for a cell."""
    fields: list[Iterable[Any]] = []
    for node in shape.children.values():
        values: Iterable[Any]
        if node.column is None:
            values = _build_structs(node, columns, omit_nulls)
            if omit_nulls:
                empty = _struct_type(tuple(node.children), True)()
                values = [None if item == empty else item for item in values]
            elif node.null_without and all(None in columns[name] for name in node.null_without):
                blank = (None,) * len(node.null_without)
                cells = zip(*(columns[name] for name in node.null_without), strict=True)
                values = [None if row == blank else v for v, row in zip(values, cells, strict=True)]
        else:
            values = columns[node.column]
            if omit_nulls and dict in set(map(type, values)):
                values = map(without_nulls, values)
        fields.append(values)
    return map(_struct_type(tuple(shape.children), omit_nulls), *fields)


def _build_in_groups(
    shape: NestedKey, columns: dict[str, list[Any]], omit_nulls: bool
) -> Iterable[Any]:
    """Encodes a group of keys at a time, since thousands of columns overrun the CPU's cache."""
    keys, groups = list(shape.children.items()), []
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        group = NestedKey(children=dict(keys[start : start + _KEYS_AT_ONCE]))
        groups.append([encode(row)[1:-1] for row in _build_structs(group, columns, omit_nulls)])
    rows = zip(*groups, strict=True)
    return (msgspec.Raw(b"{%b}" % b",".join(filter(None, members))) for members in rows)


@lru_cache(maxsize=256)
def _struct_type(keys: tuple[str, ...], omit_nulls: bool) -> Any:
    names = {f"field{n}": key for n, key in enumerate(keys)}
    fields = [(name, object, None) for name in names]
    return msgspec.defstruct("Row", fields, rename=names, omit_defaults=omit_nulls, gc=False)


def declared_in(envelope: str) -> Prefixes:
    return frozenset(["xml", *re.findall(r"xmlns:([^\s=]+)\s*=", envelope)])


@cache
def _xml_name() -> re.Pattern[str]:
    """Compiled on first use, since its ranges make that slow."""
    return re.compile(f"(?:({_LOCAL}):)?{_LOCAL}")


def check_name(name: str, prefixes: Prefixes | None, column: str = "") -> None:
    """With `prefixes` of None, any prefix passes."""
    found = _xml_name().fullmatch(name)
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
