"""Finds an error that speaks of a rate limit in a response's body.

The words count only inside an error. Where the status is a success, a record is never searched,
even if it has a field named `error`.
"""

import codecs
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from rest_connector.config import ResponseFields
from rest_connector.detect import vocabulary
from rest_connector.detect.failures import (
    Sign,
    is_failure,
    is_only_a_report,
    shows_success,
    sign_of,
)
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ParseError
from rest_connector.http.models import HttpResponse

_LARGEST_ERROR = 64 * 1024
_LONGEST_NOTICE = 500
_DEEPEST = 6
# A success is parsed only if one of these stems is within `_EDGE` bytes of its start or its end.
_STEMS = (b"ratelimit", b"thrott", b"quota", b"toomany", b"exceed", b"reached", b"querylimit")
_EDGE = 1024

_LIMIT = r"(rate ?limits?|quota|(requests?|calls?|api|query|usage|daily|hourly) limits?)"
_PASSED = r"(exceed\w*|reached|hit|exhausted|over|triggered|used up)"
_SPEAKS_OF_LIMIT = re.compile(
    rf"\b({_LIMIT}( \w+){{0,6}} {_PASSED}|{_PASSED}( \w+){{0,6}} {_LIMIT}|rate ?limited"
    r"|rate exceeded|too many (api |concurrent )?(requests|calls)|throttled|throttling exception"
    r"|secondary rate limit|abuse detection|(status|code) 429)\b"
    r"|^(\w+ )?(rate ?limit(ing)?|throttl(e|ing)|slow down)( error)?$|^429$"
)
# Waiting frees no space.
_ABOUT_SPACE = re.compile(r"\b(storage|disk|mailbox|space)\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# The fields in which an error explains itself. Others may echo the request.
_EXPLAINS = re.compile(
    r".*(errors?|messages?|msg|reason|code|type|description|exception|fault|faultstring)"
    r"|details?|status|title|text|value|info|extensions|errorsummary"
)
_WRAPPERS = vocabulary.words("response meta status body header")
_HTML = re.compile(r"<(!doctype html|html)\b|^<(head|body|title|h1)\b", re.I)
_TITLE = re.compile(r"<title>([^<]*)", re.I)
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1|$)|<[^<>]*>", re.I | re.S)
_SEVERAL_VALUES = re.compile(r"\n|\t|[,;|]\S")


def speaks_of_limit(text: str) -> bool:
    words = " ".join(_WORD.findall(text[:_LARGEST_ERROR])).lower()
    return bool(_SPEAKS_OF_LIMIT.search(words)) and not _ABOUT_SPACE.search(words)


def limit_in_row_error(error: str) -> str | None:
    """The words about a rate limit in one row's error, which may be JSON that echoes the row."""
    texts = explanations_in(error)
    return " ".join(texts) if any(map(speaks_of_limit, texts)) else None


def explanations_in(error: str, *, only_errors: bool = False) -> list[str]:
    """What an error says, without what it echoes. `only_errors` is for the body of a success."""
    try:
        data = msgspec.json.decode(error)
    except (ValueError, RecursionError):
        return [] if only_errors else [error]
    if only_errors and isinstance(data, dict):
        return list(_reported_errors(data, set(), is_read=False))
    return list(_explanations(data))


def limit_in_body(response: HttpResponse, records_path: str | None) -> str | None:
    """The words of the response's error, if they speak of a rate limit."""
    if not 0 < response.size <= _LARGEST_ERROR or not response.file.readable():
        return None
    content, failed = response.content, response.status >= 400
    if not failed and not _may_report_limit(content, response.headers):
        return None
    data = _parse(content.removeprefix(codecs.BOM_UTF8).strip(), failed)
    if failed:
        texts = list(_explanations(data))
    elif isinstance(data, dict):
        records = set(map(folded, re.split(r"[./]", records_path or "")))
        texts = list(_reported_errors(data, records, is_read=response.request.read))
    else:
        is_notice = isinstance(data, str) and len(data) <= _LONGEST_NOTICE
        texts = [data] if is_notice and not _SEVERAL_VALUES.search(data) else []
    return " ".join(texts) if any(map(speaks_of_limit, texts)) else None


def _may_report_limit(content: bytes, headers: Mapping[str, str]) -> bool:
    """Runs on every small success, so it must stay cheap."""
    if content.startswith(b"["):
        return False
    edges = content if len(content) <= 2 * _EDGE else content[:_EDGE] + content[-_EDGE:]
    if not any(map(edges.lower().translate(None, b" _-").__contains__, _STEMS)):
        return False
    is_file = "attachment" in headers.get("content-disposition", "").lower()
    return not is_file and "csv" not in headers.get("content-type", "").lower()


def _parse(content: bytes, failed: bool) -> Any:
    """JSON or XML as plain data, and anything else as text. None if it is malformed."""
    text = content.decode(errors="replace")
    try:
        if text.startswith(("{", "[", '"')):
            return msgspec.json.decode(text)
        if not text.startswith("<"):
            return text
        if _HTML.search(text[:200]):
            return _MARKUP.sub(" ", text) if failed else " ".join(_TITLE.findall(text)[:1])
        from rest_connector.formats import parse

        document = parse(io.BytesIO(content), "application/xml", ResponseFields())
        data = document.value()
    except (ValueError, RecursionError, ParseError):
        return None
    return {"error": data} if document.is_error else data


def _reported_errors(
    envelope: dict[str, Any], records: set[str], *, is_read: bool, depth: int = 0
) -> Iterator[str]:
    """The words of the errors in a success. `records` has the steps of records_path."""
    if depth > _DEEPEST or (_is_a_record(envelope) and "jsonrpc" not in envelope):
        return
    fields = {name: value for name, value in envelope.items() if folded(name) not in records}
    failed = any(is_failure(name, fields) for name in filter(sign_of, fields))
    # A message with nothing beside it is an error too, unless it may echo what was written.
    is_bare = is_read and not depth and is_only_a_report(envelope)
    failed = failed or (is_bare and not shows_success(envelope))
    for name, value in fields.items():
        if sign_of(name) is Sign.ERROR:
            for error in value if isinstance(value, list) else [value]:
                if not (isinstance(error, dict) and vocabulary.has_own_id(error)):
                    yield from _explanations(error)
        elif isinstance(value, dict) and folded(name) in _WRAPPERS:
            yield from _reported_errors(value, records, is_read=is_read, depth=depth + 1)
        elif isinstance(value, str) and failed:
            yield from _explanations({name: value})


def _is_a_record(fields: dict[str, Any]) -> bool:
    return any(
        folded(name) in vocabulary.IDENTIFYING
        or (
            vocabulary.IDENTIFIER.fullmatch(name)
            and not vocabulary.REQUEST_IDENTIFIER.match(folded(name))
        )
        for name in fields
    )


def _explanations(error: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(error, str | int):
        yield str(error)
    elif isinstance(error, list) and depth < _DEEPEST:
        for item in error:
            yield from _explanations(item, depth + 1)
    elif isinstance(error, dict) and depth < _DEEPEST:
        for name, value in error.items():
            is_wrapper = isinstance(value, dict) and folded(name) in _WRAPPERS
            # Beside a message, a title is likelier to belong to an echoed record.
            is_echo = name == "title" and not {"error", "errors", "message"}.isdisjoint(error)
            if is_wrapper or (_EXPLAINS.fullmatch(folded(name)) and not is_echo):
                yield from _explanations(value, depth + 1)
