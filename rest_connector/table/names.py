"""Gives columns their final names, by `rename` and `column_names`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rest_connector.table.columns import first_free
from rest_connector.table.globs import with_outer_names


@dataclass
class Namer:
    """`pinned` maps a column's own name to a final one that is in use, and so can't change."""

    rename: Mapping[str, str] = field(default_factory=dict)
    snake: bool = False
    pinned: dict[str, str] = field(default_factory=dict)

    @property
    def changes_names(self) -> bool:
        return bool(self.rename or self.snake)

    def final_names(self, columns: Iterable[str]) -> dict[str, str]:
        """In a clash a renamed column wins, then one whose name stays. Their order is no matter."""
        if not self.changes_names:
            return {name: name for name in columns}
        columns = list(columns)
        wanted = {name: self.wanted(name) for name in columns if name not in self.pinned}
        names = {name: self.pinned[name] for name in columns if name in self.pinned}
        losers, taken = [], set(self.pinned.values() if wanted else ())
        for name in sorted(wanted, key=lambda n: (n not in self.rename, wanted[n] != n, n)):
            # A name in `rename` is kept for its column, which may come on a later page.
            is_reserved = name not in self.rename and wanted[name] in self.rename.values()
            if is_reserved or wanted[name] in taken:
                losers.append(name)
            else:
                names[name] = wanted[name]
                taken.add(wanted[name])
        taken.update(self.rename.values())
        for name in losers:
            names[name] = first_free(wanted[name], taken)
        return {name: names[name] for name in columns}

    def wanted(self, column: str) -> str:
        """The column's name unless it clashes. Renaming an object renames its columns."""
        outer = next((name for name in with_outer_names(column) if name in self.rename), None)
        if outer is None:
            return snake_case(column) if self.snake else column
        rest = column[len(outer) :]
        return self.rename[outer] + (f"__{snake_case(rest[1:])}" if rest and self.snake else rest)

    def pin(self, earlier: Mapping[str, str]) -> None:
        """Keeps the names from an earlier read, except where the settings now ask for others."""
        for name, final in earlier.items() if self.changes_names else ():
            is_taken = name not in self.rename and final in self.rename.values()
            if re.fullmatch(rf"{re.escape(self.wanted(name))}(_\d+)?", final) and not is_taken:
                self.pinned[name] = final

    def own_name(self, final: str) -> str:
        """The reverse of `final_names`, for a pinned or renamed column."""
        pairs = (*self.pinned.items(), *self.rename.items())
        return next((name for name, given in pairs if given == final), final)


def snake_case(name: str) -> str:
    """`customer.firstName` becomes `customer__first_name`."""
    return "__".join(map(_snake_step, name.split(".")))


def _snake_step(step: str) -> str:
    letters = []
    for at, letter in enumerate(step):
        before, after = step[at - 1 : at], step[at + 1 : at + 3]
        # The s of `userIDs` starts no word.
        is_plural = after[:1] == "s" and not after[1:].islower()
        ends_acronym = before.isupper() and after[:1].islower() and not is_plural
        if letter.isupper() and (before.islower() or before.isdigit() or ends_acronym):
            letters.append("_")
        letters.append(letter)
    words = "".join(c if _is_in_word(c) else " " for c in "".join(letters).lower()).split()
    return "_".join(words) or "_"


def _is_in_word(letter: str) -> bool:
    # `\w` leaves out combining marks, which are the vowels of Hindi and Thai.
    return letter.isalnum() or letter == "_" or unicodedata.category(letter).startswith("M")
