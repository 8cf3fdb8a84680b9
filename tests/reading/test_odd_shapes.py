"""Paths through strings, a list for each column, loose JSON, grouped digits and binary tables."""

import datetime
import gzip
import io
import json
import math
import sqlite3
from contextlib import closing
from decimal import Decimal
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rest_connector import ConfigError, ParseError, RestConnectorError
from tests.loopback import JSON, Reply, columns, numbered

ROWS = json.dumps({"rows": numbered(1, 2)})
TREE = "<all><row><n>1</n></row><row><n>2</n></row></all>"


def xml(text):
    return Reply(text, "text/xml")


def soap(text):
    return xml(f"<Envelope><Body><Out><Result>{escape(text)}</Result></Out></Body></Envelope>")


def read(serve, reply, **fields):
    return columns(serve(reply).connection(**fields).read())


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"d": ROWS}, "d.rows"),
        ({"d": ROWS}, "d"),
        ({"d": json.dumps({"e": ROWS})}, "d.e.rows"),
        (Reply(json.dumps(ROWS)), "rows"),
        ({"d": TREE}, "d.all.row"),
        ({"d": TREE}, "d/row"),
        ({"d": TREE}, "d.//row"),
        ({"d": TREE}, ".//row"),
        ({"d": f"<a><b>{escape(ROWS)}</b></a>"}, "d.b.rows"),
        (soap(TREE), ".//row"),
        (soap(TREE), ".//all/row"),
        (soap(TREE), ".//Result//row"),
        (soap(f'<?xml version="1.0" encoding="utf-16"?>{TREE}'), "./Body/Out/Result/all/row"),
        (soap(ROWS), ".//Result/rows"),
        (soap(ROWS), ".//Result.rows"),
        (soap(json.dumps(numbered(1, 2))), ".//Result/*"),
        (soap(json.dumps({"x": TREE})), ".//Result/x/row"),
        (xml(f"<string>{escape(TREE)}</string>"), ".//row"),
        (xml(f"<string>{ROWS}</string>"), "./rows"),
        (xml("<a><p>&lt;r>&lt;v n='1'/>&lt;/r></p><p>&lt;r>&lt;v n='2'/>&lt;/r></p></a>"), ".//v"),
        ({"m": [{"b": json.dumps(row)} for row in numbered(1, 2)]}, "m.*.b"),
        ({"m": [{"b": ROWS}, {"b": '{"rows": []}'}]}, "m.*.b.rows"),
        (Reply(json.dumps({"b": ROWS}) + '\n{"b": "{\\"rows\\": []}"}'), "b.rows"),
    ],
)
def test_path_through_a_string(serve, reply, path):
    assert list(read(serve, reply, records_path=path).values()) == [[1, 2]]


def test_numbers_in_a_string_stay_exact(serve):
    found = read(serve, {"d": '[{"v": 12345678901234567.89}]'}, records_path="d")
    assert found == {"v": [Decimal("12345678901234567.89")]}


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("outer", ["json", "xml"])
@pytest.mark.parametrize("inner", ["json", "xml"])
def test_paging_inside_a_string(serve, outer, inner, is_named):
    def script(call):
        n = call.integer("cursor", 1)
        more, rows = (str(n + 2) if n < 5 else None), numbered(n, n + 1)
        text = json.dumps({"row": rows, "next_cursor": more})
        if inner == "xml":
            text = "".join(f"<row><n>{row['n']}</n></row>" for row in rows)
            text = f"<all>{text}<next_cursor>{more or ''}</next_cursor></all>"
        return {"d": text} if outer == "json" else soap(text)

    start = "d." if outer == "json" else ".//Result/"
    paging = {
        "pagination": "cursor",
        "cursor_path": f"{start}next_cursor",
        "cursor_param": "cursor",
    }
    found = read(serve, script, records_path=f"{start}row", **(paging if is_named else {}))
    assert found == {"n": [1, 2, 3, 4, 5, 6]}


@pytest.mark.parametrize(("reply", "path"), [(soap("<all/>"), ".//row"), ({"d": "[]"}, "d")])
def test_empty_list_in_a_string(serve, reply, path):
    assert read(serve, reply, records_path=path) == {}


@pytest.mark.parametrize(
    ("reply", "path", "said"),
    [
        ({"d": ROWS[:-4]}, "d.rows", "string at d.*broken"),
        (soap(TREE[:-4]), ".//row", "Result.*broken"),
        ({"d": '{"error": "quota used up"}'}, "d.rows", "quota used up"),
        ({"success": False, "d": ROWS}, "d.rows", "success"),
        (soap("<error>no access</error>"), ".//row", "no access"),
        ({"m": [{"b": ROWS}, {"b": ROWS[:-4]}]}, "m.*.b.rows", "broken"),
    ],
)
def test_fault_in_a_string(serve, reply, path, said):
    with pytest.raises(RestConnectorError, match=said):
        read(serve, reply, records_path=path)


@pytest.mark.parametrize(("wrap", "path"), [(soap, ".//row"), (lambda text: {"d": text}, "d.row")])
def test_later_page_with_a_message_in_the_string(serve, wrap, path):
    def pages(last):
        return lambda call: wrap(TREE if call.integer("page", 1) == 1 else last)

    for last in ("", "<all/>"):
        assert read(serve, pages(last), records_path=path, pagination="page") == {"n": [1, 2]}
    for last in ("Try later", "<all><r", "<busy>Try later</busy>"):
        with pytest.raises(ParseError, match="In the string"):
            read(serve, pages(last), records_path=path, pagination="page")


def test_xml_in_a_string_loads_no_outside_entity(serve, tmp_path):
    (file := tmp_path / "own.txt").write_text("private")
    text = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{file.as_uri()}">]><a><row><n>&e;</n></row></a>'
    with pytest.raises(ParseError, match="broken"):
        read(serve, {"d": text}, records_path="d.row")


LISTS = {"t": [1, 2, 3], "v": ["a", None, "c"]}


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"unit": "m", "by": LISTS}, "by"),
        ({"unit": "m", "by": LISTS}, None),
        ({"s": "ok", **LISTS}, "."),
        ({"d": json.dumps({"by": LISTS})}, "d.by"),
        ([{"by": {k: v[at:][:2] for k, v in LISTS.items()}} for at in (0, 2)], "*.by"),
        (Reply('{"t": [1, 2], "v": ["a", null]}\n{"t": [3], "v": ["c"]}'), None),
    ],
)
def test_list_for_each_column(serve, reply, path):
    assert read(serve, reply, records_path=path, records_orient="columns") == LISTS


@pytest.mark.parametrize("path", [".", "by"])
def test_columns_are_paged(serve, path):
    def script(call):
        n = call.integer("cursor", 1)
        page = {"n": [n, n + 1], "m": [0, 0], "next_cursor": str(n + 2) if n < 3 else None}
        return page if path == "." else {"by": page}

    assert read(serve, script, records_path=path, records_orient="columns")["n"] == [1, 2, 3, 4]


def test_unequal_lists_are_named(serve):
    with pytest.raises(ParseError, match=r"at by .* t has 3, w has 1 and v has 3"):
        read(serve, {"by": LISTS | {"w": [0]}}, records_path="by", records_orient="columns")


@pytest.mark.parametrize("reply", [numbered(1, 2), {"message": "Back soon"}, xml(TREE)])
def test_columns_where_there_are_none(serve, reply):
    with pytest.raises(ParseError, match="records_orient"):
        read(serve, reply, records_orient="columns")


@pytest.mark.parametrize("reply", [LISTS, {"unit": "m", "by": LISTS}])
def test_columns_are_suggested(serve, reply):
    connection = serve(reply).connection()
    assert columns(connection.replace(**connection.test().suggested).read()) == LISTS


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"base": "EUR", "fx": dict.fromkeys(["AUD", "CAD", "JPY", "SEK"], 1.5)}, "fx.*"),
        ({"data": [{"id": 1, "lines": numbered(1, 2)}]}, "data.*.lines"),
        ({"data": [{"id": 1, "lines": numbered(1, 2)}]}, "explode"),
        ({"payload": ROWS}, '"payload"'),
        (soap(TREE), "Out/Result//name"),
    ],
)
def test_report_leads_to_other_rows(serve, reply, said):
    assert said in str(serve(reply).connection().test())


def test_missing_wildcard_is_suggested(serve):
    connection = serve({"data": [{"lines": numbered(1, 2)}]}).connection(records_path="data.lines")
    with pytest.raises(ParseError) as caught:
        connection.read()
    assert caught.value.suggested == {"records_path": "data.*.lines"}
    assert connection.test().suggested["records_path"] == "data.*.lines"


@pytest.mark.parametrize("given", [{"dtypes": {"lines.n": "string"}}, {"explode": "lines.n"}])
def test_field_inside_a_list_leads_to_explode(serve, given):
    with pytest.raises(ConfigError) as caught:
        serve([{"id": 1, "lines": numbered(1, 2)}]).connection().read(**given)
    assert "explode" in caught.value.hint


@pytest.mark.parametrize("label", ["application/json", "text/javascript", "text/html", None])
@pytest.mark.parametrize(
    "wrapper",
    [
        ")]}',\n%s",
        "for (;;);%s",
        "/**/ typeof f === 'function' && f(%s);",
        "a.b_1 (\n%s\n) // end\n",
    ],
)
def test_wrapper_is_skipped(serve, wrapper, label):
    assert read(serve, Reply(wrapper % ROWS, label)) == {"n": [1, 2]}


def test_jsonp_that_is_cut_short(serve):
    with pytest.raises(ParseError, match="cut short"):
        read(serve, Reply(f"f({ROWS}", "text/javascript"))


@pytest.mark.parametrize(("frame", "joint"), [("[%s]", ","), ("%s", "\n")])
def test_nan_and_infinity(serve, frame, joint):
    words = ["NaN", "Infinity", "-Infinity", "2"]
    text = frame % joint.join(f'{{"v": {word}, "s": "\\" {word}"}}' for word in words)
    assert read(serve, Reply(text)) == {
        "v": [None, math.inf, -math.inf, 2],
        "s": [f'" {word}' for word in words],
    }


def test_infinity_with_a_dtype_and_among_text(serve):
    connection = serve(Reply('[{"a": Infinity, "b": -Infinity}, {"a": 1, "b": "x"}]')).connection()
    found = columns(connection.read(dtypes={"a": "float"}))
    assert found == {"a": [math.inf, 1], "b": ["-Infinity", "x"]}
    assert columns(connection.read(dtypes={"a": "string"}))["a"] == ["Infinity", "1"]


def test_nan_late_in_large_json_lines(serve):
    line = '{"v": %s, "s": "' + "x" * 1000 + '"}\n'
    frame = serve(Reply(line % 1.5 * 9000 + line % "NaN" + line % 1.5)).connection().read()
    assert len(frame) == 9002 and frame["v"].isna().sum() == 1


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7"] * 9 + ["2,000", "-1,250.50"], [7] * 9 + [2000, -1250.5]),
        (["3,5", "1 250,50", "2\u202f000"], [3.5, 1250.5, 2000]),
        (["1.250,50", "1.000"], [1250.5, 1000]),
        (["1'250.50", "0.5"], [1250.5, 0.5]),
        (["110 001", "2.5"], None),
        (["1,250.50", "1 250,50"], None),
        (["1,250.50", "12,34.5"], None),
    ],
)
def test_grouped_digits(serve, delimiter, cells, expected):
    text = f"k{delimiter}v\n" + "".join(f'a{delimiter}"{cell}"\n' for cell in cells)
    assert read(serve, Reply(text, "text/csv"))["v"] == (expected or cells)


@pytest.mark.parametrize("cell", ["1,250.50", "1 250,50"])
def test_grouped_digits_with_a_dtype(serve, cell):
    connection = serve(Reply(f'k,v\na,"{cell}"\nb,3\n', "text/csv")).connection()
    assert columns(connection.read(dtypes={"v": "decimal"}))["v"] == [Decimal("1250.5"), 3]


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(serve, pack):
    same = {"n": [2**62, None], "code": ["007", "1"], "f": [math.inf, 0.1]}
    same["d"] = [Decimal("12345678901234567.89"), None]
    more = {"at": pa.array([1, None], pa.timestamp("ns", "UTC")), "o": [{"a": [1]}, {"a": []}]}
    connection = serve(Reply(pack(parquet(pa.table(same | more))), None)).connection()
    at = ["1970-01-01T00:00:00.000000001+00:00", None]
    assert columns(connection.read()) == same | {"at": at, "o.a": [[1], []]}
    report = connection.test()
    assert report.ok and len(connection.replace(**report.suggested).read()) == 2


def test_parquet_keeps_nanoseconds_and_short_floats_at_any_depth(serve):
    time, single = pa.time64("ns"), pa.float32()
    table = {
        "t": pa.array([123456789], time),
        "o": pa.array([{"t": 1}], pa.struct({"t": time})),
        "l": pa.array([[0.1]], pa.list_(single)),
        "m": pa.array([[("k", 0.1)]], pa.map_(pa.string(), single)),
    }
    times = {"t": ["00:00:00.123456789"], "o.t": ["00:00:00.000000001"]}
    found = read(serve, Reply(parquet(pa.table(table)), None))
    assert found == times | {"l": [[0.1]], "m.k": [0.1]}


def test_parquet_that_is_cut_short_or_too_large(serve):
    whole = parquet(pa.table({"s": [f"{n:0500}" for n in range(1000)]}))
    with pytest.raises(ParseError, match="whole Parquet"):
        read(serve, Reply(whole[:-20], None))
    with pytest.raises(ParseError, match="unpacks"):
        read(serve, Reply(whole, None), max_response_bytes=200_000)


def test_a_records_own_key_field_stays_apart_from_the_keys(serve):
    found = read(serve, {"d": {"a": {"#key": "own"}, "b": {"n": 1}}}, records_path="d.*")
    assert found == {"#key": ["a", "b"], "#key2": ["own", None], "n": [None, 1]}


@pytest.mark.parametrize(
    "group",
    [
        {"error": "denied"},
        {"id": 2, "stats": {"error": {"message": "denied"}}},
        {"stats": {"rows": [], "errors": ["timeout"]}},
    ],
)
def test_an_error_in_place_of_a_groups_rows_raises(serve, group):
    reply = {"d": [{"stats": {"rows": [{"n": 1}]}}, group]}
    with pytest.raises(RestConnectorError, match="reports a failure"):
        read(serve, reply, records_path="d.*.stats.rows")


@pytest.mark.parametrize(
    "group", [{"id": 2, "error": "crashed"}, {"build": "b", "error": "crashed"}, {"error": None}]
)
def test_a_group_without_rows_may_have_an_error_field(serve, group):
    reply = {"d": [{"rows": [{"n": 1}]}, group]}
    assert read(serve, reply, records_path="d.*.rows") == {"n": [1]}


def test_xlsx(serve):
    book = openpyxl.Workbook()
    for row in [["code", "v", "day"], ["007", 1.5, datetime.date(2024, 2, 29)], ["Total", 2]]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    found = read(serve, Reply(file.getvalue(), "application/octet-stream"))
    assert found == {"code": ["007", "Total"], "v": [1.5, 2], "day": ["2024-02-29", None]}


@pytest.mark.parametrize("wrap", [list, lambda rows: {"orders": rows}])
def test_sync_refuses_a_notice_after_only_empty_lists(serve, tmp_path, wrap):
    server, path = serve(wrap([])), tmp_path / "a.db"
    connection = server.connection()
    for _ in range(2):
        connection.sync(f"sqlite:///{path}", table="t")
    server.script = {"title": "Closed for stocktaking", "until": "noon"}
    with pytest.raises(ParseError, match="Earlier runs"):
        connection.sync(f"sqlite:///{path}", table="t")
    server.script = Reply(json.dumps(wrap([{"n": math.inf}])))
    connection.sync(f"sqlite:///{path}", table="t")
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT n FROM t").fetchall() == [(math.inf,)]


def test_a_later_response_may_leave_its_rows_out_beside_the_same_other_lists(serve):
    headings = {"headings": [{"name": "day"}]}
    api = serve(lambda call: headings | ({} if call.path == "/2" else {"rows": [{"n": 1}]}))
    days = api.connection(resource_path="/{{day}}", records_path="rows")
    assert days.read(for_each=[1, 2, 3])["parent.day"].tolist() == [1, 3]


def test_a_column_list_inside_an_object_that_also_has_single_values(serve):
    body = {"at": [1, 2], "wind": {"unit": "kn", "speed": [7, 9], "sources": ["mast"]}}
    frame = serve(body).connection(records_path=".", records_orient="columns").read()
    assert frame.to_dict("list") == {"at": [1, 2], "wind.speed": [7, 9]}


@pytest.mark.parametrize(
    "text",
    ["Notice: a, b\n[1,2]\n", '// hi\r\n{\n  "id": 1\n}', '```json\n[{"id": 1}, {"id": 2}]\n```\n'],
)
def test_json_below_other_text_is_not_taken_for_csv(serve, text):
    with pytest.raises(ParseError, match="before the JSON, which starts at line 2"):
        serve(Reply(text, JSON)).connection().read()


def test_csv_that_is_labelled_json_may_have_a_line_with_a_bracket(serve):
    frame = serve(Reply("ref,n\n[1],2\n", JSON)).connection().read()
    assert columns(frame) == {"ref": ["[1]"], "n": [2]}
