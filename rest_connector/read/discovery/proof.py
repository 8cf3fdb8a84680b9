"""Proves paging settings: no row comes twice, none is passed over, and the size is obeyed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from rest_connector.config import Settings
from rest_connector.detect.facts import whole_number
from rest_connector.detect.key_meanings import SIZE_NAMES
from rest_connector.detect.vocabulary import folded
from rest_connector.messages import counted
from rest_connector.read.discovery.prober import Prober, ProbeResult
from rest_connector.read.paginators import paginator_for

_PAGES_TO_COMPARE_WITH_ZERO = 7
_DEEPEST_PAGE = 100


@dataclass(frozen=True)
class Fault:
    """`fix` has fields that may put it right. After a `harmless` one, a read is still complete.

    `kind` is that of the error which the read raised, if it raised one.
    """

    detail: str
    hint: str = ""
    fix: dict[str, Any] = field(default_factory=dict)
    harmless: bool = False
    kind: str | None = None


class Proof(NamedTuple):
    probe: ProbeResult
    fault: Fault | None


def prove(prober: Prober, settings: Settings, *, to_the_end: bool = False) -> Proof:
    """`to_the_end` goes on where a short page shows that the end is near."""
    # A third page shows that the second one's cursor or link leads on too.
    probe = prober.try_settings(settings, 2 if paginator_for(settings).numbered else 3)
    pages = probe.pages
    if to_the_end and not (probe.ended or probe.error) and pages[-1].count < pages[0].count:
        probe = prober.try_settings(settings, len(pages) + 2)
    return Proof(probe, next(_faults(prober, probe), None))


def prove_with_fixes(prober: Prober, settings: Settings) -> ProbeResult | None:
    """Applies the fixes that the faults offer. Gives the probe once it has no fault."""
    for _ in range(3):
        proof = prove(prober, settings)
        if proof.fault is None:
            return proof.probe
        if not proof.fault.fix:
            break
        settings = settings.replace(**proof.fault.fix)
    return None


def _faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    """Lazy, since only the first fault is wanted, and each check may cost requests."""
    if error := probe.error:
        fix = error.suggested if error.kind == "page_zero" else {}
        yield Fault(
            error.marked_message(with_hint=False), error.hint_template or "", fix, kind=error.kind
        )
    for (number, page), (later_number, later) in combinations(enumerate(probe.filled, 1), 2):
        if shared := page.shared(later):
            yield Fault(
                f"Page {later_number} repeats {counted(shared, 'row')} of page {number}.",
                "Check `pagination` and its parameter, and that the rows come in a fixed order.",
                # A server's own links overlap when rows are added between two requests.
                harmless=probe.paginator.follows_links and shared * 2 < later.count,
            )
    # The order matters, since only the first fault is reported.
    checks = [_total_faults, _size_faults]
    if probe.paginator.counts_rows:
        checks = [_offset_faults, _early_end_faults, *checks]
    elif probe.paginator.numbered:
        checks = [_page_zero_faults, _early_end_faults, _total_faults]
        checks += [_short_page_faults, _size_faults, _wrap_faults]
    for check in checks:
        yield from check(prober, probe)


def _offset_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    """A small step must move by as many rows. Were it a page number, whole pages would be lost."""
    if not probe.filled or (first := probe.filled[0]).count == 1:
        return
    step = min(2, first.count - 1)
    at = probe.start["offset"] + step
    moved = prober.page(probe.settings, at={"offset": at})
    # Some servers take only multiples of the page size, and refuse or round down the rest.
    if moved is None:
        fine = len(probe.filled) > 1 or first.shows_all
    else:
        fine = first.shift(moved) in (step, 0 if step > 1 else step)
    if not fine:
        said = f"{probe.paginator.param}={at} doesn't move on by {counted(step, 'row')}"
        yield Fault(f"{said}, so it is no offset.", "Check `pagination` and `page_param`.")


def _page_zero_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    settings, filled = probe.settings, probe.filled
    zero = prober.page(settings, at={"page": 0}) if probe.start == {"page": 1} else None
    if zero is None or not zero.count or any(page.shared(zero) for page in filled):
        return
    # Some servers that count from 1 give their last rows for page 0. The unnumbered page tells.
    param = probe.paginator.param
    plain = prober.page(settings.replace(pagination="none"), params={param: []})
    if plain is None or plain.shift(zero) != 0:
        pages = min(_PAGES_TO_COMPARE_WITH_ZERO, prober.cache.requests_left)
        further = prober.try_settings(settings.replace(first_page=1), max(2, pages))
        if any(page.shared(zero) for page in further.filled):
            return
        if not further.ended and plain and filled and plain.shift(filled[0]) == 0:
            return
    detail = f"Page 0 holds {counted(zero.count, 'row')} that a read from page 1 passes over."
    yield Fault(detail, "Set `first_page=0`.", {"first_page": 0})


def _early_end_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    """has_more_path may name a flag that is about something else."""
    path = probe.settings.paging.has_more_path
    if not (path and probe.ended and probe.pages and probe.pages[-1].count):
        return
    last = probe.pages[-1]
    if last.signs.flag and last.path_of(last.signs.flag) == path:
        return
    ((name, start),) = probe.start.items()
    at = start + (probe.rows if probe.paginator.counts_rows else len(probe.pages))
    after = prober.page(probe.settings, at={name: at})
    if after and after.count and not any(page.shared(after) for page in probe.filled):
        said = f"A read ends after {counted(probe.rows, 'row')}, but {probe.paginator.param}={at}"
        yield Fault(f"{said} has more.", "Check `has_more_path`.", {"has_more_path": None})


def _total_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    if not (probe.filled and (path := probe.settings.paging.total_path)):
        return
    first = probe.filled[0]
    stated = whole_number(first.get(path))
    if stated is not None and stated < (first.total or first.count):
        detail = f"{path} is {stated:,}, and there are more rows than that."
        yield Fault(detail, "Check `total_path`.", {"total_path": None})


def _wrap_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    """Some servers give the first page for one past the last, so only the total ends a read."""
    if len(probe.filled) < 2 or probe.ended:
        return
    paging, first = probe.settings.paging, probe.filled[0]
    total, pages = first.signs.total, -(-(first.total or 0) // first.count)
    # A deep page is slow on many servers, so this check is the first to be left out.
    if not total or not 1 < pages <= _DEEPEST_PAGE or prober.cache.requests_left < 2:
        return
    if paging.total_path or paging.has_more_path:
        return
    past = prober.page(probe.settings, at={"page": probe.start["page"] + pages})
    if past and first.shift(past) == 0:
        fix = {"total_path": first.path_of(total)}
        yield Fault("After the last page comes the first again.", "Set `total_path`.", fix)


def _short_page_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    """A server may cut a page short, and yet start the next where a full one would end."""
    name, asked = _asked_size(probe.settings)
    if not probe.filled or (first := probe.filled[0]).count >= asked or first.shows_all:
        return
    fix = {"size_param": name, "page_size": first.count}
    second = prober.page(probe.settings.replace(**fix), at={"page": probe.start["page"] + 1})
    if not (second and second.count) or first.shared(second):
        return
    if len(probe.filled) == 1 or probe.filled[1].shift(second) != 0:
        said = f"{name}={asked:,} gave {counted(first.count, 'row')}"
        yield Fault(f"{said}, and the rest of each page is passed over.", "", fix)


def _size_faults(prober: Prober, probe: ProbeResult) -> Iterator[Fault]:
    name, asked = probe.settings.paging.size_param, probe.settings.paging.page_size
    if not (name and probe.filled):
        return
    count = probe.filled[0].count
    said = f"{name}={asked:,} gave {counted(count, 'row')}"
    if count > asked:
        unset = dict.fromkeys(("size_param", "page_size"))
        yield Fault(f"{said}, so the server ignores it.", "Check `size_param`.", unset, True)
    elif count < asked and len(probe.filled) > 1 and probe.filled[1].count <= count:
        fix = {"size_param": name, "page_size": count}
        yield Fault(f"{said}, and more follow: the server caps the size.", "", fix, True)


def _asked_size(settings: Settings) -> tuple[str | None, int]:
    if settings.paging.size_param:
        return settings.paging.size_param, settings.paging.page_size
    for name, value in settings.endpoint.query_params if settings.paging.page_in == "query" else ():
        if folded(name) in SIZE_NAMES and (size := whole_number(value)):
            return name, size
    return None, 0
