"""The arguments of a push, declared once.

The command line makes flags of them, and a pipeline its keys. The push checks their values.
"""

import json
from typing import Any

from rest_connector.config.kinds import Kind, choice
from rest_connector.config.read_arguments import LINES, Argument
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS


def _changes(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('must be a JSON object of fields, such as {"method": "PATCH"}') from None


_TEXT = Kind("text", "", lambda value: value)
_CHANGES = Kind("text", "", _changes)

PUSH_ARGUMENTS = {
    one.name: one
    for one in (
        Argument("key", "Key", LINES, "COLUMN", "The column that tells rows apart."),
        Argument("state", "State", _TEXT, "URL", "The database that remembers what was sent."),
        Argument(
            "remote_id",
            "Remote id",
            _TEXT,
            "PATH",
            "Where a create's result holds the new id: a path, or header:Location.",
        ),
        Argument("update", "Update", _CHANGES, "JSON", "The fields that differ for a changed row."),
        Argument(
            "delete", "Delete", _CHANGES, "JSON", "The fields that differ for a row that is gone."
        ),
        Argument(
            "lookup", "Lookup", _CHANGES, "JSON", "The fields of a GET that finds a row's record."
        ),
        SYNC_ARGUMENTS["max_delete"],
        Argument(
            "on_error",
            "On error",
            choice("raise", "continue"),
            "ACTION",
            "raise after the last row if any failed, or continue. The default is raise.",
        ),
    )
}
