"""The record of a write, in SQLite: what was about to be sent, and what came of it.

A row is `unknown` on disk from before its request leaves until its response is recorded, so a kill
at any moment leaves a true record.
"""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import printable
from rest_connector.write.row_batch import BatchOutcome, RowOutcome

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


class Entry(NamedTuple):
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

    def entries(self, first: int, last: int) -> dict[int, Entry]:
        query = """
            SELECT position, digest, request, status, coalesce(r.outcome, q.outcome),
                coalesce(r.error, q.error), coalesce(r.answer, q.answer)
            FROM rows r JOIN requests q ON q.id = r.request WHERE position BETWEEN ? AND ?"""
        with self._transaction() as db:
            found = db.execute(query, (first, last))
            return {r[0]: Entry(r[1], r[2], r[3], RowOutcome(*r[4:])) for r in found}

    def unknown_requests(self) -> dict[int, UnknownRequest]:
        query = """
            SELECT id, size, key, EXISTS (
                SELECT 1 FROM requests later WHERE later.address = q.address
                AND later.first > q.first AND later.outcome IN ('accepted', 'unknown'))
            FROM requests q WHERE outcome = 'unknown'"""
        with self._transaction() as db:
            return {
                row[0]: UnknownRequest(row[1], row[2], bool(row[3])) for row in db.execute(query)
            }

    def record_intent(
        self,
        positions: Sequence[int],
        digests: Sequence[bytes],
        key: str | None,
        url_digest: bytes | None,
    ) -> int:
        """Gives the request's number, once the intent is on disk."""
        with self._transaction() as db:
            request = db.execute(
                "INSERT INTO requests (first, size, key, address, outcome) "
                "VALUES (?, ?, ?, ?, 'unknown')",
                (positions[0], len(positions), key, url_digest),
            ).lastrowid
            assert request is not None
            db.executemany(
                f"REPLACE INTO rows (position, digest, request) VALUES (?, ?, {request})",
                zip(positions, digests, strict=True),
            )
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
        foreign = ConfigError(
            f"{self.name} isn't a journal.", hint="Give `journal` the name of a new file."
        )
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
                raise ConfigError(
                    f"The journal {self.name} is in use by another write.",
                    hint="Wait for that write to end.",
                ) from None
            raise ConfigError(f"The journal {self.name} can't be opened: {error}.") from None
