"""Bytes to records: encodings, JSON, JSON Lines, XML and CSV. No network."""

from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import ReportedFailure
from rest_connector.formats.document import Document, Layout, Page
from rest_connector.formats.encoding import EncodingError, decode
from rest_connector.formats.parser import FORMATS, PageReader, parse
from rest_connector.formats.records import CellRecords, JsonRecords, RecordFormat, Records

__all__ = [
    "FORMATS",
    "CellRecords",
    "Document",
    "EncodingError",
    "Envelope",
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
