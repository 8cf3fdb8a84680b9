"""A sync keeps the paging that it found."""

import pytest

from rest_connector import RequestError
from rest_connector.sync import status
from tests.loopback import Reply, numbered
from tests.sync.targets import on_one_target

pytestmark = on_one_target
ROWS = numbered(1, 75)


def paged(name):
    return lambda call: ROWS[call.integer(name) :][:10]


def names_sent(api):
    return {name for call in api.calls for name in call.params}


def test_later_runs_send_no_probe(serve, target):
    api = serve(paged("skip"))
    assert api.connection().sync(target.url, table="parts").read == 75
    api.calls.clear()
    assert api.connection().sync(target.url, table="parts").read == 75
    assert names_sent(api) == {"skip"}
    assert status(target.url, "parts")["paging"]["page_param"] == "skip"


def test_a_resumed_run_sends_no_probe(serve, target):
    api = serve(
        lambda call: Reply(status=503) if call.integer("skip") > 40 else paged("skip")(call)
    )
    with pytest.raises(RequestError):
        api.connection(concurrency=1).sync(target.url, table="parts")
    api.script = paged("skip")
    api.calls.clear()
    result = api.connection().sync(target.url, table="parts")
    assert (result.read, result.resumed, names_sent(api)) == (75, True, {"skip"})


def test_paging_that_stops_working_is_looked_for_again(serve, target):
    api = serve(paged("skip"))
    api.connection().sync(target.url, table="parts")
    api.script = paged("offset")
    assert api.connection().sync(target.url, table="parts").inserted == 75
    assert status(target.url, "parts")["paging"]["page_param"] == "offset"


def test_other_settings_get_a_search_of_their_own(serve, target):
    api = serve(lambda call: paged("skip" if call.path == "/items" else "offset")(call))
    api.connection().sync(target.url, table="parts")
    api.calls.clear()
    assert api.connection(resource_path="/v2").sync(target.url, table="parts").read == 75
    assert api.calls[0].params == {}


def test_an_incremental_sync_probes_with_its_watermark(serve, target):
    def script(call):
        return [row for row in ROWS if row["n"] > call.integer("newer")][call.integer("offset") :][
            :10
        ]

    how = {"primary_key": "n", "incremental_field": "n", "incremental_param": "newer", "start": 40}
    assert serve(script).connection().sync(target.url, table="parts", **how).read == 35


def test_a_full_page_without_paging_is_noted(serve, target):
    serve(ROWS[:50]).connection().sync(target.url, table="parts")
    assert status(target.url, "parts")["unproved_full_page"]
