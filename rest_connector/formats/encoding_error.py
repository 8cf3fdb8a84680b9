"""The error for text that isn't in its declared encoding, with guesses for the user to judge."""

import codecs
import contextlib
import re
from collections.abc import Callable
from itertools import islice

from rest_connector.errors import ParseError, setting
from rest_connector.messages import listed, printable
from rest_connector.secrets.redact import MASK

_MOST_CANDIDATES = 8
_MOST_LINES = 200
_LONGEST_LINE = 80
_PIECE = re.compile(r'[^ \t,;"<>]*[ \t,;"<>]?')
# Only letters and what isn't ASCII, so that a server's text can't pose as a part of the hint.
_TELLING_WORD = re.compile(r"[A-Za-z]{0,10}[^\0-\x7f][^\0-@\[-`{-\x7f]{0,10}")
_PLAIN_WORD = re.compile(r"[A-Za-z]{2,20}")


class EncodingError(ParseError):
    """`candidates` are guesses from `sample`, the bytes around the fault.

    Once the error is redacted, `lines` has one and the same line as each candidate reads it.
    """

    def __init__(self, detail: str = "", sample: bytes = b"") -> None:
        self.candidates = _candidates(sample) if sample else []
        self._sample = sample
        self.lines: dict[str, str] = {}
        super().__init__(detail, hint=_hint(self._readings()), kind="response_encoding")

    def redact(self, mask: Callable[[str], str]) -> None:
        """Takes the hint's words anew from masked text, since a word may be part of a secret."""
        if self._sample:
            readings = self._readings()
            masked = {name: mask(text) for name, text in readings.items()}
            # Only the right encoding shows such a secret to the mask. The others would garble it.
            if any(_beyond_ascii(masked[n]) != _beyond_ascii(readings[n]) for n in readings):
                masked = dict.fromkeys(readings, "")
            self.hint_template, self._sample = _hint(masked), b""
            self.lines = _telling_lines(masked)
        self.lines = {name: mask(line) for name, line in self.lines.items()}
        super().redact(mask)

    def _readings(self) -> dict[str, str]:
        return {n: self._sample.decode(n, "replace").replace("\0", "") for n in self.candidates}


def _candidates(sample: bytes) -> list[str]:
    import charset_normalizer

    names = [codecs.lookup(match.encoding).name for match in charset_normalizer.from_bytes(sample)]
    # The commonest by far, and a short text seldom tells it from its neighbours.
    with contextlib.suppress(UnicodeError):
        if "\0" not in sample.decode("cp1252"):
            names.insert(0, "cp1252")
    usual = (re.sub(r"^cp(?=125\d$)", "windows-", name) for name in names)
    return list(dict.fromkeys(usual))[:_MOST_CANDIDATES]


def _hint(readings: dict[str, str]) -> str:
    hint = "Set `response_encoding` to the text's encoding."
    guesses = []
    for name, text in readings.items():
        word = _telling_word(text, list(readings.values()))
        guesses.append(setting("response_encoding", name) + (word and f' (reads "{word}")'))
    return f"{hint} It may be {listed(guesses)}." if guesses else hint


def _telling_word(text: str, readings: list[str]) -> str:
    """The first word that the fewest other encodings read alike."""
    pattern = _PLAIN_WORD if text.isascii() else _TELLING_WORD
    words = (found[0] for found in islice(pattern.finditer(text), 50))
    return printable(min(words, key=lambda word: sum(word in r for r in readings), default=""))


def _telling_lines(readings: dict[str, str]) -> dict[str, str]:
    """The first line that the most encodings read differently."""
    # An encoding that shows the mask fewer secrets has garbled one, which doesn't hide it.
    most = max((text.count(MASK) for text in readings.values()), default=0)
    split = {n: t.split("\n") if t.count(MASK) == most else [""] for n, t in readings.items()}

    def lines_at(place: int) -> dict[str, str]:
        return {name: _excerpt(lines[min(place, len(lines) - 1)]) for name, lines in split.items()}

    odd = {n for lines in split.values() for n, line in enumerate(lines) if not line.isascii()}
    options = map(lines_at, sorted(odd)[:_MOST_LINES] or [0])
    return max(options, key=lambda lines: len(set(lines.values())))


def _excerpt(line: str) -> str:
    """Of a long line, whole words from the first that isn't ASCII, so that no value is split."""
    if len(line := line.strip()) <= _LONGEST_LINE:
        return printable(line)
    pieces = _PIECE.findall(line)
    start = next((at for at, piece in enumerate(pieces) if not piece.isascii()), 0)
    text = "..." if start else ""
    for piece in pieces[start:]:
        if len(text) >= _LONGEST_LINE:
            return printable(f"{text}...")
        text += piece
    return printable(text)


def _beyond_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
