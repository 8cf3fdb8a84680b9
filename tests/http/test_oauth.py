import base64
import collections
import json
import pickle
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from rest_connector import AuthError, ConfigError
from rest_connector.connection import session_of
from rest_connector.http import HttpRequest
from tests.http.support import (
    ROWS,
    form,
    in_turn,
    issuing,
    moved,
    numbers,
    oauth,
    pages,
    raw,
    refusal,
    stall,
)
from tests.loopback import Reply
from tests.saved.home import new_home

RSA, EC = RSAKey.generate_key(2048), ECKey.generate_key("P-256")


@pytest.fixture
def home(tmp_path, monkeypatch):
    return new_home(tmp_path, monkeypatch)


def pem(key):
    return key.as_pem(private=True).decode()


def bearers(api):
    return [call.headers["Authorization"].removeprefix("Bearer access-") for call in api.calls]


def test_basic_client_credentials_are_percent_encoded(serve):
    tokens, api = serve(issuing()), serve(ROWS)
    fields = oauth(tokens, client_id="a:b", secret="p+q/é", scope=["read", "write"])
    connection = api.connection(**fields, token_params={"audience": "shop"}, headers={"X-Own": "1"})
    connection.read(), connection.read()
    [call] = tokens.calls
    assert base64.b64decode(call.headers["Authorization"][6:]) == b"a%3Ab:p%2Bq%2F%C3%A9"
    assert form(call) == {
        "grant_type": "client_credentials",
        "scope": "read write",
        "audience": "shop",
    }
    assert "X-Own" not in call.headers
    assert bearers(api) == ["1", "1"]


def test_client_credentials_in_the_form(serve):
    tokens = serve(issuing())
    serve(ROWS).connection(**oauth(tokens, client_auth="post")).read()
    assert form(tokens.calls[0])["client_secret"] == "client-secret-1"
    assert "Authorization" not in tokens.calls[0].headers


def test_password_grant_renews_by_refresh_token_and_falls_back(serve):
    first = {"access_token": "access-1", "refresh_token": "refresh-1"}
    tokens = serve(in_turn(first, refusal(400), {"access_token": "access-2"}))
    api = serve(in_turn(refusal(401), ROWS))
    fields = oauth(tokens, oauth_grant="password", username="ann", password="pw", secret=None)
    api.connection(**fields).read()
    by_password = {
        "grant_type": "password",
        "username": "ann",
        "password": "pw",
        "client_id": "app",
    }
    by_refresh = {"grant_type": "refresh_token", "refresh_token": "refresh-1", "client_id": "app"}
    assert [form(call) for call in tokens.calls] == [by_password, by_refresh, by_password]


def rotating(call):
    return {"access_token": f"access-{call.number}", "refresh_token": f"refresh-{call.number}"}


def refreshing(api, tokens):
    return api.connection(**oauth(tokens, oauth_grant="refresh_token", refresh_token="refresh-0"))


def test_rotated_refresh_token_is_used_and_stored(serve, home):
    stored = []
    tokens = serve(lambda call: stored.extend(refresh_tokens(home)) or rotating(call))
    connection = refreshing(serve(in_turn(refusal(401), ROWS)), tokens)
    connection.save("crm")
    assert connection.request().status_code == 200
    assert [form(call)["refresh_token"] for call in tokens.calls] == ["refresh-0", "refresh-1"]
    assert stored + refresh_tokens(home) == ["refresh-0", "refresh-1", "refresh-2"]


def refresh_tokens(home):
    return [secret for secret in home.secrets if secret.startswith("refresh-")]


def test_copy_made_before_the_save_stores_its_rotated_token(serve, home):
    connection = refreshing(serve(ROWS), serve(rotating))
    copy = connection.replace(timeout=5)
    connection.save("crm")
    copy.read()
    assert refresh_tokens(home) == ["refresh-1"]


def test_connection_built_anew_goes_on_with_the_rotated_token(serve):
    tokens, api = serve(rotating), serve(ROWS)
    fields = oauth(tokens, oauth_grant="refresh_token", refresh_token="r")
    api.connection(**fields).read(), api.connection(**fields).read()
    assert [form(call)["refresh_token"] for call in tokens.calls] == ["r", "refresh-1"]


def test_copies_of_a_connection_spend_no_refresh_token_twice(serve):
    tokens = serve(rotating)
    first = serve(ROWS).connection(**oauth(tokens, oauth_grant="refresh_token", refresh_token="r"))
    first.read()
    first.replace(resource_path="/other").read()
    first.replace(timeout=5).read()
    pickle.loads(pickle.dumps(first)).read()
    assert [form(call)["refresh_token"] for call in tokens.calls] == ["r", "refresh-1", "refresh-2"]


def test_rotation_in_flight_outlives_the_operation(serve, home):
    asked = threading.Event()
    tokens = serve(lambda call: asked.set() or time.sleep(0.2) or rotating(call))
    api = serve(ROWS)
    connection = refreshing(api, tokens)
    connection.save("crm")
    with session_of(connection).operation() as operation:
        future = operation.submit(operation.send, HttpRequest("GET", api.url))
        asked.wait(10)
        operation.abandon(future)
    assert (refresh_tokens(home), api.calls) == (["refresh-1"], [])


@pytest.mark.parametrize(
    ("key", "secret", "key_id"),
    [
        (RSA, pem(RSA), None),
        (RSA, pem(RSA).replace("\n", "\\n"), None),
        (RSA, json.dumps({"private_key": pem(RSA), "private_key_id": "k7"}), "k7"),
        (EC, pem(EC), None),
        (EC, json.dumps(EC.as_dict(private=True) | {"kid": "k8"}), "k8"),
    ],
    ids=["rsa", "one line", "service account", "ec", "jwk"],
)
def test_jwt_bearer_grant(serve, key, secret, key_id):
    tokens = serve(issuing())
    fields = oauth(tokens, oauth_grant="jwt_bearer", secret=secret, username="ann", scope="read")
    serve(ROWS).connection(**fields).read()
    sent = form(tokens.calls[0])
    token = jwt.decode(sent["assertion"], key)
    assert sent["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    claims = [token.claims[name] for name in ("iss", "sub", "aud", "scope")]
    assert claims == ["app", "ann", fields["token_url"], "read"]
    assert key_id in (None, token.header.get("kid"))
    assert "Authorization" not in tokens.calls[0].headers


def test_private_key_jwt_is_signed_anew_for_each_attempt(serve):
    tokens = serve(in_turn(refusal(502), {"access_token": "access-1"}))
    serve(ROWS).connection(**oauth(tokens, client_auth="private_key_jwt", secret=pem(RSA))).read()
    first, second = (jwt.decode(form(c)["client_assertion"], RSA).claims for c in tokens.calls)
    assert (first["iss"], first["sub"]) == ("app", "app")
    assert first["jti"] != second["jti"]


def test_secret_that_is_no_key(serve):
    with pytest.raises(ConfigError, match="private key"):
        serve(ROWS).connection(**oauth(serve(issuing()), client_auth="private_key_jwt")).read()


def test_client_proves_itself_by_certificate(serve, authority):
    tokens = serve(issuing(), tls=authority.server(clients=ssl.CERT_REQUIRED))
    fields = oauth(tokens, client_auth="tls", secret=None, ca_bundle=authority.pem)
    assert numbers(serve(ROWS).connection(**fields, **authority.client)) == [1, 2]
    assert form(tokens.calls[0]) == {"grant_type": "client_credentials", "client_id": "app"}


@pytest.mark.parametrize(
    ("expires_in", "used"), [("0.05", "2"), (0.05, "2"), ("3600", "1"), (None, "1"), ("soon", "1")]
)
def test_token_is_renewed_ahead_of_expiry(serve, expires_in, used):
    api = serve(ROWS)
    connection = api.connection(**oauth(serve(issuing(expires_in=expires_in))))
    connection.read(), time.sleep(0.05), connection.read()
    assert (bearers(api)[1] > bearers(api)[0]) == (used == "2")


@pytest.mark.parametrize(
    "body", ["access_token=access-9&scope=", '\ufeff{"access_token": "access-9"}']
)
def test_token_as_a_form_or_behind_a_byte_order_mark(serve, body):
    tokens, api = serve(Reply(body, "text/plain")), serve(ROWS)
    api.connection(**oauth(tokens)).read()
    assert bearers(api) == ["9"]


def test_one_renewal_serves_all_threads(serve):
    def script(call):
        valid = f"Bearer access-{1 + call.number // 40}"
        return pages(60)(call) if call.headers["Authorization"] >= valid else refusal(401)

    tokens, api = serve(issuing()), serve(script)
    connection = api.connection(**oauth(tokens), pagination="page", concurrency=8)
    assert numbers(connection) == list(range(1, 61))
    assert len(tokens.calls) <= 1 + len(api.calls) // 40


def test_401_renews_once(serve):
    api = serve(refusal(401))
    with pytest.raises(AuthError, match="scope"):
        api.connection(**oauth(serve(issuing()))).read()
    assert bearers(api) == ["1", "2"]


def test_write_that_goes_on_asks_for_no_token_per_row(serve):
    tokens, api = serve(issuing()), serve(refusal(401))
    result = api.connection(**oauth(tokens), method="POST").write(ROWS * 3, on_error="continue")
    assert (result.accepted, result.unknown, len(tokens.calls)) == (0, 0, 2)


def test_access_that_is_withdrawn_mid_read_costs_few_tokens(serve):
    tokens = serve(issuing())
    api = serve(lambda call: pages(50)(call) if call.number < 12 else refusal(401))
    with pytest.raises(AuthError):
        api.connection(**oauth(tokens), pagination="page", concurrency=8).read()
    assert len(tokens.calls) <= 3


def test_tokens_that_end_before_their_responses_are_back(serve):
    lock, uses = threading.Lock(), collections.Counter()

    def script(call):
        with lock:
            uses[call.headers["Authorization"]] += 1
            if uses[call.headers["Authorization"]] > 3:
                return refusal(401)
        return time.sleep(0.02) or pages(30)(call)

    fields = oauth(serve(issuing()), pagination="page", concurrency=8, max_retries=30)
    assert numbers(serve(script).connection(**fields)) == list(range(1, 31))


def test_waiting_threads_share_a_refusal(serve):
    tokens = serve(lambda call: time.sleep(0.5) or refusal(401))
    connection = serve(ROWS).connection(**oauth(tokens))
    with ThreadPoolExecutor(4) as pool:
        errors = [f.exception() for f in [pool.submit(connection.request) for _ in range(4)]]
    assert all(isinstance(error, AuthError) for error in errors)
    assert {error.hint for error in errors} == {
        "Check token_url, client_id, secret and client_auth."
    }
    assert len(tokens.calls) == 1


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (Reply({"error": "invalid_scope"}), "Check scope"),
        (Reply({"error": "invalid_client"}, status=400), "client_auth"),
        (Reply({"access_token": "access-1"}, status=403), "403"),
        (Reply({"access_token": None}), "No token"),
        (Reply("<html>Sign in</html>", "text/html"), "Sign in"),
        (refusal(429, Retry_After=7200), "Come back at"),
        (refusal(503), "max_retries"),
        (stall, "timed out"),
    ],
)
def test_anything_but_a_token_is_an_auth_error(serve, response, said):
    api = serve(ROWS)
    timeout = 0.1 if response is stall else 60
    with pytest.raises(AuthError, match=said) as caught:
        api.connection(**oauth(serve(lambda call: response)), timeout=timeout, max_retries=0).read()
    assert (caught.value.sent, caught.value.kind, api.calls) == (False, "token", [])


def test_token_request_follows_no_redirect(serve):
    other = serve(issuing())
    with pytest.raises(AuthError, match=other.url) as caught:
        serve(ROWS).connection(**oauth(serve(moved(307, other.url)), client_auth="post")).read()
    assert (caught.value.hint, other.calls) == ("Check token_url.", [])


def test_hint_names_the_token_server_when_that_fails(serve):
    tokens = serve(lambda call: raw(b"SSH-2.0\r\n", pause=0.2))
    with pytest.raises(AuthError) as caught:
        serve(ROWS).connection(**oauth(tokens), max_retries=0).read()
    assert "`token_url`" in caught.value.hint_template
    assert "base_url" not in caught.value.hint


def test_heavy_libraries_are_imported_only_when_needed():
    heavy = "{'authlib', 'pandas', 'pyarrow', 'requests'}"
    code = f"import sys, rest_connector.http; sys.exit(len({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_refresh_token_that_comes_without_an_access_token_is_kept(serve, tmp_path):
    (file := tmp_path / "token").write_text("refresh-old")
    fields = oauth(serve({"refresh_token": "refresh-new"}), oauth_grant="refresh_token")
    with pytest.raises(AuthError):
        serve([]).connection(**fields, refresh_token_file=file).read()
    assert file.read_text().strip() == "refresh-new"
