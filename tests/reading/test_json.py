import json
from decimal import Decimal

import msgspec
import pyarrow as pa
import pytest

from rest_connector import ParseError, RequestError
from tests.loopback import JSON, JSONL, Reply
from tests.reading.compare import assert_exactly

ONE = {"n": [1]}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("9007199254740993, null", [9007199254740993, None]),
        ("18446744073709551616, -3", [2**64, -3]),
        (f"{10**80}, 1", [10**80, 1]),
        ("1, 2.5", [1.0, 2.5]),
        ("0.1, 1.5e-300, 0.30000000000000004", [0.1, 1.5e-300, 0.30000000000000004]),
        ("9007199254740993, 0.5", [Decimal(9007199254740993), Decimal("0.5")]),
        ("12345678901234567.89, 1e2", [Decimal("12345678901234567.89"), Decimal(100)]),
        ("1e400, 1.5", [Decimal("1e400"), 1.5]),
        ('2.50, "x", 1e3, false, 7', ["2.50", "x", "1e3", "false", "7"]),
        ("true, 1", ["true", "1"]),
        ('"2030-01-02", "012", "", null', ["2030-01-02", "012", "", None]),
        (
            '[1, 2.5], null, [], [{"a": 1}, {"b": null}]',
            [[1, 2.5], None, [], [{"a": 1}, {"b": None}]],
        ),
        ('[1, "é"], 2', ['[1,"é"]', "2"]),
        ("{}, null", [{}, None]),
        ("null, null", [None, None]),
    ],
)
@pytest.mark.parametrize("copies", [1, 60], ids=["few", "many"])
def test_values_are_exact(read, values, expected, copies):
    texts = msgspec.json.decode(f"[{values}]", type=list[msgspec.Raw]) * copies
    body = b"[" + b",".join(b'{"v": %s}' % bytes(text) for text in texts) + b"]"
    assert_exactly(read(body), {"v": expected * copies})


def test_columns_have_nullable_dtypes(responding):
    frame = responding([{"i": 1, "f": 0.5, "b": True, "s": "x", "z": None}, {}]).read()
    assert list(map(str, frame.dtypes)) == ["Int64", "Float64", "boolean", "string", "string"]


def test_columns_come_in_order_of_first_appearance(read):
    found = read([{"a": {"x": 1}, "b": 2}, {"c": 3, "a": {"y": 4}}, {"a": None}, {"a": {}}])
    assert list(found) == ["a.x", "b", "c", "a.y"]


def test_a_field_that_is_a_value_and_an_object_keeps_both(read):
    assert read([{"a": 1}, {"a": {"b": 2}}]) == {"a": [1, None], "a.b": [None, 2]}


@pytest.mark.parametrize("order", [1, -1])
def test_clashing_names_do_not_depend_on_order(read, order):
    found = read([{"a.b": 1}, {"a": {"b": 2}}][::order])
    assert found == {'"a.b"': [1, None][::order], "a.b": [None, 2][::order]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"result": {"page": {"orders": [{"n": 1}]}}, "links": [{"rel": "self"}]}, ONE),
        ({"data": [{"n": 1}], "included": [{"m": 2}], "errors": []}, ONE),
        ({"items": [{"n": 1}], "filters": [{"m": 2}]}, ONE),
        ({"id": 5, "items": [{"n": 1}], "total": 99}, ONE),
        ({"data": {"shop": {"id": "s", "orders": {"nodes": [{"n": 1}]}}}}, ONE),
        ([{"page": 1, "total": 1}, [{"n": 1}]], ONE),
        ({"columns": ["n"], "rows": [[1]]}, ONE),
        ([["n"], [1]], ONE),
        ([["2030-01-01", "5"]], {"column_1": ["2030-01-01"], "column_2": ["5"]}),
        ({"ids": [4, 5], "count": 2}, {"value": [4, 5]}),
        ({"name": "x", "tags": ["a"]}, {"name": ["x"], "tags": [["a"]]}),
        ({"name": "x", "tags": []}, {"name": ["x"], "tags": [[]]}),
        ({"id": 1, "lines": [{"n": 1}]}, {"id": [1], "lines": [[{"n": 1}]]}),
        (
            {"id": 1, "status": "failed", "next": "/x"},
            {"id": [1], "status": ["failed"], "next": ["/x"]},
        ),
        ({"count": 12}, {"count": [12]}),
        ({"error": None, "ok": True, "data": [{"n": 1}]}, ONE),
        ({"@id": "/b", "hydra:member": [{"n": 1}], "hydra:totalItems": 1}, ONE),
        ({"type": "FeatureCollection", "id": "l", "features": [{"n": 1}]}, ONE),
        ({"jsonrpc": "2.0", "id": 1, "result": [{"n": 1}]}, ONE),
        ({"id": "c", "cards": {"data": []}}, {"id": ["c"], "cards.data": [[]]}),
        ({"no": 7, "sum": 2, "tags": []}, {"no": [7], "sum": [2], "tags": [[]]}),
        ({"cart": "c", "total": 0}, {"cart": ["c"], "total": [0]}),
        ({"meta": {"view": {"columns": [{"name": "t"}]}}, "data": [["x"]]}, {"t": ["x"]}),
        ({"products": [], "filters": [{"n": 1}], "total": 0}, {}),
        ({"schemas": ["urn:x"], "totalResults": 0}, {}),
        ({"id": "b", "total": 0, "link": [{"relation": "self"}]}, {}),
        ({"kind": "list", "etag": "e"}, {}),
        ({"results": [], "status": "ZERO_RESULTS"}, {}),
        ({"page": "home", "sku": "a", "hits": 0}, {"page": ["home"], "sku": ["a"], "hits": [0]}),
        ({"data": [{"n": 1}], "total": 0, "notes": []}, ONE),
        (42, {"value": [42]}),
        ({}, {}),
        ([], {}),
        (None, {}),
        ({"data": []}, {}),
        ({"data": None, "ok": True}, {}),
        ({"orders": [], "generated": "today"}, {}),
        ({"total": 0, "startAt": 0}, {}),
        ({"data": [], "facets": [{"n": 1}], "suggestions": [{"n": 1}]}, {}),
    ],
)
def test_records_are_found(read, body, expected):
    assert read(body) == expected


@pytest.mark.parametrize(
    ("body", "path", "expected"),
    [
        ([{"a.b": {"rows": [{"n": 1}]}}], "0.a.b.rows", ONE),
        ({"sets": [{"k": "a"}, {"k": "b", "r": [{"n": 1}]}]}, "sets[k=b].r", ONE),
        ({"data": {"n": 1}}, "$.data", ONE),
        ({"errors": [{"n": 1}]}, "errors", ONE),
        ({"error": "x", "data": [1]}, ".", {"error": ["x"], "data": [[1]]}),
        ({"kind": "list", "etag": "e"}, "items", {}),
        ({"page": 1, "region": "eu"}, "items", {}),
    ],
)
def test_records_path(read, body, path, expected):
    assert read(body, records_path=path) == expected


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 5}},
        {"success": False, "data": []},
        {"data": [{"n": 1}], "errors": [{"message": "partial"}]},
        {"result": {"ok": False, "items": [{"n": 1}]}},
        {"timed_out": True, "hits": {"hits": [{"n": 1}]}},
        {"_shards": {"failed": 2}, "hits": {"hits": [{"n": 1}]}},
        {"incomplete_results": True, "items": [{"n": 1}]},
        {"status": "error", "message": "quota"},
        {"status": "OVER_QUERY_LIMIT", "results": []},
        {"code": 401, "msg": "expired", "data": None},
        {"errcode": 40001, "errmsg": "no"},
        {"responseHeader": {"partialResults": True}, "response": {"docs": [{"n": 1}]}},
    ],
)
def test_a_200_that_reports_failure_raises(read, body):
    with pytest.raises(RequestError, match="reports a failure") as caught:
        read(body)
    assert caught.value.status == 200


@pytest.mark.parametrize(
    ("body", "fields", "cause"),
    [
        ('[\n{"n": 1},\n{"n": oops}]', {}, "line 3, column 7"),
        ('[{"n": 1}', {}, "cut short"),
        ('[{"n": NaNa}]', {}, "line 1, column 8: invalid character"),
        ("<h1>Down</h1>", {}, "HTML"),
        ("Error,bad key", {}, "plain text"),
        ('[{"n": "\\ud800"}]', {}, "half of a surrogate pair"),
        ({"cats": [{"n": 1}], "dogs": [{"n": 2}]}, {}, "cats or dogs"),
        ({"items": [{"n": 1}]}, {"records_path": "data"}, "It has records at items"),
        ({"message": "slow down"}, {"records_path": "data"}, "records_path 'data'"),
        ([{"n": 1}], {"records_path": "data"}, "an array"),
        ({"user": {"id": 1, "orders": [{"n": 1}]}}, {"records_path": "user.order"}, "no records"),
        ({"Information": "25 calls a day"}, {"records_path": "data"}, "no records"),
        ({"message": "Bad token", "data": None}, {"records_path": "data"}, "no records"),
        ({"data": "none"}, {"records_path": "data"}, "single value"),
        ("<r><a>1</a></r>", {"response_format": "json"}, "looks like xml"),
        ('{"n": 1}', {"response_format": "csv"}, "is JSON"),
        ("Service unavailable", {}, "plain text"),
    ],
)
def test_bad_responses_name_the_cause_and_the_place(read, body, fields, cause):
    with pytest.raises(ParseError, match=cause) as caught:
        read(body, **fields)
    assert "GET http://127.0.0.1" in str(caught.value)
    assert "(page 1)" in str(caught.value)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_depth_is_limited(responding, opening, closing):
    def nested(depth):
        return responding('[{"v":' + opening * depth + "1" + closing * depth + "}]")

    assert len(nested(190).read()) == len(nested(190).read_arrow()) == 1
    for depth in (210, 100_000):
        with pytest.raises(ParseError, match="more than 200 deep"):
            nested(depth).read()


def test_arrow_has_typed_lists_and_json_where_items_differ(responding):
    rows = [{"t": ["a"], "o": [{"q": 1}, {"q": 2.5, "s": "x"}], "m": [1, "a"]}, {"t": []}]
    table = responding(rows).read_arrow()
    item = pa.struct({"q": pa.float64(), "s": pa.string()})
    assert table.schema.types == [pa.list_(pa.string()), pa.list_(item), pa.json_()]
    assert table.to_pylist() == [
        {"t": ["a"], "o": [{"q": 1.0, "s": None}, {"q": 2.5, "s": "x"}], "m": '[1,"a"]'},
        {"t": [], "o": None, "m": None},
    ]


def test_records_without_fields_are_still_rows(responding):
    assert len(responding([{}, {}]).read()) == responding([{}, {}]).read_arrow().num_rows == 2


def test_null_values_apply_to_json(read):
    assert_exactly(
        read('[{"v": "N\\/A"}, {"v": 3}, {"v": -999}]', null_values="N/A, -999"),
        {"v": [None, 3, None]},
    )


@pytest.mark.parametrize("label", [JSONL, JSON, "text/plain", None])
def test_json_lines_under_any_label(read, label):
    assert read('{"t": "a\u2028b"}\r\n\n{"t": "c"}', label) == {"t": ["a\u2028b", "c"]}


def test_a_broken_json_line_is_named(read, tiny_blocks):
    with pytest.raises(ParseError, match="line 41"):
        read('{"n": 1}\n' * 40 + '{"n": }\n{"n": 3}\n', JSONL)


def test_a_stream_that_ends_in_an_error_raises(read):
    with pytest.raises(RequestError):
        read('{"n": 1}\n{"error": "out of memory"}\n', JSONL)


def test_records_path_applies_to_each_json_line(read):
    assert read('{"r": [{"n": 1}]}\n{"r": [{"n": 2}]}\n', JSONL, records_path="r") == {"n": [1, 2]}


def test_a_wrong_records_path_suggests_the_only_list(responding):
    connection = responding({"orders": [{"id": 1}]}, records_path="items")
    with pytest.raises(ParseError) as caught:
        connection.read()
    error = caught.value
    assert (error.kind, error.hint) == ("records_path", "Check records_path.")
    assert list(connection.replace(**error.suggested).read()["id"]) == [1]


def test_nothing_is_suggested_where_two_lists_could_be_the_records(read):
    with pytest.raises(ParseError, match="cats or dogs") as caught:
        read({"cats": [{"id": 1}], "dogs": [{"id": 2}]})
    error = caught.value
    assert (error.kind, error.hint, error.suggested) == (
        "records_path",
        "Set records_path to one.",
        {},
    )


@pytest.mark.parametrize(
    ("report", "fails"),
    [
        ({"hasErrors": True}, True),
        ({"validationErrors": ["no"]}, True),
        ({"errcode": 40001}, True),
        ({"timed_out": True}, True),
        ({"hasErrors": False}, False),
        ({"error": "000"}, False),
        ({"errcode": 200}, False),
    ],
)
def test_reads_and_writes_agree_on_what_reports_a_failure(responding, report, fails):
    connection = responding(report | {"data": [{"n": 1}]})
    assert connection.replace(method="POST").write([{"n": 1}], on_error="continue").ok != fails
    if fails:
        with pytest.raises(RequestError, match=next(iter(report))):
            connection.read()
    else:
        assert len(connection.read()) == 1


@pytest.mark.parametrize(
    ("name", "accept"),
    [
        ("json", "application/json"),
        ("jsonl", "application/x-ndjson, application/jsonl, */*;q=0.8"),
        ("xml", "application/xml, text/xml;q=0.9, */*;q=0.8"),
        ("csv", "text/csv, text/tab-separated-values;q=0.9, */*;q=0.8"),
    ],
)
def test_each_format_can_be_chosen_and_is_asked_for(serve, name, accept):
    server = serve(Reply(status=204))
    server.connection(response_format=name).read()
    assert server.calls[0].headers["Accept"] == accept


LONG = json.dumps([{"n": n, "note": "[{]}" * 20} for n in range(100)])


@pytest.mark.parametrize(
    "body",
    [
        f'{{"data": {LONG}}}',
        f'{{"note": "[{{", "data": {LONG}, "end": "}}]"}}',
        f'{{"links": [{{"rel": "self"}}], "data": {LONG}, "errors": []}}',
        f'{{"data": [{{"n": -1}}], "data": {LONG}}}',
        f'{{"data": [\n\t\r], "data": {LONG}}}',
        f'{{"old": {LONG}, "data": {LONG}}}',
    ],
    ids=["alone", "brackets in texts", "other lists", "a key twice", "blank list", "two lists"],
)
def test_a_long_list_is_read_whatever_stands_around_it(serve, body):
    api = serve(Reply(body)).connection(records_path="data", pagination="none")
    assert list(api.records()) == json.loads(body)["data"]
