"""Tables for a terminal. Text from a server is shown as it is, and never obeyed."""

from __future__ import annotations

import decimal
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from rest_connector.messages import counted, listed, printable
from rest_connector.params import format_value

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 20
_WIDEST_TEXT = 36
_GAP = "  "
_JSON = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


def console() -> Console:
    """Standard output, with no markup, emoji codes or highlighting read into the text."""
    stream: Any = sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def show_frame(frame: pd.DataFrame, *, most_rows: int = MOST_ROWS) -> None:
    import pandas as pd

    columns = {
        str(name): [None if v is pd.NA or v is pd.NaT else v for v in series.tolist()]
        for name, series in frame.head(most_rows).items()
    }
    show_table(columns, rows=len(frame))


def show_table(columns: Mapping[str, Sequence[Any]], *, rows: int | None = None) -> None:
    """Prints the columns that fit the terminal, and names those that don't.

    `rows` is the length of the table whose start `columns` holds, for a closing line.
    """
    out = console()
    room = shutil.get_terminal_size((120, 24)).columns
    laid_out: list[list[str]] = []
    for name, values in columns.items():
        cells = _column(name, values)
        room -= cell_len(cells[0]) + (len(_GAP) if laid_out else 0)
        if room < 0 and laid_out:
            break
        laid_out.append(cells)
    lines = [_GAP.join(cells).rstrip() for cells in zip(*laid_out, strict=True)]
    for place, line in enumerate(lines):
        out.print(Text(line, style="" if place else "bold"))
    if rows is not None:
        shown = max(len(lines) - 1, 0)
        size = f"{counted(rows, 'row')}, {counted(len(columns), 'column')}"
        out.print(Text(size + (f"; the first {shown} shown" if 0 < shown < rows else ""), "dim"))
    if hidden := list(columns)[len(laid_out) :]:
        out.print(Text(f"No room for {listed(map(printable, hidden), 'and')}", "dim"))


def _column(name: str, values: Sequence[Any]) -> list[str]:
    """The name and the cells, all of one width. Only text is ever cut short."""
    numeric = all(type(v) in (int, float, decimal.Decimal, type(None)) for v in values)
    cells = [_cell(value) if numeric else _cut(_cell(value)) for value in values]
    cells.insert(0, _cut(printable(name)))
    width = max(map(cell_len, cells))
    if numeric:
        return [" " * (width - cell_len(cell)) + cell for cell in cells]
    return [set_cell_size(cell, width) for cell in cells]


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    nested = isinstance(value, Mapping | list | tuple | set | bytes)
    text = _JSON.encode(value).decode() if nested else format_value(value)
    return printable(text[:400])


def _cut(text: str) -> str:
    return text if cell_len(text) <= _WIDEST_TEXT else set_cell_size(text, _WIDEST_TEXT - 1) + "…"
