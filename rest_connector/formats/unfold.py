"""Opens the strings on a path within one group of records, or one line of JSON Lines."""

import io
import re
from typing import Any

import msgspec

from rest_connector.config import ResponseFields
from rest_connector.errors import ParseError
from rest_connector.exact_json import too_deep
from rest_connector.formats.document import Content, Layout
from rest_connector.formats.loose_json import with_valid_numbers
from rest_connector.formats.xml_document import XmlDocument
from rest_connector.messages import printable
from rest_connector.paths import json_path

_RECORDS = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{\]])')


def unfolded(node: Any, path: str) -> Any:
    """`node`, with what each string on the path holds in that string's place."""
    if not (found := json_path.string_on(node, path)):
        return node
    keys, text, rest = found
    rest, start = rest.removeprefix("."), text.lstrip()[:1]
    try:
        if rest and start == "<":
            inner: Any = {rest: _xml_records(text, rest)}
        elif start in ("{", "[") and (rest or _RECORDS.match(text)):
            inner = unfolded(_json_tree(text), rest)
        else:
            return node
    except ParseError as problem:
        raise problem.at(printable(f"In a string on the path {path}")) from None
    if not keys:
        return inner
    json_path.descend(node, keys[:-1])[keys[-1]] = inner
    return node


def _json_tree(text: str) -> Any:
    try:
        return json_path.open_text(with_valid_numbers(text.encode()))
    except RecursionError:
        raise too_deep() from None
    except msgspec.DecodeError as problem:
        raise ParseError(f"The JSON is broken: {problem}.") from None


def _xml_records(text: str, path: str) -> list[msgspec.Raw]:
    content = Content(io.BytesIO(text.strip().encode()), "utf-8", "", "xml", b"", is_held=True)
    page = XmlDocument(content, ResponseFields(records_path=path)).page(Layout())
    return [msgspec.Raw(item) for piece in page.pieces() for item in piece.texts()]
