"""pagination="auto" finds the paging during the read."""

import logging

import pandas as pd
import pytest

from rest_connector import IncompleteReadError, RequestError
from tests.loopback import Reply


def parts(count, step=7):
    return [{"id": 300 + n * step, "label": f"part {n}"} for n in range(count)]


def ids(rows):
    return rows["id"].tolist() if isinstance(rows, pd.DataFrame) else [row["id"] for row in rows]


def report_of(frame):
    return frame.attrs["rest_connector"]


def by_offset(rows, name="offset", first=0, size=20):
    return lambda call: rows[max(0, call.integer(name, first) - first) :][:size]


def by_page(rows, name="page", first=1, size=20, default=None):
    def script(call):
        number = call.integer(name, first if default is None else default)
        return rows[max(0, number - first) * size :][:size]

    return script


def by_key(rows, name):
    def script(call):
        after = [at + 1 for at, row in enumerate(rows) if row["id"] == call.integer(name)]
        return rows[after[0] if after else 0 :][:20]

    return script


def by_token(rows, key, name):
    def script(call):
        at = int(call.params.get(name, "at-0")[3:])
        return {"parts": rows[at:][:6]} | ({key: f"at-{at + 6}"} if at + 6 < len(rows) else {})

    return script


ROWS = parts(67)
APIS = {
    "page": by_page(ROWS),
    "page from 0": by_page(ROWS, first=0),
    "page from 0, where 1 is the default": by_page(ROWS, first=0, default=1),
    **{name: by_page(ROWS, name) for name in ("p", "pageNo", "page[number]", "current_page")},
    **{name: by_offset(ROWS, name) for name in ("offset", "skip", "$skip", "sysparm_offset")},
    "rows from 1": by_offset(ROWS, "startIndex", first=1),
    "after a key": by_key(ROWS, "after_id"),
    "a token's own key": by_token(ROWS, "nextSliceToken", "nextSliceToken"),
    "a token's key without next": by_token(ROWS, "next_slice_token", "slice_token"),
}


@pytest.mark.parametrize("script", APIS.values(), ids=APIS)
def test_every_row_comes_once_and_the_report_pins_the_paging(serve, script):
    api = serve(script)
    frame = api.connection(concurrency=1).read()
    assert ids(frame) == ids(ROWS)
    searching = len(api.calls)
    pinned = api.connection(concurrency=1, **report_of(frame)["paging"]).read()
    assert ids(pinned) == ids(ROWS)
    assert report_of(pinned)["paging"] == {}
    assert searching <= report_of(pinned)["requests"] + 15
    assert api.connection().test().ok


@pytest.mark.parametrize(
    ("name", "script"), [("skip", by_offset(ROWS, "skip")), ("id__gt", by_key(ROWS, "id__gt"))]
)
@pytest.mark.parametrize("refusal", [Reply(status=400), []])
def test_a_server_that_refuses_unknown_names(serve, name, script, refusal):
    api = serve(lambda call: refusal if call.params.keys() - {name} else script(call))
    assert ids(api.connection().read()) == ids(ROWS)


def test_an_offset_that_is_rounded_down(serve):
    api = serve(lambda call: ROWS[call.integer("offset") // 20 * 20 :][:20])
    assert ids(api.connection().read()) == ids(ROWS)


def test_rows_that_carry_the_time_of_their_response(serve):
    def script(call):
        return [{"part": row["id"], "served": call.number} for row in by_page(ROWS)(call)]

    assert serve(script).connection().read()["part"].tolist() == ids(ROWS)


def test_a_key_that_is_inclusive_shows_that_more_exists(serve):
    api = serve(lambda call: [row for row in ROWS if row["id"] >= call.integer("since_id")][:20])
    with pytest.raises(IncompleteReadError):
        api.connection().read()


def test_keys_that_descend(serve):
    assert ids(serve(by_key(ROWS[::-1], "before_id")).connection().read()) == ids(ROWS[::-1])


def test_the_pages_of_the_search_are_not_fetched_again(serve):
    api = serve(by_token(ROWS, "next_cursor", "cursor"))
    api.connection().read()
    sent = [call.target for call in api.calls if "cursor" in call.params]
    assert len(sent) == len(set(sent))


def test_chunks_and_files(serve, tmp_path):
    connection = serve(by_page(ROWS)).connection()
    assert [len(chunk) for chunk in connection.read_chunks()] == [20, 20, 20, 7]
    assert connection.read_to(tmp_path / "parts.csv")["rows"] == 67


@pytest.mark.parametrize(("limit", "searches"), [(20, False), (21, True)])
def test_a_limit_that_the_first_page_meets_needs_no_search(serve, limit, searches):
    api = serve(by_page(ROWS))
    assert ids(api.connection().read(limit=limit)) == ids(ROWS)[:limit]
    assert (len(api.calls) > 1) == searches


@pytest.mark.parametrize(
    "body",
    [
        parts(19),
        {"total": 20, "parts": parts(20)},
        {"has_more": False, "parts": parts(20)},
        {"next": None, "parts": parts(20)},
    ],
)
def test_a_response_that_is_plainly_complete_takes_one_request(serve, body):
    api = serve(body)
    api.connection().read()
    assert len(api.calls) == 1


@pytest.mark.parametrize("refuses", [False, True])
def test_a_full_page_that_is_all(serve, refuses):
    api = serve(lambda call: Reply(status=400) if refuses and call.params else parts(25))
    report = report_of(api.connection().read())
    assert (report["rows"], report["ended"]) == (25, "a full page was all")
    assert report["unproved_full_page"]
    assert len(api.calls) <= 7


def test_a_size_that_cuts_the_rows_short(serve):
    api = serve(lambda call: ROWS[: call.integer("max_items", 5)])
    with pytest.raises(IncompleteReadError, match="max_items=13") as caught:
        api.connection().read(params={"max_items": 12})
    assert (len(caught.value.partial), len(api.calls) <= 7) == (12, True)
    assert len(api.connection().read(params={"max_items": 67})) == 67


def test_going_past_a_size_warns(serve, caplog):
    api = serve(lambda call: ROWS[call.integer("offset") :][: call.integer("limit")])
    with caplog.at_level(logging.INFO):
        assert ids(api.connection(query_params={"limit": 12}).read()) == ids(ROWS)
    assert "pass limit=12" in caplog.text
    assert "pagination='offset'" in caplog.text


@pytest.mark.parametrize("name", ["since", "from", "start", "p", "after"])
@pytest.mark.parametrize("step", [1, 3])
def test_a_filter_is_not_paging(serve, name, step):
    rows = [{"id": 1 + n * step} for n in range(30)]
    api = serve(lambda call: [row for row in rows if row["id"] >= call.integer(name)])
    frame = api.connection().read()
    assert (ids(frame), report_of(frame)["paging"]) == (ids(rows), {})


def test_rows_that_differ_each_time_prove_nothing(serve):
    def draw(call):
        return [{"id": call.number * 1000 + n} for n in range(10)]

    api = serve(draw)
    assert (len(api.connection().read()), len(api.calls) <= 7) == (10, True)
    api = serve(lambda call: {"data": draw(call), "next_cursor": f"c{call.number}"})
    with pytest.raises(IncompleteReadError):
        api.connection().read()
    assert len(api.calls) <= 16


@pytest.mark.parametrize("paged", [by_offset, by_page])
def test_a_row_that_is_added_during_the_search(serve, paged):
    rows = parts(67)

    def script(call):
        if call.number == 2:
            rows.insert(0, {"id": 1, "label": "new"})
        return paged(rows)(call)

    assert ids(serve(script).connection().read()) == ids(rows)


def test_other_rows_that_no_paging_reaches(serve):
    api = serve(lambda call: ROWS[40:60] if "page" in call.params else ROWS[:20])
    with pytest.raises(IncompleteReadError, match="A probe gave others"):
        api.connection().read()
    assert len(api.calls) <= 16


def test_a_throttled_probe_is_retried_and_an_outage_raises(serve):
    throttle = Reply(status=429, headers={"Retry-After": "0"})
    api = serve(lambda call: throttle if call.number in (2, 3) else by_page(ROWS)(call))
    assert ids(api.connection().read()) == ids(ROWS)
    api = serve(lambda call: Reply(status=503) if call.params else ROWS[:20])
    with pytest.raises(RequestError, match="503"):
        api.connection().read()


def test_a_scroll_loses_no_page_to_a_probe(serve):
    place = [0]

    def script(call):
        place[0] = place[0] + 6 if call.params.get("page_token") == "s1" else 0
        return {"parts": ROWS[place[0] :][:6], "scroll_id": "s1"}

    assert ids(serve(script).connection().read()) == ids(ROWS)


@pytest.mark.parametrize("after", [[], parts(4), Reply(status=400)])
def test_a_token_beside_a_total_that_is_met(serve, after):
    def script(call):
        if call.params and isinstance(after, Reply):
            return after
        return {"total": 4, "parts": after if call.params else parts(4), "next_cursor": "z9"}

    assert ids(serve(script).connection().read()) == ids(parts(4))


def test_a_total_that_needs_too_many_pages_raises_at_once(serve):
    api = serve(lambda call: {"total": 9_000_000, "parts": by_page(parts(2000))(call)})
    with pytest.raises(IncompleteReadError, match="450,000 pages"):
        api.connection().read()
    assert len(api.calls) <= 16
    assert len(api.connection().read(limit=90)) == 90


@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ({"q": "bolts"}, Reply(parts(20))),
        ({"q": "bolts"}, Reply({"parts": parts(3), "has_more": True}, status=201)),
        ({"query": "mutation { drain { id } }"}, Reply({"parts": parts(3), "has_more": True})),
    ],
)
def test_a_post_is_not_repeated_on_a_guess(serve, body, reply):
    api = serve(reply)
    connection = api.connection(method="POST", body=body)
    if isinstance(reply.body, list):
        connection.read()
    else:
        with pytest.raises(IncompleteReadError):
            connection.read()
    assert len(api.calls) == 1


@pytest.mark.parametrize("concurrency", [1, 5])
def test_one_search_serves_all_parents(serve, concurrency):
    counts = [3, 4, 10, 2, 45, 20, 7, 61, 0, 5]
    api = serve(lambda call: by_offset(parts(counts[int(call.path[1:])]), "start")(call))
    connection = api.connection(resource_path="/{{bin}}", concurrency=concurrency)
    frame = connection.read(for_each=range(10))
    expected = [(n, key) for n, count in enumerate(counts) for key in ids(parts(count))]
    assert list(zip(frame["parent.bin"], frame["id"], strict=True)) == expected
    assert {call.path for call in api.calls if "page" in call.params} == {"/2", "/4"}


def test_only_the_longest_full_page_yet_is_searched(serve):
    api = serve(lambda call: parts(int(call.path.split("-")[1])))
    api.connection().read(for_each=["/a-20", "/b-20", "/c-10", "/d-50"])
    assert {call.path for call in api.calls if call.params} == {"/a-20", "/d-50"}


def test_a_first_page_that_is_too_large_to_hold(serve):
    rows = [row | {"text": "x" * 450_000} for row in parts(23)]
    assert ids(serve(by_page(rows)).connection().read()) == ids(rows)


def test_the_report_shows_no_secret(serve):
    connection = serve(by_offset(ROWS, first=1)).connection(query_params={"api_key": "k-8837261"})
    paging = report_of(connection.read())["paging"]
    assert (paging["query_params"]["offset"], "k-8837261" in str(paging)) == ("1", False)


@pytest.mark.parametrize("key", ["id", "number"])
def test_long_pages_are_compared_to_their_last_row(serve, key):
    rows = [{key: n, "label": "part"} for n in range(6_000)]
    with serve(by_offset(rows, size=2_500)).connection() as connection:
        assert connection.read()[key].tolist() == list(range(6_000))
