"""The arguments of a push, and where its rows come from, declared once.

The command line makes flags of them, and a pipeline its keys. The push checks their values.
"""

import json
from collections.abc import Mapping
from typing import Any

from rest_connector.config.kinds import FLAG, TEXT, Kind, choice
from rest_connector.config.read_arguments import ARGUMENTS, LINES, Argument
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS


def _changes(value: Any) -> dict[str, Any]:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        value = None
    if not isinstance(value, Mapping):
        raise ValueError('must be a mapping of fields, such as {"method": "PATCH"}')
    return dict(value)


CHANGES = ("update", "delete", "lookup")
_FIELDS = Kind("fields", "", _changes)

PUSH_ARGUMENTS = {
    one.name: one
    for one in (
        Argument("key", "", LINES, "COLUMN", "The column that tells rows apart."),
        Argument("state", "", TEXT, "DATABASE", "The database that remembers what was sent."),
        Argument("name", "", TEXT, "NAME", "What the state calls this push."),
        Argument("remote_id", "", TEXT, "PATH", "Where a create's result has the new id."),
        Argument("update", "", _FIELDS, "JSON", "The fields that differ for a changed row."),
        Argument("delete", "", _FIELDS, "JSON", "The fields that differ for a row that is gone."),
        Argument("lookup", "", _FIELDS, "JSON", "The fields of a GET that finds a row's record."),
        SYNC_ARGUMENTS["max_delete"],
        Argument(
            "on_error",
            "",
            choice("raise", "continue"),
            "ACTION",
            "raise at the end if a row failed, or continue. The default is raise.",
        ),
        Argument("dry_run", "", FLAG, "", "Show the plan, and change nothing."),
        Argument("query", "", TEXT, "SQL", "The SELECT that gives the rows."),
        Argument("sheet", "", TEXT, "NAME", "The sheet of an .xlsx file that has several."),
        ARGUMENTS["dtypes"],
    )
}
