"""Names that may be globs, as `dtypes`, `select` and `exclude` take them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def best_match(column: str, names: Iterable[str]) -> str | None:
    """The glob that fits the column. Of several, the one that spells out most of it."""
    fitting = (name for name in names if is_glob(name) and fnmatchcase(column, name))
    return max(fitting, key=lambda name: len(name.replace("*", "")), default=None)


def with_outer_names(column: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    return [column, *(column[:at] for at in range(len(column) - 1, 0, -1) if column[at] == ".")]
