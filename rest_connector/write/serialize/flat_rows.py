"""Rows in the formats that don't nest: CSV, forms and multipart."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from urllib3 import encode_multipart_formdata
from urllib3.fields import RequestField

from rest_connector.errors import ConfigError
from rest_connector.write.serialize.blocks import Cells, Row
from rest_connector.write.serialize.values import Unsendable, Upload, text_of

Fields = list[tuple[str, str | Upload]]

DELIMITERS = {"auto": ",", "comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
# Any usual delimiter is quoted, so that a reader which guesses can't guess wrong.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^[\s\ufeff]|\s$')


def csv_line(texts: Iterable[str], delimiter: str) -> bytes:
    return _line(map(_quoted, texts), delimiter)


def csv_records(cells: Cells, header: Sequence[str], delimiter: str) -> list[bytes]:
    known = set(header)
    for name in cells.names:
        if name not in known:
            problem = (
                "is new, and every CSV request must have the header of the first; "
                "give all columns from the start, or pass a list or a table"
            )
            first = next((n for n, row in enumerate(cells.rows()) if name in row), 0)
            raise Unsendable(problem, first, name)
    if not header:
        raise Unsendable("has no columns, which CSV can't show")
    columns = (map(_quoted, map(text_of, cells.column(name))) for name in header)
    return [_line(row, delimiter) for row in zip(*columns, strict=True)]


def fields_of(row: Row, omit_nulls: bool) -> Fields:
    return [
        (name, item if isinstance(item, Upload) else text_of(item))
        for name, value in row.items()
        for item in (value if type(value) is list else (value,))
        if item is not None or not omit_nulls
    ]


def multipart(fields: Fields, read: Callable[[Path], bytes]) -> tuple[bytes, str]:
    """The body and its Content-Type. Equal fields give equal bytes, as a repeat needs."""
    parts = []
    boundary = hashlib.sha256()
    for name, value in fields:
        if isinstance(value, Upload):
            content = read(value.content) if isinstance(value.content, Path) else value.content
            part = RequestField(name, content, value.filename)
            part.make_multipart(content_type=value.content_type)
        else:
            part = RequestField(name, content := value.encode())
            part.make_multipart()
        boundary.update(content)
        parts.append(part)
    return encode_multipart_formdata(parts, boundary.hexdigest()[:40])


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _line(cells: Iterable[str], delimiter: str) -> bytes:
    # A lone empty cell is quoted, since readers skip blank lines.
    return ((delimiter.join(cells) or '""') + "\r\n").encode()


def check_uploads(records: Sequence[Any]) -> None:
    for row, fields in enumerate(records):
        for column, value in fields:
            path = value.content if isinstance(value, Upload) else None
            if isinstance(path, Path) and not (os.path.isfile(path) and os.access(path, os.R_OK)):
                raise Unsendable(f"names {str(path)!r}, which is no readable file", row, column)


def read_upload(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"The file {str(path)!r} can't be read: {error.strerror}.") from None
