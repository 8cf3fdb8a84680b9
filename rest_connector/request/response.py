"""What `Connection.request` gives."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rest_connector.errors import ParseError

if TYPE_CHECKING:
    from rest_connector import http
    from rest_connector.config import ResponseFields
    from rest_connector.formats import Document
    from rest_connector.secrets.redact import Redactor

_DATA = re.compile(r"(?!.*html).*(json|[/+]xml$|csv|tab-separated)")
_VAGUE = ("", "text/plain", "text/html", "application/octet-stream", "application/javascript")


class Response:
    """A server's response. `url` has its secrets masked, and `elapsed` is in seconds."""

    status_code: int
    reason: str
    url: str
    headers: Mapping[str, str]
    content: bytes
    elapsed: float

    def __init__(
        self, answer: http.HttpResponse, elapsed: float, parsing: ResponseFields, redactor: Redactor
    ) -> None:
        self.status_code, self.reason = answer.status, redactor.text(answer.reason)
        self.url, self.headers = redactor.url(answer.url), answer.headers
        self.content, self.elapsed = answer.content, elapsed
        self._method, self._parsing, self._redactor = answer.request.method, parsing, redactor
        self._label = self.headers.get("content-type", "")

    @property
    def not_modified(self) -> bool:
        return self.status_code == 304

    @cached_property
    def text(self) -> str:
        """The content in the encoding that it declares. Bytes that don't fit raise ParseError."""
        from rest_connector.formats import decode

        with self._explained():
            return decode(self.content, self._label, self._parsing.response_encoding)

    @cached_property
    def body(self) -> Any:
        """JSON, XML, CSV and JSON Lines as plain data; else text or bytes; None when empty."""
        if not self.content:
            return None
        media_type = self._label.partition(";")[0].strip().lower()
        if self._parsing.response_format != "auto" or _DATA.match(media_type):
            with self._explained():
                return self._document.value()
        if media_type in _VAGUE and re.match(rb"(\xef\xbb\xbf)?\s*[{\[<]", self.content):
            with contextlib.suppress(ParseError):
                return self._document.value()
        is_text = media_type.startswith("text/") or "html" in media_type
        return self.text if is_text or "charset=" in self._label.lower() else self.content

    def get(self, path: str, default: Any = None) -> Any:
        """The value at a path, such as data.0.id, ./item@id or header:ETag."""
        path = str(path)
        if path.lower().startswith("header:"):
            return self.headers.get(path.partition(":")[2].strip(), default)
        if path == ".":
            return self.body
        if not isinstance(self.body, dict | list):
            return default
        from rest_connector.paths.json_path import lookup

        with self._explained():
            if self._document.format == "xml":
                return self._document.get(path, default)
        return lookup(self.body, path, default)

    def __repr__(self) -> str:
        return f"<Response {self.status_code} to {self._method} {self.url}>"

    @cached_property
    def _document(self) -> Document:
        from rest_connector.formats import parse

        return parse(io.BytesIO(self.content), self._label, self._parsing)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ParseError as problem:
            start = self._redactor.text(self.content[:20_000].decode(errors="replace"))[:200]
            message = f"{self._method} {self.url}: {problem} The response began: {start!r}"
            problem.args = (self._redactor.text(message),)
            raise problem from None
