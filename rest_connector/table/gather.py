"""Gathers the records of many small pages, so that Arrow's cost for a column is paid seldom."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rest_connector.exact_json import encode, spelled_values
from rest_connector.formats import CellRecords, Records
from rest_connector.formats.records import LineRecords
from rest_connector.table.batch import Batch, cells_of
from rest_connector.table.flatten import Flattener

_FULL_ROWS = 10_000
_FULL_BYTES = 2 * 1024 * 1024


class Gatherer:
    def __init__(self, keep_whole: Collection[str] = ()) -> None:
        self._flattener = Flattener(keep_whole)
        self._runs: list[Records] = []
        self._parents: list[Mapping[str, Any]] = []
        self._rows = self._bytes = 0

    def add(self, records: Records, parent: Mapping[str, Any] | None = None) -> None:
        """`parent` has the for_each values that these records were read with."""
        self._runs.append(records)
        self._parents.append(parent or {})
        self._rows += len(records)
        self._bytes += records.size

    @property
    def full(self) -> bool:
        return self._rows >= _FULL_ROWS or self._bytes >= _FULL_BYTES

    def take(self) -> list[Batch]:
        runs, parents = self._runs, self._parents
        self._runs, self._parents, self._rows, self._bytes = [], [], 0, 0
        if not runs:
            return []
        batches = self._flattener.flatten(_joined(runs))
        return list(_with_parents(batches, runs, parents) if any(parents) else batches)


def _joined(runs: list[Any]) -> Records:
    if len(runs) == 1:
        return runs[0]  # type: ignore[no-any-return]
    if isinstance(runs[0], CellRecords):
        tables = [run.table for run in runs]
        return CellRecords(pa.concat_tables(tables, promote_options="default"), runs[0].source)
    return LineRecords(
        b"\n".join(run.text for run in runs),
        sum(map(len, runs)),
        lambda: list(chain.from_iterable(run.items for run in runs)),
        runs[0].source,
    )


def _with_parents(
    batches: Iterator[Batch], runs: list[Records], parents: list[Mapping[str, Any]]
) -> Iterator[Batch]:
    rows = spelled_values(map(encode, parents))
    columns = {name: cells_of([row[name] for row in rows]) for name in rows[0]}
    owners = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    for batch in batches:
        mine, owners = owners[: batch.rows], owners[batch.rows :]
        yield replace(batch, parents={name: cells.take(mine) for name, cells in columns.items()})
