"""The sample API's records, the same on every run, and the routes that serve them."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import urlencode
from xml.sax.saxutils import escape

SampleRecord = dict[str, Any]

_CUSTOMERS = [
    ("Harbour Foods", "Lisbon", "01100"),
    ("Nordlys Verft", "Tromsø", "09008"),
    ("Alpine Tools", "Zürich", "08001"),
    ("Kiln & Clay", "Kraków", "31042"),
    ("Delta Freight", "Boston", "02108"),
    ("Café Aurora", "Montréal", "00418"),
    ("Pampa Seeds", "Rosario", "02000"),
]
_PRODUCTS = [("Anvil", 12_950), ("Bolt", 35), ("Crate", 1_820), ("Drill", 8_999), ("Easel", 4_405)]
_START = datetime(2025, 1, 1, tzinfo=UTC)
PAGE_SIZE = 50


def _timestamp(hours: int) -> str:
    return f"{_START + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def orders() -> list[SampleRecord]:
    return [_order(number) for number in range(1, 251)]


def _order(number: int) -> SampleRecord:
    name, city, zip_code = _CUSTOMERS[number % len(_CUSTOMERS)]
    items = [((number + n) % len(_PRODUCTS), 1 + (number + n) % 4) for n in range(1 + number % 3)]
    return {
        "id": number,
        "status": ("open", "paid", "shipped")[number * 5 % 7 % 3],
        "total": sum(_PRODUCTS[item][1] * quantity for item, quantity in items) / 100,
        "customer": {"name": name, "city": city, "zip": zip_code},
        "updated_at": _timestamp(number),
        "lines": [{"sku": f"P-{item + 1:03}", "quantity": quantity} for item, quantity in items],
    }


def products() -> list[SampleRecord]:
    return [
        {
            "id": number,
            "sku": f"P-{number:03}",
            "name": f"{_PRODUCTS[(number - 1) % 5][0]} {(number + 4) // 5}",
            "price": (_PRODUCTS[(number - 1) % 5][1] + (number - 1) // 5 * 10) / 100,
            "barcode": f"{number * 7919:08}",
            "in_stock": number % 4 != 0,
        }
        for number in range(1, 121)
    ]


def invoices() -> list[SampleRecord]:
    return [
        {"id": f"in_{order['id']:04}", "order": order["id"], "amount": order["total"]}
        for order in orders()[:130]
    ]


def events() -> list[SampleRecord]:
    kinds = ("created", "packed", "sent")
    return [{"id": n, "kind": kinds[n % 3], "at": _timestamp(n)} for n in range(1, 61)]


class Request(NamedTuple):
    origin: str
    path: str
    params: Mapping[str, str]
    headers: Message
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body or b"{}")

    def number(self, name: str, default: int) -> int:
        number = int(self.params.get(name, default))
        if number < 0:
            raise ValueError(f"{name} must not be negative")
        return number

    def link(self, **changes: object) -> str:
        return f"{self.origin}{self.path}?{urlencode({**self.params, **changes})}"


class SampleResponse(NamedTuple):
    """`body` is bytes, text, or data to send as JSON."""

    body: Any = b""
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = {}

    def payload(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        text = self.body if isinstance(self.body, str) else json.dumps(self.body)
        return text.encode()


def error_response(status: int, reason: str) -> SampleResponse:
    return SampleResponse({"error": reason}, status)


def _page_size(request: Request, name: str) -> int:
    return min(request.number(name, PAGE_SIZE), PAGE_SIZE) or PAGE_SIZE


def _page(
    request: Request, records: Sequence[SampleRecord]
) -> tuple[Sequence[SampleRecord], str | None]:
    """The numbered page that was asked for, and the URL of the next one."""
    page, size = max(request.number("page", 1), 1), _page_size(request, "per_page")
    next_url = request.link(page=page + 1) if page * size < len(records) else None
    return records[(page - 1) * size : page * size], next_url


def linked(request: Request, records: Sequence[SampleRecord]) -> SampleResponse:
    rows, next_url = _page(request, records)
    return SampleResponse({"total": len(records), "next": next_url, "data": rows})


def list_orders(request: Request, records: Sequence[SampleRecord]) -> SampleResponse:
    if "status" in request.params:
        records = [r for r in records if r["status"] == request.params["status"]]
    if request.params.get("updated_since"):
        since = datetime.fromisoformat(request.params["updated_since"])
        since = since if since.tzinfo else since.replace(tzinfo=UTC)
        records = [r for r in records if datetime.fromisoformat(r["updated_at"]) >= since]
    return linked(request, records)


def by_page(request: Request) -> SampleResponse:
    return SampleResponse({"total": len(products()), "items": _page(request, products())[0]})


def by_offset(request: Request) -> SampleResponse:
    rows = products()[request.number("offset", 0) :][: _page_size(request, "limit")]
    return SampleResponse({"total": len(products()), "items": rows})


def by_keyset(request: Request) -> SampleResponse:
    rest, size = products()[request.number("after_id", 0) :], _page_size(request, "limit")
    return SampleResponse({"has_more": len(rest) > size, "items": rest[:size]})


def by_link_header(request: Request) -> SampleResponse:
    rows, next_url = _page(request, products())
    return SampleResponse(rows, headers={"Link": f'<{next_url}>; rel="next"'} if next_url else {})


def by_cursor(request: Request, records: Sequence[SampleRecord]) -> SampleResponse:
    rows, cursor = _from_cursor(records, request.params.get("cursor"), _page_size(request, "limit"))
    return SampleResponse({"data": rows, "has_more": cursor is not None, "next_cursor": cursor})


def list_invoices(request: Request) -> SampleResponse:
    return by_cursor(request, invoices())


def search(request: Request) -> SampleResponse:
    query = request.json()
    found = [p for p in products() if query.get("query", "").lower() in p["name"].lower()]
    size = min(int(query.get("limit", 20)), PAGE_SIZE)
    rows, cursor = _from_cursor(found, query.get("cursor"), size)
    return SampleResponse({"results": rows, "has_more": cursor is not None, "next_cursor": cursor})


def _from_cursor(
    records: Sequence[SampleRecord], cursor: str | None, size: int
) -> tuple[Sequence[SampleRecord], str | None]:
    start = int(cursor.removeprefix("c_"), 16) if cursor else 0
    end = start + size
    return records[start:end], f"c_{end:06x}" if end < len(records) else None


def catalog(request: Request) -> SampleResponse:
    rows, next_url = _page(request, products())
    elements = "".join(
        f'<product sku="{p["sku"]}"><name>{escape(p["name"])}</name>'
        f'<price currency="EUR">{p["price"]:.2f}</price><barcode>{p["barcode"]}</barcode></product>'
        for p in rows
    )
    link = f"<next>{escape(next_url)}</next>" if next_url else ""
    return SampleResponse(
        f'<catalog season="spring">{elements}{link}</catalog>', 200, "application/xml"
    )


def products_csv(request: Request) -> SampleResponse:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(products()[0]))
    writer.writeheader()
    writer.writerows(p | {"in_stock": json.dumps(p["in_stock"])} for p in products())
    return SampleResponse(text.getvalue(), 200, "text/csv; charset=utf-8")


def events_jsonl(request: Request) -> SampleResponse:
    lines = "".join(f"{json.dumps(event)}\n" for event in events())
    return SampleResponse(lines, 200, "application/x-ndjson")


def price_list(request: Request) -> SampleResponse:
    headers = {"ETag": '"v1"', "Content-Disposition": 'attachment; filename="price-list.csv"'}
    if request.headers["If-None-Match"] == headers["ETag"]:
        return SampleResponse(status=304, headers=headers)
    return SampleResponse(products_csv(request).body, 200, "text/csv; charset=utf-8", headers)


def one(record: SampleRecord | None, key: str | None = None) -> SampleResponse:
    if record is None:
        return error_response(404, "There is no such record.")
    return SampleResponse(record[key] if key else record)


class Collection:
    """Records by id. `problem` says why a record can't be stored, or gives None."""

    def __init__(
        self, records: Iterable[SampleRecord], problem: Callable[[SampleRecord], str | None]
    ) -> None:
        self.records = {str(record["id"]): record for record in records}
        self._problem = problem
        self._last_id = len(self.records)
        self._responses_by_key: dict[str, SampleResponse] = {}

    def all(self) -> list[SampleRecord]:
        return list(self.records.values())

    def post(self, request: Request) -> SampleResponse:
        key = request.headers["Idempotency-Key"]
        if key in self._responses_by_key:
            return self._responses_by_key[key]
        body = request.json()
        if request.path.endswith("/batch") and isinstance(body, dict):
            body = next((value for value in body.values() if isinstance(value, list)), [])
        if isinstance(body, list):
            response = SampleResponse({"results": [self._store(None, row).body for row in body]})
        else:
            response = self._store(None, body)
        if key:
            self._responses_by_key[key] = response
        return response

    def put(self, request: Request, id: str) -> SampleResponse:
        return self._store(id, request.json())

    def patch(self, request: Request, id: str) -> SampleResponse:
        if id not in self.records:
            return error_response(404, "There is no such record.")
        return self._store(id, self.records[id] | request.json())

    def delete(self, request: Request, id: str) -> SampleResponse:
        if self.records.pop(id, None) is None:
            return error_response(404, "There is no such record.")
        return SampleResponse(status=204)

    def _store(self, id: str | None, row: Any) -> SampleResponse:
        problem = self._problem(row) if isinstance(row, dict) else "A row must be an object."
        if problem:
            return error_response(422, problem)
        id = id or str(self._last_id + 1)
        status = 200 if id in self.records else 201
        stamp = {"updated_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        own_id = {"id": int(id) if id.isdecimal() else id}
        if id.isdecimal():
            self._last_id = max(self._last_id, int(id))
        self.records[id] = own_id | row | own_id | stamp
        return SampleResponse(self.records[id], status)


def order_problem(order: SampleRecord) -> str | None:
    total = order.get("total") or 0
    return None if isinstance(total, int | float) and total >= 0 else "total must be 0 or more."


def customer_problem(customer: SampleRecord) -> str | None:
    return None if customer.get("name") else "name is required."
