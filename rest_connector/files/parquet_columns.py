"""Replaces the columns that a usual reader of Parquet would refuse or alter, and undoes that."""

import logging
from collections.abc import Container, Iterable, Iterator

import pyarrow as pa

from rest_connector.table.batch import JSON, as_json, encode_cells
from rest_connector.table.to_text import format_column

log = logging.getLogger(__name__)

# pyarrow's datasets, and so pandas, add columns of these names to those of the file.
_RESERVED = ("__filename", "__fragment_index", "__batch_index", "__last_in_fragment")
_OWN_NAME, _FILLER = b"rest_connector.name", b"rest_connector.filler"


def portable(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """A batch may lack some of the columns."""
    places = {name: place for place, name in enumerate(schema.names)}
    fields = [_portable_field(field, places) for field in schema]
    # DuckDB opens no file without a column.
    filler = pa.field("value", pa.string(), metadata={_FILLER: b"true"})
    target = pa.schema(fields or [filler], schema.metadata)

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        wanted = pa.schema(map(target.field, map(places.__getitem__, batch.column_names)))
        if batch.schema == wanted:
            return batch
        return pa.record_batch(list(map(_convert, batch.columns, wanted.types)), schema=wanted)

    return target, map(convert, batches)


def as_exported(table: pa.Table) -> pa.Table:
    """The table with the columns and names that were given to `portable`."""
    notes = [field.metadata or {} for field in table.schema]
    if any(_FILLER in note for note in notes) and table.num_columns == 1:
        return table.select([]) if table[0].null_count == table.num_rows else table
    if not any(_OWN_NAME in note for note in notes):
        return table
    pairs = zip(notes, table.column_names, strict=True)
    names = [note.get(_OWN_NAME, b"").decode() or name for note, name in pairs]
    return table.rename_columns(names).replace_schema_metadata(table.schema.metadata)


def _portable_field(field: pa.Field, taken: Container[str]) -> pa.Field:
    kind = _portable_type(field.type)
    field = field.with_type(JSON if kind is None else kind)
    if field.name not in _RESERVED:
        return field
    name = field.name
    while name in taken:
        name += "_"
    log.warning("The column %s is saved as %s, since pyarrow reserves its name.", field.name, name)
    return field.with_name(name).with_metadata({_OWN_NAME: field.name})


def _portable_type(kind: pa.DataType) -> pa.DataType | None:
    """None for over 38 digits, which DuckDB rounds to a float and Spark refuses."""
    if pa.types.is_list(kind):
        item = _portable_type(kind.value_type)
        return None if item is None else pa.list_(item)
    if pa.types.is_struct(kind):
        parts = {part.name: _portable_type(part.type) for part in kind}
        return None if None in parts.values() else pa.struct(parts)
    if pa.types.is_null(kind):
        return pa.string()
    return None if pa.types.is_decimal256(kind) else kind


def _convert(column: pa.Array, to: pa.DataType) -> pa.Array:
    if column.type == to:
        return column
    if to != JSON:
        return column.cast(to)
    if pa.types.is_decimal(column.type):
        return as_json(format_column(column).cast(pa.string()))
    return encode_cells(column.to_pylist()) if len(column) else pa.nulls(0, JSON)
