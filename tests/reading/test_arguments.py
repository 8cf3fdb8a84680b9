import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import ConfigError, ParseError, RequestError
from tests.loopback import CSV, XML, Reply, columns, numbered
from tests.reading.compare import assert_exactly


def endless(call):
    page = call.integer("page", 1)
    return numbered(page * 10 - 9, page * 10)


@pytest.mark.parametrize(("limit", "requests"), [(0, 1), (10, 1), (25, 3)])
def test_limit_asks_for_no_more_than_it_needs(serve, limit, requests):
    server = serve(endless)
    frame = server.connection(pagination="page").read(limit=limit)
    assert columns(frame).get("n", []) == list(range(1, limit + 1))
    assert (len(server.calls), frame.attrs["rest_connector"]["ended"]) == (requests, "limit")


def test_a_sample_needs_no_paging_settings(read):
    assert read({"data": numbered(1, 3), "has_more": True}, limit=3) == {"n": [1, 2, 3]}


def test_params_add_override_and_remove(serve):
    server = serve([])
    server.connection(query_params="a=1\nb=2\nc=3").read(
        params={"b": [4, True], "c": None, "d": "x y"}
    )
    assert server.calls[0].target == "/items?a=1&b=4&b=true&d=x%20y"


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([7, 2.50, True, None], "string", ["7", "2.5", "true", None]),
        (["007", " 5", 6.0, ""], int, [7, 5, 6, None]),
        (["1.5", 2, "+1e3"], "Float64", [1.5, 2.0, 1000.0]),
        (["19.99", 0.1], "decimal", [Decimal("19.99"), Decimal("0.1")]),
        (["Yes", 0, True], "bool", [True, False, True]),
        (
            ["2030-01-02", "2030-01-03T00:00:00"],
            "date",
            [datetime.date(2030, 1, 2), datetime.date(2030, 1, 3)],
        ),
        (
            ["2030-01-02", "2030-01-02 03:04"],
            "datetime",
            [pd.Timestamp("2030-01-02"), pd.Timestamp("2030-01-02 03:04")],
        ),
        (
            [
                "2030-01-02T05:30:00+05:30",
                "2030-01-02T00:00:00.1234567Z",
                "Wed, 02 Jan 2030 01:00:00 GMT",
            ],
            "datetime",
            [
                pd.Timestamp(f"2030-01-02 {time}Z")
                for time in ("00:00", "00:00:00.1234567", "01:00")
            ],
        ),
        ([{"a": {"b": 1}}, {}, 5, None], "json", [{"a": {"b": 1}}, {}, 5, None]),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_dtypes_convert(read, values, dtype, expected, copies):
    found = read([{"v": value} for value in values] * copies, dtypes={"v": dtype})
    assert_exactly(found, {"v": expected * copies})


def test_dtypes_on_text_formats(read):
    found = read("zip;kg;id\n01067;12,5;42\n", CSV, dtypes={"kg": "decimal", "id": str, "zip": int})
    assert_exactly(found, {"zip": [1067], "kg": [Decimal("12.5")], "id": ["42"]})
    found = read("<r><o><t>1</t><t>2</t></o><o><t>3</t></o></r>", XML, dtypes={"t": "string"})
    assert found == {"t": [["1", "2"], ["3"]]}


@pytest.mark.parametrize(
    ("values", "dtype", "shown"),
    [
        ([1, 1.5], "integer", "'1.5' in row 2"),
        ([1, 2**63], "integer", "'9223372036854775808' in row 2"),
        (["1", "many"], "float", "'many' in row 2"),
        ([True, "maybe"], "boolean", "'maybe' in row 2"),
        (["2030-01-02", "01/02/2030"], "datetime", "'01/02/2030' in row 2"),
        (["2030-01-02", "2030-02-30"], "datetime", "'2030-02-30' in row 2"),
        (["2030-01-02T00:00Z", "2030-01-02T00:00"], "datetime", "in row 2.*zone"),
        (["2030-01-02", "2030-01-02T10:00"], "date", "in row 2"),
    ],
)
def test_dtypes_raise_with_the_value(read, values, dtype, shown):
    with pytest.raises(ParseError, match=shown):
        read([{"v": value} for value in values], dtypes={"v": dtype})


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ({"dtypes": {"nmae": "string"}}, "Did you mean name"),
        ({"dtypes": {"name": "strng"}}, "Did you mean string"),
        ({"explode": "lines"}, "no record has that column"),
        ({"limit": -1}, "limit"),
        ({"limt": 1}, "Did you mean limit"),
        ({"for_each": [{"id": 1}]}, "nothing to fill"),
    ],
)
def test_mistakes_in_arguments_are_named(responding, arguments, fix):
    with pytest.raises(ConfigError, match=fix):
        responding([{"name": "x"}]).read(**arguments)


def test_explode_in_steps(read):
    body = [{"id": 1, "o": {"lines": [{"s": "a", "tax": [5, 7]}, {"s": "b"}]}}, {"id": 2}]
    assert read(body, explode=["o.lines", "o.lines.tax"]) == {
        "id": [1, 1, 1, 2],
        "o.lines.s": ["a", "a", "b", None],
        "o.lines.tax": [5, 7, None, None],
    }


BIG = 9007199254740993


@pytest.mark.parametrize(
    "parents",
    [
        [{"id": BIG, "other": 1}, {"id": 7}],
        [BIG, 7],
        pd.DataFrame({"id": [BIG, 7], "weight": [0.5, 1.5]}),
        pd.DataFrame({"weight": [0.5, 1.5]}, index=pd.Index([BIG, 7], name="id")),
        pd.Series([BIG, 7]),
        pa.table({"id": [BIG, 7]}),
    ],
    ids=lambda parents: type(parents).__name__,
)
def test_for_each_reads_every_page_of_every_row(serve, parents):
    def script(call):
        page = call.integer("page")
        return [{"at": f"{call.path}/{page}"}] if page in (1, 2) else []

    connection = serve(script).connection(resource_path="/o/{{id}}", pagination="page")
    assert columns(connection.read(for_each=parents)) == {
        "at": [f"/o/{BIG}/1", f"/o/{BIG}/2", "/o/7/1", "/o/7/2"],
        "parent.id": [BIG, BIG, 7, 7],
    }


def test_arrays_and_periods_are_formatted_as_their_values(serve):
    server = serve([{"n": 1}])
    months = pd.DataFrame({"m": pd.period_range("2030-01", periods=1, freq="M")})
    connection = server.connection(
        resource_path="/{{m}}", query_params={"id": pd.Series([1, 2]).unique()}
    )
    assert columns(connection.read(for_each=months))["parent.m"] == ["2030-01"]
    assert server.calls[0].target == "/2030-01?id=1&id=2"
    with pytest.raises(ConfigError, match="missing"):
        connection.replace(query_params={"id": float("nan")})


def test_a_body_goes_as_its_content_type_says(serve):
    server = serve([])
    server.connection(method="POST", body="limit 5;", headers="Content-Type: text/plain").read()
    assert server.calls[0].body == b"limit 5;"


def test_for_each_escapes_for_each_place(serve):
    server = serve([{"parent": {"k": "own"}}])
    value = 'a/b &"<'
    connection = server.connection(
        resource_path="/o/{{k}}",
        method="POST",
        query_params={"q": "{{k}}"},
        body='{"k": "x{{k}}", "n": {{n}}}',
    )
    frame = connection.read(for_each=[{"k": value, "n": 5}])
    call = server.calls[0]
    assert (call.path, call.params, call.json) == (
        "/o/a%2Fb%20%26%22%3C",
        {"q": value},
        {"k": f"x{value}", "n": 5},
    )
    assert columns(frame) == {"parent.k": ["own"], "for_each.k": [value], "parent.n": [5]}


def test_for_each_urls_stay_on_the_server(serve):
    server, other = serve(lambda call: {"id": call.target}), serve([])
    frame = server.connection().read(for_each=[f"{server.url}/a?x=1", "/b"])
    assert columns(frame) == {"id": ["/a?x=1", "/b"], "parent.url": [f"{server.url}/a?x=1", "/b"]}
    with pytest.raises(ConfigError, match="row 2"):
        server.connection().read(for_each=["/a", f"{other.url}/a"])
    assert (len(server.calls), other.calls) == (2, [])


def test_for_each_is_checked_before_the_first_request(serve):
    server = serve([])
    with pytest.raises(ConfigError, match=r"row 2.*missing"):
        server.connection(resource_path="/o/{{id}}").read(for_each=pd.DataFrame({"id": [1, None]}))
    assert server.calls == []


def test_an_accepted_status_gives_no_rows_and_is_reported(serve):
    server = serve(
        lambda call: Reply({"error": "gone"}, status=404) if call.path == "/2" else [{"n": 1}]
    )
    connection = server.connection(resource_path="/{{id}}")
    with pytest.raises(RequestError):
        connection.read(for_each=[1, 2, 3])
    frame = connection.replace(success_codes="2xx;404").read(for_each=[1, 2, 3])
    assert columns(frame)["parent.id"] == [1, 3]
    assert frame.attrs["rest_connector"]["accepted_statuses"] == [
        {"status": 404, "request": f"GET {server.url}/2"}
    ]


def test_chunks_are_lazy_and_may_widen(serve):
    pages = {1: [{"v": 1, "a.b": 1}], 2: [{"v": 2.5, "a": {"b": 2}}], 3: [{"v": "x"}]}
    server = serve(lambda call: pages.get(call.integer("page"), []))
    chunks = server.connection(pagination="page", concurrency=1).read_chunks()
    assert server.calls == []
    first, second, third = chunks
    assert columns(first) == {"v": [1], "a.b": [1]}
    assert columns(second) == {"v": [2.5], "a.b": [None], "a.b_2": [2]}
    assert (columns(third)["v"], list(third.index)) == (["x"], [2])


def test_dtypes_fix_every_chunk(serve):
    pages = {1: [{"n": 1}], 2: [{"n": 2, "late": 5}]}
    connection = serve(lambda call: pages.get(call.integer("page"), [])).connection(
        pagination="page"
    )
    chunks = connection.read_chunks(dtypes={"n": "float", "late": "string"})
    assert [list(map(str, chunk.dtypes)) for chunk in chunks] == [["Float64", "string"]] * 2


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_connection_that_changes_things_refuses_to_read(serve, method):
    server = serve([])
    with pytest.raises(ConfigError, match="can't read"):
        server.connection(method=method).read()
    assert server.calls == []


def test_each_for_each_row_fills_its_own_headers(serve):
    server = serve(lambda call: [{"got": call.headers["X-Shop"]}])
    frame = server.connection(headers={"X-Shop": "{{shop}}"}).read(for_each=["a", "b", "c"])
    assert columns(frame)["got"] == ["a", "b", "c"]


def test_a_misspelt_argument_has_the_right_one_as_its_hint(responding):
    with pytest.raises(ConfigError) as caught:
        responding([]).read(limt=1)
    assert caught.value.hint == "Did you mean limit?"
