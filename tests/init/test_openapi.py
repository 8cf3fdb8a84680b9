import contextlib
import json
import sqlite3
import tomllib

import pytest

from rest_connector import Pipeline
from tests.cli.running import run
from tests.loopback import Reply

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
SERVER = "https://shop.example/v1"


def record(**properties):
    return {"type": "object", "properties": properties}


def array(items):
    return {"type": "array", "items": items}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


ITEM = record(id=INTEGER)
ITEMS = array(ITEM)


def get(schema=ITEMS, *parameters, **more):
    response = {"content": {"application/json": {"schema": schema}}}
    return {"get": {"responses": {"200": response}, "parameters": parameters, **more}}


def query(name, schema=INTEGER, **more):
    return {"name": name, "in": "query", "schema": schema, **more}


def document(paths, **more):
    return {"openapi": "3.1.0", "servers": [{"url": SERVER}], "paths": paths, **more}


def test_tables_keys_and_parents(init):
    drafted = init(
        document(
            {
                "/api/v2/salesOrders/{orderId}/lines/{line_id}/notes": get(),
                "/api/v2/salesOrders/{id}/lines": get(record(count=INTEGER, results=ITEMS)),
                "/api/v2/salesOrders/": get(record(data=record(items=ITEMS), errors=ITEMS)),
                "/api/v2/salesOrders/{id}": get(record(id=INTEGER, lines=ITEMS)),
                "/teams.json": get(array(record(slug=STRING))),
                "/teams/{team_slug}/members.json": get(array(record(name=STRING))),
                "/shops/{shop}/staff": get(),
                "/me": get(record(name=STRING, roles=ITEMS)),
                "/tags": get(array(STRING)),
                "/imports": {"post": {}},
            }
        )
    )
    shown = ("parent", "resource_path", "records_path", "primary_key")
    orders = "/api/v2/salesOrders/"
    assert {name: tuple(map(table.get, shown)) for name, table in drafted.tables.items()} == {
        "sales_orders": (None, orders, "data.items", "id"),
        "sales_orders_lines": ("sales_orders", orders + "{{id}}/lines", "results", "id"),
        "sales_orders_lines_notes": (
            "sales_orders_lines",
            orders + "{{_parent_id}}/lines/{{id}}/notes",
            None,
            "id",
        ),
        "teams": (None, "/teams.json", None, "slug"),
        "teams_members": ("teams", "/teams/{{slug}}/members.json", None, None),
    }
    for line in (
        "GET /api/v2/salesOrders/{id}: it gives one record",
        "GET /shops/{shop}/staff: no table or default gives {shop}",
        "GET /me: it gives one record",
        "GET /tags: it lists plain values",
        "/imports: it has no GET",
    ):
        assert line in drafted.text and line in drafted.said


def test_three_levels_run_with_their_own_auth(init, serve, monkeypatch):
    api = serve(lambda call: [{"id": 1}, {"id": 2}] if call.path != "/news" else [{"id": 9}])
    paths = dict.fromkeys(["/as", "/as/{a_id}/bs", "/as/{a_id}/bs/{b_id}/cs"], get())
    drafted = init(
        document(
            paths | {"/news": get(security=[])},
            servers=[{"url": api.url}],
            security=[{"jwt": []}],
            components={"securitySchemes": {"jwt": {"type": "http", "scheme": "Bearer"}}},
        )
    )
    monkeypatch.setenv("SHOP_TOKEN", "the-token")
    assert Pipeline.load(drafted.file).run().ok
    sent = {call.path: call.headers.get("Authorization") for call in api.calls}
    assert (sent["/as/2/bs/1/cs"], sent["/news"]) == ("Bearer the-token", None)
    with contextlib.closing(sqlite3.connect(drafted.file.with_suffix(".sqlite"))) as database:
        assert database.execute("SELECT count(*) FROM as_bs_cs").fetchone() == (8,)


@pytest.mark.parametrize(
    ("schema", "parameters", "expected"),
    [
        (ITEMS, [query("limit")], {}),
        (ITEMS, [query("offset", STRING)], {}),
        (ITEMS, [query("page"), query("offset")], {}),
        (record(data=ITEMS), [query("cursor", STRING)], {}),
        (record(next=STRING, results=ITEMS), [query("page")], {}),
        (ITEMS, [query("skip"), query("limit")], {"pagination": "offset", "page_param": "skip"}),
        (
            ITEMS,
            [query("page", required=True), query("per_page", INTEGER | {"maximum": 50})],
            {"pagination": "page", "page_param": "page", "size_param": "per_page", "page_size": 50},
        ),
        (
            record(data=ITEMS, meta=record(nextPageToken=STRING)),
            [query("pageToken", STRING)],
            {
                "pagination": "cursor",
                "cursor_param": "pageToken",
                "cursor_path": "meta.nextPageToken",
            },
        ),
    ],
)
def test_paging_only_where_it_is_sure(init, schema, parameters, expected):
    table = init(document({"/orders": get(schema, *parameters)})).tables["orders"]
    assert {n: v for n, v in table.items() if n.startswith(("pag", "size", "cursor"))} == expected


def test_required_parameters(init):
    def needing(name, **schema):
        return get(ITEMS, query(name, STRING | schema, required=True), query("sort", STRING))

    paths = {"/a": needing("kind", default="all"), "/b": needing("q", example="red")}
    drafted = init(document(paths | {"/c": needing("api_key", default="s3cr3t-value")}))
    assert drafted.tables["a"]["query_params"] == {"kind": "all"}
    assert drafted.tables["c"]["api_key_param"] == "api_key" and "s3cr3t" not in drafted.text
    assert "GET /b: it needs a value for q." in drafted.said


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, {"header_name": "X-Key"}),
        ({"type": "apiKey", "in": "query", "name": "key"}, {"api_key_param": "key"}),
        ({"type": "http", "scheme": "basic"}, {"auth": "basic", "secret_env": "SHOP_PASSWORD"}),
        ({"type": "openIdConnect"}, {"auth": "bearer", "secret_env": "SHOP_TOKEN"}),
        (
            {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
            {"auth": "oauth2", "token_url": "https://shop.example/token", "scope": "read"},
        ),
    ],
)
def test_auth(init, scheme, expected):
    more = {"security": [{"HOME": ["read"]}], "components": {"securitySchemes": {"HOME": scheme}}}
    drafted = init(document({"/orders": get()}, **more))
    assert expected.items() <= drafted.data["defaults"].items()
    assert f"Set {drafted.data['defaults']['secret_env']}" in drafted.said


def test_swagger_in_yaml_as_people_save_it(init):
    text = """swagger: 2.0
host: shop.example
basePath: /v1
schemes: [http, https]
x-version: &version {name: api-version, in: query, required: true, default: 2024-01-01}
paths:
  /orders:
    get:
      parameters: [{<<: *version, type: string}]
      responses:
        200: {schema: {type: array, items: {$ref: "#/definitions/a~1b"}}}
definitions:
  a/b: {properties: {uuid: {type: string}, on: {type: boolean}}}
"""
    for encoding in ("utf-8-sig", "utf-16"):
        assert init(text.replace("\n", "\r\n").encode(encoding)).tables["orders"] == {
            "base_url": SERVER,
            "resource_path": "/orders",
            "query_params": {"api-version": "2024-01-01"},
            "primary_key": "uuid",
        }


@pytest.mark.parametrize(
    ("servers", "expected"),
    [
        ([], "{}"),
        ([{"url": "/v2/"}], "{}/v2"),
        ([{"url": "v2"}], "{}/docs/v2"),
        ([{"url": "/{v}", "variables": {"v": {"default": "v3"}}}], "{}/v3"),
        ([{"url": "https://me:hunter22@shop.example"}], "https://shop.example"),
    ],
)
def test_servers_beside_the_documents_url(serve, tmp_path, servers, expected):
    api, file = serve(document({"/orders": get()}, servers=servers)), tmp_path / "a.toml"
    done = run("init", f"{api.url}/docs/api.json?token=hunter22", "-o", file, "-H", "X-A: 1")
    assert tomllib.loads(file.read_text())["defaults"] == {"base_url": expected.format(api.url)}
    assert api.calls[0].headers["X-A"] == "1" and "hunter22" not in file.read_text() + done.stderr


def test_a_file_without_a_server(init):
    relative = document({"/orders": get()}, servers=[{"url": "/v1"}])
    drafted = init(relative)
    assert "base_url" not in drafted.tables["orders"] and "Set base_url" in drafted.said
    assert init(relative, "--base-url", SERVER).tables["orders"]["base_url"] == SERVER


def test_recursive_and_combined_schemas(init):
    schemas = {
        "Node": {"allOf": [ref("Node"), ITEM, record(children=array(ref("Node")))]},
        "Page": record(total=INTEGER, data=array({})),
        "Loop": ref("Loop"),
    }
    paths = {
        "/nodes": get({"allOf": [ref("Page"), record(data=array(ref("Node")))]}),
        "/pets": get({"anyOf": [array({"oneOf": [ITEM, ref("Node")]}), {"type": "null"}]}),
        "/mixed": get(array({"oneOf": [ITEM, record(name=STRING)]})),
        "/loop": get(ref("Loop")),
        "/lost": get(ref("Lost")),
    }
    tables = init(document(paths, components={"schemas": schemas})).tables
    keys = {name: table.get("primary_key") for name, table in tables.items()}
    assert keys == {"nodes": "id", "pets": "id", "mixed": None}


def test_no_ref_leaves_the_document(init, serve, tmp_path):
    other = serve(ITEMS)
    (tmp_path / "items.json").write_text(json.dumps(ITEMS))
    refs = [f"{other.url}/items.json", "items.json#", (tmp_path / "items.json").as_uri()]
    paths = {f"/x{n}": get({"$ref": one}) for n, one in enumerate(refs)}
    drafted = init(document(paths | {"/orders": get()}))
    assert list(drafted.tables) == ["orders"] and other.calls == []
    assert drafted.said.count("another file or server") == 3


@pytest.mark.parametrize("level", ["{{allOf: [{0}]}}", "{{oneOf: [{0}]}}", "{{<<: [{0}]}}"])
def test_aliases_of_aliases_are_not_expanded(init, level):
    lines = ["openapi: 3.0.0", "a0: &a0 {type: array, items: {properties: {id: {}}}}"]
    lines += [f"a{n + 1}: &a{n + 1} {level.format(f'*a{n}, ' * 9)}" for n in range(30)]
    content = "{application/json: {schema: *a30, example: *a30}}"
    lines += ["info: {title: *a30}", "paths:", " /orders:", "  get:", "   summary: *a30"]
    lines += [f"   responses: {{200: {{content: {content}}}}}"]
    assert init("\n".join(lines)).tables["orders"]["primary_key"] == "id"


@pytest.mark.parametrize(
    "attack",
    ['"\n[tables.evil]\nx = "', "'''\r\x1b[2J\u2028\ud800", "{{env:HOME}}", "{{{ env:HOME }}}"],
)
def test_the_documents_text_stays_text(init, attack):
    paths = {
        "/orders": get(summary=attack),
        f"/a{attack}": get(),
        f"/orders/{{id}}/{attack}/b": get(),
        "/c": get(ITEMS, query("q", {"default": attack}, required=True)),
        "/d": get(ITEMS, query(attack, {"default": "x"}, required=True)),
        "/e": get(record(**{attack: ITEMS})),
        "/f": get(servers=[{"url": f"{SERVER}/{attack}"}]),
    }
    drafted = init(document(paths, info={"title": attack}))
    assert set(drafted.tables) <= {"orders", "f"}
    assert "{{" not in drafted.text and "\x1b" not in drafted.text + drafted.said


def test_quotes_and_backslashes_are_exact(init):
    value = "a\"b\\c'''#é"
    paths = {"/orders": get(ITEMS, query(value, {"default": value}, required=True))}
    assert init(document(paths)).tables["orders"]["query_params"] == {value: value}


def test_a_targets_password_is_not_written(init):
    drafted = init(document({"/orders": get()}), "--target", "postgresql://me:hunter22@db/shop")
    assert drafted.data["target"] == "{{env:SHOP_TARGET}}"
    assert "hunter22" not in drafted.text + drafted.said
    for target in ("postgresql://me@db/shop", "postgresql://me:{{env:PASSWORD}}@db/shop"):
        assert init(document({"/orders": get()}), "--target", target).data["target"] == target


def test_a_file_is_not_overwritten_unasked(serve, tmp_path):
    api, file = serve(document({"/orders": get()})), tmp_path / "shop.toml"
    file.write_text("mine")
    done = run("init", api.url, "-o", file)
    assert done.exit_code and "--overwrite" in done.stderr and file.read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("<html>Swagger UI</html>", "isn't OpenAPI"),
        ('{"token": "hunter22', "neither JSON nor"),
        ("a: !!python/name:os.getcwd ''", "neither JSON nor"),
        ("[" * 100_000, "too deeply"),
        ("a: " + "[" * 300 + "]" * 300, "too deeply"),
        ('{"openapi": "3.0.0", "paths": {"/a": 1, "/b": {"get": []}}}', "no table"),
    ],
    ids=range(6),
)
def test_a_bad_document_writes_nothing(serve, tmp_path, content, words):
    done = run("init", serve(Reply(content)).url, "-o", tmp_path / "shop.toml")
    assert done.exit_code and words in done.stderr and "hunter22" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_get_that_may_act_is_no_table(init):
    bare = {"get": {"responses": {"200": {"description": "OK"}}}}
    paths = dict.fromkeys(["/cache/delete-all", "/sendEmails", "/purge/logs", "/updates"], bare)
    drafted = init(document(paths | {"/cancel-reasons": get()}))
    assert set(drafted.tables) == {"updates", "cancel_reasons"}
    assert drafted.said.count("suggests an action") == 3


def test_pages_that_count_from_zero_are_all_read(init, serve):
    pages = {"0": [{"id": 1}], "1": [{"id": 2}]}
    api = serve(lambda call: pages.get(call.params["page"], []))
    paths = {"/items": get(ITEMS, query("page", INTEGER | {"default": 0}))}
    drafted = init(document(paths, servers=[{"url": api.url}]))
    assert Pipeline.load(drafted.file).run().results["items"].read == 2


def test_a_required_filter_with_other_values_is_pointed_out(init):
    status = query("status", {"default": "open", "enum": ["open", "closed"]}, required=True)
    assert "Check status in orders" in init(document({"/orders": get(ITEMS, status)})).said


def test_a_target_that_is_no_url_is_refused(tmp_path):
    source, file = tmp_path / "api.json", tmp_path / "shop.toml"
    source.write_text(json.dumps(document({"/orders": get()})))
    done = run("init", source, "-o", file, "--target", "shop.db")
    assert done.exit_code == 2 and "sqlite:///" in done.stderr and not file.exists()
