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

Behind a sign-in. Each secret is SECRET, "demo-secret"; the user and client id are "demo".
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

from rest_connector.demo import data, routes as reads, writes
from rest_connector.demo.exchange import Asked, Reply, refusal

USER = "demo"
SECRET = "demo-secret"
_ACCESS_TOKEN = "demo-access-token"
_BASIC = "Basic " + base64.b64encode(f"{USER}:{SECRET}".encode()).decode()

Route = Callable[..., Reply]


class SampleApi:
    """Serves inside a `with` block, at `url`. `orders` and `customers` hold what it stores."""

    url: str

    def __init__(self) -> None:
        self.orders = writes.Collection(data.orders(), writes.order_problem)
        self.customers = writes.Collection([], writes.customer_problem)
        self._routes = self._reading() | self._signed_in() | self._writing()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method: str, asked: Asked) -> Reply:
        for pattern, route in self._routes.items():
            if found := re.fullmatch(pattern, f"{method} {asked.path.rstrip('/')}"):
                try:
                    with self._lock:
                        return route(asked, *map(unquote, found.groups()))
                except (ValueError, TypeError, LookupError, AttributeError) as problem:
                    return refusal(400, f"The request can't be understood: {problem}")
        return refusal(404, "There is no such route.")

    def _orders(self, asked: Asked) -> Reply:
        return reads.orders(asked, self.orders.all())

    def _reading(self) -> dict[str, Route]:
        order, customer = self.orders.records.get, self.customers.records.get
        return {
            "GET /orders": self._orders,
            "GET /orders/([^/]+)": lambda asked, id: reads.one(order(id)),
            "GET /orders/([^/]+)/lines": lambda asked, id: reads.one(order(id), "lines"),
            "GET /customers": lambda asked: reads.linked(asked, self.customers.all()),
            "GET /customers/([^/]+)": lambda asked, id: reads.one(customer(id)),
            "GET /catalog.xml": reads.catalog,
            "GET /products.csv": reads.products_csv,
            "GET /events.jsonl": reads.events_jsonl,
            "GET /files/price-list": reads.price_list,
            "GET /products/by-link": reads.by_link_header,
            "GET /products/by-page": reads.by_page,
            "GET /products/by-offset": reads.by_offset,
            "GET /products/by-cursor": lambda asked: reads.by_cursor(asked, data.products()),
            "GET /products/by-keyset": reads.by_keyset,
            "POST /products/search": reads.search,
        }

    def _signed_in(self) -> dict[str, Route]:
        def invoices(asked: Asked) -> Reply:
            return reads.by_cursor(asked, data.invoices())

        return {
            "GET /invoices": _guarded(invoices, "Authorization", f"Bearer {SECRET}"),
            "GET /basic/orders": _guarded(self._orders, "Authorization", _BASIC),
            "GET /key/orders": _guarded(self._orders, "X-API-Key", SECRET),
            "GET /oauth/orders": _guarded(self._orders, "Authorization", f"Bearer {_ACCESS_TOKEN}"),
            "POST /oauth/token": _token,
        }

    def _writing(self) -> dict[str, Route]:
        routes: dict[str, Route] = {}
        for name, collection in {"orders": self.orders, "customers": self.customers}.items():
            routes[f"POST /{name}(?:/batch)?"] = collection.post
            routes[f"PUT /{name}/([^/]+)"] = collection.put
            routes[f"PATCH /{name}/([^/]+)"] = collection.patch
            routes[f"DELETE /{name}/([^/]+)"] = collection.delete
        return routes


def _guarded(route: Route, header: str, expected: str) -> Route:
    def check(asked: Asked) -> Reply:
        if expected in (asked.headers[header], asked.params.get("api_key")):
            return route(asked)
        challenge = {"WWW-Authenticate": expected.split()[0]} if header == "Authorization" else {}
        return Reply({"error": "The credentials are missing or wrong."}, 401, headers=challenge)

    return check


def _token(asked: Asked) -> Reply:
    form = dict(parse_qsl(asked.body.decode()))
    posted = form.get("client_id"), form.get("client_secret")
    proofs = {
        "client_credentials": asked.headers["Authorization"] == _BASIC or posted == (USER, SECRET),
        "password": (form.get("username"), form.get("password")) == (USER, SECRET),
        "refresh_token": form.get("refresh_token") == SECRET,
    }
    if not proofs.get(form.get("grant_type", "")):
        return refusal(400, "invalid_grant")
    return Reply({"access_token": _ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 3600})


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, api: SampleApi) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = api


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def _respond(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        asked = Asked(self.server.api.url, path, dict(parse_qsl(query)), self.headers, body)
        reply = self.server.api.answer("GET" if self.command == "HEAD" else self.command, asked)
        payload = reply.payload()
        self.send_response(reply.status)
        usual = {"Content-Type": reply.content_type, "Content-Length": str(len(payload))}
        for name, value in {**(usual if payload else {}), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(payload)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _respond

    def log_message(self, format: str, *args: Any) -> None:
        """Requests aren't printed."""
