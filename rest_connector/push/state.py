"""What a push remembers of each key, in a database that a sync takes.

A push has two tables: one row with its name, format and owner, and a row for each key. The only
values in them are keys and remote ids. Not even an error's text is kept, as it may quote a row.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.push.digests import canonical, from_canonical
from rest_connector.sync.destinations import check_takes_sql, open_destination
from rest_connector.sync.destinations.sql import SqlDestination
from rest_connector.sync.state import OWN_PREFIX, LastRun, digest
from rest_connector.write.row_batch import ACCEPTED, REJECTED, UNKNOWN
from rest_connector.write.serialize.values import plain

FORMAT = 1
CREATE, UPDATE, DELETE = "create", "update", "delete"
KEYS_AT_ONCE = 1000
_HEAD = f"{OWN_PREFIX}_push_"


class Entry(NamedTuple):
    """What is known of one key. The methods give the next entry, for `PushState.put`."""

    # Canonical. `PushState.key_values` gives its columns.
    key: str
    # Of the row that the API last accepted. Empty if it has a record whose content isn't known,
    # and None if no record is known.
    digest: str | None = None
    # Those that the record may have a value in from this push.
    columns: tuple[str, ...] = ()
    remote_id: Any = None
    # The rest is of the latest request, unless that was accepted. An intent is an unknown outcome.
    action: str | None = None
    outcome: str | None = None
    sent_digest: str | None = None
    idempotency_key: str | None = None
    status: int | None = None

    @property
    def exists(self) -> bool:
        return self.digest is not None

    @property
    def in_doubt(self) -> bool:
        return self.outcome == UNKNOWN

    def found(self, remote_id: Any) -> "Entry":
        """The API has a record for the key, as a lookup or a person says. It is due an update."""
        return Entry(self.key, "", self.columns, remote_id)

    def intending(
        self, action: str, digest: str | None, columns: Iterable[str], idempotency_key: str | None
    ) -> "Entry":
        """Before a request with the row that has this digest, and values in these columns."""
        columns = tuple(sorted({*self.columns, *columns}))
        intent = action, UNKNOWN, digest, idempotency_key
        return Entry(self.key, self.digest, columns, self.remote_id, *intent)

    def accepted(self, digest: str, columns: Iterable[str], remote_id: Any = None) -> "Entry":
        """After a create or an update. After a delete, put `Entry(key)`."""
        remote_id = self.remote_id if remote_id is None else remote_id
        return Entry(self.key, digest, tuple(sorted(columns)), remote_id)

    def rejected(self, action: str, status: int | None = None) -> "Entry":
        """Of the entry from before the intent. An earlier request stays in doubt."""
        if self.in_doubt:
            return self
        return Entry(*self[:4], action, REJECTED, status=status)


class Change(NamedTuple):
    """A key that is due a request. `entry` is from before it, and `Entry(key)` for a new key.

    A delete has no row. `columns` are those in which the row has values.
    """

    action: str
    entry: Entry
    key_values: dict[str, Any]
    digest: str | None = None
    columns: tuple[str, ...] = ()
    position: int | None = None
    # As plain data.
    row: Mapping[str, Any] | None = None


class PushState:
    """Safe for several threads. Each change is committed when its method returns.

    `database` is None if there is none yet. Its `runs` are this push's.
    """

    def __init__(self, database: SqlDestination | None, name: str) -> None:
        self.database, self.name = database, name
        self.key: list[str] = []
        # A digest of the server and path, since a URL may hold a secret. None for a new push.
        self._address: str | None = None
        self._head, self._keys = _HEAD + _suffix(name), f"{OWN_PREFIX}_pushed_{_suffix(name)}"

    @property
    def exists(self) -> bool:
        return self._address is not None

    def load(self) -> None:
        """Refuses a newer format."""
        if self.database is None or not self.database.columns(self._head):
            return
        head = self._db.qualified(self._head)
        versions = self._db.rows(f"SELECT format FROM {head}")
        if versions and versions[0][0] > FORMAT:
            raise ConfigError(
                f"The state of the push {self.name} has format {versions[0][0]}, from a newer "
                f"version of rest-connector; this one reads format {FORMAT}.",
                hint="Upgrade rest-connector.",
                kind="state",
            )
        if len(versions) != 1 or not self._db.columns(self._keys):
            hint = (
                f"Restore the tables {self._head} and {self._keys}, or drop both to start afresh."
            )
            detail = f"The state of the push {self.name} is damaged."
            raise ConfigError(detail, hint=hint, kind="state")
        [(self._address, key)] = self._db.rows(f"SELECT address, key_columns FROM {head}")
        self.key = json.loads(key)

    def claim(self, base_url: str, path: str, key: Sequence[str], *, writing: bool = True) -> None:
        """Refuses the state of another server, path or key. With `writing`, makes a new one."""
        address, key = _address(base_url, path), sorted(key)
        if (address, key) == (self._address, self.key):
            return
        # After a first run that got nowhere, such as to a mistyped path, nothing is at stake.
        matters = f"digest IS NOT NULL OR outcome = '{UNKNOWN}'"
        if self.exists and self._db.for_table(self._keys).has_rows(matters):
            other = f"the key {listed(self.key, 'and')}"
            raise ConfigError(
                f"The state of the push {self.name} belongs to "
                f"{'another server or path' if key == self.key else other}.",
                hint="Give this push another `name`, or forget the old one to start afresh.",
                kind="state",
            )
        self._address, self.key = None, key
        if writing:
            self._create(address)

    def key_values(self, key: str) -> dict[str, Any]:
        return dict(zip(self.key, from_canonical(key), strict=True))

    def key_text(self, values: Mapping[str, Any]) -> str:
        if sorted(values) != self.key:
            raise ConfigError(f"The key of the push {self.name} is {listed(self.key, 'and')}.")
        return canonical([plain(values[name]) for name in self.key])

    def get(self, keys: Sequence[str]) -> list[Entry]:
        """One for each key, in order: `Entry(key)` if nothing is known."""
        found = {
            row[0]: _entry(row)
            for where, some in self._among(keys if self.exists else ())
            for row in self._db.rows(f"SELECT * FROM {self._table} WHERE {where}", *some)
        }
        return [found.get(key) or Entry(key) for key in keys]

    def put(self, entries: Iterable[Entry]) -> None:
        """Stores all or none. An entry with no record and no outcome is removed."""
        latest = {entry.key: entry for entry in entries}
        rows = [_stored(entry) for entry in latest.values() if entry.exists or entry.outcome]
        with self._db.transaction():
            for where, some in self._among(list(latest)):
                self._db.run(f"DELETE FROM {self._table} WHERE {where}", *some)
            if len(rows) == 1:  # Quicker than in bulk.
                places = _places(len(Entry._fields))
                self._db.run(f"INSERT INTO {self._table} VALUES ({places})", *rows[0])
            elif rows:
                columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
                self._db.insert(self._table, pa.table(columns, Entry._fields))

    def scan(self, columns: str) -> Iterator[pa.RecordBatch]:
        """These SQL expressions for every key."""
        if self.exists:
            yield from self._db.stream(f"SELECT {columns} FROM {self._table}")

    def counts(self) -> dict[str, int]:
        """How many keys are accepted, rejected and unknown."""
        counts = dict.fromkeys((ACCEPTED, REJECTED, UNKNOWN), 0)
        if self.exists:
            sql = f"SELECT coalesce(outcome, '{ACCEPTED}'), count(*) FROM {self._table} GROUP BY 1"
            counts.update(self._db.rows(sql))
        return counts

    def failed(self, limit: int | None = None) -> Iterator[Entry]:
        """The keys that are unknown, and then those that are rejected."""
        if self.exists:
            sql = (
                f"SELECT * FROM {self._table} WHERE outcome IS NOT NULL ORDER BY outcome DESC, key"
            )
            for batch in self._db.stream(sql if limit is None else f"{sql} LIMIT {limit:d}"):
                yield from map(_entry, zip(*batch.to_pydict().values(), strict=True))

    def settle(self, key: str, *, exists: bool, remote_id: Any = None) -> None:
        """Takes a person's word on whether the API has a record for the key.

        The next push updates a record that exists, unless it was created from the same row. It
        creates one that doesn't.
        """
        [entry] = self.get([key])
        if entry == Entry(key):
            raise ConfigError(f"The push {self.name} doesn't know that key.", kind="state")
        found = entry.found(entry.remote_id if remote_id is None else remote_id)
        if entry.action == CREATE and entry.in_doubt:
            found = found._replace(digest=entry.sent_digest or "")
        self.put([found if exists else Entry(key)])

    def write_run(self, run: LastRun) -> None:
        if not run.number:
            self._db.prepare()
        self._db.write_run(run)

    def forget(self) -> None:
        """Starts afresh: every row is then new. The history of runs stays."""
        with self._db.transaction():
            for name in (self._keys, self._head):
                self._db.run(f"DROP TABLE IF EXISTS {self._db.qualified(name)}")
        self._address = None

    @property
    def _db(self) -> SqlDestination:
        assert self.database is not None
        return self.database

    @property
    def _table(self) -> str:
        return self._db.qualified(self._keys)

    def _among(self, keys: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
        """Conditions that find these keys, each with its values."""
        # SQLite binds many values slowly. Without an index, each statement reads all keys.
        step = 100 if keys and self._db.needs_indexes else 2 * KEYS_AT_ONCE
        for start in range(0, len(keys), step):
            some = keys[start : start + step]
            yield f"key IN ({_places(len(some))})", some

    def _create(self, address: str) -> None:
        db, head = self._db, self._db.qualified(self._head)
        # PostgreSQL refuses to delete from a published table without a key.
        unique = "PRIMARY KEY" if db.needs_indexes else ""
        columns = ", ".join(f"{name} TEXT" for name in Entry._fields[1:])
        with db.transaction():
            self.forget()
            db.run(f"CREATE TABLE {self._table} (key TEXT {unique}, {columns})")
            db.run(f"CREATE TABLE {head} (name TEXT, format INT, address TEXT, key_columns TEXT)")
            values = self.name, FORMAT, address, json.dumps(self.key)
            db.run(f"INSERT INTO {head} VALUES ({_places(4)})", *values)
        self._address = address


@contextlib.contextmanager
def open_state(target: Any, name: Any, *, writing: bool = True) -> Iterator[PushState]:
    """With `writing`, holds the push's lock. Without, creates nothing. A push must `claim` it."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise ConfigError("name must be a name for the push, such as contacts.")
    name = name.strip()
    check_takes_sql(target, "state")
    with contextlib.ExitStack() as closing:
        database = None
        try:
            # No table has this name. It gives the push a lock of its own.
            opened = open_destination(target, f"push {_suffix(name)}", writing=writing)
            database = closing.enter_context(opened)
        except ConfigError as error:
            if error.kind == "busy":
                detail = f"The push {name} is already running, or its DuckDB file is in use."
                raise ConfigError(detail, kind="busy") from None
            if error.kind != "absent":
                raise
        assert database is None or isinstance(database, SqlDestination)
        state = PushState(database, name)
        state.load()
        if database:
            database.runs_key = name.lower()
            if writing:
                database.commit_durably()
        yield state


def push_names(target: Any) -> list[str]:
    """The pushes that have a state in the database."""
    with open_state(target, "any", writing=False) as state:
        if (db := state.database) is None:
            return []
        heads = [db.qualified(name) for name in db.own_tables() if name.startswith(_HEAD)]
        return sorted(name for head in heads for (name,) in db.rows(f"SELECT name FROM {head}"))


def _suffix(name: str) -> str:
    return digest(name.lower())[:16]


def _address(base_url: str, path: str) -> str:
    """The same wherever base_url ends and the path starts, and with any credentials or query."""
    base, own = urlsplit(base_url), urlsplit(path)
    url = own if own.scheme and own.netloc else base
    host = url.netloc.rpartition("@")[2].lower()
    host = host.removesuffix(":443" if url.scheme == "https" else ":80")
    steps = own.path if url is own else f"{base.path}/{path.partition('?')[0]}"
    return digest("/".join([host, *filter(None, steps.split("/"))]))


def _places(count: int) -> str:
    return ", ".join(f"${place}" for place in range(1, count + 1))


def _stored(entry: Entry) -> tuple[str | None, ...]:
    remote_id = None if entry.remote_id is None else canonical(plain(entry.remote_id))
    status = None if entry.status is None else str(entry.status)
    return (entry.key, entry.digest, json.dumps(entry.columns), remote_id, *entry[4:-1], status)


def _entry(row: Sequence[Any]) -> Entry:
    remote_id, status = row[3] and from_canonical(row[3]), row[-1] and int(row[-1])
    return Entry._make((*row[:2], tuple(json.loads(row[2])), remote_id, *row[4:-1], status))
