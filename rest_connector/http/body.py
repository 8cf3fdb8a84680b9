"""Takes in a body: inflates it in bounded steps, counts it, and spools it."""

import io
import math
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from rest_connector.http.failures import Failure

MIB = 1024 * 1024
_IN_MEMORY = 8 * MIB
# Past this, a compressed body is only measured at first, so that a bomb fills no disk.
_ON_TRUST = 128 * MIB
_UNSUPPORTED = ("br", "zstd", "compress")


class Spool:
    """Bytes in memory while they are few, and then in a temporary file."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._pieces: list[bytes] = []
        self._file = file
        self._borrowed = file is not None
        self.size = 0
        if file is not None:
            file.seek(0)
            file.truncate()

    def write(self, data: bytes) -> None:
        self.size += len(data)
        try:
            if self._file is None and self.size > _IN_MEMORY:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(self._pieces)
                self._pieces.clear()
            if self._file is None:
                self._pieces.append(data)
            else:
                self._file.write(data)
        except OSError as error:
            raise _unstorable(error) from None

    def finish(self) -> IO[bytes]:
        if self._file is None:
            return io.BytesIO(b"".join(self._pieces))
        try:
            self._file.seek(0)
        except OSError as error:
            raise _unstorable(error) from None
        return self._file

    def discard(self) -> None:
        if self._file is not None and not self._borrowed:
            self._file.close()


def codings_of(header: str) -> list[str]:
    """The compressions to undo, outermost first. Labels such as `none` or `utf-8` aren't any."""
    names = [name.strip().removeprefix("x-") for name in header.lower().split(",")]
    if unknown := next((name for name in names if name in _UNSUPPORTED), None):
        what = f"was answered in the compression {unknown}, which can't be read"
        mend = "Leave Accept-Encoding out of headers, or set it to gzip."
        raise Failure("protocol", what, mend, sent=True, lasting=True)
    return [name for name in reversed(names) if name in ("gzip", "deflate")][:5]


def decoded(pieces: Iterable[bytes], codings: list[str]) -> Iterable[bytes]:
    for coding in codings:
        pieces = _inflated(pieces, coding)
    return pieces


def too_large(limit: float) -> Failure:
    what = f"returned more than {limit:,} bytes"
    mend = "Raise max_response_bytes, ask for smaller pages, or use download()."
    return Failure("size", what, mend, sent=True, lasting=True)


def receive(
    pieces: Iterable[bytes], codings: list[str], limit: float, spool: Spool
) -> Iterator[int]:
    """Fills `spool` with the decoded body, and yields the size so far after each step."""
    compressed = Spool()
    measuring = bool(codings) and _ON_TRUST < limit < math.inf
    size = 0
    try:
        for piece in decoded(_copied(pieces, compressed) if measuring else pieces, codings):
            size += len(piece)
            if size > limit:
                raise too_large(limit)
            if not measuring or size <= _ON_TRUST:
                spool.write(piece)
            yield size
        if size > spool.size:
            source, skip = compressed.finish(), spool.size
            for piece in decoded(iter(lambda: source.read(MIB), b""), codings):
                spool.write(piece[skip:])
                skip = max(0, skip - len(piece))
                yield size
    finally:
        compressed.discard()


def _copied(pieces: Iterable[bytes], copy: Spool) -> Iterator[bytes]:
    for piece in pieces:
        copy.write(piece)
        yield piece


def _inflated(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
    """Unlike urllib3's decoder, this requires the end of the stream."""
    stream = None
    for data in pieces:
        more = True
        while more:
            if stream is not None and stream.eof and not (data := data.lstrip(b"\0\r\n")):
                break
            if stream is None or stream.eof:
                # Some servers send deflate without its zlib wrapping.
                bare = coding == "deflate" and data[0] & 0x0F != 8 and data[0] != 0x1F
                stream = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
            try:
                piece = stream.decompress(data, MIB)
            except zlib.error:
                what = f"returned a body that isn't valid {coding}"
                mend = "If that lasts, set Accept-Encoding to identity in headers."
                raise Failure("cut", what, mend, sent=True) from None
            if piece:
                yield piece
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            more = bool(data) or (len(piece) == MIB and not stream.eof)
    if stream is not None and not stream.eof:
        raise Failure("cut", f"returned a {coding} body that is cut off", sent=True)


def _unstorable(error: OSError) -> Failure:
    what = f"was answered, but the response can't be stored ({error.strerror or error})"
    mend = "Make room on the disk, or point TMPDIR at a larger one."
    return Failure("size", what, mend, sent=True, lasting=True)
