"""Whole reads that run in the background. Only a complete one has a file to download."""

import contextlib
import os
import secrets
import tempfile
import threading
import time
from typing import IO, Any

from flask import Response, send_file
from werkzeug.exceptions import Conflict, NotFound

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.http.group import Group
from rest_connector.progress import Progress
from rest_connector.web.editor import Editor, WarningLog
from rest_connector.web.form import describe_error

# A tab in the background may poll only once a minute.
_ABANDONED_AFTER_SECONDS = 600
_WATCH_SECONDS = 5


class Download:
    """The file has no name on disk, so nothing is left however the process ends."""

    def __init__(self, editor: Editor, format: str) -> None:
        self.format = format
        self._lock = threading.Lock()
        self._polled_at, self._discarded = time.monotonic(), False
        self._state: dict[str, Any] = {"state": "running", "rows": 0, "total": None}
        self._file: IO[bytes] | None = None
        self._log = WarningLog(editor.redactor)
        self._group = Group([])
        self.thread = threading.Thread(target=self._run, args=(editor,), daemon=True)
        self.thread.start()
        threading.Thread(target=self._stop_if_abandoned, daemon=True).start()

    @property
    def cancelled(self) -> bool:
        return self._discarded or time.monotonic() - self._polled_at > _ABANDONED_AFTER_SECONDS

    def state(self) -> dict[str, Any]:
        self._polled_at = time.monotonic()
        if self._state["state"] == "running" and self._log.wait:
            return self._state | {"wait": self._log.wait}
        return self._state

    def take(self) -> IO[bytes]:
        with self._lock:
            file, self._file = self._file, None
        if file is None:
            raise Conflict("The read isn't complete, so there is no file.")
        return file

    def discard(self) -> None:
        with self._lock:
            self._discarded = True
            if self._file is not None:
                self._file.close()
        self._group.stop()

    def _stop_if_abandoned(self) -> None:
        """For a read that gets no rows, and so reports no progress."""
        while self.thread.is_alive():
            self.thread.join(_WATCH_SECONDS)
            if self.cancelled:
                self._group.stop()

    def _run(self, editor: Editor) -> None:
        try:
            rows = self._read(editor)
            self._state = {"state": "done", "rows": rows, "warnings": self._log.warnings}
        except RestConnectorError as error:
            self._state = {"state": "failed"} | describe_error(error)
        except Exception as error:  # Else the page would wait for ever.
            kind = type(error).__name__
            self._state = {"state": "failed", "error": f"The read failed ({kind})."}

    def _read(self, editor: Editor) -> int:
        with contextlib.ExitStack() as cleanup:
            file = cleanup.enter_context(tempfile.TemporaryFile())
            with self._group.joined(), editor.connection() as connection, self._log:
                report = connection.read_to(
                    file,
                    format=self.format,
                    for_each=editor.rows(connection),
                    progress=self._on_progress,
                    **editor.arguments,
                )
            with self._lock:
                if not self._discarded:
                    self._file = file
                    cleanup.pop_all()
        return int(report["rows"])

    def _on_progress(self, progress: Progress) -> None:
        if self.cancelled:
            raise RestConnectorError("The read was stopped: no page waited.")
        self._state = {"state": "running", "rows": progress.done, "total": progress.total}


class Downloads:
    def __init__(self) -> None:
        self._downloads: dict[str, Download] = {}

    def start(self, editor: Editor, format: str) -> str:
        if not editor.reads:
            raise ConfigError(
                "This connection writes, so there is nothing to download.",
                hint="If its POST is a query, set `post_for` to reading.",
            )
        for key, download in self._downloads.copy().items():
            if download.cancelled:
                self.discard(key)
        key = secrets.token_hex(8)
        self._downloads[key] = Download(editor, format)
        return key

    def get(self, key: str) -> Download:
        if (download := self._downloads.get(key)) is None:
            raise NotFound("This download is over. Start another.")
        return download

    def take(self, key: str) -> Response:
        """Sends the file, which is then gone."""
        download = self.get(key)
        file = download.take()
        self.discard(key)
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        response = send_file(file, as_attachment=True, download_name=f"rows.{download.format}")
        # So that the browser notices a transfer that is cut off.
        response.content_length = size
        return response

    def discard(self, key: str) -> None:
        if download := self._downloads.pop(key, None):
            download.discard()

    def close(self) -> None:
        for key in self._downloads.copy():
            self.discard(key)
