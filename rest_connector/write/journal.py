"""The record of a write, in SQLite: what was about to be sent, and what came of it.

A row is `unknown` on disk from before its request leaves until its response is recorded, so a kill
at any moment leaves the truth behind.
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

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"RCjl")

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

# An outcome, its error, and the response's fields as JSON.
Fate = tuple[str, str | None, bytes | None]


class Entry(NamedTuple):
    position: int
    digest: bytes
    request: int
    status: int | None
    outcome: str
    error: str | None
    answer: bytes | None


class Doubt(NamedTuple):
    """A request whose rows are all unknown. `overtaken`: its URL has taken a later row."""

    size: int
    key: str | None
    overtaken: bool


class Journal:
    """Open to one run at a time, and to all its threads."""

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
        with self._using() as db:
            found = db.execute("SELECT destination, total, fingerprint FROM job").fetchone()
        return None if found is None else (found[0], found[1], found[2])

    def set_job(self, destination: bytes, total: int | None, fingerprint: bytes | None) -> None:
        with self._using() as db:
            db.execute("DELETE FROM job")
            db.execute("INSERT INTO job VALUES (?, ?, ?)", (destination, total, fingerprint))

    def reach(self) -> int:
        """How many rows of the input lie at or before the last one that was tried."""
        with self._using() as db:
            return int(db.execute("SELECT coalesce(max(position) + 1, 0) FROM rows").fetchone()[0])

    def entries(self, first: int, last: int) -> dict[int, Entry]:
        query = """
            SELECT position, digest, request, status, coalesce(r.outcome, q.outcome),
                coalesce(r.error, q.error), coalesce(r.answer, q.answer)
            FROM rows r JOIN requests q ON q.id = r.request WHERE position BETWEEN ? AND ?"""
        with self._using() as db:
            return {row[0]: Entry(*row) for row in db.execute(query, (first, last))}

    def doubts(self) -> dict[int, Doubt]:
        query = """
            SELECT id, size, key, EXISTS (
                SELECT 1 FROM requests later WHERE later.address = q.address
                AND later.first > q.first AND later.outcome IN ('accepted', 'unknown'))
            FROM requests q WHERE outcome = 'unknown'"""
        with self._using() as db:
            return {row[0]: Doubt(row[1], row[2], bool(row[3])) for row in db.execute(query)}

    def intend(
        self,
        positions: Sequence[int],
        digests: Sequence[bytes],
        key: str | None,
        address: bytes | None,
    ) -> int:
        """Gives the request's number, once the intent is on disk."""
        with self._using() as db:
            request = db.execute(
                "INSERT INTO requests (first, size, key, address, outcome) "
                "VALUES (?, ?, ?, ?, 'unknown')",
                (positions[0], len(positions), key, address),
            ).lastrowid
            assert request is not None
            db.executemany(
                f"REPLACE INTO rows (position, digest, request) VALUES (?, ?, {request})",
                zip(positions, digests, strict=True),
            )
        return request

    def settle(
        self, request: int, positions: Sequence[int], status: int | None, fates: Sequence[Fate]
    ) -> None:
        """`fates` has one for each row, or one for all."""
        shared = fates[0] if len(fates) == 1 else (None, None, None)
        with self._using() as db:
            db.execute(
                "UPDATE requests SET status = ?, outcome = ?, error = ?, answer = ? WHERE id = ?",
                (status, *shared, request),
            )
            if len(fates) > 1:
                db.executemany(
                    "UPDATE rows SET outcome = ?, error = ?, answer = ? WHERE position = ?",
                    ((*fate, position) for fate, position in zip(fates, positions, strict=True)),
                )

    @contextlib.contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise RestConnectorError(f"The journal {self.name} failed: {error}.") from None

    def _open(self) -> None:
        db = self._db
        foreign = ConfigError(f"{self.name} isn't a journal. Give journal the name of a new file.")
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
                    f"rest-connector; this one knows version {FORMAT_VERSION}. Upgrade to go on."
                )
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise foreign from None
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise ConfigError(f"The journal {self.name} is in use by another write.") from None
            raise ConfigError(f"The journal {self.name} can't be opened: {error}.") from None
