"""What a person does with a push's state between runs: look at it, settle a key, or forget it."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import listed, nearest
from rest_connector.push.digests import from_canonical
from rest_connector.push.state import Entry, PushState, open_state, push_names
from rest_connector.sync.destinations.runs_table import RUNS_TABLE
from rest_connector.sync.state import LastRun, now


def push_status(state: str, name: str, *, limit: int | None = None) -> dict[str, Any]:
    """The counts of `accepted`, `rejected` and `unknown` keys, the `last_run` and latest `runs`,
    and up to `limit` `failed` keys, the unknown ones first.
    """
    with open_state(state, name, writing=False) as stored:
        runs = msgspec.to_builtins(stored.database.runs(5, "push") if stored.database else [])
        failed = [
            {"key": stored.key_values(entry.key)}
            | {part: getattr(entry, part) for part in ("action", "outcome", "status", "remote_id")}
            for entry in stored.failed(limit)
        ]
        return stored.counts() | {
            "failed": failed,
            "last_run": next(iter(runs), None),
            "runs": runs,
        }


def known_pushes(state: str) -> list[str]:
    """Also those that have only runs, as after a failure before the first row."""
    names: dict[str, str] = {}
    with open_state(state, "any", writing=False) as stored:
        for table in db.own_tables() if (db := stored.database) else ():
            if db and table.startswith(RUNS_TABLE):
                sql = f"SELECT DISTINCT table_name FROM {db.qualified(table)} WHERE kind = 'push'"
                names |= {name: name for (name,) in db.rows(sql)}
    return sorted((names | {name.lower(): name for name in push_names(state)}).values())


def settle_push(
    state: str, name: str, key: Mapping[str, Any], *, exists: bool, remote_id: Any = None
) -> None:
    """Records whether the API has a record for a key, such as {"email": "ada@example.com"}.

    Text also stands for the number that it spells, if the push knows no such text.
    """
    if not isinstance(key, Mapping) or not isinstance(exists, bool):
        raise ConfigError("key must map the key's columns to values, and exists be True or False.")
    if remote_id is not None and not exists:
        raise ConfigError("A record that doesn't exist has no remote id.")
    with _existing(state, name) as stored:
        spellings = itertools.product(*map(_meanings, key.values()))
        texts = [stored.key_text(dict(zip(key, values, strict=True))) for values in spellings]
        known = (entry.key for entry in stored.get(texts) if entry != Entry(entry.key))
        stored.settle(next(known, texts[0]), exists=exists, remote_id=remote_id)


def forget_push(state: str, name: str) -> None:
    """Starts a push afresh. Without a lookup, its next run creates every row again."""
    with _existing(state, name) as stored:
        stored.forget()


def record_push(state: str, name: str, outcome: str, error: str, since: str) -> None:
    """Records a run that was skipped or failed, unless the push has recorded one `since` then."""
    with contextlib.suppress(RestConnectorError), open_state(state, name) as stored:
        assert stored.database is not None
        if not any(run.started >= since for run in stored.database.runs(1, "push")):
            stored.write_run(LastRun("", now(), outcome, now(), error=error, kind="push"))


@contextlib.contextmanager
def _existing(state: str, name: str) -> Iterator[PushState]:
    """Asks first, since opening it for writing would make a mistyped database."""
    names = push_names(state)
    if str(name).strip().lower() not in map(str.lower, names):
        hint = nearest(str(name), names).strip() or f"It has {listed(names, 'and') or 'none'}."
        raise ConfigError(f"The database has no state of a push {name}.", hint=hint, kind="state")
    with open_state(state, name) as stored:
        yield stored


def _meanings(value: Any) -> list[Any]:
    with contextlib.suppress(msgspec.DecodeError):
        return [value, from_canonical(value)] if isinstance(value, str) else [value]
    return [value]
