"""Takes the rows that a user passes to `write`, in blocks.

A block is a DataFrame, an Arrow table or a list of mappings. It keeps its rows as they were given,
for `failed_rows`, and converts any stretch of them to `Cells` of plain data for the encoder.
"""

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.files.stored_rows import StoredRows
from rest_connector.formats.plain_records import BareRecord, DottedRecord
from rest_connector.table.frame import REPORT, TableOrigin, origin_in, with_named_index
from rest_connector.write.serialize.values import (
    ColumnValues,
    Unsendable,
    column_of,
    is_plain,
    plain,
    plain_or_upload,
    plain_values,
    text_of,
)

Row = dict[str, Any]
Names = Collection[str] | None

_WITHOUT_VIEW = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_EXPECTED = "a DataFrame, an Arrow-compatible table, or an iterable of mappings or tables"
# Types of polars and DuckDB that reach Arrow as other values: a pointer, -1, raw bytes.
_LOST_IN_ARROW = re.compile(r"Object|(UHUGEINT|BIT|BIGNUM|VARINT|TIME WITH TIME ZONE)(\[\d*\])*")


@dataclass
class Cells:
    """Plain data: `columns` for a table, else `mappings`, each of which may lack any key."""

    size: int
    columns: dict[str, list[Any]] | None = None
    mappings: Sequence[Row] = ()
    origin: TableOrigin = field(default_factory=TableOrigin)
    # The rows whose `value` was read as a whole record.
    bare: Sequence[int] = ()

    @property
    def names(self) -> list[str]:
        if self.columns is not None:
            return list(self.columns)
        return list(dict.fromkeys(chain.from_iterable(self.mappings)))

    def column(self, name: str) -> list[Any]:
        if self.columns is None:
            return [row.get(name) for row in self.mappings]
        return self.columns.get(name) or [None] * self.size

    def rows(self) -> Iterable[Row]:
        if self.columns is None:
            return self.mappings
        if not self.columns:
            return [{} for _ in range(self.size)]
        names = self.names
        rows = zip(*self.columns.values(), strict=True)
        return (dict(zip(names, row, strict=True)) for row in rows)


class Block(ABC):
    size: int
    # None where rows are known only by their position.
    index: "pd.Index[Any] | None" = None
    # Columns that only fill placeholders, and are no part of the rows.
    unsent: Mapping[str, list[Any]] = {}

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    def arrow_columns(self) -> dict[str, ColumnValues]:
        """The columns whose cells follow from an Arrow array alone."""
        return {}

    def spans(self) -> Iterable[range]:
        """The stretches of rows that may be in memory at once."""
        return [range(self.size)]

    @abstractmethod
    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        """With `only`, other columns aren't looked at."""

    @abstractmethod
    def take(self, offsets: Sequence[int]) -> pd.DataFrame | list[Mapping[Any, Any]]:
        """These rows as they were given."""


class _TableBlock(Block):
    def __init__(self, size: int, columns: dict[str, ColumnValues], origin: TableOrigin) -> None:
        self.size, self._columns, self._origin = size, columns, origin

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def arrow_columns(self) -> dict[str, ColumnValues]:
        return {
            name: column
            for name, column in self._columns.items()
            if not (isinstance(column, list) or self._origin.from_mappings)
            and name not in self._origin.mixed_kinds
        }

    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        columns = {
            name: plain_values(name, column[start:stop], uploads)
            for name, column in self._columns.items()
            if only is None or name in only
        }
        if not self._origin.from_mappings:
            return Cells(stop - start, columns, origin=self._origin)
        rows: list[Row] = [{} for _ in range(start, stop)]
        for name, values in columns.items():
            given = self._columns[name]
            for offset, value in enumerate(values):
                if value is not None or (isinstance(given, list) and given[start + offset] is None):
                    rows[offset][name] = value
        return Cells(len(rows), mappings=rows)


class FrameBlock(_TableBlock):
    def __init__(self, frame: pd.DataFrame) -> None:
        # A copy, since a generator may change and yield one frame again.
        self._frame = frame = frame.copy(deep=False)
        self.index = frame.index
        names = _distinct_names(frame.columns)
        levels = {}
        named = {level: name for level, name in enumerate(frame.index.names) if name is not None}
        for level, name in zip(named, _distinct_names(named.values()), strict=True):
            labels = frame.index.get_level_values(level)
            if name not in names:
                levels[name] = column_of(labels)
            elif not labels.astype(object).equals(
                pd.Index(frame.iloc[:, names.index(name)]).astype(object)
            ):
                raise ConfigError(
                    f"The index and a column are both named {name!r}, and their values differ.",
                    hint="Rename one, or drop the index with reset_index(drop=True).",
                )
        columns = dict(zip(names, (column_of(series) for _, series in frame.items()), strict=True))
        super().__init__(len(frame), levels | columns, origin_in(frame.attrs))

    def take(self, offsets: Sequence[int]) -> pd.DataFrame:
        return self._frame.take(list(offsets)) if offsets else self._frame.iloc[:0]


class ArrowBlock(_TableBlock):
    def __init__(self, table: pa.Table) -> None:
        self._table = table = with_named_index(table)
        columns = dict(zip(_distinct_names(table.column_names), table.columns, strict=True))
        super().__init__(table.num_rows, columns, origin_in(table.schema.metadata))

    def take(self, offsets: Sequence[int]) -> pd.DataFrame:
        # By runs of slices, since Arrow's `take` lacks some types, such as polars' strings.
        runs: list[list[int]] = []
        for offset in offsets:
            if runs and runs[-1][1] == offset:
                runs[-1][1] += 1
            else:
                runs.append([offset, offset + 1])
        parts = [self._table[start:stop] for start, stop in runs] or [self._table[:0]]
        columns = zip(self._table.column_names, pa.concat_tables(parts).columns, strict=True)
        frame = pd.DataFrame({name: _to_pandas(column) for name, column in columns})
        if self._origin != TableOrigin():
            frame.attrs[REPORT] = msgspec.to_builtins(self._origin)
        return frame


class MappingBlock(Block):
    def __init__(self, rows: list[Mapping[Any, Any]]) -> None:
        self._rows, self.size = rows, len(rows)

    @cached_property
    def names(self) -> list[str]:
        keys = dict.fromkeys(chain.from_iterable(self._rows))
        return list(dict.fromkeys(map(_format_name, keys)))

    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        given: list[Any] = self._rows[start:stop]
        if not {DottedRecord, BareRecord} & set(map(type, given)):
            return self._cells_of(given, uploads, only)
        cells = self._cells_of(list(map(dict, given)), uploads, only)
        keys = {key: (key,) for row in given if type(row) is DottedRecord for key in row}
        cells.origin = TableOrigin(
            column_keys={k: p for k, p in keys.items() if isinstance(k, str)}
        )
        is_bare = (type(row) is BareRecord and list(row) == ["value"] for row in given)
        cells.bare = list(compress(range(len(given)), is_bare))
        return cells

    def _cells_of(self, given: list[Any], uploads: bool, only: Names) -> Cells:
        if only is not None:
            given = [{k: v for k, v in row.items() if _format_name(k) in only} for row in given]
        if not uploads and is_plain(given):
            return Cells(len(given), mappings=given)
        convert = plain_or_upload if uploads else plain
        rows: list[Row] = []
        for mapping in given:
            row: Row = {}
            for key, value in mapping.items():
                name = _format_name(key)
                try:
                    if name in row:
                        raise Unsendable("is there twice")
                    row[name] = convert(value)
                except Unsendable as problem:
                    raise problem.at(len(rows), name) from None
            rows.append(row)
        return Cells(len(rows), mappings=rows)

    def take(self, offsets: Sequence[int]) -> list[Mapping[Any, Any]]:
        return [self._rows[offset] for offset in offsets]


class StoredBlock(Block):
    """Loads only the rows that are asked for."""

    def __init__(self, rows: StoredRows) -> None:
        self._rows, self.size = rows, len(rows)

    @cached_property
    def names(self) -> list[str]:
        is_table = self._rows.schema is not None
        return ArrowBlock(self._rows.take([])).names if is_table else self._rows.names

    def spans(self) -> Iterable[range]:
        return self._rows.spans()

    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        rows = self._rows.take(range(start, stop))
        block = MappingBlock(rows) if isinstance(rows, list) else ArrowBlock(rows)
        return block.cells(0, stop - start, uploads, only)

    def take(self, offsets: Sequence[int]) -> pd.DataFrame:
        """No columns: after an early stop these are most of the file, and its owner has them."""
        return pd.DataFrame(index=pd.RangeIndex(len(offsets)))


def _to_pandas(column: pa.ChunkedArray) -> Any:
    kind = _without_views(column.type)
    return pd.arrays.ArrowExtensionArray(column if kind == column.type else column.cast(kind))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """pandas has few operations for the view types that polars gives."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type))
    return _WITHOUT_VIEW.get(kind, kind)


def _format_name(label: Any) -> str:
    try:
        levels = label if isinstance(label, tuple) else (label,)
        return ".".join(filter(None, (text_of(plain(level)) for level in levels)))
    except Unsendable as problem:
        raise problem.to_error(f"The column name {label!r}") from None


def _distinct_names(labels: Iterable[Any]) -> list[str]:
    names = list(map(_format_name, labels))
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ConfigError(f"Two columns are named {name!r}.", hint="Rename or drop one of them.")
    return names


def blocks_of(rows: Any, group: Callable[[], int]) -> list[Block] | Iterator[Block]:
    """A list, unless the rows are lazy: then `group` says how many mappings to draw next."""
    if not isinstance(rows, pa.RecordBatchReader) and (table := _table_block(rows)):
        return [table]
    if isinstance(rows, Mapping | pd.Series):
        raise ConfigError(f"rows must be {_EXPECTED}.", hint="Put a single row in a list.")
    if isinstance(rows, str | bytes | os.PathLike) or not isinstance(rows, Iterable):
        raise ConfigError(f"rows must be {_EXPECTED}, not {type(rows).__name__}.")
    if isinstance(rows, Collection):
        return list(_split_blocks(rows, rows.__len__, _copy))
    return _split_blocks(rows, group, _snapshot)


def _split_blocks(
    items: Iterable[Any], group: Callable[[], int], copy: Callable[[Any], Any]
) -> Iterator[Block]:
    mappings: list[Mapping[Any, Any]] = []
    size = group()
    try:
        for number, item in enumerate(items, 1):
            table = None
            if isinstance(item, Mapping):
                mappings.append(copy(item))
            elif not (table := _table_block(item)):
                kind = type(item).__name__
                raise ConfigError(f"rows must be {_EXPECTED}, but item {number:,} is a {kind}.")
            if mappings and (table or len(mappings) >= size):
                full, mappings = mappings, []
                yield MappingBlock(full)
                size = group()
            if table:
                yield table
    except (Exception, KeyboardInterrupt) as problem:
        # An iterator can't give these rows again, so the result must have them.
        vars(problem)["_drawn"] = MappingBlock(mappings)
        raise
    if mappings:
        yield MappingBlock(mappings)


def _copy(row: Mapping[Any, Any]) -> dict[Any, Any]:
    return type(row)(row) if isinstance(row, DottedRecord | BareRecord) else dict(row)


def _snapshot(row: Mapping[Any, Any]) -> Any:
    """A generator may change a row, or a list inside it, and yield it again."""
    try:
        copy = _copy(row)
        copy.update(_deep_copy(copy))
        return copy
    except RecursionError:  # It holds itself, and is refused when it is encoded.
        return dict(row)


def _deep_copy(node: dict[Any, Any] | list[Any]) -> Any:
    copy = node.copy()
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        if type(item) in (dict, list):
            copy[key] = _deep_copy(item)
    return copy


def drawn_before(problem: BaseException) -> Block | None:
    """The rows of the unfinished block, from an iterator that then raised `problem`."""
    block: Block | None = vars(problem).pop("_drawn", None)
    return block


def _table_block(rows: Any) -> Block | None:
    if isinstance(rows, Block):
        return rows
    if isinstance(rows, StoredRows):
        return StoredBlock(rows)
    if isinstance(rows, pd.DataFrame):
        return FrameBlock(rows)
    is_arrow = hasattr(rows, "__arrow_c_stream__") or hasattr(rows, "__arrow_c_array__")
    if not is_arrow or isinstance(rows, pd.Series):
        return None
    for name, kind in zip(getattr(rows, "columns", ()), getattr(rows, "dtypes", ()), strict=False):
        if _LOST_IN_ARROW.fullmatch(str(kind)):
            raise ConfigError(
                f"The column {name!r} is of type {kind}, whose values Arrow would alter.",
                hint="Cast it to text or a number.",
            )
    try:
        table = pa.table(rows)
    except Exception as problem:  # Each library that makes tables has its own errors.
        raise ConfigError(f"rows can't be read as an Arrow table: {problem}") from None
    return ArrowBlock(table)
