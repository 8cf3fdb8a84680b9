"""A connection to a SQL database: what all of them share, and what each must supply."""

import contextlib
import pickle
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from copy import copy as shallow_copy
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.files.objects import require_local
from rest_connector.http.group import CURRENT_GROUP
from rest_connector.messages import printable, shortened
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.column_types import TEXT, Column, SqlType
from rest_connector.sync.destinations import Unavailable
from rest_connector.sync.destinations.interrupts import raise_lost_interrupt
from rest_connector.sync.destinations.shared_file import SharedFile, shared_file
from rest_connector.sync.state import OWN_PREFIX, digest
from rest_connector.table.cast import Numbers

# From here on a database quotes SQL or a row, already cut, so a secret in it can't be masked.
_CUT_QUOTE = re.compile(r"\nLINE |\nDETAIL: +Failing row contains |\nCONTEXT: +COPY ")
ROWS_A_FETCH = 2000
# Every table of PostgreSQL has these already.
POSTGRES_COLUMNS = ("tableoid", "xmin", "xmax", "cmin", "cmax", "ctid")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def lower_ascii(name: str) -> str:
    return name.encode().lower().decode()


def suffixes(name: str) -> Iterator[str]:
    """Each tells the name apart from others that the database would take for the same."""
    return (f"_{digest(name + ' ' * attempt)[:8]}" for attempt in count())


class Database(ABC):
    """One connection, opened for the table `name`. `closing` closes whatever it opens."""

    product: ClassVar[str]
    errors: ClassVar[tuple[type[Exception], ...]]
    # Texts by which the driver's errors say that memory ran out.
    out_of_memory: ClassVar[tuple[str, ...]] = ()
    # The SQL type of a new column, by type family.
    types: ClassVar[dict[str, str]]
    # For the row numbers of a temporary table.
    place_type: ClassVar[str] = "BIGINT"
    blob_type: ClassVar[str] = "BLOB"
    # Staged rows are cut into pieces of this many bytes.
    piece_size: ClassVar[int] = 1 << 20
    longest_name: ClassVar[int | None] = None
    reserved_names: ClassVar[tuple[str, ...]] = ()
    most_digits: ClassVar[int | None] = None
    # Whether a merge is quicker by deleting and inserting than by updating.
    rewrites_rows: ClassVar[bool] = False
    # Whether a column that keeps its rows can take another type.
    can_retype: ClassVar[bool] = True
    needs_indexes: ClassVar[bool] = True
    # Equality by which null equals null.
    is_same: ClassVar[str] = "IS NOT DISTINCT FROM"
    begin: ClassVar[str] = "BEGIN"

    # The table's bare name, and the quoted catalog and schema that qualify it.
    name: str
    prefix: str = ""

    def __init__(self, closing: contextlib.ExitStack) -> None:
        self._closing = closing
        self._redactor = Redactor()
        self._connection: Any = None
        self._in_transaction = False
        # A database that is no file has its turns to itself.
        self._file = SharedFile()

    def mask_with(self, redactor: Redactor) -> None:
        self._redactor.parent = redactor

    @abstractmethod
    def open(self, location: str, table: str, writing: bool) -> None:
        """`location` is what follows the target's `://`."""

    @abstractmethod
    def columns(self, table: str) -> list[Column]:
        """The columns of a table in the same schema, or none if there is no such table."""

    @abstractmethod
    def insert(self, table: str, rows: pa.Table) -> None:
        """Inserts in bulk. `table` is already quoted, and `rows` has its column names."""

    @abstractmethod
    def retype(self, changes: Mapping[Column, SqlType]) -> None:
        """Converts columns to new types without loss. One whose kind is null is emptied."""

    @abstractmethod
    def holds(self, cells: pa.Array, column: Column) -> bool:
        """Whether the column would store these converted values unchanged."""

    @abstractmethod
    def _is_transient(self, error: Exception) -> bool:
        """Whether a later run might load the same rows, as after an outage."""

    @property
    def table(self) -> str:
        return self.qualified(self.name)

    def for_table(self, name: str) -> Self:
        """For another table of the schema, within the transaction that is open."""
        other = shallow_copy(self)
        other.name = name
        return other

    def qualified(self, name: str) -> str:
        return self.prefix + quoted(name)

    def fold_case(self, name: str) -> str:
        """Gives one form for names that the database treats as equal. Only A to Z fold."""
        return lower_ascii(name)

    def names_for(self, wanted: str) -> Iterator[str]:
        """The names that a column or a child table could have here, the nearest first."""
        if wanted and self._truncated(wanted) == wanted:
            yield wanted
        yield from (self._truncated(wanted, len(suffix)) + suffix for suffix in suffixes(wanted))

    def _truncated(self, name: str, spare: int = 0) -> str:
        most = self.longest_name and self.longest_name - spare
        return name.replace("\0", "").encode(errors="ignore")[:most].decode(errors="ignore")

    def declared(self, kind: SqlType) -> str:
        return self.types[kind.family].format(scale=kind.scale)

    def shown_type(self, column: Column) -> str:
        """The column's type, for a message."""
        return column.declared

    def storable(self, kind: SqlType) -> SqlType:
        if kind.family != "decimal":
            return kind
        if self.most_digits is None:
            return SqlType("decimal")
        return kind if kind.size <= self.most_digits else TEXT

    def decimal_for(self, column: Column, incoming: Numbers) -> SqlType:
        """A type that holds both the column's numbers and the incoming ones."""
        return SqlType("decimal")

    def views_on(self, column: Column) -> dict[str, bool]:
        """The views that depend on a column's type, and whether `retype` can recreate each."""
        return {}

    def index(self, columns: Sequence[Column]) -> None:
        """Speeds up merges by these columns."""
        names = ", ".join(quoted(column.name) for column in columns)
        name = quoted(f"{OWN_PREFIX}_key_{digest(self.name + names)[:16]}")
        if self.needs_indexes and all(column.kind.family != "json" for column in columns):
            self.run(f"CREATE INDEX IF NOT EXISTS {name} ON {self.table} ({names})")

    def analyze(self, table: str) -> None:  # noqa: B027
        """Updates the planner's statistics for a table that was just filled."""

    def commit_durably(self) -> None:  # noqa: B027
        """From now on a commit outlasts a power cut, as an intent to send must."""

    def rows(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """`values` fill $1, $2 and so on."""
        with self.translating_errors():
            return list(self._execute(sql, values).fetchall())

    def stream(self, sql: str, *values: Any) -> Iterator[pa.RecordBatch]:
        """A query's rows with exact values, in flat memory.

        JSON is text. Types may differ between batches, and a column of mixed kinds is text.
        """
        return self._through_file(self._batches(sql, *values))

    def query(self, sql: str) -> Generator[Any, None, None]:
        return self._through_file(self._chunks(sql))

    @abstractmethod
    def _chunks(self, sql: str) -> Generator[Any, None, None]:
        """The rows of one SELECT that may change nothing, each value as the kind that it is."""

    def _through_file(self, found: Generator[Any, None, None]) -> Generator[Any, None, None]:
        """So that a caller who is slow, or stops early, doesn't keep the turn."""
        with contextlib.ExitStack() as closing:
            closing.enter_context(contextlib.closing(found))
            with self.translating_errors():
                copy, stored = closing.enter_context(tempfile.TemporaryFile()), 0
                for batch in found:
                    raise_lost_interrupt()
                    pickle.dump(batch, copy)
                    stored += 1
                copy.seek(0)
            for _ in range(stored):
                raise_lost_interrupt()
                yield pickle.load(copy)

    def _batches(self, sql: str, *values: Any) -> Generator[pa.RecordBatch, None, None]:
        with self.translating_errors():
            cursor = self._execute(sql, values)
            while rows := cursor.fetchmany(ROWS_A_FETCH):
                yield as_batch(cursor.description, rows)

    def run(self, sql: str, *values: Any) -> int:
        """Gives the number of rows that were changed."""
        with self.translating_errors():
            return int(self._execute(sql, values).rowcount)

    def has_rows(self, condition: str = "1 = 1") -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.table} WHERE {condition} LIMIT 1"))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another transaction, it is part of that one."""
        with self._file.turn():
            if self._in_transaction:
                yield
                return
            try:
                self._in_transaction = True
                self._begin()
                yield
                with self.translating_errors():
                    self._commit()
            except BaseException:
                with contextlib.suppress(*self.errors):
                    self._rollback()
                raise
            finally:
                self._in_transaction = False

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        caught: tuple[type[Exception], ...] = (*self.errors, OSError, UnicodeError)
        raise_lost_interrupt()
        try:
            with self._file.turn():
                yield
        except caught as error:
            raise_lost_interrupt()
            text = " ".join(_CUT_QUOTE.split(str(error))[0].split())
            text = printable(shortened(self._redactor.text(text), 600))
            if isinstance(error, OSError) or self._is_transient(error):
                kind = "memory" if any(s in str(error) for s in self.out_of_memory) else None
                raise Unavailable(f"{self.product} failed: {text}", kind=kind) from None
            raise ConfigError(f"{self.product} refused: {text}") from None

    def _execute(self, sql: str, values: Sequence[Any]) -> Any:
        return self._connection.execute(sql, values)

    def _adopt(self, connection: Any) -> None:
        """Uses this connection until `closing` ends. Call it during a turn."""
        self._connection = connection
        self._file.connections += 1
        self._closing.callback(self._file.clean_up, self._close)
        if group := CURRENT_GROUP.get():
            self._closing.enter_context(group.on_stop(self._interrupt))

    def _close(self) -> None:
        self._file.connections -= 1
        self._connection.close()

    def _interrupt(self) -> None:
        """Ends the statement that is running. Another thread calls it."""
        with contextlib.suppress(*self.errors):
            self._connection.interrupt()

    def _begin(self) -> None:
        self.run(self.begin)

    def _commit(self) -> None:
        self._execute("COMMIT", ())

    def _rollback(self) -> None:
        self._execute("ROLLBACK", ())

    def _busy_error(self) -> ConfigError:
        detail = f"Another sync is already running on the table {self.name}."
        return ConfigError(detail, kind="busy")

    def _file_path(self, location: str, writing: bool) -> Path:
        """From now on, this connection takes turns with the process's others to that file."""
        scheme = self.product.lower()
        if not location.startswith("/") or location[1:] in ("", ":memory:") or "\0" in location:
            raise ConfigError(
                f"target must name a file: {scheme}:///relative/path or {scheme}:////absolute/path."
            )
        require_local(location[1:], f"A {self.product} database")
        if re.search(r"\?\w+=", location):
            raise ConfigError(f"target must end with the file's name: {scheme} takes no ?options.")
        path = Path(location[1:]).expanduser().resolve()
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise ConfigError(f"There is no database at {path}.", kind="absent")
        self._file = shared_file(path)
        return path


def as_batch(description: Sequence[Any], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    """For rows and their description as a driver gives them."""
    columns = [_as_array(values) for values in zip(*rows, strict=True)]
    return pa.record_batch(columns, names=[column[0] for column in description])


def _as_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def schema_and_name(table: str) -> tuple[str | None, str]:
    parts = table.split(".")
    if len(parts) > 2 or not all(parts):
        raise ConfigError(f"table must be a name or schema.name, which {table!r} isn't.")
    return parts[0] if len(parts) == 2 else None, parts[-1]
