"""Reading: position, request, response, document, batch, table."""

from rest_connector.read.arguments import ReadArguments
from rest_connector.read.reader import Reader, ReadStep
from rest_connector.read.results import read_chunks, read_frame, read_spooled, read_table
from rest_connector.table import Spooled

__all__ = [
    "ReadArguments",
    "ReadStep",
    "Reader",
    "Spooled",
    "read_chunks",
    "read_frame",
    "read_spooled",
    "read_table",
]
