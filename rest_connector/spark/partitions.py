"""Splits a read into shares, each of which proves that it got its rows."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import IncompleteReadError
from rest_connector.http import Session
from rest_connector.read import ReadArguments, Reader
from rest_connector.read.page_iterator import Bound
from rest_connector.read.state import PaginationState
from rest_connector.spark.link import SparkJob

log = logging.getLogger(__name__)

# A server that repeats its last page past the end shows that only to a share with two pages.
_FEWEST_PAGES = 2


@dataclass(frozen=True)
class Partition:
    """With no field set, the whole read.

    A range of pages has the `total` and the `first_page` (a fingerprint) that it was planned by.
    A range of for_each rows ends before row `parents`.
    """

    resume: dict[str, Any] | None = None
    until: Bound | None = None
    total: int | None = None
    first_page: str | None = None
    parents: int | None = None


def plan(job: SparkJob, arguments: ReadArguments, most: int) -> list[Partition]:
    paging = job.settings.paging
    with job.client() as client:
        whole = Reader(job.settings, client, arguments)
        if most == 1 or whole.options.limit is not None:
            return [Partition()]
        if arguments.get("for_each") is not None:
            return _by_parents(job, whole, most)
        if paging.pagination not in ("page", "offset") or not paging.check_total:
            return [Partition()]
        if not job.has_secret_here():
            log.warning("The driver lacks the secret to ask for the total, so one task reads all.")
            return [Partition()]
        opening = _opening(job.settings, client, arguments, pages=2)
    return _by_pages(opening, most, paging.max_pages) or [Partition()]


@contextlib.contextmanager
def reading_of(job: SparkJob, arguments: ReadArguments, share: Partition) -> Iterator[Reader]:
    """Once its steps are through, checks that the rows haven't moved since the plan."""
    if share.parents is not None:
        arguments = {**arguments, "for_each": arguments["for_each"][: share.parents]}
    with job.client() as client:
        reading = Reader(job.settings, client, arguments, resume=share.resume, until=share.until)
        with reading:
            yield reading
        ledger = reading.ledger
        if share.total is None or ledger is None:
            return
        # Shares are read at different times. Rows that are added at the end move no others.
        now = ledger.latest_total or 0
        if shrank := (ledger.smallest_total or 0) < share.total:
            now = ledger.smallest_total or 0
        if shrank or (
            now > share.total and _first_page(job, client, arguments) != share.first_page
        ):
            raise IncompleteReadError(
                f"The total was {share.total:,} when the read was split, and is {now:,} now, so "
                "rows may have moved from one partition to another. Load again, ask for rows that "
                "no longer change, or set partitions to 1."
            )


def _by_parents(job: SparkJob, whole: Reader, most: int) -> list[Partition]:
    count = len(whole.parents)
    if count < 2:
        return [Partition()]
    layout: dict[str, Any] = {}
    if job.has_secret_here():
        # The first page with records decides for all, where they are and how they are written.
        with whole:
            steps = (step for step in whole.steps(most_pages=1) if step.checkpoint and whole.rows)
            layout = next((step.checkpoint["layout"] for step in steps if step.checkpoint), {})
    return [
        Partition({"parent": start, "layout": layout if start else {}}, parents=stop)
        for start, stop in pairwise(_cuts(count, min(most, count)))
    ]


def _opening(
    settings: Settings, client: Session, arguments: ReadArguments, pages: int
) -> list[dict[str, Any]]:
    """The checkpoints after each of the first pages."""
    one_by_one = replace(settings, pace=replace(settings.pace, concurrency=1))
    checkpoints = []
    with Reader(one_by_one, client, {"params": arguments.get("params")}) as reading:
        for step in reading.steps(most_pages=1):
            checkpoints += [step.checkpoint] if step.checkpoint else []
            if len(checkpoints) == pages:
                break
    return checkpoints


def _first_page(job: SparkJob, client: Session, arguments: ReadArguments) -> str | None:
    opening = _opening(job.settings, client, arguments, pages=1)
    return next((mark for point in opening for mark in point["ledger"]["fingerprints"]), None)


def _by_pages(opening: list[dict[str, Any]], most: int, max_pages: int) -> list[Partition]:
    """No shares unless the first two pages agree on their length and on the total."""
    if len(opening) < 2:
        return []
    first, second = (PaginationState(**checkpoint["ledger"]) for checkpoint in opening)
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
            f"The server's {total:,} rows take {pages:,} pages, and max_pages is {max_pages:,}. "
            "Raise max_pages, or set limit for a sample."
        )
    if (count := min(most, pages // _FEWEST_PAGES)) < 2:
        return []

    def bound(before: int) -> Bound:
        return Bound({key: after_one + (before - 1) * stride}, before * size)

    def resume(before: int) -> dict[str, Any]:
        start = bound(before)
        ledger = replace(second, position=start.position, pages=before, rows=start.rows)
        return {"layout": opening[1]["layout"], "pages": before, "ledger": ledger.plain()}

    return [
        Partition(
            resume(start) if start else None,
            bound(stop) if stop < pages else None,
            total,
            next(iter(first.fingerprints), None),
        )
        for start, stop in pairwise(_cuts(pages, count))
    ]


def _cuts(length: int, parts: int) -> list[int]:
    return [length * part // parts for part in range(parts + 1)]
