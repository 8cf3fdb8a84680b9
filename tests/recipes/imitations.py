"""Scripts that response in the documented shape of each API, and refuse what it would refuse."""

import base64
import datetime
from urllib.parse import parse_qsl

from lxml import etree

from tests.loopback import CSV, XML, Reply

SECRET = "recipe-s3cret<&>"
NUMBERS = range(1, 231)
# How many rows the analytics report has for each day.
PAGES_SEEN = {
    datetime.date(2025, 2, 27): 3,
    datetime.date(2025, 2, 28): 10_005,
    datetime.date(2025, 3, 1): 0,
    datetime.date(2025, 3, 2): 4,
}
_TOKEN = "issued-token-1"
_REFUSED = Reply({"message": "Bad credentials"}, status=401)
_UNKNOWN = Reply({"message": "Not found"}, status=404)


def _refusal(call, path, authorization):
    if call.headers["Authorization"] != authorization:
        return _REFUSED
    return None if call.path.startswith(path) else _UNKNOWN


def _token(call, **wanted):
    form = dict(parse_qsl(call.body.decode()))
    wanted |= {"grant_type": "client_credentials", "client_secret": SECRET}
    if not (wanted.items() <= form.items() and form.get("client_id")):
        return Reply({"error": "invalid_client"}, status=400)
    return {"access_token": _TOKEN, "token_type": "Bearer"}


def _slice(at, size):
    """The numbers, and where the next page starts if there is one."""
    return NUMBERS[at : at + size], at + size if at + size < len(NUMBERS) else None


def github(call):
    page, size = max(call.integer("page", 1), 1), min(call.integer("per_page", 30), 100)
    numbers, following = _slice((page - 1) * size, size)
    there = f"http://{call.headers['Host']}/repositories/7/issues"
    link = f'<{there}?state=all&per_page={size}&page={page + 1}>; rel="next"' if following else None
    issues = [{"id": 900 + n, "number": n, "user": {"login": "a"}, "labels": []} for n in numbers]
    refusal = _refusal(call, ("/repos/OWNER/REPO/issues", "/repositories/7/"), f"Bearer {SECRET}")
    return refusal or Reply(issues, headers={"Link": link})


def stripe(call):
    if call.params.keys() - {"limit", "starting_after"} or call.integer("limit") > 100:
        return Reply({"error": {"type": "invalid_request_error"}}, status=400)
    after = int(call.params.get("starting_after", "cus_0")[4:])
    numbers, following = _slice(after, call.integer("limit", 10))
    data = [{"id": f"cus_{n}", "object": "customer", "balance": n} for n in numbers]
    page = {"object": "list", "url": "/v1/customers", "has_more": bool(following), "data": data}
    return _refusal(call, "/v1/customers", f"Bearer {SECRET}") or page


def jira(call):
    at = int(call.params.get("nextPageToken", "CA0")[2:])
    numbers, following = _slice(at, min(call.integer("maxResults", 50), 100))
    fields = {"summary": "Fix it", "status": {"name": "Open"}}
    issues = [{"id": str(10_000 + n), "key": f"OPS-{n}", "fields": fields} for n in numbers]
    more = {"nextPageToken": f"CA{following}"} if following else {}
    pair = base64.b64encode(f"you@example.com:{SECRET}".encode()).decode()
    refusal = _refusal(call, "/rest/api/3/search/jql", f"Basic {pair}")
    return refusal or {"issues": issues, "isLast": not following} | more


def salesforce(call):
    path = "/services/data/v63.0/query"
    if call.path == "/services/oauth2/token":
        return _token(call)
    locator = call.path.removeprefix(path).partition("-")[2]
    if bool(locator) == ("q" in call.params):
        return Reply([{"errorCode": "MALFORMED_QUERY"}], status=400)
    numbers, following = _slice(int(locator or 0), 200)
    records = [{"attributes": {"type": "Account"}, "Id": f"001{n}", "Name": "A"} for n in numbers]
    more = {"nextRecordsUrl": f"{path}/01gD00-{following}"} if following else {}
    page = {"totalSize": len(NUMBERS), "done": not following, "records": records} | more
    return _refusal(call, path, f"Bearer {_TOKEN}") or page


class SalesforceBulk:
    PATH = "/services/data/v63.0/jobs/query"

    def __init__(self):
        self.states = []

    def __call__(self, call):
        if call.path == "/services/oauth2/token":
            return _token(call)
        return _refusal(call, self.PATH, f"Bearer {_TOKEN}") or self._respond(call)

    def _respond(self, call):
        request = (call.method, call.path.removeprefix(self.PATH))
        job = {"id": "750R0", "operation": "query", "object": "Account", "contentType": "CSV"}
        if request == ("POST", "") and call.json.keys() == {"operation", "query"}:
            self.states = ["InProgress", "JobComplete"]
            return job | {"state": "UploadComplete"}
        if request == ("GET", "/750R0"):
            return job | {"state": self.states.pop(0) if self.states else "JobComplete"}
        locator = call.params.get("locator", "MTA0")
        if request != ("GET", "/750R0/results") or self.states or not locator.startswith("MTA"):
            return Reply([{"errorCode": "INVALIDJOBSTATE"}], status=400)
        numbers, following = _slice(int(locator[3:]), 100)
        headers = {
            "Sforce-Locator": f"MTA{following}" if following else "null",
            "Sforce-NumberOfRecords": len(numbers),
        }
        lines = "".join(f'"001R{n}","A, Inc."\n' for n in numbers)
        return Reply(f'"Id","Name"\n{lines}', CSV, headers=headers)


def graph(call):
    here = f"http://{call.headers['Host']}"
    if call.path == "/TENANT-ID/oauth2/v2.0/token":
        return _token(call, scope=f"{here}/.default")
    numbers, following = _slice(int(call.params.get("$skiptoken", "RFNw0")[4:]), 100)
    link = f"{here}/v1.0/users?$select=id,displayName,mail&$top=999&$skiptoken=RFNw{following}"
    page = {
        "@odata.context": f"{here}/v1.0/$metadata#users",
        **({"@odata.nextLink": link} if following else {}),
        "value": [{"id": f"u-{n}", "displayName": "A", "mail": None} for n in numbers],
    }
    return _refusal(call, "/v1.0/users", f"Bearer {_TOKEN}") or page


def elasticsearch(call):
    body = call.json
    if body.keys() - {"query", "sort", "size", "track_total_hits", "search_after"} or call.params:
        return Reply({"error": {"type": "parsing_exception"}, "status": 400}, status=400)
    hits = [
        {
            "_index": "orders",
            "_id": f"o{n}",
            "_score": None,
            "_source": {"order_id": n, "placed_at": f"2025-03-01T00:00:{n // 7:02}Z"},
            "sort": [1_740_787_200_000 + n // 7 * 1000, n],
        }
        for n in NUMBERS
    ]
    later = [hit for hit in hits if hit["sort"] > body.get("search_after", [])]
    total = {"value": len(hits), "relation": "eq"}
    return _refusal(call, "/orders/_search", f"ApiKey {SECRET}") or {
        "took": call.number,
        "timed_out": False,
        "_shards": {"total": 1, "successful": 1, "skipped": 0, "failed": 0},
        "hits": {"total": total, "max_score": None, "hits": later[: body.get("size", 10)]},
    }


def analytics(call):
    """Includes both ends. A report with no rows, as on 1 March, has no `rows` or `rowCount`."""
    body = call.json
    if body.keys() - {"dateRanges", "dimensions", "metrics", "offset", "limit"}:
        return Reply({"error": {"code": 400, "status": "INVALID_ARGUMENT"}}, status=400)
    first, last = (
        datetime.date.fromisoformat(body["dateRanges"][0][end]) for end in ("startDate", "endDate")
    )
    days = [first + datetime.timedelta(n) for n in range((last - first).days + 1)]
    rows = [
        {
            "dimensionValues": [{"value": f"{day:%Y%m%d}"}, {"value": f"/p/{n}"}],
            "metricValues": [{"value": str(n)}],
        }
        for day in days
        for n in range(PAGES_SEEN.get(day, 3))
    ]
    page = rows[int(body.get("offset", 0)) :][: int(body.get("limit", 10_000))]
    report = {
        "dimensionHeaders": body["dimensions"],
        "metricHeaders": [metric | {"type": "TYPE_INTEGER"} for metric in body["metrics"]],
        **({"rows": page} if page else {}),
        **({"rowCount": len(rows)} if rows else {}),
        "metadata": {"currencyCode": "USD", "timeZone": "Etc/UTC"},
        "kind": "analyticsData#runReport",
    }
    if fields := call.params.get("fields"):
        report = {name: value for name, value in report.items() if name in fields.split(",")}
    return _refusal(call, "/v1beta/properties/PROPERTY-ID:runReport", f"Bearer {SECRET}") or report


def graphql(call):
    at = int(call.json.get("variables", {}).get("after", "Y3Vy0")[4:])
    numbers, following = _slice(at, 100)
    pulls = {
        "nodes": [{"number": n, "title": "Fix it"} for n in numbers],
        "pageInfo": {"endCursor": f"Y3Vy{numbers[-1]}", "hasNextPage": bool(following)},
    }
    page = {"data": {"repository": {"pullRequests": pulls}}}
    return _refusal(call, "/graphql", f"Bearer {SECRET}") or page


def soap(call):
    request = etree.fromstring(call.body).find("{*}Body/{urn:example:orders}ListOrders")
    proper = call.headers["SOAPAction"] and call.headers["Content-Type"].startswith("text/xml")
    if proper and request.findtext("{*}ApiKey") == SECRET:
        numbers, _ = _slice((int(request.findtext("{*}Page")) - 1) * 100, 100)
        orders = "".join(f"<Order><Number>{n}</Number><Sum>1.5</Sum></Order>" for n in numbers)
        inside = f'<ListOrdersResponse xmlns="urn:example:orders">{orders}</ListOrdersResponse>'
    else:
        inside = "<s:Fault><faultcode>s:Client</faultcode><faultstring>No</faultstring></s:Fault>"
    envelope = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/">'
    status = 500 if "Fault" in inside else 200
    return Reply(f"{envelope}<s:Body>{inside}</s:Body></s:Envelope>", "text/xml", status)


def ecb(call):
    rates = "<Cube currency='USD' rate='1.25'/><Cube currency='JPY' rate='160.5'/>"
    days = "".join(f"<Cube time='2025-03-0{day}'>{rates}</Cube>" for day in (4, 3))
    return Reply(
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<gesmes:Envelope xmlns:gesmes="http://www.gesmes.org/xml/2002-08-01" '
        'xmlns="http://www.ecb.int/vocabulary/2002-08-01/eurofxref">'
        "<gesmes:subject>Reference rates</gesmes:subject>"
        "<gesmes:Sender><gesmes:name>European Central Bank</gesmes:name></gesmes:Sender>"
        f"<Cube>{days}</Cube></gesmes:Envelope>",
        XML,
    )
