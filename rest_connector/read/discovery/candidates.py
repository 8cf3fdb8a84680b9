"""The parameters that a first page makes worth trying, and in which order."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rest_connector.config import Settings
from rest_connector.detect.conventions import CONVENTIONS, NUMBER_PARAMS, TOKEN_PARAMS
from rest_connector.detect.facts import Fact, whole_number
from rest_connector.detect.key_meanings import SIZE_NAMES, URL_KEYS, key_words
from rest_connector.detect.vocabulary import folded, words
from rest_connector.params import parse_params
from rest_connector.paths.json_path import lookup
from rest_connector.paths.xml_path import local_name
from rest_connector.read.discovery.prober import Sample
from rest_connector.read.window_bounds import PLACEHOLDERS
from rest_connector.templates import json_template, names_in
from rest_connector.urls import params_of

PagingChanges = dict[str, Any]

_POSITION_NAME = re.compile("page|offset|skip|start|index|position|^from$|^first")
_COUNT_WORDS = words("total count size pages last prev previous next per has time timestamp")
_POSITION_WORDS = (
    ("page",), ("offset",), ("skip",), ("start",), ("page", "number"), ("page", "index"),
    ("page", "no"), ("page", "num"), ("current", "page"), ("start", "index"), ("start", "row"),
    ("start", "position"), ("first", "result"), ("skip", "count"), ("page", "nr"), ("pg",),
)  # fmt: skip
_TOKEN_WORDS = (("cursor",), ("page", "token"), ("next", "token"), ("continuation", "token"))
_PLAIN_TOKEN_PARAMS = (
    "next", "from", "since", "until", "before", "c", "continuation", "position", "pos", "bookmark",
    "resume", "scroll", "last", "seek", "skip", "t",
)  # fmt: skip


class Params(NamedTuple):
    """`likely` ones are tried one by one, and `others` several to a request.

    If a server refuses unknown names and shows no sign of more, only a `few` others are tried.
    """

    likely: list[str]
    others: list[str]
    few: int


class Candidates:
    """The parameters that are worth trying. `in_body` gives them as paths into the body."""

    def __init__(self, first: Sample, base: Settings, in_body: bool) -> None:
        endpoint, request_format = base.endpoint, base.sending.request_format
        self.in_body, self._signs, self._first = in_body, first.signs, first
        self.fields: PagingChanges = {"page_in": "body"} if in_body else {}
        self._facts = [fact for fact in self._signs.facts if fact.near]
        self._body = str(endpoint.body) if in_body else ""
        in_query = [name for name, _ in (*endpoint.query_params, *params_of(first.url))]
        body = "{}" if endpoint.body is None else endpoint.body
        self._sent = list(_body_paths(body, request_format)) if in_body else in_query
        # Such as from={{mark}}. Another value there would read another window.
        query = [*endpoint.query_params, *params_of(endpoint.resource_path or "")]
        values = _body_values(body, request_format) if in_body else query
        self._bounds = {n for n, v in values if not set(PLACEHOLDERS).isdisjoint(names_in(v))}
        # The place of a mark_path's token may take the next page's too.
        is_mark = self._signs.token and self._signs.token.value == first.mark
        self._token_places = sorted(self._bounds) if is_mark else []
        self._bounds -= set(self._token_places)
        # A link that can't be followed, say to another server, still shows how the API pages.
        link, sent = self._signs.link, params_of(first.url)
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
            return [token] * self.in_body + inside[:2]
        found = {fact.keys: fact for fact in (token, *opaque) if fact and fact != self._signs.link}
        return list(found.values())[:2]

    def cursor_params(self, token: Fact) -> Params:
        own = _param_name(token)
        own = own.lower().removeprefix("x-").replace("-", "_") if token.header else own
        bare = re.sub(r"^next[_-]?", "", own, flags=re.I)
        bare = bare[:1].lower() + bare[1:] if own[0].islower() else bare
        known = [c.param for c in CONVENTIONS if c.kind == "cursor" and token.name in c.signs]
        sent = [*self._variables("after"), *self._token_places, *self._sent_like(TOKEN_PARAMS)]
        # `next_marker` may go back as `marker`, as itself, or as `start_marker`.
        stem = re.sub(r"^(last|end)[_-]?(?=.)", "", bare, flags=re.I) or "cursor"
        derived = [stem, *(self._styled(word, stem) for word in ("start", "page", "next", "after"))]
        derived += [self._styled(*parts) for parts in _TOKEN_WORDS]
        likely = [*sent, bare or "cursor", own, *known[:2]]
        return self._params("cursor", likely, [*known, *derived])

    def plain_cursor_params(self, token: Fact) -> Params:
        """Short names that say little, for when all of `cursor_params` have failed."""
        tried = self.cursor_params(token)
        taken = {*tried.likely, *tried.others, *self._sent, *self._bounds}
        return Params([], [name for name in _PLAIN_TOKEN_PARAMS if name not in taken], 0)

    def keyset_params(self, column: str) -> list[Params]:
        """In groups, since one request can't ask for rows both before and after a key."""
        after = [self._styled("after", column), f"{column}_gt", f"{column}__gt"]
        groups = [self._params("keyset", self._hinted("keyset"), after, last=True)]
        keys = self._first.keys[column]
        if len(set(map(type, keys))) == 1 and keys[0] > keys[-1]:
            before = [self._styled("before", column), f"before_{column}", "before", f"max_{column}"]
            before += [f"{column}__lt", f"{column}_lt", "ending_before", "older_than", "until"]
            taken = {*self._sent, *self._bounds}
            names = [name for name in dict.fromkeys(before) if name not in taken]
            groups.insert(0, Params([], names, 1))
        return groups

    def number_params(self) -> Params:
        echoed = [_param_name(f) for f in self._facts if f.name in NUMBER_PARAMS and not f.header]
        linked = [name for name in self._linked if folded(name) not in SIZE_NAMES]
        sent = [*self._variables("offset|skip|page"), *self._sent_like(NUMBER_PARAMS)]
        likely = [*sent, *linked, *self._hinted("number"), *echoed]
        # A 0 or a 1 beside the records may be the position, under the parameter's own name.
        places = [f for f in self._facts if not f.header and str(f.value) in ("0", "1")]
        named = [_param_name(f) for f in places if _POSITION_NAME.search(f.name)]
        named = [name for name in named if _COUNT_WORDS.isdisjoint(key_words(name))]
        styled = [self._styled(*parts) for parts in _POSITION_WORDS]
        return self._params("number", [*likely, *named[:2], "page", "offset"], styled, last=True)

    def offset_params(self) -> list[str]:
        """Those whose names can mean nothing else."""
        params = self.number_params()
        return [n for n in (*params.likely, *params.others) if re.search("offset|skip", n, re.I)]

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
        sent = (path for path in self._sent if path not in self._bounds)
        return [path for path in sent if folded(re.split("[./]", path)[-1]) in usual]

    def _styled(self, *parts: str) -> str:
        """A name in the case style of the response's own keys."""
        keys = [_param_name(fact) for fact in self._facts if not fact.header]
        keys += record if isinstance(record := self._first.first_record, dict) else ()
        capitalised = "".join(word[:1].upper() + word[1:] for word in parts)
        if sum(key[:1].isupper() for key in keys) * 2 > len(keys):
            return capitalised
        humps = sum(re.search("[a-z][A-Z]", key) is not None for key in keys)
        if humps > sum("_" in key.strip("_") for key in keys):
            return capitalised[:1].lower() + capitalised[1:]
        return "_".join(parts)

    def _params(
        self, kind: str, likely: list[str], derived: list[str], *, last: bool = False
    ) -> Params:
        """The `derived` names come before the usual ones, or with `last` after them."""
        likely = [name for name in dict.fromkeys(likely) if name not in self._bounds]
        usual = [c.param for c in CONVENTIONS if c.kind == kind]
        usual = [*usual, *derived] if last else [*derived, *usual]
        # A parameter that the user set for another purpose, such as from=2024-01-01, is left alone.
        taken = {*likely, *self._sent, *self._bounds}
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


def _body_values(body: Any, request_format: str) -> Iterator[tuple[str, Any]]:
    """Each value under every name by which a paging parameter could replace it."""
    if request_format == "xml":
        leaf = r"<(?:[\w.-]+:)?([\w.-]+)[^<>]*>((?:[^<]|<!\[CDATA\[.*?\]\]>)*)</"
        for name, text in re.findall(leaf, body or "", re.S):
            yield from ((name, text), (f".//{name}", text))
    elif request_format == "json":
        document = json_template(body)
        yield from ((path, lookup(document, path)) for path in _json_paths(document, ""))
    elif request_format == "form":
        yield from parse_params(body)


def _json_paths(node: Any, prefix: str) -> Iterator[str]:
    for name, value in node.items() if isinstance(node, dict) else ():
        if isinstance(value, dict):
            yield from _json_paths(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"
