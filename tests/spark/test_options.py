import pyarrow as pa
import pytest
from pyspark import cloudpickle
from pyspark.sql.types import StructType

from rest_connector import ConfigError, Connection
from tests.loopback import numbered
from tests.spark.support import BY_PAGE, Loaded, paged, source

N = {"n": pa.int64()}


@pytest.mark.parametrize(
    ("headers", "params"),
    [
        ('{"X-Shop": "north"}', '{"tag": ["a", "b"], "all": true}'),
        (str({"X-Shop": "north"}), str({"tag": ["a", "b"], "all": True})),
        ("X-Shop: north", "tag=a\ntag=b\nall=true"),
    ],
    ids=["JSON", "as PySpark prints a dict", "lines"],
)
def test_mappings_arrive_as_text_under_names_of_any_case(coordinator, serve, headers, params):
    server = serve(numbered(1, 2))
    Loaded(coordinator, server, N, HEADERS=headers, Query_Params=params, path="/items").rows()
    # The driver looks for paging, and then the one partition reads.
    asked = [(call.target, call.headers["X-Shop"]) for call in server.calls]
    assert asked == [("/items?tag=a&tag=b&all=true", "north")] * 2


@pytest.mark.parametrize("body", ['{"min": 0.10, "open": true}', str({"min": 0.1, "open": True})])
def test_a_body_is_sent_as_json(coordinator, serve, body):
    server = serve(numbered(1, 2))
    Loaded(coordinator, server, N, method="post", body=body).rows()
    assert server.calls[0].json == {"min": 0.1, "open": True}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"partitons": 2}, "Did you mean partitions?"),
        ({"partitions": 0}, "partitions must be a whole number"),
        ({"failed_rows_path": "x"}, "an option of writes only"),
        ({"query_params": "{'key': 'hush-4471', 'day': date(2031, 3, 9)}"}, "Give it as JSON"),
        ({"for_each": "DataFrame[id: int]"}, "Give it as JSON"),
        ({"for_each": {"id": 1}}, "must be a list"),
        ({"option.secret": "hush-4471"}, "CREATE TEMPORARY VIEW"),
        ({"sample_rows": 5}, "no effect beside a schema"),
        ({"dtypes": {"n": "string"}}, "and so does the schema"),
    ],
)
def test_a_mistake_is_named_before_any_request(coordinator, serve, options, said):
    server = serve([])
    with pytest.raises(ConfigError) as caught:
        Loaded(coordinator, server, N, **options)
    assert said in str(caught.value)
    assert "hush-4471" not in str(caught.value)
    assert not server.calls


def test_a_misspelt_option_has_a_hint(coordinator, serve):
    with pytest.raises(ConfigError) as caught:
        Loaded(coordinator, serve([]), N, partitons=2)
    assert caught.value.detail == "partitons isn't an option."
    assert caught.value.hint == "Did you mean partitions?"
    assert list(caught.value.problems) == ["partitons"]


def test_a_misspelt_choice_has_a_hint(coordinator, serve):
    with pytest.raises(ConfigError) as caught:
        Loaded(coordinator, serve([]), N, other_columns="ignor")
    assert str(caught.value) == "other_columns must be fail or ignore. Did you mean ignore?"
    assert caught.value.hint == "Did you mean ignore?"


def test_a_saved_connection_takes_changes(coordinator, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    server = serve(paged(numbered(1, 85)))
    Connection(base_url=server.url, **BY_PAGE).save("items")
    loaded = Loaded(coordinator, server, connection="items", size_param="size")
    assert (len(loaded.partitions), loaded.rows()) == (4, numbered(1, 85))
    assert server.calls[-1].params["size"] == "100"


def test_a_secret_that_only_the_executors_have(coordinator, serve, tmp_path):
    server, file = serve(paged(numbered(1, 85))), tmp_path / "token"
    options = {"auth": "bearer", "secret_file": str(file), **BY_PAGE}
    with pytest.raises(
        ConfigError, match="Set it there too, before Spark starts, or give a schema"
    ):
        Loaded(coordinator, server, **options)
    loaded = Loaded(coordinator, server, N, **options)
    file.write_text("only-there-5512")
    assert loaded.rows() == numbered(1, 85)
    assert {call.headers["Authorization"] for call in server.calls} == {"Bearer only-there-5512"}


def test_the_driver_needs_a_placeholders_variable_to_sample(coordinator, serve, monkeypatch):
    server = serve(paged(numbered(1, 85)))
    options = {"headers": {"X-App": "{{env:SHOP_APP}}"}, **BY_PAGE}
    monkeypatch.delenv("SHOP_APP", raising=False)
    with pytest.raises(ConfigError, match=r"variable of an \{\{env:NAME"):
        Loaded(coordinator, server, **options)
    assert not server.calls
    monkeypatch.setenv("SHOP_APP", "app-key-6630")
    loaded = Loaded(coordinator, server, **options)
    assert loaded.rows() == numbered(1, 85)
    assert {call.headers["X-App"] for call in server.calls} == {"app-key-6630"}
    assert b"app-key-6630" not in cloudpickle.dumps(loaded)


@pytest.mark.parametrize("placeholder", ["{{env:SHOP_APP}}", "{{secret}}"])
def test_a_placeholder_that_only_the_executors_fill(coordinator, serve, monkeypatch, placeholder):
    server = serve(paged(numbered(1, 85)))
    options = {"headers": {"X-App": placeholder}, **BY_PAGE}
    options |= {"secret_env": "SHOP_APP"} if placeholder == "{{secret}}" else {}
    monkeypatch.delenv("SHOP_APP", raising=False)
    loaded = Loaded(coordinator, server, N, **options)
    assert not server.calls
    monkeypatch.setenv("SHOP_APP", "app-key-6630")
    assert loaded.rows() == numbered(1, 85)
    assert {call.headers["X-App"] for call in server.calls} == {"app-key-6630"}


def test_a_token_file_that_only_the_executors_have(coordinator, serve, tmp_path):
    granted, file = {"access_token": "access-7781"}, tmp_path / "token"
    server = serve(lambda call: granted if call.path == "/token" else numbered(1, 2))
    oauth = {"auth": "oauth2", "oauth_grant": "refresh_token", "token_url": f"{server.url}/token"}
    oauth |= {"client_id": "shop", "refresh_token_file": str(file)}
    with pytest.raises(ConfigError, match="or give a schema"):
        Loaded(coordinator, server, **oauth)
    loaded = Loaded(coordinator, server, N, **oauth)
    assert not server.calls
    file.write_text("first-1260")
    assert loaded.rows() == numbered(1, 2)


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_refresh_token_is_shared_only_if_it_lasts(coordinator, serve, tmp_path, rotates, in_file):
    granted = {"access_token": "access-7781", "token_type": "Bearer"}
    granted |= {"refresh_token": "second-9034"} if rotates else {}
    server = serve(lambda call: granted if call.path == "/token" else numbered(1, 2))
    oauth = {"auth": "oauth2", "oauth_grant": "refresh_token", "token_url": f"{server.url}/token"}
    oauth |= {"client_id": "shop", "refresh_token": "first-1260"}
    if in_file:
        (tmp_path / "token").write_text(oauth.pop("refresh_token"))
        oauth["refresh_token_file"] = str(tmp_path / "token")
    if rotates:
        with pytest.raises(ConfigError, match="tasks can't share it"):
            Loaded(coordinator, server, **oauth)
    else:
        assert Loaded(coordinator, server, **oauth).rows() == numbered(1, 2)


def test_a_get_connection_refuses_to_write_on_the_driver(coordinator, serve):
    with pytest.raises(ConfigError, match="GET connection can't write"):
        source(coordinator, serve({})).writer(StructType(), overwrite=False)
