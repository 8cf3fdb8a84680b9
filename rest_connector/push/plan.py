"""Compares a push's rows with its state, on Arrow and one bucket of keys at a time."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.push.buckets import Buckets
from rest_connector.push.digests import canonical
from rest_connector.push.rows import KeptRows, Part, Rows
from rest_connector.push.state import CREATE, DELETE, KEYS_AT_ONCE, UPDATE, Change, Entry, PushState
from rest_connector.table.to_text import TEXT
from rest_connector.write.row_batch import REJECTED, UNKNOWN

_SAME, _NEW, _CHANGED = range(3)
_CODES = {CREATE: _NEW, UPDATE: _CHANGED}
_STORED = pa.schema(dict.fromkeys(("key", "digest", "outcome"), TEXT))
_IDS = pa.schema({"key": TEXT, "remote_id": TEXT})
_HOLDERS = pa.schema({"remote_id": TEXT, "key": TEXT, "is_current": pa.bool_()})


class Changes(NamedTuple):
    """`rows` has the row of each change. `write` takes it, and so `rows.pick(offsets)`."""

    changes: list[Change]
    rows: KeptRows


class Plan:
    """Making a plan changes nothing.

    `creates` counts the rows with no known record, also those whose create is in doubt. `updates`
    counts those that differ from their record, or whose update or delete is in doubt. `gone` counts
    the keys without a row that have a record or may have one, and `known` all keys that do.
    """

    def __init__(self, rows: Rows, state: PushState, closing: contextlib.ExitStack) -> None:
        self._rows, self._state, self._closing = rows, state, closing
        self._codes = np.full(rows.size, _NEW, np.uint8)
        self._gone, self._stale = (Buckets(pa.schema({"key": TEXT}), closing) for _ in range(2))
        self.gone = self.known = 0
        with contextlib.ExitStack() as own:
            stored = Buckets(_STORED, own)
            for batch in state.scan("key, digest, outcome"):
                stored.add(*batch.columns)
            for current, entries in zip(rows.index, stored, strict=True):
                if len(entries):
                    self._compare(current, entries)
        self.unchanged = int(np.count_nonzero(self._codes == _SAME))
        self.updates = int(np.count_nonzero(self._codes == _CHANGED))
        self.creates = rows.size - self.unchanged - self.updates

    def changes(self, *actions: str) -> Iterator[Changes]:
        """The creates and updates, or those of one action, in the rows' order. It can be repeated.

        The actions are as planned. The entries are read as the batches are asked for.
        """
        wanted = np.zeros(3, bool)
        wanted[[_CODES[action] for action in actions or _CODES]] = True
        parts: list[Part] = []
        count = 0
        for part in self._rows.pick(wanted[self._codes], KEYS_AT_ONCE):
            parts.append(part)
            # One query for many parts, since DuckDB has no index and reads all keys for each.
            if (count := count + part.rows.size) >= KEYS_AT_ONCE:
                yield from self._changing(parts)
                parts, count = [], 0
        yield from self._changing(parts)

    def deletes(self, *, writing: bool = True) -> Iterator[list[Change]]:
        """The keys that are gone. Ask after the creates and updates, which may adopt records.

        A key whose remote id a current row holds is left out, and with `writing` it is forgotten.
        An entry that doesn't `exist` is a create in doubt.
        """
        if not self.gone:
            return
        state, due = self._state, []
        for bucket in self._holders():
            held = bucket["remote_id"].filter(bucket["is_current"])
            gone = bucket.filter(pc.invert(bucket["is_current"]))
            is_held = pc.is_in(gone["remote_id"], held)
            if writing and is_held.true_count:
                state.put(map(Entry, gone["key"].filter(is_held).to_pylist()))
            due += gone["key"].filter(pc.invert(is_held)).to_pylist()
            while len(due) >= KEYS_AT_ONCE:
                yield self._deleting(due[:KEYS_AT_ONCE])
                del due[:KEYS_AT_ONCE]
        if due:
            yield self._deleting(due)

    def current_holders(self, remote_ids: Sequence[Any]) -> dict[str, str]:
        """The key of the current row that holds each of these ids, by the id as text."""
        texts = {canonical(one).strip('"'): str(one) for one in remote_ids if one is not None}
        wanted = pa.array(list(texts), TEXT)
        holders: dict[str, str] = {}
        for batch in self._state.scan("key, remote_id") if texts else ():
            ids = pc.utf8_trim(batch.column(1).cast(TEXT), '"')
            held = pc.is_in(ids, wanted)
            keys = batch.column(0).filter(held).to_pylist()
            holders.update(zip(keys, ids.filter(held).to_pylist(), strict=True))
        keys = pa.array(list(holders), TEXT)
        return {
            texts[holders[key]]: key
            for bucket in (self._rows.index if holders else ())
            for key in keys.filter(pc.is_in(keys, bucket["key"])).to_pylist()
        }

    def has_retyped_key(self) -> bool:
        """Whether a new key is one that is gone, with text for a number or the reverse."""
        return self._has_like_key(_as_numbers)

    def has_recased_key(self) -> bool:
        """Whether a new key is one that is gone, in another letter case."""
        return self._has_like_key(pc.utf8_lower)

    def _has_like_key(self, fold: Callable[[pa.Array], pa.Array]) -> bool:
        if not (self.gone and self.creates):
            return False
        with contextlib.ExitStack() as own:
            gone, new = (Buckets(pa.schema({"key": TEXT}), own) for _ in range(2))
            for keys, current in zip(self._gone, self._rows.index, strict=True):
                is_new = self._codes[current["position"].to_numpy()] == _NEW
                gone.add(fold(keys["key"]))
                new.add(fold(current["key"].filter(is_new)))
            return any(pc.is_in(a[0], b[0]).true_count for a, b in zip(gone, new, strict=True))

    def clear_rejections(self) -> None:
        """Forgets those that no longer matter, as the row is back as it was, or was never made."""
        for bucket in self._stale:
            if len(bucket):
                entries = self._state.get(bucket["key"].to_pylist())
                self._state.put(Entry(*entry[:4]) for entry in entries)

    def _compare(self, current: pa.RecordBatch, entries: pa.RecordBatch) -> None:
        rows = current.take(pc.index_in(entries["key"], current["key"]))
        has_row, exists = _flags(rows["key"].is_valid()), _flags(entries["digest"].is_valid())
        in_doubt, rejected = (_flags(pc.equal(entries["outcome"], o)) for o in (UNKNOWN, REJECTED))
        same = _flags(pc.equal(entries["digest"], rows["digest"])) & ~in_doubt
        codes = np.select([same, exists], [_SAME, _CHANGED], _NEW)
        self._codes[rows["position"].drop_null().to_numpy()] = codes[has_row]
        known = exists | in_doubt
        self.known += int(known.sum())
        self.gone += int((known & ~has_row).sum())
        self._gone.add(entries["key"].filter(known & ~has_row))
        self._stale.add(entries["key"].filter(rejected & (same | ~(known | has_row))))

    def _holders(self) -> Buckets:
        """The keys that are gone, and the current ones with a remote id, by that id."""
        ids, holders = Buckets(_IDS, self._closing), Buckets(_HOLDERS, self._closing)
        for batch in self._state.scan("key, remote_id"):
            ids.add(*batch.columns)
        for entries, gone, current in zip(ids, self._gone, self._rows.index, strict=True):
            # A header gives as text the id that a record has as a number. No id is a key's text.
            texts = pc.coalesce(pc.utf8_trim(entries["remote_id"], '"'), entries["key"])
            is_current = pc.is_in(entries["key"], current["key"])
            counts = pc.or_(is_current, pc.is_in(entries["key"], gone["key"]))
            holders.add(*(column.filter(counts) for column in (texts, entries["key"], is_current)))
        return holders

    def _changing(self, parts: list[Part]) -> Iterator[Changes]:
        entries = iter(self._state.get([key for part in parts for key in part.keys.to_pylist()]))
        for positions, rows, _, digests in parts:
            changes, plain = [], rows.cells(0, rows.size, False).rows()
            for position, digest, row in zip(positions, digests.to_pylist(), plain, strict=True):
                action = UPDATE if self._codes[position] == _CHANGED else CREATE
                columns = tuple(name for name, value in row.items() if value is not None)
                key = self._state.key_values((entry := next(entries)).key)
                changes.append(Change(action, entry, key, digest, columns, position, row))
            yield Changes(changes, rows)

    def _deleting(self, keys: list[str]) -> list[Change]:
        state = self._state
        return [Change(DELETE, entry, state.key_values(entry.key)) for entry in state.get(keys)]


def _as_numbers(keys: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(keys, r'"(-?\d+(?:\.\d+)?)"', r"\1")


def _flags(array: pa.Array) -> "np.typing.NDArray[np.bool_]":
    return np.asarray(array.fill_null(False))
