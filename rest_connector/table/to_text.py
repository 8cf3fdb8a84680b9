"""Whole columns as text. A missing value stays null."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()


def regrouped(
    batches: Iterable[pa.RecordBatch], *, rows: int = 32_768, size: int = 8 << 20
) -> Iterator[pa.RecordBatch]:
    """Batches of about this many rows or bytes, however the pages were cut."""
    held: list[pa.RecordBatch] = []
    held_rows = held_size = 0
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            held.append(batch.slice(start, min(rows, batch.num_rows - start)))
            held_rows += held[-1].num_rows
            held_size += held[-1].nbytes
            if held_rows >= rows or held_size >= size:
                yield pa.concat_batches(held)
                held, held_rows, held_size = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def joined(*parts: Any, separator: str = "") -> pa.Array:
    """Columns and constant texts, row by row. A null part gives a null."""
    texts = [pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, separator)]
    return pc.binary_join_element_wise(*texts)


def content(texts: pa.Array) -> bytes:
    """The values one after another, as UTF-8."""
    whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return bytes(pc.binary_join(whole, pa.scalar("", TEXT))[0].as_buffer())


def rewritten(texts: pa.Array, pattern: str, rewrite: Callable[[str], str]) -> pa.Array:
    """Passes the rare values that match `pattern` through Python."""
    picked = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not picked.true_count:
        return texts
    changed = pa.array([rewrite(text) for text in texts.filter(picked).to_pylist()], TEXT)
    return pc.replace_with_mask(texts, picked, changed)


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def spelled(column: pa.Array) -> pa.Array:
    kind = column.type
    if is_json(kind):
        return column.storage.cast(TEXT)
    if pa.types.is_floating(kind):
        return _floats(column)
    if pa.types.is_decimal(kind):
        return _decimals(column)
    if pa.types.is_timestamp(kind):
        return _timestamps(column)
    return column.cast(TEXT)


def _floats(column: pa.Array) -> pa.Array:
    """The shortest digits that give the same float. Arrow's cast would make 1.2e+10 of a price."""
    numbers = msgspec.json.encode(column.to_numpy(zero_copy_only=False).tolist())[1:-1]
    # An exponent always has its sign, since 1e21 could as well be a code.
    numbers = numbers.replace(b"e", b"e+").replace(b"e+-", b"e-")
    texts = pc.split_pattern(pa.array([numbers], TEXT), ",").flatten()[: len(column)]
    finite = pc.is_finite(column)
    return pc.if_else(finite, texts, column.cast(TEXT) if finite.false_count else texts)


def _decimals(column: pa.Array) -> pa.Array:
    """Plain digits, without the zeros that the column's other values made room for."""
    kind = column.type
    whole = pa.decimal128 if pa.types.is_decimal128(kind) else pa.decimal256
    unscaled = column.view(whole(kind.precision, 0)).cast(TEXT)
    if kind.scale <= 0:
        return pc.replace_substring_regex(unscaled, "[1-9].*", r"\0" + "0" * -kind.scale)
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), kind.scale + 1, "0")
    pointed = pc.binary_replace_slice(digits, -kind.scale, -kind.scale, ".")
    plain = pc.ascii_rtrim(pc.ascii_rtrim(pointed, "0"), ".")
    return pc.if_else(pc.starts_with(unscaled, "-"), joined("-", plain), plain)


def _timestamps(column: pa.Array) -> pa.Array:
    """ISO 8601, with a fraction only where there is one."""
    zone, unit = column.type.tz, column.type.unit
    clock = column if zone in (None, "UTC") else pc.local_timestamp(column)
    texts = pc.replace_substring(clock.view(pa.timestamp(unit)).cast(TEXT), " ", "T")
    if unit != "s":
        texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    if zone is None:
        return texts
    return joined(texts, "Z" if zone == "UTC" else pc.strftime(column, "%Ez").cast(TEXT))
