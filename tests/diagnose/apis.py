"""Imitations of the ways in which APIs page. Each takes the rows, and gives a server's script."""

from tests.loopback import CSV, XML, Reply

SIZE = 10


def things(count):
    """Ids with gaps, so that a key can't pass for an offset."""
    return [{"id": 1000 + 7 * n, "n": n} for n in range(1, count + 1)]


def check_named(report, name):
    return next(check for check in report.checks if check.name == name)


def failed(report):
    return [check.name for check in report.checks if check.status == "failed"]


def token_for(at, rows):
    return f"t-{at:x}=" if at < len(rows) else None


def place_of(token):
    return int(token[2:-1], 16) if token else 0


def bare(part, at, rows):
    return part


def with_total(part, at, rows):
    return {"total": len(rows), "items": part}


def by_page(param="page", first=1, wrap=bare, size="per_page", cap=25, past_end=None):
    def api(rows):
        def script(call):
            length = min(call.integer(size, SIZE), cap)
            at = (max(call.integer(param, first), first) - first) * length
            if at >= len(rows) and past_end:
                return Reply({"detail": "No such page"}, status=past_end)
            return wrap(rows[at : at + length], at, rows)

        return script

    return api


def by_offset(param="offset", first=0, wrap=bare, size="limit", cap=25, step=1):
    def api(rows):
        def script(call):
            at = max(call.integer(param, first) - first, 0) // step * step
            return wrap(rows[at:][: min(call.integer(size, SIZE), cap)], at, rows)

        return script

    return api


def by_token(param, wrap, size="limit", in_body=False):
    def api(rows):
        def script(call):
            given = call.json if in_body else call.params
            at = place_of(given.get(param))
            part = rows[at:][: min(int(given.get(size, SIZE)), 25)]
            return wrap(part, token_for(at + len(part), rows))

        return script

    return api


def by_key(param, flagged=True):
    def api(rows):
        def script(call):
            rest = [row for row in rows if row["id"] > call.integer(param)]
            size = min(call.integer("limit", SIZE), 25)
            if not flagged:
                return rest[:size]
            return {"object": "list", "data": rest[:size], "has_more": len(rest) > size}

        return script

    return api


def strict(api, *known):
    """Refuses parameters that it doesn't know."""

    def made(rows):
        script, refusal = api(rows), Reply({"message": "Unknown parameter"}, status=400)
        return lambda call: script(call) if call.params.keys() <= set(known) else refusal

    return made


def elements(name, part):
    return "".join(f"<{name}><Key>k{row['id']}</Key><n>{row['n']}</n></{name}>" for row in part)


def s3(part, token):
    more = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    flag = f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>"
    inside = f"<Name>b</Name>{flag}{more}{elements('Contents', part)}"
    return Reply(f"<ListBucketResult>{inside}</ListBucketResult>", XML)


def s3_by_marker(rows):
    def script(call):
        rest = [row for row in rows if f"k{row['id']}" > call.params.get("marker", "")]
        flag = f"<IsTruncated>{str(len(rest) > SIZE).lower()}</IsTruncated>"
        inside = f"<Name>b</Name>{flag}{elements('Contents', rest[:SIZE])}"
        return Reply(f"<ListBucketResult>{inside}</ListBucketResult>", XML)

    return script


def oai_pmh(rows):
    """The token is an exclusive argument."""
    script, refusal = by_token("resumptionToken", oai)(rows), '<error code="badArgument">No</error>'
    allowed = ({"verb", "metadataPrefix"}, {"verb", "resumptionToken"})
    refused = Reply(f"<OAI-PMH>{refusal}</OAI-PMH>", XML)
    return lambda call: script(call) if set(call.params) in allowed else refused


def oai(part, token):
    inside = (
        f'{elements("record", part)}<resumptionToken cursor="0">{token or ""}</resumptionToken>'
    )
    return Reply(f"<OAI-PMH><request/><ListRecords>{inside}</ListRecords></OAI-PMH>", XML)


def spring(part, at, rows):
    return {
        "content": part,
        "pageable": {"pageNumber": at // SIZE, "pageSize": SIZE, "offset": at},
        "totalElements": len(rows),
        "last": at + len(part) >= len(rows),
    }


def linked(part, at, rows):
    more = at + len(part) < len(rows)
    link = {"Link": f'</items?offset={at + len(part)}>; rel="next"'} if more else {}
    return Reply(part, headers=link)


def linked_inside(part, at, rows):
    more = at + len(part) < len(rows)
    return {
        "next": f"http://backend.invalid/items?o={at + len(part)}" if more else None,
        "data": part,
    }


def graphql(rows):
    def script(call):
        at = place_of(call.json.get("variables", {}).get("from"))
        part = rows[at : at + SIZE]
        info = {"endCursor": f"t-{at + len(part):x}=", "hasNextPage": at + SIZE < len(rows)}
        return {"data": {"shop": {"things": {"nodes": part, "pageInfo": info}}}}

    return script


def paged_in_body(rows):
    def script(call):
        at = (call.json["paging"]["page"] - 1) * SIZE
        return {"results": rows[at : at + SIZE] if at >= 0 else []}

    return script


def wrapping_page_zero(rows):
    return lambda call: rows[(call.integer("page", 1) - 1) * SIZE :][:SIZE]


def stamped(api):
    """Each record carries the number of the request that it came in."""
    return lambda rows: lambda call: [row | {"served": call.number} for row in api(rows)(call)]


def as_csv(part, at, rows):
    return Reply("id;n\n" + "".join(f"{row['id']};{row['n']}\n" for row in part), CSV)


def posting(body):
    return {"method": "POST", "body": body}


# Name -> the API, and the fields that any connection to it has.
CONVENTIONS = {
    "Stripe": (strict(by_key("starting_after"), "starting_after", "limit"), {}),
    "Slack": (
        by_token(
            "cursor",
            lambda p, t: {"ok": True, "members": p, "response_metadata": {"next_cursor": t or ""}},
        ),
        {},
    ),
    "Jira": (
        by_offset(
            "startAt",
            wrap=lambda p, at, rows: {
                "startAt": at,
                "maxResults": len(p),
                "total": len(rows),
                "issues": p,
            },
            size="maxResults",
        ),
        {},
    ),
    "Jira Cloud": (
        by_token("nextPageToken", lambda p, t: {"issues": p, "isLast": not t, "nextPageToken": t}),
        {},
    ),
    "Airtable": (
        by_token("offset", lambda p, t: {"records": p} | ({"offset": t} if t else {})),
        {},
    ),
    "Notion": (
        by_token(
            "start_cursor", lambda p, t: {"results": p, "next_cursor": t, "has_more": bool(t)}
        ),
        {},
    ),
    "Notion by POST": (
        by_token(
            "start_cursor",
            lambda p, t: {"results": p, "next_cursor": t, "has_more": bool(t)},
            in_body=True,
        ),
        posting({"filter": {"done": False}}),
    ),
    "Google": (by_token("pageToken", lambda p, t: {"files": p, "nextPageToken": t}), {}),
    "HubSpot": (
        by_token(
            "after", lambda p, t: {"results": p, "paging": {"next": {"after": t}} if t else {}}
        ),
        {},
    ),
    "X": (by_token("pagination_token", lambda p, t: {"data": p, "meta": {"next_token": t}}), {}),
    "a cursor for an unusual parameter": (
        by_token("continuationToken", lambda p, t: {"data": p, "next_cursor": t}),
        {},
    ),
    "a cursor in a header": (
        by_token("cursor", lambda p, t: Reply(p, headers={"X-Next-Cursor": t})),
        {},
    ),
    "Spring": (by_page(first=0, wrap=spring, size="size"), {}),
    "S3": (by_token("continuation-token", s3, "max-keys"), {}),
    "S3 by marker": (s3_by_marker, {}),
    "OAI-PMH": (oai_pmh, {"query_params": {"verb": "ListRecords", "metadataPrefix": "oai_dc"}}),
    "GraphQL": (
        graphql,
        posting(
            {"query": "query($from: String) { shop { things(after: $from) { nodes { n } } } }"}
        ),
    ),
    "SCIM": (
        by_offset(
            "startIndex",
            first=1,
            wrap=lambda p, at, rows: {
                "totalResults": len(rows),
                "startIndex": at + 1,
                "Resources": p,
            },
            size="count",
        ),
        {"query_params": {"filter": "active eq true"}},
    ),
    "a Link header": (by_offset(wrap=linked), {}),
    "a link to an inner host": (by_offset("o", wrap=linked_inside), {}),
    "a next page's number": (
        by_page(
            wrap=lambda p, at, rows: {
                "items": p,
                "next_page": at // len(p) + 2 if p and p[-1] != rows[-1] else None,
            }
        ),
        {},
    ),
    "page with a total": (by_page(wrap=with_total, past_end=404), {}),
    "offset with a total": (by_offset(wrap=with_total), {}),
    "page, no hint": (by_page(), {}),
    "page, no hint, 404 at the end": (by_page(past_end=404), {}),
    "page from 0, no hint": (by_page(first=0), {}),
    "page from 0, no hint, 404 at the end": (by_page(first=0, past_end=404), {}),
    "page whose 0 is the last rows": (wrapping_page_zero, {}),
    "page in the URL": (by_page(), {"query_params": {"page": 1, "per_page": 500}}),
    "page in the body": (paged_in_body, posting({"paging": {"page": 1}})),
    "pageNumber, no hint": (by_page("pageNumber"), {}),
    "page[number], no hint": (by_page("page[number]"), {}),
    "offset, no hint": (by_offset(), {}),
    "offset, strict": (strict(by_offset(), "offset", "limit"), {}),
    "offset from 1, no hint": (by_offset(first=1), {}),
    "offset in whole pages": (
        by_offset(wrap=lambda p, at, rows: {"offset": at, "data": p}, cap=SIZE, step=SIZE),
        {},
    ),
    "offset, rows with a time": (stamped(by_offset()), {}),
    "offset in CSV": (by_offset(wrap=as_csv), {}),
    "an offset called page": (by_offset("page"), {}),
    "a page called offset": (by_page("offset"), {}),
    "a page from 0 called offset": (by_page("offset", first=0), {}),
    "skip, no hint": (by_offset("skip"), {}),
    "$skip, no hint": (by_offset("$skip"), {}),
    "since_id, no hint": (by_key("since_id", flagged=False), {}),
}
