"""Finds the lists that `children` names in staged batches, and flattens their items as rows."""

import logging
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.detect.nested_lists import check_whole
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.formats import JsonRecords
from rest_connector.messages import nearest, printable
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.state import State
from rest_connector.table import JSON, Batch, Gatherer, Schema
from rest_connector.table.batch import SENT, Key, values_of
from rest_connector.table.columns import unflatten, usual_name
from rest_connector.table.dtypes import WholeObjects
from rest_connector.table.globs import is_glob, with_outer_names, without_item_steps
from rest_connector.table.infer_json import as_lists
from rest_connector.table.names import Namer

log = logging.getLogger(__name__)

_OBJECTS = r"^\[(\s*null\s*,)*\s*\{"
# The fields beside a list that may say that it is cut short.
_SIGN = re.compile(r"@|more|next|total|count|trunc|last", re.I)


def find_lists(
    job: SyncJob, batches: Callable[[], Iterator[Batch]], state: State
) -> dict[str, str]:
    """Maps the final name of each list that has a table to its own name."""
    names, wanted = job.load.children, job.namer.wanted
    if not job.load.source():
        return {}
    paths: dict[str, None] = {}
    lists: dict[str, bool] = {}
    for batch in batches():
        for key, cells in batch.columns.items():
            name = usual_name(key, batch.source)
            if batch.source not in ("json", "xml") and (name in names or wanted(name) in names):
                detail = f"children names {name}, a column of text, which holds no list."
                raise ConfigError(detail, hint="To parse the text first, use `transform`.")
            paths |= dict.fromkeys(with_outer_names(name))
            is_open = cells.type == JSON and not lists.get(name)
            if is_open and pc.starts_with(cells.storage, "[").true_count:
                lists[name] = bool(pc.match_substring_regex(cells.storage, _OBJECTS).true_count)
    stored = [child.path for child in state.children.values()]
    known = {wanted(own): own for own in (*stored, *paths)}
    chosen = [known.get(name, name) for name in names]
    if job.load.all_lists:
        found = (name for name in lists if lists[name] and name not in job.options.dtypes)
        chosen += [known[wanted(own)] for own in (*stored, *found) if wanted(own) not in job.key]
    absent = job.options.shaping.optional.difference(paths, stored)
    chosen = [name for name in chosen if name not in absent]
    optional = job.options.shaping.optional
    # A default for many tables makes no child table where there is no such list.
    chosen = [name for name in chosen if name in paths or name in stored or name not in optional]
    for name in chosen:
        if name in paths or name in stored:
            continue
        detail = printable(f"children names {name}, and no record has that list.")
        if outer := next((n for n in with_outer_names(name) if n in lists), None):
            raise ConfigError(printable(f"children names {name}, which is in the list {outer}."))
        # The list may come in a later run, so only a likely misspelling is refused.
        if close := get_close_matches(name, lists.keys() - set(chosen), cutoff=0.85):
            raise ConfigError(detail + printable(nearest(name, close)), hint="Check `children`.")
        log.warning("%s", detail)
    # In XML, the first of several may have been flattened as an object with lists of its own.
    outermost = (own for own in chosen if set(chosen).isdisjoint(with_outer_names(own)[1:]))
    return {wanted(own): own for own in outermost}


class Items:
    """The items of the list `path`, kept flattened in `file`. `schema` has seen them all."""

    def __init__(self, job: SyncJob, path: str, pinned: Mapping[str, str], file: IO[bytes]) -> None:
        shaping, self._path, self._file, self._count = job.options.shaping, path, file, 0
        self.namer = Namer(_within(path, shaping.rename), shaping.snake)
        self.namer.pin(pinned)
        self.dtypes = _within(path, job.options.dtypes)
        self.schema = Schema(
            job.parsing, self.dtypes, "json", parse_dates=shaping.parse_dates, namer=self.namer,
            optional=_within(path, dict.fromkeys(shaping.optional, "")),
        )  # fmt: skip
        self._gatherer = Gatherer(WholeObjects(self.dtypes, None))

    def add(self, batch: Batch, first_row: int) -> None:
        found = [
            (first_row + row, index, encode(item))
            for path in self._paths(batch)
            for row, items in enumerate(_lists_at(batch, path))
            for index, item in enumerate(items)
        ]
        if not found:
            return
        places, indexes, texts = zip(*found, strict=True)
        positions = pa.table({"place": places, "item": indexes})
        self._gatherer.add(JsonRecords(list(texts), batch.source))
        for part in self._gatherer.take():
            self.schema.observe(part)
            pickle.dump((part.to_bytes(), positions[: part.rows].to_pydict()), self._file)
            positions, self._count = positions[part.rows :], self._count + 1

    def batches(self) -> Iterator[Batch]:
        return (batch for batch, _ in self.with_positions())

    def with_positions(self) -> Iterator[tuple[Batch, dict[str, list[int]]]]:
        """`place` is the row of an item's record in the read, and `item` its index in the list."""
        self._file.seek(0)
        for _ in range(self._count):
            content, positions = pickle.load(self._file)
            yield Batch.from_bytes(content), positions

    def _paths(self, batch: Batch) -> list[Key]:
        paths = {key[:end] for key in batch.columns for end in range(1, len(key) + 1)} - {SENT}
        return sorted(path for path in paths if usual_name(path, batch.source) == self._path)


def _lists_at(batch: Batch, path: Key) -> list[list[Any]]:
    """A single value is a list of one, as XML has it."""
    parts = {key: cells for key, cells in batch.columns.items() if key[: len(path)] == path}
    lists = as_lists([None if v in ({}, "") else v for v in unflatten(path, parts, batch.rows)])
    beside = {
        key[-1]: values_of(cells)
        for key, cells in batch.columns.items()
        if key[:-1] == path[:-1] and key != path and (len(path) > 1 or _SIGN.search(key[-1]))
    }
    for row, items in enumerate(lists) if beside else ():
        holder = {name: values[row] for name, values in beside.items() if values[row] is not None}
        if items:
            check_whole(holder | {path[-1]: items}, path[-1], items, ".".join(path))
    return lists


def _within(path: str, by_name: Mapping[str, str]) -> dict[str, str]:
    """The entries of `dtypes` or `rename` that reach a list's items, by the items' own names."""
    found = {}
    for given, value in by_name.items():
        name = without_item_steps(given)[0]
        if name.startswith(f"{path}."):
            found[name[len(path) + 1 :]] = value
        elif name.startswith("*"):
            found[name] = value
            if name.startswith("*.") and (rest := name[2:]):
                # The star may be the list. Brackets keep it a glob, which needn't match.
                found[rest if is_glob(rest) else f"[{rest[0]}]{rest[1:]}"] = value
    return found
