"""Secrets stay out of the file, and go only to the server that they were saved for."""

import pickle
import shutil

import keyring
import keyring.backends.null
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import ConfigError, Connection
from rest_connector.saved import connections as saved
from rest_connector.saved.draft import Draft

SHOP, OTHER = "https://shop.example", "https://other.example"
SECRET = "zq7Hunter2zq"
PEM = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----"
OAUTH = {"auth": "oauth2", "token_url": "https://login.example/token", "client_id": "app"}
BEARER = {"base_url": SHOP, "auth": "bearer", "secret": SECRET}


def post(body, request_format="json"):
    return {"method": "POST", "body": body, "request_format": request_format}


HOLDING_A_SECRET = [
    {"auth": "bearer", "secret": SECRET},
    {"auth": "basic", "username": f"{SECRET}1234", "secret": "X"},
    {"auth": "basic", "username": f"{SECRET}1234"},
    OAUTH | {"oauth_grant": "password", "username": "ann", "password": SECRET},
    OAUTH | {"oauth_grant": "refresh_token", "refresh_token": SECRET},
    OAUTH | {"secret_env": "S", "token_params": {"client_secret": SECRET, "audience": "a"}},
    OAUTH | {"secret_env": "S", "token_url": f"https://login.example/t?api_key={SECRET}&a=b"},
    {"client_cert": "cert.pem", "client_key": PEM},
    {"client_cert": f"-----BEGIN CERTIFICATE-----\nAA\n-----END CERTIFICATE-----\n{PEM}"},
    {"proxy": f"http://ann:{SECRET}@proxy.example:3128"},
    {"headers": {"Authorization": f"Token {SECRET}"}},
    {"headers": f"Cookie: lang={{{{lang}}}}; sid={SECRET}"},
    {"headers": {"X-Forwarded": f"Bearer {SECRET}"}},
    {"headers": {"X-Upstream": f"Basic {SECRET}"}},
    {"headers": {"X-Session": SECRET}},
    {"query_params": {"otp": SECRET, "hmac": SECRET}},
    {"headers": {"X-Api-Key": SECRET, "X-Copy": f"again {SECRET}"}},
    {"query_params": {"apiKey": [SECRET, f"{SECRET}2"], "flat": "1"}},
    {"query_params": {"appid": SECRET}},
    {"query_params": {"author_token": SECRET}},
    {"query_params": {"primary_key": f"{SECRET}/9f8e7d6c5b4a=="}},
    {"query_params": {"callback": f"https://me.example/?token={SECRET}"}},
    {"resource_path": f"/v1/token/{SECRET}/items"},
    {"resource_path": f"/items;apikey={SECRET}"},
    {"resource_path": f"/bot12345:{SECRET}{SECRET}/getUpdates"},
    {"base_url": f"{SHOP}/services/T000/B000/{SECRET}{SECRET}"},
    {"resource_path": f"/v6/{SECRET}/latest", "auth": "bearer", "secret": SECRET},
    post({"login": {"user": "ann", "password": f'"{SECRET}\\é'}, "after": None}),
    post({"credentials": ["ann", SECRET], "pin_secret": 1234}),
    post({"fields": [{"name": "password", "value": SECRET}]}),
    post(f'{{"auth": {{"u": "{SECRET}"}}, "rows": {{{{rows}}}}}}'),
    post({"query": f'mutation {{ login(password: "{SECRET}") {{ id }} }}'}),
    post(f"<a><w:Password Type='text'>{SECRET}&amp;</w:Password></a>", "xml"),
    post(f"<a><token><![CDATA[<{SECRET}>]]></token></a>", "xml"),
    post(f"<login user='ann' pass='{SECRET}'/>", "xml"),
    post(f'<a><param name="apikey">{SECRET}</param></a>', "xml"),
    post(f"user=ann\npassword=two words & {SECRET}", "form"),
    post([["tag", "a"], ["tag", "b"], ["token", SECRET]], "form"),
    post(["user=ann", f"token={SECRET}"], "form"),
]


@pytest.mark.parametrize("fields", HOLDING_A_SECRET)
def test_a_secret_is_in_the_keyring_and_nowhere_else(home, fields):
    connection = Connection(**{"base_url": SHOP} | fields)
    connection.save("shop")
    assert SECRET not in home.text + repr(saved.show("shop"))
    assert Connection.load("shop") == connection
    saved.edit("shop", {"timeout": 5})
    assert Connection.load("shop") == connection.replace(timeout=5)
    saved.remove("shop")
    assert home.keyring.entries == {}


@pytest.mark.parametrize(
    "fields",
    [
        {"auth": "bearer", "secret_env": "SHOP_TOKEN"},
        {"auth": "basic", "username": "service_account_reader", "secret_file": "~/token"},
        {"client_cert": "cert.pem", "client_key": "key.pem", "proxy": "http://proxy.example:80"},
        {"secret_env": "S", "headers": {"Authorization": 'Token token="{{secret}}"'}},
        {"secret_env": "S", "resource_path": "/token/{{secret}}", "query_params": "key={{id}}"},
        {"resource_path": "/oauth/tokens/current/keys/list", "headers": {"X-Auth-Type": "sso"}},
        {"query_params": {"author": "ann", "sort_key": "created_at", "keywords": "a b"}},
        {"query_params": {"projectKey": "OPS", "passengers": 2}},
        {"query_params": {"include_keys": True, "max_tokens": 100, "pageToken": "Cg9x"}},
        post({"project": {"key": "OPS"}, "tags": [{"key": "env", "value": "prod"}]}),
        post({"auth": {"user": "ann", "password": "{{secret}}"}}) | {"secret_env": "S"},
        post("<q><Author>Ann</Author><Password>{{secret}}</Password></q>", "xml")
        | {"secret_env": "S"},
    ],
)
def test_ordinary_fields_never_touch_the_keyring(home, fields):
    connection = Connection(base_url=SHOP, **fields)
    connection.save("shop")
    assert Connection.load("shop") == connection
    assert saved.show("shop").stored() == {}
    saved.duplicate("shop", "copy")
    saved.remove("shop")
    assert home.keyring.uses == 0


PIECES = ['"token": ', "key=", "pw='", "<pw>", "</pw>", "Bearer ", SECRET, *"\"'\\&\n {}[],é"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
KEYS = st.sampled_from(["a", "auth", "key", "name", "value"])
DATA = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@given(TEXTS | st.dictionaries(KEYS, DATA), TEXTS)
def test_any_body_comes_back_with_its_secrets(body, parameter):
    connection = Connection(**BEARER, **post(body), query_params={"q": parameter})
    connection.save("shop")
    assert SECRET not in saved.show("shop").file.read_text("utf-8")
    assert Connection.load("shop") == connection


def test_the_value_of_secret_env_is_recognised_elsewhere(home, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    fields = {"base_url": SHOP, "auth": "bearer", "secret_env": "SHOP_TOKEN"}
    Connection(**fields, headers={"X-Tenant": SECRET}).save("shop")
    assert SECRET not in home.text
    with pytest.raises(ConfigError, match="name of a variable"):
        Connection(**fields | {"secret_env": "sk_live_abcdefgh1234"}).save("mistake")


def test_an_empty_secret_keeps_the_old_one(home):
    saved.save("shop", BEARER)
    saved.save("shop", BEARER | {"secret": " ", "base_url": "https://SHOP.example:443/v2"})
    assert saved.load("shop", {})[0]["secret"] == SECRET
    saved.save("shop", BEARER | {"secret": "newer"})
    saved.edit("shop", {"secret": ""})
    Connection(**BEARER | {"secret": ""}).save("shop")
    assert home.secrets == ["newer"]
    assert Connection.load("shop", secret="") == Connection(**BEARER | {"secret": "newer"})


@pytest.mark.parametrize("change", [{"auth": "none"}, {"secret_env": "SHOP_TOKEN"}])
def test_a_secret_of_no_more_use_is_removed(home, change):
    saved.save("shop", BEARER)
    saved.save("shop", BEARER | {"secret": None} | change)
    assert home.keyring.entries == {}


ELSEWHERE = [
    {"base_url": OTHER},
    {"base_url": "http://shop.example"},
    {"base_url": f"{SHOP}:8443"},
    {"token_url": f"{OTHER}/token"},
    {"proxy": "http://proxy.example:3128", "verify_tls": False},
    {"proxy": "http://proxy.example:3128", "ca_bundle": "theirs.pem"},
]


@pytest.mark.parametrize("change", ELSEWHERE)
def test_no_change_of_server_takes_the_secret_along(home, change, caplog):
    fields = {"base_url": SHOP, **OAUTH}
    saved.save("shop", fields | {"secret": SECRET})
    with pytest.raises(ConfigError, match="isn't sent to"):
        Connection.load("shop", **change)
    with pytest.raises(ConfigError, match="isn't sent to"):
        saved.with_secrets("shop", fields | change)
    assert saved.load("shop", change | {"secret": "own"})[0]["secret"] == "own"

    original = home.text
    kept = [line for line in original.splitlines() if line.split(" ")[0] not in change]
    added = [f"{name} = {str(v).lower() if v is False else repr(v)}" for name, v in change.items()]
    home.file.write_text("\n".join(kept + added))
    with pytest.raises(ConfigError, match="--ask-missing"):
        Connection.load("shop")
    home.file.write_text(original)

    saved.save("shop", fields | change)
    assert "secret" not in saved.load("shop", {})[0]
    assert home.keyring.entries == {}
    assert "give secret again" in caplog.text


def test_a_host_header_is_a_change_of_server():
    saved.save("shop", BEARER)
    with pytest.raises(ConfigError, match=r"isn't sent to .*other\.example"):
        Connection.load("shop", headers={"host": "other.example"})


def test_saving_over_a_body_removes_its_secret(home):
    saved.save("shop", {"base_url": SHOP} | post({"key": "PLAINWORD"}))
    assert home.secrets == ["PLAINWORD"]
    saved.save("shop", {"base_url": SHOP})
    assert home.keyring.entries == {}


def test_a_proxy_that_only_tunnels_is_no_change_of_server():
    saved.save("shop", BEARER)
    assert saved.load("shop", {"proxy": "http://proxy.example:3128"})[0]["secret"] == SECRET


def test_a_proxys_password_and_a_header_are_bound_too(home):
    fields = {"proxy": f"http://a:{SECRET}@proxy.example:1", "headers": {"X-Key": "k1"}}
    saved.save("shop", {"base_url": SHOP} | fields)
    original = home.text
    for old, new in [("proxy.example", "other.example"), ("<<keyring>>", "<<keyring:X-Key>>")]:
        home.file.write_text(original.replace(old, new))
        with pytest.raises(ConfigError, match="keyring has no proxy"):
            Connection.load("shop")
    home.file.write_text(original.replace(SHOP, OTHER))
    with pytest.raises(ConfigError, match=r"no headers\.X-Key"):
        Connection.load("shop")
    saved.remove("shop")
    assert home.keyring.entries == {}


def test_projects_with_one_name_keep_their_own_secrets(home):
    saved.save("shop", BEARER)
    shutil.copy(home.file, home.move_to("clone"))
    with pytest.raises(ConfigError, match="keyring has no secret"):
        Connection.load("shop")
    saved.save("shop", BEARER | {"secret": "the clone's"})
    saved.remove("shop")
    home.move_to("project")
    assert saved.load("shop", {})[0]["secret"] == SECRET


@pytest.mark.parametrize("switched_off", [False, True])
@pytest.mark.parametrize("fields", [BEARER, {"base_url": SHOP, "headers": {"X-Key": SECRET}}])
def test_without_a_keyring_nothing_is_written(home, no_keyring, fields, switched_off):
    if switched_off:
        keyring.set_keyring(keyring.backends.null.Keyring())
    with pytest.raises(ConfigError, match=r"secret_env.*secret_file.*\{\{secret\}\}") as caught:
        Connection(**fields).save("shop")
    assert SECRET not in str(caught.value)
    assert home.text == ""


def test_a_machine_without_a_keyring_can_use_and_edit_a_colleagues_file(home, request):
    saved.save("shop", BEARER)
    request.getfixturevalue("no_keyring")
    with pytest.raises(ConfigError, match="secret_env"):
        Connection.load("shop")
    assert Connection.load("shop", secret_env="SHOP_TOKEN").secret_env == "SHOP_TOKEN"
    saved.edit("shop", {"timeout": 5})
    assert saved.show("shop").stored() == {"secret": False}


def test_a_failed_save_leaves_the_old_secret(home):
    saved.save("shop", BEARER)
    with pytest.raises(ConfigError, match="Unicode"):
        saved.save("shop", BEARER | {"secret": "newer", "records_path": "\udc80"})
    assert home.secrets == [SECRET]


def test_a_secret_typed_into_the_file_is_hidden_and_moved(home, caplog):
    home.file.write_text(f'[connections.a]\nbase_url="{SHOP}"\nauth="bearer"\nsecret="{SECRET}"\n')
    assert Connection.load("a") == Connection(**BEARER)
    assert "connections edit a" in caplog.text
    assert SECRET not in caplog.text + repr(saved.show("a"))
    saved.edit("a", {})
    assert SECRET not in home.text
    assert Connection.load("a") == Connection(**BEARER)


def test_an_edited_form_is_merged_with_the_stored_secrets():
    saved.save("shop", BEARER | {"headers": {"X-Key": "k1"}})
    form = {"base_url": SHOP, "auth": "bearer", "secret": "", "timeout": "9"}
    form["headers"] = f"X-Key: {saved.show('shop').fields['headers']['X-Key']}\nX-Token: k2"
    expected = BEARER | {"timeout": 9, "headers": {"X-Key": "k1", "X-Token": "k2"}}
    assert saved.with_secrets("shop", form)[0] == expected
    saved.save("shop", form)
    assert saved.load("shop", {})[0] == expected


def test_a_duplicate_outlives_the_original():
    saved.save("shop", BEARER)
    saved.duplicate("shop", "copy")
    with pytest.raises(ConfigError, match="already saved"):
        saved.duplicate("shop", "copy")
    saved.remove("shop")
    assert Connection.load("copy") == Connection(**BEARER)


def test_a_rotated_refresh_token_is_stored(home, serve):
    def respond(call):
        if call.path == "/token":
            return {"access_token": "a", "token_type": "Bearer", "refresh_token": f"r{call.number}"}
        return {"id": 1}

    server = serve(respond)
    fields = OAUTH | {"token_url": f"{server.url}/token", "oauth_grant": "refresh_token"}
    server.connection(**fields, refresh_token="r0").save("crm")
    Connection.load("crm").request()
    pickle.loads(pickle.dumps(Connection.load("crm"))).request()
    assert b"refresh_token=r1" in server.calls[2].body
    assert home.secrets == ["r3"]

    Connection.load("crm", refresh_token="for one use").request()
    assert home.secrets == ["r3"]
    loaded = Connection.load("crm")
    saved.remove("crm")
    loaded.request()
    assert home.keyring.entries == {}


def test_a_loaded_secret_does_not_move_with_replace(serve):
    own, other = serve([]), serve([])
    own.connection(auth="bearer", secret="t-55510199").save("shop")
    moved = Connection.load("shop").replace(timeout=5).replace(base_url=other.url)
    with pytest.raises(ConfigError, match="secret"):
        moved.read()
    assert other.calls == []
    moved.replace(secret="t-77730122").read()
    assert other.calls[0].headers["Authorization"] == "Bearer t-77730122"


def test_a_copy_of_a_replaced_secret_stays_out_of_the_file(home):
    Connection(**BEARER, headers={"X-Copy": SECRET}).save("shop")
    Connection.load("shop", secret="another-secret-1").save("shop")
    assert SECRET not in home.text
    assert home.secrets == ["another-secret-1", SECRET]


def test_words_that_only_look_like_credentials_need_no_keyring(home, no_keyring):
    params = {"plan": "Basic subscription", "session": "spring2024", "code": "AB12CD34EF"}
    Connection(base_url=SHOP, query_params=params).save("shop")
    assert Connection.load("shop").query_params == params


def test_a_copy_is_saved_with_the_refresh_token_that_is_valid_now(serve, home):
    tokens = serve(lambda call: {"access_token": "a-1", "refresh_token": f"later-{call.number}"})
    grant = {"oauth_grant": "refresh_token", "refresh_token": "first-0", "token_url": tokens.url}
    connection = serve([]).connection(auth="oauth2", **grant)
    connection.read()
    connection.replace(timeout=5).save("shop")
    assert saved.load("shop", {})[0]["refresh_token"] == "later-1"


def test_a_rename_takes_the_secret_along_and_refuses_a_taken_name():
    saved.save("shop", BEARER)
    saved.save("other", {"base_url": OTHER})
    with pytest.raises(ConfigError) as refused:
        saved.rename("shop", "other")
    assert refused.value.hint == "Choose another name, or remove it first."
    saved.rename("shop", "store")
    assert saved.names() == ["other", "store"]
    assert saved.load("store", {})[0]["secret"] == SECRET


def test_a_draft_keeps_the_secret_and_notices_a_change_made_elsewhere():
    saved.save("shop", BEARER)
    opened = saved.show("shop")
    edited = opened.fields | {"resource_path": "/orders"}
    saved.edit("shop", {"timeout": 5})
    with pytest.raises(ConfigError) as refused:
        Draft(edited, "shop").save("shop", opened.revision)
    assert refused.value.kind == "conflict"
    Draft(edited, "shop").save("shop")
    assert saved.load("shop", {})[0] == BEARER | {"resource_path": "/orders"}


def test_a_secret_for_another_server_has_a_hint_and_no_suggestion():
    saved.save("shop", BEARER)
    with pytest.raises(ConfigError) as refused:
        Connection.load("shop", base_url=OTHER)
    assert refused.value.hint == "Give secret again beside the changed server."
    assert (list(refused.value.problems), refused.value.suggested) == (["secret"], {})
