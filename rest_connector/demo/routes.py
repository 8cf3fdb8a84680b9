"""The sample API's routes that only read."""

import csv
import io
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from xml.sax.saxutils import escape

from rest_connector.demo import data
from rest_connector.demo.data import Record
from rest_connector.demo.exchange import Asked, Reply, refusal

PAGE_SIZE = 50


def _size(asked: Asked, name: str) -> int:
    return min(asked.number(name, PAGE_SIZE), PAGE_SIZE) or PAGE_SIZE


def _page(asked: Asked, records: Sequence[Record]) -> tuple[Sequence[Record], str | None]:
    """The numbered page that was asked for, and the URL of the next one."""
    page, size = max(asked.number("page", 1), 1), _size(asked, "per_page")
    following = asked.link(page=page + 1) if page * size < len(records) else None
    return records[(page - 1) * size : page * size], following


def linked(asked: Asked, records: Sequence[Record]) -> Reply:
    rows, following = _page(asked, records)
    return Reply({"total": len(records), "next": following, "data": rows})


def orders(asked: Asked, records: Sequence[Record]) -> Reply:
    if "status" in asked.params:
        records = [r for r in records if r["status"] == asked.params["status"]]
    if asked.params.get("updated_since"):
        since = datetime.fromisoformat(asked.params["updated_since"])
        since = since if since.tzinfo else since.replace(tzinfo=UTC)
        records = [r for r in records if datetime.fromisoformat(r["updated_at"]) >= since]
    return linked(asked, records)


def by_page(asked: Asked) -> Reply:
    return Reply({"total": len(data.products()), "items": _page(asked, data.products())[0]})


def by_offset(asked: Asked) -> Reply:
    rows = data.products()[asked.number("offset", 0) :][: _size(asked, "limit")]
    return Reply({"total": len(data.products()), "items": rows})


def by_keyset(asked: Asked) -> Reply:
    rest, size = data.products()[asked.number("after_id", 0) :], _size(asked, "limit")
    return Reply({"has_more": len(rest) > size, "items": rest[:size]})


def by_link_header(asked: Asked) -> Reply:
    rows, following = _page(asked, data.products())
    return Reply(rows, headers={"Link": f'<{following}>; rel="next"'} if following else {})


def by_cursor(asked: Asked, records: Sequence[Record]) -> Reply:
    rows, cursor = _from_cursor(records, asked.params.get("cursor"), _size(asked, "limit"))
    return Reply({"data": rows, "has_more": cursor is not None, "next_cursor": cursor})


def search(asked: Asked) -> Reply:
    query = asked.json()
    found = [p for p in data.products() if query.get("query", "").lower() in p["name"].lower()]
    size = min(int(query.get("limit", 20)), PAGE_SIZE)
    rows, cursor = _from_cursor(found, query.get("cursor"), size)
    return Reply({"results": rows, "has_more": cursor is not None, "next_cursor": cursor})


def _from_cursor(
    records: Sequence[Record], cursor: str | None, size: int
) -> tuple[Sequence[Record], str | None]:
    start = int(cursor.removeprefix("c_"), 16) if cursor else 0
    end = start + size
    return records[start:end], f"c_{end:06x}" if end < len(records) else None


def catalog(asked: Asked) -> Reply:
    rows, following = _page(asked, data.products())
    products = "".join(
        f'<product sku="{p["sku"]}"><name>{escape(p["name"])}</name>'
        f'<price currency="EUR">{p["price"]:.2f}</price><barcode>{p["barcode"]}</barcode></product>'
        for p in rows
    )
    link = f"<next>{escape(following)}</next>" if following else ""
    return Reply(f'<catalog season="spring">{products}{link}</catalog>', 200, "application/xml")


def products_csv(asked: Asked) -> Reply:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(data.products()[0]))
    writer.writeheader()
    writer.writerows(p | {"in_stock": json.dumps(p["in_stock"])} for p in data.products())
    return Reply(text.getvalue(), 200, "text/csv; charset=utf-8")


def events_jsonl(asked: Asked) -> Reply:
    return Reply("".join(f"{json.dumps(e)}\n" for e in data.events()), 200, "application/x-ndjson")


def price_list(asked: Asked) -> Reply:
    headers = {"ETag": '"v1"', "Content-Disposition": 'attachment; filename="price-list.csv"'}
    if asked.headers["If-None-Match"] == headers["ETag"]:
        return Reply(status=304, headers=headers)
    return Reply(products_csv(asked).body, 200, "text/csv; charset=utf-8", headers)


def one(record: Record | None, key: str | None = None) -> Reply:
    if record is None:
        return refusal(404, "There is no such record.")
    return Reply(record[key] if key else record)
