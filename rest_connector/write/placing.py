"""Finds the row that each result in a list belongs to, by what it echoes or by its index.

It works a column at a time, so the cost grows in step with the size of the batch.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

from rest_connector.detect.vocabulary import ROW_INDEXES, folded
from rest_connector.write.sent_rows import SentRows
from rest_connector.write.signs import write_sign

# The place of a result whose fields point to different rows, or to none that was sent.
DISPUTED = -1
_MOST_NAMES, _DEEPEST, _PROBES = 300, 6, 8
_INTEGER = re.compile(r"-?\d+")

Path = tuple[str, ...]
Places = list[int | None]


class Placer:
    def __init__(self, sent: SentRows) -> None:
        self._sent, self._size = sent, len(sent)
        self._lookups: dict[Path, dict[str | None, int]] = {}

    def places(self, results: list[Any], *, may_repeat: bool) -> Places:
        """Each result's row, or None if it doesn't say. One row may have several errors."""
        merged: Places = [None] * len(results)
        for path, values in _columns(results, ()):
            for places in self._claims(path, values, may_repeat):
                if merged.count(None) == len(merged):
                    merged = places
                elif places != merged:
                    merged = list(map(_agree, merged, places))
        return merged

    def contradicts_position(self, results: list[Any]) -> bool:
        """Whether the results echo a column in another order, be its values distinct or not."""
        for path, values in _columns(results, ()):
            if not path or write_sign(path[-1]):
                continue
            for column in self._own_columns(path):
                keys, sent = _keys(values), _keys(self._row_columns[column])
                echoed = set(keys) - {None}
                # One value in a nested object, such as an owner's id, is the same for all rows.
                if (len(echoed) == 1 and len(path) > len(column)) or not echoed <= set(sent):
                    continue
                pairs = zip(keys, sent, strict=True)
                if any(key and own and key != own for key, own in pairs):
                    return True
        return False

    def _own_columns(self, path: Path) -> list[Path]:
        """The rows' columns whose names end most like this one's."""
        shared = {column: _shared_ending(path, column) for column in self._row_columns}
        longest = max(shared.values(), default=0)
        return [column for column, length in shared.items() if length == longest > 0]

    @cached_property
    def _row_columns(self) -> dict[Path, list[Any]]:
        return dict(_columns(self._sent.rows, ()))

    def _claims(self, path: Path, values: list[Any], may_repeat: bool) -> Iterator[Places]:
        own = self._own_columns(path)
        if path and write_sign(path[-1]) and not (own and path[-1] == "code"):
            return
        if path and path[-1] in ROW_INDEXES and len(path) <= 2 and not own:
            yield from self._by_index(values, may_repeat)
            return
        probes = list(map(_key, islice((v for v in values if v is not None), _PROBES)))
        # Its own column comes first: a manager's address is also some other row's address.
        for column in own:
            if not self._lookup(column) and probes[0] in map(_key, self._row_columns[column]):
                return
        if found := self._by_echo(own, values, probes, may_repeat):
            yield from found
        elif texts := [key for key in probes if key and not _INTEGER.fullmatch(key)]:
            yield from self._by_echo(list(self._row_columns), values, texts, may_repeat)

    def _by_echo(
        self, columns: list[Path], values: list[Any], probes: Sequence[str | None], may_repeat: bool
    ) -> list[Places]:
        found = []
        for lookup in map(self._lookup, columns):
            if not any(map(lookup.__contains__, probes)):
                continue
            keys = _keys(values)
            places = list(map(lookup.get, keys))
            hits = len(places) - places.count(None)
            if not may_repeat and len(set(places) - {None}) < hits:
                continue
            # New ids may overlap the rows' numbers by chance, while a text may come back tidied.
            is_whole = hits == len(keys) - keys.count(None)
            if is_whole or not any(_INTEGER.fullmatch(key) for key in keys if key):
                found.append(places)
        return found

    def _by_index(self, values: list[Any], may_repeat: bool) -> Iterator[Places]:
        numbers = [int(k) if k and len(k) < 12 and k.isdecimal() else None for k in _keys(values)]
        given = [number for number in numbers if number is not None]
        if not given or (not may_repeat and len(set(given)) < len(given)):
            return
        if max(given) < self._size:
            yield numbers
        elif set(given) == set(range(1, self._size + 1)):
            yield [number and number - 1 for number in numbers]
        elif may_repeat:
            yield [DISPUTED] * len(numbers)

    def _lookup(self, column: Path) -> dict[str | None, int]:
        """The row of each value in a column. Empty unless its values are distinct."""
        if column not in self._lookups:
            keys = _keys(self._row_columns[column])
            lookup = dict(zip(keys, range(self._size), strict=True))
            lookup.pop(None, None)
            is_distinct = len(lookup) == len(keys) - keys.count(None)
            self._lookups[column] = lookup if is_distinct else {}
        return self._lookups[column]


def _columns(nodes: list[Any], path: Path) -> Iterator[tuple[Path, list[Any]]]:
    """Each path to a text or an integer, with every node's value there."""
    kinds = set(map(type, nodes))
    if str in kinds or int in kinds:
        yield path, nodes
    if len(path) >= _DEEPEST:
        return
    if list in kinds:
        only = [node[0] if type(node) is list and len(node) == 1 else None for node in nodes]
        yield from _columns(only, path)
    if dict in kinds:
        objects = nodes if len(kinds) == 1 else [n if type(n) is dict else {} for n in nodes]
        for name in islice(dict.fromkeys(chain.from_iterable(objects)), _MOST_NAMES):
            steps = map(folded, name.split("."))
            yield from _columns([item.get(name) for item in objects], (*path, *steps))


def _key(value: Any) -> str | None:
    if type(value) is str:
        return value.strip().lower() or None
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole else None


def _keys(values: list[Any]) -> list[str | None]:
    kinds = set(map(type, values))
    if kinds == {str}:
        return [value.strip().lower() or None for value in values]
    return list(map(str if kinds == {int} else _key, values))


def _shared_ending(one: Path, other: Path) -> int:
    length = 0
    while length < min(len(one), len(other)) and one[-1 - length] == other[-1 - length]:
        length += 1
    return length


def _agree(one: int | None, other: int | None) -> int | None:
    if one is None or other is None:
        return other if one is None else one
    return one if one == other else DISPUTED
