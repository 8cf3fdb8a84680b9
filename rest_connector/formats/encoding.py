"""Bytes to text: the declared encoding, strictly, and never a guess."""

import codecs
import io
import re
from array import array
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import pyarrow as pa

from rest_connector.formats.encoding_error import EncodingError

# A body larger than this is kept on disk and parsed in pieces.
IN_MEMORY = 8 * 1024 * 1024
BLOCK = 2 * 1024 * 1024
HEAD_SIZE = 65_536
_DECODED_AT_ONCE = 128 * 1024
_CHECKED_AT_ONCE = 512 * 1024
_WITHIN_A_CHARACTER = bytes(range(0x80, 0xC0))

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# As in browsers, the five bytes that Windows-1252 leaves undefined are control characters.
_WINDOWS_1252 = "".join(bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(256))
_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s;,"']+)""", re.I)
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")


def declared_encoding(head: bytes, content_type: str, chosen: str) -> str:
    """The setting, else a byte-order mark, the charset, the XML declaration, else UTF-8."""
    if chosen != "auto":
        name = chosen
    elif marked := next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), None):
        name = marked
    elif (charset := _CHARSET.search(content_type)) and charset[1] != "binary":
        name = charset[1]
    elif declaration := _DECLARATION.match(head):
        name = declaration[1].decode()
    else:
        name = "utf-8"
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise EncodingError(f"The encoding {name!r} isn't known.") from None
    return codecs.lookup(name).name


def decode(content: bytes, content_type: str = "", encoding: str = "auto") -> str:
    name = _read_as(declared_encoding(content[:256], content_type, encoding))
    return "".join(_decode_blocks(io.BytesIO(content), name)).removeprefix("\ufeff")


def as_utf8(file: IO[bytes], content_type: str, chosen: str) -> tuple[IO[bytes], str]:
    """A file of valid UTF-8 without a byte-order mark, and the encoding that it came in."""
    head = read_head(file)
    encoding = _read_as(declared_encoding(head, content_type, chosen))
    if encoding == "utf-8" and not head.startswith(codecs.BOM_UTF8) and _is_utf8(file):
        recoded = file
    else:
        texts, recoded = _decode_blocks(file, encoding), spool()
        recoded.write(next(texts, "").lstrip("\ufeff").encode())
        for text in texts:
            recoded.write(text.encode())
    if b"\0" in read_head(recoded, 4):
        raise EncodingError(f"The content isn't {encoding} text.", head)
    return recoded, encoding.removesuffix("-sig")


def spool() -> IO[bytes]:
    return SpooledTemporaryFile(IN_MEMORY)


def read_head(file: IO[bytes], size: int = 4096) -> bytes:
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, 2)
    file.seek(0)
    return size


def _is_utf8(file: IO[bytes]) -> bool:
    start, size = 0, size_of(file)
    while start < size:
        # A block ends where a character starts.
        file.seek(end := start + _CHECKED_AT_ONCE)
        after = file.read(3)
        end += len(after) - len(after.lstrip(_WITHIN_A_CHARACTER))
        file.seek(start)
        block = pa.py_buffer(file.read(end - start))
        offsets = pa.py_buffer(array("i", [0, block.size]))
        try:
            pa.StringArray.from_buffers(1, offsets, block).validate(full=True)
        except pa.ArrowInvalid:
            return False
        start = end
    return True


def _read_as(encoding: str) -> str:
    """Servers that say ISO-8859-1 send Windows-1252, since browsers read it so."""
    return "cp1252" if encoding == "iso8859-1" else encoding


class _Windows1252Decoder(codecs.IncrementalDecoder):
    def decode(self, input: Any, final: bool = False) -> str:
        return codecs.charmap_decode(input, self.errors, _WINDOWS_1252)[0]


def _decode_blocks(file: IO[bytes], encoding: str) -> Iterator[str]:
    is_1252 = encoding == "cp1252"
    decoder = _Windows1252Decoder() if is_1252 else codecs.getincrementaldecoder(encoding)()
    start, size = 0, size_of(file)
    while block := file.read(_DECODED_AT_ONCE):
        try:
            yield decoder.decode(block, final=start + len(block) == size)
        except UnicodeError as problem:
            at = getattr(problem, "start", 0)
            file.seek(0)
            before = (file.read(_DECODED_AT_ONCE) for _ in range(start // _DECODED_AT_ONCE))
            line = sum(part.count(b"\n") for part in before) + block.count(b"\n", 0, at) + 1
            sample = block[max(0, at - 32_000) & ~3 : (at + 32_000) & ~3]
            name = encoding.removesuffix("-sig")
            raise EncodingError(f"Line {line:,} isn't valid {name}.", sample) from None
        start += len(block)
