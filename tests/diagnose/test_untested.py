"""A POST isn't sent on a guess, and what wasn't proved doesn't pass."""

import pytest

from rest_connector import Connection
from tests.diagnose.apis import check_named, things
from tests.loopback import Reply, hang_up
from tests.saved.conftest import home  # noqa: F401


@pytest.mark.parametrize(
    "body",
    [{"name": "x"}, {}, {"fields": {"a": 1}}, {"page": {"a": 1}}, {"a": 1, "limit": 5}, things(2)],
)
def test_a_post_that_may_create_isnt_sent(serve, body):
    api = serve(things(2))
    report = api.connection(method="POST", body=body).test()
    assert [call.method for call in api.calls] == ["HEAD"]
    assert (report.ok, report.untested) == (True, ["format", "records", "paging"])
    assert "Passed" not in repr(report)


@pytest.mark.parametrize(
    "fields", [{}, {"pagination": "page"}, {"records_path": "wrong"}, {"response_format": "xml"}]
)
@pytest.mark.parametrize(
    "response",
    [
        {"data": things(10), "has_more": True},
        {"data": things(10), "next": "/items?page=2"},
        Reply(status=400),
        Reply(status=429),
        Reply(status=503),
        Reply(status=301, headers={"Location": "/moved"}),
        Reply(status=302, headers={"Location": "/items/7"}),
        hang_up,
    ],
)
def test_once_is_one_request(serve, fields, response):
    api = serve(lambda call: response)
    report = api.connection(method="POST", body={"name": "x"}, **fields).test(mode="once")
    assert [call.method for call in api.calls] == ["POST"]
    assert check_named(report, "paging").status == "skipped"
    assert "Passed" not in repr(report)
    if isinstance(response, dict) and not fields:
        assert (report.ok, len(report.preview)) == (True, 10)


@pytest.mark.parametrize(("status", "posts"), [(401, 2), (200, 1), (500, 1)])
def test_once_goes_again_with_a_new_token_only_if_it_was_refused(serve, status, posts):
    issuer = serve(lambda call: {"access_token": f"token-{call.number}", "token_type": "Bearer"})
    expired = Reply({"error": "expired"}, status=status)
    api = serve(lambda call: expired if call.number == 2 else things(2))
    oauth = {"auth": "oauth2", "token_url": issuer.url, "client_id": "c", "secret": "blue-heron"}
    connection = api.connection(method="POST", body={"name": "x"}, renew_when="expired", **oauth)
    connection.request("GET")
    assert connection.test(mode="once").ok is (status == 401)
    assert [call.method for call in api.calls] == ["GET"] + ["POST"] * posts


def test_a_wrong_path_and_key_dont_pass(serve):
    connection = serve(Reply(status=404)).connection(method="POST", auth="bearer", secret="wrong-1")
    report = connection.test()
    assert (report.ok, report.untested) == (True, ["auth", "response", "write"])
    assert repr(report).endswith("Not tested: auth, response and write. No check failed.")


@pytest.mark.usefixtures("home")
@pytest.mark.parametrize(("post_for", "method"), [("reading", "POST"), ("writing", "HEAD")])
def test_what_a_post_is_for_is_saved(serve, post_for, method):
    api = serve(things(2))
    api.connection(method="POST", body={"q": 1}, post_for=post_for).save("a")
    Connection.load("a").test()
    assert {call.method for call in api.calls} == {method}
