"""Bytes to records: encodings, JSON, JSON Lines, XML and CSV. No network."""

from rest_connector.detect.failures import ReportedFailure
from rest_connector.formats.document import Document, Layout, Page
from rest_connector.formats.encoding import decode
from rest_connector.formats.parser import PageReader, parse
from rest_connector.formats.records import CellRecords, JsonRecords, RecordFormat, Records

__all__ = [
    "CellRecords",
    "Document",
    "JsonRecords",
    "Layout",
    "Page",
    "PageReader",
    "RecordFormat",
    "Records",
    "ReportedFailure",
    "decode",
    "parse",
]
