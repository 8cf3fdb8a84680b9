"""The rows for `for_each`, from a file."""

import os
from pathlib import PurePath
from typing import Any

import msgspec
import pyarrow as pa

from rest_connector.config import Parsing
from rest_connector.files.atomic import read_text
from rest_connector.files.read import FileRows, rows_in
from rest_connector.params import spell

_SCALAR = msgspec.json.Decoder(int | float | bool)


def parents_in(path: str | os.PathLike[str]) -> FileRows | list[str]:
    """A .txt file gives its lines: addresses, or the values of the only placeholder."""
    suffix = PurePath(path).suffix.lower()
    if suffix == ".txt":
        return [line.strip() for line in read_text(path).split("\n") if line.strip()]
    rows = rows_in(path, Parsing(infer_types=False), flat=True)
    if suffix not in (".csv", ".tsv") or not isinstance(rows, pa.Table):
        return rows
    columns = {name: _typed(cells) for name, cells in rows.to_pydict().items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _typed(cells: list[Any]) -> list[Any]:
    """Numbers only where they are sent as they were typed: version 1.10 isn't version 1.1."""
    if not all(isinstance(cell, str | None) for cell in cells):
        return cells
    texts = [cell.strip() if cell else None for cell in cells]
    try:
        values = [_SCALAR.decode(text) if text else None for text in texts]
    except msgspec.DecodeError:
        return cells
    same = all(not text or spell(value) == text for value, text in zip(values, texts, strict=True))
    return values if same else cells
