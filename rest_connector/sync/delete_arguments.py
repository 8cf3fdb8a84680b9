"""The arguments by which a sync removes rows, checked before anything is sent."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rest_connector.delete_limit import parse_max_delete
from rest_connector.errors import ConfigError
from rest_connector.messages import listed, nearest
from rest_connector.read.window_arguments import given
from rest_connector.sync.watermark import Lookback
from rest_connector.table.shaping import Shaping

_ACTIONS = ("keep", "delete", "flag")


class DeleteArguments:
    """`missing` is None where such rows are kept, and `full_read_every` is in seconds."""

    def __init__(self, own: Mapping[str, Any], shaping: Shaping) -> None:
        field, action = given(own.get("deleted_field")), given(own.get("missing"))
        if not isinstance(field, str | None):
            raise ConfigError("deleted_field must be a column's name.")
        self.field = field and field.strip()
        self._namer, self._selection = shaping.namer(), shaping.selection()
        if (word := str("keep" if action is None else action).strip().lower()) not in _ACTIONS:
            detail = f"missing must be {listed(_ACTIONS)}, not {action!r}."
            raise ConfigError(detail, hint=nearest(word, _ACTIONS).strip())
        self.missing = None if word == "keep" else word
        self.max_delete = parse_max_delete(own.get("max_delete"))
        if given(own.get("max_delete")) is not None and not self.missing:
            raise ConfigError(
                "max_delete guards only the rows that missing removes, and those are kept.",
                hint='Set `missing="delete"` or `missing="flag"`, or leave `max_delete` out.',
            )
        self.full_read_every = _parse_seconds(given(own.get("full_read_every")))

    def is_field(self, name: str) -> bool:
        """For a column's own name, in which XML may have prefixes."""
        local = re.sub(r"[^.@:]+:", "", name)
        return self.field in (name, local, self._namer.wanted(local), self._namer.wanted(name))

    def check(self, mode: str, is_incremental: bool, parent_columns: Sequence[str]) -> None:
        if self.field and mode == "append":
            raise ConfigError(
                "An append never removes a row, so it can't take deleted_field.",
                hint='Set `primary_key` and `mode="merge"`.',
            )
        if self.field and not self._is_read(self._namer.own_name(self.field)):
            raise ConfigError(
                f"deleted_field names {self.field}, which select or exclude leaves out.",
                hint="Keep it whole in `select` and `exclude`.",
            )
        if self.missing and mode != "merge":
            raise ConfigError(
                "missing needs a merge, which tells by the key that a row is gone.",
                hint='Set `primary_key` and `mode="merge"`.',
            )
        if self.missing and is_incremental and self.full_read_every is None:
            raise ConfigError(
                "An incremental read doesn't show which rows are gone, so missing needs "
                "full_read_every.",
                hint='Set `full_read_every="7d"`, or 0 to read everything on each run.',
            )
        if self.missing and not all(self._selection.keeps(n, "json") for n in parent_columns):
            raise ConfigError(
                "missing needs the columns of for_each, to tell whose rows were read.",
                hint="Keep them in `select` and `exclude`.",
            )

    def _is_read(self, name: str) -> bool:
        selection = self._selection
        if any(other.startswith(f"{name}.") for other in selection.exclude):
            return False
        if any(map(self.is_field, selection.exclude)):
            return False
        return selection.may_keep(name) or any(map(self.is_field, selection.select))


def _parse_seconds(span: Any) -> float | None:
    try:
        return None if span is None else float(Lookback.given(span).amount)
    except ConfigError:
        raise ConfigError('full_read_every must be 0, seconds, or a span such as "7d".') from None
