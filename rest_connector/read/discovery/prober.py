"""Short runs of the real read, watched page by page."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.formats import Layout, Records
from rest_connector.http import HttpResponse, Session
from rest_connector.read.arguments import ReadArguments
from rest_connector.read.discovery.cache import CachingSender, ResponseCache
from rest_connector.read.discovery.sample import Sample
from rest_connector.read.page_iterator import PageEnd
from rest_connector.read.page_response import PageResponse
from rest_connector.read.paginators import Paginator, paginator_for
from rest_connector.read.reader import Reader
from rest_connector.read.state import PaginationState, Position

# A probe stops inside a response that has more rows than this.
MOST_ROWS = 100_000


class Interrupted(Exception):
    """The server stopped responding, or asked for a pause, so more probes would prove nothing."""

    def __init__(self, error: RequestError) -> None:
        self.error = error


@dataclass
class ProbeResult:
    """What a short read saw.

    `ended`: the read came to its end by itself. `cut`: a response had over MOST_ROWS rows.
    """

    settings: Settings
    start: Position = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    responses: list[HttpResponse] = field(default_factory=list)
    pages: list[Sample] = field(default_factory=list)
    error: RestConnectorError | None = None
    # The first page led to another.
    has_next_page: bool = False
    ended: bool = False
    cut: bool = False

    @property
    def paginator(self) -> Paginator:
        return paginator_for(self.settings)

    @property
    def filled(self) -> list[Sample]:
        """The pages that have rows."""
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


class Prober:
    """`arguments` are those of every read, such as the row that fills placeholders."""

    def __init__(self, session: Session, cache: ResponseCache, arguments: ReadArguments) -> None:
        self.session, self.cache, self._arguments = session, cache, arguments

    def run(
        self,
        settings: Settings,
        pages: int = 1,
        *,
        at: Position | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> ProbeResult:
        """Reads so many pages, from the start or from `at`. An error is kept, not raised."""
        sender, finished = CachingSender(self.cache), list[PageResponse]()
        probe = ProbeResult(settings, responses=sender.responses)
        try:
            with Reader(
                settings,
                self.session,
                {**self._arguments, "params": params},
                resume={"ledger": PaginationState(at, skipped=None).plain()} if at else None,
                sender=sender,
                on_page=lambda _, response: finished.append(response),
            ) as reader:
                probe.layout, probe.start = reader.layout, at or reader.start
                if pages:
                    _collect_pages(reader, probe, finished, pages)
        except RestConnectorError as error:
            probe.error = error
        return probe

    def try_settings(self, settings: Settings, pages: int = 1, **where: Any) -> ProbeResult:
        """Like `run`, but raises where a failure says nothing about the settings."""
        probe = self.run(settings, pages, **where)
        error = probe.error
        if isinstance(error, RequestError) and error.status in (None, 408, 429, 502, 503, 504):
            # Some servers hang up on a parameter that they can't read.
            if error.kind == "cut":
                return probe
            self.cache.budget = 0
            raise Interrupted(error)
        return probe

    def page(self, settings: Settings, **where: Any) -> Sample | None:
        """One page, or None where the server refuses it."""
        return next(iter(self.try_settings(settings, **where).pages), None)

    def reader(self, settings: Settings, limit: int) -> Reader:
        """A read of the first rows that uses the cached responses."""
        arguments: ReadArguments = {**self._arguments, "limit": limit}
        return Reader(settings, self.session, arguments, sender=CachingSender(self.cache))


def _collect_pages(
    reader: Reader, probe: ProbeResult, finished: list[PageResponse], pages: int
) -> None:
    """`finished` receives a page's response once all its rows are counted."""
    pieces: list[Records] = []

    def keep_page() -> None:
        if finished:
            probe.pages.append(Sample(finished.pop(), pieces.copy()))
        pieces.clear()

    try:
        with contextlib.closing(reader.pages()) as events:
            for event in events:
                if isinstance(event, PageEnd):
                    keep_page()
                    probe.ended = event.is_last
                    probe.has_next_page |= not event.is_last
                    if len(probe.pages) >= pages:
                        return
                else:
                    pieces.append(event)
                    if not finished and sum(map(len, pieces)) > MOST_ROWS:
                        probe.cut = True
                        return
    finally:
        # A page that fails a completeness check is still a sample.
        keep_page()
