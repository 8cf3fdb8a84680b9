"""Records as dicts. One that a write would otherwise reshape is marked by its class."""

from typing import Any

from rest_connector.exact_json import exact_values
from rest_connector.formats.records import CellRecords, Records


class DottedRecord(dict[str, Any]):
    """Some keys have dots of their own, which stand for no nesting."""


class BareRecord(dict[str, Any]):
    """A record that was no object, under the key `value`."""


def as_dicts(records: Records) -> list[dict[str, Any]]:
    """JSON keeps its kinds and exact numbers. XML and CSV have only text."""
    rows = records.rows()
    values = rows.table.to_pylist() if isinstance(rows, CellRecords) else exact_values(rows.text)
    return list(map(_marked, values))


def _marked(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return BareRecord(value=value)
    return DottedRecord(value) if "." in "".join(value) else value
