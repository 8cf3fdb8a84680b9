"""How APIs name their paging parameters. Data only: the likelier comes first."""

from typing import NamedTuple

from rest_connector.detect.vocabulary import words


class Convention(NamedTuple):
    """`signs` are names in a response, without case or punctuation, that hint at it.

    For a cursor the sign is the field that holds it. A `number` is a page or an offset, from 0 or
    from 1: which, the server shows.
    """

    known_from: str
    kind: str  # cursor, keyset or number
    signs: frozenset[str]
    param: str
    size_param: str


def _table(text: str) -> tuple[Convention, ...]:
    rows = ([cell.strip() for cell in line.split("|")] for line in text.strip().splitlines())
    return tuple(Convention(a, kind, words(signs), p, size) for a, kind, signs, p, size in rows)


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

SIZE_NAMES = words(
    "limit size perpage pagesize maxresults maxkeys maxrecords top rows take pagelimit pagelen "
    "itemsperpage hitsperpage resultsperpage"
)
