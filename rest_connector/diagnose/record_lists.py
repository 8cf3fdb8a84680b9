"""The lists in a response that could be its records, each with a path for `records_path`."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any
from xml.parsers import expat

from rest_connector.diagnose.report import RecordList
from rest_connector.errors import ParseError
from rest_connector.formats import Document
from rest_connector.formats.encoding import read_head, size_of

# A larger response would make a test slow. Of XML, this much of the start is searched.
_MOST_BYTES = 32 * 1024**2
_MOST_PATHS = 1000
_DEEPEST = 12

_Names = tuple[str, ...]


def lists_in(document: Document) -> list[RecordList]:
    """The longest first."""
    found: list[RecordList] = []
    with contextlib.suppress(ParseError):
        if document.format == "xml":
            found = list(_Elements(document.file).lists())
        elif document.format == "json" and size_of(document.file) <= _MOST_BYTES:
            found = list(islice(_arrays([document.value()], ()), _MOST_PATHS))
    return sorted(found, key=lambda entry: -entry.length)


def _arrays(nodes: list[Any], keys: _Names) -> Iterator[RecordList]:
    """`nodes` are all the values at the path. A `*` in it stands for every item of a list."""
    inner: dict[str, list[Any]] = defaultdict(list)
    if arrays := [node for node in nodes if isinstance(node, list)]:
        yield RecordList(".".join(keys), sum(map(len, arrays)))
    for node in nodes:
        if isinstance(node, dict):
            for key, value in node.items():
                if isinstance(value, dict | list):
                    inner[key].append(value)
        elif isinstance(node, list) and _is_wrapper(node):
            for place, item in enumerate(node):
                inner[str(place)].append(item)
        elif isinstance(node, list):
            inner["*"] += filter(_holds_objects, node)
    for key, values in inner.items() if len(keys) < _DEEPEST else ():
        yield from _arrays(values, (*keys, key))


def _is_wrapper(items: list[Any]) -> bool:
    """Whether the items have different roles, as in [{paging facts}, [records]]."""
    return len(items) == 2 and isinstance(items[0], list) != isinstance(items[1], list)


def _holds_objects(item: Any) -> bool:
    """A list of plain values in a list is a row, not a list of records."""
    return isinstance(item, dict) or (isinstance(item, list) and any(map(_is_nested, item)))


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


class _Elements:
    """Counts the elements at each path without building a tree, so that size costs no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._counts: Counter[_Names] = Counter()
        self._repeated: set[_Names] = set()
        self._with_attributes: set[_Names] = set()
        # For each open element, its path and the names of its children so far.
        self._open: list[tuple[_Names, set[str]]] = [((), set())]
        parser = expat.ParserCreate("utf-8", " ")
        parser.StartElementHandler = self._start
        parser.EndElementHandler = lambda _: self._open.pop()
        head = read_head(file)
        file.seek(len(head) - len(head.lstrip()))
        # The format check reports broken XML. What came before the fault still counts.
        with contextlib.suppress(expat.ExpatError):
            parser.Parse(file.read(_MOST_BYTES))

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        above, siblings = self._open[-1]
        name = tag.rpartition(" ")[2]
        path = (*above[: _DEEPEST + 1], name)
        if path in self._counts or (len(self._counts) < _MOST_PATHS and len(above) <= _DEEPEST):
            self._counts[path] += 1
            if name in siblings:
                self._repeated.add(path)
            if attributes:
                self._with_attributes.add(path)
        siblings.add(name)
        self._open.append((path, set()))

    def lists(self) -> Iterator[RecordList]:
        """XML doesn't mark a list, so an element that comes once may be a list of one."""
        children: dict[_Names, list[_Names]] = defaultdict(list)
        for path in self._counts:
            children[path[:-1]].append(path)
        for path, count in self._counts.items():
            inner, parent = children[path], path[:-1]
            only_wraps = len(inner) == 1 and (inner[0] in self._repeated or children[inner[0]])
            has_fields = path in self._with_attributes or (inner and not only_wraps)
            is_only_value = not inner and len(children[parent]) == self._counts[parent] == 1
            if parent and (path in self._repeated or has_fields or is_only_value):
                yield RecordList("/".join((".", *path[1:])), count)
