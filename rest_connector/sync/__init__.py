"""Sync: loads a read into a table, and keeps it up to date. `load.py` explains how."""

from rest_connector.sync.run import SyncResult, status, sync

__all__ = ["SyncResult", "status", "sync"]
