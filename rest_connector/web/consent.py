"""An OAuth consent that waits in the background, while the page shows where to give it."""

import threading
from typing import Any

from rest_connector.connection import session_of, settings_of
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.http.auth.consent import log_in
from rest_connector.web.editor import Editor
from rest_connector.web.form import describe_error


class Consent:
    """One at a time, since a registered redirect_uri has one port."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {"state": "failed", "error": "No consent was asked for."}
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, editor: Editor) -> None:
        with self._lock:
            self.cancel()
            if self._thread:
                self._thread.join()
            self._cancelled.clear()
            self.state = {"state": "waiting"}
            self._thread = threading.Thread(target=self._run, args=(editor,), daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _run(self, editor: Editor) -> None:
        def show(url: str, code: str | None) -> None:
            if editor.redactor.holds_secret(url):
                hint = "Run rest-connector login in a terminal."
                raise ConfigError("The consent's URL holds a secret.", hint=hint)
            self.state = {"state": "waiting", "url": url, "code": code}

        try:
            with editor.connection() as connection:
                oauth, session = settings_of(connection).oauth, session_of(connection)
                log_in(oauth, session, None, show=show, cancelled=self._cancelled)
            self.state = {"state": "done"}
        except RestConnectorError as error:
            self.state = {"state": "failed"} | describe_error(error)
        except Exception as error:  # Else the page would wait for ever.
            kind = type(error).__name__
            self.state = {"state": "failed", "error": f"The consent failed ({kind})."}
