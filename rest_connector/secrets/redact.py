"""Masks secrets: known values in any usual encoding, their pieces, and what `detect` recognises.

A `Redactor` remembers values, since a server may echo one without its name. A value's source
decides whether it is masked, and whether it is known, which means that `holds_secret` reports it.
A known secret is kept out of redirects and stored state, so a page token must never be one.

| Source   | Holds                                                        | Masked | Known |
|----------|--------------------------------------------------------------|--------|-------|
| settings | The connection's secrets                                     | yes    | yes   |
| auth     | Tokens and signatures that authentication obtains            | yes    | yes   |
| certain  | A request's values under names such as `password`            | yes    | yes   |
| request  | A request's other credentials                                | yes    | no    |
| detected | Settings that `detect` takes for credentials, `format_1` not | yes    | no    |
| format 1 | Settings that `format_1` takes for credentials, `detect` not | no     | yes   |

The last two exist because the digests in sync state leave out the known secrets.
"""

import base64
import contextlib
import functools
import html
import re
import threading
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal
from urllib.parse import unquote_plus

from rest_connector.errors import RestConnectorError
from rest_connector.secrets import format_1
from rest_connector.secrets.detect import Purpose, credentials_in, holds_credential, is_certain_name
from rest_connector.secrets.pieces import Pieces, reads_as_words

MASK = "***"

_NO_VALUE = ("true", "false", "null", "none")
_FILE_NAME = re.compile(r"\.[a-z][a-z0-9]{1,6}$")
_SCHEME_WORD = re.compile(r"[A-Za-z-]+ +(\S{6,})")
_ESCAPED = {" ": r"\+", "\n": r"\\n", "\r": r"\\r", "\t": r"\\t", "'": "&apos;"}

# Shorter values occur in ordinary text by chance, so they count only where they stand alone.
_DISTINCT = 8

Source = Literal["settings", "auth", "certain", "request", "detected", "format 1"]
_MASKED: tuple[Source, ...] = ("settings", "auth", "certain", "request", "detected")
_KNOWN: tuple[Source, ...] = ("settings", "auth", "certain", "format 1")
# These sources keep bringing new values, so only the latest are kept.
_MOST_KEPT = {"auth": 1000, "certain": 300, "request": 300}
# Pieces are looked for only of this many of each source's latest values.
_MOST_IN_PIECES = 60


class Redactor:
    """Knows one connection's secrets. `names` are its own credential headers and parameters.

    It also masks and knows whatever its `parent` does, now or later, and adds nothing to that.
    """

    parent: "Redactor | None" = None

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = {name.lower() for name in names}
        self._lock = threading.RLock()
        self._values: dict[Source, dict[str, _Secret]] = {s: {} for s in _MASKED + _KNOWN}
        self._file_names: set[str] = set()
        self._pieces: tuple[list[str], Pieces] = [], Pieces([])

    def add(self, secret: str | None, source: Source = "settings") -> None:
        secret = (secret or "").strip()
        source = "request" if secret in self._file_names else source
        if len(secret) < 3 or secret in self._values["settings"] or secret in self._values[source]:
            return
        forms = [secret]
        if len(secret) >= _DISTINCT and source != "request":
            forms.append(base64.b64encode(_utf8(secret)).decode().rstrip("="))
        if "\n" in secret:
            forms += [line.strip() for line in secret.splitlines() if len(line) >= 40]
        with self._lock:
            kept = self._values[source]
            kept.update((form, _Secret(form)) for form in forms)
            while len(kept) > _MOST_KEPT.get(source, 100_000):
                del kept[next(iter(kept))]

    def add_named(
        self, pairs: Iterable[tuple[str, str | None]], source: Source = "settings"
    ) -> None:
        """Remembers the credentials among headers or parameters. A body's text has no name."""
        for name, value in pairs:
            if value and name:
                self._add_pair(name, value, source)
            elif value:
                self.add_named(format_1.pairs_in(value), source)
                for found in credentials_in(value):
                    part = value[found.start : found.end]
                    if not found.whole_json and self.hides(found.name, part):
                        self._add_parts(found.name, part, _mask_only(source))

    def text(self, text: str, purpose: Purpose = Purpose.MESSAGE) -> str:
        text = self._mask_values(text, _MASKED)
        found = credentials_in(text, purpose=purpose, own_names=self._names)
        # Pieces come last: another token that starts alike must keep its shape until it is found.
        return self._mask_pieces(_mask_spans(text, ((one.start, one.end) for one in found)))

    def text_for_digest(self, text: str) -> str:
        """`text` as format 1 masks it."""
        return format_1.mask_by_name(self._mask_values(text, (*_KNOWN, "request")), self._names)

    def url(self, url: str) -> str:
        head, separator, query = url.partition("?")
        parts = (part.partition("=") for part in query.split("&"))
        shown = (
            name + equals + (MASK if self.hides(unquote_plus(name), unquote_plus(value)) else value)
            for name, equals, value in parts
        )
        return self.text(head + separator + "&".join(shown))

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {n: MASK if self.hides(n, v) else self.text(v) for n, v in headers.items()}

    def hides(self, name: str, value: str) -> bool:
        """Whether the value of this header or parameter is masked as a whole."""
        is_own = bool(value) and name.lower() in self._names
        return is_own or holds_credential(name, value, Purpose.MESSAGE)

    def holds_secret(self, text: str) -> bool:
        """Whether a known secret is in the text. Names don't count, so page tokens pass."""
        return any(secret.is_in(text) for secret in self._secrets(_KNOWN))

    def scrub(self, error: BaseException) -> None:
        """Masks an exception and its causes in place, and drops a cause that can't be masked."""
        pending, visited = [error], {id(error)}
        while pending:
            current = pending.pop()
            self._scrub_one(current)
            for link in ("__cause__", "__context__"):
                cause = getattr(current, link)
                if cause is None or id(cause) in visited:
                    continue
                self._scrub_one(cause)
                shown = f"{cause} {cause!r}"
                if self.holds_secret(shown) or self._mask_pieces(shown) != shown:
                    setattr(current, link, None)
                else:
                    visited.add(id(cause))
                    pending.append(cause)

    def _add_pair(self, name: str, value: str, source: Source) -> None:
        if "{{" in value:
            return
        is_hidden = self.hides(name, value)
        if not (name.lower() in self._names or format_1.names_credential(name)):
            if is_hidden:
                self._add_parts(name, value, _mask_only(source))
        elif is_hidden or source != "request":
            source = source if is_hidden else "format 1"
            if is_certain_name(name) and len(value) >= 4 and value.lower() not in _NO_VALUE:
                self.add(value, "certain" if source == "request" else source)
            self._add_parts(name, value, source)

    def _add_parts(self, name: str, value: str, source: Source) -> None:
        for part in _parts_of(name, value):
            if len(part) >= (_DISTINCT if part.isalpha() else 6):
                # A plain `key` is as often the name of a stored file.
                if source in _KNOWN and name.lower() == "key" and _FILE_NAME.search(part):
                    self._file_names.add(part)
                self.add(part, source)

    def _mask_values(self, text: str, sources: Iterable[Source]) -> str:
        for secret in sorted(self._secrets(sources), key=lambda secret: -len(secret.value)):
            text = secret.mask(text)
        return text

    def _mask_pieces(self, text: str) -> str:
        values, (indexed, pieces) = self._latest_values(), self._pieces
        if values != indexed:
            pieces = Pieces(values)
            self._pieces = values, pieces
        return _mask_spans(text, pieces.spans_in(text))

    def _latest_values(self) -> list[str]:
        """A request's value that is made of words is often a path, whose parts are no secret."""
        with self._lock:
            own = [
                value
                for source in _MASKED
                for value in islice(
                    reversed(self._values[source]),
                    _MOST_IN_PIECES if source in _MOST_KEPT else None,
                )
                if source != "request" or not reads_as_words(value)
            ]
        return own + self.parent._latest_values() if self.parent else own

    def _secrets(self, sources: Iterable[Source]) -> list["_Secret"]:
        with self._lock:
            own = [secret for source in sources for secret in self._values[source].values()]
        return own + self.parent._secrets(sources) if self.parent else own

    def _scrub_one(self, error: BaseException) -> None:
        if isinstance(error, RestConnectorError):
            error.redact(self.text)
        error.args = tuple(self.text(a) if isinstance(a, str) else a for a in error.args)
        if hasattr(error, "__notes__"):
            error.__notes__ = [self.text(note) for note in error.__notes__]


class _Secret:
    def __init__(self, value: str) -> None:
        self.value = value
        self._distinct = len(value) >= _DISTINCT
        # No encoding alters letters and digits, so most texts are ruled out without a pattern.
        self._anchor: str = max(re.findall("[A-Za-z0-9]+", value), key=len, default="")

    def mask(self, text: str) -> str:
        return self._anywhere.sub(MASK, text) if self._anchor in text else text

    def is_in(self, text: str) -> bool:
        if self._anchor not in text:
            return False
        return (self._anywhere if self._distinct else self._as_value).search(text) is not None

    @functools.cached_property
    def _anywhere(self) -> re.Pattern[str]:
        wordlike = self.value.isalpha() and self.value.islower() and len(self.value) <= 12
        if self._distinct and not wordlike:
            return re.compile(self._encodings)
        return re.compile(rf"(?:(?<!\w)|(?<=%[0-9A-F]{{2}})){self._encodings}(?!\w)")

    @functools.cached_property
    def _as_value(self) -> re.Pattern[str]:
        return re.compile(rf'(?:^|(?<=[=">])){self._encodings}(?=$|[&"<])')

    @property
    def _encodings(self) -> str:
        return "".join(map(_encodings_of, self.value))


def _mask_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts: list[str] = []
    at = 0
    for start, end in spans:
        parts += text[at:start], MASK
        at = end
    return "".join(parts) + text[at:]


def _mask_only(source: Source) -> Source:
    """The source for a value that is to be masked without becoming known."""
    return "detected" if source == "settings" else "request"


def _parts_of(name: str, value: str) -> list[str]:
    """The pieces of a header's or parameter's value that a server may echo by themselves."""
    if after_scheme := _SCHEME_WORD.fullmatch(value):
        parts = [after_scheme[1]]
        if value.lower().startswith("basic "):
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(parts[0]).decode().partition(":")
                parts.append(password or user)
        return parts
    cookies = value.split(";") if name.lower() == "cookie" else []
    return [value, *(cookie.partition("=")[2] for cookie in cookies)]


def _encodings_of(character: str) -> str:
    """A pattern for one character: as it is, percent-encoded, or escaped for JSON or HTML."""
    if character.isascii() and character.isalnum():
        return character
    if character == "\\":
        return r"(?:\\{1,4}|(?i:%(?:25)?5c))"
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    coded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in _utf8(character)),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(rf"\\x{byte:02x}" for byte in _utf8(character)),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
    ]
    garbled = (_utf8(character).decode(name, "replace") for name in ("latin-1", "cp1252"))
    written = {html.escape(character), *garbled} - {character}
    choices = [f"(?i:{'|'.join(coded)})", *map(re.escape, written)]
    if character in _ESCAPED:
        choices.append(_ESCAPED[character])
    return rf"\\{{0,3}}(?:{'|'.join(choices)}|{re.escape(character)})"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
