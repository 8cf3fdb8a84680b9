"""Delivers one parcel: records the intent, sends, judges the response, and records that."""

import hashlib
import queue
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future

from rest_connector.config import SendingFields
from rest_connector.errors import AuthError, ConfigError, RequestError
from rest_connector.http import Operation
from rest_connector.write.journal import Journal
from rest_connector.write.outcomes import ABOUT_THE_ROWS, ResponseClassifier
from rest_connector.write.row_batch import ACCEPTED, NOT_SENT, BatchOutcome, RowBatch, RowOutcome
from rest_connector.write.row_requests import RowRequests
from rest_connector.write.tracker import OutcomeTracker

# Makes a request's idempotency key from its rows' positions and the digests of their content.
Keys = Callable[[Sequence[int], Sequence[bytes]], str]

_TOO_LARGE = 413
_TO_BE_HALVED = BatchOutcome(None, [RowOutcome(NOT_SENT)])


def random_key(positions: Sequence[int], digests: Sequence[bytes]) -> str:
    return str(uuid.uuid4())


class RowSender:
    """Several threads may deliver at once. Once `stopped`, nothing more is begun."""

    def __init__(
        self,
        operation: Operation,
        requests: RowRequests,
        judge: ResponseClassifier,
        ledger: OutcomeTracker,
        journal: Journal | None,
        sending: SendingFields,
        *,
        keys: Keys | None,
        stop_at_failure: bool,
    ) -> None:
        self.stopped = False
        # The failure that stopped the write, with its row.
        self.cause: tuple[int, RowOutcome] | None = None
        self._operation, self._requests, self._judge = operation, requests, judge
        self._ledger, self._journal, self._keys = ledger, journal, keys
        self._stop_at_failure = stop_at_failure
        self._halve_on = {_TOO_LARGE, *(ABOUT_THE_ROWS if sending.split_rejected else ())}

    def deliver(self, parcel: RowBatch) -> None:
        if self.stopped:
            return
        positions = parcel.positions
        key = self._keys and (parcel.key or self._keys(positions, parcel.digests))
        try:
            request = self._requests.request(parcel, key)
        except ConfigError as error:  # A file has gone since it was checked.
            self._settle(None, parcel, self._judge.unanswered(error, parcel.doubted))
            return
        number = self._intend(parcel, key)
        if not self._ledger.sending(positions):
            return
        try:
            response = self._operation.send(request)
        except (RequestError, ConfigError) as error:
            self._settle(number, parcel, self._judge.unanswered(error, parcel.doubted))
            if isinstance(error, ConfigError):
                raise
            # Asking again for each row with refused credentials could lock the account.
            self.stopped = self.stopped or isinstance(error, AuthError)
            return
        # Too large now was too large before; and to a key the server gives its first response again.
        tells = response.status == _TOO_LARGE or bool(key and response.status in ABOUT_THE_ROWS)
        in_doubt = (parcel.doubted or response.doubtful) and not tells
        try:
            verdict = self._judge.answered(response, parcel, in_doubt)
        finally:
            response.close()
        refused = verdict.fates[0].outcome != ACCEPTED and not in_doubt
        if refused and len(parcel) > 1 and response.status in self._halve_on:
            self._halve(number, parcel)
        else:
            self._settle(number, parcel, verdict)

    def _intend(self, parcel: RowBatch, key: str | None) -> int | None:
        if self._journal is None:
            return None
        lane = self._requests.lane(parcel)
        address = None if lane is None else hashlib.sha256(lane.encode()).digest()[:16]
        return self._journal.intend(parcel.positions, parcel.digests, key, address)

    def _halve(self, number: int | None, parcel: RowBatch) -> None:
        self._ledger.waiting(parcel.positions)
        self._record(number, parcel, _TO_BE_HALVED)
        middle = (len(parcel) + 1) // 2
        self.deliver(parcel[:middle])
        self.deliver(parcel[middle:])

    def _settle(self, number: int | None, parcel: RowBatch, verdict: BatchOutcome) -> None:
        failure = self._ledger.settle(parcel.positions, verdict)
        if failure and self._stop_at_failure:
            self.stopped = True
            self.cause = self.cause or failure
        self._record(number, parcel, verdict)

    def _record(self, number: int | None, parcel: RowBatch, verdict: BatchOutcome) -> None:
        if self._journal is not None and number is not None:
            self._journal.settle(number, parcel.positions, verdict.status, verdict.fates)


# How many rows may wait behind their URL while later rows go ahead.
_MOST_WAITING = 1000


def batched(parcels: Iterable[RowBatch], size: int) -> Iterator[RowBatch]:
    """Full batches, whatever the sizes that come in. A doubted request stays as it was."""
    batch = RowBatch()
    for parcel in parcels:
        if parcel.doubted:
            if batch:
                yield batch
            batch = RowBatch()
            yield parcel
            continue
        start = 0
        if batch:
            start = size - len(batch)
            batch.extend(parcel[:start])
            if len(batch) < size:
                continue
            yield batch
        while start + size <= len(parcel):
            yield parcel[start : start + size]
            start += size
        batch = parcel[start:]
    if batch:
        yield batch


def in_order(parcels: Iterable[RowBatch], courier: RowSender, report: Callable[[], None]) -> None:
    for parcel in parcels:
        courier.deliver(parcel)
        report()
        if courier.stopped:
            return


class Lanes:
    """Delivers `width` parcels at once, but those of one lane one after another."""

    def __init__(
        self,
        operation: Operation,
        courier: RowSender,
        lane_of: Callable[[RowBatch], str | None],
        width: int,
        report: Callable[[], None],
    ) -> None:
        self._operation, self._courier, self._lane_of = operation, courier, lane_of
        self._width, self._report = width, report
        self._running: dict[Future[None], str | None] = {}
        self._behind: dict[str | None, deque[RowBatch]] = {}
        self._waiting = 0
        self._done: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def deliver(self, parcels: Iterable[RowBatch]) -> None:
        try:
            for parcel in parcels:
                self._admit(parcel)
                while len(self._running) >= self._width or self._waiting >= _MOST_WAITING:
                    self._collect()
                if self._courier.stopped:
                    break
            while self._running:
                self._collect()
        except Exception:
            # Requests under way are heard out, so that their rows needn't end as unknown.
            self._courier.stopped = True
            for future in self._running:
                future.exception()
            raise

    def _admit(self, parcel: RowBatch) -> None:
        lane = self._lane_of(parcel)
        if lane in self._behind:
            self._behind[lane].append(parcel)
            self._waiting += 1
            return
        if lane is not None:
            self._behind[lane] = deque()
        self._start(parcel, lane)

    def _start(self, parcel: RowBatch, lane: str | None) -> None:
        future = self._operation.submit(self._courier.deliver, parcel)
        self._running[future] = lane
        future.add_done_callback(self._done.put)

    def _collect(self) -> None:
        try:
            # Not for ever: a Ctrl-C that comes just as the wait begins doesn't end it.
            future = self._done.get(timeout=0.1)
        except queue.Empty:
            return
        lane = self._running.pop(future)
        future.result()
        if self._behind.get(lane):
            self._waiting -= 1
            self._start(self._behind[lane].popleft(), lane)
        else:
            self._behind.pop(lane, None)
        self._report()
