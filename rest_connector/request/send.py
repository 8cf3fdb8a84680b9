"""Builds one request from a connection's fields and a call's arguments, and sends it."""

import contextlib
import dataclasses
import datetime
import email.utils
import re
import time
import uuid
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from rest_connector import urls
from rest_connector.config import EndpointFields, Settings
from rest_connector.errors import ConfigError
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.params import override_params, parse_field, parse_headers, parse_params
from rest_connector.request.body import Payload, call_payload, connection_payload
from rest_connector.request.response import Response
from rest_connector.secrets.detect import named_values
from rest_connector.templates.placeholders import names_in

_CONDITIONS = {"if-none-match", "if-modified-since"}
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")


def request(
    settings: Settings, session: Session, method: str | None, path: str | None, **arguments: Any
) -> Response:
    with session.operation() as operation:
        outgoing = build_request(settings, session, Call(method, path, **arguments))
        conditional = not _CONDITIONS.isdisjoint(map(str.lower, outgoing.headers))
        started = time.monotonic()
        with contextlib.closing(operation.send(outgoing)) as response:
            if not (conditional and response.status == 304):
                operation.check(response)
            return Response(
                response, time.monotonic() - started, settings.parsing, session.redactor
            )


@dataclass(frozen=True, repr=False)
class Call:
    """The arguments of `Connection.request`."""

    method: str | None = None
    path: str | None = None
    params: Any = None
    headers: Any = None
    body: Any = None
    body_type: str | None = None
    if_none_match: str | None = None
    if_modified_since: Any = None


def build_request(settings: Settings, session: Session, call: Call) -> HttpRequest:
    own, sending = settings.endpoint, settings.sending
    method = _parse_method(call.method or own.method)
    given = parse_field("headers", parse_headers, call.headers or ()) + _conditions(call)
    fields = _fields_in_force(own, call, method, {name.lower() for name, _ in given})
    endpoint = Endpoint(fields, settings.parsing.response_format, session.secret)
    headers = {name.lower(): (name, text) for name, text in (*endpoint.headers({}).items(), *given)}

    payload: Payload | None = None
    if call.body is not None:
        usual = sending.request_format if "request_format" in settings.given else None
        content_type = headers.get("content-type", ("", ""))[1]
        payload = call_payload(call.body, call.body_type, usual, content_type)
        session.redactor.add_named(named_values(call.body), "request")
    elif fields.body is not None:
        payload = connection_payload(fields.body, sending.request_format, endpoint.values({}))
    if payload and "content-type" not in {name.lower() for name, _ in own.headers + given}:
        headers["content-type"] = "Content-Type", payload.content_type
    elif payload and "boundary=" in payload.content_type:
        # The user can't know the boundary, and the body can't be read without it.
        content_type = (
            headers.get("content-type", ("", ""))[1].partition(";")[0] or "multipart/form-data"
        )
        headers["content-type"] = (
            "Content-Type",
            f"{content_type};{payload.content_type.split(';')[1]}",
        )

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


def _fields_in_force(
    own: EndpointFields, call: Call, method: str, headers: set[str]
) -> EndpointFields:
    """The fields without those that the call replaces, whose placeholders need no value."""
    same_request = call.path is None and call.body is None and method == own.method
    kept = parse_field(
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
    url = endpoint.location({}) if call.path is None else _resolve_path(endpoint.fields, call.path)
    given = parse_params(call.params or ())
    url = urls.drop_params(url, lambda name, _: name in dict(given))
    in_path = dict(urls.params_of(url))
    return urls.add_params(url, [*(p for p in endpoint.params({}) if p[0] not in in_path), *given])


def _resolve_path(fields: EndpointFields, path: Any) -> str:
    if not isinstance(path, str):
        raise ConfigError(f"path must be text, not {type(path).__name__}.")
    if re.search(r"[\ud800-\udfff]", path):
        raise ConfigError("path holds text that isn't valid Unicode.")
    if re.match(r"\s*[a-z][a-z0-9+.-]*://", path, re.I):
        url = urls.resolve(fields.base_url, path)
        if urls.origin(url) != urls.origin(fields.base_url):
            raise ConfigError(
                "path is a URL on another server than base_url's, where this connection's "
                "credentials don't go.",
                hint="Make a Connection for that server.",
            )
        return url
    route, separator, query = path.strip().partition("#")[0].partition("?")
    if ".." in map(unquote, route.split("/")):
        raise ConfigError("path must not climb out of base_url with '..'.")
    return urls.join(fields.base_url, route) + separator + urls.escape(query)


def _parse_method(method: Any) -> str:
    if not isinstance(method, str) or not re.fullmatch(r"[A-Za-z][A-Za-z_-]*", method.strip()):
        raise ConfigError(
            "method must be a word such as GET.", hint="It comes first: request('GET', path)."
        )
    return method.strip().upper()


def _conditions(call: Call) -> tuple[tuple[str, str], ...]:
    since = call.if_modified_since
    conditions = {
        "If-None-Match": call.if_none_match or None,
        "If-Modified-Since": _http_date(since) if since else None,
    }
    return parse_field("A condition", parse_headers, conditions)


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
