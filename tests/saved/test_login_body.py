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
