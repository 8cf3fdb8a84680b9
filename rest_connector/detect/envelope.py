"""What stands around the records of a response."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Envelope:
    """A response without its records, as plain data, and the keys that lead to where they were."""

    data: Any = None
    trail: tuple[str | int, ...] = ()
    # The whole response is the one row, so a `total` in it is a field and not a count of rows.
    is_record: bool = False

    def places(self) -> list[tuple[tuple[str | int, ...], dict[str, Any]]]:
        """The objects around the records with the keys that lead to them, innermost first."""
        found, node = [], self.data
        for depth, key in enumerate((*self.trail, None)):
            if isinstance(node, dict) and node:
                found.append((self.trail[:depth], node))
            elif isinstance(node, list) and key and isinstance(node[0], dict):
                # The World Bank sends [{paging facts}, [records]].
                found.append(((*self.trail[:depth], 0), node[0]))
            try:
                node = node[key]
            except (LookupError, TypeError):
                break
        return found[::-1]

    def levels(self) -> list[dict[str, Any]]:
        return [level for _, level in self.places()]
