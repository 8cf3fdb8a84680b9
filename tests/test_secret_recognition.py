"""Errors, repr, snippets and curl import agree on what a credential is."""

import json

import pytest

from rest_connector import Connection, RequestError
from rest_connector.config.curl import from_curl
from rest_connector.config.snippets import python_snippet
from rest_connector.secrets import format_1
from rest_connector.secrets.redact import Redactor
from tests.loopback import Reply

URL = "https://a.example"
VALUE = "Zq7marked9Value4With2Digits"
CREDENTIAL_NAMES = [
    "jwt",
    "otp",
    "hmac",
    "pw",
    "sig",
    "sessionid",
    "code",
    "apiKey",
    "author_token",
]
ORDINARY = [
    ("author", VALUE),
    ("keyword", VALUE),
    ("auth_status", VALUE),
    ("pageToken", VALUE),
    ("next_token", VALUE),
    ("$skiptoken", VALUE),
    ("sort_key", "created_at"),
    ("key", "OPS-12345"),
    ("code", "NO"),
]


def error_for(serve, response, **params):
    with pytest.raises(RequestError) as caught:
        serve(response).connection().read(params=params)
    return str(caught.value)


def echo(call):
    return Reply(f"saw {' '.join(call.params.values())}", "text/plain", 400)


def reprs_with(name, value):
    bodies = [{name: value}, json.dumps({name: value}), f"a=1&{name}={value}"]
    places = [{"query_params": {name: value}}, *({"method": "POST", "body": b} for b in bodies)]
    return [repr(Connection(base_url=URL, **fields)) for fields in places]


@pytest.mark.parametrize("name", CREDENTIAL_NAMES)
def test_a_credential_is_hidden_everywhere(serve, name):
    error = error_for(serve, echo, **{name: VALUE})
    assert f"{name}=***" in error and "saw ***" in error
    assert [text for text in reprs_with(name, VALUE) if VALUE in text] == []
    assert VALUE not in python_snippet({"base_url": URL, "query_params": {name: VALUE}})
    assert from_curl(f"curl {URL}?{name}={VALUE}").fields["secret"] == VALUE


@pytest.mark.parametrize(("name", "value"), ORDINARY)
def test_an_ordinary_value_is_not_masked(serve, name, value):
    error = error_for(serve, echo, **{name: value})
    assert f"{name}={value}" in error and f"saw {value}" in error
    assert [text for text in reprs_with(name, value) if value not in text] == []


@pytest.mark.parametrize(
    "said",
    [
        f'{{"jwt": "{VALUE}"}}',
        f'{{"token": "{VALUE}',
        f'[{{"name": "password", "value": "{VALUE}"}}]',
        f"<a><w:Password>{VALUE}</w:Password></a>",
        f"<auth:Value>{VALUE}</auth:Value>",
        f"go to https://a.example/?otp={VALUE}.",
        f"https://o'brien:{VALUE}@a.example is down",
        f"Bearer {VALUE} has expired",
    ],
)
def test_a_credential_that_only_the_server_knows_is_masked(serve, said):
    error = error_for(serve, Reply(said, "text/plain", 400))
    assert "***" in error and VALUE not in error


@pytest.mark.parametrize(
    "said",
    [
        '{"code": "InvalidAuthenticationToken", "token": "expired"}',
        '{"password": ["is too short"]}',
        'Try client_auth="private_key_jwt" with key = something',
    ],
)
def test_a_servers_explanation_stays_readable(serve, said):
    assert said in error_for(serve, Reply(said, "text/plain", 400))


@pytest.mark.parametrize(
    "unit", ["?key=", "/key=", '\\"key=', "<key><![CDATA[", "<key> ", ' name="key" ', "://a:", " "]
)
def test_a_long_repetitive_body_is_masked_to_its_end(unit):
    body = f'{unit * 2000}\n<a>"</a> <token>{VALUE}</token>'
    assert VALUE not in repr(Connection(base_url=URL, method="POST", body=body))


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("api_key", True), ("auth_status", True), ("key", True), ("jwt", False), ("sort_key", False)],
)
def test_digests_leave_out_what_format_1_left_out(name, left_out):
    redactor = Redactor()
    redactor.add_named([(name, VALUE)])
    assert format_1.names_credential(name) == redactor.holds_secret(VALUE) == left_out
    assert redactor.text_for_digest(f"q {VALUE}") == ("q ***" if left_out else f"q {VALUE}")


def test_digests_mask_text_as_format_1_did():
    text = '?author=ann&jwt=abcdefgh {"auth_status": "approved", "jwt": "abcdefgh"}'
    expected = '?author=***&jwt=abcdefgh {"auth_status": "***", "jwt": "abcdefgh"}'
    assert Redactor().text_for_digest(text) == expected
