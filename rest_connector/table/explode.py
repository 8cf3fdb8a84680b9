"""Gives each item of a list its own row."""

from collections.abc import Iterator, Sequence
from typing import Any

from rest_connector.exact_json import encode, verbatim_values
from rest_connector.formats import JsonRecords, Records
from rest_connector.paths.xml_path import local_name


class Exploder:
    """Explodes the named columns one after the other, so `lines.taxes` can follow `lines`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.unseen = set(names)

    def explode(self, records: Records) -> Records:
        if not self._names or not isinstance(records, JsonRecords):
            return records
        rows = verbatim_values(records.items)
        for name in self._names:
            rows = [
                row for record in rows for row in self._explode_record(record, name, records.source)
            ]
        return JsonRecords(list(map(encode, rows)), records.source)

    def _explode_record(self, record: Any, name: str, source: str) -> Iterator[Any]:
        keys = next(_keys_to(record, name, source == "xml"), None)
        found = record
        for key in keys or ():
            found = found[key]
        if keys is not None:
            self.unseen.discard(name)
        if keys is None or type(found) is not list:
            yield record
        else:
            # A parent without items keeps its row.
            yield from (_replace_at(record, keys, item) for item in found or [None])


def _keys_to(node: Any, name: str, is_xml: bool) -> Iterator[tuple[str, ...]]:
    for key in node if type(node) is dict else ():
        for shown in {key, local_name(key)} if is_xml else (key,):
            if name == shown:
                yield (key,)
            elif name.startswith(f"{shown}."):
                yield from (
                    (key, *rest) for rest in _keys_to(node[key], name[len(shown) + 1 :], is_xml)
                )


def _replace_at(node: dict[str, Any], keys: tuple[str, ...], item: Any) -> dict[str, Any]:
    return node | {keys[0]: _replace_at(node[keys[0]], keys[1:], item) if keys[1:] else item}
