"""Tells a CSV file's header from the titles above it, or says that it can't."""

import re
from collections import Counter

from rest_connector.detect.vocabulary import YEAR
from rest_connector.errors import ParseError
from rest_connector.formats.csv_lines import Row

_DATA = re.compile(r"[-+$€£]?\d[-+\d.,:/TZ %]*|true|false", re.I)
_NO_VALUE = re.compile(r"n/?a|nan|null|none|nil|unknown|missing|\W+|\\N", re.I)


def header_position(found: list[Row]) -> int:
    """The index of the header among the first rows."""
    rows = [row for row in found if row.filled]
    return found.index(_find_header(rows)) if rows else 0


def _find_header(rows: list[Row]) -> Row:
    comments = next((n for n, row in enumerate(rows) if not row.cells[0].startswith("#")), 0)
    # `# a,b` above numbers, and `#,name`, are headers themselves.
    if comments and rows[0].filled[0] != "#" and _is_names(rows[comments]):
        is_data = comments == 1 and _width(rows[0]) == _width(rows[1]) > 1
        if not is_data or _names_a_data_column(rows[1], rows[2:]):
            rows = rows[comments:]
    if len(rows) < 2:
        return rows[0]
    width = _table_width(rows)
    at = next(n for n, row in enumerate(rows) if _is_as_wide(row, width))
    if at:
        return _header_below_titles(rows[:at], rows[at], rows[at + 1 :], width)
    _check_no_second_header(rows, width)
    return rows[0]


def _table_width(rows: list[Row]) -> int:
    """The usual width; but a wider header after a gap wins over the metadata above it."""
    for n, row in enumerate(rows[1:60], 1):
        stands_out = _follows_gap(rows[n - 1], row) and _is_names(row)
        if stands_out and all(_width(above) < _width(row) for above in rows[:n]):
            return _width(row)
    widths = Counter(_width(row) for row in rows if _width(row) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _header_below_titles(titles: list[Row], header: Row, below: list[Row], width: int) -> Row:
    first, apart = titles[0], _follows_gap(titles[-1], header)
    if not _is_names(header) and not (apart and not _DATA.fullmatch(header.filled[0])):
        # Data follows at once, so the first line is the header, if a narrow one.
        if len(first.filled) > 1 or len(first.cells) >= width:
            return first
        raise _unclear_header(first, header)
    lone = all(len(row.filled) == 1 for row in titles)
    wordy = all(re.search(r"[\s:#]", " ".join(row.filled)) for row in titles)
    if apart or (lone and (wordy or _names_a_data_column(header, below))):
        return header
    raise _unclear_header(titles[-1], header)


def _check_no_second_header(rows: list[Row], width: int) -> None:
    """Raises where a later line looks like the header, and the first like something else."""
    first, second = rows[:2]
    # Names of groups of columns, with gaps between, above the columns' own names.
    has_gaps = len(first.filled) + 1 < len(second.filled)
    is_prose = first.cells[0].strip().endswith(":") or _has_spaces(first) > _has_spaces(second)
    is_odd = has_gaps or is_prose or (width == 1 and " " in first.filled[0])
    for n, row in enumerate(rows[1:20], 1):
        below = rows[n + 1 :]
        apart = below and _follows_gap(rows[n - 1], row) and not _follows_gap(row, below[0])
        could_be = (apart or (n == 1 and is_odd)) and _is_names(row) and row.filled != first.filled
        if could_be and (_names_a_data_column(row, below) or (apart and n == 1 and width == 1)):
            raise _unclear_header(first, row)


def _has_spaces(row: Row) -> bool:
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _follows_gap(above: Row, row: Row) -> bool:
    return row.line > above.next_line


def _is_as_wide(row: Row, width: int) -> bool:
    return _width(row) >= width or (len(row.cells) >= width and len(row.filled) > 1)


def _width(row: Row) -> int:
    """Cells up to the last that holds something."""
    return max(n for n, cell in enumerate(row.cells, 1) if cell.strip())


def _is_names(row: Row) -> bool:
    """No numbers or dates, but for years beside a name."""
    data = [cell for cell in row.filled if _DATA.fullmatch(cell)]
    return len(data) < len(row.filled) and all(map(YEAR.fullmatch, data))


def _names_a_data_column(row: Row, below: list[Row]) -> bool:
    """Whether a word of this row stands above a column of numbers or dates."""
    for position, name in enumerate(map(str.strip, row.cells)):
        column = [c.strip() for r in below for c in r.cells[position : position + 1] if c.strip()]
        is_word = name and not _DATA.fullmatch(name) and not _NO_VALUE.fullmatch(name)
        if column and is_word and all(map(_DATA.fullmatch, column)):
            return True
    return False


def _unclear_header(upper: Row, lower: Row) -> ParseError:
    return ParseError(
        f"Line {upper.line} could be a title or the header.",
        hint=f"If the header is line {lower.line}, set `csv_skip_rows={lower.line - 1}`; "
        f"if it is line {upper.line}, set `csv_skip_rows={upper.line - 1}`.",
        kind="csv_skip_rows",
    )
