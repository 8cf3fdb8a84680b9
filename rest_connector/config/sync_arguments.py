"""The arguments that a sync takes beyond a read's, declared once.

The command line makes flags of them, and a pipeline its keys. The sync checks their values.
"""

from rest_connector.config.kinds import FLAG, Kind, choice
from rest_connector.config.read_arguments import LINES, Argument

_TEXT = Kind("text", "", lambda value: value)

SYNC_ARGUMENTS = {
    one.name: one
    for one in (
        Argument(
            "mode",
            "Mode",
            choice("replace", "append", "merge"),
            "MODE",
            "replace, append or merge. The default is merge with a key, else replace.",
        ),
        Argument("primary_key", "Key", LINES, "COLUMN", "The column that tells rows apart."),
        Argument(
            "incremental_field",
            "Incremental field",
            _TEXT,
            "COLUMN",
            "The column that gives the watermark.",
        ),
        Argument(
            "incremental_param",
            "Incremental parameter",
            _TEXT,
            "NAME",
            "The parameter that takes the watermark.",
        ),
        Argument("lookback", "Lookback", _TEXT, "SPAN", "Go back this far from the watermark: 2h."),
        Argument(
            "mark_path",
            "Mark path",
            _TEXT,
            "PATH",
            "The watermark is the token or link here in the last response.",
        ),
        Argument("full_refresh", "Full refresh", FLAG, "", "Forget the watermark, and reload."),
        Argument(
            "children",
            "Child tables",
            LINES,
            "COLUMN",
            "Load this list into a table of its own. * takes every list of objects.",
        ),
        Argument(
            "deleted_field",
            "Deleted field",
            _TEXT,
            "COLUMN",
            "Remove the rows that this column marks as deleted.",
        ),
        Argument(
            "missing",
            "Missing rows",
            choice("keep", "delete", "flag"),
            "ACTION",
            "keep, delete or flag the rows that a complete read lacks. The default is keep.",
        ),
        Argument(
            "full_read_every",
            "Full read every",
            _TEXT,
            "SPAN",
            "Read without the watermark this often, to find missing rows: 7d, or 0 for each run.",
        ),
        Argument(
            "max_delete",
            "Most to delete",
            _TEXT,
            "SHARE",
            "Refuse to drop a larger share of the rows as missing. The default is 0.5.",
        ),
        Argument(
            "partial_rows",
            "Partial rows",
            FLAG,
            "",
            "A merge leaves alone the fields that a record lacks.",
        ),
        Argument(
            "loaded_at", "Loaded at", FLAG, "", "Add _loaded_at, the time when a row last changed."
        ),
        Argument(
            "on_type_change",
            "On type change",
            choice("widen", "fail"),
            "ACTION",
            "widen a column whose values no longer fit, or fail. The default is widen.",
        ),
        Argument(
            "parent",
            "Parent table",
            _TEXT,
            "TABLE",
            "Read once for each row of this table of the target, filling {{column}}.",
        ),
        Argument(
            "parents",
            "Parents",
            choice("all", "changed"),
            "WHICH",
            "all rows of the parent, or those changed since this table last completed.",
        ),
    )
}
