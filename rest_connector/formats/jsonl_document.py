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
from rest_connector.formats.document import Document, Layout, Page
from rest_connector.formats.encoding import BLOCK
from rest_connector.formats.json_document import items_at, name_arrays, opened
from rest_connector.formats.records import JsonRecords, LineRecords
from rest_connector.paths import json_path

_LINES = msgspec.json.Decoder(msgspec.Raw)


class JsonLinesDocument(Document):
    format = "jsonl"

    def get(self, path: str, default: Any = None) -> Any:
        return default if self.large else super().get(path, default)

    def value(self) -> Any:
        return [value for run in self._runs() for value in exact_values(b"\n".join(run.items))]

    def page(self, layout: Layout) -> Page:
        return Page(self, self._pieces(layout), Envelope)

    def _pieces(self, layout: Layout) -> Iterator[JsonRecords]:
        path = self.parsing.records_path
        if not layout.decided:
            layout.records_path = path
        last = None
        for number, run in enumerate(self._runs()):
            last = run or last
            if isinstance(run, LineRecords) and path in (None, "."):
                yield run
                continue
            lines = run.items
            holds_lists = path is None and lines and re.match(rb"\[\s*\{", lines[0])
            if holds_lists or path not in (None, "."):
                lines = [item for line in lines for item in _items_in_line(line, path or "")]
            yield JsonRecords(name_arrays(lines, None, layout, self.parsing.csv_header, not number))
        # A stream that breaks off often says so in a last line.
        if last and path != "." and is_only_a_report(value := exact_values(last.items[-1])[0]):
            check_success(value)

    def _runs(self) -> Iterator[JsonRecords]:
        self.file.seek(0)
        line = 1
        while block := self.file.read(BLOCK) + self.file.readline():
            octets = np.frombuffer(block, np.uint8)
            starts = np.flatnonzero(octets[:-1] == ord("\n")) + 1
            # Splitting costs a third as much as decoding, so a large response is spared it.
            if self.large and block[0] == ord("{") and (octets[starts] == ord("{")).all():
                count = len(starts) + 1
                yield LineRecords(block, count, functools.partial(_split, block, line, count))
            else:
                yield JsonRecords(_split(block, line))
            line += len(starts) + 1


def _split(block: bytes, first_line: int, count: int | None = None) -> list[Text]:
    """`count` is the number of lines, where that was given out as the number of records."""
    try:
        lines: list[Any] = _LINES.decode_lines(block)
        if count in (None, len(lines)):
            return lines
    except (msgspec.DecodeError, RecursionError):
        pass
    numbered = [(n, line) for n, line in enumerate(block.split(b"\n"), first_line) if line.strip()]
    for number, line in numbered:
        opened(line, number)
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
