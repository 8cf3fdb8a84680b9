"""What the page's editor sent: a draft connection, its rows, and whether it reads or writes."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any, Self

from rest_connector.config.curl import from_curl
from rest_connector.config.secret_fields import hide
from rest_connector.connection import Connection
from rest_connector.diagnose import is_read
from rest_connector.errors import RestConnectorError
from rest_connector.http import rate_limit
from rest_connector.saved.draft import Draft
from rest_connector.secrets.redact import Redactor
from rest_connector.web import payloads, uploads
from rest_connector.web.form import from_form

_LOG = logging.getLogger("rest_connector")


class Editor:
    def __init__(self, form: payloads.Form) -> None:
        self.mode, self._rows = form.mode, form.rows
        imported = from_curl(form.curl).fields if form.curl else None
        self.draft = Draft(from_form(form.fields), form.saved, imported)
        self.redactor = Redactor()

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
        if self._rows is None:
            return None
        if self.reads and not to_write:
            return uploads.read_parents(self._rows)
        return uploads.read_rows_to_write(self._rows, connection)


class WarningLog(logging.Handler):
    """Inside a `with` block, collects this thread's warnings and any thread's latest wait.

    A read waits in worker threads that can't be told from another read's. A wait's message holds
    no secret.
    """

    def __init__(self, redactor: Redactor) -> None:
        super().__init__(logging.WARNING)
        self._redactor = redactor
        self._thread: int | None = None
        self.warnings: list[str] = []
        self.wait: dict[str, Any] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == rate_limit.log.name:
            self.wait = {"text": record.getMessage(), "at": record.created}
        elif threading.get_ident() == self._thread:
            self.warnings.append(self._redactor.text(record.getMessage()))

    def __enter__(self) -> Self:
        self._thread = threading.get_ident()
        _LOG.addHandler(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _LOG.removeHandler(self)
