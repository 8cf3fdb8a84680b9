"""Turns dotted column names, such as customer.name, back into nested objects."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from rest_connector.exact_json import MAX_DEPTH

# A dot joins two names, unless it ends an abbreviation (No. of items) or is in a number (PM2.5).
_SEPARATOR = re.compile(r"(?<=[^.\s])\.(?=[^.\s])(?!(?<=\d\.)\d)")
_QUOTED = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u00[0-9a-fA-F]{2})*"(?=\.|$)')
# Objects whose keys are usually qualified by a domain, as in labels.k8s.io/name.
_HOLDS_QUALIFIED = {"labels", "annotations", "matchLabels", "nodeSelector", "selector", "tags"}

Steps = tuple[str, ...]


@dataclass
class NestedKey:
    """A key of the nested row: the value of `column`, an object of `children`, or either."""

    column: str | None = None
    children: dict[str, "NestedKey"] = field(default_factory=dict)

    def descendants(self, above: Steps = ()) -> Iterator[tuple[Steps, "NestedKey"]]:
        for key, child in self.children.items():
            yield (*above, key), child
            yield from child.descendants((*above, key))


@lru_cache(maxsize=256)
def shape_of(names: tuple[str, ...], nest: bool, known: tuple[Steps, ...] = ()) -> NestedKey:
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
    return root


def nested(shape: NestedKey, row: Mapping[str, Any], omit_nulls: bool, xml: bool) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, node in shape.children.items():
        value = None if node.column is None else row[node.column]
        if node.children:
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


def _place(node: NestedKey, path: Steps) -> NestedKey:
    for step in path:
        node = node.children.setdefault(step, NestedKey())
    return node


def _split(name: str) -> Steps:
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


def _rejoin_domain(path: Steps, parents: set[Steps]) -> Steps:
    """Dots before a slash belong to a domain, back to a step that is known to be an object."""
    slash = next((n for n, step in enumerate(path) if "/" in step), 0)
    if not re.match(r"[a-z]{2,}/", path[slash]) or slash == 0:
        return path
    known = (
        n for n in range(slash, 0, -1) if path[:n] in parents or path[n - 1] in _HOLDS_QUALIFIED
    )
    start = next(known, 0)
    return (*path[:start], ".".join(path[start:]))
