"""Writes tables as CSV, JSON Lines and Parquet. Text is UTF-8, with line feeds."""

import functools
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.exact_json import NEEDS_ESCAPE, encode
from rest_connector.messages import printable
from rest_connector.table.frame import REPORT
from rest_connector.table.to_text import TEXT, format_column, join_rows, rewrite_matches, to_bytes

# Readers trim bare spaces, and take a leading U+FEFF for a byte-order mark.
_NEEDS_QUOTES = r'[",;\t\r\n]|^$|^[ \x{feff}]| $'
# Legal inside a JSON string, but many readers split lines at them.
_LINE_BREAKS = r"[\x{85}\x{2028}\x{2029}]"
_LINE_BREAK_ESCAPES = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_NULLABLE = {pa.int64(): "Int64", pa.bool_(): "boolean"}


def write_csv(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """A missing value is an empty cell, and an empty text is `""`."""
    if not schema.names:
        return
    write = _writer(file, printable)
    write(to_bytes(join_csv([quote_csv(pa.array([name], TEXT)) for name in schema.names])))
    for batch in rebatch(batches):
        write(to_bytes(join_csv([_csv_cells(column) for column in batch.columns])))


def quote_csv(texts: pa.Array, pattern: str = _NEEDS_QUOTES) -> pa.Array:
    """Quotes the texts that match `pattern`."""
    needed = pc.match_substring_regex(texts, pattern)
    if not needed.true_count:
        return texts
    return pc.if_else(needed, join_rows('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def join_csv(columns: list[pa.Array], delimiter: str = ",", newline: str = "\n") -> pa.Array:
    """A line for each row, from cells that are already quoted. Request bodies use this too."""
    *others, last = columns
    if not others:  # A lone empty cell would be a blank line, which readers skip.
        last = pc.if_else(pc.equal(last, ""), pa.scalar('""', TEXT), last)
    return join_rows(*others, join_rows(last, newline), separator=delimiter)


def write_jsonl(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """An object for each row, with a key for every column."""
    write = _writer(file, _printable_json)
    keys = [encode(name).decode().translate(_LINE_BREAK_ESCAPES) for name in schema.names]
    if not keys:
        for batch in batches:
            write(b"{}\n" * batch.num_rows)
        return
    for batch in rebatch(batches, rows=max(1, min(32_768, (8 << 20) // len("".join(keys))))):
        parts: list[object] = []
        for key, column in zip(keys, batch.columns, strict=True):
            parts += [f"{',' if parts else '{'}{key}:", _json_values(column).fill_null("null")]
        write(to_bytes(join_rows(*parts, "}\n")))


def write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """A batch may leave out columns in which it has no value."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetWriter(file, _add_pandas_metadata(schema), compression="zstd") as writer:
            for group in _groups(batches, 131_072, 32 << 20, pa.RecordBatch.get_total_buffer_size):
                writer.write_table(_padded(group, schema))
    except MemoryError:
        raise
    except pa.ArrowException as error:
        detail = f"Parquet can't hold these rows: {printable(str(error))}."
        hint = 'Write .jsonl, or keep the column as text with `dtypes` "json".'
        raise ConfigError(detail, hint=hint) from None


def _padded(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """One chunk of nulls fills each gap in a column, however many batches it spans."""
    rows, start = sum(map(len, batches)), 0
    nulls = functools.cache(lambda kind: pa.nulls(rows, kind))
    chunks: dict[str, list[pa.Array]] = defaultdict(list)
    ends: Counter[str] = Counter()
    for batch in batches:
        for name, cells in zip(batch.column_names, batch.columns, strict=True):
            if gap := start - ends[name]:
                chunks[name].append(nulls(cells.type)[:gap])
            chunks[name].append(cells)
            ends[name] = start + len(batch)
        start += len(batch)
    columns = [
        pa.chunked_array([*chunks.pop(f.name, ()), nulls(f.type)[ends[f.name] :]]) for f in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def rebatch(
    batches: Iterable[pa.RecordBatch], *, rows: int = 32_768, size: int = 8 << 20
) -> Iterator[pa.RecordBatch]:
    """Batches of about this many rows or bytes, however the pages were cut."""
    return map(pa.concat_batches, _groups(batches, rows, size, lambda batch: batch.nbytes))


def _groups(
    batches: Iterable[pa.RecordBatch],
    rows: int,
    size: int,
    size_of: Callable[[pa.RecordBatch], int],
) -> Iterator[list[pa.RecordBatch]]:
    held: list[pa.RecordBatch] = []
    held_rows = held_size = 0
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            held.append(batch.slice(start, min(rows, batch.num_rows - start)))
            held_rows += held[-1].num_rows
            held_size += size_of(held[-1])
            if held_rows >= rows or held_size >= size:
                yield held
                held, held_rows, held_size = [], 0, 0
    if held:
        yield held


def _csv_cells(column: pa.Array) -> pa.Array:
    texts = format_column(column)
    plain = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
    return (texts if plain else quote_csv(texts)).fill_null("")


def _json_values(column: pa.Array) -> pa.Array:
    kind, texts = column.type, format_column(column)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return texts
    if pa.types.is_floating(kind):
        # JSON has no number for infinity.
        return pc.if_else(pc.is_finite(column), texts, join_rows('"', texts, '"'))
    if not isinstance(kind, pa.JsonType):
        escaped = rewrite_matches(texts, NEEDS_ESCAPE.pattern, lambda t: encode(t)[1:-1].decode())
        texts = join_rows('"', escaped, '"')
    return rewrite_matches(texts, _LINE_BREAKS, lambda text: text.translate(_LINE_BREAK_ESCAPES))


def _writer(file: IO[bytes], escape: Callable[[str], str]) -> Callable[[bytes], object]:
    """Control characters go to a file or pipe as they are, and never to a terminal."""
    if not file.isatty():
        return file.write
    return lambda data: file.write("\n".join(map(escape, data.decode().split("\n"))).encode())


def _printable_json(line: str) -> str:
    escaped = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)
    return escaped.replace("\x7f", r"\u007f")


def _add_pandas_metadata(schema: pa.Schema) -> pa.Schema:
    """Without it, pandas reads integers beside a null as floats, and rounds large ones."""
    # pyarrow is slow to describe a column, so it describes one of each type.
    samples = pd.DataFrame({dtype: pd.Series(dtype=dtype) for dtype in _NULLABLE.values()})
    notes = pa.Schema.from_pandas(samples, False).pandas_metadata
    by_type = dict(zip(_NULLABLE, notes["columns"], strict=True))
    notes["columns"] = [
        by_type[f.type] | {"name": f.name, "field_name": f.name}
        for f in schema
        if f.type in by_type
    ]
    metadata = {"pandas": json.dumps(notes)}
    origin = (schema.metadata or {}).get(REPORT.encode())
    return schema.with_metadata(metadata | ({REPORT: origin} if origin else {}))
