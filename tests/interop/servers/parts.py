"""The rows that the servers hold, with the values that readers tend to spoil."""

_NAMES = ["bolt, hex", 'pipe 3/4"', "two\nlines", "NA", "Zürich 東京 🚚", "=1+1", "a<b&c"]

COUNT = 2_537

PARTS = [
    {
        "id": n,
        "name": f"{_NAMES[n % len(_NAMES)]}",
        "code": f"{n:06}",
        "serial": None if n % 11 == 0 else 9_007_199_254_740_993 + 2 * n,
        "weight": n / 7 if n % 5 else None,
    }
    for n in range(1, COUNT + 1)
]
SHELVES = [{"id": n, "name": f"shelf {n}"} for n in range(1, 5)]
TOKEN = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"


def as_columns(rows=PARTS):
    return {name: [row[name] for row in rows] for name in rows[0]}
