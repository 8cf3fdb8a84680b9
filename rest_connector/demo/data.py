"""The sample API's records: the same on every run."""

import datetime
from typing import Any

Record = dict[str, Any]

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
_START = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)


def _timestamp(hours: int) -> str:
    return f"{_START + datetime.timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def orders() -> list[Record]:
    return [_order(number) for number in range(1, 251)]


def _order(number: int) -> Record:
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


def products() -> list[Record]:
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


def invoices() -> list[Record]:
    return [
        {"id": f"in_{order['id']:04}", "order": order["id"], "amount": order["total"]}
        for order in orders()[:130]
    ]


def events() -> list[Record]:
    kinds = ("created", "packed", "sent")
    return [{"id": n, "kind": kinds[n % 3], "at": _timestamp(n)} for n in range(1, 61)]
