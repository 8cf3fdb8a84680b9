"""Takes from records what `select` doesn't name, and what `exclude` does.

It works before the records are flattened, so no batch ever holds such a value, and neither does a
spool or a sync's stage.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from rest_connector.exact_json import check_depth
from rest_connector.formats import RecordFormat
from rest_connector.table.batch import Key
from rest_connector.table.columns import ColumnKey, possible_names
from rest_connector.table.globs import (
    is_glob,
    late_column_error,
    with_outer_names,
    without_item_steps,
)

_DROPPED: Any = object()
# Names are kept for messages, and an object may have any number of keys.
_MOST_NAMES = 2_000


@dataclass(slots=True)
class _Node:
    """One path into the records. `starred` is its name with a `*` for each list on the way."""

    key: Key
    starred: str = ""
    # There is a list on the way, or there was before `explode`.
    in_list: bool = False
    excluded: bool = False
    selected: bool = False
    # A name in `select` spells out a path below it.
    leads_to_selected: bool = False
    # No name can match below it, so it is kept or dropped whole.
    is_settled: bool = False
    # Its fields by their keys, and a list's items under None.
    children: dict[str | None, "_Node"] = field(default_factory=dict)


class Selection:
    """`matched` has the given names that fitted something, and `literal` those that are columns."""

    def __init__(
        self, select: Sequence[str], exclude: Sequence[str], exploded: Sequence[str] = ()
    ) -> None:
        self.select, self.exclude = select, exclude
        self._exploded = {name.removesuffix(".*") for name in exploded}
        # Whether a null stays that stands where selected fields would be.
        self.keeps_nulls = False
        self.matched: set[str] = set()
        self.literal: set[str] = set()
        self.names: dict[str, None] = {}
        self._source: RecordFormat = "json"
        self._root = _Node((), selected=not select)

    def __bool__(self) -> bool:
        return bool(self.select or self.exclude)

    @property
    def globs(self) -> list[str]:
        return [n for n in (*self.select, *self.exclude) if is_glob(n) and n not in self.literal]

    def note_columns(self, names: Iterable[str]) -> None:
        """A name that is a column is no glob. Call it before the rows with these are pruned."""
        for name in set(self.globs).intersection(names):
            if name in self.matched:
                raise late_column_error(name)
            self.literal.add(name)

    def keeps(self, column: ColumnKey, source: RecordFormat) -> bool:
        """For a column that holds no others."""
        names = possible_names(column, source)
        self._note_name(names[1])
        selected, excluded = self._hits(self.select, names), self._hits(self.exclude, names)
        self.matched.update(selected, excluded)
        return not excluded and bool(selected or not self.select)

    def may_keep(self, name: str) -> bool:
        """Whether a column of this name could be left, in whole or in part."""
        is_selected = not self.select or self.position(name) < len(self.select)
        return is_selected and not self.excludes(name)

    def excludes(self, name: str) -> bool:
        return bool(self._hits(self.exclude, [name]))

    def position(self, column: str) -> int:
        """That of the first name in `select` that asks for the column, or for a part of it."""
        hits = self._hits(self.select, [column], in_list=True)
        asking = (n for n, s in enumerate(self.select) if s in hits or s.startswith(f"{column}."))
        return next(asking, len(self.select))

    def prune(self, rows: list[Any], source: RecordFormat) -> list[Any]:
        self._source = source
        fields = (row if type(row) is dict or row is None else {"value": row} for row in rows)
        try:
            pruned = [row and self._prune(row, self._root) for row in fields]
        except RecursionError:
            check_depth(rows)
            raise
        return [{} if row is _DROPPED else row for row in pruned]

    def _prune(self, value: Any, node: _Node) -> Any:
        if type(value) is dict and value:
            kept, children = {}, node.children
            for key, item in value.items():
                child = children.get(key) or self._add(node, key)
                if child.excluded:
                    if not child.is_settled:
                        self._prune(item, child)  # Only to see which names it has.
                elif type(item) in (dict, list) and not child.is_settled:
                    if (item := self._prune(item, child)) is not _DROPPED:
                        kept[key] = item
                elif child.selected or (
                    self.keeps_nulls and item is None and child.leads_to_selected
                ):
                    kept[key] = item
            return kept or _DROPPED
        if type(value) is list and value:
            child = node.children.get(None) or self._add(node, None)
            items = [] if child.excluded else [self._prune(item, child) for item in value]
            if not (node.selected or node.leads_to_selected) and all(i is _DROPPED for i in items):
                return _DROPPED
            # An item keeps its place, even with nothing left in it.
            blanks: Iterator[Any] = ({} if type(item) is dict else None for item in value)
            return [b if i is _DROPPED else i for i, b in zip(items, blanks, strict=False)]
        return value if node.selected or (node.leads_to_selected and value == []) else _DROPPED

    def _add(self, parent: _Node, step: str | None) -> _Node:
        key = parent.key if step is None else (*parent.key, step)
        starred = ".".join(filter(None, [parent.starred, "*" if step is None else step]))
        names = possible_names(key, self._source)
        self._note_name(names[1])
        # XML doesn't mark a list of one item.
        in_list = parent.in_list or step is None or self._source == "xml"

        def hits(given: Sequence[str]) -> list[str]:
            if step is None:
                return [name for name in given if name == starred]
            return self._hits(given, names, in_list)

        selected, excluded = hits(self.select), hits(self.exclude)
        self.matched.update(selected, excluded)
        node = parent.children[step] = _Node(key, starred, in_list or names[1] in self._exploded)
        node.excluded = parent.excluded or bool(excluded)
        node.selected = parent.selected or bool(selected)
        below = tuple(f"{name}." for name in names)
        node.leads_to_selected = any(name.startswith(below) for name in self.select)
        leads_on = node.leads_to_selected or any(name.startswith(below) for name in self.exclude)
        node.is_settled = not leads_on and (node.excluded or not self.globs)
        return node

    def _hits(self, given: Sequence[str], names: Iterable[str], in_list: bool = False) -> list[str]:
        qualified, usual = (names := list(names))[0], names[-1]
        covered = with_outer_names(usual)

        def fits(glob: str) -> bool:
            spellings = [glob, *without_item_steps(glob)] if in_list else [glob]
            return any(fnmatchcase(c, spelling) for c in covered for spelling in spellings)

        return [
            name
            for name in given
            if name == qualified or name in covered or (name not in self.literal and fits(name))
        ]

    def _note_name(self, name: str) -> None:
        if len(self.names) < _MOST_NAMES:
            self.names[name] = None


def keys_in(value: Any, key: Key = ()) -> Iterator[Key]:
    """Every path in a record, through its lists too."""
    if type(value) is list:
        for item in value:
            yield from keys_in(item, key)
    elif type(value) is dict:
        for name, item in value.items():
            yield (*key, name)
            yield from keys_in(item, (*key, name))
