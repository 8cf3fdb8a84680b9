"""Finds how an API pages, by trying conventions against its first page."""

import contextlib
from collections.abc import Iterator
from typing import Any

from rest_connector.config import Settings
from rest_connector.detect.conventions import names_page
from rest_connector.detect.facts import Fact, whole_number
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.read.discovery.cache import OutOfRequests
from rest_connector.read.discovery.candidates import Candidates, PagingChanges, Params
from rest_connector.read.discovery.prober import Interrupted, Prober, ProbeResult, Sample
from rest_connector.read.discovery.proof import Proof, prove, prove_with_fixes


class _Step(int):
    """A number that is sent as a position, and isn't a key or a token."""


_SMALL_STEP = _Step(2)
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
    if prober.has_placeholder(settings):
        # The user has said where the position goes, so only its start can be wrong.
        may_count_from_one = fault and probe.start == {"offset": 0}
        return (
            prove_with_fixes(prober, settings.replace(first_page=1)) if may_count_from_one else None
        )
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
    found = None
    if pages[0].signs.link:
        found = prove_with_fixes(prober, plain.settings.replace(pagination="auto", **kept))
    if not (found and found.has_next_page):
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


class _RowsDiffer(Exception):
    """The same request gave other rows, so the probes so far prove nothing."""

    def __init__(self, again: Sample) -> None:
        self.again = again


class _StaleFailure(Exception):
    """A probe's 500 may have been a passing failure, so the search starts again."""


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
        # The probes' pages that had rows which the first page lacks.
        self.other_pages: list[Sample] = []
        # The server gave the first page a second time, so other rows mean something.
        self._is_steady = False
        self._refused = 0
        # The page parameters that gave no rows for page 1.
        self._empty_at_one: list[str] = []
        self._larger_budget: int | None = None

    def run(
        self,
        kept: PagingChanges,
        *,
        cursors_only: bool = False,
        budget_after_other_rows: int | None = None,
    ) -> ProbeResult | None:
        """The probe of the first convention that, with the `kept` fields, has no fault."""
        self._larger_budget = budget_after_other_rows
        try:
            return self._first_proved(kept, cursors_only)
        except _RowsDiffer as differ:
            self.other_pages.clear()
            if (stable := self._first.without_changes(differ.again)) is None:
                return None
        # The responses so far are cached, so they are judged again at no cost.
        self._first, self._prober.volatile, self._is_steady = stable, stable.volatile, True
        probe = self._first_proved(kept, cursors_only)
        if probe and probe.start == {"page": 1}:
            # The read's own check of page 0 compares whole rows, and would take these for new.
            probe.settings = probe.settings.replace(first_page=1)
        return probe

    def _first_proved(self, kept: PagingChanges, cursors_only: bool) -> ProbeResult | None:
        try:
            return self._try_each(kept, cursors_only)
        except _StaleFailure:
            self._refused = 0
            return self._first_proved(kept, cursors_only)

    def _try_each(self, kept: PagingChanges, cursors_only: bool) -> ProbeResult | None:
        for fields in self._candidates(cursors_only):
            try:
                probe = prove_with_fixes(self._prober, self._base.replace(**fields | kept))
            except ConfigError:
                continue
            if probe and self._is_convincing(probe):
                with contextlib.suppress(OutOfRequests, Interrupted):
                    return self._with_larger_pages(probe)
                return probe
        return None

    def saw_rows_out_of_reach(self) -> bool:
        """Whether a probe gave rows that a change in the data doesn't explain."""
        if not self.other_pages or (now := self._prober.page(self._base, repeat=2)) is None:
            return False
        is_same_list = now.goes_on_with(self._first)
        return is_same_list and any(p.has_rows_beyond(self._first, now) for p in self.other_pages)

    def _is_convincing(self, probe: ProbeResult) -> bool:
        first = self._first
        if first.count:
            went_back = probe.settings.paging.first_page == 0 and len(probe.filled) > 1
            starts = probe.filled[: 2 if went_back else 1]
            if not any(page.goes_on_with(first) for page in starts):
                return False
            probe.starts_with_first_page = first.shift(starts[0]) == 0
        if len(probe.filled) > (1 if first.count else 0):
            # A cursor's first request is the first page's own, so it shows nothing about that.
            if probe.settings.paging.pagination == "cursor":
                self._check_steady()
            return True
        # The parameter is obeyed, and leads to an empty page.
        return probe.ended and probe.has_next_page and not first.shows_more

    def _check_steady(self) -> None:
        if self._first.count and not self._is_steady:
            again = self._prober.page(self._base, repeat=1)
            if again and not (again.shared(self._first) or again.shift(self._first) == 0):
                raise _RowsDiffer(again)
            self._is_steady = True

    def _ask(self, settings: Settings, **where: Any) -> Sample | None:
        """One page. Notes whether it is the first page again, or has other rows."""
        page = self._prober.page(settings, **where)
        if page and page.count and self._first.shift(page) == 0:
            self._prober.cache.note_ignored_parameter()
        if self._prober.cache.forget_passing_failures():
            raise _StaleFailure
        self._refused += not (page and page.count)
        if page and page.has_rows_beyond(self._first):
            self.other_pages.append(page)
            if self._larger_budget is not None:
                self._prober.cache.budget = self._larger_budget
            is_unsure = self._larger_budget is not None or not self._first.key
            if is_unsure and not page.shared(self._first):
                self._check_steady()
        elif page and page.count:
            self._is_steady = True
        return page

    def _candidates(self, cursors_only: bool) -> Iterator[PagingChanges]:
        signs = self._first.signs
        flag = self._first.path_of(signs.flag) if signs.flag else None
        # A cursor is the plainest hint. Then come names that are hinted at, and then usual ones.
        is_numbered = any(place.is_numbered for place in self._places.values())
        by_key = self._first.key and not is_numbered
        hinted = [self._keysets, self._numbers] if by_key else [self._numbers, self._keysets]
        rounds = [(self._cursors, False), (self._cursors, True)]
        if not cursors_only:
            rounds += [(kind, False) for kind in (*hinted, self._only_page_zero)]
            rounds += [(self._numbers, True), (self._keysets, True), (self._whole_steps, True)]
        for kind, thorough in rounds:
            for place in self._places.values():
                for fields in kind(place, thorough):
                    yield fields | {"has_more_path": flag} | place.fields

    def _cursors(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        for token in place.tokens():
            path, number = self._first.path_of(token), whole_number(token.value)
            for name in self._cursor_names(token, place, thorough):
                # An offset or a key that is sent as a page number would skip rows.
                if number is None or number <= 2 or not names_page(name) or names_page(path):
                    fields = {"pagination": "cursor", "cursor_path": path, "cursor_param": name}
                    self._page(fields, place, {"cursor": encode(token.value).decode()})
                    yield fields

    def _cursor_names(self, token: Fact, place: Candidates, thorough: bool) -> Iterator[str]:
        yield from self._names(place.cursor_params(token), token.value, place, thorough)
        # A number is more likely a page or an offset, and the requests are kept for those.
        is_place = isinstance(token.value, str | int) and not (
            0 < (whole_number(token.value) or 0) <= self._first.count + 1
        )
        if thorough and is_place and not (place.in_body or self._refused or self._first.shows_all):
            yield from self._names(place.plain_cursor_params(token), token.value, place, thorough)

    def _keysets(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        first = self._first
        column = first.key or (first.shows_more and first.leading_key)
        if not column or place.tokens():
            return
        key = first.keys[column][0]
        groups = place.keyset_params(column)
        # The second key also moves a parameter that means "from", which shows that more exists.
        second = first.keys[column][min(1, first.count - 1)]
        for name in (n for params in groups for n in self._names(params, second, place, thorough)):
            fields = {"pagination": "keyset", "cursor_path": column, "cursor_param": name}
            # After the first key must come the second row: a mere filter gives another order.
            after = self._page(fields, place, {"cursor": encode(key).decode()})
            if after and (first.count == 1 or first.shift(after) == 1):
                yield fields

    def _numbers(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        params = place.number_params()
        likely = list(dict.fromkeys([*self._tried, *params.likely]))
        for name in self._names(params._replace(likely=likely), _SMALL_STEP, place, thorough):
            if self._first.count:
                yield from self._numbered_by(name, place, is_likely=not thorough)

    def _only_page_zero(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        """For a list that fills page 0 exactly, since another parent's may be longer."""
        # A server that isn't known to ignore names may give no rows for any that it doesn't know.
        if self._is_steady and self._empty_at_one and not self._first.shows_more:
            yield {"pagination": "page", "page_param": self._empty_at_one[0], "first_page": 0}

    def _whole_steps(self, place: Candidates, thorough: bool) -> Iterator[PagingChanges]:
        """For a server that rounds an offset down to a whole page, and so ignores a small one."""
        if place.in_body or not self._first.count or self._refuses_all:
            return
        names = place.offset_params()
        page = self._ask(self._base, params=dict.fromkeys(names, self._first.count))
        if page and page.has_rows_beyond(self._first):
            yield from ({"pagination": "offset", "page_param": name} for name in names[:3])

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
        if self._refuses_all and not (names_page(name) or first.shows_more or (two and two.count)):
            return
        shift = first.shift(two) if two else None
        if shift and shift > max(2, first.count // 2):
            # Rows that were added since have pushed the first page's end into the second.
            shift = None
        if shift == 2:
            yield by_offset
        elif shift == 1:
            # A row that was added since the first page would look the same.
            zero = ask(0)
            if zero and two and zero.shift(two) == 2:
                yield by_offset
            elif not place.in_body:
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
                elif one and names_page(name) and not first.has_field(name):
                    self._empty_at_one.append(name)
            elif first.shift(one) == 1 or (two and one.shift(two) == 1 < one.count):
                yield by_offset
            elif start_at or one.goes_on_with(first):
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
            page = None
            if not self._refuses_all:
                page = self._ask(self._base, params=dict.fromkeys(names, value))
            if page and self._first.shift(page) == 0:
                return
            if page is None or not page.count:
                yield from self._one_by_one(names, few)
                return
            if isinstance(value, _Step) and (narrowed := self._names_for_move(names, page)):
                names = narrowed
        if len(names) <= 2:
            yield from names
            return
        half, found = len(names) // 2, False
        for name in self._effective_names(names[:half], value, few):
            found = True
            yield name
        yield from self._effective_names(names[half:], value, few, surely=not found)

    def _one_by_one(self, names: list[str], few: int) -> list[str]:
        """For a server that refuses unknown names, or filters by them: each costs a request."""
        # Such a server often takes a column's name with an operator.
        names = sorted(names, key=lambda name: not name.endswith(("__gt", "__lt")))
        if self._first.shows_more or self._first.signs.token:
            return names[:6]
        # Two requests are left for the kind of paging that is tried next.
        spare = self._prober.cache.requests_left - 2
        return names[: max(1, min(few, spare))]

    @property
    def _refuses_all(self) -> bool:
        return self._refused > 2 and not (self._is_steady or self.other_pages)

    def _names_for_move(self, names: list[str], moved: Sample) -> list[str]:
        """Those of the names that could, with the value 2, have given this page."""
        first = self._first
        if (shift := first.shift(moved)) not in (1, 2) or first.count < 3:
            return [name for name in names if names_page(name) or first.count < 3]
        # Each offset gets a step of its own, so that one response tells which was obeyed.
        offsets = [name for name in names if not names_page(name)]
        steps = {name: 1 + at % (first.count - 1) for at, name in enumerate(offsets)}
        page = self._ask(self._base, params={n: step + 2 - shift for n, step in steps.items()})
        return [name for name, step in steps.items() if page and first.shift(page) == step]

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
        return self._ask(self._base.replace(**fields, **place.fields), at=at)

    def _with_param(self, name: str, value: int) -> Any:
        params = self._base.plain().get("query_params", {})
        if isinstance(params, dict):
            return params | {name: str(value)}
        return [*(p for p in params if p != name and p[0] != name), [name, str(value)]]
