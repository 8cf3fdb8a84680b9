"""Which parameters are worth trying, by what the response and the request show."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rest_connector.config import EndpointFields
from rest_connector.detect.paging import URL_KEYS, Fact, whole_number
from rest_connector.detect.paging_conventions import (
    CONVENTIONS,
    NUMBER_PARAMS,
    SIZE_NAMES,
    TOKEN_PARAMS,
)
from rest_connector.detect.vocabulary import folded
from rest_connector.paths.xml_path import local_name
from rest_connector.read.discovery.sample import Sample
from rest_connector.templates import json_template
from rest_connector.urls import params_of


class Params(NamedTuple):
    """`likely` ones are tried one by one, and `others` several to a request.

    If a server refuses unknown names and shows no sign of more, only a `few` others are tried.
    """

    likely: list[str]
    others: list[str]
    few: int


class Candidates:
    """`in_body` gives the names as paths into the request's body."""

    def __init__(
        self, first: Sample, endpoint: EndpointFields, request_format: str, in_body: bool
    ) -> None:
        self._first, self._in_body = first, in_body
        self._signs = first.response.signs
        self._facts = [fact for fact in self._signs.facts if fact.near]
        self._body = str(endpoint.body) if in_body else ""
        in_query = [name for name, _ in endpoint.query_params]
        body = "{}" if endpoint.body is None else endpoint.body
        self._sent = list(_body_paths(body, request_format)) if in_body else in_query
        # A link that can't be followed, say to another server, still shows how the API pages.
        link, sent = self._signs.link, params_of(first.response.url)
        self._linked = [n for n, v in params_of(link.value if link else "") if (n, v) not in sent]

    def tokens(self) -> list[Fact]:
        """The fields that may hold the next cursor."""
        named = {sign for c in CONVENTIONS if c.kind == "cursor" for sign in c.signs}
        texts = (f for f in self._facts if f.name in named and isinstance(f.value, str))
        opaque = [f for f in texts if f.value.strip() and whole_number(f.value) is None]
        token = self._signs.token
        if token and isinstance(token.value, dict):
            # As {"next": {"after": ...}}. A body can also take the object whole.
            inside = [
                Fact(folded(name), value, (*token.keys, name))
                for name, value in token.value.items()
                if isinstance(value, str | int) and folded(name) not in URL_KEYS
            ]
            return [token] * self._in_body + inside[:2]
        found = {fact.keys: fact for fact in (token, *opaque) if fact and fact != self._signs.link}
        return list(found.values())[:2]

    def cursor_params(self, token: Fact) -> Params:
        own = local_name(str(token.keys[-1])).lstrip("@")
        own = own.lower().removeprefix("x-").replace("-", "_") if token.header else own
        bare = re.sub(r"^next[_-]?", "", own, flags=re.I)
        bare = bare[:1].lower() + bare[1:] if own[0].islower() else bare
        known = [c.param for c in CONVENTIONS if c.kind == "cursor" and token.name in c.signs]
        likely = [
            *self._variables("after"),
            *self._sent_like(TOKEN_PARAMS),
            *known[:2],
            bare or "cursor",
            own,
        ]
        return self._params("cursor", likely, known)

    def keyset_params(self) -> Params:
        return self._params("keyset", self._hinted("keyset"), [])

    def number_params(self) -> Params:
        echoed = [_param_name(f) for f in self._facts if f.name in NUMBER_PARAMS and not f.header]
        linked = [name for name in self._linked if folded(name) not in SIZE_NAMES]
        sent = [*self._variables("offset|skip|page"), *self._sent_like(NUMBER_PARAMS)]
        likely = [*sent, *linked, *self._hinted("number"), *echoed]
        return self._params("number", [*likely, "page", "offset"], [])

    @property
    def is_numbered(self) -> bool:
        return bool(self._hinted("number") or self._sent_like(NUMBER_PARAMS) or self._linked)

    def size_params(self, param: str) -> list[str]:
        """Nothing if the request already names a size."""
        if self._sent_like(SIZE_NAMES) or "." in param:
            return []
        echoed = [_param_name(f) for f in self._facts if f.name in SIZE_NAMES and not f.header]
        usual = [c.size_param for c in CONVENTIONS if c.param == param and c.size_param]
        return list(dict.fromkeys([*echoed, *usual[::-1]]))[:2]

    def _hinted(self, kind: str) -> list[str]:
        present = {fact.name for fact in self._facts}
        return [c.param for c in CONVENTIONS if c.kind == kind and c.signs & present]

    def _variables(self, argument: str) -> list[str]:
        """The variables that a GraphQL query passes to such an argument."""
        found = re.findall(rf"\b(?:{argument})\s*:\s*\$(\w+)", self._body)
        return [f"variables.{name}" for name in found]

    def _sent_like(self, usual: frozenset[str] | set[str]) -> list[str]:
        return [path for path in self._sent if folded(re.split("[./]", path)[-1]) in usual]

    def _params(self, kind: str, likely: list[str], next_best: list[str]) -> Params:
        likely = list(dict.fromkeys(likely))
        usual = [*next_best, *(c.param for c in CONVENTIONS if c.kind == kind)]
        # A parameter that the user set for another purpose, such as from=2024-01-01, is left alone.
        taken = {*likely, *self._sent}
        others = [name for name in dict.fromkeys(usual) if name not in taken]
        return Params(likely, others, 2 if kind == "number" else 3)


def _param_name(fact: Fact) -> str:
    return local_name(str(fact.keys[-1])).lstrip("@")


def _body_paths(body: Any, request_format: str) -> Iterator[str]:
    if request_format == "xml":
        leaves = re.findall(r"<(?:[\w.-]+:)?([\w.-]+)(?:\s*/>|[^<>]*>[^<>]*</)", body or "")
        yield from (f".//{name}" for name in leaves)
    elif request_format == "json":
        yield from _json_paths(json_template(body), "")


def _json_paths(node: Any, prefix: str) -> Iterator[str]:
    for name, value in node.items() if isinstance(node, dict) else ():
        if isinstance(value, dict):
            yield from _json_paths(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"
