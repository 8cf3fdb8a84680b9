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
from rest_connector.write import sender
from rest_connector.write.journal import Journal
from rest_connector.write.outcomes import ResponseClassifier
from rest_connector.write.prepare import Input
from rest_connector.write.result import WriteResult
from rest_connector.write.resume import Resume
from rest_connector.write.row_batch import NOT_SENT, REJECTED, UNKNOWN, RowBatch, RowOutcome
from rest_connector.write.row_requests import Preview, RowRequests
from rest_connector.write.sender import Keys, RowSender, random_key
from rest_connector.write.serialize import Encoder, source_of
from rest_connector.write.tracker import OutcomeTracker

_ENDED_AS = {REJECTED: "was rejected", UNKNOWN: "has an unknown outcome", NOT_SENT: "wasn't sent"}


class ConfigErrorMidway(ConfigError, WriteError):
    """Rows or settings turned out unusable after sending began, so there is a `result` too."""


def write(
    settings: Settings,
    client: Session,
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
        raise ConfigError("A GET connection can't write. Set method to POST, PUT, PATCH or DELETE.")
    manner = str(on_error).strip().lower()
    if manner not in ("raise", "continue"):
        raise ConfigError(f"on_error must be raise or continue, not {on_error!r}.")
    if not isinstance(journal, str | os.PathLike | None) or journal == "":
        raise ConfigError("journal must be the path of a file.")
    run = _Write(settings, client, rows, keys, with_digests=bool(journal or keys))
    try:
        with contextlib.ExitStack() as cleanup:
            run.input.check()
            if journal is not None and (not dry_run or os.path.exists(os.path.expanduser(journal))):
                run.resume_from(
                    cleanup.enter_context(contextlib.closing(Journal(journal))), dry_run
                )
            return run.finish(dry_run, manner == "raise", progress)
    except RestConnectorError as error:
        client.redactor.scrub(error)
        raise


class _Write:
    def __init__(
        self, settings: Settings, client: Session, rows: Any, keys: Keys | None, with_digests: bool
    ) -> None:
        self._settings, self._client = settings, client
        address, sending, parsing = settings.endpoint, settings.sending, settings.parsing
        self._size = sending.batch_size if sending.send_mode == "batch" else 1
        self._keys = (keys or random_key) if sending.idempotency_header else None
        self._requests = RowRequests(
            Endpoint(address, parsing.response_format, client.secret),
            Encoder(sending, address.method, address.body, parsing.csv_delimiter),
            sending,
            keys_suffice=settings.pace.idempotent is not False,
        )
        self._ledger = OutcomeTracker()
        self.input = Input(
            source_of(rows, self._size),
            self._requests,
            self._ledger,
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
            self._ledger,
            keyed=self._keys is not None and stated is not False,
            harmless=by_method if stated is None else stated,
            dry_run=dry_run,
        )
        self._resume.claim(self._requests.destination, self.input)

    def finish(self, dry_run: bool, raising: bool, progress: OnProgress | None) -> WriteResult:
        due = self._resume.remaining(self.input) if self._resume else self.input
        parcels = sender.batched(due, self._size)
        try:
            cause = self._preview(parcels) if dry_run else self._send(parcels, raising, progress)
        except RestConnectorError as error:
            result = self._result()
            untouched = result.not_sent == self.input.total
            if untouched and isinstance(error, ConfigError):
                raise
            kind = ConfigErrorMidway if isinstance(error, ConfigError) else WriteError
            stopped = kind(f"{error}\nRows so far: {result}.")
            stopped.result = result
            raise stopped from error.__cause__
        except BaseException as error:
            # Ctrl-C stays Ctrl-C, so that no handler of ordinary errors swallows it.
            vars(error)["result"] = result = self._result()
            error.add_note(f"Rows so far: {result}.")
            raise
        result = self._result()
        failure = cause or self._ledger.first_failure
        if raising and failure and not dry_run:
            raise WriteError(self._message(*failure, result), result=result)
        return result

    def _preview(self, parcels: Iterable[RowBatch]) -> tuple[int, RowOutcome] | None:
        for parcel in parcels:
            key = self._keys and (parcel.key or self._keys(parcel.positions, parcel.digests))
            shown = self._client.preview(self._requests.request(parcel, key))
            body = shown.body if isinstance(shown.body, bytes) else b""
            self._previews.append(Preview(shown.method, shown.url, dict(shown.headers), body))
        return None

    def _send(
        self, parcels: Iterable[RowBatch], raising: bool, progress: OnProgress | None
    ) -> tuple[int, RowOutcome] | None:
        settings, ledger = self._settings, self._ledger
        width = settings.pace.concurrency or 1

        def report() -> None:
            if progress is not None:
                progress(Progress(ledger.settled, self.input.total))

        with self._client.operation(concurrency=width) as operation:
            judge = ResponseClassifier(
                operation, self._client.redactor, settings.sending, settings.parsing
            )
            courier = RowSender(
                operation, self._requests, judge, ledger, self._journal, settings.sending,
                keys=self._keys, stop_at_failure=raising,
            )  # fmt: skip
            report()
            if width == 1:
                sender.in_order(parcels, courier, report)
            else:
                lanes = sender.Lanes(operation, courier, self._requests.lane, width, report)
                lanes.deliver(parcels)
        return courier.cause

    def _result(self) -> WriteResult:
        if self._resume is not None:
            self._resume.note_the_rest()
        self._ledger.close()
        return WriteResult(self._ledger, self._previews)

    def _message(self, position: int, fate: RowOutcome, result: WriteResult) -> str:
        return (
            f"{self._ledger.describe(position)} {_ENDED_AS[fate.outcome]}. {fate.error}\n"
            f"Rows: {result}."
        )
