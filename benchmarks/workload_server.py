"""Serves the reference benchmark workloads on 127.0.0.1. Standard library only.

    python workload_server.py [PORT]        prints the port once it listens

    GET  /json?page=N&size=S&rows=R&ms=L    {"data": [...], "total": R, "next": URL or null}
    GET  /xml   (same parameters)           <orders><order id=..>...</order></orders>
    GET  /csv, /jsonl (same parameters)
    GET  /array (same parameters)           [...], the orders without an envelope
    GET  /sparse (same parameters)          as /json, with `id` and a key of its own in each record
    GET  /wide  (same parameters)           as /json, with 10 of 2,000 keys in each record
    GET  /long  (same parameters)           as /jsonl, with 10 KB of text in each record
    GET  /carts (same parameters)           as /json, with 1 to 3 `lines` in place of `tags`
    GET  /days?from=D&page=N&ms=L           as /json, with 3 pages of 100 for the date D
    POST /sink?ms=L&keep=1                  counts requests and body bytes, and may keep the bodies
    GET  /stats                             those counts and bodies, then resets them

`ms` delays each response, as a network would. Pages start at 1. A page is rendered once
and kept, so warm the server with one untimed run.
"""

import asyncio
import functools
import json
import sys
from urllib.parse import parse_qsl, urlsplit

CITIES = ["Zürich", "Oslo", "São Paulo", "Kraków", "Austin", "Москва", "Lyon"]
STATUSES = ["new", "paid", "shipped", "refunded"]
TYPES = {
    "json": "application/json",
    "array": "application/json",
    "sparse": "application/json",
    "wide": "application/json",
    "carts": "application/json",
    "jsonl": "application/x-ndjson",
    "long": "application/x-ndjson",
    "xml": "application/xml",
    "csv": "text/csv; charset=utf-8",
}
stats = {"requests": 0, "bytes": 0}
kept: list[bytes] = []


def order(i: int) -> dict:
    return {
        "id": i,
        "number": f"ORD-{i:08d}",
        "status": STATUSES[i % 4],
        "total": i * 37 % 100_000 / 100,
        "paid": i % 3 != 0,
        "coupon": None if i % 5 else i % 977,
        "created": f"2026-{i % 12 + 1:02d}-{i % 28 + 1:02d}T{i % 24:02d}:15:00Z",
        "customer": {
            "id": i * 7 % 50_021,
            "name": f"Customer {i * 7 % 50_021}",
            "address": {"city": CITIES[i % 7], "zip": f"{i * 13 % 100_000:05d}"},
        },
        "tags": [STATUSES[j] for j in range(i % 3)],
    }


def wide(i: int) -> dict:
    return {"id": i} | {f"field_{(i * 7 + j * 199) % 2000}": i + j for j in range(10)}


def sparse(i: int) -> dict:
    return {"id": i, f"k{i}": i}


def long(i: int) -> dict:
    return {"id": i, "text": f"Note {i:04} " * 1000}


def cart(i: int) -> dict:
    lines = [{"sku": f"SKU-{(i + j) % 500}", "quantity": j + 1} for j in range(i % 3 + 1)]
    return {name: value for name, value in order(i).items() if name != "tags"} | {"lines": lines}


def as_xml(o: dict) -> str:
    c, a = o["customer"], o["customer"]["address"]
    coupon = "" if o["coupon"] is None else f"<coupon>{o['coupon']}</coupon>"
    return (
        f'<order id="{o["id"]}" status="{o["status"]}"><number>{o["number"]}</number>'
        f"<total>{o['total']}</total><paid>{str(o['paid']).lower()}</paid>{coupon}"
        f'<created>{o["created"]}</created><customer id="{c["id"]}"><name>{c["name"]}</name>'
        f"<address><city>{a['city']}</city><zip>{a['zip']}</zip></address></customer></order>"
    )


def as_csv(o: dict) -> str:
    c, a = o["customer"], o["customer"]["address"]
    coupon = "" if o["coupon"] is None else o["coupon"]
    return (
        f"{o['id']},{o['number']},{o['status']},{o['total']},{str(o['paid']).lower()},"
        f"{coupon},{o['created']},{c['name']},{a['city']},{a['zip']}\n"
    )


@functools.cache
def render(kind: str, page: int, size: int, rows: int, ms: int) -> bytes:
    ids = range((page - 1) * size + 1, min(page * size, rows) + 1)
    orders = map(
        {"wide": wide, "sparse": sparse, "carts": cart, "long": long}.get(kind, order), ids
    )
    if kind == "array":
        return f"[{', '.join(json.dumps(o, ensure_ascii=False) for o in orders)}]".encode()
    if kind in ("json", "wide", "sparse", "carts"):
        more = f"/{kind}?page={page + 1}&size={size}&rows={rows}&ms={ms}"
        body = {"data": list(orders), "total": rows, "next": more if page * size < rows else None}
        return json.dumps(body, ensure_ascii=False).encode()
    if kind in ("jsonl", "long"):
        return "".join(json.dumps(o, ensure_ascii=False) + "\n" for o in orders).encode()
    if kind == "xml":
        return f"<orders>{''.join(map(as_xml, orders))}</orders>".encode()
    header = "id,number,status,total,paid,coupon,created,name,city,zip\n"
    return (header + "".join(map(as_csv, orders))).encode()


@functools.cache
def render_day(day: int, page: int, ms: int) -> bytes:
    """`day` is a date, as 20260131."""
    first = (day * 3 + page) * 100
    more = f"/days?from={day}&page={page + 1}&ms={ms}" if page < 3 else None
    return json.dumps({"data": list(map(order, range(first, first + 100))), "next": more}).encode()


def respond(kind: str, query: dict[str, int], sent: bytes) -> tuple[str, str, bytes]:
    if kind == "days":
        return "200 OK", TYPES["json"], render_day(query["from"], query.get("page", 1), query["ms"])
    if kind in TYPES:
        shape = max(query.get("page", 1), 1), query.get("size", 1000), query.get("rows", 1000)
        return "200 OK", TYPES[kind], render(kind, *shape, query.get("ms", 0))
    if kind == "sink":
        stats["requests"] += 1
        stats["bytes"] += len(sent)
        if query.get("keep"):
            kept.append(sent)
        return "201 Created", TYPES["json"], b'{"ok": true}'
    if kind == "stats":
        body = json.dumps(stats | {"bodies": [body.decode() for body in kept]}).encode()
        kept.clear()
        stats.update(requests=0, bytes=0)
        return "200 OK", TYPES["json"], body
    return "404 Not Found", "text/plain", b"no such workload"


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
            headers = {k.lower(): v for k, _, v in (line.partition(":") for line in lines)}
            sent = await reader.readexactly(int(headers.get("content-length", 0)))
            url = urlsplit(first.split()[1])
            query = {k: int(v) for k, v in parse_qsl(url.query) if v.isdigit()}
            status, content_type, body = respond(url.path.strip("/"), query, sent)
            await asyncio.sleep(query.get("ms", 0) / 1000)
            head = f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", port)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 0))
