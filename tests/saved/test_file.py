"""connections.toml: where it is, what it keeps, and what it refuses."""

import decimal
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import ConfigError, Connection
from rest_connector.saved import connections as saved

FIXTURES = Path(__file__).parents[2] / "fixtures"
SHOP = "https://shop.example"
BY_HAND = """\
# Our connections.
format_version = 1

# Ask finance before changing this one.
[connections.ledger]
base_url = "https://ledger.example"  # production
rate_limit = "10/s"

[connections.ledger.headers]
# They need this.
X-Team = "data"

# [connections.retired]
# base_url = "https://old.example"

# About stock.
[connections.stock]
base_url = "https://stock.example"

# About the weather.
[connections.weather]
base_url = "https://weather.example"

# The end.
"""


def test_every_kind_of_field_comes_back(home):
    connection = Connection(
        base_url=f"{SHOP}/api", resource_path="/orders/{{id}}", method="post",
        query_params="tag=a\ntag=b\npretty", headers={"X-Team": "dätä", "Accept": ""},
        body={"query": "{ a\n b }", "after": None, "n": 2**70, "x": decimal.Decimal("1.10")},
        timeout=1.5, verify_tls=False, success_codes="2xx;404", rate_limit="50/10s",
        csv_delimiter="\t", null_values=["NA", "a,b"], retry_codes=[],
    )  # fmt: skip
    connection.save("Orders (EU)")
    assert Connection.load("Orders (EU)") == connection
    assert tomllib.loads(home.text)["format_version"] == 1
    assert home.keyring.uses == 0


@given(st.text(), st.dictionaries(st.text("abc. \"'é", min_size=1), st.text(), max_size=3))
def test_any_text_comes_back(body, params):
    params = {name: value for name, value in params.items() if name.strip()}
    connection = Connection(base_url=SHOP, method="POST", body=body, query_params=params)
    connection.save("any")
    assert Connection.load("any") == connection


def test_order_of_parameters_follows_the_last_save():
    Connection(base_url=SHOP, query_params="a=1\nb=2").save("shop")
    Connection(base_url=SHOP, query_params="b=2\na=1").save("shop")
    assert list(Connection.load("shop").query_params) == ["b", "a"]


def test_without_a_file_in_the_working_folder_the_users_is_used(home):
    folder = home.move_to("bare", with_file=False)
    Connection(base_url=SHOP, auth="bearer", secret_file="token.txt").save("mine")
    assert list(folder.iterdir()) == []
    home.move_to("project")
    assert saved.show("mine").file == home.root / "config" / "connections.toml"
    assert Connection.load("mine").secret_file == str(folder / "token.txt")


def test_a_projects_connection_hides_the_users_and_leaves_it_alone(home):
    home.move_to("bare", with_file=False)
    Connection(base_url=SHOP).save("shop")
    home.move_to("project")
    Connection(base_url="https://staging.example").save("shop")
    assert Connection.load("shop").base_url == "https://staging.example"
    assert [path.name for path in home.project.iterdir()] == ["connections.toml"]
    saved.remove("shop")
    assert Connection.load("shop").base_url == SHOP


def test_editing_keeps_comments_in_their_places(home):
    home.file.write_text(BY_HAND)
    saved.edit("ledger", {"base_url": "https://books.example", "headers": "X-Team: data\nX-A: b"})
    saved.edit("stock", {"timeout": "5"})
    assert home.text == (
        BY_HAND.replace("ledger.example", "books.example")
        .replace('"data"\n', '"data"\nX-A = "b"\n')
        .replace('stock.example"\n', 'stock.example"\ntimeout = 5\n')
    )


@pytest.mark.parametrize("name", ["ledger", "stock", "weather"])
def test_removing_keeps_the_comments_of_the_others(home, name):
    home.file.write_text(BY_HAND)
    saved.remove(name)
    own = {"ledger": ["finance", "need this"], "stock": ["About stock"], "weather": ["the weather"]}
    for line in BY_HAND.splitlines():
        if line.startswith("#"):
            assert (line in home.text) != any(word in line for word in own[name]), line
    assert name not in saved.names()


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff[connections.a]\r\nbase_url = "https://a.example"\r\n',
        '[connections]\na = { base_url = "https://a.example" }',
        '[connections.a]\nbase_url = "https://a.example"\n[connections.c]\n'
        'base_url = "https://c.example"\n[connections.a.headers]\nX = "1"\n',
    ],
)
def test_other_layouts_are_read_and_edited(home, text):
    home.file.write_bytes(text.encode())
    saved.edit("a", {"timeout": 3})
    Connection(base_url=SHOP).save("b")
    assert (Connection.load("a").timeout, Connection.load("b").base_url) == (3, SHOP)
    written = home.file.read_bytes()
    assert written.count(b"\r\n") == (written.count(b"\n") if "\r" in text else 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"format_version = 2\n", "newer rest-connector"),
        (b"[connections.a\n", "line 1"),
        (b"<<<<<<< HEAD\n", "merge conflict"),
        ("[connections.a]".encode("utf-16"), "UTF-8"),
        (b'[a]\nbase_url = "https://a.example"', r"\[connections.orders\]"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_overwritten(home, content, cause):
    home.file.write_bytes(content)
    for action in (Connection.load, Connection(base_url=SHOP).save):
        with pytest.raises(ConfigError, match=cause):
            action("a")
    assert home.file.read_bytes() == content


def test_mistakes_are_named(home):
    home.file.write_text('[connections.orders]\nbase_url = "https://a.example"\ntimout = 3\n')
    with pytest.raises(ConfigError, match="Did you mean orders"):
        Connection.load("order")
    with pytest.raises(ConfigError, match=r"connections\.toml: timout .* Did you mean timeout"):
        Connection.load("orders")
    with pytest.raises(ConfigError, match="name has up to"):
        Connection(base_url=SHOP).save("https://a.example")
    with pytest.raises(ConfigError, match="auth object"):
        Connection(base_url=SHOP, auth=lambda request: request).save("orders")


def test_a_linked_file_stays_linked(home):
    shared = home.file.rename(home.root / "shared.toml")
    home.file.symlink_to(shared)
    Connection(base_url=SHOP).save("shop")
    assert home.file.is_symlink()
    assert SHOP in shared.read_text()


def test_saves_from_threads_and_processes_all_arrive(home):
    script = (
        "import pathlib, sys, platformdirs\n"
        "platformdirs.user_config_path = lambda *a, **k: pathlib.Path(sys.argv[2])\n"
        "from rest_connector import Connection\n"
        "for n in range(8): Connection(base_url='https://a.example').save(f'{sys.argv[1]}{n}')"
    )
    others = [
        subprocess.Popen([sys.executable, "-c", script, prefix, home.root / "config"])
        for prefix in "pq"
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Connection(base_url=SHOP).save, [f"t{n}" for n in range(8)]))
    assert [other.wait() for other in others] == [0, 0]
    assert saved.names() == [f"{prefix}{n}" for prefix in "pqt" for n in range(8)]


def test_the_first_format_version_opens(home):
    shutil.copy(FIXTURES / "connections-v1.toml", home.file)
    assert Connection.load("search").body == {"query": "boots", "after": None}
    assert saved.show("invoices").stored() == {"headers.X-Tenant-Key": False, "secret": False}
    saved.edit("invoices", {}, {"secret": "one", "headers.X-Tenant-Key": "two"})
    assert Connection.load("invoices") == Connection(
        base_url="https://billing.example", resource_path="/invoices",
        headers={"X-Tenant-Key": "two"}, auth="bearer", secret="one",
    )  # fmt: skip
