"""Every list of usual names in a response, compared without case, punctuation or namespace."""

import functools
import re
from collections.abc import Iterable

from rest_connector.paths.xml_path import local_name


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Where the records are.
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
# Those of them that some APIs have as resources.
SOMETIMES_RECORDS = words("fields columns links extensions")
LINKED_DATA_LISTS = words("graph member")
XML_RECORDS = words("item entry record row")
NEVER_XML_RECORDS = NEVER_RECORDS - {"fields"} | words("header head request resumptiontoken")
# The root elements of well-known XML formats, and the path of their records.
KNOWN_XML_ROOTS = {
    "feed": "./entry",
    "rss": "./channel/item",
    "RDF": "./item",
    "ListBucketResult": "./Contents",
    "urlset": "./url",
    "Envelope": "./Cube/Cube/Cube",
    "response": "./result/doc",
}
# Lists that name the columns of records sent as arrays.
COLUMN_LISTS = words("columns columnnames columnheaders header headers fields rowtype")
TABLE_ROWS = words("rows data values")
# Lists that are usually empty, and then don't mean that there are no records.
NOTICES = re.compile(r".*(message|notice|notification|warning|error|alert|failure|info|note)s?")
YEAR = re.compile(r"(19|20)\d\d")  # the one number that often names a column
# Fields that a record has, and an envelope doesn't.
IDENTIFYING = words("name title key uuid guid slug email login username")
IDENTIFIER = re.compile(r"@?(?i:id|uuid|guid|sid|key|number|.*_id)|.*[a-z]I[dD]")
# How the identifier of a request begins, as opposed to that of a record.
REQUEST_IDENTIFIER = re.compile("req|trace|correlation|log|error")

# Paging.
LINKS = words("link links _links")
NEXT_TOKENS = words("nextpagetoken nexttoken nextcursor odatanextlink")
# These may count the rows of one page or of all pages.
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

# Failures. detect/failures.py says when each counts.
ERRORS = re.compile(r"(has|validation|.*user)?errors|error|errormessages?|fault")
ERROR_CODES = words("errcode timedout")
FAILURE_COUNTS = re.compile(
    r"(has|num|numberof|total|insert|write|validation|partialfailure)?"
    r"(errors?|failures?|failed|rejected|unprocessed)(records?|items|rows|entries|put)?(count)?"
    r"|errorcode"
)
SUCCESS_FLAGS = words("ok success issuccess succeeded")
COMPLETE_FLAGS = words("jobcomplete")
PARTIAL_FLAGS = words("incompleteresults partialresults incompletesearch terminatedearly")
STATUSES = words("status stat code statuscode resultcode httpstatus httpstatuscode")
VAGUE_STATUSES = words("result outcome")
MESSAGES = ("message", "msg", "errmsg", "reason", "detail")
EXPLANATIONS = words("errorcode errordescription exception") | set(MESSAGES)
XML_ERROR_ROOTS = words(
    "error errorresponse fault exceptionreport serviceexceptionreport exception"
)
# Values of an error field that mean that there is no error.
NO_ERROR = words("0 00 000 0000 false none null ok success noerror")

# The response to a write.
RESULT_LISTS = LIKELY_LISTS | words("responses statuses")
RESULT_WRAPPERS = words("data result response meta status summary body d")
ROW_HOLDERS = words("properties fields attributes data record row item input")
# What a report on a row may hold besides an identifier and a sign of failure.
REPORT_FIELDS = re.compile(
    r".*(message|msg|reason)s?|details?|body|response|(http)?headers|index|row|method|location|"
    r"seq|href|ur[il]|description|type|action|operation"
)
# Inside a stored record, only these hold a report and not the record's own data.
REPORT_HOLDERS = RESULT_WRAPPERS | words("results responses")
# These describe the request or repeat it, and say nothing of how it went.
NEVER_REPORTS = words(
    "warning warnings link links included includes headers httpheaders shards schema debug "
    "request metadata"
)
ROW_INDEXES = words("index idx rowindex itemindex recordindex inputindex")
WRITE_FLAGS = words("successful issuccessful wassuccessful isok accepted saved stored acknowledged")
WRITE_STATUSES = words("ack state responsecode returncode retcode ret errno statustext")
TYPE_NAMES = words("typename type object kind")
WRITE_ERRORS = re.compile(
    r"err|(is|field|form|row|record|api)errors?|exception|error(msg|text|list|"
    r"descriptions?|details?)|failurereasons?"
)
UNSTORED_COUNTS = re.compile(
    r"(n|num|numberof|total)?(rows?|records?|items?|events?|entries|documents?|lines)?"
    r"(errors?|errored|failures?|failed|rejected|unprocessed|skipped|ignored|invalid|dropped|"
    r"discarded|quarantined|unsuccessful|not(created|inserted|saved|processed|found))"
    r"(rows?|records?|items?|events?|entries|entry|documents?|lines|ids|keys|requests)?(count)?"
)
STORED_COUNTS = re.compile(
    r"(n|num|numberof|total)?(rows?|records?|items?|events?)?"
    r"(inserted|created|updated|upserted|modified|matched|unchanged|existing|deleted|accepted|"
    r"imported|ingested|processed|succeeded|successful|success(?=count)|written|stored|saved|added|"
    r"affected)"
    r"(rows?|records?|items?|events?)?(count)?"
)
# A whole status or code, without case or punctuation.
FAILED_STATES = re.compile(
    r"(?!no|without).*(errors?|failed|failures?|exception|denied|exceeded)|(error|fail|invalid).*|"
    r"rejected|refused|skipped|ignored|dropped|aborted|unauthori[sz]ed|unauthenticated|forbidden|"
    r"conflict|duplicate.*|alreadyexists|badrequest|not(found|ok|created|saved|allowed)|nok|ko|err|"
    r"unsuccessful|throttled|ratelimited|timeout|timedout|partial(success)?|[45]\d\d([a-z]+)?"
)
FAILURE_WORDS = re.compile(
    r"\b(err(ors?)?|fail(s|ed|ures?)?|invalid|denied|rejected|refused|unauthori[sz]ed|forbidden|"
    r"\w*exception|traceback|fatal|unable to|could ?n[o']t|can ?no?'?t|not (found|allowed|saved|"
    r"authori[sz]ed)|bad request|too many|unavailable|expired|exceeded|missing|is required|"
    r"timed out|maintenance|skipped)\b|^\W*(nok|ko)\b",
    re.I,
)
SUCCESS_WORDS = re.compile(
    r"\b(ok|success\w*|succeeded|created|saved|updated|added|accepted|done|queued|sent|"
    r"completed?|received)\b|成功",
    re.I,
)
SIGN_IN_URL = re.compile(
    r"(^|[/._-])(log[_-]?[io]n|sign[_-]?[io]n|sso|saml2?|oauth2?|auth|authori[sz]e|authenticate|"
    r"sessions?/new)(\.\w+)?(/(?!(.*/)?[0-9][\w-]*$)|[.;]|$)",
    re.I,
)


@functools.lru_cache(maxsize=4096)
def folded(name: str | int) -> str:
    """`has_more`, `hasMore` and `x:Has-More` are all `hasmore`."""
    return re.sub(r"[^a-z0-9]", "", local_name(str(name)).lower())


def has_own_id(names: Iterable[str]) -> bool:
    return any(name.lower() in ("id", "_id", "@id") for name in names)


def is_envelope_name(name: str) -> bool:
    """Whether the name is likelier to describe the response than to be a record's field."""
    return folded(name) in NEVER_RECORDS or _ENVELOPE.fullmatch(folded(name)) is not None


def holds_paging(name: str) -> bool:
    """Whether an object of this name, beside the records, usually holds paging fields."""
    return _PAGING_HOLDER.fullmatch(folded(name)) is not None or folded(name) in TOTALS


def is_paged(names: Iterable[str]) -> bool:
    """Whether an object with these names is surely a page. A bare `total` isn't enough."""
    keys = set(map(folded, names))
    return bool(keys & (TOTALS - PAGE_OR_ALL - {"total"})) or any(map(_NEXT.fullmatch, keys))
