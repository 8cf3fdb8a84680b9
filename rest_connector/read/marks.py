"""What fills {{mark}}: a time or a number, kept in the format that it was written in."""

import datetime
import decimal
import email.utils
import re
from decimal import Decimal
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.params import format_value

Value = datetime.datetime | Decimal

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_NUMBER = re.compile(r"-?\d{1,80}(\.\d+)?([eE][-+]?\d{1,2})?")
_ISO = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:([Tt ])\d\d:\d\d(:\d\d)?([.,]\d+)?)?(.*)")
_DOT_NET = re.compile(r"(/Date\()(-?\d+)((?:[-+]\d{4})?\)/)")
_RFC_2822 = re.compile(r"(?:\w{3}, )?\d{1,2} [A-Za-z]{3} \d{4} [\d:]+ (\S+)")


def parse_value(text: str) -> Value:
    """A time without a zone gets none. Raises ValueError."""
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        if found := _DOT_NET.fullmatch(text):
            return _EPOCH + datetime.timedelta(milliseconds=int(found[2]))
        if _RFC_2822.fullmatch(text):
            return zoned(email.utils.parsedate_to_datetime(text))
    usual = re.sub(r" ?(UTC|GMT|Z)$", "Z", text.upper().replace("/", "-"))
    return datetime.datetime.fromisoformat(re.sub(r" (?=[-+][\d:]+$)", "", usual))


def zoned(moment: datetime.datetime) -> datetime.datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def comparable(value: Value) -> Any:
    return zoned(value) if isinstance(value, datetime.datetime) else value


def epoch_unit(number: Decimal) -> int | None:
    """Units per second, if the number could be a Unix time between 1973 and 2286."""
    return next((u for u in (1, 10**3, 10**6, 10**9) if 10**8 * u <= number < 10**10 * u), None)


def is_time(value: Value) -> bool:
    return isinstance(value, datetime.datetime) or epoch_unit(value) is not None


class Watermark:
    """Fills {{mark}} through `str`, {{mark:pattern}} through `format`, and JSON through `tolist`.

    It isn't a dataclass, because the JSON encoder would then write it as an object.
    """

    def __init__(self, text: str, is_number: bool = False) -> None:
        self.text, self.is_number = text, is_number

    @classmethod
    def given(cls, start: Any) -> "Watermark":
        try:
            text = format_value(start).strip()
            is_number = isinstance(parse_value(text), Decimal) and not isinstance(start, str)
        except (ValueError, OverflowError):
            raise ConfigError(
                "start must be a number, or a time such as 2031-03-09T08:15:00Z."
            ) from None
        return cls(text, is_number)

    @property
    def value(self) -> Value:
        return parse_value(self.text)

    def is_before(self, other: "Watermark") -> bool:
        mine, theirs = comparable(self.value), comparable(other.value)
        return type(mine) is type(theirs) and bool(mine < theirs)

    def at(self, value: Value) -> "Watermark":
        """Another value in this one's format, rounded down to that format's precision."""
        if isinstance(value, datetime.datetime):
            return Watermark(self._format_time(value))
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
        # If the pattern has no zone, send the earlier of UTC and local time: it misses no row.
        if offset and "%z" not in pattern and (says_utc or offset > datetime.timedelta()):
            value = value.astimezone(datetime.UTC)
        return value.strftime(pattern.replace("%s", str(int(zoned(value).timestamp()))))

    def _format_time(self, moment: datetime.datetime) -> str:
        own = self.value
        assert isinstance(own, datetime.datetime)
        moment = zoned(moment).astimezone(own.tzinfo or datetime.UTC).replace(tzinfo=own.tzinfo)
        if found := _DOT_NET.fullmatch(self.text):
            return f"{found[1]}{(moment - _EPOCH) // datetime.timedelta(milliseconds=1)}{found[3]}"
        if found := _RFC_2822.fullmatch(self.text):
            return f"{email.utils.format_datetime(moment).rpartition(' ')[0]} {found[1]}"
        if not (found := _ISO.fullmatch(self.text)):
            return moment.isoformat()
        dash, between, seconds, fraction, zone = found.groups("")
        text = moment.date().isoformat().replace("-", dash)
        if between:
            text += between + moment.strftime("%H:%M:%S" if seconds else "%H:%M")
        if fraction:
            width = len(fraction)
            text += f"{fraction[0]}{moment.microsecond:06}".ljust(width, "0")[:width]
        return text + zone
