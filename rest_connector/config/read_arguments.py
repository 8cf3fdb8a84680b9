"""The arguments of a read that can be typed as text, declared once.

The command line makes flags of them, Spark options, and the page controls. `parse` only turns
text into the Python value; the read checks that value.
"""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rest_connector.config.kinds import FLAG, Kind, choice
from rest_connector.params import parse_field


@dataclass(frozen=True)
class Argument:
    name: str
    label: str
    kind: Kind
    metavar: str
    help: str


def _lines(value: Any) -> Any:
    return list(filter(str.strip, value.splitlines())) if isinstance(value, str) else value


def _names_with_commas(value: Any) -> Any:
    """A list's items are whole names. In text, a name with a comma stands in double quotes."""
    if not isinstance(value, str):
        return value
    try:
        rows = list(csv.reader(_lines(value), skipinitialspace=True, strict=True))
    except csv.Error:
        raise ValueError("has a double quote that doesn't enclose a whole name") from None
    if not (names := [name.strip() for row in rows for name in row if name.strip()]):
        raise ValueError("names no column")
    return names


def _pivots(value: Any) -> Any:
    """`fields=code` also names the key that holds each pair's name."""
    if not isinstance(value, str) or "=" not in value:
        return _lines(value)
    parts = (line.partition("=") for line in _lines(value))
    return {path.strip(): key.strip() or None for path, _, key in parts}


def _mapping(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
        raise ValueError("must be a mapping")
    return {str(name): text for name, text in value}


def _number_or_text(value: Any) -> Any:
    """A number is converted, so that a JSON body doesn't get it in quotes."""
    text = str(value).strip()
    if not re.fullmatch(r"0|[1-9]\d*(\.\d+)?", text):
        return text
    return Decimal(text) if "." in text else int(text)


LINES = Kind("names", "", _lines)
_NAMES = Kind("names", "", _names_with_commas)
_MAPPING = Kind("mapping", "", _mapping)
_BOUND = Kind("text", "", _number_or_text)

# In the order in which a read applies them.
COLUMN_ARGUMENTS = (
    Argument(
        "explode",
        "Explode",
        LINES,
        "COLUMN",
        "Give a row for each item of this list.",
    ),
    Argument(
        "pivot",
        "Pivot",
        Kind("names", "", _pivots),
        "COLUMN",
        "Make columns of this list of name and value pairs. In fields=code, code holds the names.",
    ),
    Argument(
        "dtypes",
        "Column types",
        _MAPPING,
        "COLUMN=TYPE",
        "Convert a column or a glob, such as zip to string, *_ms to datetime:ms, or day to "
        "date:%d.%m.%Y.",
    ),
    Argument(
        "parse_dates", "Parse dates", FLAG, "", "Convert the columns of ISO 8601 dates or times."
    ),
    Argument(
        "select", "Select", _NAMES, "COLUMNS", "Keep only these names or globs, such as id,buyer.*."
    ),
    Argument(
        "exclude", "Exclude", _NAMES, "COLUMNS", "Leave out these names or globs, such as *.email."
    ),
    Argument("rename", "New names", _MAPPING, "OLD=NEW", "Give a column another name."),
    Argument(
        "column_names",
        "Column names",
        choice("snake"),
        "STYLE",
        "snake turns customer.firstName into customer__first_name.",
    ),
)
WINDOW_ARGUMENTS = (
    Argument(
        "start",
        "Start",
        _BOUND,
        "VALUE",
        "The time or number that first fills {{mark}}. For a sync, the first watermark.",
    ),
    Argument("until", "Until", _BOUND, "VALUE", "Where the last window ends. The default is now."),
    Argument(
        "window", "Window", _BOUND, "SPAN", "Read in windows of this size: 6h, 7d, 1mo or a count."
    ),
)
ARGUMENTS = {one.name: one for one in (*COLUMN_ARGUMENTS, *WINDOW_ARGUMENTS)}


def parse_arguments(
    given: Mapping[str, Any], declared: Mapping[str, Argument] = ARGUMENTS
) -> dict[str, Any]:
    """Keywords for `read()`. What is blank or switched off is left out."""
    return {
        name: parse_field(name, declared[name].kind.parse, value)
        for name, value in given.items()
        if (value.strip() if isinstance(value, str) else value)
    }


def as_flags(name: str, value: Any) -> list[str]:
    """The words of a command line that give this value of `parse_arguments`."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, Mapping):
        texts = [f"{column}={text or ''}" for column, text in value.items()]
    elif ARGUMENTS[name].kind is _NAMES:
        texts = ['"' + n.replace('"', '""') + '"' if re.search('^"|,', n) else n for n in value]
    else:
        texts = value if isinstance(value, list) else [str(value)]
    return [word for text in texts for word in (flag, text)]
