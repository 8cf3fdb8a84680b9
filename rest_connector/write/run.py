"""One write, from its settings to its result."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, RestConnectorError, WriteError
from rest_connector.http import Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.progress import OnProgress, Progress
from rest_connector.write.journal import Journal, Resume
from rest_connector.write.outcomes import ResponseClassifier, restate
from rest_connector.write.prepare import Input, RowRequests
from rest_connector.write.result import OutcomeTracker, Preview, WriteResult
from rest_connector.write.row_batch import NOT_SENT, REJECTED, UNKNOWN, FailedRow, RowBatch, batched
from rest_connector.write.sender import ConcurrentSender, Keys, RowSender, random_key
from rest_connector.write.serialize.blocks import source_of
from rest_connector.write.serialize.encoder import Encoder

_ENDED_AS = {REJECTED: "was rejected", UNKNOWN: "has an unknown outcome", NOT_SENT: "wasn't sent"}


class ConfigErrorMidway(ConfigError, WriteError):
    """Rows or settings turned out unusable after sending began, so there is a `result` too."""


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
    if settings.endpoint.method == "GET":
        raise ConfigError(
            "A GET connection can't write.", hint="Set `method` to POST, PUT, PATCH or DELETE."
        )
    mode = str(on_error).strip().lower()
    if mode not in ("raise", "continue"):
        raise ConfigError(f"on_error must be raise or continue, not {on_error!r}.")
    if not isinstance(journal, str | os.PathLike | None) or journal == "":
        raise ConfigError("journal must be the path of a file.")
    run = _Write(settings, session, rows, keys, with_digests=bool(journal or keys))
    try:
        with contextlib.ExitStack() as cleanup:
            run.input.check()
            if journal is not None and (not dry_run or os.path.exists(os.path.expanduser(journal))):
                run.resume_from(
                    cleanup.enter_context(contextlib.closing(Journal(journal))), dry_run
                )
            return run.finish(dry_run, mode == "raise", progress)
    except RestConnectorError as error:
        session.redactor.scrub(error)
        raise


class _Write:
    def __init__(
        self, settings: Settings, session: Session, rows: Any, keys: Keys | None, with_digests: bool
    ) -> None:
        self._settings, self._session = settings, session
        endpoint, sending, parsing = settings.endpoint, settings.sending, settings.parsing
        self._size = sending.batch_size if sending.send_mode == "batch" else 1
        self._keys = (keys or random_key) if sending.idempotency_header else None
        self._requests = RowRequests(
            Endpoint(endpoint, parsing.response_format, session.secret),
            Encoder(sending, endpoint.method, endpoint.body, parsing.csv_delimiter),
            sending,
            retry_with_key=settings.pace.idempotent is not False,
        )
        self._tracker = OutcomeTracker()
        self.input = Input(
            source_of(rows, self._size),
            self._requests,
            self._tracker,
            result_key=sending.result_key,
            with_digests=with_digests,
        )
        self._journal: Journal | None = None
        self._resume: Resume | None = None
        self._previews: list[Preview] = []

    def resume_from(self, journal: Journal, dry_run: bool) -> None:
        stated = self._settings.pace.idempotent
        by_method = self._settings.endpoint.method in ("PUT", "DELETE")
        self._journal = journal
        self._resume = Resume(
            journal,
            self._tracker,
            keyed=self._keys is not None and stated is not False,
            idempotent=by_method if stated is None else stated,
            dry_run=dry_run,
        )
        self._resume.claim(self._requests.destination, self.input)

    def finish(self, dry_run: bool, raising: bool, progress: OnProgress | None) -> WriteResult:
        due = self._resume.remaining(self.input) if self._resume else self.input
        batches = batched(due, self._size)
        try:
            if dry_run:
                self._preview(batches)
                return self._result()
            cause = self._send(batches, raising, progress)
        except RestConnectorError as error:
            result = self._result()
            untouched = result.not_sent == self.input.total
            if untouched and isinstance(error, ConfigError):
                raise
            kind: type[WriteError] = (
                ConfigErrorMidway if isinstance(error, ConfigError) else WriteError
            )
            stopped = restate(error, kind, after=f"\nRows so far: {result}.")
            stopped.result = result
            raise stopped from error.__cause__
        except BaseException as error:
            # Ctrl-C stays Ctrl-C, so that no handler of ordinary errors swallows it.
            vars(error)["result"] = result = self._result()
            error.add_note(f"Rows so far: {result}.")
            raise
        result = self._result()
        failure = cause or self._tracker.first_failure
        if raising and failure:
            row = f"{self._tracker.describe(failure.position)} {_ENDED_AS[failure.outcome]}. "
            stopped = restate(failure.error, WriteError, row, f"\nRows: {result}.")
            stopped.result = result
            raise stopped
        return result

    def _preview(self, batches: Iterable[RowBatch]) -> None:
        for batch in batches:
            key = self._keys and (batch.key or self._keys(batch.positions, batch.digests))
            shown = self._session.preview(self._requests.request(batch, key))
            body = shown.body if isinstance(shown.body, bytes) else b""
            self._previews.append(Preview(shown.method, shown.url, dict(shown.headers), body))

    def _send(
        self, batches: Iterable[RowBatch], raising: bool, progress: OnProgress | None
    ) -> FailedRow | None:
        settings, tracker = self._settings, self._tracker
        concurrency = settings.pace.concurrency or 1

        def report() -> None:
            if progress is not None:
                progress(Progress(tracker.decided, self.input.total))

        with self._session.operation(concurrency=concurrency) as http:
            classifier = ResponseClassifier(
                http, self._session.redactor, settings.sending, settings.parsing
            )
            sender = RowSender(
                http, self._requests, classifier, tracker, self._journal, settings.sending,
                keys=self._keys, stop_at_failure=raising,
            )  # fmt: skip
            report()
            if concurrency == 1:
                for batch in batches:
                    sender.send(batch)
                    report()
                    if sender.stopped:
                        break
            else:
                ConcurrentSender(http, sender, self._requests.row_url, concurrency, report).send(
                    batches
                )
        return sender.cause

    def _result(self) -> WriteResult:
        if self._resume is not None:
            self._resume.record_remaining()
        self._tracker.close()
        return WriteResult(self._tracker, self._previews)
