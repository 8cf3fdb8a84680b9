"""Names for columns: dotted paths, made distinct where two paths would read the same."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rest_connector.formats import RecordFormat
from rest_connector.formats.xml_values import ANCESTOR
from rest_connector.paths.xml_path import local_name
from rest_connector.table.batch import Key

# A record's column by its path, or a for_each column by its name.
Column = Key | str


def usual_name(column: Column, source: RecordFormat) -> str:
    """A column's name unless it clashes with another's."""
    if isinstance(column, str):
        return f"parent.{column}"
    if source != "xml":
        return ".".join(column)
    return column[0][1:] if is_inherited(column, source) else ".".join(map(local_name, column))


def possible_names(column: Column, source: RecordFormat) -> tuple[str, str]:
    """What a user may call a column: its name in a clash, and its usual one."""
    return _qualified(column), usual_name(column, source)


def is_inherited(column: Column, source: RecordFormat) -> bool:
    return source == "xml" and not isinstance(column, str) and column[0].startswith(ANCESTOR)


def column_names(
    columns: Iterable[Column], source: RecordFormat, pinned: Mapping[Column, str]
) -> dict[Column, str]:
    """A name depends on which columns there are, not on their order, unless it is `pinned`.

    An attribute of an XML record's ancestor is left out if the record has a field of its name.
    """
    by_name: dict[str, list[Column]] = defaultdict(list)
    for column in (columns := list(columns)):
        by_name[usual_name(column, source)].append(column)
    names = {column: pinned[column] for column in columns if column in pinned}
    taken = set(pinned.values()) | by_name.keys()
    for usual, group in by_name.items():
        own = [c for c in group if not is_inherited(c, source)] or group
        own.sort(key=lambda column: _precedence(column, source))
        fresh = [column for column in own if column not in names]
        if fresh and usual not in pinned.values():
            names[fresh.pop(0)] = usual
        for column in fresh:
            names[column] = _first_free(_qualified(column), taken)
    return {column: names[column] for column in columns if column in names}


def _precedence(column: Column, source: RecordFormat) -> tuple[bool, int, int, str]:
    """The record's own columns first, then those without a prefix, then the deepest."""
    prefixes = sum(":" in step for step in column) if source == "xml" else 0
    return isinstance(column, str), prefixes, -len(column), repr(column)


def _qualified(column: Column) -> str:
    if isinstance(column, str):
        return f"for_each.{column}"
    return ".".join(json.dumps(s, ensure_ascii=False) if "." in s else s for s in column)


def _first_free(wanted: str, taken: set[str]) -> str:
    name, copy = wanted, 1
    while name in taken:
        name = f"{wanted}_{(copy := copy + 1)}"
    taken.add(name)
    return name
