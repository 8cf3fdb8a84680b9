"""Sorts what `write` was given into blocks: all at hand, or drawn as they are needed."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.write.serialize.blocks import ArrowBlock, Block, FrameBlock, MappingBlock

_EXPECTED = "a DataFrame, an Arrow-compatible table, or an iterable of mappings or tables"
# Types of polars and DuckDB that reach Arrow as other values: an address in memory, -1, raw bytes.
_LOST_IN_ARROW = re.compile(r"Object|(UHUGEINT|BIT|BIGNUM|VARINT|TIME WITH TIME ZONE)(\[\d*\])*")


@dataclass(frozen=True)
class Source:
    """`total` is known, and `blocks` is a list, unless the rows are lazy."""

    blocks: Iterable[Block]
    total: int | None


def source_of(rows: Any, group: int) -> Source:
    """Lazy mappings are drawn `group` at a time, so that no more is drawn than a request needs."""
    if not isinstance(rows, pa.RecordBatchReader) and (table := _table_block(rows)):
        return Source([table], table.size)
    if isinstance(rows, Mapping | pd.Series):
        raise ConfigError(f"rows must be {_EXPECTED}. Put a single row in a list.")
    if isinstance(rows, str | bytes | os.PathLike) or not isinstance(rows, Iterable):
        raise ConfigError(f"rows must be {_EXPECTED}, not {type(rows).__name__}.")
    if isinstance(rows, Collection):
        blocks = list(_blocks(rows, len(rows), dict))
        return Source(blocks, sum(block.size for block in blocks))
    return Source(_blocks(rows, group, _snapshot), None)


def _blocks(items: Iterable[Any], group: int, copy: Callable[[Any], Any]) -> Iterator[Block]:
    mappings: list[Mapping[Any, Any]] = []
    try:
        for number, item in enumerate(items, 1):
            table = None
            if isinstance(item, Mapping):
                mappings.append(copy(item))
            elif not (table := _table_block(item)):
                kind = type(item).__name__
                raise ConfigError(f"rows must be {_EXPECTED}, but item {number:,} is a {kind}.")
            if mappings and (table or len(mappings) == group):
                full, mappings = mappings, []
                yield MappingBlock(full)
            if table:
                yield table
    except (Exception, KeyboardInterrupt) as problem:
        # Rows that were drawn can't be drawn again, so the report must have them.
        vars(problem)["_drawn"] = MappingBlock(mappings)
        raise
    if mappings:
        yield MappingBlock(mappings)


def _snapshot(row: Mapping[Any, Any]) -> Any:
    """A generator may change a row, or a list inside it, and yield it again."""
    try:
        return _copied(dict(row))
    except RecursionError:  # It holds itself, and is refused when it is encoded.
        return dict(row)


def _copied(node: dict[Any, Any] | list[Any]) -> Any:
    copy = node.copy()
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        if type(item) in (dict, list):
            copy[key] = _copied(item)
    return copy


def drawn_before(problem: BaseException) -> Block | None:
    """The rows that a lazy source gave, short of a block, before it raised `problem`."""
    block: Block | None = vars(problem).pop("_drawn", None)
    return block


def _table_block(rows: Any) -> Block | None:
    if isinstance(rows, pd.DataFrame):
        return FrameBlock(rows)
    if isinstance(rows, pd.Series):
        return None
    if not (hasattr(rows, "__arrow_c_stream__") or hasattr(rows, "__arrow_c_array__")):
        return None
    for name, kind in zip(getattr(rows, "columns", ()), getattr(rows, "dtypes", ()), strict=False):
        if _LOST_IN_ARROW.fullmatch(str(kind)):
            raise ConfigError(
                f"The column {name!r} is of type {kind}, whose values Arrow would alter. "
                "Cast it to text or a number."
            )
    try:
        table = pa.table(rows)
    except Exception as problem:  # Each library that makes tables has its own errors.
        raise ConfigError(f"rows can't be read as an Arrow table: {problem}") from None
    return ArrowBlock(table)
