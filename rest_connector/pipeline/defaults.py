"""What a step inherits from [defaults] and from a saved connection, and what is passed over."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any

from rest_connector.config import FIELDS, validate
from rest_connector.config.fields import JOB_PATH_FIELDS, TEMPLATE_FIELDS
from rest_connector.config.merge import merge_fields
from rest_connector.config.push_arguments import CHANGES
from rest_connector.config.secret_fields import hide, slots_in
from rest_connector.config.validation import DEFAULTS, SECRET_SOURCES, without_replaced_secret
from rest_connector.errors import ConfigError
from rest_connector.params import override_params, parse_params, plain_pairs
from rest_connector.pipeline.document import Keys
from rest_connector.pipeline.keys import PUSH_KEYS
from rest_connector.sync.arguments import FILLED_BY_A_READ
from rest_connector.templates import names_in, secrets_in
from rest_connector.urls import Origin, origin

AUTH_KEYS = {name for name, one in FIELDS.items() if one.group in ("Authentication", "OAuth 2")}
_CREDENTIALS = AUTH_KEYS | {"client_cert", "client_key"}
_SENT = {"headers", "query_params", "params", "body", *CHANGES}
_NAMING = ("dtypes", "explode", "pivot", "select", "exclude", "rename", "children")
_NO_COLUMNS = {"secret", *FILLED_BY_A_READ}
_INCREMENTAL = ("incremental_field", "incremental_param", "mark_path")


def server_of(*layers: Keys) -> Origin | None:
    """The server of the last layer that names one."""
    return next((origin(one["base_url"]) for one in layers[::-1] if one.get("base_url")), None)


def credentials_of(keys: Keys) -> list[str]:
    """The keys that hold a credential, or say where one is. A proxy's goes only to the proxy."""

    def holds_one(key: str, value: Any) -> bool:
        field = {"query_params" if key == "params" else key: value}
        if key in _CREDENTIALS or key == "proxy" or not field.keys() <= FIELDS.keys():
            return key in _CREDENTIALS
        return bool(secrets_in(value) or slots_in(field) or hide(field)[1])

    return [key for key, value in keys.items() if value is not None and holds_one(key, value)]


def for_another_server(keys: Keys) -> Keys:
    private = _SENT.union(credentials_of(keys))
    return {key: value for key, value in keys.items() if key not in private}


def merged(base: Keys, own: Keys) -> Keys:
    """`own` over `base`. Mappings are merged, and None switches a key off."""
    base = without_replaced_secret(base, own)
    if own.get("auth") and own["auth"] != base.get("auth", own["auth"]):
        # Where one mode's key went says nothing about another's token.
        base = _without(base, "header_name", "api_key_prefix", "api_key_param")
    if {base.get("pagination"), own.get("pagination")} == {"page", "offset"}:
        base = _without(base, "first_page", "page_param")
    given = {key: value for key, value in own.items() if value is not None}
    keys = merge_fields(base, given)
    for key, value in given.items():
        if key in ("params", "token_params") and base.get(key):
            keys[key] = plain_pairs(override_params(parse_params(base[key]), value))
        elif key not in ("headers", "query_params"):
            keys[key] = _merged_mappings(base.get(key), value)
    return _without(keys, *(own.keys() - given.keys()))


def _merged_mappings(base: Any, own: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(own, Mapping)):
        return own
    return {**base, **{key: _merged_mappings(base.get(key), item) for key, item in own.items()}}


def applicable(keys: Keys, own: Keys, is_parent: bool) -> Keys:
    """`keys` without the inherited ones that don't apply. Dropping one may switch off another."""
    needs_key = is_parent or (keys.get("children") and own.get("mode") != "append")
    # Exploded rows share their record's key, so all but one of them would be lost.
    is_keyless = own.get("explode") or (own.get("mode") in ("replace", "append") and not needs_key)
    if is_keyless and "primary_key" not in own:
        keys = _without(keys, "primary_key")
    return _without_idle(_without_idle(keys, own, _idle_fields), own, _idle_arguments)


def for_a_push(shared: Keys, own: Keys, has_tables: bool) -> Keys:
    """The defaults, less those that only make sense for a read."""
    idle = {key for key in shared if key not in FIELDS and key not in PUSH_KEYS} - {"progress"}
    idle |= {"method"} if shared.get("method") == "GET" else set()
    idle |= {"query", "file"} if own.keys() & {"query", "file"} else set()
    if has_tables:
        idle |= {"dtypes"} if "rows" in names_in(shared.get("body")) else {"dtypes", "body"}
    keys = _without(shared, *idle)
    if pairs := parse_params(keys.get("query_params") or ()):
        kept = (pair for pair in pairs if set(names_in(pair[1])).isdisjoint(FILLED_BY_A_READ))
        keys["query_params"] = plain_pairs(tuple(kept))
    return keys


def applicable_to_push(keys: Keys, own: Keys) -> Keys:
    def idle(keys: Keys, own: Set[str]) -> Iterator[str]:
        yield from _idle_fields(keys, own)
        yield from () if "delete" in keys else ["max_delete"]
        yield from () if "file" in keys else ["sheet", "dtypes"]

    return _without_idle({"method": "POST"} | keys, own, idle)


def _without_idle(keys: Keys, own: Keys, rules: Callable[[Keys, Set[str]], Iterator[str]]) -> Keys:
    while idle := next((k for k in rules(keys, own.keys()) if k in keys and k not in own), ""):
        keys = _without(keys, idle)
    return keys


def with_optional_names(keys: Keys, own: Keys) -> Keys:
    """A default may name a column that only some of the tables have."""

    def names(layer: Keys) -> set[str]:
        values = (v for v in map(layer.get, _NAMING) if isinstance(v, Mapping | list | tuple))
        return {name for value in values for name in value if isinstance(name, str) and name}

    if "children" not in own and isinstance(children := keys.get("children"), list):
        # The table has its own use for such a list, or leaves it out.
        taken = names({key: own.get(key) for key in ("explode", "pivot", "dtypes", "exclude")})
        keys = keys | {"children": [name for name in children if str(name) not in taken]}
    optional = sorted(names(keys) - names(own))
    return keys | {"optional_names": optional} if optional else keys


def _without(keys: Keys, *names: str) -> Keys:
    return {key: value for key, value in keys.items() if key not in names}


def _templates(keys: Keys) -> Sequence[Any]:
    return [keys.get(key) for key in (*TEMPLATE_FIELDS, *JOB_PATH_FIELDS, "params")]


def _idle_fields(keys: Keys, own: Set[str]) -> Iterator[str]:
    values = DEFAULTS | keys
    # Validation knows when first_page applies, and warns of it below.
    yield from (n for n, field in FIELDS.items() if n != "first_page" and not field.applies(values))
    if values["auth"] == "none" and "secret" not in secrets_in(
        [*_templates(keys), *map(keys.get, CHANGES)]
    ):
        yield from SECRET_SOURCES
    if values["job_status_path"]:
        yield "page_in"
    else:
        yield from ("job_result_path", "job_state_path", "job_done", "job_failed")
    if not values["client_cert"]:
        yield "client_key"
    with contextlib.suppress(ConfigError):
        yield from validate({key: keys[key] for key in keys if key in FIELDS}).warnings


def _idle_arguments(keys: Keys, own: Set[str]) -> Iterator[str]:
    placeholders = names_in(_templates(keys))
    has_key, has_placeholder = bool(keys.get("primary_key")), "mark" in placeholders
    is_incremental = any(key in keys for key in _INCREMENTAL)
    asks_for_increments = any(key in own and key in keys for key in _INCREMENTAL)
    mode = keys.get("mode") or ("merge" if has_key else "replace")
    if (mode == "merge" and not has_key) or (mode == "replace" and asks_for_increments):
        yield "mode"
    if mode == "replace" or ("incremental_field" in own and not asks_for_increments):
        yield from _INCREMENTAL
    if "mark_path" in own and "mark_path" in keys:
        yield from ("incremental_field", "lookback", "start", "until", "window")
    if "incremental_field" in own and "incremental_field" in keys:
        yield "mark_path"
    if has_placeholder:
        yield "incremental_param"
    elif "incremental_param" not in keys:
        yield from ("incremental_field", "start", "window")
        if not {"until", "until_inclusive"}.intersection(placeholders):
            yield "until"
    if mode == "replace" or not (is_incremental or has_placeholder):
        yield from ("lookback", "full_read_every")
    if not has_key or mode == "append":
        yield "children"
    if mode != "merge":
        yield from ("missing", "partial_rows")
    if mode == "append":
        yield "deleted_field"
    if "limit" in keys:
        yield "missing"
    if keys.get("missing", "keep") == "keep":
        yield from ("max_delete", "full_read_every")
    if "parent" in own and "parent" in keys:
        yield "for_each"
    if "for_each" in keys:
        yield "parent"
    if _NO_COLUMNS.issuperset(placeholders):
        yield from ("parent", "for_each")
    if "parent" not in keys:
        yield "parents"
