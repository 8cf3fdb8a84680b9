"""Every partition has one schema, and no value is dropped, nulled or rounded to fit it."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from rest_connector import ConfigError, ParseError
from tests.loopback import CSV, XML, Reply
from tests.spark.support import Loaded

FORMS = {
    "json": lambda text: Reply(f'[{{"id": 1, "v": {text}}}]'),
    "csv": lambda text: Reply(f"id;v\n1;{text}\n", CSV),
    "xml": lambda text: Reply(f"<rows><row><id>1</id>{text}</row></rows>", XML),
}


@pytest.fixture
def read(coordinator, serve):
    """Column v, from a response for each text, each in its own partition. The first is sampled."""

    def run(form, *texts, kind=None, **options):
        server = serve(lambda call: FORMS[form](texts[call.integer("p")]))
        options |= {} if kind else {"sample_rows": 1}
        options |= {"records_path": "./row"} if form == "xml" else {}
        schema = kind and {"id": pa.int64(), "v": kind, "parent.p": pa.int64()}
        places = list(range(len(texts)))
        rows = Loaded(
            coordinator, server, schema, query_params="p={{p}}", for_each=places, **options
        ).rows()
        return [row["v"] for row in rows]

    return run


@pytest.mark.parametrize(
    ("form", "texts", "values"),
    [
        ("csv", ["007", "12", "1.50", "true"], ["007", "12", "1.50", "true"]),
        ("csv", ["", "1.50", "007"], [None, "1.50", "007"]),
        ("csv", ["12,5", "12.500"], [12.5, 12500.0]),
        ("json", ['"a"', "1.50", "true"], ["a", "1.50", "true"]),
        ("json", ["1.5", "2", "null"], [1.5, 2.0, None]),
        ("json", ["1", "2.0", str(2**63 - 1)], [1, 2, 2**63 - 1]),
        ("json", ["99999999999999.99", "0.1"], [Decimal("99999999999999.99"), Decimal("0.1")]),
        ("json", [str(10**50), "1"], [str(10**50), "1"]),
        ("json", ["null", '"x"'], [None, "x"]),
        ("json", ["[]", '["x"]', "null"], [[], ["x"], None]),
        ("json", ['[1, "a"]', "[2]"], ['[1,"a"]', "[2]"]),
        ("json", ['[{"a": 1, "b": null}]', '[{"b": "x"}, null]'],
         [[{"a": 1, "b": None}], [{"a": None, "b": "x"}, None]]),
        ("xml", ["<v>007</v><v>a</v>", "<v>12</v>"], [["007", "a"], ["12"]]),
    ],
)  # fmt: skip
def test_later_partitions_are_typed_as_the_sample_was(read, form, texts, values):
    found = read(form, *texts)
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    ("form", "sample", "later", "named"),
    [
        ("csv", "12", "007", "v has '007'"),
        ("csv", "12,5", "1.5", "v has '1.5'"),
        ("json", "1", "1.5", "v has 1.5"),
        ("json", "1", '"7"', "v has '7'"),
        ("json", "1", "true", "v has 'true'"),
        ("json", "1", str(2**63), f"v has {2**63}"),
        ("json", "1.5", "99999999999999.99", "v has 99999999999999.99"),
        ("json", "1.5", str(2**53 + 1), f"v has {2**53 + 1}"),
        ("json", "99999999999999.99", "0.125", "v has 0.125"),
        ("json", "true", "0", "v has '0'"),
        ("json", "null", "5", "v has 5"),
        ("json", "[1]", "[1.5]", "v has 1.5"),
        ("json", "[1]", "3", "v has '3'"),
        ("json", '[1, "a"]', '"12"', "v has '12'"),
        ("json", "1", '1, "late": 2', "records have late"),
        ("json", "null", '{"a": 1}', "records have v.a"),
        ("json", '[{"a": 1}]', '[{"a": 1, "b": 2}]', "records have v.b"),
        ("xml", "<v>a</v>", "<v>a</v><v>b</v>", "v has"),
    ],
)
def test_what_the_sample_did_not_show_fails_with_a_hint(read, form, sample, later, named):
    with pytest.raises(ParseError) as caught:
        read(form, sample, later)
    assert named in str(caught.value)
    assert "dtypes, raise sample_rows, or give a schema" in str(caught.value)


def test_dtypes_fixes_a_later_column_and_a_later_value(read):
    assert read("json", "1", '1.5, "late": 2', dtypes={"v": "float", "late": "int"}) == [1.0, 1.5]


PAIR = pa.struct({"a": pa.int32(), "b": pa.list_(pa.string())})


@pytest.mark.parametrize(
    ("form", "kind", "text", "value"),
    [
        ("csv", pa.string(), "007", "007"),
        ("csv", pa.int16(), "007", 7),
        ("json", pa.string(), "1.50", "1.50"),
        ("json", pa.float64(), "0.30000000000000004", 0.30000000000000004),
        ("json", pa.float64(), "1.5e-300", 1.5e-300),
        ("json", pa.float64(), "1.5e-12", 1.5e-12),
        ("json", pa.float64(), "1e22", 1e22),
        ("json", pa.float64(), "0", 0.0),
        ("json", pa.float32(), "0.5", 0.5),
        ("json", pa.decimal128(6, 2), '"1234.5"', Decimal("1234.50")),
        ("json", pa.decimal128(38, 0), "9" * 38, Decimal("9" * 38)),
        ("json", pa.date32(), '"2031-03-09"', dt.date(2031, 3, 9)),
        ("json", pa.timestamp("us"), '"2031-03-09T08:15"', dt.datetime(2031, 3, 9, 8, 15)),
        ("json", pa.timestamp("us", "UTC"), '"2031-03-09T08:15:00+02:00"',
         dt.datetime(2031, 3, 9, 6, 15, tzinfo=dt.UTC)),
        ("json", PAIR, '{"b": ["x", 2]}', {"a": None, "b": ["x", "2"]}),
        ("json", PAIR, "null", None),
        ("json", pa.list_(PAIR), '[null, {"a": 1}]', [None, {"a": 1, "b": None}]),
        ("json", pa.map_(pa.string(), pa.int64()), '{"x": 1, "y": null}', [("x", 1), ("y", None)]),
        ("xml", PAIR, "<v><a>1</a><b>007</b></v>", {"a": 1, "b": ["007"]}),
    ],
)  # fmt: skip
def test_a_users_schema_converts(read, form, kind, text, value):
    assert read(form, text, kind=kind) == [value]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (pa.int32(), str(2**31)),
        (pa.int64(), "1.5"),
        (pa.int64(), '"many"'),
        (pa.float64(), "99999999999999.99"),
        (pa.float64(), "1e999"),
        (pa.float32(), "16777217"),
        (pa.decimal128(6, 2), "0.125"),
        (pa.decimal128(6, 2), "12345"),
        (pa.decimal128(6, 2), "1e-90"),
        (pa.date32(), '"2031-03-09T08:15:00"'),
        (pa.timestamp("us", "UTC"), '"2031-03-09T08:15:00"'),
        (pa.timestamp("us", "UTC"), '"2031-03-09T08:15:00.123456789Z"'),
        (pa.list_(pa.int64()), "[1.5]"),
        (pa.list_(pa.int64()), "1"),
        (PAIR, '{"a": 1, "c": 2}'),
    ],
)
def test_a_users_schema_alters_no_value(read, kind, text):
    with pytest.raises(ParseError, match=r"(Column v has|records have v\.c).* the schema"):
        read("json", text, kind=kind)


def test_a_schema_with_fewer_columns_is_a_choice(read):
    texts = '{"a": 1, "c": 2}, "more": 3', "null"
    with pytest.raises(ParseError, match=r"records have more.*other_columns to ignore"):
        read("json", *texts, kind=PAIR)
    assert read("json", *texts, kind=PAIR, other_columns="ignore") == [{"a": 1, "b": None}, None]


def test_an_object_that_is_null_throughout_a_partition_is_no_other_column(coordinator, serve):
    server = serve([{"id": 1, "owner": None, "tags": {}}])
    schema = {"id": pa.int64(), "owner.name": pa.string(), "tags.a": pa.string()}
    assert Loaded(coordinator, server, schema).rows() == [
        {"id": 1, "owner.name": None, "tags.a": None}
    ]


@pytest.mark.parametrize(
    ("form", "name", "text"),
    [
        ("json", "v", '{"a": 1}'),
        ("json", "v.a", '[{"a": 1}]'),
        ("xml", "v", "<v><a>1</a></v>"),
        ("xml", "v.a", "<v><a>1</a></v><v><a>2</a></v>"),
    ],
)
def test_ignoring_other_columns_nulls_none_of_the_schemas(coordinator, serve, form, name, text):
    path = {"records_path": "./row"} if form == "xml" else {}
    server, schema = serve(FORMS[form](text)), {name: pa.string()}
    with pytest.raises(ParseError, match=r"(an|no) object"):
        Loaded(coordinator, server, schema, other_columns="ignore", **path).rows()


@pytest.mark.parametrize("schema", [{"ID": pa.int64()}, {"v": pa.struct({"A": pa.int64()})}])
def test_ignoring_other_columns_hides_no_name_in_another_case(coordinator, serve, schema):
    server = serve([{"id": 1, "v": {"a": 2}}])
    with pytest.raises(ConfigError, match=r"which the records spell (id|v\.a)"):
        Loaded(coordinator, server, schema, other_columns="ignore").rows()


def test_an_attribute_can_be_left_out_and_an_object_kept_as_text(read):
    assert read("xml", '<v unit="kg">5</v>', kind=pa.int64(), other_columns="ignore") == [5]
    assert read("json", '{"a": 1.50}', kind=pa.string(), dtypes={"v": "json"}) == ['{"a":1.50}']


def test_not_null_is_checked(coordinator, serve):
    with pytest.raises(ParseError, match="id has a missing value"):
        Loaded(
            coordinator, serve([{"id": None}]), [pa.field("id", pa.int64(), nullable=False)]
        ).rows()


def test_a_type_that_no_response_holds_is_refused(read):
    with pytest.raises(ConfigError, match="Read it as string"):
        read("json", "1", kind=pa.list_(pa.binary()))
