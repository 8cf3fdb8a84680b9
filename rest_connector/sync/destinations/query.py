"""The rows of a user's query, as `write` and `push` take them."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.sync.destinations import check_takes_sql, open_destination

Chunk: TypeAlias = pa.Table | pd.DataFrame


@contextlib.contextmanager
def query_rows(target: str, sql: str) -> Iterator[Iterator[Chunk]]:
    """The query can't change the target. It has run to its end before the block starts."""
    check_takes_sql(target, "query")
    with open_destination(target, "any", writing=False) as destination:
        chunks = destination.query(sql)
        try:
            first = list(islice(chunks, 1))
        except RestConnectorError as error:
            error.kind = "query"
            raise error.at("The query") from None
    with contextlib.closing(chunks):
        yield chain(first, chunks)


def as_chunk(names: Sequence[str], columns: Sequence[Any]) -> Chunk:
    """`columns` are Arrow arrays, or Python values, which stay so if Arrow might alter them."""
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"The query has two columns named {repeated}.", hint="Rename one.")
    columns = [pa.array(c) if not isinstance(c, pa.Array) and _is_plain(c) else c for c in columns]
    if all(isinstance(column, pa.Array) for column in columns):
        return pa.table(columns, names=list(names))
    series = (
        pd.Series(c, dtype=pd.ArrowDtype(c.type) if isinstance(c, pa.Array) else object)
        for c in columns
    )
    return pd.DataFrame(dict(zip(names, series, strict=True)))


def _is_plain(values: Sequence[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:
        return max(map(abs, filter(None, values)), default=0) < 2**63
    return len(kinds) <= 1 and kinds <= {str, float, bool}
