"""Hears the library's warnings, which would else show only in the terminal."""

import logging
import threading
from typing import Any, Self

from rest_connector.http import rate_limit
from rest_connector.secrets.redact import Redactor

_LOG = logging.getLogger("rest_connector")


class Notes(logging.Handler):
    """Inside a `with` block, keeps the warnings of this thread, and the latest wait of any.

    A read waits in threads that can't be told from another read's. Those words hold no secret.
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
