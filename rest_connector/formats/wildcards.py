"""The records at a JSON path with a `*`."""

from collections.abc import Iterator
from typing import Any

from rest_connector.detect.failures import check_success, is_only_a_report, sign_of
from rest_connector.detect.nested_lists import check_whole
from rest_connector.exact_json import Text, encode
from rest_connector.formats.column_lists import rows_of
from rest_connector.formats.records import JsonRecords
from rest_connector.formats.unfold import unfolded
from rest_connector.paths import json_path
from rest_connector.paths.json_path import KEY_COLUMN


class GroupRecords(JsonRecords):
    """The items at the `*` of `data.*.lines`, each of which holds rows at the rest of the path.

    A server's offsets and totals count the groups, so they stay whole until paging is done.
    """

    def __init__(self, items: list[Text], rest: str, is_keyed: bool, as_columns: bool) -> None:
        super().__init__(items)
        self._rest, self._is_keyed, self._as_columns = rest, is_keyed, as_columns

    def with_items(self, items: list[Text]) -> JsonRecords:
        return GroupRecords(items, self._rest, self._is_keyed, self._as_columns)

    def rows(self) -> JsonRecords:
        found = (
            _rows_at(node, self._rest, keys, self._as_columns) for node, keys in self._groups()
        )
        return JsonRecords([encode(row) for rows in found for row in rows])

    def has_path(self) -> bool:
        head, _ = json_path.split_wildcard(self._rest)
        return any(
            json_path.locate(unfolded(node, head), head) is not None for node, _ in self._groups()
        )

    def _groups(self) -> Iterator[tuple[Any, tuple[str, ...]]]:
        for node in map(json_path.open_text, self.items):
            if self._is_keyed:
                yield json_path.child(node, "value"), (json_path.child(node, KEY_COLUMN),)
            else:
                yield node, ()


def groups_in(node: dict[str, Any] | list[Any], rest: str, as_columns: bool) -> GroupRecords:
    if isinstance(node, list):
        return GroupRecords(list(map(encode, node)), rest, False, as_columns)
    groups = [encode({KEY_COLUMN: key, "value": value}) for key, value in node.items()]
    return GroupRecords(list(groups), rest, True, as_columns)


def _check_not_failed(node: Any, path: str) -> None:
    """An error in place of a group's rows is no empty group. A record's own `error` is data."""
    names = path.split(".")
    for depth in range(len(names)):
        steps = json_path.locate(node, ".".join(names[:depth])) if depth else ()
        if steps is None:
            return
        holder = json_path.descend(node, steps)
        if isinstance(holder, dict) and any(map(sign_of, holder)):
            fields = json_path.plain(holder)
            if is_only_a_report(fields):
                check_success(fields)


def _rows_at(node: Any, path: str, keys: tuple[str, ...], as_columns: bool) -> Iterator[Any]:
    """`keys` are those that earlier wildcards stood for."""
    head, rest = json_path.split_wildcard(path)
    node = unfolded(node, head)
    steps = json_path.locate(node, head)
    found = None if steps is None else json_path.descend(node, steps)
    if found in (None, [], {}):
        _check_not_failed(node, head)
    if steps is None:
        return
    if isinstance(found, list) and steps and isinstance(name := steps[-1], str):
        check_whole(json_path.descend(node, steps[:-1]), name, found, head)
    if rest is not None and (rest or as_columns) and isinstance(found, dict | list):
        for step in list(found) if isinstance(found, dict) else range(len(found)):
            inner = (*keys, step) if isinstance(step, str) else keys
            yield from _rows_at(json_path.child(found, step), rest, inner, as_columns)
    elif as_columns:
        yield from (json_path.with_keys(row, keys) for row in rows_of(found, head))
    elif rest == "" and isinstance(found, dict):
        yield from json_path.keyed_records(found, keys)
    elif not rest and found not in (None, {}):
        for item in found if isinstance(found, list) else [found]:
            yield json_path.with_keys(item, keys) if keys else item
