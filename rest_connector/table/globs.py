"""Names that may be globs, as `dtypes`, `select` and `exclude` take them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from rest_connector.errors import ConfigError


class ColumnName(str):
    """A name that is known to be a column's, and so is no glob whatever it holds."""


def is_glob(name: str) -> bool:
    return not isinstance(name, ColumnName) and any(mark in name for mark in "*?[")


def late_column_error(name: str) -> ConfigError:
    """A name that is a column is no glob, but this one has been applied to others already."""
    return ConfigError(
        f"{name} was taken as a glob, and a later record has a column of that name.",
        hint="To mean the column, put each *, ? or [ in brackets, as in [*].",
    )


def best_match(column: str, names: Iterable[str]) -> str | None:
    """The glob that fits the column. Of several, the one that spells out most of it."""
    fitting = (name for name in names if is_glob(name) and fnmatchcase(column, name))
    return max(fitting, key=lambda name: len(name.replace("*", "")), default=None)


def without_item_steps(name: str) -> list[str]:
    """`crew.*.phone` and `crew[*].phone` as `crew.phone`: a column's name has no step for items."""
    first, *rest = re.split(r"(?:\.\*|\[\*?\])(?=\.)", name)
    spellings = [first]
    for part in rest:
        # Each `*` may stand for a list's items or for an object's keys.
        spellings = [start + step + part for start in spellings for step in ("", ".*")]
    return spellings


def with_outer_names(column: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    return [column, *(column[:at] for at in range(len(column) - 1, 0, -1) if column[at] == ".")]
