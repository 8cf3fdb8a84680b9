"""Finds how an API pages, by trying conventions against its first page."""

import contextlib
from collections.abc import Iterator
from typing import Any

from rest_connector.config import Settings
from rest_connector.detect.paging import whole_number
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.read.discovery.candidates import Candidates, Params
from rest_connector.read.discovery.prober import Interrupted, OutOfRequests, Prober, ProbeResult
from rest_connector.read.discovery.proof import position_param, prove, prove_mending
from rest_connector.read.discovery.sample import Sample

Fields = dict[str, Any]

_GOOD_SIZE = 100


class Search:
    """`base` sends no position, and `first` is its response. `tried` are the user's parameters."""

    def __init__(self, bench: Prober, base: Settings, first: Sample, tried: list[str]) -> None:
        self._bench, self._base, self._first, self._tried = bench, base, first, tried
        address, format = base.endpoint, base.sending.request_format
        places = ["query"]
        if address.method == "POST" and address.body is None:
            places += ["body"] * (format == "json")
        elif address.method == "POST" and format in ("json", "xml", "form"):
            places.insert(0, "body")
        self._hints = {
            place: Candidates(first, address, format, place == "body") for place in places
        }

    def run(self, kept: Fields) -> ProbeResult | None:
        """The trial of the first convention that, with the `kept` fields, stands the proof."""
        for fields in self._candidates():
            try:
                trial = prove_mending(self._bench, self._base.replace(**fields, **kept))
            except ConfigError:
                continue
            if trial and self._is_convincing(trial):
                with contextlib.suppress(OutOfRequests, Interrupted):
                    return self._with_larger_pages(trial)
                return trial
        return None

    def _is_convincing(self, trial: ProbeResult) -> bool:
        if trial.filled and self._first.count:
            went_back = trial.settings.paging.first_page == 0 and len(trial.filled) > 1
            starts = trial.filled[: 2 if went_back else 1]
            if all(self._first.shift(page) != 0 for page in starts):
                return False
        if len(trial.filled) > (1 if self._first.count else 0):
            return True
        # The parameter is obeyed, and leads to an empty page.
        return trial.ended and trial.went_on and not self._first.shows_more

    def _candidates(self) -> Iterator[Fields]:
        signs = self._first.seen.signs
        flag = signs.flag.path(self._first.seen.page.format) if signs.flag else None
        if signs.link:
            yield {"pagination": "auto"}
        # A cursor is the plainest hint. Then come names that are hinted at, and then usual ones.
        is_numbered = any(hints.is_numbered for hints in self._hints.values())
        by_key = self._first.key and not is_numbered
        hinted = [self._keysets, self._numbers] if by_key else [self._numbers, self._keysets]
        rounds = [
            (self._cursors, False),
            (self._cursors, True),
            *((kind, False) for kind in hinted),
            (self._numbers, True),
            (self._keysets, True),
        ]
        for kind, thorough in rounds:
            for place, hints in self._hints.items():
                for fields in kind(hints, place, thorough):
                    yield fields | {"has_more_path": flag} | self._placed(place)

    def _cursors(self, hints: Candidates, place: str, thorough: bool) -> Iterator[Fields]:
        for token in hints.tokens():
            path, number = token.path(self._first.seen.page.format), whole_number(token.value)
            for name in self._names(hints.cursor_params(token), token.value, place, thorough):
                # Taken for a page's number, an offset or a key would leap over rows.
                if number is None or number <= 2 or not _names_page(name) or _names_page(path):
                    yield {"pagination": "cursor", "cursor_path": path, "cursor_param": name}

    def _keysets(self, hints: Candidates, place: str, thorough: bool) -> Iterator[Fields]:
        first = self._first
        column = first.key or (first.shows_more and first.leading_key)
        if not column or hints.tokens():
            return
        key = first.records[0][column]
        for name in self._names(hints.keyset_params(), key, place, thorough):
            fields = {"pagination": "keyset", "cursor_path": column, "cursor_param": name}
            # After the first key must come the second row: a mere filter gives another order.
            after = self._page(fields, place, {"cursor": encode(key).decode()})
            if after and (first.count == 1 or first.shift(after) == 1):
                yield fields

    def _numbers(self, hints: Candidates, place: str, thorough: bool) -> Iterator[Fields]:
        params = hints.number_params()
        likely = list(dict.fromkeys([*self._tried, *params.likely]))
        for name in self._names(params._replace(likely=likely), 2, place, thorough):
            if self._first.count:
                yield from self._numbered_by(name, place, is_likely=not thorough)

    def _numbered_by(self, name: str, place: str, *, is_likely: bool) -> Iterator[Fields]:
        """Sends small numbers, and sees by how many rows the response moves."""
        first = self._first
        by_offset = {"pagination": "offset", "page_param": name}
        by_page = {"pagination": "page", "page_param": name}
        start = self._bench.run(self._base.replace(**by_offset, **self._placed(place)), 0).start
        start_at = start.get("offset", 0)

        def ask(step: int) -> Sample | None:
            return self._page(by_offset, place, {"offset": start_at + step})

        def worth_another(two: Sample | None) -> bool:
            """Nothing at 2 may also mean that there are only the pages 0 and 1."""
            return is_likely and _names_page(name) if two is None else is_likely or two.count > 0

        two = ask(2)
        shift = first.shift(two) if two else None
        if shift == 2:
            yield by_offset
        elif shift == 1 and place == "query":
            yield by_offset | {"query_params": self._with_param(name, start_at + 1)}
        elif shift == 0:
            # An offset may be rounded down to a whole page.
            is_echoed = any(fact.name == folded(name) for fact in first.seen.signs.facts)
            if is_echoed and not _names_page(name):
                yield by_offset
        elif shift is None and ((is_likely and first.shows_more) or worth_another(two)):
            one = ask(1)
            if start_at and _names_page(name) and not (one and one.count):
                yield by_page
            elif one is None or not one.count:
                # An offset may be refused unless it is a whole page.
                yield from (
                    [by_offset] if is_likely and two is None and not _names_page(name) else []
                )
            elif first.shift(one) == 1:
                yield by_offset
            elif start_at or first.shift(one) == 0:
                yield by_page
            elif not first.shared(one):
                yield by_page | {"first_page": 0}

    def _names(self, params: Params, value: Any, place: str, thorough: bool) -> Iterator[str]:
        if not thorough:
            yield from params.likely
        elif place == "query" and isinstance(value, str | int):
            yield from self._heeded(params.others, value, params.few)
        elif self._first.shows_more:
            yield from params.others[:3]

    def _heeded(
        self, names: list[str], value: Any, few: int, surely: bool = False
    ) -> Iterator[str]:
        """The names that may change the response, found by halving. `surely`: one of them does."""
        if len(names) > 1 and not surely:
            page = self._bench.page(self._base, params=dict.fromkeys(names, value))
            if page and self._first.shift(page) == 0:
                return
            if page is None or not page.count:
                # The server refuses unknown names, or filters by them, so each costs a request.
                is_worth_it = self._first.shows_more or self._first.seen.signs.token
                yield from names[: 6 if is_worth_it else few]
                return
        if len(names) <= 2:
            yield from names
            return
        half, found = len(names) // 2, False
        for name in self._heeded(names[:half], value, few):
            found = True
            yield name
        yield from self._heeded(names[half:], value, few, surely=not found)

    def _with_larger_pages(self, trial: ProbeResult) -> ProbeResult:
        """Fewer requests for the same rows, if the server lets a size be asked for."""
        settings, first = trial.settings, trial.filled[0] if trial.filled else self._first
        paging = settings.paging
        is_small = trial.ended or (first.total or _GOOD_SIZE + 1) <= _GOOD_SIZE
        if is_small or paging.size_param or first.count >= _GOOD_SIZE:
            return trial
        for name in self._hints[paging.page_in].size_params(position_param(settings)):
            sized = settings.replace(size_param=name, page_size=_GOOD_SIZE)
            page = self._bench.page(sized)
            if page and first.count < page.count <= _GOOD_SIZE and page.shift(first) == 0:
                proof = prove(self._bench, sized.replace(page_size=page.count))
                return proof.trial if not proof.fault and len(proof.trial.filled) > 1 else trial
        return trial

    def _page(self, fields: Fields, place: str, at: Fields) -> Sample | None:
        return self._bench.page(self._base.replace(**fields, **self._placed(place)), at=at)

    def _with_param(self, name: str, value: int) -> Any:
        params = self._base.plain().get("query_params", {})
        if isinstance(params, dict):
            return params | {name: str(value)}
        return [*(p for p in params if p != name and p[0] != name), [name, str(value)]]

    @staticmethod
    def _placed(place: str) -> Fields:
        return {"page_in": "body"} if place == "body" else {}


def _names_page(name: str) -> bool:
    return folded(name) == "p" or ("page" in folded(name) and "offset" not in folded(name))
