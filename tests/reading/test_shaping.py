"""transform, pivot, dtypes, parse_dates, select, exclude, rename and column_names."""

import datetime
import io
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import ConfigError, IncompleteReadError, ParseError
from tests.loopback import Reply, columns, numbered

CSV, XML = "text/csv", "application/xml"
SHIPS = [
    {
        "imoNumber": 1,
        "owner": {"legalName": "Tern", "phone": "555-01"},
        "crew": [{"rank": "mate", "phone": "555-02"}, {"phone": "555-03"}],
    },
    {"imoNumber": 2, "owner": None, "crew": []},
]


@pytest.fixture
def paged(serve):
    def connect(*pages, **extra):
        def script(call):
            number = call.integer("page", 1)
            return {"rows": pages[number - 1] if number <= len(pages) else [], **extra}

        return serve(script).connection(pagination="page", first_page=1, records_path="rows")

    return connect


def test_a_transform_gets_and_gives_exact_values(serve):
    api = serve(Reply('[{"sum": 12345678901234567.89, "id": 18446744073709551617}]'))
    frame = api.connection().read(transform=lambda r: r | {"sum": r["sum"] + 1})
    assert columns(frame) == {"sum": [Decimal("12345678901234568.89")], "id": [2**64 + 1]}


def test_paging_counts_the_records_as_sent(paged):
    def late_ones_twice(record):
        return [record, record] if record["n"] > 4 else None

    pages = numbered(1, 2), numbered(3, 4), numbered(5, 6)
    assert columns(paged(*pages, total=6).read(transform=late_ones_twice)) == {"n": [5, 5, 6, 6]}
    assert columns(paged(*pages).read(transform=late_ones_twice, limit=3)) == {"n": [5, 5, 6]}
    with pytest.raises(IncompleteReadError):
        paged(*pages, total=7).read(transform=lambda record: [record, record])


def test_a_failed_transform_names_its_record(paged):
    connection = paged(numbered(1, 2), numbered(3, 4))
    with pytest.raises(ConfigError, match="Record 3: transform raised ZeroDivision") as caught:
        connection.read(transform=lambda record: {"q": 1 / (record["n"] - 3)})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("result", [5, ["a"], {"v": object()}, {"v": b"x"}, {1: 1, "1": 2}])
def test_a_transform_must_give_records(serve, result):
    with pytest.raises(ConfigError, match="Record 1: transform returned"):
        serve(numbered(1, 1)).connection().read(transform=lambda record: result)


def test_a_transform_of_csv(serve):
    def split(row):
        return {"kg": row["kg"] or 0, "share": 1.125, "ok": True, "tag": row["tag"].split("|")}

    api = serve(Reply("kg;tag\n1,5;a|007\n;c\n", CSV))
    assert columns(api.connection().read(transform=split, explode="tag")) == {
        "kg": [1.5, 1.5, 0],
        "share": [1.125] * 3,
        "ok": [True] * 3,
        "tag": ["a", "007", "c"],
    }


@pytest.mark.parametrize(
    "pair",
    [
        lambda name, value: {"Value": value, "Key": name},
        lambda name, value: {"antwort": value, "frage": name},
        lambda name, value: {"key": name, f"{type(value).__name__}Value": value},
        lambda name, value: [name, value],
    ],
)
def test_a_pivot_finds_the_names(serve, pair):
    rows = [{"p": [pair("hull", hull), pair("masts", n)]} for n, hull in enumerate(["oak", "ash"])]
    frame = serve([*rows, {"p": []}]).connection().read(pivot="p")
    assert columns(frame) == {"p.hull": ["oak", "ash", None], "p.masts": [0, 1, None]}


def test_a_pivot_loses_nothing(serve):
    text = '[{"p": [{"name": "draft", "value": 1.00000000000000000001, "unit": "m"}]}]'
    frame = serve(Reply(text)).connection(records_path="").read(pivot="p")
    assert columns(frame) == {"p.draft": [Decimal("1.00000000000000000001")], "p.draft.unit": ["m"]}


def test_a_pivot_of_xml(serve):
    ship = '<ship><p><f name="hull">oak</f>%s</p></ship>'
    text = f"""<all>{ship % '<f name="masts">3</f>'}{ship % ""}</all>"""
    frame = serve(Reply(text, XML)).connection(records_path="ship").read(pivot="p")
    assert columns(frame) == {"p.hull": ["oak", "oak"], "p.masts": [3, None]}


def test_a_repeated_name_in_a_pivot(paged):
    pair = {"name": "hull", "value": 1}
    with pytest.raises(ParseError, match="Record 2: Item 2 of p repeats the name 'hull'"):
        paged([{"id": 1, "p": [pair]}], [{"id": 2, "p": [pair, pair]}]).read(pivot="p")


@pytest.mark.parametrize(
    ("dtype", "value", "wanted"),
    [
        ("datetime:s", 1930000000.25, "2031-02-27T23:06:40.25Z"),
        ("datetime:s", "-1", "1969-12-31T23:59:59Z"),
        ("datetime:ms", 1930000000001, "2031-02-27T23:06:40.001Z"),
        ("datetime:ns", 1930000000000000001, "2031-02-27T23:06:40.000000001Z"),
        ("datetime:%d/%m/%Y %H:%M", "09/03/2031 08:15", "2031-03-09T08:15"),
        ("datetime:[%Y%m%d %H%z]", "[20310309 08+0100]", "2031-03-09T07:00Z"),
        ("date:%Y-%d-%m", "2031-09-03", "2031-03-09"),
        ("date:%Y%m%d", 20310309, "2031-03-09"),
    ],
)
def test_units_and_patterns(serve, dtype, value, wanted):
    frame = serve([{"t": value}, {"t": None}]).connection().read(dtypes={"t": dtype})
    assert pd.Timestamp(frame["t"][0]) == pd.Timestamp(wanted) and pd.isna(frame["t"][1])


@pytest.mark.parametrize(
    ("dtype", "value"), [("datetime:s", 1930000000001), ("date:%d.%m.%Y", "31.02.2031")]
)
def test_a_time_that_does_not_fit(serve, dtype, value):
    with pytest.raises(ParseError, match=f"Column t has '{value}' in row 2"):
        serve([{"t": None}, {"t": value}]).connection().read(dtypes={"t": dtype})


def test_globs_in_dtypes(serve):
    dtypes = {"*": "string", "*Number": "float", "crew": "json", "*_at": "datetime"}
    table = serve(SHIPS[::-1]).connection().read_arrow(dtypes=dtypes)
    assert dict(zip(table.schema.names, table.schema.types, strict=True)) == {
        "imoNumber": pa.float64(),
        "crew": pa.json_(),
        "owner.legalName": pa.string(),
        "owner.phone": pa.string(),
    }
    assert "owner" in serve(SHIPS).connection().read(dtypes={"own*": "json"})


@pytest.mark.parametrize("reply", [[{"ab": 1, "a*": 2}], Reply("ab,a*\n1,2\n", CSV)])
def test_a_name_that_is_a_column_is_no_glob(serve, reply):
    read = serve(reply).connection().read
    assert columns(read(dtypes={"a*": "string"})) == {"ab": [1], "a*": ["2"]}
    assert columns(read(select="a*")) == {"a*": [2]}
    assert columns(read(exclude="a*")) == {"ab": [1]}


@pytest.mark.parametrize(
    "options", [{"dtypes": {"a*": "string"}}, {"select": "a*"}, {"exclude": "a*"}]
)
def test_a_glob_that_a_later_page_has_as_a_column_raises(paged, options):
    connection = paged([{"id": 1, "ab": 1}], [{"id": 2, "a*": 2}])
    with pytest.raises(ConfigError, match=r"a\* was taken as a glob"):
        list(connection.read_chunks(**options))


def test_a_for_each_column_is_no_glob_under_its_full_name(serve):
    connection = serve([{"ka": 1}]).connection(query_params={"a": "{{kk}}", "b": "{{k*}}"})
    dtypes = {"parent.k*": "string", "k*": "string"}
    frame = connection.read(for_each=[{"kk": 2, "k*": 3}], dtypes=dtypes)
    assert columns(frame) == {"ka": ["1"], "parent.kk": [2], "parent.k*": ["3"]}


def test_brackets_name_a_late_column_and_leave_the_others(paged):
    connection = paged([{"ab": 1}], [{"a*": 2}])
    *_, last = connection.read_chunks(dtypes={"a[*]": "string"})
    assert (last["ab"].dtype, last["a*"].tolist()) == ("Int64", ["2"])


def test_dates_are_decided_over_the_whole_read(paged):
    day, time = "2031-03-09", "2031-03-09T08:15:00"
    late = {"day": "", "time": time, "word": "soon", "zones": time + "Z", "bad": "2031-02-30"}
    first = dict.fromkeys(late, day) | {"code": "20310309", "far": "9999-12-31T00:00:00"}
    table = paged([first], [late | {"far": time + ".123456789"}]).read_arrow(parse_dates=True)
    assert table["day"].to_pylist() == [datetime.date(2031, 3, 9), None]
    assert table.schema.types[1:] == [pa.timestamp("us"), *[pa.string()] * 5]


@pytest.mark.parametrize("exclude", [["*.phone"], ["owner.phone", "crew.phone"], ["*phone"]])
def test_exclude_reaches_into_objects_and_lists(serve, exclude):
    assert columns(serve(SHIPS).connection().read(exclude=exclude)) == {
        "imoNumber": [1, 2],
        "owner.legalName": ["Tern", None],
        "crew": [[{"rank": "mate"}, {}], []],
    }


@pytest.mark.parametrize("path", ["crew.rank", "crew.*.rank"])
def test_select_orders_the_columns(serve, path):
    frame = serve(SHIPS).connection().read(select=[path, "owner"], exclude="owner.phone")
    assert list(columns(frame).items()) == [
        ("crew", [[{"rank": "mate"}, {}], []]),
        ("owner.legalName", ["Tern", None]),
    ]


def test_names_that_no_row_has(serve, caplog):
    read = serve(SHIPS).connection().read
    for mistake in ({"select": ["owner", "crow"]}, {"pivot": "crow"}, {"rename": {"crow": "c"}}):
        with pytest.raises(ConfigError, match=r"names crow.*Did you mean crew"):
            read(**mistake)
    with pytest.raises(ConfigError, match="select names z"):
        read(select="z*")
    assert len(read(select=["crew", "z*"], exclude=["crow", "y*"])) == 2
    assert [r.message[:18] for r in caplog.records] == ["exclude names crow"]
    assert serve([]).connection().read(select="crow").empty


def test_an_excluded_object_may_have_any_number_of_keys(serve):
    api = serve([{"n": n, "seen": {f"k{n}": 1}} for n in range(5100)])
    assert list(api.connection().read(exclude="seen", dtypes={"seen.k1": "float"})) == ["n"]


def test_for_each_columns_are_chosen_too(serve):
    connection = serve(numbered(1, 1)).connection(resource_path="/{{port}}")
    assert list(connection.read(for_each=["a"], exclude="parent.port")) == ["n"]
    assert list(connection.read(for_each=["a"], column_names="snake")) == ["n", "parent__port"]


def test_snake_names(serve):
    names = {
        "HTTPStatus": "http_status",
        "userIDs": "user_ids",
        "Net Weight (kg)": "net_weight_kg",
        "größeInCm": "größe_in_cm",
        "_id": "_id",
        "callSign": "call_sign_2",
        "call_sign": "call_sign",
    }
    frame = serve([{name: name for name in names}]).connection().read(column_names="snake")
    assert {values[0]: name for name, values in columns(frame).items()} == names


def test_rename_swaps_and_keeps_clashes_apart(serve):
    read = serve([{"a": 1, "b": 2, "c": {"d": 3}}]).connection().read
    assert columns(read(rename={"a": "b", "b": "a", "c": "e"})) == {"b": [1], "a": [2], "e.d": [3]}
    assert columns(read(rename={"a": "b"}, exclude="c")) == {"b": [1], "b_2": [2]}


def test_every_kind_of_read_is_shaped(paged):
    connection, file = paged(SHIPS[:1], SHIPS[1:]), io.BytesIO()
    how = {"select": "imoNumber", "dtypes": {"imoNumber": "string"}, "column_names": "snake"}
    wanted = {"imo_number": ["1", "2"]}
    assert connection.read_arrow(**how).to_pydict() == wanted
    assert columns(pd.concat(connection.read_chunks(**how))) == wanted
    connection.read_to(file, format="jsonl", **how)
    assert [json.loads(line)["imo_number"] for line in file.getvalue().splitlines()] == ["1", "2"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"transform": "len"},
        {"pivot": 1},
        {"select": []},
        {"exclude": [1]},
        {"rename": ["a"]},
        {"column_names": "camel"},
        {"parse_dates": ["a"]},
        {"dtypes": {"a": "datetime:hours"}},
        {"dtypes": {"a": "date:%Q"}},
        {"dtypes": {"a": "integer:s"}},
    ],
)
def test_bad_arguments_fail_before_any_request(serve, arguments):
    api = serve([])
    with pytest.raises(ConfigError, match=next(iter(arguments))):
        api.connection().read(**arguments)
    assert not api.calls


def test_a_transform_that_changes_nothing(serve):
    text = '[{"a": 1.10, "b": [1E2, {"c": 0.1000000000000000000001}]}, {"a": "x", "b": []}]'
    read = serve(Reply(text)).connection().read
    assert columns(read(transform=dict, dtypes={"b": "string"})) == {
        "a": ["1.10", "x"],
        "b": ['[1E2,{"c":0.1000000000000000000001}]', "[]"],
    }


def test_xml_is_shaped_by_local_names(serve):
    ship = '<s:ship id="%s"><s:built>2031-03-09</s:built>%s</s:ship>'
    hand = "<s:hand><s:rank>mate</s:rank><s:phone>555</s:phone></s:hand>"
    text = f'<all xmlns:s="urn:s">{ship % (1, hand * 2)}{ship % (2, hand)}</all>'
    read = serve(Reply(text, XML)).connection().read_arrow
    how = {"exclude": "hand.phone", "parse_dates": True, "column_names": "snake"}
    assert read(transform=lambda record: record | {"kg": 1.5}, **how).to_pydict() == {
        "id": [1, 2],
        "built": [datetime.date(2031, 3, 9)] * 2,
        "hand": [[{"rank": "mate"}] * 2, [{"rank": "mate"}]],
        "kg": [1.5, 1.5],
    }


def test_a_transform_may_give_infinity_and_nan(serve):
    values = {"top": float("inf"), "none": float("nan"), "gap": pd.NA}
    frame = serve(numbered(1, 1)).connection().read(transform=lambda record: values)
    assert columns(frame) == {"top": [float("inf")], "none": [None], "gap": [None]}


@pytest.mark.parametrize("explode", [None, "ship.crew"])
@pytest.mark.parametrize(
    "name",
    [
        "ship.crew.*.kin.phone",
        "*.crew.*.kin.*.phone",
        "ship.crew[*].kin[*].phone",
        "ship.crew[].kin.phone",
    ],
)
def test_a_path_may_spell_out_the_items_of_a_list(serve, name, explode):
    api = serve([{"id": 1, "ship": {"crew": [{"kin": [{"phone": "555", "town": "Oban"}]}]}}])
    left = str(columns(api.connection().read(exclude=name, explode=explode)))
    assert "Oban" in left and "555" not in left
    chosen = str(columns(api.connection().read(select=["id", name], explode=explode)))
    assert "555" in chosen and "Oban" not in chosen


def test_a_star_covers_a_single_xml_item_but_no_plain_json_object(serve):
    ship = "<ship><id>1</id><crew><phone>555</phone><rank>mate</rank></crew></ship>"
    api = serve(Reply(f"<ships>{ship * 2}</ships>", XML))
    assert list(api.connection().read(exclude="crew.*.phone")) == ["id", "crew.rank"]
    api.script = [{"crew": {"phone": "555", "mate": {"phone": "556"}}}]
    assert list(api.connection().read(exclude="crew.*.phone")) == ["crew.phone"]


@pytest.mark.parametrize("name", ["legal_name", "*_name"])
def test_excluding_a_final_name_says_that_the_column_was_kept(serve, caplog, name):
    serve([{"legalName": "Tern"}]).connection().read(column_names="snake", exclude=name)
    assert "legal_name was kept" in caplog.text and "exclude legalName" in caplog.text


def test_an_excluded_name_may_repeat_in_a_pivot(serve):
    pairs = [{"name": name, "value": 1} for name in ("phone", "phone", "masts")]
    connection = serve([{"id": 1, "specs": pairs}]).connection()
    assert list(connection.read(pivot="specs", exclude="specs.phone")) == ["id", "specs.masts"]


def test_a_pivot_of_a_csv_column(serve):
    with pytest.raises(ConfigError, match="specs, a column of text"):
        serve(Reply("id,specs\n1,oak\n", CSV)).connection().read(pivot="specs")


def test_snake_names_keep_combining_marks(serve):
    frame = serve([{"नाम": 1, "नीम": 2, "ชื่อ": 3}]).connection().read(column_names="snake")
    assert list(frame) == ["नाम", "नीम", "ชื่อ"]


def test_a_bare_name_leads_to_the_nested_columns(serve, caplog):
    connection = serve([{"owner": {"mail": "o"}}]).connection(resource_path="/ships/{{mail}}")
    connection.read(for_each=[{"mail": "p"}], exclude="mail")
    assert "Did you mean owner.mail or parent.mail?" in caplog.text
