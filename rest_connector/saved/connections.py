"""Lists, loads, saves, renames and removes saved connections."""

import contextlib
import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

from rest_connector.config.secret_fields import hide, normalised
from rest_connector.config.validation import DEFAULTS
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.saved.entries import (
    Entry,
    apply_changes,
    join_url,
    problem_with,
    quoted_name,
    readable_fields,
    with_old_secrets,
)
from rest_connector.saved.keyring_store import KeyringStore, servers_of
from rest_connector.saved.refresh_token import keyring_slots
from rest_connector.saved.removed import Removed, clear_name
from rest_connector.saved.secrets import (
    Loaded,
    Saved,
    SavedAs,
    reveal_secrets,
    stored_secrets,
    write_entry,
)
from rest_connector.saved.toml_file import ConnectionsFile, file_with, files, working_file

log = logging.getLogger(__name__)


_NAME_IS_TAKEN = "Choose another name, or remove it first."
_NAME = re.compile(r"\w[\w .+()-]{0,99}")


def names() -> list[str]:
    return sorted({name for file in files() for name in file.entries()}, key=str.casefold)


def show(name: str) -> Saved:
    return _find(name)[0]


def summaries() -> list[dict[str, str]]:
    """Each connection's name, method, auth, url and file, or its name and an error."""
    rows = []
    for name in names():
        try:
            found = show(name)
        except ConfigError as error:
            rows.append({"name": name, "error": str(error)})
        else:
            row = {key: found.fields.get(key, DEFAULTS[key]) for key in ("method", "auth")}
            rows.append({"name": name, **row, "url": found.url, "file": str(found.file)})
    return rows


def load(name: str, changes: Mapping[str, Any]) -> Loaded:
    """The fields, with their secrets. A change of server needs its own secrets."""
    found, in_file = _find(name)
    if in_file:
        log.warning(
            "%s holds what looks like a secret of %s, in %s. To move it to the keyring, run: "
            "rest-connector connections edit %s",
            found.file, found.name, listed(in_file, "and"), quoted_name(found.name),
        )  # fmt: skip
    return reveal_secrets(found, apply_changes(found.fields, changes), in_file)


def with_secrets(name: str, form: Mapping[str, Any]) -> Loaded:
    """All the fields of an edited form, with the stored secrets in its markers and empty places."""
    found, in_file = _find(name)
    return reveal_secrets(found, with_old_secrets(normalised(form), found.fields), in_file)


def secrets_of(found: Saved) -> dict[str, str]:
    """The secrets by slot, from the keyring or typed into the file."""
    return KeyringStore(found.file, found.name).secrets(found.fields) | _find(found.name)[1]


def check_free(name: str) -> str:
    """Gives the name trimmed, if it is valid and no file has it."""
    name = _check_name(name)
    _refuse_taken(name, files())
    return name


def check_same_url(name: str, base_url: str, resource_path: str) -> None:
    """Refuses a name that is saved for another URL."""
    if name in names() and show(name).url != join_url(base_url, resource_path):
        raise ConfigError(f"{name} is saved for another URL.", hint=_NAME_IS_TAKEN)


def save(
    name: str,
    fields: Mapping[str, Any],
    *,
    here: bool = False,
    new: bool = False,
    known: Iterable[str] = (),
) -> SavedAs:
    """Saves all the fields. An empty secret, or a marker, keeps what is stored for that server.

    `here` starts a file in the working folder. `new` refuses a name that is taken. `known` are
    secrets to keep out of the file wherever they stand.
    """
    name, entry = _check_name(name), normalised(fields)
    file = working_file() if here else files()[0]
    with file.locked():
        if new:
            _refuse_taken(name, [file])
        old = _old_entry(file, name)
        kept = with_old_secrets(entry, old)
        return write_entry(
            file, name, kept, old, left_empty=kept.keys() - entry.keys(), known=known
        )


def edit(
    name: str, changes: Mapping[str, Any], secrets: Mapping[str, str] | None = None
) -> SavedAs:
    """Changes some fields, in the file that has the name. `secrets` fills markers, by slot."""
    name = _check_name(name)
    with file_with(name).locked() as file:
        old = _read_entry(file, name)
        marked, in_file = hide(old)
        entry = apply_changes(marked, changes)
        # A secret that was typed into the file moves to the keyring, but not to another server.
        moving = {s: v for s, v in in_file.items() if servers_of(s, old) == servers_of(s, entry)}
        return write_entry(file, name, entry, old, moving | dict(secrets or {}))


def duplicate(name: str, new_name: str) -> SavedAs:
    """A copy in the same file, with its own copies of the secrets that are stored."""
    name, new_name = _check_name(name), _check_name(new_name)
    with file_with(name).locked() as file:
        _refuse_taken(new_name, files())
        entry = _read_entry(file, name)
        return write_entry(file, new_name, entry, {}, stored_secrets(file, name, entry))


def rename(name: str, new_name: str) -> Removed:
    """Changes only the name in the file, and tells what is left under the old one.

    Keyring entries are bound to the name, so the secrets are copied and the old ones removed.
    """
    name, new_name = _check_name(name), _check_name(new_name)
    with file_with(name).locked() as file:
        _refuse_taken(new_name, files())
        entry, store = _read_entry(file, name), KeyringStore(file.path, new_name)
        secrets = stored_secrets(file, name, entry)
        accounts = {slot: store.account(slot, entry) for slot in keyring_slots(entry)}
        with store.storing(secrets, accounts):
            file.rename(name, new_name)
        if secrets:
            store.keep_only(list(accounts.values()))
        return clear_name(file.path, name, entry)


def remove(name: str) -> Removed:
    """Removes the connection and its secrets, and tells what is left."""
    name = _check_name(name)
    with file_with(name).locked() as file:
        entry, written = _old_entry(file, name), file.entries().get(name, {})
        file.remove(name)
        return clear_name(file.path, name, entry, incomplete=len(entry) < len(written))


def _find(name: str) -> tuple[Saved, dict[str, str]]:
    """The connection, and by slot any secrets that someone typed into its file."""
    name = _check_name(name)
    file = file_with(name)
    fields, in_file = hide(_read_entry(file, name))
    return Saved(name, file.path, fields), in_file


def _read_entry(file: ConnectionsFile, name: str) -> Entry:
    entry = file.entry(name) or {}
    try:
        return normalised(entry)
    except ConfigError as error:
        raise error.at(f"{name} in {file.path}") from None


def _old_entry(file: ConnectionsFile, name: str) -> Entry:
    """The fields that can still be read, so that a broken entry can be saved over."""
    written = file.entries().get(name, {})
    with contextlib.suppress(ConfigError):
        written = file.entry(name) or {}
    return readable_fields(written)


def _refuse_taken(name: str, searched: Iterable[ConnectionsFile]) -> None:
    for file in searched:
        if name in file.entries():
            raise problem_with("name", f"{name} is already saved in {file.path}.", _NAME_IS_TAKEN)


def _check_name(name: Any) -> str:
    # The name isn't quoted: it may be a URL or a secret in the wrong place.
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
        raise problem_with(
            "name",
            "A connection's name has up to 100 letters, digits, spaces and . _ - + ( ), "
            "and starts with a letter or digit.",
        )
    return name.strip()
