"""Finds a type for numbers, and casts them to a type, without altering one.

`Numbers` finds the narrowest type for a read. A Spark schema or a database table may then demand
another, and both cast by one rule: a number fits a type if it has the same decimal digits there.
So 0.1 fits a float, and 9007199254740993 doesn't.

Each cast raises ValueError if a value doesn't fit. `first_misfit` then finds that value.
"""

import decimal
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import exact_number
from rest_connector.table.batch import JSON, as_json
from rest_connector.table.to_text import format_column, positional, rewrite_matches

Cast = Callable[[pa.Array], object]

CAST_ERRORS = (ValueError, OverflowError, RecursionError)
# A float holds any number of up to 15 digits.
_FLOAT_DIGITS = 15
_SAFE_INTEGER = 10**_FLOAT_DIGITS
_JSON_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$"


class Numbers:
    """Tracks the digits of a column's numbers, which come as int64 or as JSON's text."""

    def __init__(self) -> None:
        self.fractional = False
        self._fits_int64 = True
        self._fits_float = True
        self._whole_digits = 0
        self._scale = 0

    def observe(self, numbers: pa.Array) -> None:
        if numbers.null_count == len(numbers):
            return
        if numbers.type == pa.int64():
            ends = pc.min_max(numbers)
            largest = max(-ends["min"].as_py(), ends["max"].as_py())
            if largest < _SAFE_INTEGER or not self._fits_float:
                self._whole_digits = max(self._whole_digits, len(str(largest)))
                return
            numbers = numbers.cast(pa.string())
        # Only an exponent has a byte above "9". Scanning bytes is 100 times as fast as a regex.
        if np.frombuffer(numbers.buffers()[2], np.uint8).max() > ord("9"):
            scientific = pc.match_substring_regex(numbers, "[eE]")
            self._observe_scientific(numbers.filter(scientific))
            numbers = numbers.filter(pc.invert(scientific))
        if numbers.null_count < len(numbers):
            self._observe_positional(numbers)

    @property
    def type(self) -> pa.DataType:
        if self.fractional and self._fits_float:
            return pa.float64()
        if not self.fractional and self._fits_int64:
            return pa.int64()
        return self.decimal_type(self.fractional)

    def decimal_type(self, fractional: bool) -> pa.DataType:
        """A scale of 0 is kept for integers. Past 76 digits, numbers stay JSON text."""
        scale = max(self._scale, 1) if fractional else 0
        if self._whole_digits + scale <= 38:
            return pa.decimal128(38, scale)
        return pa.decimal256(76, scale) if self._whole_digits + scale <= 76 else JSON

    def _observe_positional(self, numbers: pa.Array) -> None:
        lengths, points = pc.binary_length(numbers), pc.find_substring(numbers, ".")
        has_point = pc.greater_equal(points, 0)
        whole = pc.if_else(has_point, points, lengths)
        if has_point.true_count:
            self.fractional = True
            self._scale = max(self._scale, pc.max(pc.subtract(lengths, whole)).as_py() - 1)
        signs = pc.starts_with(numbers, "-").cast(pa.int32())
        digits = pc.max(pc.subtract(whole, signs)).as_py()
        self._whole_digits = max(self._whole_digits, digits)
        if digits > 18 and self._fits_int64 and not self.fractional:
            try:
                numbers.cast(pa.int64())
            except pa.ArrowInvalid:
                self._fits_int64 = False
        if self._fits_float and pc.max(lengths).as_py() > _FLOAT_DIGITS:
            self._check_floats(numbers.filter(pc.greater(lengths, _FLOAT_DIGITS)))

    def _observe_scientific(self, numbers: pa.Array) -> None:
        for text in numbers.unique().to_pylist():
            self.fractional = True
            mantissa, _, power = text.lower().partition("e")
            whole, _, fraction = mantissa.lstrip("-").partition(".")
            exponent = int(power) if len(power) < 12 else 10**12
            self._whole_digits = max(self._whole_digits, len(whole) + exponent)
            self._scale = max(self._scale, len(fraction) - exponent)
        if self._fits_float:
            self._check_floats(numbers)

    def _check_floats(self, numbers: pa.Array) -> None:
        # Most long numbers were printed from a float, and so print back the same.
        reprinted = numbers.cast(pa.float64()).cast(pa.string())
        doubtful = numbers.filter(pc.not_equal(reprinted, numbers))
        self._fits_float = all(_survives_float(text.as_py()) for text in doubtful)


def _survives_float(text: str) -> bool:
    if text.lstrip("-").isdecimal():
        return decimal.Decimal(float(text)) == decimal.Decimal(text)
    return len(text.lower().partition("e")[2]) < 12 and isinstance(exact_number(text), float)


def convert_numbers(numbers: pa.Array, to: pa.DataType) -> pa.Array:
    """Converts numbers to the type that `Numbers` chose for them, so nothing needs checking."""
    if numbers.type == to:
        return numbers
    if to == pa.float64():
        return numbers.cast(to, safe=False)
    texts = numbers.cast(pa.string())
    return as_json(texts) if to == JSON else texts.cast(to)


def cast_numbers(cells: pa.Array, to: pa.DataType) -> pa.Array:
    """`cells` holds numbers, or their text as in JSON. `to` is any type of number."""
    if pa.types.is_decimal(to):
        return decimal_texts(cells, to.precision, to.scale).cast(to)
    if cells.type == pa.int64() and to != pa.float32():
        return cells.cast(to)
    texts = decimal_texts(cells)
    if pa.types.is_floating(to):
        safe_length = _FLOAT_DIGITS if to == pa.float64() else 0
        long = texts.filter(pc.greater(pc.binary_length(texts), safe_length))
        require(decimal_texts(long.cast(to)).equals(long))
    return texts.cast(to)


def decimal_texts(cells: pa.Array, precision: int = 0, scale: int = 0) -> pa.Array:
    """Numbers as `positional` writes them. A `precision` of 0 allows any number of digits."""
    texts = format_column(cells, "database").cast(pa.string())
    require(not pc.match_substring_regex(texts, _JSON_NUMBER).false_count)  # 007 is no number.
    texts = rewrite_matches(texts, "[eE]", positional)
    texts = pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    if precision:
        parts = pc.extract_regex(texts.drop_null(), r"^-?0?(?P<whole>\d*)\.?(?P<fraction>\d*)$")
        whole, fraction = (pc.max(pc.binary_length(part)).as_py() or 0 for part in parts.flatten())
        require(whole <= precision - scale and fraction <= scale)
    return texts


def first_misfit(cells: pa.Array, cast: Cast) -> int:
    """The position of the first value that `cast` refuses, given that it refuses `cells`."""
    start, stop = 0, len(cells)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            cast(cells[start:middle])
            start = middle
        except (*CAST_ERRORS, pa.ArrowException):
            stop = middle
    return start


def require(fits: bool) -> None:
    if not fits:
        raise ValueError("A value doesn't fit.")
