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
_LEFT = " It isn't sent again, since it may have arrived."


class Resume:
    """`keyed`: requests carry idempotency keys. `harmless`: a repeat is safe without one."""

    def __init__(
        self,
        journal: Journal,
        ledger: OutcomeTracker,
        *,
        keyed: bool,
        harmless: bool,
        dry_run: bool,
    ) -> None:
        self._journal, self._ledger, self._dry_run = journal, ledger, dry_run
        self._reach = journal.reach()
        self._job = journal.job()
        self._again = {
            request: doubt
            for request, doubt in journal.doubts().items()
            if (keyed and doubt.key) or (harmless and not doubt.overtaken)
        }
        self._regrouped: dict[int, RowBatch] = {}
        self._noted_up_to = 0
        self._is_ours = True

    def claim(self, destination: bytes, rows: Input) -> None:
        """Refuses another write's journal."""
        self._destination = destination
        if self._job is not None and self._job[0] != destination:
            raise ConfigError(
                f"The journal {self._journal.name} is of a write with another method, address, "
                "format or send_mode. Use a new journal."
            )
        if rows.total is not None:
            self._end_of_input(rows.total, rows.fingerprint)
        elif self._job is None and not self._dry_run:
            self._journal.set_job(destination, None, None)

    def remaining(self, rows: Input) -> Iterator[RowBatch]:
        """A doubted parcel is one whole request of an earlier run; others are of any size."""
        seen = 0
        total = self._job and self._job[1]
        for parcel in rows:
            seen = parcel.positions[-1] + 1
            if total is not None and seen > total:
                raise self._other_input(f"there were {counted(total, 'row')}, and now are more")
            if parcel.positions[0] < self._reach:
                yield from self._sifted(parcel)
            else:
                yield parcel
        if rows.total is None:
            self._end_of_input(seen, rows.fingerprint)

    def note_the_rest(self) -> None:
        """After a stop, rows that an earlier run delivered must not be reported as unsent."""
        end = min(self._reach, len(self._ledger.codes)) if self._is_ours else 0
        for first in range(self._noted_up_to, end, _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, end) - 1
            self._noted(range(first, last + 1), self._journal.entries(first, last))

    def _end_of_input(self, total: int, fingerprint: bytes) -> None:
        _, earlier_total, earlier_fingerprint = self._job or (None, None, None)
        if total < self._reach or earlier_total not in (None, total):
            earlier = counted(earlier_total or self._reach, "row")
            raise self._other_input(f"it knows of {earlier}, not {total:,}")
        if earlier_fingerprint not in (None, fingerprint):
            raise self._other_input("their values or their order differ")
        if not self._dry_run:
            self._journal.set_job(self._destination, total, fingerprint)

    def _sifted(self, parcel: RowBatch) -> Iterable[RowBatch]:
        first, last = parcel.positions[0], parcel.positions[-1]
        known = self._journal.entries(first, last)
        for position, digest in zip(parcel.positions, parcel.digests, strict=True):
            if position in known and known[position].digest != digest:
                raise self._other_input(f"row {position + 1:,} differs")
        due = []
        for run, request in self._noted(range(first, last + 1), known):
            rows = parcel[run.start - first : run.stop - first]
            if request is None:
                due.append(rows)
                continue
            doubt = self._again[request]
            whole = self._regrouped.setdefault(request, RowBatch(doubted=True, key=doubt.key))
            whole.extend(rows)
            if len(whole) == doubt.size:
                due.append(self._regrouped.pop(request))
        return due

    def _noted(self, positions: range, known: dict[int, Entry]) -> list[tuple[range, int | None]]:
        """Notes what is decided. Gives the other runs of rows, each with its request in doubt."""
        due: list[tuple[range, int | None]] = []
        start = positions.start
        for past, members in groupby(positions, lambda position: _past(known.get(position))):
            run = range(start, start := start + len(list(members)))
            if past is None:
                due.append((run, None))
            elif past[0] in self._again:
                self._ledger.sending(run)  # Unknown, unless the repeat is answered.
                due.append((run, past[0]))
            else:
                _, status, fate = past
                if fate.outcome == UNKNOWN:
                    fate = fate._replace(error=(fate.error or _KILLED) + _LEFT)
                self._ledger.settle(run, BatchOutcome(status, [fate]))
        self._noted_up_to = positions.stop
        return due

    def _other_input(self, how: str) -> ConfigError:
        self._is_ours = False
        return ConfigError(
            f"The journal {self._journal.name} is of other rows: {how}. Other input, fixed rows "
            "included, needs a new journal."
        )


def _past(entry: Entry | None) -> tuple[int, int | None, RowOutcome] | None:
    """None for a row that is still to be sent."""
    if entry is None or entry.outcome not in (ACCEPTED, UNKNOWN):
        return None
    return entry.request, entry.status, RowOutcome(entry.outcome, entry.error, entry.answer)
