"""The settings as they may be shown, and the secrets that they hold."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rest_connector.config.fields import (
    FIELDS,
    AuthFields,
    EndpointFields,
    NetworkFields,
    OAuthFields,
)
from rest_connector.config.validation import Settings
from rest_connector.secrets.redact import MASK, Redactor, is_sensitive, named_values

_PAIRS = ("query_params", "headers", "token_params")
_ADDRESSES = ("base_url", "resource_path", "token_url", "proxy")
_ONLY_PLACEHOLDER = re.compile(r"(?:[A-Za-z]+ )?\{\{[^{}]*\}\}")
_NAMED_IN_TEXT = re.compile(
    r'([\w.-]+)("?\s*[:=]\s*"|(?:\s[^<>]*)?>|\s*=\s*)((?<=")[^"]+|(?<=>)[^<]+(?=</)|(?<![">])[^&\n]+)'
)


def redactor_for(
    address: EndpointFields, sign_in: AuthFields, oauth: OAuthFields, network: NetworkFields
) -> Redactor:
    """A redactor that knows every secret written in these settings."""
    by_key = sign_in.auth == "api_key"
    redactor = Redactor([sign_in.api_key_param or sign_in.header_name] if by_key else [])
    for secret in (sign_in.secret, oauth.password, oauth.refresh_token):
        redactor.add(secret)
    if "-----BEGIN" in (network.client_key or ""):
        redactor.add(network.client_key)
    if network.proxy:
        proxy_authorization(network.proxy, redactor)
    redactor.add_named([*address.headers, *address.query_params, *oauth.token_params])
    redactor.add_named(parse_qsl((oauth.token_url or "").partition("?")[2]))
    redactor.add_named(named_values(address.body))
    if callable(sign_in.auth):
        for name, value in named_values(getattr(sign_in.auth, "__dict__", {})):
            if is_sensitive(name):
                redactor.add(value)
    return redactor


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
    if field == "secret_file":
        return MASK if re.search(r"\n|-----BEGIN|^\{", value) else value
    is_name = value in os.environ or re.fullmatch(r"[A-Z0-9_]+|[A-Za-z_]+\d{0,2}", value)
    return value if is_name else MASK


def masked_fields(settings: Settings, more_secrets: Iterable[str] = ()) -> dict[str, Any]:
    """The given fields as plain data, with every credential shown as ***."""
    sign_in = settings.auth
    redactor = redactor_for(settings.endpoint, sign_in, settings.oauth, settings.network)
    for secret in more_secrets:
        redactor.add(secret)
    shown = settings.plain()
    for name, value in shown.items():
        if FIELDS[name].secret or (isinstance(value, str) and "PRIVATE KEY-----" in value):
            shown[name] = MASK
        elif name in ("secret_env", "secret_file") and value:
            shown[name] = shown_reference(name, str(value))
        elif name in _ADDRESSES:
            shown[name] = redactor.url(value)
        elif name in _PAIRS and isinstance(value, list):
            shown[name] = [
                entry
                if isinstance(entry, str)
                else [entry[0], _masked(entry[1], entry[0], redactor)]
                for entry in value
            ]
        elif name in _PAIRS or name == "body":
            shown[name] = _masked(value, "", redactor)
    if callable(sign_in.auth):
        shown["auth"] = f"<{type(sign_in.auth).__name__}>"
    # Some APIs take their key as the user's name, with no password.
    has_secret = sign_in.secret or sign_in.secret_env or sign_in.secret_file
    if sign_in.auth == "basic" and not has_secret:
        shown["username"] = MASK
    return shown


def _masked(value: Any, name: str, redactor: Redactor) -> Any:
    if isinstance(value, Mapping):
        return {key: _masked(item, str(key), redactor) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, name, redactor) for item in value]
    if _hides(name, value):
        return MASK
    if not isinstance(value, str) or _ONLY_PLACEHOLDER.fullmatch(value):
        return value
    return _NAMED_IN_TEXT.sub(
        lambda m: m[1] + m[2] + MASK if _hides(m[1], m[3]) else m[0], redactor.text(value)
    )


def _hides(name: str, value: Any) -> bool:
    return bool(value) and is_sensitive(name) and not _ONLY_PLACEHOLDER.fullmatch(str(value))
