"""Turns the input into batches of encoded rows, and each batch into a request.

Encoding is the check, so what passes can be sent.
"""

import hashlib
import logging
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, WriteError, marked
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.messages import listed, nearest
from rest_connector.secrets.format_1 import names_credential
from rest_connector.write.outcomes import has_safe_keys, restate
from rest_connector.write.result import OutcomeTracker
from rest_connector.write.row_batch import RowBatch
from rest_connector.write.serialize import flat_rows
from rest_connector.write.serialize.blocks import Block, Cells, StoredBlock, blocks_of, drawn_before
from rest_connector.write.serialize.encoder import Encoder, Record
from rest_connector.write.serialize.mixed_kinds import with_kinds
from rest_connector.write.serialize.row_template import columns_in, is_read_query
from rest_connector.write.serialize.values import Unsendable, Upload

log = logging.getLogger(__name__)

DIGEST_SIZE = 16
_CELLS_AT_ONCE = 100_000
# A part costs time for each of its columns, so parts can't keep shrinking as columns are added.
_FEWEST_ROWS_AT_ONCE = 200
# Beyond this, a checked table is encoded again as it is sent.
_BYTES_KEPT = 192 << 20
_STORED_KEPT = 4 << 20
_NO_VALUES: Mapping[str, Any] = {}

# Makes a request's idempotency key from its rows' positions and the digests of their content.
Keys = Callable[[Sequence[int], Sequence[bytes]], str]


class RowRequests:
    """`columns` are those that placeholders take. Without `keys`, keys are random.

    If the connection `reads` too, a POST's fixed body is its query, and isn't sent.
    """

    def __init__(
        self, settings: Settings, session: Session, keys: Keys | None, *, reads: bool = True
    ) -> None:
        fields, sending, parsing = settings.endpoint, settings.sending, settings.parsing
        is_query = reads and is_read_query(fields.method, fields.body)
        body = None if is_query else fields.body
        self.encoder = encoder = Encoder(sending, fields.method, body, parsing.csv_delimiter)
        self._endpoint = endpoint = Endpoint(fields, parsing.response_format, session.secret)
        self._fields, self.sending = fields, sending
        self._new_key: Keys = keys or (lambda positions, digests: str(uuid.uuid4()))
        self._retry_with_key = has_safe_keys(settings)
        in_envelope = columns_in(encoder.envelope)
        self.columns = list(dict.fromkeys(endpoint.columns + in_envelope))
        if self.columns and sending.send_mode == "batch":
            names = listed((f"{{{{{name}}}}}" for name in self.columns), "and")
            raise ConfigError(
                f"A batch has no one value for {names}.",
                hint="Set `send_mode` to row.",
                suggested={"send_mode": "row"},
            )
        if encoder.template:
            self.columns = list(dict.fromkeys(self.columns + encoder.template.columns))
        elif is_query:
            log.warning(
                marked(
                    "`body` is unused: a POST's body with no {{rows}} or {{column}} is the query "
                    "of a read, so each row is sent whole."
                )
            )
        self._envelope_varies = bool(in_envelope)
        self._in_url = columns_in([fields.resource_path, fields.query_params])
        self._url = None if self._in_url else endpoint.url({})
        self._headers_vary = encoder.takes_uploads or bool(columns_in(fields.headers))
        self._headers: dict[str | None, dict[str, str]] = {}
        by_name = {name.lower(): text for name, text in fields.headers}
        own_key = by_name.get((sending.idempotency_header or "").lower())
        if own_key is not None and not columns_in(own_key):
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
        fields, sending = self._fields, self.sending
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

    def from_template(self, values: Mapping[str, Any], omitted: Collection[str]) -> Record:
        assert self.encoder.template is not None
        return self.encoder.template.record(self._endpoint.values(values), omitted)

    def digest(self, record: Record) -> bytes:
        digest = hashlib.blake2b(self.encoder.heading, digest_size=DIGEST_SIZE)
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

    def key(self, batch: RowBatch) -> str | None:
        if not self.sending.idempotency_header:
            return None
        return batch.key or self._new_key(batch.positions, batch.digests)

    def request(self, batch: RowBatch, key: str | None) -> HttpRequest:
        values = batch.values[0]
        body, content_type = None, None
        if batch.records[0] is not None:
            body, content_type = self.encoder.body(batch.records, self._endpoint.values(values))
        headers = self._headers_for(values, content_type)
        name = self.sending.idempotency_header
        if key and name:
            # A header of this name in `headers`, say with a {{column}}, is the user's own key.
            headers = headers if name.lower() in map(str.lower, headers) else headers | {name: key}
        return HttpRequest(
            self._fields.method,
            self._url or self._endpoint.url(values),
            headers,
            body,
            read=False,
            has_rows=True,
            idempotent=True if key and self._retry_with_key else None,
        )

    def needs_body(self, names: list[str]) -> bool:
        """Many servers refuse a DELETE with a body, and none is lost if the URL says it all."""
        is_bare = self._fields.body is None and not self.sending.row_key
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
            self.encoder.body([blank], self._endpoint.values(values))


class _ColumnUse(NamedTuple):
    """Worked out once for a block, whose mappings may have far more names than any part has."""

    # The columns that a template leaves in use. None for all.
    sent: set[str] | None
    # Those that placeholders or `result_key` name, and the block lacks.
    missing: set[str]
    needs_body: bool


class Input:
    """Gives the rows as batches of any size. `total` is None if the rows are lazy."""

    def __init__(self, rows: Any, requests: RowRequests, *, with_digests: bool) -> None:
        sending = requests.sending
        self.batch_size = sending.batch_size if sending.send_mode == "batch" else 1
        self._blocks = blocks = blocks_of(rows, lambda: self.batch_size)
        self.total = sum(block.size for block in blocks) if isinstance(blocks, list) else None
        self.requests, self._encoder, self.tracker = requests, requests.encoder, OutcomeTracker()
        self._needed = [*requests.columns, *filter(None, [sending.result_key])]
        self._with_digests = with_digests
        self._checked: list[tuple[Block, _ColumnUse, int, range, RowBatch | None]] = []
        # Of the rows that have been checked so far.
        self.fingerprint = hashlib.sha256()

    def check(self) -> None:
        """Refuses a table or list with a row that can't be sent. Lazy rows are left alone."""
        if self.total is None:
            return
        blocks = self._blocks
        self._encoder.expect(list(dict.fromkeys(name for block in blocks for name in block.names)))
        kept = 0
        for block in blocks:
            first, use = self.tracker.add(block), self._column_use(block)
            for part, batch in self._encode_block(block, use, first):
                if not self._encoder.has_fields:  # An open file can be read only once.
                    kept += sum(map(len, filter(None, batch.records))) + 100 * len(batch)
                keeps = kept < (_STORED_KEPT if isinstance(block, StoredBlock) else _BYTES_KEPT)
                self._checked.append((block, use, first, part, batch if keeps else None))

    def __iter__(self) -> Iterator[RowBatch]:
        self._checked.reverse()
        while self._checked:
            block, use, first, part, batch = self._checked.pop()
            yield batch or self._encode_part(block, use, first, part)
        if self.total is None:
            for block in self._draw_blocks():
                yield from self.encode(block)

    def encode(self, block: Block) -> Iterator[RowBatch]:
        """The next rows of lazy input."""
        first = self.tracker.add(block)
        if block.size:
            self._encoder.expect(block.names)
        for _, batch in self._encode_block(block, self._column_use(block), first):
            yield batch

    def _draw_blocks(self) -> Iterator[Block]:
        try:
            yield from self._blocks
        except (Exception, KeyboardInterrupt) as problem:
            if drawn := drawn_before(problem):
                self.tracker.add(drawn)
            if isinstance(problem, ConfigError | KeyboardInterrupt):
                raise
            said = f"{type(problem).__name__}: {problem}"
            raise WriteError(f"The source of the rows failed with {said}") from problem

    def _encode_block(
        self, block: Block, use: _ColumnUse, first: int
    ) -> Iterator[tuple[range, RowBatch]]:
        step = max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(1, len(block.names)))
        parts = (span[at : at + step] for span in block.spans() for at in range(0, len(span), step))
        for part in parts:
            batch = self._encode_part(block, use, first, part)
            self.fingerprint.update(b"".join(batch.digests))
            yield part, batch

    def _encode_part(self, block: Block, use: _ColumnUse, first: int, part: range) -> RowBatch:
        positions = list(range(first + part.start, first + part.stop))
        encoder = self._encoder
        try:
            given = block.cells(part.start, part.stop, encoder.takes_uploads, use.sent)
            cells = with_kinds(given, encoder.kinds)
            values = self._watched_values(block, use, cells, part)
            records = self._fill(cells, values) if encoder.template else encoder.records(cells)
            batch = RowBatch(positions, records, values)
            if self._with_digests and (encoder.template or given.origin.restores_values):
                records = self._whole_rows(block, use, part)
            if encoder.takes_uploads:
                flat_rows.check_uploads(batch.records)
        except Unsendable as refusal:
            row = self.tracker.describe(positions[refusal.row])
            column = "" if refusal.column is None else f", column {refusal.column!r},"
            raise refusal.to_error(row + column) from None
        if self.requests.columns:
            for position, row_values in zip(positions, values, strict=True):
                try:
                    self.requests.check(row_values)
                except ConfigError as error:
                    row = self.tracker.describe(position)
                    raise restate(error, ConfigError, f"{row} can't be sent. ") from None
        if self._with_digests:
            batch.digests = list(map(self.requests.digest, records))
        if not use.needs_body:
            batch.records = [None] * len(batch)
        return batch

    def _column_use(self, block: Block) -> _ColumnUse:
        names, sent = block.names, None
        if self._encoder.template is not None:
            needed = [f"{name}." for name in self._needed]
            sent = {name for name in names if any(n.startswith(f"{name}.") for n in needed)}
        missing = {name for name in self._needed if not has_column(names, name)}
        return _ColumnUse(sent, missing, self.requests.needs_body(names))

    def _fill(self, cells: Cells, values: list[Mapping[str, Any]]) -> list[Record]:
        records: list[Record] = []
        omit_nulls = self._encoder.omits_nulls(cells)
        for row, own in zip(cells.rows(), values, strict=True):
            nulls = (name for name, value in own.items() if value is None)
            omitted = [name for name in nulls if omit_nulls or not has_column(row, name)]
            try:
                records.append(self.requests.from_template(own, omitted))
            except ConfigError as error:
                detail = f"can't be sent. {error.detail}"
                raise Unsendable(detail, len(records), hint=error.hint_template or "") from None
        return records

    def _whole_rows(self, block: Block, use: _ColumnUse, part: range) -> list[Record]:
        """What a stored digest is of: every column as the table has it, in the request's format."""
        uploads = self._encoder.takes_uploads
        try:
            cells = block.cells(part.start, part.stop, uploads)
            origin = msgspec.structs.replace(cells.origin, null_objects=())
            return self._encoder.records(replace(cells, origin=origin))
        except Unsendable:
            if len(part) > 1:
                return [self._whole_rows(block, use, range(n, n + 1))[0] for n in part]
        # The format can't hold a column that isn't sent, so those that are sent stand for the row.
        (row,) = block.cells(part.start, part.stop, uploads, use.sent).rows()
        return [list(row.items())]

    def _watched_values(
        self, block: Block, use: _ColumnUse, cells: Cells, part: range
    ) -> list[Mapping[str, Any]]:
        columns = {name: values[part.start : part.stop] for name, values in block.unsent.items()}
        for name in self._needed:
            if name in columns:
                continue
            if name in use.missing:
                user = f"{{{{{name}}}}}" if name in self.requests.columns else "result_key"
                raise Unsendable(f"has no column {name!r} for {user}.{nearest(name, block.names)}")
            columns[name] = column_at(cells, name)
        if not columns:
            return [_NO_VALUES] * cells.size
        return list(Cells(cells.size, columns).rows())


def has_column(names: Collection[str], name: str) -> bool:
    """Whether `name` is a column, or may be a key inside one."""
    return name in names or any(name.startswith(f"{other}.") for other in names)


def column_at(cells: Cells, name: str) -> list[Any]:
    """The column, or the key that a dotted name reaches inside a column of objects."""
    if name in cells.names or "." not in name:
        return cells.column(name)
    parent, _, key = name.rpartition(".")
    return [item.get(key) if isinstance(item, dict) else None for item in column_at(cells, parent)]
