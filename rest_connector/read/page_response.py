"""What paging knows of one answer."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.detect.failures import is_false
from rest_connector.detect.paging import LAST_FLAGS, Signs
from rest_connector.detect.vocabulary import folded
from rest_connector.formats import Page

ABSENT: Any = object()


@dataclass(frozen=True)
class Seen:
    """`headers` takes names in any case. A streamed page must have been read to its end."""

    url: str
    headers: Mapping[str, str]
    page: Page

    @property
    def count(self) -> int:
        return self.page.count

    @functools.cached_property
    def signs(self) -> Signs:
        return Signs(self.page.envelope, self.headers, self.url)

    def get(self, path: str) -> Any:
        """The value at a path or `header:Name`, or ABSENT."""
        kind, _, name = path.partition(":")
        if kind.lower() == "header" and name:
            return self.headers.get(name.strip(), ABSENT)
        return self.page.get(path, ABSENT)

    def has_more(self, path: str | None) -> bool | None:
        """What has_more_path says, if anything. A flag such as `isLast` means the opposite."""
        if path is None or (value := self.get(path)) is ABSENT:
            return None
        said = bool(value) and not is_false(value)
        last_step = path.replace("/", ".").replace("@", ".").rpartition(".")[2]
        is_flag = str(value).lower() in ("true", "false")
        return not said if is_flag and folded(last_step) in LAST_FLAGS else said
