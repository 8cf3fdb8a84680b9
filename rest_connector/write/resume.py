"""Decides from a journal which rows still need sending."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from rest_connector.errors import ConfigError
from rest_connector.messages import counted
from rest_connector.write.journal import Entry, Journal
from rest_connector.write.prepare import Input
from rest_connector.write.row_batch import ACCEPTED, UNKNOWN, BatchOutcome, RowBatch, RowOutcome
from rest_connector.write.tracker import OutcomeTracker

_ROWS_AT_ONCE = 10_000
_KILLED = "An earlier run stopped before the response came."
_NOT_REPEATED = " It isn't sent again, since it may have arrived."


class Resume:
    """`keyed`: requests carry idempotency keys. `idempotent`: a repeat is safe without one."""

    def __init__(
        self,
        journal: Journal,
        tracker: OutcomeTracker,
        *,
        keyed: bool,
        idempotent: bool,
        dry_run: bool,
    ) -> None:
        self._journal, self._tracker, self._dry_run = journal, tracker, dry_run
        self._tried_up_to = journal.tried_up_to()
        self._job = journal.job()
        self._repeatable = {
            request: earlier
            for request, earlier in journal.unknown_requests().items()
            if (keyed and earlier.key) or (idempotent and not earlier.overtaken)
        }
        self._regrouped: dict[int, RowBatch] = {}
        self._recorded_up_to = 0
        self._is_ours = True

    def claim(self, destination: bytes, rows: Input) -> None:
        """Refuses another write's journal."""
        self._destination = destination
        if self._job is not None and self._job[0] != destination:
            raise ConfigError(
                f"The journal {self._journal.name} is of a write with another method, URL, "
                "format or send_mode.",
                hint="Use a new `journal`.",
            )
        if rows.total is not None:
            self._check_whole_input(rows.total, rows.fingerprint)
        elif self._job is None and not self._dry_run:
            self._journal.set_job(destination, None, None)

    def remaining(self, rows: Input) -> Iterator[RowBatch]:
        """A batch in earlier is one whole request of an earlier run. Others are of any size."""
        count = 0
        total = self._job and self._job[1]
        for batch in rows:
            count = batch.positions[-1] + 1
            if total is not None and count > total:
                raise self._other_input_error(
                    f"there were {counted(total, 'row')}, and now are more"
                )
            if batch.positions[0] < self._tried_up_to:
                yield from self._rows_to_send(batch)
            else:
                yield batch
        if rows.total is None:
            self._check_whole_input(count, rows.fingerprint)

    def record_remaining(self) -> None:
        """After a stop, rows that an earlier run delivered must not be reported as unsent."""
        end = min(self._tried_up_to, len(self._tracker.codes)) if self._is_ours else 0
        for first in range(self._recorded_up_to, end, _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, end) - 1
            self._record_decided(range(first, last + 1), self._journal.entries(first, last))

    def _check_whole_input(self, total: int, fingerprint: bytes) -> None:
        _, earlier_total, earlier_fingerprint = self._job or (None, None, None)
        if total < self._tried_up_to or earlier_total not in (None, total):
            earlier = counted(earlier_total or self._tried_up_to, "row")
            raise self._other_input_error(f"it knows of {earlier}, not {total:,}")
        if earlier_fingerprint not in (None, fingerprint):
            raise self._other_input_error("their values or their order differ")
        if not self._dry_run:
            self._journal.set_job(self._destination, total, fingerprint)

    def _rows_to_send(self, batch: RowBatch) -> Iterable[RowBatch]:
        first, last = batch.positions[0], batch.positions[-1]
        known = self._journal.entries(first, last)
        for position, digest in zip(batch.positions, batch.digests, strict=True):
            if position in known and known[position].digest != digest:
                raise self._other_input_error(f"row {position + 1:,} differs")
        due = []
        for run, request in self._record_decided(range(first, last + 1), known):
            rows = batch[run.start - first : run.stop - first]
            if request is None:
                due.append(rows)
                continue
            earlier = self._repeatable[request]
            whole = self._regrouped.setdefault(request, RowBatch(in_doubt=True, key=earlier.key))
            whole.extend(rows)
            if len(whole) == earlier.size:
                due.append(self._regrouped.pop(request))
        return due

    def _record_decided(
        self, positions: range, known: dict[int, Entry]
    ) -> list[tuple[range, int | None]]:
        """Records the decided rows. Returns the other ranges, each with any unknown request."""
        due: list[tuple[range, int | None]] = []
        start = positions.start
        for past, members in groupby(
            positions, lambda position: _earlier_outcome(known.get(position))
        ):
            run = range(start, start := start + len(list(members)))
            if past is None:
                due.append((run, None))
            elif past[0] in self._repeatable:
                self._tracker.set_in_flight(run)  # Unknown, unless the repeat gets a response.
                due.append((run, past[0]))
            else:
                _, status, row = past
                if row.outcome == UNKNOWN:
                    row = row._replace(error=(row.error or _KILLED) + _NOT_REPEATED)
                self._tracker.record(run, BatchOutcome(status, [row]))
        self._recorded_up_to = positions.stop
        return due

    def _other_input_error(self, how: str) -> ConfigError:
        self._is_ours = False
        return ConfigError(
            f"The journal {self._journal.name} is of other rows: {how}.",
            hint="Other input, fixed rows included, needs a new `journal`.",
        )


def _earlier_outcome(entry: Entry | None) -> tuple[int, int | None, RowOutcome] | None:
    """None for a row that is still to be sent."""
    if entry is None or entry.row.outcome not in (ACCEPTED, UNKNOWN):
        return None
    return entry.request, entry.status, entry.row
