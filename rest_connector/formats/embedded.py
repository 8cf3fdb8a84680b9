"""JSON and XML documents whose paths go on into JSON or XML that a string holds.

The string is parsed as a document of its own, by the same parsers and with the same limits.
"""

import contextlib
import io
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import check_success
from rest_connector.errors import ConfigError, ParseError
from rest_connector.formats.document import Content, Document, Layout, Page
from rest_connector.formats.json_document import JsonDocument
from rest_connector.formats.xml_document import XmlDocument, check_fault
from rest_connector.formats.xml_values import ElementConverter
from rest_connector.messages import printable
from rest_connector.paths import json_path, xml_path
from rest_connector.paths.json_path import PathKey

_ABSENT = object()
_HTML = re.compile(r"\s*<(?:!doctype html|html|p|div|span|a|b|i|br|img|ul|h\d)[\s/>]", re.I)


class _Text(NamedTuple):
    """A string on a path. `rest` is what is left of the path, with its leading separator."""

    trail: tuple[PathKey, ...]
    text: str
    rest: str
    is_searched: bool = False  # found below a //, and not named by the path


class _Opened(NamedTuple):
    trail: tuple[PathKey, ...]
    document: Document
    path: str


class _ThroughStrings(Document):
    def get(self, path: str, default: Any = None) -> Any:
        if (value := super().get(path, _ABSENT)) is not _ABSENT:
            return value
        values = (inner.document.get(inner.path, _ABSENT) for inner in self._opened(path))
        return next((value for value in values if value is not _ABSENT), default)

    def has_list_at(self, path: str) -> bool:
        if path.strip(".") and not self._has_records_at(path) and (found := self._holders(path)):
            return any(not i.path or i.document.has_list_at(i.path) for i in found)
        return super().has_list_at(path)

    def page_in_strings(self, layout: Layout) -> Page | None:
        path = self.parsing.records_path
        if not path or path == "." or self._has_records_at(path):
            return None
        if not (holders := self._holders(path)):
            self._check_is_blank(layout)
            return None
        outer = Envelope(self.value(), holders[0].trail)
        for level in outer.levels():
            check_success(level)
        pages = [self._inner_page(holder, layout) for holder in holders]
        layout.check_status(outer, any(page.count for page in pages))
        if not layout.decided:
            layout.records_path = path
            self._note_layout(layout)
        inner = pages[0].envelope
        data = _with_value(outer.data, outer.trail, inner.data)
        envelope = Envelope(data, (*outer.trail, *inner.trail), inner.is_record)
        return Page(self, (piece for page in pages for piece in page.pieces()), envelope)

    def _check_is_blank(self, layout: Layout) -> None:
        """A message in the string that held earlier pages' records is no empty page."""
        for trail, text in _all_strings(self.value(), ()) if layout.inner else ():
            if list(trail) == layout.inner_trail and text.strip() not in ("", "null"):
                detail = "Earlier pages had records there, and this has other text."
                raise ParseError(detail).at(_place(trail))

    def _inner_page(self, holder: _Opened, layout: Layout) -> Page:
        document = holder.document
        inner = Layout(**layout.inner) if layout.inner else Layout(prefixes=layout.prefixes)
        try:
            if inner.format not in (None, document.format):
                raise ParseError(f"Earlier pages had {str(inner.format).upper()} there.")
            if inner.decided and holder.path and inner.records_path:
                inner.records_path = holder.path
            page = document.page(inner)
        except ParseError as problem:
            # A path within the string is no records_path for the response.
            problem.suggested.pop("records_path", None)
            raise problem.at(_place(holder.trail)) from None
        if page.count:
            layout.inner = asdict(replace(inner, format=document.format))
            layout.inner_trail = list(holder.trail)
        return page

    def _holders(self, path: str) -> list[_Opened]:
        """The strings with records at the path, or else a lone one, which may be an empty page."""
        if found := self._opened(path):
            held = [i for i in found if not i.path or i.document.has_list_at(i.path)]
            return held or found
        texts = [text for text in self._texts(path) if not _HTML.match(text.text)]
        with contextlib.suppress(ParseError):
            return [self._open(texts[0])] if len(texts) == 1 else []
        return []

    def _opened(self, path: str) -> list[_Opened]:
        """A search opens only the strings that mention the name that it looks for."""
        return [self._open(t) for t in self._texts(path) if not t.is_searched or _mentions(t)]

    def _texts(self, path: str) -> list[_Text]:
        return [text for text in self._strings(path) if text.text.lstrip()[:1] in ("<", "{", "[")]

    def _open(self, held: _Text) -> _Opened:
        text = held.text.strip().encode()
        kind = XmlWithStrings if text.startswith(b"<") else JsonWithStrings
        content = Content(io.BytesIO(text), "utf-8", "", kind.format, text[:64], is_held=True)
        try:
            document: _ThroughStrings = kind(content, self.parsing)
        except ParseError as problem:
            raise problem.at(_place(held.trail)) from None
        path = document._own_path(held.rest)
        document.parsing = replace(self.parsing, records_path=path or None)
        document.resource_path = self.resource_path
        return _Opened(held.trail, document, path)

    def _note_layout(self, layout: Layout) -> None:
        """What a later page without the string is held against."""
        layout.top_names = self.top_names()

    @abstractmethod
    def _has_records_at(self, path: str) -> bool:
        """Whether the path leads somewhere without going into a string."""

    @abstractmethod
    def _strings(self, path: str) -> Iterator[_Text]:
        """The strings that the path leads to or through."""

    @abstractmethod
    def _own_path(self, rest: str) -> str:
        """The rest of another document's path, as this format writes it."""


class JsonWithStrings(_ThroughStrings, JsonDocument):
    def page(self, layout: Layout) -> Page:
        return self.page_in_strings(layout) or JsonDocument.page(self, layout)

    def _has_records_at(self, path: str) -> bool:
        keys = json_path.locate(self.top, path)
        return keys is not None and not isinstance(json_path.descend(self.top, keys), str)

    def _strings(self, path: str) -> Iterator[_Text]:
        if path.startswith((".//", "//")):
            for trail, text in _all_strings(self.value(), ()):
                yield _Text(trail, text, path, True)
        elif found := json_path.string_on(self.top, path):
            yield _Text(*found)

    def _own_path(self, rest: str) -> str:
        path = rest.lstrip("./")
        is_literal = json_path.locate(self.top, path) is not None
        goes_on = json_path.string_on(self.top, path) is not None
        return path if is_literal or goes_on else path.replace("/", ".")


class XmlWithStrings(_ThroughStrings, XmlDocument):
    def page(self, layout: Layout) -> Page:
        if layout.decided and not layout.inner:
            return XmlDocument.page(self, layout)
        if self.parsing.records_path != ".":
            check_fault(self.root, self.parsing.records_path)
        return self.page_in_strings(layout) or XmlDocument.page(self, layout)

    def _has_records_at(self, path: str) -> bool:
        while not (found := self._elements(path)) and self.parse_more():
            pass
        return bool(found)

    def _strings(self, path: str) -> Iterator[_Text]:
        if not len(self.root) and not path.startswith((".//", "//")):
            name = re.escape(xml_path.name_of(self.root))
            yield self._text(self.root, re.sub(rf"^/?{name}(?=$|[./])", "", path))
            return
        for step in re.finditer(r"(?<=[^./])[./\[]|^\.?//", path):
            head, rest = path[: step.start()], path[step.start() :]
            is_search = rest.startswith((".//", "//"))
            for element in self._elements(head or "."):
                if head and not len(element):
                    yield self._text(element, rest)
                elif is_search:
                    for leaf in element.iter():
                        if not len(leaf) and (leaf.text or "").lstrip().startswith(("<", "{", "[")):
                            yield self._text(leaf, rest)._replace(is_searched=True)

    def _texts(self, path: str) -> list[_Text]:
        # A string that the path names is also found by a search that starts above it.
        texts = super()._texts(path)
        return [text for text in texts if not text.is_searched] or texts

    def _text(self, element: xml_path.Element, rest: str) -> _Text:
        names = ElementConverter({})
        line = [*reversed(list(element.iterancestors())), element]
        return _Text(tuple(map(names.tag, line))[1:], element.text or "", rest)

    def _elements(self, path: str) -> list[xml_path.Element]:
        try:
            return xml_path.find_all(self.root, path)
        except ConfigError:  # Its end may be a path into JSON.
            return []

    def _own_path(self, rest: str) -> str:
        path = rest.lstrip("./")
        names_root = re.split(r"[/\[@]", path)[0] == xml_path.name_of(self.root)
        is_search = rest.startswith((".//", "//"))
        is_below = is_search and (not names_root or self._elements(f".//{path}"))
        return f".//{path}" if is_below else path

    def _note_layout(self, layout: Layout) -> None:
        layout.root = xml_path.name_of(self.root)
        layout.top_names = [xml_path.name_of(element) for element in self.root]


def _mentions(held: _Text) -> bool:
    name = re.escape(xml_path.local_name(re.split(r"[./\[@]", held.rest.lstrip("./@"))[0]))
    return re.search(rf'(?:[<:"]|&lt;){name}[\s/>"&\\]|\s{name}=', held.text) is not None


def _place(trail: tuple[PathKey, ...]) -> str:
    return printable(f"In the string at {'.'.join(map(str, trail)) or 'the top'}")


def _all_strings(
    node: Any, trail: tuple[PathKey, ...]
) -> Iterator[tuple[tuple[PathKey, ...], str]]:
    if isinstance(node, str):
        yield trail, node
    elif isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _all_strings(value, (*trail, key))


def _with_value(node: Any, trail: tuple[PathKey, ...], value: Any) -> Any:
    """Puts the string's envelope in the string's place, so that paging finds both."""
    if not trail:
        return value
    with contextlib.suppress(LookupError, TypeError):  # Several strings have no one place.
        node[trail[0]] = _with_value(node[trail[0]], trail[1:], value)
    return node
