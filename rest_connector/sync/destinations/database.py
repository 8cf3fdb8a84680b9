"""What sync asks of a database, and the SQL that the three have in common."""

import contextlib
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.destinations.column_types import TEXT, Column, Retyped, SqlType
from rest_connector.table.numbers import Numbers

OWN_PREFIX = "_rest_connector"

_Result = TypeVar("_Result")


class Unavailable(RestConnectorError):
    """The database failed for a reason that isn't in the rows, so they are worth keeping."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class Destination(ABC):
    """One connection, for one table. Whatever it opens is closed by `closing`."""

    product: ClassVar[str]
    errors: ClassVar[tuple[type[Exception], ...]]
    # Family -> the type of the columns that sync makes.
    types: ClassVar[dict[str, str]]
    blob_type: ClassVar[str] = "BLOB"
    # Staged rows are cut into pieces of this many bytes.
    piece_size: ClassVar[int] = 1 << 20
    longest_name: ClassVar[int | None] = None
    reserved_names: ClassVar[tuple[str, ...]] = ()
    most_digits: ClassVar[int | None] = None
    # Whether a merge is quicker by deleting and inserting than by updating.
    rewrites_rows: ClassVar[bool] = False
    needs_indexes: ClassVar[bool] = True

    # The table's own name, and what stands before it in SQL.
    name: str
    prefix: str = ""

    def __init__(self, closing: contextlib.ExitStack) -> None:
        self._closing = closing
        self._redactor = Redactor()
        self._connection: Any = None

    @abstractmethod
    def open(self, address: str, table: str, writing: bool) -> None:
        """`address` is what follows the target's `://`."""

    @abstractmethod
    def columns(self, table: str) -> list[Column]:
        """Those of a table in this one's schema; none if it isn't there."""

    @abstractmethod
    def insert(self, table: str, rows: pa.Table) -> None:
        """By the bulk path. `table` is SQL, and the names of `rows` are those of its columns."""

    @abstractmethod
    def retype(self, changes: Sequence[Retyped]) -> None:
        """Changes the types of columns, and converts what they hold without loss."""

    @abstractmethod
    def holds(self, cells: pa.Array, column: Column) -> bool:
        """Whether the column takes these fitted values as they are."""

    @abstractmethod
    def _is_passing(self, error: Exception) -> bool:
        """Whether the same rows might load on another day."""

    @property
    def table(self) -> str:
        return self.beside(self.name)

    def beside(self, name: str) -> str:
        return self.prefix + quoted(name)

    def folded(self, name: str) -> str:
        """Names that the database takes for the same fold to the same: only A to Z do."""
        return name.encode().lower().decode()

    def declared(self, kind: SqlType) -> str:
        return self.types[kind.family].format(scale=kind.scale)

    def storable(self, kind: SqlType) -> SqlType:
        if kind.family != "decimal":
            return kind
        if self.most_digits is None:
            return SqlType("decimal")
        return kind if kind.size <= self.most_digits else TEXT

    def decimal_for(self, column: Column, incoming: Numbers) -> SqlType:
        """A kind that holds both the column's numbers and the incoming ones."""
        return SqlType("decimal")

    def views_on(self, column: Column) -> dict[str, bool]:
        """The views that are bound to a column's type, and whether `retype` can make each again."""
        return {}

    def index(self, columns: Sequence[Column]) -> None:
        """Speeds up merges by these columns."""
        names = ", ".join(quoted(column.name) for column in columns)
        name = quoted(f"{OWN_PREFIX}_key_{digest(self.name + names)[:16]}")
        if self.needs_indexes and all(column.kind.family != "json" for column in columns):
            self.run(f"CREATE INDEX IF NOT EXISTS {name} ON {self.table} ({names})")

    def analyze(self, table: str) -> None:  # noqa: B027
        """Lets the planner know a table that was just filled."""

    def settle(self) -> None:  # noqa: B027
        """Does now the slow part of closing."""

    @contextlib.contextmanager
    def creating(self) -> Iterator[None]:
        """A transaction in which the schema exists, and no other run creates tables."""
        with self.transaction():
            yield

    def rows(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        """`values` fill $1, $2 and so on."""
        with self.translated():
            return list(self._execute(sql, values).fetchall())

    def run(self, sql: str, *values: Any) -> int:
        """Gives the number of rows that were changed."""
        with self.translated():
            return int(self._execute(sql, values).rowcount)

    def has_rows(self, condition: str = "1 = 1") -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.table} WHERE {condition} LIMIT 1"))

    @contextlib.contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[None]:
        self.run(begin)
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with contextlib.suppress(*self.errors):
                self._execute("ROLLBACK", ())
            raise

    def load(self, work: Callable[[], _Result], width: int) -> _Result:
        """Runs `work`, which moves rows of `width` columns, in one transaction. It may repeat."""
        with self.transaction():
            return work()

    @contextlib.contextmanager
    def translated(self) -> Iterator[None]:
        caught: tuple[type[Exception], ...] = (*self.errors, OSError, UnicodeError)
        try:
            yield
        except caught as error:
            said = " ".join(str(error).partition("\nLINE ")[0].split())
            said = printable(self._redactor.text(said))[:600]
            if isinstance(error, OSError) or self._is_passing(error):
                raise Unavailable(f"{self.product} failed: {said}") from None
            raise ConfigError(f"{self.product} refused: {said}") from None

    def _execute(self, sql: str, values: Sequence[Any]) -> Any:
        return self._connection.execute(sql, values)

    def _busy(self) -> ConfigError:
        return ConfigError(f"Another sync is already running on the table {self.name}.")

    def _file(self, address: str, writing: bool) -> Path:
        scheme = self.product.lower()
        if not address.startswith("/") or address[1:] in ("", ":memory:") or "\0" in address:
            raise ConfigError(
                f"target must name a file: {scheme}:///relative/path or {scheme}:////absolute/path."
            )
        if re.search(r"\?\w+=", address):
            raise ConfigError(f"target must end with the file's name: {scheme} takes no ?options.")
        path = Path(address[1:]).expanduser().resolve()
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise ConfigError(f"There is no database at {path}.")
        return path


def schema_and_name(table: str) -> tuple[str | None, str]:
    parts = table.split(".")
    if len(parts) > 2 or not all(parts):
        raise ConfigError(f"table must be a name or schema.name, which {table!r} isn't.")
    return parts[0] if len(parts) == 2 else None, parts[-1]
