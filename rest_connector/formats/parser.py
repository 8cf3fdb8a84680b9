"""Unpacks a response, picks its format, and keeps the pages of one read to one layout."""

import functools
import gzip
import mimetypes
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO

from rest_connector.config import NetworkFields, ResponseFields
from rest_connector.detect.jobs import check_not_a_job
from rest_connector.errors import ParseError, marked
from rest_connector.formats.csv_document import CsvDocument
from rest_connector.formats.document import BlankDocument, Content, Document, Layout, Page
from rest_connector.formats.embedded import JsonWithStrings, XmlWithStrings
from rest_connector.formats.encoding import BLOCK, HEAD_SIZE, IN_MEMORY, as_utf8, read_head, spool
from rest_connector.formats.json_document import is_json
from rest_connector.formats.json_lines_document import JsonLinesDocument
from rest_connector.formats.known_records import KnownRecords
from rest_connector.formats.loose_json import below_other_text, unwrapped
from rest_connector.messages import listed

# Asked in this order whether they recognise a response. CSV takes any text, so it is last.
_DOCUMENTS: list[type[Document]] = [XmlWithStrings, JsonLinesDocument, JsonWithStrings, CsvDocument]
FORMATS = {document.format: document for document in _DOCUMENTS}

_PROLOG = rb"\s*(?:(?:<\?.*?\?>|<!--.*?-->)\s*)*+"
_HTML_PAGE = re.compile(_PROLOG + rb"<(?:!doctype\s+html|html[\s>])", re.I | re.S)
_HTML_FRAGMENT = re.compile(
    _PROLOG + rb"<(?:head|body|title|meta|link|script|style|"
    rb"div|span|p|br|hr|h\d|a|b|center|form|table|pre|ul|img)[\s/>]",
    re.I | re.S,
)
# Unless the label says HTML, these elements may as well be XML.
_ALSO_XML = re.compile(_PROLOG + rb"<(?:a|b|p|link|meta|title|table|form|body|head)\b", re.S)


def parse(
    file: IO[bytes],
    content_type: str,
    parsing: ResponseFields,
    limit: int = NetworkFields.max_response_bytes,
    binary: Callable[[IO[bytes], ResponseFields, int], Document | None] | None = None,
) -> Document:
    """`file` must be seekable, and stay open while the document is in use.

    `binary` reads the formats that aren't text, and gives None for any other.
    """
    # A workbook is an archive itself, and may also be in one.
    if binary and (document := binary(file, parsing, limit)):
        return document
    packed = file
    file, content_type = _unpack(file, content_type, limit)
    if binary and file is not packed and (document := binary(file, parsing, limit)):
        return document
    file, encoding = as_utf8(file, content_type, parsing.response_encoding)
    media_type, label = _read_content_type(content_type)
    content = Content(file, encoding, media_type, label, read_head(file, HEAD_SIZE).lstrip())
    chosen = FORMATS.get(parsing.response_format)
    may_be_wrapped = parsing.response_format in ("auto", "json", "jsonl") and label != "csv"
    if may_be_wrapped and (bare := unwrapped(file, content.head)):
        content = content._replace(file=bare, head=read_head(bare, HEAD_SIZE).lstrip())
    if _is_html(content.head, "xml" if chosen is XmlWithStrings and label != "html" else label):
        hint = "A login page or a wrong URL often is: check `base_url`, `resource_path` and `auth`."
        raise ParseError("The content is an HTML page, not data.", hint=hint)
    expected = filter(None, (chosen, FORMATS.get(label)))
    if BlankDocument.recognises(content) and not any(kind.may_be_empty for kind in expected):
        return BlankDocument(content, parsing)
    if chosen is None:
        if (found := _sniff(content)) is CsvDocument and label == "json":
            _refuse_json_below_text(content)
        return found(content, parsing)
    # CSV would parse the other formats too, into nonsense.
    if chosen is CsvDocument and (found := _sniff(content._replace(label="csv"))) is not chosen:
        detail = marked("The content is {}, and `response_format` is csv.", found.format.upper())
        raise ParseError(detail, hint="Check `response_format`.", kind="response_format")
    try:
        return chosen(content, parsing)
    except ParseError as problem:
        if (found := _sniff(content)) is chosen:
            raise
        hint = f"It looks like {found.format}: check `response_format`."
        raise ParseError(problem.detail, hint=hint, kind="response_format") from None


@functools.lru_cache(maxsize=64)
def _read_content_type(content_type: str) -> tuple[str, str]:
    """The media type, and the format that it names."""
    media_type = content_type.partition(";")[0].strip().lower()
    named = (name for name, kind in FORMATS.items() if re.search(kind.media_types, media_type))
    return media_type, next(named, "html" if "html" in media_type else "")


def _sniff(content: Content) -> type[Document]:
    """The label decides, unless the content plainly contradicts it."""
    return next(kind for kind in FORMATS.values() if kind.recognises(content))


def _refuse_json_below_text(content: Content) -> None:
    """A script's warning above its JSON could pass for a CSV header."""
    found = below_other_text(read_head(content.file, IN_MEMORY))
    if found and is_json(found[1]):
        detail = f"Other text comes before the JSON, which starts at line {found[0]:,}."
        raise ParseError(detail, hint="It may be a warning, and the records incomplete.")


def _is_html(head: bytes, label: str) -> bool:
    if label != "xml" and _HTML_FRAGMENT.match(head):
        return label == "html" or not _ALSO_XML.match(head)
    return _HTML_PAGE.match(head) is not None


class PageReader:
    """Reads the pages of one read, in order. The first with records decides for all."""

    def __init__(
        self,
        parsing: ResponseFields,
        layout: Layout | None = None,
        resource_path: str = "",
        method: str = "GET",
        known: KnownRecords | None = None,
    ) -> None:
        self._known = known
        self.parsing, self._resource_path = parsing, resource_path
        self._may_start_job = method == "POST" and parsing.records_path != "."
        self.layout = layout or Layout()

    def read(self, document: Document) -> Page:
        layout, earlier = self.layout, self.layout.format
        if earlier and document.format not in (earlier, BlankDocument.format):
            if (adopted := FORMATS.get(earlier, Document).adopt(document, layout)) is None:
                shown = "text" if document.format == "csv" else document.format.upper()
                raise ParseError(f"Earlier pages were {earlier.upper()}, and this is {shown}.")
            document = adopted
        document.resource_path = self._resource_path
        known = None if layout.decided else self._known
        page = known.page(document, layout) if known else document.page(layout)
        if self._may_start_job and page.count <= 1 and not (layout.decided or document.large):
            check_not_a_job(document.value(), self._resource_path)
        layout.encoding = layout.encoding or document.encoding
        if page.count and not layout.decided:
            layout.format = document.format
            if known:
                known.learn(document, layout)
        elif known:
            known.learn_from_empty(document, layout)
        return page


def _unpack(file: IO[bytes], content_type: str, limit: int) -> tuple[IO[bytes], str]:
    """The file inside and its content type; anything that isn't an archive comes back as it is."""
    magic = read_head(file, 4)
    try:
        if magic[:2] == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=file, mode="rb") as member:
                return _copy_up_to(member, limit), content_type
        if magic in (b"PK\x03\x04", b"PK\x05\x06"):
            with zipfile.ZipFile(file) as archive, archive.open(_only_file(archive)) as entry:
                return _copy_up_to(entry, limit), mimetypes.guess_type(entry.name)[0] or ""
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as problem:
        raise ParseError(f"The archive is cut short or can't be opened: {problem}.") from None
    return file, content_type


def _only_file(archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
    if len(names) != 1:
        held = listed(names, "and", 4) or "nothing"
        detail = f"A .zip must hold one file, and this holds {held}."
        raise ParseError(detail, hint="Use download().")
    return names[0]


def _copy_up_to(source: IO[bytes] | gzip.GzipFile, limit: int) -> IO[bytes]:
    copy = spool()
    while block := source.read(BLOCK):
        if copy.tell() + len(block) > limit:
            copy.close()
            detail = marked("The archive unpacks to more than `max_response_bytes` ({:,}).", limit)
            raise ParseError(detail, hint="Raise `max_response_bytes`.", kind="max_response_bytes")
        copy.write(block)
    return copy
