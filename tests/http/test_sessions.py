"""What the copies of a connection share, and what they don't."""

import gc
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from rest_connector import RequestError
from rest_connector.connection import session_of
from tests.http.support import ROWS, everything_in, in_turn, issuing, numbers, oauth, refusal
from tests.loopback import Reply


def recording_ports(ports, before=lambda call: None):
    """A script that notes the socket on which each request came."""

    def script(call):
        before(call)
        return lambda handler: ports.append(handler.client_address[1]) or Reply(ROWS)(handler)

    return script


def test_copies_share_a_token_and_a_socket(serve):
    tokens, ports = serve(issuing()), []
    original = serve(recording_ports(ports)).connection(**oauth(tokens))
    early = original.replace(resource_path="/a")
    early.replace(headers={"X-Own": "1"}).replace(query_params={"q": 1}).read()
    early.read(), original.read(), original.replace(base_url=f"{original.base_url}/v2").read()
    assert (len(tokens.calls), len(ports), len(set(ports))) == (1, 4, 1)


def test_copies_in_many_threads_fetch_one_token(serve):
    tokens, start = serve(issuing()), threading.Barrier(8)
    original = serve(ROWS).connection(**oauth(tokens))

    def request(n):
        start.wait(30)
        return original.replace(resource_path=f"/{n}").request().status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(request, range(8))) == {200}
    assert len(tokens.calls) == 1


def test_copies_with_the_same_change_share_with_each_other(serve):
    tokens = serve(issuing())
    original = serve(ROWS).connection(**oauth(tokens))
    for path in "abc":
        original.replace(timeout=5, resource_path=path).request()
        gc.collect()
    assert len(tokens.calls) == 1


@pytest.mark.parametrize(
    "change", [{"secret": "other-secret"}, {"scope": "write"}, {"timeout": 5}, {"max_retries": 1}]
)
def test_another_auth_network_or_pace_shares_no_token(serve, change):
    api = serve(ROWS)
    original = api.connection(**oauth(serve(issuing())))
    original.request(), original.replace(**change).request(), original.request()
    assert [call.headers["Authorization"][-1] for call in api.calls] == ["1", "2", "1"]


def test_another_server_shares_no_token(serve):
    original, other = serve(ROWS).connection(**oauth(serve(issuing()))), serve(ROWS)
    original.request(), original.replace(base_url=other.url).request()
    assert other.calls[0].headers["Authorization"] == "Bearer access-2"


def test_another_secret_in_the_same_variable_shares_no_token(serve, monkeypatch):
    api = serve(ROWS)
    original = api.connection(**oauth(serve(issuing()), secret=None, secret_env="TENANT"))
    for secret in ("first-tenant", "first-tenant", "second-tenant"):
        monkeypatch.setenv("TENANT", secret)
        original.replace(resource_path="/a").request()
    assert [call.headers["Authorization"][-1] for call in api.calls] == ["1", "1", "2"]


def test_auth_objects_that_compare_equal_are_kept_apart(serve):
    api = serve(ROWS)
    original = api.connection(auth=HTTPBasicAuth("u", "p"))
    original.request(), original.replace(auth=HTTPDigestAuth("u", "p")).request()
    assert ["Authorization" in call.headers for call in api.calls] == [True, False]


def test_equal_connections_that_are_no_copies_share_nothing(serve):
    tokens, api = serve(issuing()), serve(ROWS)
    fields = oauth(tokens)
    api.connection(**fields).request(), api.connection(**fields).request()
    assert len(tokens.calls) == 2


def test_copies_share_a_rate_limit(serve):
    original, started = serve(ROWS).connection(rate_limit="1/0.2s"), time.monotonic()
    for path in "abc":
        original.replace(resource_path=path).request()
    assert time.monotonic() - started >= 0.4


def test_copies_share_a_breaker(serve):
    api = serve(refusal(500))
    original, kinds = api.connection(breaker_failures=2, max_retries=0), []
    for path in "abc":
        with pytest.raises(RequestError) as caught:
            original.replace(resource_path=path).read()
        kinds.append(caught.value.kind)
    assert (kinds, len(api.calls)) == ([None, None, "breaker"], 2)


@pytest.mark.parametrize(
    "own",
    [
        {"headers": {"X-Token": "quiet7heron"}},
        {"query_params": {"api_key": "quiet7heron"}},
        {"method": "POST", "body": {"password": "quiet7heron"}},
    ],
)
def test_secrets_of_a_later_copy_are_masked(serve, own):
    original = serve(Reply("quiet7heron is wrong", "text/plain", 400)).connection()
    with pytest.raises(RequestError, match="quiet7heron"):
        original.read()
    with pytest.raises(RequestError, match=r"\*\*\* is wrong") as caught:
        original.replace(**own).read()
    assert "quiet7heron" not in everything_in(caught.value)


def test_credential_of_one_copy_stays_an_ordinary_filter_for_another(serve):
    def script(call):
        if "after" in call.target:
            return {"data": [{"n": 2}], "next": None}
        return {"data": [{"n": 1}], "next": "/?store=STORE-0001&after=1"}

    api = serve(script)
    original = api.connection()
    keyed = original.replace(query_params={"store_key": "STORE-0001"})
    filtered = original.replace(query_params={"store": "STORE-0001"})
    keyed.request()
    assert numbers(filtered) == [1, 2]
    assert api.calls[-1].target == "/?store=STORE-0001&after=1"
    known = [session_of(copy).redactor.holds_secret("STORE-0001") for copy in (keyed, filtered)]
    assert known == [True, False]


def test_credential_of_the_original_is_not_known_to_a_copy_without_it(serve):
    original = serve(ROWS).connection(query_params={"store_key": "STORE-0001"})
    copy = original.replace(query_params={"store": "STORE-0001"})
    assert not session_of(copy).redactor.holds_secret("STORE-0001")


def test_token_that_one_copy_fetched_is_masked_for_another(serve):
    tokens = serve(issuing())
    api = serve(in_turn(ROWS, Reply("access-1 is wrong", "text/plain", 400)))
    original = api.connection(**oauth(tokens))
    original.replace(resource_path="/a").request()
    with pytest.raises(RequestError, match=r"\*\*\* is wrong"):
        original.replace(resource_path="/b").read()
    assert len(tokens.calls) == 1


def test_closing_one_copy_leaves_the_others_working(serve):
    arrived, closed, tokens = threading.Event(), threading.Event(), serve(issuing())

    def hold(call):
        if call.path == "/slow":
            arrived.set(), closed.wait(30)

    original = serve(recording_ports([], hold)).connection(**oauth(tokens), max_retries=0)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(numbers, original.replace(resource_path="/slow"))
        assert arrived.wait(30)
        with original.replace(resource_path="/quick") as quick:
            quick.read()
        closed.set()
        assert slow.result() == numbers(original) == [1, 2]
    assert len(tokens.calls) == 1


@pytest.mark.parametrize("change", [{"resource_path": "/a"}, {"timeout": 5}])
def test_closing_the_original_closes_the_sockets_of_its_copies(serve, change):
    ports = []
    with serve(recording_ports(ports)).connection() as original:
        copy = original.replace(**change)
        copy.request()
    copy.request()
    assert len(set(ports)) == 2


def test_pickle_holds_no_token(serve):
    tokens = serve(issuing())
    original = serve(ROWS).connection(**oauth(tokens))
    original.request()
    data = pickle.dumps(original.replace(resource_path="/a"))
    assert b"access-1" not in data
    restored = pickle.loads(data)
    restored.request(), restored.replace(resource_path="/b").request()
    assert len(tokens.calls) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_keeps_the_token_and_opens_its_own_socket(serve):
    tokens, ports = serve(issuing()), []
    original = serve(recording_ports(ports)).connection(**oauth(tokens))
    original.request()
    if not (child := os.fork()):
        try:
            original.replace(resource_path="/child").request()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    original.request()
    assert ports[0] == ports[2] != ports[1]
    assert len(tokens.calls) == 1
