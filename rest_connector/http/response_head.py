"""Reads a response's status line and headers, in place of http.client.

http.client takes 103 Early Hints for the response, and a closed connection for the end of the
headers. It drops all headers after a malformed one, waits for the chunks of a 204, and reads a
length of "12, 12" as none. Its parser is also a fifth of the cost of a request.
"""

import http.client
import re
from typing import IO

_LONGEST_LINE = 64 * 1024
_MOST_HEADERS = 100
_STATUS = re.compile(r"\s*HTTP/(1\.\d|0\.9)\s+([1-9]\d\d)(?:\s(.*))?", re.ASCII | re.DOTALL)
_HEADER = re.compile(r"([!-9;-~]+)[ \t]*:[ \t]*(.*)", re.DOTALL)
_LENGTH = re.compile(r"([0-9]{1,18})\s*(?:,|$)")


def read_head(response: http.client.HTTPResponse, method: str | None) -> None:
    """Leaves `response` ready to read its body, as its own begin() would."""
    while True:
        line = _read_line(response.fp)
        if not (found := _STATUS.fullmatch(line)):
            raise http.client.BadStatusLine("")
        status, pairs = int(found[2]), _read_headers(response.fp)
        if status == 101 or status >= 200:
            break
    response.status, response.reason = status, (found[3] or "").strip()
    response.version = 10 if found[1] in ("1.0", "0.9") else 11
    response.headers = response.msg = http.client.HTTPMessage()
    first: dict[str, str] = {}
    for name, value in pairs:
        response.headers.set_raw(name, value)
        first.setdefault(name.lower(), value)

    chunked = first.get("transfer-encoding", "").lower() == "chunked"
    declared = None if chunked else _LENGTH.match(first.get("content-length", ""))
    has_body = status not in (101, 204, 304) and method != "HEAD"
    response.chunked, response.chunk_left = chunked and has_body, None
    response.length = (int(declared[1]) if declared else None) if has_body else 0

    connection = first.get("connection", "").lower()
    stays_open = response.version == 11 or "keep-alive" in connection or "keep-alive" in first
    # A 204 labelled chunked may or may not be followed by an empty chunk.
    has_clear_end = has_body if chunked else response.length is not None
    response.will_close = "close" in connection or not stays_open or not has_clear_end


def _read_headers(file: IO[bytes]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for _ in range(_MOST_HEADERS):
        if not (line := _read_line(file)):
            return pairs
        if found := _HEADER.match(line):
            pairs.append((found[1], found[2].rstrip(" \t")))
        elif line[0] in " \t" and pairs:
            # An old way to continue the header before.
            name, value = pairs.pop()
            pairs.append((name, " ".join([value, line.strip(" \t")]).strip(" ")))
    raise http.client.HTTPException("too many headers")


def _read_line(file: IO[bytes]) -> str:
    line = file.readline(_LONGEST_LINE)
    if line.endswith(b"\n"):
        return line.rstrip(b"\r\n").decode("latin-1")
    if len(line) == _LONGEST_LINE:
        raise http.client.LineTooLong("header")
    raise ConnectionResetError
