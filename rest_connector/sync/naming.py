"""Gives each of a read's columns a name that the database keeps apart from the others."""

from collections.abc import Mapping, Sequence
from itertools import count

from rest_connector.sync.destinations import Database
from rest_connector.sync.destinations.base import digest


def column_names(
    database: Database, wanted: Sequence[str], given: Mapping[str, str], existing: Sequence[str]
) -> dict[str, str]:
    """Names once `given` stay. A column that the user made is found in any case."""
    names = dict(given)
    free = [name for name in existing if name not in set(given.values())]
    for alike in (str, str.lower):
        unused = {alike(name): name for name in free if name not in set(names.values())}
        for name in wanted:
            if name not in names and alike(name) in unused:
                names[name] = unused.pop(alike(name))
    taken = set(map(database.folded, (*existing, *names.values(), *database.reserved_names)))
    new = [name for name in wanted if name not in names]
    for name in new:
        if name and _usable(database, name) == name and database.folded(name) not in taken:
            names[name] = name
            taken.add(database.folded(name))
    for name in new:
        if name not in names:
            spellings = (_suffixed(database, name, attempt) for attempt in count())
            names[name] = next(n for n in spellings if database.folded(n) not in taken)
            taken.add(database.folded(names[name]))
    return names


def _suffixed(database: Database, name: str, attempt: int) -> str:
    suffix = f"_{digest(name + ' ' * attempt)[:8]}"
    return _usable(database, name, len(suffix)) + suffix


def _usable(database: Database, name: str, spare: int = 0) -> str:
    most = database.longest_name and database.longest_name - spare
    return name.replace("\0", "").encode(errors="ignore")[:most].decode(errors="ignore")
