"""The arguments of a sync, checked before anything is opened or sent."""

import contextlib
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, marked
from rest_connector.http import Session
from rest_connector.messages import listed, nearest
from rest_connector.params import Pairs, override_params, parse_field, plain_pairs
from rest_connector.read import ReadArguments, Reader, new_reader
from rest_connector.read.arguments import ParentRows
from rest_connector.read.mark_path import MarkPath, Token
from rest_connector.read.marks import Watermark, is_time
from rest_connector.read.window_arguments import given, window_placeholders
from rest_connector.read.window_bounds import ENDS, in_zone_of, parse_end
from rest_connector.sync.column_types import NULL
from rest_connector.sync.delete_arguments import DeleteArguments
from rest_connector.sync.digests import Digests
from rest_connector.sync.load_arguments import LoadArguments
from rest_connector.sync.state import State
from rest_connector.sync.watermark import Lookback
from rest_connector.table import Schema
from rest_connector.table.columns import AS_NAMED
from rest_connector.table.globs import best_match
from rest_connector.templates import names_in

FILLED_BY_A_READ = frozenset({"mark", *ENDS, "page", "offset", "cursor"})
_MODES = ("replace", "append", "merge")
_ONLY_PLACEHOLDER = re.compile(r"\s*\{\{\s*mark(:[^{}]*)?\s*\}\}\s*")


class SyncJob:
    """`key` is the primary key's columns, and `field` is the incremental field.

    `given` has the arguments that are sync's own, and `arguments` those of its read.
    `in_parent` has the `parent` table's columns that are named like a placeholder of the read.
    """

    def __init__(
        self,
        settings: Settings,
        session: Session,
        arguments: ReadArguments,
        own: Mapping[str, Any],
        in_parent: Collection[str] = (),
    ) -> None:
        self.given, lookback = own, own.get("lookback")
        self.key = _parse_key(own.get("primary_key"))
        self.field = _parse_name("incremental_field", own.get("incremental_field"))
        mode = _parse_name("mode", own.get("mode"))
        self.mode_was_given = mode is not None
        self.mode = _parse_mode(mode, self.key)
        self.full_refresh = bool(own.get("full_refresh"))
        self.parent = _parse_name("parent", own.get("parent"))
        self.only_changed = _parse_parents(own.get("parents"), self.parent, arguments)
        self.replaces = self.mode == "replace" or self.full_refresh
        start = given(arguments.get("start"))
        self.mark_path = _parse_name("mark_path", own.get("mark_path"))
        self.mark_type = Token if self.mark_path else Watermark
        self.start = None if start is None else self.mark_type.given(start)
        self.lookback = None if lookback in (None, "") else Lookback.given(lookback)
        self._session, self._settings = session, settings
        self._arguments: ReadArguments = {**arguments, "params": None, "start": None}
        self.param = _parse_name("incremental_param", own.get("incremental_param"))
        override = functools.partial(override_params, settings.endpoint.query_params)
        self.params = parse_field("params", override, arguments.get("params") or ())
        self._mark_placeholder = "{{mark}}"
        self.range = {
            n: v for n in ("until", "window") if (v := given(arguments.get(n))) is not None
        }
        # Without any of these, a parent's column named mark fills {{mark}}.
        wants_mark = any([self.field, self.param, self.mark_path, self.start, self.lookback])
        if self.parent:
            self._arguments["for_each"] = self._stand_in(in_parent, wants_mark)
        with_params: ReadArguments = {**self._arguments, "params": arguments.get("params")}
        with_params, placeholders = window_placeholders(settings, with_params)
        self._arguments = {**with_params, "params": None}
        self._has_end = bool(self.range) or any(p.partition(":")[0] in ENDS for p in placeholders)
        # A time in a zone such as Europe/Oslo keeps its rules for daylight saving.
        self._given_start = start
        is_free = wants_mark or any(p.partition(":")[0] == "mark" for p in placeholders)
        self._takes_mark = bool(self.param) or (is_free and self._has_placeholder(self.params))
        # Whether runs keep a watermark, and so may read only a part of the rows.
        self.is_incremental = self._check_incremental()
        sample = self.start or Watermark("2000-01-01T00:00:00Z")
        if self._has_end and not self.start and "until" in self.range:
            sample = parse_end("until", "2000-01-01" if (u := self.range["until"]) == "now" else u)
        reader = self.reader(sample if self.is_incremental and not self.mark_path else self.start)
        self.options = reader.options
        self.namer = self.options.shaping.namer()
        self.load, self.parsing = LoadArguments(own), settings.parsing
        self.load.check(self.mode, self.key, self.options.shaping, self.options.explode)
        self.has_parents = self._arguments.get("for_each") is not None
        self.for_each, self.for_each_columns = reader.parents, reader.columns_for
        self.filled = reader.filled
        if self.parent and not self.filled:
            hint = "Put {{column}} in `resource_path`, `query_params` or `body`."
            raise ConfigError("parent has nothing to fill.", hint=hint)
        if self.has_parents:
            # It may be an iterator, and a read may have to start over.
            self._arguments["for_each"] = reader.parents
        rows = (["url"] if isinstance(parent, str) else parent for parent in reader.parents)
        names = () if self.parent else (name for row in rows for name in row)
        self.parent_columns = list(dict.fromkeys(names))
        # The names that the table has settled for them.
        self.parent_names: dict[str, str] = {}
        self.records_path = settings.parsing.records_path
        self.mask = session.redactor.text
        self.digests = Digests(self, settings, session.redactor, self._arguments.get("for_each"))
        self.deletes = DeleteArguments(own, self.options.shaping)
        self.deletes.check(self.mode, self.is_incremental, self.parent_columns)
        self.null_values = frozenset(settings.parsing.null_values)
        until = self.range.get("until", "now")
        self.until = None if until == "now" else parse_end("until", until)

    def _stand_in(self, in_parent: Collection[str], wants_mark: bool) -> list[dict[str, str]]:
        """A row like the parent's, by which a read tells its columns from its own placeholders."""
        if "mark" in in_parent and self.param:
            raise ConfigError(
                f"{{{{mark}}}} may be the watermark, or the column mark of {self.parent}.",
                hint="Give that column another name with `rename`.",
            )
        theirs = set(in_parent) - ({"mark"} if wants_mark else set())
        named = _names(self._settings, self.params)
        columns = [name for name in named if name in theirs or name not in FILLED_BY_A_READ]
        return [dict.fromkeys(columns, "2000-01-01T00:00:00Z")] if theirs else []

    def query_for(self, watermark: Watermark | None) -> tuple[Pairs, Watermark | None]:
        """The parameters of a read from this watermark, and what fills {{mark}} in it."""
        params = self.params
        is_link = isinstance(watermark, Token) and watermark.is_link
        if watermark is not None and self.param and not is_link:
            params = override_params(params, {self.param: self._mark_placeholder})
        elif (watermark is None or is_link) and self.is_incremental:
            params = tuple(p for p in params if not _ONLY_PLACEHOLDER.fullmatch(p[1] or ""))
            if self.mark_path:
                # Feeds that take their token in the body start from an empty one.
                watermark = watermark or Token("")
            elif self._has_placeholder(params):
                raise ConfigError(
                    "There is no watermark yet to fill {{mark}}.", hint="Pass `start`."
                )
        if watermark and self.start and watermark is not self.start and not self.mark_path:
            watermark = in_zone_of(self._given_start, watermark)
        return params, watermark

    def reader(self, watermark: Watermark | None, **how: Any) -> Reader:
        params, watermark = self.query_for(watermark)
        settings = self._settings.replace(query_params=plain_pairs(params) or None)
        if self.mark_path:
            how["mark_path"] = MarkPath(self.mark_path, self._takes_mark)
        if not self._has_end:
            return new_reader(settings, self._session, self._arguments, mark=watermark, **how)
        start = self._given_start if watermark is self.start else watermark
        until = self.range.get("until", "now")
        arguments: ReadArguments = {**self._arguments, "start": start, "until": until}
        return new_reader(settings, self._session, arguments, **how)

    def looking_back(self, watermark: Watermark) -> Watermark:
        field = self.namer.own_name(self.field or "time")
        return self.lookback.before(watermark, field) if self.lookback else watermark

    def add_parent_key(self, columns: list[str]) -> None:
        """These columns join the key, if there is one, and no setting changes their names."""
        self.key = list(dict.fromkeys([*columns, *self.key])) if self.key else []
        self.parent_names = {AS_NAMED + name: name for name in columns}
        if self.namer.changes_names:
            self.namer.pinned |= {name: name for name in columns}
        self.digests.describe_parents({"parent": self.parent, "columns": columns})

    def read_for(self, parents: ParentRows, digest: str | None) -> None:
        self._arguments["for_each"], self.digests.parents_read = parents, digest

    def continue_shaping(self, state: State) -> None:
        """A small run mustn't choose other names than the table has."""
        # An empty read makes the key's columns, with no record to show what they were called.
        filled = {name: name for name, stored in state.columns.items() if stored.kind != NULL}
        self.namer.pin(state.final_names or filled)
        if pivot := self.options.shaping.pivot:
            stored = {} if self.full_refresh else state.pivot_keys or {}
            self._arguments["pivot"] = {path: k or stored.get(path) for path, k in pivot.items()}
        if pattern := self.field_dtype().partition(":")[2]:
            # Such a watermark is stored as ISO 8601, and sent in the server's own pattern.
            self._mark_placeholder = f"{{{{mark:{pattern}}}}}" if "%" in pattern else "{{mark}}"

    def field_dtype(self) -> str:
        """What dtypes says of the incremental field, if anything."""
        dtypes, name = self.options.dtypes, self.namer.own_name(self.field or "")
        if name not in self.namer.pinned:
            name = next((own for own in dtypes if self.namer.wanted(own) == self.field), name)
        return dtypes.get(name) or dtypes.get(best_match(name, dtypes) or "", "")

    def table_schema(self) -> Schema:
        """The read's columns, with their final names."""
        parsing, dtypes = self._settings.parsing, self.options.dtypes
        shaping, pinned = self.options.shaping, self.namer.pinned
        return shaping.schema(parsing, dtypes, "json", self.parent_names, pinned)

    def schema(self, dtypes: Mapping[str, str]) -> Schema:
        """For a look at some columns, by their own names."""
        return Schema(self._settings.parsing, dtypes, "json", self.parent_names)

    def _has_placeholder(self, params: Pairs) -> bool:
        return "mark" in _names(self._settings, params)

    def _check_incremental(self) -> bool:
        if self.mark_path:
            others = {
                "incremental_field": self.field,
                "lookback": self.lookback,
                "window or until": self._has_end,
                "job_status_path": self._settings.job.job_status_path,
            }
            for name in filter(others.get, others):
                raise ConfigError(f"mark_path gives a token or link, which can't go with {name}.")
        needing = {"incremental_field": self.field, "start": self.start, "lookback": self.lookback}
        is_count = bool(self.start and not self.mark_path and not is_time(self.start.value))
        if self._has_end and not self.field and (self.mode == "replace" or is_count):
            if self.lookback:
                raise ConfigError("lookback has no use where each run reads the whole range.")
            return False
        if not self._takes_mark:
            for name in filter(needing.get, needing):
                raise ConfigError(
                    marked(f"`{name}` needs a place for the watermark to go."),
                    hint="Set `incremental_param`, or put {{mark}} in a parameter or the body.",
                )
            if not self.mark_path:
                return False
        if is_count and not self.field:
            raise ConfigError(
                marked("start is no time, and without `incremental_field` the watermark is one."),
                hint="Set `incremental_field` or `mark_path`, or give `start` as a time. "
                "{{mark:%s}} sends a time in Unix seconds.",
            )
        if self.mode == "replace":
            raise ConfigError(
                "An incremental sync reads only what changed, so it can't replace the table.",
                hint='Merge by `primary_key`, or set `mode="append"`.',
            )
        return True


def checked_job(
    settings: Settings, session: Session, arguments: ReadArguments, own: Mapping[str, Any]
) -> SyncJob:
    """Before the target is open, so it allows for any columns that the `parent` table may have."""
    try:
        return SyncJob(settings, session, arguments, own)
    except ConfigError:
        names = names_in_doubt(settings, arguments) if own.get("parent") else []
        for some in (c for n in range(len(names)) for c in combinations(names, n + 1)):
            with contextlib.suppress(ConfigError):
                return SyncJob(settings, session, arguments, own, some)
        raise


def names_in_doubt(settings: Settings, arguments: ReadArguments) -> list[str]:
    """The placeholders that a read fills itself, unless its parents have such a column."""
    override = functools.partial(override_params, settings.endpoint.query_params)
    params = parse_field("params", override, arguments.get("params") or ())
    return sorted(FILLED_BY_A_READ.intersection(_names(settings, params)))


def _names(settings: Settings, params: Pairs) -> list[str]:
    endpoint = settings.endpoint
    return names_in([endpoint.resource_path, endpoint.headers, endpoint.body, params])


def _parse_name(argument: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ConfigError(f"{argument} must be text.")
    return (value or "").strip() or None


def _parse_parents(given: Any, parent: str | None, arguments: ReadArguments) -> bool:
    """Whether only the parents that changed are read."""
    which = (_parse_name("parents", given) or "all").lower()
    if which not in ("all", "changed"):
        raise ConfigError(f"parents must be all or changed, not {given!r}.")
    if which == "changed" and not parent:
        raise ConfigError('parents="changed" needs parent.', hint="Set `parent` to its table.")
    if parent and arguments.get("for_each") is not None:
        raise ConfigError("parent takes the place of for_each, so pass only one of them.")
    return which == "changed"


def _parse_key(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) and given else [] if given is None else given
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ConfigError("primary_key must be a column's name, or a list of them.")
    return list(dict.fromkeys(names))


def _parse_mode(given: str | None, key: list[str]) -> str:
    mode = given.lower() if given else "merge" if key else "replace"
    if mode not in _MODES:
        raise ConfigError(
            f"mode must be {listed(_MODES)}, not {given!r}.", hint=nearest(mode, _MODES).strip()
        )
    if mode == "merge" and not key:
        raise ConfigError(
            "A merge needs primary_key.",
            hint="Set `primary_key` to the column that identifies a row.",
        )
    return mode
