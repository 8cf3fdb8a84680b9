"""The one place that masks secrets: by their value in any usual encoding, and by their name."""

import base64
import contextlib
import functools
import html
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import unquote_plus

from rest_connector.errors import RestConnectorError

MASK = "***"

_SENSITIVE_NAME = re.compile(
    r"key|token|secret|pass|auth|signature|cookie|credential|assertion|pwd|^sig$|^appid$", re.I
)
# Sensitive-looking names whose values are ordinary data, or positions in a list.
_HARMLESS_PART = re.compile(
    r"author(?!i[sz])|keywords?|passenger|passed|bypass|compass|(?:mon|tur|hoc)key"
    r"|(?:sort|order|group|partition|primary|foreign|project|issue|row|start|end|after|last|max"
    r"|idempotency)[\W_]?(?:by[\W_]?)?keys?"
    r"|(?:page|paging|pagination|next|continuation|resumption|skip|sync|delta|cursor|max)"
    r"[\W_]?tokens?|(?:key|token|auth)[\W_]?(?:type|field|name|method|mode)",
    re.I,
)
# Names that nothing but a credential has, so that even a short or passing value is a secret.
_SURE_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|pwd|secret|api[\W_]?key|(?:access|auth|api)[\W_]?token)$", re.I
)
_NO_VALUE = ("true", "false", "null", "none")
_PARAMETER = re.compile(r"(?<=[?&])([\w.%$\[\]-]{1,100})=([^&\s\"<>#]*[^&\s\"<>#.,:;)'\\])")
_JSON_MEMBER = re.compile(r'"([\w.-]{1,100})"\s*:\s*"((?:[^"\\]|\\.){8,}+)"')
_XML_ELEMENT = re.compile(r"<([\w.:-]{1,100})(?:\s[^<>]{0,300})?>([^<]{8,}+)</")
_USER_INFO = re.compile(r"(?<=://)[^/\s?#]{1,500}@")
_FILE_NAME = re.compile(r"\.[a-z][a-z0-9]{1,6}$")
_SCHEME_WORD = re.compile(r"[A-Za-z-]+ +(\S{6,})")
_ESCAPED = {" ": r"\+", "\n": r"\\n", "\r": r"\\r", "\t": r"\\t", "'": "&apos;"}

# Shorter values occur in ordinary text by chance, so they count only where they stand alone.
_DISTINCT = 8

# What sign-in obtains or signs, and what single requests carry, keeps coming, so only the latest
# are kept. A request's value is masked but is no known secret, since it may be a page token,
# unless its name leaves no doubt.
Source = Literal["settings", "sign-in", "sure", "request"]
_MOST_KEPT: dict[Source, int] = {"settings": 100_000, "sign-in": 1000, "sure": 300, "request": 300}


def is_sensitive(name: str) -> bool:
    """Whether a header or parameter of this name is likely to hold a credential."""
    return _SENSITIVE_NAME.search(name) is not None


@functools.lru_cache(maxsize=1024)
def names_credential(name: str) -> bool:
    """`is_sensitive`, less names such as author, sort_key and pageToken."""
    return is_sensitive(_HARMLESS_PART.sub("", name))


def named_values(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in nested mappings and lists, with the key that it stands under."""
    if isinstance(data, Mapping):
        for key, item in data.items():
            yield from named_values(item, str(key))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from named_values(item, name)
    elif isinstance(data, str) and name:
        yield name, data
    elif isinstance(data, str):
        for pattern in (_JSON_MEMBER, _XML_ELEMENT):
            yield from pattern.findall(data)
        yield from re.findall(r"(?:^|&)\s*([\w.-]+)\s*=\s*([^&\n]+)", data, re.M)


class Redactor:
    """Knows one connection's secrets. `names` are its own credential headers and parameters."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = {name.lower() for name in names}
        self._lock = threading.RLock()
        self._known: dict[Source, dict[str, _Secret]] = {source: {} for source in _MOST_KEPT}
        self._file_names: set[str] = set()

    def add(self, secret: str | None, source: Source = "settings") -> None:
        secret = (secret or "").strip()
        source = "request" if secret in self._file_names else source
        if len(secret) < 3 or secret in self._known["settings"] or secret in self._known[source]:
            return
        forms = [secret]
        if len(secret) >= _DISTINCT and source != "request":
            forms.append(base64.b64encode(_utf8(secret)).decode().rstrip("="))
        if "\n" in secret:
            forms += [line.strip() for line in secret.splitlines() if len(line) >= 40]
        with self._lock:
            known = self._known[source]
            known.update((form, _Secret(form)) for form in forms)
            while len(known) > _MOST_KEPT[source]:
                del known[next(iter(known))]

    def add_named(
        self, pairs: Iterable[tuple[str, str | None]], source: Source = "settings"
    ) -> None:
        """Remembers the values of those headers or parameters that are named like credentials."""
        for name, value in pairs:
            if not value or "{{" in value or not self._is_credential(name):
                continue
            if _SURE_NAME.search(name) and len(value) >= 4 and value.lower() not in _NO_VALUE:
                self.add(value, "sure" if source == "request" else source)
            for part in _parts_of(name, value):
                if len(part) >= (_DISTINCT if part.isalpha() else 6):
                    # A plain `key` is as often the name of a stored file.
                    if source != "request" and name.lower() == "key" and _FILE_NAME.search(part):
                        self._file_names.add(part)
                    self.add(part, source)

    def text(self, text: str) -> str:
        for secret in sorted(self._secrets(*_MOST_KEPT), key=lambda secret: -len(secret.value)):
            text = secret.masked(text)
        text = _USER_INFO.sub(f"{MASK}@", text)
        text = _PARAMETER.sub(lambda m: _hidden(m, self._is_sensitive(m[1])), text)
        for pattern in (_JSON_MEMBER, _XML_ELEMENT):
            text = pattern.sub(lambda m: _hidden(m, self._is_credential(m[1])), text)
        return text

    def url(self, url: str) -> str:
        head, mark, query = url.partition("?")
        parts = (part.partition("=") for part in query.split("&"))
        shown = (n + s + (MASK if v and self._is_sensitive(n) else v) for n, s, v in parts)
        return self.text(head + mark + "&".join(shown))

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: MASK if value and self._is_sensitive(name) else self.text(value)
            for name, value in headers.items()
        }

    def holds_secret(self, text: str) -> bool:
        """Whether a known secret is in the text. Names don't count, so page tokens pass."""
        return any(secret.is_in(text) for secret in self._secrets("settings", "sign-in", "sure"))

    def scrub(self, error: BaseException) -> None:
        """Masks an exception and its causes in place, and drops a cause that can't be masked."""
        pending, seen = [error], {id(error)}
        while pending:
            current = pending.pop()
            self._scrub_one(current)
            for link in ("__cause__", "__context__"):
                cause = getattr(current, link)
                if cause is None or id(cause) in seen:
                    continue
                self._scrub_one(cause)
                if self.holds_secret(f"{cause} {cause!r}"):
                    setattr(current, link, None)
                else:
                    seen.add(id(cause))
                    pending.append(cause)

    def _secrets(self, *sources: Source) -> list["_Secret"]:
        with self._lock:
            return [secret for source in sources for secret in self._known[source].values()]

    def _scrub_one(self, error: BaseException) -> None:
        if isinstance(error, RestConnectorError):
            error.redact(self.text)
        error.args = tuple(self.text(a) if isinstance(a, str) else a for a in error.args)
        facts = vars(error)
        if "__notes__" in facts:
            facts["__notes__"] = [self.text(note) for note in facts["__notes__"]]

    def _is_sensitive(self, name: str) -> bool:
        name = unquote_plus(name)
        return name.lower() in self._names or is_sensitive(name)

    def _is_credential(self, name: str) -> bool:
        return name.lower() in self._names or names_credential(name)


class _Secret:
    def __init__(self, value: str) -> None:
        self.value = value
        self._distinct = len(value) >= _DISTINCT
        # No encoding alters letters and digits, so most texts are ruled out without a pattern.
        self._anchor: str = max(re.findall("[A-Za-z0-9]+", value), key=len, default="")

    def masked(self, text: str) -> str:
        return self._anywhere.sub(MASK, text) if self._anchor in text else text

    def is_in(self, text: str) -> bool:
        if self._anchor not in text:
            return False
        return (self._anywhere if self._distinct else self._as_value).search(text) is not None

    @functools.cached_property
    def _anywhere(self) -> re.Pattern[str]:
        wordlike = self.value.isalpha() and self.value.islower() and len(self.value) <= 12
        if self._distinct and not wordlike:
            return re.compile(self._spellings)
        return re.compile(rf"(?:(?<!\w)|(?<=%[0-9A-F]{{2}})){self._spellings}(?!\w)")

    @functools.cached_property
    def _as_value(self) -> re.Pattern[str]:
        return re.compile(rf'(?:^|(?<=[=">])){self._spellings}(?=$|[&"<])')

    @property
    def _spellings(self) -> str:
        return "".join(map(_spellings_of, self.value))


def _parts_of(name: str, value: str) -> list[str]:
    """The pieces of a header's or parameter's value that a server may echo by themselves."""
    if after_scheme := _SCHEME_WORD.fullmatch(value):
        parts = [after_scheme[1]]
        if value.lower().startswith("basic "):
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(parts[0]).decode().partition(":")
                parts.append(password or user)
        return parts
    crumbs = value.split(";") if name.lower() == "cookie" else []
    return [value, *(crumb.partition("=")[2] for crumb in crumbs)]


def _spellings_of(character: str) -> str:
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
    written = {html.escape(character), _utf8(character).decode("latin-1")} - {character}
    choices = [f"(?i:{'|'.join(coded)})", *map(re.escape, written)]
    if character in _ESCAPED:
        choices.append(_ESCAPED[character])
    return rf"\\{{0,3}}(?:{'|'.join(choices)}|{re.escape(character)})"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _hidden(found: re.Match[str], hide: bool) -> str:
    if not hide:
        return found[0]
    whole = found.string
    return whole[found.start() : found.start(2)] + MASK + whole[found.end(2) : found.end()]
