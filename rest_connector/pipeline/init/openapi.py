"""Reads the GETs of an OpenAPI 2 or 3 document."""

import re
from typing import Any

from rest_connector import urls
from rest_connector.pipeline.init.api import (
    OWN_HEADERS,
    PATH_PARAMETER,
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
from rest_connector.pipeline.init.schemas import Schemas, Shape
from rest_connector.secrets.detect import holds_credential

# The kinds of security scheme that can be set up, the best for an unattended run first.
_SCHEMES = ("bearer", "apikey", "client", "basic", "oauth2", "openidconnect", "cookie")
_PREFIX = re.compile(r"""(?:prefix\W+|["'`]|: ?)(Token|Bearer|JWT|Api-?Key)\b""")


def read_openapi(top: dict[str, Any], url: str, base_url: str | None, variables: Variables) -> Api:
    reader = _Reader(top, url, base_url, variables)
    api = Api(text(mapping(top.get("info")).get("title")))
    for path, node in mapping(top.get("paths")).items():
        try:
            if path.startswith("x-"):
                continue
            if "get" in (item := reader.schemas.resolve(node) | mapping(node)):
                api.endpoints.append(reader.endpoint(path, item))
            else:
                api.leave_out(path, "it has no GET")
        except LeftOut as reason:
            api.leave_out(f"GET {path}", reason)
        except RecursionError:
            api.leave_out(f"GET {path}", "its schema is nested too deeply")
    return api


class _Reader:
    def __init__(
        self, top: dict[str, Any], url: str, base_url: str | None, variables: Variables
    ) -> None:
        self.schemas = Schemas(top)
        self._top, self._url, self._base_url, self._variables = top, url, base_url, variables
        declared = mapping(top.get("components")).get("securitySchemes")
        self._schemes = mapping(declared or top.get("securityDefinitions"))

    def endpoint(self, path: str, item: dict[str, Any]) -> Endpoint:
        get = mapping(item["get"])
        server = self._server(get.get("servers") or item.get("servers"))
        path, _, query = path.partition("#")[0].partition("?")
        auth = self._auth(get.get("security", self._top.get("security")), server)
        endpoint = Endpoint(server, path, text(get.get("summary")), auth, Shape(self.schemas))
        self._add_response(endpoint, get)
        declared = [*sequence(item.get("parameters")), *sequence(get.get("parameters"))]
        resolved = map(self.schemas.resolve, declared)
        by_place = {(text(one.get("in")), text(one.get("name"))): one for one in resolved}
        for name, value in urls.params_of(f"?{query}"):
            by_place.setdefault(("query", name), {"required": True, "default": value})
        for (place, name), parameter in by_place.items():
            self._add_parameter(endpoint, place, name, parameter)
        return endpoint

    def _server(self, own: Any) -> str:
        """Empty if the document doesn't show it."""
        if self._base_url and not own:
            return self._base_url
        top = self._top
        if "swagger" in top:
            schemes, host = list(map(text, sequence(top.get("schemes")))), text(top.get("host"))
            plain = "http" in schemes if schemes else self._url.startswith("http:")
            scheme = "http" if plain and "https" not in schemes else "https"
            path = "/" + text(top.get("basePath")).lstrip("/")
            link = f"{scheme}://{host}{path}" if host else path
        else:
            server = mapping(next(iter(sequence(own or top.get("servers"))), None))
            values = mapping(server.get("variables"))
            link = PATH_PARAMETER.sub(
                lambda found: text(mapping(values.get(found[1])).get("default")) or found[0],
                text(server.get("url")) or "/",
            )
        url = urls.resolve(self._base_url or self._url, link).partition("?")[0].rstrip("/")
        return url if re.match("https?://[^/]", url) and "{" not in link else ""

    def _add_response(self, endpoint: Endpoint, get: dict[str, Any]) -> None:
        responses = mapping(get.get("responses"))
        codes = [*sorted(code for code in responses if code.startswith("2")), "default"]
        if codes[0] == "204":
            raise LeftOut("its response is empty")
        response = self.schemas.resolve(responses.get(codes[0]))
        endpoint.has_link_header = "link" in map(str.lower, mapping(response.get("headers")))
        content = mapping(response.get("content"))
        if "swagger" in self._top:
            types = sequence(get.get("produces", self._top.get("produces")))
            examples = mapping(response.get("examples"))
            content = {
                one: {"schema": response.get("schema"), "example": examples.get(one)}
                for one in map(text, types or ["application/json"])
            }
        usable = ("application/json", "json", r"\*/\*", "csv", r"[/+]xml")
        media = next((one for kind in usable for one in content if re.search(kind, one)), "")
        if content and not media:
            raise LeftOut("its response isn't JSON, CSV or XML")
        if not re.search(r"json(?!l)|\*", media) or "ndjson" in media:
            # A schema doesn't show the columns that these formats give.
            endpoint.response = Shape(self.schemas, "array" if re.search("csv|json", media) else "")
            return
        if "+json" in media:
            endpoint.headers["Accept"] = media
        body = mapping(content[media])
        named = self.schemas.resolve(next(iter(mapping(body.get("examples")).values()), None))
        example = body.get("example") or named.get("value")
        shown = {"example": example} if isinstance(example, dict | list) else {}
        endpoint.response = self.schemas.shape({"allOf": [body.get("schema")], **shown})

    def _add_parameter(
        self, endpoint: Endpoint, place: str, name: str, node: dict[str, Any]
    ) -> None:
        schema = node | self.schemas.resolve(node.get("schema"))
        required, choices = is_true(node.get("required")), sequence(schema.get("enum"))
        value = text(schema.get("const", schema.get("default")))
        value = value or (text(choices[0]) if len(choices) == 1 else "")
        # Any other example would be a filter, and the table would lack rows.
        value = value or (text(schema.get("example")) if "version" in name.lower() else "")
        auth = endpoint.auth
        sent = [*OWN_HEADERS, "accept", *auth.fields.get("headers", ())]
        sent += [*auth.fields.get("query_params", ()), "authorization" if auth.fields else ""]
        sent += [auth.fields.get("header_name", ""), auth.fields.get("api_key_param", "")]
        if place == "path":
            endpoint.path_values |= {name: value} if value else {}
        elif name.lower() in map(str.lower, sent):
            return
        elif required and (place == "cookie" or holds_credential(name, value or "a1b2c3d4")):
            auth.api_key(place, name, name)
        elif place == "query":
            is_number = self.schemas.shape(schema).kind in ("integer", "number")
            fixed = value if required and value else None
            parameter = Parameter(name, fixed, required, is_number, text(schema.get("maximum")))
            parameter.starts_at_zero = value == text(schema.get("minimum", "0")) == "0"
            parameter.has_choices = bool(fixed and choices[1:])
            endpoint.query.append(parameter)
        elif required and place == "header" and value:
            endpoint.headers[name] = value
        elif required:
            raise LeftOut(f"it needs a value for the {place} parameter {name}")

    def _auth(self, security: Any, server: str) -> Auth:
        auth = Auth(self._variables, server)
        choices = [
            {name: self.schemas.resolve(self._schemes.get(name)) for name in mapping(choice)}
            for choice in sequence(security)
        ]
        if not (choices and all(choices)):
            if any(choices):
                auth.to_do.append("Auth is optional and isn't set. With it, more rows may show.")
            return auth
        ranks = [max(map(_rank, choice.values())) for choice in choices]
        if min(ranks) == len(_SCHEMES):
            auth.to_do.append("Set the auth fields: the document's scheme isn't a known one.")
            return auth
        best = ranks.index(min(ranks))
        # Keys come last, since they can go beside another scheme.
        for name, scheme in sorted(choices[best].items(), key=lambda one: "in" in one[1]):
            kind = _SCHEMES[_rank(scheme)]
            if kind in ("apikey", "cookie"):
                header, prefix = text(scheme.get("name")), ""
                if header.lower() == "authorization":
                    prefix = "".join(_PREFIX.findall(text(scheme.get("description")))[:1])
                auth.api_key(text(scheme.get("in")), header, name, prefix)
            elif kind == "basic":
                auth.use("basic", "PASSWORD", name)
                auth.require("username", "")
            elif kind == "client":
                token_url = urls.resolve(f"{server}/", _token_url(scheme))
                scope = " ".join(map(text, sequence(security[best][name])))
                auth.server = token_url
                auth.use("oauth2", "CLIENT_SECRET", name, token_url=token_url, scope=scope)
                auth.server = server
                auth.require("client_id", "")
            else:
                auth.use("bearer", "TOKEN", name)
        return auth


def _rank(scheme: dict[str, Any]) -> int:
    kind = text(scheme.get("scheme" if scheme.get("type") == "http" else "type")).lower()
    kind = "client" if _token_url(scheme) else "cookie" if scheme.get("in") == "cookie" else kind
    return _SCHEMES.index(kind) if kind in _SCHEMES else len(_SCHEMES)


def _token_url(scheme: dict[str, Any]) -> str:
    """That of the client credentials grant."""
    flow = mapping(mapping(scheme.get("flows")).get("clientCredentials"))
    return text((scheme if scheme.get("flow") == "application" else flow).get("tokenUrl"))
