"""Asks for secrets at a hidden prompt, so that they stay out of the shell's history."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from rest_connector.config import FIELDS, validate
from rest_connector.config.validation import SECRET_SOURCES
from rest_connector.errors import ConfigError

_SECRET_LABELS = {
    "basic": "Password",
    "bearer": "Token",
    "api_key": "API key",
    "oauth2": "Client secret",
}


def ask(name: str, fields: Mapping[str, Any]) -> str:
    """Prompts for one field on a terminal; without one, takes a line from standard input."""
    if not sys.stdin.isatty():
        if line := sys.stdin.readline().strip():
            return line
        raise ConfigError("--ask-secret needs a terminal, or the secret on standard input.")
    label = (
        _SECRET_LABELS.get(_auth_mode(fields), "Secret")
        if name == "secret"
        else name.replace("_", " ")
    )
    return _prompt(label[0].upper() + label[1:])


def ask_for_missing(fields: Mapping[str, Any]) -> dict[str, str]:
    """Asks for the secrets that are missing, on a terminal, and only if all else is valid."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return {}
    missing = []
    try:
        validate(fields)
    except ConfigError as error:
        missing = list(error.problems)
    if any(
        name in fields or name not in ("secret", "password", "refresh_token") for name in missing
    ):
        return {}
    if _auth_mode(fields) == "basic" and not fields.keys() & set(SECRET_SOURCES):
        # Some APIs take a key as the user's name, with no password.
        return {"secret": _prompt("Password (empty for none)", default="")}
    return {name: ask(name, fields) for name in missing}


def _prompt(label: str, default: str | None = None) -> str:
    try:
        return str(click.prompt(label, default, hide_input=True, show_default=False, err=True))
    except click.Abort:
        raise KeyboardInterrupt from None


def _auth_mode(fields: Mapping[str, Any]) -> str:
    try:
        return str(FIELDS["auth"].kind.parse(fields.get("auth", "none")))
    except ValueError:
        return "none"
