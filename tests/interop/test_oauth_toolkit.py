"""Gets tokens from django-oauth-toolkit, where they last one second."""

import re
import subprocess
import sys
import time
import webbrowser

import lxml.html
import pytest
import requests

from rest_connector import AuthError, Connection
from tests.interop import oauth_server
from tests.interop.oauth_server import CLIENT_SECRET, PAGES, PASSWORD

ALL = list(range(1, PAGES + 1))
PERSON = {"client_id": "person", "oauth_grant": "password", "username": "reader"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oauth")
    command = [sys.executable, oauth_server.__file__, str(folder)]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            port = server.stdout.readline().strip()
            assert port, (folder / "log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def items(url, **fields):
    usual = {"auth": "oauth2", "token_url": f"{url}/token/", "client_id": "machine"}
    usual |= {"secret": CLIENT_SECRET, "scope": "read", "pagination": "page"}
    return Connection(base_url=url, resource_path="/items", **usual | fields)


@pytest.mark.parametrize("fields", [{}, {"client_auth": "post"}, PERSON | {"password": PASSWORD}])
def test_tokens_expire_during_a_read(url, fields):
    frame = items(url, **fields).read(params={"delay": 0.15})
    assert frame["n"].tolist() == ALL
    assert 1 < frame["grant"].nunique() < PAGES / 2


def test_token_ends_before_its_time(url):
    frame = items(url, concurrency=1).read(params={"revoke_at": 3})
    assert frame["n"].tolist() == ALL
    assert frame["grant"][2] != frame["grant"][3]


def test_refresh_tokens_rotate_during_a_read(url):
    login = {"grant_type": "password", "username": "reader", "password": PASSWORD}
    issuer = Connection(
        base_url=url, auth="basic", username="person", secret="s3cret/with%2Bmarks:%25"
    )
    first = issuer.request("POST", "/token/", body=login, body_type="form").body["refresh_token"]
    fields = {"client_id": "person", "oauth_grant": "refresh_token", "refresh_token": first}
    frame = items(url, **fields).read(params={"delay": 0.2})
    assert frame["n"].tolist() == ALL
    assert frame["grant"].nunique() > 2
    assert items(url, **fields).read()["n"].tolist() == ALL


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"secret": "wrong-secret"}, "client_id, secret"),
        ({"scope": "everything"}, "Check scope"),
        (PERSON | {"password": "wrong-password"}, "username and password"),
        (PERSON | {"oauth_grant": "refresh_token", "refresh_token": "spent-1"}, "already used"),
    ],
)
def test_refusals_name_the_setting(url, fields, said):
    with pytest.raises(AuthError, match=said):
        items(url, **fields).read()


def submit(page, **answers):
    """Opens a page of the provider and sends its form, as a browser does."""
    with requests.Session() as browser:
        browser.trust_env = False
        (form,) = lxml.html.fromstring(browser.get(page, timeout=30).text).forms
        response = browser.post(page, dict(form.form_values()) | answers, timeout=30)
    response.raise_for_status()
    return response


def test_consent_in_a_browser(url, tmp_path, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda page: submit(page, allow="Authorize").ok)
    fields = {"oauth_grant": "authorization_code", "authorize_url": f"{url}/o/authorize/"}
    fields |= {"client_id": "browser", "secret": None, "refresh_token_file": tmp_path / "token"}
    items(url, **fields).login(timeout=30)
    first = (tmp_path / "token").read_text()
    assert items(url, **fields).read()["n"].tolist() == ALL
    assert (tmp_path / "token").read_text() != first


def test_device_flow(url, tmp_path):
    fields = {"oauth_grant": "device_code", "device_url": f"{url}/o/device-authorization/"}
    fields |= {"client_id": "device", "refresh_token_file": tmp_path / "token"}
    given = fields | {"auth": "oauth2", "token_url": f"{url}/token/", "scope": "read", "wait": 30}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    command = [sys.executable, "-m", "rest_connector", "login", url, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as login:
        said = login.stderr.readline()
        code = re.search(r"enter the code (\S+)", said)
        assert code, said
        # Long enough for a poll to be told to wait.
        time.sleep(1.5)
        submit(submit(f"{url}/o/device/", user_code=code[1]).url, action="accept")
        assert "Logged in" in login.stderr.read()
    assert login.returncode == 0
    assert items(url, **fields, secret=None).read()["n"].tolist() == ALL
