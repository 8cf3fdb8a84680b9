"""Sends rows once, and reports on each: table -> batch -> body -> request -> outcome."""

from rest_connector.write.result import Preview, WriteResult
from rest_connector.write.run import write
from rest_connector.write.sender import Keys

__all__ = ["Keys", "Preview", "WriteResult", "write"]
