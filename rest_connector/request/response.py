"""The response that `Connection.request` returns."""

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

_DATA_TYPE = re.compile(r"(?!.*html).*(json|[/+]xml$|csv|tab-separated)")
_UNSPECIFIC_TYPES = (
    "",
    "text/plain",
    "text/html",
    "application/octet-stream",
    "application/javascript",
)


class Response:
    """A server's response. `url` has its secrets masked, and `elapsed` is in seconds."""

    status_code: int
    reason: str
    url: str
    headers: Mapping[str, str]
    content: bytes
    elapsed: float

    def __init__(
        self,
        response: http.HttpResponse,
        elapsed: float,
        parsing: ResponseFields,
        redactor: Redactor,
    ) -> None:
        self.status_code, self.reason = response.status, redactor.text(response.reason)
        self.url, self.headers = redactor.url(response.url), response.headers
        self.content, self.elapsed = response.content, elapsed
        self._method, self._parsing, self._redactor = response.request.method, parsing, redactor
        self._content_type = self.headers.get("content-type", "")

    @property
    def not_modified(self) -> bool:
        return self.status_code == 304

    @cached_property
    def text(self) -> str:
        """The content in the encoding that it declares. Bytes that don't fit raise ParseError."""
        from rest_connector.formats import decode

        with self._error_context():
            return decode(self.content, self._content_type, self._parsing.response_encoding)

    @cached_property
    def body(self) -> Any:
        """JSON, XML, CSV and JSON Lines as plain data; else text or bytes; None when empty."""
        if not self.content:
            return None
        media_type = self._content_type.partition(";")[0].strip().lower()
        if self._parsing.response_format != "auto" or _DATA_TYPE.match(media_type):
            with self._error_context():
                return self._document.value()
        if media_type in _UNSPECIFIC_TYPES and re.match(rb"(\xef\xbb\xbf)?\s*[{\[<]", self.content):
            with contextlib.suppress(ParseError):
                return self._document.value()
        is_text = media_type.startswith("text/") or "html" in media_type
        return self.text if is_text or "charset=" in self._content_type.lower() else self.content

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

        with self._error_context():
            if self._document.format == "xml":
                return self._document.get(path, default)
        return lookup(self.body, path, default)

    def __repr__(self) -> str:
        return f"<Response {self.status_code} to {self._method} {self.url}>"

    @cached_property
    def _document(self) -> Document:
        from rest_connector.formats import parse

        return parse(io.BytesIO(self.content), self._content_type, self._parsing)

    @contextlib.contextmanager
    def _error_context(self) -> Iterator[None]:
        try:
            yield
        except ParseError as error:
            start = self._redactor.text(self.content[:20_000].decode(errors="replace"))[:200]
            error.at(f"{self._method} {self.url}", repr(start)).redact(self._redactor.text)
            raise error from None
