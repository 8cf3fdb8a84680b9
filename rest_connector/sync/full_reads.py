"""Decides when a sync reads without its watermark, and what such a read shows to be gone."""

import datetime
import logging
import time
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from rest_connector.read import Reader
from rest_connector.read.marks import Watermark, comparable, epoch_unit, parse_value
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.state import State

log = logging.getLogger(__name__)

# After a longer pause, too many rows may have moved to the pages that were already staged.
_LONGEST_PAUSE = 3600


class FullRead:
    """`is_due` says that this run's read must go without the watermark."""

    def __init__(self, job: SyncJob, state: State, *, is_wanted: bool) -> None:
        self._job, self._began = job, time.time()
        every, last = job.deletes.full_read_every, state.full_read_at
        # A time in the future is from a wrong clock, and mustn't put off the next full read.
        is_recent = last is not None and 0 <= self._began - last < (every or 0)
        self.is_due = is_wanted or (job.is_incremental and every is not None and not is_recent)
        self._is_full = self.is_due or job.full_refresh or not job.is_incremental
        self._is_first = not state.columns
        # A doubt kept rows that may be missing, so the next run must read them all again.
        self.is_put_off = False
        if (stored := state.progress) and self._began - (stored.staged_at or 0) > _LONGEST_PAUSE:
            stored.is_old = True

    def judge(self, state: State, reader: Reader, report: Mapping[str, Any], is_old: bool) -> bool:
        """Whether the rows that the read lacks are gone. It notes the read in `state`."""
        job = self._job
        doubt = self._doubt(reader, report, is_old)
        is_narrower = self._note_span(state)
        if job.deletes.missing:
            if state.row_filters and not job.digests.row_filters.match(state.row_filters):
                doubt = doubt or "the filters have changed (the next run with these will do so)"
            state.row_filters = job.digests.row_filters.digest()
        if is_narrower:
            doubt = doubt or (
                "earlier runs read beyond this start or until, and without incremental_field "
                "nothing tells which rows are within them (full_refresh drops the others)"
            )
        if not self._is_full:
            return False
        if doubt and job.deletes.missing and not (self._is_first or job.replaces):
            log.warning("No row is taken for missing, since %s.", doubt)
            self.is_put_off = True
            return False
        if job.is_incremental and job.options.limit is None:
            state.full_read_at = self._began
        return bool(job.deletes.missing) and not doubt

    def span(self, reader: Reader) -> tuple[str | None, str | None]:
        """The range of the incremental field that was asked for."""
        start = _text(self._job.start)
        if not reader.windows:
            return start, None
        end = reader.windows.span.end
        whole = Watermark(end.isoformat() if isinstance(end, datetime.datetime) else str(end))
        return start, reader.windows.span.at_most_end(whole).text

    def _doubt(self, reader: Reader, report: Mapping[str, Any], is_old: bool) -> str | None:
        # With parents, only the rows of those that got such a status stay.
        is_refused = bool(reader.refused) and not self._job.has_parents
        doubts = {
            "limit gives a sample": self._job.options.limit is not None,
            "a page looked full, and no paging was proved (set pagination)": report[
                "unproved_full_page"
            ],
            "a row moved during the read, and may have hidden another": reader.has_skipped_rows,
            "a response had an error status, which success_codes accepted": is_refused,
            "the read was resumed after over an hour": is_old,
        }
        return next((why for why, holds in doubts.items() if holds), None)

    def _note_span(self, state: State) -> bool:
        """Widens the span that the table has rows of, and tells whether this read's is narrower."""
        job = self._job
        if job.field:
            return False
        start, until = span = _text(job.start), _text(job.until)
        first, last = span if self._is_first or job.replaces else state.span or (None, None)
        if not (start and first) or is_within(first, start, None):
            first = first and start
        if not (until and last) or last == until or is_within(last, None, until):
            last = last and until
        state.span = (first, last) if first or last else None
        return (first, last) != span


def _text(end: Watermark | None) -> str | None:
    return end.text if end else None


def is_within(text: str, start: str | None, until: str | None) -> bool:
    """Whether a time or a number is from `start` on and before `until`. False if it is neither."""
    try:
        value = parse_value(text.strip())
        return not (start and _is_before(value, start)) and (not until or _is_before(value, until))
    except (ValueError, OverflowError):
        return False


def _is_before(value: Any, end: str) -> bool:
    pair = [value, Watermark(end).value]
    if type(pair[0]) is not type(pair[1]):
        pair = [_as_time(one) if isinstance(one, Decimal) else one for one in pair]
    return bool(comparable(pair[0]) < comparable(pair[1]))


def _as_time(number: Decimal) -> datetime.datetime:
    if not (unit := epoch_unit(number)):
        raise ValueError(number)
    return datetime.datetime.fromtimestamp(float(number / unit), datetime.UTC)
