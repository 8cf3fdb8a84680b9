"""Sends the changes of one action through write's sender, with the push's state as its journal."""

import hashlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from urllib.parse import unquote, urlsplit

from rest_connector.config import Settings
from rest_connector.errors import RestConnectorError
from rest_connector.exact_json import exact_values
from rest_connector.http import Session
from rest_connector.paths import header_name
from rest_connector.push.arguments import REMOTE_ID, PushArguments
from rest_connector.push.result import PLANNED, Report, describe
from rest_connector.push.state import CREATE, DELETE, UPDATE, Change, Entry, PushState
from rest_connector.write.outcomes import ResponseClassifier
from rest_connector.write.prepare import Input, RowRequests
from rest_connector.write.result import OutcomeTracker
from rest_connector.write.row_batch import (
    ACCEPTED,
    NOT_SENT,
    REJECTED,
    UNKNOWN,
    BatchOutcome,
    RowBatch,
    RowOutcome,
    batched,
)
from rest_connector.write.run import preview
from rest_connector.write.sender import RowSender
from rest_connector.write.serialize.blocks import Block, Cells, MappingBlock, Names
from rest_connector.write.serialize.mixed_kinds import with_kinds

REQUESTS_SHOWN = 3
_NO_RECORD = (404, 410)
# These can't say null or an empty list, so an empty field clears a value.
_WITHOUT_NULL = ("xml", "form", "multipart")
_NO_RESPONSE = "The push was stopped before the response came."


@dataclass
class Route:
    """How one action is sent. `names` are the columns of the push's rows."""

    action: str
    settings: Settings
    session: Session
    arguments: PushArguments
    names: list[str]

    def __post_init__(self) -> None:
        # A delete's fixed body, such as {"archived": true}, is no query of a read.
        self.requests = RowRequests(self.settings, self.session, None, reads=self.action != DELETE)
        self.requests.encoder.expect(self.arguments.key if self.action == DELETE else self.names)
        # A column of that name keeps its meaning.
        own = self.arguments.key if self.action == DELETE else self.names
        self.needs_id = REMOTE_ID in self.requests.columns and REMOTE_ID not in own
        self.omits_new_nulls = _omits_new_nulls(self.action, self.settings)


class _Rows(Block):
    """The rows of some changes, as their route sends them."""

    def __init__(self, route: Route, changes: Sequence[Change], rows: Block | None) -> None:
        self._route, self._changes, self.size = route, changes, len(changes)
        self._rows = rows or MappingBlock([change.key_values for change in changes])
        if route.needs_id:
            self.unsent = {REMOTE_ID: [change.entry.remote_id for change in changes]}

    @property
    def names(self) -> list[str]:
        return self._rows.names if self._route.action == DELETE else self._route.names

    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        cells = self._rows.cells(start, stop, uploads, only)
        if not self._route.omits_new_nulls:
            return cells
        cells = with_kinds(cells, self._route.requests.encoder.kinds)
        rows = []
        is_text = self._route.settings.sending.request_format in _WITHOUT_NULL
        cleared = "" if is_text else None
        for row, change in zip(cells.rows(), self._changes[start:stop], strict=True):
            sent = set(change.entry.columns)
            # A key that only some mappings have is null in the others.
            lacking = {name: None for name in self.names if name in sent and name not in row}
            rows.append(_without_new_nulls(row | lacking, sent, cleared))
        return replace(cells, columns=None, mappings=rows)

    def take(self, offsets: Sequence[int]) -> list[Mapping[Any, Any]]:
        return []  # A push keeps no failed rows.


class _Tracker(OutcomeTracker):
    def __init__(self, changes: Mapping[int, Change]) -> None:
        super().__init__()
        self._changes = changes

    def describe(self, position: int) -> str:
        return describe(self._changes[position])


class Sending:
    """One pass over changes. Each that it takes ends in the report, or else in `missing`."""

    def __init__(self, route: Route, state: PushState, report: Report) -> None:
        self._route, self._state, self._report = route, state, report
        # By position: the changes without a final outcome, and the latest that they have had.
        self._open: dict[int, Change] = {}
        self._latest: dict[int, tuple[str, RestConnectorError]] = {}
        self._intents: dict[int, Entry] = {}
        self._positions = itertools.count()
        self._input = Input(iter(()), route.requests, with_digests=False)
        self._input.tracker = _Tracker(self._open)
        # The updates whose record the API doesn't have, and the creates that ended unknown.
        self.missing: list[tuple[Change, RestConnectorError]] = []
        self.unknown: list[Change] = []
        self.without_id = 0
        self.refused_credentials = False

    def encode(self, changes: Sequence[Change], rows: Block | None) -> RowBatch:
        route, whole = self._route, RowBatch()
        may_patch = (update := route.arguments.update) and _omits_new_nulls(UPDATE, update)
        for change in changes:
            if change.row and may_patch:
                change = change._replace(columns=tuple(_names_with_values(change.row)))
            self._open[next(self._positions)] = change._replace(action=route.action)
        for batch in self._input.encode(_Rows(route, changes, rows)):
            whole.extend(batch)
        named, fields = set(route.requests.columns), route.settings.endpoint
        url_says_all = route.needs_id or named.issuperset(route.arguments.key)
        is_bare = fields.body is None and not route.settings.sending.row_key
        if route.action == DELETE and url_says_all and is_bare:
            whole.records = [None] * len(whole)
        return whole

    def repeat(self, members: Sequence[tuple[Change, Block]]) -> RowBatch | None:
        """The request in doubt that these creates were part of, if they make exactly it again."""
        members = sorted(members, key=lambda one: int(stored_key(one[0].entry)[2]))
        key, fingerprint, _ = stored_key(members[0][0].entry)
        whole = RowBatch(in_doubt=True, key=key)
        for change, row in members:
            whole.extend(self.encode([change], row))
        if self._fingerprint(whole) == fingerprint:
            return whole
        for position in whole.positions:
            del self._open[position]
        return None

    def plan(self, batches: Iterable[RowBatch], *, shown: bool) -> None:
        """Sends nothing."""
        route, requests = self._route, self._route.requests
        for batch in batched(batches, self._input.batch_size):
            if (
                shown
                and len(some := self._report.requests.setdefault(route.action, [])) < REQUESTS_SHOWN
            ):
                some.append(preview(route.session, requests.request(batch, requests.key(batch))))
            self._input.tracker.record(batch.positions, BatchOutcome(None, [RowOutcome(ACCEPTED)]))
            for position in batch.positions:
                self._report.add(self._open.pop(position), PLANNED)

    def send(self, batches: Iterable[RowBatch], on_progress: Callable[[], None]) -> None:
        settings, session = self._route.settings, self._route.session
        concurrency = settings.pace.concurrency or 1
        # A batch's 404 doesn't say which record is missing.
        halve_on = () if self._route.action == CREATE else _NO_RECORD
        try:
            with session.operation(concurrency=concurrency) as http:
                classifier = ResponseClassifier(http, session.redactor, settings)
                self._sender = sender = RowSender(
                    http, self._input, classifier, self, False, halve_on
                )
                sender.send_all(batched(batches, self._input.batch_size), concurrency, on_progress)
            self.refused_credentials = sender.stopped
        finally:
            # Only a file that has gone makes a row fail without an intent.
            first = None if self.refused_credentials else self._input.tracker.first_failure
            unsent = NOT_SENT, first.error if first and first.outcome == NOT_SENT else None
            for position, change in list(self._open.items()):
                outcome, error = self._latest.get(position, unsent)
                was_in_doubt = outcome == NOT_SENT and change.entry.in_doubt
                self._report.add(change, UNKNOWN if was_in_doubt else outcome, error)

    def record_intent(self, batch: RowBatch, key: str | None, url: str | None) -> int:
        # An update or a delete can be repeated without its key.
        text = key and self._route.action == CREATE and f"{key} {self._fingerprint(batch)}"
        intents = {}
        for place, position in enumerate(batch.positions):
            change = self._open[position]
            entry = change.entry
            # Until the API shows that the record is there, a delete stays in doubt.
            is_back = change.action == UPDATE and entry.in_doubt and entry.action == DELETE
            stored = f"{text} {place}" if text else None
            action = DELETE if is_back else change.action
            intents[position] = entry.intending(action, change.digest, change.columns, stored)
        self._state.put(intents.values())
        self._intents.update(intents)
        self._latest.update(dict.fromkeys(intents, (UNKNOWN, RestConnectorError(_NO_RESPONSE))))
        return batch.positions[0]

    def record_outcome(self, request: int, positions: Sequence[int], outcome: BatchOutcome) -> None:
        is_shared = len(outcome.rows) < len(positions)
        rows = itertools.repeat(outcome.rows[0]) if is_shared else outcome.rows
        throttled = range(len(positions)) if is_shared and outcome.throttled else outcome.throttled
        refused = outcome.status == 401 or (outcome.error and outcome.error.kind == "login")
        if refused:  # Asking again for each row could lock the account.
            self._sender.stopped = True
        entries, ended = [], []
        for index, (position, row) in enumerate(zip(positions, rows, strict=False)):
            change, intent = self._open[position], self._intents.pop(position)
            said, error = row.outcome, _error_of(row, outcome)
            # What a response says of a whole batch is no row's id, and no row's 404.
            is_own = outcome.body is not None and not is_shared and not refused
            has_no_record = is_own and change.action != CREATE and _has_no_record(row, outcome)
            if has_no_record:
                said, error = (ACCEPTED, None) if change.action == DELETE else (REJECTED, error)
            remote_id = None
            if said == ACCEPTED and change.action == CREATE:
                remote_id = self._new_id(change, row, outcome if is_own else None)
                if remote_id is None and (path := self._route.arguments.remote_id):
                    detail = f"It was created, but its result has no id at {path!r}."
                    error = RestConnectorError(detail, hint="Check `remote_id`, or add `lookup`.")
            entries.append(_entry_after(change, intent, said, remote_id, outcome))
            self._latest[position] = said, error or RestConnectorError("The push was stopped.")
            # Rows that met a rate limit, and those of a batch that is halved, are sent again.
            if index not in throttled and (said != NOT_SENT or error):
                ended.append((position, said, error, remote_id, has_no_record))
        self._state.put(entries)
        for position, said, error, remote_id, has_no_record in ended:
            change, _ = self._open.pop(position), self._latest.pop(position)
            if has_no_record and error:
                self.missing.append((change, error))
                continue
            self._report.add(change, said, error, remote_id)
            if change.action == CREATE and said == UNKNOWN:
                self.unknown.append(change)
            self.without_id += bool(said == ACCEPTED and error)

    def _new_id(self, change: Change, row: RowOutcome, outcome: BatchOutcome | None) -> Any:
        path, body = self._route.arguments.remote_id, outcome and outcome.body
        if path is None:
            return as_remote_id((change.row or {}).get(REMOTE_ID))
        if not body:
            return None
        if header_name(path):
            text = (body.at(body.data, path) or "").strip()
            if "/" in text:
                text = unquote(urlsplit(text).path.rstrip("/").rpartition("/")[2])
            # As a lookup's record would have it.
            is_number = text.isascii() and text.isdigit() and not text.startswith("0")
            return int(text) if is_number else text or None
        [fields] = exact_values(row.response or b"{}")
        # A result that is only an id is under "value".
        return as_remote_id(body.at(fields, "value" if path == "." else path))

    def _fingerprint(self, batch: RowBatch) -> str:
        requests = self._route.requests
        content = [*map(requests.digest, batch.records), *batch.values]
        return hashlib.sha256(ascii(content).encode()).hexdigest()[:32]


def stored_key(entry: Entry) -> list[str]:
    """A create's idempotency key, a digest of its request, and the row's place in that."""
    return (entry.idempotency_key or "").split()


def as_remote_id(value: Any) -> Any:
    """None for what can't be an id."""
    if isinstance(value, float | Decimal) and value % 1 == 0:
        return int(value)
    return value if type(value) in (int, str, float, Decimal) and str(value).strip() else None


def _entry_after(
    change: Change, intent: Entry, said: str, remote_id: Any, outcome: BatchOutcome
) -> Entry:
    entry = change.entry
    if said == ACCEPTED and change.digest is not None:
        return entry.accepted(change.digest, change.columns, remote_id)
    if said == ACCEPTED:
        return Entry(entry.key)
    if said == UNKNOWN:
        return intent._replace(status=outcome.status)
    if said == NOT_SENT:
        return entry
    # Under the same idempotency key, a refusal is the answer to the earlier request too.
    is_repeat = entry.idempotency_key and entry.idempotency_key == intent.idempotency_key
    return (Entry(entry.key) if is_repeat else entry).rejected(change.action, outcome.status)


def _error_of(row: RowOutcome, outcome: BatchOutcome) -> RestConnectorError | None:
    if row.error is None:
        return None
    return outcome.error if str(outcome.error) == row.error else RestConnectorError(row.error)


def _has_no_record(row: RowOutcome, outcome: BatchOutcome) -> bool:
    """By the response's status, or the one in the row's own result."""
    if row.outcome == ACCEPTED:
        return False
    [fields] = exact_values(row.response or b"{}") if (outcome.status or 0) < 300 else [{}]
    return outcome.status in _NO_RECORD or fields.get("status") in _NO_RECORD


def _omits_new_nulls(action: str, settings: Settings) -> bool:
    """Whether the server may keep what a request leaves out. A PUT replaces the whole record."""
    method, sending = settings.endpoint.method, settings.sending
    if action == DELETE or sending.omit_nulls is not None:
        return False
    # XML leaves nulls out by any method, and some servers merge a PUT.
    merges = method == "POST" or sending.request_format == "xml"
    return method == "PATCH" or (action == UPDATE and merges)


def _names_with_values(row: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in row.items():
        inner = list(_names_with_values(value, f"{prefix}{name}.")) if type(value) is dict else []
        if inner or (value is not None and not (type(value) is dict and value)):
            yield from (f"{prefix}{name}", *inner)


def _without_new_nulls(
    row: Mapping[str, Any], sent: Collection[str], cleared: str | None, prefix: str = ""
) -> dict[str, Any]:
    """Only a value that this push has sent may be erased, at any depth."""
    kept: dict[str, Any] = {}
    for name, value in row.items():
        path = f"{prefix}{name}"
        if type(value) is dict:
            # A server that merges objects would keep a member that is only left out.
            earlier = (one.rpartition(".") for one in sorted(sent))
            members = value | {last: value.get(last) for at, _, last in earlier if at == path}
            if (inner := _without_new_nulls(members, sent, cleared, f"{path}.")) or not value:
                kept[name] = inner
        elif cleared is not None and value == [] and path in sent:
            kept[name] = cleared
        elif value is not None or path in sent:
            kept[name] = cleared if value is None else value
    return kept
