"""Works out how a CSV file is laid out: its delimiter, title, header and where its rows end.

csv.Sniffer isn't used, because it fails on ordinary exports. It finds no delimiter in these lines,
which have a title above the header and a decimal comma:

    Sales report
    id;price
    1;2,50
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from rest_connector.config import ResponseFields
from rest_connector.errors import ParseError, setting
from rest_connector.formats.csv_header import header_position
from rest_connector.formats.csv_lines import Row, lines, rows
from rest_connector.formats.document import Layout
from rest_connector.formats.encoding import size_of

# In order of preference: a comma inside cells is far likelier than a tab.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}

_SAMPLE = 120
_MOST_COMMENTS = 5000


@dataclass(frozen=True)
class Dialect:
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
    head = _first_lines(lines(file, 0, end, 65_536), skipped)
    if not layout.decided and 0 < len(head) < skipped:
        raise ParseError(
            f"csv_skip_rows is {skipped:,}, and there are only {len(head):,} lines.",
            hint="Lower `csv_skip_rows`.",
            kind="csv_skip_rows",
        )
    delimiter = DELIMITERS.get(parsing.csv_delimiter, layout.delimiter)
    if declared := re.fullmatch(
        rb'"?sep=([,;|\t])"?[,;|\t]*\s*', b"".join(head[skipped : skipped + 1]), re.I
    ):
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
    at = header_position(found) if finds_titles and not is_usual else 0
    titles, table = found[:at], [row for row in found[at:] if not row.blank]
    if not table:
        return Dialect(delimiter, spaced, [], [], end, end, 1, True)
    if len(table[0].cells) == 1 and parsing.csv_delimiter != "auto":
        _check_delimiter(sample, parsing.csv_delimiter)
    if parsing.csv_header:
        # Strictly this time, since a quote left open here would swallow the rows.
        next(rows(head[table[0].line - 1 :], delimiter, table[0].line, spaced=spaced))
        header, first_line = [cell.strip() for cell in table[0].cells], table[0].next_line
    else:
        header, first_line = [""] * len(table[0].cells), table[0].line
    data = [row.cells for row in table if row.line >= first_line and row.filled]
    start = sum(map(len, head[: first_line - 1]))
    return Dialect(
        delimiter,
        spaced,
        header,
        [head[row.line - 1].decode().strip() for row in titles if row.filled],
        start,
        _before_empty_rows(file, start, end, delimiter) if len(header) > 1 else end,
        first_line,
        not any(len(cells) == len(header) and header[-1] and not cells[-1] for cells in data),
    )


def _first_lines(source: Iterator[bytes], skipped: int) -> list[bytes]:
    """The skipped lines, any block of # comments, and a sample of what follows."""
    head = list(itertools.islice(source, skipped))
    for line in itertools.islice(source, _MOST_COMMENTS):
        head.append(line)
        if not line.startswith(b"#"):
            break
    return head + list(itertools.islice(source, _SAMPLE))


def _sample_rows(sample: list[bytes], delimiter: str, first_line: int, spaced: bool) -> list[Row]:
    return list(rows(sample, delimiter, first_line, spaced=spaced, strict=False))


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
    found = [row for row in _sample_rows(sample, likely, 1, True) if not row.blank]
    if (
        likely != DELIMITERS[chosen]
        and len({len(row.cells) for row in found} - {1}) == 1
        and len(found[0].cells) > 1
    ):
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
        return (
            not line.strip(filler) and b'"' not in line.replace(b'""', b"") and b'"""' not in line
        )

    while end > start:
        file.seek(at := max(start, end - 65_536))
        tail = file.read(end - at).splitlines(keepends=True)
        whole = tail if at == start else tail[1:]
        dropped = list(itertools.takewhile(is_empty, reversed(whole)))
        end -= sum(map(len, dropped))
        if len(dropped) < len(whole) or not whole:
            break
    return end
