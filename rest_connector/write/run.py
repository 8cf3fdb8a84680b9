"""One write, from its settings to its result."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import AuthError, ConfigError, RestConnectorError, WriteError
from rest_connector.files.objects import require_local
from rest_connector.http import HttpRequest, Session
from rest_connector.progress import OnProgress, Progress
from rest_connector.write.journal import Journal, Resume
from rest_connector.write.outcomes import ResponseClassifier, restate
from rest_connector.write.prepare import Input, Keys, RowRequests
from rest_connector.write.result import Preview, WriteResult
from rest_connector.write.row_batch import NOT_SENT, REJECTED, UNKNOWN, FailedRow, RowBatch, batched
from rest_connector.write.sender import RowSender

ENDED_AS = {REJECTED: "was rejected", UNKNOWN: "has an unknown outcome", NOT_SENT: "wasn't sent"}


class ConfigErrorMidway(ConfigError, WriteError):
    """Rows or settings turned out unusable after sending began, so there is a `result` too."""


class AuthErrorMidway(AuthError, WriteError):
    """The server ignored the credentials of a write, so there is a `result` too."""


def check_method(settings: Settings) -> None:
    if settings.endpoint.method == "GET":
        hint = "Set `method` to POST, PUT, PATCH or DELETE."
        raise ConfigError("A GET connection can't write.", hint=hint)


def raises_on_error(on_error: Any) -> bool:
    mode = str(on_error).strip().lower()
    if mode not in ("raise", "continue"):
        raise ConfigError(f"on_error must be raise or continue, not {on_error!r}.")
    return mode == "raise"


def preview(session: Session, request: HttpRequest) -> Preview:
    shown = session.preview(request)
    body = shown.body if isinstance(shown.body, bytes) else b""
    return Preview(shown.method, shown.url, dict(shown.headers), body)


def write(
    settings: Settings,
    session: Session,
    rows: Any,
    *,
    on_error: str = "raise",
    dry_run: bool = False,
    journal: str | os.PathLike[str] | None = None,
    progress: OnProgress | None = None,
    keys: Keys | None = None,
) -> WriteResult:
    """`keys` replaces the random idempotency keys, for a caller whose reruns have no journal."""
    check_method(settings)
    raising = raises_on_error(on_error)
    if not isinstance(journal, str | os.PathLike | None) or journal == "":
        raise ConfigError("journal must be the path of a file.")
    require_local(journal, "The journal")
    source = Input(rows, RowRequests(settings, session, keys), with_digests=bool(journal or keys))
    try:
        with contextlib.ExitStack() as cleanup:
            source.check()
            run = _Write(settings, session, source, raising, progress)
            if journal is not None and (not dry_run or os.path.exists(os.path.expanduser(journal))):
                opened = cleanup.enter_context(contextlib.closing(Journal(journal)))
                run.resume = Resume(opened, source, settings, dry_run)
            return run.finish(dry_run)
    except RestConnectorError as error:
        session.redactor.scrub(error)
        raise


@dataclass(repr=False)
class _Write:
    settings: Settings
    session: Session
    input: Input
    raising: bool
    progress: OnProgress | None
    resume: Resume | None = None
    previews: list[Preview] = field(default_factory=list)

    def finish(self, dry_run: bool) -> WriteResult:
        due = self.resume.remaining() if self.resume else self.input
        batches = batched(due, self.input.batch_size)
        try:
            if dry_run:
                self.previews.extend(map(self._preview, batches))
                return self._result()
            cause = self._send(batches)
        except RestConnectorError as error:
            result = self._result()
            is_config = isinstance(error, ConfigError)
            if is_config and result.not_sent == self.input.total:
                raise
            kind: type[WriteError] = ConfigErrorMidway if is_config else WriteError
            stopped = restate(error, kind, after=f"\nRows so far: {result}.")
            stopped.result = result
            raise stopped from error.__cause__
        except BaseException as error:
            # Ctrl-C stays Ctrl-C, so that no handler of ordinary errors swallows it.
            vars(error)["result"] = result = self._result()
            error.add_note(f"Rows so far: {result}.")
            raise
        result, tracker = self._result(), self.input.tracker
        if self.raising and (failure := cause or tracker.first_failure):
            row = f"{tracker.describe(failure.position)} {ENDED_AS[failure.outcome]}. "
            kind = AuthErrorMidway if failure.error.kind == "login" else WriteError
            stopped = restate(failure.error, kind, row, f"\nRows: {result}.")
            stopped.result = result
            raise stopped
        return result

    def _preview(self, batch: RowBatch) -> Preview:
        requests = self.input.requests
        return preview(self.session, requests.request(batch, requests.key(batch)))

    def _send(self, batches: Iterable[RowBatch]) -> FailedRow | None:
        concurrency = self.settings.pace.concurrency or 1
        journal = self.resume.journal if self.resume else None
        with self.session.operation(concurrency=concurrency) as http:
            classifier = ResponseClassifier(http, self.session.redactor, self.settings)
            sender = RowSender(http, self.input, classifier, journal, self.raising)
            self._report()
            sender.send_all(batches, concurrency, self._report)
        return sender.cause

    def _report(self) -> None:
        if self.progress is not None:
            self.progress(Progress(self.input.tracker.decided, self.input.total))

    def _result(self) -> WriteResult:
        if self.resume is not None:
            self.resume.record_remaining()
        return WriteResult(self.input.tracker, self.previews)
