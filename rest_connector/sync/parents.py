"""The parents of a sync: the rows of its `parent` table, or those of for_each.

The target keeps a row for each parent, written with the load. It has the parent's watermark, and a
digest of the parent as it was then, by which `parents="changed"` knows what is left to read.
"""

import contextlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode, verbatim_values
from rest_connector.messages import counted, nearest, printable
from rest_connector.read.arguments import Parent
from rest_connector.read.marks import Watermark
from rest_connector.sync.added_columns import LOADED_AT, parent_key_column
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.destinations import Destination, ReadParents, open_destination
from rest_connector.sync.parent_list import Found, ParentList
from rest_connector.sync.parent_marks import NUMBER, as_stored, from_stored
from rest_connector.sync.state import State, StoredParents
from rest_connector.table import Batch
from rest_connector.table.batch import cells_of
from rest_connector.table.columns import AS_NAMED

log = logging.getLogger(__name__)

_ROWS_A_BATCH = 2000


class Parents:
    """Takes the snapshot of a parent table at once, and gives the job the columns that it adds."""

    def __init__(self, job: SyncJob, target: str, closing: contextlib.ExitStack) -> None:
        self._job = job
        self._list = closing.enter_context(contextlib.closing(ParentList(self._describe)))
        # By the child's column, the parent's.
        self._key: dict[str, str] = {}
        self._is_whole = self._sends_marks = True
        if job.parent:
            self._list.label = printable(f"{job.parent} row")
            with open_destination(target, job.parent, writing=False) as table:
                self._take(table)

    def choose(
        self, destination: Destination, state: State, valid: Watermark | None, is_full: bool
    ) -> Watermark | None:
        """Gives the job the parents to read, and returns the watermark for those that have none.

        `valid` is the state's watermark, if it is valid. A read that `is_full` sends none.
        """
        job, parents, stored = self._job, self._list, state.parents
        self._sends_marks = not is_full
        has_marks = bool(valid and state.watermark and state.watermark.per_parent)
        only_changed = job.only_changed and not (job.full_refresh or is_full)
        if only_changed and stored and stored.settings == job.digests.rows():
            self._is_whole = not job.digests.has_filters(stored.filters)
            # The other parents' rows stay.
            job.replaces &= self._is_whole
        if has_marks or not self._is_whole:
            known = destination.stored_parents()
            parents.add_stored(p if has_marks else p._replace(mark=None) for p in known)
        if job.parent:
            parents.choose(not self._is_whole)
        else:
            listed = (Found(row, {}, {}) for row in job.for_each)
            parents.choose_listed(listed, job.digests.filters.without_secret)
        if valid and not has_marks:
            # Format 1 had one watermark for all the rows of for_each.
            parents.fill_marks(as_stored(valid))
        facts = parents.digest(), job.lookback, is_full
        job.read_for(parents, str(facts) if job.parent or has_marks else None)
        return None if is_full or parents.lacks_marks() else valid

    def mark(self, number: int) -> Watermark | None:
        text = self._list.wanted(number)[2]
        return None if text is None else from_stored(text, self._job.mark_type)

    def move_marks(
        self,
        found: Iterable[tuple[int, Watermark | None]],
        latest: Watermark | None,
        refused: Collection[int],
    ) -> Watermark | None:
        """Sets the watermarks of these parents, less the `refused`. Returns the latest of all."""
        for number, mark in found:
            if mark is not None and number not in refused:
                self._list.set_mark(number, as_stored(mark))
                latest = latest if latest and mark.is_before(latest) else mark
        return latest

    def for_load(self, state: State, is_sample: bool, refused: Collection[int]) -> ReadParents:
        """Also notes in `state` for which settings the stored parents are valid."""
        job, parents = self._job, self._list
        if job.parent and not is_sample:
            state.parents = StoredParents(job.digests.rows(), job.digests.filters.digest())
        elif job.replaces or not job.parent:
            state.parents = None
        if refused and (job.deletes.missing or (job.parent and not job.full_refresh)):
            those = counted(len(refused), "parent")
            log.warning("The rows of %s stay, since the response had an error status.", those)
            job.replaces = job.full_refresh
        count = 0 if is_sample else len(parents)
        is_stored = (job.parent or job.is_incremental) and not is_sample
        return ReadParents(
            job.parent,
            self._key,
            self._is_whole and not is_sample,
            lambda: self._batches(
                lambda: (
                    self._columns(*parents.wanted(n)[:2]) for n in range(count) if n not in refused
                )
            ),
            lambda: self._batches(lambda: (self._columns(*one) for one in parents.living())),
            (lambda: parents.to_store(bool(job.parent), refused)) if is_stored else None,
        )

    def _take(self, table: Destination) -> None:
        job, state = self._job, table.read_state()
        # A read without rows or a key makes no table.
        was_empty = not state.columns and state.last_run and state.last_run.outcome == "complete"
        if not table.exists() and not was_empty:
            raise ConfigError(
                f"parent names {job.parent}, and the target has no such table.",
                hint="Sync that table first, or check `parent`.",
            )
        key = state.key or job.filled
        names = [parent_key_column(name) for name in key]
        self._key = {
            child: state.columns[name].column if name in state.columns else name
            for child, name in zip(names, key, strict=True)
        }
        job.add_parent_key(names)
        self._list.add(self._found(table.stored_rows(), key))
        for child in state.children.values():
            items = table.stored_items(child)
            self._list.add_children(([item.get(n) for n in names], item) for item in items)

    def _found(self, rows: Iterable[dict[str, Any]], key: list[str]) -> Iterator[Found]:
        job, skipped = self._job, dict[str, int]()
        for row in rows:
            for name in (name for name in (*job.filled, *key) if name not in row):
                raise ConfigError(
                    f"Nothing fills {{{{{name}}}}}: {job.parent} has no such column.",
                    hint=printable(nearest(name, row).strip()),
                )
            if null := next((name for name in (*job.filled, *key) if row[name] is None), None):
                skipped[null] = skipped.get(null, 0) + 1
                continue
            # A reload changes it, though the row is the same.
            whole = row | {LOADED_AT: None}
            yield Found({n: row[n] for n in job.filled}, {n: row[n] for n in key}, whole)
        for name, count in skipped.items():
            those = counted(count, "row")
            log.warning("Nothing is read for %s of %s with no %s.", those, job.parent, name)

    def _describe(self, number: int, row: Any, key: Mapping[str, Any], mark: str | None) -> Parent:
        job, columns = self._job, self._columns(row, key)
        if job.field:
            columns = {**columns, NUMBER: number}
        if mark is None or not self._sends_marks:
            return Parent(row, columns)
        params, since = job.query_for(job.looking_back(from_stored(mark, job.mark_type)))
        return Parent(row, columns, since, params)

    def _columns(self, row: Any, key: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._job.parent:
            return {AS_NAMED + parent_key_column(name): value for name, value in key.items()}
        return self._job.for_each_columns(row)

    def _batches(self, rows: Callable[[], Iterator[Any]]) -> Iterator[pa.RecordBatch]:
        """Named as in the read's rows, and as text unless `dtypes` converts them."""
        schema, names = self._job.table_schema(), list[str]()
        for batch in _as_batches(rows()):
            if not names:
                schema.observe(batch)
                names = [schema.final_names[own] for own in schema.parent_names.values()]
                schema = schema.with_text(name for name in names if not schema.dtype_of(name))
            schema.observe(batch)
            if names:
                yield schema.convert(batch).select(names)


def columns_of(target: str, name: str) -> set[str]:
    with open_destination(target, name, writing=False) as table:
        return set(table.read_state().columns).union(*table.stored_rows(1))


def _as_batches(rows: Iterator[Mapping[str, Any]]) -> Iterator[Batch]:
    while some := list(islice(rows, _ROWS_A_BATCH)):
        values = verbatim_values(map(encode, some))
        columns = {name: cells_of([row[name] for row in values]) for name in values[0]}
        yield Batch(len(some), "json", {}, columns)
