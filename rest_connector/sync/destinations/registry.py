"""From a target's address to an open database."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.sync.destinations.database import OWN_PREFIX, Destination

# Scheme -> its module here, the library that it needs, and the extra that brings that.
_ENGINES = {
    "sqlite": ("sqlite", "sqlite3", ""),
    "duckdb": ("duckdb", "duckdb", "duckdb"),
    "postgresql": ("postgres", "psycopg", "postgres"),
    "postgres": ("postgres", "psycopg", "postgres"),
}


@contextlib.contextmanager
def opened(target: Any, table: Any, *, writing: bool = True) -> Iterator[Destination]:
    """With `writing`, holds the table's lock. Without, creates nothing."""
    # A driver's name, as SQLAlchemy's addresses have, is passed over.
    found = isinstance(target, str) and re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", target, re.S)
    if not found or found[1].lower() not in _ENGINES:
        raise ConfigError(
            "target must be sqlite:///file.db, duckdb:///file.duckdb or postgresql://host/database."
        )
    if not isinstance(table, str) or not table.strip() or not table.isprintable():
        raise ConfigError("table must be a name, such as orders.")
    if table.lower().rpartition(".")[2].startswith(OWN_PREFIX):
        raise ConfigError(f"table can't start with {OWN_PREFIX}: those tables hold the progress.")
    module, library, extra = _ENGINES[found[1].lower()]
    try:
        engine = importlib.import_module(f"{__package__}.{module}")
    except ImportError:
        how = f': in a clone, pip install ".[{extra}]"' if extra else ""
        raise ConfigError(f"This target needs the library {library}{how}.") from None
    with contextlib.ExitStack() as closing:
        database: Destination = engine.Engine(closing)
        with database.translated():
            database.open(found[2], table.strip(), writing)
        yield database
