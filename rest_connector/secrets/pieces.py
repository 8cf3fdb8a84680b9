"""Finds pieces of known secrets, which are left where a server or a library cuts a text short."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

# A shorter piece occurs in ordinary text by chance, and so does a longer one made of words.
_SHORTEST = 8
_SHORTEST_OF_WORDS = 16
_WORDS = re.compile(r"[\W_]*+(?:(?>[A-Za-z][a-z]*+(?![A-Z\d])|[A-Z]++|\d++)(?:[\W_]++|\Z))*+")


def reads_as_words(text: str) -> bool:
    """True of `production-2024`, and false of `x7Kp2mQv`."""
    return _WORDS.fullmatch(text) is not None


class Pieces:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form
            for secret in secrets
            for form in (
                secret,
                json.dumps(secret)[1:-1],
                quote(secret, safe="", errors="surrogatepass"),
            )
        }
        self._shortest = {
            form[at : at + _SHORTEST] for form in forms for at in range(len(form) - _SHORTEST + 1)
        }

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        """In order, and without overlaps."""
        if not self._shortest:
            return
        spans: list[list[int]] = []
        for at in range(len(text) - _SHORTEST + 1):
            if text[at : at + _SHORTEST] in self._shortest:
                if not spans or at > spans[-1][1]:
                    spans.append([at, at])
                spans[-1][1] = at + _SHORTEST
        for start, end in spans:
            if end - start >= _SHORTEST_OF_WORDS or not reads_as_words(text[start:end]):
                yield start, end
