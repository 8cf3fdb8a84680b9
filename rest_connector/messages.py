"""Wording that messages share."""

import difflib
import re
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing when none is close."""
    # The names may be a server's, and in a hint a backtick would mark a setting.
    matches = difflib.get_close_matches(name, [one for one in known if "`" not in one], n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], last: str = "or", most: int = 12) -> str:
    """`a, b or c`, cut short after `most` names."""
    words = list(names)
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def install_hint(extra: str) -> str:
    """Never by name, since that is another project's on PyPI."""
    return f'In a clone, run pip install ".[{extra}]".'


def shortened(text: str, most: int) -> str:
    """For text that isn't masked yet. It cuts between words, so as to leave no part of a secret."""
    if len(text) <= most:
        return text
    whole_words = re.match(r".*\s", text[: most + 1], re.S)
    return f"{whole_words[0] if whole_words else ''}..."


def printable(text: str) -> str:
    """Escapes control characters, so that a server's text can't drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
