"""The request for each position of one run of pages."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from rest_connector import urls
from rest_connector.config import Settings
from rest_connector.detect.conventions import is_position, is_token
from rest_connector.errors import ConfigError, ParseError, marked
from rest_connector.exact_json import encode
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import RESERVED, Endpoint
from rest_connector.params import Pairs, format_value, override_params, parse_field, parse_headers
from rest_connector.paths import header_name
from rest_connector.paths.json_path import lookup
from rest_connector.read.mark_path import MarkPath, Token
from rest_connector.read.paginators import own_url, paginator_for
from rest_connector.read.positions import url_at, without_cursor, without_cursor_in_path
from rest_connector.read.state import PageResponse, Position, is_no_cursor
from rest_connector.read.window_bounds import Window
from rest_connector.secrets.format_1 import names_credential
from rest_connector.templates import CONTENT_TYPES, json_template, names_in, render_body


class RequestTemplate:
    """What all the requests of a read share. `mark` fills {{mark}}, or is a `Window`.

    `placeholder` takes the position, in place of the paginator's parameter.
    """

    def __init__(
        self,
        settings: Settings,
        session: Session,
        params: Any,
        mark: Any,
        placeholder: str | None = None,
    ) -> None:
        fields = settings.endpoint
        if fields.method not in ("GET", "POST"):
            hint = 'Use replace(method="GET").'
            raise ConfigError(f"A {fields.method} connection can't read.", hint=hint)
        if "rows" in names_in(fields.body):
            raise ConfigError("This connection can't read: its body is an envelope for {{rows}}.")
        try:
            query = override_params(fields.query_params, params or ())
        except ValueError as problem:
            raise ConfigError(f"params {problem}.") from None
        fields = replace(fields, query_params=query)
        self.endpoint = Endpoint(
            fields, settings.parsing.response_format, session.secret, session.own_params
        )
        self.result_url = settings.result_url
        self.fields, self.paginator = fields, paginator_for(settings)
        # A size that the user put in the parameters overrides the default page_size.
        self.keeps_own_size = "page_size" not in settings.given
        self.request_format = settings.sending.request_format
        label = next((v for name, v in fields.headers if name.lower() == "content-type"), "json")
        if "request_format" not in settings.given and "json" not in label:
            # The Content-Type says whether the body is XML, a form or a query language.
            self.request_format = (
                "xml" if "xml" in label else "form" if "x-www-form" in label else "text"
            )
        self.redactor = session.redactor
        self.redactor.add_named(fields.query_params)
        self.fixed: Mapping[str, Any] = {} if mark is None else {"mark": mark}
        self.start_link = mark.text if isinstance(mark, Token) and mark.is_link else None
        if self.start_link:
            self.fixed = {"mark": Token("")}
        if isinstance(mark, Window):
            self.fixed = mark.values
        named = self.endpoint.columns + names_in(fields.body)
        # The columns that for_each has to give.
        self.columns = [
            n for n in dict.fromkeys(named) if n not in (*RESERVED, *self.fixed, placeholder)
        ]
        self.placeholder = placeholder
        self.pages_in_body = settings.paging.page_in == "body"
        self.has_body = fields.body is not None or self.pages_in_body

    def endpoint_at(self, position: Position) -> Endpoint:
        """The first request has no cursor, and a path can't hold an empty one."""
        if self.placeholder != "cursor" or position not in ({}, {"cursor": '""'}):
            return self.endpoint
        endpoint = copy.copy(self.endpoint)
        if position:
            endpoint.fields = without_cursor_in_path(self.fields)
        else:
            endpoint.fields = without_cursor(self.fields, self.request_format)
        return endpoint

    def is_credential(self, name: str, value: str | None) -> bool:
        return names_credential(name) or self.redactor.holds_secret(value or "")

    def storable(self, position: Position | None) -> Position | None:
        """Without the credentials that a link echoes; they are added again when it is followed."""
        if position is None or "link" not in position:
            return position
        own = {name for name, value in self.fields.query_params if self.is_credential(name, value)}
        holds_secret = self.redactor.holds_secret
        link = urls.drop_params(position["link"], lambda n, v: n in own or holds_secret(v or ""))
        return {"link": link}


class PageRequests:
    """For one row of for_each, or for a read without it. `parent` may be a whole URL."""

    def __init__(self, template: RequestTemplate, parent: Mapping[str, Any] | str) -> None:
        self._template, self._parent = template, parent
        if template.placeholder:
            self.start = template.paginator.start({})
        else:
            self._filled = _FilledRequest(template, template.endpoint, parent, {})
            self.start = template.paginator.start(self._filled.given_params())
        self._first = self._build(self.start.position)

    def at(self, position: Position) -> HttpRequest:
        return self._first if position == self.start.position else self._build(position)

    def mark_in(self, response: PageResponse, where: MarkPath) -> list[Any] | None:
        """The response's token or link, fit to be stored, and whether it is a number."""
        template, value = self._template, response.mark
        if is_no_cursor(value):
            return None
        text = "" if isinstance(value, dict | list | bool) else format_value(value).strip()
        if not text or not text.isprintable():
            raise ParseError(f"{where.path} holds no token or link.", hint="Check `mark_path`.")
        if where.is_link(text):
            url = own_url(template.fields.base_url, response.url, text, "The link at mark_path")
            text = (template.storable({"link": url}) or {})["link"]
        elif not where.takes_token:
            raise ParseError(
                f"{where.path} holds a token, which needs a place in the request.",
                hint="Set `incremental_param`, or put {{mark}} in a parameter or the body.",
            )
        if template.redactor.holds_secret(text):
            raise ParseError(
                f"{where.path} holds a credential, which can't be stored.",
                hint="Check `mark_path`.",
            )
        return [text, not isinstance(value, str)]

    def _build(self, position: Position) -> HttpRequest:
        template, link = self._template, position.get("link")
        paging = template.paginator.parameters({} if link else position)
        if not template.placeholder:
            return self._filled.request(paging, link)
        value = {template.placeholder: paging.pop(template.paginator.param, "")}
        filled = _FilledRequest(template, template.endpoint_at(position), self._parent, value)
        return filled.request(paging, None)


class _FilledRequest:
    """A request with its placeholders filled, which lacks only the paging parameters."""

    def __init__(
        self,
        template: RequestTemplate,
        endpoint: Endpoint,
        parent: Mapping[str, Any] | str,
        position: Mapping[str, Any],
    ) -> None:
        self._template, self._body = template, endpoint.fields.body
        own = {**template.fixed, **({} if isinstance(parent, str) else parent)}
        row = own | _as_text(position)
        self._values = endpoint.values(
            own | dict(position) if template.request_format == "json" else row
        )
        self._params = endpoint.params(row)
        self._location = endpoint.location(row)
        self._result_url = template.result_url and url_at(template.result_url, _as_text(position))
        if self._result_url:
            self._take_url(self._result_url)
        elif isinstance(parent, str):
            self._use_url(parent)
        if link := template.start_link:
            # Paging adds its parameters to the link, as it does to the URL of a job's result.
            link = own_url(template.fields.base_url, link, link, "The stored link")
            self._result_url, self._params = self._complete(link), ()
            self._take_url(self._result_url)
        content_type = CONTENT_TYPES.get(template.request_format, "") if template.has_body else ""
        self._headers = endpoint.headers(row, {"Content-Type": content_type})

    def given_params(self) -> dict[str, Any]:
        """The user's own parameters, in the place where the position goes."""
        paginator, body = self._template.paginator, self._template.fields.body
        if header := header_name(paginator.param):
            by_name = {name.lower(): text for name, text in self._headers.items()}
            return {paginator.param: by_name.get(header.lower())}
        if not self._template.pages_in_body:
            return dict(self._params)
        if paginator.numbered and self._template.request_format == "json":
            return {paginator.param: lookup(json_template(body), paginator.param)}
        return {}

    def request(self, paging: dict[str, Any], link: str | None) -> HttpRequest:
        template, headers = self._template, self._headers_with(paging)
        paging = {name: value for name, value in paging.items() if header_name(name) is None}
        in_body = paging if template.pages_in_body else None
        url = self._complete(link) if link else urls.add_params(self._location, self._query(paging))
        if self._result_url and not link:
            url = _as_written(self._result_url, url)
        body = None
        if template.has_body:
            body = render_body(self._body, template.request_format, self._values, in_body)
        return HttpRequest(template.fields.method, url, headers, body)

    def _headers_with(self, paging: dict[str, Any]) -> dict[str, str]:
        """A parameter named as `header:Range` replaces that header."""
        named = {header_name(n): v for n, v in paging.items() if header_name(n) is not None}
        if not named:
            return self._headers
        added = parse_field("The paging header", parse_headers, _as_text(named))
        return dict({pair[0].lower(): pair for pair in (*self._headers.items(), *added)}.values())

    def _query(self, paging: dict[str, Any]) -> Pairs:
        template = self._template
        added = _as_text(paging)
        size_param = template.paginator.paging.size_param or ""
        if template.keeps_own_size and size_param in dict(self._params):
            added.pop(size_param, None)
        params = override_params(self._params, {} if template.pages_in_body else added)
        if "resumptionToken" not in added:
            return params
        # OAI-PMH refuses any argument but the verb beside its token.
        kept = ("verb", "resumptionToken")
        return tuple(p for p in params if p[0] in kept or template.is_credential(*p))

    def _use_url(self, given: str) -> None:
        base_url = self._template.fields.base_url
        url = urls.resolve(base_url.rstrip("/") + "/", given)
        if urls.origin(url) != urls.origin(base_url):
            raise ConfigError(marked("Its URL isn't on the server of `base_url`."))
        self._take_url(url)

    def _take_url(self, url: str) -> None:
        self._location = url.partition("?")[0]
        own = [name if value is None else (name, value) for name, value in urls.params_of(url)]
        self._params = override_params(self._params, own)

    def _complete(self, link: str) -> str:
        """The link as given, plus the parameters that it lacks and that can't disturb it."""
        own, given = urls.params_of(link), dict(self._params)
        moved = urlsplit(link).path.rstrip("/") != urlsplit(self._location).path.rstrip("/")
        opaque = moved or any(is_token(n, value or "") for n, value in own if n not in given)

        def fits(name: str, value: str | None) -> bool:
            may_disturb = opaque or is_position(name, value or "")
            return self._template.is_credential(name, value) or not may_disturb

        present = dict(own)
        return urls.add_params(link, [p for p in self._params if p[0] not in present and fits(*p)])


def _as_text(values: Mapping[Any, Any]) -> dict[str, Any]:
    """A cursor may be a list or an object, which is JSON wherever only text can stand."""
    return {n: encode(v).decode() if isinstance(v, dict | list) else v for n, v in values.items()}


def _as_written(given: str, built: str) -> str:
    """A signature may cover a URL's very bytes, so its parameters keep their order and escapes."""
    own, wanted = urls.params_of(given), urls.params_of(built)
    kept = given if set(own) <= set(wanted) else urls.drop_params(given, lambda *p: p not in wanted)
    return urls.add_params(kept, [pair for pair in wanted if pair not in own])
