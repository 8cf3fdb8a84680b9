"""Reads the rows of one sheet of an .xlsx workbook, with openpyxl."""

import csv
import datetime
import io
import logging
import re
import warnings
from typing import IO, Any

import pandas as pd

from rest_connector import formats
from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, ParseError, setting
from rest_connector.files import stray_rows
from rest_connector.formats.json_document import distinct_names
from rest_connector.messages import listed

log = logging.getLogger(__name__)

# The parts of a cell's number format that are shown as they are.
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


def read_sheet(file: IO[bytes], sheet: str | None, parsing: ResponseFields) -> pd.DataFrame:
    rows = _read_cells(file, sheet)
    while rows and _is_blank(rows[-1]):
        rows.pop()
    rows = rows[: max(0, len(rows) - (parsing.csv_skip_footer or 0))]
    start = parsing.csv_skip_rows or 0
    filled = [n for n in range(start, len(rows)) if not _is_blank(rows[n])]
    filled = filled[_count_titles(rows[: start + stray_rows.ROWS_SAMPLED], parsing) :]
    header = rows[filled.pop(0)] if parsing.csv_header and filled else []
    if len(header) > 1 and (note := _find_footnote(rows, filled)) is not None:
        raise ParseError(
            f"From row {note + 1:,} on there is a note, not a record.",
            hint=f"Set {setting('csv_skip_footer', len(rows) - note)} to drop it.",
            suggested={"csv_skip_footer": len(rows) - note},
            kind="csv_skip_footer",
        )
    width = max((len(rows[n]) for n in filled), default=0)
    labels = ["" if cell is None else str(cell).strip() for cell in header]
    labels += [""] * (width - len(labels))
    nulls = set(parsing.null_values)
    columns = {}
    for place, (label, name) in enumerate(zip(labels, distinct_names(labels), strict=True)):
        cells = (rows[n][place] if place < len(rows[n]) else None for n in filled)
        values = [None if cell in nulls else cell for cell in cells]
        if not label and _is_blank(values):
            continue
        if not label and header:
            raise stray_rows.unnamed_column(place + 1)
        stray_rows.warn_of_text_cells(name, values)
        columns[name] = pd.Series(values, dtype=object)
    frame = pd.DataFrame(columns)
    if len(frame):
        is_repeated = any(rows[n] == header for n in filled)
        stray_rows.check_header(list(columns), is_repeated, parsing)
        ends: list[Any] = pd.concat([frame[: stray_rows.ROWS_SAMPLED], frame[-1:]]).to_dict(
            "records"
        )
        stray_rows.check_ends(ends[:-1], ends[-1], parsing)
    return frame


def _count_titles(rows: list[list[Any]], parsing: ResponseFields) -> int:
    """Counts the titles above the header, by showing the CSV reader the sheet as CSV."""
    used = [n for row in rows for n, cell in enumerate(row) if cell is not None]
    left, width = min(used, default=0), max(used, default=0) + 1
    text = io.StringIO()
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        csv.writer(text).writerow((cells + [""] * width)[left:width] if any(cells) else [])
    if width - left < 2:
        return 0
    as_csv = ResponseFields(
        response_format="csv",
        csv_delimiter="comma",
        csv_skip_rows=parsing.csv_skip_rows,
        csv_header=parsing.csv_header,
    )
    reader = formats.PageReader(as_csv)
    reader.read(formats.parse(io.BytesIO(text.getvalue().encode()), "text/csv", as_csv))
    stray_rows.warn_of_titles(line.rstrip(",") for line in reader.layout.skipped_lines)
    return len(reader.layout.skipped_lines)


def _find_footnote(rows: list[list[Any]], filled: list[int]) -> int | None:
    """The first row of a footnote: rows of one text each, after a blank row, at the end."""
    note = None
    for n in reversed(filled[1:]):
        cells = [cell for cell in rows[n] if cell is not None]
        if len(cells) > 1 or not isinstance(cells[0], str):
            break
        note = n if _is_blank(rows[n - 1]) else note
    return note


def _is_blank(cells: list[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def _read_cells(file: IO[bytes], sheet: str | None) -> list[list[Any]]:
    """Every row of the sheet, without its trailing empty cells."""
    try:
        import openpyxl
    except ImportError:
        raise ConfigError("Reading .xlsx needs the library openpyxl.", hint="Install it.") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            # Results of formulas, and the formulas themselves to tell a missing result from none.
            results, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            title = _choose_sheet(formulas, sheet)
            rows = zip(_iter_rows(results[title]), _iter_rows(formulas[title]), strict=True)
            return [_trim_row(list(map(_read_cell, *pair))) for pair in rows]
    except (ConfigError, ParseError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the library.
        raise ParseError(f"It isn't a whole .xlsx workbook ({error}).") from None


def _iter_rows(worksheet: Any) -> Any:
    worksheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    return worksheet.iter_rows()


def _choose_sheet(workbook: Any, wanted: str | None) -> str:
    titles = [worksheet.title for worksheet in workbook.worksheets]
    if wanted is not None:
        if wanted not in titles:
            raise ConfigError(f"There is no sheet {wanted!r}, only {listed(titles, 'and')}.")
        return wanted
    filled = [
        worksheet.title
        for worksheet in workbook.worksheets
        if worksheet.sheet_state == "visible"
        and any(cell.value is not None for row in _iter_rows(worksheet) for cell in row)
    ]
    tables = [title for title in filled if not _is_notes(workbook[title])]
    if len(tables) == 1 < len(filled):
        log.warning("Reading the sheet %r, since the others hold only notes.", tables[0])
        return str(tables[0])
    if len(filled) > 1:
        detail = f"The sheets {listed(filled, 'and')} have content."
        raise ParseError(detail, hint="Name one with `sheet`.", kind="sheet")
    return str((filled or titles)[0])


def _is_notes(worksheet: Any) -> bool:
    """Whether a sheet is a few lines of text in one column, the first too long for a header."""
    lines = []
    for row in _iter_rows(worksheet):
        cells = [cell.value for cell in row if cell.value is not None]
        lines += cells
        if len(cells) > 1 or len(lines) > 30:
            return False
    return all(isinstance(line, str) for line in lines) and lines[0].count(" ") > 1


def _read_cell(cell: Any, source: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        raise ParseError(f"Cell {cell.coordinate} holds the error {value}.")
    if value is None and source.data_type == "f" and cell.data_type != "str":
        raise ParseError(
            f"Cell {source.coordinate} has a formula without a result.",
            hint="Open the file in a spreadsheet program, and save it.",
        )
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value) or None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        shows_time = re.search("[hs]", _LITERALS.sub("", cell.number_format), re.I)
        return value if shows_time else value.date()
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # Shown as 007, so a code.
    return value


def _trim_row(cells: list[Any]) -> list[Any]:
    while cells and cells[-1] is None:
        cells.pop()
    return cells
