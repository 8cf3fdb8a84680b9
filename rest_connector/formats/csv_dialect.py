"""Works out how a CSV file is laid out: its delimiter, title, header and where its rows end.

csv.Sniffer isn't used, because it fails on ordinary exports. It finds no delimiter in these lines,
which have a title above the header and a decimal comma:

    Sales report
    id;price
    1;2,50
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from rest_connector.config import ResponseFields
from rest_connector.detect.vocabulary import YEAR
from rest_connector.errors import ParseError, marked, setting
from rest_connector.formats.document import Layout
from rest_connector.formats.encoding import BLOCK, size_of

# The limit is the process's, and its default refuses a cell of 128 KiB.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))

# In order of preference: a comma inside cells is far likelier than a tab.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}
_SAMPLE = 120
_MOST_COMMENTS = 5000
_SEP_LINE = re.compile(rb'"?sep=([,;|\t])"?[,;|\t]*\s*', re.I)  # as Excel writes it
_DATA = re.compile(r"[-+$€£]?\d[-+\d.,:/TZ %]*|true|false", re.I)
_NO_VALUE = re.compile(r"n/?a|nan|null|none|nil|unknown|missing|\W+|\\N", re.I)


class CsvRow(NamedTuple):
    cells: list[str]
    line: int  # where it starts, from 1
    next_line: int

    @property
    def blank(self) -> bool:
        return not self.cells or (len(self.cells) == 1 and self.cells[0].isspace())

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def blocks(file: IO[bytes], start: int, end: int, size: int = BLOCK) -> Iterator[bytes]:
    """The bytes from `start` to `end`, cut after line ends."""
    while start < end:
        file.seek(start)
        block = file.read(min(size, end - start))
        if start + len(block) < end:
            # A last \r may be half of a \r\n.
            cut = block.rfind(b"\n") + 1
            block = block[: block.rfind(b"\r", cut, -1) + 1 or cut]
        if block:
            start += len(block)
            yield block
        else:
            size *= 2


def read_lines(file: IO[bytes], start: int, end: int, size: int = BLOCK) -> Iterator[bytes]:
    for block in blocks(file, start, end, size):
        yield from block.splitlines(keepends=True)


def read_rows(
    source: Iterable[bytes], delimiter: str, first_line: int, spaced: bool, *, strict: bool = True
) -> Iterator[CsvRow]:
    reader = csv.reader(
        map(bytes.decode, source), delimiter=delimiter, skipinitialspace=spaced, strict=strict
    )
    line = first_line
    try:
        for cells in reader:
            yield CsvRow(cells, line, first_line + reader.line_num)
            line = first_line + reader.line_num
    except csv.Error as problem:
        unclosed = "end of data" in str(problem) or first_line + reader.line_num - 1 > line
        cause = "a quote that is never closed" if unclosed else "text after a closing quote"
        raise ParseError(f"Line {line:,} has {cause}.") from None


class Dialect(NamedTuple):
    delimiter: str
    spaced: bool  # a space follows every delimiter
    header: list[str]  # blanks where there are no names
    titles: list[str]
    start: int
    end: int
    first_line: int
    # Whether a surplus empty cell is surely a trailing delimiter, and not cells that slid right.
    trailing_is_safe: bool


def find_dialect(file: IO[bytes], parsing: ResponseFields, layout: Layout, tabs: bool) -> Dialect:
    """`layout` is that of earlier pages; `tabs` says that the label is TSV."""
    end = _before_footer(file, size_of(file), parsing.csv_skip_footer or 0)
    skipped = parsing.csv_skip_rows or 0
    head = _first_lines(read_lines(file, 0, end, 65_536), skipped)
    if not layout.decided and 0 < len(head) < skipped:
        detail = marked(
            "`csv_skip_rows` is {:,}, and there are only {:,} lines.", skipped, len(head)
        )
        raise ParseError(detail, hint="Lower `csv_skip_rows`.", kind="csv_skip_rows")
    delimiter = DELIMITERS.get(parsing.csv_delimiter, layout.delimiter)
    if declared := _SEP_LINE.fullmatch(b"".join(head[skipped : skipped + 1])):
        delimiter, skipped = delimiter or declared[1].decode(), skipped + 1
    sample = head[skipped:]
    delimiter = delimiter or ("\t" if tabs else None) or _likeliest_delimiter(sample)
    found = _sample_rows(sample, delimiter, skipped + 1, False)
    wide = [row for row in found if len(row.filled) > 1]
    spaced = bool(wide) and all(
        _is_spaced(sample[row.line - skipped - 1], delimiter, row is wide[-1])
        for row in wide[-20:] + wide[:1]
    )
    found = _sample_rows(sample, delimiter, skipped + 1, True) if spaced else found
    finds_titles = parsing.csv_skip_rows is None and parsing.csv_header
    is_usual = bool(found) and found[0].filled == layout.header and layout.decided
    filled = [row for row in found if row.filled]
    at = found.index(_find_header(filled)) if filled and finds_titles and not is_usual else 0
    titles, table = found[:at], [row for row in found[at:] if not row.blank]
    if not table:
        return Dialect(delimiter, spaced, [], [], end, end, 1, True)
    if len(table[0].cells) == 1 and parsing.csv_delimiter != "auto":
        _check_delimiter(sample, parsing.csv_delimiter)
    if parsing.csv_header:
        # Strictly this time, since a quote left open here would swallow the rows.
        next(read_rows(head[table[0].line - 1 :], delimiter, table[0].line, spaced))
        header, first_line = [cell.strip() for cell in table[0].cells], table[0].next_line
    else:
        header, first_line = [""] * len(table[0].cells), table[0].line
    data = [row.cells for row in table if row.line >= first_line and row.filled]
    start = sum(map(len, head[: first_line - 1]))
    if len(header) > 1:
        end = _before_empty_rows(file, start, end, delimiter)
    skipped_lines = [head[row.line - 1].decode().strip() for row in titles if row.filled]
    may_slide = any(len(cells) == len(header) and header[-1] and not cells[-1] for cells in data)
    return Dialect(delimiter, spaced, header, skipped_lines, start, end, first_line, not may_slide)


def _first_lines(source: Iterator[bytes], skipped: int) -> list[bytes]:
    """The skipped lines, any block of # comments, and a sample of what follows."""
    head = list(itertools.islice(source, skipped))
    for line in itertools.islice(source, _MOST_COMMENTS):
        head.append(line)
        if not line.startswith(b"#"):
            break
    return head + list(itertools.islice(source, _SAMPLE))


def _sample_rows(
    sample: list[bytes], delimiter: str, first_line: int, spaced: bool
) -> list[CsvRow]:
    return list(read_rows(sample, delimiter, first_line, spaced, strict=False))


def _is_spaced(line: bytes, delimiter: str, must_show: bool) -> bool:
    outside_quotes = re.sub(r'"[^"]*("|$)', '"', line.decode().rstrip())
    followers = set(re.findall(re.escape(delimiter) + "(?=(.))", outside_quotes))
    return followers <= {" ", '"'} and (" " in followers or not must_show)


def _likeliest_delimiter(sample: list[bytes]) -> str:
    sample = [line for line in sample if not line.startswith(b"#")] or sample

    def score(delimiter: str) -> tuple[bool, int, int]:
        found = [row for row in _sample_rows(sample, delimiter, 1, True) if not row.blank]
        widths = Counter(len(row.cells) for row in found if len(row.cells) > 1)
        if not widths or (len(found[0].cells) == 1 and widths.total() * 2 < len(found)):
            return False, 0, 0
        width, count = widths.most_common(1)[0]
        # Rows that split at all count too, so that a trailing delimiter costs little.
        # Commas and pipes within cells are common, so a tab or semicolon wins any tie.
        return count == len(found), count + widths.total(), 2**31 if delimiter in "\t;" else width

    scores = {delimiter: score(delimiter) for delimiter in DELIMITERS.values()}
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if scores[best][1] else ","


def _check_delimiter(sample: list[bytes], chosen: str) -> None:
    likely = _likeliest_delimiter(sample)
    widths = [len(row.cells) for row in _sample_rows(sample, likely, 1, True) if not row.blank]
    if likely != DELIMITERS[chosen] and len(set(widths) - {1}) == 1 and widths[0] > 1:
        name = next(name for name, character in DELIMITERS.items() if character == likely)
        raise ParseError(
            f"No line has a {chosen} between its cells.",
            hint=f"Set {setting('csv_delimiter', name)}.",
            suggested={"csv_delimiter": name},
            kind="csv_delimiter",
        )


def _before_footer(file: IO[bytes], end: int, count: int) -> int:
    """Blank lines at the very end aren't counted: editors add and remove them."""
    size = 4096
    while count:
        file.seek(start := max(0, end - size))
        tail = file.read(end - start).rstrip().splitlines(keepends=True)
        if len(tail) > count or not start:
            return start + sum(map(len, tail[:-count]))
        size *= 4
    return end


def _before_empty_rows(file: IO[bytes], start: int, end: int, delimiter: str) -> int:
    """Where the last row that holds something ends."""
    filler = b' "\r\n\x1a' + delimiter.encode()

    def is_empty(line: bytes) -> bool:
        # A quote alone ends a cell that began on an earlier line, and four are a quote.
        has_quote = b'"' in line.replace(b'""', b"") or b'"""' in line
        return not line.strip(filler) and not has_quote

    while end > start:
        file.seek(at := max(start, end - 65_536))
        tail = file.read(end - at).splitlines(keepends=True)
        whole = tail if at == start else tail[1:]
        dropped = list(itertools.takewhile(is_empty, reversed(whole)))
        end -= sum(map(len, dropped))
        if len(dropped) < len(whole) or not whole:
            break
    return end


def _find_header(rows: list[CsvRow]) -> CsvRow:
    """Tells the header from the titles above it. Raises if a title could be the header too."""
    comments = next((n for n, row in enumerate(rows) if not row.cells[0].startswith("#")), 0)
    # `# a,b` above numbers, and `#,name`, are headers themselves.
    if comments and rows[0].filled[0] != "#" and _is_names(rows[comments]):
        is_data = comments == 1 and _width(rows[0]) == _width(rows[1]) > 1
        if not is_data or _names_a_data_column(rows[1], rows[2:]):
            rows = rows[comments:]
    if len(rows) < 2:
        return rows[0]
    width = _table_width(rows)
    is_wide = [_width(r) >= width or (len(r.cells) >= width and len(r.filled) > 1) for r in rows]
    if at := is_wide.index(True):
        return _header_below_titles(rows[:at], rows[at], rows[at + 1 :], width)
    _check_no_second_header(rows, width)
    return rows[0]


def _table_width(rows: list[CsvRow]) -> int:
    """The usual width; but a wider header after a gap wins over the metadata above it."""
    for n, row in enumerate(rows[1:60], 1):
        stands_out = _follows_gap(rows[n - 1], row) and _is_names(row)
        if stands_out and all(_width(above) < _width(row) for above in rows[:n]):
            return _width(row)
    widths = Counter(_width(row) for row in rows if _width(row) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _header_below_titles(
    titles: list[CsvRow], header: CsvRow, below: list[CsvRow], width: int
) -> CsvRow:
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


def _check_no_second_header(rows: list[CsvRow], width: int) -> None:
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


def _has_spaces(row: CsvRow) -> bool:
    return any(cell.startswith(" ") for cell in row.cells[1:])


def _follows_gap(above: CsvRow, row: CsvRow) -> bool:
    return row.line > above.next_line


def _width(row: CsvRow) -> int:
    """Cells up to the last that holds something."""
    return max(n for n, cell in enumerate(row.cells, 1) if cell.strip())


def _is_names(row: CsvRow) -> bool:
    """No numbers or dates, but for years beside a name."""
    data = [cell for cell in row.filled if _DATA.fullmatch(cell)]
    return len(data) < len(row.filled) and all(map(YEAR.fullmatch, data))


def _names_a_data_column(row: CsvRow, below: list[CsvRow]) -> bool:
    """Whether a word of this row stands above a column of numbers or dates."""
    for position, name in enumerate(map(str.strip, row.cells)):
        column = [c.strip() for r in below for c in r.cells[position : position + 1] if c.strip()]
        is_word = name and not _DATA.fullmatch(name) and not _NO_VALUE.fullmatch(name)
        if column and is_word and all(map(_DATA.fullmatch, column)):
            return True
    return False


def _unclear_header(upper: CsvRow, lower: CsvRow) -> ParseError:
    detail = f"Line {upper.line} could be a title or the header."
    below, above = (f"line {r.line}, set `csv_skip_rows={r.line - 1}`" for r in (lower, upper))
    hint = f"If the header is {below}; if it is {above}."
    return ParseError(detail, hint=hint, kind="csv_skip_rows")
