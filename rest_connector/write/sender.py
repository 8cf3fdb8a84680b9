"""Sends batches, one at a time or concurrently, and records each before and after it is sent."""

import contextlib
import queue
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Protocol

from rest_connector.errors import AuthError, ConfigError, RequestError
from rest_connector.http import HttpResponse, Operation
from rest_connector.write.outcomes import ABOUT_THE_ROWS, ResponseClassifier
from rest_connector.write.prepare import Input
from rest_connector.write.row_batch import (
    NOT_SENT,
    REJECTED,
    BatchOutcome,
    FailedRow,
    RowBatch,
    RowOutcome,
)

_TOO_LARGE = 413
# How many rows may wait for an earlier request to their URL while later rows go ahead.
_MOST_WAITING = 1000
_TO_BE_HALVED = BatchOutcome(None, [RowOutcome(NOT_SENT)])


class Recorder(Protocol):
    """A write's journal, or a push's state. Several threads may call it."""

    def record_intent(self, batch: RowBatch, key: str | None, url: str | None) -> int:
        """Gives the request's number, once the intent is on disk."""

    def record_outcome(
        self, request: int, positions: Sequence[int], outcome: BatchOutcome
    ) -> None: ...


class RowSender:
    """Several threads may send at once. Once `stopped`, nothing more is begun.

    A batch that is refused with a status in `halve_on` is sent again in halves.
    """

    def __init__(
        self,
        http: Operation,
        rows: Input,
        classifier: ResponseClassifier,
        journal: Recorder | None,
        stop_at_failure: bool,
        halve_on: Iterable[int] = (),
    ) -> None:
        self.stopped = False
        # The failure that stopped the write, with its row.
        self.cause: FailedRow | None = None
        self.http, self.requests, self._tracker = http, rows.requests, rows.tracker
        self._classifier, self._journal = classifier, journal
        self._stop_at_failure = stop_at_failure
        split_rejected = self.requests.sending.split_rejected
        self._halve_on = {_TOO_LARGE, *halve_on, *(ABOUT_THE_ROWS if split_rejected else ())}

    def send_all(
        self, batches: Iterable[RowBatch], concurrency: int, report: Callable[[], None]
    ) -> None:
        if concurrency > 1:
            ConcurrentSender(self, concurrency, report).send(batches)
            return
        for batch in batches:
            self.send(batch)
            report()
            if self.stopped:
                break

    def send(self, batch: RowBatch) -> None:
        due: RowBatch | None = batch
        retry = 0
        while due and not self.stopped:
            retry += 1
            due = self._send_once(due, retry)

    def _send_once(self, batch: RowBatch, next_retry: int) -> RowBatch | None:
        """Gives the rows that a rate limit rejected, once it is time to send them again."""
        key = self.requests.key(batch)
        try:
            request = self.requests.request(batch, key)
        except ConfigError as error:  # A file has gone since it was checked.
            outcome = self._classifier.classify_error(error, batch.in_doubt)
            self._record_outcome(None, batch, outcome)
            return None
        entry = None
        if self._journal is not None:
            entry = self._journal.record_intent(batch, key, self.requests.row_url(batch))
        if not self._tracker.set_in_flight(batch.positions):
            return None
        try:
            response = self.http.send(request)
        except (RequestError, ConfigError) as error:
            outcome = self._classifier.classify_error(error, batch.in_doubt)
            self._record_outcome(entry, batch, outcome)
            if isinstance(error, ConfigError):
                raise
            # Asking again for each row with refused credentials could lock the account.
            self.stopped = self.stopped or isinstance(error, AuthError)
            return None
        # These refusals hold for earlier attempts too: the size was the same, and a server
        # repeats its first response to an idempotency key.
        conclusive = (_TOO_LARGE, *(ABOUT_THE_ROWS if key else ()))
        in_doubt = (batch.in_doubt or response.doubtful) and response.status not in conclusive
        with contextlib.closing(response):
            heading = self.requests.encoder.heading
            outcome = self._classifier.classify_response(response, batch, in_doubt, heading)
            # A refusal by status has had its retries already.
            if outcome.throttled and response.status < 300:
                return self._hold_throttled(entry, batch, outcome, response, next_retry)
        refused = outcome.rows[0].outcome == REJECTED and not in_doubt
        # Halves would only be more requests against the same rate limit.
        is_throttled = bool(outcome.throttled) and response.status != _TOO_LARGE
        if refused and len(batch) > 1 and response.status in self._halve_on and not is_throttled:
            self._send_halves(entry, batch)
        else:
            self._record_outcome(entry, batch, outcome)
        return None

    def _hold_throttled(
        self,
        entry: int | None,
        batch: RowBatch,
        outcome: BatchOutcome,
        response: HttpResponse,
        retry: int,
    ) -> RowBatch | None:
        """Records the other rows at once. The journal has all, in case the wait is cut short."""
        indexes = range(len(batch)) if len(outcome.rows) == 1 else outcome.throttled
        throttled = batch.take(indexes)
        self._tracker.set_in_flight(throttled.positions, False)
        if others := sorted(set(range(len(batch))).difference(indexes)):
            self._record_outcome(None, batch.take(others), outcome.take(others))
        self._record_in_journal(entry, batch, outcome)
        waited = not self.stopped and self.http.wait_to_resend(response, outcome.limit_words, retry)
        if waited and not self.stopped:
            return throttled
        self._record_outcome(None, throttled, outcome.take(indexes))
        return None

    def _send_halves(self, entry: int | None, batch: RowBatch) -> None:
        self._tracker.set_in_flight(batch.positions, False)
        self._record_in_journal(entry, batch, _TO_BE_HALVED)
        middle = (len(batch) + 1) // 2
        self.send(batch[:middle])
        self.send(batch[middle:])

    def _record_outcome(self, entry: int | None, batch: RowBatch, outcome: BatchOutcome) -> None:
        failure = self._tracker.record(batch.positions, outcome)
        if failure and self._stop_at_failure:
            self.stopped = True
            self.cause = self.cause or failure
        self._record_in_journal(entry, batch, outcome)

    def _record_in_journal(self, entry: int | None, batch: RowBatch, outcome: BatchOutcome) -> None:
        if self._journal is not None and entry is not None:
            self._journal.record_outcome(entry, batch.positions, outcome)


class ConcurrentSender:
    """Sends several batches at once. Those for one URL go one after another, in order."""

    def __init__(self, sender: RowSender, concurrency: int, report: Callable[[], None]) -> None:
        self._sender, self._concurrency, self._report = sender, concurrency, report
        self._running: dict[Future[None], str | None] = {}
        self._queued: dict[str | None, deque[RowBatch]] = {}
        self._waiting = 0
        self._done: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def send(self, batches: Iterable[RowBatch]) -> None:
        try:
            for batch in batches:
                self._start_or_queue(batch)
                while len(self._running) >= self._concurrency or self._waiting >= _MOST_WAITING:
                    self._wait_for_one()
                if self._sender.stopped:
                    break
            while self._running:
                self._wait_for_one()
        except Exception:
            # Waits for the requests in flight, so that their rows don't end as unknown.
            self._sender.stopped = True
            for future in self._running:
                future.exception()
            raise

    def _start_or_queue(self, batch: RowBatch) -> None:
        url = self._sender.requests.row_url(batch)
        if url in self._queued:
            self._queued[url].append(batch)
            self._waiting += 1
            return
        if url is not None:
            self._queued[url] = deque()
        self._start(batch, url)

    def _start(self, batch: RowBatch, url: str | None) -> None:
        future = self._sender.http.submit(self._sender.send, batch)
        self._running[future] = url
        future.add_done_callback(self._done.put)

    def _wait_for_one(self) -> None:
        try:
            # A timeout, since an endless wait misses a Ctrl-C that comes just as it begins.
            future = self._done.get(timeout=0.1)
        except queue.Empty:
            return
        url = self._running.pop(future)
        future.result()
        if self._queued.get(url):
            self._waiting -= 1
            self._start(self._queued[url].popleft(), url)
        else:
            self._queued.pop(url, None)
        self._report()
