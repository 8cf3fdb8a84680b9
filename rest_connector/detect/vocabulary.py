"""The usual names in a response, compared without case, punctuation or namespace."""

import functools
import re
from collections.abc import Iterable

from rest_connector.paths.xml_path import local_name


@functools.lru_cache(maxsize=4096)
def folded(name: str | int) -> str:
    """`has_more`, `hasMore` and `x:Has-More` are all `hasmore`."""
    return re.sub(r"[^a-z0-9]", "", local_name(str(name)).lower())


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def has_own_id(names: Iterable[str]) -> bool:
    return any(name.lower() in ("id", "_id", "@id") for name in names)


RECORD_LISTS = words("data items results records value entry entries")
LIKELY_LISTS = RECORD_LISTS | words(
    "rows nodes edges hits docs documents features elements values content list objects result "
    "resources members member ordereditems"
)
NEVER_RECORDS = words(
    "error errors errormessages warning warnings link links fields included includes meta metadata "
    "facets facetcounts aggregations columns columnheaders headers schema sort pageable pagination "
    "paging pageinfo responsemetadata extensions context debug"
)
_PAGING_HOLDER = re.compile(
    r"(.*(meta|metadata|header|info|pagedetails))|(next|pag(e|ing|inat)).*|.*(paging|pagination)|"
    r"links|cursors?|additionaldata|summary|searchinformation|attr|resultset|resumptiontoken|view|"
    r"urls|navigation"
)
_NEXT = re.compile(
    r"(odata)?next(page)?(link|url|token|cursor|marker)?|hasmore|hasnext(page)?|istruncated"
)
_ENVELOPE = re.compile(
    r"time|date|(generated|updated|retrieved)(at|on)?|query|msg|resultsizeestimate|"
    r"status(code)?|ok|success|code|message|kind|object|etag|took|version|apiversion|timestamp|"
    r"requestid|url|href|self|limit|offset|start(at|index)?|skip|size|done|last|first|prefix|marker|"
    r"(odata)?(count|context)|(is)?truncated|max(results|keys)|keycount|(has|is)?(more|last).*|"
    r"(has)?(next|prev).*|.*(total|page|cursor|token).*"
)


def is_envelope_name(name: str) -> bool:
    """Whether a response would use this name for itself, more than a record for a field."""
    return folded(name) in NEVER_RECORDS or _ENVELOPE.fullmatch(folded(name)) is not None


def holds_paging(name: str) -> bool:
    """Whether an object of this name, beside the records, is where paging facts stand."""
    return _PAGING_HOLDER.fullmatch(folded(name)) is not None or folded(name) in TOTALS


def is_paged(names: Iterable[str]) -> bool:
    """Whether an object with these names is surely a page. An order has a bare `total` too."""
    keys = set(map(folded, names))
    return bool(keys & (TOTALS - PAGE_OR_ALL - {"total"})) or any(map(_NEXT.fullmatch, keys))


# As often the size of one page as the number of all rows.
PAGE_OR_ALL = words(
    "count recordcount resultcount itemcount rowcount numrows hits hitcount numresults "
    "resourcecount"
)
TOTALS = PAGE_OR_ALL | words(
    "total totalcount totalresults totalsize totalelements totalitems totalrecords totalentries "
    "totalrows totalhits totalrecordcount totalrowcount totalitemcount totalresultcount "
    "totalnumberofrecords totalnumberofentries totalobjects totaldocs counttotal recordstotal "
    "itemstotal odatacount numfound nbhits numbermatched numberofrecords completelistsize "
    "filteredtablerowscount totalavailable totalnumberofitems totalrecordscount totalcounts "
    "totalmatches"
)
