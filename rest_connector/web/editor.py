"""What the page's editor sent, and what can be done with it short of saving it.

The results are plain data that holds no secret.
"""

import contextlib
import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from rest_connector.config.curl import from_curl
from rest_connector.config.read_arguments import ARGUMENTS, parse_arguments
from rest_connector.config.secret_fields import hide, normalised
from rest_connector.connection import Connection
from rest_connector.diagnose import is_read
from rest_connector.diagnose.report import verdict
from rest_connector.errors import ConfigError, ParseError, RestConnectorError
from rest_connector.files.parents import read_parents
from rest_connector.files.read import read_rows
from rest_connector.http import rate_limit
from rest_connector.saved.draft import Draft
from rest_connector.secrets.redact import Redactor
from rest_connector.web import form
from rest_connector.web.form import as_label, from_form, to_form
from rest_connector.web.pasted import pasted_fields
from rest_connector.web.preview import preview_of

_LOG = logging.getLogger("rest_connector")
_SUFFIX = re.compile(r"\.[a-z]{1,8}(\.gz)?\Z", re.I | re.A)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[\[{\"\d-])")
_MOST_REQUESTS_SHOWN = 50
_CHOOSE = "Choose the encoding that reads right above, or set `response_encoding`."


class Editor:
    def __init__(self, sent: form.Form) -> None:
        self.mode, self._rows = sent.mode, sent.rows
        self.allowed = set(sent.allowed)
        imported = pasted_fields(sent.curl) if sent.curl else None
        self.draft = Draft(from_form(sent.fields), sent.saved, imported)
        self.redactor = Redactor()
        for name in sent.arguments.keys() - ARGUMENTS.keys():
            raise ConfigError(f"The page has no argument named {name}.")
        self._arguments = parse_arguments(sent.arguments)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of a read. A connection that writes has none."""
        return self._arguments if self.reads else {}

    @property
    def reads(self) -> bool:
        """Decided as in a test, so that a POST that might change data isn't sent on a guess."""
        return is_read(self.draft.settings, self.mode, self._rows)

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        """Inside the block, `redactor` knows each secret and masks errors.

        The connection's own masking isn't enough: a marker may stand under an ordinary name.
        """
        saved, changes = self.draft.saved, self.draft.changes()
        given = {name: value for name, value in changes.items() if value is not None}
        for secret in (*hide(given)[1].values(), *self.draft.hidden_secrets()):
            self.redactor.add(secret)
        try:
            with Connection.load(saved.name, **changes) if saved else Connection(**given) as opened:
                yield opened
        except RestConnectorError as error:
            error.redact(self.redactor.text)
            raise

    def rows(self, connection: Connection, *, to_write: bool = False) -> Any:
        """The rows to write or, if the connection reads, those that fill its placeholders."""
        if (rows := self._rows) is None:
            return None
        fills_placeholders = self.reads and not to_write
        with _as_file(rows) as path:
            parsing, dtypes = from_form(rows.parsing), dict(rows.dtypes)
            if fills_placeholders:
                parents = read_parents(path, connection, parsing, sheet=rows.sheet, name=rows.name)
                if not len(parents):
                    hint = "Give at least one value, such as an id, for the placeholders."
                    raise ConfigError(f"{rows.name} has no rows to read for.", hint=hint)
                return parents
            return read_rows(
                path, connection, parsing, sheet=rows.sheet, dtypes=dtypes, name=rows.name
            )


class WarningLog(logging.Handler):
    """Inside a `with` block, collects this thread's warnings and any thread's latest wait.

    A read waits in worker threads that can't be told from another read's. A wait's message holds
    no secret.
    """

    def __init__(self, redactor: Redactor) -> None:
        super().__init__(logging.WARNING)
        self._redactor = redactor
        self._thread: int | None = None
        self.warnings: list[list[form.Part]] = []
        self.wait: dict[str, Any] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == rate_limit.log.name:
            self.wait = {"parts": form.describe_warning(record, str), "at": record.created}
        elif threading.get_ident() == self._thread:
            self.warnings.append(form.describe_warning(record, self._redactor.text))

    def __enter__(self) -> Self:
        self._thread = threading.get_ident()
        _LOG.addHandler(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _LOG.removeHandler(self)


@contextlib.contextmanager
def _as_file(rows: form.RowsForm) -> Iterator[Path]:
    """A file, as the command line reads. By its suffix, broken JSON is never read as CSV."""
    if len(rows.content) > form.MOST_ROW_BYTES:
        raise ConfigError(form.TOO_MANY_ROWS)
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
            # Without its problems and suggestions, which the page would apply to the connection.
            about_rows = form.RowsError(error.marked_detail, hint=error.hint_template)
            about_rows.places, about_rows.excerpt = error.places, error.excerpt
            raise about_rows from None


def import_curl(line: str) -> dict[str, Any]:
    """The secrets stay in the line, which the page sends again until the form is saved."""
    found = from_curl(line)
    return {"fields": to_form(hide(normalised(found.fields))[0]), "notes": found.notes}


def run_test(editor: Editor) -> dict[str, Any]:
    with editor.connection() as connection:
        rows = editor.rows(connection)
        report = connection.test(mode=editor.mode, rows=rows, **editor.arguments)
    data, mask = report.to_dict(style=as_label), editor.redactor.text
    for check, found in zip(data["checks"], report.checks, strict=True):
        # The page shows the encodings side by side, so the hint needn't list them.
        hint = _CHOOSE if report.encodings and found.name == "format" else found.hint_template
        check["hint_parts"] = form.describe_hint(hint, mask)
        check["detail_parts"] = form.describe_text(found.marked_detail, mask)
        check.update(detail=mask(check["detail"]), hint=mask(check["hint"]))
    if response := data["response"]:
        response.update(text=mask(response["text"]), content_type=mask(response["content_type"]))
        response["lists"] = [one for one in response["lists"] if mask(one["path"]) == one["path"]]
    for encoding in data["encodings"]:
        encoding["line"] = mask(encoding["line"])
    suggested = {
        name: value
        for name, value in report.suggested.items()
        if not editor.redactor.holds_secret(str(value))
    }
    return data | {
        "verdict": verdict(data),
        "preview": preview_of(report, editor.redactor),
        "suggested": to_form(suggested),
    }


def dry_run(editor: Editor) -> dict[str, Any]:
    with editor.connection() as connection, WarningLog(editor.redactor) as log:
        if (rows := editor.rows(connection, to_write=True)) is None:
            raise ConfigError("There are no rows.", hint="Paste a few rows, or choose a file.")
        result = connection.write(rows, dry_run=True)
    mask = editor.redactor.text
    shown = [
        {
            "method": request.method,
            "url": mask(request.url),
            "headers": [[name, mask(value)] for name, value in request.headers.items()],
            "body": mask(request.text),
        }
        for request in result.requests[:_MOST_REQUESTS_SHOWN]
    ]
    counts = {"rows": result.not_sent, "count": len(result.requests)}
    return counts | {"requests": shown, "warnings": log.warnings}


def _literal(value: Any) -> str:
    return str(value) if isinstance(value, Decimal) else repr(value)
