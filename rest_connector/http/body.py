"""Reads a response's body: decompresses it, limits its size, and stores it.

urllib3's decoders accept a stream that is cut off. Ours require its end, and give a MiB at a time.
"""

import contextlib
import importlib
import io
import math
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from rest_connector.config import NetworkFields
from rest_connector.http.cancel import cancelled
from rest_connector.http.models import Failure
from rest_connector.http.transport import Attempt

MIB = 1024 * 1024
_IN_MEMORY = 8 * MIB
_MOST_OF_AN_ERROR = 8 * MIB
# Past this, a compressed body is only measured at first, so that a bomb fills no disk.
_STORED_UNMEASURED = 128 * MIB
_MOST_LAYERS = 5
_KNOWN = ("gzip", "deflate", "br", "zstd", "compress")
_PACKAGES = {"br": "brotli 1.2 or newer", "zstd": "backports.zstd"}
# A decoder yields pieces, and returns whether the stream came to its end.
_Decoded = Generator[bytes, None, bool]


class IncomingBody(NamedTuple):
    """A body as it arrives. `extend_deadline` allows `timeout` for the next MiB."""

    pieces: Iterable[bytes]
    encoding: str
    length: int | None
    extend_deadline: Callable[[], None]


def read_body(
    attempt: Attempt, status: int, body: IncomingBody, network: NetworkFields
) -> tuple[IO[bytes], int]:
    """The decompressed body, and its size."""
    request, cancel, has_data = attempt.request, attempt.cancel, 200 <= status < 300
    sink = request.sink if has_data and not (status == 202 and request.poll) else None
    is_wanted = has_data or status in network.success_codes
    limit = math.inf if sink else network.max_response_bytes if is_wanted else _MOST_OF_AN_ERROR
    spool = _Spool(sink)
    try:
        try:
            codings = codings_of(body.encoding) if body.encoding else []
            total = None if codings else body.length
            if total and total > limit and has_data:
                raise _too_large(limit)
            body.extend_deadline()
            extended_at = 0
            for size in _fill(spool, body.pieces, codings, limit):
                if cancel.is_cancelled and size != total:
                    raise cancelled(sent=True)
                if request.on_bytes and has_data:
                    request.on_bytes(size, total)
                if size - extended_at >= MIB:
                    extended_at = size
                    body.extend_deadline()
        except Failure:
            if cancel.is_cancelled:
                raise cancelled(sent=True) from None
            # A refusal is clear from its status, however its body ends.
            if is_wanted:
                raise
        return spool.finish(), spool.size
    except BaseException:
        spool.discard()
        raise


class _Spool:
    """Bytes in memory while they are few, and then in a temporary file."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._pieces: list[bytes] = []
        self._file, self._borrowed = file, file is not None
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


def _fill(
    spool: _Spool, pieces: Iterable[bytes], codings: list[str], limit: float
) -> Iterator[int]:
    """Yields the size so far after each step."""
    compressed = _Spool()
    measuring = bool(codings) and _STORED_UNMEASURED < limit < math.inf
    size = 0
    try:
        for piece in decompress(_copied(pieces, compressed) if measuring else pieces, codings):
            size += len(piece)
            if size > limit:
                raise _too_large(limit)
            if not measuring or size <= _STORED_UNMEASURED:
                spool.write(piece)
            yield size
        if size > spool.size:
            source, skip = compressed.finish(), spool.size
            for piece in decompress(iter(lambda: source.read(MIB), b""), codings):
                spool.write(piece[skip:])
                skip = max(0, skip - len(piece))
                yield size
    finally:
        compressed.discard()


def _copied(pieces: Iterable[bytes], copy: _Spool) -> Iterator[bytes]:
    for piece in pieces:
        copy.write(piece)
        yield piece


def _too_large(limit: float) -> Failure:
    hint = "Raise `max_response_bytes`, ask for smaller pages, or use download()."
    return Failure("size", f"returned more than {limit:,} bytes", hint, sent=True, lasting=True)


def _unstorable(error: OSError) -> Failure:
    what = f"got a response that can't be stored ({error.strerror or error})"
    hint = "Make room on the disk, or point TMPDIR at a larger one."
    return Failure("size", what, hint, sent=True, lasting=True)


def codings_of(header: str) -> list[str]:
    """The compressions to undo, outermost first. Labels such as `none` or `utf-8` aren't any."""
    names = [name.strip().removeprefix("x-") for name in header.lower().split(",")]
    codings = [name for name in reversed(names) if name in _KNOWN]
    if missing := next((name for name in codings if name not in DECODERS), None):
        what = f"returned a body in the compression {missing}, which can't be read"
        hint = "Leave Accept-Encoding out of `headers`, or set it to gzip."
        if missing in _PACKAGES:
            hint += f" Or install {_PACKAGES[missing]}."
        raise Failure("protocol", what, hint, sent=True, lasting=True)
    return codings[:_MOST_LAYERS]


def decompress(pieces: Iterable[bytes], codings: list[str]) -> Iterable[bytes]:
    for coding in codings:
        pieces = _decode(pieces, coding)
    return pieces


def _decode(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
    decoder, invalid = DECODERS[coding]
    try:
        is_whole = yield from decoder(pieces)
    except invalid:
        what = f"returned a body that isn't valid {coding}"
        hint = "If that lasts, set Accept-Encoding to identity in `headers`."
        raise Failure("cut", what, hint, sent=True) from None
    if not is_whole:
        raise Failure("cut", f"returned a {coding} body that is cut off", sent=True)


def _decode_zlib(pieces: Iterable[bytes], *, may_be_bare: bool = False) -> _Decoded:
    stream = None
    for data in pieces:
        more = True
        while more:
            if stream is not None and stream.eof and not (data := data.lstrip(b"\0\r\n")):
                break
            if stream is None or stream.eof:
                bare = may_be_bare and data[0] & 0x0F != 8 and data[0] != 0x1F
                stream = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
            if piece := stream.decompress(data, MIB):
                yield piece
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            more = bool(data) or (len(piece) == MIB and not stream.eof)
    return stream is None or stream.eof


def _decode_brotli(pieces: Iterable[bytes]) -> _Decoded:
    stream = None
    for data in pieces:
        stream = stream or _brotli.Decompressor()
        while piece := stream.process(data, output_buffer_limit=MIB):
            yield piece
            data = b""
    return stream is None or stream.is_finished()


def _decode_zstd(pieces: Iterable[bytes]) -> _Decoded:
    stream = None
    for data in pieces:
        while data or not (stream is None or stream.eof or stream.needs_input):
            if stream is None or stream.eof:
                stream = _zstd.ZstdDecompressor()
            if piece := stream.decompress(data, MIB):
                yield piece
            data = stream.unused_data if stream.eof else b""
    return stream is None or stream.eof


def _import_first(*names: str) -> Any:
    for name in names:
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return None


_brotli = _import_first("brotli", "brotlicffi")
_zstd = _import_first("compression.zstd", "backports.zstd")

# Each coding's decoder, and the error that it raises for invalid data.
DECODERS: dict[str, tuple[Callable[[Iterable[bytes]], _Decoded], type[Exception]]] = {
    "gzip": (_decode_zlib, zlib.error),
    # Some servers send deflate without its zlib wrapping.
    "deflate": (partial(_decode_zlib, may_be_bare=True), zlib.error),
}
# Before 1.2, which added this method, brotli couldn't limit its output.
if _brotli and hasattr(_brotli.Decompressor, "can_accept_more_data"):
    DECODERS["br"] = _decode_brotli, _brotli.error
if _zstd:
    DECODERS["zstd"] = _decode_zstd, _zstd.ZstdError
ACCEPT_ENCODING = ", ".join(DECODERS)
