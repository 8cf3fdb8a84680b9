"""Infers a column's type: from JSON, down to the values inside its lists, or from text."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import INFINITY, MAX_DEPTH, check_depth, verbatim_values
from rest_connector.table.batch import (
    JSON,
    RowNumber,
    as_json,
    cells_of,
    encode_cells,
    null_where,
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
_SPACES = " \u00a0\u202f'\u2019"
_BOOLEANS = pa.array(["true", "false", "True", "False", "TRUE", "FALSE"])
_IP_ADDRESS = r"^\d{1,3}(\.[012]\d\d){3}$"
_FIRST_CELLS = 8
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
        openers = pc.binary_slice(texts.view(pa.binary()), 0, 1)
        kinds = {_KIND_OF_OPENER.get(o, "number") for o in openers.unique().drop_null().to_pylist()}
        self._kinds |= kinds
        if "number" in kinds and self._kinds <= {"number", "object"}:
            self._numbers.observe(_without_objects(texts) if "object" in kinds else texts)
        if kinds & {"list", "object"}:
            check_json_depth(texts, self._depth)
        if "list" in kinds and self._lists == "arrow" and self._kinds <= {"list", "object"}:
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
            return self._nested.build(values_of(cells))
        return cells if self._lists == "python" else encode_cells(values_of(cells))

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


@dataclass(frozen=True)
class Notation:
    """One way to write numbers. A `lenient` one, for dtypes, also takes 007, +5 and 12E3."""

    mark: str = "."
    grouping: str = ""
    lenient: bool = False

    @property
    def pattern(self) -> str:
        whole = r"\d+" if self.lenient else r"0|[1-9]\d*"
        whole += "".join(rf"|[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in self.grouping)
        fraction = rf"[{self.mark}]\d+"
        if self.lenient:
            return rf"^[-+]?(?:(?:{whole})(?:{fraction})?|{fraction})(?:[eE][-+]?\d+)?$"
        # Without a fraction or a sign, 12E3 is likelier a code than a number.
        return rf"^-?(?:(?:{whole})?{fraction}(?:[eE][-+]?\d+)?|(?:{whole})(?:[eE][-+]\d+)?)$"

    def fits(self, texts: pa.Array) -> pa.Array:
        fitting = pc.match_substring_regex(texts, self.pattern)
        if self.grouping == ".":
            return pc.and_not(fitting, pc.match_substring_regex(texts, _IP_ADDRESS))
        return fitting

    def has_groups_and_decimals(self, texts: pa.Array) -> bool:
        pattern = rf"[{self.grouping}]\d{{3}}[{self.mark}]"
        return bool(self.grouping and pc.match_substring_regex(texts, pattern).true_count)

    def as_json(self, texts: pa.Array) -> pa.Array:
        for mark in self.grouping:
            texts = pc.replace_substring(texts, mark, "")
        if self.mark != ".":
            texts = pc.replace_substring(texts, self.mark, ".")
        if self.lenient:
            texts = pc.replace_substring_regex(texts, r"^(?:\+|(-))?0*(\d|\.)", r"\1\2")
        if pc.starts_with(texts, ".").true_count or pc.starts_with(texts, "-.").true_count:
            texts = pc.replace_substring_regex(texts, r"^(-?)\.", r"\10.")
        return texts


# With any usual mark between groups of digits, by the decimal mark.
GROUPED = {".": Notation(".", "," + _SPACES), ",": Notation(",", "." + _SPACES)}


def notations_for(decimal: str, regional: bool, lenient: bool = False) -> list[Notation]:
    """The notations to try, for the `decimal` setting and the kind of source."""
    if decimal == "point":
        return [Notation(".", "," + _SPACES, lenient)]
    if decimal == "comma":
        return [Notation(",", "." + _SPACES, lenient)]
    if regional:
        return [Notation(".", ",", lenient), Notation(",", ".", lenient)]
    return [Notation(lenient=lenient)]


class TextColumn:
    """Numbers or booleans only if every value is one, and in just one notation.

    With `may_group`, digits may be grouped in other ways than the `notations` allow. That counts
    only if some value has both groups and decimals, since `110 001` may be a postcode.
    """

    def __init__(self, notations: list[Notation], may_group: bool = False) -> None:
        self._notations = {notation: Numbers() for notation in notations}
        self._given, self._may_group = notations, may_group and bool(notations)
        self._proved_marks: set[str] = set()
        for mark in GROUPED.keys() - {n.mark for n in notations} if self._may_group else ():
            self._notations[GROUPED[mark]] = Numbers()
        self._boolean = bool(notations)
        self.is_empty = True
        self._has_value = False
        self._has_separator = False

    @property
    def _readings(self) -> list[Notation]:
        return [n for n in self._notations if n in self._given or n.mark in self._proved_marks]

    @property
    def is_ambiguous(self) -> bool:
        """12.500 could be twelve and a half, or twelve thousand five hundred."""
        return len(self._readings) > 1 and self._has_separator

    @property
    def type(self) -> pa.DataType:
        if not self._has_value:
            return pa.null() if self.is_empty else pa.string()
        if self._boolean:
            return pa.bool_()
        if not self._readings or self.is_ambiguous:
            return pa.string()
        return self._notations[self._readings[0]].type

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        if cells.null_count == len(cells):
            return
        self.is_empty = False
        # The first few cells rule out numbers in most text columns, which saves a full pass.
        self._narrow(trimmed(cells[:_FIRST_CELLS]))
        if self._notations and (integers := _plain_integers(cells)) is not None:
            self._has_value, self._boolean = True, False
            for numbers in self._notations.values():
                numbers.observe(integers)
        elif self._boolean and _are_booleans(cells):
            self._has_value, self._notations = True, {}
        elif self._notations or self._boolean:
            self._narrow(texts := trimmed(cells))
            if len(self._notations) > 1 and not self._has_separator:
                self._has_separator = bool(pc.match_substring_regex(texts, "[.,]").true_count)
            for notation, numbers in self._notations.items():
                numbers.observe(notation.as_json(texts))
                is_open = self._may_group and notation.mark not in self._proved_marks
                if is_open and notation.has_groups_and_decimals(texts):
                    self._proved_marks.add(notation.mark)

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), to)
        if to == pa.string():
            return cells
        notation = next(iter(self._readings), Notation())
        if notation.mark == "." and to in (pa.bool_(), pa.int64(), pa.float64()):
            # Arrow reads these as they are, unless they are padded or grouped.
            with contextlib.suppress(pa.ArrowInvalid):
                return cells.cast(to)
        texts = trimmed(cells)
        return texts.cast(to) if to == pa.bool_() else convert_numbers(notation.as_json(texts), to)

    def _narrow(self, texts: pa.Array) -> None:
        if texts.null_count == len(texts):
            return
        self._has_value = True
        self._boolean = self._boolean and _are_booleans(texts)
        fitting = {}
        for notation, numbers in self._notations.items():
            tries = [notation, GROUPED[notation.mark]] if self._may_group else [notation]
            if fit := next(
                (n for n in dict.fromkeys(tries) if not n.fits(texts).false_count), None
            ):
                fitting[fit] = numbers
        self._notations = fitting


def _are_booleans(texts: pa.Array) -> bool:
    return bool(pc.is_in(texts, _BOOLEANS).false_count == texts.null_count)


def _plain_integers(cells: pa.Array) -> pa.Array | None:
    """Digits alone read the same in every notation, and need no pattern."""
    if pc.ascii_is_decimal(cells).false_count:
        return None
    lengths = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    return None if padded.true_count or pc.max(lengths).as_py() > 18 else cells.cast(pa.int64())


def trimmed(cells: pa.Array) -> pa.Array:
    """Trims white space, and makes blank cells missing."""
    return without_empty(pc.utf8_trim_whitespace(cells))


def without_empty(cells: pa.Array) -> pa.Array:
    lengths = pc.binary_length(cells)
    return cells if pc.min(lengths).as_py() else null_where(cells, pc.equal(lengths, 0))
