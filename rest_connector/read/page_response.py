"""What paging knows of one response."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.detect.failures import is_false
from rest_connector.detect.paging import LAST_FLAGS, Fact, Signs
from rest_connector.detect.vocabulary import PAGE_OR_ALL, folded
from rest_connector.formats import Page

ABSENT: Any = object()


@dataclass(frozen=True)
class PageResponse:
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

    @property
    def total(self) -> int | None:
        """The number of all rows under a usual name, unless it may as well be this page's."""
        fact = self.signs.total
        if fact is None or (fact.name in PAGE_OR_ALL and fact.value == self.count):
            return None
        return int(fact.value)

    @property
    def link_fields(self) -> dict[str, str]:
        """The settings that follow this response's next link, if it has one."""
        if self.signs.link is None:
            return {}
        if (path := self.path_of(self.signs.link)) == "header:Link":
            return {"pagination": "link_header"}
        return {"pagination": "next_link", "next_link_path": path}

    @property
    def has_fixed_link(self) -> bool:
        """Whether it has a next link whose path doesn't depend on a place in a list."""
        keys = self.signs.link.keys if self.signs.link else ()
        return bool(keys) and not any(isinstance(key, int) or key.startswith("@h") for key in keys)

    def path_of(self, fact: Fact) -> str:
        return fact.path(self.page.format)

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
