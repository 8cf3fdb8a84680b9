"""Adds, changes and removes saved connections. The keyring and the file change together."""

import contextlib
import logging
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import WHOLE, hide, normalised, reveal, slots_in
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.saved.entry import Entry, changed, checked_name, with_old_secrets
from rest_connector.saved.keyring_store import KeyringStore, servers_of
from rest_connector.saved.toml_file import ConnectionsFile, files, holding, working_file
from rest_connector.secrets.detect import has_credential_shape

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedAs:
    """Where a connection is saved. It holds no secret, only the name of a keyring entry."""

    name: str
    file: Path
    refresh_account: str | None = None

    def keep_refresh_token(self, token: str) -> None:
        if self.refresh_account is None:
            return
        vault = KeyringStore(self.file, self.name)
        try:
            # No entry: the connection was removed since, or moved to another server.
            if vault.get(self.refresh_account) is not None:
                vault.put(self.refresh_account, token)
        except ConfigError as problem:
            # The token in hand still works, so the operation goes on.
            log.warning("The next run will need a new refresh_token. %s", problem)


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

    def stored(self) -> dict[str, bool]:
        """Which of `secrets` this machine's keyring has. A colleague's has none at first."""
        stored = KeyringStore(self.file, self.name).secrets(self.fields)
        return {slot: slot in stored for slot in self.secrets}


def names() -> list[str]:
    return sorted({name for file in files() for name in file.entries()}, key=str.casefold)


def show(name: str) -> Saved:
    name = checked_name(name)
    file = holding(name)
    return Saved(name, file.path, hide(entry_in(file, name))[0])


def load(name: str, changes: Mapping[str, Any]) -> tuple[Entry, SavedAs]:
    """The fields, with their secrets. A change of server needs its own secrets."""
    name = checked_name(name)
    file = holding(name)
    entry, typed_in = hide(entry_in(file, name))
    if typed_in:
        log.warning(
            "%s holds what looks like a secret of %s, in %s. To move it to the keyring, run: "
            "rest-connector connections edit %s",
            file.path, name, listed(typed_in, "and"), _quoted(name),
        )  # fmt: skip
    return _revealed(KeyringStore(file.path, name), changed(entry, changes), entry, typed_in)


def with_secrets(name: str, form: Mapping[str, Any]) -> tuple[Entry, SavedAs]:
    """All the fields of an edited form, with the stored secrets in its markers and empty places."""
    name = checked_name(name)
    file = holding(name)
    entry, typed_in = hide(entry_in(file, name))
    fields = with_old_secrets(normalised(form), entry)
    return _revealed(KeyringStore(file.path, name), fields, entry, typed_in)


def entry_in(file: ConnectionsFile, name: str) -> Entry:
    entry = file.entry(name) or {}
    try:
        return normalised(entry)
    except ConfigError as error:
        raise ConfigError(f"{name} in {file.path}: {error}", problems=error.problems) from None


def saved_as(vault: KeyringStore, marked: Entry) -> SavedAs:
    stored = marked.get("refresh_token") == WHOLE
    return SavedAs(
        vault.name, vault.file, vault.account("refresh_token", marked) if stored else None
    )


def _revealed(
    vault: KeyringStore, fields: Entry, saved: Entry, typed_in: Mapping[str, str]
) -> tuple[Entry, SavedAs]:
    def secret_of(slot: str) -> str:
        field = slot.partition(".")[0]
        servers = listed(servers_of(slot, fields), "and")
        own_servers = listed(servers_of(slot, saved), "and")
        if servers != own_servers:
            problem = (
                f"The saved {slot} of {vault.name} is for {own_servers}, "
                f"and isn't sent to {servers}. Give {field} anew beside the changed server."
            )
        elif (secret := typed_in.get(slot) or vault.get(vault.account(slot, fields))) is not None:
            return secret
        else:
            problem = (
                f"The keyring has no {slot} of {vault.name} for {servers}. A secret is stored for "
                "one machine, folder and server. If this server is the right one, run: "
                f"rest-connector connections edit {_quoted(vault.name)} --ask-missing"
            )
        raise ConfigError(problem, problems={field: problem})

    return reveal(fields, secret_of), saved_as(vault, fields)


def _quoted(name: str) -> str:
    return f'"{name}"' if set(name) & set(" ()") else name


_PATH_FIELDS = ("secret_file", "ca_bundle", "client_cert", "client_key")


def save(name: str, fields: Mapping[str, Any], *, here: bool = False, new: bool = False) -> SavedAs:
    """Saves all the fields. An empty secret, or a marker, keeps what is stored for that server.

    `here` starts a file in the working folder. `new` refuses a name that is taken.
    """
    name, entry = checked_name(name), normalised(fields)
    file = working_file() if here else files()[0]
    with file.locked():
        if new:
            _refuse_taken(file, name)
        old = _old_entry(file, name)
        kept = with_old_secrets(entry, old)
        return _store(file, name, kept, old, left_empty=kept.keys() - entry.keys())


def edit(
    name: str, changes: Mapping[str, Any], secrets: Mapping[str, str] | None = None
) -> SavedAs:
    """Changes some fields, in the file that has the name. `secrets` fills markers, by slot."""
    name = checked_name(name)
    file = holding(name)
    with file.locked():
        old = entry_in(file, name)
        marked, typed_in = hide(old)
        entry = changed(marked, changes)
        # A secret that was typed into the file moves to the keyring, but not to another server.
        moving = {s: v for s, v in typed_in.items() if servers_of(s, old) == servers_of(s, entry)}
        return _store(file, name, entry, old, moving | dict(secrets or {}))


def duplicate(name: str, new_name: str) -> SavedAs:
    """A copy in the same file, with its own copies of the secrets that are stored."""
    name, new_name = checked_name(name), checked_name(new_name)
    file = holding(name)
    with file.locked():
        _refuse_taken(file, new_name)
        entry, vault = entry_in(file, name), KeyringStore(file.path, name)
        stored = {slot: vault.get(vault.account(slot, entry)) for slot in slots_in(entry)}
        return _store(file, new_name, entry, {}, {s: v for s, v in stored.items() if v})


def remove(name: str) -> Path:
    """Removes the connection and its secrets, and gives the file that held it."""
    name = checked_name(name)
    file = holding(name)
    with file.locked():
        if (old := file.entries().get(name)) is not None:
            file.put(name, None)
            if slots_in(old):
                _keep_only(KeyringStore(file.path, name), [])
    return file.path


def _store(
    file: ConnectionsFile,
    name: str,
    entry: Entry,
    old: Entry,
    given: Mapping[str, str] | None = None,
    left_empty: Collection[str] = (),
) -> SavedAs:
    """`given` fills markers. A field `left_empty` stays so where its old secret can't be kept."""
    _refuse_unsavable(entry)
    from_variable = os.environ.get(entry.get("secret_env", ""), "").strip()
    vault = KeyringStore(file.path, name)
    # A loaded connection holds its old secrets, perhaps where nothing else gives them away.
    known = [from_variable, *(given or {}).values(), *vault.secrets(old).values()]
    marked, secrets = hide(_anchored(entry, file), known)
    secrets = {s: v for s, v in (given or {}).items() if s in slots_in(entry)} | secrets
    lost = [
        slot
        for slot in slots_in(marked)
        if slot not in secrets and old and servers_of(slot, old) != servers_of(slot, marked)
    ]
    marked = {n: marked[n] for n in FIELDS if n in marked and not (n in lost and n in left_empty)}
    accounts = {slot: vault.account(slot, marked) for slot in slots_in(marked)}
    if secrets:
        vault.check(list(secrets))
    with vault.storing({accounts[slot]: secret for slot, secret in secrets.items()}):
        file.put(name, marked)
    if secrets or accounts != {slot: vault.account(slot, old) for slot in slots_in(old)}:
        _keep_only(vault, list(accounts.values()))
    if lost:
        log.warning("The server of %s has changed, so give %s anew.", name, listed(lost, "and"))
    return saved_as(vault, marked)


def _old_entry(file: ConnectionsFile, name: str) -> Entry:
    """Saving over an entry that can't be read mends it."""
    written = file.entries().get(name, {})
    with contextlib.suppress(ConfigError):
        written = file.entry(name) or {}
    old: Entry = {}
    for field, value in written.items():
        with contextlib.suppress(ConfigError):
            old |= normalised({field: value})
    return old


def _refuse_taken(file: ConnectionsFile, name: str) -> None:
    if name in file.entries():
        raise ConfigError(f"{name} is already saved in {file.path}. Edit it, or remove it first.")


def _refuse_unsavable(entry: Entry) -> None:
    validate(entry)
    if callable(entry.get("auth")):
        raise ConfigError(
            "An auth object can't be saved. Save the other fields, and give it on each use: "
            "Connection.load(name, auth=...)."
        )
    variable = entry.get("secret_env", "A")
    named = variable in os.environ or re.fullmatch(r"[A-Za-z_][\w.]*", variable)
    if not named or has_credential_shape(variable):
        raise ConfigError("secret_env must be the name of a variable, not its value.")
    if has_credential_shape(entry.get("secret_file", "")):
        raise ConfigError("secret_file must be the path of a file, not what the file holds.")


def _anchored(entry: Entry, file: ConnectionsFile) -> Entry:
    """A project's paths stay relative. The user's file is used from any folder."""
    if file == working_file():
        return entry
    paths = {name: entry[name] for name in _PATH_FIELDS if name in entry}
    return entry | {
        name: os.path.abspath(path)
        for name, path in paths.items()
        if path != WHOLE and "-----BEGIN" not in path and not path.startswith("~")
    }


def _keep_only(vault: KeyringStore, accounts: list[str]) -> None:
    try:
        vault.keep_only(accounts)
    except ConfigError:
        log.warning("No keyring could be opened, so any old secrets of %s stay in it.", vault.name)
