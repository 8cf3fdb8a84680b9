"""Cuts the range from `start` to `until` into windows, and writes their ends for a request.

Days, weeks and months follow the calendar in the zone of `start`. Shorter windows are elapsed time.
A boundary is rounded down to what the placeholders can express, so that under a pattern of days
no two windows share a day.
"""

import calendar
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import ROUND_FLOOR, Decimal
from itertools import count
from typing import Any, NamedTuple

from rest_connector.errors import ConfigError, marked
from rest_connector.read.marks import Value, Watermark, comparable, epoch_unit

ENDS = ("until", "until_inclusive")
PLACEHOLDERS = ("mark", *ENDS)

_SIZE = re.compile(
    r"(\d{1,30}(?:\.\d+)?) *(?:(mo)(?:nths?)?|(y)(?:ears?)?|(s)(?:ecs?|econds?)?|"
    r"(m)(?:ins?|inutes?)?|(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_MONTHS = {"mo": 1, "y": 12}
_PERIODS = {"h": "hour", "d": "day", "mo": "month", "y": "year"}
# The parts of a time from the finest up, each with the strftime codes that show it.
_PARTS = {
    "microsecond": "f",
    "second": "SsTXcr",
    "minute": "MR",
    "hour": "HIkl",
    "day": "dejFDxaAuwUVW",
    "month": "mbBh",
    "year": "YyG",
}
_SAYS_UTC = re.compile(r"(?<!%)Z|UTC|GMT|\+00:?00")
_TICK, _DAY = timedelta(microseconds=1), timedelta(days=1)


class Size(NamedTuple):
    """`unit` is empty for a count."""

    amount: Decimal
    unit: str

    @classmethod
    def given(cls, window: Any) -> "Size":
        if isinstance(window, timedelta):
            is_days = not window % _DAY
            window = f"{window.days}d" if is_days else f"{window.total_seconds():f}s"
        text = str(window).strip()
        # A capital M is a month to some and a minute to others.
        found = None if text.endswith("M") else _SIZE.fullmatch(text.lower())
        if not found or not Decimal(found[1]):
            raise ConfigError(
                f"window must be above zero, as a duration or a count, not {text!r}.",
                hint='Write it as `window="7d"`, "6h", "30m" or "1mo".',
            )
        size = cls(Decimal(found[1]), "".join(found.groups("")[1:]))
        if size.unit in _MONTHS and size.amount % 1:
            raise ConfigError(marked("`window` must be a whole number of months or years."))
        return size


class _Moment(Watermark):
    """A time that a pattern writes in its own zone, unless the pattern says UTC."""

    def __init__(self, text: str, moment: datetime, is_number: bool = False) -> None:
        super().__init__(text, is_number)
        self._moment = moment

    def __format__(self, pattern: str) -> str:
        moment = self._moment
        if "%z" not in pattern and _SAYS_UTC.search(pattern):
            moment = moment.astimezone(UTC)
        seconds = str(int(moment.replace(microsecond=0).timestamp()))
        return moment.strftime(pattern.replace("%s", seconds)) if pattern else self.text


class _ZonedWatermark(Watermark):
    """`Span` takes the zone from `tzinfo`, as it does from a `datetime`."""

    def __init__(self, watermark: Watermark, moment: datetime, zone: tzinfo) -> None:
        super().__init__(watermark.text, watermark.is_number)
        self.tzinfo, self._own, self._local = zone, moment, moment.astimezone(zone)

    def __format__(self, pattern: str) -> str:
        # Of the clocks that the server may go by, the earliest misses no row.
        offset = self._local.utcoffset() or timedelta()
        if "%" in pattern and offset < min(timedelta(), self._own.utcoffset() or timedelta()):
            return format(_Moment(self.text, self._local), pattern)
        return super().__format__(pattern)


def in_zone_of(start: Any, watermark: Watermark) -> Watermark:
    """A sync's later runs keep the zone of `start`, whichever the server writes its times in."""
    zone = getattr(start, "tzinfo", None) or getattr(Watermark.given(start).value, "tzinfo", None)
    if isinstance(value := watermark.value, Decimal) and (unit := epoch_unit(value)):
        value = datetime.fromtimestamp(int(value / unit), UTC)
    if zone in (None, UTC) or not isinstance(value, datetime) or not value.tzinfo:
        return watermark
    return _ZonedWatermark(watermark, value, zone)


@dataclass(frozen=True)
class Window:
    """`values` fills the placeholders. Times are in UTC, so that they compare as instants."""

    start: Any
    end: Any
    values: Mapping[str, Watermark]

    def __str__(self) -> str:
        start, end = (v.isoformat() if isinstance(v, datetime) else v for v in self.ends)
        return f"window {start} to {end}".replace("+00:00", "Z")

    @property
    def ends(self) -> tuple[Any, Any]:
        return self.start, self.end


class Span:
    """`placeholders` are the request's, with their patterns, as `until:%Y-%m-%d`.

    A `start` that is a `Watermark` is a sync's, which may have passed `until`.
    """

    def __init__(self, start: Any, until: Any, window: Any, placeholders: Collection[str]) -> None:
        self._placeholders = [found.partition(":")[::2] for found in placeholders]
        self.names = {name for name, _ in self._placeholders}
        self._size = None if window is None else Size.given(window)
        self._check_places(start, until)
        self._stored = start if isinstance(start, Watermark) else None
        self._has_start = start is not None
        now = datetime.now(UTC).replace(microsecond=0)
        last = None if until is None or until == "now" else parse_end("until", until)
        self._model = parse_end("start", start) if self._has_start else last or in_utc(now)
        first = self._model.value
        self._is_time = isinstance(first, datetime)
        # Units in a second, if the numbers are Unix times.
        self._epoch = epoch_unit(first) if isinstance(first, Decimal) else None
        self._zone = getattr(start, "tzinfo", None) or getattr(first, "tzinfo", None) or UTC
        patterns = [pattern for _, pattern in self._placeholders if "%" in pattern]
        self._is_utc = any("%z" not in p and _SAYS_UTC.search(p) for p in patterns)
        self._is_local = not self._is_utc and any(not re.search("%:?[zs]", p) for p in patterns)
        self._part = max([*map(_finest_in, patterns), "second"], key=list(_PARTS).index)
        self._has_patterns = bool(patterns)
        if isinstance(first, datetime):
            self._choose_precision(last)
        else:
            self._epoch = self._epoch or self._epoch_by_end(last)
            self._quantum = Decimal(1).scaleb(min(0, int(first.as_tuple().exponent)))
        self.start, self.end = self._on_scale(first), self._on_scale(last.value if last else now)
        self._check_range(is_open=last is None)

    @property
    def first(self) -> Window:
        """Even where the range is empty."""
        return next(self.windows(), None) or self.window(self.start, self.end)

    def windows(self, after: Any = None) -> Iterator[Window]:
        """With `after`, the end of a window, only those that follow it."""
        start = self.start if after is None else after
        # An API that includes both ends has rows from a day to the same day.
        is_a_point = start == self.end and "until_inclusive" not in self.names
        if after is None and (is_a_point or not self._has_start):
            yield self.window(self.end, self.end)
            return
        if start >= self.end:
            return
        for end in self._boundaries():
            if end > start:
                yield self.window(start, end)
                start = end
        yield self.window(start, self.end)

    def window(self, start: Any, end: Any) -> Window:
        is_stored = self._stored is not None and start == self.start
        values = {
            # A sync's own watermark goes as the server wrote it.
            "mark": self._stored if self._stored and is_stored else self._written(start),
            "until": self._written(end),
            "until_inclusive": self._written(end - (_TICK if self._is_time else self._quantum)),
        }
        return Window(start, end, {name: values[name] for name in self.names})

    def halves(self, window: Window) -> list[Window]:
        """Empty if the placeholders can express no smaller window."""
        if "mark" not in self.names or self.names.isdisjoint(ENDS):
            return []
        start, end = window.ends
        for eighths in (4, 6, 7):
            if start < (middle := self._floor(start + (end - start) * eighths / 8)) < end:
                return [self.window(start, middle), self.window(middle, end)]
        return []

    def spellings(self, boundary: Any) -> list[str]:
        """The ways in which a row may hold the boundary's date, or its number."""
        mark = self._written(boundary)
        found = [format(mark, pattern) for _, pattern in self._placeholders]
        if moment := self.time_of(boundary):
            for day in {moment.date(), moment.astimezone(self._zone).date()}:
                found += [f"{day:%Y-%m-%d}", f"{day:%Y/%m/%d}", f"{day:%Y%m%d}", f"{day:%d %b %Y}"]
                found += [f"{day:%d{mark}%m{mark}%Y}" for mark in "./-"] + [f"{day:%m/%d/%Y}"]
                found += [f"{day.month}/{day.day}/{day.year}", f"{day:%b} {day.day}, {day.year}"]
        return list(dict.fromkeys(found))

    def time_of(self, boundary: Any) -> datetime | None:
        if isinstance(boundary, datetime):
            return boundary
        return datetime.fromtimestamp(int(boundary / self._epoch), UTC) if self._epoch else None

    def at_most_end(self, watermark: Watermark) -> Watermark:
        """A row from beyond `until` doesn't show that the rows before it were read."""
        own, end = watermark.value, self.end
        value = (
            comparable(own) if isinstance(own, datetime) == self._is_time else self._on_scale(own)
        )
        if isinstance(value, datetime) != self._is_time:
            return watermark
        reached = self._floor(value)
        if "until" in self.names:
            # The server got the end rounded down, and may have left out the rest of that day.
            end = self._floor(end)
            marks = (pattern for name, pattern in self._placeholders if name == "mark")
            if {_finest_in(pattern) for pattern in marks} != {self._part}:
                reached = value
        if reached <= end:
            return watermark
        if isinstance(own, datetime):
            return watermark.at(self.time_of(end) or end)
        if self._is_time:
            return watermark.at(Decimal(int(end.timestamp())) * (epoch_unit(own) or 1))
        return watermark.at(end)

    def _check_places(self, start: Any, until: Any) -> None:
        if start is None and (self._size or "mark" in self.names):
            needing = "window" if self._size else "{{mark}}"
            raise ConfigError(f"{needing} needs start.", hint="Pass `start`.")
        if start is not None and "mark" not in self.names:
            hint = "Put {{mark}} in a parameter, the path or the body."
            raise ConfigError(marked("`start` needs a place to go."), hint=hint)
        has_end = not self.names.isdisjoint(ENDS) or self._mark_names_a_window()
        if (self._size or until is not None) and not has_end:
            needing = "A window's end" if self._size else "until"
            hint = "Put {{until}} or {{until_inclusive}} in a parameter, the path or the body."
            raise ConfigError(f"{needing} needs a place to go.", hint=hint)

    def _mark_names_a_window(self) -> bool:
        """As /report/{{mark:%Y-%m-%d}} does with windows of a day."""
        parts = {_finest_in(pattern) for _, pattern in self._placeholders}
        size = self._size
        return size is not None and size.amount == 1 and parts == {_PERIODS.get(size.unit)}

    def _check_range(self, *, is_open: bool) -> None:
        if isinstance(self.end, datetime) != self._is_time:
            if is_open:
                detail = f"{self._model} is a number and no time, so until can't be now."
                raise ConfigError(detail, hint="Pass `until`, as a number.")
            raise ConfigError(marked("`start` and `until` must both be times, or both be numbers."))
        size = self._size
        if size and size.unit and not (self._is_time or self._epoch):
            raise ConfigError(
                f"window is a duration, and {self._model} is no time.",
                hint="Give `window` as a number with no unit.",
            )
        if size and self._is_time and not size.unit and size.amount % 1:
            raise ConfigError(marked("`window` must be a whole number of windows, or a duration."))
        if self.start > self.end and not self._stored:
            raise ConfigError(f"start is after {'now' if is_open else 'until'}.")

    def _epoch_by_end(self, last: Watermark | None) -> int | None:
        """For a range that starts at 0, or soon after."""
        return epoch_unit(last.value) if last and isinstance(last.value, Decimal) else None

    def _choose_precision(self, last: Watermark | None) -> None:
        """A placeholder with no pattern is written like `start`, with a time if it needs one."""
        size, finest = self._size, _precision_of(self._model)
        is_short = size and size.unit in _SECONDS and size.amount * _SECONDS[size.unit] % 86_400
        ends_in_a_day = last and isinstance(end := last.value, datetime) and _has_time(end)
        if finest == "day" and not self._stored and (is_short or ends_in_a_day):
            self._model, finest = Watermark("2000-01-01T00:00:00Z"), "second"
        parts = [_finest_in(pattern) if pattern else finest for _, pattern in self._placeholders]
        self._part = max([*parts, "second"], key=list(_PARTS).index)

    def _on_scale(self, value: Value) -> Any:
        """As this span's kind of value, if it can be. A time with no zone is in that of `start`."""
        if isinstance(value, Decimal):
            unit = epoch_unit(value) if self._is_time else None
            return datetime.fromtimestamp(float(value / unit), UTC) if unit else value
        moment = value.replace(tzinfo=value.tzinfo or self._zone).astimezone(UTC)
        return Decimal(int(moment.timestamp()) * self._epoch) if self._epoch else moment

    def _boundaries(self) -> Iterator[Any]:
        """Each is counted from `start`, so that a short month doesn't shift the later ones."""
        if self._size is None:
            return
        for number in count(1):
            try:
                boundary = self._boundary(self._size, number)
                # Where {{mark}} names the window, the last day needs one of its own, however short.
                is_named = self.names.isdisjoint(ENDS)
                if (self._floor(boundary) if is_named else boundary) >= self.end:
                    return
            except (OverflowError, ValueError):
                return
            yield self._floor(boundary)

    def _boundary(self, size: Size, number: int) -> Any:
        amount, start = size.amount * number, self.start
        if not size.unit:
            if self._is_time:
                return start + (self.end - start) * number / int(size.amount)
            return start + amount
        moment = self.time_of(start)
        assert moment is not None
        local = moment.astimezone(self._zone)
        if size.unit in _MONTHS:
            years, month = divmod(local.month - 1 + int(amount) * _MONTHS[size.unit], 12)
            year, month = local.year + years, month + 1
            day = min(local.day, calendar.monthrange(year, month)[1])
            return self._on_scale(local.replace(year=year, month=month, day=day))
        elapsed = timedelta(seconds=float(amount * _SECONDS[size.unit]))
        return self._on_scale((local if size.unit in "dw" else moment) + elapsed)

    def _floor(self, value: Any) -> Any:
        if self._is_time:
            return self._floor_time(value)
        if self._has_patterns and (moment := self.time_of(value)):
            value = self._on_scale(self._floor_time(moment))
        return (value / self._quantum).to_integral_value(ROUND_FLOOR) * self._quantum

    def _floor_time(self, value: datetime) -> datetime:
        finer: dict[str, Any] = {
            part: int(part in ("day", "month"))
            for part in list(_PARTS)[: list(_PARTS).index(self._part)]
        }
        local = value.astimezone(UTC if self._is_utc else self._zone).replace(**finer)
        # Without its offset, the hour that comes twice in autumn can't be told from the first.
        return local.replace(fold=0 if self._is_local else local.fold).astimezone(UTC)

    def _written(self, value: Any) -> Watermark:
        if not self._is_time:
            number, moment = self._model.at(value), self.time_of(value)
            if moment and self._has_patterns and self._zone != UTC:
                return _Moment(number.text, moment.astimezone(self._zone), number.is_number)
            return number
        local = value.astimezone(self._zone)
        # A zone with daylight saving has no one offset to copy from `start`.
        if self._zone.utcoffset(None) is None:
            return _Moment(local.replace(microsecond=0).isoformat(), local)
        return _Moment(self._model.at(value).text, local)


def in_utc(moment: datetime) -> Watermark:
    return Watermark(f"{moment:%Y-%m-%dT%H:%M:%SZ}")


def parse_end(argument: str, value: Any) -> Watermark:
    try:
        return value if isinstance(value, Watermark) else Watermark.given(value)
    except ConfigError:
        detail = f"{argument} must be a number, or a time such as 2031-03-09T08:15:00Z."
        raise ConfigError(detail) from None


def _has_time(moment: datetime) -> bool:
    return any((moment.hour, moment.minute, moment.second))


def _precision_of(model: Watermark) -> str:
    """The finest part of a time that its format keeps, down to seconds."""
    moment = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)
    lost = moment - comparable(model.at(moment).value)
    return "second" if not lost else "minute" if lost < timedelta(minutes=1) else "day"


def _finest_in(pattern: str) -> str:
    codes = set(re.findall(r"%[-_#]?(.)", pattern))
    return next((part for part, shown in _PARTS.items() if codes & set(shown)), "second")
