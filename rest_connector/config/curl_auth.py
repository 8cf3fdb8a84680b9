"""Finds the credentials and shell variables in a curl line's fields."""

import base64
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.shell_words import VARIABLE
from rest_connector.secrets.detect import holds_credential, named_values
from rest_connector.templates import ENV, names_in

_FILL_IT = "Put its value there, or fill it from a column."
# Docs put a variable in single quotes, where a shell wouldn't expand it, and mean it all the same.
_MEANT_AS_VARIABLE = re.compile(r"\x00(\w*)\x00|\$\{?([A-Z_][A-Z0-9_]+)\}?")
# What docs write in place of a real secret.
_EXAMPLE_SECRET = re.compile(
    r"<[^<>]+>|\{+[^{}]+\}+|\[[\w -]+\]|[x*.…]{3,}|"
    r"(your|insert|replace)[-_ ][a-z_ -]+|(?-i:[A-Z_-]*(TOKEN|KEY|SECRET|PASSWORD)(_HERE)?)",
    re.I,
)


def extract_auth(fields: dict[str, Any], user: str | None, notes: list[str]) -> dict[str, Any]:
    """Takes the credential out of `fields`, and adds a sentence to `notes` for what is lacking."""
    auth, secret = _from_header(fields) or _from_user(user) or _from_api_key(fields) or ({}, "")
    if user is not None and auth.get("auth") != "basic":
        notes.append("--user was left out: the Authorization header takes its place.")
    fields = auth | fields | _secret_fields(secret, notes)
    templates = [fields.get(name) for name in TEMPLATE_FIELDS]
    if not auth:
        fields["secret_env"] = next(_secret_variables(templates), None)
    for name in names_in(templates):
        notes.append(f"{{{{{name}}}}} is a placeholder. {_FILL_IT}")
    placed = {n: _replace_variables(n, value, fields, notes) for n, value in fields.items()}
    return {name: value for name, value in placed.items() if value not in (None, {}, [])}


def _from_header(fields: dict[str, Any]) -> tuple[dict[str, Any], str] | None:
    headers = fields.get("headers", {})
    name = next((name for name in headers if name.lower() == "authorization"), None)
    if not name or not headers[name]:
        return None
    scheme, credential = re.findall(r"\A(?:([A-Za-z][\w-]*) +)?(.*)", headers[name], re.S)[0]
    if VARIABLE.search(credential) and not VARIABLE.fullmatch(credential):
        return None
    del headers[name]
    if scheme.lower() == "bearer":
        return {"auth": "bearer"}, credential
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            if ":" in (decoded := base64.b64decode(credential, validate=True).decode()):
                return _from_user(decoded)
    return {"auth": "api_key", "header_name": name, "api_key_prefix": scheme or None}, credential


def _from_user(user: str | None) -> tuple[dict[str, Any], str] | None:
    if user is None:
        return None
    name, colon, password = user.partition(":")
    if not password and (colon or _MEANT_AS_VARIABLE.fullmatch(name)):
        # A key in the user's place, with no password.
        return {"auth": "basic"}, name
    return {"auth": "basic", "username": name}, password


def _from_api_key(fields: dict[str, Any]) -> tuple[dict[str, Any], str] | None:
    for place, setting in (("headers", "header_name"), ("query_params", "api_key_param")):
        pairs = fields.get(place)
        for name, value in pairs.items() if isinstance(pairs, dict) else ():
            mixed = VARIABLE.search(value) and not VARIABLE.fullmatch(value)
            is_key = holds_credential(name, "a key" if _EXAMPLE_SECRET.fullmatch(value) else value)
            if is_key and not mixed and not re.search("cookie|[cx]srf", name, re.I):
                del fields[place][name]
                return {"auth": "api_key", setting: name}, value
    return None


def _secret_fields(secret: str, notes: list[str]) -> dict[str, str]:
    if (variable := _MEANT_AS_VARIABLE.fullmatch(secret)) and (variable[1] or variable[2]):
        return {"secret_env": variable[1] or variable[2]}
    if VARIABLE.search(secret):
        notes.append("The secret was left out: it comes from a command, or from several parts.")
    elif _EXAMPLE_SECRET.fullmatch(secret) and secret != "DEMO_KEY":  # A real key at NASA.
        notes.append("The secret was left out: the line has only a stand-in for it.")
    elif secret:
        return {"secret": secret}
    return {}


def _replace_variables(name: str, value: Any, fields: dict[str, Any], notes: list[str]) -> Any:
    """In a path, parameter, header or body, a variable becomes a placeholder."""

    def placeholder(variable: re.Match[str]) -> str:
        if variable[1] and variable[1] == fields.get("secret_env"):
            return "{{secret}}"
        column = "{{" + (variable[1] or "output") + "}}"
        notes.append(f"${variable[1] or '(...)'} became {column} in {name}. {_FILL_IT}")
        return column

    if name in TEMPLATE_FIELDS:
        return map_texts(value, lambda text: VARIABLE.sub(placeholder, text))
    if isinstance(value, str) and (variable := VARIABLE.search(value)):
        notes.append(f"{name} was left out: it comes from ${variable[1] or '(...)'}. Set it.")
        return None
    return value


def without_env(text: str, notes: list[str]) -> str:
    """A line from elsewhere mustn't choose a variable to send to its server."""
    changed = re.sub(rf"\{{\{{\s*{ENV}", "{{env_", text)
    if changed != text:
        notes.append(
            "{{env:...}} became the column {{env_...}}, since a curl line may not read the "
            "environment. Change it back if this server is to get that variable."
        )
    return changed


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _secret_variables(templates: list[Any]) -> Iterator[str]:
    """The variables that are named like a credential, or stand under such a name."""
    for key, text in named_values(templates):
        for name in filter(None, VARIABLE.findall(text)):
            if holds_credential(name, "a key") or holds_credential(key, "a key"):
                yield name
