"""What a pipeline's file may hold, and how its mistakes are told."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from rest_connector import ConfigError, Pipeline

ROOT = Path(__file__).parents[2]
VERSION_1 = (ROOT / "fixtures" / "pipeline-v1.toml").read_text("utf-8")
PRODUCTS = '[tables.products]\nresource_path = "/products"\n'


def mistakes(path):
    with pytest.raises(ConfigError) as caught:
        Pipeline.load(path)
    return caught.value


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_format_1_runs(shop, start, line_end):
    text = VERSION_1.replace("https://api.example.com", shop.api.url)
    shop.file.write_bytes((start + text.replace("\n", line_end)).encode())
    assert Pipeline.load(shop.file).run().ok
    shop.database = shop.file.parent / "data" / "shop.db"
    assert shop.rows("SELECT id, title FROM catalog") == [(7, "Anvil")]
    assert shop.rows("SELECT _parent_id, id FROM refunds") == [(2, 21)]
    assert shop.rows("SELECT count(*) FROM orders__lines") == [(4,)]
    assert shop.call("/orders").params["updated_since"].startswith("2021-01-01T00:00:00")


def test_a_file_needs_a_version_that_is_known(shop):
    shop.file.write_text(VERSION_1.replace("format_version = 1", "format_version = 2\nnew = 1"))
    assert "Upgrade" in mistakes(shop.file).hint
    shop.file.write_text(VERSION_1.replace("format_version = 1", ""))
    assert list(mistakes(shop.file).problems) == ["format_version"]
    shop.file.write_text("[tables")
    assert "isn't TOML" in str(mistakes(shop.file))


def test_all_mistakes_are_told_together(shop):
    tables = """
    [tables.a]
    primary_kye = "id"
    page_size = "many"
    missing = "delet"
    [tables.b]
    primary_key = "id"
    dtypes = { id = "whole" }
    lookback = "soon"
    [tables.c]
    resource_path = "/c/{{id}}"
    [tables.d]
    parent = "order"
    resource_path = "/{{id}}"
    [tables.e]
    parent = "f"
    resource_path = "/{{id}}"
    [tables.f]
    parent = "e"
    resource_path = "/{{id}}"
    [tables.g]
    connection = "nobody"
    [tables.h]
    auth = "bearer"
    secret_env = "NOT_SET_ANYWHERE"
    [tables.orders]
    primary_key = "id"
    children = ["lines"]
    [tables.Orders]
    [tables.orders__lines]
    """
    problems = mistakes(shop.write(tables, "time_out = 3")).problems
    expected = {
        "defaults.time_out": "Did you mean timeout?",
        "tables.a.primary_kye": "Did you mean primary_key?",
        "tables.a.page_size": "whole number",
        "tables.a.missing": "Did you mean delete?",
        "tables.b.dtypes": "whole",
        "tables.b.lookback": "span",
        "tables.c": "Nothing fills {{id}}",
        "tables.d.parent": "Did you mean orders?",
        "tables.e.parent": "e -> f -> e",
        "tables.g.connection": "nobody",
        "tables.h.secret_env": "NOT_SET_ANYWHERE",
        "tables.Orders.table": "same table",
        "tables.orders__lines.table": "child table of orders",
    }
    assert problems.keys() == expected.keys()
    assert {place: text for place, text in problems.items() if expected[place] not in text} == {}
    assert shop.api.calls == [] and not shop.database.exists()


@pytest.mark.parametrize(
    "line",
    [
        'auth = "bearer"\nsecret = "%s"',
        'auth = "bearer"\nsecret_env = "%s"',
        'password = "%s"',
        'headers = { Authorization = "Bearer %s" }',
        'headers = ["X-Api-Key: %s"]',
        'query_params = { api_key = "%s" }',
        'params = { access_token = "%s" }',
        'method = "POST"\nbody = { password = "%s" }',
        'base_url = "http://me:%s@127.0.0.1"',
        'resource_path = "/a?token=%s"',
        'proxy = "http://me:%s@127.0.0.1:1"',
        'for_each = ["http://127.0.0.1/a?api_key=%s"]',
    ],
)
def test_a_typed_secret_is_refused_and_not_quoted(shop, line):
    secret = "x9Kq2mV7pLw4Zr8TnB3c"
    error = mistakes(shop.write(f"[tables.a]\n{line % secret}"))
    assert len(error.problems) == 1 and secret not in f"{error} {error.problems}"


@pytest.mark.parametrize("rest", ["me:hunter22@127.0.0.1/db", "127.0.0.1/db?password=hunter22"])
def test_a_password_in_the_target_is_refused(shop, rest, monkeypatch):
    text = VERSION_1.replace("sqlite:///data/shop.db", f"postgresql://{rest}")
    shop.file.write_text(text)
    error = mistakes(shop.file)
    assert list(error.problems) == ["target"] and "hunter22" not in str(error)
    shop.file.write_text(text.replace("hunter22", "{{env:DB_PASSWORD}}"))
    assert "DB_PASSWORD" in mistakes(shop.file).problems["target"]
    monkeypatch.setenv("DB_PASSWORD", "hunter22")
    assert "orders" in Pipeline.load(shop.file).tables


def test_placeholders_for_secrets_are_taken(shop):
    keys = 'headers = { Authorization = "Token {{env:SHOP_TOKEN}}" }'
    Pipeline.load(shop.write(PRODUCTS, keys)).run()
    assert shop.call("/products").headers["Authorization"] == "Token tok-4f9a1c77e2"


def test_a_password_may_come_from_a_variable(shop):
    keys = f'auth = "oauth2"\noauth_grant = "password"\ntoken_url = "{shop.api.url}/token"\n'
    keys += 'username = "me"\npassword = "{{env:SHOP_TOKEN}}"\nquery_params = { key = "status" }'
    Pipeline.load(shop.write(PRODUCTS, keys)).run()
    assert b"password=tok-4f9a1c77e2" in shop.call("/token").body
    assert shop.call("/products").params == {"key": "status"}


@pytest.mark.parametrize(
    ("keys", "heading"),
    [("time_out = 3", "has a mistake:"), ("time_out = 3\nprimary_kye = 'id'", "has 2 mistakes:")],
)
def test_the_heading_counts_the_mistakes(shop, keys, heading):
    error = mistakes(shop.write(f"[tables.a]\n{keys}\n"))
    assert str(error).splitlines()[0].endswith(heading)


def test_a_defaults_mistake_is_told_once(shop):
    tables = "[tables.a]\n[tables.b]\n"
    with pytest.raises(ConfigError, match="can't run:") as caught:
        Pipeline.load(shop.write(tables, 'ca_bundle = "lost.pem"')).run()
    assert list(caught.value.problems) == ["tables.a.ca_bundle", "tables.b.ca_bundle"]


def test_paths_are_relative_to_the_file(shop, monkeypatch):
    (shop.file.parent / "token.txt").write_text("from-a-file\n")
    (shop.file.parent / "ids.csv").write_text("id\n2\n")
    table = '[tables.refunds]\nresource_path = "/orders/{{id}}/refunds"\nfor_each = "ids.csv"'
    shop.write(table, 'auth = "bearer"\nsecret_file = "token.txt"')
    shop.file.write_text(shop.file.read_text().replace("shop.db", "{{env:STAGE}}.db"))
    monkeypatch.setenv("STAGE", "shop")
    pipeline = Pipeline.load("../shop.toml")
    monkeypatch.chdir(shop.file.parent.parent)
    pipeline.run()
    assert shop.rows("SELECT count(*) FROM refunds") == [(1,)]
    assert shop.api.calls[0].headers["Authorization"] == "Bearer from-a-file"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("format_version = 1", "format_version = 2"),
        ("target =", "traget ="),
        ("secret_env", "secret"),
        ('missing = "delete"', 'missing = "drop"'),
        ("max_delete = 0.9", "max_delete = 9"),
        ("parse_dates = true", 'table = "all"'),
        ("children =", "childs ="),
        ('["lines"]', "[1]"),
    ],
)
def test_the_schema_and_the_loader_agree(shop, old, new):
    schema = json.loads((ROOT / "docs" / "pipeline.schema.json").read_text("utf-8"))
    jsonschema.Draft7Validator.check_schema(schema)

    def is_valid(text):
        data = json.loads(json.dumps(tomllib.loads(text), default=str))
        return jsonschema.Draft7Validator(schema).is_valid(data)

    shop.file.write_text(bad := VERSION_1.replace(old, new))
    assert is_valid(VERSION_1) and not is_valid(bad)
    mistakes(shop.file)


@pytest.mark.parametrize(
    ("keys", "header"),
    [
        ('headers = { Authorization = "Key {{env:LATE}}" }', "Key late-5521"),
        ('auth = "bearer"\nsecret = "{{env:LATE}}"', "Bearer late-5521"),
        ('auth = "bearer"\nsecret_env = "LATE"', "Bearer late-5521"),
        (
            'auth = "basic"\nusername = "{{env:LATE}}"\nsecret = "{{env:LATE}}"',
            "Basic bGF0ZS01NTIxOmxhdGUtNTUyMQ==",
        ),
    ],
)
def test_a_variable_is_needed_only_when_its_table_runs(shop, monkeypatch, keys, header):
    tables = '[tables.a]\nresource_path = "/products"\n[tables.b]\nresource_path = "/orders"\n'
    pipeline = Pipeline.load(shop.write(tables + keys))
    with pytest.raises(ConfigError, match=r"tables\.b\..*LATE"):
        pipeline.run()
    assert shop.paths == [] and pipeline.run(only="a").ok
    monkeypatch.setenv("LATE", "late-5521")
    assert pipeline.run().ok and shop.call("/orders").headers["Authorization"] == header


def test_a_misspelt_auth_is_one_mistake(shop):
    keys = f'auth = "openid"\nclient_id = "a"\ntoken_url = "{shop.api.url}/token"'
    file = shop.write("[tables.a]", f'{keys}\nsecret_env = "SHOP_TOKEN"')
    assert list(mistakes(file).problems) == ["defaults.auth"]


def test_a_section_with_a_dot_points_to_table(shop):
    file = shop.write('[tables.sales.orders]\nresource_path = "/orders"')
    assert 'table = "schema.name"' in mistakes(file).problems["tables.sales.orders"]
