"""Undoes a body's Content-Encoding, about a MiB at a time.

urllib3's decoders accept a stream that is cut off. These require its end.
"""

import importlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rest_connector.http.failures import Failure

_STEP = 1024 * 1024
_MOST_LAYERS = 5
_KNOWN = ("gzip", "deflate", "br", "zstd", "compress")
_PACKAGES = {"br": "brotli 1.2 or newer", "zstd": "backports.zstd"}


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
        pieces = DECODERS[coding](pieces, coding)
    return pieces


def _decode_zlib(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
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
                piece = stream.decompress(data, _STEP)
            except zlib.error:
                raise _invalid(coding) from None
            if piece:
                yield piece
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            more = bool(data) or (len(piece) == _STEP and not stream.eof)
    if stream is not None and not stream.eof:
        raise _cut_off(coding)


def _decode_brotli(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
    stream = None
    try:
        for data in pieces:
            stream = stream or _brotli.Decompressor()
            while piece := stream.process(data, output_buffer_limit=_STEP):
                yield piece
                data = b""
    except _brotli.error:
        raise _invalid(coding) from None
    if stream is not None and not stream.is_finished():
        raise _cut_off(coding)


def _decode_zstd(pieces: Iterable[bytes], coding: str) -> Iterator[bytes]:
    stream = None
    try:
        for data in pieces:
            while data or not (stream is None or stream.eof or stream.needs_input):
                if stream is None or stream.eof:
                    stream = _zstd.ZstdDecompressor()
                if piece := stream.decompress(data, _STEP):
                    yield piece
                data = stream.unused_data if stream.eof else b""
    except _zstd.ZstdError:
        raise _invalid(coding) from None
    if stream is not None and not stream.eof:
        raise _cut_off(coding)


def _invalid(coding: str) -> Failure:
    hint = "If that lasts, set Accept-Encoding to identity in `headers`."
    return Failure("cut", f"returned a body that isn't valid {coding}", hint, sent=True)


def _cut_off(coding: str) -> Failure:
    return Failure("cut", f"returned a {coding} body that is cut off", sent=True)


def _import_first(*names: str) -> Any:
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    return None


_brotli = _import_first("brotli", "brotlicffi")
_zstd = _import_first("compression.zstd", "backports.zstd")

DECODERS: dict[str, Callable[[Iterable[bytes], str], Iterator[bytes]]] = {
    "gzip": _decode_zlib,
    "deflate": _decode_zlib,
}
# Before 1.2, which added this method, brotli couldn't limit its output.
if _brotli and hasattr(_brotli.Decompressor, "can_accept_more_data"):
    DECODERS["br"] = _decode_brotli
if _zstd:
    DECODERS["zstd"] = _decode_zstd
ACCEPT_ENCODING = ", ".join(DECODERS)
