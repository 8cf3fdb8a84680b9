"""What every format implements: a `Document` is a parsed response, and a `Page` its records.

To add a format, subclass `Document`, and list it in `parser.FORMATS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, ClassVar, NamedTuple

from rest_connector.config import ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import check_status, statuses
from rest_connector.errors import ParseError
from rest_connector.formats.encoding import HEAD_SIZE, IN_MEMORY, size_of
from rest_connector.formats.records import Records
from rest_connector.messages import listed
from rest_connector.paths.json_path import lookup


class Content(NamedTuple):
    """A body, unpacked and recoded to UTF-8."""

    file: IO[bytes]
    encoding: str  # the one that it came in
    media_type: str
    label: str  # the format that the media type names, "html", or nothing
    head: bytes  # the first bytes after any white space
    is_held: bool = False  # by a string of another document, and so in memory already


@dataclass
class Layout:
    """What the first page with records decided for all pages. Plain data, so it can be stored."""

    format: str | None = None
    encoding: str | None = None
    # The empty path is a response that is itself the array of records.
    records_path: str | None = None
    root: str | None = None
    top_names: list[str] = field(default_factory=list)
    statuses: dict[str, str] = field(default_factory=dict)
    header: list[str] | None = None
    delimiter: str | None = None
    prefixes: dict[str, str] = field(default_factory=dict)
    skipped_lines: list[str] = field(default_factory=list)
    # The fields of the layout within the string that records_path goes through.
    inner: dict[str, Any] = field(default_factory=dict)
    inner_trail: list[str | int] = field(default_factory=list)  # the keys of that string

    @property
    def decided(self) -> bool:
        return self.format is not None

    def check_status(self, envelope: Envelope, has_records: bool) -> None:
        """Raises for an empty page whose status differs from that of the pages with records."""
        for level in envelope.levels()[-1:]:
            if not has_records:
                check_status(level, self.statuses)
            elif not self.decided:
                self.statuses = statuses(level)

    def check_absence(self, path: str, top_names: Iterable[str]) -> None:
        """On a later page, missing records are an empty page only if nothing else is new."""
        if new := [name for name in top_names if name not in self.top_names]:
            where = f"at {path}" if path else "as an array"
            found = f"This one has none, and has {listed(new, 'and', 5)} instead."
            raise ParseError(f"Earlier pages had their records {where}. {found}")


class Page:
    """The records of one response.

    A `streamed` page is too large to hold: its `count` and `last` are final only once `pieces`
    has run out. So is its `envelope`, if a function gives it.
    """

    def __init__(
        self,
        document: "Document",
        pieces: Iterable[Records],
        envelope: Envelope | Callable[[], Envelope],
    ) -> None:
        self.get, self.format, self.streamed = document.get, document.format, document.large
        self.count = 0
        self.last: Records | None = None
        self.envelope = envelope if isinstance(envelope, Envelope) else Envelope()
        self._rest = self._count_pieces(pieces, envelope)
        self.first = next(self._rest, None)
        if not self.streamed:
            self._rest = iter(list(self._rest))

    def pieces(self) -> Iterator[Records]:
        """Can be iterated only once."""
        if self.first is not None:
            yield self.first
        yield from self._rest

    def _count_pieces(
        self, pieces: Iterable[Records], envelope: Envelope | Callable[[], Envelope]
    ) -> Iterator[Records]:
        for piece in filter(len, pieces):
            self.count += len(piece)
            self.last = piece
            yield piece
        if callable(envelope):
            self.envelope = envelope()


class Document(ABC):
    """One response. Parsing it needs no other page, so the thread that fetched it can do that."""

    format: ClassVar[str]  # as response_format names it
    media_types: ClassVar[str]  # a regular expression
    may_be_empty: ClassVar[bool] = False  # no content at all is valid
    has_types: ClassVar[bool] = True  # otherwise every value is text
    is_tree: ClassVar[bool] = False  # its records lie at a path, among other things
    may_be_prose = False  # it could be plain text that only happens to parse
    is_error = False  # all of it is an error, in a way that its `value` doesn't show
    resource_path = ""  # of the request, which may name the list of records

    def __init__(self, content: Content, parsing: ResponseFields) -> None:
        self.content, self.parsing = content, parsing
        self.file, self.encoding = content.file, content.encoding
        self.large = size_of(self.file) > IN_MEMORY and not content.is_held

    @classmethod
    @abstractmethod
    def recognises(cls, content: Content) -> bool:
        """Whether the content is in this format, given that no earlier format recognised it."""

    @classmethod
    def adopt(cls, document: "Document", layout: Layout) -> "Document | None":
        """A later page that seemed to be in another format, if it can follow pages of this one."""
        return None

    def get(self, path: str, default: Any = None) -> Any:
        """The plain value at a path. A large document isn't loaded whole just for that."""
        return default if self.large else lookup(self.value(), path, default)

    def top_names(self) -> list[str]:
        return []

    def has_list_at(self, path: str) -> bool:
        """Whether the place for records is there, even if it holds none."""
        return False

    @abstractmethod
    def value(self) -> Any:
        """The whole response as plain data."""

    @abstractmethod
    def page(self, layout: Layout) -> Page:
        """The records, by `layout` if it is decided. Otherwise notes in it what was found."""


class BlankDocument(Document):
    """No content at all, which isn't valid JSON or XML."""

    format = "empty"

    @classmethod
    def recognises(cls, content: Content) -> bool:
        return not content.head and size_of(content.file) <= HEAD_SIZE

    def value(self) -> Any:
        return None

    def page(self, layout: Layout) -> Page:
        return Page(self, [], Envelope)
