"""What a table inherits, and what is passed over."""

import pytest

from rest_connector import ConfigError, Connection, Pipeline, PipelineError

ORDERS, PRODUCTS = {"resource_path": "/orders"}, {"resource_path": "/products"}
BEARER = {"auth": "bearer", "secret_env": "SHOP_TOKEN"}


def test_mappings_are_merged(shop):
    own = {"headers": {"x-a": "own"}, "query_params": {"b": 3}, "rename": {"name": "title"}}
    shared = {"headers": {"X-A": "1", "X-B": "2"}, "query_params": {"a": 1, "b": 2}}
    shop.pipeline({"t": PRODUCTS | own}, **shared, rename={"id": "number"}).run()
    call = shop.call("/products")
    assert (call.headers.get_all("X-A"), call.headers["X-B"]) == (["own"], "2")
    assert call.params == {"a": "1", "b": "3"} and shop.columns("t") == ["number", "title"]


@pytest.mark.parametrize(
    ("defaults", "own"),
    [
        (
            {"pagination": "cursor", "cursor_path": "next", "cursor_param": "c", "max_pages": 3},
            {"pagination": "none"},
        ),
        ({"method": "POST", "body": {"q": 1}, "page_in": "body"}, {"method": "GET"}),
        ({"auth": "api_key", "header_name": "X-Key", "secret_env": "UNSET"}, {"auth": "none"}),
        ({"missing": "delete", "max_delete": 1, "full_read_every": "7d", "mode": "merge"}, {}),
        ({"children": "*", "deleted_field": "gone", "partial_rows": True}, {}),
        ({"incremental_field": "at", "incremental_param": "since", "lookback": "1h"}, {}),
        (
            {"incremental_param": "s", "start": "2021-01-01", "primary_key": "n"},
            {"mode": "replace"},
        ),
        ({"incremental_field": "at", "primary_key": "id"}, {}),
        (
            {"incremental_field": "at", "incremental_param": "since", "start": "2021-01-01"},
            {"primary_key": "id", "incremental_field": ""},
        ),
        ({"primary_key": "number", "missing": "flag"}, {"primary_key": []}),
        ({"parents": "changed", "for_each": [{"id": 1}]}, {}),
        ({"dtypes": {"zip": "string"}, "rename": {"a": "b"}, "exclude": ["links"]}, {}),
        ({"explode": "lines", "pivot": "fields", "select": ["id", "name", "total"]}, {}),
        ({"children": ["lines"], "primary_key": "id"}, {}),
    ],
)
def test_a_default_that_does_not_apply_is_passed_over(shop, caplog, defaults, own):
    shop.pipeline({"t": PRODUCTS | own}, **defaults).run()
    assert shop.rows("SELECT * FROM t") == [(7, "Anvil")]
    assert [(call.method, call.target) for call in shop.api.calls] == [("GET", "/products")]
    assert [text for text in caplog.messages if "No table has a use" not in text] == []


def test_a_default_applies_where_it_can(shop):
    shop.pipeline({"a": ORDERS, "b": PRODUCTS}, dtypes={"id": "string"}, exclude="lines").run()
    assert shop.rows("SELECT * FROM a")[0] == ("1", "2021-03-01T00:00:00Z")


def test_defaults_reach_child_tables_where_there_are_any(shop):
    dtypes = {"lines.n": "string", "lines.cost": "string"}
    tables = {"a": ORDERS, "b": PRODUCTS}
    shop.pipeline(tables, primary_key="id", children="lines", dtypes=dtypes).run()
    assert shop.rows("SELECT * FROM a__lines")[0] == (1, 0, "1")
    assert shop.columns("b") == ["id", "name"] and shop.columns("b__lines") == []


@pytest.mark.parametrize(
    "own",
    [{"mode": "append"}, {"exclude": "lines"}, {"select": "id"}, {"dtypes": {"lines": "json"}}],
)
def test_a_table_may_have_no_use_for_the_default_children(shop, own):
    shop.pipeline({"t": ORDERS | own}, primary_key="id", children="lines").run()
    assert shop.rows("SELECT id FROM t") == [(1,), (2,)] and shop.columns("t__lines") == []


def test_a_table_without_a_key_still_leaves_out_deleted_records(shop):
    shop.responses["/products"].append({"id": 8, "gone": True})
    shop.pipeline({"t": PRODUCTS}, deleted_field="gone").run()
    assert shop.rows("SELECT id FROM t") == [(7,)]


def test_a_tables_own_keys_are_never_passed_over(shop):
    with pytest.raises(ConfigError, match="cursor_path"):
        shop.pipeline({"t": PRODUCTS | {"cursor_path": "next"}})
    with pytest.raises(PipelineError, match="rename names nme"):
        shop.pipeline({"t": PRODUCTS | {"rename": {"nme": "x"}}}, rename={"a": "b"}).run()


def test_exploded_rows_do_not_inherit_their_records_key(shop):
    shop.pipeline({"t": ORDERS | {"explode": "lines"}}, primary_key="id").run()
    assert shop.rows("SELECT count(*) FROM t") == [(4,)]


@pytest.mark.parametrize("way", ["base_url", "connection", "saved defaults"])
def test_another_server_inherits_nothing_private(shop, serve, monkeypatch, tmp_path, way):
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    other = serve([{"id": 1}])
    private = BEARER | {"headers": {"X-Tenant": "acme"}, "query_params": {"tenant": "acme"}}
    defaults = {"base_url": shop.api.url, **private, "params": {"key": "{{secret}}"}}
    own = {"base_url": other.url}
    if way == "connection":
        Connection(base_url=other.url).save("other")
        own = {"connection": "other"}
    elif way == "saved defaults":
        Connection(base_url=shop.api.url, **private).save("shop")
        defaults = {"connection": "shop"}
    tables = {"a": PRODUCTS, "b": own}
    Pipeline({"target": shop.target, "defaults": defaults, "tables": tables}).run()
    home, (away,) = shop.call("/products"), other.calls
    assert home.headers["Authorization"] == "Bearer tok-4f9a1c77e2"
    assert home.params["tenant"] == home.headers["X-Tenant"] == "acme"
    assert away.target == "/" and not {"Authorization", "X-Tenant"} & set(away.headers)


def test_credentials_for_no_server_in_particular_are_refused(shop, serve):
    tables = {"a": {"base_url": shop.api.url}, "b": {"base_url": serve([]).url}}
    with pytest.raises(ConfigError, match="several servers"):
        Pipeline({"target": shop.target, "defaults": BEARER, "tables": tables})
