"""What both kinds of document are turned into."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rest_connector.messages import printable, shortened
from rest_connector.secrets.detect import credentials_in
from rest_connector.secrets.redact import MASK

if TYPE_CHECKING:
    from rest_connector.pipeline.init.schemas import Shape

PATH_PARAMETER = re.compile(r"\{([^{}/]+)\}")
# The connection sends its own.
OWN_HEADERS = ("accept-encoding", "content-type", "content-length", "host", "user-agent")


class LeftOut(Exception):
    """Why a request gives no table."""


class Template(str):
    """Text whose placeholders are ours. Any other text in a table may hold none."""


def mapping(node: Any) -> dict[str, Any]:
    return {k: v for k, v in node.items() if isinstance(k, str)} if isinstance(node, dict) else {}


def sequence(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def text(node: Any) -> str:
    """Only a scalar has a text: through aliases, a short list can be of any size."""
    if isinstance(node, bool):
        return str(node).lower()
    # JSON can spell half a surrogate pair, which no URL or file can hold.
    return str(node).encode(errors="replace").decode() if isinstance(node, str | int) else ""


def is_true(node: Any) -> bool:
    return text(node).lower() == "true"


class Variables:
    """Names environment variables. The user's file name leads, so a document can't choose one."""

    def __init__(self, stem: str) -> None:
        self.prefix = re.sub(r"[^A-Z0-9]+", "_", stem.upper()).strip("_") or "API"
        self.prefix = re.sub(r"^(?=\d)", "API_", self.prefix)
        self._owners: dict[str, list[Hashable]] = {}

    def name(self, role: str, owner: Hashable) -> str:
        """`role` is a word of ours. Each further owner gets a number."""
        owners = self._owners.setdefault(role, [])
        if owner not in owners:
            owners.append(owner)
        number = owners.index(owner) + 1
        return f"{self.prefix}_{role}{f'_{number}' if number > 1 else ''}"


@dataclass
class Auth:
    """The fields that authenticate to `server`, and what the user must do for them to work."""

    variables: Variables
    server: str
    fields: dict[str, Any] = field(default_factory=dict)
    to_do: list[str] = field(default_factory=list)

    def use(self, mode: str, role: str, owner: Hashable, **fields: str) -> None:
        what = role.lower().replace("_", " ").replace("api", "API")
        variable = self._ask(role, owner, f"the {what}")
        self.fields |= {"auth": mode, "secret_env": variable}
        self.fields |= {name: value for name, value in fields.items() if value}

    def require(self, name: str, value: str) -> None:
        """A field that isn't secret, and that the document may not show."""
        self.fields[name] = value or f"YOUR_{name.upper()}"
        if not value:
            self.to_do.append(f"Replace {self.fields[name]} in this file.")

    def api_key(self, place: str, name: str, owner: Hashable, prefix: str = "") -> None:
        if place == "cookie":
            place, name = "header", "Cookie"
        if "auth" in self.fields or name == "Cookie":
            group = "query_params" if place == "query" else "headers"
            self.fields.setdefault(group, {})[name] = self.placeholder(place, name, owner)
        elif place == "query":
            self.use("api_key", "API_KEY", owner, api_key_param=name)
        else:
            self.use("api_key", "API_KEY", owner, header_name=name, api_key_prefix=prefix)

    def placeholder(self, place: str, name: str, owner: Hashable) -> Template:
        what = f"the {'parameter' if place == 'query' else place} {name}"
        return Template(f"{{{{env:{self._ask('VALUE', (name, owner), what)}}}}}")

    def _ask(self, role: str, owner: Hashable, what: str) -> str:
        variable = self.variables.name(role, (self.server, owner))
        self.to_do.append(f"Set {variable} to {what} for {self.server or 'the API'}.")
        return variable


@dataclass
class Parameter:
    """`value` is what to send, if the document fixes it."""

    name: str
    value: str | None = None
    required: bool = False
    is_number: bool = False
    maximum: str = ""
    starts_at_zero: bool = False
    # `value` is one of several, each of which may give other rows.
    has_choices: bool = False


@dataclass
class Endpoint:
    """A GET. `path` has {name} for a parameter, and `path_values` what the document puts there."""

    base_url: str
    path: str
    summary: str
    auth: Auth
    response: Shape
    path_values: dict[str, str] = field(default_factory=dict)
    query: list[Parameter] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    has_link_header: bool = False


@dataclass
class Api:
    """`secrets` are the values that the document shows to be secret."""

    title: str
    endpoints: list[Endpoint] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)

    def leave_out(self, request: str, reason: object) -> None:
        self.left_out.append(f"{request}: {reason}.")

    def has_secret(self, value: str, *, path: bool = False) -> bool:
        return bool(credentials_in(value, self.secrets, path=path))

    def comment(self, words: str) -> str:
        """One harmless line."""
        words = " ".join(words.split())
        words = " ".join(self._masked(word, path=True) for word in self._masked(words).split())
        return printable(shortened(re.sub(r"\{(?=\{)|(?<=\})\}", "", words), 240))

    def _masked(self, words: str, *, path: bool = False) -> str:
        for found in reversed(credentials_in(words, self.secrets, path=path and "{" not in words)):
            words = words[: found.start] + MASK + words[found.end :]
        return words
