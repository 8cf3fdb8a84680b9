"""Finds how an API pages, by trying conventions against its first page."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rest_connector.config import Settings
from rest_connector.detect.paging import (
    CONVENTIONS,
    NUMBER_PARAMS,
    SIZE_NAMES,
    TOKEN_PARAMS,
    URL_KEYS,
    Fact,
    names_page,
    whole_number,
)
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.paths.xml_path import local_name
from rest_connector.read.discovery.prober import (
    Interrupted,
    OutOfRequests,
    Prober,
    ProbeResult,
    Sample,
)
from rest_connector.read.discovery.proof import Proof, prove, prove_with_fixes
from rest_connector.templates import json_template
from rest_connector.urls import params_of

PagingChanges = dict[str, Any]

_GOOD_SIZE = 100
_POSITION_FIELDS = (
    "next_link_path", "page_param", "first_page", "cursor_path", "cursor_param", "has_more_path",
    "total_path",
)  # fmt: skip


def unpaged(settings: Settings, *, keep_size: bool = False) -> Settings:
    """The settings for one response, with no position sent."""
    keep_size = keep_size and bool(settings.paging.size_param)
    sizes = () if keep_size else ("size_param", "page_size", "page_in")
    return settings.replace(pagination="none", **dict.fromkeys((*_POSITION_FIELDS, *sizes)))


def find_better(prober: Prober, proof: Proof) -> ProbeResult | None:
    """Looks for settings that fix the proof's fault, or that reach pages which it didn't."""
    probe, fault = proof.probe, proof.fault
    settings = probe.settings
    if fault and fault.fix and (fixed := prove_with_fixes(prober, settings.replace(**fault.fix))):
        return fixed
    if fault and fault.harmless:
        return None
    if fault is None:
        if probe.has_next_page:
            is_auto = settings.paging.pagination == "auto"
            return _with_named_link(prober, probe) if is_auto else None
        signs = probe.pages[0].signs
        if probe.pages[0].shows_all or not (probe.rows or signs.link or signs.token):
            return None
    plain = prober.try_settings(unpaged(settings, keep_size=probe.has_page))
    if not (pages := plain.pages or probe.pages):
        return None
    # pagination="none" switches this field off.
    kept = {"check_total": settings.given.get("check_total")}
    if plain.pages and pages[0].shows_all:
        return prove_with_fixes(prober, unpaged(plain.settings).replace(pagination="auto", **kept))
    tried = [probe.paginator.param] if probe.paginator.numbered else []
    found = Search(prober, plain.settings, pages[0], tried).run(kept)
    # The search's proofs are short, so they miss a fault that comes after the second page.
    is_late = probe.error is not None and len(probe.filled) > 1
    if found and is_late and prove(prober, found.settings, to_the_end=True).fault:
        return None
    return found


def _with_named_link(prober: Prober, probe: ProbeResult) -> ProbeResult | None:
    """Settings that name the link which pagination="auto" followed."""
    if (response := probe.pages[0]).has_fixed_link:
        with contextlib.suppress(OutOfRequests):
            named = prove(prober, probe.settings.replace(**response.link_fields))
            if named.fault is None and named.probe.rows == probe.rows:
                return named.probe
    return None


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
        self.in_body, self._signs = in_body, first.signs
        self.fields: PagingChanges = {"page_in": "body"} if in_body else {}
        self._facts = [fact for fact in self._signs.facts if fact.near]
        self._body = str(endpoint.body) if in_body else ""
        in_query = [name for name, _ in endpoint.query_params]
        body = "{}" if endpoint.body is None else endpoint.body
        self._sent = list(_body_paths(body, request_format)) if in_body else in_query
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
        sent = [*self._variables("after"), *self._sent_like(TOKEN_PARAMS)]
        return self._params("cursor", [*sent, *known[:2], bare or "cursor", own], known)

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


class Search:
    """`base` sends no position, and `first` is its response. `tried` are the user's parameters."""

    def __init__(self, prober: Prober, base: Settings, first: Sample, tried: list[str]) -> None:
        self._prober, self._base, self._first, self._tried = prober, base, first, tried
        endpoint, format = base.endpoint, base.sending.request_format
        places = ["query"]
        if endpoint.method == "POST" and endpoint.body is None:
            places += ["body"] * (format == "json")
        elif endpoint.method == "POST" and format in ("json", "xml", "form"):
            places.insert(0, "body")
        self._places = {place: Candidates(first, base, place == "body") for place in places}

    def run(self, kept: PagingChanges) -> ProbeResult | None:
        """The probe of the first convention that, with the `kept` fields, has no fault."""
        for fields in self._candidates():
            try:
                probe = prove_with_fixes(self._prober, self._base.replace(**fields, **kept))
            except ConfigError:
                continue
            if probe and self._is_convincing(probe):
                with contextlib.suppress(OutOfRequests, Interrupted):
                    return self._with_larger_pages(probe)
                return probe
        return None

    def _is_convincing(self, probe: ProbeResult) -> bool:
        if probe.filled and self._first.count:
            went_back = probe.settings.paging.first_page == 0 and len(probe.filled) > 1
            starts = probe.filled[: 2 if went_back else 1]
            if all(self._first.shift(page) != 0 for page in starts):
                return False
        if len(probe.filled) > (1 if self._first.count else 0):
            return True
        # The parameter is obeyed, and leads to an empty page.
        return probe.ended and probe.has_next_page and not self._first.shows_more

    def _candidates(self) -> Iterator[PagingChanges]:
        signs = self._first.signs
        flag = self._first.path_of(signs.flag) if signs.flag else None
        if signs.link:
            yield {"pagination": "auto"}
        # A cursor is the plainest hint. Then come names that are hinted at, and then usual ones.
        is_numbered = any(place.is_numbered for place in self._places.values())
        by_key = self._first.key and not is_numbered
        hinted = [self._keysets, self._numbers] if by_key else [self._numbers, self._keysets]
        rounds = [(self._cursors, False), (self._cursors, True)]
        rounds += [(kind, False) for kind in hinted]
        rounds += [(self._numbers, True), (self._keysets, True)]
        for kind, thorough in rounds:
            for place in self._places.values():
                for fields in kind(place, thorough):
                    yield fields | {"has_more_path": flag} | place.fields

    def _cursors(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        for token in place.tokens():
            path, number = self._first.path_of(token), whole_number(token.value)
            for name in self._names(place.cursor_params(token), token.value, place, thorough):
                # An offset or a key that is sent as a page number would skip rows.
                if number is None or number <= 2 or not names_page(name) or names_page(path):
                    yield {"pagination": "cursor", "cursor_path": path, "cursor_param": name}

    def _keysets(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        first = self._first
        column = first.key or (first.shows_more and first.leading_key)
        if not column or place.tokens():
            return
        key = first.records[0][column]
        for name in self._names(place.keyset_params(), key, place, thorough):
            fields = {"pagination": "keyset", "cursor_path": column, "cursor_param": name}
            # After the first key must come the second row: a mere filter gives another order.
            after = self._page(fields, place, {"cursor": encode(key).decode()})
            if after and (first.count == 1 or first.shift(after) == 1):
                yield fields

    def _numbers(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        params = place.number_params()
        likely = list(dict.fromkeys([*self._tried, *params.likely]))
        for name in self._names(params._replace(likely=likely), 2, place, thorough):
            if self._first.count:
                yield from self._numbered_by(name, place, is_likely=not thorough)

    def _numbered_by(
        self, name: str, place: Candidates, *, is_likely: bool
    ) -> Iterator[PagingChanges]:
        """Sends small numbers, and sees by how many rows the response moves."""
        first = self._first
        by_offset = {"pagination": "offset", "page_param": name}
        by_page = {"pagination": "page", "page_param": name}
        at_start = self._prober.run(self._base.replace(**by_offset, **place.fields), 0)
        start_at = at_start.start.get("offset", 0)

        def ask(step: int) -> Sample | None:
            return self._page(by_offset, place, {"offset": start_at + step})

        def worth_another(two: Sample | None) -> bool:
            """Nothing at 2 may also mean that there are only the pages 0 and 1."""
            return is_likely and names_page(name) if two is None else is_likely or two.count > 0

        two = ask(2)
        shift = first.shift(two) if two else None
        if shift == 2:
            yield by_offset
        elif shift == 1 and not place.in_body:
            yield by_offset | {"query_params": self._with_param(name, start_at + 1)}
        elif shift == 0:
            # An offset may be rounded down to a whole page.
            is_echoed = any(fact.name == folded(name) for fact in first.signs.facts)
            if is_echoed and not names_page(name):
                yield by_offset
        elif shift is None and ((is_likely and first.shows_more) or worth_another(two)):
            one = ask(1)
            if start_at and names_page(name) and not (one and one.count):
                yield by_page
            elif one is None or not one.count:
                # An offset may be refused unless it is a whole page.
                if is_likely and two is None and not names_page(name):
                    yield by_offset
            elif first.shift(one) == 1:
                yield by_offset
            elif start_at or first.shift(one) == 0:
                yield by_page
            elif not first.shared(one):
                yield by_page | {"first_page": 0}

    def _names(
        self, params: Params, value: Any, place: Candidates, thorough: bool
    ) -> Iterator[str]:
        if not thorough:
            yield from params.likely
        elif not place.in_body and isinstance(value, str | int):
            yield from self._effective_names(params.others, value, params.few)
        elif self._first.shows_more:
            yield from params.others[:3]

    def _effective_names(
        self, names: list[str], value: Any, few: int, surely: bool = False
    ) -> Iterator[str]:
        """The names that may change the response, found by halving. `surely`: one of them does."""
        if len(names) > 1 and not surely:
            page = self._prober.page(self._base, params=dict.fromkeys(names, value))
            if page and self._first.shift(page) == 0:
                return
            if page is None or not page.count:
                # The server refuses unknown names, or filters by them, so each costs a request.
                is_worth_it = self._first.shows_more or self._first.signs.token
                yield from names[: 6 if is_worth_it else few]
                return
        if len(names) <= 2:
            yield from names
            return
        half, found = len(names) // 2, False
        for name in self._effective_names(names[:half], value, few):
            found = True
            yield name
        yield from self._effective_names(names[half:], value, few, surely=not found)

    def _with_larger_pages(self, probe: ProbeResult) -> ProbeResult:
        """Fewer requests for the same rows, if the server lets a size be asked for."""
        settings, first = probe.settings, probe.filled[0] if probe.filled else self._first
        paging = settings.paging
        is_small = probe.ended or (first.total or _GOOD_SIZE + 1) <= _GOOD_SIZE
        if is_small or paging.size_param or first.count >= _GOOD_SIZE:
            return probe
        for name in self._places[paging.page_in].size_params(probe.paginator.param):
            sized = settings.replace(size_param=name, page_size=_GOOD_SIZE)
            page = self._prober.page(sized)
            if page and first.count < page.count <= _GOOD_SIZE and page.shift(first) == 0:
                proof = prove(self._prober, sized.replace(page_size=page.count))
                return proof.probe if not proof.fault and len(proof.probe.filled) > 1 else probe
        return probe

    def _page(self, fields: PagingChanges, place: Candidates, at: PagingChanges) -> Sample | None:
        return self._prober.page(self._base.replace(**fields, **place.fields), at=at)

    def _with_param(self, name: str, value: int) -> Any:
        params = self._base.plain().get("query_params", {})
        if isinstance(params, dict):
            return params | {name: str(value)}
        return [*(p for p in params if p != name and p[0] != name), [name, str(value)]]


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
