"""Reads the rows of a user's file. `rows_from_file` takes every format.

Parquet and xlsx are known by their first bytes. Text goes through the same parsers and typing as a
response, and then through the checks in stray_rows.py, since these rows are about to be sent.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector import formats
from rest_connector.config import ResponseFields, validate
from rest_connector.errors import ConfigError, ParseError
from rest_connector.exact_json import encode
from rest_connector.files import csvw, stray_rows, xlsx
from rest_connector.files.atomic import describe_os_error
from rest_connector.files.objects import StoredObject, is_object, public
from rest_connector.files.parquet_columns import as_exported
from rest_connector.files.stored_rows import StoredRows, rows_in_a_piece, rows_like
from rest_connector.formats.encoding import read_head
from rest_connector.messages import listed, nearest, printable
from rest_connector.table import Gatherer, Schema, Spooled, parse_dtypes
from rest_connector.table.frame import REPORT, with_named_index
from rest_connector.templates import names_in

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]
FileRows: TypeAlias = pa.Table | pd.DataFrame | list[dict[str, Any]] | StoredRows

# Any other name is taken for CSV, unless the content is plainly something else.
_CONTENT_TYPES = {
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".ndjson": "application/x-ndjson",
    ".tsv": "text/tab-separated-values",
    ".xml": "application/xml",
}
_ROWS_MEASURED = 64
_TRAILING_ZERO = r"^\d+\.\d*0$"
_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
PARSING_FIELDS = [field.name for field in dataclasses.fields(ResponseFields)]


def read_rows(
    source: Source, connection: Any, parsing: Mapping[str, Any] | None = None, **options: Any
) -> FileRows:
    """The rows as `connection` will send them. `parsing` has Response fields for the file."""
    fields = file_parsing(parsing or {}, connection)
    flat = connection.request_format in ("csv", "form")
    codes = names_in([connection.resource_path, connection.query_params, connection.headers])
    return rows_from_file(source, fields, flat=flat, codes=codes, **options)


def file_parsing(parsing: Mapping[str, Any], connection: Any) -> ResponseFields:
    if set(parsing).difference(PARSING_FIELDS):
        raise ConfigError("Only the Response fields say how rows are read.")
    return validate({"base_url": connection.base_url, **parsing}).parsing


def rows_from_file(
    source: Source,
    parsing: ResponseFields,
    *,
    flat: bool = False,
    sheet: str | None = None,
    dtypes: Mapping[str, str] | None = None,
    codes: Collection[str] = (),
    name: str | None = None,
    stored: bool = False,
    opened: IO[bytes] | None = None,
) -> FileRows:
    """JSON records stay as they are, absent keys and all, unless `flat` asks for a table.

    `codes` are the columns that go into a URL, where 1.10 isn't 1.1. Messages call the file `name`.
    With `stored`, the rows stay on disk, unless they are a workbook's. `opened` is `source`, if it
    is open already: a pipe can be opened only once.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    name = printable(name or ("Standard input" if path is None else public(path)))
    suffix = PurePath(public(path or "").lower().removesuffix(".gz")).suffix
    try:
        with contextlib.nullcontext(opened) if opened else open_seekable(source, name) as file:
            file.seek(0)
            kind = _detect_kind(file, suffix)
            file.seek(0)
            if sheet is not None and kind != "xlsx":
                raise ConfigError(f"{name} isn't a workbook.", hint="`sheet` is for .xlsx files.")
            if dtypes and kind in ("parquet", "xlsx"):
                hint = "`dtypes` is for text files."
                raise ConfigError(f"{name} has types of its own.", hint=hint)
            if kind == "parquet" and stored and (rows := _store_parquet(file)):
                return rows
            if kind == "parquet":
                return as_exported(with_named_index(read_parquet(file)))
            if kind == "xlsx":
                return xlsx.read_sheet(file, sheet, parsing)
            label = _CONTENT_TYPES.get(suffix, "text/csv")
            texts = csvw.text_columns(path) if path and kind == "csv" else []
            chosen = parse_dtypes(dtypes or {})
            rows = _read_text_rows(file, label, parsing, flat, chosen, texts, codes)
            return rows if stored else rows.whole()
    except ParseError as error:
        raise error.at(f"{name} can't be read") from None


@contextlib.contextmanager
def open_seekable(source: Source, name: str) -> Iterator[IO[bytes]]:
    """The content as a seekable file, also when it comes from a pipe."""
    with contextlib.ExitStack() as cleanup:
        try:
            file: Any = source
            if is_object(source):
                file = cleanup.enter_context(StoredObject(str(source)).reading())
            elif isinstance(source, str | os.PathLike):
                file = cleanup.enter_context(open(os.path.expanduser(source), "rb"))
            if file is source or not file.seekable():
                copy = cleanup.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
            file.seek(0)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{name} can't be read: {describe_os_error(error)}.") from None
        yield file


def _detect_kind(file: IO[bytes], suffix: str) -> str:
    """parquet or xlsx by the content, and else the suffix without its dot."""
    start = file.read(8)
    if not start and suffix in (".csv", ".json"):
        raise ParseError("It is empty, as a failed export leaves a file.")
    if start.startswith(_OLD_OR_LOCKED_WORKBOOK):
        hint = "Save it as a plain .xlsx."
        raise ParseError("It is an .xls workbook, or has a password.", hint=hint)
    return binary_kind(file) or suffix[1:]


def binary_kind(file: IO[bytes]) -> str | None:
    """parquet or xlsx, by the content."""
    start = read_head(file, 8)
    if start.startswith(b"PK\x03\x04"):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            if "[Content_Types].xml" in archive.namelist():
                return "xlsx"
    return "parquet" if start.startswith(b"PAR1\x15") else None


def read_parquet(file: IO[bytes], check_size: Callable[[int], None] | None = None) -> pa.Table:
    """`check_size` is told the unpacked bytes before they are read."""
    with _open_parquet(file) as source:
        if check_size:
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            check_size(sum(group.total_byte_size for group in groups))
        return source.read()


def _store_parquet(file: IO[bytes]) -> StoredRows | None:
    """None for a file with a column that only the whole table tells: a range, or a filler."""
    with _open_parquet(file) as source:
        schema = source.schema_arrow
        levels = (schema.pandas_metadata or {}).get("index_columns", ())
        has_range = any(isinstance(level, dict) and level["name"] is not None for level in levels)
        empty = as_exported(with_named_index(pa.Table.from_batches([], schema)))
        if has_range or not empty.num_columns:
            return None
        batches = _parquet_batches(source)
        tables = (as_exported(with_named_index(pa.Table.from_batches([b]))) for b in batches)
        return StoredRows(tables, empty.schema)


def _parquet_batches(source: Any) -> Iterator[pa.RecordBatch]:
    """Neighbouring row groups are read together if their rows are about as long."""
    groups = enumerate(map(source.metadata.row_group, range(source.num_row_groups)))
    fits = {n: rows_in_a_piece(g.num_rows, g.total_byte_size) for n, g in groups if g.num_rows}
    for _, run in itertools.groupby(fits, lambda n: fits[n].bit_length()):
        alike = list(run)
        read = functools.partial(source.iter_batches, row_groups=alike, use_threads=False)
        size = min(fits[n] for n in alike)
        # The stated size counts a repeated value once, so the first rows are measured too.
        size = min(size, next(map(rows_like, read(min(size, _ROWS_MEASURED))), size))
        yield from read(size)


@contextlib.contextmanager
def _open_parquet(file: IO[bytes]) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:
        yield ParquetFile(file, arrow_extensions_enabled=True, pre_buffer=False, buffer_size=2**20)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ParseError(f"It isn't whole Parquet: {error}") from None


def _read_text_rows(
    file: IO[bytes],
    label: str,
    parsing: ResponseFields,
    flat: bool,
    dtypes: Mapping[str, str],
    texts: Collection[str],
    codes: Collection[str],
) -> StoredRows:
    document = formats.parse(file, label, parsing)
    if document.format == "csv" and "json" in label and parsing.response_format == "auto":
        # Broken JSON can look like CSV. Parse it as JSON, so that it raises.
        parsing = dataclasses.replace(parsing, response_format="jsonl" if "nd" in label else "json")
        file.seek(0)
        document = formats.parse(file, label, parsing)
    if document.format in ("json", "jsonl"):
        page = formats.PageReader(parsing).read(document)
        if document.format == "json" and not parsing.records_path:
            stray_rows.check_one_list(page.envelope)
        if not (flat or dtypes or parsing.null_values):
            return StoredRows(b"\n".join(piece.texts()) for piece in page.pieces())
    table, ambiguous, titles = _read_table(file, label, parsing, dtypes)
    untyped = [name for name in codes if name not in dtypes]
    fractions = [n for n in untyped if any(_has_fractions(piece, n) for piece in table.pieces())]
    texts = [name for name in texts if name in table.names]
    if (texts or fractions) and document.format == "csv":
        as_text = dict.fromkeys([*texts, *fractions], "string")
        typed = _read_table(file, label, parsing, as_text)[0]
        for name in fractions:
            zeros = (pc.match_substring_regex(p[name], _TRAILING_ZERO) for p in typed.pieces())
            texts += [name] if any(pc.any(found).as_py() for found in zeros) else []
        dtypes = {**dict.fromkeys(texts, "string"), **dtypes}
        table, ambiguous, titles = _read_table(file, label, parsing, dtypes)
    if unclear := [name for name in ambiguous if name not in dtypes]:
        raise ParseError(
            f"The numbers in {listed(unclear, 'and')} can be read two ways, as 1.250 can.",
            hint='Set `decimal="point"` or `decimal="comma"`, or make them string in `dtypes`.',
            kind="decimal",
        )
    stray_rows.warn_of_titles(titles)
    if document.format == "csv" and table.names:
        # A row of bare delimiters is a gap in a spreadsheet, not a record of nulls.
        filled = (
            piece.filter(functools.reduce(pc.or_, map(pc.is_valid, piece.columns)))
            for piece in table.pieces()
        )
        table = StoredRows(filled, table.schema)
        if table:
            _check_layout(table, file, parsing)
        if parsing.infer_types:
            stray_rows.warn_of_stray_text(p.drop_columns(list(dtypes)) for p in table.pieces())
    return table


def _read_table(
    file: IO[bytes], label: str, parsing: ResponseFields, dtypes: Mapping[str, str]
) -> tuple[StoredRows, list[str], Sequence[str]]:
    """The table, its columns whose numbers read two ways, and the titles above its header."""
    file.seek(0)
    reader, gatherer = formats.PageReader(parsing), Gatherer()
    types = Schema(parsing, dtypes, "json")
    with contextlib.closing(Spooled(types)) as spooled:
        for records in reader.read(formats.parse(file, label, parsing)).pieces():
            gatherer.add(records)
            for batch in gatherer.take():
                spooled.add(batch)
        if types.rows and (unseen := types.unseen_dtypes):
            similar = nearest(unseen[0], set(types.arrow.names).difference(unseen))
            detail = f"It has no column {unseen[0]} to give a type."
            raise ParseError(detail, hint=similar.strip(), kind="dtypes")
        table = StoredRows(spooled.batches(), types.arrow)
    if lost := types.lost_in_table():
        table.schema = types.arrow.with_metadata({REPORT: encode(lost)})
    return table, types.ambiguous, reader.layout.skipped_lines


def _has_fractions(table: pa.Table, name: str) -> bool:
    if name not in table.column_names or table[name].type != pa.float64():
        return False
    return bool(pc.any(pc.not_equal(table[name], pc.floor(table[name]))).as_py())


def _check_layout(table: StoredRows, file: IO[bytes], parsing: ResponseFields) -> None:
    if parsing.csv_header and parsing.csv_skip_rows is None:
        file.seek(0)
        head = file.read(65_536).replace(b"\0", b"")
        for number, name in enumerate(table.names, 1):
            if name == f"column_{number}" and name.encode() not in head:
                raise stray_rows.unnamed_column(number)
    first = table.take(range(min(len(table), stray_rows.ROWS_SAMPLED))).to_pylist()
    (last,) = table.take([len(table) - 1]).to_pylist()
    stray_rows.check_rows(first, last, any(map(_repeats_header, table.pieces())), parsing)


def _repeats_header(table: pa.Table) -> bool:
    echoes = (pc.equal(table[name], name) for name in table.column_names)
    is_text = all(map(pa.types.is_string, table.schema.types))
    return bool(is_text and pc.any(functools.reduce(pc.and_, echoes)).as_py())
