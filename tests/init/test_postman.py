import json

from rest_connector import Pipeline


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def request(url, example=None, **more):
    saved = [{"code": 200, "body": json.dumps(example)}] if example else []
    return {"name": "A request", "request": {"url": url, **more}, "response": saved}


def collection(*items, **more):
    return {"info": {"name": "Shop"}, "item": items, **more}


def test_folders_variables_and_inherited_auth(init, serve, monkeypatch):
    api = serve(lambda call: {"data": [{"id": 7}]} if call.path == "/v1/orders" else [{"id": 1}])
    refunds = {"raw": "{{api}}/orders/:order/refunds", "variable": pairs(order="1")}
    in_parts = {"host": ["{{api}}"], "path": ["users"], "query": pairs(state="{{state}}")}
    in_parts["query"] += [{"key": "off", "value": "1", "disabled": True}]
    by_key = {"type": "apikey", "apikey": {"key": "X-Key", "value": "folder-secret"}}
    drafted = init(
        collection(
            {
                "item": [
                    request("{{api}}/orders?cursor=abc", {"data": [{"id": 1}]}),
                    request(refunds),
                    request("{{api}}/orders/12/notes"),
                    request("{{api}}/orders/{{orderId}}"),
                    request("{{api}}/orders", method="POST"),
                ]
            },
            {"auth": by_key, "variable": pairs(state="all"), "item": [request(in_parts)]},
            request("{{api}}/news", auth={"type": "noauth"}),
            request("{{api}}/logout"),
            auth={"type": "bearer", "bearer": pairs(token="{{token}}")},
            variable=pairs(api="{{host}}/v1", host=api.url, token="saved-secret"),
        )
    )
    assert "POST A request: it isn't a GET" in drafted.said and "GET /logout" in drafted.said
    monkeypatch.setenv("SHOP_TOKEN", "my-token")
    monkeypatch.setenv("SHOP_API_KEY", "my-key")
    assert Pipeline.load(drafted.file).run().ok
    assert {c.target: (c.headers["Authorization"], c.headers["X-Key"]) for c in api.calls} == {
        "/v1/orders": ("Bearer my-token", None),
        "/v1/orders/7/refunds": ("Bearer my-token", None),
        "/v1/orders/7/notes": ("Bearer my-token", None),
        "/v1/users?state=all": (None, "my-key"),
        "/v1/news": (None, None),
    }


def test_no_secret_is_copied(init):
    url = "https://shop.example"
    basic = {"type": "basic", "basic": pairs(username="hush-as-user", password="X")}
    client = pairs(grant_type="client_credentials", accessTokenUrl=f"{url}/token")
    oauth = {"type": "oauth2", "oauth2": client + pairs(clientId="app", clientSecret="hush-client")}
    drafted = init(
        collection(
            request(f"{url}/as?api_key=hush-param&x={{{{hidden}}}}&y=hush-client"),
            request(f"{url}/bs", header=pairs(Authorization="Bearer hush-header", Own="hush-own")),
            request(f"{url}/cs", header="Cookie: sid=hush-cookie\nAccept: text/csv"),
            request(f"{url}/ds", auth=basic),
            request(f"{url}/es", auth=oauth) | {"name": "With hush-client"},
            request("https://me:hush-url@shop.example/fs"),
            request(f"{url}/{{{{hidden}}}}/gs"),
            request(f"{url}/{{{{pin}}}}/ks"),
            request(f"{url}/hush-header/hs"),
            request(f"{url}/js?k={{{{pin}}}}"),
            variable=[
                {"key": "hidden", "value": "hush-variable", "type": "secret"},
                {"key": "pin", "value": "hush", "type": "secret"},
            ],
        )
    )
    assert "hush" not in drafted.text + drafted.said
    assert sorted(drafted.tables) == ["as", "bs", "cs", "ds", "es", "fs", "js"]
    assert drafted.tables["es"]["client_id"] == "app"


def test_a_collection_names_no_variable_of_the_environment(init):
    asking = request("https://shop.example/orders?a={{env:HOME}}", header=pairs(B="{{b}}"))
    in_path = request("https://shop.example/x{{b}}/users")
    drafted = init(collection(asking, in_path, variable=pairs(b="{{env:HOME}}")))
    assert drafted.tables["orders"]["query_params"] == {"a": "{{env:SHOP_VALUE}}"}
    assert drafted.tables["orders"]["headers"] == {"B": "{{env:SHOP_VALUE_2}}"}
    assert list(drafted.tables) == ["orders"] and "{{env:HOME" not in drafted.text


def test_variables_of_variables_stay_small(init):
    variables = pairs(**{f"v{n}": f"{{{{v{n + 1}}}}}" * 1000 for n in range(9)})
    drafted = init(collection(request("https://shop.example/orders?a={{v0}}"), variable=variables))
    assert len(drafted.text) < 2000


def test_a_server_from_postmans_environment(init):
    urls = ["https://other.example/rates", "{{baseUrl}}/orders?page=3", "{{baseUrl}}/users"]
    document = {"collection": collection(*map(request, urls))}
    assert "Set base_url" in init(document).said
    tables = init(document, "--base-url", "https://shop.example").tables
    assert tables["rates"]["base_url"] == "https://other.example"
    assert tables["orders"] == {
        "base_url": "https://shop.example",
        "resource_path": "/orders",
        "pagination": "page",
        "page_param": "page",
    }


def test_a_slash_in_the_variable_and_postmans_own_headers(init, serve):
    api = serve([{"id": 1}])
    saved = {"Postman-Token": "5c1f0e1e-aaaa-4bbb-8ccc-123456789012", "Cache-Control": "no-cache"}
    orders = request("{{api}}orders", header=pairs(**saved))
    drafted = init(collection(orders, variable=pairs(api=f"{api.url}/v1/")))
    assert list(Pipeline.load(drafted.file).run().results) == ["orders"]
    (call,) = api.calls
    assert call.path == "/v1/orders" and "Postman-Token" not in call.headers
