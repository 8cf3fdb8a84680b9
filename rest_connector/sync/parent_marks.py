"""A watermark for each parent. `State.watermark` is then the latest, and says if they are valid."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby, islice

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.read.mark_path import Token
from rest_connector.read.marks import Watermark
from rest_connector.sync.keys import Batches
from rest_connector.table import Batch

# Among a staged batch's parent columns, the parent's number. It never reaches the table.
NUMBER = "\0"
# A staged batch with this column has no records, but what ended some parents' reads at mark_path.
_TOKEN = "\0\0"
_MOST_HELD_BATCHES = 8


def as_stored(mark: Watermark) -> str:
    return mark.text if mark.is_number else json.dumps(mark.text)


def from_stored(text: str, kind: type[Watermark]) -> Watermark:
    return kind(json.loads(text)) if text.startswith('"') else kind(text, True)


def records_in(staged: Iterable[Batch]) -> Iterator[Batch]:
    """The batches as the table gets them."""
    for batch in (batch for batch in staged if _TOKEN not in batch.parents):
        yield replace(batch, parents={n: c for n, c in batch.parents.items() if n != NUMBER})


def token_batch(tokens: Mapping[int, Watermark]) -> Batch:
    """Staged with the pages, so that a resumed run still has them."""
    cells = {NUMBER: pa.array([*tokens]), _TOKEN: pa.array(map(as_stored, tokens.values()))}
    return Batch(len(tokens), "json", {}, cells)


def tokens_by_parent(staged: Batches) -> Iterator[tuple[int, Watermark]]:
    for cells in (batch.parents for batch in staged() if _TOKEN in batch.parents):
        for number, text in zip(cells[NUMBER].to_pylist(), cells[_TOKEN].to_pylist(), strict=True):
            yield number, from_stored(text, Token)


def rows_by_parent(staged: Batches) -> Iterator[tuple[int, Batches]]:
    """Each parent that has rows, with a way to go through them any number of times."""

    def again(wanted: int) -> Iterator[Batch]:
        return (part for number, part in _parts(staged()) if number == wanted)

    for number, parts in groupby(_parts(staged()), lambda pair: pair[0]):
        held = [part for _, part in islice(parts, _MOST_HELD_BATCHES + 1)]
        is_all = len(held) <= _MOST_HELD_BATCHES
        yield number, held.__iter__ if is_all else functools.partial(again, number)


def _parts(batches: Iterator[Batch]) -> Iterator[tuple[int, Batch]]:
    # Rows that were staged under format 1 have no number, so their parents keep their marks.
    for batch in (batch for batch in batches if NUMBER in batch.parents):
        runs, start, plain = pc.run_end_encode(batch.parents[NUMBER]), 0, next(records_in([batch]))
        for number, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            columns = {key: cells[start:end] for key, cells in plain.columns.items()}
            parents = {key: cells[start:end] for key, cells in plain.parents.items()}
            yield number, Batch(end - start, batch.source, columns, parents)
            start = end
