"""The first rows with their secrets masked, as a frame and as plain data."""

import decimal
import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from rest_connector.secrets.redact import Redactor

SHOWN_ROWS = 20
# Types are chosen over more rows than are shown.
TYPED_ROWS = 1000
# JavaScript rounds larger integers.
_EXACT_IN_JSON = 2**53


def masked_preview(frame: pd.DataFrame, redactor: Redactor) -> pd.DataFrame:
    """A server may echo a credential in any cell or name."""

    def mask(value: Any) -> Any:
        if isinstance(value, str):
            return redactor.text(value)
        is_number = isinstance(value, int | decimal.Decimal)
        return "***" if is_number and redactor.holds_secret(str(value)) else value

    shown = frame.head(SHOWN_ROWS).copy()
    shown.attrs = {}
    for name in frame.columns:
        values = shown[name].tolist()
        masked = [_mapped(value, mask) for value in values]
        if any(new is not old and new != old for new, old in zip(masked, values, strict=True)):
            dtype = shown[name].dtype if isinstance(shown[name].dtype, pd.StringDtype) else object
            shown[name] = pd.Series(masked, shown.index, dtype)
    return shown.rename(columns=redactor.text)


def plain_preview(frame: pd.DataFrame) -> dict[str, Any]:
    """Numbers that a reader of JSON would round are given as text."""
    series = [column for _, column in frame.items()]
    rows = zip(*(column.tolist() for column in series), strict=True)
    return {
        "columns": [{"name": str(column.name), "type": _type(column)} for column in series],
        "rows": [[_mapped(value, _plain) for value in row] for row in rows],
    }


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value)


def _plain(value: Any) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, int):
        return value if abs(value) <= _EXACT_IN_JSON else str(value)
    if isinstance(value, float) and math.isfinite(value):
        return value
    return str(value)


def _type(column: "pd.Series[Any]") -> str:
    kind = str(column.dtype).lower()
    if kind == "object":
        kinds = {type(value) for value in column.dropna()}
        names: dict[type, str] = {list: "list", int: "integer", decimal.Decimal: "decimal"}
        return names.get(kinds.pop(), "json") if len(kinds) == 1 else "json"
    known = ("integer", "float", "boolean", "decimal", "list", "datetime")
    return next((name for name in known if kind.startswith(name[:3])), "string")
