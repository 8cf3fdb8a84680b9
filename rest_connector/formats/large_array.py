"""Opens a large JSON document, and leaves its largest array in the file.

One pass finds the array, cuts it into spans of whole items, and checks and counts each span. What
stands around the array is parsed as usual. The spans are read again when their items are wanted.
"""

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from rest_connector.exact_json import MAX_DEPTH, Text
from rest_connector.formats.encoding import BLOCK, size_of
from rest_connector.formats.loose_json import with_valid_numbers
from rest_connector.paths import json_path

# The end of a block, in which a cut is guessed.
_TAIL = 16 * 1024
# No string holds a raw line break, so this parses only where a value stands.
_PLACEHOLDER = b"[\r\t\n\t]"
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


class _Span(NamedTuple):
    """Items in a row. A comma or a bracket of their array stands on each side of them."""

    start: int
    stop: int
    items: int
    has_only_arrays: bool


class LargeArray(list[Any]):
    """Gives its length, any item and all items in turn, as a list in a `json_path` tree does.

    C code such as `encode` sees only the first items. These are longer than the rest of the
    document, so that the array still is the largest when lists are compared by their text.
    """

    def __init__(self, file: IO[bytes], spans: list[_Span], envelope_size: int) -> None:
        self._file, self._spans = file, spans
        self._starts = [0, *itertools.accumulate(span.items for span in spans)]
        self._cached: tuple[int, list[Text]] = (-1, [])
        self.has_only_arrays = all(span.has_only_arrays for span in spans)
        for piece in self.pieces():
            self.extend(piece)
            if (envelope_size := envelope_size - sum(map(len, piece))) < 0:
                break

    def pieces(self) -> Iterator[list[Text]]:
        return map(self._piece, range(len(self._spans)))

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Text]:
        return itertools.chain.from_iterable(self.pieces())

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[n] for n in place]
        if place < super().__len__():
            return super().__getitem__(place)
        number = bisect.bisect(self._starts, place) - 1
        return self._piece(number)[place - self._starts[number]]

    def __setitem__(self, index: Any, value: Any) -> None:
        """An item that a path has parsed isn't kept."""

    def _piece(self, number: int) -> list[Text]:
        if self._cached[0] != number:
            span = self._spans[number]
            self._cached = number, _items(_read(self._file, span.start, span.stop - span.start))
        return self._cached[1]


def open_large(file: IO[bytes]) -> tuple[Any, LargeArray] | None:
    """The document's tree, and the array in it.

    None if no array fills half of the document, or if the JSON is broken. Parsing it whole then
    gives the tree, or says what is wrong and where.
    """
    size = size_of(file)
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        spans = max(_long_arrays(file), key=_length, default=None)
        if spans is None or _length(spans) < size / 2:
            return None
        start, stop = spans[0].start - 1, spans[-1].stop + 1
        before, after = _read(file, 0, start), _read(file, stop, size - stop)
        envelope = with_valid_numbers(before + _PLACEHOLDER + after)
        holder = [msgspec.json.decode(envelope, type=msgspec.Raw)]
        array = LargeArray(file, spans, len(envelope))
        if envelope.count(_PLACEHOLDER) == 1 and _put(array, holder):
            return json_path.child(holder, 0), array
    return None


def _put(array: LargeArray, node: Any) -> bool:
    """Puts the array in the placeholder's place. A later key of the same name leaves it none."""
    for key in node if isinstance(node, dict) else range(len(node)):
        if (text := bytes(node[key])) == _PLACEHOLDER:
            node[key] = array
            return True
        if _PLACEHOLDER in text:
            return _put(array, json_path.child(node, key))
    return False


def _long_arrays(file: IO[bytes]) -> Iterator[list[_Span]]:
    """The outermost arrays that are longer than a block, and have three items in their first.

    One with fewer may only wrap the records, as in [{paging fields}, [records]].
    """
    at, size = 0, BLOCK
    while len(block := _read(file, at, size)) == size:
        places, marks, depths = _structure(block)
        if not len(places):
            size *= 2
            continue
        if depths.max() > MAX_DEPTH:
            return
        stays_open = depths == np.minimum.accumulate(depths[::-1])[::-1]
        arrays = places[stays_open & (marks == ord("["))].tolist()
        if arrays[:1] == [0] and np.count_nonzero((marks == ord(",")) & (depths == 1)) > 1:
            yield (spans := _spans(file, at + 1))
            at += _length(spans) + 2
        else:
            at += next(filter(None, arrays), int(places[-1]) + 1)
        size = BLOCK


def _spans(file: IO[bytes], start: int) -> list[_Span]:
    """Those of the array whose first item is at `start`."""
    spans, size = [], BLOCK
    while True:
        block = _read(file, start, size)
        if not (found := _guessed_cut(block) or _exact_cut(block)):
            if len(block) < size:
                raise msgspec.DecodeError("The array isn't closed.")
            size *= 2
            continue
        cut, items = found
        has_only_arrays = all(json_path.opener(item) == b"[" for item in items)
        spans.append(_Span(start, start + cut, len(items), has_only_arrays))
        start, size = start + cut + 1, BLOCK
        if block[cut] == ord("]"):
            break
        if block[cut] == ord("}"):
            raise msgspec.DecodeError("A brace closes the array.")
    # Paging compares the rows of a page's last piece, so that must not be just a few.
    last = spans[-2:]
    count, has_only_arrays = sum(s.items for s in last), all(s.has_only_arrays for s in last)
    return [*spans[:-2], _Span(last[0].start, last[-1].stop, count, has_only_arrays)]


def _exact_cut(block: bytes) -> tuple[int, list[Text]] | None:
    """The array's end or else its last comma in a block that starts at an item, and the items."""
    places, marks, depths = _structure(block)
    ends, commas = places[depths < 0], places[(marks == ord(",")) & (depths == 0)]
    if not len(ends) and not len(commas):
        return None
    cut = int(ends[0] if len(ends) else commas[-1])
    return cut, _items(memoryview(block)[:cut])


def _guessed_cut(block: bytes) -> tuple[int, list[Text]] | None:
    """As `_exact_cut`, from the block's end alone. Only a right guess leaves items that parse."""
    start = block.find(b'":', -_TAIL) + 1  # This is hardly ever inside a string.
    places, marks, depths = _structure(block[start:] if start else b"")
    if (is_comma := marks == ord(",")).any():
        cut = start + int(places[is_comma & (depths == depths[is_comma].min())][-1])
        with contextlib.suppress(msgspec.DecodeError):
            return cut, _items(memoryview(block)[:cut])
    return None


def _structure(block: bytes) -> tuple[Any, Any, Any]:
    """The brackets and commas outside strings: their places, bytes, and the depth after each."""
    if b"\\" in block:
        block = block.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    octets = np.frombuffer(block, np.uint8)
    as_braces = octets | 0x20
    is_bracket = (as_braces == ord("{")) | (as_braces == ord("}"))
    in_string = np.logical_xor.accumulate(octets == ord('"'))
    places = np.flatnonzero((is_bracket | (octets == ord(","))) & ~in_string)
    marks = octets[places]
    return places, marks, np.cumsum(_STEPS[marks], dtype=np.int32)


def _items(span: bytes | memoryview) -> list[Text]:
    text = b"".join((b"[", span, b"]"))
    try:
        items: list[Text] = json_path.open_text(text)
    except msgspec.DecodeError:
        items = json_path.open_text(with_valid_numbers(text))
    if not items:
        raise msgspec.DecodeError("A comma has no item beside it.")
    return items


def _length(spans: list[_Span]) -> int:
    return spans[-1].stop - spans[0].start


def _read(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)
