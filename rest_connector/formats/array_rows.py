"""Column names for records that come as arrays."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from rest_connector import exact_json
from rest_connector.detect.vocabulary import COLUMN_LISTS, YEAR, folded
from rest_connector.errors import ParseError
from rest_connector.exact_json import Text, encode
from rest_connector.formats.document import Layout
from rest_connector.paths import json_path

_LOOKS_LIKE_DATA = re.compile(r"[-+\d.,:/TZ ]*")


def distinct_names(header: list[str]) -> list[str]:
    """Names a blank column by its position, and numbers a repeated name."""
    taken = set(header)
    names: dict[str, None] = {}
    for position, given in enumerate(header, 1):
        name = base = given or f"column_{position}"
        copy = 1
        while name in names or (name != given and name in taken):
            name = f"{base}_{(copy := copy + 1)}"
        names[name] = None
    return list(names)


def name_in_pieces(
    pieces: Iterable[list[Text]], envelope: Any, layout: Layout, has_header: bool
) -> Iterator[list[Text]]:
    """As `name_arrays`, for one list of arrays that comes in pieces."""
    row = 1
    for number, items in enumerate(pieces):
        named = name_arrays(
            items, None if number else envelope, layout, has_header, not number, row
        )
        row += len(named)
        yield named


def name_arrays(
    items: list[Text],
    envelope: Any,
    layout: Layout,
    has_header: bool,
    at_start: bool,
    first_row: int = 1,
) -> list[Text]:
    """Turns records that are arrays into objects. Other records stay as they are."""
    if not items or any(json_path.opener(item) != b"[" for item in items):
        return items
    rows = exact_json.verbatim_values(items)
    if header := _find_header(envelope, len(rows[0])):
        layout.header = header
    elif at_start and has_header and _is_header(rows[0], layout):
        layout.header = rows.pop(0)
    width = max(map(len, rows), default=0)
    if layout.header and width > len(layout.header):
        row = next(n for n, cells in enumerate(rows, first_row) if len(cells) == width)
        detail = f"Row {row:,} has {width} values for {len(layout.header)} names."
        hint = "If the first array isn't a header, set `csv_header=False`."
        raise ParseError(detail, hint=hint, kind="csv_header")
    names = distinct_names(layout.header or [""] * width)
    return [msgspec.Raw(encode(dict(zip(names, row, strict=False)))) for row in rows]


def _is_header(row: list[Any], layout: Layout) -> bool:
    if layout.header and sorted(map(str, row)) == sorted(layout.header):
        return True
    if layout.decided or not row or not all(isinstance(cell, str) for cell in row):
        return False
    # A year is often a column's name; other numbers and dates are data.
    numeric = [cell for cell in row if _LOOKS_LIKE_DATA.fullmatch(cell)]
    return len(numeric) < len(row) and all(map(YEAR.fullmatch, filter(None, numeric)))


def _find_header(envelope: Any, width: int) -> list[str] | None:
    for key, value in envelope.items() if isinstance(envelope, dict) else ():
        if found := _find_header(value, width):
            return found
        if folded(key) in COLUMN_LISTS and isinstance(value, list) and len(value) == width:
            names = [v.get("name", v.get("id")) if isinstance(v, dict) else v for v in value]
            if all(isinstance(name, str) for name in names):
                return list(map(str, names))
    return None
