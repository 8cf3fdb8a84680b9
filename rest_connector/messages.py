"""Wording that messages share."""

import difflib
import re
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing when none is close."""
    matches = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], last: str = "or", most: int = 12) -> str:
    """`a, b or c`, cut short after `most` names."""
    words = list(names)
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def printable(text: str) -> str:
    """Spells out control characters, so that a server's text can't drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


_MEND = re.compile(
    r"(Check|Set|Raise|Give|If|Leave|Use|Pass|Make|Fix|Try|For|Ask|Export|Did you|It points|"
    r"It looks like|A login page|The account may|The server may|Credentials go)\b"
)


_BEGAN = "\nThe answer began: "


def parted(error: Exception) -> tuple[str, str]:
    """What happened, and the closing sentences that say what would fix it."""
    message, mark, began = str(error).partition(_BEGAN)
    sentences = re.split(r"(?<=[.?]) ", message)
    cut = len(sentences)
    while cut > 1 and _MEND.match(sentences[cut - 1]):
        cut -= 1
    return " ".join(sentences[:cut]) + mark + began, " ".join(sentences[cut:])
