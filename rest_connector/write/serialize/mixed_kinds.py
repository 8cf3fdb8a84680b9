"""Gives back their kinds to the values of a column that a read made text, since they were mixed."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec

from rest_connector.table.infer_json import MixedKinds, apparent_kind
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.values import Unsendable

_JSON = msgspec.json.Decoder(float_hook=Decimal)
_NAMES = {"number": "a number", "bool": "a boolean", "list": "a list", "object": "an object"}


def with_kinds(cells: Cells, wanted: Collection[str] = _NAMES, *, strict: bool = True) -> Cells:
    """`wanted` are the kinds that the format can tell from text.

    A value that may have been text is refused if `strict`, and else stays text.
    """
    if cells.columns is None or not cells.origin.mixed_kinds:
        return cells
    restored = {}
    for name, mixed in cells.origin.mixed_kinds.items():
        kinds = [kind for kind in wanted if strict or kind not in mixed.also_text]
        if values := cells.columns.get(name):
            restored[name] = [_restore(v, mixed, kinds, row, name) for row, v in enumerate(values)]
    return replace(cells, columns=cells.columns | restored)


def _restore(value: Any, mixed: MixedKinds, wanted: Collection[str], row: int, name: str) -> Any:
    kind = apparent_kind(value) if type(value) is str else None
    if kind is None or kind not in mixed.kinds or kind not in wanted:
        return value
    if kind in mixed.also_text:
        raise Unsendable(
            f"may have come as {_NAMES[kind]} or as text, since the read found both there",
            row,
            name,
            "Write the connection's records(), which keep their kinds, or give the column one "
            "type with `dtypes`.",
        )
    with contextlib.suppress(ArithmeticError):  # An exponent that no Decimal holds.
        return _JSON.decode(value)
    raise Unsendable("is a number that is out of all range", row, name)
