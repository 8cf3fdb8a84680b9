"""A marked secret goes through every sign-in and every failure, and must turn up nowhere."""

import base64
import contextlib
import html
import json
import logging
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from requests.auth import HTTPBasicAuth

from rest_connector import Connection, RequestError, RestConnectorError
from rest_connector.connection import session_of
from rest_connector.secrets.redact import Redactor
from tests.http.support import closed_port, cut_body, everything_in, moved, raw, reset, stall
from tests.loopback import Reply

MARK = "Zq7marked"
SECRET = f'{MARK}/+ é&"{MARK}'
OAUTH = {"auth": "oauth2", "client_id": "app", "secret": SECRET}
AUTH_FIELDS = {
    "basic": {"auth": "basic", "username": "u", "secret": SECRET},
    "key as user": {"auth": "basic", "username": SECRET},
    "bearer": {"auth": "bearer", "secret_env": "MARKED"},
    "header": {"auth": "api_key", "header_name": "X-Plain", "secret": SECRET},
    "query": {"auth": "api_key", "api_key_param": "k", "secret": SECRET},
    "path": {"resource_path": "/bot{{secret}}/items", "secret": SECRET},
    "body": {"method": "POST", "body": {"login": "{{secret}}"}, "secret": SECRET},
    "named": {"headers": {"X-Auth": f"Token {MARK}1"}, "query_params": {"access_key": SECRET}},
    "named in body": {"method": "POST", "body": {"user": {"password": SECRET}}},
    "object": {"auth": HTTPBasicAuth("u", f"{MARK}-3")},
    "client": OAUTH | {"token_params": {"tenant_key": f"{MARK}-4"}},
    "password": OAUTH | {"oauth_grant": "password", "username": "u", "password": f"{MARK}-5"},
    "refresh": OAUTH
    | {"oauth_grant": "refresh_token", "refresh_token": f"{MARK}-6", "client_auth": "post"},
}


def heard(call):
    """All that came, as a server would print it: also with Basic decoded."""
    values = [value.encode("latin-1").decode() for value in call.headers.values()]
    decoded = [base64.b64decode(v[6:]).decode() for v in values if v.startswith("Basic ")]
    return [*decoded, *values[::-1], call.target, call.body.decode(), *call.params.values()]


def failures(other):
    return [
        lambda call: Reply({"got": heard(call)}, status=400),
        lambda call: Reply(html.escape(" ".join(heard(call))), "text/html", 401),
        lambda call: Reply(" ".join(heard(call)), "text/plain", 500),
        lambda call: Reply({"got": heard(call)}, status=429, headers={"Retry-After": 9999}),
        lambda call: Reply({"error": heard(call)}),
        lambda call: Reply({"got": heard(call)}, status=202),
        lambda call: Reply("<html>" + html.escape(" ".join(heard(call))), "text/html"),
        lambda call: Reply("{" + " ".join(heard(call))),
        lambda call: Reply({"data": [{"n": 1}], "next": other.url + call.target}),
        lambda call: raw(f"HTTP/1.1 400 {call.target}\r\n\r\n".encode()),
        lambda call: raw(f"{call.target}\r\n".encode()),
        lambda call: moved(302, call.target),
        lambda call: moved(307, other.url + call.target),
        lambda call: cut_body,
        lambda call: reset,
    ]


def leaks(text):
    marks = [base64.b64encode(b"u:"[:pad] + MARK.encode())[4:12].decode() for pad in range(3)]
    return [line for line in text.splitlines() if any(mark in line for mark in [MARK, *marks])]


@pytest.mark.parametrize("auth_fields", AUTH_FIELDS)
def test_marked_secret_turns_up_nowhere(
    serve, authority, auth_fields, caplog, monkeypatch, tmp_path
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MARKED", f"{SECRET}\n")
    issue = {"access_token": f"{MARK}-7", "refresh_token": f"{MARK}-8"}
    api, tokens, other = serve([]), serve(issue), serve(Reply(status=404))
    fields = AUTH_FIELDS[auth_fields] | {"max_retries": 1}
    if "client_id" in fields:
        fields["token_url"] = tokens.url
    shown = []

    def attempt(**changes):
        connection = api.connection(**fields | changes)
        with pytest.raises(RestConnectorError) as caught:
            connection.read()
        shown.extend([everything_in(caught.value), repr(connection)])
        with contextlib.suppress(RestConnectorError):
            writer = api.connection(**fields | changes | {"method": "POST"})
            result = writer.write(
                [{"n": 1}], on_error="continue", journal=tmp_path / f"{len(shown)}"
            )
            shown.append(str(result.outcomes["error"].tolist()))

    for api.script in failures(other):
        attempt()
    api.script = lambda call: stall
    attempt(timeout=0.05, max_retries=0)
    attempt(base_url=serve([], tls=authority.server()).url, ca_bundle=type(authority)().pem)
    with closed_port() as url:
        attempt(base_url=url)
        attempt(proxy=url.replace("//", f"//u:{MARK}-9@"))
    for tokens.script in failures(other) if "client_id" in fields else ():
        attempt()
    shown += [caplog.text, *(file.read_text(errors="replace") for file in tmp_path.iterdir())]
    shown += [str(heard(call)) for call in other.calls]
    assert leaks("\n".join(shown)) == []


ENCODINGS = [
    str,
    quote,
    quote_plus,
    lambda text: quote(quote(text, safe=""), safe=""),
    json.dumps,
    lambda text: json.dumps(json.dumps(text, ensure_ascii=False)).replace("/", "\\/"),
    html.escape,
    lambda text: text.encode().decode("latin-1"),
]


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12), st.sampled_from(ENCODINGS)
)
def test_secret_is_masked_in_any_usual_encoding(middle, encode):
    redactor, secret = Redactor(), f"head{middle}tail"
    redactor.add(secret)
    text = f"saw {encode(secret)}."
    assert redactor.holds_secret(text)
    assert "head" not in redactor.text(text)


def test_secret_that_straddles_the_cut_is_masked(serve):
    for padding in range(280, 300, 4):
        api = serve(Reply("x" * padding + f" {MARK}-and-more", "text/plain", 400))
        with pytest.raises(RequestError) as caught:
            api.connection(auth="bearer", secret=f"{MARK}-and-more").read()
        assert MARK[:3] not in str(caught.value)


def test_parameter_given_to_one_read_is_masked_in_an_echo(serve):
    api = serve(lambda call: Reply(f"{call.params['token']} is wrong", "text/plain", 400))
    with pytest.raises(RequestError, match=r"token=\*\*\* .*\*\*\* is wrong"):
        api.connection().read(params={"token": MARK})


@pytest.mark.parametrize(
    ("fields", "echo"),
    [
        ({"query_params": {"password": "otter"}}, b"otter"),
        ({"headers": {"X-Api-Key": "k41x"}}, b"k41x"),
        ({"query_params": {"pwd": "green submarine"}}, b"green submarine"),
        ({"headers": {"Authorization": "Basic dTpzZWEtb3R0ZXI="}}, b"sea-otter"),
        ({"auth": "bearer", "secret": MARK}, MARK.encode("utf-16-le")),
    ],
)
def test_echo_is_masked_whole(serve, fields, echo):
    api = serve(Reply(b"<" + echo + b">", "text/plain", 400))
    with pytest.raises(RequestError) as caught:
        api.connection(**fields).read()
    assert caught.value.body == "<***>"


def test_secret_in_token_url_is_masked_in_an_echo(serve):
    url = serve(Reply(f"{MARK} is wrong", "text/plain", 400)).url + f"/token?tenant_key={MARK}"
    with pytest.raises(RequestError, match=r"\*\*\* is wrong"):
        serve([]).connection(**OAUTH, token_url=url).read()


@pytest.mark.parametrize(
    "fields", [{"secret_env": f"{MARK}-1"}, {"secret_file": f'{{"private_key": "{MARK}"}}'}]
)
def test_secret_given_in_place_of_its_reference_is_not_shown(serve, fields):
    connection = serve([]).connection(auth="bearer", **fields)
    with pytest.raises(RestConnectorError, match=next(iter(fields))) as caught:
        connection.read()
    assert MARK not in everything_in(caught.value) + repr(connection)


def test_short_secrets_and_harmless_values_garble_nothing(serve):
    api = serve(Reply("an id is not a valid created_at", "text/plain", 400))
    params = {"author": "a", "sort_key": "created_at", "key": "id", "pageToken": "CAESBggB"}
    connection = api.connection(auth="bearer", secret="t", query_params=params)
    with pytest.raises(RequestError, match="an id is not a valid created_at"):
        connection.read()
    assert not session_of(connection).redactor.holds_secret(
        "/t?id=a&by=created_at&pageToken=CAESBggB"
    )


def test_repr_keeps_what_is_no_secret():
    shown = repr(
        Connection(
            base_url="https://a.example",
            method="POST",
            request_format="xml",
            body="<q><Password>pw</Password><city>Oslo</city></q>",
            query_params="pretty\ntoken=t\ntoken=u\nq=1",
            headers={"Authorization": "Bearer {{secret}}", "X-Key": "k"},
            secret_env="SHOP",
            proxy="http://me:pw@proxy.example",
        )
    )
    assert "<Password>***</Password><city>Oslo</city>" in shown
    assert "['pretty', ['token', '***'], ['token', '***'], ['q', '1']]" in shown
    assert "{'Authorization': 'Bearer {{secret}}', 'X-Key': '***'}" in shown
    assert "secret_env='SHOP', proxy='http://***@proxy.example'" in shown


def test_scrub_reaches_chained_causes():
    redactor, error = Redactor(), RequestError(f"bad {MARK}", body=MARK)
    redactor.add(MARK)
    error.__cause__ = ValueError(MARK)
    error.__cause__.__context__ = OSError(2, "missing", MARK)
    redactor.scrub(error)
    assert MARK not in everything_in(error)
    assert str(error.__cause__) == "***"
