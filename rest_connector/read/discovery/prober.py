"""Short runs of the real read, watched page by page."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Self, cast

import pandas as pd

from rest_connector.config import Settings
from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.formats import Layout, Records
from rest_connector.http import HttpRequest, HttpResponse, Operation, Session
from rest_connector.read import ReadArguments, Reader, read_frame
from rest_connector.read.discovery.sample import Sample
from rest_connector.read.page_iterator import PageIterator
from rest_connector.read.page_response import PageResponse
from rest_connector.read.state import PaginationState, Position

MOST_REQUESTS = 15


class OutOfRequests(Exception):
    """The test has made as many requests as it may."""


class _Kept(HttpResponse):
    def close(self) -> None:
        """The next read may want it again."""


class _Deferred(Future[Any]):
    """Runs only when its result is wanted, so that no page is fetched ahead."""

    def __init__(self, task: Callable[[], Any]) -> None:
        super().__init__()
        self._task = task

    def result(self, timeout: float | None = None) -> Any:
        return self._task()


class Recorder:
    """The responses of one test. A request that an earlier read made isn't made again."""

    def __init__(self, client: Session, operation: Operation) -> None:
        self.client, self.operation = client, operation
        self.allowed = MOST_REQUESTS
        self._answers: dict[Any, HttpResponse] = {}
        self._spent = 0
        # A redirect makes each request count twice. Polls for a 202 don't count.
        self._cost = 1

    @property
    def left(self) -> int:
        return (self.allowed - self._spent) // self._cost

    def answer(self, request: HttpRequest, key: Any) -> HttpResponse:
        if key not in self._answers:
            if self.left <= 0:
                raise OutOfRequests
            before = self.operation.requests
            try:
                self._answers[key] = _Kept(**vars(self.operation.send(request)))
            finally:
                self._cost = max(1, min(2, self.operation.requests - before))
                self._spent += self._cost
        self._answers[key].file.seek(0)
        return self._answers[key]

    def close(self) -> None:
        for response in self._answers.values():
            response.file.close()


class CachingSender:
    """Takes the place of the client, and of its operation, for one read."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._asked: Counter[Any] = Counter()
        self.responses: list[HttpResponse] = []

    def __getattr__(self, name: str) -> Any:
        operation = self._recorder.operation
        return getattr(operation if hasattr(operation, name) else self._recorder.client, name)

    def operation(self, **_: Any) -> Self:
        return self

    def send(self, request: HttpRequest) -> HttpResponse:
        # Within one read, a scroll repeats its request and gets new rows.
        same = request.method, request.url, tuple(request.headers.items()), request.body
        self._asked[same] += 1
        self.responses.append(self._recorder.answer(request, (same, self._asked[same])))
        return self.responses[-1]

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return _Deferred(lambda: function(*arguments))

    def abandon(self, future: Future[Any]) -> None:
        future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """The recorder's operation outlives the read."""


# A larger response isn't gone through to its end.
MOST_ROWS = 100_000


class Interrupted(Exception):
    """The server stopped answering, or asked for a pause, so further trials would prove nothing."""


@dataclass
class ProbeResult:
    """What a short read saw.

    `went_on`: the first page led to another. `ended`: the read came to its end by itself.
    `cut`: a response had over MOST_ROWS rows.
    """

    settings: Settings
    start: Position = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    responses: list[HttpResponse] = field(default_factory=list)
    pages: list[Sample] = field(default_factory=list)
    error: RestConnectorError | None = None
    went_on: bool = False
    ended: bool = False
    cut: bool = False

    @property
    def filled(self) -> list[Sample]:
        return [page for page in self.pages if page.count]

    @property
    def rows(self) -> int:
        return MOST_ROWS if self.cut else sum(page.count for page in self.pages)

    @property
    def has_page(self) -> bool:
        return self.cut or bool(self.pages)

    @property
    def is_single(self) -> bool:
        """Whether the response is one record, or something that the request made."""
        return self.layout.records_path == "." or self.responses[0].status == 201

    @property
    def may_be_a_job(self) -> bool:
        """A POST whose result lay at another URL, as after a 202, may start a job each time."""
        response = self.responses[0]
        return response.request.method == "POST" and response.url != response.request.url


class _Untabled(Reader):
    """The read up to its records, which needn't become a table to be compared."""

    @property
    def layout(self) -> Layout:
        return self._reader.layout

    def walks(self) -> Iterator[PageIterator]:
        return self._walks()


class Prober:
    """`arguments` are those of every read, such as the row that fills placeholders."""

    def __init__(self, recorder: Recorder, arguments: ReadArguments) -> None:
        self.recorder = recorder
        self._arguments = arguments

    def run(
        self,
        settings: Settings,
        pages: int = 1,
        *,
        at: Position | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> ProbeResult:
        """Reads so many pages, from the start or from `at`. An error is kept, not raised."""
        tap, latest = CachingSender(self.recorder), list[PageResponse]()
        trial = ProbeResult(settings, responses=tap.responses)
        try:
            reading = _Untabled(
                settings,
                cast(Session, tap),
                {**self._arguments, "params": params},
                resume={"ledger": PaginationState(at, skipped=None).plain()} if at else None,
                retry=False,
                on_page=lambda _, seen: latest.append(seen),
            )
            with reading:
                trial.layout = reading.layout
                _watch(next(reading.walks()), trial, latest, pages)
        except RestConnectorError as error:
            trial.error = error
        return trial

    def attempt(self, settings: Settings, pages: int = 1, **where: Any) -> ProbeResult:
        """`run`, for settings that are only a guess."""
        trial = self.run(settings, pages, **where)
        error = trial.error
        if isinstance(error, RequestError) and error.status in (None, 408, 429, 502, 503, 504):
            # Some servers hang up on a parameter that they can't read.
            if error.kind == "cut":
                return trial
            self.recorder.allowed = 0
            raise Interrupted(str(error))
        return trial

    def page(self, settings: Settings, **where: Any) -> Sample | None:
        """One page, or None where the server refuses it."""
        return next(iter(self.attempt(settings, **where).pages), None)

    def frame(self, settings: Settings, rows: int) -> pd.DataFrame:
        """The first rows of a trial, as a read gives them."""
        client = cast(Session, CachingSender(self.recorder))
        return read_frame(Reader(settings, client, {**self._arguments, "limit": rows}))


def _watch(walk: PageIterator, trial: ProbeResult, latest: list[PageResponse], pages: int) -> None:
    trial.start = dict(walk.ledger.position or {})
    pieces: list[Records] = []

    def keep_page() -> None:
        if latest:
            trial.pages.append(Sample(latest.pop(), pieces.copy()))
        pieces.clear()

    try:
        with contextlib.closing(walk.pages(lambda: None)) as steps:  # type: ignore[type-var]
            for records in steps if pages else ():
                if records is None:
                    keep_page()
                    trial.ended = walk.ledger.position is None
                    trial.went_on |= not trial.ended
                    if len(trial.pages) >= pages:
                        return
                    continue
                pieces.append(records)
                if not latest and sum(map(len, pieces)) > MOST_ROWS:
                    trial.cut = True
                    return
    finally:
        keep_page()
