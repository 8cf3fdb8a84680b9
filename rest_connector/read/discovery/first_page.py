"""Whether a first response gives a reason to look for more pages."""

import enum
import re
from typing import NamedTuple

from rest_connector.config import Settings
from rest_connector.detect.facts import whole_number
from rest_connector.detect.key_meanings import SIZE_NAMES
from rest_connector.detect.vocabulary import folded
from rest_connector.http import HttpResponse
from rest_connector.read.completeness import is_usual_size
from rest_connector.read.state import PageResponse
from rest_connector.urls import params_of

# With one of these, a server takes a request for one of another method.
METHOD_OVERRIDE = re.compile(r"x-(http-)?method(-override)?|_method", re.I)
# GraphQL's word for a change, at the start of the query or of one of its lines.
MUTATION = re.compile(r"""(^|\\n|query['"]?\s*[:=]\s*['"]?)\s*mutation\b[\w\s]*[({]""", re.M)

# A longer response is a whole export, which each probe would download again.
_LARGEST_PAGE = 10_000
_SIZE_WORD = re.compile(r".*(limit|size|count|perpage)|(max|num)(rows|items|results|records)?|n")
_EMPTY_NEXT = re.compile(r"(odata)?next(page)?(url|uri|link|cursor|token)?")


class Reason(enum.Enum):
    SHOWS_MORE = enum.auto()
    # A token stands beside a total that is met.
    SPARE_TOKEN = enum.auto()
    LOOKS_FULL = enum.auto()


class SentSize(NamedTuple):
    param: str
    rows: int


def reason_to_search(settings: Settings, http: HttpResponse, first: PageResponse) -> Reason | None:
    reason = _reason(settings, first)
    return reason if reason and _may_repeat(settings, http, first) else None


def filled_size(first: PageResponse) -> SentSize | None:
    """The size in the request's query, if exactly so many rows came."""
    for name, value in params_of(first.url):
        is_size = folded(name) in SIZE_NAMES or _SIZE_WORD.fullmatch(folded(name))
        if is_size and first.count and whole_number(value) == first.count:
            return SentSize(name, first.count)
    return None


def overrides_method(settings: Settings) -> bool:
    endpoint = settings.endpoint
    return any(
        METHOD_OVERRIDE.fullmatch(name) and str(value).upper() != "GET"
        for name, value in (*endpoint.headers, *endpoint.query_params)
    )


def _reason(settings: Settings, first: PageResponse) -> Reason | None:
    signs, total, count = first.signs, first.total, first.count
    if (signs.flag and signs.flag.value) or (total is not None and total > count):
        return Reason.SHOWS_MORE
    if signs.flag:
        return None
    if signs.link:
        return Reason.SHOWS_MORE
    if signs.token:
        return Reason.SPARE_TOKEN if total == count else Reason.SHOWS_MORE
    if total == count or not count:
        return None
    if signs.page_count:
        return Reason.SHOWS_MORE if signs.page_count.value > 1 else None
    may_guess = settings.endpoint.method == "GET"
    return Reason.LOOKS_FULL if may_guess and _looks_full(settings, first) else None


def _looks_full(settings: Settings, first: PageResponse) -> bool:
    signs = first.signs
    if signs.possible_total:
        return True
    is_echoed = signs.echoed_size is not None and signs.echoed_size.value == first.count
    is_usual = first.count <= _LARGEST_PAGE and is_usual_size(first.count, settings.paging)
    if not (is_usual or is_echoed or filled_size(first)):
        return False
    # "next": null says that this page is the last.
    return not any(f.near and not f.value and _EMPTY_NEXT.fullmatch(f.name) for f in signs.facts)


def _may_repeat(settings: Settings, http: HttpResponse, first: PageResponse) -> bool:
    """Not for one record, nor where the request may have made or changed something."""
    if first.page.envelope.is_record or http.status == 201 or overrides_method(settings):
        return False
    # A POST whose result lay at another URL may start a job each time.
    may_be_a_job = settings.endpoint.method == "POST" and http.url != http.request.url
    return not (may_be_a_job or MUTATION.search(str(settings.endpoint.body)))
