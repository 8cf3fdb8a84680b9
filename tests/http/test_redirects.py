import pytest

from rest_connector import RequestError, WriteError
from rest_connector.connection import session_of
from rest_connector.http import HttpRequest
from tests.http.support import ROWS, in_turn, issuing, moved, numbers, oauth, refusal
from tests.loopback import Reply

KEY = "key-5f2c9a71"


def requests_to(api):
    return [(call.method, call.path, call.body) for call in api.calls]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_read_keeps_its_credentials_at_home(serve, status):
    api = serve(in_turn(moved(status, "new/place?x=1"), ROWS))
    assert numbers(api.connection(auth="api_key", api_key_param="k", secret=KEY)) == [1, 2]
    assert api.calls[1].target == f"/new/place?x=1&k={KEY}"


def test_read_goes_elsewhere_without_credentials(serve):
    other = serve(ROWS)
    api = serve(lambda call: moved(302, f"{other.url}{call.target}&sig=theirs"))
    fields = {"auth": "api_key", "api_key_param": "k", "secret": KEY, "headers": {"X-Tenant": "7"}}
    assert numbers(api.connection(**fields, query_params={"q": "a"})) == [1, 2]
    assert other.calls[0].target == "/items?q=a&sig=theirs"
    assert set(other.calls[0].headers) == {"Host", "Accept", "Accept-Encoding", "User-Agent"}


def test_key_given_to_one_call_goes_nowhere_else(serve):
    other = serve(ROWS)
    api = serve(lambda call: moved(302, other.url + call.target))
    api.connection().request(params={"api_key": KEY, "q": "a"})
    api.connection(query_params={"access_token": "{{key}}"}).read(for_each=[{"key": KEY}])
    assert [call.target for call in other.calls] == ["/items?q=a", "/items"]


def test_key_that_names_a_file_is_no_secret(serve):
    api = serve(moved(302, f"{serve(ROWS).url}/exports/2031.json"))
    assert numbers(api.connection(query_params={"key": "exports/2031.json"})) == [1, 2]


@pytest.mark.parametrize("done", [{"status": "done", "result": "/out"}, moved(303, "/out")])
def test_result_of_a_job_is_data_whatever_its_status(serve, done):
    api = serve(in_turn(moved(202, "/job"), done, {"n": 1, "status": "failed"}))
    assert numbers(api.connection()) == [1]


def test_401_from_elsewhere_renews_no_token(serve):
    tokens, api = serve(issuing()), serve(moved(302, serve(refusal(401)).url))
    with pytest.raises(RequestError, match="only to base_url's server"):
        api.connection(**oauth(tokens)).read()
    assert len(tokens.calls) == 1


def test_body_with_the_secret_goes_nowhere_else(serve):
    other = serve(ROWS)
    api = serve(moved(307, other.url))
    with pytest.raises(RequestError, match="would carry a secret"):
        api.connection(method="POST", body={"login": "{{secret}}"}, secret=KEY).read()
    assert not other.calls


@pytest.mark.parametrize(
    ("responses", "methods"),
    [
        ([moved(301, "/b")], ["POST", "POST"]),
        ([moved(302, "/b")], ["POST", "POST"]),
        ([moved(302, "/b"), refusal(405)], ["POST", "POST", "GET"]),
        ([moved(303, "/b")], ["POST", "GET"]),
    ],
)
def test_read_by_post_keeps_its_query(serve, responses, methods):
    api = serve(in_turn(*responses, ROWS))
    assert numbers(api.connection(method="POST", body={"q": 1})) == [1, 2]
    assert [(c.method, bool(c.body)) for c in api.calls] == [(m, m == "POST") for m in methods]


@pytest.mark.parametrize("status", [307, 308])
def test_write_follows_307_and_308_at_home_only(serve, status):
    api, other = serve(in_turn(moved(status, "/b"), {})), serve({})
    api.connection(method="POST").write(ROWS[:1])
    assert requests_to(api) == [("POST", "/items", b'{"n":1}'), ("POST", "/b", b'{"n":1}')]
    with pytest.raises(WriteError, match="another server"):
        serve(moved(status, other.url)).connection(method="POST").write(ROWS)
    assert not other.calls


@pytest.mark.parametrize("status", [301, 302])
def test_write_is_not_turned_into_a_get(serve, status):
    api = serve(in_turn(moved(status, "/v2/items"), {}))
    with pytest.raises(WriteError, match="/v2/items"):
        api.connection(method="POST").write(ROWS)
    assert len(api.calls) == 1


def test_303_accepts_a_write(serve):
    api = serve(moved(303, "/items/1"))
    assert (api.connection(method="POST").write(ROWS).accepted, len(api.calls)) == (2, 2)


def test_never_from_https_to_http(serve, authority):
    plain = serve(ROWS)
    api = serve(moved(302, plain.url), tls=authority.server())
    with pytest.raises(RequestError, match="https to http"):
        api.connection(ca_bundle=authority.pem).read()
    assert not plain.calls


@pytest.mark.parametrize("location", ["file:///nothing", "http://[bad", "http://"])
def test_unusable_location(serve, location):
    with pytest.raises(RequestError, match="302"):
        serve(moved(302, location)).connection().read()


def test_ten_redirects_at_most(serve):
    def hops(count):
        return serve(lambda call: moved(302, "/on") if call.number <= count else ROWS).connection()

    assert numbers(hops(10)) == [1, 2]
    with pytest.raises(RequestError, match="more than 10 redirects"):
        hops(11).read()


def test_redirects_can_be_switched_off(serve):
    with pytest.raises(RequestError, match=r"/b.*follow_redirects"):
        serve(moved(302, "/b")).connection(follow_redirects=False).read()


@pytest.mark.parametrize(
    ("method", "fields", "hint"),
    [
        ("GET", {"follow_redirects": False}, "Change base_url, or set follow_redirects."),
        ("POST", {}, "Put that URL in base_url and resource_path."),
    ],
)
def test_target_is_in_the_detail_and_not_in_the_hint(serve, method, fields, hint):
    connection = serve(moved(302, "/call-us")).connection(**fields)
    with pytest.raises(RequestError) as caught, session_of(connection).operation() as operation:
        request = HttpRequest(method, connection.base_url, read=method == "GET")
        operation.check(operation.send(request))
    assert "/call-us" in caught.value.detail
    assert (caught.value.hint, caught.value.suggested) == (hint, {})


def test_location_in_utf_8(serve):
    api = serve(in_turn(moved(302, "/bücher 1".encode().decode("latin-1")), ROWS))
    api.connection().read()
    assert api.calls[1].target == "/b%C3%BCcher%201"


@pytest.mark.parametrize(
    ("responses", "paths"),
    [
        ([moved(202, "/job"), Reply(status=202)], ["/job", "/job"]),
        ([Reply({"status_url": "/job"}, status=202), moved(303, "/out")], ["/job", "/out"]),
        (
            [moved(202, "/job"), {"status": "Running"}, {"status": "done", "resultUrl": "/out"}],
            ["/job", "/job", "/out"],
        ),
    ],
)
def test_202_is_polled_until_the_result(serve, responses, paths, tmp_path):
    api = serve(in_turn(*responses, ROWS))
    assert numbers(api.connection(method="POST", body={})) == [1, 2]
    assert requests_to(api)[1:] == [("GET", path, b"") for path in paths]
    saved = serve(in_turn(*responses, Reply(b"whole"))).connection().download(tmp_path / "a.txt")
    assert saved.read_bytes() == b"whole"


@pytest.mark.parametrize(
    "states",
    [
        [{"done": False}, {"done": True, "result": "/out"}],
        [{"state": "IN_QUEUE"}, {"download_url": "/out"}],
        [{"export": {"status": "running"}}, {"export": {"status": "done", "url": "/out"}}],
        [moved(301, "/job/"), {"status": "done", "result_url": "/out"}],
    ],
)
def test_state_of_a_job_is_never_taken_for_its_result(serve, states):
    api = serve(in_turn(moved(202, "/job"), *states, ROWS))
    assert (numbers(api.connection()), api.calls[-1].path) == ([1, 2], "/out")


@pytest.mark.parametrize(
    ("responses", "said"),
    [
        ([Reply({"queued": True}, status=202)], "no URL"),
        ([moved(202, "/job")], "max_retry_wait"),
        ([moved(202, "/job"), {"status": "failed"}], "job failed"),
    ],
)
def test_202_without_a_result_raises(serve, responses, said):
    limit = 0.1 if said == "max_retry_wait" else None
    with pytest.raises(RequestError, match=said):
        serve(in_turn(*responses)).connection(max_retry_wait=limit).read()
