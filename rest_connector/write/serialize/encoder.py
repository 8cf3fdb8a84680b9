"""Encodes rows as records, and joins records into a body inside the user's envelope."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import msgspec

from rest_connector.config import SendingFields
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.params import Pairs, parse_params
from rest_connector.templates import (
    CONTENT_TYPES,
    PLACEHOLDER,
    Markup,
    Values,
    fill,
    json_template,
    names_in,
    render_body,
)
from rest_connector.urls import encode_params
from rest_connector.write.serialize import flat_rows, nested_rows
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.nested_rows import json_records
from rest_connector.write.serialize.row_template import RowTemplate
from rest_connector.write.serialize.values import Unsendable, Upload

# One encoded row: bytes, or in a form or multipart its fields.
Record = Any


class Encoder:
    """For one write. A `body` is the `envelope` if it has {{rows}}, else each row's `template`."""

    def __init__(self, sending: SendingFields, method: str, body: Any, csv_delimiter: str) -> None:
        self._sending, self._method, self._format = sending, method, sending.request_format
        self._delimiter = flat_rows.DELIMITERS[csv_delimiter]
        self._header: list[str] | None = None
        # The header line of CSV, which starts every body.
        self.heading = b""
        self.takes_uploads = self._format == "multipart"
        self.has_fields = self._format in ("form", "multipart")
        self.envelope = body if "rows" in names_in(body) else None
        is_template = body is not None and self.envelope is None
        self.template = RowTemplate(body, sending) if is_template else None
        self._prefixes = nested_rows.declared_in(str(self.envelope))
        self._form_envelope: Pairs = ()
        self._check_settings()

    def expect(self, names: Sequence[str]) -> None:
        """The first call fixes the header of CSV."""
        if self._header is None:
            self._header = list(names)
            if self._format == "csv":
                self.heading = flat_rows.csv_line(names, self._delimiter)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of value that this format sends otherwise than their text."""
        as_json = any(text and "rows" in names_in(text) for _, text in self._form_envelope)
        if as_json or self._format in ("json", "jsonl"):
            return "number", "bool", "list", "object"
        return () if self._format == "csv" else ("list", "object")

    def omits_nulls(self, cells: Cells) -> bool:
        if self._sending.omit_nulls is None:
            return self._method == "PATCH" and cells.columns is not None
        return self._sending.omit_nulls

    def records(self, cells: Cells) -> list[Record]:
        """The whole rows, whatever the `template`."""
        sending, omit_nulls = self._sending, self.omits_nulls(cells)
        if self._format == "xml":
            element = sending.xml_record
            return nested_rows.xml_records(cells, sending.nest_columns, element, self._prefixes)
        if self._format == "csv":
            return flat_rows.csv_records(cells, self._header or (), self._delimiter)
        if not self.has_fields:
            return json_records(cells, sending.nest_columns, omit_nulls, sending.row_key)
        if not any(text and "rows" in names_in(text) for _, text in self._form_envelope):
            return [flat_rows.fields_of(row, omit_nulls) for row in cells.rows()]
        try:
            objects = json_records(cells, sending.nest_columns, omit_nulls, sending.row_key)
        except TypeError:
            hint = "Put {{rows}} on a line of its own in `body`."
            raise Unsendable("has a file", hint=hint) from None
        return [[("rows", item.decode())] for item in objects]

    def body(self, records: Sequence[Record], values: Values) -> tuple[bytes, str]:
        """The body and its Content-Type. `values` fill the envelope's other placeholders."""
        if self.has_fields:
            fields = self._fill_form(records[0], values)
            if self.takes_uploads:
                return flat_rows.multipart(fields, flat_rows.read_upload)
            texts = ((name, text) for name, text in fields if not isinstance(text, Upload))
            return encode_params(texts).encode(), CONTENT_TYPES["form"]
        content = self._join_records(records)
        if self._format == "jsonl" and isinstance(self.envelope, str):
            content = _fill_json_lines(self.envelope, content, values)
        elif self.envelope is not None:
            rows = msgspec.Raw(content) if self._format == "json" else Markup(content.decode())
            filling = ChainMap({"rows": rows}, values)  # type: ignore[arg-type]
            content = render_body(self.envelope, self._format, filling)
        return content, CONTENT_TYPES[self._format]

    def _join_records(self, records: Sequence[bytes]) -> bytes:
        sending = self._sending
        if self._format == "csv" and self.template is None:
            return b"".join([self.heading, *records])
        if self._format == "jsonl":
            return b"\n".join([*records, b""])
        if sending.send_mode == "row":
            return records[0]
        if self._format == "xml":
            root = sending.xml_root.encode()
            return b"<%b>%b</%b>" % (root, b"".join(records), root)
        array = b"[%b]" % b",".join(records)
        return b"{%b:%b}" % (encode(sending.batch_key), array) if sending.batch_key else array

    def _fill_form(self, row: flat_rows.FormFields, values: Values) -> flat_rows.FormFields:
        if self.envelope is None:
            return row
        filling = ChainMap(dict(row[:1]), values) if row[:1] and row[0][0] == "rows" else values  # type: ignore[arg-type]
        fields: flat_rows.FormFields = []
        for name, text in self._form_envelope:
            fields += row if names_in(name) == ["rows"] else [(name, fill(text or "", filling))]
        return fields

    def _check_settings(self) -> None:
        sending = self._sending
        if self._format == "xml":
            _check_xml_name("xml_record", sending.xml_record, None)
            if sending.send_mode == "batch":
                _check_xml_name("xml_root", sending.xml_root, self._prefixes)
        if self.envelope is None:
            return
        if self.has_fields:
            try:
                self._form_envelope = parse_params(self.envelope)
            except ValueError as error:
                raise ConfigError(f"body, as a form, {error}.") from None
        elif self._format == "json" and _rows_inside_text(json_template(self.envelope)):
            raise ConfigError("In a JSON body, {{rows}} must be a whole value, not part of a text.")


def _check_xml_name(field: str, name: str, prefixes: nested_rows.Prefixes | None) -> None:
    try:
        nested_rows.check_name(name, prefixes)
    except Unsendable as error:
        raise error.to_error(field) from None


def _fill_json_lines(envelope: str, rows: bytes, values: Values) -> bytes:
    """Each line is JSON of its own, and its placeholders are escaped as such."""
    filling = ChainMap({"rows": msgspec.Raw(rows.rstrip(b"\n"))}, values)  # type: ignore[arg-type]
    lines = filter(None, map(str.strip, envelope.split("\n")))
    return b"".join(
        (render_body(line, "json", filling) if PLACEHOLDER.search(line) else line.encode()) + b"\n"
        for line in lines
    )


def _rows_inside_text(node: Any) -> bool:
    if isinstance(node, str):
        return "rows" in names_in(node) and not PLACEHOLDER.fullmatch(node)
    if isinstance(node, dict):
        return "rows" in names_in(list(node)) or _rows_inside_text(list(node.values()))
    return isinstance(node, list) and any(map(_rows_inside_text, node))
