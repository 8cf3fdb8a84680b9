"""JSON Lines responses, a block at a time. Lines end at line feeds only."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import check_success, is_only_a_report
from rest_connector.detect.json_records import misplaced_records
from rest_connector.exact_json import Text, exact_values
from rest_connector.formats.document import BlankDocument, Content, Document, Layout, Page
from rest_connector.formats.encoding import BLOCK
from rest_connector.formats.json_document import is_json, items_at, name_arrays, parse_top
from rest_connector.formats.records import JsonRecords, LineRecords
from rest_connector.paths import json_path

_LINES = msgspec.json.Decoder(msgspec.Raw)


class JsonLinesDocument(Document):
    format = "jsonl"
    media_types = r"nd-?json|json-?l|json-?lines|stream\+json"
    accept = "application/x-ndjson, application/jsonl, */*;q=0.8"
    may_be_empty = True

    @classmethod
    def recognises(cls, content: Content) -> bool:
        file, is_labelled = content.file, content.label == "jsonl"
        if not content.head.startswith((b"{", b"[")):
            return is_labelled
        file.seek(0)
        first = next((line for line in file if line.strip()), b"")
        has_more = any(block.strip() for block in iter(lambda: file.read(4096), b""))
        file.seek(0)
        # A lone array of objects is JSON, whatever the label says.
        is_one_line = is_labelled and not re.match(rb"\[\s*(\{|\]\s*$)", first)
        return (has_more or is_one_line) and is_json(first)

    @classmethod
    def adopt(cls, document: Document, layout: Layout) -> Document | None:
        if document.format != "json":
            return None
        # A page of one line is valid JSON too.
        kind = BlankDocument if document.value() in ([], {}, None) else cls
        return kind(document.content, document.parsing)

    def value(self) -> Any:
        return [
            value for records in self._blocks() for value in exact_values(b"\n".join(records.items))
        ]

    def page(self, layout: Layout) -> Page:
        return Page(self, self._pieces(layout), Envelope)

    def _pieces(self, layout: Layout) -> Iterator[JsonRecords]:
        path = self.parsing.records_path
        if not layout.decided:
            layout.records_path = path
        last = None
        for number, records in enumerate(self._blocks()):
            last = records or last
            if isinstance(records, LineRecords) and path in (None, "."):
                yield records
                continue
            lines = records.items
            holds_lists = path is None and lines and re.match(rb"\[\s*\{", lines[0])
            if holds_lists or path not in (None, "."):
                lines = [item for line in lines for item in _items_in_line(line, path or "")]
            yield JsonRecords(name_arrays(lines, None, layout, self.parsing.csv_header, not number))
        # A stream that breaks off often says so in a last line.
        if last and path != "." and is_only_a_report(value := exact_values(last.items[-1])[0]):
            check_success(value)

    def _blocks(self) -> Iterator[JsonRecords]:
        self.file.seek(0)
        line = 1
        while block := self.file.read(BLOCK) + self.file.readline():
            octets = np.frombuffer(block, np.uint8)
            starts = np.flatnonzero(octets[:-1] == ord("\n")) + 1
            # Splitting costs a third as much as decoding, so a large response is only counted.
            if self.large and block[0] == ord("{") and (octets[starts] == ord("{")).all():
                count = len(starts) + 1
                yield LineRecords(block, count, functools.partial(_split, block, line, count))
            else:
                yield JsonRecords(_split(block, line))
            line += len(starts) + 1


def _split(block: bytes, first_line: int, count: int | None = None) -> list[Text]:
    """`count` is the number of records that was already reported for this block, if any."""
    try:
        lines: list[Any] = _LINES.decode_lines(block)
        if count in (None, len(lines)):
            return lines
    except (msgspec.DecodeError, RecursionError):
        pass
    numbered = [(n, line) for n, line in enumerate(block.split(b"\n"), first_line) if line.strip()]
    for number, line in numbered:
        parse_top(line, number)
    return [line.strip() for _, line in numbered]


def _items_in_line(line: Text, path: str) -> list[Text]:
    top = json_path.open_text(line)
    keys = json_path.locate(top, path)
    if keys is None:
        raise misplaced_records(f"A line has nothing at records_path {path!r}.")
    found = json_path.descend(top, keys)
    for level in Envelope(json_path.plain(top, without=found), keys).levels():
        check_success(level)
    return items_at(found, path)
