"""Reads in windows, against an API that filters by time."""

import threading
import time
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest_connector import ConfigError, IncompleteReadError, RequestError
from rest_connector.connection import session_of
from rest_connector.read import partitions
from rest_connector.read.steps import Steps
from tests.loopback import Reply, Server, columns

ENDS = {"from": "{{mark}}", "to": "{{until}}"}
DAYS = {"from": "{{mark:%Y-%m-%d}}", "to": "{{until:%Y-%m-%d}}"}
JANUARY = {"start": "2024-01-01", "until": "2024-02-01"}
NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)


def moment(text, zone=UTC):
    value = datetime.fromisoformat(text)
    return value.replace(tzinfo=value.tzinfo or zone).astimezone(UTC)


def events(count, step, first=NEW_YEAR):
    return [{"id": n, "at": (first + n * step).isoformat()} for n in range(count)]


def between(rows, call, *, inclusive=False, zone=UTC):
    start, end = moment(call.params["from"], zone), moment(call.params["to"], zone)
    times = ((moment(row["at"]), row) for row in rows)
    return [row for at, row in times if start <= at < end or (inclusive and at == end)]


def linked(rows, size=4, **how):
    def script(call):
        found, skip = between(rows, call, **how), call.integer("skip")
        link = f"{call.target.partition('&skip')[0]}&skip={skip + size}"
        return {"data": found[skip : skip + size], "next": link if found[skip + size :] else None}

    return script


def ranges(server):
    return sorted({(call.params["from"], call.params["to"]) for call in server.calls})


@settings(max_examples=settings().max_examples // 2)
@given(
    window=st.sampled_from(["7h", "1d", "36h", "2d", "1w", "1mo", 1, 5, timedelta(hours=25)]),
    concurrency=st.integers(1, 6),
    ends=st.sampled_from(["exclusive", "inclusive", "until_inclusive"]),
    first=st.sampled_from([(2024, 1, 30), (2024, 2, 27), (2024, 3, 29), (2024, 10, 26)]),
    zone=st.sampled_from([UTC, ZoneInfo("Europe/Oslo"), ZoneInfo("America/Lima")]),
    pattern=st.sampled_from(["", ":%Y-%m-%dT%H:%M:%S%z", ":%Y-%m-%d %H:%M:%S"]),
)
def test_size_and_concurrency_never_change_the_table(
    window, concurrency, ends, first, zone, pattern
):
    start = datetime(*first, tzinfo=zone)
    rows = events(96, timedelta(hours=1), start.astimezone(UTC))
    if ends != "inclusive":
        rows = [{"at": row["at"]} for row in rows]
    end = "until_inclusive" if ends == "until_inclusive" else "until"
    params = {"from": f"{{{{mark{pattern}}}}}", "to": f"{{{{{end}{pattern}}}}}"}
    server = Server(linked(rows, 20, inclusive=ends != "exclusive", zone=zone))
    try:
        with server.connection(query_params=params, concurrency=concurrency) as api:
            frame = api.read(start=start, until=start + timedelta(days=5), window=window)
    finally:
        server.stop()
    assert columns(frame)["at"] == [row["at"] for row in rows]


@pytest.mark.parametrize(
    ("params", "arguments", "expected"),
    [
        (ENDS, ("2024-01-31", "2024-04-02", "1mo"), "2024-01-31 2024-02-29 2024-03-31 2024-04-02"),
        (DAYS, ("2024-01-01", "2024-01-03", "6h"), "2024-01-01 2024-01-02 2024-01-03"),
        (ENDS, (date(2024, 1, 1), date(2024, 1, 5), 2), "2024-01-01 2024-01-03 2024-01-05"),
        (ENDS, (0, 250, 100), "0 100 200 250"),
        (ENDS, (1700000000, 1700005000, "1h"), "1700000000 1700003600 1700005000"),
        (
            ENDS,
            ("2024-01-01", "2024-01-02", "12h"),
            "2024-01-01T00:00:00Z 2024-01-01T12:00:00Z 2024-01-02T00:00:00Z",
        ),
    ],
)
def test_each_window_starts_where_the_one_before_ends(serve, params, arguments, expected):
    server, (start, until, window) = serve([]), arguments
    server.connection(query_params=params).read(start=start, until=until, window=window)
    assert ranges(server) == list(pairwise(expected.split()))


def test_days_follow_daylight_saving(serve):
    server, start = serve([]), datetime(2024, 3, 31, tzinfo=ZoneInfo("Europe/Oslo"))
    server.connection(query_params=ENDS).read(start=start, until="2024-04-02", window="1d")
    assert ranges(server)[0] == ("2024-03-31T00:00:00+01:00", "2024-04-01T00:00:00+02:00")


def test_a_mark_that_names_a_day_needs_no_end(serve):
    api = serve(lambda call: [{"path": call.path}]).connection(resource_path="/{{mark:%m%d}}")
    frame = api.read(start="2024-02-28", until="2024-03-02", window="1d")
    assert columns(frame)["path"] == ["/0228", "/0229", "/0301"]
    with pytest.raises(ConfigError, match="until_inclusive"):
        api.read(**JANUARY, window="2d")


def test_until_is_now_by_default(serve):
    server, start = serve([]), datetime.now(UTC) - timedelta(hours=36)
    server.connection(query_params=ENDS).read(start=start, window="1d")
    assert len(server.calls) == 2
    assert abs(moment(ranges(server)[-1][1]) - datetime.now(UTC)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("params", "arguments", "words"),
    [
        *[(ENDS, JANUARY | {"window": w}, "above zero") for w in (0, "0d", "-1d", "1M", True)],
        (ENDS, JANUARY | {"window": timedelta()}, "above zero"),
        (ENDS, {"window": "1d"}, "window needs start"),
        (ENDS, {"start": "2024-02-01", "until": "2024-01-01"}, "start is after until"),
        (ENDS, {"start": "2024-02-01", "until": "soon"}, "until must be"),
        (ENDS, {"start": 1, "until": 9, "window": "1d"}, "is no time"),
        (ENDS, {"start": 1, "window": 5}, "can't be now"),
        ({"from": "{{mark}}"}, JANUARY | {"window": "1d"}, "until_inclusive"),
        ({}, {"start": "2024-01-01"}, "start needs a place"),
        (ENDS, {}, "Pass start"),
    ],
)
def test_bad_arguments_send_nothing(serve, params, arguments, words):
    server = serve([])
    with pytest.raises(ConfigError, match=words):
        server.connection(query_params=params).read(**arguments)
    assert not server.calls


def test_a_day_without_ids_that_comes_twice_raises(serve):
    rows = [{"at": row["at"][:10]} for row in events(31, timedelta(days=1))]
    api = serve(linked(rows, inclusive=True)).connection(query_params=DAYS)
    with pytest.raises(IncompleteReadError, match=r"2024-01-08.*until_inclusive"):
        api.read(**JANUARY, window="1w")


def test_a_point_of_a_series_that_comes_twice_raises(serve):
    def script(call):
        times = range(call.integer("from"), call.integer("to") + 1, 600)
        return [{"metric": "load", "points": [{"t": t} for t in times]}]

    api = serve(script).connection(query_params=ENDS)
    with pytest.raises(IncompleteReadError, match="until_inclusive"):
        api.read(start=1700000000, until=1700007200, window="1h", explode="points")


@pytest.mark.parametrize("row", [{"clicks": 0}, {"campaign_id": 7, "clicks": 0}])
def test_equal_figures_of_two_windows_are_both_kept(serve, row):
    assert len(serve([row]).connection(query_params=DAYS).read(**JANUARY, window="1w")) == 5


def test_each_row_of_for_each_has_every_window(serve):
    server = serve(linked(events(31, timedelta(days=1)), inclusive=True))
    api = server.connection(resource_path="/{{shop}}", query_params=DAYS)
    table = columns(api.read(for_each=iter("ab"), **JANUARY, window="10d"))
    assert (table["id"], table["parent.shop"]) == ([*range(31)] * 2, ["a"] * 31 + ["b"] * 31)


def test_a_column_named_until_keeps_its_meaning(serve):
    server = serve([{"n": 1}])
    server.connection(query_params=ENDS).read(start="2024-01-01", for_each=[{"until": "x"}])
    assert ranges(server) == [("2024-01-01", "x")]


def test_one_search_for_paging_serves_all_windows(serve):
    rows = events(25 * 30, timedelta(days=1) / 25, NEW_YEAR + timedelta(days=1))

    def script(call):
        skip = call.integer("offset")
        return between(rows, call)[skip : skip + 10]

    server = serve(script)
    frame = server.connection(query_params=DAYS).read(**JANUARY, window="1d")
    assert columns(frame)["id"] == list(range(750))
    probed = {call.params["from"] for call in server.calls if "page" in call.params}
    assert len(probed) == 1
    assert frame.attrs["rest_connector"]["paging"]["pagination"] == "offset"


def test_linked_pages_of_several_windows_are_read_together(serve):
    script, together = linked(events(32, timedelta(hours=3))), threading.Barrier(3)

    def meeting(call):
        if "skip" in call.params and call.params["from"] != "2024-01-01":
            together.wait(20)
        return script(call)

    api = serve(meeting).connection(query_params=DAYS)
    assert len(api.read(start="2024-01-01", until="2024-01-05", window="1d")) == 32


def test_reading_ahead_is_bounded_and_ends_with_the_read(serve):
    def endless(call):
        page = call.integer("p")
        link = f"{call.target.partition('&p=')[0]}&p={page + 1}"
        return {"data": [{"id": page, "text": "x" * 1_500_000}], "next": link}

    server = serve(endless)
    chunks = server.connection(query_params=DAYS, concurrency=2).read_chunks(**JANUARY, window="1d")
    next(chunks)
    time.sleep(0.2)
    chunks.close()
    assert len(ranges(server)) == 3
    assert sum(call.params["from"] == "2024-01-02" for call in server.calls) <= 4
    assert not [thread for thread in threading.enumerate() if thread.name == "rest-connector"]


def capped(rows, cap, sign):
    def script(call):
        found = rows[call.integer("from") : call.integer("to")]
        skip, size = call.integer("offset"), cap // 4
        if sign == "error" and skip >= cap and len(found) > cap:
            return Reply({"error": "Result window is too large"}, status=400)
        total = {"total": min(cap, len(found)) if sign == "cut total" else len(found)}
        return {"data": found[:cap][skip : skip + size]} | ({} if sign == "error" else total)

    return script


@pytest.mark.parametrize(
    ("cap", "sign"), [(1000, "error"), (1000, "total"), (10_000, "cut total"), (20_000, "total")]
)
def test_a_window_at_the_cap_is_halved(serve, cap, sign):
    rows = [{"n": n} for n in range(cap * 5 // 2)]
    api = serve(capped(rows, cap, sign)).connection(query_params=ENDS, pagination="offset")
    frame = api.read(start=0, until=cap * 8, window=cap * 4)
    assert columns(frame)["n"] == list(range(len(rows)))


def test_a_capped_window_that_cannot_be_halved_raises(serve):
    rows = [{"n": n} for n in range(1000)]
    server = serve(lambda call: {"data": rows[call.integer("offset") :], "total": 1500})
    with pytest.raises(IncompleteReadError, match="can't be halved"):
        server.connection(query_params=DAYS, pagination="offset").read(**JANUARY, window="2d")


def test_a_failure_names_its_window(serve):
    server = serve(lambda call: Reply({}, status=404) if "01-08" in call.params["from"] else [])
    with pytest.raises(RequestError, match=r"window 2024-01-08\S* to 2024-01-15"):
        server.connection(query_params=DAYS).read(**JANUARY, window="1w")


def test_a_sample_reads_one_window(serve):
    server = serve(linked(events(31, timedelta(days=1))))
    frame = server.connection(query_params=DAYS).read(**JANUARY, window="1w", limit=3)
    assert (columns(frame)["id"], len(ranges(server))) == ([0, 1, 2], 1)


def test_test_tries_the_first_window_or_the_last_day(serve):
    server = serve([{"id": 1}])
    api = server.connection(query_params=DAYS)
    assert api.test(**JANUARY, window="1w").ok
    assert ranges(server) == [("2024-01-01", "2024-01-08")]
    server.calls.clear()
    assert api.test().ok
    [(first, last)] = ranges(server)
    assert moment(last) - moment(first) == timedelta(days=1)
    assert datetime.now(UTC) - moment(last) < timedelta(hours=25)


@pytest.mark.parametrize("most", [2, 3, 50])
def test_partitions_hold_each_row_once(serve, most):
    server = serve(linked(events(31, timedelta(days=1)), inclusive=True))
    api = server.connection(resource_path="/{{shop}}", query_params=DAYS)
    read = api._settings, session_of(api), JANUARY | {"window": "1w", "for_each": ["a", "b"]}
    parts, ids = partitions.plan(*read, most, has_secret=True), []
    for part in parts:
        with partitions.open_reader(*read, part) as reader:
            schema = reader.schema("arrow")
            for batch in (batch for step in Steps(reader) for batch in step.batches):
                schema.observe(batch)
                ids += schema.convert(batch)["id"].to_pylist()
    assert (len(parts), ids) == (min(most, 10), [*range(31)] * 2)


def test_unix_times_under_a_pattern_of_days_share_no_day(serve):
    server, noon = serve([]), int(NEW_YEAR.timestamp()) + 43_200
    api = server.connection(query_params=DAYS | {"to": "{{until_inclusive:%Y-%m-%d}}"})
    api.read(start=noon, until="2024-01-03", window="1d")
    assert ranges(server) == [("2024-01-01", "2024-01-01"), ("2024-01-02", "2024-01-02")]


def test_a_mark_that_names_a_day_reads_the_last_partial_day(serve):
    api = serve(lambda call: [{"path": call.path}]).connection(resource_path="/{{mark:%m%d}}")
    frame = api.read(start="2024-01-01T15:00:00Z", until="2024-01-03T09:00:00Z", window="1d")
    assert columns(frame)["path"] == ["/0101", "/0102", "/0103"]


@pytest.mark.parametrize(
    ("request_format", "body"),
    [
        ("xml", "<q><start>{{mark}}</start><end>{{until}}</end></q>"),
        ("xml", "<q><start><![CDATA[{{mark}}]]></start><end>{{until}}</end></q>"),
        ("form", {"start": "{{mark}}", "end": "{{until}}"}),
    ],
)
def test_the_search_for_paging_leaves_a_window_in_the_body_alone(serve, request_format, body):
    server = serve({"data": [{"id": n} for n in range(10)], "total": 25})
    api = server.connection(method="POST", body=body, request_format=request_format)
    with pytest.raises(IncompleteReadError):
        api.read(**JANUARY)
    assert len(server.calls) > 2
    assert all(b"2024-01-01" in call.body for call in server.calls)


def test_a_window_whose_first_page_comes_after_the_proof_takes_that_paging(serve):
    """The first window is short. The second proves the paging while the third waits."""
    rows = [row for n, row in enumerate(events(75, timedelta(days=1) / 25)) if n < 3 or n >= 25]
    proved = threading.Event()

    def script(call):
        day, skip = call.params["from"], call.integer("offset")
        if (day, skip) == ("2024-01-02", 25):
            proved.set()
        if day == "2024-01-03":
            proved.wait(20)
        return between(rows, call)[skip : skip + 10]

    api = serve(script).connection(query_params=DAYS)
    frame = api.read(start="2024-01-01", until="2024-01-04", window="1d")
    assert columns(frame)["id"] == [row["id"] for row in rows]
