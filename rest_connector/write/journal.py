"""The record of a write, in SQLite, and the rows that it leaves to be sent.

A row is `unknown` on disk from before its request leaves until its response is recorded, so a kill
at any moment leaves a true record.
"""

import contextlib
import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import counted, printable
from rest_connector.write.outcomes import has_safe_keys, is_idempotent
from rest_connector.write.prepare import DIGEST_SIZE, Input
from rest_connector.write.row_batch import ACCEPTED, UNKNOWN, BatchOutcome, RowBatch, RowOutcome

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"RCjl")
# A stored format, so the names stay: `address` is a digest of the URL, and `answer` the response.
# A request's outcome, error and answer are set when all its rows share them.
_TABLES = f"""
BEGIN;
CREATE TABLE job (destination BLOB NOT NULL, total INTEGER, fingerprint BLOB);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY, first INTEGER NOT NULL, size INTEGER NOT NULL, key TEXT, address BLOB,
    status INTEGER, outcome TEXT, error TEXT, answer BLOB
);
CREATE INDEX requests_by_address ON requests (address) WHERE address IS NOT NULL;
CREATE TABLE rows (
    position INTEGER PRIMARY KEY, digest BLOB NOT NULL, request INTEGER NOT NULL,
    outcome TEXT, error TEXT, answer BLOB
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Adds adjacent rows in one statement, which is far quicker than one for each row.
_ADD_ROWS = f"""
REPLACE INTO rows (position, digest, request)
WITH RECURSIVE places (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM places LIMIT ?)
SELECT ? + n, substr(?, n * {DIGEST_SIZE} + 1, {DIGEST_SIZE}), ? FROM places
"""
_ROWS_AT_ONCE = 10_000
_KILLED = "An earlier run stopped before the response came."
_NOT_REPEATED = " It isn't sent again, since it may have arrived."


class JournalEntry(NamedTuple):
    digest: bytes
    request: int
    status: int | None
    row: RowOutcome


class UnknownRequest(NamedTuple):
    """A request whose rows are all unknown. `overtaken`: a later row went to the same URL."""

    size: int
    key: str | None
    overtaken: bool


class Journal:
    """One write at a time may open it. Its threads may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = printable(os.fspath(path))
        self._lock = threading.Lock()
        file = Path(os.path.abspath(os.path.expanduser(path)))
        try:
            if not file.exists():
                file.touch(0o600)
            self._db = sqlite3.connect(file, timeout=0.25, check_same_thread=False)
        except (OSError, ValueError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise ConfigError(f"The journal {self.name} can't be opened: {reason}.") from None
        try:
            self._open()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def job(self) -> tuple[bytes, int | None, bytes | None] | None:
        """The destination's digest, and once they are known the input's length and digest."""
        with self._transaction() as db:
            return next(db.execute("SELECT destination, total, fingerprint FROM job"), None)

    def set_job(self, destination: bytes, total: int | None, fingerprint: bytes | None) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM job")
            db.execute("INSERT INTO job VALUES (?, ?, ?)", (destination, total, fingerprint))

    def tried_up_to(self) -> int:
        """The position after the last row that any run has tried to send."""
        with self._transaction() as db:
            return int(db.execute("SELECT coalesce(max(position) + 1, 0) FROM rows").fetchone()[0])

    def entries(self, first: int, last: int) -> dict[int, JournalEntry]:
        query = """
            SELECT position, digest, request, status, coalesce(r.outcome, q.outcome),
                coalesce(r.error, q.error), coalesce(r.answer, q.answer)
            FROM rows r JOIN requests q ON q.id = r.request WHERE position BETWEEN ? AND ?"""
        with self._transaction() as db:
            found = db.execute(query, (first, last))
            return {r[0]: JournalEntry(r[1], r[2], r[3], RowOutcome(*r[4:])) for r in found}

    def unknown_requests(self) -> dict[int, UnknownRequest]:
        query = """
            SELECT id, size, key, EXISTS (
                SELECT 1 FROM requests later WHERE later.address = q.address
                AND later.first > q.first AND later.outcome IN ('accepted', 'unknown'))
            FROM requests q WHERE outcome = 'unknown'"""
        with self._transaction() as db:
            return {r[0]: UnknownRequest(r[1], r[2], bool(r[3])) for r in db.execute(query)}

    def record_intent(self, batch: RowBatch, key: str | None, url: str | None) -> int:
        """Gives the request's number, once the intent is on disk."""
        url_digest = None if url is None else hashlib.sha256(url.encode()).digest()[:16]
        with self._transaction() as db:
            request = db.execute(
                "INSERT INTO requests (first, size, key, address, outcome) "
                "VALUES (?, ?, ?, ?, 'unknown')",
                (batch.positions[0], len(batch), key, url_digest),
            ).lastrowid
            assert request is not None
            for start, stop in _adjacent(batch.positions):
                digests = b"".join(batch.digests[start:stop])
                db.execute(_ADD_ROWS, (stop - start, batch.positions[start], digests, request))
        return request

    def record_outcome(self, request: int, positions: Sequence[int], outcome: BatchOutcome) -> None:
        rows = outcome.rows
        shared = rows[0] if len(rows) == 1 else (None, None, None)
        with self._transaction() as db:
            db.execute(
                "UPDATE requests SET status = ?, outcome = ?, error = ?, answer = ? WHERE id = ?",
                (outcome.status, *shared, request),
            )
            if len(rows) > 1:
                db.executemany(
                    "UPDATE rows SET outcome = ?, error = ?, answer = ? WHERE position = ?",
                    ((*row, position) for row, position in zip(rows, positions, strict=True)),
                )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise RestConnectorError(f"The journal {self.name} failed: {error}.") from None

    def _open(self) -> None:
        db = self._db
        hint = "Give `journal` the name of a new file."
        foreign = ConfigError(f"{self.name} isn't a journal.", hint=hint)
        try:
            # No write-ahead log: the one file is whole after a kill, and can be copied alone.
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("BEGIN EXCLUSIVE")
            db.commit()
            owner = db.execute("PRAGMA application_id").fetchone()[0]
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if not owner and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.executescript(_TABLES)
            elif owner != _APPLICATION_ID:
                raise foreign
            elif version > FORMAT_VERSION:
                raise ConfigError(
                    f"The journal {self.name} has format version {version}, from a newer "
                    f"rest-connector; this one knows version {FORMAT_VERSION}.",
                    hint="Upgrade to go on.",
                )
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise foreign from None
            if error.sqlite_errorname == "SQLITE_BUSY":
                detail = f"The journal {self.name} is in use by another write."
                raise ConfigError(detail, hint="Wait for that write to end.") from None
            raise ConfigError(f"The journal {self.name} can't be opened: {error}.") from None


class Resume:
    """Decides which rows still need sending. Refuses the journal of another write."""

    def __init__(self, journal: Journal, rows: Input, settings: Settings, dry_run: bool) -> None:
        self.journal, self._rows, self._tracker = journal, rows, rows.tracker
        self._destination, self._dry_run = rows.requests.destination, dry_run
        keyed, idempotent = has_safe_keys(settings), is_idempotent(settings)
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
        if self._job is not None and self._job[0] != self._destination:
            raise ConfigError(
                f"The journal {self.journal.name} is of a write with another method, URL, "
                "format or send_mode.",
                hint="Use a new `journal`.",
            )
        if rows.total is not None:
            self._check_whole_input(rows.total)
        elif self._job is None and not self._dry_run:
            self.journal.set_job(self._destination, None, None)

    def remaining(self) -> Iterator[RowBatch]:
        """A batch in doubt is one whole request of an earlier run. Others are of any size."""
        count = 0
        total = self._job and self._job[1]
        for batch in self._rows:
            count = batch.positions[-1] + 1
            if total is not None and count > total:
                earlier = counted(total, "row")
                raise self._other_input_error(f"there were {earlier}, and now are more")
            if batch.positions[0] < self._tried_up_to:
                yield from self._rows_to_send(batch)
            else:
                yield batch
        if self._rows.total is None:
            self._check_whole_input(count)

    def record_remaining(self) -> None:
        """After a stop, rows that an earlier run delivered must not be reported as unsent."""
        end = min(self._tried_up_to, len(self._tracker.codes)) if self._is_ours else 0
        for first in range(self._recorded_up_to, end, _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, end) - 1
            self._record_decided(range(first, last + 1), self.journal.entries(first, last))

    def _check_whole_input(self, total: int) -> None:
        fingerprint = self._rows.fingerprint.digest()
        _, earlier_total, earlier_fingerprint = self._job or (None, None, None)
        if total < self._tried_up_to or earlier_total not in (None, total):
            earlier = counted(earlier_total or self._tried_up_to, "row")
            raise self._other_input_error(f"it knows of {earlier}, not {total:,}")
        if earlier_fingerprint not in (None, fingerprint):
            raise self._other_input_error("their values or their order differ")
        if not self._dry_run:
            self.journal.set_job(self._destination, total, fingerprint)

    def _rows_to_send(self, batch: RowBatch) -> Iterable[RowBatch]:
        first, last = batch.positions[0], batch.positions[-1]
        known = self.journal.entries(first, last)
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
        self, positions: range, known: dict[int, JournalEntry]
    ) -> list[tuple[range, int | None]]:
        """Records the decided rows. Returns the other ranges, each with any unknown request."""
        due: list[tuple[range, int | None]] = []
        start = positions.start
        for past, members in groupby(map(_earlier_outcome, map(known.get, positions))):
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
            f"The journal {self.journal.name} is of other rows: {how}.",
            hint="Other input, fixed rows included, needs a new `journal`.",
        )


def _adjacent(positions: list[int]) -> Iterable[tuple[int, int]]:
    """The bounds of the slices in which each position follows the one before."""
    gaps = [n for n, (a, b) in enumerate(pairwise(positions), 1) if b != a + 1]
    return pairwise([0, *gaps, len(positions)])


def _earlier_outcome(entry: JournalEntry | None) -> tuple[int, int | None, RowOutcome] | None:
    """None for a row that is still to be sent."""
    if entry is None or entry.row.outcome not in (ACCEPTED, UNKNOWN):
        return None
    return entry.request, entry.status, entry.row
