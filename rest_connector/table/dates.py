"""`parse_dates`: a column of text becomes dates or timestamps if every value is one."""

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ParseError
from rest_connector.table.batch import RowNumber, texts_of
from rest_connector.table.dtypes import dtype_column
from rest_connector.table.infer_json import JsonColumn
from rest_connector.table.infer_text import TextColumn, trimmed

# With dashes only: 20310309 is as likely a number or a code.
_DATE = r"^\d{4}-\d\d-\d\d"
_ISO = _DATE + r"([T ]\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[-+]\d\d(:?\d\d)?)?)?$"


class MaybeDates:
    """`plain` is the column as it would be without `parse_dates`."""

    def __init__(self, plain: JsonColumn | TextColumn) -> None:
        self.plain = plain
        self._times = dtype_column("", "datetime", "json", "auto")
        self._fits = True
        self._has_value = self._has_time = False
        self._ends: list[str] = []

    @property
    def is_empty(self) -> bool:
        return self.plain.is_empty

    @property
    def type(self) -> pa.DataType:
        if not (self._fits and self._has_value):
            return self.plain.type
        return self._times.type if self._has_time else pa.date32()

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        self.plain.observe(cells, first_row)
        if not self._fits or cells.null_count == len(cells):
            return
        texts = _texts(cells).drop_null()
        self._fits = not pc.match_substring_regex(texts, _ISO).false_count
        if self._fits and len(texts):
            self._has_value = True
            self._has_time |= bool(pc.match_substring_regex(texts, _DATE + "$").false_count)
            # Nanoseconds on a later page narrow the years that fit, so the extremes go along.
            texts = pa.concat_arrays([texts, pa.array(self._ends, pa.string())])
            self._ends = list(pc.min_max(texts).as_py().values())
            try:
                self._times.observe(texts)
            except ParseError:
                self._fits = False
            # Arrow takes the year 0, and Python doesn't.
            self._fits &= not self._ends[0].startswith("0000")

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        if not pa.types.is_temporal(to):
            return self.plain.convert(cells, to, first_row)
        return self._times.convert(_texts(cells), to, first_row)


def _texts(cells: pa.Array) -> pa.Array:
    """A blank is no value, and so doesn't keep a column from being dates."""
    return trimmed(texts_of(cells))
