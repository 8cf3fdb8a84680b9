"""Reads the windows of each for_each row concurrently, and gives their pages in order.

Each window is an ordinary read, with its own checks, in a thread of its own (window_run.py). All
send through one operation, so `concurrency` bounds their requests together.

A window that hits the server's cap on rows is halved, and its halves are read in its place. For
that, a window's first 10,000 rows are held until it ends. Rows that came out before a cap showed
are passed over in the halves, and the read raises unless all of them come again.

A checkpoint stands only between windows, since a window's start never expires as a cursor does.
"""

import copy
import logging
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from rest_connector.errors import IncompleteReadError, RequestError, RestConnectorError
from rest_connector.read.completeness import ROUND_LIMITS
from rest_connector.read.jobs import ExportJob
from rest_connector.read.marks import Watermark, comparable
from rest_connector.read.page_iterator import PageEnd, PageEvent
from rest_connector.read.window_bounds import Span, Window
from rest_connector.read.window_overlap import Overlap
from rest_connector.read.window_run import WindowRun, size_of

if TYPE_CHECKING:
    from rest_connector.read.reader import Reader

log = logging.getLogger(__name__)

_HELD_ROWS, _HELD_BYTES = ROUND_LIMITS[-1], 32 << 20
# With more rows than this, the last window is read again on resuming, to know them.
_MOST_STORED_DIGESTS = 2_000


@dataclass
class _Task:
    parent: int
    span: Span
    window: Window
    # It came out earlier, or in another partition. It is read only for its neighbour's sake.
    is_silent: bool = False
    run: WindowRun | None = None
    job: ExportJob | None = None

    @property
    def key(self) -> str:
        return " ".join([str(self.parent), *map(to_text, self.window.ends)])


class Windows:
    """`place` is a checkpoint's. `has_key` says that a primary key tells the rows apart."""

    def __init__(
        self, reader: "Reader", span: Span, place: Mapping[str, Any], width: int, *, has_key: bool
    ) -> None:
        self._reader, self.span, self._place = reader, span, place
        self._width, self._has_key = width, has_key
        self._overlap = Overlap(reader.options.explode, has_key=has_key)
        self._overlap.previous = set(place.get("seen") or ())
        if "until" in place:
            # Otherwise "now" would be later for the remaining rows of for_each, or partitions.
            span.end = from_text(place["until"])
        self._queue = deque[_Task]()
        self._threads: list[threading.Thread] = []
        self._finished: _Task | None = None
        self._cap: int | None = None
        # The end of the halved window whose rows the overlap waits for.
        self._owed_until: Any = None
        self.parent: int = place.get("parent", 0)
        self.count = 0
        # The latest place between windows, and the export jobs of an earlier run that lie after it.
        self._boundary, self._stored_jobs = dict(place), dict(place.get("jobs", {}))
        self._creates_jobs = False

    def pages(self) -> Generator[PageEvent, None, None]:
        self._tasks = self._plan()
        try:
            # The first goes alone, so that wrong settings fail on one request.
            yield from self._create_jobs(1)
            self._start_ahead(1)
            while self._queue:
                task = self._queue[0]
                if task.parent != self.parent:
                    self.parent, self._overlap.previous = task.parent, set()
                try:
                    halves = yield from self._read(task)
                except RestConnectorError as problem:
                    raise problem.at(str(task.window)) from None
                self._queue.popleft()
                self._queue.extendleft(
                    _Task(task.parent, task.span, w, task.is_silent) for w in halves[::-1]
                )
                yield from self._create_jobs(1 if self._reader.options.limit else self._width)
                self._start_ahead(self._width)
        finally:
            self._stop()

    def close(self) -> None:
        """Call it once the operation is closed, which ends the requests that threads wait for."""
        self._stop()
        for thread in self._threads:
            if not sys.is_finalizing() and thread is not threading.current_thread():
                thread.join()

    def checkpoint(self) -> dict[str, Any] | None:
        """None in the middle of a window."""
        place = self._after_finished()
        if not self._reader.has_jobs:
            return place
        if place is None and (self._overlap.owed or not self._creates_jobs):
            return None
        self._boundary = place or self._boundary
        pending = (task for task in self._queue if task is not self._finished)
        jobs = {task.key: task.job.storable() for task in pending if task.job}
        kept = {key: job for key, job in (self._stored_jobs | jobs).items() if job is not None}
        return self._boundary | {"jobs": kept, "until": to_text(self.span.end)}

    def _after_finished(self) -> dict[str, Any] | None:
        if (task := self._finished) is None or self._overlap.owed:
            return None
        place: dict[str, Any] = {"parent": task.parent, "after": to_text(task.window.end)}
        if task.parent:
            place["until"] = to_text(self.span.end)
        if self._has_key:
            return place
        # A digest could give away a value that select or exclude leaves out.
        is_private = bool(self._reader.options.shaping.selection())
        if is_private or len(self._overlap.previous) > _MOST_STORED_DIGESTS:
            return place | {"previous": to_text(task.window.start)}
        return place | {"seen": list(self._overlap.previous)}

    def between(self, each: list[Window], first: int, stop: int) -> dict[str, Any]:
        """The place of a partition. It counts through `each` window of each row of for_each."""
        (parent, number), (last, end) = divmod(first, len(each)), divmod(stop, len(each))
        place = {"parent": parent, "stop": (last, to_text(each[end].start))}
        if number:
            previous, after = map(to_text, each[number - 1].ends)
            place |= {"previous": previous, "after": after}
        return place | {"until": to_text(self.span.end)}

    def _plan(self) -> Iterator[_Task]:
        place, first = self._place, self.parent
        last, stop = place.get("stop", (len(self._reader.parents), ""))
        for parent in range(first, min(last + 1, len(self._reader.parents))):
            span = self._reader.span_for(parent, self.span)
            after = from_text(place["after"]) if parent == first and "after" in place else None
            if after is not None and "previous" in place:
                yield _Task(parent, span, span.window(from_text(place["previous"]), after), True)
            for window in span.windows(after):
                if parent == last and window.start >= from_text(stop):
                    return
                yield _Task(parent, span, window)

    def _ahead(self, width: int) -> list[_Task]:
        while len(self._queue) < width and (task := next(self._tasks, None)):
            self._queue.append(task)
        return list(islice(self._queue, width))

    def _create_jobs(self, width: int) -> Iterator[PageEnd]:
        """Only between windows, where a checkpoint can keep each job as soon as it exists."""
        reader = self._reader
        for task in self._ahead(width) if reader.has_jobs else ():
            if task.job:
                continue
            try:
                stored = self._stored_jobs.pop(task.key, None)
                task.job, is_new = reader.start_job(task.parent, task.window, stored)
            except RestConnectorError as problem:
                raise problem.at(str(task.window)) from None
            if is_new and reader.is_stored:
                self._creates_jobs = True
                yield PageEnd(is_last=False)
                self._creates_jobs = False

    def _start_ahead(self, width: int) -> None:
        for task in self._ahead(width):
            if task.job or not self._reader.has_jobs:
                task.run = task.run or self._start(task)

    def _start(self, task: _Task) -> WindowRun:
        run = WindowRun(self._reader.for_window(task.parent, task.window, task.job))
        self._threads = [*filter(threading.Thread.is_alive, self._threads), run.thread]
        return run

    def _stop(self) -> None:
        for task in self._queue:
            if task.run:
                task.run.stop()

    def _run_of(self, task: _Task) -> WindowRun:
        """A window that began before the records were found may have looked in another place."""
        run, layout = task.run, self._reader.layout
        assert run is not None
        has_page, own = run.wait_for_page(), run.reader.layout
        differs = (own.format, own.records_path) != (layout.format, layout.records_path)
        if run.began_undecided and layout.decided and own.decided and differs:
            run.stop()
            run = task.run = self._start(task)
        if has_page:
            self._learn_from(run.reader)
            # A sample is likely to end in its first window.
            if self._reader.options.limit is None:
                self._start_ahead(self._width)
        return run

    def _learn_from(self, inner: "Reader") -> None:
        reader = self._reader
        if inner.layout.decided and not reader.layout.decided:
            vars(reader.layout).update(copy.deepcopy(vars(inner.layout)))
        reader.layout.prefixes.update(inner.layout.prefixes.copy())
        reader.layout.header = reader.layout.header or inner.layout.header
        reader.proved = reader.proved or inner.proved
        reader.unproved_full_page |= inner.unproved_full_page
        reader.has_skipped_rows |= inner.has_skipped_rows

    def _read(self, task: _Task) -> Generator[PageEvent, None, list[Window]]:
        """Gives the window's pages, or returns the halves to read in its place."""
        run, halves, self._finished = self._run_of(task), task.span.halves(task.window), None
        self._overlap.begin(task.span, task.window)
        held, rows, size = deque[PageEvent](), 0, 0
        try:
            for event in run.events():
                held.append(event)
                rows += 0 if isinstance(event, PageEnd) else len(event)
                size += size_of(event)
                wanted, state = self._reader.rows_wanted(), run.reader.state
                total = (state and state.latest_total) or 0
                if halves and self._cap and total > self._cap:
                    return self._halve(task, halves)
                is_enough = wanted is not None and rows >= wanted
                if is_enough or not halves or rows > _HELD_ROWS or size > _HELD_BYTES:
                    self._learn_from(run.reader)
                    yield from self._release(task, held)
        except (IncompleteReadError, RequestError) as problem:
            if not run.hit_cap(problem):
                raise
            if not halves:
                raise _too_many(problem) from None
            self._cap = max(self._cap or 0, rows)
            return self._halve(task, halves)
        if halves and rows == ROUND_LIMITS[-1]:
            # Such a search may cut its total at the cap too, so nothing shows that rows are left.
            return self._halve(task, halves)
        self._learn_from(run.reader)
        yield from self._release(task, held)
        self._finish(task)
        if not task.is_silent:
            yield PageEnd(is_last=True)
        return []

    def _release(self, task: _Task, held: deque[PageEvent]) -> Iterator[PageEvent]:
        """The end of the last page waits for the end of the window, which makes it a checkpoint."""
        while held:
            event = held.popleft()
            if not isinstance(event, PageEnd):
                kept = self._overlap.keep(event)
                yield from () if task.is_silent else kept
            elif not (event.is_last or task.is_silent):
                yield event

    def _halve(self, task: _Task, halves: list[Window]) -> list[Window]:
        log.info("The %s has more rows than the server gives, so it is halved.", task.window)
        assert task.run is not None
        task.run.stop()
        self._learn_from(task.run.reader)
        if not self._overlap.owed:
            self._owed_until = task.window.end
        self._overlap.rewind()
        return halves

    def _finish(self, task: _Task) -> None:
        self._overlap.end()
        if self._overlap.owed and task.window.end >= self._owed_until:
            raise IncompleteReadError(
                "Rows changed while a window that hit the server's cap was read again in halves, "
                "so some may have come twice.",
                hint="Set a smaller `window`.",
                kind="shift",
            )
        self._finished, self.count = task, self.count + (not task.is_silent)


def _too_many(problem: RestConnectorError) -> RestConnectorError:
    if not isinstance(problem, IncompleteReadError):
        return problem
    error = IncompleteReadError(
        f"{problem.detail} The window can't be halved.",
        hint="Give {{mark}} and {{until}} a finer pattern, or page by a unique key with "
        '`pagination="keyset"`. If the total counts other rows, set `check_total=False`.',
        kind=problem.kind,
    )
    error.places = problem.places
    return error


def to_text(boundary: Any) -> str:
    return str(boundary.isoformat() if hasattr(boundary, "isoformat") else format(boundary, "f"))


def from_text(text: str) -> Any:
    return comparable(Watermark(text).value)
