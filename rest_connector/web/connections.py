"""Saved connections as the page lists, opens and saves them. Secrets show only as markers."""

import hashlib
from typing import Any

import keyring
from keyring.backends import fail, null
from werkzeug.exceptions import Conflict

from rest_connector import saved
from rest_connector.config.secret_fields import as_json, slots_in
from rest_connector.errors import ConfigError
from rest_connector.saved.entry import checked_name
from rest_connector.saved.keyring_store import servers_of
from rest_connector.saved.toml_file import files
from rest_connector.web.draft import Draft
from rest_connector.web.form import to_form


def facts() -> dict[str, Any]:
    """Where a new connection and its secrets would go."""
    has_keyring = not isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring)
    return {"file": str(files()[0].path), "keyring": has_keyring}


def summaries() -> list[dict[str, str]]:
    return list(map(_summary, saved.names()))


def shown(name: str) -> dict[str, Any]:
    found = saved.show(name)
    return {
        "name": found.name,
        "file": str(found.file),
        "fields": to_form(found.fields),
        "secrets": found.stored(),
        "revision": _revision(found),
    }


def free_name(name: str) -> str:
    try:
        name = checked_name(name)
    except ConfigError as error:
        raise ConfigError(str(error), problems={"name": str(error)}) from None
    if name in saved.names():
        problem = f"A connection named {name} is already saved. Choose another name."
        raise ConfigError(problem, problems={"name": problem})
    return name


def save(draft: Draft, name: str, revision: str | None) -> str:
    """Gives the name. A saved connection that gets another one is renamed."""
    old = draft.saved
    if old is None:
        return _add(draft, free_name(name))
    name = old.name if name.strip() == old.name else free_name(name)
    if revision not in (None, _revision(old)):
        raise Conflict(f"{old.name} was changed elsewhere after you opened it.")
    saved.edit(old.name, draft.changes, _kept_secrets(draft, old) | draft.pasted)
    if name != old.name:
        saved.duplicate(old.name, name)
        saved.remove(old.name)
    return name


def _add(draft: Draft, name: str) -> str:
    saved.save(name, draft.fields, new=True)
    if slots_in(draft.fields):
        # By slot, so that a pasted secret stays one even in a header that was renamed since.
        try:
            saved.edit(name, {}, draft.pasted)
        except ConfigError:
            saved.remove(name)
            raise
    return name


def _kept_secrets(draft: Draft, old: saved.Saved) -> dict[str, str]:
    """Told these, saving also finds them where they were typed under an ordinary name."""
    kept = {}
    for slot, secret in draft.stored().items():
        if slot in draft.pasted or slot not in slots_in(draft.fields):
            continue
        if servers_of(slot, old.fields) != servers_of(slot, draft.fields):
            # This raises and asks for the secret, where saving would quietly drop it.
            saved.with_secrets(old.name, draft.with_pasted())
        elif slot != "refresh_token":  # A running read may be rotating it.
            kept[slot] = secret
    return kept


def _summary(name: str) -> dict[str, str]:
    try:
        fields = saved.show(name).fields
    except ConfigError as error:
        return {"name": name, "error": str(error)}
    parts = [fields.get("base_url", "").rstrip("/"), fields.get("resource_path", "").lstrip("/")]
    address = "/".join(filter(None, parts))
    return {"name": name, "method": fields.get("method", "GET"), "address": address}


def _revision(found: saved.Saved) -> str:
    return hashlib.sha256(as_json(found.fields).encode()).hexdigest()[:16]
