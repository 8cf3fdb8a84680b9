"""Sends rows once, and reports on each: table -> batch -> body -> request -> outcome."""

from rest_connector.write.result import WriteResult
from rest_connector.write.run import write

__all__ = ["WriteResult", "write"]
