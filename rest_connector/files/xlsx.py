"""Writes an .xlsx file of one sheet, and reads one sheet with openpyxl.

The XML is written by hand because XlsxWriter and openpyxl each altered values. XlsxWriter (3.3)
writes 0.30000000000000004 as 0.3, and escapes only the first code of a text such as
`_x0041_x0042_`. openpyxl rounds that number too, and refuses control characters.

A value that a sheet can't hold exactly, such as an integer of 16 digits, is written as text.
"""

import csv
import datetime
import io
import itertools
import logging
import re
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector import formats
from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, ParseError, setting
from rest_connector.files import stray_rows
from rest_connector.files.write import rebatch
from rest_connector.formats.array_rows import distinct_names
from rest_connector.messages import install_hint, listed, printable
from rest_connector.table.to_text import TEXT, format_column, join_rows, rewrite_matches, to_bytes

log = logging.getLogger(__name__)

# Positions in the workbook's list of cell styles.
_PLAIN, _HEADING, _INTEGER, _DATE, _TIME = range(1, 6)

_EXACT_DIGITS = 15
_DAY_OF_1970 = 25_569
# Excel counts a 29 February 1900, so earlier days are off by one.
_FIRST_DAY, _LAST_DAY = datetime.date(1900, 3, 1), datetime.date(9999, 12, 31)
# What XML can't hold is written as a code, _xHHHH_.
_UNWRITABLE = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_LIKE_A_CODE = "x[0-9A-Fa-f]{4}"
_OPEN = '<t xml:space="preserve">'
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
# The parts of a cell's number format that are shown as they are.
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')

MOST_ROWS = 1_048_575  # below the names
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767

_HINT = "Write .csv, .jsonl or .parquet instead."
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats"
_PART_TYPE = f"{_TYPE}-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'


def _relations(**targets: str) -> str:
    entries = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


def _style(number_format: int, font: int = 0, extra: str = "") -> str:
    return (
        f'<xf numFmtId="{number_format}" fontId="{font}" fillId="0" borderId="0" xfId="0" '
        f'applyNumberFormat="1" applyFont="1"{extra}/>'
    )


# quotePrefix keeps text from becoming a formula or a number even when its cell is edited.
_STAYS_TEXT = ' quotePrefix="1"'
_SHEET = "worksheets/sheet1.xml"
_FONT = '<sz val="11"/><name val="Calibri"/>'
_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_TYPE}-package.relationships+xml"/>'
    '<Default Extension="xml" ContentType="application/xml"/>'
    f'<Override PartName="/xl/workbook.xml" ContentType="{_PART_TYPE}.sheet.main+xml"/>'
    f'<Override PartName="/xl/{_SHEET}" ContentType="{_PART_TYPE}.worksheet+xml"/>'
    f'<Override PartName="/xl/styles.xml" ContentType="{_PART_TYPE}.styles+xml"/></Types>',
    "_rels/.rels": _relations(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _relations(worksheet=_SHEET, styles="styles.xml"),
    "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">'
    "<bookViews><workbookView/></bookViews>"
    '<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>',
    "xl/styles.xml": f'<styleSheet {_MAIN}><numFmts count="2">'
    '<numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>'
    '<numFmt numFmtId="165" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>'
    f'<fonts count="2"><font>{_FONT}</font><font><b/>{_FONT}</font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
    '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
    f'<cellXfs count="6">{_style(0)}{_style(0, 0, _STAYS_TEXT)}{_style(0, 1, _STAYS_TEXT)}'
    f"{_style(1)}{_style(164)}{_style(165)}</cellXfs>"
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
    "</styleSheet>",
}


def check_size(rows: int, columns: int) -> None:
    for count, most, noun in [(rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")]:
        if count > most:
            raise ConfigError(f"An .xlsx sheet holds {most:,} {noun}, not {count:,}.", hint=_HINT)


def write_xlsx(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with tempfile.TemporaryDirectory(prefix="rest-connector-") as folder:
        # The sheet comes first, so that a refusal leaves `file` empty and its size is known.
        path = Path(folder, "sheet.xml")
        with path.open("wb") as xml:
            xml.writelines(_sheet_xml(schema.names, rebatch(batches, rows=8192)))
        with zipfile.ZipFile(
            file, "w", zipfile.ZIP_DEFLATED, compresslevel=3, strict_timestamps=False
        ) as archive:
            for name, text in _PARTS.items():
                archive.writestr(name, _DECLARATION + text)
            archive.write(path, f"xl/{_SHEET}")


def _sheet_xml(names: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    first = list(itertools.islice(batches, 1))
    widths = "".join(
        f'<col min="{n + 1}" max="{n + 1}" width="{_width(name, first, n)}" customWidth="1"/>'
        for n, name in enumerate(names)
    )
    yield (
        f'{_DECLARATION}<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        f"</sheetView></sheetViews>{f'<cols>{widths}</cols>' if names else ''}<sheetData>"
    ).encode()
    if names:
        yield _rows_xml(names, [pa.array([name]) for name in names], 1, _HEADING)
        row = 2
        for batch in itertools.chain(first, batches):
            yield _rows_xml(names, batch.columns, row, _PLAIN)
            row += batch.num_rows
    yield b"</sheetData></worksheet>"


def _width(name: str, sample: list[pa.RecordBatch], place: int) -> int:
    """Wide enough for the first values, since Excel shows a cramped number as ####."""
    lengths = (pc.max(pc.utf8_length(format_column(b.column(place)))).as_py() for b in sample)
    return min(max(8, len(name), *filter(None, lengths)) + 2, 50)


def _rows_xml(names: list[str], columns: list[pa.Array], first: int, style: int) -> bytes:
    numbers = pa.array(range(first, first + len(columns[0]))).cast(TEXT)
    labels = ("".join(p) for n in (1, 2, 3) for p in itertools.product(ascii_uppercase, repeat=n))
    parts = []
    for name, letters, column in zip(names, labels, columns, strict=False):
        texts = format_column(column)
        _check_lengths(name, texts, first)
        rest = _cell_xml(column, texts, style)
        parts.append(join_rows(f'<c r="{letters}', numbers, '"', rest).fill_null(""))
    return to_bytes(join_rows('<row r="', numbers, '">', *parts, "</row>"))


def _check_lengths(name: str, texts: pa.Array, first: int) -> None:
    suspects = pc.indices_nonzero(pc.greater(pc.binary_length(texts), MOST_CHARACTERS))
    for place in suspects.to_pylist():
        # Excel counts UTF-16 units.
        length = len(texts[place].as_py().encode("utf-16-le")) // 2
        if length > MOST_CHARACTERS:
            where = "The name" if first == 1 else f"Row {first + place - 1:,}"
            raise ConfigError(
                f"{where} of column {printable(name[:80])} has {length:,} characters, and an "
                f".xlsx cell holds {MOST_CHARACTERS:,}.",
                hint=_HINT,
            )


def _cell_xml(column: pa.Array, texts: pa.Array, style: int) -> pa.Array:
    """Each cell's XML from its attributes on. `texts` is the column as text."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return join_rows(' t="b"><v>', column.cast(pa.int8()).cast(TEXT), "</v></c>")
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        digits = pc.ascii_ltrim(pc.replace_substring(texts, ".", ""), "-0")
        fits = pc.less_equal(pc.binary_length(digits), _EXACT_DIGITS)
        number = _number_xml(texts, 0 if getattr(kind, "scale", 0) > 0 else _INTEGER)
    elif pa.types.is_floating(kind):
        size = pc.abs(column)
        normal = pc.or_(pc.equal(size, 0.0), pc.greater_equal(size, sys.float_info.min))
        fits, number = pc.and_(normal, pc.less(size, 1e308)), _number_xml(texts, 0)
    elif pa.types.is_date32(kind):
        fits = _in_calendar(column)
        days = pc.add(column.view(pa.int32()), _DAY_OF_1970)
        number = _number_xml(days.cast(TEXT), _DATE)
    elif pa.types.is_timestamp(kind) and kind.tz is None:
        # A sheet has no time zones, and its clock is too coarse for fractions of a second.
        seconds = column.cast(pa.timestamp("s"), safe=False)
        whole = pc.invert(pc.match_substring(texts, "."))
        fits = pc.and_(whole, _in_calendar(seconds.cast(pa.date32())))
        days = pc.add(pc.divide(seconds.view(pa.int64()).cast(pa.float64()), 86_400), _DAY_OF_1970)
        number = _number_xml(format_column(days), _TIME)
    else:
        return _text_xml(texts, style)
    return pc.if_else(fits, number, _text_xml(texts, style)) if fits.false_count else number


def _in_calendar(days: pa.Array) -> pa.Array:
    return pc.and_(pc.greater_equal(days, _FIRST_DAY), pc.less_equal(days, _LAST_DAY))


def _number_xml(texts: pa.Array, style: int) -> pa.Array:
    return join_rows(f' s="{style}"><v>', texts, "</v></c>")


def _text_xml(texts: pa.Array, style: int) -> pa.Array:
    for character, entity in _ENTITIES.items():
        texts = pc.replace_substring(texts, character, entity)
    xml = rewrite_matches(join_rows(_OPEN, texts, "</t>"), f"_{_LIKE_A_CODE}", _split_runs)
    xml = rewrite_matches(xml, _UNWRITABLE, _encode_unwritable)
    return join_rows(f' s="{style}" t="inlineStr"><is>', xml, "</is></c>")


def _split_runs(xml: str) -> str:
    """Cuts text that only looks like a code in two. openpyxl wouldn't undo the usual escape."""
    runs = re.sub(f"_(?={_LIKE_A_CODE})", f"_</t></r><r>{_OPEN}", xml)
    return f"<r>{runs}</r>"


def _encode_unwritable(xml: str) -> str:
    return re.sub(_UNWRITABLE, lambda found: f"_x{ord(found[0]):04X}_", xml)


def read_sheet(
    file: IO[bytes], sheet: str | None, parsing: ResponseFields, to_send: bool = True
) -> pd.DataFrame:
    """Rows that are `to_send` are also checked for lines that are no records."""
    rows = _trim(_read_cells(file, sheet), _is_blank)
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
        if not label and header and to_send:
            raise stray_rows.unnamed_column(place + 1)
        if to_send:
            stray_rows.warn_of_text_cells(name, values)
        columns[name] = pd.Series(values, dtype=object)
    frame = pd.DataFrame(columns)
    if len(frame) and to_send:
        is_repeated = any(rows[n] == header for n in filled)
        first: list[Any] = frame[: stray_rows.ROWS_SAMPLED].to_dict("records")
        last = {name: cells.iloc[-1] for name, cells in columns.items()}
        stray_rows.check_rows(first, last, is_repeated, parsing)
    return frame


def _count_titles(rows: list[list[Any]], parsing: ResponseFields) -> int:
    """Counts the titles above the header, by showing the CSV reader the sheet as CSV."""
    used = [n for row in rows for n, cell in enumerate(row) if cell is not None]
    left, width = min(used, default=0), max(used, default=0) + 1
    if width - left < 2:
        return 0
    text = io.StringIO()
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        csv.writer(text).writerow((cells + [""] * width)[left:width] if any(cells) else [])
    as_csv = ResponseFields(response_format="csv", csv_delimiter="comma")
    as_csv = replace(as_csv, csv_skip_rows=parsing.csv_skip_rows, csv_header=parsing.csv_header)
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


def _trim(items: list[Any], is_empty: Callable[[Any], bool]) -> list[Any]:
    while items and is_empty(items[-1]):
        items.pop()
    return items


def _is_blank(cells: list[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def _read_cells(file: IO[bytes], sheet: str | None) -> list[list[Any]]:
    """Every row of the sheet, without its trailing empty cells."""
    try:
        import openpyxl
    except ImportError:
        detail = "Reading .xlsx needs the library openpyxl."
        raise ConfigError(detail, hint=install_hint("xlsx")) from None
    try:
        with warnings.catch_warnings(action="ignore"):
            # Results of formulas, and the formulas themselves to tell a missing result from none.
            results, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            title = _choose_sheet(formulas, sheet)
            rows = zip(_iter_rows(results[title]), _iter_rows(formulas[title]), strict=True)
            return [_trim(list(map(_read_cell, *pair)), lambda cell: cell is None) for pair in rows]
    except (ConfigError, ParseError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the library.
        raise ParseError(f"It isn't a whole .xlsx workbook ({error}).") from None


def _iter_rows(worksheet: Any) -> Any:
    worksheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    return worksheet.iter_rows()


def _row_values(worksheet: Any) -> Iterator[list[Any]]:
    return ([cell.value for cell in row if cell.value is not None] for row in _iter_rows(worksheet))


def _choose_sheet(workbook: Any, wanted: str | None) -> str:
    titles = [worksheet.title for worksheet in workbook.worksheets]
    if wanted in titles:
        return str(wanted)
    if wanted is not None:
        raise ConfigError(f"There is no sheet {wanted!r}, only {listed(titles, 'and')}.")
    visible = [title for title in titles if workbook[title].sheet_state == "visible"]
    filled = [title for title in visible if any(_row_values(workbook[title]))]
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
    for cells in _row_values(worksheet):
        lines += cells
        if len(cells) > 1 or len(lines) > 30:
            return False
    return all(isinstance(line, str) for line in lines) and lines[0].count(" ") > 1


def _read_cell(cell: Any, source: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        raise ParseError(f"Cell {cell.coordinate} holds the error {value}.")
    if value is None and source.data_type == "f" and cell.data_type != "str":
        hint = "Open the file in a spreadsheet program, and save it."
        raise ParseError(f"Cell {source.coordinate} has a formula without a result.", hint=hint)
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
