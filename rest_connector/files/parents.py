"""Reads the rows for `for_each` from a file: a table, or a plain list of ids."""

import contextlib
import io
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import IO, Any

import msgspec
import pyarrow as pa

from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.secret_fields import from_json
from rest_connector.errors import ConfigError
from rest_connector.files import value_list
from rest_connector.files.objects import public
from rest_connector.files.read import (
    FileRows,
    Source,
    binary_kind,
    file_parsing,
    open_seekable,
    rows_from_file,
)
from rest_connector.files.stored_list import StoredList
from rest_connector.files.stored_rows import StoredRows
from rest_connector.messages import printable
from rest_connector.params import format_value
from rest_connector.templates import names_in

log = logging.getLogger(__name__)

_SCALAR = msgspec.json.Decoder(int | float | bool)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_ARRAY_OF_VALUES = re.compile(rb"(\xef\xbb\xbf)?\s*[\[(]\s*[^\s\[{]")
# The read itself can fill these.
_NOT_COLUMNS = ("secret", "mark", "until", "until_inclusive", "page", "offset", "cursor")


def read_parents(
    source: Source,
    connection: Any,
    parsing: Mapping[str, Any] | None = None,
    *,
    sheet: str | None = None,
    name: str | None = None,
) -> FileRows | StoredList:
    """The rows that fill the placeholders of `connection`. Messages call the file `name`.

    With `parsing`, which has Response fields, or `sheet`, the file is read as a table.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    name = printable(name or ("Standard input" if path is None else public(path)))
    suffix = PurePath(public(path or "")).suffix.lower()
    named = names_in([getattr(connection, field, None) for field in TEMPLATE_FIELDS])
    columns = [one for one in named if one not in _NOT_COLUMNS] or named
    is_table = bool(parsing) or sheet is not None
    with open_seekable(source, name) as file:
        is_json = bool(_JSON_START.match(file.read(1024)))
        file.seek(0)
        rows: FileRows | StoredList | None = None
        if len(columns) == 1 and not is_table and not binary_kind(file):
            rows = _plain_list(file, columns[0], suffix)
        if rows is None and not is_table and suffix == ".txt":
            rows = StoredList(_lines(file, name))
        if rows is None:
            fields = file_parsing({"infer_types": False, **(parsing or {})}, connection)
            rows = rows_from_file(
                source, fields, flat=True, sheet=sheet, name=name, stored=True, opened=file
            )
    if isinstance(rows, StoredRows):
        has_scalars = suffix in (".csv", ".tsv", "") and not is_json
        rows = StoredList(_records(rows, has_scalars=has_scalars))
    if not len(rows):
        log.warning("%s has no rows, so nothing is requested.", name)
    return rows


def _plain_list(file: IO[bytes], column: str, suffix: str) -> StoredList | None:
    """None for anything else, and for text in another encoding than UTF-8."""
    file.seek(0)
    is_array = _ARRAY_OF_VALUES.match(file.read(1024))
    with contextlib.suppress(UnicodeError), _as_text(file) as text:
        if is_array and (values := _array(text.read())) is not None:
            return StoredList({column: value} for value in values)
        text.seek(0)
        texts = value_list.values_in(text, column, by_line=suffix == ".txt")
        if texts is None or suffix in (".json", ".jsonl", ".ndjson", ".xml"):
            return None
        listed = StoredList(texts)
        if suffix == ".txt":
            return listed
        is_typed = all(_parse_scalars(piece) is not None for piece in listed.pieces())
        pieces = ((_parse_scalars(p) or []) if is_typed else p for p in listed.pieces())
        return StoredList({column: value} for piece in pieces for value in piece)
    return None


def _array(text: str) -> list[Any] | None:
    with contextlib.suppress(ConfigError):
        values: list[Any] = from_json(text)
        return None if any(isinstance(value, dict | list) for value in values) else values
    return value_list.bracketed_values(text)


@contextlib.contextmanager
def _as_text(file: IO[bytes]) -> Iterator[IO[str]]:
    """From its start. The file stays open."""
    file.seek(0)
    text = io.TextIOWrapper(file, "utf-8-sig")
    try:
        yield text
    finally:
        text.detach()


def _lines(file: IO[bytes], name: str) -> Iterator[str]:
    with _as_text(file) as text:
        try:
            yield from filter(None, map(str.strip, text))
        except UnicodeError:
            raise ConfigError(f"{name} can't be read: it isn't UTF-8 text.") from None


def _records(table: StoredRows, *, has_scalars: bool) -> Iterator[dict[str, Any]]:
    """If it `has_scalars`, a column whose every cell is a number or a boolean gives those."""
    scalars = table.names if has_scalars else []
    for piece in table.pieces():
        scalars = [n for n in scalars if _parse_scalars(piece[n].to_pylist()) is not None]
    for piece in table.pieces():
        records = pa.chunked_array(piece).to_pylist()
        for name in scalars:
            values = _parse_scalars(piece[name].to_pylist()) or []
            for record, value in zip(records, values, strict=True):
                record[name] = value
        yield from records


def _parse_scalars(cells: list[Any]) -> list[Any] | None:
    """Gives numbers only if they keep their digits: version 1.10 isn't version 1.1."""
    if not all(isinstance(cell, str | None) for cell in cells):
        return None
    texts = [cell.strip() if cell else None for cell in cells]
    try:
        values = [_SCALAR.decode(text) if text else None for text in texts]
    except msgspec.DecodeError:
        return None
    pairs = zip(values, texts, strict=True)
    return None if any(text and format_value(value) != text for value, text in pairs) else values
