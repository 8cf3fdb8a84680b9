"""Names a table's columns. A name that the database would fold, cut or refuse gets a suffix."""

from collections.abc import Mapping, Sequence
from itertools import count

from rest_connector.sync.destinations.database import Database
from rest_connector.sync.state import digest


def choose_names(
    database: Database, wanted: Sequence[str], given: Mapping[str, str], existing: Sequence[str]
) -> dict[str, str]:
    """Maps a read's names to columns. Names `given` before stay; the user's match in any case."""
    names = dict(given)
    free = [name for name in existing if name not in set(given.values())]
    for alike in (str, str.lower):
        unused = {alike(name): name for name in free if name not in set(names.values())}
        for name in wanted:
            if name not in names and alike(name) in unused:
                names[name] = unused.pop(alike(name))
    taken = set(map(database.fold_case, (*existing, *names.values(), *database.reserved_names)))
    new = [name for name in wanted if name not in names]
    for name in new:
        if name and _truncated(database, name) == name and database.fold_case(name) not in taken:
            names[name] = name
            taken.add(database.fold_case(name))
    for name in new:
        if name not in names:
            candidates = (_suffixed(database, name, attempt) for attempt in count())
            names[name] = next(n for n in candidates if database.fold_case(n) not in taken)
            taken.add(database.fold_case(names[name]))
    return names


def _suffixed(database: Database, name: str, attempt: int) -> str:
    suffix = f"_{digest(name + ' ' * attempt)[:8]}"
    return _truncated(database, name, len(suffix)) + suffix


def _truncated(database: Database, name: str, spare: int = 0) -> str:
    most = database.longest_name and database.longest_name - spare
    return name.replace("\0", "").encode(errors="ignore")[:most].decode(errors="ignore")
