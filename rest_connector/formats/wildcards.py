"""The records at a JSON path with a `*`."""

from collections.abc import Iterator
from typing import Any

from rest_connector.detect.nested_lists import check_whole
from rest_connector.exact_json import Text, encode
from rest_connector.formats.records import JsonRecords
from rest_connector.paths import json_path
from rest_connector.paths.json_path import KEY_COLUMN


class GroupRecords(JsonRecords):
    """The items at the `*` of `data.*.lines`, each of which holds rows at the rest of the path.

    A server's offsets and totals count the groups, so they stay whole until paging is done.
    """

    def __init__(self, items: list[Text], rest: str, is_keyed: bool) -> None:
        super().__init__(items)
        self._rest, self._is_keyed = rest, is_keyed

    def with_items(self, items: list[Text]) -> JsonRecords:
        return GroupRecords(items, self._rest, self._is_keyed)

    def rows(self) -> JsonRecords:
        found = (_rows_at(node, self._rest, keys) for node, keys in self._groups())
        return JsonRecords([encode(row) for rows in found for row in rows])

    def has_path(self) -> bool:
        head, _ = json_path.split_wildcard(self._rest)
        return any(json_path.locate(node, head) is not None for node, _ in self._groups())

    def _groups(self) -> Iterator[tuple[Any, tuple[str, ...]]]:
        for node in map(json_path.open_text, self.items):
            if self._is_keyed:
                yield json_path.child(node, "value"), (json_path.child(node, KEY_COLUMN),)
            else:
                yield node, ()


def groups_in(node: dict[str, Any] | list[Any], rest: str) -> GroupRecords:
    if isinstance(node, list):
        return GroupRecords(list(map(encode, node)), rest, False)
    groups = [encode({KEY_COLUMN: key, "value": value}) for key, value in node.items()]
    return GroupRecords(list(groups), rest, True)


def _rows_at(node: Any, path: str, keys: tuple[str, ...]) -> Iterator[Any]:
    """`keys` are those that earlier wildcards stood for."""
    head, rest = json_path.split_wildcard(path)
    if (steps := json_path.locate(node, head)) is None:
        return
    found = json_path.descend(node, steps)
    if isinstance(found, list) and steps and isinstance(name := steps[-1], str):
        check_whole(json_path.descend(node, steps[:-1]), name, found, head)
    if rest and isinstance(found, dict | list):
        for step in list(found) if isinstance(found, dict) else range(len(found)):
            inner = (*keys, step) if isinstance(step, str) else keys
            yield from _rows_at(json_path.child(found, step), rest, inner)
    elif rest == "" and isinstance(found, dict):
        yield from json_path.keyed_records(found, keys)
    elif not rest and found not in (None, {}):
        for item in found if isinstance(found, list) else [found]:
            yield json_path.with_keys(item, keys) if keys else item
