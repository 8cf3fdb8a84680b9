"""The parents of one run, in a temporary SQLite file, so that memory stays flat.

It is a snapshot: a parent table that changes during the read changes nothing here.
"""

import json
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rest_connector.read.arguments import Parent, ParentRows
from rest_connector.sync.state import StoredParent, digest

# A parent's digest is the sum of its rows' digests, so their order is no matter.
_MODULUS = 1 << 60
_TABLES = """
CREATE TABLE living (id TEXT PRIMARY KEY, sort, key TEXT, parent BLOB, digest INTEGER);
CREATE INDEX by_key ON living (key);
CREATE TABLE stored (id TEXT PRIMARY KEY, mark TEXT, digest INTEGER);
CREATE TABLE wanted (number INTEGER PRIMARY KEY, id TEXT, parent BLOB, mark TEXT);
BEGIN;
"""


class Found(NamedTuple):
    """`row` fills the request, `key` has the parent's key columns, and `whole` all of them."""

    row: Mapping[str, Any] | str
    key: Mapping[str, Any]
    whole: Mapping[str, Any]


class ParentList(ParentRows):
    """`add` all parents, `choose` those to read, and then use it as their sequence.

    `describe` makes what a read needs of a parent's number, row, key and stored mark.
    """

    def __init__(self, describe: Callable[[int, Any, Any, str | None], Parent]) -> None:
        self._describe, self._count = describe, 0
        self._file = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._file.executescript(_TABLES)

    def close(self) -> None:
        self._file.close()

    def add(self, parents: Iterable[Found]) -> None:
        """A table's rows. Those with the same key and the same request are one parent."""
        self._file.executemany(
            "INSERT INTO living VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) "
            f"DO UPDATE SET digest = (digest + excluded.digest) % {_MODULUS}",
            (
                (_id(p), _sort(p.key), _text([*p.key.values()]), _packed(p), _digest(p.whole))
                for p in parents
            ),
        )

    def add_children(self, rows: Iterable[tuple[list[Any], Mapping[str, Any]]]) -> None:
        """Each row, with the values of its parent's key, counts towards that parent's digest."""
        self._file.executemany(
            f"UPDATE living SET digest = (digest + ?) % {_MODULUS} WHERE key = ?",
            ((_digest(row), _text(key)) for key, row in rows),
        )

    def add_stored(self, stored: Iterable[StoredParent]) -> None:
        self._file.executemany("INSERT INTO stored VALUES (?, ?, ?)", stored)

    def choose(self, only_changed: bool) -> None:
        """In the order of their keys, whichever order the database gave them in."""
        self._count = self._file.execute(
            "INSERT INTO wanted (id, parent, mark) SELECT id, parent, mark FROM living "
            "LEFT JOIN stored USING (id) WHERE NOT ? OR living.digest IS NOT stored.digest "
            "ORDER BY sort, key, id",
            [only_changed],
        ).rowcount

    def choose_listed(self, parents: Iterable[Found], mask: Callable[[str], str]) -> None:
        """The rows of for_each, as they were given."""
        self._count = self._file.executemany(
            "INSERT INTO wanted (id, parent, mark) "
            "VALUES (:id, :parent, (SELECT mark FROM stored WHERE id = :id))",
            ({"id": _id(p, mask), "parent": _packed(p)} for p in parents),
        ).rowcount

    def __len__(self) -> int:
        return self._count

    def parent(self, number: int) -> Parent:
        row, key, mark = self.wanted(number)
        return self._describe(number, row, key, mark)

    def set_mark(self, number: int, mark: str | None) -> None:
        self._file.execute("UPDATE wanted SET mark = ? WHERE number = ?", [mark, number + 1])

    def fill_marks(self, mark: str) -> None:
        self._file.execute("UPDATE wanted SET mark = ?", [mark])

    def lacks_marks(self) -> bool:
        return bool(self._file.execute("SELECT 1 FROM wanted WHERE mark IS NULL").fetchone())

    def living(self) -> Iterator[tuple[Any, Any]]:
        """The row and key of every parent, read or not."""
        return (pickle.loads(one) for (one,) in self._file.execute("SELECT parent FROM living"))

    def digest(self) -> str:
        """Of the parents to read, in their order, and of how each stood."""
        sql = "SELECT id, mark, digest FROM wanted LEFT JOIN living USING (id) ORDER BY number"
        whole = ""
        for one in self._file.execute(sql):
            whole = digest(whole + _text(one))
        return whole

    def to_store(self, only_living: bool, unread: Iterable[int]) -> Iterator[StoredParent]:
        """What the next run must know, once those that are wanted have been loaded."""
        self._file.executemany(
            "UPDATE living SET digest = NULL WHERE id = (SELECT id FROM wanted WHERE number = ?)",
            ([number + 1] for number in unread),
        )
        self._file.execute(
            "REPLACE INTO stored SELECT id, mark, digest FROM wanted LEFT JOIN living USING (id)"
        )
        sql = "SELECT * FROM stored WHERE NOT ? OR id IN (SELECT id FROM living)"
        return map(StoredParent._make, self._file.execute(sql, [only_living]))

    def wanted(self, number: int) -> tuple[Any, Any, str | None]:
        """The row, key and mark of a parent to read."""
        sql = "SELECT parent, mark FROM wanted WHERE number = ?"
        if not (found := self._file.execute(sql, [number + 1]).fetchone()):
            raise IndexError(number)
        row, key = pickle.loads(found[0])
        return row, key, found[1]


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _id(parent: Found, mask: Callable[[str], str] = str) -> str:
    return digest(mask(_text(parent[:2])))[:32]


def _packed(parent: Found) -> bytes:
    return pickle.dumps(parent[:2])


def _sort(key: Mapping[str, Any]) -> int | None:
    first = next(iter(key.values()), None)
    return first if isinstance(first, int) and abs(first) < 1 << 63 else None


def _digest(row: Mapping[str, Any]) -> int:
    """Without nulls, so that a new column changes nothing."""
    return int(digest(_text({n: v for n, v in row.items() if v is not None}))[:15], 16)
