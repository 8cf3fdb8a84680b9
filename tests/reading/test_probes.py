"""Probes that fail, and parameters whose names say little."""

import pytest

from rest_connector import RequestError
from tests.loopback import Reply, numbered

ROWS = [{"id": n} for n in range(1, 48)]
FAILURE = Reply({"error": "oops"}, status=500)


def by_page(call):
    return ROWS[max(call.integer("page", 1) - 1, 0) * 20 :][:20]


def test_a_500_for_an_unknown_parameter_is_not_retried(serve):
    server = serve(lambda call: FAILURE if call.params else ROWS[:20])
    assert len(server.connection().read()) == 20
    probes = [call.target for call in server.calls if call.params]
    assert len(probes) == len(set(probes))
    assert len(server.calls) <= 7


@pytest.mark.parametrize("status", [500, 502])
@pytest.mark.parametrize("failing", [{2}, {3}, {2, 3}, {2, 3, 4}, {2, 3, 4, 5}])
def test_a_passing_failure_of_a_probe_loses_no_rows(serve, failing, status):
    server = serve(lambda c: Reply({}, status=status) if c.number in failing else by_page(c))
    assert list(server.connection().read()["id"]) == list(range(1, 48))


def test_an_outage_during_the_search_raises(serve):
    server = serve(lambda call: FAILURE if call.number > 1 else by_page(call))
    with pytest.raises(RequestError, match="Looking for more pages"):
        server.connection().read()


@pytest.mark.parametrize("status", [200, 400, 403])
def test_a_throttled_probe_is_no_refusal(serve, status):
    throttle = Reply({"error": "API rate limit exceeded"}, status=status)
    server = serve(lambda call: throttle if call.params else by_page(call))
    with pytest.raises(RequestError, match="rate limit"):
        server.connection(max_retries=1).read()


@pytest.mark.parametrize("name", ["c", "next", "from", "since", "until", "continuation", "pos"])
def test_a_cursor_under_a_short_name(serve, name):
    def script(call):
        at = int(call.params.get(name, "t0")[1:])
        return {"data": ROWS[at : at + 20], "next_cursor": f"t{at + 20}" if at < 40 else None}

    assert list(serve(script).connection().read()["id"]) == list(range(1, 48))


def test_an_echoed_position_whose_name_begins_like_a_count(serve):
    def script(call):
        at = call.integer("pageStartIndex")
        return {"data": numbered(1, 47)[at : at + 20], "total": 47, "pageStartIndex": at}

    assert list(serve(script).connection().read()["n"]) == list(range(1, 48))


@pytest.mark.parametrize("name", ["page", "pg"])
@pytest.mark.parametrize("first_page", [0, 1])
def test_a_parent_with_one_full_page_does_not_cut_off_the_next(serve, name, first_page):
    def script(call):
        at = max(call.integer(name, first_page) - first_page, 0) * 20
        return ROWS[: int(call.path[1:])][at : at + 20]

    sizes = [20, 47] if name == "page" else [47, 20]
    connection = serve(script).connection(resource_path="/{{size}}")
    frame = connection.read(for_each=[{"size": size} for size in sizes])
    assert list(frame["id"]) == [n for size in sizes for n in range(1, size + 1)]
