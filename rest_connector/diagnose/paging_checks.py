"""The paging check: proves the settings, and looks for better ones where they fail."""

import contextlib
from typing import Any

from rest_connector.config import FIELDS, Settings
from rest_connector.config.secret_fields import masked_fields
from rest_connector.diagnose.checklist import Checklist, format_fields
from rest_connector.messages import counted, listed
from rest_connector.read.discovery.cache import OutOfRequests
from rest_connector.read.discovery.discover import Finding, discover
from rest_connector.read.discovery.first_page import reason_to_search
from rest_connector.read.discovery.prober import MOST_ROWS, Interrupted, Prober, ProbeResult
from rest_connector.read.discovery.proof import Fault, Proof, prove
from rest_connector.read.discovery.search import find_better
from rest_connector.secrets.redact import Redactor

_LOOK_IT_UP = "No usual convention works here. Set `pagination` as the API's documentation says."
_IF_IT_PAGES = "If the API pages, set `pagination` as it documents."


def check_paging(
    checks: Checklist, prober: Prober, settings: Settings, first: ProbeResult
) -> ProbeResult:
    """Gives the probe of the best settings. `first` is one that reached a page."""
    if first.cut or (first.ended and first.pages[0].page.streamed):
        rows = f"over {MOST_ROWS:,}" if first.cut else f"{first.rows:,}"
        said = f"The first response has {rows} rows, so no second one was asked for."
        checks.note_untested(said, "paging")
        return first
    if first.ended and first.is_single:
        checks.note("paging", "ok", "There is one response, and no sign of more.")
        return first
    if first.ended and first.may_be_a_job:
        said = "The result lay at another URL, as a job's does, so the POST wasn't repeated."
        checks.note("paging", "warning", said, _IF_IT_PAGES)
        return first
    try:
        finding = _as_a_read_finds(prober, settings, first)
        if finding.probe and not finding.probe.is_doubtful:
            return _note_found(checks, prober, settings, finding.probe, first)
        if finding.error:
            checks.fail("paging", finding.error, _LOOK_IT_UP)
            return first
        if finding.is_all:
            checks.note("paging", "ok", "The total is met, and the token leads to no new rows.")
            return first
        proof = prove(prober, settings.replace(max_pages=None), to_the_end=True)
    except Interrupted as interrupted:
        checks.fail("paging", interrupted.error, "Try again: a test doesn't retry.")
        return first
    except OutOfRequests:
        hint = (
            "If each request is redirected, set `base_url` and `resource_path` to where it leads."
        )
        checks.note("paging", "warning", "The proof would take too many requests.", hint)
        return first
    better, is_sure = None, True
    try:
        better = find_better(prober, proof)
    except (Interrupted, OutOfRequests):
        is_sure = False
    if better and not _can_be_suggested(prober, settings, better):
        detail = "The server counts rows from 1, and a read misses or repeats some."
        checks.note("paging", "failed", detail, _hint_for(settings, better))
        return first
    best = better or (proof.probe if proof.probe.filled else first)
    _note_result(checks, settings, proof, better, is_sure)
    if (start := max(best.start.values(), default=0)) > 1:
        said = f"A read starts at {best.paginator.param}={start}, after the first rows."
        checks.warn(
            "paging", said, "For all rows, leave that out of `first_page` and `query_params`."
        )
    return _check_max_pages(checks, settings, best, is_fixed=bool(better or proof.fault))


def _as_a_read_finds(prober: Prober, settings: Settings, first: ProbeResult) -> Finding:
    is_auto = settings.paging.pagination == first.settings.paging.pagination == "auto"
    if not is_auto or first.has_next_page:
        return Finding()
    reason = reason_to_search(settings, first.responses[0], first.pages[0])
    with contextlib.suppress(Interrupted):
        return discover(prober, settings, reason) if reason else Finding()
    return Finding()


def _note_found(
    checks: Checklist, prober: Prober, given: Settings, found: ProbeResult, first: ProbeResult
) -> ProbeResult:
    """A read finds this paging by itself, so the connection passes."""
    said = "All rows fit in one response today, and the server can page."
    said = _pages_seen(found) if len(found.filled) > 1 else said
    hint = f"{_hint_for(given, found)[:-1]}, to spare each read the search."
    checks.note("paging", "ok", said, hint)
    if not _can_be_suggested(prober, given, found):
        return first
    return _check_max_pages(checks, given, found, is_fixed=True)


def _pages_seen(probe: ProbeResult) -> str:
    counts = listed((f"{page.count:,}" for page in probe.filled), "and")
    by = "link" if probe.paginator.follows_links else probe.settings.paging.pagination
    total = probe.filled[0].total
    announced = f" The server announces {counted(total, 'row')}." if total else ""
    return f"By {by}: pages of {counts} rows, all different.{announced}"


def _note_result(
    checks: Checklist, settings: Settings, proof: Proof, better: ProbeResult | None, is_sure: bool
) -> None:
    probe, fault, paginator = proof.probe, proof.fault, proof.probe.paginator
    fix = _hint_for(settings, better) if better else ""
    if fault is None and better and not probe.has_next_page and better.rows > probe.rows:
        said = f"A read stops after {counted(probe.rows, 'row')}, but the server has more pages."
        fault = Fault(said, harmless=not paginator.paged)
    if fault is None and not paginator.paged and probe.pages[0].shows_more:
        fault = Fault("The response shows that more rows remain.", _LOOK_IT_UP, harmless=True)
    if fault:
        # A page_size that the user set and the server doesn't obey fails, though all rows come.
        disobeyed = "page_size" in fault.fix.keys() & settings.given.keys() and paginator.numbered
        # The read's own hint for remaining rows is to run this test.
        hint = fix or (fault.hint if fault.kind != "more_remains" else "") or _LOOK_IT_UP
        if not fix and paginator.numbered and fault.kind == "repeat":
            hint += ' If the API has no pages, set `pagination="none"`.'
        is_warning = fault.harmless and not disobeyed
        checks.note("paging", "warning" if is_warning else "failed", fault.detail, hint)
    elif len(probe.filled) > 1:
        checks.note("paging", "ok", _pages_seen(probe))
    elif better and not probe.has_next_page:
        said = "All rows fit in one response today, and the server can page."
        checks.note("paging", "ok", said, f"{fix[:-1]}, to keep reads complete as the rows grow.")
    elif probe.pages and probe.pages[0].shows_all:
        checks.note("paging", "ok", "The response says that it holds every row.")
    elif is_sure:
        checks.note("paging", "ok", "There is one page, and no sign of more.")
    else:
        said = "The response shows no sign of more rows, but not every convention could be tried."
        checks.note("paging", "warning", said, _IF_IT_PAGES)


def _check_max_pages(
    checks: Checklist, given: Settings, best: ProbeResult, *, is_fixed: bool
) -> ProbeResult:
    """Probes go without max_pages. Puts it back, or a larger one if the rows need that."""
    limit, filled = given.given.get("max_pages"), best.filled
    total = filled[0].total if len(filled) > 1 else None
    needed = max(len(filled), -(-total // filled[0].count) if total else 0)
    if needed > given.paging.max_pages:
        limit = max(2 * needed, FIELDS["max_pages"].default)
        detail = f"A read takes at least {needed:,} pages, and stops at {given.paging.max_pages:,}."
        fields = _paging_changes(given, best.settings) if is_fixed else {}
        fields["max_pages"] = limit
        checks.note("paging", "failed", detail, f"Set {format_fields(fields)}.")
    best.settings = best.settings.replace(max_pages=limit)
    return best


def _can_be_suggested(prober: Prober, given: Settings, better: ProbeResult) -> bool:
    """query_params can only be suggested whole, and may hold a credential."""
    settings, params = better.settings, better.settings.endpoint.query_params
    if params == given.endpoint.query_params:
        return True
    if settings.plain().get("query_params") != masked_fields(settings).get("query_params"):
        return False
    return not any(prober.session.redactor.holds_secret(value or "") for _, value in params)


def _hint_for(given: Settings, better: ProbeResult) -> str:
    steps = []
    if fields := _paging_changes(given, better.settings):
        steps.append(f"set {format_fields(fields)}")
    if better.settings.endpoint.query_params != given.endpoint.query_params:
        start = f"{better.paginator.param}={better.start['offset']}"
        steps.append(f"add {start} to `query_params`")
    sentence = ", and ".join(steps)
    return f"{sentence[:1].upper()}{sentence[1:]}." if steps else ""


def _paging_changes(given: Settings, better: Settings) -> dict[str, Any]:
    found = changes(given, better)
    return {n: v for n, v in found.items() if FIELDS[n].group == "Paging" and n != "max_pages"}


def changes(given: Settings, better: Settings) -> dict[str, Any]:
    """The fields for which `given.replace(**fields)` is `better`. None resets one."""
    old, new = given.plain(), better.plain()
    changed = {name: value for name, value in new.items() if old.get(name) != value}
    reset = [name for name in old if name not in new]
    # replace() itself drops the fields that a change switches off.
    values = {name: field.default for name, field in FIELDS.items()} | dict(better.given)
    changed |= {name: None for name in reset if FIELDS[name].applies(values)}
    return {name: changed[name] for name in FIELDS if name in changed}


def without_secrets(fields: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Drops fields that echo a secret. Paging fields go together, since a part would lose rows."""
    free_text = (name for name in fields if not FIELDS[name].kind.choices)
    private = [name for name in free_text if redactor.holds_secret(str(fields[name]))]
    if any(FIELDS[name].group == "Paging" for name in private):
        private += [n for n in fields if FIELDS[n].group == "Paging" or n == "query_params"]
    return {name: value for name, value in fields.items() if name not in private}
