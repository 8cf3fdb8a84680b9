"""Finds the lines of a CSV file or a sheet that look like records and aren't.

A sum, a row of units or a repeated header would otherwise be sent to the API as a record.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.config import ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ParseError, setting
from rest_connector.messages import printable

log = logging.getLogger(__name__)

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totaal|totale|suma|итого|合計|合计):?", re.I
)
_OF_A_LIST = re.compile("^(next|prev|total|odata)|(count|more|page|cursor)$")
_AMOUNT = re.compile(r"[-+]?\d[\d.,' ]*")
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)([.,]\d+)?$"
# The first rows that `check_rows` and the search for titles look at.
ROWS_SAMPLED = 100

FileRow = Mapping[str, Any]


def check_rows(
    first: Sequence[FileRow], last: FileRow, is_repeated: bool, parsing: ResponseFields
) -> None:
    """Refuses a doubtful header, sums or units, unless the user set the rows to skip, even to 0."""
    if parsing.csv_header and parsing.csv_skip_rows is None:
        if all(map(_is_amount, last.keys())):
            raise _header_error(
                "The header has only numbers, as a record has.",
                "Add a line of names above it, or if it is the header, set `csv_skip_rows` to "
                "the lines above it.",
            )
        if is_repeated and len(last) > 1:
            raise _header_error(
                "The header comes again among the records, as in files that were joined.",
                "Remove it there, or set `csv_skip_rows` to the lines above the header to send it.",
            )
    label, *amounts = [cell for cell in last.values() if cell is not None] or [""]
    is_total = _TOTAL.fullmatch(str(label).strip()) and amounts and all(map(_is_amount, amounts))
    if is_total and parsing.csv_skip_footer is None:
        raise ParseError(
            f"The last row, {label!r}, looks like a sum and not a record.",
            hint="Set `csv_skip_footer=1` to drop it, or `csv_skip_footer=0` to send it.",
            kind="csv_skip_footer",
        )
    if parsing.csv_skip_rows is None and _is_units(first[0], first[1:]):
        raise _header_error(
            "The row below the header has only words above columns of numbers, as a row of units "
            "has.",
            "Remove it, or set `csv_skip_rows` to the lines above the header to send it.",
        )


def check_one_list(envelope: Envelope) -> None:
    """Refuses JSON that could be one record with a list in it, or a list with notes beside it."""
    trail = envelope.trail
    if not trail or folded(trail[-1]) in ("data", "records", "rows", "results"):
        return
    for place, around in envelope.places():
        others = (name for name in around if (*place, name) != trail[: len(place) + 1])
        if beside := next((name for name in others if not _OF_A_LIST.search(folded(name))), None):
            path = ".".join(map(str, trail))
            raise ParseError(
                f"It could be one record, or hold its records at {path!r} and {beside!r} be no "
                "part of them.",
                hint=f'Set `records_path="."` for the one, or {setting("records_path", path)} '
                "for the many.",
                kind="records_path",
            )


def unnamed_column(column: int) -> ParseError:
    hint = "Name or remove it; if the header is further down, set `csv_skip_rows`."
    return _header_error(f"Column {column} has values, and no name in the header.", hint)


def _header_error(detail: str, hint: str) -> ParseError:
    return ParseError(detail, hint=hint, kind="csv_skip_rows")


def warn_of_stray_text(pieces: Iterable[pa.Table]) -> None:
    """One `n/a` makes text of a whole column of numbers, which is easy to miss."""
    lead = Counter[str]()  # Of a column's numbers over its other texts.
    first: dict[str, str] = {}
    for table in pieces:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_string(column.type):
                strays = column.filter(pc.invert(pc.match_substring_regex(column, _PLAIN_NUMBER)))
                lead[name] += len(column) - column.null_count - 2 * len(strays)
                if len(strays):
                    first.setdefault(name, strays[0].as_py())
    for name, stray in first.items():
        if lead[name] > 0 and not stray.isdecimal():
            detail = f"The column {name!r} is sent as text, since it holds {stray[:40]!r}."
            log.warning(ParseError(detail, hint="If that means no value, add it to `null_values`."))


def warn_of_text_cells(name: str, cells: Sequence[Any]) -> None:
    """In a sheet, a number that was typed as text looks like the others, but is sent as text."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if texts and len(texts) < sum(type(cell) in (int, float) for cell in cells):
        log.warning("Among the numbers of %r, %r is text, and is sent so.", name, texts[0][:40])


def warn_of_titles(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("Skipped a title above the header: %s", printable(line[:200]))


def _is_units(row: FileRow, below: Sequence[FileRow]) -> bool:
    filled = {name: cell for name, cell in row.items() if cell is not None}
    for name, cell in filled.items():
        column = [other[name] for other in below if other[name] is not None]
        if re.match(r"[-+]?\d", str(cell)) or len(column) < 2 or not all(map(_is_amount, column)):
            return False
    return bool(filled) and len(row) > 1


def _is_amount(cell: Any) -> bool:
    return _AMOUNT.fullmatch(str(cell)) is not None
