"""Sync: loads a read into a table, and keeps it up to date. `load.py` explains how."""

from rest_connector.sync.history import record_run
from rest_connector.sync.run import SyncResult, sync
from rest_connector.sync.status import status, table_statuses

__all__ = ["SyncResult", "record_run", "status", "sync", "table_statuses"]
