"""JSON responses."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rest_connector.config import ResponseFields
from rest_connector.detect import failures, shapes
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.keyed import is_dated_list, without_index
from rest_connector.detect.records import (
    ambiguous_records,
    find_json_records,
    holds_records,
    misplaced_records,
)
from rest_connector.detect.vocabulary import has_own_id, is_envelope_name, is_paged
from rest_connector.errors import ParseError, marked
from rest_connector.exact_json import Text, check_depth, encode, exact_values, too_deep
from rest_connector.formats import column_lists
from rest_connector.formats.array_rows import name_arrays, name_in_pieces
from rest_connector.formats.document import Content, Document, Layout, Page
from rest_connector.formats.encoding import BLOCK, IN_MEMORY, read_head, size_of
from rest_connector.formats.large_array import LargeArray, open_large
from rest_connector.formats.loose_json import with_valid_numbers
from rest_connector.formats.records import JsonRecords
from rest_connector.formats.wildcards import groups_in
from rest_connector.messages import listed
from rest_connector.paths import json_path

_PIECE = 20_000


class JsonDocument(Document):
    format = "json"
    media_types = r"[/+-]json$"
    is_tree = True

    def __init__(self, content: Content, parsing: ResponseFields) -> None:
        super().__init__(content, parsing)
        self._array: LargeArray | None = None
        if self.large and (opened := open_large(self.file)):
            self.top, self._array = opened
        else:
            self._parse_whole()

    def _parse_whole(self) -> None:
        self.file.seek(0)
        self._text, self._array = self.file.read(), None
        try:
            self.top = parse_top(self._text)
        except ParseError:
            self._text = with_valid_numbers(self._text)
            self.top = parse_top(self._text)

    @classmethod
    def recognises(cls, content: Content) -> bool:
        file = content.file
        if not content.head.startswith((b"{", b"[")):
            return content.label == "json" and is_json(read_head(file, BLOCK))
        if content.label != "csv":
            return True
        # A first cell of CSV may start with a bracket too.
        if size_of(file) > IN_MEMORY:
            return open_large(file) is not None
        return is_json(read_head(file, IN_MEMORY))

    @classmethod
    def adopt(cls, document: Document, layout: Layout) -> Document | None:
        # JSON Lines whose first page has one record passes for JSON.
        return document if document.format == "jsonl" and layout.records_path == "." else None

    def get(self, path: str, default: Any = None) -> Any:
        return json_path.lookup(self.top, path, default)

    def top_names(self) -> list[str]:
        return list(self.top) if isinstance(self.top, dict) else []

    def has_list_at(self, path: str) -> bool:
        head, rest = split_path(self.top, path) if path else (path, None)
        if head in ("", "."):
            if rest is None or not isinstance(self.top, dict):
                return isinstance(self.top, list)
            # The keys of the records are the top-level names, so only the values can tell.
            return any(isinstance(v, dict | list) for v in json_path.plain(self.top).values())
        keys = json_path.locate(self.top, head)
        return keys is not None and isinstance(json_path.descend(self.top, keys), dict | list)

    def value(self) -> Any:
        if self._array:
            self._parse_whole()
        check_depth(value := exact_values(self._text)[0])
        return value

    def page(self, layout: Layout) -> Page:
        given = self.parsing.records_path
        as_columns = self.parsing.records_orient == "columns"
        if not layout.decided:
            layout.records_path = (
                self._find_columns() if as_columns else given or self._find_records()
            )
            layout.top_names = self.top_names()
        path = layout.records_path
        if self._array and (as_columns or not self._leads_to_array(path)):
            self._parse_whole()
        top = self.top
        if as_columns and (page := self._page_of_columns(layout)):
            return page
        if path == "." and (given or (not isinstance(top, list) and top not in (None, {}))):
            return self._page_of_one_row(layout, checked=not given)
        path, rest = split_path(top, path) if path else (path, None)
        lacks_array = path in ("", ".") and not isinstance(top, list) and rest is None
        keys = None if path is None or lacks_array else json_path.locate(top, path)
        found = None if keys is None else json_path.descend(top, keys)
        envelope = Envelope(json_path.plain(top, without=found), keys or self._nearest_trail(path))
        check_depth(envelope.data)
        levels = envelope.levels()
        for level in levels:
            failures.check_success(level)
        if keys is None and path is not None:
            self._check_absence(path, layout, envelope)
        is_null = keys and found is None
        if is_null and not layout.decided and any(map(failures.explains_absence, levels)):
            raise ParseError(f"It has a message, and no records at {path}.")
        if rest is not None and isinstance(found, dict):
            _check_keyed(found, is_guessed=not given)
        elif layout.decided and found and isinstance(found, dict):
            report = json_path.plain(found)
            if failures.is_only_a_report(report) and failures.explains_absence(report):
                raise ParseError(f"It has a message at {path}, where records were.")
        if rest is not None and (rest or as_columns) and found and isinstance(found, dict | list):
            groups = groups_in(found, rest, as_columns)
            if not layout.decided and not groups.has_path():
                raise misplaced_records(
                    marked("The content has no records at `records_path` {!r}.", given)
                )
            layout.check_status(envelope, True)
            return Page(self, [groups], envelope)
        if self._array:
            layout.check_status(envelope, True)
            pieces = self._array.pieces()
            if self._array.has_only_arrays:
                pieces = name_in_pieces(pieces, envelope.data, layout, self.parsing.csv_header)
            return Page(self, map(JsonRecords, pieces), envelope)
        items = items_at(found, path or "", rest is not None)
        layout.check_status(envelope, bool(items))
        items = name_arrays(items, envelope.data, layout, self.parsing.csv_header, True)
        return Page(self, _in_pieces(items), envelope)

    def _leads_to_array(self, path: str | None) -> bool:
        """Whether the records are just the items of the array that was left in the file."""
        if path is None or (path == "." and self.parsing.records_path):
            return False
        head, rest = split_path(self.top, path)
        keys = None if rest else json_path.locate(self.top, head)
        return keys is not None and json_path.descend(self.top, keys) is self._array

    def _find_records(self) -> str | None:
        try:
            return find_json_records(self.top, self.resource_path)
        except ParseError:
            failures.check_success(json_path.plain(self.top))
            raise

    def _find_columns(self) -> str:
        """The top is the empty path, since `.` would stand for one row."""
        if given := self.parsing.records_path:
            return "" if given == "." else given
        if len(found := shapes.column_objects(self.top)) > 1:
            raise ambiguous_records(found)
        return found[0].strip(".") if found else ""

    def _page_of_columns(self, layout: Layout) -> Page | None:
        """None where the path has a wildcard or leads to nothing, which is as for any records."""
        path = layout.records_path or ""
        keys = json_path.locate(self.top, path)
        if keys is None or not (found := json_path.descend(self.top, keys)):
            return None
        beside = column_lists.beside_columns(found) if isinstance(found, dict) else {}
        data = json_path.plain(self.top, without=found)
        if beside:
            json_path.descend(data, keys).update(beside)
        check_depth(data)
        # The last key stands for the lists, so that the fields beside them count as paging.
        envelope = Envelope(data, (*keys, "*") if isinstance(found, dict) else keys)
        for level in envelope.levels():
            failures.check_success(level)
        is_bare = layout.decided and beside and not column_lists.has_columns(found)
        if is_bare and all(map(is_envelope_name, beside)) and not failures.explains_absence(beside):
            found = None
        items: list[Text] = list(map(encode, column_lists.rows_of(found, path)))
        layout.check_status(envelope, bool(items))
        return Page(self, _in_pieces(items), envelope)

    def _page_of_one_row(self, layout: Layout, checked: bool) -> Page:
        value = self.value()
        if checked and isinstance(value, dict):
            failures.check_success(value)
            if failures.is_only_a_report(value):
                failures.check_status(value, {})
            paged = not has_own_id(value) and is_paged([*value, *layout.top_names])
            if layout.decided and paged and (found := holds_records(self.top)):
                detail = f"Earlier pages were one row each, and this has records at {found[0]}."
                raise misplaced_records(detail, found, hint="Set `records_path`.")
        is_envelope = isinstance(value, dict) and not has_own_id(value)
        envelope = Envelope(value if is_envelope else None, is_record=True)
        return Page(self, [JsonRecords([self._text.strip()])], envelope)

    def _nearest_trail(self, path: str | None) -> tuple[json_path.PathKey, ...]:
        """The keys of the longest start of the path that exists."""
        while path and (path := path.rpartition(".")[0]):
            if keys := json_path.locate(self.top, path):
                return keys
        return ()

    def _check_absence(self, path: str, layout: Layout, envelope: Envelope) -> None:
        top = envelope.data
        if top in (None, {}, []):
            return
        if not layout.decided and path and (starred := shapes.with_wildcards(top, path)):
            detail = marked(
                "The content has no records at `records_path` {!r}, but has at {}.", path, starred
            )
            hint = "In `records_path`, * stands for every item of a list or value of an object."
            raise misplaced_records(detail, [starred], hint)
        if layout.decided and isinstance(top, dict):
            layout.check_absence(path, top)
        # A list that also stood beside the records of earlier pages isn't them under a new name.
        beside = layout.top_names if layout.decided else ()
        if others := [other for other in holds_records(top) if other not in beside]:
            instead = f"It has records at {listed(others)}"
        elif isinstance(top, dict):
            if layout.decided or _is_empty_page(top, path, envelope.levels()):
                return
            instead = f"It has {listed(top, 'and')}"
        else:
            instead = f"It is {'an array' if isinstance(top, list) else 'a single value'}"
        detail = marked("The content has no records at `records_path` {!r}. {}.", path, instead)
        raise misplaced_records(detail, others)


def _in_pieces(items: list[Text]) -> Iterator[JsonRecords]:
    return (JsonRecords(items[at : at + _PIECE]) for at in range(0, len(items), _PIECE))


def _is_empty_page(top: dict[str, Any], path: str, levels: list[dict[str, Any]]) -> bool:
    """Whether a first page without any list of records holds nothing else that could be data."""
    if is_paged(top) or {"kind", "etag"} <= top.keys() or top.keys() & {"page", "offset"}:
        return True
    others = {name: value for name, value in levels[0].items() if name not in path.split(".")}
    is_bare = find_json_records(top) != "." or failures.is_only_a_report(others)
    return is_bare and not any(map(failures.explains_absence, levels))


def is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return (valid := with_valid_numbers(text)) != text and is_json(valid)
    return True


def parse_top(text: bytes, first_line: int = 1) -> Any:
    """Checks the text and parses its top level. An error names the line and column."""
    try:
        return json_path.open_page(text)
    except RecursionError:
        raise too_deep() from None
    except msgspec.DecodeError as problem:
        found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(problem))
        cause, at = (found[1], int(found[2])) if found else ("it is cut short", len(text))
        if re.search(rb"\\u[dD][89a-fA-F]", text[max(0, at - 12) : at + 1]):
            cause = "a text has half of a surrogate pair, which is no character"
        line = first_line + text.count(b"\n", 0, at)
        column = len(text[text.rfind(b"\n", 0, at) + 1 : at].decode(errors="ignore")) + 1
        detail = f"The JSON is broken at line {line:,}, column {column:,}: {cause}."
        raise ParseError(detail) from None


def split_path(top: Any, path: str) -> tuple[str, str | None]:
    """The path before and after a wildcard. A key that really is `*` is no wildcard."""
    head, rest = json_path.split_wildcard(path)
    is_literal = rest is not None and json_path.locate(top, path) is not None
    return (path, None) if is_literal else (head, rest)


def _check_keyed(found: dict[str, Any], is_guessed: bool) -> None:
    """A message in the place of keyed records would pass for records itself."""
    strays = [
        key
        for key, value in without_index(found).items()
        if json_path.opener_of(value) != b"{" and not is_dated_list(key, value)
    ]
    if failures.is_only_a_report(found):
        failures.check_success(json_path.plain(found))
    if is_guessed and any(json_path.plain(found[key]) not in (None, []) for key in strays):
        names = listed(strays, "and", 5)
        raise ParseError(f"Earlier pages had records under their keys, and this has {names}.")


def items_at(found: Any, path: str, is_keyed: bool = False) -> list[Text]:
    if is_keyed and isinstance(found, dict):
        return [encode(record) for record in json_path.keyed_records(without_index(found))]
    if isinstance(found, list):
        # The items that a path has visited are no longer text.
        visited = set(map(type, found)) - {msgspec.Raw}
        return [encode(item) for item in found] if visited else found
    if found is None or isinstance(found, dict):
        return [encode(found)] if found else []
    raise misplaced_records(
        marked("`records_path` {!r} leads to a single value, not to records.", path)
    )
