"""Picks the format of a response, and keeps the pages of one read to one layout."""

import gzip
import mimetypes
import re
import zipfile
import zlib
from typing import IO, Any

import msgspec

from rest_connector.config import NetworkFields, ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.errors import ParseError
from rest_connector.formats.csv_document import CsvDocument
from rest_connector.formats.document import Document, Layout, Page
from rest_connector.formats.encoding import BLOCK, IN_MEMORY, as_utf8, read_head, size_of, spool
from rest_connector.formats.json_document import JsonDocument
from rest_connector.formats.jsonl_document import JsonLinesDocument
from rest_connector.formats.xml_document import XmlDocument
from rest_connector.messages import listed

_PROLOG = rb"\s*(?:(?:<\?.*?\?>|<!--.*?-->)\s*)*+"
_HTML_PAGE = re.compile(_PROLOG + rb"<(?:!doctype\s+html|html[\s>])", re.I | re.S)
_HTML_FRAGMENT = re.compile(
    _PROLOG + rb"<(?:head|body|title|meta|link|script|style|"
    rb"div|span|p|br|hr|h\d|a|b|center|form|table|pre|ul|img)[\s/>]",
    re.I | re.S,
)
# Elsewhere than under an HTML label, these are as likely to be someone's XML.
_ALSO_XML = re.compile(_PROLOG + rb"<(?:a|b|p|link|meta|title|table|form|body|head)\b", re.S)
_LABELS = (
    ("jsonl", r"nd-?json|json-?l|json-?lines|stream\+json"),
    ("json", r"[/+-]json$"),
    ("html", r"html"),
    ("xml", r"[/+]xml$"),
    ("tsv", r"tab-separated|/tsv"),
    ("csv", r"csv|comma-separated"),
)


class BlankDocument(Document):
    """No content at all, which is no valid JSON or XML."""

    format = "empty"

    def value(self) -> Any:
        return None

    def page(self, layout: Layout) -> Page:
        return Page(self, [], Envelope)


def parse(
    file: IO[bytes],
    content_type: str,
    parsing: ResponseFields,
    limit: int = NetworkFields.max_response_bytes,
) -> Document:
    """`file` must be seekable, and stay open while the document is in use."""
    file, content_type = unpack(file, content_type, limit)
    file, encoding = as_utf8(file, content_type, parsing.response_encoding)
    media_type = content_type.partition(";")[0].strip().lower()
    label = next((name for name, pattern in _LABELS if re.search(pattern, media_type)), "")
    head = read_head(file, 65_536).lstrip()
    if _is_html(head, "xml" if parsing.response_format == "xml" and label != "html" else label):
        raise ParseError(
            "The content is an HTML page, not data.",
            hint="A login page or a wrong URL often is: "
            "check `base_url`, `resource_path` and `auth`.",
        )
    wanted = parsing.response_format
    if not head and size_of(file) <= 65_536 and not {wanted, label} & {"csv", "tsv", "jsonl"}:
        return BlankDocument(file, encoding, parsing)
    if wanted in ("auto", "csv"):
        found = _by_content(file, head, label if wanted == "auto" else "csv")
        if wanted == "csv" and found != "csv":
            raise ParseError(
                f"The content is {found.upper()}, and response_format is csv.",
                hint="Check `response_format`.",
                kind="response_format",
            )
        wanted = found
    file.seek(0)
    if wanted == "csv":
        labelled = label if label in ("csv", "tsv") else "csv" if _expects_csv(parsing) else ""
        tabs = labelled == "tsv" and b"\t" in head
        return CsvDocument(file, encoding, parsing, "tsv" if tabs else labelled and "csv")
    kind: Any = {"json": JsonDocument, "jsonl": JsonLinesDocument, "xml": XmlDocument}[wanted]
    try:
        return kind(file, encoding, parsing)  # type: ignore[no-any-return]
    except ParseError as problem:
        if (
            parsing.response_format != "auto"
            and (found := _by_content(file, head, label)) != wanted
        ):
            raise ParseError(
                problem.detail,
                hint=f"It looks like {found}: check `response_format`.",
                kind="response_format",
            ) from None
        raise


def _is_html(head: bytes, label: str) -> bool:
    is_fragment = label != "xml" and _HTML_FRAGMENT.match(head)
    return bool(
        _HTML_PAGE.match(head) or (is_fragment and (label == "html" or not _ALSO_XML.match(head)))
    )


def _expects_csv(parsing: ResponseFields) -> bool:
    return parsing.response_format == "csv" or parsing.csv_delimiter != "auto"


def _by_content(file: IO[bytes], head: bytes, label: str) -> str:
    """The label stands unless the content plainly says otherwise."""
    tabular = label in ("csv", "tsv")
    if head.startswith(b"<"):
        return "xml" if not tabular or re.match(rb"<\?xml|<[^>]*>[^,;]*</", head) else "csv"
    file.seek(0)
    if head[:1] in (b"{", b"["):
        first = next((line for line in file if line.strip()), b"")
        more = any(block.strip() for block in iter(lambda: file.read(4096), b""))
        if more and _is_json(first):
            return "jsonl"
        if label == "jsonl" and (_is_json(first) and not re.match(rb"\[\s*(\{|\]\s*$)", first)):
            return "jsonl"
        is_cells = tabular and (
            size_of(file) > IN_MEMORY or not _is_json(read_head(file, IN_MEMORY))
        )
        return "csv" if is_cells else "json"
    if label == "jsonl" or (label == "json" and _is_json(read_head(file, BLOCK))):
        return label
    return "csv"


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class PageReader:
    """Reads the pages of one read, in order. The first with records decides for all."""

    def __init__(self, parsing: ResponseFields, layout: Layout | None = None) -> None:
        self.parsing = parsing
        self.layout = layout or Layout()

    def read(self, document: Document) -> Page:
        layout = self.layout
        document = self._like_earlier_pages(document)
        page = document.page(layout)
        layout.encoding = layout.encoding or document.encoding
        if page.count and not layout.decided:
            layout.format = document.format
        return page

    def _like_earlier_pages(self, document: Document) -> Document:
        earlier, found = self.layout.format, document.format
        if earlier in (None, found) or found == "empty":
            return document
        # One line of JSON Lines is also JSON, so a page of one record can't tell which it is.
        if found == "jsonl" and self.layout.records_path == ".":
            return document
        if (earlier, found) == ("jsonl", "json"):
            if document.value() in ([], {}, None):
                return BlankDocument(document.file, document.encoding, self.parsing)
            return JsonLinesDocument(document.file, document.encoding, self.parsing)
        shown = "text" if found == "csv" else found.upper()
        raise ParseError(f"Earlier pages were {str(earlier).upper()}, and this is {shown}.")


def unpack(file: IO[bytes], content_type: str, limit: int) -> tuple[IO[bytes], str]:
    """The file inside and its content type; anything that isn't an archive comes back as it is."""
    magic = read_head(file, 4)
    try:
        if magic[:2] == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=file, mode="rb") as member:
                return _copied(member, limit), content_type
        if magic in (b"PK\x03\x04", b"PK\x05\x06"):
            with zipfile.ZipFile(file) as archive, archive.open(_only_file(archive)) as entry:
                return _copied(entry, limit), mimetypes.guess_type(entry.name)[0] or ""
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as problem:
        raise ParseError(f"The archive is cut short or can't be opened: {problem}.") from None
    return file, content_type


def _only_file(archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
    if len(names) != 1:
        held = listed(names, "and", 4) or "nothing"
        raise ParseError(
            f"A .zip must hold one file, and this holds {held}.", hint="Use download()."
        )
    return names[0]


def _copied(source: IO[bytes] | gzip.GzipFile, limit: int) -> IO[bytes]:
    copy = spool()
    while block := source.read(BLOCK):
        if copy.tell() + len(block) > limit:
            copy.close()
            raise ParseError(
                f"The archive unpacks to more than max_response_bytes ({limit:,}).",
                hint="Raise `max_response_bytes`.",
                kind="max_response_bytes",
            )
        copy.write(block)
    return copy
