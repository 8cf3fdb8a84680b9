"""Converts XML elements to objects, lists and strings. An attribute becomes the key `@name`."""

from collections.abc import Container
from typing import Any

from rest_connector.exact_json import MAX_DEPTH, too_deep
from rest_connector.paths.xml_path import Element

TEXT = "#text"
# The prefix for an attribute of a record's ancestor. No XML name starts with it.
ANCESTOR = "^"

_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_NIL = _XSI + "nil"

_Fields = dict[str, Any]
_Pairs = list[tuple[str, str]]


class ElementConverter:
    """Names are `prefix:local`. A namespace keeps the first prefix seen for it, on every page."""

    def __init__(self, prefixes: dict[str, str]) -> None:
        self._prefixes = prefixes
        self._tags: dict[str, str] = {}
        self._attributes: dict[str, str] = {}

    def record(self, element: Element, depth: int = 1) -> _Fields:
        """A record keeps its children's columns even where it has text between them."""
        return self._fields(element, element.items(), depth, ())

    def value(self, element: Element, without: Container[Element] = ()) -> Any:
        return self._simplify(element, self._fields(element, element.items(), 1, without), without)

    def attributes(self, element: Element) -> _Fields:
        keys = ((self._attribute(name, element), text) for name, text in element.items())
        return {key: text for key, text in keys if key}

    def tag(self, element: Element) -> str:
        if element.tag not in self._tags:
            self._tags[element.tag] = self._name(element.tag, element, False)
        return self._tags[element.tag]

    def _attribute(self, name: str, element: Element) -> str:
        """The attribute's key, or nothing for one that gives no column, such as xsi:type."""
        if name not in self._attributes:
            key = "" if name.startswith(_XSI) else f"@{self._name(name, element, True)}"
            self._attributes[name] = key
        return self._attributes[name]

    def _simplify(self, element: Element, fields: _Fields, without: Container[Element]) -> Any:
        """Text alone is a string, and mixed content is its text."""
        if TEXT not in fields:
            return fields or ""
        if len(element) and not without:
            fields = {**self.attributes(element), TEXT: fields[TEXT]}
        return fields if len(fields) > 1 else fields[TEXT]

    def _fields(
        self, element: Element, attributes: _Pairs, depth: int, without: Container[Element]
    ) -> _Fields:
        """Attributes, children, and all the text if some of it is the element's own.

        Most of an XML read is spent here, so the usual case avoids function calls.
        """
        if depth > MAX_DEPTH:
            raise too_deep()
        fields: _Fields = {}
        value: Any
        for name, value in attributes:
            if key := self._attributes.get(name) or self._attribute(name, element):
                fields[key] = value
        text = element.text
        mixed = text and not text.isspace()
        tags = self._tags
        for child in element[:]:
            if without and child in without:
                continue
            key = tags.get(child.tag) or self.tag(child)
            if (attributes := child.items()) or len(child):
                value = self._fields(child, attributes, depth + 1, without)
                if not value or TEXT in value:
                    value = self._simplify(child, value, without)
            # A pretty-printer's line break, as in <a>\n</a>, counts as empty.
            elif (value := child.text) is None or ("\n" in value and value.isspace()):
                value = ""
            if key not in fields:
                fields[key] = value
            elif type(fields[key]) is list:
                fields[key].append(value)
            else:
                fields[key] = [fields[key], value]
            if (tail := child.tail) and not tail.isspace():
                mixed = True
        if mixed and element.get(_NIL) not in ("true", "1"):
            fields[TEXT] = (text or "") if without else "".join(element.itertext())
        return fields

    def _name(self, clark: str, element: Element, is_attribute: bool) -> str:
        if not clark.startswith("{"):
            return clark
        uri, _, local = clark[1:].rpartition("}")
        if uri not in self._prefixes:
            bound = (p for p, u in element.nsmap.items() if u == uri and (p or not is_attribute))
            prefix = base = min((p or "" for p in bound), default="xml")
            copy = 1
            while prefix in self._prefixes.values():
                prefix = f"{base or 'ns'}{(copy := copy + 1)}"
            self._prefixes[uri] = prefix
        prefix = self._prefixes[uri] or ("ns" if is_attribute else "")
        return f"{prefix}:{local}" if prefix else local
