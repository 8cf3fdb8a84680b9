"""Keeps the names of a table's for_each columns, which one read would choose by its own records."""

from collections.abc import Iterable

from rest_connector.sync.column_types import NULL
from rest_connector.sync.state import State
from rest_connector.table.columns import possible_names


def fixed_names(state: State, parents: Iterable[str]) -> dict[str, str]:
    """The names that the table has settled, for these columns of for_each and for earlier ones."""
    names = dict(state.parent_columns or {})
    for parent in parents:
        qualified, usual = possible_names(parent, "json")
        if parent in names:
            continue
        if qualified in state.columns:
            names[parent] = qualified
        elif usual in state.columns and state.columns[usual].kind != NULL:
            # Format 1 doesn't say whose it is. In a clash, it would have the other name too.
            names[parent] = usual if state.parent_columns is None else qualified
    return names
