"""Reading. A position makes a request, its response a page of records, and those a table."""

from rest_connector.read.arguments import ReadArguments, RecordArguments
from rest_connector.read.discovery.auto_paging import new_reader
from rest_connector.read.reader import Reader
from rest_connector.read.results import (
    read_chunks,
    read_frame,
    read_records,
    read_spooled,
    read_table,
)

__all__ = [
    "ReadArguments",
    "Reader",
    "RecordArguments",
    "new_reader",
    "read_chunks",
    "read_frame",
    "read_records",
    "read_spooled",
    "read_table",
]
