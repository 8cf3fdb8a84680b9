"""Makes the request for a batch of rows."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_connector.config import SendingFields
from rest_connector.errors import ConfigError
from rest_connector.http import HttpRequest
from rest_connector.http.endpoint import RESERVED, Endpoint
from rest_connector.messages import listed
from rest_connector.secrets.format_1 import names_credential
from rest_connector.templates import names_in
from rest_connector.write.row_batch import RowBatch
from rest_connector.write.serialize import Encoder, Record, Upload, flat_rows


@dataclass(frozen=True)
class Preview:
    """A request that a dry run would send, with secrets masked."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def __str__(self) -> str:
        head = [f"{self.method} {self.url}", *(f"{n}: {v}" for n, v in self.headers.items())]
        return "\n".join([*head, "", self.text]).rstrip()


class RowRequests:
    """`columns` are those that placeholders take. `retry_with_key`: a key makes a retry safe."""

    def __init__(
        self, endpoint: Endpoint, encoder: Encoder, sending: SendingFields, *, retry_with_key: bool
    ) -> None:
        self.encoder = encoder
        self._endpoint, self._sending, self._retry_with_key = endpoint, sending, retry_with_key
        self._fields = fields = endpoint.fields
        in_envelope = [name for name in names_in(encoder.envelope) if name not in RESERVED]
        self.columns = list(dict.fromkeys(endpoint.columns + in_envelope))
        if self.columns and sending.send_mode == "batch":
            names = listed((f"{{{{{name}}}}}" for name in self.columns), "and")
            raise ConfigError(
                f"A batch has no one value for {names}.",
                hint="Set `send_mode` to row.",
                suggested={"send_mode": "row"},
            )
        self._envelope_varies = bool(in_envelope)
        in_url = names_in([fields.resource_path, fields.query_params])
        self._in_url = set(in_url) - set(RESERVED)
        self._url = None if self._in_url else endpoint.url({})
        self._headers_vary = encoder.takes_uploads or bool(
            set(names_in(fields.headers)) - set(RESERVED)
        )
        self._headers: dict[str | None, dict[str, str]] = {}
        own_key = {name.lower(): text for name, text in fields.headers}.get(
            (sending.idempotency_header or "").lower()
        )
        if own_key is not None and not set(names_in(own_key)) - set(RESERVED):
            raise ConfigError(
                f"headers gives every request the same {sending.idempotency_header}, so the server "
                "would drop all rows but one.",
                hint="Leave it to `idempotency_header`, or use a {{column}}.",
            )
        if not in_envelope:
            self._check_envelope({})

    @property
    def destination(self) -> bytes:
        """What a journal belongs to. Credentials, pace and batch size may change between runs."""
        fields, sending = self._fields, self._sending
        params = [pair for pair in fields.query_params if not names_credential(pair[0])]
        place = fields.base_url.rstrip("/"), fields.resource_path.lstrip("/"), params
        identity = fields.method, *place, sending.request_format, sending.send_mode
        return hashlib.sha256(ascii(identity).encode()).digest()

    def check(self, values: Mapping[str, Any]) -> None:
        """Raises ConfigError if these values can't stand where their placeholders do."""
        self._endpoint.url(values)
        if self._headers_vary:
            self._endpoint.headers(values)
        if self._envelope_varies:
            self._check_envelope(values)

    def digest(self, record: Record) -> bytes:
        digest = hashlib.blake2b(self.encoder.heading, digest_size=16)
        if isinstance(record, bytes):
            digest.update(record)
            return digest.digest()
        for name, value in record:
            if isinstance(value, Upload):
                content = value.content
                content = flat_rows.read_upload(content) if isinstance(content, Path) else content
                value = value.filename, value.content_type, hashlib.sha256(content).hexdigest()
            digest.update(ascii((name, value)).encode())
        return digest.digest()

    def row_url(self, batch: RowBatch) -> str | None:
        """The URL that placeholders give. Rows that share one must keep their order."""
        return self._endpoint.url(batch.values[0]) if self._in_url else None

    def request(self, batch: RowBatch, key: str | None) -> HttpRequest:
        values = batch.values[0]
        body, content_type = None, None
        if batch.records[0] is not None:
            filling = self._endpoint.values(values)
            body, content_type = self.encoder.body(batch.records, filling, flat_rows.read_upload)
        headers = self._headers_for(values, content_type)
        name = self._sending.idempotency_header
        if key and name:
            # A header of this name in `headers`, say with a {{column}}, is the user's own key.
            headers = headers if name.lower() in map(str.lower, headers) else headers | {name: key}
        return HttpRequest(
            self._fields.method,
            self._url or self._endpoint.url(values),
            headers,
            body,
            read=False,
            idempotent=True if key and self._retry_with_key else None,
        )

    def needs_body(self, names: list[str]) -> bool:
        """Many servers refuse a DELETE with a body, and none is lost if the URL says it all."""
        is_bare = self.encoder.envelope is None and not self._sending.row_key
        says_all = bool(names) and set(self.columns).issuperset(names)
        return not (self._fields.method == "DELETE" and is_bare and says_all)

    def _headers_for(self, values: Mapping[str, Any], content_type: str | None) -> dict[str, str]:
        if content_type in self._headers:
            return self._headers[content_type]
        headers = self._endpoint.headers(values, {"Content-Type": content_type or ""})
        if not self._headers_vary:
            self._headers[content_type] = headers
        for name, own in headers.items() if self.encoder.takes_uploads and content_type else ():
            if name.lower() == "content-type" and "boundary=" not in own.lower():
                headers[name] = f"{own}; {str(content_type).partition('; ')[2]}"
        return headers

    def _check_envelope(self, values: Mapping[str, Any]) -> None:
        if self.encoder.envelope is not None:
            blank: Record = [("rows", "")] if self.encoder.has_fields else b"{}"
            self.encoder.body([blank], self._endpoint.values(values), flat_rows.read_upload)
