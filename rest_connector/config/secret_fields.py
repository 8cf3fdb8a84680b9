"""Replaces the secrets in a connection's fields by markers, and puts them back.

Each secret has a slot: its field (`secret`), or its field and a name (`headers.X-Api-Key`).
A marker gives only the name, so moving it to another field can't take the secret along.
"""

import decimal
import functools
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from rest_connector import exact_json
from rest_connector.config.fields import FIELDS
from rest_connector.config.fields import PAIR_FIELDS as PAIR_FIELDS
from rest_connector.config.validation import is_blank, validate
from rest_connector.errors import ConfigError
from rest_connector.secrets.detect import (
    MARKER,
    Found,
    credentials_in,
    has_credential_shape,
    holds_credential,
)

WHOLE = "<<keyring>>"
_PATH_FIELDS = ("base_url", "resource_path", "token_url")
_TEXT_FIELDS = (*_PATH_FIELDS, "body", "username", "client_id", "api_key_prefix", "rate_limit_key")
_PEM_FIELDS = ("client_key", "client_cert", "ca_bundle")
# What APIs ask for as the password when the key goes in the user's place.
_DUMMY_PASSWORDS = ("", "x", "api_token", "x-oauth-basic")
_QUOTED_JSON_MARKER = r'"<<keyring:([\w.-]+):json>>"'


def normalised(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Each given field in its plain form. Whether they fit together isn't checked yet."""
    given = {name: value for name, value in fields.items() if not is_blank(name, value)}
    try:
        return {n: FIELDS[n].kind.plain(FIELDS[n].kind.parse(value)) for n, value in given.items()}
    except (KeyError, ValueError):
        pass
    return validate(given).plain()


def hide(
    fields: Mapping[str, Any], known: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, str]]:
    """`fields` is `normalised`. Gives them with markers, and slot -> secret."""
    secrets = {name: value for name, value in fields.items() if _is_secret(name, fields)}
    public = dict(fields) | dict.fromkeys(secrets, WHOLE)
    proxy = re.fullmatch(r"(\w+://)(.+)(@.*)", public.get("proxy", ""))
    if proxy and not MARKER.search(proxy[2]):
        secrets["proxy"] = proxy[2]
        public["proxy"] = proxy[1] + WHOLE + proxy[3]
    hider = _Hider(secrets, [*known, *secrets.values()], slots_in(public))
    for name in PAIR_FIELDS:
        if name in public:
            public[name] = _map_pairs(public[name], name, hider.by_name)
    # A second pass, since a value found under one name may stand under another too.
    for name, value in public.items():
        if name in PAIR_FIELDS:
            public[name] = _map_pairs(value, name, hider.within_pair)
        elif name in _TEXT_FIELDS:
            within = functools.partial(hider.within, is_json=not isinstance(value, str))
            public[name] = _map_text(value, name, within)
    return public, secrets


def slots_in(fields: Mapping[str, Any]) -> list[str]:
    found = (
        _slot(name, m[1]) for name, value in fields.items() for m in MARKER.finditer(str(value))
    )
    return list(dict.fromkeys(found))


def reveal(fields: Mapping[str, Any], secret_of: Callable[[str], str]) -> dict[str, Any]:
    """The fields with `secret_of(slot)` in each marker's place."""

    def fill(field: str, text: str) -> str:
        either = re.compile(f"{_QUOTED_JSON_MARKER}|{MARKER.pattern}")
        return either.sub(lambda m: secret_of(_slot(field, m[1] or m[2])), text)

    revealed = dict(fields)
    for name, value in fields.items():
        if not slots_in({name: value}):
            continue
        if name in PAIR_FIELDS:
            revealed[name] = _map_pairs(value, name, lambda field, _, text: fill(field, text))
        else:
            revealed[name] = _map_text(value, name, fill)
    return revealed


def as_json(body: Any) -> str:
    """A body of mappings and lists as JSON text, with every digit of its numbers."""
    try:
        encoded = exact_json.encode(body)
    except (TypeError, ValueError):
        raise ConfigError("body holds a value, such as a file, that JSON can't hold.") from None
    return msgspec.json.format(encoded, indent=2).decode()


def from_json(text: str) -> Any:
    def number(digits: str) -> float | decimal.Decimal:
        return float(digits) if repr(float(digits)) == digits else decimal.Decimal(digits)

    try:
        return json.loads(text, parse_float=number)
    except (ValueError, RecursionError):
        raise ConfigError(
            "body isn't JSON.", hint="A secret in it must be escaped as JSON is."
        ) from None


def _is_secret(name: str, fields: Mapping[str, Any]) -> bool:
    value = fields[name]
    if not isinstance(value, str) or MARKER.search(value):
        return False
    if name in _PEM_FIELDS:
        return "PRIVATE KEY-----" in value or (FIELDS[name].secret and "-----BEGIN" in value)
    if name == "username":
        referred = "secret_env" in fields or "secret_file" in fields
        alone = not referred and fields.get("secret", "").lower() in _DUMMY_PASSWORDS
        return (alone and bool(re.fullmatch(r"[\w=+/-]{16,}", value))) or has_credential_shape(
            value
        )
    return name in FIELDS and FIELDS[name].secret


def _slot(field: str, name: str | None) -> str:
    return f"{field}.{name}" if name else field


def _map_pairs(pairs: Any, field: str, change: Callable[[str, str, str], str]) -> Any:
    if isinstance(pairs, Mapping):
        return {name: change(field, name, value) for name, value in pairs.items()}
    return [
        change(field, "", pair) if isinstance(pair, str) else [pair[0], change(field, *pair)]
        for pair in pairs
    ]


def _map_text(value: Any, field: str, change: Callable[[str, str], str]) -> Any:
    if isinstance(value, str):
        return change(field, value)
    text = as_json(value)
    changed = change(field, text)
    return value if changed == text else from_json(changed)


class _Hider:
    """Moves credentials into `secrets`, each under a slot that isn't taken yet."""

    def __init__(self, secrets: dict[str, str], known: list[str], taken: Iterable[str]) -> None:
        self._secrets, self._known, self._taken = secrets, known, set(taken)
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))

    def by_name(self, field: str, name: str, value: str) -> str:
        if not holds_credential(name, value):
            return value
        self._known.append(value.split()[-1])
        return self._store(field, value, Found(0, len(value), name))

    def within_pair(self, field: str, name: str, value: str) -> str:
        return self.within(field, value, name)

    def within(self, field: str, text: str, name: str = "", is_json: bool = False) -> str:
        # The host is never replaced, since the keyring's entries are bound to it.
        server = re.match(r"\w+://[^/?#]*", text) if field in _PATH_FIELDS else None
        parts, rest, at = [server[0] if server else ""], text[server.end() if server else 0 :], 0
        for one in credentials_in(rest, self._known, path=field in _PATH_FIELDS, is_json=is_json):
            parts += (
                rest[at : one.start],
                self._store(field, rest, one._replace(name=name or one.name)),
            )
            at = one.end
        return "".join(parts) + rest[at:]

    def _store(self, field: str, text: str, found: Found) -> str:
        stem = re.sub(r"[^\w.-]+", "_", found.name).strip("_")
        if not stem or credentials_in(found.name, self._known):
            stem = "value"
        names = itertools.chain([stem], (f"{stem}.{n}" for n in self._numbers[_slot(field, stem)]))
        name = next(name for name in names if _slot(field, name) not in self._taken)
        self._taken.add(_slot(field, name))
        self._secrets[_slot(field, name)] = text[found.start : found.end]
        return f'"<<keyring:{name}:json>>"' if found.whole_json else f"<<keyring:{name}>>"
