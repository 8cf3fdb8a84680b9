"""The settings as they may be shown, and the secrets that they hold."""

import base64
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rest_connector.config.fields import (
    FIELDS,
    PAIR_FIELDS,
    AuthFields,
    EndpointFields,
    NetworkFields,
    OAuthFields,
)
from rest_connector.config.secret_fields import hide
from rest_connector.config.validation import Settings
from rest_connector.secrets.detect import (
    Purpose,
    has_credential_shape,
    holds_credential,
    named_values,
)
from rest_connector.secrets.redact import MASK, Redactor

_URL_FIELDS = ("base_url", "resource_path", "token_url", "proxy")


def redactor_for(
    endpoint: EndpointFields, auth: AuthFields, oauth: OAuthFields, network: NetworkFields
) -> Redactor:
    """A redactor that knows every secret written in these settings."""
    by_key = auth.auth == "api_key"
    redactor = Redactor([auth.api_key_param or auth.header_name] if by_key else [])
    for secret in (auth.secret, oauth.password, oauth.refresh_token):
        redactor.add(secret)
    if "-----BEGIN" in (network.client_key or ""):
        redactor.add(network.client_key)
    if network.proxy:
        proxy_authorization(network.proxy, redactor)
    redactor.add_named([*endpoint.headers, *endpoint.query_params, *oauth.token_params])
    redactor.add_named(parse_qsl((oauth.token_url or "").partition("?")[2]))
    redactor.add_named(named_values(endpoint.body))
    if callable(auth.auth):
        for name, value in named_values(getattr(auth.auth, "__dict__", {})):
            if holds_credential(name, value, Purpose.SHOW):
                redactor.add(value)
    return redactor


def add_saved_secrets(settings: Settings, redactor: Redactor) -> None:
    """Tells `redactor` all that a save would keep out of its file."""
    secrets = hide(settings.plain())[1]
    for slot, value in secrets.items():
        name = slot.partition(".")[2]
        is_masked = holds_credential(name, value, Purpose.SHOW) or has_credential_shape(value)
        is_ordinary = holds_credential(name, value, Purpose.SAVE) and not is_masked
        redactor.add(value, "format 1" if is_ordinary else "settings")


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


def masked_fields(settings: Settings) -> dict[str, Any]:
    """The given fields as plain data, with every credential shown as ***."""
    auth = settings.auth
    redactor = redactor_for(settings.endpoint, auth, settings.oauth, settings.network)
    add_saved_secrets(settings, redactor)
    shown = settings.plain()
    for name, value in shown.items():
        if FIELDS[name].secret or (isinstance(value, str) and "PRIVATE KEY-----" in value):
            shown[name] = MASK
        elif name in ("secret_env", "secret_file") and value:
            shown[name] = shown_reference(name, str(value))
        elif name in _URL_FIELDS:
            shown[name] = redactor.url(value)
        elif name in PAIR_FIELDS and isinstance(value, list):
            shown[name] = [
                pair if isinstance(pair, str) else [pair[0], _mask(pair[1], pair[0], redactor)]
                for pair in value
            ]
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
