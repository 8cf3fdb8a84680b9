"""fixtures/sync-v1.* hold a table, a watermark and a run that stopped halfway, in format 1."""

import gzip
from pathlib import Path

from rest_connector import Connection
from tests.sync.targets import exact

FIXTURES = Path(__file__).parents[2] / "fixtures"
LONG = "n" * 70
ROWS = [
    f'{{"id": {n}, "at": "2024-05-0{n}T08:00:00+02:00", "price": 99999999999999.9{n}, '
    f'"Tags": [{n}], "tags": "t{n}", "{LONG}": {n}, "later": {n if n > 5 else "null"}}}'
    for n in range(1, 9)
]


def sync(api, target):
    # The URL is part of what is stored, so it stays the same, with the server as its proxy.
    connection = Connection(
        base_url="http://shop.example/items", proxy=api.server.url, max_retries=0
    )
    return connection.sync(
        target.url,
        table="items",
        primary_key="id",
        incremental_field="at",
        incremental_param="since",
    )


def test_format_1_goes_on_where_it_stopped(api, target):
    if target.engine == "postgresql":
        target.execute((FIXTURES / "sync-v1.postgresql.sql").read_text())
    else:
        packed = (FIXTURES / f"sync-v1.{target.engine}.gz").read_bytes()
        Path(target.path).write_bytes(gzip.decompress(packed))
    api.rows = ROWS[1:]
    result = sync(api, target)
    since = "2024-05-02T08:00:00+02:00"
    assert [call.params for call in api.server.calls] == [
        {"page": "3", "since": since},
        {"page": "4", "since": since},
    ]
    assert (result.read, result.inserted, result.updated) == (7, 6, 1)
    numbers, _, prices, _, tags, long, later = target.table().values()
    assert numbers == long == list(range(1, 9))
    assert exact(prices) == exact(f"99999999999999.9{n}" for n in numbers)
    assert tags == [f"t{n}" for n in numbers]
    assert later == [None] * 5 + [6, 7, 8]
