"""Sync: pages are staged in the target as they come, then loaded in one transaction."""

from rest_connector.sync.run import SyncResult, sync
from rest_connector.sync.state import status

__all__ = ["SyncResult", "status", "sync"]
