import base64
import hashlib
import os

import pytest
import requests
from requests.auth import HTTPBasicAuth, HTTPDigestAuth
from requests.utils import parse_dict_header

from rest_connector import AuthError, ConfigError
from tests.http.support import ROWS, everything_in, in_turn, numbers, refusal
from tests.loopback import Reply


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ({"auth": "basic", "username": "zoë"}, "Authorization", basic("zoë:s3same")),
        ({"auth": "basic"}, "Authorization", basic("s3same:")),
        ({"auth": "bearer"}, "Authorization", "Bearer s3same"),
        ({"auth": "bearer", "secret": "Bearer s3same"}, "Authorization", "Bearer s3same"),
        ({"auth": "api_key"}, "X-API-Key", "s3same"),
        ({"auth": "api_key", "header_name": "X-T", "api_key_prefix": "Tok"}, "X-T", "Tok s3same"),
        ({"auth": "api_key", "api_key_prefix": "Token token="}, "X-API-Key", "Token token=s3same"),
        ({"auth": "bearer", "headers": {"authorization": "Mine x"}}, "Authorization", "Mine x"),
        ({"headers": {"X-Sign": "v1 {{secret}}"}}, "X-Sign", "v1 s3same"),
    ],
)
def test_credentials_go_in_their_header(serve, fields, name, value):
    api = serve(ROWS)
    api.connection(**{"secret": "s3same"} | fields).read()
    assert api.calls[0].headers.get_all(name) == [value]


@pytest.mark.parametrize("echo", ["", "&k=a%2Bb%20c", "&k=HIDDEN"])
def test_key_is_in_the_query_once_whatever_a_link_echoes(serve, echo):
    api = serve(in_turn({"data": ROWS[:1], "next": f"/items?p=2{echo}"}, {"data": ROWS[1:]}))
    assert numbers(api.connection(auth="api_key", api_key_param="k", secret="a+b c")) == [1, 2]
    assert [call.target for call in api.calls] == ["/items?k=a%2Bb%20c", "/items?p=2&k=a%2Bb%20c"]


def test_secret_file_is_read_as_editors_save_it_and_again_when_rotated(serve, tmp_path):
    file, api = tmp_path / "token", serve(ROWS)
    connection = api.connection(auth="bearer", secret_file=file)
    for content in (b"\xef\xbb\xbffirst\r\n", b"second\n"):
        file.write_bytes(content)
        connection.read()
    assert [call.headers["Authorization"] for call in api.calls] == [
        "Bearer first",
        "Bearer second",
    ]


@pytest.mark.parametrize("field", ["secret_env", "secret_file"])
def test_missing_secret_is_named_before_any_request(serve, field):
    api = serve(ROWS)
    with pytest.raises(ConfigError, match=f"{field}.*NOT_THERE"):
        api.connection(auth="bearer", **{field: "NOT_THERE"}).read()
    assert not api.calls


def test_secret_with_a_line_break_inside_is_refused_unquoted(serve):
    api, secret = serve(ROWS), "upper-half\nX-Lower: half"
    with pytest.raises(ConfigError, match="line break") as caught:
        api.connection(auth="bearer", secret=secret).read()
    assert "upper-half" not in everything_in(caught.value)
    assert not api.calls


def test_header_beyond_latin_1_goes_as_utf_8(serve):
    api = serve(ROWS)
    api.connection(auth="api_key", secret="ключ-€").read()
    assert api.calls[0].headers["X-API-Key"].encode("latin-1").decode() == "ключ-€"


def test_no_netrc_and_no_cookies(serve, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password something\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    api = serve(Reply(ROWS, headers={"Set-Cookie": "visit=1"}))
    connection = api.connection()
    connection.read(), connection.read()
    assert not {"Authorization", "Cookie"} & set(api.calls[1].headers)


@pytest.mark.parametrize("status", [401, 403])
def test_refusal_names_the_settings(serve, status):
    api = serve(refusal(status))
    with pytest.raises(AuthError, match=r"not now.*username and secret") as caught:
        api.connection(auth="basic", username="u", secret="wrong-one").read()
    assert (caught.value.status, len(api.calls)) == (status, 1)
    assert caught.value.hint.endswith("Check username and secret.")
    assert "not now" not in caught.value.hint


def test_auth_object_signs_each_attempt(serve):
    def sign(request):
        request.headers["X-Signed"] = f"{request.method} {request.path_url} {len(api.calls)}"
        return request

    api = serve(in_turn(refusal(503), ROWS))
    api.connection(auth=sign).read()
    assert [call.headers["X-Signed"] for call in api.calls] == ["GET /items 0", "GET /items 1"]


def test_basic_auth_object(serve):
    api = serve(ROWS)
    api.connection(auth=HTTPBasicAuth("u", "p")).read()
    assert api.calls[0].headers["Authorization"] == basic("u:p")


def test_digest_auth_object_meets_its_challenge(serve):
    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    def script(call):
        given = parse_dict_header(call.headers.get("Authorization", "").removeprefix("Digest "))
        if given.get("response") == md5(f"{md5('u:shop:pw')}:n1:{md5('POST:/items')}"):
            return [call.json]
        return refusal(401, WWW_Authenticate='Digest realm="shop", nonce="n1"')

    api = serve(script)
    assert numbers(
        api.connection(auth=HTTPDigestAuth("u", "pw"), method="POST", body={"n": 7})
    ) == [7]


def test_failing_auth_object_is_an_auth_error(serve):
    def sign(request):
        raise KeyError("profile")

    with pytest.raises(AuthError, match=r"auth object.*profile") as caught:
        serve(ROWS).connection(auth=sign).read()
    assert not caught.value.sent


def with_hook(hook):
    return lambda request: request.register_hook("response", hook) or request


def test_hook_finds_a_whole_requests_response(serve):
    seen = []

    def hook(response, **options):
        seen.append(response.json())
        response.raw.release_conn()

    assert numbers(serve(ROWS).connection(auth=with_hook(hook))) == [1, 2]
    assert seen == [ROWS]


def test_response_that_a_hook_fetched_itself_counts(serve, tmp_path):
    def hook(response, **options):
        return requests.request(response.request.method, response.url, data=response.request.body)

    api = serve(lambda call: refusal(401) if call.number % 2 else Reply(b"{}"))
    assert api.connection(auth=with_hook(hook), method="POST").write(ROWS).accepted == 2
    assert api.connection(auth=with_hook(hook)).download(tmp_path / "a.json").read_text() == "{}"


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="Needs a path for a pipe.")
def test_secret_file_may_be_a_pipe(serve):
    reading, writing = os.pipe()
    os.write(writing, b"piped-secret\n")
    os.close(writing)
    api = serve(ROWS)
    connection = api.connection(auth="bearer", secret_file=f"/dev/fd/{reading}")
    connection.read(), connection.read()
    os.close(reading)
    assert [call.headers["Authorization"] for call in api.calls] == ["Bearer piped-secret"] * 2
