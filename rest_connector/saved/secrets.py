"""Splits a connection between its file and the keyring, and puts it together again.

The file holds a marker where each secret belongs, and the keyring holds the secret under its slot
(see config/secret_fields.py). The two change together, under the file's lock. A secret is bound to
the servers that it was saved for, so an edit of the file can't send it anywhere else.
"""

import hashlib
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rest_connector.config import FIELDS
from rest_connector.config.secret_fields import as_json, env_values, hide, reveal, slots_in
from rest_connector.errors import setting
from rest_connector.messages import listed
from rest_connector.saved.entries import (
    Entry,
    check_savable,
    join_url,
    problem_with,
    quoted_name,
    with_absolute_paths,
)
from rest_connector.saved.keyring_store import KeyringStore, has_keyring, servers_of
from rest_connector.saved.refresh_token import KeyringToken, keyring_slots
from rest_connector.saved.toml_file import ConnectionsFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedAs:
    """Where a connection is saved. It holds no secret, only the name of a keyring entry."""

    name: str
    file: Path
    token_store: KeyringToken | None = None


@dataclass(frozen=True)
class Saved:
    """A connection as it may be shown: `fields` has a marker in the place of each secret."""

    name: str
    file: Path
    fields: Entry

    @property
    def secrets(self) -> list[str]:
        """The secrets that it needs, such as secret or headers.X-Api-Key."""
        return slots_in(self.fields)

    @property
    def url(self) -> str:
        return join_url(self.fields.get("base_url", ""), self.fields.get("resource_path", ""))

    @property
    def revision(self) -> str:
        """A digest that changes whenever the fields do."""
        return hashlib.sha256(as_json(self.fields).encode()).hexdigest()[:16]

    def stored(self) -> dict[str, bool]:
        """Which of `secrets` this machine's keyring has. A colleague's has none at first."""
        stored = KeyringStore(self.file, self.name).secrets(self.fields)
        return {slot: slot in stored for slot in self.secrets}


class Loaded(NamedTuple):
    """`secrets` are the values that took the markers' places in `fields`."""

    fields: Entry
    saved_as: SavedAs
    secrets: list[str]


def reveal_secrets(found: Saved, fields: Entry, in_file: dict[str, str]) -> Loaded:
    store = KeyringStore(found.file, found.name)
    secrets: list[str] = []

    def secret_of(slot: str) -> str:
        servers = listed(servers_of(slot, fields), "and")
        saved_for = listed(servers_of(slot, found.fields), "and")
        if servers != saved_for:
            raise problem_with(
                slot,
                f"The saved {slot} of {found.name} is for {saved_for}, "
                f"and isn't sent to {servers}.",
                f"Give {setting(slot.partition('.')[0])} again beside the changed server.",
            )
        if (secret := in_file.get(slot) or store.get(store.account(slot, fields))) is None:
            raise problem_with(
                slot,
                f"The keyring has no {slot} of {found.name} for {servers}. "
                "A secret is stored for one machine, folder and server.",
                "If this server is the right one, run: "
                f"rest-connector connections edit {quoted_name(found.name)} --ask-missing",
            )
        secrets.append(secret)
        return secret

    return Loaded(reveal(fields, secret_of), _saved_as(store, fields), secrets)


def write_entry(
    file: ConnectionsFile,
    name: str,
    entry: Entry,
    old: Entry,
    given: Mapping[str, str] | None = None,
    left_empty: Collection[str] = (),
    known: Iterable[str] = (),
) -> SavedAs:
    """Writes the entry to the file and its secrets to the keyring.

    `given` has secrets for its markers, by slot. A field in `left_empty` is dropped if its old
    secret was for another server.
    """
    check_savable(entry)
    from_variable = os.environ.get(entry.get("secret_env", ""), "").strip()
    store = KeyringStore(file.path, name)
    # A loaded connection may hold an old secret under a name that doesn't look like one.
    known = [*known, *env_values(entry)]
    known = [*known, from_variable, *(given or {}).values(), *store.secrets(old).values()]
    marked, secrets = hide(with_absolute_paths(entry, file), known)
    secrets = {s: v for s, v in (given or {}).items() if s in keyring_slots(entry)} | secrets
    unfilled = [slot for slot in slots_in(marked) if slot not in secrets]
    lost = [slot for slot in unfilled if old and servers_of(slot, old) != servers_of(slot, marked)]
    marked = {n: marked[n] for n in FIELDS if n in marked and not (n in lost and n in left_empty)}
    accounts = {slot: store.account(slot, marked) for slot in keyring_slots(marked)}
    with store.storing(secrets, accounts):
        file.put(name, marked)
    if secrets or accounts != {slot: store.account(slot, old) for slot in keyring_slots(old)}:
        store.keep_only(list(accounts.values()))
    if lost:
        log.warning("The server of %s has changed, so give %s again.", name, listed(lost, "and"))
    return _saved_as(store, marked)


def stored_secrets(file: ConnectionsFile, name: str, entry: Entry) -> dict[str, str]:
    """Raises if the keyring is locked, since a copy would then lack them."""
    store = KeyringStore(file.path, name)
    slots = keyring_slots(entry) if has_keyring() else slots_in(entry)
    stored = {slot: store.get(store.account(slot, entry)) for slot in slots}
    return {slot: secret for slot, secret in stored.items() if secret}


def _saved_as(store: KeyringStore, marked: Entry) -> SavedAs:
    if "refresh_token" not in keyring_slots(marked):
        return SavedAs(store.name, store.file)
    token_store = KeyringToken(store, store.account("refresh_token", marked))
    return SavedAs(store.name, store.file, token_store)
