"""One table of SQLite, DuckDB or PostgreSQL, behind one interface."""

from rest_connector.sync.destinations.database import Destination, Unavailable
from rest_connector.sync.destinations.column_types import Column, Retyped, SqlType
from rest_connector.sync.destinations.state_store import StateStore
from rest_connector.sync.destinations.registry import opened

__all__ = ["Column", "Destination", "Retyped", "SqlType", "StateStore", "Unavailable", "opened"]
