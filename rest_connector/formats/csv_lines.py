"""Splits CSV into lines and rows, strictly."""

import csv
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from rest_connector.errors import ParseError
from rest_connector.formats.encoding import BLOCK

# The limit is the process's, and its default refuses a cell of 128 KiB.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


class Row(NamedTuple):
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
            block = block[: max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1]
        if block:
            start += len(block)
            yield block
        else:
            size *= 2


def lines(file: IO[bytes], start: int, end: int, size: int = BLOCK) -> Iterator[bytes]:
    for block in blocks(file, start, end, size):
        yield from block.splitlines(keepends=True)


def rows(
    source: Iterable[bytes], delimiter: str, first_line: int, *, spaced: bool, strict: bool = True
) -> Iterator[Row]:
    reader = csv.reader(
        map(bytes.decode, source), delimiter=delimiter, skipinitialspace=spaced, strict=strict
    )
    line = first_line
    try:
        for cells in reader:
            yield Row(cells, line, first_line + reader.line_num)
            line = first_line + reader.line_num
    except csv.Error as problem:
        unclosed = "end of data" in str(problem) or first_line + reader.line_num - 1 > line
        cause = "a quote that is never closed" if unclosed else "text after a closing quote"
        raise ParseError(f"Line {line:,} has {cause}.") from None
