"""The URL and headers of a request, from the endpoint fields and one row's values."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

from rest_connector import urls
from rest_connector.config import EndpointFields
from rest_connector.params import Pairs
from rest_connector.templates import (
    Values,
    fill,
    fill_except_env,
    fill_header,
    fill_path,
    names_in,
    secrets_in,
)
from rest_connector.version import VERSION

ACCEPT = {
    "auto": "application/json, application/xml;q=0.9, text/csv;q=0.9, */*;q=0.8",
    "json": "application/json",
    "xml": "application/xml, text/xml;q=0.9, */*;q=0.8",
    "csv": "text/csv, text/tab-separated-values;q=0.9, */*;q=0.8",
    "jsonl": "application/x-ndjson, application/jsonl, */*;q=0.8",
}
RESERVED = ("secret", "rows")


class Endpoint:
    """`secret` is called for each {{secret}} and {{env:NAME}} that stands somewhere.

    `own_params` are the connection's, where `fields` also has a call's. Only they read variables.
    """

    def __init__(
        self,
        fields: EndpointFields,
        response_format: str,
        secret: Callable[[str], str],
        own_params: Pairs | None = None,
    ) -> None:
        self.fields = fields
        self._accept = ACCEPT[response_format]
        outside_body = [fields.resource_path, fields.query_params, fields.headers]
        own = {text for _, text in (fields.query_params if own_params is None else own_params)}
        self._of_call = {text for _, text in fields.query_params} - own
        params = [text for _, text in fields.query_params if text in own]
        named = secrets_in([fields.resource_path, params, fields.headers, fields.body])
        named += ["secret"] if "secret" in names_in(fields.query_params) else []
        self._secret: dict[str, Any] = {name: secret(name) for name in dict.fromkeys(named)}
        # The columns that the path, parameters and headers take.
        self.columns = [name for name in names_in(outside_body) if name not in RESERVED]

    def values(self, row: Values) -> Values:
        """What placeholders can name: the row's columns, and the secrets."""
        return ChainMap(self._secret, row) if self._secret else row  # type: ignore[arg-type]

    def location(self, row: Values) -> str:
        """The URL without its query."""
        path = fill_path(self.fields.resource_path, self.values(row))
        return urls.join(self.fields.base_url, path)

    def params(self, row: Values) -> Pairs:
        values = self.values(row)
        return tuple(
            (name, text and (fill_except_env if text in self._of_call else fill)(text, values))
            for name, text in self.fields.query_params
        )

    def url(self, row: Values) -> str:
        return urls.add_params(self.location(row), self.params(row))

    def headers(self, row: Values, defaults: Mapping[str, str] | None = None) -> dict[str, str]:
        """The user's headers beat `defaults`, such as a Content-Type; an empty one isn't sent."""
        values = self.values(row)
        usual = {"Accept": self._accept, "User-Agent": f"rest-connector/{VERSION}"}
        own = [(name, fill_header(name, text, values)) for name, text in self.fields.headers]
        pairs = [*usual.items(), *(defaults or {}).items(), *own]
        return {name: text for name, text in {p[0].lower(): p for p in pairs}.values() if text}
