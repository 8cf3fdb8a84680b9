"""A saved connection's fields, with markers where its secrets belong. No I/O."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import WHOLE, normalised
from rest_connector.config.validation import SECRET_SOURCES
from rest_connector.errors import ConfigError
from rest_connector.templates.placeholders import names_in

Entry = dict[str, Any]

_SECRET_FIELDS = [name for name, field in FIELDS.items() if field.secret]
_NAME = re.compile(r"\w[\w .+()-]{0,99}")


def problem_with(slot: str, detail: str, hint: str | None = None) -> ConfigError:
    """An error that a form can show beside the field that `slot` belongs to."""
    error = ConfigError(detail, hint=hint)
    error.problems[slot.partition(".")[0]] = str(error)
    return error


def check_name(name: Any) -> str:
    # The name isn't quoted: it may be a URL or a secret in the wrong place.
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
        raise problem_with(
            "name",
            "A connection's name has up to 100 letters, digits, spaces and . _ - + ( ), "
            "and starts with a letter or digit.",
        )
    return name.strip()


def apply_changes(entry: Entry, changes: Mapping[str, Any]) -> Entry:
    """As `Connection.replace`, but either side may be incomplete without the other.

    An empty secret is no change.
    """
    empty = [
        n for n in _SECRET_FIELDS if isinstance(text := changes.get(n), str) and not text.strip()
    ]
    changes = {name: value for name, value in changes.items() if name not in empty}
    try:
        return validate(entry).replace(**changes).plain()
    except ConfigError:
        new_source = any(changes.get(name) for name in SECRET_SOURCES)
        kept = {n: v for n, v in entry.items() if not (new_source and n in SECRET_SOURCES)}
        return normalised({**kept, **changes})


def readable_fields(fields: Mapping[str, Any]) -> Entry:
    """The fields that are valid by themselves, in plain form. The others are left out."""
    found: Entry = {}
    for name, value in fields.items():
        with contextlib.suppress(ConfigError):
            found |= normalised({name: value})
    return found


def with_old_secrets(entry: Entry, old: Entry) -> Entry:
    """Puts a marker in each empty secret field that is still used and that `old` has stored."""
    values = {name: field.default for name, field in FIELDS.items()} | entry
    in_use = {name: FIELDS[name].applies(values) for name in _SECRET_FIELDS}
    in_use["secret"] = entry.keys().isdisjoint(SECRET_SOURCES) and (
        values["auth"] != "none" or "secret" in names_in(entry)
    )
    in_use["client_key"] = "client_cert" in entry and "PRIVATE KEY" not in entry["client_cert"]
    kept = [n for n in _SECRET_FIELDS if in_use[n] and n not in entry and old.get(n) == WHOLE]
    return entry | dict.fromkeys(kept, WHOLE)
