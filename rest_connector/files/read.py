"""The rows of a user's file, by the readers that responses go through."""

import csv
import dataclasses
import functools
import io
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath
from typing import IO, Any, TypeAlias

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector import formats
from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, ParseError
from rest_connector.exact_json import exact_values
from rest_connector.files import csvw, stray_rows, xlsx_read
from rest_connector.files.atomic import read_text
from rest_connector.formats.json_document import distinct_names
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import format_value
from rest_connector.table import parse_dtypes
from rest_connector.table.origin import with_named_index
from rest_connector.table.spool import read_file

log = logging.getLogger(__name__)


FileRows: TypeAlias = pa.Table | pd.DataFrame | list[dict[str, Any]]

# Any other name is taken for CSV, unless the content is plainly something else.
_CONTENT_TYPES = {
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".ndjson": "application/x-ndjson",
    ".tsv": "text/tab-separated-values",
    ".xml": "application/xml",
}
_ROWS_SAMPLED = 100
_PADDED = r"^\d+\.\d*0$"


def rows_in(
    source: str | os.PathLike[str] | IO[bytes],
    parsing: ResponseFields,
    *,
    flat: bool = False,
    sheet: str | None = None,
    dtypes: Mapping[str, str] | None = None,
    codes: Collection[str] = (),
) -> FileRows:
    """JSON records stay as they are, absent keys and all, unless `flat` asks for a table.

    `codes` are the columns that go into a URL, where 1.10 isn't 1.1.
    """
    is_path = isinstance(source, str | os.PathLike)
    name = printable(os.fspath(source)) if is_path else "Standard input"  # type: ignore[arg-type]
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    try:
        with xlsx_read.opened(source, name) as file:
            kind = xlsx_read.binary_format(file) or suffix[1:]
            if kind in ("csv", "json") and not file.read(1):
                raise ParseError("It is empty, as a failed export leaves a file.")
            file.seek(0)
            if sheet is not None and kind != "xlsx":
                raise ConfigError(f"--sheet is for .xlsx files, and {name} isn't one.")
            if kind not in ("parquet", "xlsx"):
                label = _CONTENT_TYPES.get(suffix, "text/csv")
                texts = csvw.text_columns(source) if is_path and kind == "csv" else []  # type: ignore[arg-type]
                chosen = parse_dtypes(dtypes or {})
                return _text_rows(file, label, parsing, flat, chosen, texts, codes)
            if dtypes:
                raise ConfigError(f"--dtype is for text files; {name} has types of its own.")
            if kind == "parquet":
                return with_named_index(xlsx_read.read_parquet(file))
            return _sheet_rows(xlsx_read.read_sheet(file, sheet), parsing)
    except ParseError as problem:
        said = str(problem).replace("The response", "The file").replace("the response", "the file")
        raise ParseError(f"{name} can't be read. {said}") from None


def _text_rows(
    file: IO[bytes],
    label: str,
    parsing: ResponseFields,
    flat: bool,
    dtypes: Mapping[str, str],
    texts: Collection[str],
    codes: Collection[str],
) -> FileRows:
    document = formats.parse(file, label, parsing)
    if document.format == "csv" and "json" in label and parsing.response_format == "auto":
        # Broken JSON is refused as that, and never sent as the CSV that it may pass for.
        parsing = dataclasses.replace(parsing, response_format="jsonl" if "nd" in label else "json")
        file.seek(0)
        document = formats.parse(file, label, parsing)
    if document.format in ("json", "jsonl"):
        page = formats.PageReader(parsing).read(document)
        if document.format == "json" and not parsing.records_path:
            stray_rows.check_one_list(page.envelope)
        if not (flat or dtypes or parsing.null_values):
            lines = (b"\n".join(piece.texts()) for piece in page.pieces())
            records = (item for text in lines for item in exact_values(text))
            return [item if isinstance(item, dict) else {"value": item} for item in records]
    table, report = _table(file, label, parsing, dtypes)
    fractions = [name for name in codes if _has_fractions(table, name) and name not in dtypes]
    texts = [name for name in texts if name in table.column_names]
    if (texts or fractions) and report["format"] == "csv":
        typed = _table(file, label, parsing, dict.fromkeys([*texts, *fractions], "string"))[0]
        texts += [
            n for n in fractions if pc.any(pc.match_substring_regex(typed[n], _PADDED)).as_py()
        ]
        dtypes = {**dict.fromkeys(texts, "string"), **dtypes}
        table, report = _table(file, label, parsing, dtypes)
    if unclear := [name for name in report["ambiguous_columns"] if name not in dtypes]:
        raise ParseError(
            f"The numbers in {listed(unclear, 'and')} can be read two ways, as 1.250 can. "
            f'Set decimal="point" or decimal="comma", or for text --dtype {unclear[0]}=string.'
        )
    _name_titles(report["skipped_lines"])
    if report["format"] == "csv" and table.num_columns:
        # A row of bare delimiters is a gap in a spreadsheet, not a record of nulls.
        table = table.filter(functools.reduce(pc.or_, map(pc.is_valid, table.columns)))
        _check_layout(table, file, parsing)
        if parsing.infer_types:
            stray_rows.warn_of_stray_text(table.drop_columns(list(dtypes)))
    return table


def _table(
    file: IO[bytes], label: str, parsing: ResponseFields, dtypes: Mapping[str, str]
) -> tuple[pa.Table, dict[str, Any]]:
    file.seek(0)
    with read_file(file, label, parsing, dtypes=dtypes) as spooled:
        if spooled.rows and (unseen := spooled.types.unseen_dtypes):
            others = set(spooled.schema.names).difference(unseen)
            raise ParseError(
                f"It has no column {unseen[0]} to give a type.{nearest(unseen[0], others)}"
            )
        return pa.Table.from_batches(spooled.batches(), spooled.schema), spooled.report


def _has_fractions(table: pa.Table, name: str) -> bool:
    if name not in table.column_names or table[name].type != pa.float64():
        return False
    return bool(pc.any(pc.not_equal(table[name], pc.floor(table[name]))).as_py())


def _check_layout(table: pa.Table, file: IO[bytes], parsing: ResponseFields) -> None:
    if not table.num_rows:
        return
    if parsing.csv_header and parsing.csv_skip_rows is None:
        file.seek(0)
        head = file.read(65_536).replace(b"\0", b"")
        for number, name in enumerate(table.column_names, 1):
            if name == f"column_{number}" and name.encode() not in head:
                raise stray_rows.unnamed(number)
    names = table.column_names
    echoes = (pc.equal(table[name], name) for name in names)
    is_text = all(map(pa.types.is_string, table.schema.types))
    is_repeated = is_text and pc.any(functools.reduce(pc.and_, echoes)).as_py()
    stray_rows.check_header(names, bool(is_repeated), parsing)
    stray_rows.check_ends(table[:_ROWS_SAMPLED].to_pylist(), table[-1:].to_pylist()[0], parsing)


def _sheet_rows(rows: list[list[Any]], parsing: ResponseFields) -> pd.DataFrame:
    while rows and _is_blank(rows[-1]):
        rows.pop()
    rows = rows[: max(0, len(rows) - (parsing.csv_skip_footer or 0))]
    start = parsing.csv_skip_rows or 0
    filled = [n for n in range(start, len(rows)) if not _is_blank(rows[n])]
    filled = filled[_titles_in(rows[: start + _ROWS_SAMPLED], parsing) :]
    header = rows[filled.pop(0)] if parsing.csv_header and filled else []
    if len(header) > 1 and (note := _note_below(rows, filled)) is not None:
        raise ParseError(
            f"From row {note + 1:,} on there is a note, not a record. "
            f"Set csv_skip_footer={len(rows) - note} to drop it."
        )
    width = max((len(rows[n]) for n in filled), default=0)
    labels = ["" if cell is None else str(cell).strip() for cell in header]
    labels += [""] * (width - len(labels))
    nulls = set(parsing.null_values)
    columns = {}
    for place, (label, name) in enumerate(zip(labels, distinct_names(labels), strict=True)):
        cells = (rows[n][place] if place < len(rows[n]) else None for n in filled)
        values = [None if cell in nulls else cell for cell in cells]
        if not label and _is_blank(values):
            continue
        if not label and header:
            raise stray_rows.unnamed(place + 1)
        stray_rows.warn_of_text_cells(name, values)
        columns[name] = pd.Series(values, dtype=object)
    frame = pd.DataFrame(columns)
    if len(frame):
        is_repeated = any(rows[n] == header for n in filled)
        stray_rows.check_header(list(columns), is_repeated, parsing)
        ends: list[Any] = pd.concat([frame[:_ROWS_SAMPLED], frame[-1:]]).to_dict("records")
        stray_rows.check_ends(ends[:-1], ends[-1], parsing)
    return frame


def _titles_in(rows: list[list[Any]], parsing: ResponseFields) -> int:
    """The filled rows above the header, as the CSV reader finds them in the same sheet."""
    used = [n for row in rows for n, cell in enumerate(row) if cell is not None]
    left, width = min(used, default=0), max(used, default=0) + 1
    text = io.StringIO()
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
        csv.writer(text).writerow((cells + [""] * width)[left:width] if any(cells) else [])
    if width - left < 2:
        return 0
    as_csv = dataclasses.replace(
        ResponseFields(csv_delimiter="comma", response_format="csv"),
        csv_skip_rows=parsing.csv_skip_rows,
        csv_header=parsing.csv_header,
    )
    reader = formats.PageReader(as_csv)
    reader.read(formats.parse(io.BytesIO(text.getvalue().encode()), "text/csv", as_csv))
    _name_titles(line.rstrip(",") for line in reader.layout.skipped_lines)
    return len(reader.layout.skipped_lines)


def _note_below(rows: list[list[Any]], filled: list[int]) -> int | None:
    """Where the closing rows begin that stand apart from the table, and hold one text each."""
    note = None
    for n in reversed(filled[1:]):
        cells = [cell for cell in rows[n] if cell is not None]
        if len(cells) > 1 or not isinstance(cells[0], str):
            break
        note = n if _is_blank(rows[n - 1]) else note
    return note


def _is_blank(cells: list[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def _name_titles(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("Skipped a title above the header: %s", printable(line[:200]))


_SCALAR = msgspec.json.Decoder(int | float | bool)


def parents_in(path: str | os.PathLike[str]) -> FileRows | list[str]:
    """A .txt file gives its lines: addresses, or the values of the only placeholder."""
    suffix = PurePath(path).suffix.lower()
    if suffix == ".txt":
        return [line.strip() for line in read_text(path).split("\n") if line.strip()]
    rows = rows_in(path, ResponseFields(infer_types=False), flat=True)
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
    same = all(
        not text or format_value(value) == text for value, text in zip(values, texts, strict=True)
    )
    return values if same else cells
