"""Infers a column's type from text, as CSV and XML give it."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.table.batch import RowNumber, null_where, octets_of
from rest_connector.table.cast import Numbers, convert_numbers

_SPACES = " \u00a0\u202f'\u2019"
_BOOLEANS = pa.array(["true", "false", "True", "False", "TRUE", "FALSE"])
_IP_ADDRESS = r"^\d{1,3}(\.[012]\d\d){3}$"
_FIRST_CELLS = 8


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
        is_text = self._has_value and not (self._notations or self._boolean)
        if is_text or cells.null_count == len(cells):
            return
        self.is_empty = False
        if not self._has_value:
            # The first few cells rule out numbers in most text columns, which saves a full pass.
            self._narrow(trimmed(cells[:_FIRST_CELLS]))
        if self._notations and (integers := _plain_integers(cells)) is not None:
            self._has_value, self._boolean = True, False
            for numbers in self._notations.values():
                numbers.observe(integers)
        elif self._notations.keys() == {Notation()} and _are_plain_decimals(cells):
            self._has_value, self._boolean = True, False
            self._notations[Notation()].observe(cells)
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


def _are_plain_decimals(cells: pa.Array) -> bool:
    """As 12, -0.5 and 3.25. Looking at the bytes takes half the time that the pattern does."""
    octets, bounds = octets_of(cells)
    first, last = bounds[:-1], bounds[1:] - 1
    is_digit = (octets >= ord("0")) & (octets <= ord("9"))
    if (first > last).any() or not is_digit[last].all():
        return False
    has_sign = octets[first] == ord("-")
    first += has_sign
    zeros = first[(octets[first] == ord("0")) & (first < last)]
    marks = np.count_nonzero(has_sign) + pc.match_substring(cells, ".").true_count
    has_no_other = np.count_nonzero(is_digit) + marks == len(octets)
    return bool(has_no_other and is_digit[first].all() and not is_digit[zeros + 1].any())


def trimmed(cells: pa.Array) -> pa.Array:
    """Trims white space, and makes blank cells missing."""
    return without_empty(pc.utf8_trim_whitespace(cells))


def without_empty(cells: pa.Array) -> pa.Array:
    lengths = pc.binary_length(cells)
    return cells if pc.min(lengths).as_py() else null_where(cells, pc.equal(lengths, 0))
