"""Casts typed columns to a type that is already fixed, without altering a value.

Nothing here decides a type. `Schema` does that for a read. A Spark schema or a database table may
then demand another, and both convert numbers by this module's one rule: a number fits a type if it
has the same decimal digits there. So 0.1 fits a float, and 9007199254740993 doesn't.

Each cast raises ValueError if a value doesn't fit. `first_misfit` then finds that value.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.table.numbers import FLOAT_DIGITS
from rest_connector.table.to_text import format_column, positional, rewrite_matches

_JSON_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$"


def cast_numbers(cells: pa.Array, to: pa.DataType) -> pa.Array:
    """`cells` holds numbers, or their text as in JSON. `to` is any type of number."""
    if pa.types.is_decimal(to):
        return decimal_texts(cells, to.precision, to.scale).cast(to)
    if cells.type == pa.int64() and to != pa.float32():
        return cells.cast(to)
    texts = decimal_texts(cells)
    if pa.types.is_floating(to):
        is_short = pc.less_equal(pc.binary_length(texts), FLOAT_DIGITS if to == pa.float64() else 0)
        long = texts.filter(pc.invert(is_short))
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


def first_misfit(cells: pa.Array, cast: Callable[[pa.Array], object]) -> int:
    """The position of the first value that `cast` refuses, given that it refuses `cells`."""
    start, stop = 0, len(cells)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            cast(cells[start:middle])
            start = middle
        except (ValueError, OverflowError, RecursionError, pa.ArrowException):
            stop = middle
    return start


def require(fits: bool) -> None:
    if not fits:
        raise ValueError("A value doesn't fit.")
