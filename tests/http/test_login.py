"""auth="login" and csrf_header."""

import logging
import traceback

import pytest

from rest_connector import AuthError, ConfigError, Connection, RequestError, WriteError
from tests.loopback import Reply, numbered

PASSWORD, TOKEN, COOKIE = 'pw-Zq81&x"7Lm', "tk-Vb52nQ90rs", "ck-Hd73mW16pa"
SESSION = {"Set-Cookie": f"sid={COOKIE}; Expires=Wed, 21 Oct 2099 07:28:00 GMT; Partitioned"}
DEMAND = Reply("No.", "text/plain", 403, {"X-CSRF-Token": "Required"})
PAGE = "<!DOCTYPE html><html><body>Welcome</body></html>"


def logging_in(server, **fields):
    usual = {"auth": "login", "token_url": f"{server.url}/login", "pagination": "none"}
    body = {"login_body": {"user": "etl", "password": "{{secret}}"}, "secret": PASSWORD}
    return server.connection(**usual | body | fields)


def site(login, other=({"n": 1},)):
    return lambda call: login if call.path == "/login" else other


def logins(server):
    return [call for call in server.calls if call.path == "/login"]


@pytest.mark.parametrize(
    ("fields", "header", "value"),
    [
        ({"token_path": "data.id"}, "Authorization", f"Bearer {TOKEN}"),
        ({"token_path": "header:authorization"}, "Authorization", f"Bearer {TOKEN}"),
        ({"token_path": "data.id", "api_key_prefix": "Token"}, "Authorization", f"Token {TOKEN}"),
        ({"token_path": "data.id", "header_name": "X-API-Key"}, "X-API-Key", TOKEN),
    ],
)
def test_where_the_token_goes(serve, fields, header, value):
    server = serve(
        site(Reply({"data": {"id": TOKEN}}, headers={"Authorization": f"Bearer {TOKEN}"}))
    )
    logging_in(server, **fields).read()
    assert server.calls[0].json == {"user": "etl", "password": PASSWORD}
    assert server.calls[1].headers[header] == value


def test_a_token_in_xml(serve):
    server = serve(site(Reply(f'<r xmlns="urn:a"><user ticket="{TOKEN}"/></r>', "text/xml")))
    logging_in(server, token_path="user/@ticket").read()
    assert server.calls[1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_bare_token_as_a_parameter(serve):
    server = serve(site(Reply(TOKEN, "text/plain")))
    logging_in(server, token_path=".", api_key_param="ticket").read()
    assert server.calls[1].params == {"ticket": TOKEN}


@pytest.mark.parametrize(
    "body", [{"u": "a", "p": "{{secret}}"}, "u=a\np={{secret}}", "u=a&p={{secret}}"]
)
def test_cookies_of_a_form_that_redirects_stay_on_their_server(serve, body):
    other = serve([{"n": 1}])
    done = Reply(status=302, headers=SESSION | {"Location": "/", "set-cookie": "old=1; Max-Age=0"})
    server = serve(site(done, Reply(status=302, headers={"Location": other.url})))
    fields = {"login_format": "form", "login_body": body, "headers": {"Cookie": "lang=en"}}
    logging_in(server, secret="a&b", **fields).read()
    assert server.calls[0].body == b"u=a&p=a%26b"
    assert server.calls[1].headers["Cookie"] == f"lang=en; sid={COOKIE}"
    assert "Cookie" not in other.calls[0].headers


def test_cookies_of_another_server_are_not_sent(serve):
    issuer, server = serve(Reply({"token": TOKEN}, headers=SESSION)), serve([{"n": 1}])
    logging_in(server, token_url=issuer.url).read()
    assert "Cookie" not in server.calls[0].headers


def test_one_renewal_serves_all_threads(serve):
    def script(call):
        if call.path == "/login":
            return {"token": f"{TOKEN}-{len(logins(server))}"}
        has_expired = call.number > 5 and call.headers["Authorization"].endswith("-1")
        return Reply(status=401) if has_expired else {}

    server = serve(script)
    result = logging_in(server, method="POST", concurrency=6).write(numbered(1, 40))
    assert (result.accepted, len(logins(server))) == (40, 2)


@pytest.mark.parametrize(
    "refusal",
    [
        Reply(status=401),
        Reply(status=500),
        Reply({"success": False}, headers=SESSION),
        Reply({"status": "error", "message": "Wrong password"}, headers=SESSION),
        Reply(status=302, headers=SESSION | {"Location": "/login?next=/"}),
        Reply(status=302, headers=SESSION | {"Location": "/signin?error"}),
        Reply("<html><input type='password'></html>", "text/html", headers=SESSION),
    ],
)
def test_a_failed_login_is_tried_once(serve, refusal):
    server = serve(site(refusal))
    with pytest.raises(AuthError):
        logging_in(server, resource_path="/{{n}}").read(for_each=numbered(1, 30))
    assert len(server.calls) == 1


def redirecting_site(serve, is_valid, page="/login"):
    """Its login page is JSON, which could pass for a row."""

    def script(call):
        if call.path == "/login" and b"etl" in call.body:
            return Reply({}, headers={"Set-Cookie": f"sid={COOKIE}-{len(logins(server))}"})
        if call.path == page:
            return {"message": "Please log in"}
        if is_valid(call):
            return [{"n": 1}]
        return Reply(status=302, headers={"Location": f"{page}?next=/"})

    server = serve(script)
    return server


@pytest.mark.parametrize("page", ["/login", "/users/sign_in"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_redirect_to_the_login_page_renews_the_session(serve, page, method):
    server = redirecting_site(
        serve, lambda call: call.number < 12 or call.headers["Cookie"].endswith("-2"), page
    )
    connection = logging_in(server, resource_path="/{{id}}", method=method, concurrency=4)
    frame = connection.read(for_each=[{"id": n} for n in range(30)])
    assert (list(frame["n"]), len(logins(server))) == ([1] * 30, 2)


def test_a_session_that_never_works_is_no_data_and_costs_one_login(serve):
    server = redirecting_site(serve, lambda call: False)
    connection = logging_in(server, resource_path="/{{n}}", concurrency=6)
    with pytest.raises(AuthError, match="login page"):
        connection.read(for_each=numbered(1, 30))
    assert len(logins(server)) == 1
    for method in ("GET", "POST"):
        checks = connection.replace(resource_path="/items", method=method).test().checks
        assert [check.name for check in checks if check.status == "failed"] == ["auth"]


def test_a_write_that_meets_the_login_page_goes_once_and_the_next_logs_in(serve):
    server = redirecting_site(
        serve, lambda call: call.number == 2 or call.headers["Cookie"].endswith("-2")
    )
    connection = logging_in(server, method="POST", concurrency=1)
    with pytest.raises(WriteError, match="unknown"):
        connection.write(numbered(1, 2))
    assert connection.write(numbered(3, 3)).accepted == 1
    assert [call.json for call in server.calls if call.path == "/items"] == numbered(1, 3)


@pytest.mark.parametrize("status", [200, 400])
def test_nothing_secret_is_shown(serve, caplog, status):
    caplog.set_level(logging.DEBUG)
    echo = Reply(f"{PASSWORD} {TOKEN} {COOKIE}", "text/plain", 400)
    login = Reply({"id": TOKEN}, headers=SESSION)
    server = serve(site(login if status == 200 else Reply(PASSWORD, status=400), echo))
    connection = logging_in(server, token_path="id")
    with pytest.raises(RequestError) as caught:
        connection.read()
    shown = [*traceback.format_exception(caught.value), caught.value.body, connection.test()]
    text = "".join(map(str, shown)) + caplog.text + repr(connection)
    assert not any(secret in text for secret in ("Zq81", TOKEN, COOKIE))


@pytest.mark.parametrize("name", ["password", "kennwort"])
@pytest.mark.parametrize("login_format", ["json", "form"])
@pytest.mark.parametrize("user", ["etl", "{{env:ERP_USER}}"])
def test_a_password_in_the_body_is_masked(serve, monkeypatch, name, login_format, user):
    monkeypatch.setenv("ERP_USER", "etl")
    server = serve(lambda call: Reply(f"{PASSWORD} {call.body.decode()}", "text/plain", 401))
    body = {"user": user, name: PASSWORD}
    connection = logging_in(server, login_body=body, login_format=login_format, secret=None)
    with pytest.raises(AuthError) as caught:
        connection.read()
    assert "Zq81" not in f"{caught.value} {caught.value.body} {connection!r}"


@pytest.mark.parametrize("auth", ["login", "oauth2"])
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(PAGE, "text/html", 404), "Nothing is at"),
        (Reply(status=405), "doesn't take a POST"),
        (Reply(PAGE, "text/html"), "HTML page"),
    ],
)
def test_faults_of_token_url_are_told_apart(serve, auth, reply, cause):
    connection = logging_in(serve(reply))
    if auth == "oauth2":
        connection = connection.replace(auth=auth, client_id="app")
    failed = [check for check in connection.test().checks if check.status == "failed"]
    assert [(check.name, cause in check.hint) for check in failed] == [("auth", True)]


def test_a_missing_token_lists_keys_and_no_values(serve):
    with pytest.raises(AuthError, match=r"data\.ref") as caught:
        logging_in(serve({"data": {"ref": TOKEN}}), token_path="id").read()
    assert TOKEN not in f"{caught.value} {caught.value.body}"


def test_a_changed_variable_gets_a_new_login(serve, monkeypatch):
    server = serve(site({"token": TOKEN}))
    connection = logging_in(server, login_body={"key": "{{env:ERP_KEY}}"}, secret=None)
    for key in ("first-Kq72x", "first-Kq72x", "second-Wm31z"):
        monkeypatch.setenv("ERP_KEY", key)
        connection.read()
    assert [call.json["key"] for call in logins(server)] == ["first-Kq72x", "second-Wm31z"]


def test_a_login_needs_its_fields():
    with pytest.raises(ConfigError) as caught:
        Connection(base_url="https://api.example", auth="login")
    assert caught.value.problems.keys() == {"token_url", "login_body"}


def test_a_csrf_token_is_fetched_again_on_demand(serve):
    stored, left = [], {}

    def script(call):
        if call.method == "GET":
            assert (call.headers["X-CSRF-Token"], call.params) == ("Fetch", {})
            left[token := f"{TOKEN}-{call.number}"] = 3
            return Reply({}, headers=SESSION | {"X-CSRF-Token": token})
        token = call.headers["X-CSRF-Token"]
        if not left[token] or call.headers["Cookie"] != f"sid={COOKIE}":
            return DEMAND
        left[token] -= 1
        stored.append(call.json)
        return {}

    fields = {"csrf_header": "X-CSRF-Token", "query_params": {"action": "add"}}
    serve(script).connection(method="POST", **fields).write(numbered(1, 7))
    assert (stored, len(left)) == (numbered(1, 7), 3)


@pytest.mark.parametrize(("status", "sends"), [(403, 2), (500, 1)])
def test_only_a_refused_write_is_sent_again_and_its_token_is_masked(serve, status, sends):
    fetched = Reply({}, headers=SESSION | {"X-CSRF-Token": TOKEN})
    demand = Reply(f"{TOKEN} {COOKIE}", "text/plain", status, DEMAND.headers)
    server = serve(lambda call: fetched if call.method == "GET" else demand)
    with pytest.raises(WriteError) as caught:
        server.connection(method="POST", csrf_header="X-CSRF-Token").write(numbered(1, 1))
    assert [call.method for call in server.calls].count("POST") == sends
    assert TOKEN not in str(caught.value)
    assert COOKIE not in str(caught.value)


def test_a_demand_names_csrf_header(serve):
    connection = serve(DEMAND).connection(method="POST")
    with pytest.raises(WriteError, match="csrf_header"):
        connection.write(numbered(1, 1))
    assert "csrf_header" in str(connection.test())


def test_nothing_is_written_without_a_csrf_token(serve):
    server = serve({})
    connection = server.connection(method="POST", csrf_header="X-CSRF-Token")
    with pytest.raises((AuthError, WriteError), match="csrf_header"):
        connection.write(numbered(1, 3))
    assert "No CSRF token came" in str(connection.test())
    assert {call.method for call in server.calls} == {"GET"}


def test_a_login_refused_with_limit_headers_is_tried_once(serve):
    limit = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "0.01"}
    server = serve(site(Reply({"message": "Invalid password"}, status=403, headers=limit)))
    with pytest.raises(RequestError):
        logging_in(server).read()
    assert len(server.calls) == 1


def test_a_login_page_in_json_is_no_row_under_any_auth(serve):
    server = serve(site({"form": "login"}, Reply(status=302, headers={"Location": "/login?to=a"})))
    with pytest.raises(AuthError, match="login page"):
        server.connection(auth="bearer", secret=TOKEN).read()


def test_a_redirect_through_a_login_page_to_the_data_is_followed(serve):
    hops = {"/items": "/login", "/login": "/auth/items"}

    def script(call):
        target = hops.get(call.path)
        return Reply(status=302, headers={"Location": target}) if target else numbered(1, 2)

    assert len(serve(script).connection().read()) == 2
