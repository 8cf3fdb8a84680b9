import pytest

from rest_connector import ConfigError, IncompleteReadError
from tests.loopback import Reply
from tests.sync.targets import on_one_target

LINES = {"primary_key": "id", "children": ["lines"]}


def rows_of(target, table="items__lines", columns="*"):
    found = target.select(f'SELECT {columns} FROM "{table}" ORDER BY 1, 2')
    return list(zip(*found.values(), strict=True))


def order(key, *skus):
    return {"id": key, "lines": [{"sku": sku} for sku in skus]}


def test_a_merged_rows_children_are_replaced(api, target):
    api.sync([order(key, "a", "b") for key in range(1, 7)], **LINES)
    rows = [order(1, "x"), order(2), {"id": 3, "lines": None}, {"id": 4}, order(5, "a", "b")]
    result = api.sync([*rows, order(1, "b", "a")], **LINES)
    assert (result.updated, result.unchanged) == (5, 1)
    assert list(target.table()) == ["id"]
    assert list(target.table("items__lines")) == ["_parent_id", "_index", "sku"]
    kept = [(key, index, sku) for key in (5, 6) for index, sku in enumerate("ab")]
    assert rows_of(target) == [(1, 0, "b"), (1, 1, "a"), *kept]


def test_children_go_with_their_row(api, target):
    api.sync([order(key, "a") for key in (1, 2, 3)], **LINES)
    api.sync([{"id": 1, "gone": True}], **LINES, deleted_field="gone")
    api.sync([order(2, "a")], **LINES, missing="delete")
    assert rows_of(target) == [(2, 0, "a")]
    api.sync([order(4, "b")], **LINES, mode="replace")
    assert rows_of(target) == [(4, 0, "b")]
    api.sync([], **LINES, mode="replace")
    assert rows_of(target) == []


def test_scalars_nested_lists_and_composite_keys(api, target):
    row = {"shop": "a", "id": 1, "tags": ["x", None], "to": {"town": "B", "lines": [{"n": 1}]}}
    for _ in range(2):
        result = api.sync([row], primary_key=["shop", "id"], children=["tags", "*"])
    assert result.unchanged == 1
    assert list(target.table()) == ["shop", "id", "to.town"]
    assert rows_of(target, "items__tags", "_index, value") == [(0, "x"), (1, None)]
    assert rows_of(target, "items__to__lines") == [("a", 1, 0, 1)]


def test_child_tables_change_with_their_items_and_their_key(api, target):
    api.sync([{"id": 1}], primary_key="id", children="*")
    result = api.sync([order(2, 7)], primary_key="id", children="*")
    assert result.schema_changes == ("Added table items__lines.",)
    rows = [{"id": "k", "lines": [{"sku": "x", "_index": 9}]}]
    result = api.sync(rows, primary_key="id", children="*")
    assert "Changed column items__lines.sku from integer to text." in result.schema_changes
    assert rows_of(target) == [("2", 0, "7", None), ("k", 0, "x", 9)]


def test_a_named_list_may_come_later(api, target):
    api.sync([], **LINES, dtypes={"lines.sku": "string"})
    api.sync([{"id": 1}], **LINES)
    assert rows_of(target) == []
    api.sync([order(1, "a")], **LINES)
    assert (target.table(), rows_of(target)) == ({"id": [1]}, [(1, 0, "a")])


def test_shaping_reaches_the_items(api, target):
    item = {"skuCode": 7, "unit": {"netPrice": 2}, "card": "4111", "n": 1}
    for _ in range(2):
        api.sync(
            [{"id": 1, "orderLines": [item]}],
            primary_key="id",
            children=["order_lines"],
            column_names="snake",
            exclude=["orderLines.card"],
            dtypes={"orderLines.skuCode": "string", "*.netPrice": "string"},
            rename={"orderLines.n": "count"},
        )
    assert target.table() == {"id": [1]}
    assert target.table("items__order_lines") == {
        "_parent_id": [1],
        "_index": [0],
        "sku_code": ["7"],
        "unit__net_price": ["2"],
        "count": [1],
    }


def test_one_xml_element_is_a_list(serve, target):
    lines = "<line><n>1</n></line>", "<line><n>2</n></line><line><n>3</n></line>"
    for count in (1, 2):
        orders = "".join(f"<o><id>{at}</id>{lines[at]}</o>" for at in range(count))
        server = serve(lambda call, orders=orders: Reply(f"<all>{orders}</all>"))
        with server.connection(response_format="xml", records_path="o") as connection:
            connection.sync(target.url, table="items", primary_key="id", children="line")
    assert list(target.table()) == ["id"]
    assert rows_of(target, "items__line") == [(0, 0, 1), (1, 0, 2), (1, 1, 3)]


def test_long_names_stay_apart(api, target):
    first, second, key = "x" * 70 + "1", "x" * 70 + "2", "k" * 62
    for _ in range(2):
        api.sync([{key: 1, first: [{"n": 1}], second: [{"n": 2}]}], primary_key=key, children="*")
    tables = [name for name in target.tables() if name.startswith("items__")]
    assert sorted(rows_of(target, name) for name in tables) == [[(1, 0, 1)], [(1, 0, 2)]]


def test_another_table_is_never_taken(api, target):
    api.sync([{"id": 5}], table="items__lines")
    with pytest.raises(ConfigError, match="items__lines"):
        api.sync([order(1, "a")], **LINES)
    assert target.table("items__lines") == {"id": [5]}


@on_one_target
def test_a_list_that_is_cut_short_or_misspelled_raises(api, target):
    with pytest.raises(IncompleteReadError):
        rows = [{"id": 1, "lines": {"data": [{"n": 1}], "has_more": True}}]
        api.sync(rows, primary_key="id", children="lines.data")
    with pytest.raises(ConfigError, match="Did you mean lines"):
        api.sync([order(1, "a")], primary_key="id", children="line")


@on_one_target
@pytest.mark.parametrize(
    "arguments",
    [
        {"children": "lines"},
        LINES | {"mode": "append"},
        LINES | {"explode": "lines"},
        LINES | {"exclude": "lines"},
        {"partial_rows": True},
        {"on_type_change": "drop"},
    ],
)
def test_refused_before_any_request(api, target, arguments):
    with pytest.raises(ConfigError, match=r"children|partial_rows|on_type_change"):
        api.sync([order(1, "a")], **arguments)
    assert not api.server.calls


def test_partial_rows_tell_absent_from_null(api, target):
    whole = {"a": "a", "b": "b", "to": {"x": 1, "y": 2}, "lines": [{"sku": "s"}]}
    api.sync([{"id": key, **whole} for key in (1, 2, 3, 4)], **LINES)
    rows = [
        {"id": 1, "a": None, "to": {"x": 5}},
        {"id": 2, "to": None, "lines": None},
        {"id": 3, "a": "first", "b": "first", "lines": [{"sku": "t"}]},
        {"id": 4},
        {"id": 5, "a": "new"},
        {"id": 3, "b": None},
        {"id": 5, "b": "too"},
    ]
    result = api.sync(rows, **LINES, partial_rows=True)
    assert (result.inserted, result.updated, result.unchanged) == (1, 4, 1)
    assert rows_of(target, "items") == [
        (1, None, "b", 5, 2),
        (2, "a", "b", None, None),
        (3, "first", None, 1, 2),
        (4, "a", "b", 1, 2),
        (5, "new", "too", None, None),
    ]
    assert rows_of(target) == [(1, 0, "s"), (3, 0, "t"), (4, 0, "s")]


def test_loaded_at_moves_with_a_row_or_its_children(api, target):
    api.sync([order(key, "a") for key in (1, 2, 3, 4)], **LINES)
    api.sync([order(1, "a")], **LINES, loaded_at=True)
    before = target.column("_loaded_at")
    api.sync([order(1, "a"), order(2, "b"), order(3, "a") | {"n": 1}], **LINES, loaded_at=True)
    moved = [new > old for new, old in zip(target.column("_loaded_at"), before, strict=True)]
    assert moved == [False, True, True, False]


def test_loaded_at_without_a_key(api, target):
    for _ in range(2):
        api.sync([{"id": 1}], mode="append", loaded_at=True)
    assert len(set(target.column("_loaded_at"))) == 2


@pytest.mark.parametrize("mode", ["merge", "replace"])
def test_a_type_change_fails_or_warns(api, target, caplog, mode):
    assert api.sync([order(1, 7)], **LINES).schema_changes == ()
    with pytest.raises(ConfigError, match=r"items__lines\.sku"):
        api.sync([order(1, "x") | {"n": 1}], **LINES, mode=mode, on_type_change="fail")
    assert (target.table(), rows_of(target)) == ({"id": [1]}, [(1, 0, 7)])
    change = "Changed column items__lines.sku from integer to text."
    assert api.sync(**LINES, mode=mode).schema_changes == ("Added column items.n.", change)
    assert change in caplog.text


def test_partial_rows_under_select_and_snake_case(api, target):
    given = {"primary_key": "id", "partial_rows": True, "column_names": "snake"}
    given["select"] = ["id", "shipTo.zipCode", "noteText"]
    api.sync([{"id": k, "shipTo": {"zipCode": "z"}, "noteText": "n"} for k in (1, 2)], **given)
    api.sync([{"id": 1, "shipTo": None}, {"id": 2, "noteText": None}], **given)
    assert rows_of(target, "items") == [(1, None, "n"), (2, "z", None)]


def test_a_row_changed_only_in_children_that_select_and_dates_shape(api, target):
    for day in ("01", "02"):
        rows = [{"id": 1, "lines": [{"at": f"2021-03-{day}", "card": "4111"}]}]
        result = api.sync(rows, **LINES, select=["id", "lines.at"], parse_dates=True)
    assert (result.updated, result.unchanged) == (1, 0)
    assert [tuple(map(str, row)) for row in rows_of(target)] == [("1", "0", "2021-03-02")]


def test_children_and_partial_rows_with_for_each(api, target):
    given = {"primary_key": ["parent.shop", "id"], "children": "lines", "partial_rows": True}
    given |= {"for_each": [{"shop": "a"}, {"shop": "b"}], "params": {"shop": "{{shop}}"}}
    api.sync([order(1, "x") | {"n": 1}], **given)
    assert api.sync([{"id": 1}], **given).unchanged == 2
    assert rows_of(target) == [("a", 1, 0, "x"), ("b", 1, 0, "x")]


def test_items_without_fields_and_many_pages(api, target):
    api.size = 40
    api.sync([{"id": key, "lines": [{}, None] * key} for key in range(100)], **LINES)
    assert rows_of(target) == [(key, at) for key in range(100) for at in range(2 * key)]


def test_partial_rows_of_csv_go_by_the_header(serve, target):
    for text in ("id,a,b\n1,x,y\n2,x,y\n", "id,a\n1,\n"):
        with serve(lambda call, text=text: Reply(text)).connection(response_format="csv") as api:
            api.sync(target.url, table="items", primary_key="id", partial_rows=True)
    assert rows_of(target, "items") == [(1, None, "y"), (2, "x", "y")]


def test_a_full_refresh_takes_another_key(api, target):
    rows = [order(1, "a") | {"code": "k"}]
    api.sync(rows, **LINES)
    with pytest.raises(ConfigError, match="full_refresh"):
        api.sync(rows, primary_key="code", children="lines")
    api.sync(rows, primary_key="code", children="lines", full_refresh=True)
    assert rows_of(target, columns="_parent_code, sku") == [("k", "a")]
