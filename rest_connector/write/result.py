"""What a write reports. Its tables are built only when they are asked for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rest_connector.exact_json import exact_values
from rest_connector.table.frame import REPORT
from rest_connector.write.row_batch import ACCEPTED, NOT_SENT, OUTCOMES, REJECTED, UNKNOWN
from rest_connector.write.tracker import OutcomeTracker, Rows

_NO_RESPONSE = "The write was stopped before the response came."
_NULLABLE = {bool: "boolean", int: "Int64", float: "Float64", str: "string"}


class WriteResult:
    """Every row's outcome: counted in `accepted`, `rejected`, `unknown` and `not_sent`.

    `requests` is what a dry run would send, with secrets masked; it is empty otherwise.
    """

    def __init__(self, tracker: OutcomeTracker, requests: Sequence[Any] = ()) -> None:
        self._tracker = tracker
        self.accepted = tracker.count(ACCEPTED)
        self.rejected = tracker.count(REJECTED)
        self.unknown = tracker.count(UNKNOWN)
        self.not_sent = tracker.count(NOT_SENT)
        self.requests = list(requests)

    @property
    def ok(self) -> bool:
        """Whether every row was accepted."""
        return not (self.rejected or self.unknown or self.not_sent)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """`outcome`, `status`, `error` and the `response.*` columns, with the input's index."""
        from rest_connector.table.frame import frame_of

        codes = np.frombuffer(self._tracker.codes, np.uint8)
        # Each row points at an entry of these lists, which the rows of a batch may share.
        # The first two entries are for rows that have no recorded outcome.
        entry_of = (codes == OUTCOMES.index(UNKNOWN)).astype(np.int64)
        statuses: list[int | None] = [None, None]
        errors: list[str | None] = [None, _NO_RESPONSE]
        responses: list[Mapping[str, Any]] = [{}, {}]
        for rows, (status, recorded, _) in self._tracker.batch_outcomes():
            entry_of[rows] = np.arange(len(errors), len(errors) + len(recorded))
            statuses += [status] * len(recorded)
            errors += [row.error for row in recorded]
            responses += [exact_values(row.response or b"{}")[0] for row in recorded]
        frame = pd.DataFrame(
            {"status": pd.array(statuses, "Int64"), "error": pd.array(errors, "string")}
        )
        if any(responses):
            frame = pd.concat([frame, frame_of(responses).add_prefix("response.")], axis=1)
        frame = frame.take(entry_of).reset_index(drop=True)
        frame.insert(0, "outcome", pd.Series(pd.array(OUTCOMES, "string").take(codes)))
        return frame.set_axis(self._tracker.index())

    @cached_property
    def failed_rows(self) -> pd.DataFrame:
        """The rejected and unsent rows, as they were given. Never the unknown ones."""
        positions = np.array(self._tracker.failed_positions, np.int64)
        frame = _concat_exactly([_frame(rows) for rows in self._tracker.failed])
        frame = frame.set_axis(self._tracker.index().take(positions))
        if all(isinstance(rows, list) for rows in self._tracker.failed):
            frame.attrs[REPORT] = {"from_mappings": True}
        in_order = (np.diff(positions) > 0).all()
        return frame if in_order else frame.take(np.argsort(positions))

    def __str__(self) -> str:
        return (
            f"{self.accepted:,} accepted, {self.rejected:,} rejected, "
            f"{self.unknown:,} unknown, {self.not_sent:,} not sent"
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{outcome}={getattr(self, outcome)}" for outcome in OUTCOMES)
        return f"WriteResult({counts})"

    def __getstate__(self) -> dict[str, Any]:
        tables = {"outcomes": self.outcomes, "failed_rows": self.failed_rows}
        return {name: value for name, value in vars(self).items() if name != "_tracker"} | tables


def _frame(rows: Rows) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows.reset_index(drop=True)
    names = dict.fromkeys(chain.from_iterable(rows))
    columns = {name: _column([_cell(row, name) for row in rows]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)))


def _cell(row: Mapping[Any, Any], name: Any) -> Any:
    """NA for an absent key and None for a null, so that the row is sent again as it was."""
    value = row.get(name, pd.NA)
    return None if name in row and pd.api.types.is_scalar(value) and pd.isna(value) else value


def _column(values: list[Any]) -> "pd.Series[Any]":
    kinds = set(map(type, values)) - {type(pd.NA)}
    fits = kinds != {int} or all(value is pd.NA or abs(value) < 2**63 for value in values)
    kind = _NULLABLE.get(kinds.pop()) if len(kinds) == 1 and fits else None
    try:
        return pd.Series(values, dtype=kind or object)
    except UnicodeError:
        return pd.Series(values, dtype=object)


def _concat_exactly(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Where frames disagree on a column's type, `concat` alone would round large integers."""
    if len(frames) < 2:
        return frames[0] if frames else pd.DataFrame()
    names = dict.fromkeys(chain.from_iterable(frame.columns for frame in frames))
    for name in names:
        if len({frame[name].dtype if name in frame else "absent" for frame in frames}) > 1:
            for frame in frames:
                frame[name] = frame[name].astype(object) if name in frame else None
    return pd.concat(frames, ignore_index=True)[list(names)]
