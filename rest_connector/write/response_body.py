"""Reads the body of a write's response, and suspects content that isn't data."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector import formats
from rest_connector.config import ResponseFields
from rest_connector.detect.vocabulary import FAILURE_WORDS
from rest_connector.errors import ParseError
from rest_connector.exact_json import check_depth, exact_values
from rest_connector.paths import header_name, json_path, xml_path
from rest_connector.paths.xml_path import local_name

_SEARCHED_BYTES = 1 << 20
_LOGIN_PAGE = re.compile(rb"<input[^>]{0,200}type=.?password|<title>[^<]{0,80}(log|sign) ?in", re.I)
_SPEAKS_OF_FAILURE = re.compile(rb"\s*([\[{]|<\?xml).*?(error|fault\b|false)", re.I | re.S)
_INTEGER_OR_FLAG = re.compile(r"0|-?[1-9][0-9]{0,17}|true|false")
_WEB_PAGE = re.compile(
    rb"(?=\W{0,200}<).{0,1000}?"
    rb"<(!doctype html|html|head|body|title|h[1-3]|div|p|br|b|script)[\s/>]",
    re.I | re.S,
)
_FAILED_PART = re.compile(
    rb'^HTTP/[\d.]+ [3-5]\d\d|"errors?"\s*:\s*(\[\s*)?(\{\s*)?"[^"]|"(ok|success)"\s*:\s*false',
    re.M,
)
_TAG = re.compile(r"<(script|style)\b[^<]*|<[^<>]*>", re.I)
_NO_FAILURES = re.compile(
    r"\b(0|no|without) (rows? |records? )?(errors?|fail\w*|rejected|invalid|skipped)\b(?! ?[:=])"
    r"|\b(error|fail|rejected|invalid|skipped)\w*\"? ?[:=] ?(0|none|null|false|\[\])(?!\w)",
    re.I,
)
_SOME_OF = re.compile(r"\b(\d{1,9}) (?:out )?of (\d{1,9}) (?:row|record|item|line)s\b", re.I)
_PAGE_HINT = "Check `auth` and `base_url`."


@dataclass(frozen=True)
class ResponseBody:
    """`data` is None if there was no content, or none that could be read."""

    data: Any = None
    is_xml: bool = False
    # Set if content that couldn't be read may report a failure.
    suspicion: ParseError | None = None
    headers: Mapping[str, str] | None = None

    def at(self, node: Any, path: str) -> Any:
        """What `path` reaches from `node`, a part of this response; None if it isn't there."""
        if (name := header_name(path)) is not None:
            return self.headers.get(name) if self.headers and node is self.data else None
        if self.is_xml:
            return xml_path.lookup(node, path, may_name_root=True)
        return json_path.lookup(node, path)


def read_body(
    content: bytes, content_type: str, parsing: ResponseFields, request_format: str
) -> ResponseBody:
    if not content:
        return ResponseBody()
    if content_type[:10].lower() == "multipart/":
        failed = _FAILED_PART.search(content)
        return _suspect("A part of the response reports a failure.") if failed else ResponseBody()
    start = content[:_SEARCHED_BYTES]
    try:
        body = _parse(content, content_type, parsing)
    except ParseError as problem:
        if _LOGIN_PAGE.search(start):
            return _suspect("That is a login page.", _PAGE_HINT)
        # A form is often answered with a page.
        if request_format not in ("form", "multipart") and _WEB_PAGE.match(start):
            return _suspect("That is a web page, not an API's response.", _PAGE_HINT)
        if _SPEAKS_OF_FAILURE.match(start):
            detail = f"It may report a failure, and can't be read: {problem.detail}"
            return _suspect(detail, problem.hint_template)
        body = ResponseBody()
    if body.data is None or isinstance(body.data, str):
        text = _NO_FAILURES.sub("", _TAG.sub(" ", start.decode(errors="replace")))
        is_partial = any(int(done) < int(total) for done, total in _SOME_OF.findall(text))
        if is_partial or FAILURE_WORDS.search(text):
            return _suspect("The text speaks of a failure.")
    return body


def _suspect(detail: str, hint: str | None = None) -> ResponseBody:
    return ResponseBody(suspicion=ParseError(detail, hint=hint))


def _parse(content: bytes, content_type: str, parsing: ResponseFields) -> ResponseBody:
    if content[:1] in b"{[" and content.isascii() and content.count(b"\n") < 2:
        # A fast path for one line of JSON, which matters when each row is a request.
        try:
            values = exact_values(content)
        except ParseError:
            values = []
        if len(values) == 1:
            if content.count(b"{") + content.count(b"[") > 200:
                check_depth(values[0])
            return ResponseBody(values[0])
    document = formats.parse(io.BytesIO(content), content_type, parsing)
    if document.may_be_prose:
        return ResponseBody()
    check_depth(data := document.value())
    data = data if document.has_types else _add_types(data)
    return ResponseBody({"error": data} if document.is_error else data, document.format == "xml")


def _add_types(node: Any) -> Any:
    """Drops XML prefixes, and converts the texts that are exactly an integer or a boolean."""
    if isinstance(node, str) and _INTEGER_OR_FLAG.fullmatch(node):
        return exact_values(node.encode())[0]
    if isinstance(node, dict):
        names = [local_name(key) for key in node]
        distinct = names if len(set(names)) == len(names) else node
        return dict(zip(distinct, map(_add_types, node.values()), strict=True))
    return list(map(_add_types, node)) if isinstance(node, list) else node
