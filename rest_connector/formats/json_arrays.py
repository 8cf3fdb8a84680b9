"""Records that are arrays, with their names in a header array."""

import re
from typing import Any

import msgspec

from rest_connector.detect.vocabulary import folded, words
from rest_connector.errors import ParseError
from rest_connector.exact_json import Text, encode, spelled_values
from rest_connector.formats.document import Layout
from rest_connector.paths.json_path import opener

_HEADER_KEYS = words("columns columnnames columnheaders header headers fields rowtype")
_LOOKS_LIKE_DATA = re.compile(r"[-+\d.,:/TZ ]*")


def distinct_names(header: list[str]) -> list[str]:
    """Names a blank by its position, and numbers the second of two twins."""
    taken, names = set(header), []
    seen: set[str] = set()
    for position, given in enumerate(header, 1):
        name = base = given or f"column_{position}"
        copy = 1
        while name in seen or (name != given and name in taken):
            name = f"{base}_{(copy := copy + 1)}"
        seen.add(name)
        names.append(name)
    return names


def name_arrays(
    items: list[Text], envelope: Any, layout: Layout, has_header: bool, at_start: bool
) -> list[Text]:
    """Array records as objects; other records as they are."""
    if not items or opener(items[0]) != b"[" or not all(opener(item) == b"[" for item in items):
        return items
    rows = spelled_values(items)
    if header := _header_in(envelope, len(rows[0])):
        layout.header = header
    elif (
        at_start
        and has_header
        and (_is_header_again(rows[0], layout) or _is_new_header(rows[0], layout))
    ):
        layout.header = rows.pop(0)
    width = max(map(len, rows), default=0)
    if layout.header and width > len(layout.header):
        row = next(n for n, cells in enumerate(rows, 1) if len(cells) == width)
        raise ParseError(
            f"Row {row:,} has {width} values for {len(layout.header)} names. "
            "If the first array isn't a header, set csv_header=False."
        )
    names = distinct_names(layout.header or [""] * width)
    return [msgspec.Raw(encode(dict(zip(names, row, strict=False)))) for row in rows]


def _is_header_again(row: list[Any], layout: Layout) -> bool:
    return bool(layout.header) and sorted(map(str, row)) == sorted(layout.header or ())


def _is_new_header(row: list[Any], layout: Layout) -> bool:
    if layout.decided or not row or not all(isinstance(cell, str) for cell in row):
        return False
    # Years head columns often enough; other numbers and dates are data.
    data = [
        c
        for c in row
        if c and _LOOKS_LIKE_DATA.fullmatch(c) and not re.fullmatch(r"(19|20)\d\d", c)
    ]
    return not data and not all(_LOOKS_LIKE_DATA.fullmatch(cell) for cell in row)


def _header_in(envelope: Any, width: int) -> list[str] | None:
    for key, value in envelope.items() if isinstance(envelope, dict) else ():
        if found := _header_in(value, width):
            return found
        if folded(key) in _HEADER_KEYS and isinstance(value, list) and len(value) == width:
            names = [v.get("name", v.get("id")) if isinstance(v, dict) else v for v in value]
            if all(isinstance(name, str) for name in names):
                return list(map(str, names))
    return None
