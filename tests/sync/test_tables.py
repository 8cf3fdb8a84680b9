"""Awkward names, and tables that the user made or built on."""

import datetime

import pytest

from rest_connector import ConfigError
from rest_connector.sync import status
from tests.sync.targets import exact, ids, like

LONG = "ü" * 40
NAMES = [
    "a.b", "@id", 'say "hi"', "it's", "x); DROP TABLE items; --", "%s", "$1", "?", "select", "",
    "nul\0", "Name", "name", "NAME", f"{LONG}1", f"{LONG}2", "xmin", "rowid", "place", "c0", " ",
]  # fmt: skip


def test_awkward_names_stay_distinct_and_keep_their_columns(api, target):
    api.sync([{"id": 1} | {name: f"{name!r} 1" for name in NAMES}], primary_key=["id", "@id"])
    second = {name: f"{name!r} 2" for name in reversed(NAMES) if name != "Name"}
    api.sync([second | {"id": 2}], primary_key=["id", "@id"])
    table, renamed = target.table(), status(target.url, "items")["renamed"]
    assert len(table) == len(NAMES) + 1
    for name in NAMES:
        later = None if name == "Name" else f"{name!r} 2"
        assert table[renamed.get(name, name)] == [f"{name!r} 1", later]
    assert target.is_dlt or renamed.keys().isdisjoint(NAMES[:9])


def test_an_awkward_table_name(api, target):
    for _ in range(2):
        api.sync(ids(1, 2, v=1), table='my "best" $1 %s', primary_key="id")
    assert target.column("id", '"my ""best"" $1 %s"') == [1, 2]


def test_names_that_differ_in_the_case_of_an_accented_letter_are_two(api, target):
    how = {"primary_key": "id", "incremental_field": "id", "incremental_param": "since"}
    api.sync(ids(1, 1), table="Été", **how)
    api.sync([{"id": 2, "é": 1, "É": 2}], table="été", **how)
    api.sync([{"id": 3, "É": "007"}], table="été", **how)
    assert target.table('"Été"') == {"id": [1]}
    assert target.table('"été"') == {"id": [2, 3], "é": [1, None], "É": ["2", "007"]}
    assert status(target.url, "Été")["mark"] == "1"


def test_a_schema_is_made_where_the_database_has_schemas(api, target):
    api.sync(ids(1, 1))
    api.sync(ids(2, 2), table="store.items", primary_key="id")
    name = '"store.items"' if target.engine == "sqlite" else "store.items"
    assert target.column("id", f"store.{name}" if target.engine == "duckdb" else name) == [2]
    assert target.column("id") == [1]


def test_replace_and_widening_keep_views_and_indexes(api, target):
    api.sync(ids(1, 2, v=1, name="a"))
    target.execute(
        "CREATE VIEW named AS SELECT id, name FROM items", "CREATE UNIQUE INDEX one ON items (id)"
    )
    api.sync(ids(2, 3, v=1, name="b"))
    api.sync(ids(3, 4, v=1.5, name="c", more=True))
    api.sync(ids(4, 5, v="x", name="d"), primary_key="id")
    assert target.table("named") == {"id": [3, 4, 5], "name": ["c", "d", "d"]}
    with pytest.raises(ConfigError, match="refused"):
        api.sync(ids(5, 6, v="y"), mode="append")
    assert target.column("v") == ["1.5", "x", "x"]


def test_a_view_of_a_column_that_widens_goes_on_working(api, target):
    api.sync(ids(1, 1, v=1, later=None), primary_key="id")
    target.execute(
        "CREATE VIEW everything AS SELECT * FROM items",
        "CREATE VIEW doubled AS SELECT id, v * 2 AS twice, later FROM everything",
    )
    api.sync(ids(2, 2, v=1.25, later=7), primary_key="id")
    assert target.table("doubled") == {"id": [1, 2], "twice": [2, 2.5], "later": [None, 7]}


def test_a_table_that_the_user_made(api, target):
    target.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, price DECIMAL(8,2), label VARCHAR(5), "
        "seen TIMESTAMP, mine TEXT DEFAULT 'new')",
        "INSERT INTO items (id, mine) VALUES (1, 'kept')",
    )
    rows = ids(1, 2, price=12.5, Label="007", seen="2031-03-09T08:00:00", extra=3)
    assert api.sync(rows, primary_key="id").updated == 1
    table, moment = target.table(), datetime.datetime(2031, 3, 9, 8)
    assert exact(table.pop("price")) == [12.5, 12.5]
    assert [like(value, moment) for value in table.pop("seen")] == [moment] * 2
    assert table == {"id": [1, 2], "label": ["007"] * 2, "mine": ["kept", "new"], "extra": [3, 3]}


@pytest.mark.parametrize(
    ("declared", "good", "bad", "engines"),
    [
        ("INTEGER", "7", '"007"', "sqlite duckdb postgresql"),
        ("INTEGER", "7", "7.5", "sqlite duckdb postgresql"),
        ("INTEGER", "7", "3000000000", "duckdb postgresql"),
        ("DOUBLE PRECISION", "7", "9007199254740993", "sqlite duckdb postgresql"),
        ("REAL", "0.5", "0.123456789012", "duckdb postgresql"),
        ("DECIMAL(8,2)", "7.5", "1234567890123456789.01", "sqlite duckdb postgresql"),
        ("DECIMAL(8,2)", "7.5", "0.125", "duckdb postgresql"),
        ("DATE", '"2031-03-09"', '"007"', "sqlite duckdb postgresql"),
        ("DATE", '"2031-03-09"', '"2031-03-09T08:00:00"', "duckdb postgresql"),
        ("TIMESTAMPTZ", '"2031-03-09T08:00:00Z"', '"2031-03-09T08:00:00"', "duckdb postgresql"),
        ("UUID", '"00000000-0000-4000-8000-000000000000"', '"x"', "duckdb postgresql"),
        ("VARCHAR(3)", '"abc"', '"abc "', "postgresql"),
        ("JSONB", '["a"]', '["\\u0000"]', "postgresql"),
    ],
)
def test_the_users_column_alters_no_value(api, target, declared, good, bad, engines):
    if (target.engine, declared) == ("duckdb", "JSONB"):
        declared = "JSON"
    target.execute(f"CREATE TABLE items (id INTEGER, v {declared})")
    rows = [f'{{"id": {number}, "v": {good}}}' for number in range(4)]
    api.sync(rows)
    before = target.table()
    assert None not in before["v"]
    if target.engine in engines:
        with pytest.raises(ConfigError, match=r"Column v has .* in row 4, .*can't hold"):
            api.sync([*rows[:3], f'{{"id": 3, "v": {bad}}}', rows[0]])
        assert target.table() == before


def test_a_dropped_table_is_read_again_in_full(api, target):
    how = {"primary_key": "id", "incremental_field": "id", "incremental_param": "since"}
    api.sync(ids(1, 2), **how)
    target.drop("items")
    api.sync(**how)
    assert api.server.calls[0].params == {}
    assert target.column("id") == [1, 2]
