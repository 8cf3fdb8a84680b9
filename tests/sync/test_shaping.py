"""Shaped rows in a table, over several runs."""

import datetime
from pathlib import Path

import pytest

from rest_connector import ConfigError, RequestError
from tests.loopback import Reply
from tests.sync.targets import like, on_one_target


def stored_bytes(target):
    return b"".join(file.read_bytes() for file in Path(target.path).parent.iterdir())


@on_one_target
@pytest.mark.parametrize("cursor", ["id", "mail"])
def test_excluded_values_are_not_staged(serve, target, cursor):
    rows = [{"id": n, "mail": f"p{n}@private", "kin": [{"mail": "k@private"}]} for n in range(6)]
    is_down = True

    def script(call):
        keys = [str(row[cursor]) for row in rows]
        start = keys.index(call.params["after"]) + 1 if "after" in call.params else 0
        if start == 4 and is_down:
            return Reply({"error": "Can't show p4@private"}, status=403)
        page = rows[start : start + 2]
        return {"rows": page, "next": page[-1][cursor] if start < 4 else None}

    paging = {"pagination": "cursor", "cursor_path": "next", "cursor_param": "after"}
    connection = serve(script).connection(**paging)
    with pytest.raises(RequestError):
        connection.sync(target.url, table="items", exclude="*mail")
    assert b"private" not in stored_bytes(target)
    is_down = False
    result = connection.sync(target.url, table="items", exclude="*mail")
    assert result.resumed == (cursor == "id")
    assert target.column("id") == list(range(6)) and b"private" not in stored_bytes(target)


def test_final_names_are_stable(serve, target):
    api = serve([{"shipId": 1, "callSign": "A", "seenAt": 5, "homePort": {"name": "Oban"}}])
    how = {"table": "items", "column_names": "snake", "rename": {"seenAt": "seen"}}
    how |= {"primary_key": "ship_id", "incremental_field": "seen", "incremental_param": "since"}
    api.connection().sync(target.url, **how)
    api.script = [{"shipId": 2, "call_sign": "B", "seenAt": 6, "homePort": None}]
    assert api.connection().sync(target.url, **how).mark == "6"
    assert api.calls[-1].params["since"] == "5"
    assert target.table() == {
        "ship_id": [1, 2],
        "call_sign": ["A", None],
        "seen": [5, 6],
        "home_port__name": ["Oban", None],
        "call_sign_2": [None, "B"],
    }


def test_a_renamed_key_keeps_its_spelling(serve, target):
    connection = serve(Reply('[{"v": 1.1}, {"v": 1.10}]')).connection()
    connection.sync(target.url, table="items", rename={"v": "version"}, primary_key="version")
    assert target.table() == {"version": ["1.1", "1.10"]}


@on_one_target
def test_select_may_name_a_column_that_only_the_table_has(serve, target):
    api = serve([{"id": 1, "lastPort": "Oban", "x": 0}])
    how = {"table": "items", "primary_key": "id", "column_names": "snake"}
    api.connection().sync(target.url, select=["id", "lastPort"], **how)
    api.script = [{"id": 2}]
    api.connection().sync(target.url, select=["id", "lastPort"], **how)
    assert target.table() == {"id": [1, 2], "last_port": ["Oban", None]}
    with pytest.raises(ConfigError, match="select names flag"):
        api.connection().sync(target.url, select=["id", "flag"], **how)


@on_one_target
def test_a_small_run_pivots_as_the_first_did(serve, target):
    def row(n):
        return {"id": n, "p": [{"a": f"wood {n}", "q": "hull"}]}

    api = serve(None)
    for api.script in ([row(1), row(2)], [row(3)]):
        api.connection().sync(target.url, table="items", primary_key="id", pivot="p")
    assert target.table() == {"id": [1, 2, 3], "p.hull": ["wood 1", "wood 2", "wood 3"]}


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("datetime:ms", [999999999000, 1700000000000]),
        ("date:%d.%m.%Y", ["30.01.2020", "02.03.2020"]),
    ],
)
def test_the_watermark_is_sent_as_the_server_wrote_it(serve, target, dtype, values):
    api = serve([{"id": n, "at": value} for n, value in enumerate(values)])
    how = {"primary_key": "id", "incremental_field": "at", "incremental_param": "since"}
    for _ in range(2):
        api.connection().sync(target.url, table="items", dtypes={"a?": dtype}, **how)
    assert api.calls[-1].params["since"] == str(values[1])


def test_parse_dates(serve, target):
    connection = serve([{"id": 1, "built": "2031-03-09"}]).connection()
    connection.sync(target.url, table="items", parse_dates=True)
    day = datetime.date(2031, 3, 9)
    assert like(target.column("built")[0], day) == day


@on_one_target
def test_another_transform_does_not_resume(serve, target):
    def script(call):
        page = call.integer("page", 1)
        return Reply({}, status=403) if page == 3 and is_down else [{"n": page}] * (page < 4)

    def times(factor):
        return lambda record: {"n": record["n"] * factor}

    connection, is_down = serve(script).connection(pagination="page", first_page=1), True
    with pytest.raises(RequestError):
        connection.sync(target.url, table="items", transform=times(2))
    is_down = False
    connection.sync(target.url, table="items", transform=times(10))
    assert target.column("n") == [10, 20, 30]


def test_an_empty_first_read_leaves_the_names_open(serve, target):
    api = serve(None)
    for api.script in ([], [{"shipId": 1}]):
        api.connection().sync(
            target.url, table="items", primary_key="ship_id", column_names="snake"
        )
    assert target.table() == {"ship_id": [1]}


@on_one_target
def test_windows_are_shaped(serve, target):
    api = serve(lambda call: [{"onDay": call.params["from"], "mail": "p@private"}])
    params = {"from": "{{mark:%d.%m.%Y}}", "to": "{{until_inclusive:%d.%m.%Y}}"}
    how = {"primary_key": "on_day", "incremental_field": "on_day", "column_names": "snake"}
    how |= {"dtypes": {"onDay": "date:%d.%m.%Y"}, "exclude": "mail", "window": "1d"}
    for until in ("2021-02-02", "2021-02-04"):
        connection = api.connection(query_params=params)
        connection.sync(target.url, table="items", start="2021-01-31", until=until, **how)
    assert target.column("on_day") == ["2021-01-31", "2021-02-01", "2021-02-02", "2021-02-03"]
    assert b"private" not in stored_bytes(target)
