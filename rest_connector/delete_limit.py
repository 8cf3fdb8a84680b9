"""`max_delete`: a wrong filter or account looks like a mass deletion, so those are refused."""

import contextlib
from fractions import Fraction
from typing import Any

from rest_connector.errors import ConfigError

# In a table of no more rows than this, a share says little.
_SMALL = 10


def parse_max_delete(given: Any) -> Fraction:
    if given in (None, ""):
        return Fraction(1, 2)
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if 0 <= (share := Fraction(str(given))) <= 1:
            return share
    raise ConfigError("max_delete must be a share from 0 to 1, such as 0.5.")


def check_max_delete(most: Fraction, missing: int, rows: int, name: str) -> None:
    """Raises if too many of the `rows` that `name` had are `missing`."""
    if missing and most < 1 and (missing >= rows or (rows > _SMALL and missing > most * rows)):
        raise ConfigError(
            f"{missing:,} of {rows:,} in {name} would go as missing rows, which max_delete "
            f"({float(most):g}) refuses. Nothing was changed.",
            hint="If they are really gone, run once with `max_delete=1`.",
            kind="max_delete",
        )
