"""The arguments of a read, checked before its first request."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from rest_connector.detect.facts import whole_number
from rest_connector.errors import ConfigError, marked, setting
from rest_connector.files.stored_list import StoredList
from rest_connector.messages import listed, nearest
from rest_connector.params import Pairs, format_value
from rest_connector.progress import OnProgress
from rest_connector.progress_bar import Reporter
from rest_connector.table import parse_dtypes
from rest_connector.table.shaping import Shaping

_WINDOW_HINTS = {
    "mark": "Pass `start`, or `for_each` with that column.",
    "until": "Pass `start` or `until`, or `for_each` with that column.",
    "until_inclusive": "Pass `start` or `until`, or `for_each` with that column.",
}


class ReadArguments(TypedDict, total=False):
    params: str | Mapping[str, Any] | Sequence[Any] | None
    limit: int | None
    for_each: Any
    dtypes: Mapping[str, Any] | None
    explode: str | Sequence[str] | None
    transform: Callable[[dict[str, Any]], Any] | None
    pivot: str | Sequence[str] | Mapping[str, str | None] | None
    parse_dates: bool | None
    select: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    rename: Mapping[str, str] | None
    column_names: str | None
    start: Any
    until: Any
    window: Any
    progress: OnProgress | bool | None
    # From a pipeline's defaults: the names in other arguments that this read's records may lack.
    optional_names: Sequence[str]


class RecordArguments(TypedDict, total=False):
    """Those of a read that need no columns."""

    params: str | Mapping[str, Any] | Sequence[Any] | None
    limit: int | None
    for_each: Any
    transform: Callable[[dict[str, Any]], Any] | None
    start: Any
    until: Any
    window: Any
    progress: OnProgress | bool | None


def check_record_arguments(arguments: Mapping[str, Any]) -> None:
    known = RecordArguments.__annotations__
    for name in (name for name in arguments if name not in known):
        if name in ReadArguments.__annotations__:
            detail = f"records() has no columns, so it doesn't take {name}."
            raise ConfigError(detail, hint="Use read(), or change each record with `transform`.")
        hint = nearest(name, known).strip() or "A field is changed with replace()."
        raise ConfigError(f"records() takes {listed(known, 'and')}, not {name}.", hint=hint)


class ReadOptions:
    def __init__(self, arguments: ReadArguments) -> None:
        known = ReadArguments.__annotations__
        for name in arguments.keys() - known.keys():
            hint = nearest(name, known).strip() or "A field is changed with replace()."
            raise ConfigError(f"A read takes {listed(known, 'and')}, not {name}.", hint=hint)
        given = arguments.get("limit")
        if (limit := whole_number(given)) is None and given is not None:
            raise ConfigError("limit must be a whole number, 0 or more.")
        explode = arguments.get("explode") or []
        names = [explode] if isinstance(explode, str) else explode
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise ConfigError(marked("`explode` must be a column's name, or a list of them."))
        self.limit, self.explode = limit, list(names)
        self.progress = Reporter(arguments.get("progress"), "Reading")
        self.dtypes = parse_dtypes(arguments.get("dtypes") or {})
        self.shaping = Shaping(arguments)


class Parent(NamedTuple):
    """`row` fills the request, and its records get `columns`.

    A `mark` takes the place of the read's own mark or start, and `params` then of its query.
    """

    row: Mapping[str, Any] | str
    columns: Mapping[str, Any] | None = None
    mark: Any = None
    params: Pairs = ()


class ParentRows(Sequence[Any]):
    """A for_each that is checked already, and may be too long to hold in memory."""

    # What a message calls one of them.
    label = "for_each row"

    @abstractmethod
    def parent(self, number: int) -> Parent: ...

    def __getitem__(self, number: Any) -> Any:
        return self.parent(number).row


def kept_rows(for_each: Any, columns: Sequence[str]) -> Sequence[Any]:
    """for_each may be an iterator, which can be looked at only once."""
    is_kept = isinstance(for_each, ParentRows | StoredList)
    return for_each if is_kept else list(table_rows(for_each, columns))


def parent_rows(for_each: Any, columns: Sequence[str]) -> Sequence[Mapping[str, Any] | str]:
    """Each row as the values of `columns`, or as a URL. Without for_each, one empty row."""
    if isinstance(for_each, ParentRows):
        return for_each
    if for_each is not None:
        rows = (_parent(row, columns, n) for n, row in enumerate(table_rows(for_each, columns), 1))
        return StoredList(rows) if isinstance(for_each, StoredList) else list(rows)
    if columns:
        detail = f"Nothing fills {{{{{columns[0]}}}}}."
        hint = _WINDOW_HINTS.get(columns[0], "Pass `for_each`, with that column.")
        if columns[0] in ("page", "offset", "cursor"):
            hint += f" For the position, set {setting('pagination', columns[0])}."
        raise ConfigError(detail, hint=hint)
    return [{}]


def _parent(row: Any, columns: Sequence[str], number: int) -> Mapping[str, Any] | str:
    if not isinstance(row, Mapping):
        if len(columns) == 1:
            return {columns[0]: _plain(row)}
        if isinstance(row, str) and not columns:
            return row
        wanted = f"a mapping of {listed(columns, 'and')}" if columns else "a URL"
        raise ConfigError(marked("`for_each` row {:,} must be {}.", number, wanted))
    if not columns:
        hint = "Put {{column}} in `resource_path`, `query_params` or `body`."
        raise ConfigError(marked("`for_each` has nothing to fill."), hint=hint)
    if missing := [name for name in columns if name not in row]:
        hint = nearest(missing[0], map(str, row)).strip()
        raise ConfigError(
            marked("`for_each` row {:,} has no column {}.", number, missing[0]), hint=hint
        )
    return {name: _plain(row[name]) for name in columns}


def table_rows(table: Any, columns: Sequence[str]) -> Iterator[Any]:
    """The rows of for_each as they were given. `columns` may be levels of an index."""
    if isinstance(table, pd.DataFrame):
        named = [name for name in table.index.names if name in columns and name not in table]
        table = table.reset_index(named) if named else table
        if repeated := [name for name in columns if list(table.columns).count(name) > 1]:
            raise ConfigError(marked("`for_each` has two columns named {}.", repeated[0]))
        # Column by column, since a row of mixed types would round large integers.
        values = {name: column.tolist() for name, column in table.items()}
        for row in zip(*values.values(), strict=True):
            yield dict(zip(values, row, strict=True))
    elif isinstance(table, StoredList):
        yield from table
    elif isinstance(table, np.ndarray | pd.Series | pd.Index) and table.ndim == 1:
        yield from pd.Series(table).tolist()
    elif hasattr(table, "__arrow_c_stream__") or isinstance(table, pa.Array):
        yield from pa.chunked_array(table).to_pylist()
    elif isinstance(table, Iterable) and not isinstance(table, str | bytes | Mapping):
        for item in table:
            is_arrow = hasattr(item, "__arrow_c_stream__") and hasattr(item, "columns")
            is_table = is_arrow or isinstance(item, pd.DataFrame)
            yield from table_rows(item, columns) if is_table else [item]
    else:
        raise ConfigError("for_each must be a table, a list of mappings or a list of URLs.")


def _plain(value: Any) -> Any:
    """As JSON data, which is how a value fills a body and how it becomes a column."""
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if pd.isna(value):
        return None
    if isinstance(value, bytes):
        raise ConfigError("for_each can't take bytes.", hint="Decode them first.")
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        return value.item()
    return value if isinstance(value, str | int | float | Decimal) else format_value(value)
