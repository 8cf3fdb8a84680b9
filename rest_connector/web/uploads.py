"""Pasted or uploaded rows, read as the command line reads the same file."""

import contextlib
import dataclasses
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rest_connector.config import ResponseFields, Settings, validate
from rest_connector.errors import ConfigError, ParseError
from rest_connector.files.read import FileRows, parents_in, rows_in
from rest_connector.table import parse_dtypes
from rest_connector.templates.placeholders import names_in
from rest_connector.web import calls
from rest_connector.web.form import from_form

PARSING_FIELDS = [field.name for field in dataclasses.fields(ResponseFields)]

_ENDING = re.compile(r"\.[a-z]{1,8}(\.gz)?\Z", re.I | re.A)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[\[{\"\d-])")


def to_write(rows: calls.Rows, settings: Settings) -> FileRows:
    """As the FILE of `write`."""
    address = settings.endpoint
    options = {name: value for name, value in rows.parsing.items() if name in PARSING_FIELDS}
    if options != rows.parsing:
        raise ConfigError("Only the Response fields say how rows are read.")
    with _as_file(rows) as path:
        return rows_in(
            path,
            validate({"base_url": address.base_url, **from_form(options)}).parsing,
            flat=settings.sending.request_format in ("csv", "form"),
            sheet=rows.sheet,
            dtypes=parse_dtypes(dict(rows.dtypes)),
            codes=names_in([address.resource_path, address.query_params, address.headers]),
        )


def to_read_for(rows: calls.Rows) -> FileRows | list[str]:
    """As the FILE of `read --for-each`."""
    with _as_file(rows) as path:
        return parents_in(path)


@contextlib.contextmanager
def _as_file(rows: calls.Rows) -> Iterator[Path]:
    """The readers go by a file's ending, so that broken JSON never passes for CSV.

    Errors lose their `problems`, which would be put beside the connection's own fields.
    """
    if len(rows.content) > calls.MOST_ROW_BYTES:
        raise ConfigError(calls.TOO_MANY_ROWS)
    named = _ENDING.search(rows.name)
    ending = named[0].lower() if named else ".csv"
    if ending in (".csv", ".tsv") and _JSON_START.match(rows.content):
        ending = ".json"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"rows{ending}")
        path.write_bytes(rows.content)
        try:
            yield path
        except (ConfigError, ParseError) as error:
            raise ConfigError(str(error).replace(str(path), rows.name)) from None
