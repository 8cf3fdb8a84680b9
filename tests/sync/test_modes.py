import pytest

from rest_connector import ConfigError
from tests.loopback import CSV, Reply
from tests.sync.targets import ids, on_one_target


def counts(result):
    return result.read, result.inserted, result.updated


def test_replace_is_the_default_without_a_key(api, target):
    api.sync(ids(1, 5))
    result = api.sync(ids(4, 6))
    assert (result.mode, counts(result)) == ("replace", (3, 3, 0))
    assert target.table() == {"id": [4, 5, 6]}
    assert target.tables() == ["_rest_connector_runs", "_rest_connector_state", "items"]


def test_append_keeps_equal_rows(api, target):
    api.sync(ids(1, 2), mode=" Append ")
    assert counts(api.sync(ids(2, 3), mode="append")) == (2, 2, 0)
    assert target.column("id") == [1, 2, 2, 3]


def test_merge_replaces_whole_rows_and_the_later_one_wins(api, target):
    api.sync(ids(1, 3, state="new", note="x"), primary_key="id")
    rows = [{"id": 2, "state": "paid"}, {"id": 4, "state": "new"}, {"id": 2, "state": "sent"}]
    assert counts(api.sync(rows, primary_key="id")) == (3, 1, 1)
    assert target.table() == {
        "id": [1, 2, 3, 4],
        "state": ["new", "sent", "new", "new"],
        "note": ["x", None, "x", None],
    }


def test_merge_by_several_columns_and_by_every_column(api, target):
    key = ["shop", "id"]
    api.sync([{"shop": "a", "id": 1}, {"shop": "b", "id": 1}], primary_key=key)
    result = api.sync([{"shop": "b", "id": 1}, {"shop": "c", "id": 1}], primary_key=key)
    assert counts(result) == (2, 1, 1)
    assert target.column("shop") == ["a", "b", "c"]


def test_a_list_as_the_key(api):
    api.sync([{"path": ["a", "b"]}], primary_key="path")
    assert counts(api.sync([{"path": ["a"]}, {"path": ["a", "b"]}], primary_key="path")) == (
        2,
        1,
        1,
    )


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_key_thins_the_rows_of_one_run_in_any_mode(api, target, mode):
    api.sync([{"id": 1, "v": 1}, {"id": 2, "v": 2}, {"id": 1, "v": 3}], primary_key="id", mode=mode)
    assert target.table() == {"id": [1, 2], "v": [3, 2]}


def test_a_missing_key_raises_and_the_next_run_reads_anew(api, target):
    api.sync(ids(1, 1, v=0), primary_key="id")
    with pytest.raises(ConfigError, match="Row 4 has no value in column id"):
        api.sync([*ids(1, 3, v=1), {"v": 1}], primary_key="id")
    assert target.table() == {"id": [1], "v": [0]}
    assert not api.sync(ids(1, 4, v=1), primary_key="id").resumed
    assert target.column("v") == [1] * 4
    with pytest.raises(ConfigError, match=r"primary_key names idd.*Did you mean id"):
        api.sync(primary_key="idd")


def test_an_empty_read_empties_the_table_only_when_told_to(api, target, caplog):
    assert counts(api.sync([])) == (0, 0, 0)
    api.sync(ids(1, 2))
    api.sync([])
    api.sync([], primary_key="id", full_refresh=True)
    assert target.column("id") == [1, 2]
    assert "keeps those it has" in caplog.text
    api.sync([], mode="replace")
    assert target.table() == {"id": []}


def test_an_empty_first_read_makes_the_columns_that_are_known(api, target):
    api.trouble = lambda call: Reply("id,name\n", CSV)
    api.sync(primary_key="id")
    assert target.table() == {"id": [], "name": []}
    api.recover()
    api.sync(ids(1, 1, name="a"), primary_key="id")
    assert target.table() == {"id": [1], "name": ["a"]}


def test_a_sample_never_replaces_a_filled_table(api, target):
    api.sync(ids(1, 9), limit=3)
    with pytest.raises(ConfigError, match="sample"):
        api.sync(limit=2)
    assert target.column("id") == [1, 2, 3]


def test_for_each_explode_and_dtypes(api, target):
    rows = [{"id": 1, "lines": [{"sku": "a"}, {"sku": "b"}], "zip": 501}]
    api.sync(
        rows,
        {"query_params": {"shop": "{{shop}}"}, "pagination": "none"},
        for_each=iter([{"shop": "x"}, {"shop": "y"}]),
        explode="lines",
        dtypes={"zip": "string"},
        primary_key=["parent.shop", "lines.sku"],
    )
    assert target.select('SELECT * FROM items ORDER BY "parent.shop", "lines.sku"') == {
        "id": [1] * 4,
        "lines.sku": ["a", "b", "a", "b"],
        "zip": ["501"] * 4,
        "parent.shop": ["x", "x", "y", "y"],
    }


def test_a_small_run_may_lack_a_column_that_the_table_has(api, target):
    how = {"primary_key": "id", "dtypes": {"paid": "datetime"}, "explode": "lines"}
    row = {"id": 1, "paid": "2031-03-09T08:00:00Z", "lines": [{"sku": "a"}], "to": {"zip": "1"}}
    api.sync([row], **how)
    before = target.table()
    api.sync([{"id": 2, "to": None}], **how)
    assert target.table() == {n: [*v, 2 if n == "id" else None] for n, v in before.items()}
    with pytest.raises(ConfigError, match="dtypes names piad"):
        api.sync(primary_key="id", dtypes={"piad": "datetime"})


@on_one_target
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"mode": "merge"}, "needs primary_key"),
        ({"mode": "apend"}, "Did you mean append"),
        ({"incremental_field": "at", "incremental_param": "since"}, "can't replace"),
        ({"incremental_field": "at", "primary_key": "id"}, "a place for the watermark"),
        ({"start": 3}, "start needs a place"),
        ({"start": "yesterday"}, "start must be"),
        ({"lookback": -4}, "lookback must be"),
        ({"primary_key": 3}, "primary_key must be"),
        ({"table": " "}, "table must be"),
        ({"table": "_rest_connector_state"}, "hold the progress"),
        ({"limt": 3}, "Did you mean limit"),
    ],
)
def test_wrong_arguments_are_refused_before_any_request(api, arguments, words):
    with pytest.raises(ConfigError, match=words):
        api.sync(**arguments)
    assert api.server.calls == []


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ({"mode": "apend"}, "Did you mean append?"),
        ({"mode": "merge"}, "Set primary_key to the column that identifies a row."),
        (
            {"incremental_field": "at", "incremental_param": "since"},
            'Merge by primary_key, or set mode="append".',
        ),
        # The columns' names are the server's words, so they stay out of the hint.
        ({"primary_key": "idd"}, "Check primary_key."),
    ],
)
def test_advice_is_in_the_hint(api, arguments, hint):
    with pytest.raises(ConfigError) as caught:
        api.sync(ids(1, 2), **arguments)
    assert (caught.value.hint, caught.value.suggested) == (hint, {})
    assert hint not in caught.value.detail
