"""Gives each item of a list its own row."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rest_connector.detect.nested_lists import check_whole
from rest_connector.errors import setting
from rest_connector.exact_json import encode, verbatim_values
from rest_connector.formats import JsonRecords, Records
from rest_connector.messages import printable
from rest_connector.paths.json_path import keyed_records
from rest_connector.paths.xml_path import local_name


class Exploder:
    """Gives each item of a list its own row, column by column: `lines.taxes` can follow `lines`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.unseen = set(names)

    def explode(self, records: Records) -> Records:
        records = records.rows()
        if not self.names or not isinstance(records, JsonRecords):
            return records
        rows, is_xml = verbatim_values(records.items), records.source == "xml"
        for name in self.names:
            rows = [row for record in rows for row in self._explode_record(record, name, is_xml)]
        return JsonRecords(list(map(encode, rows)), records.source)

    def _explode_record(self, record: Any, name: str, is_xml: bool) -> list[Any]:
        path = name.removesuffix(".*")
        if (keys := next(_keys_to(record, path, is_xml), None)) is None:
            return [record]
        self.unseen.discard(name)
        holder = functools.reduce(operator.getitem, keys[:-1], record)
        found = holder[keys[-1]]
        if path != name and type(found) is dict:
            found = keyed_records(found)
        if type(found) is not list:
            # In XML, a list of one item is just that item.
            if is_xml and found:
                check_whole(holder, keys[-1], [found], ".".join(keys))
            return [record]
        check_whole(holder, keys[-1], found, ".".join(keys))
        # A parent without items keeps its row.
        return [_replace_at(record, keys, item) for item in found or [None]]


def explode_hint(name: str, columns: Iterable[str]) -> str | None:
    """For a name that no column has, and that may be a field inside one."""
    if holder := next((column for column in columns if name.startswith(f"{column}.")), None):
        return printable(f"For a field inside a list, pass {setting('explode', holder)} first.")
    return None


def _keys_to(node: Any, name: str, is_xml: bool) -> Iterator[tuple[str, ...]]:
    for key in node if type(node) is dict else ():
        for shown in {key, local_name(key)} if is_xml else (key,):
            if name == shown:
                yield (key,)
            elif name.startswith(f"{shown}."):
                for rest in _keys_to(node[key], name[len(shown) + 1 :], is_xml):
                    yield (key, *rest)


def _replace_at(node: dict[str, Any], keys: tuple[str, ...], item: Any) -> dict[str, Any]:
    return node | {keys[0]: _replace_at(node[keys[0]], keys[1:], item) if keys[1:] else item}
