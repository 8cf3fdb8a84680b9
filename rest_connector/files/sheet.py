"""The XML of a worksheet's cells. A value that Excel would alter goes in as text."""

import datetime
import re
import sys

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.table import to_text

# Positions in the workbook's list of cell styles.
TEXT, HEADING, INTEGER, DATE, TIME = range(1, 6)

_EXACT_DIGITS = 15
_DAY_OF_1970 = 25_569
# Excel counts a 29 February 1900, so earlier days are off by one.
_FIRST_DAY, _LAST_DAY = datetime.date(1900, 3, 1), datetime.date(9999, 12, 31)
# What XML can't hold is written as a code, _xHHHH_.
_UNWRITABLE = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_LIKE_A_CODE = "x[0-9A-Fa-f]{4}"
_OPEN = '<t xml:space="preserve">'
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def cell_xml(column: pa.Array, texts: pa.Array, style: int = TEXT) -> pa.Array:
    """Each cell's XML from its attributes on. `texts` is the column, spelled."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return to_text.joined(' t="b"><v>', column.cast(pa.int8()).cast(to_text.TEXT), "</v></c>")
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        digits = pc.ascii_ltrim(pc.replace_substring(texts, ".", ""), "-0")
        fits = pc.less_equal(pc.binary_length(digits), _EXACT_DIGITS)
        number = _number(texts, 0 if getattr(kind, "scale", 0) > 0 else INTEGER)
    elif pa.types.is_floating(kind):
        size = pc.abs(column)
        normal = pc.or_(pc.equal(size, 0.0), pc.greater_equal(size, sys.float_info.min))
        fits, number = pc.and_(normal, pc.less(size, 1e308)), _number(texts, 0)
    elif pa.types.is_date32(kind):
        fits = _in_calendar(column)
        days = pc.add(column.view(pa.int32()), _DAY_OF_1970)
        number = _number(days.cast(to_text.TEXT), DATE)
    elif pa.types.is_timestamp(kind) and kind.tz is None:
        # A sheet has no time zones, and its clock is too coarse for fractions of a second.
        seconds = column.cast(pa.timestamp("s"), safe=False)
        whole = pc.invert(pc.match_substring(texts, "."))
        fits = pc.and_(whole, _in_calendar(seconds.cast(pa.date32())))
        days = pc.add(pc.divide(seconds.view(pa.int64()).cast(pa.float64()), 86_400), _DAY_OF_1970)
        number = _number(to_text.spelled(days), TIME)
    else:
        return _text(texts, style)
    return pc.if_else(fits, number, _text(texts, style)) if fits.false_count else number


def _in_calendar(days: pa.Array) -> pa.Array:
    return pc.and_(pc.greater_equal(days, _FIRST_DAY), pc.less_equal(days, _LAST_DAY))


def _number(texts: pa.Array, style: int) -> pa.Array:
    return to_text.joined(f' s="{style}"><v>', texts, "</v></c>")


def _text(texts: pa.Array, style: int) -> pa.Array:
    for character, entity in _ENTITIES.items():
        texts = pc.replace_substring(texts, character, entity)
    xml = to_text.rewritten(to_text.joined(_OPEN, texts, "</t>"), f"_{_LIKE_A_CODE}", _in_runs)
    xml = to_text.rewritten(xml, _UNWRITABLE, _coded)
    return to_text.joined(f' s="{style}" t="inlineStr"><is>', xml, "</is></c>")


def _in_runs(xml: str) -> str:
    """Cuts text that only looks like a code in two. openpyxl wouldn't undo the usual escape."""
    runs = re.sub(f"_(?={_LIKE_A_CODE})", f"_</t></r><r>{_OPEN}", xml)
    return f"<r>{runs}</r>"


def _coded(xml: str) -> str:
    return re.sub(_UNWRITABLE, lambda found: f"_x{ord(found[0]):04X}_", xml)
