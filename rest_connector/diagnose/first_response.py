"""The first answer as a person can look at it: its text, and the lists in it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from rest_connector.detect.vocabulary import local_name
from rest_connector.diagnose.report import FirstResponse, RecordList
from rest_connector.errors import ParseError
from rest_connector.formats import Document
from rest_connector.formats.encoding import size_of
from rest_connector.http import Headers, Response
from rest_connector.http.error_messages import Wording
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor

_LONGEST_TEXT = 32_768
_MOST_LISTS = 50
_DEEPEST = 12


def first_response(
    response: Response,
    document: Document | None,
    used: RecordList | None,
    wording: Wording,
    redactor: Redactor,
) -> FirstResponse:
    """`used` is the list that a read takes. It comes first, and the others by length."""
    readable = response
    if document is not None:  # unpacked, and in UTF-8
        size = size_of(document.file)
        readable = replace(response, file=document.file, size=size, headers=Headers())
    text = wording.body(readable, _LONGEST_TEXT + 1)
    found = sorted(islice(_lists_in(document), 1000), key=lambda entry: -entry.length)
    by_path = {entry.path: entry for entry in ([used] if used else []) + found}
    lists = [entry for path, entry in by_path.items() if redactor.text(path) == path]
    return FirstResponse(
        response.status,
        printable(redactor.text(response.headers.get("Content-Type", ""))),
        text[:_LONGEST_TEXT],
        len(text) > _LONGEST_TEXT or readable.size > 4 * _LONGEST_TEXT,
        lists[:_MOST_LISTS],
    )


def _lists_in(document: Document | None) -> Iterator[RecordList]:
    if document is None or document.large or document.format not in ("json", "xml"):
        return
    try:
        top = document.value()
    except ParseError:
        return
    if document.format == "xml":
        yield from _repeated_elements([top], ".")
    else:
        yield from _arrays(top, ())


def _arrays(node: Any, keys: tuple[str, ...]) -> Iterator[RecordList]:
    inner: list[tuple[Any, Any]] = list(node.items()) if isinstance(node, dict) else []
    if isinstance(node, list):
        yield RecordList(".".join(keys), len(node))
        # A list of one or two is often a wrapper, as in [{paging facts}, [records]].
        inner = list(enumerate(node)) if len(node) <= 2 else []
    for key, value in inner if len(keys) < _DEEPEST else []:
        yield from _arrays(value, (*keys, str(key)))


def _repeated_elements(elements: list[Any], path: str) -> Iterator[RecordList]:
    children: dict[str, list[Any]] = {}
    repeated = set()
    for element in elements:
        for key, value in element.items() if isinstance(element, dict) else ():
            if not key.startswith(("@", "#")):
                members = children.setdefault(local_name(key), [])
                members += value if isinstance(value, list) else [value]
                if isinstance(value, list):
                    repeated.add(local_name(key))
    for name, members in children.items():
        if name in repeated:
            yield RecordList(f"{path}/{name}", len(members))
        if path.count("/") < _DEEPEST:
            yield from _repeated_elements(members, f"{path}/{name}")
