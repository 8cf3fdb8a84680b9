"""How APIs usually page: the signs in a response, and the names of the parameters.

The Link header is parsed by hand, because requests' `Response.links` misreads quoted parameters.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rest_connector.detect import vocabulary
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import is_false, is_true
from rest_connector.detect.vocabulary import folded, has_own_id, words
from rest_connector.paths.xml_path import local_name
from rest_connector.urls import params_of

_PARAMETER = r"""\s*;\s*([^\s=;,]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?"""
_LINK = re.compile(rf"<([^>]*)>((?:{_PARAMETER})*)")
LAST_FLAGS = words("islast last lastpage islastpage done endofstream endofrecords endoflist isend")

_MORE_FLAG = re.compile(
    r"(has|is)?(more|next)(pages?|items|results|records|data|rows|elements|entries)?"
    r"(available|exists?|incollection)?|(is)?truncated|exceededtransferlimit"
)
_LINK_NAME = re.compile(r"(odata|hydra)?next(page|records|results)?(url|uri|link|href|path)?")
_TOKEN_NAME = re.compile(
    r"(odata)?next(?!.*(sync|date|time|at$|on$|run|bill|pay|update|poll|due|reset|step|action)).*|"
    r"(ms)?continuation.*|continue|resumptiontoken|lastevaluated.+|(sforce|query)locator|"
    r"scroll(id|param)|paging(token|state)"
)
# These may only echo the request, or stay on a last page.
_WEAK_TOKENS = words(
    "cursor after endcursor aftercursor lastcursor searchafter pagetoken paginationtoken offset "
    "marker bookmark"
)
PAGE_COUNTS = words(
    "totalpages pagecount pagescount pages lastpage maxpage numpages nbpages numberofpages "
    "totalpagecount totalnumberofpages"
)
_NO_TOKEN = ("", "0", "-1", "null", "none", "false")
_URL = re.compile(r"https?://\S|\.{0,2}/|\?|[\w./-]+\?[^=]+=", re.I)
URL_KEYS = words("href url uri link")
_HEADER_PREFIX = re.compile(r"^(x-)?(wp-|pagination-)?", re.I)
_ROLES = {"before", "prev", "previous", "cursors", "first", "self", "resumptiontoken"}
ID_NAMES = ("id", "uuid", "guid", "key")
SIZE_NAMES = words(
    "limit size perpage pagesize maxresults maxkeys maxrecords top rows take pagelimit pagelen "
    "itemsperpage hitsperpage resultsperpage"
)
_POSITION_OR_SIZE = re.compile(
    r"(page|result)?(offset|skip|top|limit|size|start|from|number|num|no|index|after|before)|"
    r"p|page|perpage|count|rows|take|first|(since|after|max)id|resultrecordcount|"
    r"start(at|index|row|position|record|ingafter)|max(results|items|keys|records)"
)
_TOKEN_PARAM = re.compile(r".*(token|cursor|marker)|continu.*|pageinfo|scroll(id)?")
_PLACE_NAME = re.compile(r"(page)?(after|before|next|marker|offset|page|bookmark)")
_OPAQUE_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}")
_DEEPEST = 4
# Larger numbers are Unix times or ids.
_LARGEST_LIKELY_COUNT = 10**9
_NO_COUNT_WORDS = words(
    "time timestamp date at ts year took elapsed duration ms millis seconds ttl expires status "
    "code id version revision size bytes length limit max remaining quota offset start page"
)


class Fact(NamedTuple):
    """A value of the envelope or a header. `near` ones stand where paging facts usually do."""

    name: str
    value: Any
    keys: tuple[str | int, ...]
    near: bool = True
    header: bool = False

    def path(self, format: str) -> str:
        """The path that a setting would need to reach this value."""
        if self.header:
            return f"header:{self.keys[0]}"
        if format != "xml":
            return ".".join(map(str, self.keys))
        steps = "/".join(local_name(str(key)) for key in self.keys if key != "#text")
        return f"./{steps}".replace("/@", "@")


class Signs:
    """What one response says about paging."""

    def __init__(
        self, envelope: Envelope, headers: Mapping[str, str], url: str, rows: int = 0
    ) -> None:
        self._headers, self._url, self._rows = headers, url, rows
        self._trail, self._is_record = envelope.trail, envelope.is_record
        self.facts = [*_header_facts(headers), *_envelope_facts(envelope)]

    @functools.cached_property
    def link(self) -> Fact | None:
        """The next page's URL, never a bare number or token."""
        if found := next_link(self._headers.get("Link", "")):
            return Fact("next", found, ("Link",), header=True)
        return next((f for f in self.facts if f.near and _names_link(f) and _is_url(f)), None)

    @functools.cached_property
    def total(self) -> Fact | None:
        """The number of all rows under a usual name, as an int."""
        if self._is_record:
            return None
        of_list = {f"total{folded(key)}" for key in self._trail[-1:]}
        found = []
        for fact in self.facts:
            name, count = fact.name, whole_number(fact.value)
            if isinstance(fact.value, dict):
                # Elasticsearch stops counting, and says "at least": so there is likely more.
                count = whole_number(fact.value.get("value"))
                count = count and count + (fact.value.get("relation") == "gte")
            if fact.near and count is not None and (name in vocabulary.TOTALS or name in of_list):
                rank = name in vocabulary.PAGE_OR_ALL, name == "total"
                keys = (*fact.keys, "value") if isinstance(fact.value, dict) else fact.keys
                found.append((rank, fact._replace(value=count, keys=keys)))
        return min(found, key=lambda pair: pair[0])[1] if found else None

    @functools.cached_property
    def possible_total(self) -> Fact | None:
        """An int larger than the page's row count that could be a count, whatever its name."""
        for fact in self.facts if self._rows and not self._is_record else []:
            count = whole_number(fact.value)
            if fact.near and count and self._rows < count < _LARGEST_LIKELY_COUNT:
                said = key_words(fact.keys[-1])
                if fact.name not in SIZE_NAMES and _NO_COUNT_WORDS.isdisjoint(said):
                    return fact._replace(value=count)
        return None

    @functools.cached_property
    def echoed_size(self) -> Fact | None:
        """The page size that the response states, as an int."""
        for fact in [] if self._is_record else self.facts:
            # A bare `size` or `rows` may only count the rows that came.
            is_size = fact.near and fact.name in SIZE_NAMES - {"size", "rows"}
            if is_size and (size := whole_number(fact.value)):
                return fact._replace(value=size)
        return None

    @functools.cached_property
    def flag(self) -> Fact | None:
        """A flag that says whether more remains, as a bool. A yes beats a no."""
        found = []
        for fact in self.facts:
            is_boolean = str(fact.value).strip().lower() in ("true", "false")
            may_be_flag = is_boolean or re.search("more|^has|^is", fact.name)
            if may_be_flag and _MORE_FLAG.fullmatch(fact.name):
                if is_true(fact.value) or is_false(fact.value):
                    found.append(fact._replace(value=is_true(fact.value)))
            elif fact.name in LAST_FLAGS and is_boolean and fact.near and not self._is_record:
                found.append(fact._replace(value=is_false(fact.value)))
        # `truncated: false` is about this page alone.
        found = [f for f in found if f.value or (f.near and f.name != "truncated")]
        return max(found, key=lambda fact: fact.value, default=None)

    @functools.cached_property
    def token(self) -> Fact | None:
        """A next cursor, token, page number or offset."""
        sent = {value for _, value in params_of(self._url)}
        for fact in self.facts:
            if str(fact.value).strip().lower() in _NO_TOKEN or fact.value in ({}, []):
                continue
            is_far = not fact.near or self._is_record
            is_sure = re.search("token|cursor|page|link", fact.name) or _is_url(fact)
            if str(fact.value).lower() == "true" or (is_far and not is_sure):
                continue
            if _TOKEN_NAME.fullmatch(fact.name) and not _has_only_blanks(fact.value):
                inside = [f for f in self.facts if f.keys == (*fact.keys, f.name) and f.value]
                return next((f for f in inside if f.name in _WEAK_TOKENS), fact)
            in_role = len(fact.keys) > 1 and folded(fact.keys[-2]) in _ROLES
            if fact.name in _WEAK_TOKENS and not is_far and not in_role:
                is_count = fact.name == "offset" and whole_number(fact.value) is not None
                is_text = isinstance(fact.value, str) and not is_count
                if is_text and fact.value not in sent:
                    return fact
        return None

    @functools.cached_property
    def page_count(self) -> Fact | None:
        for fact in [] if self._is_record else self.facts:
            if fact.near and fact.name in PAGE_COUNTS and (count := whole_number(fact.value)):
                return fact._replace(value=count)
        return None


def next_link(header: str) -> str | None:
    """The next URL in a Link header."""
    for link in _LINK.finditer(header):
        # Sentry always has a next link, and says beside it whether that holds anything.
        if 'results="false"' in link[2]:
            continue
        relations = [
            quoted or bare
            for name, quoted, bare in re.findall(_PARAMETER, link[2])
            if name.lower() == "rel"
        ]
        # Only the first rel counts, and it may name several relations.
        if relations and "next" in relations[0].lower().replace("'", "").split():
            return link[1].strip()
    return None


@functools.lru_cache(maxsize=4096)
def key_words(key: str | int) -> tuple[str, ...]:
    """`nextPageURL`, `next_page_url` and `x:Next-Page.Url` are all next, page, url."""
    found = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", local_name(str(key)))
    return tuple(word.lower() for word in found)


def whole_number(value: Any) -> int | None:
    found = re.fullmatch(r"\s*(\d{1,18}|\d{1,3}(?:,\d{3}){1,5})(\.0*)?\s*", str(value))
    return int(found[1].replace(",", "")) if found else None


def _is_url(fact: Fact) -> bool:
    text = fact.value.strip() if isinstance(fact.value, str) else ""
    is_named_so = fact.name.endswith(tuple(URL_KEYS)) and re.search(r"[/.(]", text)
    return bool(_URL.match(text) or is_named_so)


def _names_link(fact: Fact) -> bool:
    if fact.name in URL_KEYS:
        outer = [key for key in fact.keys[:-1] if isinstance(key, str)]
        return bool(outer) and _LINK_NAME.fullmatch(folded(outer[-1])) is not None
    return _LINK_NAME.fullmatch(fact.name) is not None


def _has_only_blanks(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    # An XML element whose text is gone and whose attributes remain, as OAI-PMH ends a list.
    return all(key.startswith("@") or inner in (None, "") for key, inner in value.items())


def _header_facts(headers: Mapping[str, str]) -> Iterator[Fact]:
    for name, value in headers.items():
        if name.lower() == "content-range" and not value.startswith("bytes"):
            yield Fact("total", value.rpartition("/")[2], (name,), header=True)
        elif name.lower() == "x-pagination":
            # ASP.NET puts the paging facts in one header, as JSON.
            for key, inner in re.findall(r'"(\w+)"\s*:\s*(\d+|true|false)', value):
                yield Fact(folded(key), inner, (name,), header=True)
        elif re.search("next|total|pages|more|count|continu|locator|cursor", name, re.I):
            yield Fact(folded(_HEADER_PREFIX.sub("", name)), value, (name,), header=True)


def _envelope_facts(envelope: Envelope) -> Iterator[Fact]:
    """Those nearest the records first."""
    for keys, level in envelope.places():
        # Beside a record's own id, `total` is an amount.
        below = envelope.trail[len(keys) : len(keys) + 1]
        of_results = {*map(folded, (*below, *level))} & (vocabulary.RECORD_LISTS - {"items"})
        own = has_own_id(level) and not of_results and not vocabulary.is_paged(level)
        for fact in _facts({n: v for n, v in level.items() if (n,) != below}, keys, True, 0):
            if not (own and fact.name in ("total", "count") and len(fact.keys) == len(keys) + 1):
                yield fact


def _facts(
    node: dict[str, Any], keys: tuple[str | int, ...], near: bool, depth: int
) -> Iterator[Fact]:
    for name, value in node.items():
        path, key = (*keys, name), folded(name)
        if isinstance(value, dict) and "#text" in value:
            yield Fact(key, value["#text"], path, near)
        elif name != "#text":
            yield Fact(key, value, path, near)
        holds_paging = vocabulary.holds_paging(name)
        holds_paging = holds_paging or (depth > 0 and key in vocabulary.LIKELY_LISTS)
        most = None if key in ("link", "links") else 20
        items = enumerate(value[:most]) if isinstance(value, list) else [(None, value)]
        for position, item in items:
            if not isinstance(item, dict) or depth >= _DEEPEST:
                continue
            inner = path if position is None else (*path, position)
            if link := _related_next(item):
                yield Fact("next", link[1], (*inner, link[0]), near)
            elif position is None or holds_paging:
                yield from _facts(item, inner, near and holds_paging, depth + 1)


def _related_next(item: dict[str, Any]) -> tuple[str, Any] | None:
    """The URL in an entry such as {"rel": "next", "href": ...}."""
    facts = {
        # FHIR's XML has each value in an attribute.
        folded(name): (name, value.get("@value") if isinstance(value, dict) else value)
        for name, value in item.items()
    }
    relation = facts.get("rel") or facts.get("relation")
    if relation and "next" in re.findall(r"[\w-]+", str(relation[1]).lower()):
        return next((facts[name] for name in ("href", "url", "uri", "text") if name in facts), None)
    return None


class Convention(NamedTuple):
    """`signs` are names in a response, without case or punctuation, that hint at it.

    For a cursor the sign is the field that holds it. A `number` is a page or an offset, from 0 or
    from 1, and only a probe can tell which.
    """

    known_from: str
    kind: str  # cursor, keyset or number
    signs: frozenset[str]
    param: str
    size_param: str


def _table(text: str) -> tuple[Convention, ...]:
    rows = ([cell.strip() for cell in line.split("|")] for line in text.strip().splitlines())
    return tuple(Convention(a, kind, words(signs), p, size) for a, kind, signs, p, size in rows)


# The likelier ones come first.
CONVENTIONS = _table("""
Slack         | cursor | nextcursor cursor           | cursor             | limit
Notion        | cursor | nextcursor                  | start_cursor       | page_size
Google        | cursor | nextpagetoken               | pageToken          | pageSize
Jira Cloud    | cursor | nextpagetoken               | nextPageToken      | maxResults
Zoom          | cursor | nextpagetoken               | next_page_token    | page_size
gRPC gateways | cursor | nextpagetoken               | page_token         | page_size
Airtable      | cursor | offset                      | offset             | pageSize
S3            | cursor | nextcontinuationtoken       | continuation-token | max-keys
S3, Azure     | cursor | nextmarker                  | marker             | max-keys
OAI-PMH       | cursor | resumptiontoken             | resumptionToken    |
HubSpot       | cursor | after endcursor next        | after              | limit
Zendesk       | cursor | aftercursor                 | page[after]        | page[size]
X             | cursor | nexttoken                   | pagination_token   | max_results
AWS           | cursor | nexttoken                   | nextToken          | maxResults
Kubernetes    | cursor | continue                    | continue           | limit
Stripe search | cursor | nextpage                    | page               | limit
Salesforce    | cursor | sforcelocator               | locator            | maxRecords
DynamoDB      | cursor | lastevaluatedkey            | ExclusiveStartKey  | Limit
Datasette     | cursor | next                        | _next              | _size
Bitrix24      | cursor | next                        | start              |
plain         | cursor | continuation                | continuationToken  | limit
plain         | cursor | token                       | token              | limit
Stripe        | keyset | hasmore                     | starting_after     | limit
Shopify       | keyset |                             | since_id           | limit
Django        | keyset |                             | id__gt             | limit
OpenAI        | keyset | lastid                      | after              | limit
S3            | keyset | istruncated                 | marker             | max-keys
plain         | keyset |                             | after_id           | limit
GitHub        | keyset |                             | since              | per_page
plain         | keyset |                             | startAfter         | limit
plain         | keyset |                             | start_after        | limit
Spring        | number | pageable totalelements      | page               | size
plain         | number | page currentpage totalpages | page               | per_page
plain         | number | offset                      | offset             | limit
plain         | number | skip                        | skip               | limit
Solr          | number | start numfound              | start              | rows
plain         | number | pagenumber                  | pageNumber         | pageSize
Jira          | number | startat                     | startAt            | maxResults
SCIM          | number | startindex                  | startIndex         | count
OData         | number | odatacount odatacontext     | $skip              | $top
Elasticsearch | number | timedout                    | from               | size
plain         | number |                             | page_number        | page_size
JSON:API      | number | jsonapi                     | page[number]       | page[size]
JSON:API      | number | jsonapi                     | page[offset]       | page[limit]
plain         | number | pageindex                   | pageIndex          | pageSize
plain         | number | pageno                      | pageNo             | pageSize
plain         | number | pagenum                     | pageNum            | pageSize
plain         | number |                             | p                  | limit
Socrata       | number |                             | $offset            | $limit
FHIR          | number |                             | _offset            | _count
ArcGIS        | number | exceededtransferlimit       | resultOffset       | resultRecordCount
SRU           | number | nextrecordposition          | startRecord        | maximumRecords
Google Data   | number | itemsperpage                | start-index        | max-results
ServiceNow    | number |                             | sysparm_offset     | sysparm_limit
""")

NUMBER_PARAMS = {folded(c.param) for c in CONVENTIONS if c.kind == "number"} | {"currentpage"}
TOKEN_PARAMS = {folded(c.param) for c in CONVENTIONS if c.kind != "number"} - {"token", "since"}


def names_page(name: str) -> bool:
    return folded(name) == "p" or ("page" in folded(name) and "offset" not in folded(name))


def is_position(name: str, value: str) -> bool:
    """`from=20` is one; `from=2030-01-01` and `size=XL` are filters, and so is a Unix time."""
    if _POSITION_OR_SIZE.fullmatch(folded(name)) and value.isdecimal():
        return len(value) < 8 or folded(name).endswith(("id", "offset", "skip"))
    is_named_so = _TOKEN_PARAM.fullmatch(folded(name)) or re.search("after|before", folded(name))
    return bool(is_named_so) and is_token(name, value)


def is_token(name: str, value: str) -> bool:
    """A token carries the whole query, and servers refuse or misread parameters beside it."""
    if _TOKEN_PARAM.fullmatch(folded(name)):
        return True
    if _PLACE_NAME.fullmatch(folded(name)):
        return not re.fullmatch(r"[-+\d.:TZ ]*", value)
    return _OPAQUE_VALUE.fullmatch(value) is not None and not re.match(r"\d{4}-\d\d-", value)
