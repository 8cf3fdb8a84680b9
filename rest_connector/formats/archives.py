"""Opens a .gz or a one-file .zip."""

import gzip
import mimetypes
import zipfile
import zlib
from typing import IO

from rest_connector.errors import ParseError
from rest_connector.formats.encoding import BLOCK, read_head, spool
from rest_connector.messages import listed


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
        raise ParseError(f"A .zip must hold one file, and this holds {held}. Use download().")
    return names[0]


def _copied(source: IO[bytes] | gzip.GzipFile, limit: int) -> IO[bytes]:
    copy = spool()
    while block := source.read(BLOCK):
        if copy.tell() + len(block) > limit:
            copy.close()
            raise ParseError(f"The archive unpacks to more than max_response_bytes ({limit:,}).")
        copy.write(block)
    return copy
