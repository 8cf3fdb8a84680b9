"""Secrets that stand where none is expected."""

import pytest
from click.testing import CliRunner

from rest_connector import ConfigError, Connection, RequestError
from rest_connector.cli.connections import connections
from tests.loopback import Reply

OLD, NEW = "h4Tq9zLm2Xw7Pv5c", "r8Bn3kYd6Js1Gf0e"
SHOP = {"base_url": "https://shop.example", "auth": "bearer"}


@pytest.mark.parametrize("change", [{"secret": NEW}, {"secret_env": "SHOP_NEW"}, {"auth": "none"}])
def test_a_copy_stays_secret_when_loaded_with_another_secret(home, serve, monkeypatch, change):
    monkeypatch.setenv("SHOP_NEW", NEW)
    api = serve(lambda call: Reply({"said": call.headers["X-Shop"]}, status=400))
    api.connection(auth="bearer", secret=OLD, headers={"X-Shop": f"eu {OLD}"}).save("shop")
    loaded = Connection.load("shop", **change).replace(timeout=9)
    with pytest.raises(RequestError, match=r"eu \*\*\*") as caught:
        loaded.read()
    assert OLD not in str(caught.value) + repr(loaded) + str(loaded.test().to_dict())
    loaded.save("second")
    assert OLD not in home.text
    assert Connection.load("second").headers == {"X-Shop": f"eu {OLD}"}
    with pytest.raises(ConfigError, match="another server"):
        loaded.replace(base_url="https://other.example")


def test_an_ordinary_value_from_the_keyring_stays_readable():
    Connection(base_url=SHOP["base_url"], query_params={"key": "SUPPORT-1234"}).save("issue")
    assert "SUPPORT-1234" in repr(Connection.load("issue"))


@pytest.mark.parametrize(
    "token",
    [OLD, "f00dbabe" * 4, "C0FFEE12AB34CD56", "pat_" + NEW, "qWxZrTbNmKlPvCdG", "xqzvbnrtkw" * 3],
)
def test_a_token_as_secret_env_is_not_saved(home, token):
    connection = Connection(**SHOP, secret_env=token)
    with pytest.raises(ConfigError, match="not its value") as caught:
        connection.save("shop")
    arguments = ["add", "shop", SHOP["base_url"], "--auth", "bearer", "--secret-env", token]
    refused = CliRunner().invoke(connections, arguments)
    assert "not its value" in str(refused.exception)
    assert token not in home.text + str(caught.value) + repr(connection) + refused.output


@pytest.mark.parametrize(
    "name",
    ["SHOP_TOKEN_2", "AUTH0_CLIENT_SECRET", "myOAuth2Token", "K8S_S3_KEY", "SALESFORCEPROD2024"],
)
def test_a_name_that_is_not_set_yet_is_saved(home, name):
    Connection(**SHOP, secret_env=name).save("shop")
    assert name in home.text


def test_any_variable_that_is_set_is_saved(home, monkeypatch):
    monkeypatch.setenv("C0FFEE12AB34CD56", NEW)
    Connection(**SHOP, secret_env="C0FFEE12AB34CD56").save("shop")
    assert "C0FFEE12AB34CD56" in home.text
