"""Rows in the formats that don't nest: CSV, forms and multipart."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from urllib3 import encode_multipart_formdata
from urllib3.fields import RequestField

from rest_connector.errors import ConfigError
from rest_connector.files.write import join_csv, quote_csv
from rest_connector.table.to_text import TEXT
from rest_connector.write.serialize.blocks import Cells, Row
from rest_connector.write.serialize.values import Unsendable, Upload, text_of

FormFields = list[tuple[str, str | Upload]]

DELIMITERS = {"auto": ",", "comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
# Any usual delimiter is quoted, so that a reader which guesses can't guess wrong.
_SPACES = "\v\f\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_NEEDS_QUOTES = re.compile(f'[",;|\t\r\n]|^[{_SPACES}\ufeff]|[{_SPACES}]$')


def csv_line(texts: Sequence[str], delimiter: str) -> bytes:
    return _csv_lines(texts or [""], 1, delimiter)[0]


def csv_records(cells: Cells, header: Sequence[str], delimiter: str) -> list[bytes]:
    known = set(header)
    for name in cells.names:
        if name not in known:
            detail = "is new, and every CSV request must have the header of the first"
            hint = "Give all columns from the start, or pass a list or a table."
            first = next((n for n, row in enumerate(cells.rows()) if name in row), 0)
            raise Unsendable(detail, first, name, hint)
    if not header:
        raise Unsendable("has no columns, which CSV can't show")
    texts = [text_of(value) for name in header for value in cells.column(name)]
    return _csv_lines(texts, cells.size, delimiter) if texts else []


def fields_of(row: Row, omit_nulls: bool) -> FormFields:
    return [
        (name, item if isinstance(item, Upload) else text_of(item))
        for name, value in row.items()
        for item in (value if type(value) is list else (value,))
        if item is not None or not omit_nulls
    ]


def multipart(fields: FormFields, read: Callable[[Path], bytes]) -> tuple[bytes, str]:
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


def _csv_lines(texts: Sequence[str], rows: int, delimiter: str) -> list[bytes]:
    """`texts` has one column after another, so that one call quotes them all."""
    # A kernel's call takes longer than a whole row, so one with nothing to quote is only joined.
    if rows == 1 and any(texts) and not any(map(_NEEDS_QUOTES.search, texts)):
        return [f"{delimiter.join(texts)}\r\n".encode()]
    quoted = quote_csv(pa.array(texts, TEXT), _NEEDS_QUOTES.pattern)
    columns = [quoted.slice(start, rows) for start in range(0, len(quoted), rows)]
    return list(join_csv(columns, delimiter, "\r\n").view(pa.large_binary()).to_pylist())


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
