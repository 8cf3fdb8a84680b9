"""Paths into XML, in which a local name matches in any namespace.

`parse` is the one parser. It takes paths as people write them: `./a/b`, `a/b`, `/root/a/b`, `//b`,
`a.b` as in JSON, `a[2]`, `a[@rel='next']` and `a@href`. The other functions follow its steps
through elements, or through the plain data that elements were converted to.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree

from rest_connector.errors import ConfigError

Element = Any

_STEP = re.compile(r"(/*)((?:\{[^}]*\}|[^/\[{])+)((?:\[[^\]]*\])*)")
_ATTRIBUTE = re.compile(r"[/.]?@([^\]/'\"=]+)$")
_COMPARISON = re.compile(r"""\[\s*([^=\s]+)\s*=\s*["']?(.*?)["']?\s*\]""")


class Step(NamedTuple):
    name: str
    predicate: str = ""  # with its brackets
    deep: bool = False  # after //, so at any depth

    @property
    def pattern(self) -> str:
        """The step as lxml's `find` takes it."""
        name, predicate = self.name, self.predicate
        if name not in (".", "..", "*") and not name.startswith("{"):
            name = f"{{*}}{local_name(name)}"
            # A child that the predicate names may be in any namespace too.
            predicate = re.sub(r"^\[(?!last\()(?:[\w.-]+:)?([^\W\d][\w.-]*)", r"[{*}\1", predicate)
        return f"{'//' if self.deep else '/'}{name}{predicate}"


Steps = tuple[Step, ...]


@functools.lru_cache(maxsize=256)
def parse(path: str) -> tuple[tuple[Steps, ...], str | None]:
    """The ways to read the path's steps, and the attribute that it ends in, if any.

    `a.b` is one name or else two steps. A malformed path has no reading.
    """
    attribute = _ATTRIBUTE.search(path)
    path = (path[: attribute.start()] or ".") if attribute else path
    texts = [path]
    if "." in path and not path.startswith(".") and not re.search(r"[/\[{]", path):
        texts.append(path.replace(".", "/"))
    readings = []
    for text in texts:
        parts = _STEP.findall(text)
        if parts and "".join(map("".join, parts)) == text.rstrip("/"):
            steps = (Step(name, predicate, len(slashes) > 1) for slashes, name, predicate in parts)
            readings.append(tuple(step for step in steps if step != Step(".")))
    return tuple(readings), attribute[1] if attribute else None


def find_all(root: Element, path: str) -> list[Element]:
    """The elements at the path. A last slash means all children."""
    if parse(path)[1]:
        raise _malformed(path)
    return _find_elements(root, f"{path}*" if path.endswith("/") else path)


def find_value(root: Element, path: str) -> Any:
    """The first element at the path, or the text of `path@attribute`, or None."""
    elements, attribute = _find_elements(root, path), parse(path)[1]
    if attribute is None:
        return elements[0] if elements else None
    wanted = local_name(attribute)
    return next((v for e in elements for k, v in e.items() if local_name(k) == wanted), None)


def set_value(root: Element, path: str, text: str) -> None:
    """Sets the text or the attribute at the path, and adds the elements that are missing."""
    readings, attribute = parse(path)
    if not readings:
        raise _malformed(path)
    element = root
    for step in readings[-1]:
        found = element.find(f".{step.pattern}")
        if found is None:
            name = etree.QName(etree.QName(element).namespace, step.name + step.predicate)
            found = etree.SubElement(element, name)
        element = found
    if attribute:
        element.set(attribute, text)
    else:
        element.text = text


def lookup(data: Any, path: str, *, may_name_root: bool = False) -> Any:
    """The value at a path in converted XML: a list if there are several, and None if none.

    The data has lost the name of its root, so `may_name_root` takes any first step for that name.
    """
    readings, attribute = parse(path)
    tries = [(*steps, Step(f"@{attribute}")) if attribute else steps for steps in readings]
    for steps in tries + [steps[1:] for steps in tries if may_name_root and len(steps) > 1]:
        nodes = [data]
        for step in steps:
            nodes = [found for node in nodes for found in _children(node, step)]
        if nodes:
            return nodes[0] if len(nodes) == 1 else nodes
    return None


def has_position(path: str) -> bool:
    return re.search(r"\[\s*(\d|last)", path) is not None


def name_of(element: Element) -> str:
    return str(etree.QName(element).localname)


def local_name(name: str) -> str:
    """An XML name without its prefix or namespace. An attribute keeps its @."""
    local = name[max(name.rfind("}"), name.rfind(":")) + 1 :]
    return f"@{local}" if name.startswith("@") and local != name else local


def _find_elements(root: Element, path: str) -> list[Element]:
    if not (readings := list(parse(path)[0])):
        raise _malformed(path)
    if not path.startswith((".", "//")):
        named_root = (s for s in readings if s and local_name(s[0].name) == name_of(root))
        readings += [steps[1:] for steps in named_root if not steps[0].predicate]
    for steps in readings:
        try:
            found: list[Element] = root.findall("." + "".join(step.pattern for step in steps))
        except (SyntaxError, TypeError, KeyError):
            raise _malformed(path) from None
        if found:
            # A last step with a prefix that the document uses means that namespace only.
            prefix = steps[-1].name.rpartition(":")[0] if steps else ""
            return (prefix and [e for e in found if e.prefix == prefix]) or found
    return []


def _children(node: Any, step: Step) -> Iterator[Any]:
    for key, value in node.items() if isinstance(node, dict) else ():
        items = value if isinstance(value, list) else [value]
        if key == step.name or (step.name not in node and local_name(key) == local_name(step.name)):
            yield from _select(items, step.predicate)
        elif step.deep:
            for item in items:
                yield from _children(item, step)


def _select(items: list[Any], predicate: str) -> list[Any]:
    if comparison := _COMPARISON.fullmatch(predicate):
        name, wanted = comparison.groups()
        return [item for item in items if str(lookup(item, name)).lower() == wanted.lower()]
    if (position := predicate[1:-1].strip()).isdecimal():
        return items[int(position) - 1 : int(position)]
    return items[-1:] if position == "last()" else [] if predicate else items


def _malformed(path: str) -> ConfigError:
    return ConfigError(f"{path!r} isn't an XML path.", hint="Write it as ./data/item.")
