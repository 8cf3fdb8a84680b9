"""Finds the tombstones in staged batches: the records that `deleted_field` marks as deleted."""

import contextlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rest_connector.errors import ConfigError, ParseError
from rest_connector.formats.xml_values import TEXT
from rest_connector.messages import printable, shortened
from rest_connector.read.marks import parse_value, zoned
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import as_text
from rest_connector.sync.destinations import StagedRows
from rest_connector.sync.partial_rows import as_whole
from rest_connector.sync.state import State
from rest_connector.table import Batch, Schema
from rest_connector.table.batch import JSON, as_json, cells_of, value_as_text, values_of
from rest_connector.table.columns import usual_name

_WORDS = dict.fromkeys(("", "false", "f", "no", "n", "null", "none"), False)
_WORDS |= dict.fromkeys(("true", "t", "yes", "y"), True)


class Tombstones:
    """Splits a read into tombstones and the rows to load. It keeps two bits for each record."""

    def __init__(self, job: SyncJob, staged: StagedRows) -> None:
        self._job, self._staged = job, staged
        self._dead: list[pa.Array] = []
        self._filled: set[str] = set()  # the columns in which a tombstone has a value
        self._is_xml, first_row = False, 0
        for batch in staged.batches() if job.deletes.field else ():
            self._dead.append(is_dead := _find(job, staged.schema, batch, first_row))
            for key, cells in batch.columns.items() if is_dead.true_count else ():
                if cells.filter(is_dead).null_count < is_dead.true_count:
                    self._filled.add(usual_name(key, batch.source))
            self._is_xml, first_row = batch.source == "xml", first_row + batch.rows
        self._live = list(map(pc.invert, self._dead))
        self._anew = np.array([], np.int64)
        self.count = sum(is_dead.true_count for is_dead in self._dead)

    def key_texts(self) -> Iterator[tuple[int, list[pa.Array], pa.Array]]:
        """For each batch: the place of its first row, its keys as text, and which are dead."""
        job, first = self._job, 0
        for batch, is_dead in zip(self._staged.batches(), self._dead, strict=True):
            texts = [column_as_text(job, self._staged.schema, batch, name) for name in job.key]
            for name, cells in zip(job.key, texts, strict=True):
                if (place := pc.index(cells.is_null(), True).as_py()) >= 0:
                    row = first + place + 1
                    raise ConfigError(
                        f"Row {row:,} has no value in column {name}, which is primary_key."
                    )
            yield first, texts, is_dead
            first += batch.rows

    def drop(self, places: Sequence[int]) -> None:
        """These records count as neither tombstones nor rows."""
        ordered, first = np.sort(np.array(places, np.int64)), 0
        for number, is_dead in enumerate(self._dead):
            stays = ~_among(ordered, first, len(is_dead))
            self._dead[number] = pc.and_(is_dead, stays)
            self._live[number] = pc.and_(self._live[number], stays)
            first += len(is_dead)

    def start_anew(self, places: Sequence[int]) -> None:
        """These partial records follow a tombstone of their key, so the old row is gone."""
        self._anew = np.sort(np.array(places, np.int64))

    def live_rows(self, state: State) -> StagedRows:
        """Their types are chosen anew, so that no tombstone has a say."""
        job, staged = self._job, self._staged
        if not self.count and not self._is_xml:
            return staged
        stored = set(map(job.namer.own_name, [*state.columns, *job.key, job.field or ""]))

        def batches() -> Iterator[Batch]:
            first = 0
            for batch, is_live in zip(staged.batches(), self._live, strict=True):
                if len(self._anew):
                    batch = as_whole(batch, pa.array(_among(self._anew, first, batch.rows)))
                first += batch.rows
                if is_live.true_count:
                    yield _live_part(job, batch, is_live, stored, self._filled)

        schema = job.table_schema()
        for batch in batches():
            schema.observe(batch)
        return staged._replace(
            schema=schema,
            batches=batches,
            # An argument may name a column that only tombstones have.
            check_names=lambda _: staged.check_names(staged.schema),
            check_shaping=lambda _, names: staged.check_shaping(staged.schema, names),
        )


def _among(ordered: NDArray[np.int64], first: int, count: int) -> NDArray[np.bool_]:
    """Which of the `count` places from `first` on are in `ordered`."""
    low, high = np.searchsorted(ordered, [first, first + count])
    found = np.zeros(count, np.bool_)
    found[ordered[low:high] - first] = True
    return found


def column_as_text(job: SyncJob, schema: Schema, batch: Batch, name: str) -> pa.Array:
    """As the server wrote it, unless `dtypes` converts it."""
    own = next((own for own, final in schema.final_names.items() if final == name), name)
    texts, part = job.schema({own: schema.dtype_of(name) or "string"}), schema.only(batch, name)
    texts.observe(part)
    return as_text(texts.convert(part).column(0))


def _find(job: SyncJob, schema: Schema, batch: Batch, first_row: int) -> pa.Array:
    """True for each row that is one. `schema` has observed the batch."""
    found = pa.array(np.zeros(batch.rows, bool))
    for key, cells in batch.columns.items():
        if not job.deletes.is_field(name := usual_name(key, batch.source)):
            continue
        cells = _without_attributes(cells) if batch.source == "xml" else cells
        final = schema.final_names.get(name, name)
        if (schema.dtype_of(final) or "").startswith("date"):
            # A Unix time, or a time in a pattern, is known for one only by `dtypes`.
            part = Batch(batch.rows, batch.source, {key: cells})
            cells = schema.convert(part, first_row).column(final).cast(pa.string())
        plain = cells.storage if cells.type == JSON else cells
        if not len(distinct := plain.drop_null().unique()):
            continue
        values = values_of(as_json(distinct)) if cells.type == JSON else distinct.to_pylist()
        meanings = [_is_deleted(value, job.null_values) for value in values]
        if None in meanings:
            at = meanings.index(None)
            row = first_row + pc.index(plain, distinct[at]).as_py() + 1
            shown = printable(shortened(job.mask(repr(value_as_text(values[at]))), 80))
            raise ParseError(
                f"Column {job.deletes.field} has {shown} in row {row:,}. A deleted_field must hold "
                "true, 1, a date or an object, or else false, 0 or nothing. Nothing was changed.",
                hint="If this value stands for none, put it in `null_values`. If it is a time, "
                "say so in `dtypes`. Otherwise, turn it into true or false with `transform`.",
                kind="deleted_field",
            )
        if any(meanings):
            found = pc.or_(found, pc.is_in(plain, distinct.filter(pa.array(meanings))))
    return found


def _live_part(
    job: SyncJob, batch: Batch, is_live: pa.Array, stored: set[str], filled: set[str]
) -> Batch:
    """The rows that stay, without columns that only the others fill, unless they are `stored`."""
    columns = {}
    for key, cells in batch.columns.items():
        name, cells = usual_name(key, batch.source), cells.filter(is_live)
        if batch.source == "xml" and job.deletes.is_field(name):
            cells = _without_attributes(cells)
        is_empty = cells.null_count == len(cells)
        # A batch may also have, empty, the columns of the batches before it.
        may_be_theirs = is_live.false_count or name in filled
        if batch.source not in ("json", "xml") or not (is_empty and may_be_theirs):
            columns[key] = cells
        elif name in stored:
            columns[key] = pa.nulls(len(cells))
    parents = {name: cells.filter(is_live) for name, cells in batch.parents.items()}
    return Batch(is_live.true_count, batch.source, columns, parents, batch.objects)


def _without_attributes(cells: pa.Array) -> pa.Array:
    """In XML, `<deleted type="boolean">false</deleted>` and `<at nil="true"/>` are no objects."""

    def plain(value: Any) -> Any:
        if type(value) is not dict:
            return value
        is_empty = value.keys() <= {"@type", "@nil", "@null"}
        return value.get(TEXT, None if is_empty else value)

    return cells_of(list(map(plain, values_of(cells)))) if cells.type == JSON else cells


def _is_deleted(value: Any, null_values: frozenset[str]) -> bool | None:
    """None for a value that says neither."""
    if type(value) is dict:
        return True
    text = (value_as_text(value) or "").strip()
    if text in null_values or value == []:
        return False
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(parsed := parse_value(text), Decimal):
            return bool(parsed) if parsed in (0, 1) else None
        # Servers write these dates for "never", and taking them at their word would lose rows.
        is_placeholder = parsed.year in (1, 9999) or not zoned(parsed).timestamp()
        return None if is_placeholder else True
    return _WORDS.get(text.lower())
