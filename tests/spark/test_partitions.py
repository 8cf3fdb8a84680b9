"""However a read is split, it gives every row once or fails."""

import contextlib

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest_connector import IncompleteReadError, RestConnectorError
from tests.loopback import CSV, Reply, Server, numbered
from tests.spark.support import BY_OFFSET, BY_PAGE, Loaded, paged

N = {"n": pa.int64()}


@pytest.mark.parametrize("paging", [BY_PAGE, BY_OFFSET, {"pagination": "page"}])
@pytest.mark.parametrize("count", [80, 95])
def test_ranges_follow_the_size_that_the_server_gives(coordinator, serve, paging, count):
    server = serve(paged(numbered(1, count)))
    loaded = Loaded(coordinator, server, N, **paging, size_param="size", page_size=500)
    assert len(loaded.partitions) == 4
    assert loaded.rows() == numbered(1, count)


def test_no_partition_asks_for_the_pages_of_another(coordinator, serve):
    server = serve(paged(numbered(1, 400)))
    loaded = Loaded(coordinator, server, N, **BY_PAGE)
    planning = len(server.calls)
    list(loaded.batches(loaded.partitions[1]))
    asked = [call.integer("page") for call in server.calls[planning:]]
    assert sorted(page for page in asked if page > 3) == list(range(11, 21))


def test_offsets_with_pages_of_changing_length_are_cut_at_the_bound(coordinator, serve):
    rows = numbered(1, 120)
    server = serve(lambda call: paged(rows, 10 if call.integer("offset") < 20 else 7)(call))
    loaded = Loaded(coordinator, server, N, **BY_OFFSET)
    assert (len(loaded.partitions), loaded.rows()) == (4, rows)


def test_a_start_that_the_user_set_is_kept(coordinator, serve):
    loaded = Loaded(
        coordinator, serve(paged(numbered(1, 120))), N, **BY_OFFSET, params={"offset": 15}
    )
    assert (len(loaded.partitions), loaded.rows()) == (4, numbered(16, 120))


@pytest.mark.parametrize("counts_from", [0, 1])
def test_a_start_that_reads_two_ways_is_split_too(coordinator, serve, counts_from):
    rows = numbered(1, 121)

    def by_offset(call):
        return {"total": 121, "items": rows[call.integer("offset") - counts_from :][:10]}

    loaded = Loaded(coordinator, serve(by_offset), N, **BY_OFFSET, params={"offset": 1})
    assert (len(loaded.partitions), loaded.rows()) == (4, rows[1 - counts_from :])
    loaded = Loaded(coordinator, serve(paged(rows, first=counts_from)), N, **BY_PAGE, first_page=3)
    assert (len(loaded.partitions), loaded.rows()) == (4, rows[(3 - counts_from) * 10 :])


def test_pages_from_zero_fail_until_first_page_says_so(coordinator, serve):
    server = serve(paged(numbered(1, 95), first=0))
    with pytest.raises(IncompleteReadError, match="first_page=0"):
        Loaded(coordinator, server, N, **BY_PAGE).rows()
    loaded = Loaded(coordinator, server, N, **BY_PAGE, first_page=0)
    assert (len(loaded.partitions), loaded.rows()) == (4, numbered(1, 95))


def test_an_ignored_page_parameter_fails_the_plan(coordinator, serve):
    with pytest.raises(IncompleteReadError, match="may ignore 'page'"):
        Loaded(coordinator, serve({"total": 95, "items": numbered(1, 10)}), N, **BY_PAGE)


def test_a_guessed_total_that_is_too_small_ends_nothing(coordinator, serve):
    loaded = Loaded(coordinator, serve(paged(numbered(1, 130), total=80)), N, pagination="page")
    assert (len(loaded.partitions), loaded.rows()) == (4, numbered(1, 130))


def test_a_short_page_in_a_range_names_the_fix(coordinator, serve):
    def respond(call):
        page = paged(numbered(1, 100))(call)
        return page | {"items": page["items"][call.integer("page") == 4 :]}

    with pytest.raises(IncompleteReadError, match=r"differ in length.*Set partitions to 1"):
        Loaded(coordinator, serve(respond), N, **BY_PAGE).rows()


@settings(max_examples=80)
@given(
    count=st.integers(0, 40),
    size=st.integers(1, 6),
    error=st.sampled_from([0, 0, -7, -1, 1, 3, 6, 30]),
    first=st.sampled_from([0, 1, 1]),
    past_the_end=st.sampled_from(["empty", "last", "first", 404, 400]),
    paging=st.sampled_from([BY_PAGE, BY_OFFSET, {"pagination": "page"}, {"pagination": "offset"}]),
    partitions=st.integers(2, 30),
)
def test_a_split_read_is_the_plain_read_or_fails(
    coordinator, count, size, error, first, past_the_end, paging, partitions
):
    rows = numbered(1, count)

    def respond(call):
        page = paged(rows, size, total=max(0, count + error), first=first)(call)
        if page["items"] or not rows or past_the_end == "empty":
            return page
        if isinstance(past_the_end, int):
            return Reply({}, status=past_the_end)
        start = 0 if past_the_end == "first" else (count - 1) // size * size
        return page | {"items": rows[start : start + size]}

    outcomes = []
    with contextlib.closing(_Stoppable(respond)) as server:
        for most in (1, partitions):
            try:
                outcomes.append(Loaded(coordinator, server, N, **paging, partitions=most).rows())
            except RestConnectorError:
                outcomes.append(None)
    plain, split = outcomes
    assert split in (plain, rows) or (split is None and error)


class _Stoppable(Server):
    close = Server.stop


@pytest.mark.parametrize(
    ("after", "complete"),
    [(numbered(1, 125), True), (numbered(-4, 100), False), (numbered(6, 100), False)],
    ids=["added at the end", "added at the start", "removed"],
)
def test_rows_that_change_after_the_plan(coordinator, serve, after, complete):
    server = serve(paged(numbered(1, 100)))
    loaded = Loaded(coordinator, server, N, **BY_PAGE)
    server.script = paged(after)
    if complete:
        assert loaded.rows() == after
    else:
        with pytest.raises(IncompleteReadError, match="total was 100 when the read was split"):
            loaded.rows()


def test_max_pages_counts_the_whole_job(coordinator, serve):
    with pytest.raises(IncompleteReadError, match="take 10 pages, and max_pages is 6"):
        Loaded(coordinator, serve(paged(numbered(1, 100))), N, **BY_PAGE, max_pages=6)


def test_links_are_one_partition_that_streams(coordinator, serve):
    def respond(call):
        page = call.integer("p", 1)
        return {"items": [{"n": page}], "next": f"?p={page + 1}" if page < 40 else None}

    server = serve(respond)
    loaded = Loaded(coordinator, server, N)
    (only,) = loaded.partitions
    with contextlib.closing(loaded.batches(only)) as batches:
        next(batches)
        assert len(server.calls) < 15
    assert loaded.rows() == numbered(1, 40)


def test_limit_asks_only_for_the_pages_that_it_needs(coordinator, serve):
    server = serve(paged(numbered(1, 5000)))
    assert Loaded(coordinator, server, **BY_PAGE, limit=15).rows() == numbered(1, 15)
    assert max(call.integer("page") for call in server.calls) <= 3


def test_for_each_rows_are_partitioned(coordinator, serve):
    def respond(call):
        shop = int(call.path.split("/")[2])
        return Reply({}, status=403) if shop == 99 else paged(numbered(1, shop * 4))(call)

    server, path = serve(respond), {"resource_path": "/shops/{{id}}/items", **BY_PAGE}
    loaded = Loaded(coordinator, server, **path, for_each=[{"id": n} for n in range(7)])
    whole = server.connection(**path).read_arrow(for_each=range(7))
    assert (len(loaded.partitions), loaded.rows()) == (4, whole.to_pylist())
    with pytest.raises(RestConnectorError, match="shops/99"):
        Loaded(coordinator, server, **path, for_each=[1, 2, 3, 99], sample_rows=2).rows()


def test_csv_pages_share_the_first_ones_layout(coordinator, serve):
    def respond(call):
        lines = [f"{row['n']};x" for row in paged(numbered(1, 85))(call)["items"]]
        return Reply("\n".join(["n;mark", *lines]), CSV, headers={"X-Total-Count": 85})

    loaded = Loaded(coordinator, serve(respond), pagination="page")
    assert len(loaded.partitions) == 4
    assert loaded.rows() == [row | {"mark": "x"} for row in numbered(1, 85)]
