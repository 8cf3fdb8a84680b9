"""Finds the secrets in a connection's fields: to mask them, or to swap them for markers.

Each secret has a slot: its field (`secret`), or its field and a name (`headers.X-Api-Key`).
A marker gives only the name, so moving it to another field can't take the secret along.
"""

import base64
import contextlib
import dataclasses
import decimal
import functools
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

import msgspec

from rest_connector import exact_json
from rest_connector.config import AuthFields, EndpointFields, NetworkFields, OAuthFields
from rest_connector.config.fields import FIELDS, JOB_PATH_FIELDS, PAIR_FIELDS, TEMPLATE_FIELDS
from rest_connector.config.validation import Settings, is_blank, validate
from rest_connector.errors import ConfigError, marked
from rest_connector.params import parse_params
from rest_connector.secrets.detect import (
    MARKER,
    Found,
    Purpose,
    credentials_in,
    has_credential_shape,
    holds_credential,
    looks_like_token,
    named_values,
)
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.templates import ENV, json_template, secrets_in

WHOLE = "<<keyring>>"
_OAUTH_URLS = ("token_url", "authorize_url", "device_url")
_PATH_FIELDS = ("base_url", "resource_path", *_OAUTH_URLS, *JOB_PATH_FIELDS)
_TEXT_FIELDS = (
    *_PATH_FIELDS,
    "body",
    "login_body",
    "username",
    "client_id",
    "api_key_prefix",
    "rate_limit_key",
)
_PASSWORD_NAME = re.compile("pass|pw", re.I)
_USER_NAME = re.compile("(user|mail|login|name)(?!.*(key|token|secret))", re.I)
_WITH_SECRETS = (*TEMPLATE_FIELDS, *JOB_PATH_FIELDS, "token_params", "login_body")
_PEM_FIELDS = ("client_key", "client_cert", "ca_bundle")
# What APIs ask for as the password when the key goes in the user's place.
_DUMMY_PASSWORDS = ("", "x", "api_token", "x-oauth-basic")
_ANY_MARKER = re.compile(rf'"<<keyring:([\w.-]+):json>>"|{MARKER.pattern}')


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
            public[name] = _map_pairs(value, name, hider.within)
        elif name in _TEXT_FIELDS:
            within = functools.partial(hider.within, name, "", is_json=not isinstance(value, str))
            public[name] = _map_text(value, within)
    return public, secrets


def with_copied_secrets(settings: Settings, secrets: Iterable[str]) -> Settings:
    """Notes those of `secrets` that stand in the fields and wouldn't be recognised there."""
    copied: list[str] = []
    if known := [*settings.copied_secrets, *secrets]:
        fields = settings.plain()
        recognised = hide(fields)[1].values()
        found = set(hide(fields, known)[1].values()).difference(recognised)
        # A secret may stand there encoded, and be echoed as it is.
        copied = [*found, *(secret for secret in known if secret in map(unquote_plus, found))]
    return dataclasses.replace(settings, copied_secrets=tuple(sorted(set(copied))))


def own_secrets(settings: Settings) -> set[str]:
    """The values of the secret fields, and of the variables that the fields name."""
    values = {value for name, value in settings.given.items() if FIELDS[name].secret}
    values |= env_values(settings.given)
    return (values | {os.environ.get(settings.auth.secret_env or "", "").strip()}) - {""}


def env_placeholders(fields: Mapping[str, Any]) -> list[str]:
    """Each `env:NAME` in the fields that are templates."""
    return [n for n in secrets_in([fields.get(name) for name in _WITH_SECRETS]) if n != "secret"]


def env_values(fields: Mapping[str, Any]) -> set[str]:
    """The values of those that are set."""
    return {os.environ.get(_variable(name), "").strip() for name in env_placeholders(fields)} - {""}


def _variable(placeholder: str) -> str:
    return placeholder.removeprefix(ENV).strip()


def env_secret(placeholder: str, redactor: Redactor) -> str:
    """The value for `env:NAME`, which `redactor` then knows."""
    variable = _variable(placeholder)
    if value := os.environ.get(variable, "").strip():
        redactor.add(value)
        return value
    shown = shown_reference("secret_env", variable) if variable else ""
    state = "is empty" if variable in os.environ else "isn't set"
    raise ConfigError(
        f"{{{{{ENV}{shown}}}}} names an environment variable that {state}.",
        hint="Set the variable where this program runs.",
    )


def slots_in(fields: Mapping[str, Any]) -> list[str]:
    slots = (_slot(n, m[1]) for n, value in fields.items() for m in MARKER.finditer(str(value)))
    return list(dict.fromkeys(slots))


def reveal(fields: Mapping[str, Any], secret_of: Callable[[str], str]) -> dict[str, Any]:
    """The fields with `secret_of(slot)` in each marker's place."""

    def fill(field: str, text: str) -> str:
        return _ANY_MARKER.sub(lambda m: secret_of(_slot(field, m[1] or m[2])), text)

    revealed = dict(fields)
    for name, value in fields.items():
        if not slots_in({name: value}):
            continue
        if name in PAIR_FIELDS:
            revealed[name] = _map_pairs(value, name, lambda field, _, text: fill(field, text))
        else:
            revealed[name] = _map_text(value, functools.partial(fill, name))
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
        hint = "A secret in it must be escaped as JSON is."
        raise ConfigError(marked("`body` isn't JSON."), hint=hint) from None


def _is_secret(name: str, fields: Mapping[str, Any]) -> bool:
    value = fields[name]
    if not isinstance(value, str) or MARKER.search(value):
        return False
    if name in _PEM_FIELDS:
        return "PRIVATE KEY-----" in value or (FIELDS[name].secret and "-----BEGIN" in value)
    if name == "login_body":
        # The password is in there, perhaps under a name that doesn't show it.
        pairs = _login_pairs(value, fields.get("login_format", "json"))
        return not secrets_in(value) or bool(_written_passwords(pairs))
    if name == "username":
        referred = "secret_env" in fields or "secret_file" in fields
        alone = not referred and fields.get("secret", "").lower() in _DUMMY_PASSWORDS
        is_key = alone and re.fullmatch(r"[\w=+/-]{16,}", value) is not None
        return is_key or has_credential_shape(value)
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


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    text = as_json(value)
    changed = change(text)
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

    def within(self, field: str, name: str, text: str, is_json: bool = False) -> str:
        # The host is never replaced, since the keyring's entries are bound to it.
        server = re.match(r"\w+://[^/?#]*", text) if field in _PATH_FIELDS else None
        head = server[0] if server else ""
        parts, rest, at = [head], text.removeprefix(head), 0
        for one in credentials_in(rest, self._known, path=field in _PATH_FIELDS, is_json=is_json):
            marker = self._store(field, rest, one._replace(name=name or one.name))
            parts += rest[at : one.start], marker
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


def redactor_for(
    endpoint: EndpointFields, auth: AuthFields, oauth: OAuthFields, network: NetworkFields
) -> Redactor:
    """A redactor that knows every secret written in these settings."""
    by_key = auth.auth in ("api_key", "login")
    redactor = Redactor([auth.api_key_param or auth.header_name] if by_key else [])
    for secret in (auth.secret, oauth.password, oauth.refresh_token):
        redactor.add(secret)
    if "-----BEGIN" in (network.client_key or ""):
        redactor.add(network.client_key)
    if network.proxy:
        proxy_authorization(network.proxy, redactor)
    redactor.add_named([*endpoint.headers, *endpoint.query_params, *oauth.token_params])
    for name in _OAUTH_URLS:
        redactor.add_named(parse_qsl((getattr(oauth, name) or "").partition("?")[2]))
    redactor.add_named(named_values(endpoint.body))
    if auth.login_body:
        _add_login_secrets(auth, redactor)
    if callable(auth.auth):
        for name, value in named_values(getattr(auth.auth, "__dict__", {})):
            if holds_credential(name, value, Purpose.SHOW):
                redactor.add(value)
    return redactor


def login_data(login_body: str, login_format: str) -> Any:
    """login_body as data. A form may be a mapping, name=value lines, or one encoded line."""
    if login_format == "json" or login_body.startswith(("{", "[")):
        return json_template(login_body)
    if "\n" not in login_body and re.search(r"&[^&=\s]+=", login_body):
        return [list(pair) for pair in parse_qsl(login_body, keep_blank_values=True)]
    return login_body


def _login_pairs(body: str, login_format: str) -> list[tuple[str, str]]:
    with contextlib.suppress(ConfigError, ValueError):
        data = login_data(body, login_format)
        pairs = parse_params(data) if login_format == "form" else named_values(data)
        return [(name, value) for name, value in pairs if value]
    return []


def _written_passwords(pairs: list[tuple[str, str]]) -> list[str]:
    """Where nothing shows which value is the password, any but the user's name may be."""
    written = [(name, value) for name, value in pairs if not secrets_in(value)]
    if any(_PASSWORD_NAME.search(name) for name, _ in pairs):
        return [v for n, v in written if _PASSWORD_NAME.search(n) and holds_credential(n, v)]
    for name, value in pairs:
        named = secrets_in(value)
        if "secret" in named or (named and not _USER_NAME.search(name)):
            return []
    return [value for name, value in written if not _USER_NAME.search(name)]


def _add_login_secrets(auth: AuthFields, redactor: Redactor) -> None:
    pairs = _login_pairs(auth.login_body or "", auth.login_format)
    for name, value in pairs:
        if holds_credential(name, value):
            redactor.add(value)
    for value in _written_passwords(pairs):
        redactor.add(value, "detected")


def add_saved_secrets(settings: Settings, redactor: Redactor) -> None:
    """Tells `redactor` all that a save would keep out of its file."""
    for slot, value in hide(settings.plain())[1].items():
        name = slot.partition(".")[2]
        is_masked = holds_credential(name, value, Purpose.SHOW) or has_credential_shape(value)
        is_ordinary = holds_credential(name, value, Purpose.SAVE) and not is_masked
        redactor.add(value, "format 1" if is_ordinary else "settings")
    for value in settings.copied_secrets:
        redactor.add(value, "detected")


def basic_authorization(user: str, password: str, redactor: Redactor) -> str:
    """The value of a Basic header (RFC 7617, in UTF-8), which `redactor` then knows."""
    pair = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    redactor.add(pair)
    return f"Basic {pair}"


def proxy_authorization(proxy: str, redactor: Redactor) -> str | None:
    parts = urlsplit(proxy)
    if parts.username is None:
        return None
    password = unquote(parts.password or "")
    redactor.add(password)
    return basic_authorization(unquote(parts.username), password, redactor)


def shown_reference(field: str, value: str) -> str:
    """What doesn't look like a variable's or file's name may be the secret, given by mistake."""
    if field in ("secret_file", "refresh_token_file"):
        return MASK if re.search(r"\n|-----BEGIN|^\{", value) else value
    is_name = re.fullmatch(r"[A-Z0-9_]+|[A-Za-z_]+\d{0,2}", value) and not looks_like_token(value)
    return value if is_name or value in os.environ else MASK


def masked_fields(settings: Settings) -> dict[str, Any]:
    """The given fields as plain data, with every credential shown as ***."""
    auth = settings.auth
    redactor = redactor_for(settings.endpoint, auth, settings.oauth, settings.network)
    add_saved_secrets(settings, redactor)
    shown = settings.plain()
    for name, value in shown.items():
        if FIELDS[name].secret or (isinstance(value, str) and "PRIVATE KEY-----" in value):
            shown[name] = MASK
        elif name in ("secret_env", "secret_file", "refresh_token_file") and value:
            shown[name] = shown_reference(name, str(value))
        elif name in (*_PATH_FIELDS, "proxy"):
            shown[name] = redactor.url(value)
        elif name in PAIR_FIELDS and isinstance(value, list):
            shown[name] = [
                pair if isinstance(pair, str) else [pair[0], _mask(pair[1], pair[0], redactor)]
                for pair in value
            ]
        elif name == "login_body":
            shown[name] = redactor.text(value, Purpose.SHOW)
        elif name in PAIR_FIELDS or name == "body":
            shown[name] = _mask(value, "", redactor)
    if callable(auth.auth):
        shown["auth"] = f"<{type(auth.auth).__name__}>"
    # Some APIs take their key as the user's name, with no password.
    has_secret = auth.secret or auth.secret_env or auth.secret_file
    if auth.auth == "basic" and not has_secret:
        shown["username"] = MASK
    return shown


def _mask(value: Any, name: str, redactor: Redactor) -> Any:
    if isinstance(value, Mapping):
        return {key: _mask(item, str(key), redactor) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mask(item, name, redactor) for item in value]
    if value and holds_credential(name, str(value), Purpose.SHOW):
        return MASK
    return redactor.text(value, Purpose.SHOW) if isinstance(value, str) else value
