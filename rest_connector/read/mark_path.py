"""A watermark that the server gives in a run's last response: a token, or a link to start at."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from rest_connector.read.marks import Watermark

_URL = re.compile(r"https?://", re.I)


class Token(Watermark):
    """It is opaque, so it has no order. A link is always a whole URL."""

    @classmethod
    def given(cls, start: Any) -> "Token":
        return cls(str(start).strip(), isinstance(start, int | float | Decimal))

    @property
    def is_link(self) -> bool:
        return bool(_URL.match(self.text))

    def is_before(self, other: Watermark) -> bool:
        return False

    def __format__(self, pattern: str) -> str:
        return super().__format__(pattern) if pattern and self.text else self.text


class MarkPath(NamedTuple):
    """`takes_token` says that the request has a place for one. Else the value must be a link."""

    path: str
    takes_token: bool

    def is_link(self, text: str) -> bool:
        # A token in base64 may start with a slash.
        return bool(_URL.match(text) or (not self.takes_token and re.search(r"^\.*/|\?", text)))
