"""Cuts rows into requests, and hands them out in order."""

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

from rest_connector.http import Operation
from rest_connector.write.row_batch import Parcel
from rest_connector.write.sender import Courier

# How many rows may wait behind their address while later rows go ahead.
_MOST_WAITING = 1000


def batched(parcels: Iterable[Parcel], size: int) -> Iterator[Parcel]:
    """Full batches, whatever the sizes that come in. A doubted request stays as it was."""
    batch = Parcel()
    for parcel in parcels:
        if parcel.doubted:
            if batch:
                yield batch
            batch = Parcel()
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


def in_order(parcels: Iterable[Parcel], courier: Courier, report: Callable[[], None]) -> None:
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
        courier: Courier,
        lane_of: Callable[[Parcel], str | None],
        width: int,
        report: Callable[[], None],
    ) -> None:
        self._operation, self._courier, self._lane_of = operation, courier, lane_of
        self._width, self._report = width, report
        self._running: dict[Future[None], str | None] = {}
        self._behind: dict[str | None, deque[Parcel]] = {}
        self._waiting = 0
        self._done: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()

    def deliver(self, parcels: Iterable[Parcel]) -> None:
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

    def _admit(self, parcel: Parcel) -> None:
        lane = self._lane_of(parcel)
        if lane in self._behind:
            self._behind[lane].append(parcel)
            self._waiting += 1
            return
        if lane is not None:
            self._behind[lane] = deque()
        self._start(parcel, lane)

    def _start(self, parcel: Parcel, lane: str | None) -> None:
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
