"""Finds the mark that a complete run leaves."""

import datetime
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ParseError
from rest_connector.sync.arguments import Job
from rest_connector.sync.watermark import (
    Mark,
    Value,
    comparable,
    epoch_unit,
    names_a_time,
    value_of,
)
from rest_connector.table import Batch
from rest_connector.table.column_names import possible_names

# A time without a zone may be on a clock this far behind UTC.
_WESTERNMOST = datetime.timedelta(hours=12)
# A number this soon after the server's time is a time, whatever its column is called.
_SOON = 30 * 86_400
# Rows that moved during a read are its last, so this many keys are plenty.
_MOST_MOVED = 100_000


class NextMark:
    """The largest value that isn't after `began`, the server's time at the run's start.

    A row that changed later may lie on a page that was already read, so the next run must
    ask from before then.
    """

    def __init__(self, job: Job, field: str, began: float, is_number: bool) -> None:
        self._job, self._field, self._is_number = job, field, is_number
        self._named_as_time = names_a_time(field)
        self._seconds = Decimal(repr(began))
        self._began = datetime.datetime.fromtimestamp(began, datetime.UTC)
        self._began_anywhere = (self._began - _WESTERNMOST).replace(tzinfo=None)
        self._kind: type | None = None
        self._largest: Any = None
        self._best: str | None = None
        self._late: str | None = None
        self._late_keys: deque[tuple[str, ...]] = deque(maxlen=_MOST_MOVED)

    def observe(self, batches: Callable[[], Iterator[Batch]]) -> None:
        first_row = 0
        for batch in batches():
            self._observe(batch, first_row)
            first_row += batch.rows
        if self._late_keys and self._best is not None:
            self._hold_back(batches())

    def _observe(self, batch: Batch, first_row: int) -> None:
        [texts], late = self._spellings(batch, [self._field]), []
        for text in texts.drop_null().unique().to_pylist():
            try:
                if (stripped := text.strip()) and not self._counts(stripped, value_of(stripped)):
                    late.append(text)
            except (ValueError, OverflowError):
                row = first_row + pc.index(texts, text).as_py() + 1
                raise ParseError(
                    f"Column {self._field} has {text[:80]!r} in row {row:,}. An incremental_field "
                    "must hold only numbers, or only times such as 2031-03-09T08:15:00Z. "
                    "If this value stands for none, put it in null_values."
                ) from None
        if late and self._job.key:
            is_late = pc.is_in(texts, pa.array(late))
            keys = (cells.filter(is_late) for cells in self._spellings(batch, self._job.key))
            self._late_keys.extend(zip(*(cells.to_pylist() for cells in keys), strict=True))

    def _hold_back(self, batches: Iterator[Batch]) -> None:
        """To the old value of a row that came again, changed.

        Where rows are sorted by the field, it moved to the end and all after it moved up, so
        one of those may have slipped onto a page that was already read.
        """
        moved = set(self._late_keys)
        for batch in batches:
            columns = self._spellings(batch, [self._field, *self._job.key])
            for row in zip(*(cells.to_pylist() for cells in columns), strict=True):
                text = row[1:] in moved and (row[0] or "").strip()
                if text and (value := comparable(value_of(text))) < self._largest:
                    self._best, self._largest = text, value

    def after(self, earlier: Mark | None) -> Mark | None:
        """Never before the earlier one."""
        if self._best is not None:
            found = Mark(self._best, self._is_number)
        elif self._late is not None and earlier is None:
            late = Mark(self._late, self._is_number)
            found = late.at(self._limit(late.value))
        else:
            return earlier
        return earlier if earlier and found.is_before(earlier) else found

    def _counts(self, text: str, value: Value) -> bool:
        """Notes the value, and tells whether it is early enough to be the mark."""
        self._kind = self._kind or type(value)
        if type(value) is not self._kind:
            raise ValueError(text)
        if value > self._limit(value):
            self._late = text
            return False
        if self._best is None or comparable(value) > self._largest:
            self._best, self._largest = text, comparable(value)
        return True

    def _limit(self, value: Value) -> Any:
        if isinstance(value, datetime.datetime):
            return self._began if value.tzinfo else self._began_anywhere
        unit = epoch_unit(value)
        if unit and (self._named_as_time or value < (self._seconds + _SOON) * unit):
            return self._seconds * unit
        return value

    def _spellings(self, batch: Batch, names: Sequence[str]) -> list[pa.Array]:
        """The columns as the server wrote them, whatever types the table gives them."""

        def named(columns: dict[Any, pa.Array]) -> dict[Any, pa.Array]:
            return {
                key: cells
                for key, cells in columns.items()
                if any(name in names for name in possible_names(key, batch.source))
            }

        part = Batch(batch.rows, batch.source, named(batch.columns), named(batch.parents))
        schema = self._job.schema(dict.fromkeys(names, "string"))
        schema.observe(part)
        converted = schema.convert(part)
        return [converted.column(name).cast(pa.string()) for name in names]
