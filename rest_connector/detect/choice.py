"""Tells which of several lists in a response holds the records, for JSON and XML alike."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rest_connector.detect.vocabulary import LIKELY_LISTS, folded, words
from rest_connector.errors import marked
from rest_connector.messages import listed

log = logging.getLogger(__name__)

_TIMES_LARGER = 3
_VERBS = words("get list search query find fetch all describe json xml")
_TOTAL_OF = re.compile(r"total(?:numberof|num)?(.+?)(?:count)?")
_RELATIONS = words("rel relation")
_TARGETS = words("href url uri")
_LINK_FIELDS = _RELATIONS | _TARGETS | words("type title name method templated hreflang mediatype")


def resource_name(resource_path: str) -> str:
    """What a path asks for, in the singular: `/orders.json` and `/getOrders` both give `order`."""
    path = re.sub(r"^\w+://[^/]*|[?#].*", "", resource_path)
    for segment in reversed(path.split("/")):
        if "{{" in segment:
            break
        parts = re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])", segment)
        if name := "".join(part for part in parts if part.lower() not in _VERBS):
            return _singular(name)
    return ""


def is_named_for(resource: str, keys: Sequence[str]) -> bool:
    """Whether the list at `keys` has the resource's name, or is the `items` of what has it."""
    names = keys[-2:] if folded(keys[-1]) in LIKELY_LISTS else keys[-1:]
    return bool(resource) and resource in map(_singular, names)


def is_total_of(name: str, keys: Sequence[str]) -> bool:
    """Whether a field such as `total_orders` or `totalOrderCount` counts the list at `keys`."""
    match = _TOTAL_OF.fullmatch(folded(name))
    return bool(match and keys and is_named_for(_singular(match[1]), keys))


def is_link(names: Iterable[str]) -> bool:
    """Whether an object with these fields is a link, such as {"rel": "self", "href": ...}."""
    fields = set(map(folded, names))
    return bool(fields & _RELATIONS and fields & _TARGETS) and len(fields - _LINK_FIELDS) <= 1


def much_the_largest(cells: Mapping[str, float]) -> str | None:
    """The path whose list has several times the cells of any other."""
    first, *others = sorted(cells, key=cells.__getitem__, reverse=True)
    return first if all(cells[first] >= _TIMES_LARGER * cells[path] for path in others) else None


def warn_of_guess(chosen: str, paths: Iterable[str]) -> None:
    others = listed([path for path in paths if path != chosen], "and")
    log.warning(
        marked(
            "Took {} as the records, since it is larger than {}. Set `records_path` to be sure.",
            chosen,
            others,
        )
    )


def count_cells(value: Any) -> int:
    """The columns that a plain record fills."""
    return sum(map(count_cells, value.values())) if isinstance(value, dict) else 1


def are_alike(shapes: Sequence[set[str]]) -> bool:
    """Whether objects with these field names are of one kind: most have half the first's."""
    shared = [2 * len(s & shapes[0]) >= max(len(s), len(shapes[0]), 1) for s in shapes[1:]]
    return 2 * sum(shared) > len(shared) or (not shared and bool(shapes[0]))


def _singular(name: str) -> str:
    # Only ever compared with another result, so it needn't be a word.
    return re.sub(r"(ies|ie|y|es|e|s)$", "", re.sub(r"(?<=.)list$|(?<=s)es$", "", folded(name)))
