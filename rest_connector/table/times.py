"""Rewrites Unix times, and times in a pattern of the user's, as ISO 8601."""

import datetime
import decimal
import re

EPOCH_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_EPOCH = datetime.datetime(1970, 1, 1)
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,2})?")


def is_pattern(pattern: str) -> bool:
    """Whether `strptime` can read with it."""
    moment = datetime.datetime(2000, 1, 2, tzinfo=datetime.UTC)
    try:
        datetime.datetime.strptime(moment.strftime(pattern), pattern)
    except (ValueError, re.error):
        return False
    return "%" in pattern


def epoch_to_iso(text: str, unit: str) -> str:
    """Raises ValueError or OverflowError rather than round."""
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    numerator, denominator = decimal.Decimal(text).as_integer_ratio()
    nanoseconds, rest = divmod(numerator * EPOCH_UNITS[unit], denominator)
    if rest:
        raise ValueError(text)
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{(_EPOCH + datetime.timedelta(seconds=seconds)).isoformat()}.{fraction:09}Z"


def pattern_to_iso(text: str, pattern: str) -> str:
    moment = datetime.datetime.strptime(text, pattern)
    if "%Z" in pattern and moment.tzinfo is None:
        # strptime reads a zone's name and then forgets it.
        if not re.search("UTC|GMT", text.upper()):
            raise ValueError(text)
        moment = moment.replace(tzinfo=datetime.UTC)
    return moment.isoformat()
