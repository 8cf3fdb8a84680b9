"""The rows of a request as the server saw them, for recognising their echo in a response."""

import csv
import html
import io
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rest_connector.config import SendingFields
from rest_connector.detect.failures import Members, sign_of
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ParseError
from rest_connector.exact_json import exact_values
from rest_connector.write.row_batch import RowBatch
from rest_connector.write.serialize.values import text_of

# Enough for XML that we wrote ourselves, whose prefixes may be declared outside the record.
_XML_ELEMENT = re.compile(r"<([^\s<>/][^<>]*)>([^<]*)")
_XML_ATTRIBUTE = re.compile(r' ([^\s="]+)="([^"]*)"')


class SentRows:
    """Decodes the rows only once a response gives a reason to. `heading` is a CSV header line."""

    def __init__(
        self, batch: RowBatch, sending: SendingFields, heading: bytes, delimiter: str
    ) -> None:
        self.watched, self._records = batch.values, batch.records
        self._sending, self._heading, self._delimiter = sending, heading, delimiter
        self._facts: dict[int | None, set[tuple[str, str]]] = {}

    def __len__(self) -> int:
        return len(self._records)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        try:
            rows = self._decode()
        except (ParseError, csv.Error):  # Too deep, or too long a field.
            rows = []
        if len(rows) != len(self):
            return list(map(dict, self.watched))
        pairs = zip(rows, self.watched, strict=True)
        return [{**watched, **row} if watched else row for row, watched in pairs]

    def is_echo(self, row: int | None, name: str, fields: Members) -> bool:
        """Whether the field `name` of a result only repeats that row, or with None any row."""
        if row is not None and (sent := self.rows[row]).get(name) is not None:
            others = {folded(n.partition(".")[0]) for n in sent if sent[n] is not None}
            others = {column for column in others if not sign_of(column)}
            if others and all(map(sign_of, fields)):
                return False  # An echo would have the rest of the row too.
        key, facts = folded(name), self._facts_of(row)
        leaves = {(key, text) for _, text in _named_leaves(fields[name], ())}
        return bool(leaves) and leaves <= facts

    def is_whole_echo(self, row: int | None, fields: Members) -> bool:
        """Whether a result has every column of a row, and so is more than a key with a report."""
        sent = {} if row is None else self.rows[row]
        return len(sent) > 1 and sent.keys() <= fields.keys()

    def holds(self, row: int | None, value: Any) -> bool:
        """Whether the value was sent in that row, under any name."""
        return ("", text_of(value).lower()) in self._facts_of(row)

    def _facts_of(self, row: int | None) -> set[tuple[str, str]]:
        if row not in self._facts:
            leaves = _named_leaves(self.rows if row is None else self.rows[row], ("",))
            self._facts[row] = {(name, text) for names, text in leaves for name in names}
        return self._facts[row]

    def _decode(self) -> list[dict[str, Any]]:
        records, kind = self._records, self._sending.request_format
        if None in records:
            return []
        if kind in ("form", "multipart"):
            return [{n: v for n, v in record if isinstance(v, str)} for record in records]
        if kind == "xml":
            return [dict(_xml_values(record.decode())) for record in records]
        if kind == "csv":
            text = io.StringIO(b"".join([self._heading, *records]).decode(), newline="")
            return list(csv.DictReader(text, delimiter=self._delimiter, restkey=""))
        rows, key = exact_values(b"\n".join(records)), self._sending.row_key
        rows = [row.get(key, row) for row in rows if isinstance(row, dict)] if key else rows
        return [row for row in rows if isinstance(row, dict)]


def _xml_values(record: str) -> Iterator[tuple[str, str]]:
    for tag, text in _XML_ELEMENT.findall(record):
        for name, value in [(tag.split()[0], text), *_XML_ATTRIBUTE.findall(tag)]:
            if value:
                yield name, html.unescape(value)


def _named_leaves(node: Any, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each plain value, with the names of all that hold it."""
    if isinstance(node, dict):
        for name, item in node.items():
            yield from _named_leaves(item, (*names, *map(folded, name.split("."))))
    elif isinstance(node, list):
        for item in node:
            yield from _named_leaves(item, names)
    elif node is not None:
        yield names, text_of(node).lower()
