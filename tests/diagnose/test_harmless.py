"""A test changes nothing on the server."""

import itertools

import pandas as pd
import pytest

from tests.diagnose.apis import check_named, failed, things
from tests.loopback import Reply


@pytest.mark.parametrize("rows", [None, things(2)])
@pytest.mark.parametrize("status", [200, 404, 405, 501])
@pytest.mark.parametrize(
    "fields",
    [
        {"method": "POST"},
        {"method": "POST", "body": '{"all": {{rows}}}'},
        {"method": "POST", "body": {"unused": 1}, "send_mode": "batch"},
        {"method": "POST", "body": {}, "headers": {"X-HTTP-Method-Override": "DELETE"}},
        {"method": "POST", "body": {"query": "mutation Erase($id: ID) { erase(id: $id) { n } }"}},
        {"method": "POST", "body": '{"query": "# Tidy up\\nmutation{ erase { n } }"}'},
        {"method": "PUT", "resource_path": "/items/{{id}}", "headers": {"X-N": "{{n}}"}},
        {"method": "PATCH", "query_params": {"action": "erase"}},
        {"method": "DELETE", "resource_path": "/items/{{id}}"},
    ],
)
def test_a_destination_gets_one_bare_head(serve, fields, status, rows):
    api = serve(Reply(status=status))
    report = api.connection(**fields).test(rows=rows)
    assert report.ok, report
    assert [(call.method, call.target, call.body) for call in api.calls] == [
        ("HEAD", "/items", b"")
    ]
    assert "X-HTTP-Method-Override" not in api.calls[0].headers
    assert "permission to write is untested" in check_named(report, "write").detail


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_no_mode_sends_a_method_that_changes_things(serve, method):
    api = serve(things(2))
    assert (failed(api.connection(method=method).test(mode="read")), api.calls) == (
        ["settings"],
        [],
    )


def test_a_get_that_stands_for_another_method_isnt_sent(serve):
    api = serve(things(2))
    assert not api.connection(query_params={"_method": "delete"}).test().ok
    assert [(call.method, call.target) for call in api.calls] == [("HEAD", "/items")]


@pytest.mark.parametrize(
    ("fields", "mode"),
    [
        ({"body": {"q": 1}}, None),
        ({"body": {"query": "{ gene { mutation { n } } }"}}, None),
        ({}, "read"),
    ],
)
def test_a_post_reads_when_it_has_a_body_or_is_told_to(serve, fields, mode):
    api = serve(things(2))
    assert len(api.connection(method="POST", **fields).test(mode=mode).preview) == 2
    assert {call.method for call in api.calls} == {"POST"}


@pytest.mark.parametrize("response", [{"id": 7}, Reply(things(2), status=201)])
def test_a_post_that_seems_to_have_made_something_isnt_repeated(serve, response):
    api = serve(response)
    api.connection(method="POST", body={"name": "x"}).test(mode="read")
    assert [call.method for call in api.calls] == ["POST"]


def test_a_post_that_starts_a_job_isnt_repeated(serve):
    accepted = Reply(status=202, headers={"Location": "/job"})
    api = serve(lambda call: things(10) if call.path == "/job" else accepted)
    report = api.connection(method="POST", body={"report": "sales"}).test(mode="read")
    assert (report.ok, len(report.preview)) == (True, 10)
    assert [call.method for call in api.calls] == ["POST", "GET"]


@pytest.mark.parametrize(
    "make", [lambda: things(2), lambda: pd.DataFrame(things(2)), lambda: itertools.cycle(things(2))]
)
def test_the_request_is_shown_without_its_secret(serve, make):
    api = serve(Reply(status=405))
    connection = api.connection(
        method="PUT", resource_path="/items/{{id}}", auth="bearer", secret="hidden-token-1"
    )
    detail = check_named(connection.test(rows=make()), "write").detail
    assert f"PUT {api.url}/items/1007\n" in detail
    assert "Authorization: ***" in detail
    assert '"n":1' in detail
    assert api.calls[0].headers["Authorization"] == "Bearer hidden-token-1"


def test_rows_that_cant_be_sent_fail_the_write_check(serve):
    api = serve(Reply(status=405))
    by_id = api.connection(method="PUT", resource_path="/items/{{id}}")
    assert failed(by_id.test(rows=[{"n": 1}])) == ["write"]
    assert failed(api.connection().test(rows=things(1))) == ["write"]


@pytest.mark.parametrize(
    ("response", "name", "status"),
    [
        (Reply(status=401), "auth", "failed"),
        (Reply(status=403), "auth", "warning"),
        (Reply(status=503), "response", "warning"),
        (Reply(status=301, headers={"Location": "/elsewhere"}), "response", "warning"),
    ],
)
def test_what_the_probe_can_tell(serve, response, name, status):
    report = serve(response).connection(method="POST", auth="bearer", secret="some-token-1").test()
    assert check_named(report, name).status == status
