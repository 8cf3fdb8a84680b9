"""Opens the files whose rows a user sends, and reads Parquet and the cells of a workbook."""

import contextlib
import datetime
import logging
import os
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from rest_connector.errors import ConfigError, ParseError
from rest_connector.messages import listed

log = logging.getLogger(__name__)

_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


@contextlib.contextmanager
def opened(source: str | os.PathLike[str] | IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """The content as a seekable file, also when it comes from a pipe."""
    with contextlib.ExitStack() as cleanup:
        try:
            is_path = isinstance(source, str | os.PathLike)
            file: Any = source
            if is_path:
                file = cleanup.enter_context(open(os.path.expanduser(file), "rb"))
            if not (is_path and file.seekable()):
                copy = cleanup.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
            file.seek(0)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ConfigError(f"{name} can't be read: {str(reason).lower()}.") from None
        yield file


def binary_format(file: IO[bytes]) -> str | None:
    """parquet or xlsx, by the content; None for text."""
    start = file.read(8)
    found = None
    if start.startswith(_OLD_OR_LOCKED_WORKBOOK):
        raise ParseError("It is an .xls workbook, or has a password. Save it as a plain .xlsx.")
    if start.startswith(b"PAR1\x15"):
        found = "parquet"
    elif start.startswith(b"PK\x03\x04"):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            found = "xlsx" if "[Content_Types].xml" in archive.namelist() else None
    file.seek(0)
    return found


def read_parquet(file: IO[bytes]) -> pa.Table:
    import pyarrow.parquet

    try:
        return pyarrow.parquet.ParquetFile(file, arrow_extensions_enabled=True).read()
    except (pa.ArrowException, OSError) as error:
        raise ParseError(f"It isn't whole Parquet: {error}") from None


def read_sheet(file: IO[bytes], sheet: str | None) -> list[list[Any]]:
    """Every row of the sheet from the first, less the empty cells at its end."""
    try:
        import openpyxl
    except ImportError:
        raise ConfigError("Reading .xlsx needs the library openpyxl; install it.") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            # Results of formulas, and the formulas themselves to tell a missing result from none.
            results, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            title = _chosen(formulas, sheet)
            rows = zip(_rows(results[title]), _rows(formulas[title]), strict=True)
            return [_trimmed(list(map(_value, *pair))) for pair in rows]
    except (ConfigError, ParseError):
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the library.
        raise ParseError(f"It isn't a whole .xlsx workbook ({error}).") from None


def _rows(worksheet: Any) -> Any:
    worksheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    return worksheet.iter_rows()


def _chosen(workbook: Any, wanted: str | None) -> str:
    titles = [worksheet.title for worksheet in workbook.worksheets]
    if wanted is not None:
        if wanted not in titles:
            raise ConfigError(f"There is no sheet {wanted!r}, only {listed(titles, 'and')}.")
        return wanted
    filled = [
        worksheet.title
        for worksheet in workbook.worksheets
        if worksheet.sheet_state == "visible"
        and any(cell.value is not None for row in _rows(worksheet) for cell in row)
    ]
    tables = [title for title in filled if not _is_prose(workbook[title])]
    if len(tables) == 1 < len(filled):
        log.warning("Reading the sheet %r, since the others hold only notes.", tables[0])
        return str(tables[0])
    if len(filled) > 1:
        raise ParseError(f"The sheets {listed(filled, 'and')} have content. Name one with --sheet.")
    return str((filled or titles)[0])


def _is_prose(worksheet: Any) -> bool:
    """A sheet of notes beside the data: a few lines, each one text, the first no column's name."""
    lines = []
    for row in _rows(worksheet):
        cells = [cell.value for cell in row if cell.value is not None]
        lines += cells
        if len(cells) > 1 or len(lines) > 30:
            return False
    return all(isinstance(line, str) for line in lines) and lines[0].count(" ") > 1


def _value(cell: Any, source: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        raise ParseError(f"Cell {cell.coordinate} holds the error {value}.")
    if value is None and source.data_type == "f" and cell.data_type != "str":
        raise ParseError(
            f"Cell {source.coordinate} has a formula without a result. "
            "Open the file in a spreadsheet program, and save it."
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


def _trimmed(cells: list[Any]) -> list[Any]:
    while cells and cells[-1] is None:
        cells.pop()
    return cells
