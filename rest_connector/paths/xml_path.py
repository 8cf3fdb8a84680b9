"""Paths into XML, in which a local name matches in any namespace."""

import re
from typing import Any

from lxml import etree

from rest_connector.errors import ConfigError

Element = Any

_STEP = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|[^/\[{])+")
_ATTRIBUTE = re.compile(r"[/.]?@([^\]/'\"=]+)$")


def find_all(root: Element, path: str) -> list[Element]:
    """As people write paths: `./a/b`, `a/b`, `/root/a/b`, `//b`, or `a.b` as in JSON."""
    for spelling in _spellings(root, path):
        try:
            if found := root.findall(_STEP.sub(_any_namespace, spelling)):
                return _one_namespace(found, spelling)
        except (SyntaxError, TypeError, KeyError):
            raise ConfigError(f"{path!r} isn't an XML path, such as ./data/item.") from None
    return []


def find_value(root: Element, path: str) -> Any:
    """The first element at the path, or the text of `path@attribute`, or None."""
    attribute = _ATTRIBUTE.search(path)
    elements = find_all(root, path[: attribute.start()] or "." if attribute else path)
    if attribute is None:
        return elements[0] if elements else None
    wanted = local_name(attribute[1])
    return next((v for e in elements for k, v in e.items() if local_name(k) == wanted), None)


def has_position(path: str) -> bool:
    return re.search(r"\[\s*(\d|last)", path) is not None


def name_of(element: Element) -> str:
    return str(etree.QName(element).localname)


def _spellings(root: Element, path: str) -> list[str]:
    if path.startswith("//"):
        return [f".{path}"]
    if path.startswith("."):
        return [path]
    spellings = [path.lstrip("/")]
    if not re.search(r"[/\[{]", path):
        spellings.append(path.replace(".", "/"))
    from_root = [s.partition("/") for s in spellings]
    return spellings + [
        rest or "." for top, _, rest in from_root if local_name(top) == name_of(root)
    ]


def _any_namespace(step: re.Match[str]) -> str:
    name, bracket, predicate = step[0].partition("[")
    if name in (".", "..", "*") or name.startswith("{"):
        return step[0]
    # A child's name in a predicate needs the same freedom.
    predicate = re.sub(r"^(?!last\()(?:[\w.-]+:)?([^\W\d][\w.-]*)", r"{*}\1", predicate)
    return f"{{*}}{local_name(name)}{bracket}{predicate}"


def _one_namespace(found: list[Element], path: str) -> list[Element]:
    """Where the last step has a prefix that the document uses, it means that namespace."""
    prefix = re.search(r"(?:^|/)([\w.-]+):[\w.-]+(?:\[[^\]]*\])*$", path)
    return (prefix and [e for e in found if e.prefix == prefix[1]]) or found


def local_name(name: str) -> str:
    """An XML name without its prefix or namespace. An attribute keeps its @."""
    local = name[max(name.rfind("}"), name.rfind(":")) + 1 :]
    return f"@{local}" if name.startswith("@") and local != name else local
