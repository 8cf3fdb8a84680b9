"""The keyring entry of a consent's refresh token, which has no marker in the file."""

import pytest

from rest_connector import AuthError, ConfigError, Connection
from rest_connector.saved import connections as saved


@pytest.fixture
def server(serve):
    def respond(call):
        if call.path == "/device":
            code = {"device_code": "code-4471", "user_code": "ABCD", "interval": 0.01}
            return code | {"verification_uri": "https://example.com/go", "expires_in": 60}
        if call.path == "/token":
            return {"access_token": "access-4471", "refresh_token": f"refresh-{call.number}"}
        return [{"id": 1}]

    made = serve(respond)
    urls = {"token_url": f"{made.url}/token", "device_url": f"{made.url}/device"}
    made.connection(auth="oauth2", oauth_grant="device_code", client_id="c", **urls).save("crm")
    Connection.load("crm").login()
    return made


def test_it_outlasts_an_edit_and_a_rename_and_goes_with_the_connection(server, home):
    saved.edit("crm", {"timeout": 5})
    Connection.load("crm").save("crm")
    saved.rename("crm", "shop")
    assert len(Connection.load("shop").read()) == 1
    assert len(home.secrets) == 1
    saved.remove("shop")
    assert home.keyring.entries == {}


def test_it_goes_to_no_other_server(server, serve):
    other = serve({})
    moved = {"token_url": other.url}
    for connection in (Connection.load("crm", **moved), Connection.load("crm").replace(**moved)):
        with pytest.raises(AuthError, match="login"):
            connection.read()
        with pytest.raises(ConfigError, match="store"):
            connection.login()
    assert other.calls == []
