"""JSON Lines responses."""

import functools
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from rest_connector.detect import failures
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.records import misplaced_records
from rest_connector.errors import ParseError, marked
from rest_connector.exact_json import Text, encode, exact_values, split_texts
from rest_connector.formats import column_lists
from rest_connector.formats.array_rows import name_arrays
from rest_connector.formats.document import BlankDocument, Content, Document, Layout, Page
from rest_connector.formats.encoding import BLOCK, HEAD_SIZE, read_head, size_of
from rest_connector.formats.json_document import is_json, items_at, parse_top, split_path
from rest_connector.formats.loose_json import with_valid_numbers
from rest_connector.formats.records import JsonRecords, LineRecords
from rest_connector.formats.unfold import unfolded
from rest_connector.formats.wildcards import groups_in
from rest_connector.paths import json_path


class JsonLinesDocument(Document):
    """Read a block at a time. Lines end at line feeds only."""

    format = "jsonl"
    media_types = r"nd-?json|json-?l|json-?lines|stream\+json"
    may_be_empty = True

    @classmethod
    def recognises(cls, content: Content) -> bool:
        file, is_labelled = content.file, content.label == "jsonl"
        if not content.head.startswith((b"{", b"[")):
            return is_labelled
        # The first line may be all of a large document, so it is read only if it must be.
        end = _end_of_first_line(file, content.head)
        file.seek(end)
        has_more = any(block.strip() for block in iter(lambda: file.read(4096), b""))
        file.seek(0)
        # A lone array of objects is JSON, whatever the label says.
        is_one_line = is_labelled and not re.match(rb"\[\s*(\{|\]\s*$)", content.head)
        return (has_more or is_one_line) and is_json(read_head(file, end))

    @classmethod
    def adopt(cls, document: Document, layout: Layout) -> Document | None:
        if document.format != "json":
            return None
        # A page of one line is valid JSON too.
        kind = BlankDocument if document.value() in ([], {}, None) else cls
        return kind(document.content, document.parsing)

    def value(self) -> Any:
        texts = (b"\n".join(records.items) for records in self._blocks())
        return [value for text in texts for value in exact_values(text)]

    def page(self, layout: Layout) -> Page:
        return Page(self, self._pieces(layout), Envelope)

    def _pieces(self, layout: Layout) -> Iterator[JsonRecords]:
        path = self.parsing.records_path
        if not layout.decided:
            layout.records_path = path
        last, as_columns = None, self.parsing.records_orient == "columns"
        for number, records in enumerate(self._blocks()):
            last = records or last
            if isinstance(records, LineRecords) and path in (None, ".") and not as_columns:
                yield records
                continue
            lines = records.items
            holds_lists = path is None and lines and re.match(rb"\[\s*\{", lines[0])
            if holds_lists or as_columns or path not in (None, "."):
                lines = [
                    item for line in lines for item in _items_in_line(line, path or "", as_columns)
                ]
            yield JsonRecords(name_arrays(lines, None, layout, self.parsing.csv_header, not number))
        # A stream that breaks off often says so in a last line.
        value: Any = exact_values(last.items[-1])[0] if last and path != "." else None
        if failures.is_only_a_report(value):
            failures.check_success(value)

    def _blocks(self) -> Iterator[JsonRecords]:
        self.file.seek(0)
        line = 1
        while block := self.file.read(BLOCK) + self.file.readline():
            octets = np.frombuffer(block, np.uint8)
            starts = np.flatnonzero(octets[:-1] == ord("\n")) + 1
            count = len(starts) + 1
            # Splitting costs a third as much as decoding, so a large response is only counted.
            if self.large and block[0] == ord("{") and (octets[starts] == ord("{")).all():
                split = functools.partial(_split, block, line, count)
                yield LineRecords(block, count, "json", split)
            else:
                yield JsonRecords(_split(block, line))
            line += count


def _split(block: bytes, first_line: int, count: int | None = None) -> list[Text]:
    """`count` is the number of records that was already reported for this block, if any."""
    try:
        lines = split_texts(block)
        if count in (None, len(lines)):
            return lines
    except ParseError:
        pass
    block = with_valid_numbers(block)
    numbered = [(n, line) for n, line in enumerate(block.split(b"\n"), first_line) if line.strip()]
    for number, line in numbered:
        parse_top(line, number)
    return [line.strip() for _, line in numbered]


def _items_in_line(line: Text, path: str, as_columns: bool) -> list[Text]:
    top = unfolded(json_path.open_text(line), json_path.split_wildcard(path)[0])
    head, rest = split_path(top, path)
    keys = json_path.locate(top, head)
    if keys is None:
        raise misplaced_records(marked("A line has nothing at `records_path` {!r}.", path))
    found = json_path.descend(top, keys)
    for level in Envelope(json_path.plain(top, without=found), keys).levels():
        failures.check_success(level)
    if as_columns and rest is None:
        return list(map(encode, column_lists.rows_of(found, path)))
    if rest is not None and (rest or as_columns) and isinstance(found, dict | list):
        groups = groups_in(found, rest, as_columns)
        if found and not groups.has_path():
            raise misplaced_records(marked("A line has nothing at `records_path` {!r}.", path))
        return groups.rows().items
    return items_at(found, path, rest is not None)


def _end_of_first_line(file: IO[bytes], head: bytes) -> int:
    """Of the first that isn't blank, which `head` starts."""
    # From the file's start, since a body in memory is then read without a copy.
    start, at = min(size_of(file), HEAD_SIZE) - len(head), file.seek(0)
    while block := file.read(BLOCK):
        if (end := block.find(b"\n", max(0, start - at))) >= 0:
            return at + end
        at += len(block)
    return at
