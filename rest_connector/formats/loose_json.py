"""JSON as scripts send it: behind a guard, in a JSONP call, or with NaN and Infinity."""

import io
import re
from typing import IO

from rest_connector.errors import ParseError
from rest_connector.exact_json import INFINITY

_COMMENTS = rb"(?:\s|/\*.*?\*/|//[^\n]*\n)*+"
_GUARD = rb"\)\]\}'?,?|while ?\((?:1|true)\);|for ?\(;;\);|\{\} ?&&|throw [^\n;]*;(?: ?<[^>\n]*>)?"
_NAME = rb"[A-Za-z_$][\w$.]*+(?:\[[\w'\"]+\][\w$.]*+)*+"
_CALL = rb"(?:(?:typeof )?%b(?: ?===? ?['\"]function['\"])? ?&& ?)?%b\s*\(" % (_NAME, _NAME)
_JSON_START = rb"""(?=\s*(?:\{\s*["}]|\[\s*(?:[-\d"\[\]{]|true|false|null|NaN|Infinity)))"""
_WRAPPER = re.compile(rb"%b(?:%b|(?P<call>%b))%b" % (_COMMENTS, _GUARD, _CALL, _JSON_START), re.S)
_CALL_END = re.compile(rb'\)[;\s]*+(?:(?://[^\n"]*+|/\*[^*"]*+\*/)\s*+)*+\Z')
_FIRST_LINE_OF_JSON = re.compile(rb"\n[ \t]*+(?=[\[{])%b" % _JSON_START)
# Strings are matched too, so that the words inside them are passed over.
_STRING_OR_WORD = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?<![\w.+-])([-+]?)(NaN|Infinity)\b', re.S)


def unwrapped(file: IO[bytes], head: bytes) -> IO[bytes] | None:
    """The JSON behind a guard or inside a call. None if `head` starts with neither."""
    if not (wrapper := _WRAPPER.match(head)):
        return None
    text = file.read()
    start = len(text) - len(text.lstrip()) + wrapper.end()
    inner = text[start:]
    if wrapper["call"]:
        tail = max(0, len(inner) - 512)
        if not (end := _CALL_END.search(inner, tail)):
            raise ParseError("The JSONP is cut short: its call isn't closed.")
        inner = inner[: end.start()]
    # Blanks in the wrapper's place keep the lines and columns in errors right.
    return io.BytesIO(re.sub(rb"[^\n]", b" ", text[:start]) + inner)


def below_other_text(text: bytes) -> tuple[int, bytes] | None:
    """The first later line that starts like JSON, and the text from there, less a closing fence."""
    if not (found := _FIRST_LINE_OF_JSON.search(text)):
        return None
    return text.count(b"\n", 0, found.end()) + 1, text[found.end() :].rstrip().removesuffix(b"```")


def with_valid_numbers(text: bytes) -> bytes:
    """Writes bare NaN as null and Infinity as a number. Slow, so only for text that failed."""
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    return _STRING_OR_WORD.sub(_valid_number, text)


def _valid_number(found: re.Match[bytes]) -> bytes:
    if found[2] is None:
        return found[0]
    return b"null" if found[2] == b"NaN" else found[1].strip(b"+") + INFINITY.encode()
