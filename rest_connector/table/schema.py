"""The one place that decides a read's columns and types, for every format and every sink."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.config import ResponseFields
from rest_connector.formats import RecordFormat
from rest_connector.paths.xml_path import local_name
from rest_connector.table.batch import JSON, Batch, Key, as_json, blanked
from rest_connector.table.column_names import (
    Column,
    column_names,
    is_inherited,
    possible_names,
    usual_name,
)
from rest_connector.table.columns import Columns, ColumnType
from rest_connector.table.dtypes import chosen_column
from rest_connector.table.json_column import JsonColumn, Lists, text_of
from rest_connector.table.text_column import TextColumn, notations, without_empty
from rest_connector.table.xml_columns import XmlColumns


class Schema:
    """`observe` every batch, then `convert` each: page boundaries then change nothing.

    Converting between observations gives the types so far, and pins the names given out.
    """

    def __init__(
        self,
        parsing: ResponseFields,
        dtypes: Mapping[str, str] | None = None,
        lists: Lists = "arrow",
    ) -> None:
        self.rows = 0
        self._parsing = parsing
        self._dtypes = dtypes or {}
        self._lists: Lists = lists
        self._null_values = pa.array(parsing.null_values, pa.string())
        self._source: RecordFormat = "json"
        self._own = Columns(self._new_column, self._clean)
        self._parents: dict[str, ColumnType] = {}
        self._texts: dict[str, TextColumn] = {}
        self._pinned: dict[Column, str] = {}
        self._settled: _Settled | None = None
        self._chosen_seen: set[str] = set()

    def observe(self, batch: Batch) -> None:
        if not self.rows:
            self._source = batch.source
            if batch.source == "xml":
                self._own = XmlColumns(self._new_column, self._clean, self._lists)
        self._own.observe(batch, self.rows)
        for name, cells in batch.parents.items():
            if name not in self._parents:
                self._parents[name] = self._chosen(name, "json") or JsonColumn(self._lists, 1)
            self._parents[name].observe(cells, self.rows)
        self.rows += batch.rows
        self._settled = None

    @property
    def arrow(self) -> pa.Schema:
        return self._settle().schema

    @property
    def unseen_dtypes(self) -> list[str]:
        """The columns that dtypes names and no record has. They come out last, all missing."""
        return [name for name in self._dtypes if name not in self._chosen_seen]

    @property
    def ambiguous(self) -> list[str]:
        """The columns left as text because their numbers read two ways."""
        return [name for name, column in self._texts.items() if column.is_ambiguous]

    def unusual_keys(self) -> dict[str, list[str]]:
        """The keys of the columns whose dotted name doesn't show where they nest."""
        if self._source not in ("json", "xml"):
            return {}
        keys = {
            name: list(map(local_name, key) if self._source == "xml" else key)
            for key, name in self._settle().names.items()
            if isinstance(key, tuple) and "." in name and not is_inherited(key, self._source)
        }
        return {
            n: k for n, k in keys.items() if not all(map(str.isidentifier, k)) and ".".join(k) == n
        }

    def convert(self, batch: Batch, first_row: int = 0) -> pa.RecordBatch:
        settled = self._settle()
        self._pinned |= settled.names
        cells: dict[Column, pa.Array] = dict(self._own.convert(batch, settled.own, first_row))
        for name, values in batch.parents.items():
            cells[name] = self._parents[name].convert(values, self._parents[name].type, first_row)
        by_name = {settled.names[c]: values for c, values in cells.items() if c in settled.names}
        if not settled.schema:
            return pa.record_batch({"": pa.nulls(batch.rows)}).select([])
        missing = {to: pa.nulls(batch.rows, to) for to in settled.distinct_types}
        arrays = [by_name.get(name, missing[to]) for name, to in settled.fields]
        return pa.RecordBatch.from_arrays(arrays, schema=settled.schema)

    def table(self, batches: Iterable[Batch], first_row: int = 0) -> pa.Table:
        converted = []
        for batch in batches:
            converted.append(self.convert(batch, first_row))
            first_row += batch.rows
        return pa.Table.from_batches(converted, self.arrow)

    def _settle(self) -> "_Settled":
        if self._settled is None:
            own = self._own.types()
            parents = ((name, column.type) for name, column in self._parents.items())
            types: dict[Column, pa.DataType] = dict((*own.items(), *parents))
            names = column_names(types, self._source, self._pinned)
            fields = {name: types[column] for column, name in names.items()}
            for name in self.unseen_dtypes:
                fields.setdefault(
                    name, chosen_column(name, self._dtypes[name], "json", "auto").type
                )
            self._settled = _Settled(own, names, fields)
        return self._settled

    def _new_column(self, key: Key) -> ColumnType:
        if chosen := self._chosen(key, self._source):
            return chosen
        if self._source == "json":
            return JsonColumn(self._lists, len(key))
        readings = notations(self._parsing.decimal, self._source == "regional")
        column = TextColumn(readings if self._parsing.infer_types else [])
        self._texts[usual_name(key, self._source)] = column
        return column

    def _chosen(self, column: Column, source: RecordFormat) -> ColumnType | None:
        spellings = possible_names(column, self._source)
        name = next((name for name in spellings if name in self._dtypes), None)
        if name is None:
            return None
        self._chosen_seen.add(name)
        return chosen_column(name, self._dtypes[name], source, self._parsing.decimal)

    def _clean(self, cells: pa.Array) -> pa.Array:
        if self._source != "json" and cells.type == pa.string():
            cells = without_empty(cells)
        if not len(self._null_values) or cells.type == pa.null():
            return cells
        texts = text_of(cells)
        if self._source != "json":
            texts = pc.utf8_trim_whitespace(texts)
        mask = pc.is_in(texts, self._null_values)
        return as_json(blanked(cells.storage, mask)) if cells.type == JSON else blanked(cells, mask)


class _Settled:
    """The columns as they stand, worked out once for all the batches that follow."""

    def __init__(
        self, own: dict[Key, pa.DataType], names: dict[Column, str], fields: dict[str, pa.DataType]
    ) -> None:
        self.own = own
        self.names = names
        self.fields = list(fields.items())
        self.schema = pa.schema(self.fields)
        self.distinct_types = set(fields.values())
