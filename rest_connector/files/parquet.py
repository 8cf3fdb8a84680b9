"""Parquet, with lists and objects in their own types."""

from collections.abc import Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rest_connector.errors import ConfigError
from rest_connector.messages import printable
from rest_connector.table.to_text import regrouped

_NULLABLE = {pa.int64(): "Int64", pa.bool_(): "boolean"}


def write_parquet(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    try:
        with pq.ParquetWriter(file, _noted_for_pandas(schema), compression="zstd") as writer:
            for batch in regrouped(batches, rows=131_072, size=32 << 20):
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise ConfigError(
            f"Parquet can't hold these rows: {printable(str(error))}. Write .jsonl, or keep the "
            'column as text with dtypes "json".'
        ) from None


def _noted_for_pandas(schema: pa.Schema) -> pa.Schema:
    """Without this note, pandas reads integers beside a null as floats, and rounds large ones."""
    columns = {f.name: pd.Series(dtype=_NULLABLE[f.type]) for f in schema if f.type in _NULLABLE}
    return schema.with_metadata(pa.Schema.from_pandas(pd.DataFrame(columns), False).metadata)
