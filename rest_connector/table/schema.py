"""Decides a read's columns and their types.

A `Schema` sees every batch before it converts any, so page boundaries never change a type. It gives
each column to one class, which decides the type:

    The column            Class         The type is
    is named in `dtypes`  DtypeColumn   the user's
    came from JSON        JsonColumn    that of its values, or text if their kinds are mixed
    came from CSV or XML  TextColumn    a number or boolean if every value is one, else text

All three ask `Numbers` for the narrowest type that keeps every digit. `XmlColumns` decides which
elements are lists.

A sink may have types of its own: a Spark schema (spark/cast.py), or a table that exists already
(sync/schema_changes.py). It casts these columns once more, with cast.py.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.config import ResponseFields
from rest_connector.formats import RecordFormat
from rest_connector.formats.encoding import spool
from rest_connector.formats.xml_values import TEXT
from rest_connector.paths.xml_path import local_name
from rest_connector.table.batch import (
    JSON,
    SENT,
    Batch,
    Key,
    RowNumber,
    as_json,
    null_where,
    texts_of,
)
from rest_connector.table.columns import (
    ColumnKey,
    Columns,
    ColumnType,
    Types,
    XmlColumns,
    column_names,
    is_inherited,
    possible_names,
    usual_name,
)
from rest_connector.table.dates import MaybeDates
from rest_connector.table.dtypes import GlobColumn, SinkDtype, dtype_column
from rest_connector.table.globs import ColumnName, best_match, is_glob, late_column_error
from rest_connector.table.infer_json import JsonColumn, Lists
from rest_connector.table.infer_text import TextColumn, notations_for, without_empty
from rest_connector.table.names import Namer
from rest_connector.table.selection import Selection

# Beyond so many columns, a chunk that fills under a tenth of them leaves out the rest.
_MANY_COLUMNS = 2_000


class Schema:
    """Converting between observations gives the types so far, and pins the columns' names.

    `dtypes` goes by the columns' own names, and `namer` then gives them their final ones.
    `selection` orders the columns. Its records have been pruned already.
    """

    def __init__(
        self,
        parsing: ResponseFields,
        dtypes: Mapping[str, str] | None = None,
        lists: Lists = "arrow",
        parent_names: Mapping[str, str] | None = None,
        *,
        parse_dates: bool = False,
        namer: Namer | None = None,
        selection: Selection | None = None,
        optional: Iterable[str] = (),
    ) -> None:
        """`optional` has the names in `dtypes` that make no column unless a record has them."""
        self._optional = set(optional)
        self.rows = 0
        # For the columns that `dtypes` doesn't name.
        self.sink_dtype: SinkDtype | None = None
        self._parse_dates, self._namer = parse_dates, namer or Namer()
        self._selection = selection or Selection((), ())
        self._parent_names = parent_names
        self._parsing = parsing
        self._dtypes = dtypes or {}
        self._lists: Lists = lists
        self._null_values = pa.array(parsing.null_values, pa.string())
        self._source: RecordFormat = "json"
        self._own = Columns(self._new_column, self._clean, lists)
        self._parents: dict[str, ColumnType] = {}
        self._texts: dict[str, TextColumn] = {}
        self._pinned: dict[ColumnKey, str] = dict((parent_names or {}).items())
        self._of_parents = set(self._pinned.values())
        self._given_out = set(self._of_parents)
        self._layout: _Layout | None = None
        self._pinned_layout: _Layout | None = None
        # The records' columns that `dtypes` names in full.
        self._named: set[Key] = set()
        self._used_dtypes: set[str] = set()
        self._globs = [name for name in self._dtypes if is_glob(name)]
        self._chosen: dict[ColumnKey, str] = {}
        self._objects: Counter[Key] = Counter()

    def with_text(self, names: Iterable[str]) -> "Schema":
        """A schema that has observed nothing, in which these columns keep their text as sent."""
        own = {final: name for name, final in self.final_names.items()}
        return Schema(
            self._parsing,
            {**self._dtypes, **{ColumnName(own[name]): "string" for name in names}},
            self._lists,
            self._parent_names,
            parse_dates=self._parse_dates,
            namer=replace(self._namer, pinned=self._namer.pinned | self.final_names),
            selection=self._selection,
            optional=self._optional,
        )

    def observe(self, batch: Batch, *, count_rows: bool = True) -> None:
        """Without `count_rows`, errors give no row number. A partition doesn't know them."""
        first_row, batch = self.rows if count_rows else None, batch.without([SENT])
        if not self.rows:
            self._source = batch.source
            if batch.source == "xml":
                self._own = XmlColumns(self._new_column, self._clean, self._lists)
        if self._globs:
            # A name that is a column is no glob.
            columns = {usual_name(key, self._source) for key in batch.columns | batch.parents}
            if late := columns.intersection(self._globs, self._used_dtypes):
                raise late_column_error(min(late))
            self._globs = [name for name in self._globs if name not in columns]
        self._own.observe(batch, first_row)
        for name, cells in batch.parents.items():
            if name not in self._parents:
                chosen = self._from_dtypes(name, "json")
                self._parents[name] = chosen or self._inferred(JsonColumn(self._lists, 1))
            self._parents[name].observe(cells, first_row)
        self.rows += batch.rows
        self._objects.update({(): batch.rows, **batch.objects})
        self._layout = None

    @contextlib.contextmanager
    def for_chunk(self, batches: Sequence[Batch]) -> Iterator[None]:
        """Meanwhile, if these observed batches are sparse, the schema has only their columns.

        Those of `dtypes` and for_each stay. All earlier batches must have been converted.
        """
        keys = {key for batch in batches for key in (*batch.columns, *batch.objects)}
        if len(self._pinned) + len(keys) + len(self._parents) > _MANY_COLUMNS:
            filled = [*self._own.types(keys), *self._parents]
            columns = len(self._pinned) + sum(key not in self._pinned for key in filled)
            if columns > max(_MANY_COLUMNS, 10 * len(filled)):
                self._layout = self._layout_of(self._own.types(keys | self._named))
        try:
            yield
        finally:
            self._layout = None

    @property
    def arrow(self) -> pa.Schema:
        return self._lay_out().schema

    @property
    def unseen_dtypes(self) -> list[str]:
        """The columns that dtypes names and no record has. They come out last, all missing."""
        unseen = (name for name in self._dtypes if name not in self._used_dtypes | self._optional)
        return [name for name in unseen if not is_glob(name) and self._selection.may_keep(name)]

    @property
    def final_names(self) -> dict[str, str]:
        """Each column's own name, and the name that it comes out with."""
        return self._lay_out().final

    def dtype_of(self, name: str) -> str | None:
        """The type that `dtypes` gives the column with this final name."""
        return next((self._chosen[key] for key in self._keys_of(name) if key in self._chosen), None)

    @property
    def ambiguous(self) -> list[str]:
        """The columns left as text because their numbers read two ways."""
        return [name for name, column in self._texts.items() if column.is_ambiguous]

    @property
    def parent_names(self) -> dict[str, str]:
        """The name that each for_each column has got."""
        return {key: name for key, name in self._lay_out().names.items() if isinstance(key, str)}

    def only(self, batch: Batch, name: str) -> Batch:
        """The part of an observed batch that fills this column."""
        keys = self._keys_of(name)
        keys |= {(*key, TEXT) for key in keys if self._source == "xml" and isinstance(key, tuple)}
        columns = {key: cells for key, cells in batch.columns.items() if key in keys}
        parents = {key: cells for key, cells in batch.parents.items() if key in keys}
        return Batch(batch.rows, batch.source, columns, parents)

    def unusual_keys(self) -> dict[str, list[str]]:
        """The keys of the columns whose dotted name doesn't show where they nest."""
        if self._source not in ("json", "xml"):
            return {}
        unusual, final = {}, self.final_names
        for key, own in self._lay_out().names.items():
            name = final[own]
            if isinstance(key, tuple) and "." in name and not is_inherited(key, self._source):
                steps = list(map(local_name, key) if self._source == "xml" else key)
                if ".".join(steps) == name and not all(map(str.isidentifier, steps)):
                    unusual[name] = steps
        return unusual

    def lost_in_table(self) -> dict[str, Any]:
        """What the converted rows no longer show of the JSON records, for `TableOrigin`."""
        if self._source != "json":
            return {}
        names, final, seen = self._lay_out().names, self.final_names, self._objects
        own = [key for key in names if isinstance(key, tuple)]
        paths = dict.fromkeys(key[:end] for key in own for end in range(1, len(key)))
        columns = {final[names[key]]: self._own.type_at(key) for key in own}
        notes = {
            "null_objects": [list(p) for p in paths if not seen[p] or seen[p] < seen[p[:-1]]],
            "mixed_kinds": {
                name: {part: list(kinds) for part, kinds in msgspec.structs.asdict(mixed).items()}
                for name, column in columns.items()
                if isinstance(column, JsonColumn) and (mixed := column.mixed)
            },
        }
        return {name: note for name, note in notes.items() if note}

    def convert(
        self, batch: Batch, first_row: RowNumber = 0, *, is_sparse: bool = False
    ) -> pa.RecordBatch:
        """With `is_sparse`, it leaves out the columns that the batch has no cells for."""
        layout, batch = self._lay_out(), batch.without([SENT])
        if layout is not self._pinned_layout:
            self._pin(layout)
        cells: dict[ColumnKey, pa.Array] = dict(self._own.convert(batch, layout.own, first_row))
        for name, values in batch.parents.items():
            cells[name] = self._parents[name].convert(values, self._parents[name].type, first_row)
        by_name = {layout.names[c]: values for c, values in cells.items() if c in layout.names}
        if not (by_name if is_sparse else layout.schema):
            return pa.record_batch({"": pa.nulls(batch.rows)}).select([])
        if is_sparse:
            return pa.record_batch({layout.final[name]: by_name[name] for name in by_name})
        nulls = functools.cache(lambda to: pa.nulls(batch.rows, to))
        arrays = [by_name[n] if n in by_name else nulls(to) for n, to in layout.types.items()]
        return pa.RecordBatch.from_arrays(arrays, schema=layout.schema)

    def table(self, batches: Iterable[Batch], first_row: int = 0) -> pa.Table:
        converted = []
        for batch in batches:
            converted.append(self.convert(batch, first_row))
            first_row += batch.rows
        return pa.Table.from_batches(converted, self.arrow)

    def _pin(self, layout: "_Layout") -> None:
        self._pinned_layout = layout
        self._pinned |= layout.names
        self._given_out.update(layout.names.values())
        if self._namer.changes_names:
            self._namer.pinned |= layout.final

    def _lay_out(self) -> "_Layout":
        if self._layout is None:
            self._layout = self._layout_of(self._own.types())
        return self._layout

    def _layout_of(self, own: Types) -> "_Layout":
        parents = ((name, column.type) for name, column in self._parents.items())
        types: dict[ColumnKey, pa.DataType] = dict((*own.items(), *parents))
        names = column_names(types, self._source, self._pinned, self._given_out)
        fields = {name: types[column] for column, name in names.items()}
        for name in self.unseen_dtypes:
            fields.setdefault(name, dtype_column(name, self._dtypes[name], "json", "auto").type)
        if self._selection.select:
            fields = {n: fields[n] for n in sorted(fields, key=self._selection.position)}
        final = self._namer.final_names(fields)
        schema = pa.schema({final[name]: to for name, to in fields.items()})
        return _Layout(own, names, fields, schema, final)

    def _keys_of(self, final: str) -> set[ColumnKey]:
        return {key for key, own in self._lay_out().names.items() if self.final_names[own] == final}

    def _inferred(self, column: JsonColumn | TextColumn) -> ColumnType:
        return MaybeDates(column) if self._parse_dates else column

    def _new_column(self, key: Key) -> ColumnType:
        if chosen := self._from_dtypes(key, self._source):
            return chosen
        if self._source == "json":
            return self._inferred(JsonColumn(self._lists, len(key)))
        notations = notations_for(self._parsing.decimal, self._source == "regional")
        may_group = self._source != "xml" and self._parsing.decimal == "auto"
        column = TextColumn(notations if self._parsing.infer_types else [], may_group)
        self._texts[usual_name(key, self._source)] = column
        return self._inferred(column)

    def _from_dtypes(self, column: ColumnKey, source: RecordFormat) -> ColumnType | None:
        names: Sequence[str] = possible_names(column, self._source)
        if (
            not isinstance(column, str)
            and (usual := usual_name(column, source)) in self._of_parents
        ):
            names = [f"{usual}_2"]
        name = next((n for n in names if n in self._dtypes), None)
        given = best_match(names[-1], self._globs) if name is None else name
        if given is None:
            wanted = self.sink_dtype and next(filter(None, map(self.sink_dtype, names)), None)
            return (
                dtype_column(names[-1], wanted, source, self._parsing.decimal) if wanted else None
            )
        self._used_dtypes.add(given)
        self._chosen[column] = self._dtypes[given]
        if name is not None and not isinstance(column, str):
            self._named.add(column)
        typed = dtype_column(name or names[-1], self._dtypes[given], source, self._parsing.decimal)
        return GlobColumn(typed) if name is None else typed

    def _clean(self, cells: pa.Array) -> pa.Array:
        if self._source != "json" and cells.type == pa.string():
            cells = without_empty(cells)
        if not len(self._null_values) or cells.type == pa.null():
            return cells
        texts = texts_of(cells)
        if self._source != "json":
            texts = pc.utf8_trim_whitespace(texts)
        mask = pc.is_in(texts, self._null_values)
        if cells.type == JSON:
            return as_json(null_where(cells.storage, mask))
        return null_where(cells, mask)


class _Layout(NamedTuple):
    """The columns so far, worked out once for all the batches that follow."""

    own: dict[Key, pa.DataType]
    names: dict[ColumnKey, str]
    types: dict[str, pa.DataType]
    schema: pa.Schema
    final: dict[str, str]


class Spooled:
    """A table of any size in constant memory: `add` every batch, then take `batches()`."""

    def __init__(self, types: Schema) -> None:
        self.types = types
        self.report: dict[str, Any] = {}
        self._file = spool()
        self._sizes: list[int] = []

    def add(self, batch: Batch) -> None:
        self.types.observe(batch)
        self._sizes.append(self._file.write(batch.to_bytes()))

    @property
    def schema(self) -> pa.Schema:
        return self.types.arrow

    @property
    def rows(self) -> int:
        return self.types.rows

    def batches(self, *, is_sparse: bool = False) -> Iterator[pa.RecordBatch]:
        """Can be called more than once."""
        at = row = 0
        for size in self._sizes:
            self._file.seek(at)
            batch = Batch.from_bytes(self._file.read(size))
            yield self.types.convert(batch, row, is_sparse=is_sparse)
            at, row = at + size, row + batch.rows

    def close(self) -> None:
        self._file.close()
