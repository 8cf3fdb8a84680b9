"""Infers a column's type from JSON, down to the values inside its lists."""

import re
from collections.abc import Iterator, Set
from itertools import accumulate, chain
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rest_connector.exact_json import INFINITY, MAX_DEPTH, check_depth, paused_gc, verbatim_values
from rest_connector.table.batch import (
    JSON,
    RowNumber,
    as_array,
    as_json,
    cells_of,
    encode_cells,
    inner_types,
    json_lines,
    null_where,
    openers_of,
    texts_of,
    values_of,
)
from rest_connector.table.cast import Numbers, convert_numbers

# How lists come out: as Arrow's lists, as compact JSON text, or as JSON text that will be parsed.
# "jsonl" is as "json", and a column of mixed kinds is JSON text too.
Lists = Literal["arrow", "json", "jsonl", "python"]

_KIND_OF_TYPE = {pa.bool_(): "bool", pa.int64(): "number", pa.string(): "string"}
_KIND_OF_OPENER = {b'"': "string", b"t": "bool", b"f": "bool", b"[": "list", b"{": "object"}
# Arrow's files refuse deep nesting, and a very wide struct is really a map of ids.
_DEEPEST_ARROW_TYPE = 12
_WIDEST_STRUCT = 500
_EXACT_IN_ARROW = frozenset(_KIND_OF_TYPE)
# Fewer lists than this aren't worth the start of Arrow's reader.
_MANY_LISTS = 200
_MAY_BE_JSON = r"^(-?\d[-+.\deE]*|true|false)$|^[\[{]"


class MixedKinds(msgspec.Struct, frozen=True):
    """The `kinds` that a column holds as text, and those of them that real text looks like."""

    kinds: tuple[str, ...] = ()
    also_text: tuple[str, ...] = ()


def apparent_kind(text: str) -> str | None:
    """The kind of value, other than a string or null, that `text` is the JSON of."""
    if text[:1] in '"n' or text != text.strip():
        return None
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return _KIND_OF_OPENER.get(text[0].encode(), "number")


class JsonColumn:
    """`depth` is the number of containers around its values."""

    def __init__(self, lists: Lists, depth: int) -> None:
        self._lists = lists
        self._depth = depth
        self._kinds: set[str] = set()
        self._numbers = Numbers()
        self._nested = _NestedType(0)
        self._also_text: set[str | None] = set()
        # True if other records have an object with fields here. Then `{}` counts as missing.
        self.has_children = False

    @property
    def is_empty(self) -> bool:
        return not self._value_kinds()

    @property
    def type(self) -> pa.DataType:
        kinds = self._value_kinds()
        if kinds <= {"bool"}:
            return pa.bool_() if kinds else pa.null()
        if kinds == {"number"}:
            return self._numbers.type
        if kinds == {"list"} and self._lists == "arrow":
            return self._nested.type or JSON
        keeps_kinds = self._lists == "jsonl" and len(kinds) > 1
        return JSON if keeps_kinds or kinds <= {"list", "object"} else pa.string()

    @property
    def mixed(self) -> MixedKinds | None:
        """Covers the cells that have been converted so far."""
        kinds = self._value_kinds() - {"string"}
        if not kinds or self.type != pa.string():
            return None
        return MixedKinds(tuple(sorted(kinds)), tuple(sorted(kinds & self._also_text)))

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        if cells.null_count == len(cells):
            return
        if cells.type != JSON:
            self._kinds.add(_KIND_OF_TYPE[cells.type])
            if cells.type == pa.int64():
                self._numbers.observe(cells)
            return
        texts = cells.storage
        kinds = {_KIND_OF_OPENER.get(opener, "number") for opener in openers_of(texts)}
        self._kinds |= kinds
        if "number" in kinds and self._kinds <= {"number", "object"}:
            self._numbers.observe(_without_objects(texts) if "object" in kinds else texts)
        if kinds & {"list", "object"}:
            check_json_depth(texts, self._depth)
        if "list" in kinds and self._lists == "arrow" and self._kinds <= {"list", "object"}:
            # Arrow would lose the digits of a fraction, which decide its type.
            if (lists := _read_lists(cells, self._nested.type, _EXACT_IN_ARROW)) is not None:
                self._nested.observe_typed(lists)
            else:
                self._nested.observe([value for value in values_of(cells) if type(value) is list])

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        if cells.type == JSON and self.has_children:
            cells = as_json(_without_objects(cells.storage))
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), to)
        if to == pa.string():
            if len(self._kinds) > 1:
                self._note_lookalikes(cells)
            return spell_infinity(texts_of(cells)) if "number" in self._kinds else texts_of(cells)
        if to == pa.bool_():
            return cells.storage.cast(to) if cells.type == JSON else cells
        if self._value_kinds() == {"number"}:
            return convert_numbers(cells.storage if cells.type == JSON else cells, to)
        if to != JSON:
            lists = _read_lists(cells, to, {*_EXACT_IN_ARROW, pa.float64()})
            return self._nested.build(values_of(cells)) if lists is None else lists
        if self._lists == "python":
            return cells
        with paused_gc():
            return encode_cells(values_of(cells))

    def _note_lookalikes(self, cells: pa.Array) -> None:
        if cells.type == JSON:
            cells = pa.array([v for v in values_of(cells) if type(v) is str], pa.string())
        if cells.type == pa.string():
            texts = cells.filter(pc.match_substring_regex(cells, _MAY_BE_JSON)).unique()
            self._also_text.update(map(apparent_kind, texts.to_pylist()))

    def _value_kinds(self) -> set[str]:
        return self._kinds - {"object"} if self.has_children else self._kinds


class _NestedType:
    """The Arrow type of the values at one place inside lists. None where they share none."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._kinds: set[object] = set()
        self._scalars: JsonColumn | None = None
        self._item: _NestedType | None = None
        self._fields: dict[str, _NestedType] = {}
        self._irregular = depth > _DEEPEST_ARROW_TYPE

    def observe(self, values: list[Any]) -> None:
        values = [value for value in values if value is not None]
        # Numbers come as int, or as msgspec.Raw.
        self._kinds |= {t if t in (list, dict, str, bool) else int for t in set(map(type, values))}
        self._irregular |= len(self._kinds) > 1
        if self._irregular or not values:
            return
        if list in self._kinds:
            self._item = self._item or _NestedType(self._depth + 1)
            self._item.observe(list(chain.from_iterable(values)))
        elif dict in self._kinds:
            names = dict.fromkeys(chain.from_iterable(values))
            self._irregular = len(names.keys() | self._fields.keys()) > _WIDEST_STRUCT
            for name in () if self._irregular else names:
                inner = self._fields.setdefault(name, _NestedType(self._depth + 1))
                inner.observe([value.get(name) for value in values])
        else:
            self._scalars = self._scalars or JsonColumn("arrow", 0)
            self._scalars.observe(cells_of(values))

    def observe_typed(self, values: pa.Array) -> None:
        """For values of the `type` so far. An integer's digits may still matter later."""
        if self._item is not None:
            self._item.observe_typed(values.flatten())
        elif self._scalars is not None:
            self._scalars.observe(values)
        else:
            for inner, cells in zip(self._fields.values(), values.flatten(), strict=True):
                inner.observe_typed(cells)

    @property
    def type(self) -> pa.DataType | None:
        if self._irregular:
            return None
        if self._item is not None:
            item = self._item.type
            return None if item is None else pa.list_(item)
        if dict in self._kinds:
            fields = {name: inner.type for name, inner in self._fields.items()}
            return pa.struct(fields) if fields and None not in fields.values() else None
        scalar = self._scalars.type if self._scalars else pa.null()
        return None if scalar == JSON else scalar

    def build(self, values: list[Any]) -> pa.Array:
        if self._item is not None:
            return list_array(values, self._item.build(list(items_of(values))))
        if self._fields:
            fields = {
                name: inner.build([value.get(name) if value else None for value in values])
                for name, inner in self._fields.items()
            }
            return struct_array(fields, [value is None for value in values])
        if self._scalars is None:
            return pa.nulls(len(values))
        return self._scalars.convert(cells_of(values), self._scalars.type)


def _read_lists(
    cells: pa.Array, to: pa.DataType | None, allowed: Set[pa.DataType]
) -> pa.Array | None:
    """By Arrow's reader. None unless `to` holds only `allowed` types, and every cell fits it."""
    if len(cells) < _MANY_LISTS or to is None or not inner_types(to) <= allowed:
        return None
    # Arrow would make -0.0 of the integer -0.
    has_floats = pa.float64() in inner_types(to)
    if has_floats and pc.match_substring_regex(cells.storage, r"-0[\s,\]}]").true_count:
        return None
    try:
        text = b'{"":%b}\n' % json_lines(cells, '}\n{"":')
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text)),
            pyarrow.json.ParseOptions(pa.schema({"": to}), unexpected_field_behavior="error"),
        )
    except (pa.ArrowException, OverflowError):
        return None
    return as_array(table[0])


def as_lists(values: list[Any]) -> list[list[Any]]:
    """For XML, which doesn't mark a list of one item or of none."""
    return [value if type(value) is list else [] if value is None else [value] for value in values]


def items_of(lists: list[Any]) -> Iterator[Any]:
    return chain.from_iterable(filter(None, lists))


def list_array(lists: list[Any], items: pa.Array) -> pa.Array:
    offsets = pa.array(accumulate((len(value or ()) for value in lists), initial=0), pa.int32())
    missing = pa.array([value is None for value in lists], pa.bool_())
    return pa.ListArray.from_arrays(offsets, items, mask=missing)


def struct_array(fields: dict[str, pa.Array], missing: list[bool]) -> pa.Array:
    mask = pa.array(missing, pa.bool_())
    return pa.StructArray.from_arrays(list(fields.values()), names=list(fields), mask=mask)


def check_json_depth(texts: pa.Array, depth: int) -> None:
    room = MAX_DEPTH - depth
    long = texts.filter(pc.greater(pc.binary_length(texts), 2 * room))
    if len(long):
        opened = pc.add(pc.count_substring(long, "["), pc.count_substring(long, "{"))
        for text in long.filter(pc.greater(opened, room)):
            check_depth(verbatim_values([text.as_buffer()])[0], depth)


def spell_infinity(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, f"^(-?){re.escape(INFINITY)}$", r"\1Infinity")


def _without_objects(texts: pa.Array) -> pa.Array:
    return null_where(texts, pc.starts_with(texts, "{"))
