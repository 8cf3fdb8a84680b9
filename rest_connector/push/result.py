"""What a push did with each key: tracked while it runs, and reported when it ends."""

import pickle
import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from rest_connector.errors import RestConnectorError
from rest_connector.push.state import CREATE, DELETE, UPDATE, Change
from rest_connector.write.result import Preview, exact_column
from rest_connector.write.row_batch import ACCEPTED, NOT_SENT, REJECTED, UNKNOWN

# The outcome of a row in a dry run, unless it is known to fail.
PLANNED = "planned"
_COUNTS = ("created", "updated", "deleted", "unchanged", REJECTED, UNKNOWN, NOT_SENT)
_OWN_COLUMNS = ("action", "outcome", "remote_id", "error")


class Report:
    """Each change is added once, from any thread. Many of them go to a private temporary file."""

    def __init__(self, key: Sequence[str], rows: int, unchanged: int, due: int) -> None:
        self.key, self.unchanged, self.due, self.decided = key, unchanged, due, 0
        self.counts = Counter[str]()
        self.requests: dict[str, list[Preview]] = {}
        self.first_failure: tuple[Change, str, RestConnectorError] | None = None
        self._has_outcome = bytearray(rows)
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(
        self,
        change: Change,
        outcome: str,
        error: RestConnectorError | None = None,
        remote_id: Any = None,
    ) -> None:
        remote_id = change.entry.remote_id if remote_id is None else remote_id
        key = [change.key_values[name] for name in self.key]
        line = *key, change.action, outcome, remote_id, error and str(error)
        went_well = outcome in (ACCEPTED, PLANNED)
        with self._lock:
            self.decided += 1
            self.counts[change.action if went_well else outcome] += 1
            if change.position is not None:
                self._has_outcome[change.position] = True
            if error and not went_well:
                self.first_failure = self.first_failure or (change, outcome, error)
            pickle.dump(line, self._file)

    def has(self, change: Change) -> bool:
        return change.position is not None and bool(self._has_outcome[change.position])

    def lines(self) -> Iterator[tuple[Any, ...]]:
        with self._lock:
            self._file.seek(0)
            for _ in range(self.decided):
                yield pickle.load(self._file)


class PushResult:
    """Counts of keys: `created`, `updated`, `deleted` and `unchanged`, and of those that failed,
    `rejected`, `unknown` and `not_sent`.

    After a dry run, `requests` has the first few of each kind, with secrets masked: by `lookup`,
    `update`, `create` and `delete`. It is empty otherwise.
    """

    def __init__(self, report: Report, dry_run: bool) -> None:
        self._report, self.dry_run, counts = report, dry_run, report.counts
        self.created, self.updated, self.deleted = counts[CREATE], counts[UPDATE], counts[DELETE]
        self.unchanged = report.unchanged
        self.rejected, self.unknown = counts[REJECTED], counts[UNKNOWN]
        self.not_sent = counts[NOT_SENT] + report.due - report.decided
        self.requests = report.requests

    @property
    def ok(self) -> bool:
        """Whether every change was accepted."""
        return not (self.rejected or self.unknown or self.not_sent)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """The key's columns, `action`, `outcome`, `remote_id` and `error`, for each change."""
        key = [f"key.{name}" if name in _OWN_COLUMNS else name for name in self._report.key]
        lines = list(self._report.lines())
        columns = {
            name: exact_column([pd.NA if line[n] is None else line[n] for line in lines])
            for n, name in enumerate([*key, *_OWN_COLUMNS])
        }
        return pd.DataFrame(columns).astype(dict.fromkeys(("action", "outcome", "error"), "string"))

    def __str__(self) -> str:
        return ", ".join(f"{getattr(self, name):,} {name.replace('_', ' ')}" for name in _COUNTS)

    def __repr__(self) -> str:
        return f"PushResult({', '.join(f'{name}={getattr(self, name)}' for name in _COUNTS)})"

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "_report"}
        return kept | {"outcomes": self.outcomes}


def describe(change: Change) -> str:
    key = ", ".join(f"{name}={value!r}" for name, value in change.key_values.items())
    return f"The {change.action} of {key}"
