"""A request, its response, and why none came. No repr shows them: they can hold secrets."""

import codecs
import enum
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

_SMALL = 64 * 1024


@dataclass(frozen=True, repr=False)
class HttpRequest:
    """`url` is already encoded, and goes on the wire unchanged.

    `read` chooses the rules for retries and redirects; with `poll`, a read also waits out a 202.
    `idempotent` overrides the setting of that name. A successful body goes to `sink`, if there is
    one, with no limit on its size. `on_bytes` gets the bytes so far, and the total if known.
    If it `has_rows`, a 2xx may have stored some of them, so the caller decides what goes again.
    A read that may create records is sent `once`: again only where a write would be.

    NTLM authenticates a connection, not a request. So requests with the same `pool_key` have one
    connection to themselves, and `in_handshake` marks one that needs that of the request before.
    """

    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | Path | None = None
    read: bool = True
    idempotent: bool | None = None
    sink: IO[bytes] | None = None
    on_bytes: Callable[[int, int | None], None] | None = None
    poll: bool = True
    pool_key: Hashable = None
    in_handshake: bool = False
    has_rows: bool = False
    hedge: bool = True
    once: bool = False


class Headers(Mapping[str, str]):
    """Names match in any case. The values of a repeated header are joined with commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._entries: dict[str, tuple[str, str]] = {}
        self._pairs = list(pairs)
        for name, value in self._pairs:
            value = " ".join(value.split()) if "\n" in value else value.strip(" \t")
            earlier = self._entries.get(key := name.lower())
            if earlier and earlier[1] != value:
                value = f"{earlier[1]}, {value}"
            self._entries[key] = name, value

    def get_all(self, name: str) -> list[str]:
        """Each value by itself, for Set-Cookie, whose values hold commas."""
        return [value for key, value in self._pairs if key.lower() == name.lower()]

    def __getitem__(self, name: str) -> str:
        return self._entries[name.lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)


class Limit(NamedTuple):
    """`refused`: this request was turned away. `seconds` is None if the server named no time."""

    reason: str
    seconds: float | None
    refused: bool


class Notice(enum.Enum):
    """The field whose text a response holds outside its records."""

    RETRY = "retry_when"
    RENEW = "renew_when"


@dataclass(repr=False, eq=False)
class HttpResponse:
    """`file` is the decoded body.

    `doubtful`: an earlier attempt may have been processed. `by_303`: a 303 led here.
    `certificate` is the server's, in DER form. `limit` is what it says of rate limits.
    """

    status: int
    reason: str
    url: str
    headers: Headers
    elapsed: float
    request: HttpRequest
    file: IO[bytes]
    size: int
    doubtful: bool = False
    by_303: bool = False
    certificate: bytes | None = None
    limit: Limit | None = None
    notice: Notice | None = None
    # The number of the token that the request carried.
    token_number: int | None = None

    @property
    def refuses_token(self) -> bool:
        return self.status == 401 or self.notice is Notice.RENEW

    @property
    def content(self) -> bytes:
        return self.start(-1)

    def start(self, size: int) -> bytes:
        """The first bytes of the body."""
        self.file.seek(0)
        data = self.file.read(size)
        self.file.seek(0)
        return data

    def small_json(self) -> dict[str, Any]:
        """The body if it is a small JSON object, as errors, tokens and job states are."""
        if self.size > _SMALL:
            return {}
        try:
            found = msgspec.json.decode(self.content.removeprefix(codecs.BOM_UTF8))
        except (ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    def mentions(self, *words: bytes) -> bool:
        """Whether the body is small, is ours to read, and holds one of the words."""
        if self.size > _SMALL or self.file is self.request.sink:
            return False
        content = self.content
        return any(word in content for word in words)

    def url_in(self, header: str) -> str:
        """A URL from a header. Servers send UTF-8 there, which arrives as Latin-1."""
        return self.headers.get(header, "").encode("latin-1").decode(errors="surrogateescape")

    def close(self) -> None:
        if self.file is not self.request.sink:
            self.file.close()


class Failure(Exception):
    """One attempt's failure, inside this package. `what` continues "GET <URL> ...".

    `sent` is false if the server can't have processed the attempt. A `lasting` failure would
    only happen again. `hint` is a template, with settings in backticks, as an error's is.
    """

    def __init__(
        self, kind: str, what: str, hint: str = "", *, sent: bool = False, lasting: bool = False
    ) -> None:
        super().__init__(kind)
        self.kind, self.what, self.hint = kind, what, hint
        self.sent, self.lasting = sent, lasting


Send = Callable[[HttpRequest], HttpResponse]
