"""Finds the texts of `retry_when` and `renew_when` in a response, outside its records."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rest_connector.config import PaceFields, ResponseFields
from rest_connector.detect import vocabulary
from rest_connector.detect.failures import (
    is_a_record,
    is_only_a_report,
    names_failures,
    shows_partial_success,
)
from rest_connector.detect.vocabulary import folded, has_own_id
from rest_connector.errors import ParseError
from rest_connector.http.limit_errors import explanations_in
from rest_connector.http.models import HttpResponse, Notice

if TYPE_CHECKING:
    from rest_connector.formats import Document, Layout

# What stands around the records of a large response is this near its start or its end.
_EDGE = 256 * 1024
_NOTICE_NAMES = vocabulary.words(
    "note notes notice notices info information message messages msg warning warnings"
)
# A field that says no, as `_texts` writes it.
_NEGATED = re.compile(r'"[^"]*": ?(?:false|null|0)')


class Notices:
    """The texts of one connection. Case and the amount of white space don't matter."""

    def __init__(self, pace: PaceFields, parsing: ResponseFields) -> None:
        self._parsing = parsing
        # A renewal comes first, since no wait helps an expired token.
        given = {Notice.RENEW: pace.renew_when, Notice.RETRY: pace.retry_when}
        self._texts = [
            (notice, _pattern(text), re.findall(rb"[a-z0-9]+", text.encode().lower()))
            for notice, texts in given.items()
            for text in texts
        ]

    def __bool__(self) -> bool:
        return bool(self._texts)

    def in_text(self, said: str) -> Notice | None:
        lines = said.split("\n")
        negated = [line for line in lines if _NEGATED.fullmatch(line)]
        rest = "\n".join(line for line in lines if not _NEGATED.fullmatch(line))
        for notice, pattern, _ in self._texts:
            if pattern.search(rest) or any(_spans_colon(pattern, line) for line in negated):
                return notice
        return None

    def in_response(self, response: HttpResponse) -> tuple[Notice | None, str]:
        """The notice, and the words among which it stands."""
        status = response.status
        if 300 <= status < 400 or not response.file.readable():
            return None, ""
        edges = _edges(response)
        if not self._may_be_in(edges + response.reason.encode()):
            return None, ""
        try:
            if response.request.has_rows and 400 <= status < 500 and self._is_partial(response):
                # A notice would have the whole batch sent again, with the rows that were stored.
                return None, ""
            said = "\n".join(self._outside_records(response, edges))
        finally:
            response.file.seek(0)
        return self.in_text(said), said

    def _is_partial(self, response: HttpResponse) -> bool:
        """Whether a list of results has a notice for one row and a success for another."""
        try:
            body = _parse(response, ResponseFields()).value()
        except ParseError:
            return False
        return shows_partial_success(
            body, lambda result: bool(self.in_text("\n".join(_texts(result, "", in_error=True))))
        )

    def _may_be_in(self, content: bytes) -> bool:
        """Spares most responses a second parse. No escape or encoding changes ASCII words."""
        content = content.replace(b"\0", b"").lower()
        return any(all(word in content for word in words) for _, _, words in self._texts)

    def _outside_records(self, response: HttpResponse, edges: bytes) -> Iterator[str]:
        request, failed = response.request, response.status >= 400
        text = edges.decode(errors="replace")
        if failed:
            yield response.reason
        if not request.read and isinstance(request.body, bytes) and self._may_be_in(request.body):
            # The response may echo what was written, so only its errors count.
            if failed or text.lstrip().startswith("{"):
                yield from explanations_in(text, only_errors=not failed)
            return
        parsing = self._parsing if request.read and not failed else ResponseFields()
        try:
            document = _parse(response, parsing)
            if request.read and not failed:
                document.resource_path = urlsplit(response.url).path
                yield from _around_records(document, text)
            elif document.format == "csv":
                yield text if failed or document.may_be_prose else ""
            else:
                yield from _texts(document.value(), "", in_error=failed or document.is_error)
                yield text if failed and request.read else ""
        except ParseError:
            # A web page has no records. A binary file may have.
            yield text if failed or (len(edges) == response.size and "\0" not in text) else ""


def _pattern(text: str) -> re.Pattern[str]:
    """A number at either end is matched whole, so that 602 isn't found in an id or in 0.602."""
    pattern = r"\s+".join(map(re.escape, text.split()))
    before = r"(?<!\w)(?<!\d\.)" if re.match(r"\d+\b", text) else ""
    after = r"(?!\w|\.\d)" if re.search(r"\b\d+$", text) else ""
    return re.compile(before + pattern + after, re.I)


def _spans_colon(pattern: re.Pattern[str], field: str) -> bool:
    """The text must have both name and value: "throttled": false is no notice of "throttled"."""
    colon = field.rindex(":")
    return any(
        m.start() < colon and field[colon + 1 : m.end()].strip() for m in pattern.finditer(field)
    )


def _parse(response: HttpResponse, parsing: ResponseFields) -> "Document":
    """A notice needn't be in the format of the records."""
    from rest_connector.formats import parse

    response.file.seek(0)
    try:
        return parse(response.file, response.headers.get("content-type", ""), parsing)
    except ParseError as problem:
        if problem.kind != "response_format" or parsing.response_format == "auto":
            raise
    return _parse(response, ResponseFields())


def _edges(response: HttpResponse) -> bytes:
    if response.size <= 2 * _EDGE:
        return response.content
    response.file.seek(-_EDGE, os.SEEK_END)
    end = response.file.read()
    return response.start(_EDGE) + end


def _around_records(document: "Document", text: str) -> Iterator[str]:
    """Finds the records as a read does, and gives the rest."""
    from rest_connector.formats import Layout

    layout, given = Layout(), document.parsing.records_path
    try:
        page = document.page(layout)
        for _ in page.pieces():
            pass
    except ParseError as problem:
        yield from _around_unreadable(document, text, problem)
        return
    if document.format == "csv":
        yield from _around_table(document, layout, text, page.count)
    elif not page.count:
        yield from _texts(document.value(), "", in_error=True)
    elif document.format == "jsonl":
        yield from _last_report(document)
    elif page.envelope.is_record:
        value = document.value()
        is_record = isinstance(value, dict) and (has_own_id(value) or is_a_record(value))
        if _is_report(value) or not (is_record or given):
            yield from _texts(value, "", in_error=True)
    else:
        yield from _texts(page.envelope.data, "")
        # A notice is taken for the records when there are no others.
        name = folded(re.split(r"[./]", layout.records_path or "")[-1])
        is_asked_for = given or name.removesuffix("s") in document.resource_path.lower()
        if not is_asked_for and page.count == 1 and (_reports(name) or name == "status"):
            yield from _texts(document.value(), "")


def _around_unreadable(document: "Document", text: str, problem: ParseError) -> Iterator[str]:
    """The response reports a failure or lacks its usual shape, and may still hold records."""
    if document.format == "csv":
        lines = text.strip().splitlines()
        by_kind = {"csv_skip_footer": lines[-1:], "csv_delimiter": lines[:1]}
        yield from by_kind.get(problem.kind or "", lines)
    elif document.format == "jsonl":
        yield from _last_report(document)
    else:
        steps = re.findall(r"[^./*\[\]]+", document.parsing.records_path or "")
        value = _without_records(document.value(), steps[-1] if steps else None)
        yield from _texts(value, "", in_error=document.is_error)
        if isinstance(value, dict):
            # An id beside a failure is the request's.
            yield from _texts({n: v for n, v in value.items() if _reports(n)}, "", in_error=True)


def _around_table(document: "Document", layout: "Layout", text: str, rows: int) -> list[str]:
    parsing, lines = document.parsing, text.strip().splitlines()
    is_one_cell = len(layout.header or ()) <= 1
    is_unlabelled_line = len(lines) == 1 and document.content.label != "csv" and is_one_cell
    if not rows or is_unlabelled_line:
        return lines
    around = [*layout.skipped_lines, *text.splitlines()[: parsing.csv_skip_rows or 0]]
    if parsing.csv_skip_footer:
        around += lines[-parsing.csv_skip_footer :]
    # The first line of a notice passes for a header.
    if parsing.csv_header and (is_one_cell or (document.may_be_prose and ", " in lines[0])):
        around.append(lines[0])
    return around


def _last_report(document: "Document") -> Iterator[str]:
    """A stream of JSON Lines that breaks off says so in its last line."""
    for value in document.value()[-1:]:
        if isinstance(value, dict) and _is_report(value):
            yield from _texts(value, "", in_error=True)


def _is_report(value: Any) -> bool:
    if not isinstance(value, dict):
        return True
    rest = {name: item for name, item in value.items() if folded(name) not in _NOTICE_NAMES}
    return (len(rest) < len(value) or any(map(names_failures, rest))) and is_only_a_report(rest)


def _reports(name: str) -> bool:
    return names_failures(name) or folded(name) in _NOTICE_NAMES


def _without_records(node: Any, records_name: str | None) -> Any:
    """Leaves out whatever may be records: what has their name, and lists other than of errors."""
    if not isinstance(node, dict):
        return None if isinstance(node, list) else node
    kept = {}
    for name, value in node.items():
        if name == records_name and isinstance(value, dict | list):
            continue
        kept[name] = value if _reports(name) else _without_records(value, records_name)
    return kept


def _texts(node: Any, name: str, *, in_error: bool = False) -> Iterable[str]:
    """Each value, also with its name as JSON has it. Of a record with an id, only its errors."""
    if isinstance(node, dict):
        is_record = not in_error and has_own_id(node)
        for key, value in node.items():
            is_error = names_failures(key)
            if is_error or not is_record:
                yield from _texts(value, key, in_error=in_error or is_error)
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item, name, in_error=in_error)
    elif node:
        value = json.dumps(node, ensure_ascii=False) if isinstance(node, str | bool) else node
        yield f'{node}\n"{name}":{value}\n"{name}": {value}'
    elif node is None or node == 0:
        value = "0" if node is not None and node is not False else json.dumps(node)
        yield f'"{name}":{value}\n"{name}": {value}'
