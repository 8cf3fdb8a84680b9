"""An API whose rows need every argument of a read, for the tests of the front ends."""

from datetime import UTC, date, datetime

ORDERS = [
    {
        "orderId": n,
        "placedOn": f"2025-03-{n:02}",
        "paid_ms": 1_740_787_200_000 + n * 1000,
        "buyer": {"firstName": f"B{n}", "email": f"b{n}@example.com"},
        "extras": [{"name": "wrap", "value": n * 10}],
        "note": "unwanted",
    }
    for n in range(1, 7)
]
QUERY = {"from": "{{mark:%Y-%m-%d}}", "to": "{{until:%Y-%m-%d}}"}
ARGUMENTS = {
    "pivot": ["extras"],
    "dtypes": {"*_ms": "datetime:ms"},
    "parse_dates": True,
    "select": ["orderId", "p*", "buyer", "extras"],
    "exclude": ["*.email"],
    "rename": {"orderId": "id"},
    "column_names": "snake",
    "start": "2025-03-02",
    "until": "2025-03-06",
    "window": "2d",
}
# What a read with ARGUMENTS asks for, and gives.
WINDOWS = {("2025-03-02", "2025-03-04"), ("2025-03-04", "2025-03-06")}
ROWS = [
    {
        "id": n,
        "placed_on": date(2025, 3, n),
        "paid_ms": datetime(2025, 3, 1, 0, 0, n, tzinfo=UTC),
        "buyer__first_name": f"B{n}",
        "extras__wrap": n * 10,
    }
    for n in range(2, 6)
]


def orders(call):
    return [row for row in ORDERS if call.params["from"] <= row["placedOn"] < call.params["to"]]


def windows_asked(server):
    return {(call.params["from"], call.params["to"]) for call in server.calls}
