"""Decides which columns a read has, and their names: dotted paths, made distinct if they clash."""

import functools
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.formats import RecordFormat
from rest_connector.formats.xml_values import ANCESTOR, TEXT
from rest_connector.paths.xml_path import local_name
from rest_connector.table.batch import (
    JSON,
    Batch,
    Key,
    RowNumber,
    encode_cells,
    texts_of,
    values_of,
)
from rest_connector.table.dates import MaybeDates
from rest_connector.table.dtypes import DtypeColumn
from rest_connector.table.infer_json import (
    JsonColumn,
    Lists,
    as_lists,
    items_of,
    list_array,
    struct_array,
)
from rest_connector.table.infer_text import TextColumn

# Each observes every cell of a column, and then converts them to its `type`.
ColumnType = DtypeColumn | JsonColumn | TextColumn | MaybeDates
# A record's column by its path, or a for_each column by its name.
# Starts the key of a parent's column that has its name as it is, with no prefix.
AS_NAMED = "\0"
ColumnKey = Key | str
Types = dict[Key, pa.DataType]


@dataclass
class Columns:
    """The columns of JSON or CSV. `clean` makes missing the cells that stand for no value."""

    new_column: Callable[[Key], ColumnType]
    clean: Callable[[pa.Array], pa.Array]
    lists: Lists

    def __post_init__(self) -> None:
        self._columns: dict[Key, ColumnType] = {}
        self._places: dict[Key, int] = {}
        # Each object's path, and the first key below it.
        self._objects: dict[Key, Key] = {}

    def observe(self, batch: Batch, first_row: RowNumber) -> None:
        for key, cells in batch.columns.items():
            if key not in self._columns:
                self._columns[key] = self.new_column(key)
                self._places[key] = len(self._places)
                for end in range(1, len(key)):
                    self._objects.setdefault(key[:end], key)
            cells = self.clean(cells)
            if not self._has_parsed(batch, key, cells):
                self._columns[key].observe(cells, first_row)

    def _has_parsed(self, batch: Batch, key: Key, cells: pa.Array) -> bool:
        """Whether the batch has these cells as lists of the column's type already."""
        if key not in batch.parsed or cells is not batch.columns[key]:
            return False
        column = self._columns[key]
        return isinstance(column, JsonColumn) and column.type == batch.parsed[key].type

    def type_at(self, key: Key) -> ColumnType:
        column = self._columns[key]
        return column.plain if isinstance(column, MaybeDates) else column

    def types(self, keys: Set[Key] | None = None) -> Types:
        """In order of first appearance. An object that is sometimes null has no column itself.

        With `keys`, only the columns that cells at those keys fill.
        """
        wanted = self._columns if keys is None else self._in_order(self._with_fields(keys))
        return {key: self._columns[key].type for key in wanted if not self._is_only_object(key)}

    def _is_only_object(self, key: Key) -> bool:
        if key not in self._objects:
            return False
        if isinstance(plain := self.type_at(key), JsonColumn):
            plain.has_children = True
        return self._columns[key].is_empty

    def _with_fields(self, keys: Set[Key]) -> set[Key]:
        """An object with no field here keeps its first, or a write would leave it out."""
        found, filled = set(keys), {key[:end] for key in keys for end in range(1, len(key))}
        for key in keys - filled:
            while key in self._objects and (key not in self._columns or self._is_only_object(key)):
                found.add(key := self._objects[key])
        return found

    def _in_order(self, keys: Set[Key]) -> list[Key]:
        return sorted((key for key in keys if key in self._places), key=self._places.__getitem__)

    def convert(
        self, batch: Batch, types: Types, first_row: RowNumber
    ) -> Iterator[tuple[Key, pa.Array]]:
        for key, cells in batch.columns.items():
            if key not in types:
                continue
            if self._has_parsed(batch, key, cells := self.clean(cells)):
                yield key, batch.parsed[key]
            else:
                yield key, self._columns[key].convert(cells, types[key], first_row)


class _Element:
    """An element or attribute at one path: the type of its text, and what it holds."""

    def __init__(self, key: Key, text: ColumnType) -> None:
        self.key, self.text = key, text
        self.whole = isinstance(text, DtypeColumn) and text.dtype == "json"
        self.children: dict[str, _Element] = {}
        self.repeated = False
        # The first row that has it, and a serial number that orders those of one row.
        self.first_seen = (sys.maxsize, 0)


class XmlColumns(Columns):
    """XML marks no lists, so a child that one record repeats is a list in every batch."""

    def __post_init__(self) -> None:
        self._root = _Element((), TextColumn([]))
        self._elements: dict[Key, _Element] = {}
        self._places = {}
        self._repeated: set[Key] = set()
        self._rows = 0
        self._serial = itertools.count()

    def observe(self, batch: Batch, first_row: RowNumber) -> None:
        for key, cells in batch.columns.items():
            element = self._elements[key] = self._elements.get(key) or self._element_at(key)
            self._places.setdefault(key, len(self._places))
            if element.first_seen[0] >= self._rows and cells.null_count < len(cells):
                row = self._rows + pc.index(cells.is_valid(), True).as_py()
                for step in itertools.accumulate(element.key, self._child, initial=self._root):
                    self._note_row(step, row)
            if cells.type == JSON and not element.whole:
                self._observe_values(element, list(enumerate(values_of(cells), self._rows)))
            else:
                element.text.observe(self.clean(cells), first_row)
        self._rows += batch.rows

    def types(self, keys: Set[Key] | None = None) -> Types:
        types = {}
        wanted: Iterable[Key] = self._elements
        if keys is not None:
            # A record without a repeated element has an empty list, so every batch fills those.
            wanted = self._in_order({*keys, *((*key, TEXT) for key in keys), *self._repeated})
        for element in dict.fromkeys(map(self._column_of, wanted)):
            if element.repeated:
                as_arrow = self.lists == "arrow"
                types[element.key] = self._build(element, [], True).type if as_arrow else JSON
            elif not (element.children and element.text.is_empty):
                types[element.key] = element.text.type
        return types

    def convert(
        self, batch: Batch, types: Types, first_row: RowNumber
    ) -> Iterator[tuple[Key, pa.Array]]:
        parts: dict[_Element, dict[Key, pa.Array]] = defaultdict(dict)
        for key, cells in batch.columns.items():
            parts[self._column_of(key)][key] = cells
        for key, to in types.items():
            element = self._element_at(key)
            if element.repeated:
                lists = self._build(element, unflatten(key, parts[element], batch.rows), True)
                yield key, encode_cells(lists.to_pylist()) if to == JSON else lists
            elif element in parts:
                cells = [c if element.whole else texts_of(c) for c in parts[element].values()]
                texts = self.clean(cells[0] if len(cells) == 1 else pc.coalesce(*cells))
                yield key, element.text.convert(texts, to, first_row)

    def _element_at(self, key: Key) -> _Element:
        """Below the record, an element's #text is the element's own column."""
        path = key[:-1] if len(key) > 1 and key[-1] == TEXT else key
        return functools.reduce(self._child, path, self._root)

    def _child(self, parent: _Element, name: str) -> _Element:
        if name not in parent.children:
            key = (*parent.key, name)
            parent.children[name] = _Element(key, self.new_column(key))
        return parent.children[name]

    def _column_of(self, key: Key) -> _Element:
        """The outermost repeated element on the path, else the path's own."""
        element = self._root
        for name in self._elements[key].key:
            if (element := element.children[name]).repeated:
                break
        return element

    def _note_row(self, element: _Element, row: int) -> None:
        """A batch is observed by column, so its elements aren't met in the order of the rows."""
        element.first_seen = min(element.first_seen, (row, next(self._serial)))

    def _observe_values(self, element: _Element, by_row: list[tuple[int, Any]]) -> None:
        values = [value for _, value in by_row]
        element.repeated |= any(type(value) is list for value in values)
        if element.repeated:
            self._repeated.add(element.key)
        lists = as_lists(values)
        element.text.observe(self.clean(_own_texts(list(items_of(lists)))), None)
        by_name = defaultdict(list)
        for (row, _), items in zip(by_row, lists, strict=True):
            for item in items or ():
                for name, value in item.items() if type(item) is dict else ():
                    by_name[name].append((row, value))
        by_name.pop(TEXT, None)
        for name, inner in by_name.items():
            child = self._child(element, name)
            self._note_row(child, inner[0][0])
            self._observe_values(child, inner)

    def _build(self, element: _Element, values: list[Any], as_list: bool) -> pa.Array:
        if as_list:
            lists = as_lists(values)
            return list_array(lists, self._build(element, list(items_of(lists)), False))
        text = element.text.convert(self.clean(_own_texts(values)), element.text.type, None)
        if not element.children:
            return text
        fields = {}
        children = sorted(element.children.items(), key=lambda pair: pair[1].first_seen)
        local_names = [local_name(name) for name, _ in children]
        for (name, child), local in zip(children, local_names, strict=True):
            shown = name if local_names.count(local) > 1 else local
            inner = [value.get(name) if type(value) is dict else None for value in values]
            fields[shown] = self._build(child, inner, child.repeated)
        if not element.text.is_empty:
            fields[TEXT] = text
        return struct_array(fields, [not value for value in values])


def unflatten(key: Key, parts: dict[Key, pa.Array], rows: int) -> list[Any]:
    """Puts the columns at and below `key` back together: a list, one item or None for each row."""
    values: list[Any] = [None] * rows
    for path, cells in parts.items():
        steps = path[len(key) :]
        for row, value in enumerate(values_of(cells)):
            if value is not None and not steps:
                values[row] = value
            elif value is not None:
                node = values[row] = values[row] or {}
                for step in steps[:-1]:
                    node = node.setdefault(step, {})
                node[steps[-1]] = value
    return values


def _own_texts(items: list[Any]) -> pa.Array:
    return pa.array([item.get(TEXT) if type(item) is dict else item for item in items], pa.string())


def usual_name(column: ColumnKey, source: RecordFormat) -> str:
    """A column's name unless it clashes with another's."""
    if isinstance(column, str):
        return column[1:] if column.startswith(AS_NAMED) else f"parent.{column}"
    if source != "xml":
        return ".".join(column)
    return column[0][1:] if is_inherited(column, source) else ".".join(map(local_name, column))


def possible_names(column: ColumnKey, source: RecordFormat) -> tuple[str, str]:
    """What a user may call a column: its name in a clash, and its usual one."""
    return _qualified(column), usual_name(column, source)


def is_inherited(column: ColumnKey, source: RecordFormat) -> bool:
    return source == "xml" and not isinstance(column, str) and column[0].startswith(ANCESTOR)


def column_names(
    columns: Iterable[ColumnKey],
    source: RecordFormat,
    pinned: Mapping[ColumnKey, str],
    given_out: Set[str],
) -> dict[ColumnKey, str]:
    """A name depends on which columns there are, not on their order, unless it is `pinned`.

    `given_out` has the values of `pinned`, which may cover far more than these columns.
    An attribute of an XML record's ancestor is left out if the record has a field of its name.
    """
    by_name: dict[str, list[ColumnKey]] = defaultdict(list)
    for column in (columns := list(columns)):
        by_name[usual_name(column, source)].append(column)
    names = {column: pinned[column] for column in columns if column in pinned}
    taken = set(by_name)
    for usual, group in by_name.items():
        if len(group) == 1 and group[0] in names:
            continue
        own = [c for c in group if not is_inherited(c, source)]
        own = own or ([] if usual in given_out else group)
        own.sort(key=lambda column: _precedence(column, source))
        fresh = [column for column in own if column not in names]
        if fresh and usual not in given_out:
            names[fresh.pop(0)] = usual
        for column in fresh:
            names[column] = first_free(_qualified(column), taken, given_out)
    return {column: names[column] for column in columns if column in names}


def _precedence(column: ColumnKey, source: RecordFormat) -> tuple[bool, int, int, str]:
    """The record's own columns first, then those without a prefix, then the deepest."""
    prefixes = sum(":" in step for step in column) if source == "xml" else 0
    return isinstance(column, str), prefixes, -len(column), repr(column)


def _qualified(column: ColumnKey) -> str:
    if isinstance(column, str):
        return column[1:] if column.startswith(AS_NAMED) else f"for_each.{column}"
    return ".".join(json.dumps(s, ensure_ascii=False) if "." in s else s for s in column)


def first_free(wanted: str, taken: set[str], reserved: Set[str] = frozenset()) -> str:
    name, copy = wanted, 1
    while name in taken or name in reserved:
        name = f"{wanted}_{(copy := copy + 1)}"
    taken.add(name)
    return name
