"""The fields of one saved connection: their changes, their checks, and what an edit keeps."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import WHOLE, normalised
from rest_connector.config.validation import DEFAULTS, SECRET_SOURCES, without_replaced_secret
from rest_connector.errors import ConfigError
from rest_connector.saved.toml_file import ConnectionsFile, working_file
from rest_connector.secrets.detect import has_credential_shape, looks_like_token
from rest_connector.templates import names_in

Entry = dict[str, Any]
_PATH_FIELDS = ("secret_file", "refresh_token_file", "ca_bundle", "client_cert", "client_key")
_SECRET_FIELDS = [name for name, field in FIELDS.items() if field.secret]


def problem_with(slot: str, detail: str, hint: str | None = None) -> ConfigError:
    """An error that a form can show beside the field that `slot` belongs to."""
    error = ConfigError(detail, hint=hint)
    error.problems[slot.partition(".")[0]] = str(error)
    return error


def apply_changes(entry: Entry, changes: Mapping[str, Any]) -> Entry:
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


def check_savable(entry: Entry) -> None:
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


def with_absolute_paths(entry: Entry, file: ConnectionsFile) -> Entry:
    """A project's paths stay relative. The user's file is used from any folder."""
    if file == working_file():
        return entry
    paths = {name: entry[name] for name in _PATH_FIELDS if entry.get(name, WHOLE) != WHOLE}
    relative = [n for n, path in paths.items() if "-----BEGIN" not in path and path[:1] != "~"]
    return entry | {name: os.path.abspath(paths[name]) for name in relative}


def join_url(base_url: str, resource_path: str) -> str:
    return "/".join(filter(None, [base_url.rstrip("/"), resource_path.lstrip("/")]))


def quoted_name(name: str) -> str:
    return f'"{name}"' if set(name) & set(" ()") else name
