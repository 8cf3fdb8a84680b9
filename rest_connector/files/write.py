"""CSV and JSON Lines, in UTF-8 with line feeds."""

import json
from collections.abc import Callable, Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rest_connector.errors import ConfigError
from rest_connector.messages import printable
from rest_connector.table import to_text
from rest_connector.table.to_text import regrouped

# Readers trim bare spaces, and take a leading U+FEFF for a byte-order mark.
_NEEDS_QUOTES = r'[",;\t\r\n]|^$|^[ \x{feff}]| $'
# Legal inside a JSON string, but many readers split lines at them.
_LINE_BREAKS = r"[\x{85}\x{2028}\x{2029}]"
_LINE_BREAK_ESCAPES = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def write_csv(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """A missing value is an empty cell, and an empty text is `""`."""
    if not schema.names:
        return
    write = _writer(file, printable)
    write(",".join(_quoted(pa.array(schema.names, to_text.TEXT)).to_pylist()).encode() + b"\n")
    # Alone in its line, an empty cell would be a blank line, which readers skip.
    missing = '""' if len(schema.names) == 1 else ""
    for batch in to_text.regrouped(batches):
        columns = [_csv_cells(column).fill_null(missing) for column in batch.columns]
        columns[-1] = to_text.joined(columns[-1], "\n")
        write(to_text.content(to_text.joined(*columns, separator=",")))


def write_jsonl(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """An object for each row, with a key for every column."""
    write = _writer(file, _printable_json)
    keys = [
        json.dumps(name, ensure_ascii=False).translate(_LINE_BREAK_ESCAPES) for name in schema.names
    ]
    if not keys:
        for batch in batches:
            write(b"{}\n" * batch.num_rows)
        return
    for batch in to_text.regrouped(
        batches, rows=max(1, min(32_768, (8 << 20) // len("".join(keys))))
    ):
        parts: list[object] = []
        for key, column in zip(keys, batch.columns, strict=True):
            parts += [f"{',' if parts else '{'}{key}:", _json_values(column).fill_null("null")]
        write(to_text.content(to_text.joined(*parts, "}\n")))


def _csv_cells(column: pa.Array) -> pa.Array:
    texts = to_text.spelled(column)
    plain = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
    return texts if plain else _quoted(texts)


def _quoted(texts: pa.Array) -> pa.Array:
    needed = pc.match_substring_regex(texts, _NEEDS_QUOTES)
    if not needed.true_count:
        return texts
    return pc.if_else(
        needed, to_text.joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts
    )


def _json_values(column: pa.Array) -> pa.Array:
    kind, texts = column.type, to_text.spelled(column)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return texts
    if pa.types.is_floating(kind):
        # JSON has no number for infinity.
        return pc.if_else(pc.is_finite(column), texts, to_text.joined('"', texts, '"'))
    if not to_text.is_json(kind):
        escaped = to_text.rewritten(
            texts, r'["\\\x00-\x1f]', lambda text: json.dumps(text, ensure_ascii=False)[1:-1]
        )
        texts = to_text.joined('"', escaped, '"')
    return to_text.rewritten(texts, _LINE_BREAKS, lambda text: text.translate(_LINE_BREAK_ESCAPES))


def _writer(file: IO[bytes], spell_out: Callable[[str], str]) -> Callable[[bytes], object]:
    """Control characters go to a file or pipe as they are, and never to a terminal."""
    if not file.isatty():
        return file.write
    return lambda data: file.write("\n".join(map(spell_out, data.decode().split("\n"))).encode())


def _printable_json(line: str) -> str:
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line).replace(
        "\x7f", r"\u007f"
    )


_NULLABLE = {pa.int64(): "Int64", pa.bool_(): "boolean"}


def write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    try:
        with pq.ParquetWriter(file, _noted_for_pandas(schema), compression="zstd") as writer:
            for batch in regrouped(batches, rows=131_072, size=32 << 20):
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise ConfigError(
            f"Parquet can't hold these rows: {printable(str(error))}. Write .jsonl, or keep the "
            'column as text with dtypes "json".'
        ) from None


def _noted_for_pandas(schema: pa.Schema) -> pa.Schema:
    """Without this note, pandas reads integers beside a null as floats, and rounds large ones."""
    columns = {f.name: pd.Series(dtype=_NULLABLE[f.type]) for f in schema if f.type in _NULLABLE}
    return schema.with_metadata(pa.Schema.from_pandas(pd.DataFrame(columns), False).metadata)
