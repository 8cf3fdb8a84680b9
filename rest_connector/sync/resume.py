"""Decides whether a run can resume from a stored checkpoint, or must start over.

The first request of a resumed read tests the checkpoint:

    It gets                                         The run
    rows                                            resumes
    rows, but numbered pages have shifted           starts over
    no rows, and the end was known to be near       resumes, and is complete
    no rows otherwise                               starts over: the position may have expired
    no response, or 401, 407, 408, 425 or 429       fails, and keeps the checkpoint
    a 5xx                                           the same, but the third in a row starts over
    any other error                                 starts over
"""

import re
from typing import Any

from rest_connector.errors import ParseError, RequestError
from rest_connector.read import ReadStep
from rest_connector.read.paginators import Keyset
from rest_connector.read.state import PaginationState
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.state import StagedRead

# Some servers respond with 500 to an expired cursor. Only repetition tells that from an outage.
_MOST_STALLS = 3
_NOT_ABOUT_THE_POSITION = (None, 401, 407, 408, 425, 429)
_NUMBERED_LINK = re.compile(r"(?i)(page|offset|skip|start)[^&=]*=\d+(&|$)")


class CannotResume(Exception):
    """The read must start over. Its argument is the reason, for the log."""


def check_first_error(stored: StagedRead, error: RequestError | ParseError) -> None:
    """Raises `CannotResume` unless the error may be an outage. Counts stalls in `stored`."""
    status = getattr(error, "status", 200)
    if status not in _NOT_ABOUT_THE_POSITION:
        stored.stalls += 1
        if status < 500 or stored.stalls >= _MOST_STALLS:
            raise CannotResume(error) from None


def check_first_page(
    job: SyncJob, checkpoint: dict[str, Any], page: ReadStep, paging: PaginationState | None
) -> None:
    """Raises `CannotResume`. `paging` is the read's state after that page."""
    stored = PaginationState(**checkpoint["ledger"])
    if not stored.position or paging is None:
        return
    is_numbered = job.paginator.numbered
    if paging.position is None and not any(batch.rows for batch in page.batches):
        # An expired position may get an empty page or a 404, and so look like the end.
        was_short = paging.last_was_short or paging.rows == paging.last_size
        never_expires = isinstance(job.paginator, Keyset)
        if not (paging.total_confirms or never_expires or (is_numbered and was_short)):
            raise CannotResume("it gave no rows.")
    # A numbered position skips rows after a deletion. After an insert it repeats some, which
    # is harmless only with a key.
    before, now = stored.latest_total, paging.latest_total
    can_shift = is_numbered or _NUMBERED_LINK.search(stored.position.get("link", ""))
    if can_shift and before and now and (now < before or (now > before and not job.key)):
        raise CannotResume(f"the total went from {before:,} to {now:,}, so rows moved.")
