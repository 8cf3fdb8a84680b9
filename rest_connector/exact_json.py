"""JSON text to Python values and back, without altering a number."""

import contextlib
import decimal
import gc
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from rest_connector.errors import ParseError
from rest_connector.messages import shortened

MAX_DEPTH = 200
# The characters that a JSON string escapes. msgspec takes none of them in a struct's field name.
NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')

# JSON has no infinity, so this number stands for it in JSON text. Any parser reads it so.
INFINITY = "1.0E+9999999999"

Text = bytes | msgspec.Raw


class Infinite(float):
    """An infinity that `encode` keeps. msgspec writes a plain one as null."""


def exact_number(text: str) -> float | decimal.Decimal:
    """A float, unless a float would alter the number."""
    number = float(text)
    if (len(text) < 16 and 1e-300 < abs(number) < 1e300) or repr(number) == text:
        return number
    if text.removeprefix("-") == INFINITY:
        return Infinite(number)
    try:
        exact = decimal.Decimal(text)
    except decimal.InvalidOperation:
        raise ParseError(f"The number {shortened(text, 40)} is out of all range.") from None
    return number if decimal.Decimal(repr(number)) == exact else exact


def _to_builtin(value: Any) -> Any:
    """Converts the pandas and numpy values that msgspec doesn't know."""
    if isinstance(value, Infinite):
        return msgspec.Raw(INFINITY if value > 0 else f"-{INFINITY}")
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"JSON can't hold a {type(value).__name__}")


_EXACT = msgspec.json.Decoder(float_hook=exact_number)
# Keeps each fraction as its original text, so 1.10 doesn't become 1.1.
_VERBATIM = msgspec.json.Decoder(float_hook=msgspec.Raw)
_TEXTS = msgspec.json.Decoder(msgspec.Raw)
_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=_to_builtin)

# The package's one JSON encoder. A Decimal is written as a number, with all its digits. A value
# that JSON can't hold raises TypeError.
encode = _ENCODER.encode
encode_lines = _ENCODER.encode_lines


def exact_values(lines: Text) -> list[Any]:
    """Decodes JSON texts that are separated by white space."""
    return _decode_lines(_EXACT, lines)


def verbatim_values(texts: Iterable[Text]) -> list[Any]:
    """Values that `encode` writes back with the original digits of every number."""
    return _decode_lines(_VERBATIM, b"\n".join(texts))


def split_texts(lines: Text) -> list[Text]:
    """Separates JSON texts that have white space between them."""
    return _decode_lines(_TEXTS, lines)


@contextlib.contextmanager
def paused_gc() -> Iterator[None]:
    """Making many lists sets off one full collection after another, and none finds garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def too_deep() -> ParseError:
    return ParseError(f"The content is nested more than {MAX_DEPTH} deep.")


def check_depth(value: Any, depth: int = 0) -> None:
    """`depth` is the number of containers around `value`."""
    level = [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise too_deep()
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]


def _decode_lines(decoder: msgspec.json.Decoder[Any], lines: Text) -> list[Any]:
    try:
        return decoder.decode_lines(lines)
    except msgspec.DecodeError as problem:
        raise ParseError(f"A JSON value can't be read: {problem}.") from None
    except RecursionError:
        raise too_deep() from None
