"""Tells an absent field from a null one, which flattening makes alike.

Each staged row gets the names of its record's fields, in the batch's column `SENT`.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.exact_json import verbatim_values
from rest_connector.formats import CellRecords, Records
from rest_connector.table.batch import SENT, Batch, Key
from rest_connector.table.columns import usual_name
from rest_connector.table.globs import with_outer_names

# In place of the names: the record counts as having every field.
_WHOLE = "null"


def with_sent_fields(batches: list[Batch], pages: Sequence[Records]) -> list[Batch]:
    """`batches` are the flattened `pages`."""
    names = (json.dumps(fields) for page in pages for fields in _fields_of(page))
    return [
        replace(b, columns=b.columns | {SENT: pa.array(list(islice(names, b.rows)), pa.string())})
        for b in batches
    ]


def as_whole(batch: Batch, is_whole: pa.Array) -> Batch:
    """These records replace their row, and so clear the fields that they lack."""
    sent = pc.if_else(is_whole, _WHOLE, batch.columns[SENT])
    return replace(batch, columns=batch.columns | {SENT: sent})


def were_sent(batch: Batch, names: Sequence[str]) -> list[pa.Array]:
    """For each column, by its own name, which records have it or a null in its object's place."""
    shapes = batch.columns[SENT].dictionary_encode()
    sent = [set(names if t == _WHOLE else json.loads(t)) for t in shapes.dictionary.to_pylist()]
    outer = [{o for name in fields for o in with_outer_names(name)} for fields in sent]
    found = []
    for name in names:
        within = with_outer_names(name)
        has = [name in o or not s.isdisjoint(within) for s, o in zip(sent, outer, strict=True)]
        found.append(pa.array(has, pa.bool_()).take(shapes.indices))
    return found


def _fields_of(page: Records) -> Iterator[list[str]]:
    if isinstance(page, CellRecords):
        yield from [page.table.column_names] * len(page)
    elif len(page):
        for record in verbatim_values(page.items):
            fields = record if type(record) is dict else {"value": record}
            yield [usual_name(key, page.source) for key in _leaves(fields, ())]


def _leaves(record: dict[str, Any], path: Key) -> Iterator[Key]:
    for name, value in record.items():
        if type(value) is dict:
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name)
