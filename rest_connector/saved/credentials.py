"""Which credentials a connection's fields send, and which servers get them."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from rest_connector.config.secret_fields import env_placeholders, hide, slots_in
from rest_connector.saved.keyring_store import servers_of
from rest_connector.templates import ENV

_FILES = ("secret_file", "refresh_token_file", "client_cert")


class Credential(NamedTuple):
    """`identity` stays the same when it moves to another field. None of this is secret."""

    identity: str
    field: str
    servers: frozenset[str]


def credentials_of(fields: Mapping[str, Any], secrets: Mapping[str, str]) -> list[Credential]:
    """`secrets` has the values of the markers, by slot. Other markers are left out."""
    marked, typed = hide(fields, secrets.values())
    values = {**secrets, **typed}
    sources = [(slot, f"value {values[slot]}") for slot in slots_in(marked) if slot in values]
    for name, value in fields.items():
        variables = [one.removeprefix(ENV).strip() for one in env_placeholders({name: value})]
        variables += [value] if name == "secret_env" else []
        sources += [(name, f"variable {variable}") for variable in variables]
        if name in _FILES and name not in values:
            sources.append((name, f"file {os.path.abspath(os.path.expanduser(value))}"))
    if fields.get("auth") == "aws" and not fields.get("username"):
        sources.append(("auth", "AWS's own settings"))
    return [
        Credential(_digest(source), slot.partition(".")[0], _servers(slot, fields))
        for slot, source in sources
    ]


def _servers(slot: str, fields: Mapping[str, Any]) -> frozenset[str]:
    """Those that a stored secret is bound to, the issuer of device codes, and any proxy."""
    servers = servers_of(slot, fields)
    if slot != "proxy":
        servers += servers_of(slot, {"base_url": fields.get("device_url")})
        servers += servers_of("proxy", fields) if fields.get("proxy") else []
    return frozenset(servers)


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()
