"""Lists, loads, saves, renames and removes saved connections.

The file holds a marker where each secret belongs, and the keyring holds the secret under its slot
(see config/secret_fields.py). The two change together, under the file's lock. A secret is bound to
the servers that it was saved for, so an edit of the file can't send it anywhere else.
"""

import contextlib
import hashlib
import logging
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import (
    WHOLE,
    as_json,
    env_values,
    hide,
    normalised,
    reveal,
    slots_in,
)
from rest_connector.config.validation import DEFAULTS, SECRET_SOURCES, without_replaced_secret
from rest_connector.errors import ConfigError, setting
from rest_connector.messages import listed
from rest_connector.saved.keyring_store import KeyringStore, has_keyring, servers_of
from rest_connector.saved.refresh_token import KeyringToken, keyring_slots
from rest_connector.saved.removed import Removed, clear_name
from rest_connector.saved.toml_file import ConnectionsFile, file_with, files, working_file
from rest_connector.secrets.detect import has_credential_shape, looks_like_token
from rest_connector.templates import names_in

log = logging.getLogger(__name__)


_PATH_FIELDS = ("secret_file", "refresh_token_file", "ca_bundle", "client_cert", "client_key")
Entry = dict[str, Any]
_SECRET_FIELDS = [name for name, field in FIELDS.items() if field.secret]
_NAME_IS_TAKEN = "Choose another name, or remove it first."
_NAME = re.compile(r"\w[\w .+()-]{0,99}")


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
        return _join_url(self.fields.get("base_url", ""), self.fields.get("resource_path", ""))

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
            found.file, found.name, listed(in_file, "and"), _quote(found.name),
        )  # fmt: skip
    return _reveal_secrets(found, _apply_changes(found.fields, changes), in_file)


def with_secrets(name: str, form: Mapping[str, Any]) -> Loaded:
    """All the fields of an edited form, with the stored secrets in its markers and empty places."""
    found, in_file = _find(name)
    return _reveal_secrets(found, with_old_secrets(normalised(form), found.fields), in_file)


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
    if name in names() and show(name).url != _join_url(base_url, resource_path):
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
        return _write(file, name, kept, old, left_empty=kept.keys() - entry.keys(), known=known)


def edit(
    name: str, changes: Mapping[str, Any], secrets: Mapping[str, str] | None = None
) -> SavedAs:
    """Changes some fields, in the file that has the name. `secrets` fills markers, by slot."""
    name = _check_name(name)
    with file_with(name).locked() as file:
        old = _read_entry(file, name)
        marked, in_file = hide(old)
        entry = _apply_changes(marked, changes)
        # A secret that was typed into the file moves to the keyring, but not to another server.
        moving = {s: v for s, v in in_file.items() if servers_of(s, old) == servers_of(s, entry)}
        return _write(file, name, entry, old, moving | dict(secrets or {}))


def duplicate(name: str, new_name: str) -> SavedAs:
    """A copy in the same file, with its own copies of the secrets that are stored."""
    name, new_name = _check_name(name), _check_name(new_name)
    with file_with(name).locked() as file:
        _refuse_taken(new_name, files())
        entry = _read_entry(file, name)
        return _write(file, new_name, entry, {}, _stored_secrets(file, name, entry))


def rename(name: str, new_name: str) -> Removed:
    """Changes only the name in the file, and tells what is left under the old one.

    Keyring entries are bound to the name, so the secrets are copied and the old ones removed.
    """
    name, new_name = _check_name(name), _check_name(new_name)
    with file_with(name).locked() as file:
        _refuse_taken(new_name, files())
        entry, store = _read_entry(file, name), KeyringStore(file.path, new_name)
        secrets = _stored_secrets(file, name, entry)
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


def _stored_secrets(file: ConnectionsFile, name: str, entry: Entry) -> dict[str, str]:
    """Raises if the keyring is locked, since a copy would then lack them."""
    store = KeyringStore(file.path, name)
    slots = keyring_slots(entry) if has_keyring() else slots_in(entry)
    stored = {slot: store.get(store.account(slot, entry)) for slot in slots}
    return {slot: secret for slot, secret in stored.items() if secret}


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


def _reveal_secrets(found: Saved, fields: Entry, in_file: dict[str, str]) -> Loaded:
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
                f"rest-connector connections edit {_quote(found.name)} --ask-missing",
            )
        secrets.append(secret)
        return secret

    return Loaded(reveal(fields, secret_of), _saved_as(store, fields), secrets)


def _saved_as(store: KeyringStore, marked: Entry) -> SavedAs:
    if "refresh_token" not in keyring_slots(marked):
        return SavedAs(store.name, store.file)
    token_store = KeyringToken(store, store.account("refresh_token", marked))
    return SavedAs(store.name, store.file, token_store)


def _write(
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
    _check_savable(entry)
    from_variable = os.environ.get(entry.get("secret_env", ""), "").strip()
    store = KeyringStore(file.path, name)
    # A loaded connection may hold an old secret under a name that doesn't look like one.
    known = [*known, *env_values(entry)]
    known = [*known, from_variable, *(given or {}).values(), *store.secrets(old).values()]
    marked, secrets = hide(_with_absolute_paths(entry, file), known)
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


def _check_savable(entry: Entry) -> None:
    validate(entry)
    if callable(entry.get("auth")):
        raise ConfigError(
            "An auth object can't be saved.",
            hint="Save the other fields, and give it on each use: Connection.load(name, auth=...).",
        )
    variable = entry.get("secret_env", "A")
    is_name = re.fullmatch(r"[A-Za-z_][\w.]*", variable) and not looks_like_token(variable)
    if not (is_name or variable in os.environ):
        hint = "Give a token as `secret`. If this is a name, set the variable before you save."
        problem = "must be the name of a variable, not its value"
        raise ConfigError.of_field("secret_env", problem, hint)
    for name in ("secret_file", "refresh_token_file"):
        if has_credential_shape(entry.get(name, "")):
            raise ConfigError.of_field(name, "must be the path of a file, not its content")


def _with_absolute_paths(entry: Entry, file: ConnectionsFile) -> Entry:
    """A project's paths stay relative. The user's file is used from any folder."""
    if file == working_file():
        return entry
    paths = {name: entry[name] for name in _PATH_FIELDS if entry.get(name, WHOLE) != WHOLE}
    relative = [n for n, path in paths.items() if "-----BEGIN" not in path and path[:1] != "~"]
    return entry | {name: os.path.abspath(paths[name]) for name in relative}


def _join_url(base_url: str, resource_path: str) -> str:
    return "/".join(filter(None, [base_url.rstrip("/"), resource_path.lstrip("/")]))


def _quote(name: str) -> str:
    return f'"{name}"' if set(name) & set(" ()") else name


def problem_with(slot: str, detail: str, hint: str | None = None) -> ConfigError:
    """An error that a form can show beside the field that `slot` belongs to."""
    error = ConfigError(detail, hint=hint)
    error.problems[slot.partition(".")[0]] = str(error)
    return error


def _check_name(name: Any) -> str:
    # The name isn't quoted: it may be a URL or a secret in the wrong place.
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
        raise problem_with(
            "name",
            "A connection's name has up to 100 letters, digits, spaces and . _ - + ( ), "
            "and starts with a letter or digit.",
        )
    return name.strip()


def _apply_changes(entry: Entry, changes: Mapping[str, Any]) -> Entry:
    """As `Connection.replace`, but either side may be incomplete without the other.

    An empty secret is no change.
    """
    blank = {n for n, value in changes.items() if isinstance(value, str) and not value.strip()}
    changes = {n: value for n, value in changes.items() if not (n in blank and n in _SECRET_FIELDS)}
    try:
        return validate(entry).replace(**changes).plain()
    except ConfigError:
        return normalised(without_replaced_secret(entry, changes) | changes)


def readable_fields(fields: Mapping[str, Any]) -> Entry:
    """The fields that are valid by themselves, in plain form. The others are left out."""
    found: Entry = {}
    for name, value in fields.items():
        with contextlib.suppress(ConfigError):
            found |= normalised({name: value})
    return found


def with_old_secrets(entry: Entry, old: Entry) -> Entry:
    """Puts a marker in each empty secret field that is still used and that `old` has stored."""
    values = DEFAULTS | entry
    in_use = {name: FIELDS[name].applies(values) for name in _SECRET_FIELDS}
    in_use["secret"] = entry.keys().isdisjoint(SECRET_SOURCES) and (
        values["auth"] != "none" or "secret" in names_in(entry)
    )
    in_use["refresh_token"] &= "refresh_token_file" not in entry
    in_use["client_key"] = "client_cert" in entry and "PRIVATE KEY" not in entry["client_cert"]
    kept = [n for n in _SECRET_FIELDS if in_use[n] and n not in entry and old.get(n) == WHOLE]
    return entry | dict.fromkeys(kept, WHOLE)
