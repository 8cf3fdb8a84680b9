"""One table of SQLite, DuckDB or PostgreSQL, behind one interface."""

from rest_connector.sync.destinations.base import Database, Unavailable
from rest_connector.sync.destinations.column_types import Column, Kind, Retyped
from rest_connector.sync.destinations.state_store import Books
from rest_connector.sync.destinations.targets import opened

__all__ = ["Books", "Column", "Database", "Kind", "Retyped", "Unavailable", "opened"]
