import json
import ssl
import threading
import time

import pytest
import trustme

from rest_connector import IncompleteReadError, ParseError, RequestError, RestConnectorError
from tests.loopback import CSV, JSON, XML, Reply, columns, numbered

ROWS = numbered(1, 23)
ALL = list(range(1, 24))


def numbers(server, **fields):
    return columns(server.connection(**fields).read()).get("n", [])


def by_page(*pages, beyond=(), zero=()):
    def script(call):
        page = call.integer("page", 1)
        return (
            (zero or []) if page == 0 else pages[page - 1] if page <= len(pages) else beyond or []
        )

    return script


def then(first, second):
    return lambda call: first if call.number == 1 else second


@pytest.mark.parametrize(
    "envelope",
    [
        {"next": "/items?p=2"},
        {"next_url": "?p=2"},
        {"next_page": "items?p=2"},
        {"nextPageUrl": "/items?p=2"},
        {"@odata.nextLink": "/items?p=2"},
        {"nextRecordsUrl": "/items?p=2", "done": False},
        {"links": {"next": "/items?p=2"}},
        {"paging": {"next": {"after": "2", "link": "/items?p=2"}}},
        {"_links": {"next": {"href": "/items?p=2"}}},
        {"links": [{"rel": "self", "href": "/items"}, {"rel": "next", "href": "/items?p=2"}]},
        {"@odata.nextLink": "items?p=2{&sort}"},
        {"links": [{"rel": "child"}] * 30 + [{"rel": "next", "href": "/items?p=2"}]},
        {"link": [{"relation": "next", "url": "/items?p=2"}]},
        {"meta": {"pagination": {"links": {"next": "/items?p=2"}}}},
    ],
    ids=str,
)
def test_auto_follows_usual_links(serve, envelope):
    server = serve(then({"data": numbered(1, 1)} | envelope, {"data": numbered(2, 2)}))
    assert numbers(server) == [1, 2]
    assert server.calls[1].target == "/items?p=2"


@pytest.mark.parametrize(
    "first",
    [
        Reply(
            numbered(1, 1),
            headers={
                "Link": '</a>; rel=prev; title="x, <y>; rel=next", </items?p=2>; REL="last NEXT"'
            },
        ),
        Reply(numbered(1, 1), headers={"Next-Page": "/items?p=2"}),
        Reply({"d": {"results": numbered(1, 1), "__next": "/items?p=2"}}),
        Reply(
            "<feed xmlns='http://www.w3.org/2005/Atom'>"
            "<link rel='next' href='/items?p=2'/><entry><n>1</n></entry></feed>",
            XML,
        ),
    ],
)
def test_auto_follows_headers_and_feeds(serve, first):
    server = serve(then(first, Reply(status=204)))
    assert numbers(server) == [1]
    assert server.calls[1].target == "/items?p=2"


@pytest.mark.parametrize(
    ("envelope", "headers"),
    [
        ({"hasMore": True}, {}),
        ({"pageInfo": {"hasNextPage": True, "endCursor": "c"}}, {}),
        ({"isLast": False}, {}),
        ({"done": False}, {}),
        ({"nextPageToken": "t"}, {}),
        ({"next": 2}, {}),
        ({"next_page": "2"}, {}),
        ({"offset": "itrAbc/rec1"}, {}),
        ({"response_metadata": {"next_cursor": "c"}}, {}),
        ({"paging": {"next": {"after": "20"}}}, {}),
        ({"after": "t3_x"}, {}),
        ({"LastEvaluatedKey": {"id": {"N": "2"}}}, {}),
        ({"total": 3}, {}),
        ({"count": 3}, {}),
        ({"meta": {"total_count": "3"}}, {}),
        ({"@odata.count": 3}, {}),
        ({"total": {"value": 3, "relation": "eq"}}, {}),
        ({"total_pages": 2}, {}),
        ({"id": "bundle", "total": 3}, {}),
        ({"pageMeta": {"total": 3}}, {}),
        ({"meta": {"results": {"total": 3}}}, {}),
        ({"bookmark": "g1AAA"}, {}),
        ({"total_data": "1,234"}, {}),
        ({"total": {"value": 2, "relation": "gte"}}, {}),
        ({"hasNext": 1}, {}),
        ({"nextStartRow": 3}, {}),
        ({"truncated": False, "next": "2"}, {}),
        ({"elsewhere": {"nextUrl": "/items?p=2"}}, {}),
        ({}, {"X-Pagination": '{"TotalCount": 3}'}),
        ({}, {"X-Total-Count": "3"}),
        ({}, {"X-Next-Page": "2"}),
        ({}, {"X-WP-TotalPages": "2"}),
        ({}, {"Content-Range": "0-1/3"}),
    ],
    ids=str,
)
def test_auto_never_passes_one_page_off_as_all(serve, envelope, headers):
    server = serve(Reply({"data": numbered(1, 2)} | envelope, headers=headers))
    with pytest.raises(IncompleteReadError, match="pagination") as caught:
        numbers(server)
    assert columns(caught.value.partial) == {"n": [1, 2]}
    assert numbers(server, pagination="none") == [1, 2]


@pytest.mark.parametrize(
    "envelope",
    [
        {"has_more": False, "next_cursor": "c"},
        {"pageInfo": {"hasNextPage": False, "endCursor": "c"}},
        {"next": None, "next_cursor": "", "nextToken": None, "next_page": 0},
        {"nextSyncToken": "s", "next_billing_date": "2030-01-01"},
        {"paging": {"cursors": {"before": "a", "after": "b"}}},
        {"offset": 0, "total": 2, "count": 2, "total_pages": 1, "last": True},
        {"_shards": {"total": 5}, "usage": {"total": 900}},
        {"total": 19.5},
    ],
    ids=str,
)
def test_auto_accepts_a_last_page(serve, envelope):
    assert numbers(serve({"data": numbered(1, 2)} | envelope)) == [1, 2]


@pytest.mark.parametrize(
    ("link", "sent"),
    [
        ("/items?page=2", "/items?page=2&state=open&api_key=k-12345678"),
        ("/items?state=x%2by&page=2&api_key=k", "/items?state=x%2by&page=2&api_key=k"),
        ("/items?$skiptoken=5", "/items?$skiptoken=5&api_key=k-12345678"),
        ("/items?after=YXJyYXk", "/items?after=YXJyYXk&api_key=k-12345678"),
        ("/more/2", "/more/2?api_key=k-12345678"),
    ],
)
def test_a_link_gets_only_the_parameters_that_are_safe(serve, link, sent):
    server = serve(then({"data": numbered(1, 1), "next": link}, {"data": []}))
    numbers(server, query_params={"state": "open", "$skip": 0, "limit": 5, "api_key": "k-12345678"})
    assert server.calls[1].target == sent


def test_a_link_that_drops_https_is_followed_over_https(serve):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = serve(None, tls=context)
    link = server.url.replace("https", "http") + "/items?p=2"
    server.script = then({"data": numbered(1, 1), "next": link}, {"data": numbered(2, 2)})
    assert numbers(server, ca_bundle=authority.cert_pem.bytes().decode()) == [1, 2]


def test_a_link_elsewhere_is_refused(serve):
    other = serve([])
    with pytest.raises(IncompleteReadError, match="another server"):
        numbers(serve({"data": numbered(1, 1), "next": f"{other.url}/items"}))
    assert other.calls == []


def test_links_in_a_circle_raise(serve):
    server = serve(
        lambda call: {"data": [{"n": call.number}], "next": f"/items?p={call.number % 2}"}
    )
    with pytest.raises(IncompleteReadError, match="circle"):
        numbers(server)


def test_endless_links_end_at_an_empty_page_once_the_total_is_reached(serve):
    def script(call):
        at = call.integer("at")
        rows = [] if at == 10 else ROWS[at - 10 * (at > 10) :][:10]
        return {"records": rows, "total": 23, "next": f"/items?at={at + 10}"}

    assert numbers(serve(script)) == ALL


@pytest.mark.parametrize(
    "fields",
    [
        {"pagination": "next_link"},
        {"pagination": "link_header"},
        {"pagination": "cursor", "cursor_path": "cursor", "cursor_param": "c"},
    ],
)
def test_a_wrong_path_to_the_next_page_raises(serve, fields):
    server = serve({"data": numbered(1, 1), "meta": {"next_token": "t"}})
    with pytest.raises(IncompleteReadError, match=r'cursor_path="meta\.next_token"'):
        numbers(server, **fields)


def test_cursor_in_a_graphql_body_keeps_its_type(serve):
    def script(call):
        at = (call.json["variables"].get("after") or {"at": 0})["at"]
        info = {"endCursor": {"at": at + 10}, "hasNextPage": at + 10 < 23}
        return {"data": {"things": {"nodes": ROWS[at : at + 10], "pageInfo": info}}}

    server = serve(script)
    found = numbers(
        server,
        method="POST",
        body={"query": "{ things { n } }"},
        pagination="cursor",
        page_in="body",
        cursor_path="data.things.pageInfo.endCursor",
        cursor_param="variables.after",
        size_param="variables.first",
        has_more_path="data.things.pageInfo.hasNextPage",
    )
    assert found == ALL
    assert [call.json["variables"] for call in server.calls[:2]] == [
        {"first": 100},
        {"first": 100, "after": {"at": 10}},
    ]


@pytest.mark.parametrize(
    ("request_format", "body", "param", "second"),
    [
        ("form", "q=a b", "page", b"q=a%20b&page=2"),
        ("xml", "<q xmlns='urn:q'><page/></q>", "./page", b'<q xmlns="urn:q"><page>2</page></q>'),
        ("json", '{"sum": 1.10}', "paging.page", b'{"sum":1.10,"paging":{"page":2}}'),
    ],
)
def test_page_number_in_each_kind_of_body(serve, request_format, body, param, second):
    server = serve(then(numbered(1, 1), []))
    fields = {"request_format": request_format, "body": body, "page_param": param, "first_page": 1}
    numbers(server, method="POST", pagination="page", page_in="body", concurrency=1, **fields)
    assert server.calls[1].body == second


def test_a_resumption_token_goes_with_the_verb_alone(serve):
    page = "<h><l><record><n>{}</n></record><resumptionToken>{}</resumptionToken></l></h>"
    server = serve(then(Reply(page.format(1, "t"), XML), Reply(page.format(2, ""), XML)))
    cursor = {"cursor_path": ".//resumptionToken", "cursor_param": "resumptionToken"}
    assert numbers(server, query_params="verb=L\nset=a", pagination="cursor", **cursor) == [1, 2]
    assert server.calls[1].target == "/items?verb=L&resumptionToken=t"


def test_a_first_page_without_its_list_decides_nothing(serve):
    server = serve(then({"summary": "s", "nextPageToken": "t"}, {"summary": "s", "items": FULL}))
    fields = {"cursor_path": "nextPageToken", "cursor_param": "pageToken"}
    assert numbers(server, pagination="cursor", **fields) == [1, 2]


def test_an_accepted_404_does_not_end_a_chain_of_links(serve):
    server = serve(then({"data": FULL, "next": "/items?p=2"}, NOT_FOUND))
    with pytest.raises(IncompleteReadError, match="404"):
        numbers(server, success_codes="2xx;404")


def test_a_token_with_attributes_shows_more(serve):
    body = "<h><record><n>1</n></record><resumptionToken cursor='0'>t</resumptionToken></h>"
    with pytest.raises(IncompleteReadError, match="resumptionToken"):
        numbers(serve(Reply(body, XML)))
    assert numbers(serve(Reply(body.replace(">t<", "><").replace("'0'", "'9'"), XML))) == [1]


def test_offsets_that_count_from_one_double_no_row(serve):
    server = serve(lambda call: ROWS[max(0, call.integer("offset") - 1) :][:10])
    with pytest.raises(IncompleteReadError, match="offset=1"):
        numbers(server, pagination="offset")
    assert numbers(server, pagination="offset", query_params="offset=1") == ALL


def test_a_total_path_that_counts_something_else_ends_nothing(serve):
    def script(call):
        rows = ROWS[call.integer("offset") :][:2]
        return {"data": rows, "count": len(rows), "pages": 12, "has_more": len(rows) == 2}

    assert numbers(serve(script), pagination="offset", total_path="count") == ALL
    with pytest.raises(ParseError, match="counts pages"):
        numbers(serve(script), pagination="offset", total_path="pages")


def test_a_range_of_bytes_is_not_the_whole(serve):
    response = Reply("n,m\n1,2\n", CSV, 206, {"Content-Range": "bytes 0-7/800"})
    with pytest.raises(IncompleteReadError, match="0-7/800"):
        numbers(serve(response))


def test_filters_named_like_positions_stay_with_a_link(serve):
    server = serve(then({"data": FULL, "next": "/items?page=2&token_type=x"}, {"data": []}))
    numbers(server, query_params="from=2030-01-01\nsize=XL\nresultOffset=0\nsince_id=0")
    assert server.calls[1].target == "/items?page=2&token_type=x&from=2030-01-01&size=XL"


def test_a_pasted_page_and_size_are_kept_and_page_zero_still_checked(serve):
    server = serve(by_page(SECOND, zero=FULL))
    with pytest.raises(IncompleteReadError, match="first_page=0"):
        numbers(server, pagination="page", size_param="n", query_params="page=1\nn=2")
    assert server.calls[0].params == {"page": "1", "n": "2"}


def test_an_empty_page_zero_is_not_the_end(serve):
    assert numbers(serve(by_page(FULL)), pagination="page", first_page=0) == [1, 2]


def test_a_scroll_keeps_one_cursor(serve):
    server = serve(lambda call: {"hits": ROWS[call.number * 10 - 10 :][:10], "scroll": "s"})
    assert numbers(server, pagination="cursor", cursor_path="scroll", cursor_param="s") == ALL


def test_cursor_in_a_header_with_csv_pages(serve):
    def script(call):
        at = call.integer("c")
        body = "n,m\n" + "".join(f"{row['n']},x\n" for row in ROWS[at : at + 10])
        return Reply(body, CSV, headers={"X-Cursor": at + 10} if at < 20 else {})

    assert (
        numbers(serve(script), pagination="cursor", cursor_path="header:x-cursor", cursor_param="c")
        == ALL
    )


def test_a_flag_that_means_last_is_not_taken_for_more(serve):
    server = serve(
        lambda call: {"values": ROWS[(at := call.integer("offset")) :][:10], "isLast": at == 20}
    )
    assert numbers(server, pagination="offset", has_more_path="isLast") == ALL


KEYSET = {"pagination": "keyset", "cursor_path": "n", "cursor_param": "after"}


def test_keyset_on_xml(serve):
    def script(call):
        items = "".join(f"<o><n>{row['n']}</n></o>" for row in ROWS[call.integer("after") :][:10])
        return Reply(f"<r xmlns='urn:x'>{items}</r>", XML)

    assert numbers(serve(script), **KEYSET | {"cursor_path": "./n"}) == ALL


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([{"n": 1}, {"m": 2}], "has no n"),
        (numbered(1, 2), "same rows"),
        (lambda call: ROWS[max(0, call.integer("after") - 1) :][:10], "twice"),
    ],
)
def test_keyset_faults(serve, script, cause):
    with pytest.raises(IncompleteReadError, match=cause):
        numbers(serve(script), **KEYSET)


FULL, SECOND, SHORT = numbered(1, 2), numbered(3, 4), numbered(3, 3)
REFUSED, NOT_FOUND = Reply({"detail": "no"}, status=400), Reply({"detail": "no"}, status=404)


def totalled(rows, total=4, **more):
    return {"data": rows, "total": total, **more}


@pytest.mark.parametrize(
    ("script", "count"),
    [
        (by_page(FULL, SECOND, beyond=NOT_FOUND), 4),
        (by_page(FULL, SHORT, beyond=REFUSED), 3),
        (by_page(FULL, SHORT, beyond=SHORT), 3),
        (by_page(totalled(FULL), totalled(SECOND), beyond=REFUSED), 4),
        (by_page(totalled(FULL), totalled(SECOND), beyond=totalled(SECOND)), 4),
        (by_page(totalled(FULL, 2), totalled(SECOND, 2), beyond=totalled([], 0)), 4),
        (by_page(totalled(FULL, 5), totalled(SECOND, 4), beyond=totalled([])), 4),
        (by_page({"data": FULL, "page": 1}, beyond={"page": 2}), 2),
        (by_page(FULL, SECOND, beyond=Reply()), 4),
        (by_page(FULL, SECOND, zero=FULL), 4),
        (by_page(FULL, SHORT, zero=numbered(2, 3)), 3),
        (by_page(FULL, SECOND, zero=numbered(1, 4)), 4),
        (by_page(FULL, SECOND, zero=Reply(status=500)), 4),
        (
            by_page(
                {"data": FULL, "has_more": True}, {"data": [], "has_more": True}, {"data": SECOND}
            ),
            4,
        ),
        (
            lambda call: (
                by_page(FULL, SECOND)(call) if call.integer("page") < 4 else Reply(status=500)
            ),
            4,
        ),
    ],
)
def test_ends_of_numbered_pages(serve, script, count):
    assert numbers(serve(script), pagination="page") == ALL[:count]


@pytest.mark.parametrize(
    ("script", "error", "cause"),
    [
        (by_page(FULL, SECOND, beyond=REFUSED), RequestError, "400"),
        (by_page(FULL, SECOND, beyond=SECOND), IncompleteReadError, "same rows as page 2"),
        ({"data": FULL, "count": 2}, IncompleteReadError, "page_param"),
        (by_page(FULL, NOT_FOUND, SECOND), IncompleteReadError, "page after it"),
        (by_page(FULL, Reply(), SECOND), IncompleteReadError, "page after it"),
        (by_page(totalled(FULL), beyond=NOT_FOUND), IncompleteReadError, "announced 4 rows"),
        (
            by_page({"data": FULL, "has_more": True}, beyond=NOT_FOUND),
            IncompleteReadError,
            "has_more",
        ),
        (by_page(totalled(FULL), beyond=totalled([], 0)), IncompleteReadError, "check_total"),
        (by_page(SECOND, zero=FULL), IncompleteReadError, "first_page=0"),
        (by_page(zero=FULL), IncompleteReadError, "first_page=0"),
        (by_page(totalled(SECOND), zero=totalled(FULL)), IncompleteReadError, "first_page=0"),
        (by_page({"data": FULL}, {"message": "slow down"}), ParseError, "page 2.*message"),
        (by_page(FULL, {"message": "slow down"}), ParseError, "page 2.*message"),
        (by_page(FULL, Reply("Slow down, please", "text/plain")), ParseError, "were JSON"),
        (by_page(Reply("n,m\n1,2\n", CSV), Reply("3,4\n", CSV)), ParseError, "lacks the header"),
        (by_page(Reply("<r><o n='1'/></r>", XML), Reply("<busy/>", XML)), ParseError, "<busy>"),
        (
            by_page(Reply("<r><o n='1'/></r>", XML), Reply("<r><why>x</why></r>", XML)),
            ParseError,
            "why",
        ),
        (by_page({"code": 0, "data": FULL}, {"code": 7, "data": None}), RequestError, "'code'"),
        (by_page({"data": FULL}, {"data": {"message": "quota"}}), ParseError, "message at data"),
        (NOT_FOUND, RequestError, "404"),
    ],
)
def test_false_ends_of_numbered_pages(serve, script, error, cause):
    with pytest.raises(error, match=cause):
        numbers(serve(script), pagination="page")


def test_check_total_can_be_switched_off(serve):
    server = serve(by_page(totalled(FULL, 900)))
    assert numbers(server, pagination="page", check_total=False) == [1, 2]


def test_total_path_ends_the_read_with_no_request_past_it(serve):
    server = serve(lambda call: {"data": ROWS[call.integer("offset") :][:5], "all": 23})
    frame = server.connection(pagination="offset", total_path="all").read()
    report = frame.attrs["rest_connector"]
    assert (len(frame), len(server.calls)) == (23, 5)
    assert [report[key] for key in ("pages", "requests", "retries", "total")] == [5, 5, 0, 23]
    assert json.loads(json.dumps(report)) == report


def test_a_wrong_total_path_raises(serve):
    with pytest.raises(ParseError, match="total_path"):
        numbers(serve(by_page(totalled(FULL))), pagination="page", total_path="sum")


def test_a_given_offset_is_the_start(serve):
    server = serve(lambda call: totalled(ROWS[call.integer("offset") :][:5], 23))
    assert numbers(server, pagination="offset", query_params={"offset": 10}) == ALL[10:]


def test_max_pages_raises_only_if_more_remains(serve):
    server = serve(by_page(FULL, SECOND))
    assert numbers(server, pagination="page", max_pages=2) == [1, 2, 3, 4]
    with pytest.raises(IncompleteReadError, match="max_pages") as caught:
        numbers(server, pagination="page", max_pages=1)
    assert columns(caught.value.partial) == {"n": [1, 2]}


def test_numbered_pages_overlap_up_to_concurrency(serve):
    lock, open_now = threading.Lock(), [0, 0]

    def script(call):
        with lock:
            open_now[0] += 1
            open_now[1] = max(open_now)
        time.sleep(0.03)
        with lock:
            open_now[0] -= 1
        return totalled(ROWS[call.integer("page") - 1 :][:1], 23)

    assert numbers(serve(script), pagination="page", total_path="total", concurrency=3) == ALL
    assert 1 < open_now[1] <= 3


@pytest.mark.parametrize("sizes", [(1, 2, 1), (2, 1, 2)])
def test_json_lines_pages_of_one_record(serve, sizes):
    rows = iter(ROWS)
    pages = [
        Reply("".join(json.dumps(next(rows)) + "\n" for _ in range(size)), JSON) for size in sizes
    ]
    assert numbers(serve(by_page(*pages, beyond=Reply())), pagination="page") == ALL[: sum(sizes)]


def test_a_failing_stream_of_chunks_raises_after_its_rows(serve):
    chunks = serve(by_page(FULL, Reply(status=403))).connection(pagination="page").read_chunks()
    assert len(next(chunks)) == 2
    with pytest.raises(RestConnectorError):
        next(chunks)


def error_of(connection):
    with pytest.raises(IncompleteReadError) as caught:
        connection.read()
    return caught.value


def test_unread_rows_on_page_zero_suggest_starting_there(serve):
    connection = serve(by_page(SECOND, zero=FULL)).connection(pagination="page")
    error = error_of(connection)
    assert (error.hint, error.suggested) == ("Set first_page=0.", {"first_page": 0})
    assert len(connection.replace(**error.suggested).read()) == len(FULL + SECOND)


def test_a_link_that_the_settings_miss_is_suggested(serve):
    def script(call):
        more = {"data": FULL, "links": {"next": "/items?p=2"}}
        return {"data": SECOND} if "p" in call.params else more

    connection = serve(script).connection(pagination="link_header")
    error = error_of(connection)
    assert error.suggested == {"pagination": "next_link", "next_link_path": "links.next"}
    assert len(connection.replace(**error.suggested).read()) == len(FULL + SECOND)


@pytest.mark.parametrize(
    ("script", "fields", "kind", "hint"),
    [
        ({"data": FULL, "next_cursor": "c1"}, {}, "more_remains", 'cursor_path="next_cursor"'),
        (by_page(FULL, FULL), {"pagination": "page"}, "repeat", "page_param"),
        (by_page(FULL, SECOND), {"pagination": "page", "max_pages": 1}, "max_pages", "max_pages"),
        ({"data": FULL, "next": "https://other.example/?p=2"}, {}, "link", "base_url"),
    ],
)
def test_a_fix_that_isnt_known_is_only_a_hint(serve, script, fields, kind, hint):
    error = error_of(serve(script).connection(**fields))
    assert (error.kind, error.suggested) == (kind, {})
    assert hint in error.hint
    assert str(error).endswith(f"{error.detail} {error.hint}")


def test_prose_in_a_key_stays_out_of_the_hint(serve):
    error = error_of(serve({"data": FULL, "next, call us": "c1"}).connection())
    assert "call us" in error.detail
    assert "call us" not in error.hint
