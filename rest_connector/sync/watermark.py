"""A mark: an instant or a number, in the server's own spelling."""

import datetime
import decimal
import email.utils
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, ParseError
from rest_connector.params import format_value
from rest_connector.table import Batch
from rest_connector.table.column_names import possible_names

if TYPE_CHECKING:
    from rest_connector.sync.arguments import SyncJob

Value = datetime.datetime | Decimal

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_NUMBER = re.compile(r"-?\d{1,80}(\.\d+)?([eE][-+]?\d{1,2})?")
_ISO = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:([Tt ])\d\d:\d\d(:\d\d)?([.,]\d+)?)?(.*)")
_DOT_NET = re.compile(r"(/Date\()(-?\d+)((?:[-+]\d{4})?\)/)")
_MAIL = re.compile(r"(?:\w{3}, )?\d{1,2} [A-Za-z]{3} \d{4} [\d:]+ (\S+)")
_TIME_NAME = re.compile(
    r"(?i:time|date|modif|creat|chang|edit|epoch|stamp|since)|(\b|_)(at|ts)$|At$"
)
_SPAN = re.compile(
    r"(\d+(?:\.\d+)?) *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def value_of(text: str) -> Value:
    """A time without a zone stays so. Raises ValueError."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        if found := _DOT_NET.fullmatch(text):
            return _EPOCH + datetime.timedelta(milliseconds=int(found[2]))
        if _MAIL.fullmatch(text):
            return zoned(email.utils.parsedate_to_datetime(text))
    usual = re.sub(r" ?(UTC|GMT|Z)$", "Z", text.upper().replace("/", "-"))
    return datetime.datetime.fromisoformat(re.sub(r" (?=[-+][\d:]+$)", "", usual))


def zoned(moment: datetime.datetime) -> datetime.datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def comparable(value: Value) -> Any:
    return zoned(value) if isinstance(value, datetime.datetime) else value


def epoch_unit(number: Decimal) -> int | None:
    """Its parts in a second, if the number could be a time between 1973 and 2286."""
    return next((u for u in (1, 10**3, 10**6, 10**9) if 10**8 * u <= number < 10**10 * u), None)


def names_a_time(field: str) -> bool:
    return _TIME_NAME.search(field) is not None


class Watermark:
    """Fills {{mark}} through `str`, {{mark:pattern}} through `format`, and JSON through `tolist`.

    As a dataclass it would go into a JSON body as an object.
    """

    def __init__(self, text: str, is_number: bool = False) -> None:
        self.text, self.is_number = text, is_number

    @classmethod
    def given(cls, start: Any) -> "Watermark":
        try:
            text = format_value(start).strip()
            is_number = isinstance(value_of(text), Decimal) and not isinstance(start, str)
        except (ValueError, OverflowError):
            raise ConfigError(
                "start must be a number, or a time such as 2031-03-09T08:15:00Z."
            ) from None
        return cls(text, is_number)

    @property
    def value(self) -> Value:
        return value_of(self.text)

    def is_before(self, other: "Watermark") -> bool:
        mine, theirs = comparable(self.value), comparable(other.value)
        return type(mine) is type(theirs) and bool(mine < theirs)

    def at(self, value: Value) -> "Watermark":
        """Another value, spelled like this one, and rounded down where that can't show it."""
        if isinstance(value, datetime.datetime):
            return Watermark(self._spelled(value))
        with decimal.localcontext(prec=200):
            rounded = value.quantize(Decimal(self.text), decimal.ROUND_FLOOR)
        return Watermark(format(rounded, "f"), self.is_number)

    def tolist(self) -> str | Decimal:
        return Decimal(self.text) if self.is_number else self.text

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def __format__(self, pattern: str) -> str:
        value = self.value
        if not pattern or (isinstance(value, Decimal) and "%" not in pattern):
            return format(value, pattern) if pattern else self.text
        if isinstance(value, Decimal):
            value = _EPOCH + datetime.timedelta(seconds=float(value / (epoch_unit(value) or 1)))
        offset = value.utcoffset() or datetime.timedelta()
        says_utc = re.search(r"(?<!%)Z|UTC|GMT|\+00:?00", pattern)
        # Where no zone is written, the earlier of the two clocks misses nothing.
        if offset and "%z" not in pattern and (says_utc or offset > datetime.timedelta()):
            value = value.astimezone(datetime.UTC)
        return value.strftime(pattern.replace("%s", str(int(zoned(value).timestamp()))))

    def _spelled(self, moment: datetime.datetime) -> str:
        own = self.value
        assert isinstance(own, datetime.datetime)
        moment = zoned(moment).astimezone(own.tzinfo or datetime.UTC).replace(tzinfo=own.tzinfo)
        if found := _DOT_NET.fullmatch(self.text):
            return f"{found[1]}{(moment - _EPOCH) // datetime.timedelta(milliseconds=1)}{found[3]}"
        if found := _MAIL.fullmatch(self.text):
            return f"{email.utils.format_datetime(moment).rpartition(' ')[0]} {found[1]}"
        if not (found := _ISO.fullmatch(self.text)):
            return moment.isoformat()
        dash, between, seconds, fraction, zone = found.groups("")
        text = moment.date().isoformat().replace("-", dash)
        if between:
            text += between + moment.strftime("%H:%M:%S" if seconds else "%H:%M")
        if fraction:
            text += f"{fraction[0]}{moment.microsecond:06}".ljust(len(fraction), "0")[
                : len(fraction)
            ]
        return text + zone


@dataclass(frozen=True)
class Lookback:
    """Seconds, unless it is a bare number and the mark is a count."""

    amount: Decimal
    is_time: bool

    @classmethod
    def given(cls, lookback: Any) -> "Lookback":
        if isinstance(lookback, datetime.timedelta):
            lookback = f"{lookback.total_seconds():f}s"
        if not (found := _SPAN.fullmatch(str(lookback).strip().lower())):
            raise ConfigError('lookback must be seconds, a timedelta, or a span such as "2h".')
        return cls(Decimal(found[1]) * _SECONDS[(found[2] or "s")[0]], bool(found[2]))

    def before(self, mark: Watermark, field: str) -> Watermark:
        value = mark.value
        if not self.amount:
            return mark
        if isinstance(value, datetime.datetime):
            try:
                return mark.at(value - datetime.timedelta(seconds=float(self.amount)))
            except OverflowError:
                raise ConfigError("lookback reaches back before the year 1.") from None
        unit = epoch_unit(value) if self.is_time or names_a_time(field) else None
        if self.is_time and unit is None:
            raise ConfigError(f"lookback is a span of time, and the mark {mark} is no time.")
        with decimal.localcontext(prec=200):
            return mark.at(max(value - self.amount * (unit or 1), min(value, Decimal(0))))


# A time without a zone may be on a clock this far behind UTC.
_WESTERNMOST = datetime.timedelta(hours=12)
# A number this soon after the server's time is a time, whatever its column is called.
_SOON = 30 * 86_400
# Rows that moved during a read are its last, so this many keys are plenty.
_MOST_MOVED = 100_000


class NextWatermark:
    """The largest value that isn't after `began`, the server's time at the run's start.

    A row that changed later may lie on a page that was already read, so the next run must
    ask from before then.
    """

    def __init__(self, job: "SyncJob", field: str, began: float, is_number: bool) -> None:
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

    def after(self, earlier: Watermark | None) -> Watermark | None:
        """Never before the earlier one."""
        if self._best is not None:
            found = Watermark(self._best, self._is_number)
        elif self._late is not None and earlier is None:
            late = Watermark(self._late, self._is_number)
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
