"""A sync's lock and settings in PostgreSQL, on a direct connection or through a pooler.

A pooler such as PgBouncer may give each transaction another server session, so a session's lock
would exclude nobody and outlive the run. It can't take a session away in mid-transaction, though.
So behind a pooler the run is always in a transaction, which holds the lock and the settings, and
each commit starts the next one in the same message. Either way the lock and the writes share one
connection, so a run that has lost its lock can't write.
"""

import contextlib
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from rest_connector.sync.state import OWN_PREFIX, digest

_SETTINGS = {
    "extra_float_digits": "3",
    "DateStyle": "ISO",
    "standard_conforming_strings": "on",
    # psycopg's notice handler would print an interrupt's traceback.
    "client_min_messages": "error",
    # So that the server soon notices a run that was killed, and frees its lock.
    "client_connection_check_interval": "500",
    "tcp_keepalives_idle": "60",
}
# The open transaction waits for the API. Meanwhile it has no snapshot, and locks no table.
_POOLED_SETTINGS = {"idle_in_transaction_session_timeout": "0", "transaction_timeout": "0"}
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
# A moment, so that the server can end the session of a run just killed.
_WAIT = "SET LOCAL lock_timeout = 1500"
# An error then aborts only what follows the savepoint, and the lock stays.
_SAVEPOINT = f"SAVEPOINT {OWN_PREFIX}"


def lock_number(name: str) -> int:
    return int(digest(OWN_PREFIX + name)[:15], 16)


def is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """A pooler makes up the process number that it tells a client."""
    found = connection.execute("SELECT pg_backend_pid()").fetchall()
    return found != [(connection.info.backend_pid,)]


def lock_session(connection: psycopg.Connection[Any], table: str) -> None:
    """For a direct connection. Raises LockNotAvailable if another run has the table."""
    _apply(connection, "SET", _SETTINGS)
    connection.execute(f"BEGIN; {_WAIT}; SELECT pg_advisory_lock({lock_number(table)}); COMMIT")


class PooledSession:
    """Keeps one server session, with the table's lock, from `lock` until `release`."""

    def __init__(self, connection: psycopg.Connection[Any], table: str) -> None:
        self._connection, self._number = connection, lock_number(table)
        self._settings = ""

    def lock(self) -> None:
        """Raises LockNotAvailable if another run has the table."""
        self._connection.execute(
            f"{_BEGIN}; {_WAIT}; SELECT pg_advisory_xact_lock({self._number}); "
            "SET LOCAL lock_timeout TO DEFAULT"
        )
        self._settings = _apply(self._connection, "SET LOCAL", _SETTINGS | _POOLED_SETTINGS)
        self._connection.execute(_SAVEPOINT)

    def commit(self) -> None:
        """The session's lock bridges the gap between two transactions, and nothing more."""
        number = self._number
        # A commit that fails would hand the session back, so whatever can fail does so first.
        self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        try:
            self._connection.execute(
                f"SELECT pg_advisory_lock({number}); COMMIT; {_BEGIN}; "
                f"SELECT pg_advisory_xact_lock({number}); SELECT pg_advisory_unlock({number}); "
                f"{self._settings}; {_SAVEPOINT}"
            )
        except BaseException:
            with contextlib.closing(self._connection), contextlib.suppress(psycopg.Error):
                self._connection.execute(f"ROLLBACK; SELECT pg_advisory_unlock({number})")
            raise

    def rollback(self) -> None:
        self._connection.execute(f"ROLLBACK TO {_SAVEPOINT}")

    def release(self) -> None:
        """Hands the session back to the pool, which would otherwise have to close it."""
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            with contextlib.suppress(psycopg.Error):
                self._connection.execute("ROLLBACK")


def _apply(connection: psycopg.Connection[Any], command: str, settings: dict[str, str]) -> str:
    """Gives the statements that worked: not every version and system has every setting."""
    worked = []
    for name, value in settings.items():
        is_open = connection.info.transaction_status == TransactionStatus.INTRANS
        with (
            contextlib.suppress(psycopg.ProgrammingError, psycopg.DataError),
            connection.transaction() if is_open else contextlib.nullcontext(),
        ):
            connection.execute(sql := f"{command} {name} = '{value}'")
            worked.append(sql)
    return "; ".join(worked)
