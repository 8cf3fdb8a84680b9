"""Splits a read into partitions that can run apart, and checks that together they are complete.

A read is split by its windows, by its for_each rows, or by ranges of numbered pages with a total.
A partition is an ordinary read that starts at a made-up checkpoint and ends at a bound.
"""

import contextlib
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from rest_connector.config import Settings
from rest_connector.config.fields import JOB_PATH_FIELDS, TEMPLATE_FIELDS
from rest_connector.errors import ConfigError, IncompleteReadError, marked
from rest_connector.http import Session
from rest_connector.read import ReadArguments, Reader, new_reader
from rest_connector.read.page_iterator import Bound, PageEnd
from rest_connector.read.paginators import paginator_for
from rest_connector.read.positions import find_position
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.state import PaginationState
from rest_connector.read.steps import Steps
from rest_connector.read.windows import Windows, to_text
from rest_connector.templates import secrets_in

log = logging.getLogger(__name__)

# It takes two pages to notice a server that repeats its last page past the end.
_FEWEST_PAGES = 2

Checkpoint = dict[str, Any]


@dataclass(frozen=True)
class Partition:
    """With no field set, the whole read.

    A range of pages has the `total` and the `first_page` (a fingerprint) that it was planned by.
    A range of for_each rows ends before row `parents`. `proved` is the paging that the plan found.
    """

    resume: Checkpoint | None = None
    until: Bound | None = None
    total: int | None = None
    first_page: str | None = None
    parents: int | None = None
    proved: ProvedPaging | None = None


def plan(
    settings: Settings,
    session: Session,
    arguments: ReadArguments,
    most: int,
    *,
    has_secret: bool,
    proved: ProvedPaging | None = None,
    was_sampled: bool = False,
) -> list[Partition]:
    """Without `has_secret`, it sends no request. `proved` is the paging that a sample found."""
    settings, arguments, _ = find_position(settings, arguments)
    if not has_secret and not _can_fill_secrets(settings, session):
        if settings.job.job_status_path:
            raise _no_secret_for_job()
        log.warning("The driver lacks a secret that the request holds, so one task reads all.")
        return [Partition(proved=proved)]
    whole = new_reader(settings, session, arguments, proved=proved)
    if whole.has_jobs:
        first = new_reader(settings, session, arguments)
        _finish_jobs(first, has_secret)
        if first.windows:
            # A later "now" would make another last window, with another job.
            pinned_end = {"window": {"until": to_text(first.windows.span.end)}}
            whole = new_reader(settings, session, arguments, proved=proved, resume=pinned_end)
            parts = []
            if whole.windows and most > 1 and whole.options.limit is None:
                parts = _split_by_windows(whole, whole.windows, most, has_secret)
            return parts if len(parts) > 1 else [Partition(pinned_end, proved=proved)]
    if most == 1 or whole.options.limit is not None:
        return [Partition(proved=proved)]
    if whole.windows:
        return _split_by_windows(whole, whole.windows, most, has_secret)
    if arguments.get("for_each") is not None:
        return [replace(p, proved=whole.proved) for p in _split_by_parents(whole, most, has_secret)]
    if whole.has_jobs:
        return [Partition(proved=proved)]
    if settings.paging.pagination == "auto" and has_secret and not (proved or was_sampled):
        with whole:
            next(_checkpoints(whole), None)
    proved = whole.proved
    pinned = proved.applied_to(settings) if proved else settings
    parts = []
    if paginator_for(pinned).numbered and pinned.paging.check_total:
        if has_secret:
            checkpoints = _first_checkpoints(pinned, session, arguments, pages=2)
            parts = _split_by_pages(checkpoints, most, pinned.paging.max_pages)
        else:
            log.warning("The driver lacks the secret to ask for the total, so one task reads all.")
    return [replace(part, proved=proved) for part in parts or [Partition()]]


@contextlib.contextmanager
def open_reader(
    settings: Settings, session: Session, arguments: ReadArguments, part: Partition
) -> Iterator[Reader]:
    """After the read, checks that no rows have moved since the plan."""
    settings = part.proved.applied_to(settings) if part.proved else settings
    if part.parents is not None:
        arguments = {**arguments, "for_each": arguments["for_each"][: part.parents]}
    with new_reader(settings, session, arguments, resume=part.resume, until=part.until) as reader:
        yield reader
    if part.total is None or (paging := reader.state) is None:
        return
    # Partitions are read at different times. Rows that are added at the end move no others.
    shrank = (paging.smallest_total or 0) < part.total
    now = (paging.smallest_total if shrank else paging.latest_total) or 0
    moved = shrank
    if not shrank and now > part.total:
        first = _first_checkpoints(settings, session, arguments, pages=1)
        moved = not first or _fingerprint(first[0]) != part.first_page
    if moved:
        raise IncompleteReadError(
            f"The total was {part.total:,} when the read was split, and is {now:,} now, so "
            "rows may have moved from one partition to another.",
            hint="Load again, ask for rows that no longer change, or set `partitions=1`.",
        )


def _can_fill_secrets(settings: Settings, session: Session) -> bool:
    """A reader can't be made without those that its requests hold."""
    templates = [settings.given.get(name) for name in (*TEMPLATE_FIELDS, *JOB_PATH_FIELDS)]
    try:
        for name in secrets_in(templates):
            session.secret(name)
    except ConfigError:
        return False
    return True


def _no_secret_for_job() -> ConfigError:
    return ConfigError(
        "The driver creates the export job, and lacks the secret.",
        hint="Set `secret_env` or `secret_file` there too, before Spark starts.",
    )


def _finish_jobs(reader: Reader, has_secret: bool) -> None:
    """The session keeps them for the tasks, which may run more than once."""
    if not has_secret:
        raise _no_secret_for_job()
    with reader:
        if reader.options.limit is not None:
            # Only reading shows how many jobs a sample takes.
            deque(Steps(reader), maxlen=0)
            return
        for parent in range(len(reader.parents)):
            for window in reader.windows.span.windows() if reader.windows else [None]:
                reader.finish_job(parent, window)


def _split_by_parents(whole: Reader, most: int, has_secret: bool) -> list[Partition]:
    count = len(whole.parents)
    if count < 2:
        return [Partition()]
    layout: dict[str, Any] = {}
    if has_secret:
        # The first page with records fixes their path and format for all partitions.
        with whole:
            layout = next((point["layout"] for point in _checkpoints(whole) if whole.rows), {})
    return [
        Partition({"parent": start, "layout": layout if start else {}}, parents=stop)
        for start, stop in _ranges(count, min(most, count))
    ]


def _split_by_windows(
    whole: Reader, windows: Windows, most: int, has_secret: bool
) -> list[Partition]:
    """Each also reads the window before its first, to leave out the rows that both have."""
    each = list(windows.span.windows())
    count = len(each) * len(whole.parents)
    if count < 2:
        return [Partition(proved=whole.proved)]
    if has_secret:
        # The first page with records fixes their path and format for all partitions.
        with whole, contextlib.closing(whole.pages()) as pages:
            next((event for event in pages if not isinstance(event, PageEnd)), None)
    layout: dict[str, Any] = vars(whole.layout) | {"skipped_lines": []}
    return [
        Partition({"window": windows.between(each, a, b), "layout": layout}, proved=whole.proved)
        for a, b in _ranges(count, min(most, count))
    ]


def _first_checkpoints(
    settings: Settings, session: Session, arguments: ReadArguments, pages: int
) -> list[Checkpoint]:
    """The checkpoints after each of the first pages."""
    one_by_one = replace(settings, pace=replace(settings.pace, concurrency=1))
    with Reader(one_by_one, session, {"params": arguments.get("params")}) as reader:
        return list(islice(_checkpoints(reader), pages))


def _checkpoints(reader: Reader) -> Iterator[Checkpoint]:
    return (step.checkpoint for step in Steps(reader, most_pages=1) if step.checkpoint)


def _fingerprint(checkpoint: Checkpoint) -> str | None:
    """That of the first page."""
    return next(iter(checkpoint["ledger"]["fingerprints"]), None)


def _split_by_pages(checkpoints: list[Checkpoint], most: int, max_pages: int) -> list[Partition]:
    """No partitions unless the first two pages agree on their length and on the total."""
    if len(checkpoints) < 2:
        return []
    first, second = (PaginationState(**checkpoint["ledger"]) for checkpoint in checkpoints)
    size, total = first.rows, first.latest_total
    if not (size and total and first.position and second.position):
        return []
    if (second.rows, second.latest_total) != (2 * size, total):
        return []
    ((key, after_one),) = first.position.items()
    stride = second.position[key] - after_one
    # Where it isn't known whether the server counts from 0 or 1, 0 plans no page past the end.
    skipped = (after_one - stride) * size // stride if first.skipped is None else first.skipped
    pages = -((skipped - total) // size)
    if pages > max_pages:
        raise IncompleteReadError(
            marked(
                "The server's {:,} rows take {:,} pages, and `max_pages` is {:,}.",
                total,
                pages,
                max_pages,
            ),
            hint="Raise `max_pages`, or set `limit` for a sample.",
        )
    if (count := min(most, pages // _FEWEST_PAGES)) < 2:
        return []

    def bound(before: int) -> Bound:
        return Bound({key: after_one + (before - 1) * stride}, before * size)

    def resume(before: int) -> Checkpoint:
        start = bound(before)
        paging = replace(second, position=start.position, pages=before, rows=start.rows)
        return {"layout": checkpoints[1]["layout"], "pages": before, "ledger": paging.plain()}

    whole = Partition(total=total, first_page=_fingerprint(checkpoints[0]))
    return [
        replace(whole, resume=resume(a) if a else None, until=bound(b) if b < pages else None)
        for a, b in _ranges(pages, count)
    ]


def _ranges(length: int, parts: int) -> Iterator[tuple[int, int]]:
    return pairwise(length * part // parts for part in range(parts + 1))
