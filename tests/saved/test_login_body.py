"""A password that stands in login_body goes to the keyring."""

import pytest

from rest_connector import Connection

PASSWORD = 'Zq81&x"7Lm'


@pytest.mark.parametrize("name", ["password", "kennwort"])
def test_a_password_in_login_body_is_kept_out_of_the_file(home, serve, name):
    server, body = serve({"token": "example-token"}), {"user": "etl", name: PASSWORD}
    login = {"auth": "login", "token_url": f"{server.url}/login", "login_body": body}
    server.connection(**login, pagination="none", records_path=".").save("erp")
    assert "Zq81" not in home.text
    Connection.load("erp").read()
    assert server.calls[0].json == body


@pytest.mark.parametrize("name", ["password", "kennwort"])
def test_a_placeholder_for_the_user_leaves_the_password_secret(home, serve, monkeypatch, name):
    monkeypatch.setenv("ERP_USER", "etl")
    server = serve({"token": "tk-Vb52nQ90rs"})
    body = {"user": "{{env:ERP_USER}}", name: "open sesame"}
    login = {"auth": "login", "token_url": f"{server.url}/login", "login_body": body}
    server.connection(**login).save("erp")
    assert "sesame" not in home.text
    Connection.load("erp").test()
    assert server.calls[0].json == {"user": "etl", name: "open sesame"}
