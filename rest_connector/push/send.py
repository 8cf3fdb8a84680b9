"""Carries out a plan: lookups, then updates, creates and deletes.

The key                                  What is sent
Has no known record                      A lookup, if there is one. Then an update or a create.
Has a create in doubt                    The same. Without a lookup, only the very same request
                                         under its idempotency key, or an idempotent one.
Has an update or a delete in doubt       What its row needs now, since those can be repeated.
Has an update that got 404 or 410        A create, once a lookup or our own delete explains it.
Is gone                                  A delete, unless a current row holds its record.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rest_connector.errors import AuthError, ConfigError, RestConnectorError
from rest_connector.messages import counted
from rest_connector.push.lookup import Lookup, Match, UnclearLookup, folded_key
from rest_connector.push.plan import Plan
from rest_connector.push.result import Report
from rest_connector.push.sending import REQUESTS_SHOWN, Route, Sending, stored_key
from rest_connector.push.state import CREATE, DELETE, UPDATE, Change, Entry, PushState
from rest_connector.write.outcomes import has_safe_keys, is_idempotent
from rest_connector.write.row_batch import ACCEPTED, NOT_SENT, REJECTED, UNKNOWN, RowBatch
from rest_connector.write.run import preview
from rest_connector.write.serialize.blocks import Block

log = logging.getLogger(__name__)

# Stands in a dry run for an id that only a lookup would give.
_ID_TO_COME = "ID"
_SETTLE = "Add `lookup`, or settle the key by hand."


class Pusher:
    """With `dry_run` it sends and stores nothing, and keeps the first requests if `shown`."""

    def __init__(
        self,
        routes: Mapping[str, Route],
        lookup: Lookup | None,
        plan: Plan,
        state: PushState,
        report: Report,
        on_progress: Callable[[], None],
        *,
        dry_run: bool,
        shown: bool = False,
    ) -> None:
        self._routes, self._lookup, self._plan, self._state = routes, lookup, plan, state
        self._report, self._on_progress = report, on_progress
        self._dry_run, self._shown = dry_run, shown
        self.refused_credentials = False
        # The creates in doubt for which a lookup found no record.
        self._absent: set[str] = set()
        # The current keys that may have a record whose id isn't known, in one letter case.
        self._unsettled: set[tuple[str, ...]] = set()
        # Those that adopted a record which has the key in another letter case, and no id to tell.
        self._recased: set[tuple[str, ...]] = set()
        # The actions under which the plan has rows that are now due an update, or a create.
        self._to_update, self._to_create = {UPDATE}, {CREATE}

    def run(self) -> None:
        if self._lookup:
            for changes, _ in self._plan.changes():
                self._look_up([change for change in changes if self._needs_lookup(change)])
        if missing := self._send(UPDATE, self._updates):
            self._explain(missing)
            for change, error in self._send(UPDATE, self._updates):
                self._report.add(change, REJECTED, error)
        self._send(CREATE, self._creates)
        if DELETE in self._routes:
            self._send(DELETE, self._deletes)

    def _send(
        self, action: str, batches_of: Callable[[Sending], Iterator[RowBatch]]
    ) -> list[tuple[Change, RestConnectorError]]:
        """Gives the updates whose record is missing."""
        # Without a route for updates, each is only refused or reported.
        route = self._routes.get(action) or self._routes[CREATE]
        sending = Sending(route, self._state, self._report)
        batches = batches_of(sending)
        if self._dry_run:
            sending.plan(batches, shown=self._shown)
            return []
        sending.send(batches, self._on_progress)
        self.refused_credentials |= sending.refused_credentials
        for _ in batches:  # After a stop, this only reports the remaining rows.
            pass
        self._unsettled.update(folded_key(change.key_values) for change in sending.unknown)
        if sending.without_id:
            log.warning(
                "%s created without an id at remote_id. Only a lookup can find such a record.",
                counted(sending.without_id, "row"),
            )
        return sending.missing

    def _updates(self, sending: Sending) -> Iterator[RowBatch]:
        route = self._routes.get(UPDATE)
        for changes, rows in self._plan.changes(*self._to_update):
            due = {}
            for offset, change in enumerate(changes):
                change = change._replace(action=UPDATE)
                if not change.entry.exists or not self._is_open(change):
                    continue
                if route is None and change.entry.digest != change.digest:
                    raise ConfigError(
                        "Rows have changed, and sending one again would create a second record.",
                        hint="Give `update`, or set `idempotent=True` if the API upserts.",
                    )
                if route is None:
                    self._fail(change, UNKNOWN, "Its earlier request may have been processed.")
                elif addressed := self._with_id(change, route):
                    due[offset] = addressed
            if due:
                yield sending.encode(list(due.values()), rows.pick(list(due)))

    def _creates(self, sending: Sending) -> Iterator[RowBatch]:
        has_keys = has_safe_keys(self._routes[CREATE].settings)
        by_key: dict[str, list[tuple[Change, Block]]] = defaultdict(list)
        for changes, rows in self._plan.changes(*self._to_create):
            due = {}
            for offset, change in enumerate(changes):
                change, entry = change._replace(action=CREATE), change.entry
                if entry.exists or not self._is_open(change):
                    continue
                # A server would repeat its error, and the lookup shows that nothing came of it.
                failed = entry.key in self._absent and entry.status is not None
                if has_keys and entry.in_doubt and entry.idempotency_key and not failed:
                    by_key[stored_key(entry)[0]].append((change, rows.pick([offset])))
                elif safe := self._safe_to_create(change):
                    due[offset] = safe
            if due:
                yield sending.encode(list(due.values()), rows.pick(list(due)))
        for members in by_key.values():
            if not self.refused_credentials and (again := sending.repeat(members)):
                yield again
                continue
            for change, row in members:
                if self._is_open(change) and (safe := self._safe_to_create(change)):
                    yield sending.encode([safe], row)

    def _deletes(self, sending: Sending) -> Iterator[RowBatch]:
        route = self._routes[DELETE]
        left = self._plan.gone
        # Even for a delete by key, only the id shows that a current row holds the record.
        wants_id = route.needs_id or route.arguments.remote_id is not None
        for changes in self._plan.deletes(writing=not self._dry_run):
            left -= len(changes)
            due, to_find = [], []
            for change in filter(self._is_open, changes):
                if (like := folded_key(change.key_values)) in self._recased:
                    self._forget(change)
                elif like in self._unsettled:
                    self._fail(
                        change, NOT_SENT, "A current row with a like key may hold its record."
                    )
                elif self._lookup and wants_id and change.entry.remote_id is None:
                    to_find.append(change)
                else:
                    due.append(change)
            due += self._look_up(to_find)
            if due := list(filter(None, (self._with_id(change, route) for change in due))):
                yield sending.encode(due, None)
        # Current rows hold the records of these keys.
        self._report.due -= left

    def _is_open(self, change: Change) -> bool:
        """Whether the change is still to be sent. After a stop, it is reported instead."""
        if self._report.has(change):
            return False
        if self.refused_credentials:
            self._fail(
                change, NOT_SENT, "The push stopped, since its credentials were refused.", None
            )
        return not self.refused_credentials

    def _safe_to_create(self, change: Change) -> Change | None:
        entry = change.entry
        if entry.key in self._absent:
            return change._replace(entry=Entry(entry.key))
        is_harmless = is_idempotent(self._routes[CREATE].settings)
        if not entry.in_doubt or is_harmless or (self._dry_run and self._lookup):
            return change
        self._fail(change, UNKNOWN, "An earlier create may have arrived, so it isn't repeated.")
        return None

    def _with_id(self, change: Change, route: Route) -> Change | None:
        if not route.needs_id or change.entry.remote_id is not None:
            return change
        if self._dry_run and self._lookup:
            return change._replace(entry=change.entry._replace(remote_id=_ID_TO_COME))
        self._fail(change, NOT_SENT, "The id of its record isn't known.")
        return None

    def _needs_lookup(self, change: Change) -> bool:
        entry, route = change.entry, self._routes.get(UPDATE)
        lacks_id = route is not None and route.needs_id and entry.remote_id is None
        return not entry.exists or lacks_id or (entry.in_doubt and entry.action == DELETE)

    def _explain(self, missing: Sequence[tuple[Change, RestConnectorError]]) -> None:
        """A wrong URL gets a 404 too, so that alone is no reason to create a record again."""
        if self._lookup:
            self._look_up([change for change, _ in missing])
            return
        for change, error in missing:
            if change.entry.in_doubt and change.entry.action == DELETE:
                self._state.put([Entry(change.entry.key)])
                self._to_create.add(UPDATE)
            else:
                hint = (
                    "Check `update`. If the record is gone, add `lookup` or settle the key by hand."
                )
                self._report.add(change, REJECTED, RestConnectorError(error.detail, hint=hint))

    def _look_up(self, changes: Sequence[Change]) -> list[Change]:
        """Stores what was found. Gives the deletes that have a record."""
        if self._lookup is None:
            return []
        if self._dry_run:
            self._show_lookups(self._lookup, changes)
            return list(changes)
        found: list[tuple[Change, Match]] = []
        answers = self._lookup.find_all(changes)
        for change in filter(self._is_open, changes):
            if isinstance(answer := next(answers), Match):
                found.append((change, answer))
            elif answer is None:
                self._note_absent(change)
            else:
                self.refused_credentials |= isinstance(answer, AuthError) and answer.status != 403
                self._lookup_failed(change, answer)
            self._on_progress()
        holders = self._plan.current_holders([match.remote_id for _, match in found])
        adopted = []
        for change, match in found:
            key, remote_id = change.entry.key, match.remote_id
            if match.in_other_case and remote_id is None:
                self._recased.add(folded_key(change.key_values))
            holder = key if remote_id is None else holders.setdefault(str(remote_id), key)
            if holder != key and change.action == DELETE:
                self._forget(change)
            elif holder != key:
                hint = "Keep one row for each record."
                self._lookup_failed(change, UnclearLookup("Another row has its record.", hint=hint))
            elif change.action == DELETE or UPDATE in self._routes:
                adopted.append(change._replace(entry=change.entry.found(remote_id)))
                self._to_update |= {change.action} - {DELETE}
            else:
                self._adopt_without_update(change, remote_id)
        self._state.put(change.entry for change in adopted)
        return adopted

    def _forget(self, change: Change) -> None:
        """A key that is gone needs no delete if a current row has its record."""
        self._state.put([Entry(change.entry.key)])
        self._report.due -= 1

    def _note_absent(self, change: Change) -> None:
        entry = change.entry
        if change.action == DELETE:
            self._state.put([Entry(entry.key)])
            self._report.add(change, ACCEPTED)
        elif entry.exists:
            self._state.put([Entry(entry.key)])
            self._to_create.add(UPDATE)
        elif entry.in_doubt:
            self._absent.add(entry.key)

    def _adopt_without_update(self, change: Change, remote_id: Any) -> None:
        entry = change.entry
        if change.digest is not None and change.digest in (entry.digest, entry.sent_digest):
            self._state.put([entry.accepted(change.digest, change.columns, remote_id)])
            self._report.add(change, ACCEPTED, remote_id=remote_id)
        else:
            hint = "Give `update`, so that it can be changed."
            self._lookup_failed(change, UnclearLookup("The record exists already.", hint=hint))

    def _lookup_failed(self, change: Change, error: RestConnectorError) -> None:
        outcome = REJECTED if isinstance(error, UnclearLookup) else NOT_SENT
        if outcome == REJECTED:
            self._state.put([change.entry.rejected(change.action)])
        if change.action != DELETE:
            self._unsettled.add(folded_key(change.key_values))
        self._report.add(change, UNKNOWN if change.entry.in_doubt else outcome, error)

    def _show_lookups(self, lookup: Lookup, changes: Iterable[Change]) -> None:
        for change in changes if self._shown else ():
            if len(shown := self._report.requests.setdefault("lookup", [])) == REQUESTS_SHOWN:
                break
            shown.append(preview(lookup.session, lookup.request(change)))

    def _fail(self, change: Change, outcome: str, detail: str, hint: str | None = _SETTLE) -> None:
        outcome = UNKNOWN if change.entry.in_doubt else outcome
        self._report.add(change, outcome, RestConnectorError(detail, hint=hint))
