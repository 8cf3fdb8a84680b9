"""Rules that span several fields."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

from rest_connector.config.fields import FIELDS
from rest_connector.messages import listed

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
