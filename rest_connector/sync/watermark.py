"""The watermark: how far an incremental sync has read.

It is a value of `incremental_field`, a time or a number. The next run sends it to the server, less
any `lookback`, to ask for the rows from there on. It is compared as an instant or a number, but
stored and sent as the text that the server wrote, since the server is sure to accept that.

After a complete read it moves to the largest value read, with four exceptions:

- A value later than the run's start, by the server's clock, doesn't count. Another row may have
  changed at that time too, on a page that was already read.
- If a key came twice, the second time with such a late value, the watermark stays at the first
  value. That row moved to the end of the list, and may have shifted another onto an earlier page.
  Where the read itself saw that happen, the second value needn't be late, so counts are safe too.
- It doesn't pass `until`, since the rows from there on weren't asked for.
- It never moves back.

Without `incremental_field` it is the server's time at the run's start, under the last two rules.
With `mark_path` it is a token or a link instead: see `read/mark_path.py`.
"""

import datetime
import decimal
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, ParseError
from rest_connector.read.marks import Value, Watermark, comparable, epoch_unit, parse_value
from rest_connector.table import Batch, Schema
from rest_connector.table.columns import possible_names

_TIME_NAME = re.compile(
    r"(?i:time|date|modif|creat|chang|edit|epoch|stamp|since)|(\b|_)(at|ts)$|At$"
)
_SPAN = re.compile(
    r"(\d+(?:\.\d+)?) *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
# A time without a zone may be on a clock this far behind UTC.
_WESTERNMOST = datetime.timedelta(hours=12)
# A number this soon after the server's time is a time, whatever its column is called.
_SOON = 30 * 86_400
# Rows that moved during a read are its last, so this many keys are plenty.
_MOST_MOVED = 100_000


class Lookback(NamedTuple):
    """Seconds, unless it is a bare number and the watermark is a count."""

    amount: Decimal
    is_time: bool

    @classmethod
    def given(cls, lookback: Any) -> "Lookback":
        if isinstance(lookback, datetime.timedelta):
            lookback = f"{lookback.total_seconds():f}s"
        if not (found := _SPAN.fullmatch(str(lookback).strip().lower())):
            raise ConfigError('lookback must be seconds, a timedelta, or a span such as "2h".')
        return cls(Decimal(found[1]) * _SECONDS[(found[2] or "s")[0]], bool(found[2]))

    def before(self, watermark: Watermark, field: str) -> Watermark:
        value = watermark.value
        if not self.amount:
            return watermark
        if isinstance(value, datetime.datetime):
            try:
                return watermark.at(value - datetime.timedelta(seconds=float(self.amount)))
            except OverflowError:
                raise ConfigError("lookback reaches back before the year 1.") from None
        unit = epoch_unit(value) if self.is_time or _TIME_NAME.search(field) else None
        if self.is_time and unit is None:
            raise ConfigError(
                f"lookback is a span of time, and the watermark {watermark} is no time.",
                hint="Give `lookback` as a number with no unit.",
            )
        with decimal.localcontext(prec=200):
            return watermark.at(max(value - self.amount * (unit or 1), min(value, Decimal(0))))


def time_of_run(began: float, start: Watermark | None) -> Watermark:
    """The server's time `began`, in the format of `start`."""
    like = start or Watermark("2000-01-01T00:00:00Z")
    if isinstance(value := like.value, Decimal):
        return like.at(Decimal(repr(began)) * (epoch_unit(value) or 1))
    moment = datetime.datetime.fromtimestamp(began, datetime.UTC)
    return like.at(moment if value.tzinfo else moment - _WESTERNMOST)


class NextWatermark:
    """Finds the next watermark in a read's rows. `began` is the server's time at its start."""

    def __init__(
        self,
        make_schema: Callable[[Mapping[str, str]], Schema],
        key: Sequence[str],
        field: str,
        began: float,
        is_number: bool,
        mask: Callable[[str], str],
        dtype: str = "",
    ) -> None:
        # Times in a pattern of the user's are compared, and stored, as ISO 8601.
        self._patterned = {field: dtype} if "%" in dtype else {}
        self._make_schema, self._key, self._mask = make_schema, key, mask
        self._field, self._is_number = field, is_number
        self._named_as_time = bool(_TIME_NAME.search(field))
        self._seconds = Decimal(repr(began))
        self._began = datetime.datetime.fromtimestamp(began, datetime.UTC)
        self._began_in_any_zone = (self._began - _WESTERNMOST).replace(tzinfo=None)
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
            self._hold_back(batches(), set(self._late_keys))

    def _observe(self, batch: Batch, first_row: int) -> None:
        [texts], late = self._raw_texts(batch, [self._field]), []
        for text in texts.drop_null().unique().to_pylist():
            try:
                if text.strip() and not self._consider(text.strip()):
                    late.append(text)
            except (ValueError, OverflowError):
                row = first_row + pc.index(texts, text).as_py() + 1
                raise ParseError(
                    f"Column {self._field} has {self._mask(text)[:80]!r} in row {row:,}. An "
                    "incremental_field must hold only numbers, or only times such as "
                    "2031-03-09T08:15:00Z.",
                    hint="If this value stands for none, put it in `null_values`.",
                    kind="null_values",
                ) from None
        if late and self._key:
            is_late = pc.is_in(texts, pa.array(late))
            keys = (cells.filter(is_late) for cells in self._raw_texts(batch, self._key))
            self._late_keys.extend(zip(*(cells.to_pylist() for cells in keys), strict=True))

    def allow_for_skipped_rows(self, batches: Callable[[], Iterator[Batch]]) -> None:
        """Holds back for every row that changed. If none shows where, the watermark stays."""
        latest = dict(deque(self._keyed_values(batches()), maxlen=_MOST_MOVED))
        moved = {k for k, text in self._keyed_values(batches()) if latest.get(k, text) != text}
        if moved and self._best is not None:
            self._hold_back(batches(), moved)
        else:
            self._best = self._late = None

    def _hold_back(self, batches: Iterator[Batch], moved: set[tuple[str, ...]]) -> None:
        """Lowers the watermark to the first value of any row that came again, changed."""
        for key, text in self._keyed_values(batches):
            if key in moved and text and (value := comparable(parse_value(text))) < self._largest:
                self._best, self._largest = text, value

    def _keyed_values(self, batches: Iterator[Batch]) -> Iterator[tuple[tuple[str, ...], str]]:
        for batch in batches:
            columns = self._raw_texts(batch, [self._field, *self._key])
            for row in zip(*(cells.to_pylist() for cells in columns), strict=True):
                yield row[1:], (row[0] or "").strip()

    def after(
        self, earlier: Watermark | None, cap: Callable[[Watermark], Watermark] | None = None
    ) -> Watermark | None:
        """The new watermark, which is never before `earlier`. `cap` may lower it."""
        if self._best is not None:
            found = Watermark(self._best, self._is_number)
        elif self._late is not None and earlier is None:
            late = Watermark(self._late, self._is_number)
            found = late.at(self._latest_allowed(late.value))
        else:
            return earlier
        found = cap(found) if cap else found
        return earlier if earlier and found.is_before(earlier) else found

    def _consider(self, text: str) -> bool:
        """Notes the value, and tells whether it is early enough to be the watermark."""
        value = parse_value(text)
        self._kind = self._kind or type(value)
        if type(value) is not self._kind:
            raise ValueError(text)
        if value > self._latest_allowed(value):
            self._late = text
            return False
        if self._best is None or comparable(value) > self._largest:
            self._best, self._largest = text, comparable(value)
        return True

    def _latest_allowed(self, value: Value) -> Any:
        if isinstance(value, datetime.datetime):
            return self._began if value.tzinfo else self._began_in_any_zone
        unit = epoch_unit(value)
        if unit and (self._named_as_time or value < (self._seconds + _SOON) * unit):
            return self._seconds * unit
        return value

    def _raw_texts(self, batch: Batch, names: Sequence[str]) -> list[pa.Array]:
        """The columns as the server wrote them, whatever types the table gives them."""

        def named(columns: dict[Any, pa.Array]) -> dict[Any, pa.Array]:
            return {
                key: cells
                for key, cells in columns.items()
                if any(name in names for name in possible_names(key, batch.source))
            }

        part = Batch(batch.rows, batch.source, named(batch.columns), named(batch.parents))
        schema = self._make_schema(dict.fromkeys(names, "string") | self._patterned)
        schema.observe(part)
        converted = schema.convert(part)
        return [converted.column(name).cast(pa.string()) for name in names]
