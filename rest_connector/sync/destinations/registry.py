"""The known kinds of target, and the way from a target's URL to an open destination."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.sync.destinations.base import Destination
from rest_connector.sync.state import OWN_PREFIX


class _Target(NamedTuple):
    """`module` is in this package. It needs `library`, which `extra` installs."""

    schemes: tuple[str, ...]
    example: str
    module: str
    library: str
    extra: str | None


_TARGETS = (
    _Target(("sqlite",), "/file.db", "sqlite", "sqlite3", None),
    _Target(("duckdb",), "/file.duckdb", "duckdb", "duckdb", "duckdb"),
    _Target(("postgresql", "postgres"), "host/database", "postgres", "psycopg", "postgres"),
)


@contextlib.contextmanager
def open_destination(target: Any, table: Any, *, writing: bool = True) -> Iterator[Destination]:
    """With `writing`, holds the table's lock. Without, creates nothing."""
    # SQLAlchemy's URLs may name a driver, as in postgresql+psycopg. It is ignored.
    found = isinstance(target, str) and re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", target, re.S)
    known = next((t for t in _TARGETS if found and found[1].lower() in t.schemes), None)
    if not found or not known:
        examples = listed(f"{t.schemes[0]}://{t.example}" for t in _TARGETS)
        raise ConfigError(f"target must be {examples}.")
    if not isinstance(table, str) or not table.strip() or not table.isprintable():
        raise ConfigError("table must be a name, such as orders.")
    if table.lower().rpartition(".")[2].startswith(OWN_PREFIX):
        raise ConfigError(f"table can't start with {OWN_PREFIX}: those tables hold the progress.")
    try:
        module = importlib.import_module(f"{__package__}.{known.module}")
    except ImportError:
        hint = known.extra and f'In a clone, run pip install ".[{known.extra}]".'
        raise ConfigError(f"This target needs the library {known.library}.", hint=hint) from None
    with contextlib.ExitStack() as closing:
        yield module.connect(found[2], table.strip(), writing, closing)
