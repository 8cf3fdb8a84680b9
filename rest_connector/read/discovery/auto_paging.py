"""Watches the first page of each run, and moves the read to the paging that a search proves.

The search runs before the first page's rows go out, and the run then starts again from the
responses that the search already has. The rows of a page that is too large to hold are out by
then, and are passed over the second time.
"""

import contextlib
import logging
import shutil
import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rest_connector.config import Settings
from rest_connector.errors import IncompleteReadError, marked, setting
from rest_connector.formats.encoding import spool
from rest_connector.http import HttpResponse, Session
from rest_connector.messages import counted
from rest_connector.read.arguments import ReadArguments
from rest_connector.read.discovery.cache import ReplayingSender, ResponseCache
from rest_connector.read.discovery.discover import Finding, discover
from rest_connector.read.discovery.first_page import Reason, filled_size, reason_to_search
from rest_connector.read.discovery.prober import MOST_ROWS, Interrupted, Prober, ProbeResult
from rest_connector.read.jobs import result_settings
from rest_connector.read.page_iterator import PageEnd, PageEvent, PageIterator
from rest_connector.read.positions import find_position
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.reader import Reader
from rest_connector.read.state import PageResponse
from rest_connector.urls import origin

log = logging.getLogger(__name__)


def new_reader(
    settings: Settings, session: Session, arguments: ReadArguments, **how: Any
) -> Reader:
    """A reader that finds its paging, unless that is set. `how` is as for `Reader`."""
    settings, arguments, placeholder = find_position(settings, arguments)
    param = "cursor_param" if placeholder == "cursor" else "page_param"
    if placeholder and param in settings.given:
        log.warning(
            marked(
                "{} has no effect, since {} takes the position.",
                marked(f"`{param}`"),
                f"{{{{{placeholder}}}}}",
            )
        )
    is_auto = settings.paging.pagination == "auto"
    finder = AutoPaging(result_settings(settings), session) if is_auto else None
    return Reader(settings, session, arguments, finder=finder, **how)


class _FirstPage(NamedTuple):
    """One that is worth a search. `http` is a copy, since the run closes its own.

    It is None for a page with more rows than a probe would read.
    """

    http: HttpResponse | None
    response: PageResponse
    reason: Reason


@dataclass
class _Learnt:
    """What the searches of one read have shown. Its windows take turns to search."""

    follows_links: bool = False
    longest: int = 0
    proved: ProvedPaging | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)

    def explains(self, first_count: int, reason: Reason | None) -> bool:
        """Whether a full page needs no search. Once paging is proved, it needs that paging."""
        if self.proved or reason is not Reason.LOOKS_FULL:
            return False
        return self.follows_links or first_count <= self.longest


class AutoPaging:
    """The `PagingFinder` of one read."""

    def __init__(self, settings: Settings, session: Session, learnt: _Learnt | None = None) -> None:
        self._settings, self._session = settings, session
        self._learnt = learnt or _Learnt()
        self._awaits_first = False
        self._first: _FirstPage | None = None

    def for_window(self) -> "AutoPaging":
        return AutoPaging(self._settings, self._session, self._learnt)

    def observe(self, http: HttpResponse, response: PageResponse) -> None:
        if not self._awaits_first:
            return
        self._awaits_first = False
        reason = reason_to_search(self._settings, http, response)
        if self._learnt.explains(response.count, reason):
            return
        # A job's file on another server is whole, and its signed URL takes no parameters.
        if reason is Reason.LOOKS_FULL and origin(http.request.url) != self._session.home:
            return
        if reason:
            too_large = response.page.streamed and response.count > MOST_ROWS
            self._first = _FirstPage(None if too_large else _copy_of(http), response, reason)

    def events(self, reader: Reader, run: PageIterator) -> Generator[PageEvent, None, None]:
        self._awaits_first, self._first = not run.state.pages, None
        first, finding, rows_out, theirs = None, Finding(), 0, None
        with contextlib.closing(ResponseCache(run.sender)) as cache:
            with contextlib.closing(_then_failure(run.events(reader.rows_wanted))) as events:
                for event in events:
                    if self._first:
                        first, self._first = self._first, None
                        if first.http:
                            cache.add(reader.first_request(), first.http)
                        with self._learnt.turn:
                            if not (theirs := None if rows_out else self._learnt.proved):
                                finding = self._search(reader, run, cache, first)
                    if finding.probe or theirs:
                        break
                    if isinstance(event, PageEnd | IncompleteReadError):
                        yield _page_end(event, run, finding, first)
                    else:
                        rows_out += len(event)
                        yield event
            if theirs:
                yield from reader.switch_to(theirs, cache.sender).events(reader.rows_wanted)
            elif first and finding.probe:
                proved_run = self._switch(reader, cache, first, finding.probe, rows_out)
                yield from _without_first_rows(proved_run.events(reader.rows_wanted), rows_out)

    def _search(
        self, reader: Reader, run: PageIterator, cache: ResponseCache, first: _FirstPage
    ) -> Finding:
        if run.state.position:
            self._learnt.follows_links = True
            return Finding()
        if self._learnt.explains(first.response.count, first.reason):
            return Finding()
        settings, arguments, how = reader.as_single_run()
        prober = Prober(self._session, cache, arguments, **how)
        try:
            finding = discover(prober, settings, first.reason) if first.http else Finding()
        except Interrupted as interrupted:
            raise interrupted.error.at("Looking for more pages") from None
        if finding.probe and finding.probe.is_doubtful:
            # There is no second page here. A longer list may yet show what the parameter is.
            finding = Finding()
        elif first.reason is Reason.LOOKS_FULL and not (finding.probe or finding.error):
            self._learnt.longest = first.response.count
        if first.reason is Reason.LOOKS_FULL and not (finding.probe or finding.error):
            reader.unproved_full_page = True
            run.state.ended = "a full page was all"
            rows = counted(first.response.count, "row")
            log.info("A page of %s looks full, and no usual paging gives more.", rows)
        if finding.probe:
            self._learnt.proved = ProvedPaging.between(settings, finding.probe.settings)
        return finding

    def _switch(
        self,
        reader: Reader,
        cache: ResponseCache,
        first: _FirstPage,
        probe: ProbeResult,
        rows_out: int,
    ) -> PageIterator:
        proved = ProvedPaging.between(reader.as_single_run()[0], probe.settings)
        fields = proved.masked_changes(self._settings, self._session.redactor)
        if rows_out and not probe.starts_with_first_page:
            raise IncompleteReadError(
                "Rows lie before those of the first response.",
                hint=f"Set {', '.join(setting(*pair) for pair in proved.fields.items())}.",
                suggested=proved.fields,
                kind="page_zero",
            )
        log.info("Found the paging: %s.", ", ".join(f"{n}={v!r}" for n, v in fields.items()))
        size = filled_size(first.response)
        if size and len(probe.filled) > 1 and reader.options.limit is None:
            log.warning(
                "%s=%d sets the size of a page, and the read goes on to the last one. "
                "For only so many rows, pass limit=%d.",
                *size,
                size.rows,
            )
        # Each probe may have moved a scroll on, so it starts afresh.
        reusable = [] if probe.is_scroll else probe.responses
        return reader.switch_to(proved, ReplayingSender(cache, reusable))


def _page_end(
    event: PageEnd | IncompleteReadError,
    run: PageIterator,
    finding: Finding,
    first: _FirstPage | None,
) -> PageEnd:
    """Raises unless the run may go on or end here."""
    if isinstance(event, IncompleteReadError):
        if not (finding.is_all and event.kind == "more_remains"):
            raise event
        run.state.end("the total was reached")
        return PageEnd(is_last=True)
    if first and finding.error and first.http:
        raise finding.error.at(run.sender.describe(first.http))
    return event


def _then_failure(
    events: Iterator[PageEvent],
) -> Generator[PageEvent | IncompleteReadError, None, None]:
    """A run's failure as its last event, since a search may overrule it."""
    try:
        yield from events
    except IncompleteReadError as problem:
        yield problem


def _without_first_rows(events: Generator[PageEvent, None, None], rows: int) -> Iterator[PageEvent]:
    with contextlib.closing(events):
        for event in events:
            if isinstance(event, PageEnd) or rows <= 0:
                yield event
                continue
            if len(event) > rows:
                yield event.slice(rows, len(event))
            rows -= len(event)


def _copy_of(response: HttpResponse) -> HttpResponse:
    copy, position = spool(), response.file.tell()
    response.file.seek(0)
    shutil.copyfileobj(response.file, copy)
    response.file.seek(position)
    return replace(response, file=copy)
