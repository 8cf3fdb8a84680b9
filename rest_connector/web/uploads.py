"""Pasted or uploaded rows, read as the command line reads the same file."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rest_connector.connection import Connection
from rest_connector.errors import ConfigError, ParseError
from rest_connector.files.read import FileRows, parents_from_file
from rest_connector.web import payloads
from rest_connector.web.form import from_form
from rest_connector.write.input_file import read_rows

_SUFFIX = re.compile(r"\.[a-z]{1,8}(\.gz)?\Z", re.I | re.A)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[\[{\"\d-])")


def read_rows_to_write(rows: payloads.Rows, connection: Connection) -> FileRows:
    """As the FILE of `write`."""
    with _as_file(rows) as path:
        parsing = from_form(rows.parsing)
        return read_rows(path, connection, parsing, sheet=rows.sheet, dtypes=dict(rows.dtypes))


def read_parents(rows: payloads.Rows) -> FileRows | list[str]:
    """As the FILE of `read --for-each`."""
    with _as_file(rows) as path:
        return parents_from_file(path)


@contextlib.contextmanager
def _as_file(rows: payloads.Rows) -> Iterator[Path]:
    """A temporary file with the right suffix, so that broken JSON is never read as CSV."""
    if len(rows.content) > payloads.MOST_ROW_BYTES:
        raise ConfigError(payloads.TOO_MANY_ROWS)
    named = _SUFFIX.search(rows.name)
    suffix = named[0].lower() if named else ".csv"
    if suffix in (".csv", ".tsv") and _JSON_START.match(rows.content):
        suffix = ".json"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"rows{suffix}")
        path.write_bytes(rows.content)
        try:
            yield path
        except (ConfigError, ParseError) as error:
            error.redact(lambda text: text.replace(str(path), rows.name))  # A temporary path.
            # These are about the file, and the page would apply them to the connection's fields.
            error.suggested = {}
            if isinstance(error, ConfigError):
                error.problems = {}
            raise
