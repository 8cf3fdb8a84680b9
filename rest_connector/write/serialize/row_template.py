"""A `body` without {{rows}}, filled in for each row. Only the columns that it names are sent."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rest_connector.config import SendingFields
from rest_connector.errors import ConfigError, marked
from rest_connector.http.endpoint import RESERVED
from rest_connector.params import Pairs, parse_params
from rest_connector.templates import PLACEHOLDER, Values, fill, json_template, names_in, render_body
from rest_connector.write.serialize import flat_rows
from rest_connector.write.serialize.values import Upload, text_of

_CSV_CELL = re.compile(rf'"(?:[^"]|"")*"|(?:{PLACEHOLDER.pattern}|[^",;|\t\r\n])+')


def columns_in(template: Any) -> list[str]:
    return [name for name in names_in(template) if name not in RESERVED]


def is_read_query(method: str, body: Any) -> bool:
    """Only a POST can read with a body, and {{mark}} is what a sync fills."""
    return method == "POST" and body is not None and set(names_in(body)) <= {"secret", "mark"}


class RowTemplate:
    def __init__(self, body: Any, sending: SendingFields) -> None:
        self.columns = columns_in(body)
        self._body, self._format = body, sending.request_format
        self._check_settings(sending)
        self._documents: list[Any] = []
        self._fields: Pairs = ()
        if self._format == "jsonl" and isinstance(body, str):
            self._documents = [json_template(line) for line in body.split("\n") if line.strip()]
        elif self._format in ("json", "jsonl"):
            self._documents = [json_template(body)]
        elif self._format in ("form", "multipart"):
            try:
                self._fields = parse_params(body)
            except ValueError as error:
                raise ConfigError(f"body, as a form, {error}.") from None
        elif not isinstance(body, str):
            raise ConfigError(
                marked("`body` must be text when `request_format` is {}.", self._format)
            )

    def record(self, values: Values, omitted: Collection[str]) -> bytes | flat_rows.FormFields:
        """A key or a field is left out if its whole value is one of the `omitted` columns."""
        if self._format == "xml":
            return render_body(self._body, "xml", values)
        if self._format == "csv":
            return _fill_csv(self._body, values)
        if self._documents:
            kept = (_without(item, omitted) if omitted else item for item in self._documents)
            return b"\n".join(render_body([item], "json", values)[1:-1] for item in kept)
        fields: flat_rows.FormFields = []
        for name, text in self._fields:
            column = _whole_column(text)
            if column is None or not isinstance(values[column], list | dict | Upload | None):
                fields.append((fill(name, values), fill(text or "", values)))
            elif column not in omitted:
                fields += flat_rows.fields_of({fill(name, values): values[column]}, False)
        return fields

    def _check_settings(self, sending: SendingFields) -> None:
        if sending.row_key:
            raise ConfigError(
                marked(
                    "A body without {{rows}} is all that a row sends, so `row_key` has nothing to"
                    " wrap."
                ),
                hint="Put that key in `body`, and remove `row_key`.",
            )
        if sending.send_mode != "batch":
            return
        is_document = self._format == "xml" and re.match(r"\s*<(\?xml|!DOCTYPE)", str(self._body))
        if not self.columns or self._format == "csv" or is_document:
            raise ConfigError(
                "A body without {{rows}} is one row's body, and this one can't be part of a batch.",
                hint="Put {{rows}} in `body` where the batch goes, or set `send_mode` to row.",
            )


def _whole_column(node: Any) -> str | None:
    found = PLACEHOLDER.fullmatch(node) if isinstance(node, str) else None
    return found[1] if found else None


def _without(node: Any, omitted: Collection[str]) -> Any:
    if isinstance(node, Mapping):
        kept = (pair for pair in node.items() if _whole_column(pair[1]) not in omitted)
        return {key: _without(item, omitted) for key, item in kept}
    return [_without(item, omitted) for item in node] if isinstance(node, list) else node


def _fill_csv(template: str, values: Values) -> bytes:
    """A cell is filled first and quoted after, so that no value can add a cell or a line."""

    def fill_cell(found: re.Match[str]) -> str:
        cell = found[0]
        if not PLACEHOLDER.search(cell):
            return cell
        if cell.startswith('"'):
            cell = cell[1:-1].replace('""', '"')
        column = _whole_column(cell)
        is_scalar = column is None or not isinstance(values[column], list | dict | None)
        text = fill(cell, values) if is_scalar else text_of(values[str(column)])
        return flat_rows.csv_line([text], ",").decode().removesuffix("\r\n")

    return _CSV_CELL.sub(fill_cell, template).encode()
