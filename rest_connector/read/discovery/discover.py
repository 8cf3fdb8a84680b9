"""The search that pagination="auto" runs after a first response, for a read and for a test."""

import contextlib
from dataclasses import dataclass

from rest_connector.config import Settings
from rest_connector.detect.facts import whole_number
from rest_connector.errors import IncompleteReadError
from rest_connector.messages import counted
from rest_connector.read.discovery.cache import OutOfRequests
from rest_connector.read.discovery.first_page import Reason, filled_size
from rest_connector.read.discovery.prober import Prober, ProbeResult, Sample
from rest_connector.read.discovery.search import Search, unpaged

_MOST_FOR_A_FULL_PAGE = 6
# The user's own choices, which a convention doesn't replace.
_KEPT = ("check_total", "total_path", "has_more_path")
_HINT = (
    "Set `pagination` as the API's documentation says. "
    'For one response alone, set `pagination="none"`.'
)


@dataclass(frozen=True)
class Finding:
    """`probe` is that of the proved settings. `error` says that more rows exist, out of reach.

    `is_all`: the next page was asked for, and had no new rows.
    """

    probe: ProbeResult | None = None
    error: IncompleteReadError | None = None
    is_all: bool = False


def discover(prober: Prober, settings: Settings, reason: Reason) -> Finding:
    """The first response is in the prober's cache. Raises `Interrupted` in an outage."""
    base = unpaged(settings, keep_size=True)
    try:
        first = prober.page(base)
    except OutOfRequests:
        first = None
    if first is None:
        return Finding()
    search = Search(prober, base, first, [])
    kept = {name: settings.given[name] for name in _KEPT if name in settings.given}
    if reason is Reason.LOOKS_FULL:
        return _search_after_full_page(prober, search, base, first, kept)
    with contextlib.suppress(OutOfRequests):
        if probe := search.run(kept, cursors_only=reason is Reason.SPARE_TOKEN):
            return Finding(_with_confirmed_total(probe))
    return Finding(is_all=reason is Reason.SPARE_TOKEN and not search.other_pages)


def _with_confirmed_total(probe: ProbeResult) -> ProbeResult:
    """A total that a short last page met is no guess, and spares each run its empty page."""
    first, last = probe.pages[0], probe.pages[-1]
    is_met = first.total == last.total == probe.rows and 0 < last.count < first.count
    total, settings = first.signs.total, probe.settings
    if is_met and total and probe.paginator.numbered and not settings.paging.total_path:
        path = first.path_of(total)
        if whole_number(first.get(path)) == total.value:
            probe.settings = settings.replace(total_path=path)
    return probe


def _search_after_full_page(
    prober: Prober, search: Search, base: Settings, first: Sample, kept: dict[str, object]
) -> Finding:
    cache, size = prober.cache, filled_size(first)
    whole, probe = cache.budget, None
    # Requests are kept back for the two checks at the end.
    cache.budget = min(whole, cache.spent + _MOST_FOR_A_FULL_PAGE) - bool(size)
    with contextlib.suppress(OutOfRequests):
        probe = search.run(kept, budget_after_other_rows=whole - 1 - bool(size))
    cache.budget = whole
    if probe:
        return Finding(probe)
    full = f"The response has {counted(first.count, 'row')}"
    with contextlib.suppress(OutOfRequests):
        if size and (longer := _one_more(prober, base, size.param, size.rows + 1)) > size.rows:
            detail = f"{full}, as {size.param} asked, and {size.param}={longer} gives more."
            hint = f"Ask for a larger size, or pass `limit` for a sample. {_HINT}"
            return Finding(error=IncompleteReadError(detail, hint=hint, kind="more_remains"))
        if search.saw_rows_out_of_reach():
            detail = f"{full}. A probe gave others, and no usual paging leads through them all."
            return Finding(error=IncompleteReadError(detail, hint=_HINT, kind="more_remains"))
    return Finding()


def _one_more(prober: Prober, base: Settings, param: str, rows: int) -> int:
    """`rows` if at least so many come when they are asked for, else 0."""
    if param == base.paging.size_param and "page_size" in base.given:
        page = prober.page(base.replace(page_size=rows))
    else:
        page = prober.page(base, params={param: rows})
    return rows if page and page.count >= rows else 0
