"""Turns a connection's fields and one call's arguments into a request."""

import contextlib
import dataclasses
import datetime
import email.utils
import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from rest_connector import urls
from rest_connector.config import EndpointFields, Settings
from rest_connector.errors import ConfigError
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.params import override_params, parse_headers, parse_params
from rest_connector.request.body import Payload, given_payload, own_payload
from rest_connector.request.response import Response
from rest_connector.secrets.redact import named_values
from rest_connector.templates.placeholders import names_in

_CONDITIONS = {"if-none-match", "if-modified-since"}


def request(
    settings: Settings, client: Session, method: str | None, path: str | None, **arguments: Any
) -> Response:
    with client.operation() as operation:
        asked = composed(settings, client, Call(method, path, **arguments))
        conditional = not _CONDITIONS.isdisjoint(map(str.lower, asked.headers))
        started = time.monotonic()
        with contextlib.closing(operation.send(asked)) as answer:
            if not (conditional and answer.status == 304):
                operation.check(answer)
            return Response(answer, time.monotonic() - started, settings.parsing, client.redactor)


_Parsed = TypeVar("_Parsed")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")


@dataclass(frozen=True, repr=False)
class Call:
    method: str | None = None
    path: str | None = None
    params: Any = None
    headers: Any = None
    body: Any = None
    body_type: str | None = None
    if_none_match: str | None = None
    if_modified_since: Any = None


def composed(settings: Settings, client: Session, call: Call) -> HttpRequest:
    own, sending = settings.endpoint, settings.sending
    method = _method(call.method or own.method)
    asked = _parsed("headers", parse_headers, call.headers or ()) + _conditions(call)
    address = _still_in_force(own, call, method, {name.lower() for name, _ in asked})
    endpoint = Endpoint(address, settings.parsing.response_format, client.secret)
    headers = {name.lower(): (name, text) for name, text in (*endpoint.headers({}).items(), *asked)}

    payload: Payload | None = None
    if call.body is not None:
        usual = sending.request_format if "request_format" in settings.given else None
        label = headers.get("content-type", ("", ""))[1]
        payload = given_payload(call.body, call.body_type, usual, label)
        client.redactor.add_named(named_values(call.body), "request")
    elif address.body is not None:
        payload = own_payload(address.body, sending.request_format, endpoint.values({}))
    if payload and "content-type" not in {name.lower() for name, _ in own.headers + asked}:
        headers["content-type"] = "Content-Type", payload.content_type
    elif payload and "boundary=" in payload.content_type:
        # The user can't know the boundary, and the body can't be read without it.
        label = headers.get("content-type", ("", ""))[1].partition(";")[0] or "multipart/form-data"
        headers["content-type"] = "Content-Type", f"{label};{payload.content_type.split(';')[1]}"

    key_name = None if method in _SAFE_METHODS else sending.idempotency_header
    if key_name:
        headers.setdefault(key_name.lower(), (key_name, str(uuid.uuid4())))
    url = _url(endpoint, call)
    return HttpRequest(
        method,
        url,
        {name: text for name, text in headers.values() if text},
        payload.content if payload else None,
        read=method in _SAFE_METHODS,
        poll=False,
        idempotent=True if key_name and headers[key_name.lower()][1] else None,
    )


def _still_in_force(
    own: EndpointFields, call: Call, method: str, headers: set[str]
) -> EndpointFields:
    """Less what the call replaces, so that a placeholder there needs no value."""
    same_request = call.path is None and call.body is None and method == own.method
    kept = _parsed(
        "params", lambda given: override_params(own.query_params, given), call.params or ()
    )
    return dataclasses.replace(
        own,
        resource_path=own.resource_path if call.path is None else "",
        query_params=kept[: len(kept) - len(parse_params(call.params or ()))],
        headers=tuple(pair for pair in own.headers if pair[0].lower() not in headers),
        body=own.body if same_request and "rows" not in names_in(own.body) else None,
    )


def _url(endpoint: Endpoint, call: Call) -> str:
    """The call's parameters beat the path's, and those beat the connection's."""
    url = endpoint.location({}) if call.path is None else _located(endpoint.address, call.path)
    asked = parse_params(call.params or ())
    url = urls.drop_params(url, lambda name, _: name in dict(asked))
    in_path = dict(urls.params_of(url))
    return urls.add_params(url, [*(p for p in endpoint.params({}) if p[0] not in in_path), *asked])


def _located(address: EndpointFields, path: Any) -> str:
    if not isinstance(path, str):
        raise ConfigError(f"path must be text, not {type(path).__name__}.")
    if re.search(r"[\ud800-\udfff]", path):
        raise ConfigError("path holds text that isn't valid Unicode.")
    if re.match(r"\s*[a-z][a-z0-9+.-]*://", path, re.I):
        url = urls.resolve(address.base_url, path)
        if urls.origin(url) != urls.origin(address.base_url):
            raise ConfigError(
                "path is a URL on another server than base_url's, where this connection's "
                "credentials don't go. Make a Connection for that server."
            )
        return url
    route, mark, query = path.strip().partition("#")[0].partition("?")
    if ".." in map(unquote, route.split("/")):
        raise ConfigError("path must not climb out of base_url with '..'.")
    return urls.join(address.base_url, route) + mark + urls.escape(query)


def _method(method: Any) -> str:
    if not isinstance(method, str) or not re.fullmatch(r"[A-Za-z][A-Za-z_-]*", method.strip()):
        raise ConfigError(
            "method must be a word such as GET. It comes first: request('GET', path)."
        )
    return method.strip().upper()


def _conditions(call: Call) -> tuple[tuple[str, str], ...]:
    since = call.if_modified_since
    conditions = {
        "If-None-Match": call.if_none_match or None,
        "If-Modified-Since": _http_date(since) if since else None,
    }
    return _parsed("A condition", parse_headers, conditions)


def _http_date(moment: Any) -> str:
    """A time without a zone is taken as UTC. A Last-Modified value goes back as it came."""
    try:
        if isinstance(moment, str) and email.utils.parsedate(moment):
            return moment
        if isinstance(moment, int | float):
            return email.utils.formatdate(moment, usegmt=True)
        exact = datetime.datetime.fromisoformat(str(moment).strip())
        instant = exact.replace(tzinfo=exact.tzinfo or datetime.UTC).astimezone(datetime.UTC)
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            "if_modified_since must be a datetime, an ISO 8601 time or a Last-Modified value."
        ) from None
    return email.utils.format_datetime(instant, usegmt=True)


def _parsed(name: str, parse: Callable[[Any], _Parsed], given: Any) -> _Parsed:
    try:
        return parse(given)
    except ValueError as problem:
        raise ConfigError(f"{name} {problem}.") from None
