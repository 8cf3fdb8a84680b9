"""From a URL alone, or from wrong paging, to a complete read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnose import apis
from tests.diagnose.apis import CONVENTIONS, by_offset, by_page, check_named, things
from tests.loopback import XML, Reply, Server


def fixed_read(api, **fields):
    connection = api.connection(**fields)
    report = connection.test()
    assert len(api.calls) <= 15
    better = connection.replace(**report.suggested)
    return report, better.read()["n"].tolist()


# One page, a short second page, and enough rows for a larger page_size to be tried.
@pytest.mark.parametrize("count", [7, 14, 103])
@pytest.mark.parametrize(("api", "fields"), CONVENTIONS.values(), ids=CONVENTIONS)
def test_what_is_suggested_reads_everything(serve, api, fields, count):
    server = serve(api(things(count)))
    report, numbers = fixed_read(server, **fields)
    assert numbers == list(range(1, count + 1))
    if count > apis.SIZE:
        again = server.connection(**fields).replace(**report.suggested).test()
        assert again.ok, again


WRONG = {
    "page": {"pagination": "page"},
    "page from 1": {"pagination": "page", "first_page": 1},
    "offset": {"pagination": "offset"},
    "offset called page": {"pagination": "offset", "page_param": "page"},
    "page called offset": {"pagination": "page", "page_param": "offset"},
    "cursor": {"pagination": "cursor", "cursor_path": "nothing", "cursor_param": "c"},
    "keyset": {"pagination": "keyset", "cursor_path": "n", "cursor_param": "c"},
    "link": {"pagination": "next_link", "next_link_path": "nothing"},
    "a total that isn't there": {"pagination": "page", "total_path": "nothing"},
    "a large size": {"pagination": "page", "size_param": "per_page", "page_size": 500},
    "none": {"pagination": "none"},
}
SOME = [
    "Stripe", "Slack", "Jira", "Spring", "a Link header", "page, no hint", "page from 0, no hint",
    "offset, no hint", "offset from 1, no hint", "a page called offset", "an offset called page",
]  # fmt: skip


@pytest.mark.parametrize("name", SOME)
def test_wrong_paging_is_fixed(serve, name):
    api = serve(CONVENTIONS[name][0](things(63)))
    for mistake, fields in WRONG.items():
        api.calls.clear()
        assert fixed_read(api, **fields)[1] == list(range(1, 64)), mistake


@given(
    kind=st.sampled_from([by_page, by_offset]),
    param=st.sampled_from(["page", "offset"]),
    first=st.integers(0, 1),
    wrap=st.sampled_from([apis.bare, apis.with_total]),
    cap=st.sampled_from([1, 2, 3, 10]),
    count=st.integers(1, 24),
)
def test_numbered_paging_never_skips_or_doubles(kind, param, first, wrap, cap, count):
    api = Server(kind(param, first, wrap, cap=cap)(things(count)))
    try:
        assert fixed_read(api)[1] == list(range(1, count + 1))
    finally:
        api.stop()


def test_larger_pages_are_suggested_up_to_the_cap(serve):
    suggested = serve(by_offset(cap=40)(things(300))).connection().test().suggested
    assert (suggested["size_param"], suggested["page_size"]) == ("limit", 40)


@pytest.mark.parametrize("fields", [{}, {"query_params": {"per_page": 100}}])
def test_a_cap_that_leaves_gaps_between_pages(serve, fields):
    rows = things(230)

    def script(call):
        size = call.integer("per_page", 10)
        return rows[max(call.integer("page", 1) - 1, 0) * size :][: min(size, 20)]

    assert fixed_read(serve(script), **fields)[1] == list(range(1, 231))


def test_a_flag_that_isnt_about_paging(serve):
    api = serve(by_page(wrap=lambda part, *_: {"cached": False, "data": part})(things(45)))
    assert fixed_read(api, pagination="page", has_more_path="cached")[1] == list(range(1, 46))


def test_redirects_count_as_requests(serve):
    script = by_offset()(things(45))

    def moved(call):
        there = Reply(status=308, headers={"Location": call.target.replace("/items", "/new")})
        return script(call) if call.path == "/new" else there

    assert fixed_read(serve(moved))[1] == list(range(1, 46))


def test_an_api_without_pages_gets_no_paging_and_few_requests(serve):
    api = serve({"data": things(10)})
    report = api.connection().test()
    assert report.ok
    assert report.suggested == {
        "response_format": "json",
        "response_encoding": "utf-8",
        "records_path": "data",
    }
    assert len(api.calls) <= 1 + 6  # the first response, and the probes of a full page


def test_a_filter_isnt_taken_for_a_key(serve):
    rows = [{"id": n} for n in (5, 9, 2, 7, 1, 8, 3, 12, 4, 11)]
    api = serve(lambda call: [row for row in rows if row["id"] > call.integer("since_id")][:4])
    assert "pagination" not in api.connection().test().suggested


def test_unknown_paging_fails_and_suggests_none(serve):
    api = serve(by_offset("zz", wrap=apis.with_total)(things(45)))
    for fields in ({}, {"pagination": "page"}):
        api.calls.clear()
        report = api.connection(**fields).test()
        assert check_named(report, "paging").status == "failed"
        assert "pagination" not in report.suggested
        assert len(api.calls) <= 15


def test_a_page_number_on_the_root_doesnt_make_rows_differ(serve):
    def script(call):
        rows = "".join(f"<item><n>{n}</n></item>" for n in (1, 2, 3))
        return Reply(f'<items page="{call.params.get("page", 1)}">{rows}</items>', XML)

    assert "pagination" not in serve(script).connection().test().suggested


def test_a_format_that_the_server_refuses_to_be_asked_for_isnt_suggested(serve):
    api = serve(lambda call: things(3) if "*/*" in call.headers["Accept"] else Reply(status=406))
    report, numbers = fixed_read(api)
    assert (numbers, "response_format" in report.suggested) == ([1, 2, 3], False)


def test_a_start_from_1_is_only_a_hint_beside_a_credential(serve):
    api = serve(by_offset(first=1)(things(45)))
    report = api.connection(query_params={"api_key": "k-123456789"}).test()
    assert "offset=1" in check_named(report, "paging").hint
    assert report.ok
    assert not report.suggested.keys() & {"pagination", "query_params"}


def test_the_search_stops_when_the_server_asks_for_a_pause(serve):
    api = serve(lambda call: things(10) if call.number == 1 else Reply(status=429))
    assert check_named(api.connection().test(), "paging").status == "warning"
    assert len(api.calls) == 2


@pytest.mark.parametrize(("body", "mode"), [({}, None), (None, "read")])
def test_a_cursor_goes_into_an_empty_body(serve, body, mode):
    rows = things(25)

    def script(call):
        at = apis.place_of(call.json.get("start_cursor") if call.body else None)
        token = apis.token_for(at + 10, rows)
        return {"results": rows[at:][:10], "next_cursor": token, "has_more": bool(token)}

    connection = serve(script).connection(method="POST", body=body)
    assert len(connection.replace(**connection.test(mode=mode).suggested).read()) == 25


def test_a_key_of_an_unusual_name(serve):
    rows = [{"sku": f"s{n * 37 % 101}", "n": n} for n in range(1, 26)]

    def script(call):
        after = (row["n"] for row in rows if row["sku"] == call.params.get("starting_after"))
        at = next(after, 0)
        return {"has_more": at + 10 < len(rows), "data": rows[at:][:10]}

    assert fixed_read(serve(script))[1] == list(range(1, 26))


def test_a_next_number_that_goes_back_as_start(serve):
    def wrap(part, at, rows):
        return {"result": part, "next": at + 10 if at + 10 < len(rows) else None}

    assert fixed_read(serve(by_offset("start", wrap=wrap)(things(25))))[1] == list(range(1, 26))


def test_a_total_that_isnt_to_be_checked_stays_so(serve):
    api = serve(by_page(wrap=lambda part, *_: {"total": 99, "data": part})(things(25)))
    assert fixed_read(api, check_total=False)[1] == list(range(1, 26))


@pytest.mark.parametrize("fields", [{"first_page": 2}, {"query_params": "page=2"}])
def test_a_start_after_the_first_rows_is_pointed_out(serve, fields):
    report = serve(by_page()(things(45))).connection(pagination="page", **fields).test()
    check = check_named(report, "paging")
    assert (check.status, "starts at page=2" in check.detail) == ("warning", True)


def test_paging_is_suggested_whole_or_not_at_all(serve):
    api = serve(by_page("pageIndex")(things(45)))
    report = api.connection(auth="bearer", secret="pageIndex").test()
    assert report.ok
    assert report.suggested.keys() == {"response_format", "response_encoding"}


@pytest.mark.parametrize("fields", [{}, {"pagination": "page"}])
@pytest.mark.parametrize("count", [11, 40, 135])
def test_a_server_that_starts_over_after_the_last_page(serve, count, fields):
    rows = things(count)

    def script(call):
        size = min(call.integer("per_page", 10), 25)
        part = rows[max(call.integer("page", 1) - 1, 0) * size :][:size]
        return {"total": count, "data": part or rows[:size]}

    report, numbers = fixed_read(serve(script), **fields)
    assert (report.ok, numbers) == (not fields, list(range(1, count + 1)))
