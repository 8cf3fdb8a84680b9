"""Reads the GETs of a Postman collection, version 2.0 or 2.1."""

import collections
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from rest_connector import urls
from rest_connector.errors import ConfigError
from rest_connector.pipeline.init.api import (
    OWN_HEADERS,
    Api,
    Auth,
    Endpoint,
    LeftOut,
    Parameter,
    Variables,
    is_true,
    mapping,
    sequence,
    text,
)
from rest_connector.pipeline.init.paging import is_position
from rest_connector.pipeline.init.schemas import Schemas, Shape
from rest_connector.secrets.detect import holds_credential, looks_like_token

_VARIABLE = re.compile(r"\{\{([^{}]*)\}\}")
_URL = re.compile(r"(?:(https?)://)?([^/?#]*)([^?#]*)(\?[^#]*)?", re.I)
_RECORD_ID = re.compile(r"\d+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{24}", re.I)
# Any other header may be a credential, whatever its name.
_PLAIN_HEADER = re.compile(r"accept.*|.*version|prefer|x-requested-with|cache-control|pragma", re.I)
# Postman adds these itself, and older versions saved them with the request.
_CLIENT_HEADERS = (*OWN_HEADERS, "postman-token", "connection")
_SECRET_SETTING = re.compile(r"value|.*(token|secret|password|secretkey|accesskey)", re.I)
_MOST_ITEMS = 100_000
_LONGEST_VALUE = 10_000


class _Scope(NamedTuple):
    """What a request inherits from its folders."""

    auth: dict[str, Any]
    values: dict[str, str]

    def fill(self, node: Any) -> str:
        """A variable that is secret or has no value stays as it is."""
        value = text(node)
        for _ in range(5):
            if len(value) > _LONGEST_VALUE:
                return text(node)
            value = _VARIABLE.sub(lambda found: self.values.get(found[1]) or found[0], value)
        return value if len(value) <= _LONGEST_VALUE else text(node)


def read_postman(collection: dict[str, Any], base_url: str | None, variables: Variables) -> Api:
    api = Api(text(mapping(collection.get("info")).get("name")))
    requests = list(_requests(collection, api))
    # First, since a secret of any request may stand in another under a harmless name.
    for _, request, scope in requests:
        api.secrets.update(filter(None, _secrets(request, scope)))
    servers = collections.Counter(_split_url(request, scope)[0] for _, request, scope in requests)
    # Requests to other services keep their own server.
    replaced = {server: base_url for server, _ in servers.most_common(1) if base_url}
    for item, request, scope in requests:
        name, method = text(item.get("name")), text(request.get("method")).upper() or "GET"
        try:
            if method != "GET":
                raise LeftOut("it isn't a GET")
            api.endpoints.append(_endpoint(item, request, scope, api, replaced, variables))
        except LeftOut as reason:
            api.leave_out(f"{method} {name}", reason)
    return api


def _requests(top: dict[str, Any], api: Api) -> Iterator[tuple[Any, dict[str, Any], _Scope]]:
    waiting = [(top, _Scope({}, {}))]
    for _ in range(_MOST_ITEMS):
        if not waiting:
            return
        item, outer = waiting.pop()
        given = item.get("request")
        request = {"url": given} if isinstance(given, str) else mapping(given)
        own = mapping(request.get("auth") or item.get("auth"))
        auth = outer.auth if own.get("type") in (None, "inherit") else own
        scope = _Scope(auth, outer.values | dict(_pairs(item.get("variable"))))
        for one in map(mapping, sequence(item.get("variable"))):
            name, value = text(one.get("key") or one.get("id")), scope.fill(one.get("value"))
            is_url = value.startswith(("http://", "https://"))
            if one.get("type") == "secret" or (holds_credential(name, value) and not is_url):
                api.secrets.add(value)
                scope.values.pop(name, None)
        if request:
            yield item, request, scope
        waiting += [(mapping(one), scope) for one in reversed(sequence(item.get("item")))]
    raise ConfigError(f"The collection has more than {_MOST_ITEMS:,} items.")


def _pairs(node: Any) -> list[tuple[str, str]]:
    """The enabled ones. Version 2.0 has some as a mapping, and headers may be lines."""
    if isinstance(node, str):
        return re.findall(r"^([\w-]+): *(.*?)\r?$", node, re.M)
    entries = [{"key": key, "value": value} for key, value in mapping(node).items()]
    return [
        (text(one.get("key") or one.get("id")), text(one.get("value")))
        for one in map(mapping, entries or sequence(node))
        if not is_true(one.get("disabled"))
    ]


def _auth_settings(scope: _Scope) -> dict[str, str]:
    pairs = _pairs(scope.auth.get(text(scope.auth.get("type"))))
    return {name: scope.fill(value) for name, value in pairs}


def _secrets(request: dict[str, Any], scope: _Scope) -> Iterator[str]:
    found = [v for name, v in _auth_settings(scope).items() if _SECRET_SETTING.fullmatch(name)]
    for name, value in [*_pairs(request.get("header")), *_split_url(request, scope)[2]]:
        if holds_credential(name, value := scope.fill(value)) and not is_position(name):
            found.append(value)
    for value in found:
        if not _VARIABLE.search(value):
            yield from (value, value.rpartition(" ")[2])


def _split_url(request: dict[str, Any], scope: _Scope) -> tuple[str, str, list[tuple[str, str]]]:
    """The server, the path and the parameters. Only the server has its variables filled."""

    def joined(node: Any, between: str) -> str:
        return text(node) or between.join(map(text, sequence(node)))

    url = mapping(request.get("url"))
    raw = text(request.get("url")) or text(url.get("raw"))
    if not raw:
        scheme, port = text(url.get("protocol")), text(url.get("port"))
        raw = f"{scheme and f'{scheme}://'}{joined(url.get('host'), '.')}{port and f':{port}'}"
        raw += "/" + joined(url.get("path"), "/").lstrip("/")
    raw = raw.strip()
    if (first := _VARIABLE.match(raw)) and scope.fill(first[0]).endswith("/"):
        # As in {{baseUrl}}orders, where the variable has the slash.
        raw = f"{first[0]}/{raw[first.end() :].lstrip('/')}"
    scheme, host, path, query = next(_URL.finditer(raw)).groups("")
    pairs = [(unquote(name), unquote(value)) for name, value in _pairs(url.get("query"))]
    if "query" not in url:
        pairs = [(name, value or "") for name, value in urls.params_of(query)]
    server = scope.fill(f"{scheme}://{host}" if scheme else host)
    return server if "://" in server else f"https://{server}", path, pairs


def _endpoint(
    item: dict[str, Any],
    request: dict[str, Any],
    scope: _Scope,
    api: Api,
    replaced: dict[str, str],
    variables: Variables,
) -> Endpoint:
    server, path, query = _split_url(request, scope)
    is_known = re.match("https?://[^/]", server, re.I) and "{" not in server
    server = replaced.get(server) or (urls.resolve(server, "").rstrip("/") if is_known else "")
    auth = _auth(scope, Auth(variables, server), api)
    endpoint = Endpoint(server, "", text(item.get("name")), auth, _response(item))
    given = dict(_pairs(mapping(request.get("url")).get("variable")))
    _add_path(endpoint, path, given, scope)

    def is_private(name: str, value: str) -> bool:
        is_secret = value in api.secrets or api.has_secret(value) or looks_like_token(value)
        return is_secret or holds_credential(name, value) or "{{" in value

    for name, written in query:
        value = scope.fill(written)
        if is_position(name) or not value or re.fullmatch("<.*>", value):
            # A saved position would skip rows, and <string> stands for a value in generated ones.
            is_number = value.isdecimal() or value == "<integer>"
            endpoint.query.append(Parameter(name, is_number=is_number))
        elif not is_private(name, value):
            endpoint.query.append(Parameter(name, value, is_number=value.isdecimal()))
        elif name != auth.fields.get("api_key_param"):
            endpoint.query.append(Parameter(name, auth.placeholder("query", name, value)))
    for name, written in _pairs(request.get("header")):
        value, lower = scope.fill(written), name.lower()
        if not value or lower in (*_CLIENT_HEADERS, auth.fields.get("header_name", "").lower()):
            continue
        if lower == "authorization":
            if "auth" not in auth.fields:
                prefix = "".join(re.findall("^(Bearer|Basic|Token) ", value))
                auth.api_key("header", name, value, prefix)
        elif _PLAIN_HEADER.fullmatch(name) and not is_private(name, value):
            endpoint.headers[name] = value
        elif holds_credential(name, "a1b2c3d4"):
            auth.api_key("header", name, value)
        else:
            endpoint.headers[name] = auth.placeholder("header", name, value)
    return endpoint


def _add_path(endpoint: Endpoint, path: str, given: dict[str, str], scope: _Scope) -> None:
    """Variables, :name and a saved record's id become parameters, which a parent may fill."""
    for number, segment in enumerate(path.split("/")[1:]):
        value = scope.fill(segment)
        if variable := _VARIABLE.fullmatch(segment):
            name = variable[1]
        elif segment.startswith(":"):
            name, value = segment[1:], scope.fill(given.get(segment[1:]))
        elif _RECORD_ID.fullmatch(segment):
            name = f"id{number}"
        else:
            endpoint.path += f"/{value}"
            continue
        endpoint.path += f"/{{{name}}}"
        if value and not re.search("[{<]", value):
            endpoint.path_values[name] = value


def _response(item: dict[str, Any]) -> Shape:
    """That of the first saved response that succeeded."""
    for saved in map(mapping, sequence(item.get("response"))):
        if (text(saved.get("code")) or "200").startswith("2"):
            with contextlib.suppress(ValueError, RecursionError):
                return Schemas().shape({"example": json.loads(text(saved.get("body")))})
    return Shape(Schemas())


def _auth(scope: _Scope, auth: Auth, api: Api) -> Auth:
    kind, settings = text(scope.auth.get("type")), _auth_settings(scope)
    owner = tuple(settings.items())

    def public(name: str) -> str:
        value = settings.get(name, "")
        return "" if "{{" in value or value in api.secrets or api.has_secret(value) else value

    grant = settings.get("grant_type")
    if kind == "oauth2" and grant == "client_credentials" and public("accessTokenUrl"):
        server, auth.server = auth.server, public("accessTokenUrl")
        auth.use("oauth2", "CLIENT_SECRET", owner, token_url=auth.server, scope=public("scope"))
        auth.server = server
        auth.require("client_id", public("clientId"))
        if settings.get("client_authentication") == "body":
            auth.fields["client_auth"] = "post"
    elif kind in ("bearer", "oauth2", "jwt"):
        auth.use("bearer", "TOKEN", owner)
    elif kind == "apikey":
        prefix = "".join(re.findall("^(Bearer|Token) ", settings.get("value", "")))
        auth.api_key(settings.get("in", "header"), public("key") or "X-API-Key", owner, prefix)
    elif kind == "basic" and settings.get("username") and not settings.get("password"):
        auth.use("basic", "API_KEY", owner)
    elif kind == "basic":
        auth.use("basic", "PASSWORD", owner)
        # Beside a dummy password, the user's name is the key.
        is_key = len(settings.get("password", "")) < 2 or looks_like_token(public("username"))
        auth.require("username", "" if is_key else public("username"))
    elif kind not in ("", "noauth"):
        auth.to_do.append(f"Set the auth fields: the collection's {kind} isn't converted.")
    return auth
