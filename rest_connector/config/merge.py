"""Applies changes to fields that aren't validated yet, one header or parameter at a time."""

from collections.abc import Iterable, Mapping
from typing import Any

from rest_connector.config.fields import FIELDS, PAIR_FIELDS
from rest_connector.config.validation import SECRET_SOURCES
from rest_connector.errors import ConfigError
from rest_connector.messages import nearest
from rest_connector.params import override_params, parse_headers, parse_params, plain_pairs

_AUTH_FIELDS = ("auth", "username", "header_name", "api_key_prefix", "api_key_param")


def merge_fields(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters and headers replace those of the same name, and leave the others."""
    fields = {**base, **changes}
    both = {name for name in changes if base.get(name)}
    try:
        if "query_params" in both:
            pairs = override_params(parse_params(base["query_params"]), changes["query_params"])
            fields["query_params"] = plain_pairs(pairs)
        if "headers" in both:
            headers = parse_headers(base["headers"]) + parse_headers(changes["headers"])
            fields["headers"] = list({pair[0].lower(): pair for pair in headers}.values())
    except ValueError:
        return {**base, **changes}  # Validation reports it, with any other mistakes.
    return fields


def drop_replaced_auth(fields: Mapping[str, Any], changed: Iterable[str]) -> dict[str, Any]:
    """A new auth mode replaces all of the old mode's fields, and a new secret the old secret."""
    names = set(changed)
    replaced = set(_AUTH_FIELDS if "auth" in names else ())
    if not names.isdisjoint(SECRET_SOURCES):
        replaced.update(SECRET_SOURCES)
    return {name: value for name, value in fields.items() if name not in replaced}


def unset_fields(fields: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The changes that reset each named field, or drop one entry such as headers.Accept."""
    changes: dict[str, Any] = {}
    for name in names:
        field, _, entry = name.partition(".")
        field = field.replace("-", "_")
        if field not in FIELDS or (entry and field not in PAIR_FIELDS):
            raise ConfigError(f"{name} isn't a field.", hint=nearest(field, FIELDS).strip())
        pairs = parse_params(changes.get(field, fields.get(field)) or ()) if entry else ()
        fold = str.lower if field == "headers" else str
        kept = [pair for pair in pairs if fold(pair[0]) != fold(entry)]
        if entry and len(kept) == len(pairs):
            raise ConfigError(f"{field} has no {entry}.", hint=nearest(entry, dict(pairs)).strip())
        changes[field] = plain_pairs(tuple(kept)) or None
    return changes
