"""A small sample API on loopback, for the demo, the examples in the docs, and tests.

    with SampleApi() as api:
        Connection(base_url=api.url, resource_path="/orders").read()

Pages hold at most 50 records. Every start has the same data.

Read with no settings
    GET /orders                  250 nested orders: {total, next, data}. Takes page, per_page,
                                 status and updated_since.
    GET /orders/{id}             One order; /orders/{id}/lines gives its lines
    GET /catalog.xml             120 products as XML, with a <next> link
    GET /products.csv            The products as CSV
    GET /events.jsonl            60 events as JSON Lines
    GET /files/price-list        A file with a Content-Disposition and an ETag

The 120 products, by each way of paging
    GET /products/by-link        A Link header
    GET /products/by-page        page, per_page -> {total, items}
    GET /products/by-offset      offset, limit -> {total, items}
    GET /products/by-cursor      cursor, limit -> {data, has_more, next_cursor}
    GET /products/by-keyset      after_id (the last id), limit -> {has_more, items}
    POST /products/search        {query, cursor, limit} -> {results, has_more, next_cursor}

With authentication. Each secret is SECRET, "demo-secret"; the user and client id are "demo".
    GET /invoices                Bearer. 130 invoices, paged as /products/by-cursor
    GET /basic/orders            Basic
    GET /key/orders              X-API-Key, or the parameter api_key
    GET /oauth/orders            A token from POST /oauth/token (client_credentials, password
                                 and refresh_token grants)

Writable, in JSON: /orders (422 for a negative total), /customers (starts empty; 422 without a name)
    GET /customers, /customers/{id}
    POST /customers              An object -> 201 and the record. Honours Idempotency-Key.
    POST /customers[/batch]      An array (at /batch also under any key) -> {results}, each the
                                 record or {error}
    PUT, PATCH, DELETE /customers/{id}
"""

import base64
import contextlib
import re
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from rest_connector.demo import routes
from rest_connector.demo.routes import Request, SampleResponse, error_response

USER = "demo"
SECRET = "demo-secret"
_ACCESS_TOKEN = "demo-access-token"
_BASIC = "Basic " + base64.b64encode(f"{USER}:{SECRET}".encode()).decode()

Route = Callable[..., SampleResponse]


class SampleApi(ThreadingHTTPServer):
    """Serves inside a `with` block, at `url`. `orders` and `customers` hold what it stores."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.orders = routes.Collection(routes.orders(), routes.order_problem)
        self.customers = routes.Collection([], routes.customer_problem)
        self._routes = self._route_table()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def respond(self, method: str, request: Request) -> SampleResponse:
        for pattern, route in self._routes.items():
            if found := re.fullmatch(pattern, f"{method} {request.path.rstrip('/')}"):
                try:
                    with self._lock:
                        return route(request, *map(unquote, found.groups()))
                except (ValueError, TypeError, LookupError, AttributeError) as problem:
                    return error_response(400, f"The request can't be understood: {problem}")
        return error_response(404, "There is no such route.")

    def _orders(self, request: Request) -> SampleResponse:
        return routes.list_orders(request, self.orders.all())

    def _route_table(self) -> dict[str, Route]:
        order, customer = self.orders.records.get, self.customers.records.get
        table: dict[str, Route] = {
            "GET /orders": self._orders,
            "GET /orders/([^/]+)": lambda request, id: routes.one(order(id)),
            "GET /orders/([^/]+)/lines": lambda request, id: routes.one(order(id), "lines"),
            "GET /customers": lambda request: routes.linked(request, self.customers.all()),
            "GET /customers/([^/]+)": lambda request, id: routes.one(customer(id)),
            "GET /catalog.xml": routes.catalog,
            "GET /products.csv": routes.products_csv,
            "GET /events.jsonl": routes.events_jsonl,
            "GET /files/price-list": routes.price_list,
            "GET /products/by-link": routes.by_link_header,
            "GET /products/by-page": routes.by_page,
            "GET /products/by-offset": routes.by_offset,
            "GET /products/by-cursor": lambda request: routes.by_cursor(request, routes.products()),
            "GET /products/by-keyset": routes.by_keyset,
            "POST /products/search": routes.search,
            "GET /invoices": _require(routes.list_invoices, "Authorization", f"Bearer {SECRET}"),
            "GET /basic/orders": _require(self._orders, "Authorization", _BASIC),
            "GET /key/orders": _require(self._orders, "X-API-Key", SECRET),
            "GET /oauth/orders": _require(self._orders, "Authorization", f"Bearer {_ACCESS_TOKEN}"),
            "POST /oauth/token": _issue_token,
        }
        for name, collection in {"orders": self.orders, "customers": self.customers}.items():
            table[f"POST /{name}(?:/batch)?"] = collection.post
            table[f"PUT /{name}/([^/]+)"] = collection.put
            table[f"PATCH /{name}/([^/]+)"] = collection.patch
            table[f"DELETE /{name}/([^/]+)"] = collection.delete
        return table


def _require(route: Route, header: str, expected: str) -> Route:
    def check(request: Request) -> SampleResponse:
        if expected in (request.headers[header], request.params.get("api_key")):
            return route(request)
        challenge = {"WWW-Authenticate": expected.split()[0]} if header == "Authorization" else {}
        return SampleResponse(
            {"error": "The credentials are missing or wrong."}, 401, headers=challenge
        )

    return check


def _issue_token(request: Request) -> SampleResponse:
    form = dict(parse_qsl(request.body.decode()))
    posted = form.get("client_id"), form.get("client_secret")
    valid = {
        "client_credentials": request.headers["Authorization"] == _BASIC
        or posted == (USER, SECRET),
        "password": (form.get("username"), form.get("password")) == (USER, SECRET),
        "refresh_token": form.get("refresh_token") == SECRET,
    }
    if not valid.get(form.get("grant_type", "")):
        return error_response(400, "invalid_grant")
    return SampleResponse(
        {"access_token": _ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 3600}
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SampleApi

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def _respond(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        api, method = self.server, "GET" if self.command == "HEAD" else self.command
        request = Request(api.url, path, dict(parse_qsl(query)), self.headers, body)
        response = api.respond(method, request)
        payload = response.payload()
        self.send_response(response.status)
        usual = {"Content-Type": response.content_type, "Content-Length": str(len(payload))}
        for name, value in {**(usual if payload else {}), **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(payload)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _respond

    def log_message(self, format: str, *args: Any) -> None:
        """Requests aren't printed."""
