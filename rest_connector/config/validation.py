"""Turns what a user gave into validated groups, reporting every mistake together."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from rest_connector.config import fields
from rest_connector.config.fields import FIELDS, GROUPS
from rest_connector.errors import ConfigError
from rest_connector.messages import listed, nearest, printable

SECRET_SOURCES = ("secret", "secret_env", "secret_file")

Problem = tuple[str, str]


def conflicts(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    """Each field that can't work beside the others, with the end of a sentence about it."""
    if not values["base_url"]:
        yield "base_url", "is required"
    yield from _sign_in(values, given)
    yield from _paging(values)
    if values["send_mode"] == "batch" and values["request_format"] in ("form", "multipart"):
        yield "send_mode", f"must be row, since {values['request_format']} can't hold a batch"
    if values["client_key"] and not values["client_cert"]:
        yield "client_cert", "is required beside client_key"
    for name in given:
        if FIELDS[name].decisive and (switch := _unmet(name, values)) and switch not in given:
            yield name, _needs(name, switch)


def without_effect(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    """Each given field that the other fields switch off."""
    for name in given:
        if values[name] != FIELDS[name].default and (switch := _unmet(name, values)):
            yield name, _needs(name, switch)
    if "breaker_pause" in given and not values["breaker_failures"]:
        yield "breaker_pause", "has no effect without breaker_failures"
    if (
        "page_size" in given
        and not values["size_param"]
        and values["pagination"] not in ("page", "offset")
    ):
        yield "page_size", "has no effect without size_param"


def _unmet(name: str, values: Mapping[str, Any]) -> str | None:
    if values[name] == FIELDS[name].default:
        return None
    return next((s for s, allowed in FIELDS[name].when.items() if values[s] not in allowed), None)


def _needs(name: str, switch: str) -> str:
    return f"has no effect unless {switch} is {listed(map(str, FIELDS[name].when[switch]))}"


def _sign_in(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    auth = values["auth"]
    sources = [name for name in SECRET_SOURCES if name in given and values[name] != ""]
    templates = [values[name] for name in ("resource_path", "query_params", "headers", "body")]
    in_template = re.search(r"\{\{\s*secret\s*\}\}", repr(templates))
    if len(sources) > 1:
        yield sources[1], f"can't be given beside {sources[0]}"
    elif sources and "auth" not in given and not in_template:
        yield sources[0], "has no effect unless auth is set, or {{secret}} stands somewhere"
    elif (
        not sources
        and "secret" not in given
        and (auth in ("bearer", "api_key") or _oauth_needs_secret(values))
    ):
        yield "secret", f"(or secret_env or secret_file) is required when auth is {auth}"
    if auth == "basic" and not values["username"] and not sources:
        yield "username", "is required when auth is basic"
    if auth == "oauth2":
        needed = {
            "password": ["token_url", "username", "password"],
            "refresh_token": ["token_url", "refresh_token"],
        }.get(values["oauth_grant"], ["token_url", "client_id"])
        for name in needed:
            if not values[name]:
                yield name, f"is required for OAuth's {values['oauth_grant']} grant"
        if values["client_auth"] == "tls" and not values["client_cert"]:
            yield "client_cert", "is required when client_auth is tls"


def _oauth_needs_secret(values: Mapping[str, Any]) -> bool:
    grant, proof = values["oauth_grant"], values["client_auth"]
    by_secret = grant == "client_credentials" and proof != "tls"
    signs = grant == "jwt_bearer" or proof == "private_key_jwt"
    return bool(values["auth"] == "oauth2" and (by_secret or signs))


def _paging(values: Mapping[str, Any]) -> Iterator[Problem]:
    if values["pagination"] in ("cursor", "keyset"):
        for name in ("cursor_path", "cursor_param"):
            if not values[name]:
                yield name, f"is required when pagination is {values['pagination']}"
    if values["page_in"] == "body":
        if values["method"] != "POST":
            yield "page_in", "can be body only when method is POST"
        elif values["request_format"] not in ("json", "xml", "form"):
            yield "page_in", "can be body only when request_format is json, xml or form"


_DEFAULTS = {name: field.default for name, field in FIELDS.items()}


@dataclass(frozen=True, repr=False)
class Settings:
    endpoint: fields.EndpointFields
    auth: fields.AuthFields
    oauth: fields.OAuthFields
    network: fields.NetworkFields
    pace: fields.PaceFields
    parsing: fields.ResponseFields
    paging: fields.PagingFields
    sending: fields.SendingFields
    given: Mapping[str, Any]
    # Field name -> a sentence, for each given field that the others switch off.
    warnings: Mapping[str, str]

    def plain(self) -> dict[str, Any]:
        """The given fields as plain data that `validate` takes again. Secrets are included."""
        return {name: FIELDS[name].kind.plain(value) for name, value in self.given.items()}

    def replace(self, **changes: Any) -> "Settings":
        """A changed copy. None resets a field; fields that the change switches off are dropped."""
        kept = self.plain()
        if any(changes.get(name) for name in SECRET_SOURCES):
            kept = {name: value for name, value in kept.items() if name not in SECRET_SOURCES}
        parsed, _ = _parse(kept | changes)
        before, after = _DEFAULTS | dict(self.given), _DEFAULTS | parsed
        for name in list(kept):
            # Sending fields stay: a copy that reads by GET is often turned back into a write.
            switched_off = FIELDS[name].applies(before) and not FIELDS[name].applies(after)
            if switched_off and (FIELDS[name].decisive or "method" not in FIELDS[name].when):
                del kept[name]
        return validate(kept | changes)


def validate(given: Mapping[str, Any]) -> Settings:
    """None and blank text count as not given."""
    parsed, problems = _parse(given)
    values = _DEFAULTS | parsed
    unreadable = set(problems)
    for name, problem in conflicts(values, parsed.keys() | (unreadable & FIELDS.keys())):
        problems.setdefault(name, _sentence(name, problem))
    if problems:
        lines = list(problems.values())
        heading = f"{len(lines)} settings can't be used:"
        message = lines[0] if len(lines) == 1 else "\n  ".join([heading, *lines])
        raise ConfigError(message, problems=problems)
    groups: list[Any] = [
        group(**{field.name: values[field.name] for field in dataclasses.fields(group)})
        for group in GROUPS.values()
    ]
    warnings = {n: _sentence(n, problem) for n, problem in without_effect(values, parsed.keys())}
    return Settings(*groups, given=parsed, warnings=warnings)  # type: ignore[misc]


def json_schema() -> dict[str, Any]:
    properties = {
        name: {**field.kind.schema, "description": field.help}
        | ({} if field.plain_default is None else {"default": field.plain_default})
        | ({"writeOnly": True} if field.secret else {})
        for name, field in FIELDS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "rest-connector connection",
        "type": "object",
        "properties": properties,
        "required": ["base_url"],
        "additionalProperties": False,
    }


def _parse(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    parsed, problems = {}, {}
    for name, value in given.items():
        if name not in FIELDS:
            problems[name] = f"{printable(name)} isn't a field.{nearest(name.lower(), FIELDS)}"
        elif not _blank(name, value):
            try:
                parsed[name] = FIELDS[name].kind.parse(value)
            except ValueError as problem:
                problems[name] = _sentence(name, str(problem))
    return parsed, problems


def _blank(name: str, value: Any) -> bool:
    # An empty secret is kept: saved, it means the stored one. Used, it is an error.
    if isinstance(value, str):
        return not value.strip() and (name, value) not in (("csv_delimiter", "\t"), ("secret", ""))
    return value is None


def _sentence(name: str, problem: str) -> str:
    return f"{name} {problem}" + ("" if problem.endswith((".", "?")) else ".")
