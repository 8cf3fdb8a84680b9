"""What a target tells of its syncs, as plain data. Nothing here takes a lock or creates a thing."""

from collections.abc import Iterable
from typing import Any

import msgspec

from rest_connector.sync.destinations import Destination, open_destination


def status(target: str, table: str) -> dict[str, Any]:
    """One table's sync state."""
    with open_destination(target, table, writing=False) as destination:
        return _facts(destination, 1)[0]


def table_statuses(
    target: str, tables: Iterable[str] | None = None, *, runs: int = 5
) -> dict[str, dict[str, Any]]:
    """By name, for these tables or for all that were ever synced: the keys of `status`, and

    - `runs`: the latest runs, newest first, each with the keys of `last_run`
    - `last_complete`: when the latest complete run ended, or None
    - `rows`: how many the table has, or None if there is no such table
    - `schema_changes`: those of `runs`, newest first
    """
    if tables is None:
        # Any name will do: only the database is asked.
        with open_destination(target, "any", writing=False) as destination:
            tables = destination.synced_tables()
    found = {}
    for table in tables:
        with open_destination(target, table, writing=False) as destination:
            facts, latest = _facts(destination, runs)
            complete = msgspec.to_builtins(destination.runs(1, outcome="complete")) + latest
            ended = (run["ended"] for run in complete if run["outcome"] == "complete")
            found[table] = facts | {
                "runs": latest,
                "last_complete": max(ended, default=None),
                "rows": destination.count_rows() if destination.exists() else None,
                "schema_changes": [change for run in latest for change in run["schema_changes"]],
            }
    return found


def _facts(destination: Destination, count: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    state, runs = destination.read_state(), destination.runs(count)
    # A run under format 1 has no row, and a role may have the right to read only the state.
    if state.last_run and (not runs or state.last_run.started > runs[0].started):
        runs = [state.last_run, *runs][:count]
    latest = msgspec.to_builtins(runs)
    return {
        "mark": state.watermark and state.watermark.text,
        "last_run": latest[0] if latest else None,
        "stored_rows": state.progress.rows if state.progress else 0,
        "paging": state.paging.fields if state.paging else {},
        "unproved_full_page": state.unproved_full_page,
        "renamed": {name: c.column for name, c in state.columns.items() if name != c.column},
    }, latest
