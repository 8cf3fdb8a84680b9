"""CSV responses. Arrow reads the blocks that are plainly regular, and Python's csv the rest."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rest_connector.background import map_ahead
from rest_connector.config import ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.errors import ParseError, marked
from rest_connector.formats.array_rows import distinct_names
from rest_connector.formats.column_lists import needs_json
from rest_connector.formats.csv_dialect import (
    CsvRow,
    Dialect,
    blocks,
    find_dialect,
    read_lines,
    read_rows,
)
from rest_connector.formats.document import Content, Document, Layout, Page
from rest_connector.formats.encoding import BLOCK
from rest_connector.formats.records import CellRecords
from rest_connector.messages import counted, listed

_ROWS_IN_PIECE = 20_000


class CsvDocument(Document):
    format = "csv"
    media_types = r"csv|comma-separated|tab-separated|/tsv"
    may_be_empty = True
    has_types = False

    def __init__(self, content: Content, parsing: ResponseFields) -> None:
        super().__init__(content, parsing)
        self.may_be_prose = "csv" not in (content.label, parsing.response_format)

    @classmethod
    def recognises(cls, content: Content) -> bool:
        return True

    def value(self) -> Any:
        dialect = self._find_dialect(Layout())
        return [row for piece in self._pieces(dialect) for row in piece.table.to_pylist()]

    def page(self, layout: Layout) -> Page:
        dialect = self._find_dialect(layout)
        if not layout.decided:
            self._check_is_table(dialect)
            layout.header = [name for name in dialect.header if name]
            layout.skipped_lines = dialect.titles
            layout.delimiter = dialect.delimiter if dialect.start < dialect.end else None
        elif layout.header and dialect.header and not set(layout.header) & set(dialect.header):
            names = listed(layout.header, "and", 5)
            raise ParseError(f"This page lacks the header of earlier ones: {names}.")
        return Page(self, self._pieces(dialect), Envelope)

    def _find_dialect(self, layout: Layout) -> Dialect:
        is_tsv = re.search("tab-separated|/tsv", self.content.media_type) is not None
        return find_dialect(self.file, self.parsing, layout, is_tsv and b"\t" in self.content.head)

    def _check_is_table(self, dialect: Dialect) -> None:
        if self.parsing.records_path not in (None, "."):
            raise ParseError(
                marked("The content is CSV, which has no `records_path`."),
                hint="Leave `records_path` out.",
                suggested={"records_path": None},
                kind="records_path",
            )
        if self.parsing.records_orient == "columns":
            raise needs_json("CSV")
        is_wordy = dialect.spaced or re.search(r"[:{]|error", "".join(dialect.header), re.I)
        is_prose = len(dialect.header) == 1 or (is_wordy and dialect.start == dialect.end)
        if is_prose and self.may_be_prose and self.parsing.csv_delimiter == "auto":
            detail = "The content is plain text, not JSON, XML or CSV."
            hint = 'If it is a table of one column, set `response_format="csv"`.'
            raise ParseError(detail, hint=hint, kind="response_format")

    def _pieces(self, dialect: Dialect) -> Iterator[CellRecords]:
        names = distinct_names(dialect.header)
        for table in self._tables(dialect, names):
            # A trailing delimiter makes a last column without a name or a value.
            width = len(names)
            while width > 1 and not dialect.header[width - 1] and _is_blank(table[width - 1]):
                width -= 1
            source: Any = "csv" if dialect.delimiter == "," else "regional"
            yield CellRecords(table.select(range(width)), source)

    def _tables(self, dialect: Dialect, names: list[str]) -> Iterator[pa.Table]:
        def read(block: bytes) -> tuple[int, pa.Table | None]:
            return len(block), _read_regular(block, dialect.delimiter, names)

        at = dialect.start
        whole = self._whole_rows(dialect) if not dialect.spaced and len(names) > 1 else ()
        for size, table in map_ahead(read, whole, 2) if self.large else map(read, whole):
            if table is None:
                break
            at += size
            yield table
        if at < dialect.end:
            yield from self._read_irregular(dialect, names, at)

    def _whole_rows(self, dialect: Dialect) -> Iterator[bytes]:
        """Blocks that end outside quotes."""
        at = dialect.start
        while at < dialect.end:
            block = next(blocks(self.file, at, dialect.end, 2 * BLOCK))
            if at + len(block) < dialect.end and not (block := _up_to_open_quote(block)):
                return
            at += len(block)
            yield block

    def _read_irregular(self, dialect: Dialect, names: list[str], at: int) -> Iterator[pa.Table]:
        line = dialect.first_line + sum(1 for _ in read_lines(self.file, dialect.start, at))
        source = read_lines(self.file, at, dialect.end)
        rows = _fit_to_header(read_rows(source, dialect.delimiter, line, dialect.spaced), dialect)
        while piece := list(itertools.islice(rows, _ROWS_IN_PIECE)):
            columns = zip(*piece, strict=True)
            yield pa.table([pa.array(cells, pa.string()) for cells in columns], names)


def _fit_to_header(rows: Iterator[CsvRow], dialect: Dialect) -> Iterator[list[str]]:
    """Pads or trims each row to the header's width. Raises if that would lose a value."""
    width = len(dialect.header)
    note = None
    for row in rows:
        cells = row.cells
        if row.blank:
            continue
        if len(cells) > width and (not dialect.trailing_is_safe or "".join(cells[width:]).strip()):
            raise ParseError(
                f"Line {row.line:,} has {counted(len(cells), 'cell')}, "
                f"and the table {counted(width, 'column')}.",
                hint="A cell that holds the delimiter needs quotes; "
                "else see `csv_delimiter` and `csv_skip_rows`.",
                kind="csv_delimiter",
            )
        is_note = len(cells) == 1 < width and re.search(r"\w[\s:]+\w|^#|^\W{3}", cells[0])
        note = (note or row.line) if is_note else None
        last_line = row.next_line
        yield cells if len(cells) == width else (cells + [""] * width)[:width]
    if note:
        detail = f"From line {note:,} on there is a note, not a row."
        hint = f"Set `csv_skip_footer` to the lines to drop: {last_line - note} or more."
        raise ParseError(detail, hint=hint, kind="csv_skip_footer")


def _up_to_open_quote(block: bytes) -> bytes:
    """Drops the last lines while they leave a quoted cell open."""
    end, quotes = len(block), block.count(b'"') if b'"' in block else 0
    while quotes % 2 and end:
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        quotes -= block.count(b'"', start, end)
        end = start
    return block[:end]


def _read_regular(block: bytes, delimiter: str, names: list[str]) -> pa.Table | None:
    """None unless all quotes are as RFC 4180 has them and all rows are as wide as the header."""
    quoted = b'"' in block
    if quoted:
        escaped = re.escape(delimiter)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{escaped}\r\n]*)'
        whole = pa.array([block], pa.binary())
        if not pc.match_substring_regex(whole, rf"\A{cell}(?:[{escaped}\r\n]{cell})*\z")[0].as_py():
            return None
    # Arrow would take these bytes for a byte-order mark.
    if block.startswith(b"\xef\xbb\xbf"):
        return None
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None


def _is_blank(column: pa.ChunkedArray) -> bool:
    return not pc.max(pc.binary_length(pc.ascii_trim_whitespace(column))).as_py()
