"""What a write passes around: encoded rows on their way out, and their outcomes on the way back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rest_connector.errors import RestConnectorError
from rest_connector.write.response_body import ResponseBody
from rest_connector.write.serialize.encoder import Record

ACCEPTED, REJECTED, UNKNOWN, NOT_SENT = OUTCOMES = "accepted", "rejected", "unknown", "not_sent"


class RowOutcome(NamedTuple):
    outcome: str
    error: str | None = None
    # The response's fields, as JSON.
    response: bytes | None = None


class BatchOutcome(NamedTuple):
    """`rows` has one for each row of the request, or one for all."""

    status: int | None
    rows: Sequence[RowOutcome]
    # The first failed row's error with its hint apart. Only the text in `rows` is stored.
    error: RestConnectorError | None = None
    # The indexes in `rows` of those that a rate limit rejected, and what a 2xx said of it.
    throttled: Sequence[int] = ()
    limit_words: str = ""
    # None if no response came.
    body: ResponseBody | None = None

    def take(self, indexes: Sequence[int]) -> "BatchOutcome":
        """The outcome of some of the request's rows."""
        if len(self.rows) == 1:
            return self
        first_failed = next((n for n, row in enumerate(self.rows) if row.outcome != ACCEPTED), None)
        error = self.error if first_failed in indexes else None
        limited = set(self.throttled)
        throttled = [place for place, n in enumerate(indexes) if n in limited]
        return BatchOutcome(self.status, [self.rows[n] for n in indexes], error, throttled)


class FailedRow(NamedTuple):
    position: int
    outcome: str
    error: RestConnectorError


@dataclass(slots=True)
class RowBatch:
    """Rows in parallel lists. `values` has only the columns that placeholders and results name."""

    positions: list[int] = field(default_factory=list)
    # None for a row that goes without a body.
    records: list[Record] = field(default_factory=list)
    values: list[Mapping[str, Any]] = field(default_factory=list)
    # Empty unless a journal or a key needs them.
    digests: list[bytes] = field(default_factory=list)
    # An earlier run may have delivered these rows, with this idempotency key if any.
    in_doubt: bool = False
    key: str | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice) -> "RowBatch":
        lists = self.positions[part], self.records[part], self.values[part], self.digests[part]
        return RowBatch(*lists)

    def take(self, indexes: Iterable[int]) -> "RowBatch":
        """Some of the rows, as a new request."""
        taken = RowBatch()
        for index in indexes:
            taken.extend(self[index : index + 1])
        return taken

    def extend(self, more: "RowBatch") -> None:
        self.positions += more.positions
        self.records += more.records
        self.values += more.values
        self.digests += more.digests


def batched(batches: Iterable[RowBatch], size: int) -> Iterator[RowBatch]:
    """Full batches, whatever the sizes that come in. A batch that is in doubt stays as it was."""
    pending = RowBatch()
    for batch in batches:
        if batch.in_doubt:
            if pending:
                yield pending
            pending = RowBatch()
            yield batch
            continue
        start = 0
        if pending:
            start = size - len(pending)
            pending.extend(batch[:start])
            if len(pending) < size:
                continue
            yield pending
        while start + size <= len(batch):
            yield batch[start : start + size]
            start += size
        pending = batch[start:]
    if pending:
        yield pending
