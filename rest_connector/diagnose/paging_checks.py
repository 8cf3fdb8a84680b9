"""The paging check: proves the settings, and looks for better ones where they fail."""

import contextlib
from typing import Any

from rest_connector.config import FIELDS, Settings
from rest_connector.config.masked import masked_fields
from rest_connector.diagnose.checklist import Checklist
from rest_connector.diagnose.format_checks import spelled
from rest_connector.messages import counted, listed
from rest_connector.read.discovery.prober import (
    MOST_ROWS,
    Interrupted,
    OutOfRequests,
    Prober,
    ProbeResult,
)
from rest_connector.read.discovery.proof import (
    NUMBERED,
    Fault,
    Proof,
    position_param,
    prove,
    prove_mending,
)
from rest_connector.read.discovery.search import Search
from rest_connector.secrets.redact import Redactor

_POSITION_FIELDS = (
    "next_link_path", "page_param", "first_page", "cursor_path", "cursor_param", "has_more_path",
    "total_path",
)  # fmt: skip
_LOOK_IT_UP = "No usual convention works here. Set pagination as the API's documentation says."
_IF_IT_PAGES = "If the API pages, set pagination as it documents."


def unpaged(settings: Settings, *, keep_size: bool = False) -> Settings:
    """The settings for one response, with no position sent."""
    keep_size = keep_size and bool(settings.paging.size_param)
    sizes = () if keep_size else ("size_param", "page_size", "page_in")
    return settings.replace(pagination="none", **dict.fromkeys((*_POSITION_FIELDS, *sizes)))


def check_paging(
    checks: Checklist, bench: Prober, settings: Settings, first: ProbeResult
) -> ProbeResult:
    """Gives the trial of the best settings. `first` is one that reached a page."""
    if first.cut or (first.ended and first.pages[0].seen.page.streamed):
        rows = f"over {MOST_ROWS:,}" if first.cut else f"{first.rows:,}"
        checks.skip(
            f"The first response has {rows} rows, so no second one was asked for.", "paging"
        )
        return first
    if first.ended and first.is_single:
        checks.note("paging", "ok", "There is one response, and no sign of more.")
        return first
    if first.ended and first.may_be_a_job:
        said = "The result lay at another URL, as a job's does, so the POST wasn't repeated."
        checks.note("paging", "warning", said, _IF_IT_PAGES)
        return first
    try:
        proof = prove(bench, settings.replace(max_pages=None), to_the_end=True)
    except Interrupted as stop:
        checks.fail("paging", stop, "Try again: a test doesn't retry.")
        return first
    except OutOfRequests:
        hint = "If each request is redirected, set base_url and resource_path to where it leads."
        checks.note("paging", "warning", "The proof would take too many requests.", hint)
        return first
    better, is_sure = None, True
    try:
        better = _better(bench, proof)
    except (Interrupted, OutOfRequests):
        is_sure = False
    if better and not _can_be_suggested(bench, settings, better):
        detail = "The server counts rows from 1, and a read misses or repeats some."
        checks.note("paging", "failed", detail, _mend(settings, better))
        return first
    best = better or (proof.trial if proof.trial.filled else first)
    _note(checks, settings, proof, better, is_sure)
    if (start := max(best.start.values(), default=0)) > 1:
        said = f"A read starts at {position_param(best.settings)}={start}, after the first rows."
        checks.warn("paging", said, "For all rows, leave that out of first_page and query_params.")
    return _within_max_pages(checks, settings, best, is_mended=bool(better or proof.fault))


def _better(bench: Prober, proof: Proof) -> ProbeResult | None:
    trial, fault = proof.trial, proof.fault
    settings, kind = trial.settings, trial.settings.paging.pagination
    if fault and fault.mend and (mended := prove_mending(bench, settings.replace(**fault.mend))):
        return mended
    if fault and fault.harmless:
        return None
    if fault is None:
        if trial.went_on:
            return _with_named_link(bench, trial) if kind == "auto" else None
        signs = trial.pages[0].seen.signs
        if trial.pages[0].shows_all or not (trial.rows or signs.link or signs.token):
            return None
    plain = bench.attempt(unpaged(settings, keep_size=trial.has_page))
    if not (pages := plain.pages or trial.pages):
        return None
    # pagination="none" switches this field off.
    kept = {"check_total": settings.given.get("check_total")}
    if plain.pages and pages[0].shows_all:
        return prove_mending(bench, unpaged(plain.settings).replace(pagination="auto", **kept))
    tried = [position_param(settings)] if kind in NUMBERED else []
    found = Search(bench, plain.settings, pages[0], tried).run(kept)
    # A fault beyond the second page is one that the search's own proofs don't reach.
    is_late = trial.error is not None and len(trial.filled) > 1
    if found and is_late and prove(bench, found.settings, to_the_end=True).fault:
        return None
    return found


def _with_named_link(bench: Prober, trial: ProbeResult) -> ProbeResult | None:
    """The link that auto followed, by its path, unless that depends on a place in a list."""
    seen = trial.pages[0].seen
    link = seen.signs.link
    if link is None or any(isinstance(key, int) or key.startswith("@h") for key in link.keys):
        return None
    fields = {"pagination": "next_link", "next_link_path": link.path(seen.page.format)}
    if fields["next_link_path"] == "header:Link":
        fields = {"pagination": "link_header"}
    with contextlib.suppress(OutOfRequests):
        named = prove(bench, trial.settings.replace(**fields))
        if named.fault is None and named.trial.rows == trial.rows:
            return named.trial
    return None


def _note(
    checks: Checklist, settings: Settings, proof: Proof, better: ProbeResult | None, is_sure: bool
) -> None:
    trial, fault, kind = proof.trial, proof.fault, settings.paging.pagination
    mend = _mend(settings, better) if better else ""
    if fault is None and better and not trial.went_on and better.rows > trial.rows:
        said = f"A read stops after {counted(trial.rows, 'row')}, but the server has more pages."
        fault = Fault(said, harmless=kind == "none")
    if fault is None and kind == "none" and trial.pages[0].shows_more:
        fault = Fault("The response shows that more rows remain.", _LOOK_IT_UP, harmless=True)
    if fault:
        # A size that the user chose is a setting to prove, though the rows all come.
        disobeyed = "page_size" in fault.mend and "page_size" in settings.given and kind in NUMBERED
        hint = mend or (_LOOK_IT_UP if "test()" in fault.hint else fault.hint) or _LOOK_IT_UP
        if not mend and kind in NUMBERED and "may ignore" in hint:
            hint += ' If the API has no pages, set pagination="none".'
        is_warning = fault.harmless and not disobeyed
        checks.note("paging", "warning" if is_warning else "failed", fault.detail, hint)
    elif len(trial.filled) > 1:
        counts = listed((f"{page.count:,}" for page in trial.filled), "and")
        by = "link" if kind in ("auto", "next_link", "link_header") else kind
        total = trial.filled[0].total
        announced = f" The server announces {counted(total, 'row')}." if total else ""
        checks.note("paging", "ok", f"By {by}: pages of {counts} rows, all different.{announced}")
    elif better and not trial.went_on:
        said = "All rows fit in one response today, and the server can page."
        checks.note("paging", "ok", said, f"{mend[:-1]}, to keep reads complete as the rows grow.")
    elif trial.pages and trial.pages[0].shows_all:
        checks.note("paging", "ok", "The response says that it holds every row.")
    elif is_sure:
        checks.note("paging", "ok", "There is one page, and no sign of more.")
    else:
        said = "The response shows no sign of more rows, but not every convention could be tried."
        checks.note("paging", "warning", said, _IF_IT_PAGES)


def _within_max_pages(
    checks: Checklist, given: Settings, best: ProbeResult, *, is_mended: bool
) -> ProbeResult:
    """Trials go without max_pages. Puts it back, or a larger one if the rows need that."""
    limit, filled = given.given.get("max_pages"), best.filled
    total = filled[0].total if len(filled) > 1 else None
    needed = max(len(filled), -(-total // filled[0].count) if total else 0)
    if needed > given.paging.max_pages:
        limit = max(2 * needed, FIELDS["max_pages"].default)
        detail = f"A read takes at least {needed:,} pages, and stops at {given.paging.max_pages:,}."
        fields = _paging_changes(given, best.settings) if is_mended else {}
        checks.note("paging", "failed", detail, f"Set {spelled(fields | {'max_pages': limit})}.")
    best.settings = best.settings.replace(max_pages=limit)
    return best


def _can_be_suggested(bench: Prober, given: Settings, better: ProbeResult) -> bool:
    """query_params can only be suggested whole, and may hold a credential."""
    if better.settings.endpoint.query_params == given.endpoint.query_params:
        return True
    return not is_private(better.settings, bench.recorder.client.redactor)


def _mend(given: Settings, better: ProbeResult) -> str:
    steps = []
    if fields := _paging_changes(given, better.settings):
        steps.append(f"set {spelled(fields)}")
    if better.settings.endpoint.query_params != given.endpoint.query_params:
        start = f"{position_param(better.settings)}={better.start['offset']}"
        steps.append(f"add {start} to query_params")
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
    # Those that a change switches off go by themselves.
    values = {name: field.default for name, field in FIELDS.items()} | dict(better.given)
    changed |= {name: None for name in reset if FIELDS[name].applies(values)}
    return {name: changed[name] for name in FIELDS if name in changed}


def without_secrets(fields: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A server may echo a secret in a name. Paging goes whole, since a part would lose rows."""
    private = [
        name
        for name, value in fields.items()
        if not FIELDS[name].kind.choices and redactor.holds_secret(str(value))
    ]
    if any(FIELDS[name].group == "Paging" for name in private):
        private += [n for n in fields if FIELDS[n].group == "Paging" or n == "query_params"]
    return {name: value for name, value in fields.items() if name not in private}


def is_private(settings: Settings, redactor: Redactor) -> bool:
    """Whether query_params holds anything that a report would mask."""
    params = settings.plain().get("query_params")
    values = (value or "" for _, value in settings.endpoint.query_params)
    return params != masked_fields(settings).get("query_params") or any(
        map(redactor.holds_secret, values)
    )
