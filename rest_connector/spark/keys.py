"""Idempotency keys that are the same in every attempt at a partition, in any order of rows."""

import hashlib
import threading
import uuid
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError

_DIGEST_SIZE = 16
_ROWS_AT_ONCE = 10_000


class Contents:
    """A partition's rows, with a `fingerprint` that doesn't depend on their order."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        batches = table.to_batches(_ROWS_AT_ONCE)
        digests = pa.chunked_array(map(_digests, batches), pa.binary(_DIGEST_SIZE))
        self._order = pc.sort_indices(digests)
        whole = hashlib.sha256()
        for chunk in digests.take(self._order).chunks:
            whole.update(chunk.buffers()[1][: len(chunk) * _DIGEST_SIZE])
        self.fingerprint = whole.hexdigest()

    def in_fixed_order(self) -> pa.Table:
        """The rows sorted by digest, so that each attempt makes the same batches."""
        return self._table.take(self._order)


class RepeatableKeys:
    """Makes a key from the partition, the request's content, and its place among equal ones."""

    def __init__(self, partition: str) -> None:
        self._partition = partition.encode()
        self._copies: Counter[bytes] = Counter()
        self._lock = threading.Lock()

    def __call__(self, positions: Sequence[int], digests: Sequence[bytes]) -> str:
        content = _digest(b"".join(digests))
        if len(positions) > 1:
            # The halves of a split batch go out in any order, but their rows' positions are fixed.
            place = f"from {positions[0]}"
        else:
            with self._lock:
                self._copies[content] += 1
                place = f"copy {self._copies[content]}"
        return str(uuid.UUID(bytes=_digest(self._partition + content + place.encode()), version=4))


def _digests(batch: pa.RecordBatch) -> pa.Array:
    columns = []
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        try:
            columns.append(cells.to_pylist())
        except (ValueError, OverflowError, pa.ArrowException) as problem:
            raise ConfigError(
                f"Column {name!r} has a value that can't be sent: {problem}"
            ) from None
    rows = zip(*columns, strict=True) if columns else [()] * batch.num_rows
    return pa.array([_digest(ascii(row).encode()) for row in rows], pa.binary(_DIGEST_SIZE))


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_SIZE).digest()
