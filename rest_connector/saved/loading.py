"""Reads saved connections, with or without their secrets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_connector.config.secret_fields import WHOLE, hide, normalised, reveal, slots_in
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.saved.entry import Entry, changed, checked_name, with_old_secrets
from rest_connector.saved.keyring_store import Vault, servers_of
from rest_connector.saved.toml_file import ConnectionsFile, files, holding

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
        vault = Vault(self.file, self.name)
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
        stored = Vault(self.file, self.name).secrets(self.fields)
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
    return _revealed(Vault(file.path, name), changed(entry, changes), entry, typed_in)


def with_secrets(name: str, form: Mapping[str, Any]) -> tuple[Entry, SavedAs]:
    """All the fields of an edited form, with the stored secrets in its markers and empty places."""
    name = checked_name(name)
    file = holding(name)
    entry, typed_in = hide(entry_in(file, name))
    fields = with_old_secrets(normalised(form), entry)
    return _revealed(Vault(file.path, name), fields, entry, typed_in)


def entry_in(file: ConnectionsFile, name: str) -> Entry:
    entry = file.entry(name) or {}
    try:
        return normalised(entry)
    except ConfigError as error:
        raise ConfigError(f"{name} in {file.path}: {error}", problems=error.problems) from None


def saved_as(vault: Vault, marked: Entry) -> SavedAs:
    stored = marked.get("refresh_token") == WHOLE
    return SavedAs(
        vault.name, vault.file, vault.account("refresh_token", marked) if stored else None
    )


def _revealed(
    vault: Vault, fields: Entry, saved: Entry, typed_in: Mapping[str, str]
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
