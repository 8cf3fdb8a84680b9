"""The arguments that shape a read's records and columns, and the steps that come before types.

    record → transform → explode → pivot → select, exclude → batch → dtypes, parse_dates → names

`select` and `exclude` change no other column's type, so they can come early. The last two steps
are the `Schema`'s.
"""

import logging
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, marked, setting
from rest_connector.exact_json import encode, verbatim_values
from rest_connector.formats import CellRecords, JsonRecords, Records
from rest_connector.messages import listed, nearest, printable
from rest_connector.table.batch import value_as_text
from rest_connector.table.columns import usual_name
from rest_connector.table.explode import Exploder
from rest_connector.table.globs import is_glob, with_outer_names
from rest_connector.table.infer_json import Lists
from rest_connector.table.names import Namer
from rest_connector.table.pivot import Pivoter
from rest_connector.table.schema import Schema
from rest_connector.table.selection import Selection, keys_in
from rest_connector.table.transform import as_source_text, transformed

log = logging.getLogger(__name__)


class Shaping:
    """The arguments, checked."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.transform = arguments.get("transform")
        if self.transform is not None and not callable(self.transform):
            raise ConfigError("transform must be a function that takes a record.")
        pivot = arguments.get("pivot")
        self.pivot: dict[str, str | None] = dict.fromkeys(parse_names("pivot", pivot))
        if isinstance(pivot, Mapping):
            if not all(isinstance(key, str | None) for key in pivot.values()):
                raise ConfigError(
                    marked("`pivot` must give each list the key that holds its names.")
                )
            self.pivot = dict(pivot)
        if arguments.get("parse_dates") not in (None, True, False):
            hint = "To name the columns, use `dtypes`."
            raise ConfigError("parse_dates must be true or false.", hint=hint)
        self.parse_dates = bool(arguments.get("parse_dates"))
        self.select = parse_names("select", arguments.get("select"))
        if arguments.get("select") is not None and not self.select:
            raise ConfigError(
                marked("`select` names no column."), hint="Leave `select` out to get them all."
            )
        self.exclude = parse_names("exclude", arguments.get("exclude"))
        rename = arguments.get("rename") or {}
        if not isinstance(rename, Mapping) or not all(
            isinstance(name, str) and name for pair in rename.items() for name in pair
        ):
            raise ConfigError('rename must map names to new ones, such as {"id": "order_id"}.')
        self.rename = dict(rename)
        if arguments.get("column_names") not in (None, "snake"):
            raise ConfigError('column_names must be "snake", or be left out.')
        self.snake = arguments.get("column_names") == "snake"
        self.optional = set(parse_names("optional_names", arguments.get("optional_names")))

    def namer(self) -> Namer:
        return Namer(self.rename, self.snake)

    def selection(self, exploded: Sequence[str] = ()) -> Selection:
        return Selection(self.select, self.exclude, exploded)

    def schema(
        self,
        parsing: ResponseFields,
        dtypes: Mapping[str, str],
        lists: Lists,
        parent_names: Mapping[str, str] | None = None,
        pinned: Mapping[str, str] | None = None,
    ) -> Schema:
        """`pinned` has the final names that a table has given its columns."""
        namer = Namer(self.rename, self.snake, dict(pinned or {}))
        return Schema(
            parsing, dtypes, lists, parent_names,
            parse_dates=self.parse_dates, namer=namer, selection=self.selection(),
            optional=self.optional,
        )  # fmt: skip

    def given(self) -> dict[str, Any]:
        """Those that decide which columns there are, as plain data, if they were given."""
        names = ("pivot", "select", "exclude", "rename", "snake")
        return {name: value for name in names if (value := getattr(self, name))}


def parse_names(argument: str, given: Any) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(names, Collection) or not all(isinstance(n, str) and n for n in names):
        raise ConfigError(f"{argument} must be a column's name, or a list of them.")
    return sorted(names) if isinstance(names, set | frozenset) else list(dict.fromkeys(names))


class Shaper:
    """Shapes one read's records. `resume` is what `progress` gave for its checkpoint."""

    def __init__(
        self,
        shaping: Shaping,
        exploder: Exploder,
        parsing: ResponseFields,
        resume: Mapping[str, Any],
    ) -> None:
        self._shaping, self._exploder = shaping, exploder
        self._decimal_mark = "," if parsing.decimal == "comma" else "."
        self._records: int = resume.get("records", 0)
        self._rows: int = resume.get("rows", 0)
        self.selection = shaping.selection(exploder.names)
        self.pivoter = Pivoter(shaping.pivot | resume.get("name_keys", {}), self.selection.excludes)
        self.pivoter.unseen &= set(resume.get("unpivoted", shaping.pivot))
        self.selection.matched.update(resume.get("matched", ()))
        self.selection.literal.update(resume.get("literal", ()))
        self._is_used = bool(shaping.transform or shaping.pivot or self.selection)
        # The values taken from the last record of the latest pages, where cursors come from.
        self._dropped: deque[set[str]] = deque(maxlen=3)

    def shape(self, records: Records, wanted: int | None) -> Records:
        """It may leave out the rows beyond those that are `wanted`."""
        if not self._is_used:
            return self._exploder.explode(records)
        records, transform = records.rows(), self._shaping.transform
        if transform:
            before, self._records = self._records, self._records + len(records)
            records = transformed(records, transform, before, wanted)
        records = self._exploder.explode(records)
        if wanted is not None:
            records = records.slice(0, wanted)
        before, self._rows = self._rows, self._rows + len(records)
        if isinstance(records, CellRecords):
            for name in self._shaping.pivot:
                if name in records.table.column_names:
                    detail = f"pivot names {name}, a column of text, which holds no list of pairs."
                    raise ConfigError(detail, hint="To parse the text first, use `transform`.")
            return self._select_cells(records)
        if len(records) and (self._shaping.pivot or self.selection):
            rows = verbatim_values(records.items)
            noun = "Row" if transform or self._exploder.names else "Record"
            self.pivoter.pivot(rows, records.source == "xml", before, noun)
            rows = self._select(rows, records) if self.selection else rows
            records = JsonRecords(list(map(encode, rows)), records.source)
        if transform and records.source != "json":
            return as_source_text(records, self._decimal_mark)
        return records

    def parent_columns(self, parent: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self.selection:
            return parent
        return {name: v for name, v in parent.items() if self.selection.keeps(name, "json")}

    def header(self, names: Sequence[str]) -> list[str]:
        """The columns that are left of a CSV header. Only rows show what a transform leaves."""
        return [] if self._shaping.transform else self._kept(names)

    def has_dropped(self, values: Collection[str]) -> bool:
        """Whether any of these was taken from a record that ended one of the latest pages."""
        return any(not dropped.isdisjoint(values) for dropped in self._dropped)

    def progress(self) -> dict[str, Any]:
        """Plain data for a checkpoint. It holds no value of any record."""
        if not self._is_used:
            return {}
        return {
            "records": self._records,
            "rows": self._rows,
            "name_keys": dict(self.pivoter.name_keys),
            "unpivoted": sorted(self.pivoter.unseen),
            "matched": sorted(self.selection.matched),
            "literal": sorted(self.selection.literal),
        }

    def check_names(self, schema: Schema, is_sample: bool, stored: Collection[str] = ()) -> None:
        """For a read that had rows. `stored` has the own names of an existing table's columns."""
        selection, columns = self.selection, list(schema.final_names)
        in_table = {outer for name in stored for outer in with_outer_names(name)}
        present = {outer for name in columns for outer in with_outer_names(name)}

        def unmatched(names: Sequence[str]) -> list[str]:
            absent = (n for n in names if n not in selection.matched and n not in in_table)
            # The table doesn't show what its lists hold.
            return [n for n in absent if set(stored).isdisjoint(with_outer_names(n))]

        unselected = unmatched(selection.select)
        is_none = bool(unselected) and len(unselected) == len(selection.select)
        renamed = [name for name in self._shaping.rename if selection.may_keep(name)]
        final = self._warn_of_final_names(schema)
        unseen = {
            "pivot": sorted(self.pivoter.unseen - in_table),
            "select": [name for name in unselected if is_none or not is_glob(name)],
            "exclude": [
                n for n in unmatched(selection.exclude) if not is_glob(n) and n not in final
            ],
            "rename": [name for name in renamed if name not in present | in_table],
        }
        known = list(selection.names) or columns
        for argument, names in unseen.items():
            for name in names:
                if name in self._shaping.optional and not (is_none and argument == "select"):
                    continue
                inner = sorted(c for c in {*known, *columns} if c.endswith(f".{name}"))
                meant = f" Did you mean {listed(inner, 'or')}?" if inner else nearest(name, known)
                others = meant or f" They have {listed(known, 'and')}."
                detail = marked(
                    "{} names {}, and no record has that column.", marked(setting(argument)), name
                )
                is_fatal = argument != "exclude" and not is_sample
                if is_fatal or (is_none and argument == "select"):
                    hint = f"Check {setting(argument)}."
                    raise ConfigError(marked("{}{}", detail, printable(others)), hint=hint)
                log.warning(marked("{}{}", detail, printable(meant)))

    def _warn_of_final_names(self, schema: Schema) -> set[str]:
        """Gives the names in `exclude` that fit a column only after it is renamed."""
        found = set()
        for own, final in schema.final_names.items():
            for name in self.selection.exclude if own != final else ():
                if name not in self.selection.matched and fnmatchcase(final, name):
                    found.add(name)
                    log.warning(
                        marked(
                            "The column {} was kept: `exclude` goes by the names from before "
                            "`rename` and `column_names`. To leave it out, exclude {}.",
                            printable(final),
                            printable(own),
                        )
                    )
        return found

    def _kept(self, names: Sequence[str]) -> list[str]:
        self.selection.note_columns(names)
        return [name for name in names if self.selection.keeps((name,), "csv")]

    def _select_cells(self, records: CellRecords) -> Records:
        kept = records.table.select(self._kept(records.table.column_names))
        if len(records):
            last = len(records) - 1
            self._note_dropped(records.table[last:].to_pylist(), kept[last:].to_pylist())
        if not kept.num_columns:
            # Joining tables without columns would lose their rows.
            return JsonRecords([b"{}"] * len(records), records.source)
        return CellRecords(kept, records.source)

    def _select(self, rows: list[Any], records: JsonRecords) -> list[Any]:
        # Looking for a column that is named like a glob is slow, and seldom needed.
        steps = (step for glob in self.selection.globs for step in glob.split(".") if is_glob(step))
        if any(not s.isascii() or encode(s)[1:-1] in records.text for s in steps):
            keys = set(keys_in(rows))
            self.selection.note_columns(usual_name(key, records.source) for key in keys)
        kept = self.selection.prune(rows, records.source)
        self._note_dropped(rows[-1], kept[-1])
        return kept

    def _note_dropped(self, record: Any, kept: Any) -> None:
        self._dropped.append(set(_scalars(record)) - set(_scalars(kept)))


def _scalars(value: Any) -> Iterator[str]:
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _scalars(item)
    elif text := value_as_text(value):
        yield text
