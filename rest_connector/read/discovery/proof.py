"""Proves paging settings: no row comes twice, none is passed over, and the size is obeyed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from rest_connector.config import Settings
from rest_connector.detect.paging import whole_number
from rest_connector.detect.paging_conventions import SIZE_NAMES
from rest_connector.detect.vocabulary import folded
from rest_connector.messages import counted, parted
from rest_connector.read.discovery.prober import Prober, ProbeResult
from rest_connector.read.discovery.sample import Sample

NUMBERED = ("page", "offset")
_WALK_FOR_PAGE_ZERO = 7
_DEEPEST_PAGE = 100


@dataclass(frozen=True)
class Fault:
    """`mend` has fields that may put it right. After a `harmless` one, a read is still complete."""

    detail: str
    hint: str = ""
    mend: dict[str, Any] = field(default_factory=dict)
    harmless: bool = False


@dataclass(frozen=True)
class Proof:
    trial: ProbeResult
    fault: Fault | None


def prove(bench: Prober, settings: Settings, *, to_the_end: bool = False) -> Proof:
    """`to_the_end` goes on where a short page shows that the end is near."""
    # A third page shows that the second one's cursor or link leads on too.
    trial = bench.attempt(settings, 2 if settings.paging.pagination in NUMBERED else 3)
    pages = trial.pages
    if to_the_end and not (trial.ended or trial.error) and pages[-1].count < pages[0].count:
        trial = bench.attempt(settings, len(pages) + 2)
    return Proof(trial, next(_faults(bench, trial), None))


def prove_mending(bench: Prober, settings: Settings) -> ProbeResult | None:
    """The trial of these settings, with the mends that their faults offer, if it is faultless."""
    for _ in range(3):
        proof = prove(bench, settings)
        if proof.fault is None:
            return proof.trial
        if not proof.fault.mend:
            break
        settings = settings.replace(**proof.fault.mend)
    return None


def position_param(settings: Settings) -> str:
    paging = settings.paging
    return paging.cursor_param or paging.page_param or paging.pagination


def _faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    kind, filled = trial.settings.paging.pagination, trial.filled
    if trial.error is not None:
        detail, hint = parted(trial.error)
        yield Fault(detail, hint, {"first_page": 0} if "first_page=0" in hint else {})
    for (number, page), (later_number, later) in combinations(enumerate(filled, 1), 2):
        if shared := page.shared(later):
            yield Fault(
                f"Page {later_number} repeats {counted(shared, 'row')} of page {number}.",
                "Check pagination and its parameter, and that the rows come in a fixed order.",
                # A server's own links overlap when rows are added between two requests.
                harmless=kind in ("auto", "next_link", "link_header") and shared * 2 < later.count,
            )
    if filled and kind == "offset":
        yield from _offset_faults(bench, trial)
    if kind == "page" and trial.start == {"page": 1}:
        yield from _page_zero_faults(bench, trial)
    if kind in NUMBERED and trial.ended and trial.pages:
        yield from _early_end_faults(bench, trial)
    if filled:
        yield from _total_faults(trial.settings, filled[0])
        yield from _size_faults(bench, trial)
    if kind == "page" and len(filled) > 1 and not trial.ended:
        yield from _wrap_faults(bench, trial)


def _offset_faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    """A small step must move by as many rows. Were it a page number, whole pages would be lost."""
    first = trial.filled[0]
    if not (step := min(2, first.count - 1)):
        return
    at = trial.start["offset"] + step
    moved = bench.page(trial.settings, at={"offset": at})
    # Some servers take only multiples of the page size, and refuse or round down the rest.
    if moved is None:
        fine = len(trial.filled) > 1 or first.shows_all
    else:
        fine = first.shift(moved) in (step, 0 if step > 1 else step)
    if not fine:
        said = f"{position_param(trial.settings)}={at} doesn't move on by {counted(step, 'row')}"
        yield Fault(f"{said}, so it is no offset.", "Check pagination and page_param.")


def _page_zero_faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    settings, filled = trial.settings, trial.filled
    zero = bench.page(settings, at={"page": 0})
    if zero is None or not zero.count or any(page.shared(zero) for page in filled):
        return
    # Some servers that count from 1 give their last rows for page 0. The unnumbered page tells.
    param = position_param(settings)
    plain = bench.page(settings.replace(pagination="none"), params={param: []})
    if plain is None or plain.shift(zero) != 0:
        pages = min(_WALK_FOR_PAGE_ZERO, bench.recorder.left)
        further = bench.attempt(settings.replace(first_page=1), max(2, pages))
        if any(page.shared(zero) for page in further.filled):
            return
        if not further.ended and plain and filled and plain.shift(filled[0]) == 0:
            return
    detail = f"Page 0 holds {counted(zero.count, 'row')} that a read from page 1 passes over."
    yield Fault(detail, "Set first_page=0.", {"first_page": 0})


def _early_end_faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    """A read also ends at a flag that is about something else."""
    paging, name = trial.settings.paging, trial.settings.paging.pagination
    if not paging.has_more_path or not trial.pages[-1].count or _is_usual_flag(trial):
        return
    at = trial.start[name] + (len(trial.pages) if name == "page" else trial.rows)
    after = bench.page(trial.settings, at={name: at})
    if after and after.count and not any(page.shared(after) for page in trial.filled):
        said = f"A read ends after {counted(trial.rows, 'row')}"
        yield Fault(
            f"{said}, but {position_param(trial.settings)}={at} has more.",
            "Check has_more_path.",
            {"has_more_path": None},
        )


def _is_usual_flag(trial: ProbeResult) -> bool:
    seen = trial.pages[-1].seen
    flag = seen.signs.flag
    return flag is not None and flag.path(seen.page.format) == trial.settings.paging.has_more_path


def _total_faults(settings: Settings, first: Sample) -> Iterator[Fault]:
    path = settings.paging.total_path
    stated = whole_number(first.seen.get(path)) if path else None
    if stated is not None and stated < (first.total or first.count):
        detail = f"{path} is {stated:,}, and there are more rows than that."
        yield Fault(detail, "Check total_path.", {"total_path": None})


def _wrap_faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    """Some servers answer a page past the last with the first, so only the total ends a read."""
    paging, first = trial.settings.paging, trial.filled[0]
    total, pages = first.seen.signs.total, -(-(first.total or 0) // first.count)
    # A deep page is slow on many servers, and this proof is the one to spare.
    if not total or not 1 < pages <= _DEEPEST_PAGE or bench.recorder.left < 2:
        return
    if paging.total_path or paging.has_more_path:
        return
    past = bench.page(trial.settings, at={"page": trial.start["page"] + pages})
    if past and first.shift(past) == 0:
        mend = {"total_path": total.path(first.seen.page.format)}
        yield Fault("After the last page comes the first again.", "Set total_path.", mend)


def _size_faults(bench: Prober, trial: ProbeResult) -> Iterator[Fault]:
    settings, first = trial.settings, trial.filled[0]
    paging = settings.paging
    name, asked = _asked_size(settings)
    if name is None or first.count == asked:
        return
    said = f"{name}={asked:,} gave {counted(first.count, 'row')}"
    if first.count > asked:
        if paging.size_param:
            unset = dict.fromkeys(("size_param", "page_size"))
            yield Fault(f"{said}, so the server ignores it.", "Check size_param.", unset, True)
        return
    mend = {"size_param": name, "page_size": first.count}
    if paging.pagination == "page" and not first.shows_all:
        # A server may cut a page short, and yet start the next where a full one would end.
        second = bench.page(settings.replace(**mend), at={"page": trial.start["page"] + 1})
        given = trial.filled[1:2]
        follows = second and second.count and not first.shared(second)
        if second and follows and (not given or given[0].shift(second) != 0):
            yield Fault(f"{said}, and the rest of each page is passed over.", "", mend)
    if paging.size_param and len(trial.filled) > 1 and trial.filled[1].count <= first.count:
        yield Fault(f"{said}, and more follow: the server caps the size.", "", mend, True)


def _asked_size(settings: Settings) -> tuple[str | None, int]:
    if settings.paging.size_param:
        return settings.paging.size_param, settings.paging.page_size
    for name, value in settings.endpoint.query_params if settings.paging.page_in == "query" else ():
        if folded(name) in SIZE_NAMES and (size := whole_number(value)):
            return name, size
    return None, 0
