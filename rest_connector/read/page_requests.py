"""The request for each position of one run of pages."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from rest_connector import urls
from rest_connector.config import Settings
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import RESERVED, Endpoint
from rest_connector.params import Pairs, override_params
from rest_connector.paths.json_path import lookup
from rest_connector.read.paginators import Numbered, Paginator
from rest_connector.read.state import Position
from rest_connector.secrets.redact import names_credential
from rest_connector.templates.bodies import CONTENT_TYPES, json_template, render_body
from rest_connector.templates.placeholders import names_in
from rest_connector.urls import add_params, params_of


class RequestTemplate:
    """What all the requests of a read share. `mark` fills {{mark}}."""

    def __init__(
        self, settings: Settings, client: Session, paginator: Paginator, params: Any, mark: Any
    ) -> None:
        address = settings.endpoint
        if address.method not in ("GET", "POST"):
            raise ConfigError(
                f'A {address.method} connection can\'t read. Use replace(method="GET").'
            )
        if "rows" in names_in(address.body):
            raise ConfigError("This connection can't read: its body is an envelope for {{rows}}.")
        try:
            address = replace(
                address, query_params=override_params(address.query_params, params or ())
            )
        except ValueError as problem:
            raise ConfigError(f"params {problem}.") from None
        self.endpoint = Endpoint(address, settings.parsing.response_format, client.secret)
        self.paginator = paginator
        # A size among the parameters beats the default of page_size.
        self.keeps_own_size = "page_size" not in settings.given
        self.request_format = settings.sending.request_format
        label = next((v for name, v in address.headers if name.lower() == "content-type"), "json")
        if "request_format" not in settings.given and "json" not in label:
            # A query in a language of its own, or XML or a form, as the user labelled it.
            self.request_format = (
                "xml" if "xml" in label else "form" if "x-www-form" in label else "text"
            )
        self.redactor = client.redactor
        self.redactor.add_named(address.query_params)
        self.fixed = {} if mark is None else {"mark": mark}
        named = self.endpoint.columns + names_in(address.body)
        # The columns that for_each has to give.
        self.columns = [n for n in dict.fromkeys(named) if n not in (*RESERVED, *self.fixed)]

    def is_credential(self, name: str, value: str | None) -> bool:
        return names_credential(name) or self.redactor.holds_secret(value or "")

    def storable(self, position: Position | None) -> Position | None:
        """Without the credentials that a link echoes; they are added again when it is followed."""
        if position is None or "link" not in position:
            return position
        own = {
            name
            for name, value in self.endpoint.address.query_params
            if self.is_credential(name, value)
        }
        link = urls.drop_params(
            position["link"],
            lambda name, value: name in own or self.redactor.holds_secret(value or ""),
        )
        return {"link": link}


class PageRequests:
    """For one row of for_each, or for a read without it. `parent` may be a whole URL."""

    def __init__(self, source: RequestTemplate, parent: Mapping[str, Any] | str) -> None:
        self._source = source
        endpoint = source.endpoint
        row = {**source.fixed, **({} if isinstance(parent, str) else parent)}
        self._values = endpoint.values(row)
        self._params = endpoint.params(row)
        self._location = endpoint.location(row)
        if isinstance(parent, str):
            self._go_to(parent)
        self._has_body = (
            endpoint.address.body is not None or source.paginator.paging.page_in == "body"
        )
        content_type = CONTENT_TYPES.get(source.request_format, "") if self._has_body else ""
        self._headers = endpoint.headers(row, {"Content-Type": content_type})

    @property
    def given(self) -> dict[str, Any]:
        """The paging parameter as the user set it, if they did."""
        paginator, body = self._source.paginator, self._source.endpoint.address.body
        if paginator.paging.page_in == "query":
            return dict(self._params)
        if isinstance(paginator, Numbered) and self._source.request_format == "json":
            return {paginator.param: lookup(json_template(body), paginator.param)}
        return {}

    def at(self, position: Position) -> HttpRequest:
        source = self._source
        address = source.endpoint.address
        paging = source.paginator.parameters({} if "link" in position else position)
        in_body = source.paginator.paging.page_in == "body"
        if "link" in position:
            url = completed_link(
                position["link"], self._location, self._params, source.is_credential
            )
        else:
            spelled = {name: _in_query(value) for name, value in paging.items()}
            if source.keeps_own_size and source.paginator.paging.size_param in dict(self._params):
                del spelled[str(source.paginator.paging.size_param)]
            params = override_params(self._params, {} if in_body else spelled)
            if "resumptionToken" in spelled:
                # OAI-PMH refuses any argument but the verb beside its token.
                kept = ("verb", "resumptionToken")
                params = tuple(p for p in params if p[0] in kept or source.is_credential(*p))
            url = urls.add_params(self._location, params)
        body = None
        if self._has_body:
            body = render_body(
                address.body, source.request_format, self._values, paging if in_body else None
            )
        return HttpRequest(address.method, url, self._headers, body)

    def _go_to(self, address: str) -> None:
        base_url = self._source.endpoint.address.base_url
        url = urls.resolve(base_url.rstrip("/") + "/", address)
        if urls.origin(url) != urls.origin(base_url):
            raise ConfigError("Its URL isn't on the server of base_url.")
        self._location = url.partition("?")[0]
        self._params = override_params(
            self._params, [n if v is None else (n, v) for n, v in urls.params_of(url)]
        )


def _in_query(value: Any) -> Any:
    return encode(value).decode() if isinstance(value, dict | list) else value


_POSITION_OR_SIZE = re.compile(
    r"(page|result)?(offset|skip|top|limit|size|start|from|number|num|no|index|after|before)|"
    r"p|page|perpage|count|rows|take|first|(since|after|max)id|resultrecordcount|"
    r"start(at|index|row|position|record|ingafter)|max(results|items|keys|records)"
)
_TOKEN_NAME = re.compile(r".*(token|cursor|marker)|continu.*|pageinfo|scroll(id)?")
_PLACE_NAME = re.compile(r"(page)?(after|before|next|marker|offset|page|bookmark)")
_OPAQUE_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}")


def completed_link(
    link: str, first_url: str, params: Pairs, is_credential: Callable[[str, str | None], bool]
) -> str:
    """The link as given, plus the parameters that it lacks and that can't disturb it."""
    own = params_of(link)
    present = {name for name, _ in own}
    given = {name for name, _ in params}
    moved = urlsplit(link).path.rstrip("/") != urlsplit(first_url).path.rstrip("/")
    opaque = moved or any(_is_token(name, value or "") for name, value in own if name not in given)
    return add_params(
        link,
        (
            (name, value)
            for name, value in params
            if name not in present
            and (is_credential(name, value) or not (opaque or _is_position(name, value or "")))
        ),
    )


def _is_position(name: str, value: str) -> bool:
    """`from=20` is one; `from=2030-01-01` and `size=XL` are filters, and so is a Unix time."""
    if _POSITION_OR_SIZE.fullmatch(folded(name)) and value.isdecimal():
        return len(value) < 8 or folded(name).endswith(("id", "offset", "skip"))
    is_named_so = _TOKEN_NAME.fullmatch(folded(name)) or re.search("after|before", folded(name))
    return bool(is_named_so) and _is_token(name, value)


def _is_token(name: str, value: str) -> bool:
    """A token carries the whole query, and servers refuse or misread parameters beside it."""
    if _TOKEN_NAME.fullmatch(folded(name)):
        return True
    if _PLACE_NAME.fullmatch(folded(name)):
        return not re.fullmatch(r"[-+\d.:TZ ]*", value)
    return _OPAQUE_VALUE.fullmatch(value) is not None and not re.match(r"\d{4}-\d\d-", value)
