"""The names that APIs give their paging parameters. They order guesses, and prove nothing."""

import re
from typing import NamedTuple

from rest_connector.detect.vocabulary import folded, words

_POSITION_OR_SIZE = re.compile(
    r"(page|result)?(offset|skip|top|limit|size|start|from|number|num|no|index|after|before)|"
    r"p|page|perpage|count|rows|take|first|(since|after|max)id|resultrecordcount|"
    r"start(at|index|row|position|record|ingafter)|max(results|items|keys|records)"
)
_TOKEN_PARAM = re.compile(r".*(token|cursor|marker)|continu.*|pageinfo|scroll(id)?")
_PLACE_NAME = re.compile(r"(page)?(after|before|next|marker|offset|page|bookmark)")
_OPAQUE_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}")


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
Stripe, OCI   | cursor | nextpage                    | page               | limit
Salesforce    | cursor | sforcelocator               | locator            | maxRecords
DynamoDB      | cursor | lastevaluatedkey            | ExclusiveStartKey  | Limit
Datasette     | cursor | next                        | _next              | _size
Bitrix24      | cursor | next                        | start              |
plain         | cursor | continuation                | continuationToken  | limit
plain         | cursor | token                       | token              | limit
plain         | cursor | continuation                | continuation_token | limit
plain         | cursor | nexttoken                   | next_token         | limit
plain         | cursor | nextpagetoken               | paginationToken    | limit
plain         | cursor | nextcursor                  | page[cursor]       | page[size]
Intercom      | cursor | startingafter               | starting_after     | per_page
Solr          | cursor | nextcursormark              | cursorMark         | rows
OData         | cursor | skiptoken                   | $skiptoken         | $top
plain         | cursor | lastkey lastevaluatedkey    | startKey           | limit
Stripe        | keyset | hasmore                     | starting_after     | limit
Shopify       | keyset |                             | since_id           | limit
Django        | keyset |                             | id__gt             | limit
OpenAI        | keyset | lastid                      | after              | limit
S3            | keyset | istruncated                 | marker             | max-keys
plain         | keyset |                             | after_id           | limit
EasyPost      | keyset | hasmore                     | before_id          | page_size
Mastodon      | keyset |                             | max_id             | limit
Discord       | keyset |                             | before             | limit
plain         | keyset | lastid                      | last_id            | limit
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
plain         | number | pagenumber                  | PageNumber         | PageSize
plain         | number | currentpage                 | currentPage        | pageSize
plain         | number |                             | page_no            | page_size
JSON Server   | number |                             | _page              | _limit
Keycloak      | number |                             | first              | max
Alfresco      | number | skipcount                   | skipCount          | maxItems
NCBI          | number | retstart                    | retstart           | retmax
DocuSign      | number | startposition               | start_position     | count
ServiceNow    | number |                             | sysparm_offset     | sysparm_limit
""")

NUMBER_PARAMS = {folded(c.param) for c in CONVENTIONS if c.kind == "number"} | {"currentpage"}
TOKEN_PARAMS = {folded(c.param) for c in CONVENTIONS if c.kind != "number"} - {"token", "since"}


def names_page(name: str) -> bool:
    """`pageNumber` does. `pageOffset` and `pageStartIndex` count rows."""
    name = folded(name)
    return name in ("p", "pg") or ("page" in name and not re.search("offset|pagestart|skip", name))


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
